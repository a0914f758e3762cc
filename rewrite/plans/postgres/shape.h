/* One MERGE on its way to becoming entries of WITH. Private to rewrite/plans/postgres/.
 *
 * A shape adds the entries that write. Most end their changes with #done: one row that has how many
 * target rows were @updated, @deleted and @skipped, and that cannot be read before every change is
 * made and checked. The INSERTs wait for it.
 *
 * When 9.5.4 and earlier check a concurrently updated row again, a subquery finds every entry
 * empty. So each test that a write makes on another entry is worded to pass if that is empty. */
#ifndef REWRITE_PLANS_POSTGRES_SHAPE_H
#define REWRITE_PLANS_POSTGRES_SHAPE_H

#include "rewrite/plans/verdict.h"

typedef enum {
  SHAPE_INSERT_ONLY,
  SHAPE_ONE_ROW,
  SHAPE_LOCATED,
  SHAPE_JOINED,
  SHAPE_BY_VALUE,
} shape_kind_t;

/* One data-modifying entry, or one for each round. */
typedef struct {
  action_t action;
  clause_set_t clauses;
  unsigned matches; /* a bit for the match_t of each */
  const char *name;
} write_t;

typedef VECTOR(write_t) writes_t;

typedef struct {
  planner_t *planner;
  const writer_t *w;
  const merge_t *merge;
  const table_t *target;

  shape_kind_t kind;
  writes_t changes; /* DELETEs first, so that the unique values which they free can be taken */
  writes_t inserts;
  judging_t judging;
  bool folds; /* 9.x fires statement triggers for each entry, so each verb gets one */
  /* The server would mishandle a subquery: see old_release.h. */
  bool judges_after_lock;       /* so a changed row is judged from a copy */
  bool cannot_judge_again;      /* so a changed row fails the MERGE */
  bool source_may_fail;         /* in a column that some row does not need: see late.h */
  bool may_be_late;             /* and it can be read twice */
  bool is_late;                 /* and each row is judged before it is copied */
  bool is_judged_ahead;         /* or a join of its own tells which columns to copy */
  bool has_one_round;           /* it fails if a row is passed over: see one_round.h */
  bool has_volatile_target;     /* a view that may give other rows at each reading */
  bool judges_by_volatile_view; /* in a subquery of ON or a condition */
  bool returns, returns_source;
  map_t column_triggers; /* private to column_triggers.c */

  /* What the shape has built. */
  codes_t entries;
  codes_t returning_entries; /* the names of those that give the client's rows */
  bool has_done;
  code_t locks;       /* a test that runs #locks, if there is that entry */
  code_t source_rows; /* for RETURNING: the entry that has the source's rows, numbered by @id */
} shape_t;

static inline bool shape_can_locate(const shape_t *shape) {
  return shape->target->kind != TABLE_VIEW && table_has(shape->target, MAY_SELECT) &&
         table_has(shape->target, MAY_LOCK_ROWS);
}

static inline void shape_add(shape_t *shape, code_t name, const char *purpose, code_t query) {
  sql_add(shape->w, &shape->entries, sql_entry(shape->w, name, purpose, query));
}

static inline bool shape_has(const shape_t *shape, clause_filter_t filter) {
  return merge_count(shape->merge, filter) > 0;
}

/* Each adds the entries of its shape. */
void shape_build_insert_only(shape_t *shape);
void shape_build_one_row(shape_t *shape);
void shape_build_located(shape_t *shape);
void shape_build_joined(shape_t *shape);
void shape_build_by_value(shape_t *shape);

bool shape_fits_one_row(const shape_t *shape);

#endif
