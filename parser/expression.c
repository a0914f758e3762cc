#include "parser/expression.h"

bool expression_opens_query(const tokens_t *tokens, uint32_t at) {
  if (!token_is(tokens, at, "("))
    return false;
  if (token_is(tokens, at + 1, "("))
    return TOKEN_IN(tokens, token_skip(tokens, at + 1), "union", "intersect", "except", "minus",
                    "order", "limit", "offset", "fetch");
  return TOKEN_IN(tokens, at + 1, "select", "with", "table") ||
         (token_is(tokens, at + 1, "values") && token_is(tokens, at + 2, "("));
}

bool expression_ends_operand(const tokens_t *tokens, uint32_t at) {
  switch (token_kind(tokens, at)) {
  case TOKEN_NONE:
    return false;
  case TOKEN_SYMBOL:
    return TOKEN_IN(tokens, at, ")", "]") &&
           !token_is(tokens, tokens->list.items[at].partner - 1, "operator") &&
           !(token_is(tokens, tokens->list.items[at].partner - 1, "on") &&
             token_is(tokens, tokens->list.items[at].partner - 2, "distinct"));
  case TOKEN_RESERVED:
    return TOKEN_IN(tokens, at, "null", "true", "false", "end", "isnull", "notnull", "user",
                    "current_date", "current_time", "current_timestamp", "localtime",
                    "localtimestamp", "current_user", "session_user", "current_role");
  case TOKEN_KEYWORD:
    if (token_is(tokens, at, "zone"))
      return !token_is(tokens, at - 2, "at");
    if (token_is(tokens, at, "by"))
      return !TOKEN_IN(tokens, at - 1, "group", "order", "partition");
    if (TOKEN_IN(tokens, at, "between", "escape") && !TOKEN_IN(tokens, at - 1, "between", "escape"))
      return !token_is(tokens, at - 1, "not") && !expression_ends_operand(tokens, at - 1);
    return true;
  default:
    return true;
  }
}

uint32_t expression_find(const tokens_t *tokens, range_t range, const char *const *spellings) {
  size_t open_cases = 0;
  for (uint32_t at = range.from; at < range.to; at = token_skip(tokens, at)) {
    if (open_cases == 0 && token_is_among(tokens, at, spellings))
      return at;
    if (token_is(tokens, at, "case"))
      open_cases++;
    else if (open_cases > 0 && token_is(tokens, at, "end"))
      open_cases--;
  }
  return range.to;
}

range_t expression_unwrap(const tokens_t *tokens, range_t range) {
  while (token_is(tokens, range.from, "(") && token_skip(tokens, range.from) == range.to &&
         !expression_opens_query(tokens, range.from)) {
    range_t inside = token_inside(tokens, range.from);
    if (range_is_empty(inside) || RANGE_FIND(tokens, inside, ",") != inside.to)
      break;
    range = inside;
  }
  return range;
}

bool expression_is_untyped(const tokens_t *tokens, range_t range) {
  range = expression_unwrap(tokens, range);
  bool is_alone = range.to == range.from + 1 || token_is(tokens, range.from + 1, "collate");
  if (range_is_empty(range) || !is_alone || range.to > range.from + 3)
    return false;
  if (token_kind(tokens, range.from) == TOKEN_STRING)
    return !strchr("bxn", ascii_lower(token_text(tokens, range.from).base[0]));
  return token_kind(tokens, range.from) == TOKEN_PARAMETER || token_is(tokens, range.from, "null");
}

bool expression_is_star(const tokens_t *tokens, range_t range) {
  range = expression_unwrap(tokens, range);
  return token_is(tokens, range.to - 1, "*") && token_is(tokens, range.to - 2, ".");
}

bool expression_has_query(const tokens_t *tokens, range_t range) {
  for (uint32_t at = range.from; at < range.to; at++)
    if (expression_opens_query(tokens, at))
      return true;
  return false;
}

static bool names_type(const tokens_t *tokens, uint32_t at) {
  return TOKEN_IN(tokens, at - 1, "::", "as") || token_is(tokens, at, "varying");
}

static bool is_pure_function(const tokens_t *tokens, uint32_t at) {
  return TOKEN_IN(tokens, at, "abs", "btrim", "ceil", "coalesce", "concat", "date", "date_part",
                  "date_trunc", "extract", "floor", "greatest", "least", "length", "lower", "lpad",
                  "ltrim", "md5", "merge_action", "mod", "now", "nullif", "position", "replace",
                  "round", "rpad", "rtrim", "split_part", "substr", "substring", "to_char",
                  "to_date", "to_timestamp", "trim", "trunc", "upper");
}

