/* The test, for `unchanged = skip`, that an UPDATE would write what the row already holds. */
#include "rewrite/postgres/shape.h"

static const column_t *column_of(const planner_t *planner, const assignment_t *assignment) {
  return table_column(&planner->target, assignment->column);
}

static void put_value(planner_t *planner, const assignment_t *assignment, bool is_new) {
  const column_t *column = column_of(planner, assignment);
  put(planner, "CAST(");
  if (is_new)
    clauses_put_value(planner, assignment);
  else
    put(planner, "%t.%I", column->name);
  put(planner, " AS %S)", column_cast_type(column));
}

/* The new value may bring a collation of its own, under which unlike strings are equal. */
static void put_is_equal(planner_t *planner, const assignment_t *assignment) {
  put_value(planner, assignment, false);
  put(planner, " IS NOT DISTINCT FROM ");
  put_value(planner, assignment, true);
  if (column_of(planner, assignment)->is_string)
    put(planner, " COLLATE ~\"C\"");
}

static void put_rest_as_row(planner_t *planner, const clause_t *clause, bool is_new) {
  bool is_first = true;
  put(planner, "ROW(");
  VECTOR_EACH (assignment, clause->assignments) {
    if (column_of(planner, assignment)->sameness == SAME_IF_EQUAL)
      continue;
    put_separator(planner, &is_first, ", ");
    put_value(planner, assignment, is_new);
  }
  put(planner, ")");
}

/* Equality is the quicker test, for the types where it is strict enough. The rest are compared by
 * their bytes, which tells 1.0 from 1.00, ignores collations, and needs no equality. */
bool unchanged_put_test(planner_t *planner, const clause_t *clause, void *context) {
  (void)context;
  VECTOR_EACH (assignment, clause->assignments)
    if (column_of(planner, assignment)->hides_length)
      return false;
  if (!clauses_can_compare(planner, clause))
    return false;
  bool is_first = true;
  bool has_rest = false;
  VECTOR_EACH (assignment, clause->assignments) {
    if (column_of(planner, assignment)->sameness != SAME_IF_EQUAL) {
      has_rest = true;
      continue;
    }
    put_separator(planner, &is_first, "\n      AND ");
    put_is_equal(planner, assignment);
  }
  if (has_rest) {
    put_separator(planner, &is_first, "\n      AND ");
    put(planner, "~record_image_eq(");
    put_rest_as_row(planner, clause, false);
    put(planner, ", ");
    put_rest_as_row(planner, clause, true);
    put(planner, ")");
  }
  return true;
}
