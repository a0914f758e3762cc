/* The MERGEs that need no stage: a plain DELETE or UPDATE, a plain INSERT, or one and then the
 * other. */
#include "rewrite/catalog/function.h"
#include "rewrite/plans/warehouse/shape.h"
#include "rewrite/plans/with.h"

static const clause_t *only_clause(const warehouse_t *wh, match_t match) {
  clause_set_t clauses = merge_clauses(wh->merge, CLAUSES_OF(match));
  return clauses.count == 1 ? clauses.items[0] : nullptr;
}

static bool can_fail(const expression_t *condition) {
  return condition && condition->can_fail;
}

/* ON, with its null-safe terms as equalities. */
static code_t join_condition(const warehouse_t *wh, bool drops_alias) {
  codes_t terms = {};
  VECTOR_EACH (term, wh->merge->on->terms) {
    const expression_t *const parts[] = {*term, (*term)->left, (*term)->right};
    code_t codes[COUNT_OF(parts)] = {};
    for (size_t i = 0; i < COUNT_OF(parts) && parts[i]; i++)
      codes[i] = drops_alias ? filter_without_alias(wh, parts[i])
                             : sql(wh->w, "(%C)", as_written(wh->planner, parts[i]));
    code_t hashable = pairs_hashable_term(wh, *term, codes[1], codes[2]);
    sql_add(wh->w, &terms, hashable ? hashable : codes[0]);
  }
  return sql_all(wh->w, terms);
}

bool direct_can_delete(const warehouse_t *wh) {
  const merge_t *merge = wh->merge;
  const clause_t *clause = only_clause(wh, NOT_MATCHED_BY_SOURCE);
  if (!clause || clause->action != ACTION_DELETE || wh->log || merge->returning.count > 0 ||
      merge->with_count > 0 || with_needs_typing(wh->planner) ||
      (clause->condition && clause->condition->reads_clock) ||
      !filter_can_drop_alias(wh, clause->condition))
    return false;
  if (planner_never_matches(wh->planner))
    return true;
  /* Otherwise the source would be read more than once where that shows, or the condition tried on
   * matched rows. */
  return merge_count(merge, ALL_WRITES) == 1 && wh->source && wh->source->kind == TABLE_PLAIN &&
         !can_fail(clause->condition) && filter_can_drop_alias(wh, merge->on) &&
         !span_equal(merge_relation(merge, 0)->name, wh->table->name);
}

static bool is_column_of_source(const warehouse_t *wh, span_t name) {
  const source_t *source = &wh->merge->source;
  VECTOR_EACH (column, source->columns)
    if (source->is_one_row && source->has_known_columns && span_equal(*column, name))
      return true;
  return columns_find(wh->source_columns, name);
}

/* Any other name could be a system column, or call a function of the whole row. */
static bool is_plain_reference(const warehouse_t *wh, match_t scope, const reference_t *reference) {
  const column_t *column = filter_column_of(wh, scope, reference);
  if (column)
    return !reference->names_schema && !column->is_generated;
  return !reference->names_schema && reference->relation != RELATION_TARGET &&
         is_column_of_source(wh, reference->column);
}

/* Whether the part depends on nothing but columns that both statements see alike. */
static bool is_plain_part(const warehouse_t *wh, const part_t *part) {
  VECTOR_EACH (reference, part->expression->references)
    if (!is_plain_reference(wh, part->scope, reference))
      return false;
  return planner_is_repeatable(wh->planner, part->expression) &&
         filter_can_drop_alias(wh, part->expression);
}

/* The source's column that ON equates with this one, or NULL. The copy's check looks for repeats in
 * it. So it must have the same type: two different values of another could equal the same key. */
static const column_t *source_key(const warehouse_t *wh, const column_t *column) {
  const reference_t *joined = expression_lone_reference(usage_of(wh, column)->joined);
  const column_t *other = joined && joined->relation != RELATION_TARGET
                              ? columns_find(wh->source_columns, joined->column)
                              : nullptr;
  return other && are_of_one_strict_type(column, other) ? other : nullptr;
}

static codes_t source_keys(const warehouse_t *wh) {
  codes_t keys = {};
  VECTOR_EACH (column, wh->columns->list)
    if (source_key(wh, column))
      sql_add(wh->w, &keys, sql(wh->w, "%I", source_key(wh, column)->name));
  return keys;
}

static bool is_of_source_alone(const expression_t *expression) {
  VECTOR_EACH (reference, expression->references)
    if (!relation_is_source(reference->relation))
      return false;
  return true;
}

