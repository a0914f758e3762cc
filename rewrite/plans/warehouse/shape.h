/* What the parts of the warehouse plan share. Private to rewrite/plans/warehouse/.
 *
 * One statement evaluates every expression of the client's, once, before anything is written. It
 * fills the stage with a row for each pair that is acted on: the verdict, the new values in the
 * types of their columns, and the identity by which the writes find the target's row again.
 *
 * The MERGEs of direct.c have no stage. Each of their statements evaluates ON for itself, so they
 * are only those in which no statement can see what an earlier one has done. */
#ifndef REWRITE_PLANS_WAREHOUSE_SHAPE_H
#define REWRITE_PLANS_WAREHOUSE_SHAPE_H

#include "rewrite/plans/verdict.h"
#include "rewrite/plans/warehouse/append_only.h"

/* What the plan knows of one of the target's columns, beyond the catalog's column_t. */
typedef struct {
  bool spreads_rows;    /* it is in the distribution key */
  bool picks_partition; /* where an UPDATE cannot move a row to another */
  bool is_in_on;
  bool is_strict;             /* ON is not true where it is NULL */
  const expression_t *joined; /* what ON says it equals, or NULL */
  bool decides;               /* the writes go by its value to find a row */
  bool bounds_scans;          /* they read only the range of it that the stage holds */
  bool default_varies;        /* from row to row, or may */
  bool default_reads;         /* it may look at a table */
  bool is_returned;           /* RETURNING needs its new value */
  span_t declared_type;       /* with its domain; known only if RETURNING may need that */
} usage_t;

/* A column of a stage that holds a new value for one of the target's. */
typedef struct {
  const column_t *column;
  code_t name, value;
  bool is_untyped;
  bool is_old; /* the value that the row holds already */
  bool is_default;
  bool may_vary;        /* between rows that are alike */
  clause_set_t clauses; /* for whose rows it is evaluated */
} slot_t;

/* A column of the stage that holds an old value, or part of a row's address. */
typedef struct {
  const column_t *column;
  code_t name;
  code_t value; /* among the pairs */
  /* It has no say in which clause acts, so the checks do without it, and unchanged rows lack it. */
  bool only_shows_change;
} identity_t;

typedef VECTOR(identity_t) identities_t;

typedef enum {
  FOUND_BY_VALUES, /* those that decided its fate, which all rows with these values share */
  FOUND_BY_KEY,
  FOUND_BY_ADDRESS,
} finding_t;

/* How a row that is found by its values is known to be hit only once. */
typedef enum {
  CHECK_NOTHING,        /* the source is one row */
  CHECK_SOURCE_ROWS,    /* they are numbered, and each identity must have a single number */
  CHECK_IF_ALIKE,       /* where an identity is staged twice, the target's rows are counted */
  CHECK_BY_COUNTING_ALL /* they always are, since a condition may treat alike rows differently */
} checking_t;

typedef struct {
  code_t name;
  VECTOR(slot_t *) slots;
  map_t slots_by_value;
  clause_set_t clauses; /* whose values it holds */
} stage_t;

/* What one clause writes. */
typedef struct outcome {
  const clause_t *clause;
  const stage_t *stage;
  const struct outcome *tombstone; /* in a log: the old row, if an UPDATE may change its key */
  const slot_t **slots;            /* by column; NULL where it gives no value */
  bool *takes_default;             /* by column: an UPDATE must say DEFAULT */
  bool is_inserted;                /* it ends as a new row, whatever its action */
  bool is_void;                    /* it is counted, but would write nothing new */
} outcome_t;

typedef VECTOR(const outcome_t *) outcomes_t;

/* An append-only view's log. */
typedef struct {
  append_only_t layout;
  const columns_t *all_columns;
  masking_t masking;    /* on Redshift */
  const table_t *turns; /* of an external log there */
} log_t;

typedef struct returning returning_t;

