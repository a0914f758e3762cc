/* The statements that check the stage against the target and then write it there. They name the
 * target without an alias, which Redshift's DELETE does not take. */
#include "rewrite/warehouse/stage.h"

typedef VECTOR(const outcome_t *) outcomes_t;

static void put_verdict_among(planner_t *planner, const outcome_t *const *outcomes, size_t count) {
  clause_set_t clauses = {0};
  for (size_t i = 0; i < count; i++)
    VECTOR_PUSH(planner->pool, clauses, outcomes[i]->clause);
  put(planner, count > 0 ? "@verdict " : "1 = 0");
  clauses_put_numbers(planner, clauses);
}

void apply_put_verdict_in(const warehouse_t *warehouse, clause_filter_t filter) {
  clause_set_t clauses = clauses_select(warehouse->planner, filter);
  put(warehouse->planner, clauses.count > 0 ? "@verdict " : "1 = 0");
  clauses_put_numbers(warehouse->planner, clauses);
}

void apply_put_choice(const warehouse_t *warehouse, const outcome_t *const *outcomes, size_t count,
                      const column_t *column, span_t otherwise) {
  planner_t *planner = warehouse->planner;
  const slot_t *only = outcomes[0]->slots[column->index];
  for (size_t i = 1; i < count; i++)
    only = outcomes[i]->slots[column->index] == only ? only : NULL;
  if (only) {
    put(planner, "%S", only->name);
    return;
  }
  put(planner, "CASE @verdict");
  for (size_t i = 0; i < count; i++)
    if (outcomes[i]->slots[column->index])
      put(planner, " WHEN %d THEN %S", outcomes[i]->clause->number,
          outcomes[i]->slots[column->index]->name);
  put(planner, otherwise.len > 0 ? " ELSE %S END" : " END", otherwise);
}

static void put_table(planner_t *planner) {
  bool is_only = token_is(planner->tokens, planner->merge->table.from, "only");
  put(planner, is_only ? "ONLY %V" : "%V", planner->merge->target.body);
}

/* Compares the pairs that the stage holds for some clauses with the target rows that its identity
 * finds. More pairs mean a row that is hit twice; fewer, a row that would be changed by mistake. */
static void add_guard(warehouse_t *warehouse, span_t is_staged, signal_t on_surplus) {
  planner_t *planner = warehouse->planner;
  span_t stage = warehouse->stages.items[0]->name;
  planner_add_step(planner, REPLY_QUIET,
                   "Fail if a row is hit twice, or if the rows to change are not the rows staged.")
      ->guards = on_surplus;
  put(planner, "SELECT 1 / CASE WHEN staged > found THEN 0 ELSE 1 END,\n  ");
  if (warehouse->is_identity_unique) {
    put(planner,
        "1\nFROM (SELECT ~count(*) AS staged, ~count(DISTINCT %S) AS found FROM %S WHERE %S) AS "
        "@counts",
        warehouse->identity.items[0].name, stage, is_staged);
    return;
  }
  put(planner,
      "CAST(CASE WHEN staged < found%s THEN '" SIGNAL_MARK "%s' ELSE '0' END AS integer)\n",
      warehouse->has_volatile_choice ? " OR (staged = found AND alike > 1)" : "",
      signal_error(SIGNAL_ROWS_ALIKE)->message);
  put(planner,
      "FROM (SELECT ~count(*) AS staged, ~max(@nth) AS alike FROM %S WHERE %S) AS @pairs,\n"
      "(SELECT ~count(*) AS found FROM ",
      stage, is_staged);
  put_table(planner);
  put(planner, ", %S WHERE ", stage);
  identity_put_join(warehouse);
  put(planner, " AND %S) AS @rows", is_staged);
}

static bool values_may_vary(const warehouse_t *warehouse) {
  VECTOR_EACH (slot, warehouse->stages.items[0]->slots)
    if ((*slot)->may_vary)
      return true;
  return false;
}

/* Rows that are alike all take the values staged for the first. A view or a function may be
 * volatile without the catalog saying so, and then the values staged for the others differ. */
