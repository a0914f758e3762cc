#include "parser/literal.h"

#include <ctype.h>
#include <stdint.h>
#include <strings.h>

enum { LAST_ASCII = 0x7F };

span_t literal_tag(span_t literal) {
  if (!span_starts_with(literal, "$"))
    return (span_t){};
  return span_slice(literal, 0, span_until(span_after(literal, 1), '$').len + 2);
}

/* Reads up to `most` digits at `*at`. */
static uint32_t read_number(span_t text, size_t *at, unsigned base, size_t most) {
  static const char digits[] = "0123456789abcdef";
  uint32_t number = 0;
  for (const char *digit;
       most-- > 0 && *at < text.len && (digit = memchr(digits, ascii_lower(text.base[*at]), base));
       ++*at)
    number = number * base + (uint32_t)(digit - digits);
  return number;
}

/* `*at` is just past the backslash. Returns the byte, or 0 if the escape gives no ASCII one. */
static char read_escape(span_t text, size_t *at) {
  static const char letters[] = "bfnrt";
  static const char controls[] = "\b\f\n\r\t";
  char c = text.base[*at];
  const char *letter = c ? strchr(letters, c) : nullptr;
  uint32_t code = (unsigned char)(letter ? controls[letter - letters] : c);
  *at += c < '0' || c > '7';
  if (c >= '0' && c <= '7')
    code = read_number(text, at, 8, 3);
  else if (c == 'x' || c == 'u' || c == 'U')
    code = read_number(text, at, 16, c == 'x' ? 2 : c == 'u' ? 4 : 8);
  return (char)(code <= LAST_ASCII ? code : 0);
}

bool literal_read(pool_t *pool, const lexical_rules_t *rules, span_t literal, span_t *value) {
  size_t tag = literal_tag(literal).len;
  if (tag > 0) {
    *value = span_slice(literal, tag, literal.len - tag);
    return true;
  }
  char prefix = ascii_lower(literal.base[0]);
  if (prefix != '\'' && prefix != 'e' && prefix != 'n')
    return false;
  char *bytes = pool_alloc(pool, literal.len);
  size_t len = 0;
  for (size_t at = prefix == '\'' ? 1 : 2; at < literal.len - 1;) {
    char c = literal.base[at];
    if (c == '\\' && (prefix == 'e' || rules->backslash_escapes)) {
      at++;
      if ((bytes[len++] = read_escape(literal, &at)) == '\0')
        return false;
    } else if (c == '\'' && literal.base[at + 1] == '\'') {
      bytes[len++] = c;
      at += 2;
    } else if (c == '\'') {
      /* It goes on after the next quote, on another line. */
      for (at++; literal.base[at] != '\'';)
        at = skim_next(rules, literal, at).end;
      at++;
    } else {
      size_t width = encoding_width(rules->encoding, literal, at);
      memcpy(bytes + len, literal.base + at, width);
      len += width;
      at += width;
    }
  }
  *value = (span_t){bytes, len};
  return true;
}

bool literal_may_mean_present(span_t value) {
  static const char *const words[] = {"now", "today", "tomorrow", "yesterday"};
  for (size_t start = 0, end; start < value.len; start = end + 1) {
    for (end = start; end < value.len && isalpha((unsigned char)value.base[end]);)
      end++;
    for (size_t i = 0; i < COUNT_OF(words); i++)
      if (end - start == strlen(words[i]) &&
          strncasecmp(value.base + start, words[i], end - start) == 0)
        return true;
  }
  return false;
}
