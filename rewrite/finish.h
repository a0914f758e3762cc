/* The last stage: what stands around a plan's steps, and their printing. */
#ifndef REWRITE_FINISH_H
#define REWRITE_FINISH_H

#include "rewrite/plans/planner.h"

/* For the explain hint: replaces the drafts with one step that gives their SQL as rows. The server
 * echoes it, so that it reaches the client in any protocol and format. */
void finish_as_explanation(const planner_t *planner);

/* Wraps the drafts for PREPARE or EXECUTE if the request calls for it, and prints them into the
 * plan's steps. */
void finish_plan(const planner_t *planner);

/* Sets plan->asides. */
void finish_asides(const planner_t *planner, drafts_t asides);

#endif