static void add_value_guard(warehouse_t *warehouse, span_t is_staged) {
  planner_t *planner = warehouse->planner;
  const stage_t *stage = warehouse->stages.items[0];
  if (warehouse->is_identity_unique || warehouse->has_volatile_choice ||
      !values_may_vary(warehouse))
    return;
  planner_add_step(planner, REPLY_QUIET, "Fail if rows that are alike would get different values.")
      ->guards = SIGNAL_ROWS_ALIKE;
  put(planner,
      "SELECT 1 / CASE WHEN ~count(*) > (SELECT ~count(*) FROM %S WHERE %S AND @nth = 1)"
      " THEN 0 ELSE 1 END\n",
      stage->name, is_staged);
  put(planner,
      "FROM (SELECT @verdict FROM %S WHERE %S AND (SELECT ~max(@nth) FROM %S WHERE %S) > 1\n"
      "GROUP BY @verdict",
      stage->name, is_staged, stage->name, is_staged);
  identity_put_grouping(warehouse, true);
  VECTOR_EACH (each, stage->slots) {
    const slot_t *slot = *each;
    if (!slot->may_vary)
      continue;
    put(planner, ", ");
    if (slot->column->sameness == SAME_IF_EQUAL)
      put(planner, "%S", slot->name);
    else
      column_put_spelling(planner, slot->column, slot->name);
  }
  put(planner, ") AS @kinds");
}

static span_t format_verdict_among(planner_t *planner, outcomes_t outcomes) {
  sql_t text = {.pool = planner->pool};
  planner->out = &text;
  put_verdict_among(planner, outcomes.items, outcomes.count);
  planner->out = NULL;
  return sql_span(&text);
}

static void put_where(warehouse_t *warehouse, outcomes_t outcomes) {
  planner_t *planner = warehouse->planner;
  put(planner, " %S\nWHERE ", warehouse->stages.items[0]->name);
  identity_put_join(warehouse);
  put(planner, " AND ");
  put_verdict_among(planner, outcomes.items, outcomes.count);
}

/* A trigger may pass over a row, so the tags count where there are triggers. A row that is deleted
 * and inserted again counts once, by its INSERT. */
static void add_delete(warehouse_t *warehouse, outcomes_t outcomes) {
  planner_t *planner = warehouse->planner;
  if (outcomes.count == 0)
    return;
  bool is_counted = !warehouse->reinserts && !planner->merge->removes_duplicates;
  planner_add_step(planner, is_counted ? REPLY_COUNT_TAG : REPLY_HIDDEN, NULL);
  put(planner, "DELETE FROM ");
  put_table(planner);
  put(planner, " USING");
  put_where(warehouse, outcomes);
}

static void put_new_value(warehouse_t *warehouse, outcomes_t outcomes, const column_t *column,
                          bool *is_first) {
  planner_t *planner = warehouse->planner;
  size_t given = 0;
  size_t defaults = 0;
  VECTOR_EACH (outcome, outcomes) {
    given += (*outcome)->slots[column->index] != NULL;
    defaults += (*outcome)->takes_default[column->index];
  }
  if (given + defaults == 0)
    return;
  if (defaults > 0 && defaults < outcomes.count && (given > 0 || !column->is_generated))
    planner_refuse(planner, "Set it to DEFAULT in every UPDATE clause, or in none.",
                   "MERGE cannot set \"%.*s\" to DEFAULT in only some rows on this server",
                   SPAN_ARGS(column->name));
  put_separator(planner, is_first, ", ");
  put(planner, defaults > 0 ? "%I = DEFAULT" : "%I = ", column->name);
  if (defaults == 0)
    apply_put_choice(warehouse, outcomes.items, outcomes.count, column,
                     format(planner, given < outcomes.count ? "%V.%I" : "",
                            range_of(planner->merge->target.body.to - 1), column->name));
}