bool expression_calls_at(const tokens_t *tokens, uint32_t at) {
  return token_is(tokens, at + 1, "(") && token_is_name(tokens, at) && !names_type(tokens, at) &&
         !TOKEN_IN(tokens, at, "row", "exists", "values", "between", "operator") &&
         !is_pure_function(tokens, at);
}

bool expression_has_call(const tokens_t *tokens, range_t range) {
  for (uint32_t at = range.from; at < range.to; at++)
    if (expression_calls_at(tokens, at))
      return true;
  return false;
}

bool expression_is_repeatable(const tokens_t *tokens, range_t range) {
  return !expression_has_call(tokens, range) && !expression_has_query(tokens, range);
}

bool expression_cannot_fail(const tokens_t *tokens, range_t range) {
  for (uint32_t at = range.from; at < range.to; at++) {
    bool casts_constant = token_is(tokens, at, "::") &&
                          token_kind(tokens, at - 1) >= TOKEN_STRING &&
                          token_kind(tokens, at - 1) <= TOKEN_PARAMETER;
    bool is_sign = token_is(tokens, at, "-") && token_kind(tokens, at + 1) == TOKEN_NUMBER &&
                   !expression_ends_operand(tokens, at - 1);
    if (token_kind(tokens, at) == TOKEN_SYMBOL && !casts_constant && !is_sign &&
        !TOKEN_IN(tokens, at, "(", ")", ",", ".", "=", "<>", "!=", "<", "<=", ">", ">="))
      return false;
    if (token_is(tokens, at, "(") && !token_is(tokens, at - 1, "coalesce") && at > range.from &&
        (token_is_name(tokens, at - 1) || TOKEN_IN(tokens, at - 1, "cast", "left", "right")))
      return false;
  }
  return !expression_has_query(tokens, range);
}

range_t expression_without_label(const tokens_t *tokens, range_t item) {
  uint32_t last = item.to - 1;
  if (item.to < item.from + 2)
    return item;
  if (token_is(tokens, last - 1, "as"))
    return (range_t){item.from, last - 1};
  bool continues_syntax =
      TOKEN_IN(tokens, last, "year", "month", "day", "hour", "minute", "second", "precision",
               "varying", "char", "character", "zone", "normalized");
  if (token_is_name(tokens, last) && expression_ends_operand(tokens, last - 1) &&
      !continues_syntax && !token_is(tokens, last - 1, "over"))
    item.to = last;
  return item;
}

/* The AND that ends the first term: not one that belongs to a BETWEEN. */
static uint32_t find_conjunction(const tokens_t *tokens, range_t range) {
  for (;;) {
    uint32_t at = EXPRESSION_FIND(tokens, range, "and", "between");
    if (at == range.to || token_is(tokens, at, "and"))
      return at;
    at = EXPRESSION_FIND(tokens, ((range_t){at, range.to}), "and");
    if (at == range.to)
      return at;
    range.from = at + 1;
  }
}

static void add_terms(const tokens_t *tokens, pool_t *pool, range_t range, ranges_t *terms) {
  range = expression_unwrap(tokens, range);
  if (EXPRESSION_FIND(tokens, range, "or") != range.to ||
      find_conjunction(tokens, range) == range.to) {
    VECTOR_PUSH(pool, *terms, range);
    return;
  }
  for (uint32_t end; range.from < range.to; range.from = end + 1) {
    end = find_conjunction(tokens, range);
    if (end > range.from)
      add_terms(tokens, pool, (range_t){range.from, end}, terms);
  }
}

ranges_t expression_terms(const tokens_t *tokens, pool_t *pool, range_t range) {
  ranges_t terms = {0};
  add_terms(tokens, pool, range, &terms);
  return terms;
}

bool expression_is_equality(const tokens_t *tokens, range_t range, range_t *left, range_t *right) {
  uint32_t equals = EXPRESSION_FIND(tokens, range, "=");
  if (equals == range.from || equals + 1 >= range.to ||
      EXPRESSION_FIND(tokens, range, "not", "and", "or", "is", "isnull", "notnull", "any", "all",
                      "some") != range.to)
    return false;
  *left = expression_unwrap(tokens, (range_t){range.from, equals});
  *right = expression_unwrap(tokens, (range_t){equals + 1, range.to});
  return true;
}
