/* Tests that a row needs a column of the source. Native MERGE evaluates such a column only where an
 * expression gets to it: not after a condition has failed, nor in an arm that a CASE passes by.
 *
 * A test repeats the client's own tests that come before the column, and a row that fails it gets a
 * NULL there. If the client's test then came out otherwise, that NULL would be stored. So only what
 * planner_can_foresee accepts is repeated. Any other test counts as going either way. */
#ifndef REWRITE_PLANS_NEED_H
#define REWRITE_PLANS_NEED_H

#include "rewrite/plans/verdict.h"

/* With more, no column is spared before the join. late.c also keeps a bit for each in an integer.
 */
enum { NEED_MOST_CLAUSES = 16 };

typedef struct {
  const planner_t *planner;
  const judging_t *judging;
  const projected_t *item;
  bool has_target_row;   /* the target row is at hand, as the clause will see it */
  bool takes_all_values; /* a value or RETURNING needs each column that it names */
  bool is_for_verdict;   /* only ON and the conditions count, and the test may stand in the join */
} need_t;

/* Whether the item is used in one of these roles, which has a bit for each. */
bool need_has_role(const projected_t *item, unsigned roles);

/* Whether it may be a ROW(...) whose fields are read. A CASE would hide them, so every row gets it.
 */
bool need_may_be_record(need_t need);

/* Whether it stands in some CASE or the like. */
bool need_is_in_choice(const projected_t *item);

/* The clauses that write a row whose values or RETURNING use the item. */
clause_set_t need_clauses(const planner_t *planner, const projected_t *item);

/* For a pair that has this verdict. */
code_t need_after_verdict(need_t need, code_t verdict);

/* For a source row before any join. Empty if every row may need it. */
code_t need_before_join(need_t need);

/* The same, for a source row that some clause writes, and for RETURNING alone. */
code_t need_in_returning(need_t need);

#endif
