/* Facts about a table's columns, from the server's catalogs. */
#ifndef REWRITE_COLUMN_H
#define REWRITE_COLUMN_H

#include "rewrite/table.h"

/* How to tell that two values are identical, not merely equal. */
typedef enum {
  SAME_IF_EQUAL,
  SAME_IF_EQUAL_AND_SPELT_ALIKE, /* 1.0 and 1.00; 'a' and 'A' without regard to case */
  SAME_IF_SPELT_ALIKE,           /* there is no equality to rely on, as with json */
  SAME_IN_DOUBT,                 /* nor does the text form show every difference */
} sameness_t;

struct column {
  span_t name;
  span_t type;        /* under any domain, with its length or precision */
  span_t plain_type;  /* without them */
  span_t default_sql; /* empty if the default is NULL, or cannot be written */
  sameness_t sameness;
  const char *blank; /* some literal of its type; NULL unless it has an equality */
  size_t index;
  bool is_string, is_not_null, is_domain, is_distribution_key;
  bool is_identity, is_generated;
  bool is_unique;          /* at all times, by an index on it alone */
  bool is_in_unique_index; /* or may be, through an expression */
  bool cast_cuts;          /* an explicit cast to `type` would cut a long value short */
  bool hides_length;       /* so might one to `plain_type`; known only if the plan may cast */
};

bool column_is_system(span_t name);

/* These fill table->columns. They return false if the answers have yet to come. */
bool column_read_all(planner_t *planner, table_t *table, freshness_t freshness);
bool column_read_external(planner_t *planner, table_t *table, freshness_t freshness);

/* Appends an expression whose value is table->column_signature while the columns stay the same. */
void column_put_signature(planner_t *planner, const table_t *table);

/* The type to cast a value to in order to get what an assignment would store, or else to see that
 * an assignment would have more to do. */
static inline span_t column_cast_type(const column_t *column) {
  return column->cast_cuts ? column->plain_type : column->type;
}

/* Refuses the MERGE if a cast to the column's type could store what an assignment would reject. */
void column_check_cast(planner_t *planner, const column_t *column);

/* Appends the client's ROW(...) as a value of the column's type, which a select list cannot infer.
 */
void column_put_row(planner_t *planner, const column_t *column, range_t row);

/* Appends text that is equal for two values of the column only if they are spelt alike. */
void column_put_spelling(planner_t *planner, const column_t *column, span_t value);

#endif
