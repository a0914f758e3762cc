/* IS DISTINCT FROM, IS TRUE and comparisons of rows, in the forms that Redshift takes. An edit's
 * `pivot` is the operator. What cannot be respelt for certain is left for the server to judge. */
#include "rewrite/clause.h"
#include "rewrite/print.h"
#include "rewrite/respell.h"

enum { LONGEST_COMPARISON = 500 }; /* in tokens; it bounds the search for operands */

/* Whether the token binds less tightly than IS, or is no part of an expression. */
static bool bounds_operand(const tokens_t *tokens, uint32_t at) {
  if (TOKEN_IN(tokens, at, "left", "right"))
    return !token_is(tokens, at + 1, "(");
  if (token_is(tokens, at, "not"))
    return !expression_ends_operand(tokens, at - 1); /* NOT IN and NOT LIKE bind more tightly */
  return TOKEN_IN(tokens, at, ",", "and", "or", "when", "then", "else", "select", "from", "where",
                  "on", "having", "order", "limit", "offset", "fetch", "for", "qualify", "union",
                  "intersect", "except", "as", "join", "inner", "full", "cross", "is", "returning",
                  "by", "asc", "desc", "distinct") ||
         (token_is(tokens, at, "group") && !token_is(tokens, at - 1, "within"));
}

/* A word after a whole operand is a label or a new clause, unless it is one of these. */
static bool continues_operand(const tokens_t *tokens, uint32_t at) {
  return !token_is_name(tokens, at) || !expression_ends_operand(tokens, at - 1) ||
         TOKEN_IN(tokens, at, "at", "time", "zone", "between", "escape", "filter", "over", "within",
                  "without", "precision", "varying", "operator", "year", "month", "day", "hour",
                  "minute", "second");
}

static uint32_t operand_end(const tokens_t *tokens, uint32_t at) {
  uint32_t count = (uint32_t)tokens->list.count;
  uint32_t limit = at + LONGEST_COMPARISON < count ? at + LONGEST_COMPARISON : count;
  for (; at < limit; at = token_skip(tokens, at)) {
    if (token_is(tokens, at, "case"))
      at = EXPRESSION_FIND(tokens, ((range_t){at + 1, limit}), "end");
    else if (bounds_operand(tokens, at) || TOKEN_IN(tokens, at, ")", "]", "end") ||
             !continues_operand(tokens, at))
      break;
  }
  return at < count ? at : count;
}

/* Whether the = is one of SET's, and no comparison. */
static bool is_assignment(const planner_t *planner, uint32_t at) {
  VECTOR_EACH (clause, planner->merge->clauses)
    if (clause->all.from < at && at < clause->all.to)
      VECTOR_EACH (assignment, clause->assignments)
        if (assignment->value.from == at + 1)
          return true;
  return false;
}

static uint32_t operand_start(const planner_t *planner, uint32_t at) {
  const tokens_t *tokens = planner->tokens;
  uint32_t limit = at > LONGEST_COMPARISON ? at - LONGEST_COMPARISON : 0;
  for (size_t open_cases = 0; at > limit; at--) {
    uint32_t before = at - 1;
    if (TOKEN_IN(tokens, before, ")", "]") && expression_ends_operand(tokens, before))
      at = tokens->list.items[before].partner + 1;
    else if (token_is(tokens, before, "end"))
      open_cases++;
    else if (open_cases > 0)
      open_cases -= token_is(tokens, before, "case");
    else if (bounds_operand(tokens, before) || TOKEN_IN(tokens, before, "(", "[", ")", "case") ||
             token_is(tokens, before - 1, "top") ||
             (token_is(tokens, before, "=") && is_assignment(planner, before)))
      break;
  }
  return at;
}

/* The members of a row, or else the value alone. */
static ranges_t members_of(planner_t *planner, range_t value) {
  value = expression_unwrap(planner->tokens, value);
  if (clauses_is_row(planner, value))
    return range_split(
        planner->tokens, planner->pool,
        token_inside(planner->tokens, value.from + token_is(planner->tokens, value.from, "row")));
  ranges_t alone = {0};
  VECTOR_PUSH(planner->pool, alone, value);
  return alone;
}

/* Returns false unless the two sides pair up. */
static bool pair_members(planner_t *planner, const edit_t *edit, uint32_t right_start,
                         ranges_t sides[2]) {
  sides[0] = members_of(planner, (range_t){edit->range.from, edit->pivot});
  sides[1] = members_of(planner, (range_t){right_start, edit->range.to});
  for (int side = 0; side < 2; side++)
    VECTOR_EACH (member, sides[side])
      if (range_is_empty(*member) || expression_is_star(planner->tokens, *member))
        return false;
  return sides[0].count == sides[1].count && sides[0].count > 0;
}

/* IS NULL is also true of a composite whose fields are all NULL. Redshift has none. */
static void put_is_null(planner_t *planner, range_t value) {
  put(planner, planner_is_on_redshift(planner) ? "(%R) IS NULL" : "CAST((%R) AS text) IS NULL",
      value);
}

