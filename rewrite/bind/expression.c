#include "rewrite/bind/expression.h"

#include "rewrite/catalog/comparison.h"
#include "rewrite/catalog/function.h"

/* Built in, and given one value by their arguments alone, or by the time. */
static bool is_familiar(span_t function) {
  return SPAN_IN(function, "abs", "btrim", "ceil", "concat", "date", "date_part", "date_trunc",
                 "floor", "length", "lower", "lpad", "ltrim", "md5", "mod", "now", "replace",
                 "round", "rpad", "rtrim", "split_part", "substr", "substring", "to_char",
                 "to_date", "to_timestamp", "trunc", "upper", "left", "right", "add_months",
                 "convert_timezone", "dateadd", "datediff", "getdate", "len", "nvl", "translate",
                 "strpos", "char_length", "regexp_replace", "jsonb_typeof", "json_typeof");
}

static bool is_comparison(const node_t *node) {
  return node->kind == NODE_OPERATOR && node->names.count == 1 && comparison_named(node_name(node));
}

static bool matches_constant_pattern(const node_t *node) {
  return node->children.count == 2 && node->names.count == 1 &&
         node_child(node, 1)->kind == NODE_STRING &&
         SPAN_IN(node_name(node), "~", "~*", "!~", "!~*");
}

/* Of the node itself, whatever its children do. */
static bool can_fail(const node_t *node) {
  switch (node->kind) {
  case NODE_OPERATOR:
    return !is_comparison(node) && !matches_constant_pattern(node);
  case NODE_CAST:
    return !node_is_constant(node_child(node, 0));
  case NODE_OPAQUE:
  case NODE_CALL:
  case NODE_FIELD:
  case NODE_SUBQUERY:
  case NODE_OTHER:
    return true;
  default:
    return false;
  }
}

static void note_call(pool_t *pool, expression_t *expression, const node_t *call, bool is_inner) {
  span_t name = node_name(call);
  VECTOR_PUSH(pool, expression->calls, name);
  expression->has_unfamiliar_call |= !is_familiar(name) || call->is_window;
  expression->reads_clock |=
      SPAN_IN(name, "getdate", "statement_timestamp", "clock_timestamp", "timeofday");
  expression->has_order |= span_is(name, "unnest");
  if (call->is_window && !is_inner && !expression->window_call)
    expression->window_call = call;
}

/* A string is read, not cast, and the casts between numbers are the server's own. */
static bool may_be_users_cast(const node_t *cast, const tokens_t *tokens, pool_t *pool) {
  const node_t *operand = node_child(cast, 0);
  return !node_is_untyped(operand) && !(token_kind(tokens, operand->range.from) == TOKEN_NUMBER &&
                                        operand->kind == NODE_CONSTANT &&
                                        SPAN_IN(node_cast_type(cast, tokens, pool), "smallint",
                                                "int", "integer", "bigint", "numeric", "decimal"));
}

/* That of LIKE or SIMILAR TO, or the one before ANY. */
static bool is_operator_of_syntax(const node_t *node) {
  return (node->kind == NODE_LOGIC || node->kind == NODE_OTHER) &&
         is_operator_name(node_name(node)) && !comparison_named(node_name(node));
}

/* An operator and a cast run functions too, and (x).f may mean f(x). */
static span_t hidden_call(const node_t *node, const tokens_t *tokens, pool_t *pool) {
  if (node->kind == NODE_CAST)
    return may_be_users_cast(node, tokens, pool) ? SPAN(ANY_CAST) : SPAN("");
  bool is_call = node->kind == NODE_FIELD || (node->kind == NODE_OPERATOR && !is_comparison(node));
  return is_call || is_operator_of_syntax(node) ? node_name(node) : SPAN("");
}

/* IN, BETWEEN, CASE x and a join's USING compare too. */
static unsigned comparisons_of(const node_t *node) {
  if (node->is_case)
    return (node->children.count - node->has_else) % 2 == 1 ? EQUALITY : 0;
  if (node->kind == NODE_JOIN)
    return EQUALITY;
  if ((node->kind == NODE_SUBQUERY && node->children.count > 1) ||
      (node->kind == NODE_LOGIC && span_contains(node_name(node), "BETWEEN")))
    return ALL_COMPARISONS;
  return node->kind == NODE_NAME ? 0 : comparison_named(node_name(node));
}

static void note_opaque(expression_t *expression) {
  expression->is_opaque = expression->has_query = expression->has_unfamiliar_call = true;
  expression->reads_clock = expression->has_order = expression->has_failing_output = true;
  expression->has_distinct_test = expression->has_values = expression->has_with = true;
}