typedef struct {
  planner_t *planner;
  const writer_t *w;
  const capabilities_t *can;
  const merge_t *merge;

  /* Facts. */
  const table_t *table;            /* that is written: the target, or its log */
  const columns_t *columns;        /* those that the target shows */
  usage_t *usage;                  /* by column */
  log_t *log;                      /* NULL unless the target is append-only */
  const table_t *source;           /* NULL unless it is one table by name, and that matters */
  const columns_t *source_columns; /* of that table, where they matter */
  const map_t *subquery_columns;   /* every name that ON's subqueries may have; NULL if unknown */
  bool source_reads_view;
  bool has_triggers; /* that fire */
  cells_t triggers;  /* private to triggers.c */
  bool has_addresses, is_partitioned;
  cells_t kept_stages, role; /* of the transaction's earlier MERGEs, and who runs this one */

  /* Decisions. */
  bool deletes_in_place;    /* BY SOURCE needs no stage: its DELETE judges the rows itself */
  bool reinserts;           /* an UPDATE is a DELETE and an INSERT */
  bool has_volatile_choice; /* rows that are alike may be treated differently */
  bool finds_unchanged;
  bool is_lazy; /* a source column is evaluated only for the rows that use it */
  finding_t finding;
  checking_t checking;
  projection_t *projection;
  identities_t identity;
  VECTOR(stage_t *) stages; /* the first holds the verdicts; only a very wide MERGE has more */
  outcomes_t outcomes;
  returning_t *returning;
  bool copies_source; /* into a temp table, since it is read more than once */
} warehouse_t;

static inline const table_t *target_of(const warehouse_t *wh) {
  return wh->planner->target;
}

static inline usage_t *usage_of(const warehouse_t *wh, const column_t *column) {
  return &wh->usage[column->index];
}

static inline const stage_t *first_stage(const warehouse_t *wh) {
  return wh->stages.items[0];
}

/* Redshift writes to such a table only outside a transaction. */
static inline bool is_external(const warehouse_t *wh) {
  return wh->table->kind == TABLE_EXTERNAL && wh->can->external_catalog;
}

/* SQL's PREPARE takes no CREATE TABLE. */
static inline bool can_create_with_parameters(const warehouse_t *wh) {
  return wh->can->parameters_in_ctas && !wh->planner->request->is_executed;
}

/* Whether equal values of the two columns are the very same. */
static inline bool are_of_one_strict_type(const column_t *one, const column_t *other) {
  return span_equal(one->type, other->type) && one->sameness == SAME_IF_EQUAL &&
         other->sameness == SAME_IF_EQUAL;
}

/* shape.c */
/* Whether rows of this kind are acted on through the stage. */
bool stages_rows_of(const warehouse_t *wh, match_t match);
bool stages_target_rows(const warehouse_t *wh);
/* Whether a column of the source may fail, and MERGE evaluates it only where it is used. */
bool source_can_fail(const warehouse_t *wh);
bool numbers_source_rows(const warehouse_t *wh);
/* Whether the stage holds the number of each pair's source row. */
bool stages_source_number(const warehouse_t *wh);
bool is_key_of_log(const warehouse_t *wh, span_t name);
[[noreturn]] void refuse_hidden_versions(const warehouse_t *wh);
/* The target as UPDATE and DELETE name it: with no alias, which Redshift does not take. */
code_t written_table(const warehouse_t *wh);
code_t written_column(const warehouse_t *wh, span_t name);
/* An item of the stage's definition, which has the column's type. */
code_t column_like(const warehouse_t *wh, const column_t *column, bool is_readable, code_t name);
/* The test that a row of the target has the key that the outcome gives; empty if it gives none. */
code_t outcome_has_key(const warehouse_t *wh, const outcome_t *outcome, cells_t key);

/* segments.c: Greenplum's facts. The first reads what need not wait for the lock. */
void segments_read_catalogs(const warehouse_t *wh);
void segments_read(warehouse_t *wh);
/* A test that is true, and takes a query from the optimizer ORCA to the other planner. Empty on
 * other servers. */
code_t segments_avoid_orca(const warehouse_t *wh);
/* The same for the query of an INSERT that holds the client's values. */
code_t segments_test_for_insert(const warehouse_t *wh);

/* triggers.c */
void triggers_read(warehouse_t *wh);
/* By a BEFORE trigger. */
bool triggers_may_alter_rows(const warehouse_t *wh);
/* Refuses a staged MERGE if it could show that the triggers fire at other times. */
void triggers_check(const warehouse_t *wh);

/* domains.c */
void domains_read(const warehouse_t *wh);
/* Whether some expression could tell the item's domain, if it has one, from the base type. */
bool domains_may_show(const warehouse_t *wh, const projected_t *item);
/* A NULL of the item's domain; empty if a plain one will do. */
code_t domains_null_of_target(const warehouse_t *wh, const projected_t *item);
/* A NULL of the value's type. It adds to `nulls`, which the next must then join to the query's
 * FROM. `source` is an item of FROM that has those values. */
