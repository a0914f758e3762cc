#include "rewrite/plans/postgres/rows.h"

#include "rewrite/plans/postgres/inline.h"

enum { MOST_BYTES_OF_COPIES = 256 * 1024, MOST_SHORT_HINTS = 4, LONGEST_SHORT_HINT = 200 };

bool rows_may_meet_unseen_trigger(const shape_t *shape) {
  const table_t *target = shape->target;
  return !table_has(target, MAY_SKIP_ROWS) &&
         (target->kind == TABLE_VIEW || table_has(target, HAD_TRIGGERS) ||
          table_has(target, HAS_CHILDREN));
}

code_t rows_of_source(const shape_t *shape, code_t more, bool is_fenced) {
  const writer_t *w = shape->w;
  code_t items = projection_items(w, &shape->judging.projection->source, sql(w, "*"));
  return SELECT(w, .items = SQL_LIST(w, items, more), .from = inline_source(shape),
                .is_fenced = is_fenced);
}

code_t rows_on(const shape_t *shape) {
  return sql(shape->w, "(%C)", judged(shape->planner, &shape->judging, shape->merge->on));
}

/* Before PostgreSQL 16, NOT EXISTS cannot hash the smaller side. So for a source that is wrongly
 * taken to be one row it scans the target for each, where MERGE's own outer join would not. */
code_t rows_unmatched(const shape_t *shape, code_t source, bool is_fenced) {
  const writer_t *w = shape->w;
  select_t rows = {.items = sql(w, "%u.*"), .from = source, .is_fenced = is_fenced};
  if (planner_never_matches(shape->planner))
    return sql_select(w, rows);
  if (shape->target->kind <= TABLE_PLAIN && table_seems_to_have(shape->target, MAY_SELECT)) {
    rows.from = sql(w, "%C\nLEFT JOIN %T ON %C", source, rows_on(shape));
    rows.where = sql(w, "CASE WHEN %t.ctid IS NULL THEN true END");
  } else {
    rows.where = sql(w, "NOT %C", sql_exists(w, sql(w, "%T"), rows_on(shape)));
  }
  return sql_select(w, rows);
}

code_t rows_verdict(const shape_t *shape, match_t match) {
  return verdict_for(shape->planner, match, &shape->judging);
}

static bool is_target_column(const shape_t *shape, const reference_t *reference) {
  if (reference->kind == REFERENCE_BARE)
    return columns_find(shape->planner->columns, reference->column) != nullptr;
  return reference->kind == REFERENCE_COLUMN && relation_is_target(reference->relation);
}

static code_t columns_read_by(const shape_t *shape, unsigned roles) {
  const writer_t *w = shape->w;
  codes_t columns = {};
  map_t seen = {};
  VECTOR_EACH (part, shape->merge->parts)
    VECTOR_EACH (reference, part->expression->references) {
      if (part->scope == NOT_MATCHED || !(roles & BIT(part->role)))
        continue;
      if (relation_is_target(whole_row_of(shape->planner, reference)))
        return sql(w, "%t.*");
      if (is_target_column(shape, reference) && map_add(&seen, w->pool, reference->column, nullptr))
        sql_add(w, &columns, sql(w, "%t.%I", reference->column));
    }
  return sql_list(w, columns);
}

code_t rows_readable_columns(const shape_t *shape) {
  return table_has(shape->target, MAY_SELECT) ? sql(shape->w, "%t.*") : columns_read_by(shape, ~0U);
}

code_t rows_deciding_columns(const shape_t *shape) {
  return columns_read_by(shape, BIT(ROLE_ON) | BIT(ROLE_CONDITION) |
                                    (shape->merge->returns_old ? BIT(ROLE_RETURNED) : 0));
}

bool rows_copy_would_do(const planner_t *planner, const expression_t *expression) {
  VECTOR_EACH (reference, expression->references)
    if (!relation_is_source(reference->relation) &&
        (reference->names_schema || column_is_system(reference->column) ||
         relation_is_target(whole_row_of(planner, reference))))
      return false;
  return true;
}

