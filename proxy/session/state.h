/* Each named state of the session changes only through a table of what may follow what. */
#ifndef PROXY_SESSION_STATE_H
#define PROXY_SESSION_STATE_H

#include <assert.h>

/* A row of such a table is TO(A) | TO(B). To stay in a state is always allowed. */
#define TO(state) (1U << (state))

#define STATE_ENTER(state, next, may_follow)                                                       \
  (assert((state) == (next) || (may_follow)[state] & TO(next)), (void)((state) = (next)))

#endif
