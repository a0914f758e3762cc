/* A query that is analysed but gives no rows. It holds expressions in a WHERE, each in the scope
 * that MERGE gives it, so that the server rejects what it would reject in a MERGE: an aggregate, a
 * set-returning function, a name that is ambiguous or out of reach. A plan's own SQL might let
 * those through. In a routine it also rejects a source with more columns than were listed. */
#ifndef REWRITE_PLANS_CHECK_H
#define REWRITE_PLANS_CHECK_H

#include "rewrite/plans/planner.h"

/* Picks the parts to check. */
typedef bool (*check_filter_t)(const planner_t *planner, const part_t *part);

/* The query for the parts that no plan has a place for, and those that pass the filter, without the
 * WITH list. Empty if there is none. With `types_parameters`, a parameter that stands alone as a
 * value is given its column's type, which needs planner->columns. */
code_t check_query(const planner_t *planner, check_filter_t filter, bool types_parameters);

/* The query for one part. */
code_t check_part(const planner_t *planner, const part_t *part);

/* Whether the query can leave it to the server to find the type of the assignment's column, which
 * saves asking for it first. */
bool check_can_look_up_type(const planner_t *planner, const assignment_t *assignment);

#endif
