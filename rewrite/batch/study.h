/* What the parts of the proof share. Private to rewrite/batch/. */
#ifndef REWRITE_BATCH_STUDY_H
#define REWRITE_BATCH_STUDY_H

#include "rewrite/batch/batch.h"
#include "rewrite/catalog/function.h"

#define READS_COMMITTED "(~left(~current_setting('transaction_isolation'), 4) = 'read')"

/* One column of the source's row. */
typedef struct {
  span_t name; /* empty if the text does not give it */
  const node_t *value;
} output_t;

/* A term of ON that is `column = value`, where the value comes from the parameters. */
typedef struct {
  const column_t *column;
  const expression_t *value;
  bool is_null_safe;
} key_part_t;

typedef struct {
  planner_t *planner;
  const writer_t *w;
  const merge_t *merge; /* lowered, once the columns have come */
  size_t parameter_count;
  VECTOR(output_t) outputs;
  map_t outputs_by_name;
  VECTOR(key_part_t) key;
  bool key_is_unique;  /* no two rows of the target match one execution */
  bool rests_on_reach; /* so it cannot be kept: the stamp does not cover all types */
  bool may_have_time_literal;
  span_t stamp;
} study_t;

/* Ends planning: the executions must run one by one. */
#define study_decline(study, ...)                                                                  \
  planner_fail((study)->planner, OBJECT_NOT_IN_PREREQUISITE_STATE, NO_OFFSET, nullptr, __VA_ARGS__)

/* shape.c. What the text alone rules out. It fills `outputs`. */
void shape_check(study_t *study);
/* The same for names that take the target's columns to tell. */
void shape_check_names(const study_t *study);
/* As in batch_plan_t. */
bool shape_types_by_memory(const planner_t *planner);
/* The source's column that it means, or NULL. */
const output_t *shape_output_of(const study_t *study, const reference_t *reference);

/* hazards.c. What the catalog rules out. The first returns false while answers are missing. */
bool hazards_ask(const study_t *study);
/* May take parts away from the key, or ask one more question. */
void hazards_check(study_t *study);

/* reach.c. A query for the names of those that the statement could run without naming them. */
code_t reach_unsteady_functions(const study_t *study);

/* stamp.c. The first may take a question, and the second is BATCH_RECHECK. */
void stamp_read(study_t *study);
code_t stamp_recheck(const study_t *study);

/* key.c. Fills `key` with the terms that every write is bound to. */
void key_find(study_t *study);
/* The query BATCH_RANKING. Makes its rows. */
code_t key_ranking(const study_t *study, rows_t *rows);
/* The query BATCH_CENSUS, over the same rows. */
code_t key_census(const study_t *study);
/* What the clause stores in the column, if that is a new value. */
const assignment_t *key_write(const clause_t *clause, const column_t *column);

/* plain_key.c */
plain_key_t plain_key_find(const study_t *study);

/* direct.c. Whether the text and the server allow BATCH_DIRECT, which also needs a unique key. */
bool direct_may_do(const study_t *study);
code_t direct_statement(const study_t *study, const rows_t *rows);

/* grouped.c. The source's query over these rows. `is_wanted` picks outputs; NULL is all. */
code_t grouped_rows(const study_t *study, const rows_t *rows, const bool *is_wanted);
/* Some of the client's text, in which each parameter is a column of that source. */
code_t grouped_text(const study_t *study, range_t range);
/* The statement BATCH_MERGE. Makes its rows. */
code_t grouped_merge(const study_t *study, rows_t *rows);

/* typing.c. As in batch_plan_t. */
const bool *typing_find_loose(const study_t *study);

#endif
