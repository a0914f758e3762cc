#include "parser/from.h"

#include "parser/expression.h"

uint32_t dotted_name_end(const tokens_t *tokens, uint32_t at) {
  if (!token_is_name(tokens, at))
    return at;
  for (at++; token_is(tokens, at, ".") && token_is_name(tokens, at + 1);)
    at += 2;
  return at;
}

static bool holds_query(const tokens_t *tokens, uint32_t at) {
  return expression_opens_query(
      tokens, expression_unwrap(tokens, (range_t){at, token_skip(tokens, at)}).from);
}

static void name_after_itself(const tokens_t *tokens, pool_t *pool, relation_t *relation,
                              range_t name) {
  relation->name_token = name.to - 1;
  relation->name = token_name(tokens, pool, name.to - 1);
  if (name.to - name.from >= 3)
    relation->schema = token_name(tokens, pool, name.to - 3);
}

/* Reads up to the alias. Returns where that would stand. */
static uint32_t read_body(const tokens_t *tokens, pool_t *pool, uint32_t at, relation_t *relation) {
  if (token_is(tokens, at, "only") && token_is(tokens, at + 1, "(")) {
    read_body(tokens, pool, at + 2, relation);
    return token_skip(tokens, at + 1);
  }
  at += token_is(tokens, at, "only");
  uint32_t end = dotted_name_end(tokens, at);
  if (token_is(tokens, at, "(")) {
    relation->kind = holds_query(tokens, at) ? RELATION_QUERY : RELATION_JOIN;
    end = token_skip(tokens, at);
  } else if (token_is(tokens, at, "rows") && token_is(tokens, at + 1, "from")) {
    relation->kind = RELATION_FUNCTION;
    relation->name_token = at + 3;
    relation->name = token_name(tokens, pool, at + 3);
    end = token_skip(tokens, at + 2);
  } else if (end > at) {
    name_after_itself(tokens, pool, relation, (range_t){at, end});
    relation->kind = token_is(tokens, end, "(") ? RELATION_FUNCTION : RELATION_TABLE;
    if (relation->kind == RELATION_FUNCTION)
      end = token_skip(tokens, end);
  } else {
    relation->kind = RELATION_FUNCTION; /* one that is a keyword, such as current_date */
    end = token_is(tokens, at + 1, "(") ? token_skip(tokens, at + 1) : at + 1;
  }
  relation->body = (range_t){at, end};
  if (token_is(tokens, end, "with") && token_is(tokens, end + 1, "ordinality"))
    return end + 2;
  return end + token_is(tokens, end, "*");
}

static void add_relations(const tokens_t *tokens, pool_t *pool, range_t list, relations_t *found) {
  for (uint32_t at = list.from; at < list.to;) {
    relation_t relation = {.is_lateral = token_is(tokens, at, "lateral")};
    at = read_body(tokens, pool, at + relation.is_lateral, &relation);
    if (relation.body.to > list.to)
      return;
    at += token_is(tokens, at, "as");
    if (at < list.to && token_is_name(tokens, at)) {
      relation.has_alias = true;
      relation.name_token = at;
      relation.name = token_name(tokens, pool, at);
      relation.schema = (span_t){0};
    }
    /* Shedding all of its parentheses at once saves reading a join again for each pair. */
    if (relation.kind == RELATION_JOIN && !relation.has_alias)
      add_relations(tokens, pool,
                    expression_unwrap(tokens, token_inside(tokens, relation.body.from)), found);
    else
      VECTOR_PUSH(pool, *found, relation);
    at = RANGE_FIND(tokens, ((range_t){at, list.to}), ",", "join") + 1;
  }
}

relations_t from_relations(const tokens_t *tokens, pool_t *pool, range_t list) {
  relations_t found = {0};
  add_relations(tokens, pool, list, &found);
  return found;
}

range_t from_list(const tokens_t *tokens, range_t select) {
  uint32_t from = RANGE_FIND(tokens, select, "from");
  while (from < select.to && token_is(tokens, from - 1, "distinct"))
    from = RANGE_FIND(tokens, ((range_t){from + 1, select.to}), "from");
  if (from == select.to)
    return (range_t){select.to, select.to};
  range_t list = {from + 1, select.to};
  list.to = RANGE_FIND(tokens, list, "where", "group", "having", "window", "qualify", "order",
                       "limit", "offset", "fetch", "for");
  return list;
}
