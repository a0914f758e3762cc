#include "rewrite/plans/projection.h"

#include "rewrite/plans/projector.h"

static void add_rename(const projector_t *projector, int relation, rename_t rename) {
  projection_t *projection = projector->projection;
  rename.code = sql_in_place_of(projector->w, rename.range, rename.code);
  VECTOR_PUSH(projector->w->pool, projection->renames, rename);
  if (!relation_is_target(relation))
    VECTOR_PUSH(projector->w->pool, projection->renames_beside_target, rename);
}

/* What stands for a column must still give its name to the output that the column named. */
static void rename_keeping_label(const projector_t *projector, int relation,
                                 const reference_t *reference, code_t code) {
  const writer_t *w = projector->w;
  span_t label = reference->column;
  bool is_labelled = reference->label_end && !reference->has_path;
  if (is_labelled && reference->label_end == reference->range.to) {
    code = sql(w, "%C AS %I", code, label);
  } else if (is_labelled) {
    range_t last = range_of(reference->label_end - 1);
    add_rename(projector, relation, (rename_t){last, .code = sql(w, "%V AS %I", last, label)});
  } else if (reference->names_output && w->can->deep_correlation) {
    code = sql(w, "(SELECT %C AS %I)", code, label);
  }
  add_rename(projector, relation, (rename_t){reference->range, .code = code});
}

/* The reference where the source, or the target under %t, is in scope. */
static code_t origin_of(const projector_t *projector, const reference_t *reference, int relation) {
  const writer_t *w = projector->w;
  range_t range = reference->range;
  if (!relation_is_target(relation) ||
      (relation == RELATION_TARGET && reference->kind != REFERENCE_BARE))
    return sql(w, "%V", range);
  range_t column = {reference->kind == REFERENCE_BARE ? range.from : range.from + 2, range.to};
  return sql_in_place_of(w, range, sql(w, "%t.%V", column));
}

/* `relation` is the reference's own, or what its bare name was found to mean. */
static void project_column(const projector_t *projector, const reference_t *reference,
                           int relation) {
  code_t origin = origin_of(projector, reference, relation);
  if (copy_keeps_name(projector, relation, reference->column) && !reference->names_schema &&
      !reference->has_path) {
    copy_under_own_name(projector, reference->column, origin);
    return;
  }
  span_t what =
      reference->has_path ? range_text(projector->w->tokens, reference->range) : reference->column;
  rename_keeping_label(projector, relation, reference,
                       copy_flat(projector, relation, reference->column, what, origin));
}

/* The whole row as one value. A plain x.* would be expanded, and a bare x could mean a column. */
static code_t row_of(const projector_t *projector, int relation) {
  return sql(projector->w, "COALESCE(%C.*)",
             planner_relation_name(projector->planner,
                                   relation_is_target(relation) ? RELATION_TARGET : relation));
}

static codes_t add_members(const projector_t *projector, int relation) {
  codes_t members = {};
  cells_t names = whole_row_columns(projector->planner, relation);
  bool is_at_hand = relation_is_target(relation) && sees_target(projector);
  VECTOR_EACH (name, names)
    sql_add(projector->w, &members,
            is_at_hand ? sql(projector->w, "%t.%I", *name)
                       : copy_column(projector, relation, *name, (int)members.count + 1));
  return members;
}

/* A server without row values can only compare rows, which respell.h does column by column. */
static void project_row(const projector_t *projector, const reference_t *reference, int relation) {
  rename_t rename = {.range = reference->range};
  if (!projector->w->can->row_values)
    rename.members = add_members(projector, relation);
  else if (!relation_is_target(relation) || !sees_target(projector))
    rename.code =
        copy_flat(projector, relation, (span_t){}, SPAN("*"), row_of(projector, relation));
  add_rename(projector, relation, rename);
}

