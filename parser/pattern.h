/* Drivers that have no parameters send the same MERGE again and again, with other literals in its
 * source. A pattern is such a statement with holes where those stand. A text that matches it has
 * the same tokens everywhere else, and so need not be parsed. */
#ifndef PARSER_PATTERN_H
#define PARSER_PATTERN_H

#include "parser/script.h"

/* The type that the server gives a literal. */
typedef enum { HOLE_UNTYPED, HOLE_BOOL, HOLE_INT4, HOLE_INT8, HOLE_NUMERIC } hole_type_t;

/* A parameter of its type would mean there just what the literal does. */
typedef struct {
  size_t start, end; /* in the text */
  hole_type_t type;
  bool is_cast;
} hole_t;

typedef VECTOR(hole_t) holes_t;

typedef struct {
  const script_t *model;
  holes_t holes; /* in order; may be none */
} pattern_t;

/* Assumes that the script is one MERGE, which is no part of another statement. */
pattern_t pattern_of(const script_t *model, pool_t *pool);

/* With a pool, it also lists the text's own literals in `found`. */
bool pattern_match(const pattern_t *pattern, const lexical_rules_t *rules, span_t text,
                   pool_t *pool, holes_t *found);

/* Whether the token is all that a cast takes: x::type or CAST(x AS type). */
bool token_is_cast(const tokens_t *tokens, uint32_t at);

/* Whether a type's name may start at the token: after :: or a CAST's AS, or before a string. */
bool token_may_start_type(const tokens_t *tokens, uint32_t at);

#endif
