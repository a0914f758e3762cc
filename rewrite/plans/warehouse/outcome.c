/* What each clause writes, and which columns of which stage hold it. */
#include "parser/tree.h"
#include "rewrite/plans/warehouse/shape.h"

enum {
  STAGE_OWN_COLUMNS = 3, /* the verdict, and two numbers of the row's */
  MOST_CARRIED = 400,  /* beyond this, an UPDATE is less work than copying the columns that stay */
  MOST_COMPARED = 700, /* beyond this, no select list holds both the old values and the new */
};

typedef const assignment_t **by_column_t;

static void study_calls(const node_t *node, usage_t *usage) {
  span_t name = node_name(node);
  if (node->kind == NODE_OPAQUE ||
      (node->kind == NODE_CALL && !span_is(name, "now") && !span_is(name, "getdate"))) {
    usage->default_varies = true;
    usage->default_reads |= !span_is(name, "nextval");
  }
  VECTOR_EACH (child, node->children)
    study_calls(*child, usage);
}

void outcomes_study_defaults(const warehouse_t *wh) {
  attempt_t *attempt = &wh->planner->plan->attempt;
  VECTOR_EACH (column, wh->columns->list) {
    if (!span_contains(column->default_sql, "("))
      continue;
    tokens_t tokens = {.text = column->default_sql, .rules = wh->w->tokens->rules};
    tokens_scan(&tokens, attempt, 0, tokens.text.len);
    range_t all = {0, (uint32_t)tokens.list.count};
    usage_t *usage = usage_of(wh, column);
    study_calls(tree_parse(&tokens, attempt, all, TREE_EXPRESSION, &(uint32_t){}), usage);
    /* Redshift's functions cannot read a table. */
    usage->default_reads &= wh->can->full_catalog;
  }
}

/* SET id = s.id, where ON says t.id = s.id. */
static bool keeps_key(const warehouse_t *wh, const clause_t *clause, const column_t *column,
                      const assignment_t *assignment) {
  const reference_t *joined = expression_lone_reference(usage_of(wh, column)->joined);
  const reference_t *value = expression_lone_reference(assignment->value);
  if (!joined || clause->match != MATCHED)
    return false;
  if (assignment->kind == VALUE_SOURCE_COLUMN)
    return span_equal(joined->column, assignment->source_column.name);
  return value && value->relation == joined->relation && span_equal(value->column, joined->column);
}

/* Leaves out SET x = x where nothing could notice. It could write a mask over the real value. */
static by_column_t assignments_by_column(const warehouse_t *wh, const clause_t *clause) {
  by_column_t by_column = POOL_NEW(wh->w->pool, const assignment_t *, wh->columns->list.count);
  /* Redshift's lock has asked for the right already. */
  bool drops_idle = clause->action == ACTION_UPDATE && wh->table->kind == TABLE_PLAIN &&
                    !wh->has_triggers && !table_has(wh->table, HAS_CHILDREN) &&
                    (wh->log || wh->can->masking || table_has(wh->table, MAY_UPDATE));
  VECTOR_EACH (assignment, clause->assignments) {
    if (assignment->path ||
        (assignment->kind == VALUE_IN_ROW && !assigned_row_can_split(wh->planner, assignment)))
      planner_refuse(wh->planner, "Assign each column whole and on its own.",
                     "MERGE cannot assign to \"%.*s\" in this way on this server",
                     SPAN_ARGS(assignment->column));
    const column_t *column = columns_find(wh->columns, assignment->column);
    if (!drops_idle || !assignment_keeps_value(assignment) || column->is_identity ||
        column->is_generated)
      by_column[column->index] = assignment;
  }
  return by_column;
}

/* Greenplum's UPDATE often cannot take a row to another segment or partition. */
static bool may_move_rows(const warehouse_t *wh, const usage_t *usage) {
  return wh->can->segments && (usage->spreads_rows || usage->picks_partition);
}

