/* Where the characters of a client's text begin. In Shift-JIS and its kin a later byte of a
 * character can look like a backslash or a letter; and error positions count characters. */
#ifndef PARSER_ENCODING_H
#define PARSER_ENCODING_H

#include "base/span.h"

typedef enum {
  ENCODING_UTF8,
  ENCODING_SINGLE_BYTE,
  ENCODING_DOUBLE_BYTE,
  ENCODING_EUC,
  ENCODING_EUC_TW,
  ENCODING_SJIS,
  ENCODING_GB18030,
} encoding_t;

/* Takes a name as the server reports it in client_encoding. */
encoding_t encoding_named(span_t name);

/* The length of the character at `at`: at least 1, and within the text. Assumes at < text.len. */
size_t encoding_width(encoding_t encoding, span_t text, size_t at);

size_t encoding_count(encoding_t encoding, span_t text);

/* The offset after the first `count` characters, or text.len if there are fewer. */
size_t encoding_skip(encoding_t encoding, span_t text, size_t count);

/* The longest run of whole characters at the start that has at most `max` bytes. */
span_t encoding_clip(encoding_t encoding, span_t text, size_t max);

#endif
