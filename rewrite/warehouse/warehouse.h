/* The warehouse plan: lock, stage every decision in a temp table, check, then write. It needs no
 * row identifier, and but for the lock all of it is valid on Redshift and on PostgreSQL alike. */
#ifndef REWRITE_WAREHOUSE_WAREHOUSE_H
#define REWRITE_WAREHOUSE_WAREHOUSE_H

#include "rewrite/planner.h"

/* Adds the steps for the MERGE in hand. */
void warehouse_plan(planner_t *planner, bool is_append_only);

#endif