/* A stage holds only the rows that are acted on, so a copy pays only if that is likely to be all:
 * every new row is inserted, and no condition compares with the target. A copy has no statistics,
 * so a filter on it could also lead the server to a nested loop. */
static bool may_act_on_all(const warehouse_t *wh) {
  const clause_t *update = only_clause(wh, MATCHED);
  const clause_t *insert = only_clause(wh, NOT_MATCHED);
  VECTOR_EACH (term, wh->merge->on->terms)
    if (is_of_source_alone(*term) || expression_has_bare_name(*term))
      return false;
  return update && update->action == ACTION_UPDATE && insert && insert->action == ACTION_INSERT &&
         !insert->condition && (!update->condition || is_of_source_alone(update->condition));
}

/* Only PostgreSQL can check the copy without reading the target a third time. Each copy keeps its
 * locks until the transaction ends, where a stage can be used again. */
bool direct_may_copy_source(const warehouse_t *wh) {
  const planner_t *planner = wh->planner;
  return wh->can->lazy_subqueries && !planner->catalog->is_for_routine &&
         !planner->skips_unchanged && !stage_may_be_kept(wh) && wh->merge->source.is_one_table &&
         may_act_on_all(wh);
}

/* An operator or a cast of the user's could read the target, which an earlier write has changed. */
static bool may_run_users_code(const warehouse_t *wh) {
  VECTOR_EACH (name, wh->merge->calls)
    if (catalog_may_run_users_code(wh->planner->catalog, *name))
      return true;
  return false;
}

/* Both statements must see the same source. Others may write to a table, so it is copied. */
static bool can_read_source_again(const warehouse_t *wh) {
  return planner_source_is_one_row(wh->planner) ||
         (direct_may_copy_source(wh) && wh->source && wh->source->kind == TABLE_PLAIN &&
          wh->merge->source.expression->text.tree->column_aliases.count == 0 &&
          source_keys(wh).count > 0);
}

/* The INSERT joins again, so the UPDATE must leave ON's columns alone. On Greenplum it must not
 * move a row either. */
static bool is_plain_assignment(const warehouse_t *wh, const assignment_t *assignment) {
  const usage_t *usage = usage_of(wh, columns_find(wh->columns, assignment->column));
  return assignment->kind == VALUE_EXPRESSION && !assignment->path &&
         !expression_is_row(assignment->value) && !usage->is_in_on && !usage->spreads_rows &&
         !usage->picks_partition;
}

/* Whether nothing that the INSERT evaluates can see what the UPDATE has done or set off. Its
 * defaults count too. Only a full catalog shows that. has_triggers is about the table itself, and
 * the trait after it also about its child tables. */
static bool is_blind_to_update(const warehouse_t *wh) {
  VECTOR_EACH (part, wh->merge->parts)
    if (!is_plain_part(wh, part))
      return false;
  VECTOR_EACH (column, wh->columns->list)
    if (usage_of(wh, column)->default_reads)
      return false;
  return wh->can->full_catalog && wh->table->kind == TABLE_PLAIN && !may_run_users_code(wh) &&
         !wh->has_triggers && !table_has(wh->table, HAS_TRIGGERS_BEYOND_OWN_KEYS);
}

static bool has_one_plain_update(const warehouse_t *wh) {
  const clause_t *clause = only_clause(wh, MATCHED);
  if (!clause || clause->action != ACTION_UPDATE || merge_count(wh->merge, ALL_CHANGES) > 1)
    return false;
  VECTOR_EACH (assignment, clause->assignments)
    if (!is_plain_assignment(wh, assignment))
      return false;
  /* In WHERE, the condition may be tried on rows that match nothing. */
  return !can_fail(clause->condition);
}

static bool can_update(const warehouse_t *wh) {
  const planner_t *planner = wh->planner;
  /* Only a stage can count the rows that it skips, or rank those of REMOVE DUPLICATES. */
  if (planner->skips_unchanged || wh->merge->copies_rows)
    return false;
  /* Each statement would evaluate WITH again. Under SQL's EXECUTE, each must use every parameter.
   */
  if (wh->merge->with_count > 0 || planner->request->is_executed)
    return false;
  /* The check of a copy reads the rows' addresses, which takes the right to the whole table. */
  return has_one_plain_update(wh) && table_has(wh->table, MAY_SELECT) &&
         can_read_source_again(wh) && is_blind_to_update(wh);
}