/* Which relation the next column of this name belongs to, where a join has several. */
static int next_owner(const planner_t *planner, map_t *owners_left, span_t name) {
  size_t count = source_count_columns(planner->source, name);
  if (count == 1 || planner->merge->scope.source_count == 1)
    return RELATION_UNKNOWN;
  uint64_t *owners = map_get(owners_left, name);
  if (!owners) {
    owners = POOL_NEW(planner->pool, uint64_t, 1);
    map_put(owners_left, planner->pool, name, owners);
    for (size_t i = 0; i < planner->merge->scope.source_count; i++)
      VECTOR_EACH (column, planner->source->of_relation[i])
        *owners |= (uint64_t)span_equal(*column, name) << i;
    /* USING has merged some of them. */
    if ((size_t)__builtin_popcountll(*owners) != count)
      planner_refuse(planner, "List the columns.",
                     "MERGE cannot tell the source's columns \"%.*s\" apart for *",
                     SPAN_ARGS(name));
  }
  int owner = __builtin_ctzll(*owners);
  *owners &= *owners - 1;
  return owner;
}

static void add_member(const projector_t *projector, const reference_t *star, codes_t *list,
                       int relation, span_t name) {
  code_t column = copy_column(projector, relation, name, (int)list->count + 1);
  sql_add(projector->w, list,
          star->names_output ? sql(projector->w, "%C AS %I", column, name) : column);
}

static void project_star(const projector_t *projector, const reference_t *star) {
  const planner_t *planner = projector->planner;
  int relation = star->relation;
  int target = relation == RELATION_UNKNOWN ? RELATION_TARGET : relation;
  codes_t list = {};
  map_t owners = {};
  if (relation == RELATION_UNKNOWN)
    VECTOR_EACH (name, planner->source->all)
      add_member(projector, star, &list, next_owner(planner, &owners, *name), *name);
  if (relation_is_target(target) && projector->projection->kind == PROJECT_SOURCE) {
    /* The row's type gives the columns that it has when the statement runs. */
    code_t row = copy_flat(projector, target, (span_t){}, SPAN("*"), row_of(projector, target));
    sql_add(projector->w, &list, sql(projector->w, "(%C).*", row));
  } else {
    cells_t names = whole_row_columns(planner, target);
    VECTOR_EACH (name, names)
      add_member(projector, star, &list, target, *name);
  }
  add_rename(projector, relation, (rename_t){star->range, sql_list(projector->w, list), list});
}

static void project_qualified(const projector_t *projector, const reference_t *reference) {
  bool is_at_hand = relation_is_target(reference->relation) && sees_target(projector);
  if (reference->kind == REFERENCE_ROW || (is_at_hand && reference->kind == REFERENCE_STAR))
    project_row(projector, reference, reference->relation);
  else if (reference->kind == REFERENCE_STAR)
    project_star(projector, reference);
  else if (!is_at_hand)
    project_column(projector, reference, reference->relation);
}

/* The whole row travels as a column of the relation's name, so that the name is still looked up as
 * it would have been. But such a column would also come before a subquery's own row of that name.
 */
static void carry_row(const projector_t *projector, const reference_t *reference, int relation) {
  const writer_t *w = projector->w;
  span_t name = reference->column;
  if (!projector->projection->is_shadowed[relation])
    copy_add(projector, relation,
             (projected_t){sql(w, "%I", name), name,
                           relation_is_source(relation) ? sql(w, "%V", reference->range)
                                                        : row_of(projector, relation),
                           .scopes = ANY_MATCH});
  else if (reference->is_in_subquery)
    planner_refuse(projector->planner, "Give the subquery's relation another alias.",
                   "\"%.*s\" names two whole rows in subqueries", SPAN_ARGS(name));
  else
    rename_keeping_label(
        projector, relation, reference,
        copy_flat(projector, relation, (span_t){}, SPAN("*"), row_of(projector, relation)));
}

/* Returns false if the name means no row here. */
static bool project_bare_row(const projector_t *projector, const reference_t *reference) {
  const planner_t *planner = projector->planner;
  const part_t *part = projector->part;
  span_t name = reference->column;
  int relation = scope_find(&planner->merge->scope, name);
  if (relation >= RELATION_UNKNOWN || !is_in_scope(part, relation))
    return false;
  if (whole_row_of(planner, reference) == RELATION_UNKNOWN) {
    bool sees_column =
        is_in_scope(part, source_count_columns(planner->source, name) > 0 ? 0 : RELATION_TARGET);
    if (!sees_column && !reference->is_in_subquery)
      planner_refuse(planner, "Give the relation another alias.",
                     "\"%.*s\" names both a whole row and a column", SPAN_ARGS(name));
    return false;
  }
  if (!planner->can->row_values && !reference->is_in_subquery)
    project_row(projector, reference, relation);
  else if (planner->can->row_values && !(relation_is_target(relation) && sees_target(projector)))
    carry_row(projector, reference, relation);
  return true;
}

