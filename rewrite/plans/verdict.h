/* How every plan pairs source rows with target rows, and decides which clause acts on a pair. */
#ifndef REWRITE_PLANS_VERDICT_H
#define REWRITE_PLANS_VERDICT_H

#include "rewrite/plans/projection.h"

/* A row's verdict is the number of the clause that acts on it, or one of these. */
enum {
  VERDICT_NONE = 0,
  VERDICT_NONE_BY_SOURCE = -1, /* where that must be told from none for a matched row */
  VERDICT_UNCHANGED = -2,      /* counted as an UPDATE, but not written */
};

typedef struct {
  code_t source, target; /* items of FROM */
  code_t on;
  bool keeps_source, keeps_target; /* the rows of that side which match nothing */
} join_t;

/* An item of FROM. */
code_t join_sides(const writer_t *w, join_t join);

/* Whether a source under such a join needs a fence. 9.5 folds its constants into ON, and then finds
 * no equality for a FULL JOIN. */
bool join_needs_fence(const planner_t *planner, bool keeps_source, bool keeps_target);

typedef struct {
  projection_t *projection; /* NULL where the source and the target are in scope as written */
  bool sees_target;         /* the target itself is in scope, beside the copy */
  int none;                 /* the verdict if no clause acts */
  code_t is_surplus;        /* true for all of a source row's matches but one */
  bool finds_unchanged;
  bool foresees; /* a row that reaches a condition which cannot be foreseen gets its number */
  bool has_late_columns; /* reading a column of the source may fail: see need.h */
} judging_t;

/* An expression of the client's, in the scope that `judging` describes. */
code_t judged(const planner_t *planner, const judging_t *judging, const expression_t *expression);

/* `test` is the code of conjunct->test. If it `stops`, NULL counts as false. */
code_t conjunct_around(const writer_t *w, const conjunct_t *conjunct, code_t test, bool stops);

/* The clause's condition, in parentheses. As in MERGE, no term that can fail is evaluated after one
 * that is NULL. */
code_t judged_condition(const planner_t *planner, const judging_t *judging, const clause_t *clause);

/* The verdict for a row of this kind: the first clause whose condition is true. */
code_t verdict_for(const planner_t *planner, match_t match, const judging_t *judging);

/* The verdicts, under `foresees`, of the rows that may go on to one of these clauses. */
clause_set_t verdicts_foreseen(const planner_t *planner, clause_set_t clauses);

/* The test "verdict = 1" or "verdict IN (1, 3)"; false if there is no clause. */
code_t verdict_is_among(const writer_t *w, code_t verdict, clause_set_t clauses);

/* An assignment's value, which must not be DEFAULT, nor in a row that cannot be split. */
code_t assigned_value(const planner_t *planner, const judging_t *judging,
                      const assignment_t *assignment);

/* Whether (a, b) = (SELECT ...) may be evaluated once for each of its columns. */
bool assigned_row_can_split(const planner_t *planner, const assignment_t *assignment);

/* Refuses the MERGE if a cast to the column's type could store what an assignment would reject. */
void assigned_check_cast(const planner_t *planner, const column_t *column);

/* The client's ROW(...) as a value of the column's type, which a select list cannot infer. */
code_t assigned_row(const planner_t *planner, const column_t *column, code_t row);

#endif
