/* A plan's steps as they stand in a converted script. They must take effect together, and must not
 * end a transaction that is not theirs. */
#ifndef PROXY_COMMANDS_STEPS_H
#define PROXY_COMMANDS_STEPS_H

#include "rewrite/plan.h"

typedef enum {
  JOINED_BY_PSQL, /* which sends statements with \; between them as one */
  JOINED_BY_DO,   /* not if steps_write_after_rows */
  JOINED_BY_OPEN_TRANSACTION,
  JOINED_BY_OWN_TRANSACTION, /* if the plan has one */
} joint_t;

/* Takes a plan for PURPOSE_SHOW. The result has no semicolon at its end. */
span_t steps_join(pool_t *pool, const plan_t *plan, joint_t joint);

bool steps_need_autocommit(const plan_t *plan);
bool steps_give_rows(const plan_t *plan);
/* Whether RETURNING must be evaluated before the writes. */
bool steps_write_after_rows(const plan_t *plan);

#endif