static code_t source_item(const warehouse_t *wh) {
  return wh->copies_source ? sql(wh->w, "@source AS %u") : source_as_written(wh->planner);
}

static void add_source_copy(const warehouse_t *wh) {
  const writer_t *w = wh->w;
  bool *is_read = POOL_NEW(w->pool, bool, wh->source_columns->list.count);
  VECTOR_EACH (part, wh->merge->parts)
    VECTOR_EACH (reference, part->expression->references) {
      const column_t *column = columns_find(wh->source_columns, reference->column);
      if (column && reference->relation != RELATION_TARGET)
        is_read[column->index] = true;
    }
  codes_t items = {};
  VECTOR_EACH (column, wh->source_columns->list)
    sql_add(w, &items, is_read[column->index] ? sql(w, "%I", column->name) : nullptr);
  stage_add_source_copy(
      wh, SELECT(w, .items = sql_list(w, items), .from = source_as_written(wh->planner)));
}

static void add_update(const warehouse_t *wh) {
  const planner_t *planner = wh->planner;
  const writer_t *w = wh->w;
  const clause_t *clause = only_clause(wh, MATCHED);
  /* In a CASE, the condition cannot make a copy without statistics look like one row. */
  code_t condition = !clause->condition
                         ? nullptr
                         : sql(w, wh->copies_source ? "CASE WHEN %C THEN true END" : "(%C)",
                               as_written(planner, clause->condition));
  code_t acts = SQL_ALL(w, join_condition(wh, false), condition, segments_avoid_orca(wh));
  if (wh->copies_source) {
    add_source_copy(wh);
    guard_add_for_copy(wh, source_keys(wh), acts);
  }
  codes_t set = {};
  VECTOR_EACH (assignment, clause->assignments)
    sql_add(
        w, &set,
        sql(w, "%I = %C", assignment->column, assigned_value(planner, &(judging_t){}, assignment)));
  planner_add_step(planner,
                   UPDATE(w, .table = sql(w, "%T"), .set = sql_list(w, set),
                          .from = source_item(wh), .where = acts),
                   (step_t){.reply = REPLY_COUNT_TAG,
                            .verb = VERB_UPDATE,
                            .takes_parameters = true,
                            .summary = "Update the rows that match."});
}

void direct_add_delete(const warehouse_t *wh) {
  const writer_t *w = wh->w;
  if (!wh->deletes_in_place)
    return;
  const expression_t *condition = only_clause(wh, NOT_MATCHED_BY_SOURCE)->condition;
  code_t is_unmatched =
      planner_never_matches(wh->planner)
          ? nullptr
          : SQL_ALL(w, segments_avoid_orca(wh),
                    sql(w, "NOT %C",
                        sql_exists(w, source_as_written(wh->planner), join_condition(wh, true))));
  code_t where =
      SQL_ALL(w, condition ? filter_without_alias(wh, condition) : nullptr, is_unmatched);
  planner_add_step(wh->planner, DELETE(w, .table = written_table(wh), .where = where),
                   (step_t){.reply = REPLY_COUNT_TAG,
                            .verb = VERB_DELETE,
                            .takes_parameters = true,
                            .summary = "Delete the rows that the source lacks."});
}

/* The INSERT runs after the DELETE, so nothing in it may be able to see the target. */
static bool is_blind_to_delete(const warehouse_t *wh) {
  const table_t *source = wh->source;
  const table_t *target = wh->table;
  VECTOR_EACH (part, wh->merge->parts)
    if (part->scope == NOT_MATCHED && !planner_is_repeatable(wh->planner, part->expression))
      return false;
  VECTOR_EACH (column, wh->columns->list)
    if (usage_of(wh, column)->default_reads)
      return false;
  if (!source || target->kind != TABLE_PLAIN || wh->has_triggers || may_run_users_code(wh) ||
      (span_equal(source->name, target->name) &&
       span_equal(table_schema(source), table_schema(target))))
    return false;
  return (source->kind == TABLE_PLAIN ||
          (source->kind == TABLE_EXTERNAL && wh->can->external_catalog)) &&
         !table_has(source, HAS_CHILDREN) && !table_has(source, HAS_PARENT) &&
         !table_has(source, HAS_ROW_SECURITY);
}

/* Without a stage, only a source that gives the same rows again can show which are still unmatched.
 */
static bool can_look_for_masks(const warehouse_t *wh) {
  const source_t *source = &wh->merge->source;
  size_t keys = guard_maskable_keys(wh).count;
  return keys == 0 || (keys == 1 && source->tables.count == 0 && wh->merge->with_count == 0 &&
                       !source->expression->reads_clock);
}

