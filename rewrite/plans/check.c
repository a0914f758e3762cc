#include "rewrite/plans/check.h"

#include "rewrite/plans/respell.h"

/* No clause of its kind writes, or no row can reach it. */
static bool is_unused(const planner_t *planner, const part_t *part) {
  const merge_t *merge = planner->merge;
  if (part->role == ROLE_ON)
    return merge_count(merge, ALL_WRITES) == 0;
  return part->clause && (merge_count(merge, WRITES_OF(part->scope)) == 0 ||
                          (part->scope == MATCHED && planner_never_matches(planner)));
}

static bool has_bare_system_column(const merge_t *merge) {
  VECTOR_EACH (part, merge->parts)
    VECTOR_EACH (reference, part->expression->references)
      if (part->scope == MATCHED && reference_is_bare_system_column(reference))
        return true;
  return false;
}

static code_t select_where(const planner_t *planner, match_t scope, codes_t tests) {
  const writer_t *w = planner->w;
  code_t from = scope == NOT_MATCHED_BY_SOURCE ? sql(w, "%T") : source_as_written(planner);
  code_t on = scope == MATCHED ? sql(w, "(%C)", as_written(planner, planner->merge->on)) : nullptr;
  /* A JOIN would hide the bare names of system columns. */
  bool is_list = on && has_bare_system_column(planner->merge);
  if (on)
    from = is_list ? sql(w, "%C, %T", from) : sql(w, "%C JOIN %T ON %C", from, on);
  return SELECT(w, .items = sql(w, "1"), .from = from,
                .where = SQL_ALL(w, sql(w, "1 = 0"), is_list ? on : nullptr, sql_all(w, tests)));
}

/* A UNION insists on the same number of columns, whatever their types. */
static code_t test_row(const planner_t *planner, const assignment_t *assignment) {
  const writer_t *w = planner->w;
  code_t row = as_written(planner, assignment->value);
  if (!expression_is_subquery(assignment->value))
    return sql(w, "%C IS NULL", row);
  codes_t nulls = {};
  while (nulls.count < assignment->row_width)
    sql_add(w, &nulls, sql(w, "NULL"));
  return sql(w, "EXISTS (SELECT %C UNION ALL %C)", sql_list(w, nulls), row);
}

bool check_can_look_up_type(const planner_t *planner, const assignment_t *assignment) {
  return planner->request->is_for_one_use && !range_is_empty(assignment->place) &&
         table_has(planner->target, MAY_SELECT);
}

static code_t type_parameter(const planner_t *planner, const assignment_t *assignment) {
  const writer_t *w = planner->w;
  uint32_t at = expression_lone_parameter(assignment->value);
  const column_t *column = columns_find(planner->columns, assignment->column);
  if (at == NO_TOKEN || !column || parameter_is_typed(planner->parameters, at))
    return nullptr;
  if (check_can_look_up_type(planner, assignment))
    return sql(w, "COALESCE(%V, (SELECT %I FROM %T)) IS NULL", range_of(at), column->name);
  return sql(w, "CAST(%V AS %S) IS NULL", range_of(at), column->plain_type);
}

/* Each of a node's children, without the label or the column that they stand beside. */
static code_t test_children(const planner_t *planner, const expression_t *expression) {
  codes_t tests = {};
  VECTOR_EACH (child, expression->text.tree->children) {
    expression_t inner = *expression;
    inner.text = (phrase_t){(*child)->range, *child};
    if (!node_is_untyped(*child) && !(*child)->has_star && (*child)->kind != NODE_OPAQUE)
      sql_add(planner->w, &tests, sql(planner->w, "(%C) IS NULL", as_written(planner, &inner)));
  }
  return sql_all(planner->w, tests);
}

static code_t test_part(const planner_t *planner, const part_t *part, bool types_parameters) {
  const expression_t *expression = part->expression;
  switch (part->role) {
  case ROLE_ON:
    return nullptr;
  case ROLE_CONDITION:
    return sql(planner->w, "(%C)", as_written(planner, expression));
  case ROLE_PATH:
  case ROLE_RETURNED:
    return test_children(planner, expression);
  default:
    break;
  }
  if (part->assignment->kind == VALUE_IN_ROW)
    return test_row(planner, part->assignment);
  if (expression_is_untyped(expression))
    return types_parameters ? type_parameter(planner, part->assignment) : nullptr;
  return expression_is_star(expression)
             ? nullptr
             : sql(planner->w, "(%C) IS NULL", as_written(planner, expression));
}

