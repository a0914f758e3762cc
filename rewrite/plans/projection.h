/* A plan reads the source once and evaluates the client's expressions later, over a copy of some of
 * its columns. The projection says which, and what each column reference becomes there.
 *
 * A column keeps its name where that is safe. Otherwise it is called as the client wrote it, in
 * quotes: s.qty becomes "s.qty". */
#ifndef REWRITE_PLANS_PROJECTION_H
#define REWRITE_PLANS_PROJECTION_H

#include "rewrite/plans/respell.h"

typedef struct {
  code_t name;     /* in the copy; quoted */
  span_t key;      /* tells it from the others of its set; a bare name is its own key */
  code_t origin;   /* its value where the source, or the target under %t, is in scope */
  span_t column;   /* that it comes from; empty for a whole row, or if its name is shared */
  bool keeps_name; /* `origin` needs no label */

  /* What uses it. */
  VECTOR(part_t) uses;
  clause_set_t acting;   /* the clauses whose values do */
  bool is_always_needed; /* ON, a condition, RETURNING or the plan itself does */

  unsigned scopes; /* if it is here for a bare name in a subquery: a bit for each match_t */
  /* Both sides have such a name, and the flat row can give it only one meaning. Leave it out. */
  bool is_hidden;
} projected_t;

typedef struct {
  bool takes_all; /* every column under its own name too, since the bare names could be any */
  VECTOR(projected_t *) items;
  map_t by_key;
} column_set_t;

typedef enum {
  /* The PostgreSQL plan. Clauses see the target itself, and the source's copy under %u. RETURNING
   * sees copies of all. */
  PROJECT_SOURCE,
  /* The warehouse plan. ON sees the target itself, and all else one flat row of both sides. Needs
   * the columns of both. */
  PROJECT_BOTH,
} projection_kind_t;

typedef struct {
  const planner_t *planner;
  projection_kind_t kind;
  column_set_t source;
  column_set_t target;
  column_set_t old, new;                    /* of the target's row, as RETURNING names them */
  renames_t renames, renames_beside_target; /* private */
  bool is_shadowed[RELATION_UNKNOWN];       /* by relation: some reference to its bare name is */
  size_t repeated_tokens;                   /* private to need.c */
} projection_t;

projection_t *projection_make(const planner_t *planner, projection_kind_t kind);

/* One of the MERGE's parts, or a term or side of one, over the copy. Takes NULL. */
code_t projected(const projection_t *projection, const expression_t *expression);

/* The same, for where the target itself is in scope. */
code_t projected_beside_target(const projection_t *projection, const expression_t *expression);

/* These add one more column unless it is there, and give a reference to it in the copy. So call
 * them before projection_items. */
code_t project_source_column(projection_t *projection, source_column_t column);
code_t project_target_column(projection_t *projection, span_t name);

/* "origin AS name" */
code_t projected_item(const writer_t *w, const projected_t *item);

/* The items of a select list that make the copy. `star` stands for all columns, if it takes all. */
code_t projection_items(const writer_t *w, const column_set_t *set, code_t star);

#endif
