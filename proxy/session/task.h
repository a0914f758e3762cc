/* A task is one message of the client's that concerns a MERGE, on its way through parsing,
 * questions to the server, planning and sending. There is one at a time.
 *
 * A task takes turns to think and to act. Thinking sends nothing and may run on another thread, for
 * which the server must owe no reply: then nothing else touches what it reads. Acting sends, and
 * then either ends the task or leaves it to resume once the server has answered. */
#ifndef PROXY_SESSION_TASK_H
#define PROXY_SESSION_TASK_H

#include "proxy/session/internal.h"

#define QUERY_CANCELED "57014"

/* What a task does when it next resumes. task.c has the table of transitions. */
typedef enum {
  TASK_TO_THINK,
  TASK_OFF_LOOP, /* nothing: it is thinking on another thread */
  TASK_TO_ACT,
  TASK_RUNNING, /* the runner sends further steps */
  TASK_CLOSING, /* all has been sent, or an error has reached the client; it tidies up and ends */
} phase_t;

typedef struct {
  void (*think)(session_t *session, task_t *task); /* may be NULL */
  void (*act)(session_t *session, task_t *task);
  /* Once the runner has sent the last step. May be NULL if it is never started. */
  void (*go_on)(session_t *session, task_t *task);
  bool owes_ready; /* the client waits for a ReadyForQuery */
} task_kind_t;

typedef enum {
  TEXT_UNREAD,
  TEXT_OURS,
  TEXT_FOREIGN, /* it holds nothing for the proxy to do after all */
} text_state_t;

/* Where the MERGE runs. */
typedef enum { PLACE_ALONE, PLACE_IN_IMPLICIT, PLACE_IN_BLOCK } placement_t;

typedef enum {
  ASKED_NOTHING,
  ASKED_BEFORE_LOCK, /* and it has yet to be seen whether that has fixed a snapshot */
  ASKED,
} asked_t;

/* What becomes of the MERGE if its plan fails in a way that another need not. */
typedef enum {
  TRIES_LAST,
  TRIES_LIKELY_MORE,
  TRIES_SURELY_MORE,
} tries_t;

/* What thinking goes by. It is a copy, since a message from the server could change the session. */
typedef struct {
  profile_t server;
  transaction_t transaction;
  catalog_cache_t answers;
  uint64_t epoch; /* of those answers; 0 if they must be fetched again */
  alteration_t alteration;
  placement_t placement;
  bool has_fresh_facts, is_settled;
} view_t;

/* Sends the steps of a plan: see runner.c. */
typedef struct {
  size_t next;        /* step */
  portal_t *portal;   /* whose parameters and formats they take; NULL in a Query */
  bool commits;       /* the MERGE ends with the proxy's own block */
  uint64_t synced_at; /* the number of the expectation after its latest Sync */
  bool has_asked_timeout;
  uint64_t timeout_ms; /* the client's statement_timeout; 0 for none */
  uint64_t began;      /* when the server was done with what came before the MERGE... */
  uint64_t preceding;  /* ...which was so many expectations */
} runner_t;

/* The part of a Query that is sent next. */
typedef struct {
  planned_t *owner; /* its pool holds the SQL */
  sql_t *sql;
  handling_t *first, *last; /* one for each statement */
  enum {
    HOLDS_MERGE = 1 << 0,
    HOLDS_CHANGED_TEXT = 1 << 1,
    HOLDS_SETTING = 1 << 2,    /* a SET that leaves the facts as they are */
    HOLDS_OTHER = 1 << 3,      /* any other statement of the client's */
    HOLDS_ALTERATION = 1 << 4, /* one that is likely to change them */
  } holds;
} chunk_t;

/* What a Query's task is to do when it acts. */
typedef enum {
  QUERY_SETTLE,
  QUERY_ASK,
  QUERY_RENEW, /* the prepared statement that the next one executes */
  QUERY_RUN,   /* the plan of the next statement, step by step */
  QUERY_SEND_PART,
  QUERY_SEND_REST,
} query_move_t;

typedef enum {
  QUERY_UNCHECKED, /* nothing has been sent for it */
  QUERY_CHECKED,   /* for syntax errors in its later statements */
  QUERY_UNDER_WAY, /* some of its statements have been sent */
} query_progress_t;

typedef struct {
  query_move_t move;
  query_progress_t progress;
  size_t next_statement;
  size_t looked_ahead; /* no MERGE stands between the next statement and this one */
  chunk_t chunk;
  block_t block;              /* as it will be once the chunk has run */
  bool has_owned_block;       /* so a failure may call for a ROLLBACK */
  bool joins_batch;           /* the client has left one open before it */
  uint64_t encoding_digest;   /* when the Query arrived */
  const statement_t *suspect; /* whose syntax the server is to check */
  sql_t suspect_sql;
  origin_t suspect_origin;
} query_state_t;

struct task {
  const task_kind_t *kind;
  phase_t phase;
  uint64_t started;
  uint64_t first_expectation; /* its number; all from there on are the task's */
  tries_t tries;
  bool is_cancelled, is_out_of_memory;

  submission_t *submission; /* the client's Query or Parse, or the one that was prepared */
  text_state_t text;
  size_t unseen;        /* of that message */
  buf_t message;        /* the body of a Bind or an Execute */
  prepared_t *prepared; /* that is bound or executed */
  prepared_t *stale;    /* that is to be renewed: it, or the one that it executes */

  view_t view;
  asked_t asked;
  planned_t *planned;         /* the latest plan, which may be only questions */
  const statement_t *subject; /* of that plan */
  const sql_error_t *refusal; /* static, or owned by `planned` */

