#include "parser/mention.h"

#include "parser/expression.h"

typedef struct {
  const tokens_t *tokens;
  pool_t *pool;
  const merge_t *merge;
  mentions_t *found;
} finder_t;

typedef struct {
  uint64_t hidden; /* a bit for each relation of the MERGE whose name a subquery has taken */
  bool is_in_subquery;
  place_t place;
  bool is_in_output;
} scope_t;

static void walk(const finder_t *finder, range_t range, scope_t scope);

static const relation_t *relation_at(const merge_t *merge, int index) {
  return index == RELATION_OF_TARGET ? &merge->target : &merge->sources.items[index];
}

/* Goes through the sources and then the target; RELATION_UNKNOWN follows that. */
static int next_relation(const merge_t *merge, int index) {
  return index + 1 == (int)merge->sources.count ? RELATION_OF_TARGET : index + 1;
}

/* The relation that the first `parts` parts of the dotted name at `start` stand for. */
static int find_relation(const finder_t *finder, uint32_t start, uint32_t parts, scope_t scope) {
  uint32_t last = start + 2 * (parts - 1);
  span_t name = token_name(finder->tokens, finder->pool, last);
  span_t schema = parts > 1 ? token_name(finder->tokens, finder->pool, last - 2) : (span_t){0};
  for (int i = 0; i != RELATION_UNKNOWN; i = next_relation(finder->merge, i)) {
    const relation_t *relation = relation_at(finder->merge, i);
    bool schema_fits =
        parts == 1 || (!relation->has_alias &&
                       (relation->schema.len == 0 || span_equal(relation->schema, schema)));
    if (!(scope.hidden >> i & 1) && schema_fits && span_equal(relation->name, name))
      return i;
  }
  return RELATION_UNKNOWN;
}

/* Whether a lone word stands where a value can, and is no part of the syntax around it. */
static bool is_operand(const tokens_t *tokens, uint32_t at) {
  if (expression_ends_operand(tokens, at - 1) || token_kind(tokens, at + 1) == TOKEN_STRING ||
      TOKEN_IN(tokens, at + 1, "=>", ":=") || token_is(tokens, at - 1, "is"))
    return false;
  if (token_is(tokens, at - 1, "not") &&
      (token_is(tokens, at - 2, "is") || token_is(tokens, at, "between")))
    return false;
  if (TOKEN_IN(tokens, at, "time", "timestamp", "double", "character", "name") &&
      (TOKEN_IN(tokens, at + 1, "zone", "with", "without", "precision", "varying") ||
       token_is(tokens, at - 2, "xmlelement")))
    return false;
  if (token_is(tokens, at - 1, "to") && !token_is(tokens, at - 2, "similar"))
    return false;
  if (!token_is(tokens, at - 1, "("))
    return true;
  /* The first argument of these is a unit or a type; of all but extract, only on Redshift. */
  return !token_is(tokens, at - 2, "extract") &&
         !(tokens->rules.dotted_paths &&
           TOKEN_IN(tokens, at - 2, "dateadd", "datediff", "date_part", "datepart", "convert"));
}

static bool stands_alone(const tokens_t *tokens, range_t item, range_t list) {
  return (item.from == list.from || TOKEN_IN(tokens, item.from - 1, ",", "select", "distinct")) &&
         (item.to == list.to || TOKEN_IN(tokens, item.to, ",", "from"));
}

/* A column gives its name to an item that is only that column, perhaps with a cast. */
static uint32_t find_label_end(const tokens_t *tokens, range_t item, range_t list) {
  if (token_is(tokens, item.to, "::")) {
    item.to = dotted_name_end(tokens, item.to + 1);
    item.to = token_is(tokens, item.to, "(") ? token_skip(tokens, item.to) : item.to;
  }
  return stands_alone(tokens, item, list) ? item.to : 0;
}

static void follow_path(const tokens_t *tokens, mention_t *mention) {
  for (uint32_t *end = &mention->range.to;; mention->has_path = true) {
    if (token_is(tokens, *end, ".") && token_is_name(tokens, *end + 1))
      *end += 2;
    else if (token_is(tokens, *end, "[") && token_kind(tokens, *end + 1) == TOKEN_NUMBER &&
             token_is(tokens, *end + 2, "]"))
      *end += 3;
    else
      return;
  }
}

