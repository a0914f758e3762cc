/* The statements that make, fill and drop the stages. */
#include <inttypes.h>

#include "rewrite/warehouse/stage.h"

enum {
  LONGEST_NAME = 63,
  /* A dropped table keeps its locks until the transaction ends. So from this many MERGEs on, a
   * stage is emptied for the next one instead; and now and then dropped all the same, for its dead
   * rows. */
  STAGES_BEFORE_REUSE = 16,
  REUSES_PER_STAGE = 256,
};

span_t stage_column_name(planner_t *planner, span_t name) {
  return format(planner, "%I", encoding_clip(planner->server.encoding, name, LONGEST_NAME));
}

bool stage_has_rows_of(const warehouse_t *warehouse, match_t match) {
  const planner_t *planner = warehouse->planner;
  if (match == MATCHED ? clauses_never_match(planner)
                       : match == NOT_MATCHED_BY_SOURCE && warehouse->deletes_in_place)
    return false;
  return clauses_count(planner, (clause_filter_t){BIT(match), ~BIT(ACTION_NOTHING)}) > 0;
}

bool stage_has_target_rows(const warehouse_t *warehouse) {
  return stage_has_rows_of(warehouse, MATCHED) ||
         stage_has_rows_of(warehouse, NOT_MATCHED_BY_SOURCE);
}

static bool is_first(const warehouse_t *warehouse, const stage_t *stage) {
  return stage == warehouse->stages.items[0];
}

static bool ranks_rows(const warehouse_t *warehouse, const stage_t *stage) {
  return is_first(warehouse, stage) && stage_has_target_rows(warehouse) &&
         !warehouse->is_identity_unique;
}

/* Reading the table's own column keeps its length and collation, on any server. A domain could
 * forbid the NULL that stands in other clauses' rows. */
static void put_column_like(const warehouse_t *warehouse, const column_t *column, span_t name,
                            bool is_old) {
  planner_t *planner = warehouse->planner;
  bool is_readable = is_old || warehouse->table->may_select || planner_is_on_redshift(planner);
  if (is_readable && !column->is_domain)
    put(planner, "%I AS %S", column->name, name);
  else
    put(planner, "CAST(%S AS %S) AS %S",
        is_readable ? format(planner, "%I", column->name) : SPAN("NULL"), column->type, name);
}

/* Rows that are joined, or copied, then stay on their slice. */
static void put_distribution(const warehouse_t *warehouse, const stage_t *stage) {
  span_t key = {0};
  VECTOR_EACH (slot, stage->slots)
    if ((*slot)->column->is_distribution_key && key.len == 0)
      key = (*slot)->name;
  VECTOR_EACH (identity, warehouse->identity)
    if (identity->column->is_distribution_key && is_first(warehouse, stage))
      key = identity->name;
  if (key.len > 0)
    put(warehouse->planner, " DISTKEY (%S)", key);
}

/* The key comes first, since Greenplum may distribute a new table by its first column. */
static void put_definition(const warehouse_t *warehouse, const stage_t *stage) {
  planner_t *planner = warehouse->planner;
  bool is_first_item = true;
  put_distribution(warehouse, stage);
  put(planner, " AS\nSELECT ");
  for (size_t i = 0; is_first(warehouse, stage) && i < warehouse->identity.count; i++) {
    put_separator(planner, &is_first_item, ", ");
    put_column_like(warehouse, warehouse->identity.items[i].column,
                    warehouse->identity.items[i].name, true);
  }
  VECTOR_EACH (slot, stage->slots) {
    put_separator(planner, &is_first_item, ",\n  ");
    put_column_like(warehouse, (*slot)->column, (*slot)->name, false);
  }
  if (is_first(warehouse, stage))
    put(planner, is_first_item ? "0 AS @verdict" : ",\n  0 AS @verdict");
  put(planner, ranks_rows(warehouse, stage) ? ", CAST(0 AS bigint) AS @nth" : "");
  bool reads_table = warehouse->table->may_select || planner_is_on_redshift(planner) ||
                     warehouse->identity.count > 0;
  put(planner, reads_table ? "\nFROM %S WHERE 1 = 0" : " WHERE 1 = 0", planner->target.sql_name);
}

