#include "rewrite/postgres/jit.h"

#include "rewrite/clause.h"
#include "rewrite/print.h"

enum { MOST_TOKENS_OF_FEW_ROWS = 2000 };

/* The statement holds them itself, so the server knows how few they are. */
static bool has_few_rows(const planner_t *planner) {
  const tokens_t *tokens = planner->tokens;
  const merge_t *merge = planner->merge;
  if (merge->sources.count > 1 || merge->sources.items[0].kind == RELATION_TABLE ||
      tokens->list.count > MOST_TOKENS_OF_FEW_ROWS)
    return false;
  return !RANGE_HAS(tokens, merge->source, "from", "table") &&
         RANGE_HAS(tokens, merge->source, "values", "select", "unnest");
}

bool jit_is_a_risk(const planner_t *planner) {
  wrapper_t wrapper = planner->outline->wrapper;
  if (planner->server.version < 110000 || !planner->request->answers ||
      wrapper == WRAPPER_EXPLAIN || clauses_count(planner, ALL_CHANGES) == 0)
    return false;
  return clauses_count(planner, BY_SOURCE_CHANGES) > 0 || !has_few_rows(planner);
}

void jit_put_resume(planner_t *planner) {
  put(planner,
      "(SELECT 0 FROM #done WHERE ~set_config('jit', COALESCE(NULLIF(\n"
      "  ~current_setting('mergeproxy.jit', true), ''), ~current_setting('jit')), true) <> '')");
}
