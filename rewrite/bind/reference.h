/* Column references: where an expression names the MERGE's source or its target, or perhaps a
 * column of either. A name that a subquery declares for itself is not one. */
#ifndef REWRITE_BIND_REFERENCE_H
#define REWRITE_BIND_REFERENCE_H

#include "parser/merge.h"
#include "rewrite/sql/code.h"

/* Beside an index into the source's relations. OLD and NEW are the target's row in RETURNING. */
enum {
  RELATION_TARGET = MAX_SOURCE_RELATIONS,
  RELATION_OLD,
  RELATION_NEW,
  RELATION_UNKNOWN,
};

static inline bool relation_is_source(int relation) {
  return relation < RELATION_TARGET;
}

/* The target, by any of its three names. */
static inline bool relation_is_target(int relation) {
  return relation >= RELATION_TARGET && relation != RELATION_UNKNOWN;
}

typedef struct {
  span_t name;   /* its alias, or else its own name; empty if it has none, or is not in scope */
  span_t schema; /* empty unless it goes by its own name and a schema was written */
  range_t token; /* of `name`; may be empty */
  bool has_alias;
  const node_t *tree; /* for a relation of the source */
} relation_t;

typedef struct {
  const tokens_t *tokens;
  pool_t *pool;
  const relation_t *sources;
  size_t source_count;
  const routine_variables_t *variables; /* may be NULL */
  relation_t targets[RELATION_UNKNOWN - RELATION_TARGET];
} scope_t;

static inline const relation_t *scope_relation(const scope_t *scope, int relation) {
  return relation_is_source(relation) ? &scope->sources[relation]
                                      : &scope->targets[relation - RELATION_TARGET];
}

/* The relation that goes by this name, or RELATION_UNKNOWN. */
int scope_find(const scope_t *scope, span_t name);

typedef enum {
  REFERENCE_COLUMN, /* s.x */
  /* x: a column or a whole row, which only facts can tell; in a subquery, perhaps its own. */
  REFERENCE_BARE,
  REFERENCE_ROW,  /* s.* as one value */
  REFERENCE_STAR, /* s.* in a list, or RETURNING's bare star */
} reference_kind_t;

typedef struct {
  reference_kind_t kind;
  range_t range;
  int relation;  /* unknown if it is bare */
  span_t column; /* empty for a star */
  bool is_in_subquery;
  bool is_shadowed;   /* it is bare, and a subquery has taken that name from a relation of ours */
  bool is_guess;      /* it was found among opaque tokens, and may be something else */
  bool names_schema;  /* as in public.t.x */
  bool has_path;      /* the range goes on into the column's value, as Redshift's s.x.a[0] does */
  bool names_output;  /* an output column is called after it */
  uint32_t label_end; /* if it is all of that output but for a cast, where that ends; or 0 */
} reference_t;

typedef VECTOR(reference_t) references_t;

/* Outside any subquery. `oid` does not count: it is as often an ordinary column. */
bool reference_is_bare_system_column(const reference_t *reference);

typedef enum {
  PLACE_VALUE,
  PLACE_ROW, /* a member of a row: a star stands for several values */
} place_t;

/* The references in a tree, in the order of the text. */
references_t references_find(const scope_t *scope, phrase_t text, place_t place);

#endif