/* Returns whether the node can fail. `is_inner` is whether it stands in a subquery. */
static bool survey(const scope_t *scope, expression_t *expression, const node_t *node,
                   bool is_inner) {
  pool_t *pool = scope->pool;
  span_t hidden = hidden_call(node, scope->tokens, pool);
  if (node->kind == NODE_OPAQUE)
    note_opaque(expression);
  else if (node->kind == NODE_CALL)
    note_call(pool, expression, node, is_inner);
  else if (hidden.len > 0)
    VECTOR_PUSH(pool, expression->calls, hidden);
  else if (node->kind == NODE_MERGE_ACTION && !expression->merge_action)
    expression->merge_action = node;
  expression->comparisons |= comparisons_of(node);
  expression->has_query |= node->kind == NODE_SUBQUERY;
  expression->has_order |= node->kind == NODE_SORT_KEY || node->kind == NODE_VALUES;
  expression->has_choice |=
      node->is_case || node->is_coalesce || node->kind == NODE_AND || node->kind == NODE_OR;
  expression->skips_locked |= node->skips_locked;
  expression->has_distinct_test |= node->kind == NODE_DISTINCT;
  expression->has_row |= node->kind == NODE_ROW;
  expression->has_values |= node->kind == NODE_VALUES;
  expression->has_with |= node->kind == NODE_WITH_ENTRY;

  bool fails = can_fail(node);
  VECTOR_EACH (child, node->children)
    fails |= survey(scope, expression, *child, is_inner || node_is_query(node));
  expression->has_failing_output |= node->kind == NODE_OUTPUT && fails;
  return fails;
}

/* The server makes a parameter of each variable. */
static void take_variables(const scope_t *scope, expression_t *expression) {
  const map_t *variables = &scope->variables->by_name;
  range_t range = expression->text.range;
  for (uint32_t at = range.from; at < range.to && !expression->has_parameter; at++)
    expression->has_parameter = token_is_name(scope->tokens, at) &&
                                map_get(variables, token_name(scope->tokens, scope->pool, at));
  references_t *references = &expression->references;
  size_t kept = 0;
  VECTOR_EACH (reference, *references)
    if (reference->kind != REFERENCE_BARE || !scope->variables->are_settled ||
        !map_get(variables, reference->column))
      references->items[kept++] = *reference;
  expression->has_variable = kept < references->count;
  references->count = kept;
}

static expression_t *bind(const scope_t *scope, phrase_t text, place_t place) {
  expression_t *expression = POOL_NEW(scope->pool, expression_t, 1);
  expression->text = text;
  expression->can_fail = survey(scope, expression, text.tree, false);
  for (uint32_t at = text.range.from; at < text.range.to && !expression->has_parameter; at++)
    expression->has_parameter = token_kind(scope->tokens, at) == TOKEN_PARAMETER;
  if (scope->source_count > 0)
    expression->references = references_find(scope, text, place);
  if (scope->variables)
    take_variables(scope, expression);
  return expression;
}

const expression_t *bind_expression(const scope_t *scope, phrase_t text, place_t place) {
  return bind(scope, text, place);
}

static expression_t *bind_node(const scope_t *scope, const node_t *node) {
  return bind(scope, (phrase_t){node->range, node}, PLACE_VALUE);
}

static bool is_null_test_of(const tokens_t *tokens, const node_t *test, const node_t *value) {
  return test->kind == NODE_NULL_TEST && !test->is_negated &&
         span_equal(range_text(tokens, node_child(test, 0)->range),
                    range_text(tokens, value->range));
}

/* a = b OR (a IS NULL AND b IS NULL), in any order. Returns the equality, or NULL. */
static const node_t *find_spelt_out_match(const tokens_t *tokens, const node_t *either) {
  if (either->kind != NODE_OR || either->children.count != 2)
    return nullptr;
  const node_t *both = node_find_child(either, NODE_AND);
  const node_t *equality = node_find_child(either, NODE_OPERATOR);
  if (!both || !equality || both->children.count != 2 || !node_is_operator(equality, "="))
    return nullptr;
  for (size_t i = 0; i < 2; i++)
    if (is_null_test_of(tokens, node_child(both, i), node_child(equality, 0)) &&
        is_null_test_of(tokens, node_child(both, 1 - i), node_child(equality, 1)))
      return equality;
  return nullptr;
}

static void add_terms(const scope_t *scope, const node_t *node, expressions_t *terms) {
  if (node->kind == NODE_AND) {
    VECTOR_EACH (child, node->children)
      add_terms(scope, *child, terms);
    return;
  }
  expression_t *term = bind_node(scope, node);
  const node_t *comparison = node->kind == NODE_DISTINCT && node->is_negated
                                 ? node
                                 : find_spelt_out_match(scope->tokens, node);
  term->is_null_safe = comparison != nullptr;
  if (node_is_operator(node, "="))
    comparison = node;
  if (comparison) {
    term->left = bind_node(scope, node_child(comparison, 0));
    term->right = bind_node(scope, node_child(comparison, 1));
  }
  VECTOR_PUSH(scope->pool, *terms, term);
}