code_t domains_null_of_source(const warehouse_t *wh, code_t value, codes_t *nulls);
code_t domains_join_nulls(const warehouse_t *wh, code_t from, codes_t nulls, code_t source);
/* As sql_only_if, with such a NULL, which may be empty. */
code_t domains_only_if(const writer_t *w, code_t test, code_t value, code_t null);

/* filter.c: the terms that speak of the target alone. */
/* The target's column that the reference means in a clause of this kind, or NULL. */
const column_t *filter_column_of(const warehouse_t *wh, match_t scope,
                                 const reference_t *reference);
/* Fills what ON and the BY SOURCE conditions say of each column's usage. */
void filter_study(const warehouse_t *wh);
/* Whether every statement that writes matched rows repeats this term of ON. */
bool filter_repeats(const warehouse_t *wh, const expression_t *term);
/* A test that every target row of these clauses passes; empty if there is none. It is for a write,
 * or else for where the target has its alias. */
code_t filter_for(const warehouse_t *wh, clause_set_t clauses, bool is_for_write);
bool filter_has_parameter(const warehouse_t *wh);
/* Whether the expression can stand in a write, and how it reads there. */
bool filter_can_drop_alias(const warehouse_t *wh, const expression_t *expression);
code_t filter_without_alias(const warehouse_t *wh, const expression_t *expression);

/* identity.c */
void identity_choose(warehouse_t *wh);
/* Rows that are alike in every column can still differ in a system column. */
bool identity_reads_system_column(const warehouse_t *wh, const expression_t *expression);
/* Whether, within one statement, it could give two results for the same values. */
bool identity_may_vary(const warehouse_t *wh, const expression_t *expression);
/* How a statement on the target reaches the stage: a further item of FROM, or none, and a test. */
typedef struct {
  code_t from, where;
} reach_t;
/* Finds once each row that the stage has for these clauses. `sets_values` if the stage is read. */
reach_t identity_reach(const warehouse_t *wh, clause_set_t clauses, bool sets_values);
/* The same in one or two parts, which are cheaper. Returns how many. */
size_t identity_reach_in_parts(const warehouse_t *wh, clause_set_t clauses, bool sets_values,
                               bool changes_identity, reach_t parts[static 2]);
/* The values that tell the stage's rows apart: for a write, or else for a check. */
codes_t identity_grouping(const warehouse_t *wh, bool is_for_write);
/* Those that tell a column's values apart. */
code_t identity_distinction(const warehouse_t *wh, const column_t *column, code_t value);
/* Equalities that are all true if the two are equal or both NULL, so that they can be hashed. */
code_t identity_null_safe(const writer_t *w, const char *blank, code_t left, code_t right);

/* outcome.c: decides how each clause is written, and lays out the stages. */
void outcomes_lay_out(warehouse_t *wh);
/* Fills what each column's usage says of its default. */
void outcomes_study_defaults(const warehouse_t *wh);
clause_set_t outcomes_clauses(const warehouse_t *wh, outcomes_t outcomes);
/* The test that a row of the stage is for one of them. */
code_t outcomes_test(const warehouse_t *wh, outcomes_t outcomes);
/* The slot of whichever outcome a row of the stage is for, or `otherwise`, which may be empty. */
code_t outcomes_value(const warehouse_t *wh, outcomes_t outcomes, const column_t *column,
                      code_t otherwise);

/* pairs.c */
/* One way in which rows of the source and the target come together. */
typedef struct {
  code_t from, where;
  code_t match;     /* which kind of pair a row is */
  unsigned matches; /* a bit for each kind that it can be */
  bool has_source, has_target;
} pairing_t;

typedef VECTOR(pairing_t) pairings_t;

void pairs_read_subqueries(warehouse_t *wh);
bool pairs_need_source_copy(const warehouse_t *wh);
/* The query for the source's projected columns. */
code_t pairs_source(const warehouse_t *wh);
/* Between them these give each pair once. */
pairings_t pairs_list(const warehouse_t *wh);
/* What it means if Redshift will not plan them. */
raised_t pairs_refusal(const warehouse_t *wh);
/* A term of ON as equalities, if it is null-safe; else empty. The two give its sides. */
code_t pairs_hashable_term(const warehouse_t *wh, const expression_t *term, code_t left,
                           code_t right);

/* fill.c */
bool fill_is_lazy(const warehouse_t *wh);
/* A new row has no old value. Left NULL in the distribution key, all would land on one slice. This
 * is whether the identity holds the outcome's new value instead. */
