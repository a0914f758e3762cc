/* The replies that the server owes, in order, and what is to be done with each. */
#ifndef PROXY_SESSION_EXPECT_H
#define PROXY_SESSION_EXPECT_H

#include "proxy/session/registry.h"

typedef enum {
  EXPECT_NOTHING,  /* left by a Sync that the server ignores */
  EXPECT_COPY_END, /* no reply either: marks where the client ended a COPY */
  EXPECT_PARSE,
  EXPECT_BIND,
  EXPECT_CLOSE,
  EXPECT_DESCRIBE,
  EXPECT_EXECUTE,
  EXPECT_RESULT, /* of one statement of a Query that the proxy put together */
  EXPECT_QUERY_END,
  EXPECT_SYNC,
} expected_t;

static inline bool expected_is_ready(expected_t kind) {
  return kind == EXPECT_QUERY_END || kind == EXPECT_SYNC;
}

/* On whose behalf a message was sent, and so how much the client hears of it. */
typedef enum {
  FOR_CLIENT,       /* as much as `reply` says */
  FOR_PROXY,        /* only an error, and notices unless `reply` is quiet */
  FOR_SYNTAX_CHECK, /* only a syntax error */
  FOR_TIDINESS,     /* nothing */
} behalf_t;

/* What becomes of the session's state once the message has succeeded. */
typedef enum {
  EFFECT_NONE,
  EFFECT_UNDOABLE,      /* none, and a failure undoes the statement wholly: it may run twice */
  EFFECT_AWAITS_COUNTS, /* its end is kept back, for the counts query that ends the MERGE */
  EFFECT_ENDS_MERGE,
  EFFECT_BEGINS_BLOCK, /* the proxy's own */
  EFFECT_ENDS_BLOCK,
  EFFECT_ENDS_BLOCK_AND_MERGE,
  EFFECT_ANSWERS,          /* `answer` is the task's */
  EFFECT_ANSWERS_LASTING,  /* and is remembered too */
  EFFECT_SHOWS_TIMEOUT,    /* its row is the statement_timeout */
  EFFECT_SERVES_GROUP,     /* its rows are a group's to read */
  EFFECT_APPROVES_KEEPING, /* it is the keep_test of `kept` */
  EFFECT_KEEPS,            /* it prepares that */
} effect_t;

/* Which MERGE a message is for. */
typedef struct {
  const char *plan; /* as in its report; NULL if there is no MERGE */
  const char *step;
  span_t target;
  uint64_t started;
  bool counts_on_retry; /* as in its plan */
  bool wants_notice;    /* it has the report hint */
  bool is_upsert;
  bool is_kept;
  size_t group_size; /* as in its report */
} merge_label_t;

/* What to do with the replies to one message. It holds a reference to all that it points to. */
typedef struct handling handling_t;
struct handling {
  behalf_t behalf;
  reply_t reply;
  effect_t effect;
  verb_t verb;
  raised_t guards;
  merge_label_t merge;
  planned_t *planned;         /* owns `sql`, `refusal` and the label's target */
  const sql_t *sql;           /* NULL if the server was sent the client's own text */
  const sql_error_t *refusal; /* what the server's error is to be replaced with */
  const sql_error_t *warning; /* for the client, once the statement has run */

  planned_t *kept;
  answer_t *answer;   /* to fill, if it is a question */
  prepared_t *change; /* to settle */
  portal_t *portal_change;
  prepared_t *subject; /* whose digest is confirmed, or whose parameters are described */
  uint64_t digest;
  portal_t *limited; /* that keeps the rows past its Execute's limit */
  handling_t *next;  /* while it waits to be sent */
};

/* Takes NULL, which relays whatever comes. */
static inline bool handling_is_clients(const handling_t *handling) {
  return !handling || handling->behalf == FOR_CLIENT;
}

static inline bool handling_ends_merge(const handling_t *handling) {
  return handling &&
         (handling->effect == EFFECT_ENDS_MERGE || handling->effect == EFFECT_ENDS_BLOCK_AND_MERGE);
}

typedef struct {
  expected_t kind;
  uint32_t batch;       /* the low bits of its number */
  handling_t *handling; /* may be NULL */
} expectation_t;

/* A ring. Zeroed, it is empty. */
typedef struct {
  expectation_t *items;
  uint32_t first, count, capacity;
  uint32_t ready_count; /* how many end in a ReadyForQuery */
  uint64_t popped;      /* how many it has had before these, which numbers them all */
} expectations_t;

/* Copies a handling that holds no references yet, and takes them. Returns NULL if memory is short.
 */
handling_t *handling_new(const handling_t *model);
/* Gives up what it took over: its answer, and its changes, which stand if `has_happened`. */
void handling_settle(const handling_t *handling, registry_t *registry, bool has_happened);
/* Settles it first. */
void handling_free(handling_t *handling, registry_t *registry, bool has_happened);

/* Returns false if memory is short; the handling is then still the caller's. */
bool expect_push(expectations_t *queue, expected_t kind, uint64_t batch, handling_t *handling);

static inline const expectation_t *expect_head(const expectations_t *queue) {
  static const expectation_t none = {EXPECT_NOTHING, 0, nullptr};
  return queue->count > 0 ? &queue->items[queue->first] : &none;
}

/* The number that the next one pushed will have. */
static inline uint64_t expect_next_number(const expectations_t *queue) {
  return queue->popped + queue->count;
}

/* Assumes that there is one. */
const expectation_t *expect_last(const expectations_t *queue);

/* Drops the head, and any markers behind it. */
void expect_pop(expectations_t *queue, registry_t *registry, bool has_happened);

/* The server has begun a COPY IN, during which it ignores Syncs. Returns whether the client has yet
 * to end it. */
bool expect_enter_copy(expectations_t *queue);

void expect_free(expectations_t *queue, registry_t *registry);

#endif
