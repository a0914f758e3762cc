/* A bound MERGE: what the plans are made from. It does not change once it is made. */
#ifndef REWRITE_BIND_MERGE_H
#define REWRITE_BIND_MERGE_H

#include "parser/statement.h"
#include "rewrite/bind/expression.h"
#include "rewrite/catalog/table.h"

typedef enum {
  VALUE_EXPRESSION,
  VALUE_DEFAULT,
  VALUE_IN_ROW,        /* one part of (a, b) = (SELECT ...) or ROW(x.*); `value` is the whole row */
  VALUE_SOURCE_COLUMN, /* made by lower.h, with no text of its own */
} value_kind_t;

typedef struct {
  int relation; /* may be RELATION_UNKNOWN */
  span_t name;
  int position; /* from 1, if a star stands for it; else 0 */
} source_column_t;

/* One column of an UPDATE or an INSERT. */
typedef struct {
  span_t column;            /* empty if INSERT lists no columns, until lower.h names them */
  range_t place;            /* the column as written, with any subscript or field; may be empty */
  const expression_t *path; /* `place`, if it is only part of the column; else NULL */
  value_kind_t kind;
  const expression_t *value;        /* NULL for VALUE_DEFAULT and VALUE_SOURCE_COLUMN */
  uint32_t row_position, row_width; /* for VALUE_IN_ROW */
  source_column_t source_column;    /* for VALUE_SOURCE_COLUMN */
} assignment_t;

typedef VECTOR(assignment_t) assignments_t;

typedef struct {
  int number; /* from 1, in the order written */
  match_t match;
  const expression_t *condition; /* NULL if there is none */
  action_t action;
  assignments_t assignments; /* none for INSERT DEFAULT VALUES */
  range_t overriding;        /* OVERRIDING ... VALUE */
  const when_t *syntax;      /* NULL if it was not written as a WHEN */

  /* In place of a condition: it takes all of a source row's matches but one. They are not counted.
   */
  bool takes_surplus;
  /* It gives each column the source's column in that position. Until lower.h has run, it has no
   * assignments. A plan may delete and insert in place of such an UPDATE, without the right to it.
   */
  bool copies_row;
} clause_t;

typedef VECTOR(clause_t) clauses_t;

static inline bool clause_is_conditional(const clause_t *clause) {
  return clause->condition || clause->takes_surplus;
}

typedef enum { ROLE_ON, ROLE_CONDITION, ROLE_VALUE, ROLE_PATH, ROLE_RETURNED } role_t;

/* An expression, and where it stands. */
typedef struct {
  const expression_t *expression;
  role_t role;
  match_t scope;                  /* ON and RETURNING see what MATCHED sees */
  const clause_t *clause;         /* NULL for ON and RETURNING */
  const assignment_t *assignment; /* for ROLE_VALUE and ROLE_PATH */
} part_t;

static inline bool part_is_condition(const part_t *part) {
  return part->role == ROLE_ON || part->role == ROLE_CONDITION;
}

typedef struct {
  const expression_t *expression; /* all of it; it has no references */
  expressions_t queries;   /* the entries of WITH that it can see and are no MERGE, then itself */
  cells_t tables;          /* the last name of each that those read, at any depth */
  bool has_failing_output; /* some of those has */
  bool is_one_row;         /* one row of expressions, with no FROM */
  bool is_one_table;       /* a table or a view, by name, and no entry of WITH */
  /* It names a routine's variable in a way that would find a column or a relation of the same
   * name, if it were written where the target is in scope. */
  bool can_be_captured;
  bool has_known_columns; /* it is one relation, whose text gives their names: */
  cells_t columns;
} source_t;

/* An entry of the WITH list that is no MERGE; for one that is, `body` is NULL. */
typedef struct {
  const with_query_t *syntax;
  const expression_t *body; /* it has no references */
  size_t readers;           /* how often the statement names it as a table; errs high */
} with_entry_t;

typedef struct {
  const merge_syntax_t *syntax;
  scope_t scope;
  table_name_t target;
  source_t source;
  const expression_t *on;
  clauses_t clauses;
  uint16_t counts[NOT_MATCHED_BY_SOURCE + 1][ACTION_INSERT + 1]; /* of those, for merge_count */
  expressions_t returning;
  VECTOR(part_t) parts; /* in the order written, so ON is the first */

  const with_entry_t *with; /* those that it can see */
  size_t with_count;
  const with_query_t *entry; /* the one that it stands in; NULL if it is the main statement */
  cells_t calls;             /* of all its parts, its source and those entries; each once */

  bool never_joins;      /* ON is the constant FALSE */
  bool ranks_matches;    /* some clause takes the surplus */
  bool copies_rows;      /* some clause copies a row */
  bool is_target_hidden; /* in a FROM, an entry of WITH would hide it */
  bool shares_target;    /* another entry of WITH may write to it */
  bool has_ordered_source;
  bool returns_old, returns_new; /* or may: a bare name could be either */
} merge_t;

/* `with` is all of the statement's list, and `index` the MERGE's place in it, or `with_count` if it
 * is the main statement. Fails where PostgreSQL would on a name that is out of its clause's scope.
 */
const merge_t *bind_merge(attempt_t *attempt, const writer_t *w, const merge_syntax_t *syntax,
                          const with_entry_t *with, size_t with_count, size_t index);

/* Fills merge->parts and merge->counts from the rest. For the makers of a merge_t. */
void merge_list_parts(merge_t *merge);

static inline const relation_t *merge_relation(const merge_t *merge, int relation) {
  return scope_relation(&merge->scope, relation);
}

/* Selects clauses by a set of matches and a set of actions. */
typedef struct {
  unsigned matches, actions;
} clause_filter_t;

#define BIT(value) (1U << (value))
#define ANY_MATCH (BIT(MATCHED) | BIT(NOT_MATCHED) | BIT(NOT_MATCHED_BY_SOURCE))
#define CHANGES (BIT(ACTION_DELETE) | BIT(ACTION_UPDATE))
#define WRITES (CHANGES | BIT(ACTION_INSERT))
#define MATCHED_CHANGES ((clause_filter_t){BIT(MATCHED), CHANGES})
#define BY_SOURCE_CHANGES ((clause_filter_t){BIT(NOT_MATCHED_BY_SOURCE), CHANGES})
#define ALL_CHANGES ((clause_filter_t){ANY_MATCH, CHANGES})
#define ALL_DELETES ((clause_filter_t){ANY_MATCH, BIT(ACTION_DELETE)})
#define ALL_UPDATES ((clause_filter_t){ANY_MATCH, BIT(ACTION_UPDATE)})
#define ALL_INSERTS ((clause_filter_t){ANY_MATCH, BIT(ACTION_INSERT)})
#define ALL_WRITES ((clause_filter_t){ANY_MATCH, WRITES})
#define WRITES_OF(match) ((clause_filter_t){BIT(match), WRITES})
#define CLAUSES_OF(match) ((clause_filter_t){BIT(match), ~0U})

/* Some of the clauses, in order. */
typedef VECTOR(const clause_t *) clause_set_t;

clause_set_t merge_clauses(const merge_t *merge, clause_filter_t filter);
size_t merge_count(const merge_t *merge, clause_filter_t filter);

bool merge_conditions_can_fail(const merge_t *merge, match_t match);

/* Whether it is SET x = target.x. */
bool assignment_keeps_value(const assignment_t *assignment);

#endif
