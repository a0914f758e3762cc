/* Late columns. The server takes a simple source apart, and native MERGE then evaluates a column
 * such as raw::int only where a clause uses it. Loaders of change data rely on that: their deletes
 * carry nothing but a key.
 *
 * A plan copies the source's rows, which would evaluate every column. So where that may fail, the
 * rows are judged before they are copied, and each gets only the columns that its clause uses. */
#ifndef REWRITE_PLANS_POSTGRES_LATE_H
#define REWRITE_PLANS_POSTGRES_LATE_H

#include "rewrite/plans/postgres/shape.h"

/* Sets `source_may_fail` and `may_be_late`. That may take a question. */
void late_survey(shape_t *shape);

/* Whether it would repeat a test that names some: see planner_can_foresee. */
bool late_needs_target_columns(const shape_t *shape);

/* Whether the source is numbered for RETURNING. That copies its rows before they are judged, so a
 * source that may fail is numbered only if it has an order of its own. */
bool late_keeps_order(const shape_t *shape);

/* Whether each row can get just its own clause's columns, and that would spare some. */
bool late_can_follow_verdicts(const shape_t *shape);

/* Adds the entry that late_copy needs. */
void late_add_nulls(shape_t *shape);

/* The copy of the rows of `from`, where %u must be the source with no fence around it, as an item
 * of FROM. `clause` gives the clause that takes a row, and is kept as @clause beside the `own`
 * items. `has_target` is whether the target is in `from` too. */
code_t late_copy(const shape_t *shape, code_t from, code_t clause, code_t own, bool has_target);

/* All that ON reads of a source row, as one value. */
code_t late_joined_values(const shape_t *shape);

/* The source's columns in such a copy, under %u. A bare name could be a routine's variable. */
code_t late_columns(const shape_t *shape);

/* The query for a copy that is made before any join, with `more` items. A row lacks the columns of
 * the clauses that its own values rule out. It may add entries, and set `is_judged_ahead`: a row
 * with @lacks_columns then has only those of the clauses that take it in the snapshot. */
code_t late_source(shape_t *shape, code_t more, bool is_fenced);

#endif