code_t check_part(const planner_t *planner, const part_t *part) {
  return select_where(planner, part->scope, CODES(test_part(planner, part, false)));
}

/* In a routine, a bare name was given its meaning without a look at all that it could mean. */
static bool is_unsettled(const planner_t *planner, const part_t *part) {
  return planner->request->settles_variables &&
         (part->expression->has_variable || expression_has_bare_name(part->expression));
}

/* Whether the source's copy may have something of this name, for the bare names of other clauses.
 */
static bool copy_may_have(const planner_t *planner, span_t name) {
  VECTOR_EACH (part, planner->merge->parts)
    VECTOR_EACH (reference, part->expression->references)
      if (part->scope != NOT_MATCHED_BY_SOURCE && reference->kind == REFERENCE_BARE &&
          (!planner->source || span_equal(reference->column, name)))
        return true;
  return relation_is_source(scope_find(&planner->merge->scope, name));
}

/* The PostgreSQL plan evaluates some parts of BY SOURCE beside the source's copy. There, a name
 * that MERGE takes for a routine's variable could find a column of the source. */
static bool may_lose_variable(const planner_t *planner, const part_t *part) {
  if (planner->can->plans != PLANS_ONE_STATEMENT || part->scope != NOT_MATCHED_BY_SOURCE ||
      (part->role != ROLE_CONDITION && !planner->skips_unchanged && planner->can->triggers_once))
    return false;
  VECTOR_EACH (reference, part->expression->references)
    if (reference->kind == REFERENCE_BARE && planner_is_variable(planner, reference->column) &&
        copy_may_have(planner, reference->column))
      return true;
  return false;
}

/* The source's columns may not be known, so the server is made to reject such a name: HAVING can
 * read a variable, but no column of the source. */
static code_t check_variables(const planner_t *planner) {
  const writer_t *w = planner->w;
  codes_t tests = {};
  VECTOR_EACH (part, planner->merge->parts)
    if (may_lose_variable(planner, part))
      sql_add(w, &tests, test_part(planner, part, false));
  if (tests.count == 0)
    return nullptr;
  code_t rows = select_where(planner, NOT_MATCHED_BY_SOURCE, tests);
  return sql_commented(w, "If this fails, rename the variable: the source has its name too.",
                       SELECT(w, .items = sql(w, "1"), .from = source_as_written(planner),
                              .where = sql(w, "1 = 0"), .having = sql(w, "EXISTS %Q", rows)));
}

/* If the source has more columns than were listed, the first of those is renamed like the last. */
static code_t check_width(const planner_t *planner) {
  const writer_t *w = planner->w;
  if (!planner->source || !planner->source->may_have_more)
    return nullptr;
  code_t advice = sql(w, "\"mergeproxy: list all of the function's columns after its alias\"");
  codes_t names = {};
  for (size_t i = 0; i < planner->source->all.count; i++)
    sql_add(w, &names, sql(w, "@c%d", (int)i));
  code_t rows =
      SELECT(w, .items = sql(w, "*, 0 AS %C", advice), .from = source_as_written(planner));
  return SELECT(w, .items = advice, .where = sql(w, "1 = 0"),
                .from = sql(w, "%Q AS @listed (%C, %C)", rows, sql_list(w, names), advice));
}

code_t check_query(const planner_t *planner, check_filter_t filter, bool types_parameters) {
  codes_t arms = {};
  for (match_t scope = MATCHED; scope <= NOT_MATCHED_BY_SOURCE; scope++) {
    bool is_needed = false;
    codes_t tests = {};
    VECTOR_EACH (part, planner->merge->parts) {
      if (part->scope != scope ||
          !(is_unused(planner, part) || is_unsettled(planner, part) || filter(planner, part)))
        continue;
      is_needed = true;
      sql_add(planner->w, &tests, test_part(planner, part, types_parameters));
    }
    sql_add(planner->w, &arms, is_needed ? select_where(planner, scope, tests) : nullptr);
  }
  sql_add(planner->w, &arms, check_variables(planner));
  sql_add(planner->w, &arms, check_width(planner));
  return sql_combine(planner->w, "UNION ALL", arms);
}
