/* Which of the table's keys the statement goes by. */
#include <sys/param.h>

#include "rewrite/upsert/shape.h"

static arbiter_t arbiter_of(const upsert_t *upsert, const unique_key_t *key) {
  pool_t *pool = upsert->w->pool;
  arbiter_t arbiter = {};
  VECTOR_EACH (part, key->parts)
    VECTOR_PUSH(pool, arbiter.parts, formula_read(upsert, *part));
  if (key->filter.len > 0) {
    formula_t *filter = POOL_NEW(pool, formula_t, 1);
    *filter = formula_read(upsert, key->filter);
    arbiter.filter = filter;
  }
  return arbiter;
}

static void add_arbiter(upsert_t *upsert, const unique_key_t *key) {
  if (key->is_deferrable)
    planner_fail(upsert->planner, OBJECT_NOT_IN_PREREQUISITE_STATE, NO_OFFSET, nullptr,
                 "ON CONFLICT does not support deferrable unique constraints/exclusion constraints "
                 "as arbiters");
  if (key->is_exclusion)
    planner_refuse(upsert->planner, "Name a unique key after ON CONFLICT.",
                   "ON CONFLICT cannot go by exclusion constraint \"%.*s\" on this server",
                   SPAN_ARGS(key->constraint));
  arbiter_t arbiter = arbiter_of(upsert, key);
  VECTOR_EACH (part, arbiter.parts) {
    const column_t *column = part->lone_column;
    if (!column || proposal_for(upsert, column)->is_given)
      continue;
    /* Redshift makes such a value only as it inserts the row, and makes each once. */
    if (column->is_identity && column->default_sql.len == 0)
      return;
    arbiter.is_fresh |= span_starts_with(column->default_sql, "nextval(") &&
                        span_until(column->default_sql, ')').len == column->default_sql.len - 1 &&
                        column->sameness == SAME_IF_EQUAL;
  }
  VECTOR_EACH (part, arbiter.parts)
    formula_need_columns(upsert, part);
  formula_need_columns(upsert, arbiter.filter);
  VECTOR_PUSH(upsert->w->pool, upsert->arbiters, arbiter);
}

static const unique_key_t *find_by_name(const upsert_t *upsert) {
  span_t name = upsert->syntax->constraint.text;
  VECTOR_EACH (key, upsert->constraints->keys) {
    if (!span_equal(key->constraint, name))
      continue;
    if (key->is_exclusion && upsert_updates(upsert))
      planner_fail(upsert->planner, "42809", NO_OFFSET, nullptr,
                   "ON CONFLICT DO UPDATE not supported with exclusion constraints");
    return key;
  }
  if (map_get(&upsert->constraints->others, name))
    planner_fail(upsert->planner, "42809", NO_OFFSET, nullptr,
                 "constraint in ON CONFLICT clause has no associated index");
  planner_fail(upsert->planner, "42704", NO_OFFSET, nullptr,
               "constraint \"%.*s\" for table \"%.*s\" does not exist", SPAN_ARGS(name),
               SPAN_ARGS(upsert->table->name));
}

/* Returns whether each of the parts that the client wrote is a column. */
static bool check_written_parts(const upsert_t *upsert) {
  const tokens_t *tokens = upsert->w->tokens;
  bool are_columns = true;
  VECTOR_EACH (written, upsert->syntax->key_parts) {
    range_t part = *written;
    bool is_column = part.to == part.from + 1 && token_is_name(tokens, part.from);
    span_t name = token_name(tokens, upsert->w->pool, part.from);
    if (is_column && !columns_find(upsert->columns, name))
      planner_fail(upsert->planner, UNDEFINED_COLUMN, offset_of_range(upsert, part), nullptr,
                   "column \"%.*s\" does not exist", SPAN_ARGS(name));
    are_columns &= is_column;
  }
  return are_columns;
}

/* With its casts left out, a part such as (k::text) would pass for the column. */
static likeness_t compare_part(const upsert_t *upsert, const formula_t *part, range_t written) {
  return (part->lone_column != nullptr) == (written.to == written.from + 1)
             ? formula_compare(upsert, part, written)
             : SPELT_OTHERWISE;
}

