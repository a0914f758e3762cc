/* Compares an expression as someone wrote it with one as the server prints it. */
#ifndef PARSER_SPELLING_H
#define PARSER_SPELLING_H

#include "parser/token.h"

typedef enum {
  SPELT_OTHERWISE, /* though they may still mean the same */
  SPELT_REGROUPED, /* they differ in parentheses that matter */
  SPELT_ALIKE,     /* but for qualifiers, idle parentheses, and :: casts on one side only */
} likeness_t;

/* The left one is the server's. */
likeness_t spelling_compare(attempt_t *attempt, const tokens_t *left, range_t in_left,
                            const tokens_t *right, range_t in_right);

#endif
