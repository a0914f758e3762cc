/* What the rewriter is asked, and what it gives: the SQL that does a statement's work on this
 * server, and how to read the replies. rewrite.h makes one. */
#ifndef REWRITE_PLAN_H
#define REWRITE_PLAN_H

#include "parser/script.h"
#include "rewrite/catalog/cache.h"
#include "rewrite/catalog/gains.h"
#include "rewrite/options.h"
#include "rewrite/profile.h"
#include "rewrite/sql/raised.h"

typedef enum {
  PURPOSE_RUN,
  /* For a Parse or a PREPARE. Gives one step: the plan itself if that is one statement, and
   * otherwise a stand-in that has the same parameters and is never run. */
  PURPOSE_PREPARE,
  PURPOSE_SHOW,  /* to be read, not run: takes no lock, and lists BEGIN and the lock as steps */
  PURPOSE_GROUP, /* how to run many executions at once: see batch/batch.h */
  /* To be stored in a routine, and run later by anyone, with no session to help. It asks nothing
   * that could fail, goes by the most cautious facts that it can, and has its lock as a step. */
  PURPOSE_ROUTINE,
} purpose_t;

/* The names of each key's columns. */
typedef VECTOR(cells_t) key_names_t;

typedef struct {
  const profile_t *server;
  const rewrite_options_t *options;
  const statement_t *statement;   /* a MERGE, a routine, or one that may ask for the version */
  const catalog_cache_t *answers; /* NULL if there is no server to ask: a plain table is assumed */
  purpose_t purpose;
  span_t parameter_types; /* as in a Parse: four bytes each, zero for one left to the server */
  bool is_for_one_use;    /* an unnamed statement, whose parameters are typed again when it runs */
  bool is_to_be_kept;     /* prepared, for a client that sends it afresh: see postgres/keeping.h */
  bool is_executed;       /* by SQL's EXECUTE, with these in parentheses or empty: */
  span_t arguments;
  bool wants_asides;          /* for PURPOSE_SHOW: see plan_t */
  bool is_last_try;           /* it cannot be run again if its facts prove to be out of date */
  bool can_retry;             /* if this run fails, it is planned and run again without this */
  bool is_alone;              /* it has its transaction to itself */
  bool is_in_block;           /* it runs between BEGIN and COMMIT, the client's or the proxy's */
  bool has_open_block;        /* so SAVEPOINT is legal; its lock may have been sent before BEGIN */
  size_t earlier_stage_count; /* how many plans of this transaction have used one */
  cells_t variables;          /* for PURPOSE_ROUTINE: those in scope, as they are written */
  gains_t gains;
  bool settles_variables; /* a bare name among them is no column */
  /* The keys that an upsert goes by, on a server that does not enforce them. */
  key_names_t upsert_keys;
} plan_request_t;

typedef enum {
  PLAN_AS_IS, /* one step: the client's own text */
  PLAN_POSTGRES,
  PLAN_WAREHOUSE,
  PLAN_APPEND_ONLY,
  PLAN_ANSWER,  /* one step that answers a question: the version, or the explain hint */
  PLAN_ROUTINE, /* one step: the routine with another body */
} plan_kind_t;

typedef enum {
  REPLY_RELAY,     /* the client's to see */
  REPLY_RETURNING, /* so are its rows; its tag becomes MERGE's */
  REPLY_SHOW,      /* so are its rows; its tag becomes SHOW */
  REPLY_COUNT_ROW, /* each row adds its one cell to MERGE's count, or 1 if it has none */
  REPLY_COUNT_TAG, /* the number in its tag does */
  REPLY_HIDDEN,    /* only notices and errors are passed on */
  REPLY_QUIET,     /* only errors are */
} reply_t;

typedef enum { VERB_NONE, VERB_INSERT, VERB_UPDATE, VERB_DELETE } verb_t;

/* Of the steps that set and release STAGE_SAVEPOINT. PL/pgSQL takes neither, but a block with a
 * handler does the same. */
typedef enum { NESTING_NONE, NESTING_BEGINS, NESTING_ENDS } nesting_t;
#define NESTED_BLOCK_END "EXCEPTION WHEN OTHERS THEN RAISE;\nEND"

/* What a MERGE did is counted from the tags of steps that have a verb, and from any hidden row of
 * five cells: a count, and how many rows were inserted, updated, deleted and skipped. */
typedef struct {
  sql_t sql;
  reply_t reply;
  verb_t verb;
  nesting_t nesting;
  const char *name; /* a static word for the log; NULL for the first word of the SQL */
  raised_t guards;  /* see raised_recognise */
  bool takes_parameters;
  bool stands_alone;   /* the server takes it only in a transaction of its own */
  const char *summary; /* for a reader; may be NULL */
} step_t;

typedef struct {
  attempt_t attempt; /* owns everything; its error is the refusal, if there is one */
  plan_kind_t kind;
  questions_t questions;
  VECTOR(step_t) steps;
  bool needs_transaction; /* its steps must share one */
  bool uses_stage;
  bool has_savepoint;   /* STAGE_SAVEPOINT, between the making of its stages and their use */
  bool is_upsert;       /* it stands for INSERT ... ON CONFLICT, and so has INSERT's tag */
  bool counts_on_retry; /* it fails with RAISED_CONCURRENT_CHANGE where another plan would go on */
  bool pauses_jit;      /* see plans/postgres/jit.h */
  span_t counts_query;  /* if not empty, gives the counts when run right after the step */
  span_t keep_test;     /* if it may be kept: a query whose one row, the process id, says so too */
  reply_t executed_reply; /* if the step is a PREPARE: how to read the replies to its EXECUTE */
  bool is_stand_in;       /* see PURPOSE_PREPARE */
  bool starts_at_bind;    /* Greenplum may send that to its segments as soon as it is bound */
  /* It rests on no facts, or checks those that it rests on, so it may be run again later. */
  bool is_reusable;
  bool needs_server;   /* the refusal is for want of a server to ask */
  bool has_assumed;    /* for want of one, the target was taken for a plain table */
  span_t target;       /* as the client wrote it */
  span_t prefix;       /* of every name that it makes up, and of none of the client's */
  bool uses_memory;    /* it, or its refusal, was made from facts that may be out of date */
  sql_error_t warning; /* for the client, if it has a message */

  /* For SQL that is kept: a test that is true once the facts behind it no longer hold; or empty. It
   * belongs after the first `lock_count` steps. */
  sql_t outdated;
  size_t lock_count;

  /* If wanted: what else the proxy sends for such a statement, as lines of SQL comment. */
  span_t asides;

  const struct batch_plan *batch; /* for PURPOSE_GROUP */
} plan_t;

void plan_free(plan_t *plan);

/* For logs and metrics. */
const char *plan_name(plan_kind_t kind);

/* Steps that pass on EXECUTE's arguments prepare a statement of this name. A failure may leave it.
 */
#define EXECUTED_STEP GENERATED_PREFIX "executed"

#define READ_TIMEOUT_SQL "SELECT pg_catalog.current_setting('statement_timeout')"
#define STAGE_SAVEPOINT "mergeproxy_staged"

/* Whether a faulty MERGE should go to the server as it is: its MERGE may be newer than ours. */
bool plan_leaves_errors_to_server(const profile_t *server, const rewrite_options_t *options);

#endif
