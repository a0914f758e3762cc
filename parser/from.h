/* The tables, subqueries and functions of a FROM list, and the names by which they are known. */
#ifndef PARSER_FROM_H
#define PARSER_FROM_H

#include "parser/token.h"

typedef enum { RELATION_TABLE, RELATION_QUERY, RELATION_FUNCTION, RELATION_JOIN } relation_kind_t;

typedef struct {
  relation_kind_t kind;
  range_t body;  /* a table's dotted name; otherwise all of it up to the alias */
  span_t name;   /* its alias, or else its own name; empty for a subquery without an alias */
  span_t schema; /* empty unless it is known by its own name and a schema was written */
  uint32_t name_token;
  bool has_alias, is_lateral;
} relation_t;

typedef VECTOR(relation_t) relations_t;

/* Lists what can be named from outside: a join is taken apart unless it has an alias. What it does
 * not understand it passes over, for the server to judge. */
relations_t from_relations(const tokens_t *tokens, pool_t *pool, range_t list);

/* The FROM list of one SELECT, without the keyword; empty if it has none. */
range_t from_list(const tokens_t *tokens, range_t select);

/* The end of the dotted name that starts at `at`; `at` itself if none does. */
uint32_t dotted_name_end(const tokens_t *tokens, uint32_t at);

#endif
