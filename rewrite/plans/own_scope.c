/* Where a name cannot be rewritten, its part is put in a subquery whose FROM gives the name its
 * meaning back. */
#include <stdlib.h>

#include "rewrite/plans/projector.h"

static bool may_have_column(const planner_t *planner, int relation, span_t name) {
  if (relation_is_target(relation))
    return !planner->columns || columns_find(planner->columns, name);
  cells_t names = whole_row_columns(planner, relation);
  VECTOR_EACH (column, names)
    if (span_equal(*column, name))
      return true;
  return !planner->source;
}

/* For opaque tokens, in which nothing is renamed: a relation of this name, with the columns that
 * they may read of it. Empty if they need none. */
static code_t stand_in_for(const projector_t *projector, int relation) {
  const writer_t *w = projector->w;
  codes_t items = {};
  map_t listed = {};
  VECTOR_EACH (reference, projector->part->expression->references) {
    span_t name = reference->column;
    if (!reference->is_guess || reference->relation != relation || map_get(&listed, name) ||
        !is_in_scope(projector->part, relation) ||
        (relation_is_target(relation) && sees_target(projector)))
      continue;
    if (reference->kind != REFERENCE_COLUMN || reference->names_schema)
      planner_refuse(projector->planner, "Name each column with its table's alias alone.",
                     "MERGE cannot tell what this expression reads");
    map_put(&listed, w->pool, name, &listed);
    code_t column = may_have_column(projector->planner, relation, name)
                        ? copy_column(projector, relation, name, 0)
                        : nullptr;
    if (column && !copy_keeps_name(projector, relation, name))
      sql_add(w, &items, sql(w, "%C AS %I", column, name));
  }
  return items.count == 0 ? nullptr
                          : sql(w, "(SELECT %C) AS %C", sql_list(w, items),
                                planner_relation_name(projector->planner, relation));
}

/* The flat row can give a bare name only one meaning, and NOT MATCHED has it. Where BY SOURCE uses
 * the same name in a subquery, this gives it the target's. Empty if there is no such name. */
static code_t stand_in_for_bare_names(const projector_t *projector) {
  const planner_t *planner = projector->planner;
  const part_t *part = projector->part;
  codes_t items = {};
  map_t listed = {};
  VECTOR_EACH (reference, part->expression->references) {
    span_t name = reference->column;
    projected_t *rival = map_get(&projector->projection->source.by_key, name);
    if (reference->kind != REFERENCE_BARE || !reference->is_in_subquery || !rival ||
        !(rival->scopes & BIT(NOT_MATCHED)) || !columns_find(planner->columns, name) ||
        map_get(&listed, name))
      continue;
    /* The name then works only as the subquery's own. */
    rival->is_hidden |= !planner->can->deep_correlation;
    if (!planner->can->deep_correlation)
      continue;
    map_put(&listed, planner->pool, name, &listed);
    sql_add(planner->w, &items,
            sql(planner->w, "%C AS %I", copy_column(projector, RELATION_TARGET, name, 0), name));
  }
  return items.count > 0 ? sql(planner->w, "(SELECT %C) AS @scope", sql_list(planner->w, items))
                         : nullptr;
}

static void give_own_scope(const projector_t *projector, renames_t renames, renames_t *scoped,
                           bool stands_in_for_target) {
  const part_t *part = projector->part;
  const writer_t *w = projector->w;
  codes_t from = {};
  for (int relation = 0; part->expression->is_opaque && relation < RELATION_UNKNOWN; relation++)
    if (stands_in_for_target || relation_is_source(relation))
      sql_add(w, &from, stand_in_for(projector, relation));
  if (stands_in_for_target && part->scope == NOT_MATCHED_BY_SOURCE)
    sql_add(w, &from, stand_in_for_bare_names(projector));
  if (from.count == 0)
    return;
  if (part->role == ROLE_PATH || (part->assignment && part->assignment->kind == VALUE_IN_ROW))
    planner_refuse(projector->planner, "Assign each column whole, and name each with its table.",
                   "MERGE cannot tell what this expression reads");
  code_t inner = respell(projector->planner, part->expression->text, renames);
  VECTOR_PUSH(
      w->pool, *scoped,
      (rename_t){part->expression->text.range,
                 .code = sql(w, "%Q", SELECT(w, .items = inner, .from = sql_list(w, from)))});
}

/* By place, and the longer first. */
static int compare_renames(const void *left, const void *right) {
  range_t a = ((const rename_t *)left)->range;
  range_t b = ((const rename_t *)right)->range;
  if (a.from != b.from)
    return a.from < b.from ? -1 : 1;
  return a.to > b.to ? -1 : a.to < b.to;
}

static void sort_renames(renames_t renames) {
  if (renames.count > 1)
    qsort(renames.items, renames.count, sizeof(rename_t), compare_renames);
}

void give_own_scopes(projection_t *projection, renames_t *renames, bool stands_in_for_target) {
  renames_t scoped = {};
  sort_renames(*renames);
  VECTOR_EACH (part, projection->planner->merge->parts) {
    projector_t projector = projector_for(projection, part);
    give_own_scope(&projector, *renames, &scoped, stands_in_for_target);
  }
  VECTOR_EACH (rename, scoped)
    VECTOR_PUSH(projection->planner->pool, *renames, *rename);
  sort_renames(*renames);
}
