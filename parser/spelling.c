#include "parser/spelling.h"

#include "parser/tree.h"

/* The first token from `at` on that is no parenthesis, no qualifier and no part of a :: cast. */
static uint32_t next_of_substance(const tokens_t *tokens, uint32_t at, uint32_t end) {
  while (at < end) {
    if (token_is(tokens, at, "::")) {
      at = token_name_end(tokens, at + 1);
      while (TOKEN_IN(tokens, at, "varying", "precision", "with", "without", "time", "zone"))
        at++;
    } else if (token_is_name(tokens, at) && token_is(tokens, at + 1, ".")) {
      at += 2;
    } else if (TOKEN_IN(tokens, at, "(", ")")) {
      at++;
    } else {
      return at;
    }
  }
  return end;
}

static span_t spelling_of(const tokens_t *tokens, pool_t *pool, uint32_t at) {
  if (token_is(tokens, at, "!="))
    return SPAN("<>");
  bool is_word = token_is_name(tokens, at) || token_kind(tokens, at) == TOKEN_RESERVED;
  return is_word ? token_name(tokens, pool, at) : token_text(tokens, at);
}

static bool has_same_tokens(pool_t *pool, const tokens_t *left, range_t in_left,
                            const tokens_t *right, range_t in_right) {
  for (;; in_left.from++, in_right.from++) {
    in_left.from = next_of_substance(left, in_left.from, in_left.to);
    in_right.from = next_of_substance(right, in_right.from, in_right.to);
    if (range_is_empty(in_left) || range_is_empty(in_right))
      return range_is_empty(in_left) && range_is_empty(in_right);
    if (!span_equal(spelling_of(left, pool, in_left.from), spelling_of(right, pool, in_right.from)))
      return false;
  }
}

static const node_t *under_casts(const node_t *node) {
  while (node->kind == NODE_CAST)
    node = node_child(node, 0);
  return node;
}

/* How a run of AND or of OR is grouped makes no difference. */
static void list_operands(pool_t *pool, const node_t *node, nodes_t *operands) {
  VECTOR_EACH (child, node->children)
    if ((*child)->kind == node->kind && (node->kind == NODE_AND || node->kind == NODE_OR))
      list_operands(pool, *child, operands);
    else
      VECTOR_PUSH(pool, *operands, *child);
}

/* The first word of the type, as the server would print it. */
static span_t type_of(const node_t *cast, const tokens_t *tokens, pool_t *pool) {
  static const char *const aliases[][2] = {
      {"int", "integer"},    {"int4", "integer"},      {"int8", "bigint"},
      {"int2", "smallint"},  {"decimal", "numeric"},   {"float", "double"},
      {"float8", "double"},  {"float4", "real"},       {"bool", "boolean"},
      {"char", "character"}, {"varchar", "character"}, {"timestamptz", "timestamp"},
      {"timetz", "time"}};
  span_t type = node_cast_type(cast, tokens, pool);
  for (size_t i = 0; i < COUNT_OF(aliases); i++)
    if (span_is(type, aliases[i][0]))
      return span_of(aliases[i][1]);
  return type;
}

typedef struct {
  pool_t *pool;
  const tokens_t *printed, *written;
  /* Whether each has a cast, other than of a constant, that the other lacks in that place. */
  bool prints_cast, writes_cast;
} comparison_t;

static void compare_casts(comparison_t *comparison, const node_t *printed, const node_t *written) {
  pool_t *pool = comparison->pool;
  for (; printed->kind == NODE_CAST; printed = node_child(printed, 0))
    if (written->kind == NODE_CAST && span_equal(type_of(printed, comparison->printed, pool),
                                                 type_of(written, comparison->written, pool)))
      written = node_child(written, 0);
    else
      comparison->prints_cast = true;
  comparison->writes_cast |= written->kind == NODE_CAST;
}

static bool has_same_shape(comparison_t *comparison, const node_t *left, const node_t *right) {
  pool_t *pool = comparison->pool;
  if (!node_is_constant(under_casts(left)))
    compare_casts(comparison, left, right);
  left = under_casts(left);
  right = under_casts(right);
  nodes_t lefts = {};
  nodes_t rights = {};
  list_operands(pool, left, &lefts);
  list_operands(pool, right, &rights);
  bool is_same = left->kind == right->kind && lefts.count == rights.count;
  for (size_t i = 0; is_same && i < lefts.count; i++)
    is_same = has_same_shape(comparison, lefts.items[i], rights.items[i]);
  return is_same;
}

likeness_t spelling_compare(attempt_t *attempt, const tokens_t *left, range_t in_left,
                            const tokens_t *right, range_t in_right) {
  if (!has_same_tokens(&attempt->pool, left, in_left, right, in_right))
    return SPELT_OTHERWISE;
  const node_t *one = tree_parse(left, attempt, in_left, TREE_EXPRESSION, &(uint32_t){});
  const node_t *other = tree_parse(right, attempt, in_right, TREE_EXPRESSION, &(uint32_t){});
  comparison_t comparison = {&attempt->pool, left, .written = right};
  if (!has_same_shape(&comparison, one, other))
    return SPELT_REGROUPED;
  /* The server adds casts and leaves out idle ones. Both at once may be one that differs. */
  return comparison.prints_cast && comparison.writes_cast ? SPELT_OTHERWISE : SPELT_ALIKE;
}
