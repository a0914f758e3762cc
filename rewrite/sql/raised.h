/* The errors that a plan raises while it runs. Plain SQL has no RAISE, so a plan provokes another
 * error, which is turned into the right one on its way to the client. */
#ifndef REWRITE_SQL_RAISED_H
#define REWRITE_SQL_RAISED_H

#include "parser/attempt.h"

/* The names that a plan makes up start so, unless the client's do: see catalog_prefix. */
#define GENERATED_PREFIX "mp__"
/* A plan casts this and an error's message to a number; the server quotes it in its complaint. */
#define RAISED_MARK "mergeproxy: "

typedef enum {
  RAISED_NONE,
  RAISED_HIT_TWICE,
  RAISED_ROW_SECURITY,
  RAISED_CONCURRENT_CHANGE,
  RAISED_ROW_PASSED_OVER,
  RAISED_VIEW_VARIES,
  RAISED_VIEW_PASSED_OVER,
  RAISED_SOURCE_VARIES,
  RAISED_STALE_FACTS,
  RAISED_ROWS_ALIKE,
  RAISED_NULL_KEY,
  RAISED_DUPLICATE_KEY,
  RAISED_OLD_SNAPSHOT,
  RAISED_LOG_BUSY,
  RAISED_PROPOSED_TWICE,
  RAISED_CONFLICT_CHAIN,
  RAISED_ORDER_LOST,
  RAISED_MASKED_KEY,
  RAISED_PROTECTED_TABLE,
  RAISED_CORRELATED_ON,
  RAISED_COUNT
} raised_t;

const sql_error_t *raised_error(raised_t raised);

/* What stands before RAISED_MARK for an error that no step of its own raises; else empty. Of a bad
 * number, Redshift's message quotes only the first character. */
const char *raised_sign(raised_t raised);

/* The error behind a server's error, or RAISED_NONE. Redshift does not quote a bad number, so the
 * warehouse plan raises by dividing by zero; `guarded` is what that means in the failed step. */
raised_t raised_recognise(span_t sqlstate, span_t message, raised_t guarded);

#endif
