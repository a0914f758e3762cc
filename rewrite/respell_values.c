/* A VALUES list as a UNION ALL of SELECTs, with the types that VALUES would give its columns. */
#include "rewrite/print.h"
#include "rewrite/respell.h"

enum {
  /* A server recurses once for each arm of a UNION, so long ones are grouped. */
  ARMS_PER_GROUP = 200,
  /* A server that does take VALUES keeps a list longer than this: a UNION plans far more slowly. */
  MOST_ROWS_RESPELT_BY_CHOICE = 50,
  MOST_SAMPLES = 32,
};

typedef struct {
  ranges_t samples; /* some of its values that have a type */
  bool has_untyped;
} values_column_t;

typedef struct {
  VECTOR(ranges_t) rows;
  VECTOR(values_column_t) columns;
  bool is_mixed; /* some column has values with a type and without */
} values_t;

/* Literals of one length and kind are most likely of one type. */
static bool is_like_a_sample(const tokens_t *tokens, const values_column_t *column, range_t value) {
  span_t text = range_text(tokens, value);
  VECTOR_EACH (sample, column->samples) {
    span_t other = range_text(tokens, *sample);
    bool are_integers = value.to == value.from + 1 && sample->to == sample->from + 1 &&
                        token_kind(tokens, value.from) == TOKEN_NUMBER &&
                        token_kind(tokens, sample->from) == TOKEN_NUMBER && other.len == text.len &&
                        span_contains(text, ".") == span_contains(other, ".");
    if (are_integers || span_equal(text, other))
      return true;
  }
  return false;
}

static void note_value(planner_t *planner, values_t *values, values_column_t *column,
                       range_t value) {
  if (respell_is_untyped(planner, value))
    column->has_untyped = true;
  else if (column->samples.count < MOST_SAMPLES &&
           !is_like_a_sample(planner->tokens, column, value))
    VECTOR_PUSH(planner->pool, column->samples, value);
  values->is_mixed |= column->has_untyped && column->samples.count > 0;
}

/* Returns no rows unless the list is well formed. */
static values_t read_values(planner_t *planner, range_t list) {
  const tokens_t *tokens = planner->tokens;
  values_t values = {0};
  for (uint32_t at = list.from + 1; at < list.to; at = token_skip(tokens, at) + 1) {
    uint32_t end = token_skip(tokens, at);
    ranges_t row = range_split(tokens, planner->pool, token_inside(tokens, at));
    while (values.rows.count == 0 && values.columns.count < row.count)
      VECTOR_PUSH(planner->pool, values.columns, (values_column_t){0});
    if (!token_is(tokens, at, "(") || (end < list.to && !token_is(tokens, end, ",")) ||
        end + 1 == list.to || row.count != values.columns.count || row.count == 0)
      return (values_t){0};
    for (size_t i = 0; i < row.count; i++) {
      if (range_is_empty(row.items[i]) || expression_is_star(tokens, row.items[i]))
        return (values_t){0};
      note_value(planner, &values, &values.columns.items[i], row.items[i]);
    }
    VECTOR_PUSH(planner->pool, values.rows, row);
  }
  return values;
}

/* VALUES types a column by all of its rows, UNION by two arms at a time. An arm of samples that
 * gives no row makes the two agree. */
static void put_samples(planner_t *planner, const values_t *values) {
  for (size_t i = 0; i < values->columns.count; i++) {
    ranges_t samples = values->columns.items[i].samples;
    put(planner, i > 0 ? ", " : "SELECT ");
    if (samples.count == 0)
      put(planner, "CAST(NULL AS %s", respell_text_type(planner));
    for (size_t k = 0; k < samples.count; k++)
      put(planner, k > 0 ? ", %R" : samples.count > 1 ? "COALESCE(%R" : "(%R", samples.items[k]);
    put(planner, ") AS column%d", (int)i + 1);
  }
  put(planner, " WHERE 1 = 0\nUNION ALL ");
}

static void put_row(planner_t *planner, const values_t *values, ranges_t row, bool is_first) {
  for (size_t i = 0; i < row.count; i++) {
    put(planner, i > 0 ? ", " : "SELECT ");
    if (is_first && values->columns.items[i].samples.count == 0)
      put(planner, "CAST((%R) AS %s)", row.items[i], respell_text_type(planner));
    else
      put(planner, "(%R)", row.items[i]);
    if (is_first)
      put(planner, " AS column%d", (int)i + 1);
  }
}

static void put_union(planner_t *planner, const edit_t *edit) {
  values_t values = read_values(planner, edit->range);
  bool is_grouped = values.rows.count > ARMS_PER_GROUP;
  put(planner, edit->pivot ? "(" : "");
  for (size_t i = 0; i < values.rows.count; i++) {
    bool opens_group = i % ARMS_PER_GROUP == 0;
    put(planner, i > 0 ? "\nUNION ALL " : "");
    put(planner, opens_group && is_grouped ? "(" : "");
    if (opens_group && values.is_mixed)
      put_samples(planner, &values);
    put_row(planner, &values, values.rows.items[i], opens_group && !values.is_mixed);
    if (is_grouped && ((i + 1) % ARMS_PER_GROUP == 0 || i + 1 == values.rows.count))
      put(planner, ")");
  }
  put(planner, edit->pivot ? ")" : "");
}

void respell_values(planner_t *planner, range_t list, bool is_arm) {
  list.to = RANGE_FIND(planner->tokens, list, "order", "limit", "offset", "fetch");
  size_t rows = read_values(planner, list).rows.count;
  if (rows > 0 && (planner_is_on_redshift(planner) || rows <= MOST_ROWS_RESPELT_BY_CHOICE))
    edit_add(planner, (edit_t){.range = list, .print = put_union, .pivot = is_arm});
}
