/* The checks that keep a plan right when the target is not as plain as it was taken to be. */
#include "rewrite/postgres/shape.h"
#include "rewrite/triggers.h"

void guard_put_facts(shape_t *shape) {
  planner_t *planner = shape->planner;
  const table_t *target = &planner->target;
  bool is_plain = target->kind <= TABLE_PLAIN && !target->had_rules;
  put_signal_start(planner);
  if (is_plain) {
    put(planner, "EXISTS (SELECT FROM ~pg_class c WHERE c.oid = ");
    table_put_oid(planner, target);
    put(planner, " AND (c.relhasrules OR c.relkind NOT IN ('r', 'p')");
    if (shape->is_one_row)
      put(planner, " OR c.relrowsecurity AND ~row_security_active(c.oid)");
    if (planner->server.version < 100000 && !shape->folds && shape->repeats_verbs) {
      put(planner, " OR c.relhastriggers AND ");
      triggers_put_has_statement_trigger(planner);
    }
    put(planner, "))");
  } else {
    put(planner, "false"); /* Its facts were read for this statement. */
  }
  if (shape->trusts_columns) {
    put(planner, "\n  OR ");
    column_put_signature(planner, target);
    put(planner, " <> %L", target->column_signature);
  }
  put_signal_end(planner, SIGNAL_STALE_FACTS);
}

bool guard_counts_reached(const shape_t *shape) {
  return shape->planner->target.has_row_security && shape->changes.count > 0;
}

void guard_put_reset(shape_t *shape) {
  if (guard_counts_reached(shape))
    put(shape->planner, "#reset AS (SELECT ~set_config('mergeproxy.#reached', '0', true)),\n");
}

/* Something that the user has the right to read. */
static void put_some_of_target(planner_t *planner) {
  VECTOR_EACH (mention, planner->parts.items[0].mentions) {
    if (mention->relation == RELATION_OF_TARGET && mention->kind == MENTION_COLUMN) {
      put(planner, "%V", mention->range);
      return;
    }
  }
  put(planner, "%t.*");
}

/* The server waits for the policies before it hands a row to a function that could leak it. So the
 * counter is given something of the row, which it does not use. */
void guard_put_count_reached(shape_t *shape) {
  planner_t *planner = shape->planner;
  put(planner,
      "CASE WHEN (SELECT ~count(*) FROM #reset) >= 0 THEN ~set_config('mergeproxy.#reached',\n"
      "    (~current_setting('mergeproxy.#reached')::bigint + 1)::~text || ~left(~pg_typeof(");
  put_some_of_target(planner);
  put(planner, ")::~text, 0), true) IS NOT NULL END");
}

void guard_put_is_row_hidden(shape_t *shape, span_t planned) {
  planner_t *planner = shape->planner;
  if (guard_counts_reached(shape)) {
    put(planner,
        "CASE WHEN (SELECT ~count(*) FROM #reset) >= 0"
        " THEN ~current_setting('mergeproxy.#reached')::bigint END < %S",
        planned);
  } else {
    /* Row security was turned on after the facts were read. */
    put(planner, "~row_security_active(");
    table_put_oid(planner, &planner->target);
    put(planner, ")");
  }
}
