/* Whether the server surely runs a MERGE itself, as it stands. */
#ifndef REWRITE_NATIVE_H
#define REWRITE_NATIVE_H

#include "rewrite/planner.h"

/* Needs planner->target. May ask further questions, and ends planning to await them. */
bool native_runs(planner_t *planner);

#endif
