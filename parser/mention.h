/* Where the expressions of a MERGE name its source, its target, or perhaps a column of either. */
#ifndef PARSER_MENTION_H
#define PARSER_MENTION_H

#include "parser/merge.h"

/* Beside an index into merge_t.sources. */
enum { RELATION_OF_TARGET = MAX_SOURCE_RELATIONS, RELATION_UNKNOWN };

typedef enum {
  MENTION_COLUMN,  /* s.x */
  MENTION_BARE,    /* x: a column or a whole row; in a subquery, perhaps of the subquery's tables */
  MENTION_ROW,     /* s.* as one value */
  MENTION_COLUMNS, /* s.* in a list, or RETURNING's bare star */
} mention_kind_t;

typedef struct {
  mention_kind_t kind;
  range_t range;
  int relation;  /* unknown if it is bare */
  span_t column; /* empty for a star */
  bool is_in_subquery;
  bool is_in_output;  /* anywhere in an item of a select list */
  bool has_path;      /* the range goes on into the column's value, as Redshift's s.x.a[0] does */
  uint32_t label_end; /* if it gives an output column its name, where that item ends; or 0 */
} mention_t;

typedef VECTOR(mention_t) mentions_t;

typedef enum {
  PLACE_VALUE,
  PLACE_ROW,    /* a member of a row: a star stands for several values */
  PLACE_OUTPUT, /* an item of a select list: so it does, and they have names */
} place_t;

/* Adds the mentions in one expression, in order. A qualifier that a subquery declares for itself is
 * not one. */
void mentions_find(mentions_t *found, const tokens_t *tokens, pool_t *pool, const merge_t *merge,
                   range_t expression, place_t place);

#endif