static void look_for_masks(const warehouse_t *wh, code_t is_inserted) {
  const writer_t *w = wh->w;
  key_names_t keys = guard_maskable_keys(wh);
  VECTOR_EACH (key, keys) {
    codes_t tests = {};
    sql_add(w, &tests, is_inserted);
    VECTOR_EACH (name, *key)
      sql_add(w, &tests, sql(w, "NOT %u.%I IS NULL", *name));
    guard_add_lost_keys(wh, sql_count(w, source_as_written(wh->planner), sql_all(w, tests)), true);
  }
}

bool direct_can_write(const warehouse_t *wh) {
  const merge_t *merge = wh->merge;
  if (wh->log || merge->returning.count > 0 || !can_look_for_masks(wh) ||
      (!wh->deletes_in_place && merge_count(merge, ALL_CHANGES) > 0 && !can_update(wh)))
    return false;
  if (merge_count(merge, ALL_INSERTS) == 0)
    return merge_count(merge, ALL_CHANGES) > 0;
  const clause_t *clause = only_clause(wh, NOT_MATCHED);
  if (!clause || (wh->deletes_in_place && !is_blind_to_delete(wh)))
    return false;
  size_t values = 0;
  VECTOR_EACH (assignment, clause->assignments) {
    if (expression_is_row(assignment->value) || assignment->kind == VALUE_SOURCE_COLUMN ||
        (assignment->kind == VALUE_DEFAULT && !table_has(wh->table, MAY_INSERT) &&
         !is_external(wh)))
      return false;
    values += assignment->kind == VALUE_EXPRESSION;
  }
  /* Redshift cannot correlate a subquery across two levels, and may evaluate a column of the source
   * once for each use. */
  return values > 0 && !merge->on->has_query &&
         (planner_never_matches(wh->planner) || !can_fail(clause->condition)) &&
         (wh->can->cheap_fences || !planner_source_is_volatile(wh->planner));
}

static void add_insert(const warehouse_t *wh) {
  const planner_t *planner = wh->planner;
  const writer_t *w = wh->w;
  const clause_t *clause = only_clause(wh, NOT_MATCHED);
  if (merge_count(wh->merge, ALL_INSERTS) == 0)
    return;
  /* An external table takes no list of columns: every one gets a value, in the table's order. */
  codes_t places = {};
  codes_t values = {};
  while (is_external(wh) && values.count < wh->columns->list.count)
    sql_add(w, &values, sql(w, "NULL"));
  VECTOR_EACH (assignment, clause->assignments) {
    if (assignment->kind == VALUE_DEFAULT)
      continue;
    code_t value = assigned_value(planner, &(judging_t){}, assignment);
    if (is_external(wh)) {
      values.items[columns_find(wh->columns, assignment->column)->index] = value;
      continue;
    }
    sql_add(w, &values, value);
    sql_add(w, &places,
            assignment->path ? sql(w, "%V", assignment->place) : sql(w, "%I", assignment->column));
  }
  code_t where = SQL_ALL(
      w, clause->condition ? sql(w, "(%C)", as_written(planner, clause->condition)) : nullptr,
      segments_test_for_insert(wh),
      planner_never_matches(planner)
          ? nullptr
          : sql(w, "NOT %C", sql_exists(w, sql(w, "%T"), join_condition(wh, false))));
  code_t rows = SELECT(w, .with = with_for_step(planner), .items = sql_list(w, values),
                       .from = source_item(wh), .where = where);
  planner_add_step(planner,
                   INSERT(w, .table = planner_target_table(planner), .columns = sql_list(w, places),
                          .overriding = sql_splice(w, clause->overriding, (edits_t){}),
                          .rows = rows),
                   (step_t){.reply = REPLY_COUNT_TAG,
                            .verb = VERB_INSERT,
                            .takes_parameters = true,
                            .stands_alone = is_external(wh),
                            .summary = "Insert the rows that the target lacks."});
  look_for_masks(wh, where);
}

void direct_add_steps(warehouse_t *wh) {
  direct_add_delete(wh);
  if (!wh->deletes_in_place && merge_count(wh->merge, ALL_UPDATES) > 0) {
    wh->copies_source = !planner_source_is_one_row(wh->planner);
    add_update(wh);
  }
  add_insert(wh);
  if (wh->copies_source)
    stage_add_cleanup(wh);
}
