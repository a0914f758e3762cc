#include "rewrite/bind/source.h"

void list_tables(const tokens_t *tokens, pool_t *pool, const node_t *tree, cells_t *names) {
  if (tree->kind == NODE_TABLE)
    VECTOR_PUSH(pool, *names, node_name(tree));
  for (uint32_t at = tree->range.from; tree->kind == NODE_OPAQUE && at < tree->range.to; at++)
    if (token_is_name(tokens, at))
      VECTOR_PUSH(pool, *names, token_name(tokens, pool, at));
  VECTOR_EACH (child, tree->children)
    list_tables(tokens, pool, *child, names);
}

static relation_t relation_of(const node_t *item) {
  name_t name = node_visible_name(item);
  relation_t relation = {name.text, .token = name.token, .tree = item};
  relation.has_alias = item->kind != NODE_TABLE || item->alias.text.len > 0;
  if (!relation.has_alias && item->names.count > 1)
    relation.schema = item->names.items[item->names.count - 2].text;
  return relation;
}

static const with_entry_t *find_entry(const merge_t *merge, const node_t *item) {
  for (size_t i = 0; item->kind == NODE_TABLE && item->names.count == 1 && i < merge->with_count;
       i++)
    if (span_equal(merge->with[i].syntax->name, node_name(item)))
      return &merge->with[i];
  return nullptr;
}

span_t name_of_output(const node_t *output) {
  const node_t *value = node_child(output, 0);
  if (value->has_star || output->alias.text.len > 0)
    return value->has_star ? SPAN("") : output->alias.text;
  while (value->kind == NODE_CAST)
    value = node_child(value, 0);
  return value->kind == NODE_NAME && !value->has_star ? node_name(value) : SPAN("");
}

bool list_outputs(const scope_t *scope, const node_t *query, cells_t *names) {
  if (query->kind == NODE_SET_OPERATION) {
    VECTOR_EACH (child, query->children)
      if (node_is_query(*child))
        return list_outputs(scope, *child, names);
  }
  if (query->kind == NODE_VALUES) {
    range_t row = token_inside(scope->tokens, query->range.from + 1);
    size_t width = range_split(scope->tokens, scope->pool, row).count;
    while (names->count < width)
      VECTOR_PUSH(scope->pool, *names,
                  span_of(pool_printf(scope->pool, "column%zu", names->count + 1)));
  }
  VECTOR_EACH (child, query->children) {
    const node_t *value = (*child)->kind == NODE_OUTPUT ? node_child(*child, 0) : *child;
    if (value->has_star || value->kind == NODE_OPAQUE)
      return false;
    if ((*child)->kind == NODE_OUTPUT)
      VECTOR_PUSH(scope->pool, *names, name_of_output(*child));
  }
  return true;
}

void rename_columns(cells_t names, size_t first, names_t aliases) {
  for (size_t i = 0; i < aliases.count && first + i < names.count; i++)
    names.items[first + i] = aliases.items[i].text;
}

static bool list_columns(const merge_t *merge, const node_t *item, cells_t *names) {
  const with_entry_t *entry = find_entry(merge, item);
  const node_t *query = entry                              ? entry->syntax->body.tree
                        : item->kind == NODE_DERIVED_TABLE ? node_child(item, 0)
                                                           : nullptr;
  /* SEARCH and CYCLE, which follow an entry's parenthesis, add columns. */
  if (!query || !node_is_query(query) || !list_outputs(&merge->scope, query, names) ||
      (entry && entry->syntax->all.to > entry->syntax->body.range.to + 1))
    return false;
  if (entry)
    rename_columns(*names, 0, entry->syntax->columns);
  rename_columns(*names, 0, item->column_aliases);
  VECTOR_EACH (name, *names)
    if (name->len == 0)
      return false;
  return true;
}

static bool is_one_row(const tokens_t *tokens, const node_t *item) {
  const node_t *query = item->kind == NODE_DERIVED_TABLE ? node_child(item, 0) : nullptr;
  if (!query || query->is_grouped || (query->kind != NODE_SELECT && query->kind != NODE_VALUES))
    return false;
  VECTOR_EACH (child, query->children)
    if (node_is_from_item(*child) || (*child)->kind == NODE_WITH_ENTRY)
      return false;
  return query->kind == NODE_SELECT || token_skip(tokens, query->range.from + 1) == query->range.to;
}

static bool can_be_captured(const merge_t *merge, const node_t *node) {
  const scope_t *scope = &merge->scope;
  if (node->kind == NODE_NAME && node->names.count > 0) {
    span_t first = node->names.items[0].text;
    if (node->names.count + node->has_star > 1
            ? scope_find(scope, first) != RELATION_UNKNOWN
            : map_get(&scope->variables->by_name, first) != nullptr)
      return true;
  }
  VECTOR_EACH (child, node->children)
    if (can_be_captured(merge, *child))
      return true;
  return node->kind == NODE_OPAQUE;
}

void bind_source_variables(merge_t *merge) {
  merge->source.can_be_captured =
      merge->scope.variables && can_be_captured(merge, merge->syntax->source.tree);
}

void bind_source(merge_t *merge) {
  scope_t *scope = &merge->scope;
  source_t *source = &merge->source;
  const node_t *tree = merge->syntax->source.tree;
  source->expression = bind_expression(scope, merge->syntax->source, PLACE_VALUE);
  for (size_t i = 0; i <= merge->with_count; i++) {
    const expression_t *query = i < merge->with_count ? merge->with[i].body : source->expression;
    if (!query)
      continue;
    VECTOR_PUSH(scope->pool, source->queries, query);
    list_tables(scope->tokens, scope->pool, query->text.tree, &source->tables);
    source->has_failing_output |= query->has_failing_output;
  }
  source->is_one_row = !source->expression->is_opaque && is_one_row(scope->tokens, tree);
  source->is_one_table =
      tree->kind == NODE_TABLE && tree->children.count == 0 && !find_entry(merge, tree);
  source->has_known_columns = list_columns(merge, tree, &source->columns);

  nodes_t visible = {};
  node_list_visible(tree, scope->pool, &visible);
  relation_t *relations = POOL_NEW(scope->pool, relation_t, visible.count);
  for (size_t i = 0; i < visible.count; i++)
    relations[i] = relation_of(visible.items[i]);
  scope->sources = relations;
  scope->source_count = visible.count;
}
