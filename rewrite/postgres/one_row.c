/* The shape for an upsert of one row of constants and parameters, as ORMs send it: change the row,
 * and insert if there was none. The source is written out wherever it is needed, so each step is a
 * plain index scan. */
#include "rewrite/postgres/shape.h"

static void put_source(shape_t *shape) {
  put(shape->planner, "%V", shape->planner->merge->source);
}

/* If nothing was changed, a row that can still be locked was passed over by a trigger. One that
 * cannot has been deleted, or matches no longer. */
static void put_unmatched(shape_t *shape) {
  planner_t *planner = shape->planner;
  put_source(shape);
  put(planner,
      " WHERE (SELECT n FROM #done) = 0\n"
      "  AND NOT EXISTS (SELECT FROM %T WHERE (%R) FOR NO KEY UPDATE)",
      planner->merge->on);
}

void shape_put_one_row(shape_t *shape) {
  planner_t *planner = shape->planner;
  const write_t *write = &shape->changes.items[0];
  shape->put_unmatched = put_unmatched;

  put(planner, "#%S AS (\n", write->name);
  write_put_change(shape, write, NULL);
  put(planner, write->action == ACTION_DELETE ? "\nUSING " : "\nFROM ");
  put_source(shape);
  put(planner, "\nWHERE (%R)", planner->merge->on);
  write_put_returning(shape, write, (span_t){0}, "1", NULL);
  put(planner, ",\n#done AS (\nSELECT ~count(*) AS n FROM #%S HAVING ", write->name);
  guard_put_facts(shape);
  put(planner, "\nAND ");
  put_signal_start(planner);
  guard_put_is_row_hidden(shape, (span_t){0});
  put(planner, " AND ~count(*) < (SELECT ~count(*) FROM %V JOIN %T ON (%R))",
      planner->merge->source, planner->merge->on);
  put_signal_end(planner, SIGNAL_ROW_SECURITY);
  put(planner, "\n)");
}