static bool is_present(const warehouse_t *warehouse, span_t name) {
  VECTOR_EACH (present, warehouse->present_stages)
    if (span_equal(*present, name))
      return true;
  return false;
}

/* A stage is named after its layout, so one that an earlier MERGE has kept is sure to fit. */
static span_t name_after(const warehouse_t *warehouse, span_t definition, size_t index) {
  planner_t *planner = warehouse->planner;
  uint64_t digest = sql_digest(definition) + index;
  VECTOR_EACH (column, warehouse->table->columns)
    digest = digest * 31 + sql_digest(column->type) + column->sameness;
  if (planner->request->purpose == PURPOSE_SHOW)
    return format(planner, index > 0 ? "@stage_%d" : "@stage", (int)index);
  return format(planner, "@stage_%s", pool_printf(planner->pool, "%016" PRIx64, digest));
}

static void add_creation(warehouse_t *warehouse, stage_t *stage, size_t index) {
  planner_t *planner = warehouse->planner;
  sql_t definition = {.pool = planner->pool};
  planner->out = &definition;
  put_definition(warehouse, stage);
  stage->name = name_after(warehouse, sql_span(&definition), index);
  VECTOR_PUSH(planner->pool, warehouse->used_stages, stage->name);
  if (is_present(warehouse, stage->name)) {
    planner_add_step(planner, REPLY_QUIET, NULL);
    put(planner, "DELETE FROM %S", stage->name);
    return;
  }
  planner_add_step(planner, REPLY_QUIET, "An empty stage, in the target's own types.");
  put(planner, "CREATE TEMP TABLE %S%S", stage->name, sql_span(&definition));
}

static void put_source(const warehouse_t *warehouse) {
  planner_t *planner = warehouse->planner;
  bool is_first_item = true;
  put(planner, "SELECT ");
  carry_put_origins(planner, planner->source_carry, NULL, &is_first_item);
  put(planner, is_first_item ? "1 AS @nothing%S FROM %V" : "%S FROM %V", warehouse->source_terms,
      planner->merge->source);
}

static void add_source_stage(warehouse_t *warehouse) {
  planner_t *planner = warehouse->planner;
  for (uint32_t at = 0; planner_is_on_redshift(planner) && at < planner->merge->source.to; at++)
    if (token_kind(planner->tokens, at) == TOKEN_PARAMETER)
      planner_refuse(planner, NULL,
                     "a MERGE of this many columns cannot have parameters in its source");
  warehouse->source_stage = format(planner, "@source");
  planner_add_step(planner, REPLY_HIDDEN, "Read the source once.")->takes_parameters =
      !planner_is_on_redshift(planner);
  put(planner, "CREATE TEMP TABLE %S AS\n", warehouse->source_stage);
  put_with(planner);
  put_source(warehouse);
}

static void put_source_rows(const warehouse_t *warehouse, bool is_marked) {
  planner_t *planner = warehouse->planner;
  bool is_numbered = planner->merge->removes_duplicates;
  if (is_marked || is_numbered)
    put(planner, is_numbered ? "(SELECT *, ~row_number() OVER () AS @source_row FROM "
                             : "(SELECT *, 1 AS @has_source FROM ");
  if (warehouse->source_stage.len > 0) {
    put(planner, "%S", warehouse->source_stage);
  } else {
    put(planner, "(");
    put_source(warehouse);
    put(planner, ")");
  }
  put(planner, is_marked || is_numbered ? " AS @s) AS @s" : " AS @s");
}

/* A bare name in a subquery means the column of the one side that its clause sees. In a MATCHED
 * clause, a name that both sides have can only be the subquery's own. */
static bool is_exposed(const carried_t *item, const carry_t *other, match_t one_sided) {
  const carried_t *rival = item->scopes ? map_get(&other->by_name, item->name) : NULL;
  return !rival || (!item->is_contested && (item->scopes & BIT(one_sided)) &&
                    (one_sided == NOT_MATCHED || !(rival->scopes & BIT(NOT_MATCHED))));
}