static bool some_update_may_move_rows(const warehouse_t *wh) {
  VECTOR_EACH (clause, wh->merge->clauses)
    VECTOR_EACH (assignment, clause->assignments)
      if (clause->action == ACTION_UPDATE &&
          may_move_rows(wh, usage_of(wh, columns_find(wh->columns, assignment->column))))
        return true;
  return false;
}

static bool is_worth_reinserting(const warehouse_t *wh, const clause_t *clause) {
  by_column_t by_column = assignments_by_column(wh, clause);
  size_t carried = 0;
  VECTOR_EACH (column, wh->columns->list) {
    const assignment_t *assignment = by_column[column->index];
    carried += !assignment;
    /* An UPDATE does not check the domain of a value that it leaves alone. */
    if (!assignment && column->is_domain)
      return false;
    /* With all old rows gone first, two could swap unique values, which an UPDATE cannot. */
    if (assignment && column->is_in_unique_index && !keeps_key(wh, clause, column, assignment))
      return false;
  }
  bool may_be_masked = wh->can->masking && !table_is_temporary(wh->table);
  return carried == 0 || carried == wh->columns->list.count ||
         (!may_be_masked && carried <= MOST_CARRIED);
}

/* Deleting a row and inserting its successor is how a column store updates anyway. But it fires the
 * wrong triggers, cascades, renumbers, and moves a child table's row to the parent. */
static bool can_reinsert(const warehouse_t *wh) {
  const table_t *table = wh->table;
  /* REMOVE DUPLICATES is defined as deleting and inserting, so its own foreign keys may be checked
   * again. */
  bool copies_rows = wh->merge->copies_rows;
  /* A routine does not count on its caller's right to delete, unless no UPDATE could do the work.
   */
  bool may_delete =
      table_has(table, MAY_DELETE) ||
      (wh->planner->catalog->is_for_routine && wh->is_partitioned && some_update_may_move_rows(wh));
  if (table->kind != TABLE_PLAIN || table_has(table, HAS_OIDS) ||
      (wh->has_triggers && (!copies_rows || table_has(table, HAS_TRIGGERS_BEYOND_OWN_KEYS))) ||
      !table_has(table, MAY_SELECT) || !table_has(table, MAY_INSERT) || !may_delete ||
      (!table_has(table, MAY_UPDATE) && !copies_rows))
    return false;
  VECTOR_EACH (column, wh->columns->list)
    if (column->is_identity || column->is_generated)
      return false;
  if (some_update_may_move_rows(wh))
    return !table_has(table, HAS_CHILDREN) || (wh->is_partitioned && wh->has_addresses);
  VECTOR_EACH (clause, wh->merge->clauses)
    if (clause->action == ACTION_UPDATE && !is_worth_reinserting(wh, clause))
      return false;
  return !table_has(table, HAS_CHILDREN);
}

static bool has_volatile_choice(const warehouse_t *wh) {
  VECTOR_EACH (part, wh->merge->parts)
    if (part->scope != NOT_MATCHED && part->role != ROLE_RETURNED &&
        !(part->assignment && wh->reinserts) &&
        (planner_is_volatile(wh->planner, part->expression) ||
         identity_reads_system_column(wh, part->expression)))
      return true;
  if (wh->reinserts)
    return false;
  VECTOR_EACH (clause, wh->merge->clauses)
    VECTOR_EACH (assignment, clause->assignments)
      if (clause->action == ACTION_UPDATE && assignment->kind == VALUE_DEFAULT &&
          usage_of(wh, columns_find(wh->columns, assignment->column))->default_varies)
        return true;
  return wh->merge->ranks_matches;
}

static stage_t *add_stage(warehouse_t *wh) {
  stage_t *stage = POOL_NEW(wh->w->pool, stage_t, 1);
  VECTOR_PUSH(wh->w->pool, wh->stages, stage);
  return stage;
}

