/* Many executions of one MERGE, as one MERGE over all of their parameters.
 *
 * Each execution has a source of one row, and ON ties it to a key. If all that it reads and writes
 * has that key, before and after, then executions with different keys cannot see one another, and
 * may run in any order or at once. Those with the same key must keep their order: the n-th of each
 * key runs in the n-th round. The files here prove the first, and write the SQL for the second. */
#ifndef REWRITE_BATCH_BATCH_H
#define REWRITE_BATCH_BATCH_H

#include "rewrite/batch/rows.h"

enum { BATCH_ADDED_CELLS = 2 };

typedef enum { PLAIN_NOT, PLAIN_INTEGER, PLAIN_TEXT, PLAIN_UUID } plain_kind_t;

/* A part of the key that is a parameter, in no other casts than to types of its column's kind. */
typedef struct {
  plain_kind_t kind;
  bool is_null_safe;
  VECTOR(uint16_t) parameters; /* from 0: the one that is looked for, then those that are stored */
} plain_part_t;

typedef VECTOR(plain_part_t) plain_key_t;

/* The steps of a plan for PURPOSE_GROUP. Only the first two are always there. */
typedef enum {
  /* A query that gives the number and the round of each row that is not in round 1. Round 0 means
   * that the row may write another key than it looks for, so that no round is right. */
  BATCH_RANKING,
  /* A MERGE, which has yet to be planned. It returns the client's items, and then as text the row's
   * number and merge_action(). */
  BATCH_MERGE,
  /* To run in its place, under a savepoint. Its one row has three arrays: the numbers of the rows
   * that have inserted, updated and deleted. */
  BATCH_DIRECT,
  /* Fails with RAISED_STALE_FACTS unless the study still holds, in a later transaction. */
  BATCH_RECHECK,
  /* Gives the number of each row that can match, and how many of the target's have its key. A
   * round must change that only by the row's own writes. Otherwise a mask has given some row
   * another key than was stored, under which a later execution might have found it. */
  BATCH_CENSUS,
  BATCH_STEP_COUNT
} batch_step_t;

typedef struct batch_plan {
  size_t steps[BATCH_STEP_COUNT]; /* each one's place in the plan, from 1; 0 if it is missing */
  rows_t ranked, merged;          /* the samples in the ranking and the census, and in the rest */
  plain_key_t plain_key;          /* empty if only the server can rank the rows */
  /* For each parameter, from 0: its value is only compared, or converted to a number or a time. So
   * it may come as any kind of integer, and a NULL as any type. */
  const bool *is_loosely_typed;
  /* An unnamed statement's open types may have been settled by facts that are out of date. */
  bool types_by_memory;
  bool may_have_time_literal; /* whose value depends on the settings at its Parse */
  span_t types;               /* of the parameters, as it was made for them */
  bool has_fixed_types; /* they may have no others: a stage that returns some is made for these */
  key_names_t upsert_keys; /* as in plan_request_t */
  bool skips_unchanged, has_savepoints, can_begin_late;
} batch_plan_t;

/* The SQL of that step, or an empty span. */
span_t batch_step(const plan_t *plan, batch_step_t step);

/* Needs the types of all parameters. Fails, with the reason, if there is no proof. */
void batch_plan(planner_t *planner);

#endif
