/* What a plan of one MERGE is made from, and where its steps go.
 *
 * A plan has two phases. It gathers facts, which fills the members that say so below, and returns
 * if the catalog is waiting. It then builds its SQL from them and changes none. */
#ifndef REWRITE_PLANS_PLANNER_H
#define REWRITE_PLANS_PLANNER_H

#include "rewrite/bind/lower.h"
#include "rewrite/bind/statement.h"
#include "rewrite/plan.h"
#include "rewrite/sql/idiom.h"

/* A step before it is printed. `step.sql` is left zeroed. */
typedef struct {
  code_t code;
  step_t step;
} draft_t;

typedef VECTOR(draft_t) drafts_t;

typedef struct {
  /* Shared by the MERGEs of one statement. */
  plan_t *plan; /* for its kind and flags */
  drafts_t *drafts;
  pool_t *pool;
  const plan_request_t *request;
  const capabilities_t *can;
  catalog_t *catalog;
  const parameter_types_t *parameters;
  const bound_statement_t *statement;
  const uint32_t *first_uses; /* from a parameter's number to its first token */

  const writer_t *w;
  const merge_t *merge;           /* gathering may replace it with a lowered one */
  const table_t *target;          /* as it is remembered; gathering may read it afresh */
  const columns_t *columns;       /* the target's, if they were gathered */
  const source_columns_t *source; /* likewise */
  bool skips_unchanged;
} planner_t;

/* Ends planning with an error. `hint` may be NULL. One that may rest on a remembered fact stands
 * only if current facts bear it out. */
#define planner_fail(planner, code, at, hint, ...)                                                 \
  attempt_raise(&(planner)->plan->attempt,                                                         \
                (sql_error_t){(code), pool_printf((planner)->pool, __VA_ARGS__), (hint), (at)})
#define planner_refuse(planner, hint, ...)                                                         \
  planner_fail(planner, FEATURE_NOT_SUPPORTED, NO_OFFSET, hint, __VA_ARGS__)

static inline void planner_add_step(const planner_t *planner, code_t code, step_t step) {
  VECTOR_PUSH(planner->pool, *planner->drafts, (draft_t){code, step});
}

static inline bool planner_is_waiting(const planner_t *planner) {
  return catalog_is_waiting(planner->catalog);
}

/* Makes planner->w for planner->merge, the statement's MERGE of that serial. The second is for
 * after planner->target is read: %T then names the schema of a target that WITH would hide. */
void planner_start_writing(planner_t *planner, const writer_t *base, int serial);
void planner_write_target(planner_t *planner);

/* The target as it stands after INSERT INTO: no ONLY, and no alias. */
code_t planner_target_table(const planner_t *planner);

/* The name that a relation goes by. Assumes that it has one. */
code_t planner_relation_name(const planner_t *planner, int relation);

[[noreturn]] void planner_fail_for_missing_target(const planner_t *planner);

/* Refuses a target that MERGE cannot have, or not with these clauses; and a system column where
 * PostgreSQL forbids one. */
void planner_check_target(const planner_t *planner);

/* Has the plan check, before it writes, that the table still has no column of these names. */
void planner_check_no_column(const planner_t *planner, const table_t *table, cells_t names);

/* The table's own section of the settings, or NULL. */
const table_options_t *planner_table_options(const planner_t *planner, const table_t *table);

/* Whether no row is MATCHED and the plan needs no join. */
bool planner_never_matches(const planner_t *planner);

/* These need catalog_read_functions for merge->calls, and take NULL for an expression. */
bool planner_is_volatile(const planner_t *planner, const expression_t *expression);
/* Whether it depends on its row alone, so that it may be evaluated twice, or at another time. */
bool planner_is_repeatable(const planner_t *planner, const expression_t *expression);
/* The same, for where a second result that differed would go unnoticed. t.f may be a call, so each
 * such name must also be among planner->columns. */
bool planner_can_foresee(const planner_t *planner, const expression_t *expression);
/* Of every WHEN condition. */
bool planner_can_foresee_verdicts(const planner_t *planner);
/* Of the source, with the entries of WITH that it can see. */
bool planner_source_is_volatile(const planner_t *planner);
/* Whether the source is one row of constants and parameters. */
bool planner_source_is_one_row(const planner_t *planner);
/* Of ON and every WHEN condition. */
bool planner_conditions_are_repeatable(const planner_t *planner);
bool planner_has_volatile_condition(const planner_t *planner);

/* Whether the value has no type of its own; a parameter may have been given one. */
bool planner_is_untyped(const planner_t *planner, const node_t *value);

/* A plan repeats some parts for each clause, so a long part and many clauses would multiply. Fails
 * if the code would print as far more than the statement. */
void planner_check_size(const planner_t *planner, code_t code);

/* Whether the MERGE stands in a routine that has a variable of this name. */
static inline bool planner_is_variable(const planner_t *planner, span_t name) {
  return planner->w->variables && map_get(&planner->w->variables->by_name, name);
}

#endif
