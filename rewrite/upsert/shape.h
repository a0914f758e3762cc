/* What the parts of an upsert's MERGE share. Private to rewrite/upsert/.
 *
 * The MERGE's source is called `excluded`. It holds the proposed rows as the table would store
 * them, and ON compares their keys with the target's. Three things have no counterpart in MERGE:
 *
 * - A row that is not sound, because it breaks NOT NULL, a length or a CHECK, must fail even if it
 *   conflicts. ON lets it match nothing, so it is inserted and the server gives its own error.
 * - Proposed rows may conflict with each other. Windows rank the rows of each key.
 * - DO NOTHING may go by several keys. The source leaves out the rows that conflict on any. */
#ifndef REWRITE_UPSERT_SHAPE_H
#define REWRITE_UPSERT_SHAPE_H

#include "parser/spelling.h"
#include "rewrite/catalog/constraint.h"
#include "rewrite/plans/planner.h"

/* An expression from the catalog, over the target's columns. */
typedef struct {
  tokens_t tokens;
  references_t columns;
  const column_t *lone_column; /* if it is no more than that */
} formula_t;

typedef VECTOR(formula_t) formulas_t;

/* A key on which a row can conflict. */
typedef struct {
  formulas_t parts;
  const formula_t *filter; /* NULL unless it is a partial index */
  bool is_fresh;           /* a sequence gives each proposed row a value of its own */
} arbiter_t;

typedef VECTOR(arbiter_t) arbiters_t;

/* What the statement does with one of the target's columns. */
typedef struct {
  bool is_given;
  size_t position;   /* among the given values */
  bool is_in_source; /* else the INSERT leaves it to its default */
  bool may_be_null;  /* in some proposed row */
  bool may_be_too_long;
  bool may_fail; /* to be computed, or to be cast */
} proposal_t;

typedef struct {
  const planner_t *planner;
  const writer_t *w; /* %t is the target, and %u the source */
  const upsert_syntax_t *syntax;
  const outline_t *outline;
  const when_t *action;

  /* Facts. */
  const table_t *table;
  const columns_t *columns;
  const constraints_t *constraints;
  bool has_heirs;
  bool loses_order; /* DO NOTHING could keep another row of a key than PostgreSQL would */
  cells_t outputs;  /* the names of the query's columns, as far as they matter */

  /* Decisions. */
  VECTOR(const column_t *) given;    /* by position */
  proposal_t *proposals;             /* by column */
  VECTOR(const column_t *) proposed; /* those that are in the source, once all are known */
  formulas_t checks;
  arbiters_t arbiters;
  bool is_one_row;
} upsert_t;

static inline proposal_t *proposal_for(const upsert_t *upsert, const column_t *column) {
  return &upsert->proposals[column->index];
}

static inline bool upsert_updates(const upsert_t *upsert) {
  return upsert->action->action == ACTION_UPDATE;
}

static inline size_t offset_of_range(const upsert_t *upsert, range_t range) {
  return token_offset(upsert->w->tokens, range.from);
}

/* shape.c */
/* Puts the column in the source. Refuses one whose value only an INSERT can make. */
void upsert_need_column(const upsert_t *upsert, const column_t *column);
[[noreturn]] void upsert_fail_for_column(const upsert_t *upsert, name_t missing);
/* The target as an item of FROM, under this name. */
code_t upsert_target_item(const upsert_t *upsert, code_t alias);
code_t upsert_with_list(const upsert_t *upsert);
/* A warehouse keeps the order of a subquery only under a LIMIT. */
code_t upsert_largest_limit(const writer_t *w);
/* A string whose cast to a number raises the error. */
code_t upsert_raising_text(const writer_t *w, raised_t error);
/* The column's type without its length, and a cast to that, which cuts nothing short. */
span_t upsert_uncut_type(const column_t *column);
code_t upsert_cast(const upsert_t *upsert, const column_t *column, code_t value);

/* formula.c */
formula_t formula_read(const upsert_t *upsert, span_t text);
/* Its value for a row of the relation. */
code_t formula_over(const upsert_t *upsert, const formula_t *formula, code_t relation);
void formula_need_columns(const upsert_t *upsert, const formula_t *formula);
bool formula_mentions(const formula_t *formula, span_t column);
/* How the client's tokens compare with it. */
likeness_t formula_compare(const upsert_t *upsert, const formula_t *formula, range_t range);

/* arbiter.c */
void arbiters_choose(upsert_t *upsert);
/* The test that a row of the source has the same key as one of the target, which goes by `name`. */
code_t arbiter_matches(const upsert_t *upsert, const arbiter_t *arbiter, code_t name);

/* given.c: the client's rows. */
typedef struct {
  code_t *values; /* by position; empty where it is DEFAULT in every row */
  code_t from;    /* empty for one row of values that can be repeated */
  code_t number;  /* a row's place in their order; empty for one row */
} given_t;

/* Pairs the values with columns, and fills what each proposal says of its value. */
void given_study(upsert_t *upsert);
given_t given_rows(const upsert_t *upsert);
code_t given_default(const upsert_t *upsert, const column_t *column);

/* given_query.c: the same for INSERT ... SELECT. */
code_t query_as_written(const upsert_t *upsert);
/* Fills upsert->outputs. Returns false if facts are missing. */
bool query_read_outputs(upsert_t *upsert, freshness_t freshness);
size_t query_width(const upsert_t *upsert);
given_t query_rows(const upsert_t *upsert);

/* order.c. Fills upsert->loses_order. Returns false if facts are missing. */
bool order_read(upsert_t *upsert, freshness_t freshness);

/* excluded.c: the source. */
code_t excluded_query(const upsert_t *upsert);
/* Those of its columns that are the target's too, as a list of the relation's. */
code_t excluded_columns(const upsert_t *upsert, code_t relation);
/* The test that its row is sound; empty if all are. */
code_t excluded_is_sound(const upsert_t *upsert);
/* Whether it has the column @rank. That is 1 in the first row of each key under DO NOTHING, and in
 * the last under DO UPDATE. */
bool excluded_is_ranked(const upsert_t *upsert);

/* action.c: the client's SET, WHERE and RETURNING. */
typedef struct {
  code_t set, condition, returning;
} action_text_t;

/* Also puts the columns that they read in the source. */
action_text_t action_restate(const upsert_t *upsert);

#endif
