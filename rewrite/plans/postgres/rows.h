/* The rows that the shapes work on, and the tests by which they find them. */
#ifndef REWRITE_PLANS_POSTGRES_ROWS_H
#define REWRITE_PLANS_POSTGRES_ROWS_H

#include "rewrite/plans/postgres/shape.h"

/* How many changes the shape's #join calls for. */
#define PLANNED "(SELECT ~count(*) FROM #join WHERE @verdict > 0)"

/* A test that this transaction has changed or locked the target row that the snapshot shows. */
#define ROW_IS_OURS                                                                                \
  "%t.xmax = ANY (ARRAY(SELECT @l.transactionid FROM ~pg_locks @l WHERE @l.pid = "                 \
  "~pg_backend_pid()))"

/* A test that the transaction has one snapshot throughout. The server then fails on a row that
 * another has changed, so one that is lost was changed by a trigger. That may be a trigger which
 * the facts lack, since they are read through the same snapshot. */
#define HAS_ONE_SNAPSHOT "~left(~current_setting('transaction_isolation'), 4) <> 'read'"

/* Whether such a trigger could go unseen. A table's first one shows in pg_class. */
bool rows_may_meet_unseen_trigger(const shape_t *shape);

/* The query for the source's columns that are used, and for `more` items. */
code_t rows_of_source(const shape_t *shape, code_t more, bool is_fenced);

/* The query for those of `source`, an item of FROM under %u, that match nothing. */
code_t rows_unmatched(const shape_t *shape, code_t source, bool is_fenced);

/* ON, in parentheses. */
code_t rows_on(const shape_t *shape);

code_t rows_verdict(const shape_t *shape, match_t match);

/* Whether it would mean the same with a copy of the target's columns under the target's name. */
bool rows_copy_would_do(const planner_t *planner, const expression_t *expression);

/* A value of the target row alone: there a bare name cannot mean the source's column. */
code_t rows_in_target_scope(const shape_t *shape, code_t value);

/* The verdict for a row without a source row, where the source's columns are in scope. */
code_t rows_verdict_by_source(const shape_t *shape, const judging_t *judging);

/* As much of the target row as the user may read and the verdict or RETURNING's `old` can depend
 * on, as a list. */
code_t rows_readable_columns(const shape_t *shape);

/* The same, without the columns that only values read, whatever the user's rights. */
code_t rows_deciding_columns(const shape_t *shape);

/* The terms of ON that are safe to evaluate again for a pair. They add nothing to the result, but
 * they let the server use an index, or prune partitions. May be empty. */
code_t rows_access_hints(const shape_t *shape);

/* Whether a copy of ON for each change would take far more than the MERGE itself. */
bool rows_on_is_too_long(const shape_t *shape);

/* People avoid deadlocks by giving the source an order. Several writes would each follow it apart,
 * so the rows are then locked first. */
bool rows_are_locked_in_order(const shape_t *shape);

/* Whether the changes are made on rows. An INSTEAD OF trigger is told of every match, and no row is
 * there to be locked or counted. */
bool rows_are_real(const shape_t *shape);

/* A test that raises 21000 if `fault` is true. Its detail gives the source's key in one of the
 * `repeats`: groups of pairs, under %u, that are for one target row. */
code_t rows_check_hit_once(const shape_t *shape, code_t fault, select_t repeats);

/* An UPDATE or DELETE passes over a row that its policy hides, where MERGE raises an error. So the
 * rows that get past the policy are counted, and compared with the rows planned. */
bool policy_counts_rows(const shape_t *shape);
/* Something of the target row that the user has the right to read. */
code_t policy_some_of_target(const shape_t *shape);
void policy_add_counter(shape_t *shape);
/* A test that is true, and counts the row if rows are counted. */
code_t policy_count_row(const shape_t *shape);
/* Assumes that fewer rows were written than `planned`. */
code_t policy_has_hidden_row(const shape_t *shape, code_t planned);

/* Tests that guide the server to the rows of these kinds of clause, where a ctid cannot. */
code_t rows_write_hints(const shape_t *shape, unsigned matches);
/* The same for a lookup of one row, which would otherwise try every table of a family. */
code_t rows_family_hints(const shape_t *shape);

#endif
