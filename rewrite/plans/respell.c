#include "rewrite/plans/respell.h"

static void add_edit(const respeller_t *respeller, edits_t *edits, range_t range, code_t code) {
  VECTOR_PUSH(respeller->planner->pool, *edits, (edit_t){range, code});
}

/* Puts something after the tokens of `range`, of which the last edit may have changed the last. */
static void add_after(const respeller_t *respeller, edits_t *edits, range_t range, code_t code) {
  const writer_t *w = respeller->planner->w;
  edit_t *last = edits->count > 0 ? &edits->items[edits->count - 1] : nullptr;
  if (last && last->range.to == range.to)
    last->code = sql(w, "%C %C", last->code, code);
  else
    add_edit(respeller, edits, range_of(range.to - 1),
             sql(w, "%V %C", range_of(range.to - 1), code));
}

/* Where a literal in a select list stays of no type, it is unusable outside. A parameter that an
 * earlier use has typed must keep that type. */
static bool needs_type(const planner_t *planner, const node_t *value) {
  if (planner->can->typed_output_literals || !planner_is_untyped(planner, value))
    return false;
  uint32_t at = (value->kind == NODE_COLLATE ? node_child(value, 0) : value)->range.from;
  const tokens_t *tokens = planner->w->tokens;
  return token_kind(tokens, at) != TOKEN_PARAMETER ||
         planner->first_uses[token_parameter(tokens, at)] == at;
}

/* `query` is NULL for RETURNING. An arm of a set operation, and an INSERT, type literals
 * themselves.
 */
static void respell_output(const respeller_t *respeller, edits_t *edits, const node_t *output,
                           const node_t *query, bool types_literals) {
  const planner_t *planner = respeller->planner;
  const writer_t *w = planner->w;
  const node_t *value = node_child(output, 0);
  bool is_cast = types_literals && needs_type(planner, value);
  if (is_cast)
    add_edit(respeller, edits, value->range,
             sql(w, "CAST(%V AS %s)", value->range, sql_text_type(w)));
  /* Older servers name these columns after their types. */
  if (output->alias.text.len == 0 && (is_cast || (!query && value->kind == NODE_BOOLEAN)))
    add_after(respeller, edits, output->range, sql(w, "AS \"?column?\""));
  range_t label = range_of(output->range.to - 1);
  if (output->has_bare_label && token_kind(w->tokens, label.from) != TOKEN_NAME &&
      !planner->can->keyword_labels)
    add_edit(respeller, edits, label, sql(w, "AS %V", label));
}

static code_t respell_whole(const respeller_t *respeller, const node_t *node,
                            const node_t *parent) {
  const writer_t *w = respeller->planner->w;
  if (node->kind == NODE_MERGE_ACTION)
    return sql(w, "(SELECT CAST(NULL AS text) AS merge_action)");
  if (!w->can->speaks_redshift)
    return nullptr;
  if (node->kind != NODE_VALUES)
    return respell_comparison(respeller, node);
  code_t rows = parent && parent->kind == NODE_WRITE ? nullptr : respell_values(respeller, node);
  return rows && parent && parent->kind == NODE_SET_OPERATION ? sql(w, "%Q", rows) : rows;
}

static void collect_edits(const respeller_t *respeller, edits_t *edits, const node_t *node,
                          const node_t *parent) {
  const writer_t *w = respeller->planner->w;
  code_t whole = respell_whole(respeller, node, parent);
  if (whole)
    add_edit(respeller, edits, node->range, whole);
  bool types_literals = node->kind == NODE_SELECT && !(parent && node_is_query(parent));
  VECTOR_EACH (child, node->children) {
    if ((*child)->kind == NODE_OUTPUT && node_is_query(node))
      respell_output(respeller, edits, *child, node, types_literals);
    if (!whole || (*child)->kind == NODE_WITH_ENTRY || (*child)->kind == NODE_SORT_KEY)
      collect_edits(respeller, edits, *child, node);
  }
  if (node->kind == NODE_OUTPUT && !parent)
    respell_output(respeller, edits, node, nullptr, true);
  if (node->kind == NODE_DERIVED_TABLE && node->alias.text.len == 0 && !range_is_empty(node->range))
    add_after(respeller, edits, node->range, sql(w, "AS @unnamed_%d", (int)node->range.from));
}

static code_t respell_range(const respeller_t *respeller, range_t range, const node_t *node) {
  renames_t renames = respeller->renames;
  edits_t edits = {};
  for (const rename_t *rename = renames_from(renames, range.from);
       rename && rename < renames.items + renames.count && rename->range.from < range.to; rename++)
    if (rename->code)
      add_edit(respeller, &edits, rename->range, rename->code);
  if (node)
    collect_edits(respeller, &edits, node, nullptr);
  return sql_splice(respeller->planner->w, range, edits);
}

code_t respell(const planner_t *planner, phrase_t text, renames_t renames) {
  code_t code =
      respell_range(&(respeller_t){planner, renames, respell_range}, text.range, text.tree);
  planner_check_size(planner, code);
  return code;
}

int whole_row_of(const planner_t *planner, const reference_t *reference) {
  if (reference->kind != REFERENCE_BARE)
    return reference->kind == REFERENCE_COLUMN ? RELATION_UNKNOWN : reference->relation;
  bool is_column = source_count_columns(planner->source, reference->column) > 0 ||
                   columns_find(planner->columns, reference->column);
  return is_column || reference->has_path || reference->is_shadowed
             ? RELATION_UNKNOWN
             : scope_find(&planner->merge->scope, reference->column);
}

