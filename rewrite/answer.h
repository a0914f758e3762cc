/* What the server has answered to the planner's questions. Planning does no I/O: it looks its
 * questions up here, and stops to list those that are missing. */
#ifndef REWRITE_ANSWER_H
#define REWRITE_ANSWER_H

#include "base/buf.h"
#include "rewrite/sql.h"

typedef enum {
  ASK_ROWS,    /* run it; the answer is its cells, row after row */
  ASK_COLUMNS, /* only describe it; the answer is the names of its columns */
  ASK_LOCK,    /* run it in the MERGE's transaction; the answer is empty */
} question_kind_t;

typedef struct {
  question_kind_t kind;
  sql_t sql;
  bool is_lasting;  /* the answer may serve later statements, until something may have changed it */
  bool is_harmless; /* it cannot fail, so it may be asked before earlier statements have run */
} question_t;

/* Shared between lists on one thread, and unchanged once it is in one. */
typedef struct answer answer_t;

/* Returns NULL if memory is short. */
answer_t *answer_new(const question_t *question);
/* NULL is added as the empty string. */
void answer_add_cell(answer_t *answer, span_t cell);
void answer_release(answer_t *answer);

/* Zeroed, it is empty. */
typedef struct {
  buf_t list; /* of answer_t pointers, oldest first */
} answers_t;

/* Takes a reference. Returns false if memory ran short, now or while the answer was filled. */
bool answers_add(answers_t *answers, answer_t *answer);
bool answers_add_all(answers_t *answers, const answers_t *more);
/* Drops the oldest until `count` are left. */
void answers_trim(answers_t *answers, size_t count);

typedef VECTOR(span_t) cells_t;

/* The cells live as long as the answer stays in the list. */
bool answers_find(const answers_t *answers, span_t question, pool_t *pool, cells_t *cells);

#endif
