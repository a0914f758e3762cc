#include "rewrite/batch/rows.h"

#include <arpa/inet.h>

#define AS_UNITED " AS numeric(38,18))"

static bool is_numeric(span_t types, size_t index) {
  uint32_t oid = htonl(NUMERIC_OID);
  return memcmp(types.base + index * sizeof oid, &oid, sizeof oid) == 0;
}

rows_t rows_make(const planner_t *planner, const bool *is_wanted, size_t count) {
  pool_t *pool = planner->pool;
  rows_t rows = {.prefix = catalog_prefix(planner->catalog),
                 .is_values_list = planner->can->values_lists,
                 .is_cast = POOL_NEW(pool, bool, count)};
  sql_t sample = {.pool = pool};
  sql_put(&sample, span_of(pool_printf(pool, "(SELECT 0 AS %.*sn", SPAN_ARGS(rows.prefix))));
  for (size_t i = 0; i < count; i++) {
    if (!is_wanted[i])
      continue;
    VECTOR_PUSH(pool, rows.parameters, (uint16_t)i);
    rows.is_cast[i] = !rows.is_values_list && is_numeric(planner->request->parameter_types, i);
    const char *value = pool_printf(pool, rows.is_cast[i] ? "CAST($%zu" AS_UNITED : "$%zu", i + 1);
    sql_put(&sample,
            span_of(pool_printf(pool, ", %s AS %.*sp%zu", value, SPAN_ARGS(rows.prefix), i + 1)));
  }
  sql_put(&sample, span_of(pool_printf(pool, ") AS %.*sbatch", SPAN_ARGS(rows.prefix))));
  rows.sample = sql_span(&sample);
  return rows;
}

/* There may be tens of thousands, for which printf is slow. */
static void put_number(buf_t *out, const char *before, size_t number) {
  char digits[24];
  size_t start = sizeof digits;
  do
    digits[--start] = (char)('0' + number % 10);
  while ((number /= 10) > 0);
  buf_append(out, span_of(before));
  buf_append(out, (span_t){digits + start, sizeof digits - start});
}

static void put_values_list(buf_t *out, const rows_t *rows, const uint16_t *numbers, size_t count) {
  for (size_t row = 0, last = 0; row < count; row++) {
    put_number(out, row == 0 ? "(VALUES (" : "),(", numbers[row]);
    for (size_t i = 0; i < rows->parameters.count; i++)
      put_number(out, ",$", ++last);
  }
  buf_printf(out, ")) AS %.*sbatch (%.*sn", SPAN_ARGS(rows->prefix), SPAN_ARGS(rows->prefix));
  VECTOR_EACH (index, rows->parameters)
    buf_printf(out, ", %.*sp%d", SPAN_ARGS(rows->prefix), *index + 1);
  buf_append_byte(out, ')');
}

static void put_union(buf_t *out, const rows_t *rows, const uint16_t *numbers, size_t count) {
  for (size_t row = 0, last = 0; row < count; row++) {
    put_number(out, row == 0 ? "(SELECT " : " UNION ALL SELECT ", numbers[row]);
    if (row == 0)
      buf_printf(out, " AS %.*sn", SPAN_ARGS(rows->prefix));
    VECTOR_EACH (index, rows->parameters) {
      put_number(out, rows->is_cast[*index] ? ", CAST($" : ", $", ++last);
      buf_append(out, rows->is_cast[*index] ? SPAN(AS_UNITED) : SPAN(""));
      if (row == 0)
        buf_printf(out, " AS %.*sp%d", SPAN_ARGS(rows->prefix), *index + 1);
    }
  }
  buf_printf(out, ") AS %.*sbatch", SPAN_ARGS(rows->prefix));
}

/* Takes off `text` what comes before its next sample, and that too. No text of the client's can be
 * mistaken for one, since none of its names or strings has the prefix. */
static bool take_sample(const rows_t *rows, span_t *text, span_t *before) {
  const char *found = memmem(text->base, text->len, rows->sample.base, rows->sample.len);
  *before = found ? span_slice(*text, 0, (size_t)(found - text->base)) : *text;
  *text = span_after(*text, before->len + (found ? rows->sample.len : 0));
  return found != nullptr;
}

bool rows_fill(buf_t *out, const rows_t *rows, span_t text, const uint16_t *numbers, size_t count) {
  bool has_sample = false;
  span_t before;
  for (; take_sample(rows, &text, &before); has_sample = true) {
    buf_append(out, before);
    (rows->is_values_list ? put_values_list : put_union)(out, rows, numbers, count);
  }
  buf_append(out, before);
  return has_sample;
}

/* The subqueries hide the length of the arrays. The server then finds each row by the index, as it
 * would for one execution, and never scans the table. */
static void put_arrays(buf_t *out, const rows_t *rows) {
  buf_printf(out, "(SELECT pg_catalog.unnest((SELECT $1)) AS %.*sn", SPAN_ARGS(rows->prefix));
  for (size_t i = 0; i < rows->parameters.count; i++)
    buf_printf(out, ", pg_catalog.unnest((SELECT $%zu)) AS %.*sp%d", i + 2, SPAN_ARGS(rows->prefix),
               rows->parameters.items[i] + 1);
  buf_printf(out, ") AS %.*sbatch", SPAN_ARGS(rows->prefix));
}

void rows_fill_from_arrays(buf_t *out, const rows_t *rows, span_t text) {
  span_t before;
  while (take_sample(rows, &text, &before)) {
    buf_append(out, before);
    put_arrays(out, rows);
  }
  buf_append(out, before);
}

bool rows_hold_all_parameters(const rows_t *rows, const lexical_rules_t *rules, span_t text) {
  for (span_t before; text.len > 0;) {
    take_sample(rows, &text, &before);
    for (lexeme_t code = skim_next_code(rules, before, 0); code.kind != LEXEME_END;
         code = skim_next_code(rules, before, code.end))
      if (code.kind == LEXEME_NUMBER && before.base[code.start] == '$')
        return false;
  }
  return true;
}