code_t rows_in_target_scope(const shape_t *shape, code_t value) {
  const writer_t *w = shape->w;
  code_t table = shape->kind == SHAPE_LOCATED ? sql(w, "%t.tableoid") : nullptr;
  /* Folding could leave it uncorrelated, and old releases lose the value of such a subquery when
   * they judge a changed row again. */
  bool is_pinned = table && !shape->planner->can->recheck_subqueries;
  return sql(w, "(SELECT %C FROM %Q AS @target%C)", value,
             SELECT(w, .items = SQL_LIST(w, rows_readable_columns(shape), table)),
             is_pinned ? sql(w, " WHERE %t.ctid IS NOT NULL") : nullptr);
}

code_t rows_verdict_by_source(const shape_t *shape, const judging_t *judging) {
  code_t verdict = verdict_for(shape->planner, NOT_MATCHED_BY_SOURCE, judging);
  VECTOR_EACH (part, shape->merge->parts)
    if (part->scope == NOT_MATCHED_BY_SOURCE && expression_has_bare_name(part->expression) &&
        (part->role == ROLE_CONDITION || judging->finds_unchanged))
      return rows_in_target_scope(shape, verdict);
  return verdict;
}

bool rows_on_is_too_long(const shape_t *shape) {
  size_t changes = merge_count(shape->merge, ALL_CHANGES);
  size_t size = sql_size(sql(shape->w, "%V", shape->merge->on->text.range));
  return changes > 2 && size * changes > MOST_BYTES_OF_COPIES;
}

code_t rows_access_hints(const shape_t *shape) {
  const writer_t *w = shape->w;
  bool is_long = rows_on_is_too_long(shape);
  if (!is_long && planner_is_repeatable(shape->planner, shape->merge->on))
    return rows_on(shape);
  /* A term that is left out may be what keeps another from failing. */
  codes_t hints = {};
  VECTOR_EACH (term, shape->merge->on->terms) {
    if ((*term)->can_fail || !planner_is_repeatable(shape->planner, *term))
      continue;
    code_t hint = sql(w, "(%C)", judged(shape->planner, &shape->judging, *term));
    if (!is_long || (hints.count < MOST_SHORT_HINTS && sql_size(hint) <= LONGEST_SHORT_HINT))
      sql_add(w, &hints, hint);
  }
  return sql_all(w, hints);
}

bool rows_are_locked_in_order(const shape_t *shape) {
  return shape->changes.count > 1 && !shape->folds && shape->merge->has_ordered_source &&
         !shape->merge->source.is_one_row;
}

bool rows_are_real(const shape_t *shape) {
  return !(shape_has(shape, ALL_DELETES) && table_has(shape->target, INSTEAD_DELETES)) &&
         !(shape_has(shape, ALL_UPDATES) && table_has(shape->target, INSTEAD_UPDATES));
}

static bool is_column_of(const expression_t *side, bool (*is_its)(int relation)) {
  const reference_t *reference = expression_lone_reference(side);
  return reference && reference->kind == REFERENCE_COLUMN && is_its(reference->relation);
}

static bool reads_only_source(const shape_t *shape, const expression_t *side) {
  VECTOR_EACH (reference, side->references)
    if (!relation_is_source(reference->relation))
      return false;
  return side->references.count > 0 && !side->can_fail &&
         planner_is_repeatable(shape->planner, side);
}

/* The key in the detail is the source's side of each equality in ON. Showing it leaks nothing,
 * since the user needed the right to read it for the join. */
