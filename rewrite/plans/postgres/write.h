/* The UPDATE, DELETE and INSERT entries. Each of the client's values stays in a SET or a select
 * list of its own, so that the server types and casts it as it would in a MERGE. */
#ifndef REWRITE_PLANS_POSTGRES_WRITE_H
#define REWRITE_PLANS_POSTGRES_WRITE_H

#include "rewrite/plans/postgres/shape.h"

typedef enum { FIRST_ROUND, SECOND_ROUND } round_t;

/* How a change finds its rows, and what it tells of them. */
typedef struct {
  round_t round;
  code_t from, where;
  code_t verdict;   /* tells a folded UPDATE which clause applies */
  code_t key;       /* what it returns for the plan's own use */
  code_t source_id; /* for RETURNING: the @id of its source row */
} change_rows_t;

void write_add_change(shape_t *shape, const write_t *write, change_rows_t rows);

typedef struct {
  code_t from, where; /* the rows that are NOT MATCHED, under %u */
  bool are_judged;    /* they have their verdict, as @clause */
  code_t no_key;      /* NULLs of the types of a change's `key` */
} insert_rows_t;

void write_add_inserts(shape_t *shape, insert_rows_t rows);

/* Adds #done, with this query: see shape.h. */
void write_add_done(shape_t *shape, const char *purpose, code_t query);

/* The name of its entry. */
code_t write_entry(const shape_t *shape, const write_t *write, round_t round);

/* An entry of pairs as an item of FROM. An UPDATE BY SOURCE must not see the source's columns, and
 * gets only these `own` ones, and those that RETURNING needs. */
code_t write_pairs(const shape_t *shape, const write_t *write, round_t round, code_t entry,
                   code_t own);

/* The union of the keys that the changes of a round return. */
code_t write_keys(const shape_t *shape, round_t round, code_t key);

/* How many rows the writes with this action have written; "0" if there is none. Reading it runs
 * them, in order. */
code_t write_count(const shape_t *shape, action_t action, round_t round);

/* Both counts as items of a select list: @deleted and @updated, with _later for the second round.
 */
code_t write_counts(const shape_t *shape, round_t round);

/* SET's list, for a clause alone. */
code_t write_set_list(const shape_t *shape, const clause_t *clause, round_t round);

/* Whether the second round's pairs must have the target row as it is now, as @newest. */
bool write_needs_newest_row(const shape_t *shape);

/* Whether (a, b) = (SELECT ...) is written column by column: to be folded, or because many releases
 * before 14 get it wrong on a table with children. */
bool write_splits_rows(const planner_t *planner);

#endif
