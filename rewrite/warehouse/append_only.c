#include "rewrite/warehouse/append_only.h"

#include "parser/from.h"

bool append_only_is_view(const table_t *table) {
  return table->kind == TABLE_VIEW && span_contains(table->view_sql, APPEND_ONLY_MARK);
}

static _Noreturn void reject(attempt_t *attempt, const char *message) {
  attempt_raise(attempt,
                (sql_error_t){FEATURE_NOT_SUPPORTED, message,
                              "Run \"mergeproxy append-only setup\" for it again.", NO_OFFSET});
}

/* Returns the subquery that ranks the log's rows. */
static range_t find_ranking(const tokens_t *tokens, attempt_t *attempt) {
  range_t all = {0, (uint32_t)tokens->list.count};
  relations_t from = from_relations(tokens, &attempt->pool, from_list(tokens, all));
  if (from.count != 1 || from.items[0].kind != RELATION_QUERY ||
      !span_starts_with(from.items[0].name, APPEND_ONLY_MARK))
    reject(attempt, "the append-only view is not as mergeproxy made it");
  if (!span_is(from.items[0].name, APPEND_ONLY_MARK APPEND_ONLY_LAYOUT))
    attempt_fail(attempt, FEATURE_NOT_SUPPORTED, NO_OFFSET,
                 "the append-only view has the layout of a later release of mergeproxy");
  return token_inside(tokens, from.items[0].body.from);
}

static cells_t read_keys(const tokens_t *tokens, pool_t *pool, range_t ranking) {
  uint32_t over = RANGE_FIND(tokens, ranking, "over");
  cells_t keys = {0};
  if (over == ranking.to || !token_is(tokens, over + 2, "partition"))
    return keys;
  range_t list = {over + 4, token_inside(tokens, over + 1).to};
  list.to = RANGE_FIND(tokens, list, "order");
  ranges_t items = range_split(tokens, pool, list);
  VECTOR_EACH (item, items) {
    span_t name = token_name(tokens, pool, item->to - 1);
    VECTOR_PUSH(pool, keys, name);
  }
  return keys;
}

append_only_t append_only_read(attempt_t *attempt, const lexical_rules_t *rules, span_t view_sql) {
  pool_t *pool = &attempt->pool;
  while (view_sql.len > 0 && strchr("; \n", view_sql.base[view_sql.len - 1]))
    view_sql.len--;
  tokens_t tokens = {.text = view_sql, .rules = *rules};
  tokens_scan(&tokens, attempt, 0, view_sql.len);

  range_t ranking = find_ranking(&tokens, attempt);
  relations_t from = from_relations(&tokens, pool, from_list(&tokens, ranking));
  append_only_t view = {.keys = read_keys(&tokens, pool, ranking)};
  if (from.count != 1 || from.items[0].kind != RELATION_TABLE || view.keys.count == 0)
    reject(attempt, "the append-only view is not as mergeproxy made it");

  range_t log = from.items[0].body;
  view.log = pool_copy(pool, range_text(&tokens, log));
  view.name = token_name(&tokens, pool, log.to - 1);
  if (log.to > log.from + 1)
    view.schema = token_name(&tokens, pool, log.to - 3);
  for (uint32_t at = 0; at < ranking.from; at++) {
    span_t name = token_name(&tokens, pool, at);
    if (!map_get(&view.shown, name))
      map_put(&view.shown, pool, name, attempt);
  }
  return view;
}
