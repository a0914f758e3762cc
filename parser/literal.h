/* The values of string literals. */
#ifndef PARSER_LITERAL_H
#define PARSER_LITERAL_H

#include "base/pool.h"
#include "parser/skim.h"

/* The opening $tag$ of a literal; empty if it is in plain quotes. */
span_t literal_tag(span_t literal);

/* Takes a whole, terminated LEXEME_STRING. The value of one in dollar quotes is a part of it.
 * Returns false for U&'', B'' and X'', and for an escape whose meaning depends on the encoding. */
bool literal_read(pool_t *pool, const lexical_rules_t *rules, span_t literal, span_t *value);

/* Whether it has a word such as "now", by which a time depends on when it is read. */
bool literal_may_mean_present(span_t value);

#endif
