/* A parameter that the client left untyped takes its type from its first use. A plan uses the
 * clauses in an order of its own, so it may have to go through them in the client's order first. */
#ifndef REWRITE_TYPING_H
#define REWRITE_TYPING_H

#include "rewrite/planner.h"

/* Fills planner->typing_parts with the first uses of the parameters whose type depends on the
 * order. Most statements have none. */
void typing_analyse(planner_t *planner);

/* Whether one of them is a value of an INSERT whose column is known only by its position. */
bool typing_needs_columns(const planner_t *planner);

/* Appends an entry for the WITH list, which is analysed but never read. */
void typing_put_entry(planner_t *planner);

#endif
