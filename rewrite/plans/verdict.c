#include "rewrite/plans/verdict.h"

#include "rewrite/plans/same.h"

code_t join_sides(const writer_t *w, join_t join) {
  static const char *const kinds[2][2] = {{"JOIN", "RIGHT JOIN"}, {"LEFT JOIN", "FULL JOIN"}};
  return sql(w, "%C\n%s %C ON (%C)", join.source, kinds[join.keeps_source][join.keeps_target],
             join.target, join.on);
}

bool join_needs_fence(const planner_t *planner, bool keeps_source, bool keeps_target) {
  return keeps_source && keeps_target && !planner->can->full_join_on_constants &&
         !planner->merge->source.is_one_table;
}

code_t judged(const planner_t *planner, const judging_t *judging, const expression_t *expression) {
  if (!judging->projection)
    return as_written(planner, expression);
  return judging->sees_target ? projected_beside_target(judging->projection, expression)
                              : projected(judging->projection, expression);
}

code_t conjunct_around(const writer_t *w, const conjunct_t *conjunct, code_t test, bool stops) {
  test = conjunct->is_negated ? sql(w, "NOT (%C)", test) : test;
  return sql(w, stops ? "COALESCE(%C, false)" : "(%C)", test);
}

code_t judged_condition(const planner_t *planner, const judging_t *judging,
                        const clause_t *clause) {
  const writer_t *w = planner->w;
  conjuncts_t all = clause->condition->conjuncts;
  bool is_late = judging->has_late_columns && clause->match != NOT_MATCHED_BY_SOURCE;
  size_t last_risky = all.count - 1;
  while (last_risky > 0 && !is_late && !all.items[last_risky].test->can_fail)
    last_risky--;
  if (last_risky == 0)
    return sql(w, "(%C)", judged(planner, judging, clause->condition));
  codes_t tests = {};
  bool may_factor = true;
  for (size_t i = 0; i < all.count; i++) {
    const conjunct_t *each = &all.items[i];
    /* A factor that is left out may be what keeps the next from failing. */
    may_factor = !each->is_factor || (may_factor && planner_is_repeatable(planner, each->test));
    if (may_factor)
      sql_add(w, &tests,
              conjunct_around(w, each, judged(planner, judging, each->test), i < last_risky));
  }
  return sql(w, "(%C)", sql_all(w, tests));
}

static code_t old_value(const planner_t *planner, const judging_t *judging, span_t column) {
  bool is_copied =
      judging->projection && judging->projection->kind == PROJECT_BOTH && !judging->sees_target;
  return is_copied ? project_target_column(judging->projection, column)
                   : sql(planner->w, "%t.%I", column);
}

static code_t outcome_of(const planner_t *planner, const judging_t *judging,
                         const clause_t *clause) {
  const writer_t *w = planner->w;
  if (clause->action == ACTION_NOTHING)
    return sql(w, "%d", judging->none);
  if (clause->action != ACTION_UPDATE || !judging->finds_unchanged ||
      !same_can_tell(planner, clause))
    return sql(w, "%d", clause->number);
  changes_t changes = {};
  VECTOR_EACH (assignment, clause->assignments)
    VECTOR_PUSH(w->pool, changes,
                (change_t){columns_find(planner->columns, assignment->column),
                           old_value(planner, judging, assignment->column),
                           assigned_value(planner, judging, assignment)});
  return sql(w, "CASE WHEN %C THEN %d ELSE %d END", same_values(planner, changes),
             VERDICT_UNCHANGED, clause->number);
}

code_t verdict_for(const planner_t *planner, match_t match, const judging_t *judging) {
  const writer_t *w = planner->w;
  code_t last = sql(w, "%d", judging->none);
  codes_t arms = {};
  VECTOR_EACH (clause, planner->merge->clauses) {
    if (clause->match != match)
      continue;
    if (!clause_is_conditional(clause)) {
      last = outcome_of(planner, judging, clause);
      break;
    }
    if (judging->foresees && !planner_can_foresee(planner, clause->condition)) {
      last = sql(w, "%d", clause->number);
      break;
    }
    code_t test =
        clause->takes_surplus ? judging->is_surplus : judged_condition(planner, judging, clause);
    sql_add(w, &arms, sql(w, "WHEN %C THEN %C", test, outcome_of(planner, judging, clause)));
  }
  return arms.count > 0 ? sql(w, "CASE %C ELSE %C END", sql_joined(w, "", arms), last) : last;
}

clause_set_t verdicts_foreseen(const planner_t *planner, clause_set_t clauses) {
  clause_set_t foreseen = {};
  VECTOR_EACH (each, clauses) {
    const clause_t *first = planner->merge->clauses.items;
    while (first->number < (*each)->number &&
           (first->match != (*each)->match || planner_can_foresee(planner, first->condition)))
      first++;
    VECTOR_PUSH(planner->pool, foreseen, first);
  }
  return foreseen;
}

code_t verdict_is_among(const writer_t *w, code_t verdict, clause_set_t clauses) {
  codes_t numbers = {};
  VECTOR_EACH (clause, clauses)
    sql_add(w, &numbers, sql(w, "%d", (*clause)->number));
  if (numbers.count == 0)
    return sql(w, "1 = 0");
  return sql(w, numbers.count > 1 ? "%C IN (%C)" : "%C = %C", verdict, sql_list(w, numbers));
}

code_t assigned_value(const planner_t *planner, const judging_t *judging,
                      const assignment_t *assignment) {
  const writer_t *w = planner->w;
  if (assignment->kind == VALUE_SOURCE_COLUMN)
    return judging->projection
               ? project_source_column(judging->projection, assignment->source_column)
               : source_column_as_written(planner, assignment->source_column);
  code_t value = judged(planner, judging, assignment->value);
  if (assignment->kind == VALUE_IN_ROW)
    return sql_nth_column(w, value, (int)assignment->row_position + 1, (int)assignment->row_width);
  bool is_atom =
      assignment->value->text.tree->kind == NODE_NAME || expression_is_star(assignment->value);
  return is_atom ? value : sql(w, "(%C)", value);
}

bool assigned_row_can_split(const planner_t *planner, const assignment_t *assignment) {
  return expression_is_subquery(assignment->value) &&
         !planner_is_volatile(planner, assignment->value);
}

void assigned_check_cast(const planner_t *planner, const column_t *column) {
  if (column->hides_length)
    planner_refuse(planner,
                   "It would need a cast, which cuts a long string short where MERGE raises an "
                   "error. If the value is a row, cast it to its type yourself.",
                   "MERGE cannot assign this value to \"%.*s\" on this server",
                   SPAN_ARGS(column->name));
}

code_t assigned_row(const planner_t *planner, const column_t *column, code_t row) {
  assigned_check_cast(planner, column);
  return sql(planner->w, "CAST(%C AS %S)", row, column->plain_type);
}