/* They may be in any order, and repeated. The part that is least like any other decides. */
static likeness_t compare_parts(const upsert_t *upsert, const arbiter_t *arbiter) {
  ranges_t written = upsert->syntax->key_parts;
  likeness_t *of_written = POOL_NEW(upsert->w->pool, likeness_t, written.count);
  likeness_t least = SPELT_ALIKE;
  VECTOR_EACH (part, arbiter->parts) {
    likeness_t of_part = SPELT_OTHERWISE;
    for (size_t i = 0; i < written.count; i++) {
      likeness_t likeness = compare_part(upsert, part, written.items[i]);
      of_part = MAX(of_part, likeness);
      of_written[i] = MAX(of_written[i], likeness);
    }
    least = MIN(least, of_part);
  }
  for (size_t i = 0; i < written.count; i++)
    least = MIN(least, of_written[i]);
  return least;
}

static bool has_expression(const arbiter_t *arbiter) {
  VECTOR_EACH (part, arbiter->parts)
    if (!part->lone_column)
      return true;
  return false;
}

[[noreturn]] static void fail_for_want_of_key(const upsert_t *upsert, bool may_be_wrong) {
  if (may_be_wrong)
    planner_refuse(upsert->planner,
                   "Write the index's expressions and its WHERE as pg_get_indexdef() shows them.",
                   "cannot tell which index of \"%.*s\" ON CONFLICT means",
                   SPAN_ARGS(upsert->table->name));
  planner_fail(upsert->planner, INVALID_COLUMN_REFERENCE, NO_OFFSET,
               upsert->w->can->full_catalog
                   ? nullptr
                   : "Declare the key, as by ALTER TABLE ... ADD UNIQUE (columns).",
               "there is no unique or exclusion constraint matching the ON CONFLICT specification");
}

static bool has_parts_of(const unique_key_t *key, const unique_key_t *other) {
  VECTOR_EACH (wanted, other->parts) {
    bool is_found = false;
    VECTOR_EACH (part, key->parts)
      is_found |= span_equal(*part, *wanted);
    if (!is_found)
      return false;
  }
  return true;
}

/* The server proves that the client's WHERE implies an index's. Here they must be spelt alike, and
 * a whole index on the same parts leaves nothing to a partial one. Indexes that differ only in
 * casts are spelt alike too, and then neither is taken. */
static const unique_key_t *infer(const upsert_t *upsert) {
  range_t filter = upsert->syntax->key_filter;
  bool are_columns = check_written_parts(upsert);
  const unique_key_t *whole = nullptr;
  const unique_key_t *partial = nullptr;
  const unique_key_t *first = nullptr;
  bool has_unproven = false;
  bool may_be_misspelt = false;
  bool is_regrouped = false;
  VECTOR_EACH (key, upsert->constraints->keys) {
    arbiter_t arbiter = arbiter_of(upsert, key);
    likeness_t likeness = compare_parts(upsert, &arbiter);
    is_regrouped |= likeness == SPELT_REGROUPED;
    may_be_misspelt |= !are_columns && likeness == SPELT_OTHERWISE && has_expression(&arbiter);
    if (key->is_exclusion || likeness != SPELT_ALIKE)
      continue;
    first = first ? first : key;
    if (!has_parts_of(key, first) || !has_parts_of(first, key))
      fail_for_want_of_key(upsert, true);
    if (!arbiter.filter)
      whole = whole && whole->is_deferrable ? whole : key;
    else if (!range_is_empty(filter) &&
             formula_compare(upsert, arbiter.filter, filter) == SPELT_ALIKE &&
             (!partial || span_equal(partial->filter, key->filter)))
      partial = key;
    else
      has_unproven |= !range_is_empty(filter);
  }
  if (!whole && (!partial || has_unproven))
    fail_for_want_of_key(upsert,
                         has_unproven || may_be_misspelt || (!are_columns && !is_regrouped));
  return whole ? whole : partial;
}

void arbiters_choose(upsert_t *upsert) {
  if (upsert->syntax->constraint.text.len > 0)
    add_arbiter(upsert, find_by_name(upsert));
  else if (upsert->syntax->key_parts.count > 0)
    add_arbiter(upsert, infer(upsert));
  else
    VECTOR_EACH (key, upsert->constraints->keys)
      add_arbiter(upsert, key);
}

code_t arbiter_matches(const upsert_t *upsert, const arbiter_t *arbiter, code_t name) {
  const writer_t *w = upsert->w;
  codes_t terms = {};
  VECTOR_EACH (part, arbiter->parts)
    sql_add(w, &terms,
            sql(w, "%C = %C", formula_over(upsert, part, name),
                formula_over(upsert, part, w->source_name)));
  if (arbiter->filter) {
    sql_add(w, &terms, formula_over(upsert, arbiter->filter, name));
    sql_add(w, &terms, formula_over(upsert, arbiter->filter, w->source_name));
  }
  return sql_all(w, terms);
}
