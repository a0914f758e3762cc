/* The order of a query's rows, where it comes from something that the query reads. PostgreSQL keeps
 * that order, and a warehouse drops it unless the sort has a LIMIT. */
#include "parser/tree.h"
#include "rewrite/bind/source.h"
#include "rewrite/upsert/shape.h"
#include "rewrite/upsert/upsert.h"

/* The queries under `node` that sort their rows, and whose order could reach its own. */
static void find_sorted(pool_t *pool, const node_t *node, nodes_t *found) {
  if (node->kind == NODE_SUBQUERY || node->is_lateral)
    return;
  if (node_is_query(node) && node_find_child(node, NODE_SORT_KEY))
    VECTOR_PUSH(pool, *found, node);
  VECTOR_EACH (child, node->children)
    find_sorted(pool, *child, found);
}

static void limit_sorted(const writer_t *w, const node_t *tree, uint32_t end, edits_t *edits) {
  nodes_t sorted = {};
  find_sorted(w->pool, tree, &sorted);
  VECTOR_EACH (query, sorted) {
    const node_t *key = node_find_child(*query, NODE_SORT_KEY);
    uint32_t at = range_wrap(w->tokens, node_child(key, 0)->range).to;
    while (at < end && !token_is(w->tokens, at, ")"))
      at = token_skip(w->tokens, at);
    if (at < end && !(*query)->is_limited)
      VECTOR_PUSH(w->pool, *edits, (edit_t){range_of(at), sql(w, " %C)", upsert_largest_limit(w))});
  }
}

/* Redshift's largest LIMIT could cut a load short. */
edits_t upsert_keep_inner_orders(const writer_t *w, const outline_t *outline) {
  const upsert_syntax_t *syntax = outline->upsert;
  edits_t edits = {};
  if (!w->can->segments || !syntax->query.tree || syntax->order.count > 0)
    return edits;
  VECTOR_EACH (entry, outline->with)
    if (entry->body.tree)
      limit_sorted(w, entry->body.tree, entry->all.to, &edits);
  limit_sorted(w, syntax->query.tree, syntax->query.range.to, &edits);
  return edits;
}

/* A search through the query and the views beneath it, one level at a time. */
typedef struct {
  const upsert_t *upsert;
  cells_t names; /* of the next level */
  map_t seen;
  bool is_lost;
} search_t;

static void look_at(search_t *search, const tokens_t *tokens, const node_t *tree) {
  const writer_t *w = search->upsert->w;
  bool can_add_limit = tokens == w->tokens;
  nodes_t sorted = {};
  find_sorted(w->pool, tree, &sorted);
  VECTOR_EACH (query, sorted)
    search->is_lost |= !w->can->segments || !(can_add_limit || (*query)->is_limited);
  list_tables(tokens, w->pool, tree, &search->names);
}

static void look_at_view(search_t *search, span_t text) {
  attempt_t *attempt = &search->upsert->planner->plan->attempt;
  while (text.len > 0 && strchr("; \n", text.base[text.len - 1]))
    text.len--;
  tokens_t tokens = {.text = text, .rules = search->upsert->w->tokens->rules};
  tokens_scan(&tokens, attempt, 0, text.len);
  const node_t *tree = tree_parse_view(&tokens, attempt);
  if (tree && tree->kind != NODE_OPAQUE)
    look_at(search, &tokens, tree);
  else
    search->is_lost = true;
}

/* Views are known by their names alone, so the worst of a name counts. */
static bool look_deeper(search_t *search, freshness_t freshness) {
  const writer_t *w = search->upsert->w;
  codes_t names = {};
  VECTOR_EACH (name, search->names) {
    if (!map_get(&search->seen, *name))
      sql_add(w, &names, sql(w, "%L", *name));
    map_put(&search->seen, w->pool, *name, search);
  }
  search->names = (cells_t){};
  code_t query = SELECT(
      w, .items = sql(w, "~pg_get_viewdef(@c.oid)"), .from = sql(w, "pg_catalog.pg_class @c"),
      .where = sql(w, "@c.relkind = 'v' AND @c.relname IN (%C)", sql_list(w, names)));
  cells_t views = {};
  if (names.count > 0 &&
      !catalog_query(search->upsert->planner->catalog, ASK_ROWS, freshness, query, &views))
    return false;
  VECTOR_EACH (view, views)
    look_at_view(search, *view);
  return true;
}

bool order_read(upsert_t *upsert, freshness_t freshness) {
  const upsert_syntax_t *syntax = upsert->syntax;
  if (!syntax->query.tree || syntax->order.count > 0 || upsert_updates(upsert))
    return true;
  search_t search = {.upsert = upsert};
  VECTOR_EACH (entry, upsert->outline->with)
    if (entry->body.tree)
      look_at(&search, upsert->w->tokens, entry->body.tree);
  look_at(&search, upsert->w->tokens, syntax->query.tree);
  while (search.names.count > 0 && !search.is_lost)
    if (!look_deeper(&search, freshness))
      return false;
  upsert->loses_order = search.is_lost;
  return true;
}
