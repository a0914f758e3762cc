/* The statement that fills a stage: it gives each pair its verdict and its new values. */
#include "rewrite/warehouse/stage.h"

static bool can_tell_unchanged(const warehouse_t *warehouse, const clause_t *clause) {
  VECTOR_EACH (assignment, clause->assignments)
    if (table_column(warehouse->table, assignment->column)->sameness == SAME_IN_DOUBT)
      return false;
  return clauses_can_compare(warehouse->planner, clause) &&
         !warehouse->planner->merge->removes_duplicates;
}

static bool put_is_unchanged(planner_t *planner, const clause_t *clause, void *context) {
  const warehouse_t *warehouse = context;
  if (!can_tell_unchanged(warehouse, clause))
    return false;
  bool is_first_item = true;
  VECTOR_EACH (assignment, clause->assignments) {
    const column_t *column = table_column(warehouse->table, assignment->column);
    /* From PostgreSQL 12 on, the value may bring a collation that ignores case. */
    bool is_collated = planner->server.version >= 120000 && column->is_string;
    span_t value = format(planner, "CAST((%R) AS %S)%s", assignment->value,
                          column_cast_type(column), is_collated ? " COLLATE \"C\"" : "");
    put_separator(planner, &is_first_item, "\n      AND ");
    identity_put_same(planner, column, carry_target_column(planner, column->name), value);
  }
  return true;
}

static judging_t judging_for(warehouse_t *warehouse) {
  return (judging_t){VERDICT_NONE, "@match_number > 1",
                     warehouse->planner->skips_unchanged ? put_is_unchanged : NULL, warehouse};
}

static void put_verdict(warehouse_t *warehouse) {
  planner_t *planner = warehouse->planner;
  judging_t judging = judging_for(warehouse);
  bool is_open = false;
  for (match_t match = MATCHED; match <= NOT_MATCHED_BY_SOURCE; match++) {
    if (!stage_has_rows_of(warehouse, match))
      continue;
    put(planner, is_open ? "\n  WHEN %d THEN " : "CASE @match\n  WHEN %d THEN ", match);
    clauses_put_verdict(planner, match, &judging);
    is_open = true;
  }
  put(planner, is_open ? " ELSE %d END" : "%d", VERDICT_NONE);
}

/* An untyped value stands bare, to take its column's type. The others are evaluated only for the
 * rows of their clauses. */
static void put_slots(const warehouse_t *warehouse, const stage_t *stage, bool *is_first_item) {
  planner_t *planner = warehouse->planner;
  VECTOR_EACH (each, stage->slots) {
    const slot_t *slot = *each;
    bool is_shielded =
        !slot->is_untyped && (slot->clauses.count < stage->clauses.count ||
                              (planner->skips_unchanged && stage_is_first(warehouse, stage)));
    put_separator(planner, is_first_item, ",\n  ");
    if (is_shielded) {
      put(planner, "CASE WHEN @verdict ");
      clauses_put_numbers(planner, slot->clauses);
      put(planner, " THEN ");
    }
    sql_put_sql(planner->out, &slot->value);
    put(planner, is_shielded ? " END" : "");
  }
}

/* Without OFFSET 0 the server may evaluate an expression once for each use, or a condition on rows
 * that an inner join then drops. On Redshift the fence is slow, so it stands only where that shows.
 */
bool fill_needs_fence(const warehouse_t *warehouse) {
  const planner_t *planner = warehouse->planner;
  if (!planner_is_on_redshift(planner) ||
      clauses_is_volatile(planner, (range_t){0, (uint32_t)planner->tokens->list.count}))
    return true;
  bool is_inner_join = !stage_has_rows_of(warehouse, NOT_MATCHED) &&
                       !stage_has_rows_of(warehouse, NOT_MATCHED_BY_SOURCE);
  VECTOR_EACH (clause, planner->clauses)
    if (is_inner_join && !expression_cannot_fail(planner->tokens, clause->condition))
      return true;
  return false;
}

static void put_straight_from_join(warehouse_t *warehouse, const stage_t *stage) {
  planner_t *planner = warehouse->planner;
  judging_t judging = judging_for(warehouse);
  put(planner, "\nFROM %S AS @s JOIN %T ON (%R)\nWHERE CASE WHEN (%R) THEN ",
      warehouse->source_stage, planner->merge->on, planner->merge->on);
  planner->sees_target = true;
  clauses_put_verdict(planner, MATCHED, &judging);
  planner->sees_target = false;
  put(planner, " END ");
  clauses_put_numbers(planner, stage->clauses);
}

