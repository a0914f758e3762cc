/* The PostgreSQL plan: one statement of data-modifying WITH queries. docs/architecture.md explains
 * its shapes. */
#ifndef REWRITE_POSTGRES_POSTGRES_H
#define REWRITE_POSTGRES_POSTGRES_H

#include "rewrite/planner.h"

/* Appends the MERGE in hand as entries of a WITH list, followed by the query that gives its rows or
 * its count. That query is the body of `entry` if the MERGE stood in one. */
void postgres_put_merge(planner_t *planner, const with_query_t *entry);

#endif