/* With several stages, each statement takes only the columns that its outer part has named. */
static bool is_used(const warehouse_t *warehouse, const carried_t *item) {
  if (warehouse->stages.count == 1 || item->scopes)
    return true;
  span_t outer = sql_span(warehouse->planner->out);
  span_t name = format(warehouse->planner, "%I", item->name);
  return memmem(outer.base, outer.len, name.base, name.len) != NULL;
}

/* One side's columns, or NULLs in their place. */
static void put_source_columns(const warehouse_t *warehouse, bool is_present) {
  planner_t *planner = warehouse->planner;
  VECTOR_EACH (item, planner->source_carry->items)
    if (is_used(warehouse, *item) && is_exposed(*item, planner->target_carry, NOT_MATCHED))
      put(planner, is_present ? ", @s.%I" : ", NULL AS %I", (*item)->name);
}

static void put_target_columns(const warehouse_t *warehouse, bool is_present) {
  planner_t *planner = warehouse->planner;
  carry_t exposed = {0};
  VECTOR_EACH (item, planner->target_carry->items) {
    if (!is_used(warehouse, *item) ||
        !is_exposed(*item, planner->source_carry, NOT_MATCHED_BY_SOURCE))
      continue;
    if (is_present)
      VECTOR_PUSH(planner->pool, exposed.items, *item);
    else
      put(planner, ", NULL AS %I", (*item)->name);
  }
  carry_put_origins(planner, &exposed, NULL, &(bool){false});
}

/* With ON FALSE there is nothing to join. */
static void put_unjoined_pairs(const warehouse_t *warehouse) {
  planner_t *planner = warehouse->planner;
  bool has_target = stage_has_target_rows(warehouse);
  if (stage_has_rows_of(warehouse, NOT_MATCHED) || !has_target) {
    put(planner, "SELECT %d AS @match", NOT_MATCHED);
    put_source_columns(warehouse, true);
    put_target_columns(warehouse, false);
    put(planner, "\nFROM ");
    put_source_rows(warehouse, false);
    put(planner, has_target ? "\nUNION ALL\n" : "");
  }
  if (has_target) {
    put(planner, "SELECT %d AS @match", NOT_MATCHED_BY_SOURCE);
    put_source_columns(warehouse, false);
    put_target_columns(warehouse, true);
    put(planner, "\nFROM %T");
  }
}

static void put_joined_pairs(const warehouse_t *warehouse) {
  static const char *const joins[2][2] = {{"JOIN", "RIGHT JOIN"}, {"LEFT JOIN", "FULL JOIN"}};
  planner_t *planner = warehouse->planner;
  bool keeps_source = stage_has_rows_of(warehouse, NOT_MATCHED);
  bool keeps_target = stage_has_rows_of(warehouse, NOT_MATCHED_BY_SOURCE);
  bool marks_target = keeps_source && !warehouse->match_key;

  put(planner, keeps_source || keeps_target ? "SELECT CASE" : "SELECT");
  if (keeps_target)
    put(planner, " WHEN @has_source IS NULL THEN %d", NOT_MATCHED_BY_SOURCE);
  if (keeps_source)
    put(planner, " WHEN %S IS NULL THEN %d",
        marks_target ? format(planner, "@has_target")
                     : format(planner, "%t.%I", warehouse->match_key->name),
        NOT_MATCHED);
  put(planner, keeps_source || keeps_target ? " ELSE %d END AS @match" : " %d AS @match", MATCHED);
  if (planner->merge->removes_duplicates)
    put(planner, ", ~row_number() OVER (PARTITION BY @source_row) AS @match_number");
  put_source_columns(warehouse, true);
  put_target_columns(warehouse, true);
  put(planner, "\nFROM ");
  put_source_rows(warehouse, keeps_target);
  put(planner, "\n%s ", joins[keeps_source][keeps_target]);
  if (warehouse->target_terms.len > 0)
    put(planner, "(SELECT *, 1 AS @has_target%S FROM %T) AS %t", warehouse->target_terms);
  else
    put(planner, marks_target ? "(%T CROSS JOIN (SELECT 1 AS @has_target) AS @t)" : "%T");
  put(planner, " ON (%R)", planner->merge->on);
}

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
    bool is_collated = planner->server.version >= 120000 && column->blank &&
                       strcmp(column->blank, "''") == 0 && !span_is(column->type, "bytea");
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
                              (planner->skips_unchanged && is_first(warehouse, stage)));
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
static bool needs_fence(const warehouse_t *warehouse) {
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
  put(warehouse->planner, " OVER (PARTITION BY ");
  identity_put_partition(warehouse);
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
  for (size_t i = 0; is_first(warehouse, stage) && i < warehouse->identity.count; i++) {
    put_separator(planner, &is_first_item, ", ");
    put_old_value(warehouse, &warehouse->identity.items[i]);
  }
  put_slots(warehouse, stage, &is_first_item);
  if (is_first(warehouse, stage))
    put(planner, is_first_item ? "@verdict" : ",\n  @verdict");
  if (ranks_rows(warehouse, stage)) {
    put(planner, ", ");
    put_rank(warehouse);
  }
}

