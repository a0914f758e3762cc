#include "rewrite/plans/postgres/late.h"

#include "rewrite/plans/need.h"
#include "rewrite/plans/postgres/rows.h"
#include "rewrite/plans/postgres/source_tables.h"

static bool has_choice(const merge_t *merge) {
  VECTOR_EACH (part, merge->parts)
    if (part->scope != NOT_MATCHED_BY_SOURCE && part->role != ROLE_ON &&
        (part->role == ROLE_CONDITION || part->expression->has_choice))
      return true;
  return false;
}

static bool may_copy_failing_column(const shape_t *shape) {
  const merge_t *merge = shape->merge;
  size_t writes = merge_count(merge, ALL_WRITES) - merge_count(merge, BY_SOURCE_CHANGES);
  bool copies_more =
      writes > 1 || has_choice(merge) || shape->returns || shape->target->kind == TABLE_VIEW;
  return merge->source.has_failing_output ||
         (copies_more && source_tables(shape) == SOURCE_MAY_READ_VIEW);
}

/* With BY SOURCE and a real ON, native MERGE itself evaluates the whole of each source row. */
void late_survey(shape_t *shape) {
  const merge_t *merge = shape->merge;
  bool has_by_source = shape_has(shape, BY_SOURCE_CHANGES);
  shape->source_may_fail = !merge->source.is_one_row && !merge->copies_rows &&
                           (!has_by_source || merge->never_joins) && may_copy_failing_column(shape);
  shape->may_be_late = shape->source_may_fail && !planner_source_is_volatile(shape->planner) &&
                       !has_volatile_view(shape, merge->source.tables);
}

bool late_needs_target_columns(const shape_t *shape) {
  VECTOR_EACH (part, shape->merge->parts)
    VECTOR_EACH (reference, part->expression->references)
      if (shape->may_be_late && reference->relation == RELATION_TARGET &&
          (part->role == ROLE_ON ? !shape_can_locate(shape)
                                 : part->role == ROLE_CONDITION || part->expression->has_choice))
        return true;
  return false;
}

bool late_keeps_order(const shape_t *shape) {
  const merge_t *merge = shape->merge;
  return shape->returns && !merge->source.is_one_row &&
         (!shape->may_be_late || merge->has_ordered_source || merge->source.tables.count == 0);
}

static bool is_joined_on(const projected_t *item) {
  return need_has_role(item, BIT(ROLE_ON));
}

static bool is_judged_by(const projected_t *item) {
  return need_has_role(item, BIT(ROLE_ON) | BIT(ROLE_CONDITION));
}

static bool is_kept(const projected_t *item) {
  return need_has_role(item, ~BIT(ROLE_CONDITION));
}

static need_t need_of(const shape_t *shape, const projected_t *item) {
  return (need_t){shape->planner, &shape->judging, .item = item};
}

bool late_can_follow_verdicts(const shape_t *shape) {
  const column_set_t *source = &shape->judging.projection->source;
  if (!shape->may_be_late || shape->folds || source->takes_all || late_keeps_order(shape) ||
      shape_has(shape, BY_SOURCE_CHANGES))
    return false;
  size_t enough = has_choice(shape->merge) ? SIZE_MAX : merge_count(shape->merge, ALL_WRITES);
  VECTOR_EACH (item, source->items)
    if ((*item)->acting.count < enough && !is_joined_on(*item))
      return true;
  return false;
}

code_t late_joined_values(const shape_t *shape) {
  codes_t values = {};
  VECTOR_EACH (item, shape->judging.projection->source.items)
    sql_add(shape->w, &values,
            is_joined_on(*item) ? sql(shape->w, "%u.%C", (*item)->name) : nullptr);
  return sql(shape->w, "ROW(%C)", sql_list(shape->w, values));
}

code_t late_columns(const shape_t *shape) {
  codes_t names = {};
  VECTOR_EACH (item, shape->judging.projection->source.items)
    if (is_kept(*item))
      sql_add(shape->w, &names, sql(shape->w, "%u.%C", (*item)->name));
  return sql_list(shape->w, names);
}

static code_t plain_source(const shape_t *shape) {
  return sql(shape->w, "%Q AS %u", rows_of_source(shape, nullptr, false));
}

