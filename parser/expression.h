/* What the planner asks about an expression. The answers come from tokens, not from a tree, so they
 * hold for every server's syntax; each errs on the side that its comment names. */
#ifndef PARSER_EXPRESSION_H
#define PARSER_EXPRESSION_H

#include "parser/token.h"

/* Whether a subquery opens with the bracket at `at`. */
bool expression_opens_query(const tokens_t *tokens, uint32_t at);

/* Whether the token at `at` is the last of a value, so that an operator or a label may follow. */
bool expression_ends_operand(const tokens_t *tokens, uint32_t at);

/* As RANGE_FIND, passing over CASE ... END as well as brackets. */
#define EXPRESSION_FIND(tokens, range, ...)                                                        \
  expression_find(tokens, range, (const char *const[]){__VA_ARGS__, 0})
uint32_t expression_find(const tokens_t *tokens, range_t range, const char *const *spellings);

/* Without the parentheses around all of it, unless they are a subquery's or a row's. */
range_t expression_unwrap(const tokens_t *tokens, range_t range);

/* Whether it is a quoted literal, NULL or a parameter: a value that is typed by where it stands. */
bool expression_is_untyped(const tokens_t *tokens, range_t range);

/* Whether it is `x.*` or `(x).*`, which in a list stands for several values. */
bool expression_is_star(const tokens_t *tokens, range_t range);

bool expression_has_query(const tokens_t *tokens, range_t range);

/* Whether the token names a function that is called, other than a built-in one that depends on its
 * arguments alone. Errs towards yes. */
bool expression_calls_at(const tokens_t *tokens, uint32_t at);

bool expression_has_call(const tokens_t *tokens, range_t range);

/* Whether it has no subquery and no such call, so that it may be evaluated twice. */
bool expression_is_repeatable(const tokens_t *tokens, range_t range);

/* Whether it only compares columns and constants, so that it raises no error on any row. Errs
 * towards no. */
bool expression_cannot_fail(const tokens_t *tokens, range_t range);

/* Of an item of a select list, the expression without its label. */
range_t expression_without_label(const tokens_t *tokens, range_t item);

/* The terms that must all be true for it to be true. */
ranges_t expression_terms(const tokens_t *tokens, pool_t *pool, range_t range);

/* Whether it is `left = right` and nothing more. Errs towards no. */
bool expression_is_equality(const tokens_t *tokens, range_t range, range_t *left, range_t *right);

#endif
