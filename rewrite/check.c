#include "rewrite/check.h"

#include "rewrite/column.h"
#include "rewrite/print.h"

bool check_is_needed(const planner_t *planner, check_filter_t filter) {
  VECTOR_EACH (part, planner->parts)
    if (filter(planner, part))
      return true;
  return false;
}

static void put_from(planner_t *planner, match_t scope) {
  const merge_t *merge = planner->merge;
  put(planner, "SELECT 1 FROM ");
  if (scope == MATCHED)
    put(planner, "%V JOIN %T ON (%V)", merge->source, merge->on);
  else
    put(planner, scope == NOT_MATCHED ? "%V" : "%T", merge->source);
  put(planner, "\nWHERE 1 = 0");
}

/* A UNION insists on the same number of columns, whatever their types. */
static void put_row_test(planner_t *planner, const assignment_t *assignment) {
  if (!expression_opens_query(planner->tokens, assignment->value.from)) {
    put(planner, " AND %V IS NULL", assignment->value);
    return;
  }
  for (uint32_t i = 0; i < assignment->row_width; i++)
    put(planner, i > 0 ? ", NULL" : " AND EXISTS (SELECT NULL");
  put(planner, " UNION ALL %V)", assignment->value);
}

bool check_can_look_up_type(const planner_t *planner, const assignment_t *assignment) {
  return planner->request->is_for_one_use && planner->target.may_select &&
         !range_is_empty(assignment->place);
}

static void put_value_test(planner_t *planner, const part_t *part, const table_t *table) {
  const tokens_t *tokens = planner->tokens;
  range_t value = part->is_returned ? expression_without_label(tokens, part->range) : part->range;
  const assignment_t *assignment = part->assignment;
  uint32_t first = expression_unwrap(tokens, value).from;
  if (part->is_subscript || expression_is_star(tokens, value) ||
      span_is(range_text(tokens, value), "*"))
    return;
  if (assignment && assignment->kind == VALUE_IN_ROW) {
    put_row_test(planner, assignment);
  } else if (!expression_is_untyped(tokens, value)) {
    put(planner, " AND (%V) IS NULL", value);
  } else if (token_kind(tokens, first) == TOKEN_PARAMETER && table && assignment) {
    const column_t *column = table_column(table, assignment->column);
    if (!column || planner_knows_parameter(planner, first))
      return;
    if (check_can_look_up_type(planner, assignment))
      put(planner, " AND COALESCE(%V, (SELECT %I FROM %T)) IS NULL", range_of(first), column->name);
    else
      put(planner, " AND CAST(%V AS %S) IS NULL", range_of(first), column->plain_type);
  }
}

static void put_test(planner_t *planner, const part_t *part, const table_t *table) {
  if (part->assignment || part->is_returned)
    put_value_test(planner, part, table);
  else if (part->clause)
    put(planner, " AND (%V)", part->range);
}

void check_put_part(planner_t *planner, const part_t *part) {
  put_from(planner, part->scope);
  put_test(planner, part, NULL);
}

void check_put_query(planner_t *planner, check_filter_t filter, const table_t *table) {
  bool is_first = true;
  for (match_t scope = MATCHED; scope <= NOT_MATCHED_BY_SOURCE; scope++) {
    bool is_open = false;
    VECTOR_EACH (part, planner->parts) {
      if (part->scope != scope || !filter(planner, part))
        continue;
      if (!is_open) {
        put_separator(planner, &is_first, "\nUNION ALL\n");
        put_from(planner, scope);
        is_open = true;
      }
      put_test(planner, part, table);
    }
  }
}