static void add_update(warehouse_t *warehouse, outcomes_t outcomes) {
  planner_t *planner = warehouse->planner;
  bool is_first = true;
  planner_add_step(planner, REPLY_COUNT_TAG, NULL);
  put(planner, "UPDATE ");
  put_table(planner);
  put(planner, " SET ");
  VECTOR_EACH (column, warehouse->table->columns)
    put_new_value(warehouse, outcomes, column, &is_first);
  put(planner, "\nFROM");
  put_where(warehouse, outcomes);
}

/* The join leaves rows in no order, and an index takes them far faster in its own. Only a statement
 * that inserts old rows again is sorted, so new rows alone keep the source's order. */
static void put_key_order(const warehouse_t *warehouse, const outcome_t *outcome) {
  planner_t *planner = warehouse->planner;
  if (planner->server.kind != SERVER_POSTGRES || !warehouse->is_identity_unique ||
      outcome->clause->action != ACTION_UPDATE)
    return;
  int position = 0;
  for (size_t i = 0; i <= warehouse->identity.items[0].column->index; i++)
    position += outcome->slots[i] != NULL;
  put(planner, " ORDER BY %d", position);
}

static void add_insert(warehouse_t *warehouse, outcomes_t outcomes) {
  planner_t *planner = warehouse->planner;
  const outcome_t *first = outcomes.items[0];
  bool is_external = warehouse_is_external(warehouse);
  planner_add_step(planner, REPLY_COUNT_TAG, NULL)->stands_alone = is_external;
  put(planner, "INSERT INTO %V", planner->merge->target.body);
  for (int is_values = is_external; is_values < 2; is_values++) {
    bool is_first = true;
    put(planner, is_values ? "\nSELECT " : " (");
    VECTOR_EACH (column, warehouse->table->columns) {
      if (!first->slots[column->index])
        continue;
      put_separator(planner, &is_first, ", ");
      if (is_values)
        apply_put_choice(warehouse, outcomes.items, outcomes.count, column, (span_t){0});
      else
        put(planner, "%I", column->name);
    }
    put(planner,
        is_values                                   ? ""
        : range_is_empty(first->clause->overriding) ? ")"
                                                    : ") %V",
        first->clause->overriding);
  }
  put(planner, " FROM %S", first->stage->name);
  if (first->stage == warehouse->stages.items[0]) {
    put(planner, " WHERE ");
    put_verdict_among(planner, outcomes.items, outcomes.count);
  }
  put_key_order(warehouse, first);
}

/* Outcomes can share a statement if they give values to the same columns. */
static span_t columns_given(const warehouse_t *warehouse, const outcome_t *outcome) {
  planner_t *planner = warehouse->planner;
  size_t count = warehouse->table->columns.count;
  char *marks = POOL_NEW(planner->pool, char, count);
  for (size_t i = 0; i < count; i++)
    marks[i] = outcome->slots[i] ? 'v' : outcome->takes_default[i] ? 'd' : '-';
  return format(planner, "%S %S %V", outcome->stage->name, (span_t){marks, count},
                outcome->clause->overriding);
}

typedef VECTOR(outcomes_t *) groups_t;

static groups_t group_by_columns(const warehouse_t *warehouse, outcomes_t outcomes) {
  pool_t *pool = warehouse->planner->pool;
  groups_t groups = {0};
  map_t by_columns = {0};
  VECTOR_EACH (outcome, outcomes) {
    span_t key = columns_given(warehouse, *outcome);
    outcomes_t *group = map_get(&by_columns, key);
    if (!group) {
      group = POOL_NEW(pool, outcomes_t, 1);
      map_put(&by_columns, pool, key, group);
      VECTOR_PUSH(pool, groups, group);
    }
    VECTOR_PUSH(pool, *group, *outcome);
  }
  return groups;
}

static bool changes_identity(const warehouse_t *warehouse, const outcome_t *outcome) {
  VECTOR_EACH (identity, warehouse->identity)
    if (outcome->slots[identity->column->index] || outcome->takes_default[identity->column->index])
      return true;
  return false;
}

/* One UPDATE for all clauses would set a column that only some of them name to itself in the other
 * rows, and so write a masked value over the real one. With several, a row that one has changed may
 * look like one that the next is after; the guard then runs again. */
