/* A client that sends the same MERGE afresh each time expects the server to read it afresh. The
 * server may keep it prepared only where that comes to the same. It may be assumed that the
 * connection runs nothing else meanwhile, so its role and settings stay. But other connections may
 * alter anything, and fill the tables.
 *
 * docs/architecture.md lists what preparing fixes. */
#ifndef REWRITE_PLANS_POSTGRES_KEEPING_H
#define REWRITE_PLANS_POSTGRES_KEEPING_H

#include "rewrite/plans/planner.h"

/* For a request that is_to_be_kept. If the text and the facts allow that, it sets plan->keep_test,
 * and has the plan check that each name still means what it did. For one that only wants_asides,
 * it leaves the plan as it is. */
void keeping_prepare(const planner_t *planner);

#endif
