/* The MERGEs that are a plain DELETE, a plain INSERT, or the one and then the other. */
#include "rewrite/warehouse/stage.h"

static const clause_t *only_clause(const planner_t *planner, match_t match) {
  const clause_t *only = NULL;
  VECTOR_EACH (clause, planner->clauses) {
    if (clause->match == match && only)
      return NULL;
    only = clause->match == match ? clause : only;
  }
  return only;
}

/* Without its alias the target goes by its own name, which nothing else may then have. */
static bool can_drop_alias(const planner_t *planner, const part_t *part) {
  if (expression_has_query(planner->tokens, part->range))
    return false;
  VECTOR_EACH (mention, part->mentions)
    if (mention->kind >= MENTION_ROW ||
        (mention->kind == MENTION_BARE && span_equal(mention->column, planner->merge->target.name)))
      return false;
  VECTOR_EACH (source, planner->merge->sources)
    if (!part->clause && !clauses_never_match(planner) &&
        span_equal(source->name, planner->target.name))
      return false;
  return true;
}

static bool is_plain_source(const planner_t *planner) {
  VECTOR_EACH (source, planner->merge->sources)
    if (source->kind != RELATION_TABLE)
      return false;
  return planner->merge->sources.count == 1 && planner->with_count == 0;
}

bool direct_can_delete(const warehouse_t *warehouse) {
  const planner_t *planner = warehouse->planner;
  const clause_t *clause = only_clause(planner, NOT_MATCHED_BY_SOURCE);
  if (!clause || clause->action != ACTION_DELETE || warehouse->log_view ||
      planner->with_count > 0 || planner->typing_parts.count > 0 ||
      RANGE_HAS(planner->tokens, clause->condition, "getdate", "statement_timestamp"))
    return false;
  /* Otherwise the source would be read more than once where that shows, or the condition tried on
   * matched rows. */
  if (!clauses_never_match(planner) &&
      (clauses_count(planner, (clause_filter_t){ANY_MATCH, ~BIT(ACTION_NOTHING)}) > 1 ||
       warehouse->source.kind != TABLE_PLAIN ||
       !expression_cannot_fail(planner->tokens, clause->condition)))
    return false;
  VECTOR_EACH (part, planner->parts)
    if ((!part->clause || part->clause == clause) && !can_drop_alias(planner, part))
      return false;
  return true;
}

/* Prints the expression with the target's own name where it has the alias. */
static void put_without_alias(planner_t *planner, range_t expression) {
  mentions_t mentions = {0};
  mentions_find(&mentions, planner->tokens, planner->pool, planner->merge, expression, PLACE_VALUE);
  put(planner, "(");
  if (planner->merge->target.has_alias) {
    span_t name = token_text(planner->tokens, planner->merge->target.body.to - 1);
    VECTOR_EACH (mention, mentions)
      if (mention->relation == RELATION_OF_TARGET)
        edit_add(planner, (edit_t){.range = range_of(mention->range.from), .text = name});
  }
  put(planner, "%V)", expression);
}

void direct_add_delete(warehouse_t *warehouse) {
  planner_t *planner = warehouse->planner;
  if (!warehouse->deletes_in_place)
    return;
  const clause_t *clause = only_clause(planner, NOT_MATCHED_BY_SOURCE);
  bool has_condition = !range_is_empty(clause->condition);
  planner_add_step(planner, REPLY_COUNT_TAG, NULL)->takes_parameters = true;
  put(planner,
      token_is(planner->tokens, planner->merge->table.from, "only") ? "DELETE FROM ONLY %V"
                                                                    : "DELETE FROM %V",
      planner->merge->target.body);
  if (has_condition) {
    put(planner, " WHERE ");
    put_without_alias(planner, clause->condition);
  }
  if (!clauses_never_match(planner)) {
    put(planner, "\n%s NOT EXISTS (SELECT 1 FROM %V WHERE ", has_condition ? "AND" : "WHERE",
        planner->merge->source);
    put_without_alias(planner, planner->merge->on);
    put(planner, ")");
  }
}

void direct_ask_about_source(warehouse_t *warehouse) {
  planner_t *planner = warehouse->planner;
  if (clauses_count(planner, (clause_filter_t){BIT(NOT_MATCHED_BY_SOURCE), BIT(ACTION_DELETE)}) ==
          0 ||
      !is_plain_source(planner))
    return;
  warehouse->source = table_named(planner, planner->merge->sources.items[0].body);
  table_read(planner, &warehouse->source, FACTS_CURRENT);
}

