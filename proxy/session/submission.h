/* The SQL that a client has submitted in a Query or a Parse, and the plans made for it. Both are
 * shared by count, since replies that are yet to come and statements that stay prepared refer to
 * them. */
#ifndef PROXY_SESSION_SUBMISSION_H
#define PROXY_SESSION_SUBMISSION_H

#include "proxy/session/stream.h"
#include "rewrite/rewrite.h"

/* The fields of a Query or a Parse. If the message was seen only in part, so is the text. */
typedef struct {
  span_t name, text;
  span_t parameter_types; /* four bytes each */
} sql_fields_t;

/* Returns false if the message is malformed, which is for the server to say. */
bool submission_read_fields(const message_t *message, sql_fields_t *fields);

/* Tells submissions apart that could get different plans. */
uint64_t submission_digest(const sql_fields_t *fields);

/* One thing's part of all that a session holds. */
typedef struct {
  size_t *total;
  size_t bytes;
} weight_t;

static inline void weight_set(weight_t *weight, size_t bytes) {
  *weight->total += bytes - weight->bytes;
  weight->bytes = bytes;
}

typedef struct {
  size_t references;
  weight_t weight;
  uint64_t digest; /* 0 if it is too long to be worth one */
  buf_t message;   /* as it came */
  sql_fields_t fields;
  script_t script; /* parsed later */
} submission_t;

/* How far a plan has come that the server is to keep: see kept.h. */
typedef enum { KEEPING_UNAPPROVED, KEEPING_APPROVED, KEEPING_SENT, KEEPING_HELD } keeping_t;

typedef struct {
  size_t references;
  weight_t weight;
  submission_t *submission;
  plan_t plan;
  span_t
      executed; /* if it is for an EXECUTE: the statement's name, which EXECUTED_STEP stands for */
  bool has_failed; /* in a way that casts doubt on its facts */

  /* If the server is to keep it: */
  keeping_t keeping;
  uint32_t last_run; /* by the streak's count */
  uint64_t sent_in_batch;
} planned_t;

/* These return NULL if memory is short, or the message is large and the budget spent. Each adds its
 * weight to `total` while it lives. Releasing NULL does nothing. */
submission_t *submission_new(const message_t *message, lexical_rules_t rules, size_t *total);
submission_t *submission_share(submission_t *submission);
void submission_release(submission_t *submission);

planned_t *planned_new(submission_t *submission);
planned_t *planned_share(planned_t *planned);
void planned_release(planned_t *planned);

/* To be called once its pool, or that of its submission, has grown. */
void planned_weigh(planned_t *planned);

/* A smaller one takes a millisecond or two to plan, and that is done on the loop. */
static inline bool submission_is_large(const submission_t *submission) {
  return submission->fields.text.len > (size_t)32 * 1024;
}

/* The first statement. Assumes that there is one. */
static inline const statement_t *submission_statement(const submission_t *submission) {
  return &submission->script.statements.items[0];
}

static inline bool planned_is_kept(const planned_t *planned) {
  return planned->plan.keep_test.len > 0;
}

/* Assumes that it has steps. */
static inline const step_t *planned_first_step(const planned_t *planned) {
  return &planned->plan.steps.items[0];
}

/* Whether the rewriter has a say in the statement. */
static inline bool statement_is_planned(const statement_t *statement) {
  return statement->kind == STATEMENT_MERGE || statement->kind == STATEMENT_ROUTINE ||
         statement->kind == STATEMENT_VERSION;
}

static inline bool statement_prepares_merge(const statement_t *statement) {
  return statement->kind == STATEMENT_MERGE && statement->outline->wrapper == WRAPPER_PREPARE;
}

/* Whether it is CREATE TABLE AS EXECUTE of a write. The server would take the SELECT that stands
 * for that. */
static inline bool statement_fills_table_from_write(const statement_t *execute,
                                                    const statement_t *callee) {
  return execute->fills_table && callee->outline &&
         (callee->outline->merge || callee->outline->upsert);
}

/* Whether statement->prepared is a name that may stand for a MERGE. */
static inline bool statement_names_prepared(const statement_t *statement) {
  return statement->kind == STATEMENT_PREPARE || statement->kind == STATEMENT_EXECUTE ||
         statement->kind == STATEMENT_DEALLOCATE;
}

static inline bool reply_shows_rows(reply_t reply) {
  return reply == REPLY_RELAY || reply == REPLY_RETURNING || reply == REPLY_SHOW;
}

#endif
