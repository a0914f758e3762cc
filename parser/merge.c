#include "parser/merge.h"

#include "base/map.h"
#include "parser/expression.h"

typedef struct {
  const tokens_t *tokens;
  attempt_t *attempt;
  uint32_t at, end;
} reader_t;

static range_t rest(const reader_t *reader) {
  return (range_t){reader->at, reader->end};
}

static reader_t reader_of(const reader_t *outer, range_t range) {
  return (reader_t){outer->tokens, outer->attempt, range.from, range.to};
}

static bool sees(const reader_t *reader, const char *spelling) {
  return reader->at < reader->end && token_is(reader->tokens, reader->at, spelling);
}

static bool accept(reader_t *reader, const char *spelling) {
  bool found = sees(reader, spelling);
  reader->at += found;
  return found;
}

static _Noreturn void unexpected(const reader_t *reader) {
  token_unexpected(reader->tokens, reader->attempt, reader->at);
}

static _Noreturn void fail_at(const reader_t *reader, uint32_t at, const char *sqlstate,
                              const char *message) {
  attempt_fail(reader->attempt, sqlstate, token_offset(reader->tokens, at), "%s", message);
}

static void expect(reader_t *reader, const char *spelling) {
  if (!accept(reader, spelling))
    unexpected(reader);
}

static void expect_end(const reader_t *reader) {
  if (reader->at < reader->end)
    unexpected(reader);
}

/* Returns what the parentheses hold, which must not be nothing. */
static range_t read_parentheses(reader_t *reader) {
  expect(reader, "(");
  range_t inside = token_inside(reader->tokens, reader->at - 1);
  if (range_is_empty(inside))
    unexpected(reader);
  reader->at = inside.to + 1;
  return inside;
}

/* Rejects what is no expression here, yet would be one in the parentheses that a plan adds. */
static range_t check_expression(const reader_t *reader, range_t range) {
  const tokens_t *tokens = reader->tokens;
  uint32_t stray = RANGE_FIND(tokens, range, ",", "select", "table", "union", "intersect", "except",
                              "order", "limit", "offset", "fetch", "where", "returning");
  bool starts_query =
      token_is(tokens, range.from, "values") && token_is(tokens, range.from + 1, "(");
  if (stray < range.to || range_is_empty(range) || starts_query)
    token_unexpected(tokens, reader->attempt, starts_query ? range.from + 1 : stray);
  return range;
}

static range_t read_expression_until(reader_t *reader, uint32_t end) {
  range_t range = check_expression(reader, (range_t){reader->at, end});
  reader->at = end;
  return range;
}

static void read_target(reader_t *reader, merge_t *merge) {
  const tokens_t *tokens = reader->tokens;
  uint32_t start = reader->at;
  bool only = accept(reader, "only");
  bool parenthesised = only && accept(reader, "(");
  uint32_t name_end = dotted_name_end(tokens, reader->at);
  if (name_end == reader->at)
    unexpected(reader);
  if (name_end - reader->at > 5)
    fail_at(reader, start, SYNTAX_ERROR, "improper qualified name (too many dotted names)");
  reader->at = name_end;
  if (parenthesised)
    expect(reader, ")");
  else if (!only)
    accept(reader, "*");
  merge->table = (range_t){start, reader->at};

  bool has_as = accept(reader, "as");
  if (token_is_name(tokens, reader->at) && (has_as || !sees(reader, "set")))
    reader->at++;
  else if (has_as)
    unexpected(reader);
  range_t all = {start, reader->at};
  expect(reader, "using");
  merge->target = from_relations(tokens, &reader->attempt->pool, all).items[0];
}

/* The source ends at the first ON that none of its own joins is waiting for. */
static uint32_t find_source_end(const reader_t *reader) {
  const tokens_t *tokens = reader->tokens;
  size_t waiting = 0;
  bool needs_condition = true;
  range_t range = rest(reader);
  for (;; range.from++) {
    range.from = EXPRESSION_FIND(tokens, range, "on", "using", "join", "cross", "natural", ",",
                                 "when", "where", "group", "having", "window", "order", "limit",
                                 "offset", "fetch", "for", "union", "intersect", "except");
    if (range_is_empty(range))
      return range.to;
    if (token_is(tokens, range.from, "join")) {
      waiting += needs_condition;
      needs_condition = true;
    } else if (TOKEN_IN(tokens, range.from, "cross", "natural")) {
      needs_condition = false;
    } else if (waiting > 0 && TOKEN_IN(tokens, range.from, "on", "using")) {
      waiting--;
    } else {
      return range.from;
    }
  }
}

