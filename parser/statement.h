/* A statement that holds one MERGE or more: what stands around them, and the WITH list that they
 * share. */
#ifndef PARSER_STATEMENT_H
#define PARSER_STATEMENT_H

#include "parser/merge.h"

typedef struct {
  range_t all;
  range_t head; /* the name and any column list */
  span_t name;
  range_t body;
  merge_t *merge;  /* NULL unless the body is one */
  bool is_hoisted; /* it stood in the WITH of a later entry's MERGE */
} with_query_t;

typedef enum {
  WRAPPER_NONE,
  WRAPPER_EXPLAIN,
  WRAPPER_PREPARE,
  WRAPPER_OTHER, /* COPY (...) TO, CREATE TABLE AS */
} wrapper_t;

typedef struct {
  wrapper_t wrapper;
  range_t before, after;   /* the wrapper's own text */
  ranges_t prepared_types; /* PREPARE name (these) */
  bool is_recursive;
  VECTOR(with_query_t) with;
  range_t main;   /* what follows the WITH list */
  merge_t *merge; /* NULL unless that is one */
} outline_t;

/* Returns NULL if the words MERGE INTO turn out to start no MERGE, as in SELECT merge INTO x. */
outline_t *outline_parse(const tokens_t *tokens, attempt_t *attempt);

#endif