/* Clauses that give a column the same value share its slot. */
static const slot_t *add_slot(const warehouse_t *wh, stage_t *stage, const clause_t *clause,
                              slot_t wanted) {
  const writer_t *w = wh->w;
  span_t key = sql_as_text(w, sql(w, "%d %C", (int)wanted.column->index, wanted.value));
  slot_t *slot = map_get(&stage->slots_by_value, key);
  if (!slot) {
    slot = POOL_NEW(w->pool, slot_t, 1);
    *slot = wanted;
    size_t number = wh->identity.count + stage->slots.count + 1;
    slot->name = sql_generated_name(
        w, span_of(pool_printf(w->pool, "%zu_%.*s", number, SPAN_ARGS(wanted.column->name))));
    map_put(&stage->slots_by_value, w->pool, key, slot);
    VECTOR_PUSH(w->pool, stage->slots, slot);
  }
  VECTOR_PUSH(w->pool, slot->clauses, clause);
  return slot;
}

/* Leaving a column out of an INSERT is the plainest way to its default. But each list of columns
 * needs an INSERT of its own, and the later statement has a later getdate() and sees the earlier
 * writes. */
static bool must_stage_default(const warehouse_t *wh, const column_t *column, bool is_named) {
  const table_t *table = wh->table;
  const usage_t *usage = usage_of(wh, column);
  if (column->is_generated || column->is_identity)
    return false;
  if (wh->log || is_external(wh) || usage->is_returned)
    return true;
  if (!table_has(table, MAY_INSERT))
    return is_named;
  return (usage->default_reads && merge_count(wh->merge, ALL_CHANGES) > 0) ||
         (table_has(table, HAS_STATEMENT_TRIGGERS) && merge_count(wh->merge, ALL_INSERTS) > 1) ||
         span_contains(column->default_sql, "getdate") ||
         span_contains(column->default_sql, "statement_timestamp");
}

static slot_t default_of(const warehouse_t *wh, const column_t *column) {
  bool is_null = column->default_sql.len == 0;
  return (slot_t){column, .value = sql(wh->w, is_null ? "NULL" : "(%S)", column->default_sql),
                  .is_untyped = is_null, .is_default = true,
                  .may_vary = usage_of(wh, column)->default_varies};
}

/* A later stage is filled straight from the join, which can be wider than any select list. */
static slot_t old_value_of(const warehouse_t *wh, const stage_t *stage, const column_t *column) {
  redshift_log_check_copy(wh, column);
  return (slot_t){column,
                  .value = stage == first_stage(wh)
                               ? project_target_column(wh->projection, column->name)
                               : sql(wh->w, "%t.%I", column->name),
                  .is_old = true};
}

static slot_t assigned_slot(const warehouse_t *wh, const stage_t *stage, const column_t *column,
                            const assignment_t *assignment) {
  const planner_t *planner = wh->planner;
  const expression_t *value = assignment->value;
  judging_t judging = {wh->projection, .sees_target = stage != first_stage(wh)};
  code_t code = assigned_value(planner, &judging, assignment);
  bool is_row = assignment->kind == VALUE_EXPRESSION && expression_is_row(value);
  return (slot_t){column, .value = is_row ? assigned_row(planner, column, code) : code,
                  .is_untyped = expression_is_untyped(value),
                  .may_vary = value && identity_may_vary(wh, value)};
}

/* Has no value if the clause gives the column none. */
static slot_t slot_for(const warehouse_t *wh, const outcome_t *outcome, const column_t *column,
                       const assignment_t *assignment) {
  const clause_t *clause = outcome->clause;
  if (assignment && assignment->kind != VALUE_DEFAULT) {
    if (clause->action == ACTION_UPDATE && assignment_keeps_value(assignment))
      redshift_log_check_copy(wh, column);
    /* Greenplum may refuse to set a distribution key, even to what it holds. */
    bool is_idle = !outcome->is_inserted && may_move_rows(wh, usage_of(wh, column)) &&
                   clause->assignments.count > 1 && column->sameness == SAME_IF_EQUAL &&
                   keeps_key(wh, clause, column, assignment);
    return is_idle ? (slot_t){} : assigned_slot(wh, outcome->stage, column, assignment);
  }
  if (!assignment && clause->action != ACTION_INSERT)
    return outcome->is_inserted ? old_value_of(wh, outcome->stage, column) : (slot_t){};
  if (outcome->is_inserted
          ? must_stage_default(wh, column, assignment != nullptr)
          : !column->is_identity && !column->is_generated && wh->table->kind != TABLE_VIEW)
    return default_of(wh, column);
  outcome->takes_default[column->index] = !outcome->is_inserted;
  return (slot_t){};
}