static void read_source(reader_t *reader, merge_t *merge) {
  merge->source = (range_t){reader->at, find_source_end(reader)};
  merge->sources = from_relations(reader->tokens, &reader->attempt->pool, merge->source);
  reader->at = merge->source.to;
  if (merge->sources.count == 0)
    unexpected(reader);
  if (merge->sources.count > MAX_SOURCE_RELATIONS)
    attempt_fail(reader->attempt, PROGRAM_LIMIT_EXCEEDED, NO_OFFSET,
                 "the source of MERGE joins more than %d tables outside a subquery",
                 MAX_SOURCE_RELATIONS);
}

/* A column, with any fields and subscripts. */
static assignment_t read_place(reader_t *reader) {
  const tokens_t *tokens = reader->tokens;
  uint32_t start = reader->at;
  if (start == reader->end || !token_is_name(tokens, start))
    unexpected(reader);
  for (reader->at++; sees(reader, "[") || sees(reader, ".");) {
    if (accept(reader, ".") && !token_is_name(tokens, reader->at))
      unexpected(reader);
    reader->at = token_skip(tokens, reader->at);
  }
  return (assignment_t){.place = {start, reader->at},
                        .column = token_name(tokens, &reader->attempt->pool, start)};
}

static void read_places(const reader_t *outer, range_t list, assignments_t *assignments) {
  reader_t reader = reader_of(outer, list);
  do {
    assignment_t assignment = read_place(&reader);
    VECTOR_PUSH(&reader.attempt->pool, *assignments, assignment);
  } while (accept(&reader, ","));
  expect_end(&reader);
}

static void set_value(const reader_t *reader, assignment_t *assignment, range_t value) {
  assignment->value = check_expression(reader, value);
  range_t bare = expression_unwrap(reader->tokens, value);
  if (bare.to == bare.from + 1 && token_is(reader->tokens, bare.from, "default"))
    assignment->kind = VALUE_DEFAULT;
}

static bool has_star(const tokens_t *tokens, ranges_t values) {
  VECTOR_EACH (value, values)
    if (expression_is_star(tokens, *value))
      return true;
  return false;
}

/* The members of (x, y) or ROW(x, y). None if it is a subquery, or has a star among them. */
static ranges_t split_row(const reader_t *reader, range_t row) {
  const tokens_t *tokens = reader->tokens;
  bool says_row = token_is(tokens, row.from, "row");
  uint32_t open = row.from + says_row;
  if (!token_is(tokens, open, "(") || token_skip(tokens, open) != row.to)
    fail_at(reader, row.from, FEATURE_NOT_SUPPORTED,
            "source for a multiple-column UPDATE item must be a sub-SELECT or ROW() expression");
  if (!says_row && expression_opens_query(tokens, open))
    return (ranges_t){0};
  ranges_t members = range_split(tokens, &reader->attempt->pool, token_inside(tokens, open));
  return has_star(tokens, members) ? (ranges_t){0} : members;
}

static void read_row_assignment(reader_t *reader, assignments_t *assignments) {
  size_t first = assignments->count;
  read_places(reader, read_parentheses(reader), assignments);
  size_t width = assignments->count - first;
  expect(reader, "=");
  range_t row = expression_unwrap(reader->tokens, read_expression_until(reader, reader->end));
  ranges_t members = split_row(reader, row);
  if (members.count > 0 && members.count != width)
    fail_at(reader, row.from, SYNTAX_ERROR, "number of columns does not match number of values");

  for (size_t i = 0; i < width; i++) {
    assignment_t *assignment = &assignments->items[first + i];
    if (members.count > 0) {
      set_value(reader, assignment, members.items[i]);
      continue;
    }
    assignment->kind = VALUE_IN_ROW;
    assignment->value = row;
    assignment->row_position = (uint32_t)i;
    assignment->row_width = (uint32_t)width;
  }
}

static void read_update(reader_t *reader, clause_t *clause) {
  expect(reader, "set");
  do {
    reader_t item = reader_of(reader, rest(reader));
    item.end = reader->at = RANGE_FIND(reader->tokens, rest(reader), ",");
    if (sees(&item, "(")) {
      read_row_assignment(&item, &clause->assignments);
      continue;
    }
    assignment_t assignment = read_place(&item);
    expect(&item, "=");
    set_value(&item, &assignment, rest(&item));
    VECTOR_PUSH(&reader->attempt->pool, clause->assignments, assignment);
  } while (accept(reader, ","));
}

