/* Redshift takes no correlated subquery in the ON of an outer join. A term that has one, and speaks
 * of one side only, can be evaluated on that side before the join. */
#include "rewrite/source.h"
#include "rewrite/warehouse/stage.h"

typedef struct {
  bool is_correlated;
  bool has_source, has_target;
  bool names_schema; /* of the target, which a subquery in its place would not answer to */
} sides_t;

static sides_t find_sides(const warehouse_t *warehouse, range_t range) {
  planner_t *planner = warehouse->planner;
  mentions_t mentions = {0};
  sides_t sides = {0};
  mentions_find(&mentions, planner->tokens, planner->pool, planner->merge, range, PLACE_VALUE);
  VECTOR_EACH (mention, mentions) {
    bool is_bare = mention->kind == MENTION_BARE;
    bool is_target = mention->relation == RELATION_OF_TARGET;
    sides.is_correlated |= mention->is_in_subquery && !is_bare;
    sides.has_source |= is_bare ? source_count_columns(planner, mention->column) > 0 : !is_target;
    sides.has_target |=
        is_bare ? table_column(warehouse->table, mention->column) != NULL : is_target;
    sides.names_schema |=
        is_target && !mention->has_path && mention->range.to > mention->range.from + 3;
  }
  return sides;
}

void correlated_lift_terms(warehouse_t *warehouse) {
  planner_t *planner = warehouse->planner;
  bool is_outer = stage_has_rows_of(warehouse, NOT_MATCHED) ||
                  stage_has_rows_of(warehouse, NOT_MATCHED_BY_SOURCE);
  if (!planner_is_on_redshift(planner) || !is_outer)
    return;
  bool names_schema = false;
  VECTOR_EACH (part, planner->parts)
    names_schema |= find_sides(warehouse, part->range).names_schema;

  ranges_t terms = expression_terms(planner->tokens, planner->pool, planner->merge->on);
  VECTOR_EACH (term, terms) {
    sides_t sides = find_sides(warehouse, *term);
    if (!sides.is_correlated)
      continue;
    if (sides.has_target && (sides.has_source || names_schema))
      planner_refuse(planner, "Move the subquery into the source, or into the WHEN conditions.",
                     "Redshift cannot run this correlated subquery in the ON of MERGE");
    span_t name = format(planner, "@term_%d", (int)term->from);
    span_t item = format(planner, ", CASE WHEN %V THEN 1 ELSE 0 END AS %S", *term, name);
    span_t *items = sides.has_target ? &warehouse->target_terms : &warehouse->source_terms;
    *items = format(planner, "%S%S", *items, item);
    edit_add(planner,
             (edit_t){.range = *term, .text = format(planner, "%S = 1", name), .is_rename = true});
  }
}