static void add_filling(warehouse_t *warehouse, const stage_t *stage, bool is_fenced) {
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
  if (clauses_never_match(planner))
    put_unjoined_pairs(warehouse);
  else
    put_joined_pairs(warehouse);
  put(planner, "\n) AS @pairs%s\n) AS @judged\nWHERE @verdict ", is_fenced ? " OFFSET 0" : "");
  if (warehouse->stages.count == 1)
    put(planner, "<> %d", VERDICT_NONE);
  else if (stage->clauses.count > 0)
    clauses_put_numbers(planner, stage->clauses);
  else
    put(planner, "IS NULL");
  if (warehouse->stages.count > 1 && is_first(warehouse, stage))
    put(planner, " OR @verdict = %d", VERDICT_UNCHANGED);
}

/* What is carried must be settled before any of it is printed. */
static void carry_compared_columns(warehouse_t *warehouse) {
  planner_t *planner = warehouse->planner;
  VECTOR_EACH (clause, planner->clauses)
    VECTOR_EACH (assignment, clause->assignments)
      if (planner->skips_unchanged && clause->action == ACTION_UPDATE)
        carry_target_column(planner, assignment->column);
}

void stage_add_steps(warehouse_t *warehouse) {
  bool is_fenced = needs_fence(warehouse);
  correlated_lift_terms(warehouse);
  carry_compared_columns(warehouse);
  if (warehouse->stages.count > 1)
    add_source_stage(warehouse);
  for (size_t i = 0; i < warehouse->stages.count; i++) {
    add_creation(warehouse, warehouse->stages.items[i], i);
    add_filling(warehouse, warehouse->stages.items[i], is_fenced);
  }
}

void stage_add_cleanup(warehouse_t *warehouse) {
  planner_t *planner = warehouse->planner;
  plan_t *plan = planner->plan;
  size_t earlier = planner->request->earlier_stage_count;
  plan->uses_stage = true;
  /* An external table's stage is committed before the INSERT, and would outlive its failure. */
  if (warehouse_is_external(warehouse))
    plan->kept_stages = warehouse->used_stages;
  if (earlier >= STAGES_BEFORE_REUSE && earlier % REUSES_PER_STAGE != 0 &&
      warehouse->stages.count == 1) {
    plan->kept_stages = warehouse->used_stages;
    return;
  }
  bool is_first_item = true;
  planner_add_step(planner, REPLY_QUIET, NULL);
  put(planner, "DROP TABLE ");
  if (warehouse->source_stage.len > 0)
    put(planner, "%S, ", warehouse->source_stage);
  VECTOR_EACH (name, warehouse->used_stages) {
    put_separator(planner, &is_first_item, ", ");
    put(planner, "%S", *name);
  }
}
