/* The numbered rows of parameters that a group's SQL reads. That SQL is planned with one sample
 * row, so planning costs the same for any number of them, and they are filled in when it is sent.
 */
#ifndef REWRITE_BATCH_ROWS_H
#define REWRITE_BATCH_ROWS_H

#include "rewrite/plans/planner.h"

/* What Redshift makes of numerics of different scales in a UNION is not documented. So each is cast
 * to a type that holds so many digits, and a value with more is not grouped. */
enum { UNITED_WHOLE_DIGITS = 20, UNITED_SCALE = 18, NUMERIC_OID = 1700 };

typedef struct {
  span_t sample;               /* an item of FROM, called @batch, with columns @n, @p1, @p2... */
  VECTOR(uint16_t) parameters; /* the client's that each row has, counted from 0 */
  span_t prefix;
  bool is_values_list; /* or else a UNION */
  bool *is_cast;       /* by the client's parameter: it is such a numeric */
} rows_t;

/* `is_wanted` has a member for each of `count` parameters. All facts must have been read, since the
 * names that they hold decide the prefix. */
rows_t rows_make(const planner_t *planner, const bool *is_wanted, size_t count);

/* Appends `text` with these rows in place of each sample. Their values are $1, $2 and so on, row
 * after row. Returns whether there was a sample. */
bool rows_fill(buf_t *out, const rows_t *rows, span_t text, const uint16_t *numbers, size_t count);

/* The same, with an array for the numbers as $1, and one for each parameter after it. */
void rows_fill_from_arrays(buf_t *out, const rows_t *rows, span_t text);

/* Whether the text has no parameter but those in samples. */
bool rows_hold_all_parameters(const rows_t *rows, const lexical_rules_t *rules, span_t text);

#endif
