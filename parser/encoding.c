#include "parser/encoding.h"

encoding_t encoding_named(span_t name) {
  static const struct {
    const char *name;
    encoding_t encoding;
  } multibyte[] = {
      {"UTF8", ENCODING_UTF8},          {"UNICODE", ENCODING_UTF8},
      {"SJIS", ENCODING_SJIS},          {"SHIFT_JIS_2004", ENCODING_SJIS},
      {"BIG5", ENCODING_DOUBLE_BYTE},   {"GBK", ENCODING_DOUBLE_BYTE},
      {"UHC", ENCODING_DOUBLE_BYTE},    {"EUC_CN", ENCODING_DOUBLE_BYTE},
      {"EUC_KR", ENCODING_DOUBLE_BYTE}, {"JOHAB", ENCODING_EUC},
      {"EUC_JP", ENCODING_EUC},         {"EUC_JIS_2004", ENCODING_EUC},
      {"EUC_TW", ENCODING_EUC_TW},      {"GB18030", ENCODING_GB18030},
  };
  for (size_t i = 0; i < COUNT_OF(multibyte); i++)
    if (span_is_nocase(name, multibyte[i].name))
      return multibyte[i].encoding;
  return ENCODING_SINGLE_BYTE;
}

static size_t utf8_width(span_t rest) {
  size_t width = 1;
  while (width < rest.len && width < 4 && (rest.base[width] & 0xC0) == 0x80)
    width++;
  return width;
}

static size_t multibyte_width(encoding_t encoding, span_t rest) {
  unsigned char first = (unsigned char)rest.base[0];
  switch (encoding) {
  case ENCODING_UTF8:
    return utf8_width(rest);
  case ENCODING_SINGLE_BYTE:
    return 1;
  case ENCODING_DOUBLE_BYTE:
    return 2;
  case ENCODING_EUC:
    return first == 0x8F ? 3 : 2;
  case ENCODING_EUC_TW:
    return first == 0x8E ? 4 : 2;
  case ENCODING_SJIS:
    return first >= 0xA1 && first <= 0xDF ? 1 : 2;
  case ENCODING_GB18030:
    return rest.len > 1 && rest.base[1] >= '0' && rest.base[1] <= '9' ? 4 : 2;
  }
  return 1;
}

size_t encoding_width(encoding_t encoding, span_t text, size_t at) {
  if ((unsigned char)text.base[at] < 0x80)
    return 1;
  span_t rest = span_after(text, at);
  size_t width = multibyte_width(encoding, rest);
  /* No later byte is below '0' in any encoding, so a broken character never swallows a quote. */
  for (size_t i = 1; i < width; i++)
    if (i == rest.len || (unsigned char)rest.base[i] < '0')
      return i;
  return width;
}

size_t encoding_count(encoding_t encoding, span_t text) {
  size_t count = 0;
  for (size_t at = 0; at < text.len; at += encoding_width(encoding, text, at))
    count++;
  return count;
}

size_t encoding_skip(encoding_t encoding, span_t text, size_t count) {
  size_t at = 0;
  for (; count > 0 && at < text.len; count--)
    at += encoding_width(encoding, text, at);
  return at;
}

span_t encoding_clip(encoding_t encoding, span_t text, size_t max) {
  if (text.len <= max)
    return text;
  size_t at = 0;
  while (at + encoding_width(encoding, text, at) <= max)
    at += encoding_width(encoding, text, at);
  return span_slice(text, 0, at);
}
