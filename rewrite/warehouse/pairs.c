/* The query that pairs source rows with target rows, and says which kind of match each pair is. */
#include "rewrite/source.h"
#include "rewrite/warehouse/stage.h"

void pairs_put_source(const warehouse_t *warehouse) {
  planner_t *planner = warehouse->planner;
  bool is_first_item = true;
  put(planner, "SELECT ");
  carry_put_origins(planner, planner->source_carry, NULL, &is_first_item);
  put(planner, is_first_item ? "1 AS @nothing%S FROM %V" : "%S FROM %V", warehouse->source_terms,
      planner->merge->source);
}

static void put_source_rows(const warehouse_t *warehouse, bool is_marked) {
  planner_t *planner = warehouse->planner;
  bool is_numbered = planner->merge->removes_duplicates;
  if (is_marked || is_numbered)
    put(planner, is_numbered ? "(SELECT *, ~row_number() OVER () AS @source_row FROM "
                             : "(SELECT *, 1 AS @has_source FROM ");
  if (warehouse->source_stage.len > 0) {
    put(planner, "%S", warehouse->source_stage);
  } else {
    put(planner, "(");
    pairs_put_source(warehouse);
    put(planner, ")");
  }
  /* 9.5 folds a constant of the source into ON, and then finds no equality for a FULL JOIN. */
  bool is_fenced =
      is_marked && planner->server.kind == SERVER_POSTGRES && planner->server.version < 90600;
  put(planner, is_fenced ? " AS @s OFFSET 0" : " AS @s");
  put(planner, is_marked || is_numbered ? ") AS @s" : "");
}

/* A bare name in a subquery means the column of the one side that its clause sees. In a MATCHED
 * clause, a name that both sides have can only be the subquery's own. */
static bool is_exposed(const carried_t *item, const carry_t *other, match_t one_sided) {
  const carried_t *rival = item->scopes ? map_get(&other->by_name, item->name) : NULL;
  return !rival || (!item->is_contested && (item->scopes & BIT(one_sided)) &&
                    (one_sided == NOT_MATCHED || !(rival->scopes & BIT(NOT_MATCHED))));
}

/* With several stages, each statement takes only the columns that its outer part has named. */
static bool is_used(const warehouse_t *warehouse, const carried_t *item) {
  if (warehouse->stages.count == 1 || item->scopes)
    return true;
  span_t outer = sql_span(warehouse->planner->out);
  span_t name = format(warehouse->planner, "%I", item->name);
  return memmem(outer.base, outer.len, name.base, name.len) != NULL;
}

/* One side's columns, or NULLs in their place. */
static void put_source_columns(const warehouse_t *warehouse, bool is_present) {
  planner_t *planner = warehouse->planner;
  VECTOR_EACH (item, planner->source_carry->items)
    if (is_used(warehouse, *item) && is_exposed(*item, planner->target_carry, NOT_MATCHED))
      put(planner, is_present ? ", @s.%I" : ", NULL AS %I", (*item)->name);
}

static void put_target_columns(const warehouse_t *warehouse, bool is_present) {
  planner_t *planner = warehouse->planner;
  carry_t exposed = {0};
  VECTOR_EACH (item, planner->target_carry->items) {
    if (!is_used(warehouse, *item) ||
        !is_exposed(*item, planner->source_carry, NOT_MATCHED_BY_SOURCE))
      continue;
    if (is_present)
      VECTOR_PUSH(planner->pool, exposed.items, *item);
    else
      put(planner, ", NULL AS %I", (*item)->name);
  }
  carry_put_origins(planner, &exposed, NULL, &(bool){false});
}

