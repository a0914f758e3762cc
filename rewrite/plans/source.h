/* The names of the source's columns: from its text if that tells, and else from the server. */
#ifndef REWRITE_PLANS_SOURCE_H
#define REWRITE_PLANS_SOURCE_H

#include "rewrite/plans/source_needs.h"

/* Fills planner->source. Returns false if the answer has yet to come. */
bool source_read_columns(planner_t *planner, freshness_t freshness);

/* Fills planner->source in a routine, if the catalog tells them and some could fail were all
 * copied. The routine outlasts new columns, unless a bare name comes to mean one. */
void source_read_for_late_columns(planner_t *planner);

/* Whether a table that it names, or that WITH does, has the name of some view; also true while the
 * answer has yet to come. */
bool source_may_read_view(const planner_t *planner, freshness_t freshness);

/* source_in_routine.c. Returns false if an answer has yet to come. */
bool source_find_for_routine(const planner_t *planner, source_columns_t *source);
bool source_find_if_it_may_fail(const planner_t *planner, source_columns_t *source);

#endif