/* With a star among the values, only the server can tell which goes to which column. */
static void pair_values(const reader_t *reader, clause_t *clause, ranges_t values) {
  assignments_t *assignments = &clause->assignments;
  if (assignments->count == 0 || has_star(reader->tokens, values)) {
    assignments->items = POOL_NEW(&reader->attempt->pool, assignment_t, values.count);
    assignments->count = assignments->capacity = values.count;
  }
  if (values.count > assignments->count)
    fail_at(reader, values.items[assignments->count].from, SYNTAX_ERROR,
            "INSERT has more expressions than target columns");
  if (values.count < assignments->count)
    fail_at(reader, assignments->items[values.count].place.from, SYNTAX_ERROR,
            "INSERT has more target columns than expressions");
  for (size_t i = 0; i < values.count; i++)
    set_value(reader, &assignments->items[i], values.items[i]);
}

static void read_insert(reader_t *reader, clause_t *clause) {
  if (accept(reader, "default")) {
    expect(reader, "values");
    return;
  }
  if (sees(reader, "(")) {
    clause->columns = read_parentheses(reader);
    read_places(reader, clause->columns, &clause->assignments);
  }
  if (accept(reader, "overriding")) {
    if (!accept(reader, "system"))
      expect(reader, "user");
    expect(reader, "value");
    clause->overriding = (range_t){reader->at - 3, reader->at};
  }
  expect(reader, "values");
  range_t values = read_parentheses(reader);
  expect_end(reader);
  pair_values(reader, clause, range_split(reader->tokens, &reader->attempt->pool, values));
}

/* Several parts of one column may be assigned, but the whole of it only once. */
static void check_assigned_once(const reader_t *reader, const clause_t *clause) {
  attempt_t *attempt = reader->attempt;
  if (clause->assignments.count > MAX_COLUMNS)
    attempt_fail(attempt, SYNTAX_ERROR, token_offset(reader->tokens, clause->all.from),
                 "a WHEN clause assigns more than %d columns", MAX_COLUMNS);
  map_t seen = {0};
  VECTOR_EACH (assignment, clause->assignments) {
    span_t column = assignment->column;
    const assignment_t *earlier = map_get(&seen, column);
    if (!earlier)
      map_put(&seen, &attempt->pool, column, assignment);
    else if (!column.len || (assignment_is_partial(earlier) && assignment_is_partial(assignment)))
      continue;
    else if (clause->action == ACTION_UPDATE)
      attempt_fail(attempt, SYNTAX_ERROR, NO_OFFSET, "multiple assignments to same column \"%.*s\"",
                   SPAN_ARGS(column));
    else
      attempt_fail(attempt, DUPLICATE_COLUMN, token_offset(reader->tokens, assignment->place.from),
                   "column \"%.*s\" specified more than once", SPAN_ARGS(column));
  }
}

static void read_action(reader_t *reader, clause_t *clause) {
  bool has_target_row = clause->match != NOT_MATCHED;
  if (accept(reader, "do")) {
    expect(reader, "nothing");
  } else if (has_target_row && accept(reader, "delete")) {
    clause->action = ACTION_DELETE;
  } else if (has_target_row && accept(reader, "update")) {
    clause->action = ACTION_UPDATE;
    read_update(reader, clause);
  } else if (!has_target_row && accept(reader, "insert")) {
    clause->action = ACTION_INSERT;
    read_insert(reader, clause);
  } else {
    unexpected(reader);
  }
  expect_end(reader);
}

static match_t read_match(reader_t *reader) {
  bool negated = accept(reader, "not");
  expect(reader, "matched");
  if (!negated)
    return MATCHED;
  if (!accept(reader, "by"))
    return NOT_MATCHED;
  if (accept(reader, "source"))
    return NOT_MATCHED_BY_SOURCE;
  expect(reader, "target");
  return NOT_MATCHED;
}

/* At its THEN; or, if that was left out, at the action. */
static uint32_t find_condition_end(const reader_t *reader) {
  range_t range = rest(reader);
  range.to = EXPRESSION_FIND(reader->tokens, range, "then", "when");
  if (token_is(reader->tokens, range.to, "then"))
    return range.to;
  return EXPRESSION_FIND(reader->tokens, range, "update", "delete", "insert", "do");
}

