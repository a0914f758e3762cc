#include "rewrite/plans/projector.h"

enum { LONGEST_FLAT_NAME = 60, MAX_PROJECTED = 2 * MAX_COLUMNS };

static column_set_t *set_of(projection_t *projection, int relation) {
  if (!relation_is_target(relation))
    return &projection->source;
  return relation == RELATION_OLD   ? &projection->old
         : relation == RELATION_NEW ? &projection->new
                                    : &projection->target;
}

static void note_use(const projector_t *projector, projected_t *item) {
  const part_t *part = projector->part;
  clause_set_t *acting = &item->acting;
  if (part && (item->uses.count == 0 || !part->expression ||
               item->uses.items[item->uses.count - 1].expression != part->expression))
    VECTOR_PUSH(projector->w->pool, item->uses, *part);
  if (!part || !part->assignment)
    item->is_always_needed = true;
  else if (acting->count == 0 || acting->items[acting->count - 1] != part->clause)
    VECTOR_PUSH(projector->w->pool, *acting, part->clause);
}

projected_t *copy_add(const projector_t *projector, int relation, projected_t wanted) {
  const writer_t *w = projector->w;
  column_set_t *set = set_of(projector->projection, relation);
  projected_t *item = map_get(&set->by_key, wanted.key);
  if (item && !projector->part)
    return item;
  if (!item && set->items.count == MAX_PROJECTED)
    planner_fail(projector->planner, "54011", NO_OFFSET, nullptr,
                 "MERGE mentions more than %d columns", MAX_PROJECTED);
  if (!item) {
    item = memcpy(POOL_NEW(w->pool, projected_t, 1), &wanted, sizeof wanted);
    if (!item->name)
      item->name = wanted.key.len <= LONGEST_FLAT_NAME
                       ? sql(w, "%I", wanted.key)
                       : sql(w, "@column_%d_%d", relation_is_target(relation) ? relation : 0,
                             (int)set->items.count);
    map_put(&set->by_key, w->pool, item->key, item);
    VECTOR_PUSH(w->pool, set->items, item);
  }
  note_use(projector, item);
  return item;
}

projected_t *copy_by_name(const projector_t *projector, int relation, span_t name, code_t origin) {
  return copy_add(projector, relation,
                  (projected_t){sql(projector->w, "%I", name), name, origin, .column = name});
}

code_t copy_flat(const projector_t *projector, int relation, span_t column, span_t what,
                 code_t origin) {
  const scope_t *scope = &projector->planner->merge->scope;
  relation_t owner = {};
  if (relation != RELATION_UNKNOWN || scope->source_count == 1)
    owner = *scope_relation(scope, relation == RELATION_UNKNOWN ? 0 : relation);
  span_t key =
      span_of(pool_printf(projector->w->pool, "%.*s%s%.*s.%.*s", SPAN_ARGS(owner.schema),
                          owner.schema.len > 0 ? "." : "", SPAN_ARGS(owner.name), SPAN_ARGS(what)));
  return copy_add(projector, relation,
                  (projected_t){.key = key, .origin = origin, .column = column})
      ->name;
}

bool copy_keeps_name(const projector_t *projector, int relation, span_t column) {
  /* s.to_json means to_json(s), and must not see what the plan adds to the row. */
  bool may_be_call =
      span_starts_with(column, "to_json") || SPAN_IN(column, "row_to_json", "hstore");
  /* BY SOURCE is judged beside the copy, which must not come between a variable and its name. */
  bool would_hide = planner_is_variable(projector->planner, column) &&
                    merge_count(projector->planner->merge, BY_SOURCE_CHANGES) > 0;
  return projector->projection->kind == PROJECT_SOURCE && !may_be_call && !would_hide &&
         !relation_is_target(relation) && projector->planner->merge->scope.source_count == 1 &&
         !column_is_system(column);
}

void copy_under_own_name(const projector_t *projector, span_t name, code_t origin) {
  if (!projector->projection->source.takes_all)
    copy_by_name(projector, RELATION_UNKNOWN, name, origin)->keeps_name = true;
}

code_t copy_source_column(const projector_t *projector, source_column_t column) {
  const planner_t *planner = projector->planner;
  span_t name = column.name;
  code_t origin = source_column_as_written(planner, column);
  if (source_column_has_namesake(planner, column))
    return copy_flat(projector, column.relation, (span_t){},
                     span_of(pool_printf(planner->pool, "*%d", column.position)), origin);
  if (!copy_keeps_name(projector, column.relation, name))
    return copy_flat(projector, column.relation, name, name, origin);
  copy_under_own_name(projector, name, origin);
  return sql(projector->w, "%u.%I", name);
}

code_t copy_column(const projector_t *projector, int relation, span_t name, int position) {
  if (!relation_is_target(relation))
    return copy_source_column(projector, (source_column_t){relation, name, position});
  return copy_flat(projector, relation, name, name, sql(projector->w, "%t.%I", name));
}

code_t project_source_column(projection_t *projection, source_column_t column) {
  projector_t projector = projector_for(projection, nullptr);
  return copy_source_column(&projector, column);
}

code_t project_target_column(projection_t *projection, span_t name) {
  projector_t projector = projector_for(projection, nullptr);
  return copy_column(&projector, RELATION_TARGET, name, 0);
}