  repeat_t *repeat; /* NULL unless it repeats a recent one; gone once the task has acted */
  use_t use;
  bool is_repeat;

  runner_t runner;
  query_state_t query;
  group_t *group; /* NULL unless it runs one */
};

/* task.c */
extern const sql_error_t task_no_memory;
/* Returns NULL, having failed the session, if memory is short. `submission` may be NULL. */
task_t *task_new(session_t *session, const task_kind_t *kind, submission_t *submission);
/* For a Query or a Parse. */
void task_start_for_sql(session_t *session, const message_t *message, bool may_merge);
/* Takes its next turn. Unless it has only just started, the server must owe nothing. */
void task_resume(session_t *session);
void task_enter(task_t *task, phase_t phase);
/* An error has reached the client, and ends or skips the expectation at the head. */
void task_see_failure(session_t *session);
/* Does nothing if there is no task. */
void task_end(session_t *session);

static inline bool task_is_off_loop(const session_t *session) {
  return session->task && session->task->phase == TASK_OFF_LOOP;
}

/* While acting. The first two leave nothing more for the caller to do. */
void task_pass_message(session_t *session, task_t *task);
/* Makes the server fail, so that the client gets `error` with all that follows from one. */
void task_fail_with(session_t *session, task_t *task, const sql_error_t *error);
/* Notes what task->planned does to the transaction. */
void task_note_plan(session_t *session, const task_t *task);

merge_label_t merge_label(const planned_t *planned, const statement_t *statement, uint64_t started);
/* For what is sent before there are steps. */
merge_label_t task_label(const task_t *task);
/* For a step of task->planned. */
handling_t task_handling(const task_t *task, const step_t *step);

/* think.c, while thinking. Parses the submission if that is still to do; returns false if it is
 * refused or foreign, and there is nothing to plan. */
bool think_parse(const session_t *session, task_t *task);
/* Each replaces task->planned, and returns false if that holds questions or a refusal. */
bool think_plan(const session_t *session, task_t *task, submission_t *submission,
                plan_request_t request);
/* `prepared` is NULL unless it is being renewed. */
bool think_plan_to_prepare(const session_t *session, task_t *task, const prepared_t *prepared);
/* To run a prepared MERGE for this EXECUTE, which is in task->submission. */
bool think_plan_execute(const session_t *session, task_t *task, const prepared_t *callee,
                        const statement_t *execute);
void think_refuse(task_t *task, const sql_error_t *refusal);
/* Looks for the submission among the recent, and if it is there sets task->repeat and task->use. */
bool think_of_repeat(session_t *session, task_t *task, bool can_retry);

static inline bool task_is_retry_sure(const task_t *task) {
  return task->tries == TRIES_SURELY_MORE && task->submission->script.statements.count == 1;
}

static inline bool task_has_questions(const task_t *task) {
  return task->planned && task->planned->plan.questions.count > 0;
}

/* ask.c. Each assumes that there are questions. */
const question_t *ask_find_lock(const task_t *task);
/* Whether they may be asked in a transaction of their own. */
bool ask_may_be_apart(const session_t *session, const task_t *task);
/* `held` is the digest of a lock that has been taken already, or 0. The caller ends the questions
 * with a Sync or a Flush. */
void ask_questions(session_t *session, task_t *task, uint64_t held);
/* Sends only the lock, and returns its digest. */
uint64_t ask_for_lock(session_t *session, task_t *task);
/* Returns true if it has sent something. */
bool ask_to_begin_again(session_t *session, task_t *task);
void ask_take_answer(session_t *session, const handling_t *handling);

/* renew.c. Whether a prepared statement's plan must be made again before it runs. */
bool renew_is_due(const session_t *session, const prepared_t *prepared, uint64_t epoch,
                  bool is_retry_sure);
/* Gives it task->planned. Returns true if that is other SQL than the server has. */
bool renew_adopt_plan(const session_t *session, task_t *task, prepared_t *prepared);
/* Replaces it on the server. The caller waits for the outcome. */
void renew_on_server(session_t *session, task_t *task, prepared_t *prepared, span_t name);
/* Has the server say what the statement's parameters and result columns are. */
void renew_learn_types(session_t *session, span_t name, prepared_t *prepared);
/* Lays a statement of the submission over the name. Returns the change, or NULL if memory is short.
 */
prepared_t *renew_register(session_t *session, span_t name, submission_t *submission,
                           const statement_t *statement, planned_t *planned);

/* runner.c. Whether the plan is for the runner, and cannot just stand in the MERGE's place. */
bool runner_is_needed(const task_t *task);
/* For a task's first MERGE, and for each that follows something that it has sent. */
void runner_reset(const session_t *session, runner_t *runner);
/* Replies have come, and are about to be read. */
void runner_watch_clock(const session_t *session, runner_t *runner);
/* Set task->runner's `portal` and `commits` first. Any block that the steps need has been begun. */
void runner_start(session_t *session, task_t *task);
void runner_resume(session_t *session, task_t *task);
/* After a failure. Returns true if it has sent steps that must run all the same. */
bool runner_clean_up(session_t *session, task_t *task);
/* Follows the questions of a plan that will have several steps. */
void runner_ask_for_timeout(session_t *session, task_t *task);
void runner_take_timeout(runner_t *runner, span_t setting);

/* query.c */
extern const task_kind_t query_task;

/* chunk.c. Adds to task->query.chunk all that it can, and says in task->query.move what comes then.
 */
void chunk_compose(session_t *session, task_t *task);
void chunk_free(session_t *session, chunk_t *chunk);

/* parse.c */
extern const task_kind_t parse_task;

#endif