/* A new row has no old value. Left NULL in the distribution key, all would land on one slice. */
static void put_old_value(const warehouse_t *warehouse, const identity_t *identity) {
  planner_t *planner = warehouse->planner;
  const column_t *column = identity->column;
  bool is_open = false;
  VECTOR_EACH (outcome, warehouse->outcomes) {
    const slot_t *slot = outcome->slots[column->index];
    if (!column->is_distribution_key || outcome->clause->action != ACTION_INSERT || !slot ||
        slot->is_untyped)
      continue;
    put(planner, is_open ? "" : "CASE @verdict");
    put(planner, " WHEN %d THEN CAST(%S AS %S)", outcome->clause->number, sql_span(&slot->value),
        column->plain_type);
    is_open = true;
  }
  put(planner, is_open ? " ELSE %S END" : "%S", identity->carried);
}

static void put_over_alike(const warehouse_t *warehouse, const char *function) {
  put(warehouse->planner, function);
  put(warehouse->planner, " OVER (PARTITION BY CASE WHEN ");
  apply_put_verdict_in(warehouse, ALL_INSERTS);
  put(warehouse->planner, " THEN 0 ELSE 1 END");
  identity_put_grouping(warehouse, false);
  put(warehouse->planner, ")");
}

/* The first of the rows that are alike speaks for them all. Should a function that is not known to
 * be volatile give them different verdicts, none does, and the guard fails. */
static void put_rank(const warehouse_t *warehouse) {
  planner_t *planner = warehouse->planner;
  bool may_differ = !warehouse->has_volatile_choice && !planner->merge->removes_duplicates &&
                    !clauses_conditions_are(planner, expression_is_repeatable);
  if (may_differ) {
    put_over_alike(warehouse, "CASE WHEN ~min(@verdict)");
    put_over_alike(warehouse, " = ~max(@verdict)");
  }
  put_over_alike(warehouse, may_differ ? " THEN ~row_number()" : "~row_number()");
  put(planner, may_differ ? " ELSE 0 END" : "");
}

static void put_outputs(const warehouse_t *warehouse, const stage_t *stage) {
  planner_t *planner = warehouse->planner;
  bool is_first_item = true;
  put(planner, "SELECT ");
  for (size_t i = 0; stage_is_first(warehouse, stage) && i < warehouse->identity.count; i++) {
    put_separator(planner, &is_first_item, ", ");
    put_old_value(warehouse, &warehouse->identity.items[i]);
  }
  put_slots(warehouse, stage, &is_first_item);
  if (stage_is_first(warehouse, stage))
    put(planner, is_first_item ? "@verdict" : ",\n  @verdict");
  if (stage_ranks_rows(warehouse, stage)) {
    put(planner, ", ");
    put_rank(warehouse);
  }
}

void fill_add_step(warehouse_t *warehouse, const stage_t *stage, bool is_fenced) {
  planner_t *planner = warehouse->planner;
  planner_add_step(planner, REPLY_HIDDEN,
                   "Decide each row's fate and new values, before anything is written.")
      ->takes_parameters = true;
  put(planner, "INSERT INTO %S\n", stage->name);
  put_with(planner);
  put_outputs(warehouse, stage);
  if (stage->is_joined) {
    put_straight_from_join(warehouse, stage);
    return;
  }
  put(planner, "\nFROM (\nSELECT *, ");
  put_verdict(warehouse);
  put(planner, " AS @verdict\nFROM (\n");
  pairs_put(warehouse);
  put(planner, "\n) AS @pairs%s\n) AS @judged\nWHERE @verdict ", is_fenced ? " OFFSET 0" : "");
  if (warehouse->stages.count == 1)
    put(planner, "<> %d", VERDICT_NONE);
  else if (stage->clauses.count > 0)
    clauses_put_numbers(planner, stage->clauses);
  else
    put(planner, "IS NULL");
  if (warehouse->stages.count > 1 && stage_is_first(warehouse, stage))
    put(planner, " OR @verdict = %d", VERDICT_UNCHANGED);
}
