/* Most of a small MERGE's time is the server's planning. So the server keeps a MERGE prepared that
 * the client repeats (recent.h), under a name of the proxy's own: see plans/postgres/keeping.h.
 *
 * An unnamed Parse is then answered by a placeholder, and its Binds go to that name. A Query
 * becomes an EXECUTE of it, with the source's literals as arguments.
 *
 * A pooler would lose the statement. It gives the client a process id of its own making, so nothing
 * is kept until the server has been seen to have the one that it announced. */
#ifndef PROXY_SESSION_KEPT_H
#define PROXY_SESSION_KEPT_H

#include "proxy/session/expect.h"
#include "proxy/session/recent.h"

/* It fails if it is ever run. */
#define PLACEHOLDER_SQL "SELECT 1 / 0 AS mergeproxy_placeholder"

/* What to send for one use of a repeated MERGE. */
typedef enum {
  USE_AS_USUAL,
  USE_AFTER_TEST, /* as usual, behind the kept plan's keep_test */
  USE_PREPARING,  /* the kept plan, which must first be prepared */
  USE_KEPT,
} use_t;

static inline bool use_runs_kept(use_t use) {
  return use == USE_PREPARING || use == USE_KEPT;
}

/* While thinking, on the loop. It may plan repeat->kept. The caller must send what it says. */
use_t kept_choose(session_t *session, repeat_t *repeat);

/* Where a type stands in a PREPARE. */
const char *kept_type_name(hole_type_t type);

/* For the one row of a keep_test. */
void kept_take_approval(const session_t *session, planned_t *kept, span_t pid);

/* The name under which the server holds what the client calls `name`. */
span_t kept_name_for(const session_t *session, span_t name);

/* A Query or a Parse is about to be sent, whose first word is `word`. */
void kept_see_sql(session_t *session, span_t word, span_t text);

/* The client may have deallocated them all. */
void kept_forget(session_t *session);

#endif
