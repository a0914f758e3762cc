/* The state that the parts of the session share. Private to proxy/session/.
 *
 *   from_client.c   the client's messages: most pass, and one that concerns a MERGE starts a task
 *   task.c          takes such a message through its phases; think.c plans and ask.c asks
 *   query.c         the task for a Query, whose SQL chunk.c puts together
 *   parse.c, bind.c, execute.c   the tasks of the extended protocol
 *   renew.c         prepares a statement again when its facts have changed
 *   kept.c          has the server keep a MERGE prepared that the client repeats
 *   runner.c        sends the steps of any plan that is more than one statement
 *   from_server.c   the server's messages, matched to what is expected
 *   errors.c, report.c   what the client and the log hear of them
 *
 * The other files each keep one part of the state, and have a header that says which. */
#ifndef PROXY_SESSION_INTERNAL_H
#define PROXY_SESSION_INTERNAL_H

#include "proxy/session/facts.h"
#include "proxy/session/group.h"
#include "proxy/session/kept.h"
#include "proxy/session/report.h"
#include "proxy/session/retry.h"
#include "proxy/session/send.h"
#include "proxy/session/state.h"
#include "proxy/session/transaction.h"

typedef struct task task_t;

/* What becomes of the client's next message. */
typedef enum : uint8_t {
  INTAKE_REQUESTS,
  INTAKE_COPY_DATA,
  /* After an error in the extended protocol, messages are discarded up to the client's Sync. */
  INTAKE_SKIPPED_BY_SERVER,
  INTAKE_SKIPPED_BY_PROXY, /* a Sync of the proxy's own has ended the server's skipping */
} intake_t;

/* The extended-protocol messages that the server has been sent since its last Sync or Query. */
typedef enum {
  BATCH_EMPTY,
  BATCH_OPEN,
  BATCH_HAS_RUN, /* among them an Execute for the client */
} batch_state_t;

typedef struct {
  batch_state_t state;
  uint8_t other_statements; /* Executes of something that is no MERGE, counted up to 2 */
  uint64_t number;          /* grows with each Sync or Query of the client's */
} batch_t;

/* A failure skips the Close of a statement of the proxy's own. */
typedef enum : uint8_t {
  LEFTOVERS_NONE,
  LEFTOVERS_POSSIBLE, /* steps are under way, so the client's next batch waits */
  LEFTOVERS_PRESENT,
} leftovers_t;

struct session {
  const session_hooks_t *hooks;
  void *owner;
  const rewrite_options_t *options;
  const char *failure;
  profile_t server;
  uint64_t key_digest; /* of the server's BackendKeyData */
  bool says_update;    /* in place of the tag MERGE */
  bool has_long_row_descriptions;

  stream_t from_client, from_server;
  task_t *task;      /* while there is one, the client's later messages wait */
  bool awaits_quiet; /* the client's next message waits until the server owes nothing */
  intake_t intake;
  leftovers_t leftovers;
  bool may_leave_savepoint; /* STAGE_SAVEPOINT may be among them */
  bool reads_times_anew;    /* a setting for that has changed while a MERGE was prepared */
  expectations_t expected;
  batch_t batch;

  transaction_t transaction;
  facts_t facts;
  registry_t registry;
  retry_t retry;
  streak_t streak;
  grouping_t *grouping; /* NULL until a MERGE has been bound */
  reporter_t reporter;
  size_t weight; /* of its submissions, plans and parameters */
};

/* session.c. The connection will close; the client is told if it can be. */
void session_fail(session_t *session, const char *sqlstate, const char *message);
void session_fail_for_memory(session_t *session);
void session_take_in(session_t *session, intake_t next);
/* For a Sync or a Query of the client's. */
void session_end_batch(session_t *session);
/* Whether the process has no memory to spare, and this session holds more than its small share. */
bool session_is_over_budget(const session_t *session);

static inline bool session_is_skipping(const session_t *session) {
  return session->intake == INTAKE_SKIPPED_BY_SERVER || session->intake == INTAKE_SKIPPED_BY_PROXY;
}

static inline bool session_has_open_batch(const session_t *session) {
  return session->batch.state != BATCH_EMPTY || session_is_skipping(session);
}

/* Whether no reply is awaited, and the transaction's status is known. */
static inline bool session_is_settled(const session_t *session) {
  return session->expected.count == 0 && transaction_has_status(&session->transaction);
}

/* from_client.c */
extern const stream_handler_t client_handler;
/* Accounts for a Query or a Parse that the server gets as the client sent it. */
void client_note_passed(session_t *session, char type, span_t name);
/* Leaves the message in hand unread until the server owes nothing, which it must do now. */
fate_t client_await_quiet(session_t *session);
/* Returns the change for a name that now means something else, or NULL if it never meant a MERGE.
 */
prepared_t *client_disown(session_t *session, span_t name);

/* from_server.c */
extern const stream_handler_t server_handler;

/* errors.c. Passes on an ErrorResponse or a NoticeResponse in the terms of the client's own text,
 * and reports the MERGE that an error ends. `handling` may be NULL. */
fate_t errors_translate(session_t *session, const message_t *message, const handling_t *handling);
void errors_warn(session_t *session, const sql_error_t *warning);
/* Whether the error came before the MERGE had done anything, and fresh facts might cure it. After
 * `is_fresh` facts, only a plan's own check counts. */
bool errors_may_be_cured(const session_t *session, const message_t *message,
                         const handling_t *handling, bool is_fresh);

#endif