code_t rows_check_hit_once(const shape_t *shape, code_t fault, select_t repeats) {
  enum { MOST_COLUMNS = 8 };
  const writer_t *w = shape->w;
  sql_t names = {.pool = w->pool};
  codes_t values = {};
  VECTOR_EACH (term, shape->merge->on->terms) {
    bool is_left = is_column_of((*term)->left, relation_is_target);
    const expression_t *column = is_left ? (*term)->left : (*term)->right;
    const expression_t *value = is_left ? (*term)->right : (*term)->left;
    if (values.count == MOST_COLUMNS || !is_column_of(column, relation_is_target) ||
        !reads_only_source(shape, value))
      continue;
    sql_put(&names, values.count > 0 ? SPAN(", ") : SPAN("Key ("));
    sql_put(&names, expression_lone_reference(column)->column);
    sql_add(
        w, &values,
        sql(w, "COALESCE((%C)::~text, 'null')", judged(shape->planner, &shape->judging, value)));
  }
  sql_put(&names, SPAN(")=("));
  repeats.items = sql(w,
                      "%L || ~left(~min(~concat_ws(', ', %C)), 500)\n  || ') is matched by more "
                      "than one source row.'",
                      sql_span(&names), sql_list(w, values));
  repeats.limit = sql(w, "1");
  return sql_raise_in_detail_if(w, fault, RAISED_HIT_TWICE,
                                values.count > 0 ? sql(w, "%Q", sql_select(w, repeats)) : nullptr);
}

/* With no facts about the table, rows are not counted: if writes fall short, the plan asks the
 * server whether a policy is active. */
bool policy_counts_rows(const shape_t *shape) {
  return !shape->target->is_assumed && table_has(shape->target, HAS_ROW_SECURITY) &&
         rows_are_real(shape);
}

void policy_add_counter(shape_t *shape) {
  if (policy_counts_rows(shape))
    shape_add(shape, sql(shape->w, "#reset"),
              "Starts to count the rows that the policies let through.",
              sql(shape->w, "SELECT ~set_config('mergeproxy.#reached', '0', true)"));
}

code_t policy_some_of_target(const shape_t *shape) {
  VECTOR_EACH (part, shape->merge->parts)
    VECTOR_EACH (reference, part->expression->references)
      if (reference->relation == RELATION_TARGET && reference->kind == REFERENCE_COLUMN)
        return sql(shape->w, "%V", reference->range);
  return sql(shape->w, "%t.*");
}

/* The server waits for the policies before it hands a row to a function that could leak it. So the
 * counter is given something of the row, which it does not use. */
code_t policy_count_row(const shape_t *shape) {
  const writer_t *w = shape->w;
  if (!policy_counts_rows(shape))
    return sql(w, "true");
  return sql_only_if(w, sql_run_after(w, sql(w, "#reset")),
                     sql(w,
                         "~set_config('mergeproxy.#reached',\n"
                         "  (~current_setting('mergeproxy.#reached')::bigint + 1)::~text\n"
                         "  || ~left(~pg_typeof(%C)::~text, 0), true) IS NOT NULL",
                         policy_some_of_target(shape)));
}

code_t policy_has_hidden_row(const shape_t *shape, code_t planned) {
  const writer_t *w = shape->w;
  if (shape->target->is_assumed)
    return sql(w, "~row_security_active(%C)", table_oid(w, shape->target));
  if (!policy_counts_rows(shape))
    return nullptr;
  code_t reached = sql(w, "~current_setting('mergeproxy.#reached')::bigint");
  return sql(w, "%C < %C", sql_only_if(w, sql_run_after(w, sql(w, "#reset")), reached), planned);
}

code_t rows_write_hints(const shape_t *shape, unsigned matches) {
  const writer_t *w = shape->w;
  const planner_t *planner = shape->planner;
  if (matches != BIT(MATCHED))
    return nullptr;
  /* Only a constant can prune partitions when the statement is planned. */
  bool prunes = planner->can->prune_writes && table_seems_to_have(shape->target, HAS_CHILDREN) &&
                planner_source_is_one_row(planner) && !shape->merge->source.can_be_captured &&
                planner_is_repeatable(planner, shape->merge->on) && !rows_on_is_too_long(shape);
  return SQL_ALL(
      w, rows_access_hints(shape),
      prunes ? sql_exists(w, source_as_written(planner), as_written(planner, shape->merge->on))
             : nullptr);
}

code_t rows_family_hints(const shape_t *shape) {
  bool helps =
      table_seems_to_have(shape->target, HAS_CHILDREN) && !shape_has(shape, BY_SOURCE_CHANGES);
  return helps ? rows_write_hints(shape, BIT(MATCHED)) : nullptr;
}