static void add_updates(warehouse_t *warehouse, outcomes_t outcomes) {
  if (outcomes.count == 0)
    return;
  if (!warehouse->may_be_masked) {
    add_update(warehouse, outcomes);
    return;
  }
  groups_t groups = group_by_columns(warehouse, outcomes);
  VECTOR_EACH (group, groups)
    if (!changes_identity(warehouse, (*group)->items[0]))
      add_update(warehouse, **group);
  bool is_first = true;
  VECTOR_EACH (group, groups) {
    if (!changes_identity(warehouse, (*group)->items[0]))
      continue;
    if (!is_first)
      add_guard(warehouse, format_verdict_among(warehouse->planner, **group), SIGNAL_ROWS_ALIKE);
    add_update(warehouse, **group);
    is_first = false;
  }
}

static void add_inserts(warehouse_t *warehouse, outcomes_t outcomes) {
  planner_t *planner = warehouse->planner;
  groups_t groups = group_by_columns(warehouse, outcomes);
  if (groups.count > 1 && warehouse->table->has_statement_triggers)
    planner_refuse(planner, "Treat the identity column alike in every INSERT clause.",
                   "MERGE would fire the statement triggers of \"%.*s\" more than once",
                   SPAN_ARGS(warehouse->table->name));
  VECTOR_EACH (group, groups)
    add_insert(warehouse, **group);
}

void apply_add_count(warehouse_t *warehouse, span_t is_counted) {
  planner_t *planner = warehouse->planner;
  planner_add_step(planner, REPLY_COUNT_ROW,
                   "Rows that count, beyond those in the other statements' tags.");
  put(planner, "SELECT ~count(*) FROM %S WHERE %S", warehouse->stages.items[0]->name, is_counted);
}

void apply_add_steps(warehouse_t *warehouse) {
  planner_t *planner = warehouse->planner;
  outcomes_t changed = {0};
  outcomes_t deleted = {0};
  outcomes_t updated = {0};
  outcomes_t inserted = {0};
  outcomes_t uncounted = {0};
  VECTOR_EACH (outcome, warehouse->outcomes) {
    action_t action = outcome->clause->action;
    if (action != ACTION_INSERT)
      VECTOR_PUSH(planner->pool, changed, outcome);
    if (outcome->is_inserted)
      VECTOR_PUSH(planner->pool, inserted, outcome);
    if (action == ACTION_DELETE || (action == ACTION_UPDATE && outcome->is_inserted))
      VECTOR_PUSH(planner->pool, deleted, outcome);
    else if (action == ACTION_UPDATE && !outcome->is_void)
      VECTOR_PUSH(planner->pool, updated, outcome);
    if (outcome->is_void ||
        (action == ACTION_DELETE && warehouse->reinserts && !planner->merge->removes_duplicates))
      VECTOR_PUSH(planner->pool, uncounted, outcome);
  }
  span_t or_unchanged =
      format(planner, planner->skips_unchanged ? " OR @verdict = %d" : "", VERDICT_UNCHANGED);
  if (changed.count > 0) {
    span_t is_staged =
        format(planner, "(%S%S)", format_verdict_among(planner, changed), or_unchanged);
    add_guard(warehouse, is_staged, SIGNAL_HIT_TWICE);
    add_value_guard(warehouse, is_staged);
  }
  direct_add_delete(warehouse);
  add_delete(warehouse, deleted);
  /* What the DELETE has set off may have changed the values by which rows are found. */
  if (deleted.count > 0 && updated.count > 0 && warehouse->table->has_triggers &&
      !warehouse->is_identity_unique)
    add_guard(warehouse, format_verdict_among(planner, updated), SIGNAL_ROWS_ALIKE);
  add_updates(warehouse, updated);
  add_inserts(warehouse, inserted);
  if (uncounted.count > 0 || planner->skips_unchanged)
    apply_add_count(
        warehouse, format(planner, "%S%S", format_verdict_among(planner, uncounted), or_unchanged));
}
