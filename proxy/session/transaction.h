/* What is known of the server's transaction. The server states its status only in a ReadyForQuery;
 * between two of those it is inferred, from command tags and from the SQL that is on its way. */
#ifndef PROXY_SESSION_TRANSACTION_H
#define PROXY_SESSION_TRANSACTION_H

#include <stdint.h>

#include "parser/skim.h"

/* What the client's statements have done since the latest ReadyForQuery. */
typedef enum : uint8_t {
  SINCE_NOTHING,
  SINCE_RUN, /* but no block has begun or ended */
  SINCE_BEGUN,
  SINCE_ENDED,
  SINCE_ENDED_AND_RUN, /* so an implicit transaction may be open, which a Sync would commit */
} since_t;

typedef enum : uint8_t {
  BLOCK_NONE,
  BLOCK_CLIENTS,
  BLOCK_OWN, /* the proxy's, in place of an implicit transaction */
} block_t;

/* Whether a statement does nothing but begin or end a block. */
typedef enum { CONTROL_NONE, CONTROL_BEGINS, CONTROL_ENDS } control_t;

/* A named statement that begins or ends a block. pgjdbc prepares those like any other. */
typedef struct {
  uint64_t name : 63; /* most of its digest */
  bool begins : 1;
} named_control_t;

typedef struct {
  char status; /* of the latest ReadyForQuery */
  since_t since;
  bool owns_block;    /* the server has taken the proxy's BEGIN, and nothing has ended that block */
  block_t next_block; /* in which the next statement will run, going by what has been sent */
  bool is_empty;      /* nothing but the client's BEGIN has run */
  bool has_had_begin; /* of the client's, since that ReadyForQuery */
  size_t stage_count; /* how many of its MERGEs have used a stage */

  /* What the client has ever sent: */
  bool has_false_ends; /* a Parse of ROLLBACK TO or AND CHAIN, whose tags are those of an end */
  bool has_read_only;  /* a BEGIN that a plain one could not stand for */
  uint8_t control_count;
  named_control_t controls[4];
} transaction_t;

/* A Query or a Parse passes, whose first word is `word`. `name` is the Parse's. */
control_t transaction_see_sql(transaction_t *transaction, const lexical_rules_t *rules, char type,
                              span_t name, span_t word, span_t text);
/* A Bind of this statement passes. */
control_t transaction_see_bind(transaction_t *transaction, span_t name);
/* A statement of the client's has ended. */
void transaction_see_tag(transaction_t *transaction, span_t tag);
/* A MERGE has, or a statement without a tag. */
void transaction_see_run(transaction_t *transaction);
/* `is_last` if nothing more has been sent to the server. */
void transaction_see_ready(transaction_t *transaction, char status, bool is_last);

/* Whether `status` still holds. */
bool transaction_has_status(const transaction_t *transaction);
/* For when the server owes nothing. After a false end it is wrong. */
block_t transaction_block(const transaction_t *transaction);

#endif
