/* Keeps the server from compiling the PostgreSQL plan. The plan's second round seldom has a row,
 * but with missing statistics it is estimated as huge, and compiling it then takes many seconds.
 *
 * The server compiles as a statement starts. So the setting is turned off just before it, and the
 * statement itself puts it back at its end, for the rest of the transaction. */
#ifndef REWRITE_POSTGRES_JIT_H
#define REWRITE_POSTGRES_JIT_H

#include "rewrite/planner.h"

/* To be run, in the same transaction, before each execution of a plan that has `pauses_jit`. */
#define JIT_PAUSE_SQL                                                                              \
  "SELECT pg_catalog.set_config('mergeproxy.jit', pg_catalog.current_setting('jit'), true),"       \
  " pg_catalog.set_config('jit', 'off', true)"

/* Whether the MERGE in hand, if it is the whole statement, is worth that extra one. */
bool jit_is_a_risk(const planner_t *planner);

/* Appends an expression that is 0, and puts the setting back if it was turned off. */
void jit_put_resume(planner_t *planner);

#endif