static bool has_conjunct(const tokens_t *tokens, conjuncts_t list, const conjunct_t *wanted) {
  VECTOR_EACH (each, list)
    if (each->is_negated == wanted->is_negated &&
        span_equal(range_text(tokens, each->tree->range), range_text(tokens, wanted->tree->range)))
      return true;
  return false;
}

static void flatten(const scope_t *scope, const node_t *node, bool is_negated, conjuncts_t *list);

static void add_factors(const scope_t *scope, const node_t *either, bool is_negated,
                        conjuncts_t *list) {
  conjuncts_t common = {};
  flatten(scope, node_child(either, 0), is_negated, &common);
  for (size_t i = 1; i < either->children.count && common.count > 0; i++) {
    conjuncts_t arm = {};
    flatten(scope, node_child(either, i), is_negated, &arm);
    size_t kept = 0;
    VECTOR_EACH (each, common)
      if (has_conjunct(scope->tokens, arm, each))
        common.items[kept++] = *each;
    common.count = kept;
  }
  VECTOR_EACH (each, common)
    VECTOR_PUSH(scope->pool, *list, (conjunct_t){each->tree, nullptr, each->is_negated, true});
}

static void flatten(const scope_t *scope, const node_t *node, bool is_negated, conjuncts_t *list) {
  enum { MOST_TOKENS_TO_FACTOR = 400 };
  if (node->is_not || node->kind == (is_negated ? NODE_OR : NODE_AND)) {
    VECTOR_EACH (child, node->children)
      flatten(scope, *child, is_negated != node->is_not, list);
    return;
  }
  if ((node->kind == NODE_AND || node->kind == NODE_OR) &&
      node->range.to - node->range.from <= MOST_TOKENS_TO_FACTOR)
    add_factors(scope, node, is_negated, list);
  VECTOR_PUSH(scope->pool, *list, (conjunct_t){node, .is_negated = is_negated});
}

static void add_conjuncts(const scope_t *scope, const expression_t *term, conjuncts_t *list) {
  conjuncts_t own = {};
  if (!term->is_opaque)
    flatten(scope, term->text.tree, false, &own);
  if (own.count <= 1) {
    VECTOR_PUSH(scope->pool, *list, (conjunct_t){term->text.tree, .test = term});
    return;
  }
  VECTOR_EACH (each, own) {
    each->test = bind_node(scope, each->tree);
    VECTOR_PUSH(scope->pool, *list, *each);
  }
}

const expression_t *bind_condition(const scope_t *scope, phrase_t text) {
  expression_t *condition = bind(scope, text, PLACE_VALUE);
  /* An opaque one is evaluated in a scope of its own, and so only whole. */
  if (condition->is_opaque)
    VECTOR_PUSH(scope->pool, condition->terms, condition);
  else
    add_terms(scope, text.tree, &condition->terms);
  VECTOR_EACH (term, condition->terms)
    add_conjuncts(scope, *term, &condition->conjuncts);
  return condition;
}

bool expression_is_untyped(const expression_t *expression) {
  return expression && node_is_untyped(expression->text.tree);
}

bool expression_is_row(const expression_t *expression) {
  return expression && expression->text.tree->kind == NODE_ROW;
}

bool expression_is_star(const expression_t *expression) {
  if (!expression)
    return false;
  const node_t *tree = expression->text.tree;
  return (tree->kind == NODE_OUTPUT ? node_child(tree, 0) : tree)->has_star;
}

bool expression_is_subquery(const expression_t *expression) {
  return expression && expression->text.tree->is_scalar;
}

bool expression_has_bare_name(const expression_t *expression) {
  for (size_t i = 0; expression && i < expression->references.count; i++)
    if (expression->references.items[i].kind == REFERENCE_BARE)
      return true;
  return false;
}

const reference_t *expression_lone_reference(const expression_t *expression) {
  if (!expression || expression->text.tree->kind != NODE_NAME || expression->references.count != 1)
    return nullptr;
  const reference_t *reference = &expression->references.items[0];
  return reference->has_path || reference->column.len == 0 ? nullptr : reference;
}

uint32_t expression_lone_parameter(const expression_t *expression) {
  if (!expression_is_untyped(expression) || !expression->has_parameter)
    return NO_TOKEN;
  const node_t *tree = expression->text.tree;
  return (tree->kind == NODE_COLLATE ? node_child(tree, 0) : tree)->range.from;
}
