#include "proxy/observe/escape.h"

#include <stdint.h>

/* Returns the length of the character at the start of `text`, or 0 if it is not valid UTF-8. */
static size_t decode(span_t text, uint32_t *code) {
  static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
  unsigned char first = (unsigned char)text.base[0];
  *code = first;
  if (first < 0x80)
    return 1;
  size_t len = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
  if (first < 0xc0 || first > 0xf4 || len > text.len)
    return 0;

  *code = first & (0x7fU >> len);
  for (size_t i = 1; i < len; i++) {
    if ((text.base[i] & 0xc0) != 0x80)
      return 0;
    *code = *code << 6 | (text.base[i] & 0x3fU);
  }
  bool is_surrogate = *code >= 0xd800 && *code <= 0xdfff;
  return *code >= lowest[len] && *code <= 0x10ffff && !is_surrogate ? len : 0;
}

/* C0 and C1 controls, the line and paragraph separators, and the overrides of text direction. */
static bool is_control(uint32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

void escape_append(buf_t *out, span_t text, escape_t style) {
  while (text.len > 0) {
    uint32_t code;
    size_t len = decode(text, &code);
    if (len == 0 && style == ESCAPE_JSON)
      buf_append(out, SPAN("\\ufffd"));
    else if (len == 0)
      buf_printf(out, "\\x%02x", (unsigned char)text.base[0]);
    else if (code == '\n')
      buf_append(out, SPAN("\\n"));
    else if (is_control(code))
      buf_printf(out, "\\u%04x", code);
    else if (code == '\\' || (code == '"' && style != ESCAPE_BARE))
      buf_printf(out, "\\%c", (char)code);
    else
      buf_append(out, span_slice(text, 0, len));
    text = span_after(text, len ? len : 1);
  }
}

bool escape_needs_quotes(span_t value) {
  for (size_t i = 0; i < value.len; i++) {
    unsigned char c = (unsigned char)value.base[i];
    if (c <= ' ' || c >= 0x7f || c == '"' || c == '=' || c == '\\')
      return true;
  }
  return false;
}
