/* The facts about tables that a connection remembers, and when a MERGE may go by them.
 *
 * Any of them may be out of date, and a plan then fails before it has done anything. That is put up
 * with in the client's transaction block, and mended by retry.h at the start of a transaction.
 * Anywhere else the facts are read afresh, in the MERGE's own transaction. */
#ifndef PROXY_SESSION_FACTS_H
#define PROXY_SESSION_FACTS_H

#include "proxy/session/recent.h"

enum { MOST_REMEMBERED = 32 }; /* answers */

/* Whether the client's own statements may have altered a table, or what a name or a text means. */
typedef enum {
  ALTERED_NOTHING,
  ALTERING,               /* such a statement is on its way */
  ALTERED_IN_TRANSACTION, /* one has run, and a rollback would undo it */
} alteration_t;

typedef struct {
  catalog_cache_t answers;
  recent_t *recent;
  uint64_t epoch; /* grows whenever they are forgotten, and is never 0 */
  alteration_t alteration;
  /* These hold until the transaction ends or a statement runs that is no MERGE, since any can call
   * set_config. */
  bool are_fresh;        /* all were read in this transaction */
  uint64_t proven_merge; /* the digest of the MERGE that began it, and so has checked its facts */
} facts_t;

static inline bool facts_are_known(const facts_t *facts) {
  return buf_len(&facts->answers.list) > 0;
}

/* Returns false if memory is short. */
bool facts_remember(facts_t *facts, answer_t *answer);
void facts_forget(facts_t *facts);
/* Forgets, for a transaction that is to read its facts itself. */
void facts_refresh(facts_t *facts);
/* Does so unless the MERGE in hand can do with remembered ones. */
void facts_prepare_for(session_t *session, const submission_t *submission);

/* The transaction ends, or a statement is sent that is no MERGE. */
void facts_lose_proof(facts_t *facts);
/* A statement is sent that may alter them. */
void facts_expect_alteration(facts_t *facts);

/* A statement of the client's has ended with this first word of its tag. */
void facts_see_tag(facts_t *facts, const profile_t *server, span_t verb);
/* The server is outside any transaction. */
void facts_see_idle(facts_t *facts, bool owes_replies);
/* The server owes nothing. */
void facts_see_quiet(facts_t *facts);

/* Whether the error may mean that a table is not what it was taken to be. `is_running` is false if
 * it answers a Parse or a Bind. */
bool facts_are_doubted_by(span_t error, bool is_running);

#endif