/* INSERT ... SELECT has no DEFAULT VALUES, so one column is given its default by name. */
static void ensure_a_column(const warehouse_t *wh, stage_t *stage, const outcome_t *outcome) {
  const column_t *chosen = nullptr;
  VECTOR_EACH (column, wh->columns->list) {
    if (outcome->slots[column->index])
      return;
    if (!chosen && !column->is_identity && !column->is_generated)
      chosen = column;
  }
  if (!chosen || wh->table->kind == TABLE_VIEW)
    planner_refuse(wh->planner, "Give one of the columns a value.",
                   "MERGE cannot insert a row of nothing but defaults here");
  outcome->slots[chosen->index] = add_slot(wh, stage, outcome->clause, default_of(wh, chosen));
}

static bool gives_up_key(const warehouse_t *wh, const clause_t *clause, by_column_t by_column) {
  VECTOR_EACH (column, wh->columns->list)
    if (wh->log && clause->action == ACTION_UPDATE && by_column[column->index] &&
        is_key_of_log(wh, column->name) && !keeps_key(wh, clause, column, by_column[column->index]))
      return true;
  return false;
}

/* The row as it was, for the tombstone of the key that it gives up. */
static const outcome_t *add_tombstone(const warehouse_t *wh, stage_t *stage,
                                      const outcome_t *update, by_column_t by_column) {
  outcome_t *tombstone = POOL_NEW(wh->w->pool, outcome_t, 1);
  *tombstone = *update;
  tombstone->slots = POOL_NEW(wh->w->pool, const slot_t *, wh->columns->list.count);
  VECTOR_EACH (column, wh->columns->list)
    tombstone->slots[column->index] =
        by_column[column->index]
            ? add_slot(wh, stage, update->clause, old_value_of(wh, stage, column))
            : update->slots[column->index];
  return tombstone;
}

static void add_outcome(warehouse_t *wh, const clause_t *clause, bool is_wide) {
  pool_t *pool = wh->w->pool;
  by_column_t by_column = assignments_by_column(wh, clause);
  outcome_t *outcome = POOL_NEW(pool, outcome_t, 1);
  *outcome = (outcome_t){clause, .slots = POOL_NEW(pool, const slot_t *, wh->columns->list.count),
                         .takes_default = POOL_NEW(pool, bool, wh->columns->list.count),
                         .is_void = clause->action == ACTION_UPDATE};
  VECTOR_EACH (column, wh->columns->list)
    outcome->is_void &= !by_column[column->index];
  outcome->is_inserted = !outcome->is_void && (clause->action == ACTION_INSERT || wh->log ||
                                               (clause->action == ACTION_UPDATE && wh->reinserts));

  stage_t *stage = is_wide && outcome->is_inserted ? add_stage(wh) : wh->stages.items[0];
  outcome->stage = stage;
  VECTOR_PUSH(pool, stage->clauses, clause);
  VECTOR_EACH (column, wh->columns->list) {
    slot_t slot = slot_for(wh, outcome, column, by_column[column->index]);
    if (slot.value)
      outcome->slots[column->index] = add_slot(wh, stage, clause, slot);
  }
  if (outcome->is_inserted)
    ensure_a_column(wh, stage, outcome);
  if (gives_up_key(wh, clause, by_column))
    outcome->tombstone = add_tombstone(wh, stage, outcome, by_column);
  VECTOR_PUSH(pool, wh->outcomes, outcome);
}