/* In a subquery the name may be one of the subquery's own, and then an ambiguity does not count. */
static bool is_source_column(const projector_t *projector, const reference_t *reference) {
  size_t count = source_count_columns(projector->planner->source, reference->column);
  return projector->part->scope != NOT_MATCHED_BY_SOURCE &&
         (count == 1 || (count > 1 && !reference->is_in_subquery));
}

/* No copy or join has these under their bare names. Where both sides do, check.h finds the name
 * ambiguous. Returns false if it is no such name. */
static bool project_bare_system_column(const projector_t *projector, const reference_t *reference) {
  const planner_t *planner = projector->planner;
  if (!reference_is_bare_system_column(reference) || !planner->can->system_columns ||
      is_source_column(projector, reference))
    return false;
  if (projector->part->scope == NOT_MATCHED ||
      (projector->part->scope == MATCHED && planner->target->kind == TABLE_VIEW &&
       planner->source)) {
    project_column(projector, reference, RELATION_UNKNOWN);
    return true;
  }
  if (!planner->source || planner->target->kind == TABLE_VIEW || !sees_target(projector))
    return false;
  add_rename(
      projector, RELATION_UNKNOWN,
      (rename_t){reference->range, .code = origin_of(projector, reference, RELATION_TARGET)});
  return true;
}

/* It stays as it is, and the server settles it. */
static void project_bare_beside_target(const projector_t *projector, const reference_t *reference) {
  const writer_t *w = projector->w;
  span_t name = reference->column;
  if (is_source_column(projector, reference))
    copy_under_own_name(projector, name, sql(w, "%V", reference->range));
  bool is_listed =
      !projector->projection->target.takes_all && columns_find(projector->planner->columns, name);
  if (!sees_target(projector) && (column_is_system(name) || is_listed))
    copy_by_name(projector, RELATION_TARGET, name, sql(w, "%t.%I", name));
}

/* Outside a subquery the name can be settled here. Inside one, only the server can tell. */
static void project_bare_in_flat_row(const projector_t *projector, const reference_t *reference) {
  const planner_t *planner = projector->planner;
  const writer_t *w = projector->w;
  match_t scope = projector->part->scope;
  span_t name = reference->column;
  bool in_source = is_source_column(projector, reference);
  bool in_target =
      scope != NOT_MATCHED && (columns_find(planner->columns, name) || column_is_system(name));
  if (reference->is_in_subquery) {
    if (in_source)
      copy_by_name(projector, RELATION_UNKNOWN, name, sql(w, "%I", name))->scopes |= BIT(scope);
    if (in_target && !sees_target(projector) && !column_is_system(name))
      copy_by_name(projector, RELATION_TARGET, name, sql(w, "%t.%I", name))->scopes |= BIT(scope);
  } else if (in_source && in_target) {
    planner_fail(planner, AMBIGUOUS_COLUMN, token_offset(w->tokens, reference->range.from), nullptr,
                 "column reference \"%.*s\" is ambiguous", SPAN_ARGS(name));
  } else if (in_source || (in_target && !sees_target(projector))) {
    project_column(projector, reference, in_source ? RELATION_UNKNOWN : RELATION_TARGET);
  }
}

/* The plan that has RETURNING provides @verb. */
static void project_actions(const projector_t *projector, const node_t *node,
                            const node_t *parent) {
  bool is_output = parent && parent->kind == NODE_OUTPUT && parent->alias.text.len == 0 &&
                   parent->range.to == node->range.to;
  const char *verb = is_output                             ? "@verb AS merge_action"
                     : projector->w->can->deep_correlation ? "(SELECT @verb AS merge_action)"
                                                           : "@verb";
  if (node->kind == NODE_MERGE_ACTION)
    add_rename(projector, RELATION_UNKNOWN,
               (rename_t){node->range, .code = sql(projector->w, verb)});
  VECTOR_EACH (child, node->children)
    project_actions(projector, *child, node);
}

