/* A query that is analysed but gives no rows. It holds expressions in a WHERE, each in the scope
 * that MERGE gives it, so that the server rejects what it would reject in a MERGE: an aggregate, a
 * set-returning function, a name that is out of reach. A plan's own SQL might let those through. */
#ifndef REWRITE_CHECK_H
#define REWRITE_CHECK_H

#include "rewrite/planner.h"

/* Picks the parts to check. */
typedef bool (*check_filter_t)(const planner_t *planner, const part_t *part);

bool check_is_needed(const planner_t *planner, check_filter_t filter);

/* Appends such a query for one part. */
void check_put_part(planner_t *planner, const part_t *part);

/* Appends the query, without the WITH list. With a `table`, a parameter that stands alone as a
 * value is given its column's type. */
void check_put_query(planner_t *planner, check_filter_t filter, const table_t *table);

/* Whether the query can leave it to the server to find the type of the assignment's column, which
 * saves asking for it first. */
bool check_can_look_up_type(const planner_t *planner, const assignment_t *assignment);

#endif
