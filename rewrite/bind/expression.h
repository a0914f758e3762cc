/* One expression of a MERGE, with each name resolved as far as the text tells, and with what a plan
 * must know before it moves or repeats it. */
#ifndef REWRITE_BIND_EXPRESSION_H
#define REWRITE_BIND_EXPRESSION_H

#include "rewrite/bind/reference.h"
#include "rewrite/catalog/cache.h"

typedef struct expression expression_t;
typedef VECTOR(const expression_t *) expressions_t;

/* One of the tests that the server makes of a condition. It stops at the first that is not true. */
typedef struct {
  const node_t *tree;
  const expression_t *test;
  bool is_negated;
  bool is_factor; /* every arm of the OR that follows has it, and so evaluates it again */
} conjunct_t;

typedef VECTOR(conjunct_t) conjuncts_t;

struct expression {
  phrase_t text;
  references_t references;
  cells_t calls; /* its functions and operators by name, other than comparisons; some twice */
  unsigned comparisons; /* those that it may make: see catalog/comparison.h */

  /* Each of these counts what is inside subqueries, and errs towards yes. */
  bool has_query;
  bool is_opaque;           /* some of it has no tree, so its references are guesses */
  bool can_fail;            /* it does more than compare and choose among columns and constants */
  bool has_unfamiliar_call; /* which could be an aggregate, give a set, or read a table */
  bool reads_clock;         /* it differs from one statement to the next */
  bool skips_locked;        /* so its rows depend on what others hold at that moment */
  bool has_order;           /* ORDER BY, VALUES or unnest */
  bool has_failing_output;  /* some select list in it can fail */
  bool has_choice;          /* CASE, COALESCE, AND or OR, which may pass an operand by */
  bool has_parameter;
  bool has_variable; /* of a routine; the server must check that no column has its name */
  bool has_row, has_distinct_test, has_values, has_with;
  const node_t *window_call, *merge_action; /* the first, if any; a window outside all subqueries */

  /* A condition: those that must all be true, perhaps only itself. Otherwise none. */
  expressions_t terms;
  conjuncts_t conjuncts;            /* the same, once NOT is moved inwards and OR is factored */
  const expression_t *left, *right; /* a term that is `left = right` */
  bool is_null_safe;                /* it is `left IS NOT DISTINCT FROM right` instead */
};

/* With a scope that has no source, it has no references. */
const expression_t *bind_expression(const scope_t *scope, phrase_t text, place_t place);

/* Also fills `terms`, their sides, and `conjuncts`. */
const expression_t *bind_condition(const scope_t *scope, phrase_t text);

/* Of its shape. These take NULL, and say no. */
bool expression_is_untyped(const expression_t *expression); /* see node_is_untyped */
bool expression_is_row(const expression_t *expression);     /* ROW(...) or (a, b) */
bool expression_is_star(const expression_t *expression);    /* x.* or (x).* */
bool expression_is_subquery(const expression_t *expression);
bool expression_has_bare_name(const expression_t *expression);

/* The reference that makes up all of it, or NULL. */
const reference_t *expression_lone_reference(const expression_t *expression);

/* The token of the parameter that makes up all of it, or NO_TOKEN. */
uint32_t expression_lone_parameter(const expression_t *expression);

#endif