/* Returns false if the first stage would have too many columns. */
static bool lay_out(warehouse_t *wh, bool is_wide) {
  wh->stages.count = wh->outcomes.count = wh->identity.count = 0;
  planner_t *acting = POOL_NEW(wh->w->pool, planner_t, 1);
  *acting = *wh->planner;
  acting->merge = returning_select_parts(wh, false);
  wh->projection = projection_make(acting, PROJECT_BOTH);
  returning_project(wh);
  wh->is_lazy = fill_is_lazy(wh);
  if (stages_target_rows(wh))
    identity_choose(wh);
  const stage_t *first = add_stage(wh);
  VECTOR_EACH (clause, wh->merge->clauses) {
    if (clause->action != ACTION_NOTHING && stages_rows_of(wh, clause->match))
      add_outcome(wh, clause, is_wide);
    if (first->slots.count + wh->identity.count + STAGE_OWN_COLUMNS > MAX_COLUMNS)
      return false;
  }
  return true;
}

/* Each of several stages judges the rows again, which must give the same answer each time. */
static bool can_judge_again(const warehouse_t *wh) {
  VECTOR_EACH (part, wh->merge->parts)
    if (part->expression->reads_clock)
      return false;
  return !wh->has_volatile_choice && !wh->log && !wh->merge->ranks_matches && !wh->returning &&
         !wh->merge->source.expression->reads_clock && !wh->finds_unchanged &&
         !table_has(wh->table, HAS_STATEMENT_TRIGGERS) &&
         (!wh->can->lock_after_reading || planner_conditions_are_repeatable(wh->planner));
}

void outcomes_lay_out(warehouse_t *wh) {
  wh->finds_unchanged = wh->planner->skips_unchanged && !wh->merge->copies_rows;
  VECTOR_EACH (clause, wh->merge->clauses)
    wh->finds_unchanged &=
        clause->action != ACTION_UPDATE || clause->assignments.count <= MOST_COMPARED;
  wh->reinserts = wh->log || can_reinsert(wh);
  wh->has_volatile_choice = has_volatile_choice(wh);
  wh->returning = returning_plan(wh);
  if (!lay_out(wh, false) && !(can_judge_again(wh) && lay_out(wh, true)))
    planner_fail(wh->planner, "54011", NO_OFFSET,
                 "Split it into MERGEs that each set fewer columns.",
                 "this MERGE needs a temp table of more than %d columns", MAX_COLUMNS);
  wh->copies_source = pairs_need_source_copy(wh);
}

clause_set_t outcomes_clauses(const warehouse_t *wh, outcomes_t outcomes) {
  clause_set_t clauses = {};
  VECTOR_EACH (outcome, outcomes)
    VECTOR_PUSH(wh->w->pool, clauses, (*outcome)->clause);
  return clauses;
}

code_t outcomes_test(const warehouse_t *wh, outcomes_t outcomes) {
  return verdict_is_among(wh->w, sql(wh->w, "@verdict"), outcomes_clauses(wh, outcomes));
}

code_t outcomes_value(const warehouse_t *wh, outcomes_t outcomes, const column_t *column,
                      code_t otherwise) {
  const writer_t *w = wh->w;
  const slot_t *only = outcomes.items[0]->slots[column->index];
  codes_t choices = {};
  VECTOR_EACH (outcome, outcomes) {
    const slot_t *slot = (*outcome)->slots[column->index];
    only = slot == only ? only : nullptr;
    if (slot)
      sql_add(w, &choices, sql(w, "WHEN %d THEN %C", (*outcome)->clause->number, slot->name));
  }
  if (only || choices.count == 0)
    return only ? only->name : otherwise;
  bool needs_else = otherwise && choices.count < outcomes.count;
  return sql(w, needs_else ? "CASE @verdict %C ELSE %C END" : "CASE @verdict %C END",
             sql_joined(w, "", choices), otherwise);
}
