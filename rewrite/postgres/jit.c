#include "rewrite/postgres/jit.h"

#include "rewrite/clause.h"
#include "rewrite/print.h"

bool jit_is_a_risk(const planner_t *planner) {
  return planner->server.version >= 110000 && planner->request->answers &&
         planner->outline->wrapper != WRAPPER_EXPLAIN && clauses_count(planner, ALL_CHANGES) > 0;
}

void jit_put_resume(planner_t *planner) {
  put(planner,
      "(SELECT 0 FROM #done WHERE ~set_config('jit', COALESCE(NULLIF(\n"
      "  ~current_setting('mergeproxy.jit', true), ''), ~current_setting('jit')), true) <> '')");
}
