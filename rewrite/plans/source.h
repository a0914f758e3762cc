/* The names of the source's columns: from its text if that tells, and else from the server. */
#ifndef REWRITE_PLANS_SOURCE_H
#define REWRITE_PLANS_SOURCE_H

#include "rewrite/plans/source_needs.h"

/* Fills planner->source. Returns false if the answer has yet to come. */
bool source_read_columns(planner_t *planner, freshness_t freshness);

/* Fills planner->source if the source is one view, whose columns could fail if all were copied. The
 * routine outlasts the view's new columns, unless a bare name comes to mean one. */
void source_read_view_for_routine(planner_t *planner);

/* Whether a table that it names, or that WITH does, has the name of some view; also true while the
 * answer has yet to come. */
bool source_may_read_view(const planner_t *planner, freshness_t freshness);

/* source_in_routine.c. Returns false if an answer has yet to come. */
bool source_find_for_routine(const planner_t *planner, source_columns_t *source);

#endif
