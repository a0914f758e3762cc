/* MERGE in the extended protocol: what parse.c, bind.c and execute.c share.
 *
 * A plan of one statement is parsed under the client's own name, and its Bind and Execute go
 * through with little change. For a plan of several, a stand-in is parsed and bound instead, so
 * that the server still judges names, parameters and lifetimes; the steps are planned and sent at
 * the Execute. No Sync is added among them, so they share the client's transaction. */
#ifndef PROXY_SESSION_EXTENDED_H
#define PROXY_SESSION_EXTENDED_H

#include "proxy/session/task.h"

fate_t bind_take(session_t *session, const message_t *message);
/* Returns true if a task has taken this Describe of a statement over. */
bool bind_renews_for_describe(session_t *session, prepared_t *prepared, const message_t *message);
fate_t execute_take(session_t *session, const message_t *message);
fate_t extended_take_describe(session_t *session, const message_t *message);
fate_t extended_take_close(session_t *session, const message_t *message);

/* What runs when a statement or a portal is executed. */
typedef struct {
  planned_t *planned; /* NULL if it is nothing of the proxy's */
  const statement_t *statement;
  reply_t reply;
  prepared_t *callee; /* if it is an EXECUTE */
} runnable_t;

runnable_t extended_runnable(const session_t *session, const prepared_t *prepared,
                             planned_t *planned);
handling_t extended_handling(const session_t *session, runnable_t what);

static inline bool runnable_is_stand_in(runnable_t what) {
  return what.planned && what.planned->plan.is_stand_in;
}

/* A change to the name from an earlier batch may yet fail, without this message being skipped. */
bool extended_statement_is_in_doubt(const session_t *session, span_t name);
/* A portal from an earlier batch may have ended with it, and its name passed to a cursor. A named
 * one may also have survived the Bind or the Close that was to end it. */
bool extended_portal_is_in_doubt(const session_t *session, span_t name);
/* Whether a stand-in's message must wait to know what its transaction is. */
bool extended_transaction_is_in_doubt(const session_t *session);

/* Returns NULL if the session has failed. The caller resumes it. */
task_t *extended_new_task(session_t *session, const task_kind_t *kind, prepared_t *prepared,
                          const message_t *message);
/* Returns true if there is a plan to act on. Otherwise it has asked, or refused. */
bool extended_has_plan(session_t *session, task_t *task);
/* While thinking. Plans the steps behind a stand-in. */
void extended_plan_run(session_t *session, task_t *task, const prepared_t *callee);

/* Redshift does not promise that the messages up to a Sync are one transaction. There, this begins
 * a block unless there is one, and the client's Sync ends it. It does so on Greenplum too, where it
 * would be too late for that when a group needs its savepoint. `portal` is NULL only on Redshift,
 * before the Bind. */
void extended_ensure_block(session_t *session, const portal_t *portal);
fate_t extended_take_sync_in_own_block(session_t *session);

fate_t extended_pass(session_t *session, expected_t kind, const handling_t *handling);
/* For a Bind or a Close after which the name no longer means a portal of the proxy's. */
fate_t extended_pass_ending_portal(session_t *session, expected_t kind, span_t name);

#endif