/* A CASE keeps a column's domain only if its ELSE has that domain too. */
void late_add_nulls(shape_t *shape) {
  const writer_t *w = shape->w;
  codes_t items = {};
  VECTOR_EACH (item, shape->judging.projection->source.items)
    sql_add(w, &items, sql(w, "%u.%C AS @null_%d", (*item)->name, (int)items.count + 1));
  shape_add(
      shape, sql(w, "#nulls"),
      "Has no rows. Gives a NULL of each source column's type, for the rows that do not use it.",
      SELECT(w, .items = sql_list(w, items), .from = plain_source(shape), .where = sql(w, "false"),
             .is_fenced = true));
}

/* `is_used` is empty if every row needs it. */
static code_t late_column(const shape_t *shape, size_t index, code_t is_used) {
  code_t name = shape->judging.projection->source.items.items[index]->name;
  if (!is_used ||
      need_may_be_record(need_of(shape, shape->judging.projection->source.items.items[index])))
    return sql(shape->w, "%u.%C", name);
  return sql(shape->w, "CASE WHEN %C THEN %u.%C ELSE @null_%d END AS %C", is_used, name,
             (int)index + 1, name);
}

/* The columns are copied in a select list. Anywhere else the server might evaluate them before the
 * source's own joins have dropped their rows. */
static code_t select_copy(const writer_t *w, codes_t items, code_t from, code_t where) {
  return SELECT(w, .items = sql_list(w, items),
                .from = sql(w, "%C\nLEFT JOIN #nulls ON false", from), .where = where,
                .is_fenced = true);
}

code_t late_copy(const shape_t *shape, code_t from, code_t clause, code_t own, bool has_target) {
  enum { LONGEST_REPEATED = 400 };
  const writer_t *w = shape->w;
  const column_set_t *source = &shape->judging.projection->source;
  bool repeats =
      sql_size(clause) <= LONGEST_REPEATED && planner_can_foresee_verdicts(shape->planner);
  codes_t items = {};
  /* A verdict that is long or volatile is computed once and kept in a setting. The columns after it
   * read that, since a select list is evaluated in order. */
  sql_add(w, &items,
          sql(w,
              repeats ? "%C AS @clause"
                      : "~set_config('mergeproxy.#clause', (%C)::~text, true)::integer AS @clause",
              clause));
  clause = repeats ? clause : sql(w, "~current_setting('mergeproxy.#clause')::integer");
  for (size_t i = 0; i < source->items.count; i++) {
    need_t need = need_of(shape, source->items.items[i]);
    need.has_target_row = has_target;
    if (is_kept(need.item))
      sql_add(w, &items,
              late_column(shape, i,
                          is_joined_on(need.item) ? nullptr : need_after_verdict(need, clause)));
  }
  sql_add(w, &items, own);
  return sql(w, "%Q AS @all", select_copy(w, items, from, nullptr));
}

/* With no INSERT, a row that matches nothing needs no column. Empty if that spares none. */
static code_t only_matches(const shape_t *shape) {
  if (shape_has(shape, ALL_INSERTS) || shape->merge->never_joins || !shape->may_be_late ||
      planner_is_volatile(shape->planner, shape->merge->on) || shape->judges_by_volatile_view ||
      shape->has_volatile_target)
    return nullptr;
  VECTOR_EACH (item, shape->judging.projection->source.items)
    if (!is_joined_on(*item))
      return sql_exists(shape->w, sql(shape->w, "%T"), rows_on(shape));
  return nullptr;
}

/* All of a source row that ON and the conditions can see. Rows that agree in it share their fate.
 */
static code_t deciding_values(const shape_t *shape) {
  codes_t values = {};
  VECTOR_EACH (item, shape->judging.projection->source.items) {
    if (!is_judged_by(*item))
      continue;
    need_t need = need_of(shape, *item);
    need.is_for_verdict = true;
    code_t is_used = need_before_join(need);
    code_t value = sql(shape->w, "%u.%C", (*item)->name);
    sql_add(shape->w, &values, is_used ? sql_only_if(shape->w, is_used, value) : value);
  }
  return sql(shape->w, "ROW(%C)::~text", sql_list(shape->w, values));
}

/* Whether a join of its own, before the copy, can tell which clauses take a row, and could spare a
 * column that the row's own values do not. */