bool fill_places_new_rows(const warehouse_t *wh, const outcome_t *outcome, const column_t *column);
code_t fill_query(const warehouse_t *wh, const stage_t *stage);

/* stage.c */
bool stage_may_be_kept(const warehouse_t *wh);
void stage_add_source_copy(const warehouse_t *wh, code_t query);
void stage_read_kept(warehouse_t *wh);
void stage_add_steps(warehouse_t *wh);
void stage_add_cleanup(const warehouse_t *wh);

/* guard.c */
/* Adds the step that fails if the stage cannot be written exactly, and gives MERGE's counts: all of
 * them if the writes' tags are of no use, and otherwise those that the tags lack. */
void guard_add_first(const warehouse_t *wh, bool counts_all);
/* Adds one that fails if an earlier write has changed which rows these clauses' identities find. */
void guard_add_again(const warehouse_t *wh, clause_set_t clauses);
/* Adds one that fails if two rows of the source's copy act on one row of the target. `keys` are the
 * copy's columns that ON equates with the target's: unless some repeat, no row is hit twice. */
void guard_add_for_copy(const warehouse_t *wh, codes_t keys, code_t acts);
/* Those keys of an upsert in whose place the user may be reading a mask. */
key_names_t guard_maskable_keys(const warehouse_t *wh);
/* Adds a step that fails if a row that these have inserted cannot be found by each such key. */
void guard_add_for_masks(const warehouse_t *wh, outcomes_t inserted);
/* The same, given the number of such rows. */
void guard_add_lost_keys(const warehouse_t *wh, code_t count, bool takes_parameters);

/* rights.c: adds steps that fail if the user may not make one of the writes. */
void rights_add_steps(const warehouse_t *wh);

/* apply.c */
void apply_add_steps(const warehouse_t *wh);

/* direct.c: statements that need no stage. */
bool direct_can_delete(const warehouse_t *wh);
void direct_add_delete(const warehouse_t *wh);
/* Whether to read the source's columns, in case a copy of it can take the place of a stage. */
bool direct_may_copy_source(const warehouse_t *wh);
/* These are about the whole MERGE. */
bool direct_can_write(const warehouse_t *wh);
void direct_add_steps(warehouse_t *wh);

/* returning.c. These do nothing, and give nothing, for a MERGE without RETURNING. */
/* Whether a CASE or the like may spare a column of the source. That takes the source's names. */
bool returning_may_spare(const warehouse_t *wh);
returning_t *returning_plan(const warehouse_t *wh);
/* The MERGE with only the parts of RETURNING, or with only the others. */
const merge_t *returning_select_parts(const warehouse_t *wh, bool are_returned);
/* Adds the source's columns that it needs to wh->projection. */
void returning_project(const warehouse_t *wh);
/* The item of FROM that the origins of the source's columns need. */
code_t returning_beside_source(const warehouse_t *wh);
/* The stage's further columns: as items of its definition, and their values. */
codes_t returning_definitions(const warehouse_t *wh);
codes_t returning_values(const warehouse_t *wh);
/* The item of FROM that those definitions need beside the target. */
code_t returning_source(const warehouse_t *wh);
/* Call it before the writes and after them: it adds its step at the right one. */
void returning_add_step(const warehouse_t *wh, bool is_before_writes);

/* blank_source.c: a query for the items from the source, with a NULL for each parameter. The wanted
 * columns keep their types. */
code_t blank_source(const warehouse_t *wh, code_t items, const column_set_t *wanted);

/* log.c: an append-only target. The first two return false if facts are missing. */
bool log_open(warehouse_t *wh);
/* Leaves planner->columns, which are the log's, with those that the view shows. */
bool log_take_columns(warehouse_t *wh);
code_t log_lock(const warehouse_t *wh);
void log_add_steps(const warehouse_t *wh);

/* redshift_log.c: its masks, and the turns of an external one. Elsewhere these do nothing. */
table_name_t redshift_log_turns(const warehouse_t *wh);
void redshift_log_read(const warehouse_t *wh);
void redshift_log_check_order(const warehouse_t *wh);
/* Refuses the MERGE if a new version would take a mask for this column's value. */
void redshift_log_check_copy(const warehouse_t *wh, const column_t *column);
void redshift_log_await_turn(const warehouse_t *wh);
/* A test for the INSERT, which fails unless the writer has the turn. */
code_t redshift_log_has_turn(const warehouse_t *wh);
void redshift_log_add_insert(const warehouse_t *wh, code_t insert, step_t step);

#endif
