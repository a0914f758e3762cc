/* A plan reads the source once and evaluates the client's expressions later, over a copy of its
 * rows. This works out what the copy must hold, and renames the mentions to suit it.
 *
 * A column keeps its name where that is safe. Otherwise it is called as the client wrote it, in
 * quotes: s.qty becomes "s.qty". */
#ifndef REWRITE_CARRY_H
#define REWRITE_CARRY_H

#include "rewrite/planner.h"

typedef struct {
  span_t name;       /* in the copy */
  range_t origin;    /* the first mention of it; or empty, and then: */
  span_t origin_sql; /* a reference to it */
  bool is_row;       /* the origin is a star that stands for one value */
  unsigned scopes;   /* if it is here for a bare name in a subquery: a bit for each match_t */
  bool is_contested; /* clauses disagree on whose it is, so none of them sees it */
} carried_t;

typedef struct carry {
  bool takes_all; /* every column under its own name, since the bare names could be any */
  VECTOR(carried_t *) items;
  map_t by_name;
} carry_t;

/* For the PostgreSQL plan: the source's columns, and the target's that RETURNING mentions. */
void carry_for_postgres(planner_t *planner);

/* For the warehouse plan, which evaluates every clause over one flat row of both sides. Needs the
 * columns of both. */
void carry_for_warehouse(planner_t *planner, const table_t *table);

/* These carry one more column, and return the SQL that refers to it in the copy. `relation` may be
 * RELATION_UNKNOWN. */
span_t carry_source_column(planner_t *planner, int relation, span_t name);
span_t carry_target_column(planner_t *planner, span_t name);

/* Appends the items of a select list that make the copy, each after a comma unless `is_first`. */
void carry_put_origins(planner_t *planner, const carry_t *side, const char *star, bool *is_first);

#endif