/* With ON FALSE there is nothing to join. */
static void put_unjoined_pairs(const warehouse_t *warehouse) {
  planner_t *planner = warehouse->planner;
  bool has_target = stage_has_target_rows(warehouse);
  if (stage_has_rows_of(warehouse, NOT_MATCHED) || !has_target) {
    put(planner, "SELECT %d AS @match", NOT_MATCHED);
    put_source_columns(warehouse, true);
    put_target_columns(warehouse, false);
    put(planner, "\nFROM ");
    put_source_rows(warehouse, false);
    put(planner, has_target ? "\nUNION ALL\n" : "");
  }
  if (has_target) {
    put(planner, "SELECT %d AS @match", NOT_MATCHED_BY_SOURCE);
    put_source_columns(warehouse, false);
    put_target_columns(warehouse, true);
    put(planner, "\nFROM %T");
  }
}

static bool equates_the_sides(const planner_t *planner, range_t term) {
  range_t left;
  range_t right;
  if (!expression_is_equality(planner->tokens, term, &left, &right))
    return false;
  const mention_t *one = clauses_lone_mention(planner, left);
  const mention_t *other = clauses_lone_mention(planner, right);
  return one && other && one->kind == MENTION_COLUMN && other->kind == MENTION_COLUMN &&
         (one->relation == RELATION_OF_TARGET) != (other->relation == RELATION_OF_TARGET);
}

/* PostgreSQL takes an append-only view to be tiny, and may rank its log again for each source row.
 * A FULL JOIN is never a nested loop, but it needs equalities. */
static bool avoids_nested_loop(const warehouse_t *warehouse) {
  planner_t *planner = warehouse->planner;
  if (!warehouse->log_view || planner->server.kind != SERVER_POSTGRES ||
      planner->merge->removes_duplicates || source_is_one_row(planner))
    return false;
  ranges_t terms = expression_terms(planner->tokens, planner->pool, planner->merge->on);
  VECTOR_EACH (term, terms)
    if (!equates_the_sides(planner, *term))
      return false;
  return true;
}

static void put_joined_pairs(const warehouse_t *warehouse) {
  static const char *const joins[2][2] = {{"JOIN", "RIGHT JOIN"}, {"LEFT JOIN", "FULL JOIN"}};
  planner_t *planner = warehouse->planner;
  bool keeps_all = avoids_nested_loop(warehouse);
  bool keeps_source = keeps_all || stage_has_rows_of(warehouse, NOT_MATCHED);
  bool keeps_target = keeps_all || stage_has_rows_of(warehouse, NOT_MATCHED_BY_SOURCE);
  bool marks_target = keeps_source && !warehouse->match_key;

  put(planner, keeps_source || keeps_target ? "SELECT CASE" : "SELECT");
  if (keeps_target)
    put(planner, " WHEN @has_source IS NULL THEN %d", NOT_MATCHED_BY_SOURCE);
  if (keeps_source)
    put(planner, " WHEN %S IS NULL THEN %d",
        marks_target ? format(planner, "@has_target")
                     : format(planner, "%t.%I", warehouse->match_key->name),
        NOT_MATCHED);
  put(planner, keeps_source || keeps_target ? " ELSE %d END AS @match" : " %d AS @match", MATCHED);
  if (planner->merge->removes_duplicates)
    put(planner, ", ~row_number() OVER (PARTITION BY @source_row) AS @match_number");
  put_source_columns(warehouse, true);
  put_target_columns(warehouse, true);
  put(planner, "\nFROM ");
  put_source_rows(warehouse, keeps_target);
  put(planner, "\n%s ", joins[keeps_source][keeps_target]);
  if (warehouse->target_terms.len > 0)
    put(planner, "(SELECT *, 1 AS @has_target%S FROM %T) AS %t", warehouse->target_terms);
  else
    put(planner, marks_target ? "(%T CROSS JOIN (SELECT 1 AS @has_target) AS @t)" : "%T");
  put(planner, " ON (%R)", planner->merge->on);
}

void pairs_put(const warehouse_t *warehouse) {
  if (clauses_never_match(warehouse->planner))
    put_unjoined_pairs(warehouse);
  else
    put_joined_pairs(warehouse);
}
