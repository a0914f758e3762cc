/* Most of a small MERGE's time is the server's planning. So while a client repeats one (recent.h),
 * the server keeps it prepared under a name of the proxy's own: see plans/postgres/keeping.h.
 *
 * An unnamed Parse is then answered by a placeholder, and its Binds go to that name. A Query
 * becomes an EXECUTE of it, with the source's literals as arguments.
 *
 * That lasts for one streak: runs with nothing between them but BEGIN, COMMIT and ROLLBACK. Any
 * other statement could change a setting, or deallocate it.
 *
 * A pooler would lose the statement. It gives the client a process id of its own making, so nothing
 * is kept until the server has been seen to have the one that it announced. */
#ifndef PROXY_SESSION_KEPT_H
#define PROXY_SESSION_KEPT_H

#include "proxy/session/expect.h"
#include "proxy/session/recent.h"
#include "proxy/session/transaction.h"

#define KEPT_NAME GENERATED_PREFIX "kept"
/* It fails if it is ever run. */
#define PLACEHOLDER_SQL "SELECT 1 / 0 AS mergeproxy_placeholder"

/* Zeroed, there is none. */
typedef struct {
  uint32_t count;     /* of the client's statements, other than those that begin or end a block */
  bool is_prepared;   /* the server may have a statement of that name */
  bool may_be_undone; /* another statement has run, and the block's end may undo its settings */
  bool has_been_lost; /* it went unseen, so none is kept again */
} streak_t;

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

/* These are for each statement of the client's, before it is sent. One that has a task may go on
 * with the streak. Any other but a control ends it, and must not find the kept statement listed. */
void kept_see_task(session_t *session);
void kept_see_passing(session_t *session, control_t control);

/* Whether the plan was kept for a streak that has ended. */
bool kept_has_ended(const session_t *session, const planned_t *planned);

#endif
