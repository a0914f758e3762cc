/* Makes any bytes safe for one line of a log. The result is always valid UTF-8, with nothing in it
 * that ends a line or steers a terminal. */
#ifndef PROXY_OBSERVE_ESCAPE_H
#define PROXY_OBSERVE_ESCAPE_H

#include "base/buf.h"

typedef enum {
  ESCAPE_BARE,   /* running text; a byte that is not UTF-8 becomes \xNN */
  ESCAPE_QUOTED, /* the same, for use between double quotes */
  ESCAPE_JSON,   /* for a JSON string; a byte that is not UTF-8 becomes U+FFFD */
} escape_t;

void escape_append(buf_t *out, span_t text, escape_t style);

/* True unless `value` can stand bare after "key=". */
bool escape_needs_quotes(span_t value);

#endif