/* Returns the end of what it has read. */
static uint32_t read_name(const finder_t *finder, uint32_t start, range_t list, scope_t scope) {
  const tokens_t *tokens = finder->tokens;
  uint32_t end = dotted_name_end(tokens, start);
  if (token_is(tokens, end, "(") || TOKEN_IN(tokens, start - 1, ".", "::", "as", "collate"))
    return end;

  mention_t mention = {.relation = RELATION_UNKNOWN,
                       .is_in_subquery = scope.is_in_subquery,
                       .is_in_output = scope.is_in_output};
  bool has_star = token_is(tokens, end, ".") && token_is(tokens, end + 1, "*");
  uint32_t qualifiers = (end - start + 1) / 2 - !has_star;
  uint32_t parts = tokens->rules.dotted_paths && !has_star ? 1 : qualifiers;
  for (; parts > 0 && parts <= qualifiers && parts <= 3; parts++) {
    mention.relation = find_relation(finder, start, parts, scope);
    if (mention.relation != RELATION_UNKNOWN)
      break;
  }

  if (mention.relation != RELATION_UNKNOWN) {
    mention.range = (range_t){start, start + 2 * parts + 1};
    if (!has_star)
      mention.column = token_name(tokens, finder->pool, mention.range.to - 1);
    else if (scope.place != PLACE_VALUE && stands_alone(tokens, mention.range, list))
      mention.kind = MENTION_COLUMNS;
    else
      mention.kind = MENTION_ROW;
  } else if ((qualifiers == 0 || tokens->rules.dotted_paths) && is_operand(tokens, start)) {
    mention.kind = MENTION_BARE;
    mention.range = range_of(start);
    mention.column = token_name(tokens, finder->pool, start);
  } else {
    return end;
  }
  if (tokens->rules.dotted_paths && !has_star)
    follow_path(tokens, &mention);
  if (scope.place == PLACE_OUTPUT)
    mention.label_end = find_label_end(tokens, mention.range, list);
  VECTOR_PUSH(finder->pool, *finder->found, mention);
  return mention.range.to > end ? mention.range.to : end;
}

static uint64_t names_taken(const finder_t *finder, relations_t declared) {
  uint64_t taken = 0;
  VECTOR_EACH (relation, declared)
    for (int i = 0; i != RELATION_UNKNOWN; i = next_relation(finder->merge, i))
      if (span_equal(relation->name, relation_at(finder->merge, i)->name))
        taken |= (uint64_t)1 << i;
  return taken;
}

/* A table's own name mentions nothing, and an item of FROM sees at most those before it. */
static void walk_select(const finder_t *finder, range_t select, scope_t outer) {
  range_t from = from_list(finder->tokens, select);
  relations_t declared = from_relations(finder->tokens, finder->pool, from);
  scope_t scope = {outer.hidden | names_taken(finder, declared), true, PLACE_OUTPUT, true};
  range_t outputs = {select.from, from.from};
  outputs.to = select.from = RANGE_FIND(finder->tokens, outputs, "where", "group", "order");
  walk(finder, outputs, scope);

  scope.place = PLACE_VALUE;
  scope.is_in_output = false;
  scope_t lateral = outer;
  VECTOR_EACH (relation, declared) {
    bool sees_neighbours = relation->is_lateral || relation->kind != RELATION_QUERY;
    walk(finder, (range_t){select.from, relation->body.from}, scope);
    if (relation->kind != RELATION_TABLE)
      walk(finder, relation->body,
           relation->kind == RELATION_JOIN ? scope
           : sees_neighbours               ? lateral
                                           : outer);
    lateral.hidden |= names_taken(finder, (relations_t){relation, 1, 1});
    select.from = relation->body.to;
  }
  walk(finder, select, scope);
}

