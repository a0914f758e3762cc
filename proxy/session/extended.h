/* The client's Bind, Describe, Execute and Close, and what extended.c and execute.c share. */
#ifndef PROXY_SESSION_EXTENDED_H
#define PROXY_SESSION_EXTENDED_H

#include "proxy/session/job.h"

fate_t extended_take_bind(session_t *session, const message_t *message);
fate_t extended_take_describe(session_t *session, const message_t *message);
fate_t extended_take_execute(session_t *session, const message_t *message);
fate_t extended_take_close(session_t *session, const message_t *message);

static inline bool is_prepare(const statement_t *statement) {
  return statement->kind == STATEMENT_MERGE && statement->outline->wrapper == WRAPPER_PREPARE;
}

/* What runs when a statement or a portal is executed. */
typedef struct {
  planned_t *planned; /* NULL if it is nothing of the proxy's */
  reply_t reply;
  bool is_stand_in;
  prepared_t *callee; /* if it is an EXECUTE */
} runnable_t;

runnable_t extended_runnable(const session_t *session, const prepared_t *prepared,
                             planned_t *planned);
handling_t extended_handling(const session_t *session, runnable_t what);
/* A portal from an earlier batch may have ended with it, and its name passed to a cursor. A named
 * one may also have survived the Bind or the Close that was to end it. */
bool extended_portal_is_in_doubt(const session_t *session, span_t name);
/* Returns true if there is a plan to act on. Questions that can have a transaction to themselves
 * get one, so that they do not fix the snapshot of the client's. */
bool extended_has_plan(session_t *session, job_t *job);
void extended_wind_up(session_t *session, job_t *job);
void extended_start_job(session_t *session, const job_kind_t *kind, prepared_t *prepared,
                        portal_t *portal, span_t body);
fate_t extended_pass(session_t *session, expected_t kind, const handling_t *handling);

#endif