static void project_part(const projector_t *projector) {
  const expression_t *expression = projector->part->expression;
  VECTOR_EACH (reference, expression->references) {
    if (reference->kind != REFERENCE_BARE && !reference->is_guess)
      project_qualified(projector, reference);
    if (reference->kind != REFERENCE_BARE || project_bare_row(projector, reference) ||
        project_bare_system_column(projector, reference))
      continue;
    if (projector->projection->kind == PROJECT_SOURCE)
      project_bare_beside_target(projector, reference);
    else
      project_bare_in_flat_row(projector, reference);
  }
  if (expression->merge_action)
    project_actions(projector, expression->text.tree, nullptr);
}

/* A bare name in a subquery means the column of the one side that its clause sees. In a MATCHED
 * clause, a name that both sides have can only be the subquery's own. */
static void hide_contested(projection_t *projection) {
  VECTOR_EACH (each, projection->source.items) {
    projected_t *source = *each;
    projected_t *target =
        source->scopes ? map_get(&projection->target.by_key, source->key) : nullptr;
    if (!target)
      continue;
    bool is_the_sources = source->scopes & BIT(NOT_MATCHED);
    source->is_hidden |= !is_the_sources;
    target->is_hidden = is_the_sources || !(target->scopes & BIT(NOT_MATCHED_BY_SOURCE));
  }
}

static void take_all_for_bare_names(projection_t *projection) {
  const planner_t *planner = projection->planner;
  VECTOR_EACH (part, planner->merge->parts) {
    if (part->scope == NOT_MATCHED_BY_SOURCE || !expression_has_bare_name(part->expression))
      continue;
    projection->source.takes_all = !planner->source;
    if (part->role == ROLE_RETURNED)
      projection->target.takes_all = table_has(planner->target, MAY_SELECT);
  }
}

static void find_shadowed(projection_t *projection) {
  const merge_t *merge = projection->planner->merge;
  VECTOR_EACH (part, merge->parts)
    VECTOR_EACH (reference, part->expression->references)
      if (reference->is_shadowed)
        projection->is_shadowed[scope_find(&merge->scope, reference->column)] = true;
}

projection_t *projection_make(const planner_t *planner, projection_kind_t kind) {
  projection_t *projection = POOL_NEW(planner->pool, projection_t, 1);
  *projection = (projection_t){planner, .kind = kind};
  find_shadowed(projection);
  if (kind == PROJECT_SOURCE)
    take_all_for_bare_names(projection);
  VECTOR_EACH (part, planner->merge->parts) {
    projector_t projector = projector_for(projection, part);
    project_part(&projector);
  }
  VECTOR_EACH (clause, planner->merge->clauses)
    VECTOR_EACH (assignment, clause->assignments) {
      projector_t projector = projector_for(
          projection, &(part_t){nullptr, ROLE_VALUE, clause->match, clause, assignment});
      if (assignment->kind == VALUE_SOURCE_COLUMN)
        copy_source_column(&projector, assignment->source_column);
    }
  give_own_scopes(projection, &projection->renames, true);
  give_own_scopes(projection, &projection->renames_beside_target, false);
  hide_contested(projection);
  return projection;
}

code_t projected(const projection_t *projection, const expression_t *expression) {
  return expression ? respell(projection->planner, expression->text, projection->renames) : nullptr;
}

code_t projected_beside_target(const projection_t *projection, const expression_t *expression) {
  return expression
             ? respell(projection->planner, expression->text, projection->renames_beside_target)
             : nullptr;
}

code_t projected_item(const writer_t *w, const projected_t *item) {
  return item->keeps_name ? item->origin : sql(w, "%C AS %C", item->origin, item->name);
}

code_t projection_items(const writer_t *w, const column_set_t *set, code_t star) {
  codes_t items = {};
  sql_add(w, &items, set->takes_all ? star : nullptr);
  VECTOR_EACH (item, set->items)
    if (!(*item)->is_hidden)
      sql_add(w, &items, projected_item(w, *item));
  return sql_list(w, items);
}