static bool judges_ahead(const shape_t *shape) {
  const merge_t *merge = shape->merge;
  if ((shape->kind != SHAPE_JOINED && shape->kind != SHAPE_BY_VALUE) || !shape->may_be_late ||
      shape->folds || planner_never_matches(shape->planner) ||
      !planner_can_foresee(shape->planner, merge->on) || rows_on_is_too_long(shape) ||
      shape->has_volatile_target)
    return false;
  size_t enough = has_choice(merge) ? SIZE_MAX : merge->clauses.count;
  VECTOR_EACH (item, shape->judging.projection->source.items)
    if (!is_judged_by(*item) && need_clauses(shape->planner, *item).count < enough)
      return true;
  return false;
}

static void add_takers(shape_t *shape, code_t values) {
  const writer_t *w = shape->w;
  judging_t judging = shape->judging;
  judging.foresees = true;
  values = sql(w, "%C AS @values", values);
  code_t matched = SELECT(
      w,
      .items = sql(w, "%C, %C AS @clause", values, verdict_for(shape->planner, MATCHED, &judging)),
      .from = sql(w, "%C\nJOIN %T ON %C", plain_source(shape), rows_on(shape)));
  code_t unmatched =
      SELECT(w, .items = SQL_LIST(w, values, verdict_for(shape->planner, NOT_MATCHED, &judging)),
             .from = plain_source(shape),
             .where = sql(w, "NOT %C", sql_exists(w, sql(w, "%T"), rows_on(shape))));
  code_t rows = UNION_ALL(w, matched, shape_has(shape, ALL_INSERTS) ? unmatched : nullptr);
  shape_add(shape, sql(w, "#takers"), "The clauses that will take each source row, a bit for each.",
            SELECT(w, .items = sql(w, "@values, ~bit_or(1 << GREATEST(@clause, 0)) AS @clauses"),
                   .from = sql(w, "%Q AS @verdicts", rows), .group_by = sql(w, "@values")));
}

/* A source need not give the same rows twice: a LIMIT or a tie may fall otherwise. So a row goes
 * without a column only if it is known not to need it. */
static code_t is_unwanted(const shape_t *shape, code_t values, const projected_t *item) {
  const writer_t *w = shape->w;
  clause_set_t clauses = verdicts_foreseen(shape->planner, need_clauses(shape->planner, item));
  unsigned bits = 0;
  VECTOR_EACH (clause, clauses)
    bits |= 1U << (*clause)->number;
  return sql_is_in_hashed(w, values,
                          SELECT(w, .items = sql(w, "@values"), .from = sql(w, "#takers"),
                                 .where = sql(w, "@clauses & %d = 0", (int)bits)));
}

code_t late_source(shape_t *shape, code_t more, bool is_fenced) {
  enum { MOST_BYTES_OF_COPIES = 1024 * 1024 };
  const writer_t *w = shape->w;
  const column_set_t *source = &shape->judging.projection->source;
  if (!shape->source_may_fail || source->takes_all ||
      shape->merge->clauses.count > NEED_MOST_CLAUSES)
    return rows_of_source(shape, more, is_fenced);
  code_t values = judges_ahead(shape) ? deciding_values(shape) : nullptr;
  shape->is_judged_ahead = values && sql_size(values) * source->items.count <= MOST_BYTES_OF_COPIES;
  codes_t items = {};
  codes_t lacks = {};
  code_t is_matched = only_matches(shape);
  bool spares_any = is_matched != nullptr;
  for (size_t i = 0; i < source->items.count; i++) {
    need_t need = need_of(shape, source->items.items[i]);
    code_t is_used = need_before_join(need);
    if (shape->is_judged_ahead && !is_judged_by(need.item)) {
      code_t is_spared = is_unwanted(shape, values, need.item);
      need.takes_all_values = true;
      sql_add(w, &lacks, SQL_ALL(w, need_before_join(need), is_spared));
      is_used = SQL_ALL(w, sql(w, "NOT %C", is_spared), is_used);
    }
    sql_add(w, &items, late_column(shape, i, is_used));
    spares_any |= is_used != nullptr;
  }
  if (!spares_any)
    return rows_of_source(shape, more, is_fenced);
  late_add_nulls(shape);
  if (shape->is_judged_ahead) {
    add_takers(shape, values);
    sql_add(w, &items, sql(w, "%C AS @lacks_columns", sql_any(w, lacks)));
  }
  return SELECT(w, .items = SQL_LIST(w, sql(w, "*"), more),
                .from = sql(w, "%Q AS %u", select_copy(w, items, plain_source(shape), is_matched)));
}
