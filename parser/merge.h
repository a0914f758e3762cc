/* The outline of a MERGE: PostgreSQL 17's grammar and Redshift's REMOVE DUPLICATES. Its parts are
 * ranges of the client's tokens. What is inside an expression is left for the server to judge. */
#ifndef PARSER_MERGE_H
#define PARSER_MERGE_H

#include "parser/from.h"

enum { MAX_COLUMNS = 1600, MAX_CLAUSES = 5000, MAX_SOURCE_RELATIONS = 63 };

typedef enum { MATCHED, NOT_MATCHED, NOT_MATCHED_BY_SOURCE } match_t;
typedef enum { ACTION_NOTHING, ACTION_DELETE, ACTION_UPDATE, ACTION_INSERT } action_t;

typedef enum {
  VALUE_EXPRESSION,
  VALUE_DEFAULT,
  VALUE_IN_ROW,        /* one part of (a, b) = (SELECT ...) or ROW(x.*); `value` is the whole row */
  VALUE_SOURCE_COLUMN, /* made by the planner, with no text of its own */
} value_kind_t;

/* One column of an UPDATE or an INSERT. SET (a, b) = (1, 2) makes two of these. */
typedef struct {
  range_t place; /* the column, with any subscript or field; empty if INSERT lists no columns */
  span_t column; /* its name; empty if `place` is */
  value_kind_t kind;
  range_t value;
  uint32_t row_position, row_width; /* for VALUE_IN_ROW */
  span_t source_column;             /* for VALUE_SOURCE_COLUMN */
  int source_relation;
} assignment_t;

typedef VECTOR(assignment_t) assignments_t;

typedef struct {
  int number; /* from 1, in the order written */
  match_t match;
  range_t condition; /* empty if there is none */
  action_t action;
  assignments_t assignments; /* none for INSERT DEFAULT VALUES */
  range_t columns;           /* INSERT's list, without its parentheses */
  range_t overriding;        /* OVERRIDING ... VALUE */
  range_t all;
} clause_t;

typedef VECTOR(clause_t) clauses_t;

typedef struct {
  range_t all;   /* from the word MERGE on */
  range_t table; /* the target, with any ONLY and without its alias */
  relation_t target;
  range_t source;
  relations_t sources;
  range_t on;
  clauses_t clauses;
  bool removes_duplicates; /* then there are no clauses */
  range_t returning;       /* the list; empty if there is none */
} merge_t;

/* `range` starts at the word MERGE. Fails as PostgreSQL would on a faulty outline. */
merge_t merge_parse(const tokens_t *tokens, attempt_t *attempt, range_t range);

static inline bool assignment_is_partial(const assignment_t *assignment) {
  return assignment->place.to > assignment->place.from + 1;
}

#endif
