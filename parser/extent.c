#include "parser/extent.h"

void extent_add(node_t *node, const tokens_t *tokens, range_t range) {
  if (range_is_empty(range) || range_is_empty(node->range)) {
    node->range = range_is_empty(range) ? node->range : range;
    return;
  }
  const token_t *list = tokens->list.items;
  uint32_t first = range.from < node->range.from ? range.from : node->range.from;
  uint32_t last = (range.to > node->range.to ? range.to : node->range.to) - 1;
  while (list[first].opener != list[last].opener) {
    uint32_t *deeper = list[first].depth >= list[last].depth ? &first : &last;
    *deeper = list[*deeper].opener;
  }
  node->range = (range_t){first, token_skip(tokens, last)};
}

range_t extent_of_type(const tokens_t *tokens, uint32_t at) {
  bool is_interval = token_is(tokens, at, "interval");
  uint32_t end = token_is_name(tokens, at) ? token_name_end(tokens, at) : at + 1;
  for (;;) {
    if (TOKEN_IN(tokens, end, "with", "without") && token_is(tokens, end + 1, "time"))
      end += 3;
    else if (TOKEN_IN(tokens, end, "(", "[", "precision", "varying", "character", "char", "array"))
      end = token_skip(tokens, end);
    else if (is_interval &&
             (token_kind(tokens, end) == TOKEN_STRING ||
              TOKEN_IN(tokens, end, "year", "month", "day", "hour", "minute", "second", "to",
                       "years", "months", "weeks", "days", "hours", "minutes", "seconds")))
      end++;
    else
      return (range_t){at, end};
  }
}

/* The grammar folds signs into a number. */
static uint32_t constant_end(const tokens_t *tokens, uint32_t at) {
  while (token_is(tokens, at, "-"))
    at++;
  while (token_kind(tokens, at) == TOKEN_STRING && token_kind(tokens, at + 1) == TOKEN_STRING)
    at++;
  return token_skip(tokens, at);
}

/* It gives any other constant the place of a minus before it too, though that stays an operator. */
static uint32_t own_anchor(const tokens_t *tokens, uint32_t anchor) {
  uint32_t at = anchor;
  while (token_is(tokens, anchor, "-") && TOKEN_IN(tokens, at, "-", "("))
    at++;
  return token_kind(tokens, at) == TOKEN_NUMBER ? anchor : at;
}

/* Where the words that the anchor starts end: a name and its arguments, or IS and what it tests. */
static uint32_t anchor_end(const node_t *node, const tokens_t *tokens, uint32_t at) {
  if (node->kind == NODE_NAME || node->kind == NODE_TABLE)
    return at + 2 * (uint32_t)(node->names.count + node->has_star) - 1;
  if (node->kind == NODE_CONSTANT || node->kind == NODE_STRING)
    return constant_end(tokens, at);
  if (node->kind == NODE_COLLATE)
    return token_name_end(tokens, at + 1);
  while (node->kind == NODE_SUBQUERY && at < tokens->list.count &&
         (!token_is(tokens, at, "(") || token_is(tokens, at - 1, "operator")))
    at = token_skip(tokens, at);
  if (token_is(tokens, at, "is")) {
    at += 1 + token_is(tokens, at + 1, "not");
    if (token_is(tokens, at, "json"))
      return token_json_test_end(tokens, at);
    return at + 1 + TOKEN_IN(tokens, at, "nfc", "nfd", "nfkc", "nfkd");
  }
  if (token_kind(tokens, at) == TOKEN_SYMBOL || token_kind(tokens, at) == TOKEN_PARAMETER)
    return token_skip(tokens, at);
  uint32_t end = token_is_name(tokens, at) ? token_name_end(tokens, at) : at + 1;
  return TOKEN_IN(tokens, end, "(", "[") ? token_skip(tokens, end) : end;
}

/* The parentheses of a query, found from some of its own tokens. */
static range_t brackets_of_query(const tokens_t *tokens, range_t some) {
  const token_t *list = tokens->list.items;
  uint32_t open = range_is_empty(some) ? NO_TOKEN : some.from;
  if (open != NO_TOKEN)
    open = list[open].opener;
  while (open != NO_TOKEN && !token_opens_query(tokens, open))
    open = list[open].opener;
  if (open == NO_TOKEN)
    return some;
  for (range_t query = {open, token_skip(tokens, open)};;) {
    query = range_wrap(tokens, query);
    if (!token_opens_query(tokens, query.from - 1))
      return query;
    query = (range_t){query.from - 1, token_skip(tokens, query.from - 1)};
  }
}

/* Found from the values, which lie in the rows' parentheses. */
static range_t list_of_values(const tokens_t *tokens, const node_t *values) {
  VECTOR_EACH (child, values->children) {
    if ((*child)->kind == NODE_WITH_ENTRY || range_is_empty((*child)->range))
      continue;
    uint32_t at = (*child)->range.from;
    while (at != NO_TOKEN && !token_opens_values(tokens, at - 1))
      at = tokens->list.items[at].opener;
    if (at != NO_TOKEN)
      return (range_t){at - 1, token_values_end(tokens, at - 1)};
  }
  return values->range;
}

static uint32_t fields_end(const tokens_t *tokens, uint32_t at) {
  while (TOKEN_IN(tokens, at, ".", "["))
    at = token_is(tokens, at, ".") ? at + 2 : token_skip(tokens, at);
  return at;
}

static void add_label(node_t *output, const tokens_t *tokens) {
  output->has_bare_label = !token_is(tokens, output->range.to, "as");
  output->range.to += output->has_bare_label ? 1 : 2;
}

/* The tokens that a child adds to its parent's. Parentheses around an output are its query's. */
static range_t share_of(const node_t *parent, const node_t *child, const tokens_t *tokens) {
  if (parent->kind == NODE_DERIVED_TABLE)
    return brackets_of_query(tokens, child->range);
  if (child->kind == NODE_OUTPUT || (parent->kind == NODE_OUTPUT && child->kind == NODE_OPAQUE))
    return child->range;
  return range_wrap(tokens, child->range);
}

void extent_finish(node_t *node, const tokens_t *tokens, uint32_t anchor) {
  VECTOR_EACH (child, node->children)
    extent_add(node, tokens, share_of(node, *child, tokens));
  if (node_is_constant(node) && node->kind != NODE_COLLATE)
    anchor = own_anchor(tokens, anchor);
  if (anchor != NO_TOKEN)
    extent_add(node, tokens,
               node->kind == NODE_OUTPUT ? (range_t){anchor, token_skip(tokens, anchor)}
                                         : (range_t){anchor, anchor_end(node, tokens, anchor)});
  if (node->kind == NODE_VALUES)
    node->range = list_of_values(tokens, node);
  else if (node->kind == NODE_FIELD)
    node->range.to = fields_end(tokens, node->range.to);
  else if (node->kind == NODE_OUTPUT && node->alias.text.len > 0)
    add_label(node, tokens);
  else if (node->is_case)
    node->range.to += token_is(tokens, node->range.to, "end");
}