static clause_t read_clause(reader_t *reader) {
  clause_t clause = {.all.from = reader->at};
  expect(reader, "when");
  clause.match = read_match(reader);
  if (accept(reader, "and"))
    clause.condition = read_expression_until(reader, find_condition_end(reader));
  expect(reader, "then");

  reader_t action = reader_of(reader, rest(reader));
  action.end = EXPRESSION_FIND(reader->tokens, rest(reader), "when", "returning");
  read_action(&action, &clause);
  clause.all.to = reader->at = action.end;
  check_assigned_once(reader, &clause);
  return clause;
}

static void read_clauses(reader_t *reader, merge_t *merge) {
  bool is_settled[NOT_MATCHED_BY_SOURCE + 1] = {0};
  do {
    clause_t clause = read_clause(reader);
    clause.number = (int)merge->clauses.count + 1;
    if (clause.number > MAX_CLAUSES)
      attempt_fail(reader->attempt, PROGRAM_LIMIT_EXCEEDED, NO_OFFSET,
                   "MERGE has more than %d WHEN clauses", MAX_CLAUSES);
    if (is_settled[clause.match])
      attempt_fail(reader->attempt, SYNTAX_ERROR, NO_OFFSET,
                   "unreachable WHEN clause specified after unconditional WHEN clause");
    is_settled[clause.match] = range_is_empty(clause.condition);
    VECTOR_PUSH(&reader->attempt->pool, merge->clauses, clause);
  } while (sees(reader, "when"));
}

static void read_returning(reader_t *reader, merge_t *merge) {
  merge->returning = rest(reader);
  uint32_t stray = RANGE_FIND(reader->tokens, merge->returning, "where", "having", "order", "limit",
                              "offset", "fetch", "union", "intersect", "except", "into");
  if (TOKEN_IN(reader->tokens, reader->at, "distinct", "all") || range_is_empty(merge->returning))
    unexpected(reader);
  range_t from = from_list(reader->tokens, merge->returning);
  reader->at = range_is_empty(from) ? stray : from.from - 1;
}

/* prod.orders and staging.orders, each always named with its schema. Redshift's MERGE takes no
 * alias for the target, so its users write that. */
static bool differ_by_schema(const reader_t *reader, const merge_t *merge,
                             const relation_t *source) {
  const tokens_t *tokens = reader->tokens;
  if (!tokens->rules.dotted_paths || !source->schema.len || !merge->target.schema.len ||
      span_equal(source->schema, merge->target.schema))
    return false;
  for (uint32_t at = merge->source.from; at < merge->all.to; at++)
    if (at != source->body.to - 1 && token_is_name(tokens, at) &&
        span_equal(token_name(tokens, &reader->attempt->pool, at), source->name) &&
        !(token_is(tokens, at - 1, ".") && token_is(tokens, at + 1, ".")))
      return false;
  return true;
}

static void check_names_differ(const reader_t *reader, const merge_t *merge) {
  VECTOR_EACH (source, merge->sources)
    if (span_equal(source->name, merge->target.name) && !differ_by_schema(reader, merge, source))
      attempt_fail(reader->attempt, DUPLICATE_ALIAS, NO_OFFSET,
                   "name \"%.*s\" specified more than once", SPAN_ARGS(source->name));
}

merge_t merge_parse(const tokens_t *tokens, attempt_t *attempt, range_t range) {
  reader_t reader = {tokens, attempt, range.from, range.to};
  merge_t merge = {.all = range};
  expect(&reader, "merge");
  expect(&reader, "into");
  read_target(&reader, &merge);
  read_source(&reader, &merge);
  expect(&reader, "on");

  uint32_t on_end = EXPRESSION_FIND(tokens, rest(&reader), "when");
  merge.removes_duplicates = on_end == range.to && token_is(tokens, on_end - 2, "remove") &&
                             token_is(tokens, on_end - 1, "duplicates");
  merge.on = read_expression_until(&reader, merge.removes_duplicates ? on_end - 2 : on_end);
  if (!merge.removes_duplicates) {
    read_clauses(&reader, &merge);
    if (accept(&reader, "returning"))
      read_returning(&reader, &merge);
    expect_end(&reader);
  }
  check_names_differ(&reader, &merge);
  return merge;
}