static bool is_null(const tokens_t *tokens, range_t value) {
  return span_is_nocase(range_text(tokens, value), "null");
}

static void put_not_distinct(planner_t *planner, range_t left, range_t right) {
  bool has_null = is_null(planner->tokens, left) || is_null(planner->tokens, right);
  put(planner, has_null ? "(" : "((%R) = (%R) OR ", left, right);
  put_is_null(planner, left);
  put(planner, " AND ");
  put_is_null(planner, right);
  put(planner, ")");
}

static void put_distinct(planner_t *planner, const edit_t *edit) {
  bool is_negated = token_is(planner->tokens, edit->pivot + 1, "not");
  ranges_t sides[2];
  /* Each operand is written twice. */
  if (!pair_members(planner, edit, edit->pivot + 3 + is_negated, sides) ||
      clauses_is_volatile(planner, edit->range)) {
    put(planner, "%R", edit->range);
    return;
  }
  for (size_t i = 0; i < sides[0].count; i++) {
    put(planner, i > 0 ? " AND " : " (CASE WHEN ");
    put_not_distinct(planner, sides[0].items[i], sides[1].items[i]);
  }
  put(planner, " THEN 0 ELSE 1 END = %d) ", !is_negated);
}

static void put_truth(planner_t *planner, const edit_t *edit) {
  const tokens_t *tokens = planner->tokens;
  put(planner,
      token_is(tokens, edit->range.to - 1, "true") ? " (CASE WHEN (%R)" : " (CASE WHEN NOT (%R)",
      (range_t){edit->range.from, edit->pivot});
  put(planner, " THEN 1 ELSE 0 END = %d) ", !token_is(tokens, edit->pivot + 1, "not"));
}

static void put_row_comparison(planner_t *planner, const edit_t *edit) {
  bool is_equality = token_is(planner->tokens, edit->pivot, "=");
  ranges_t sides[2];
  if (!pair_members(planner, edit, edit->pivot + 1, sides)) {
    put(planner, "%R", edit->range);
    return;
  }
  for (size_t i = 0; i < sides[0].count; i++) {
    put(planner, i == 0 ? " (" : is_equality ? " AND " : " OR ");
    put(planner, is_equality ? "(%R) = (%R)" : "(%R) <> (%R)", sides[0].items[i],
        sides[1].items[i]);
  }
  put(planner, ") ");
}

static void respell_rows(planner_t *planner, uint32_t at) {
  const tokens_t *tokens = planner->tokens;
  uint32_t open = tokens->list.items[at - 1].partner;
  range_t left = {open - token_is(tokens, open - 1, "row"), at};
  range_t right = {at + 1, token_skip(tokens, at + 1 + token_is(tokens, at + 1, "row"))};
  bool stands_free =
      (bounds_operand(tokens, left.from - 1) || token_is(tokens, left.from - 1, "(")) &&
      (token_kind(tokens, right.to) != TOKEN_SYMBOL || TOKEN_IN(tokens, right.to, ")", ","));
  if (stands_free && clauses_is_row(planner, left) && clauses_is_row(planner, right))
    edit_add(planner,
             (edit_t){.range = {left.from, right.to}, .print = put_row_comparison, .pivot = at});
}

/* What is to the left may be the end of a BETWEEN, or of another IS. */
static bool is_whole(const planner_t *planner, range_t range) {
  const tokens_t *tokens = planner->tokens;
  uint32_t before = range.from - 1;
  if (range.to - range.from >= LONGEST_COMPARISON || TOKEN_IN(tokens, before, "is", "from") ||
      token_is(tokens, before - 1, "is"))
    return false;
  if (token_is(tokens, before, "and"))
    range.from = operand_start(planner, before);
  return EXPRESSION_FIND(tokens, range, "between") == range.to;
}

static void respell_is(planner_t *planner, uint32_t is) {
  const tokens_t *tokens = planner->tokens;
  uint32_t word = is + 1 + token_is(tokens, is + 1, "not");
  edit_t edit;
  if (TOKEN_IN(tokens, word, "true", "false"))
    edit = (edit_t){.range.to = word + 1, .print = put_truth, .pivot = is};
  else if (token_is(tokens, word, "distinct") && token_is(tokens, word + 1, "from"))
    edit = (edit_t){.range.to = operand_end(tokens, word + 2), .print = put_distinct, .pivot = is};
  else
    return;
  edit.range.from = operand_start(planner, is);
  if (edit.range.from < is && is_whole(planner, edit.range))
    edit_add(planner, edit);
}

void respell_comparison(planner_t *planner, uint32_t at) {
  const tokens_t *tokens = planner->tokens;
  if (token_is(tokens, at, "is"))
    respell_is(planner, at);
  else if (TOKEN_IN(tokens, at, "=", "<>", "!=") && token_is(tokens, at - 1, ")"))
    respell_rows(planner, at);
}