static void walk_query(const finder_t *finder, range_t query, scope_t scope) {
  for (uint32_t end; query.from < query.to; query.from = end + 1) {
    end = RANGE_FIND(finder->tokens, query, "union", "intersect", "except", "minus");
    uint32_t select = RANGE_FIND(finder->tokens, ((range_t){query.from, end}), "select");
    scope = (scope_t){scope.hidden, true, PLACE_VALUE, false};
    walk(finder, (range_t){query.from, select}, scope);
    walk_select(finder, (range_t){select, end}, scope);
  }
}

/* Whether the bracket opens ROW(...), (a, b) or a row of VALUES, in which a star expands. */
static bool opens_row(const tokens_t *tokens, uint32_t at) {
  range_t inside = token_inside(tokens, at);
  if (TOKEN_IN(tokens, at - 1, "row", "values"))
    return true;
  return token_is(tokens, at, "(") && !token_is_name(tokens, at - 1) &&
         !token_is(tokens, at - 1, "in") && RANGE_FIND(tokens, inside, ",") != inside.to;
}

static place_t place_inside(const tokens_t *tokens, uint32_t at) {
  /* These name their elements after their arguments. */
  if (TOKEN_IN(tokens, at - 1, "xmlforest", "xmlattributes"))
    return PLACE_OUTPUT;
  return opens_row(tokens, at) ? PLACE_ROW : PLACE_VALUE;
}

/* (s).x and (s.*).x, where s is a relation of the source. Returns the end, or `open` if it is not.
 */
static uint32_t read_field_of_row(const finder_t *finder, uint32_t open, scope_t scope) {
  const tokens_t *tokens = finder->tokens;
  range_t row = token_inside(tokens, open);
  bool is_row =
      row.to == row.from + 1 || (row.to == row.from + 3 && expression_is_star(tokens, row));
  if (!token_is(tokens, open, "(") || !is_row || !token_is_name(tokens, row.from) ||
      token_is_name(tokens, open - 1) || !token_is(tokens, row.to + 1, ".") ||
      !token_is_name(tokens, row.to + 2))
    return open;
  int relation = find_relation(finder, row.from, 1, scope);
  if (relation >= RELATION_OF_TARGET || (scope.is_in_subquery && row.to == row.from + 1))
    return open;
  VECTOR_PUSH(finder->pool, *finder->found,
              (mention_t){.kind = MENTION_COLUMN,
                          .range = {open, row.to + 3},
                          .relation = relation,
                          .column = token_name(tokens, finder->pool, row.to + 2),
                          .is_in_subquery = scope.is_in_subquery,
                          .is_in_output = scope.is_in_output,
                          .has_path = true});
  return row.to + 3;
}

static void walk(const finder_t *finder, range_t range, scope_t scope) {
  const tokens_t *tokens = finder->tokens;
  for (uint32_t at = range.from; at < range.to;) {
    if (token_is_name(tokens, at)) {
      at = read_name(finder, at, range, scope);
      continue;
    }
    uint32_t next = read_field_of_row(finder, at, scope);
    if (next > at) {
      at = next;
      continue;
    }
    next = token_skip(tokens, at);
    if (next > range.to) {
      next = at + 1; /* The range ends inside a parenthesised join. */
    } else if (expression_opens_query(tokens, at)) {
      walk_query(finder, token_inside(tokens, at), scope);
    } else if (next > at + 1) {
      scope_t inner = {scope.hidden, scope.is_in_subquery, place_inside(tokens, at),
                       scope.is_in_output};
      walk(finder, token_inside(tokens, at), inner);
    }
    at = next;
  }
}

void mentions_find(mentions_t *found, const tokens_t *tokens, pool_t *pool, const merge_t *merge,
                   range_t expression, place_t place) {
  if (place == PLACE_OUTPUT && span_is(range_text(tokens, expression), "*")) {
    VECTOR_PUSH(pool, *found,
                (mention_t){.kind = MENTION_COLUMNS,
                            .range = expression,
                            .relation = RELATION_UNKNOWN,
                            .label_end = expression.to});
    return;
  }
  finder_t finder = {tokens, pool, merge, found};
  walk(&finder, expression, (scope_t){.place = place, .is_in_output = place == PLACE_OUTPUT});
}