/* The INSERT runs after the DELETE, so nothing in it may be able to see the target. */
static bool is_blind_to_delete(const warehouse_t *warehouse) {
  const planner_t *planner = warehouse->planner;
  const table_t *source = &warehouse->source;
  const table_t *target = &planner->target;
  VECTOR_EACH (part, planner->parts)
    if (part->scope == NOT_MATCHED && !expression_is_repeatable(planner->tokens, part->range))
      return false;
  VECTOR_EACH (column, target->columns)
    if (outcome_default_may_read(planner, column))
      return false;
  bool is_target =
      span_equal(source->name, target->name) && span_equal(source->schema, target->schema);
  return (source->kind == TABLE_PLAIN ||
          (source->kind == TABLE_EXTERNAL && planner_is_on_redshift(planner))) &&
         !is_target && !source->has_children && !source->has_parent && !source->has_row_security &&
         target->kind == TABLE_PLAIN && !target->has_triggers;
}

bool direct_can_insert(warehouse_t *warehouse) {
  const planner_t *planner = warehouse->planner;
  const tokens_t *tokens = planner->tokens;
  if (clauses_count(planner, ALL_INSERTS) == 0)
    return warehouse->deletes_in_place;
  const clause_t *clause = only_clause(planner, NOT_MATCHED);
  if (!clause || (warehouse->deletes_in_place && !is_blind_to_delete(warehouse)))
    return false;
  size_t values = 0;
  VECTOR_EACH (assignment, clause->assignments) {
    if (clauses_is_row(planner, assignment->value) || assignment->kind == VALUE_SOURCE_COLUMN ||
        (assignment->kind == VALUE_DEFAULT && !warehouse->table->may_insert &&
         !warehouse_is_external(warehouse)))
      return false;
    values += assignment->kind == VALUE_EXPRESSION;
  }
  /* Redshift cannot correlate a subquery across two levels. */
  return values > 0 && !expression_has_query(tokens, planner->merge->on) &&
         (clauses_never_match(planner) || expression_cannot_fail(tokens, clause->condition)) &&
         !(planner_is_on_redshift(planner) &&
           clauses_is_volatile(planner, (range_t){0, planner->merge->source.to}));
}

/* An external table takes no list of columns: every one gets a value, in the table's order. */
static void put_external_values(warehouse_t *warehouse, const clause_t *clause) {
  planner_t *planner = warehouse->planner;
  range_t *values = POOL_NEW(planner->pool, range_t, warehouse->table->columns.count);
  VECTOR_EACH (assignment, clause->assignments)
    if (assignment->kind == VALUE_EXPRESSION)
      values[table_column(warehouse->table, assignment->column)->index] = assignment->value;
  VECTOR_EACH (column, warehouse->table->columns) {
    put(planner, column->index > 0 ? ", " : "");
    put(planner, range_is_empty(values[column->index]) ? "NULL" : "(%V)", values[column->index]);
  }
}

static void put_list(planner_t *planner, const clause_t *clause, bool is_values) {
  bool is_first = true;
  VECTOR_EACH (assignment, clause->assignments) {
    if (assignment->kind == VALUE_DEFAULT)
      continue;
    put_separator(planner, &is_first, ", ");
    if (is_values)
      clauses_put_value(planner, assignment);
    else if (range_is_empty(assignment->place))
      put(planner, "%I", assignment->column);
    else
      put(planner, "%V", assignment->place);
  }
}

void direct_add_insert(warehouse_t *warehouse) {
  planner_t *planner = warehouse->planner;
  const clause_t *clause = only_clause(planner, NOT_MATCHED);
  if (clauses_count(planner, ALL_INSERTS) == 0)
    return;
  step_t *step = planner_add_step(planner, REPLY_COUNT_TAG, NULL);
  step->takes_parameters = true;
  step->stands_alone = warehouse_is_external(warehouse);
  put(planner, "INSERT INTO %V", planner->merge->target.body);
  if (!step->stands_alone) {
    put(planner, " (");
    put_list(planner, clause, false);
    put(planner, range_is_empty(clause->overriding) ? ")" : ") %V", clause->overriding);
  }
  put(planner, "\n");
  put_with(planner);
  put(planner, "SELECT ");
  if (step->stands_alone)
    put_external_values(warehouse, clause);
  else
    put_list(planner, clause, true);
  put(planner, " FROM %V", planner->merge->source);
  bool has_condition = !range_is_empty(clause->condition);
  if (has_condition)
    put(planner, "\nWHERE (%V)", clause->condition);
  if (!clauses_never_match(planner))
    put(planner, "\n%s NOT EXISTS (SELECT 1 FROM %T WHERE (%V))", has_condition ? "AND" : "WHERE",
        planner->merge->on);
}