cells_t whole_row_columns(const planner_t *planner, int relation) {
  cells_t names = {};
  if (relation_is_source(relation) && planner->source)
    return planner->source->of_relation[relation];
  if (relation_is_target(relation) && planner->columns)
    VECTOR_EACH (column, planner->columns->list)
      VECTOR_PUSH(planner->pool, names, column->name);
  return names;
}

static rename_t rename_in_own_scope(const planner_t *planner, bool is_returned,
                                    const reference_t *reference) {
  const writer_t *w = planner->w;
  rename_t rename = {.range = reference->range};
  int row = whole_row_of(planner, reference);
  cells_t names = planner->can->row_values ? (cells_t){} : whole_row_columns(planner, row);
  VECTOR_EACH (name, names)
    sql_add(w, &rename.members, sql(w, "%C.%I", planner_relation_name(planner, row), *name));

  int relation = reference->kind == REFERENCE_BARE ? row : reference->relation;
  /* A subquery may have the target's alias for a table of its own. A staged plan never runs this
   * text, so there the type is enough. */
  bool is_type_enough =
      reference->is_in_subquery && planner->can->row_values && planner->plan->kind != PLAN_POSTGRES;
  if (is_returned && (relation == RELATION_OLD || relation == RELATION_NEW))
    rename.code =
        reference->kind == REFERENCE_COLUMN
            ? sql(w, "%C.%V",
                  is_type_enough ? sql(w, "(CAST(NULL AS %S))", planner->target->named.sql_name)
                                 : sql(w, "%t"),
                  (range_t){reference->range.from + 2, reference->range.to})
        : reference->kind == REFERENCE_BARE ? sql(w, "COALESCE(%t.*)")
                                            : sql(w, "%t.*");
  rename.code = sql_in_place_of(w, reference->range, rename.code);
  return rename;
}

code_t as_written(const planner_t *planner, const expression_t *expression) {
  if (!expression)
    return nullptr;
  renames_t renames = {};
  bool is_returned =
      planner->merge->returning.count > 0 &&
      expression->text.range.from >= planner->merge->returning.items[0]->text.range.from;
  VECTOR_EACH (reference, expression->references) {
    rename_t rename = rename_in_own_scope(planner, is_returned, reference);
    if (rename.code || rename.members.count > 0)
      VECTOR_PUSH(planner->pool, renames, rename);
  }
  return respell(planner, expression->text, renames);
}

code_t source_as_written(const planner_t *planner) {
  return as_written(planner, planner->merge->source.expression);
}

bool source_column_has_namesake(const planner_t *planner, source_column_t column) {
  size_t count = source_count_columns(planner->source, column.name);
  if (count < 2 || planner->merge->scope.source_count == 1)
    return count > 1;
  cells_t names = whole_row_columns(planner, column.relation);
  count = 0;
  VECTOR_EACH (name, names)
    count += span_equal(*name, column.name);
  return count > 1;
}

/* In a routine, a bare name could mean a variable. Returns RELATION_UNKNOWN if it may stay bare. */
static int qualifier_for(const planner_t *planner, span_t name) {
  const scope_t *scope = &planner->merge->scope;
  if (!planner_is_variable(planner, name))
    return RELATION_UNKNOWN;
  int owner = RELATION_UNKNOWN;
  size_t owners = 0;
  for (int relation = 0; relation < (int)scope->source_count; relation++) {
    cells_t names = whole_row_columns(planner, relation);
    VECTOR_EACH (column, names)
      if (span_equal(*column, name) && scope->sources[relation].name.len > 0) {
        owner = relation;
        owners++;
      }
  }
  if (owners != 1 && scope->variables->are_settled)
    planner_refuse(planner, "Rename the variable, or list the columns.",
                   "\"%.*s\" names both a variable and a column of the source", SPAN_ARGS(name));
  return owners == 1 ? owner : RELATION_UNKNOWN;
}

code_t source_column_as_written(const planner_t *planner, source_column_t column) {
  const writer_t *w = planner->w;
  if (column.position > 0 && source_column_has_namesake(planner, column)) {
    int relation = relation_is_source(column.relation) ? column.relation : 0;
    if (!planner->can->deep_correlation || merge_relation(planner->merge, relation)->name.len == 0)
      planner_refuse(planner, "Give each a name of its own.",
                     "the source of MERGE has several columns called \"%.*s\"",
                     SPAN_ARGS(column.name));
    return sql_nth_column(w, sql(w, "(SELECT %C.*)", planner_relation_name(planner, relation)),
                          column.position, column.position);
  }
  if (column.relation == RELATION_UNKNOWN ||
      merge_relation(planner->merge, column.relation)->name.len == 0)
    column.relation = qualifier_for(planner, column.name);
  if (column.relation == RELATION_UNKNOWN)
    return sql(w, "%I", column.name);
  return sql(w, "%C.%I", planner_relation_name(planner, column.relation), column.name);
}

code_t entry_as_written(const planner_t *planner, const with_query_t *entry) {
  return respell(planner, (phrase_t){entry->all, entry->body.tree}, (renames_t){});
}
