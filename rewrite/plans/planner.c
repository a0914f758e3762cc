#include "rewrite/plans/planner.h"

#include "rewrite/catalog/function.h"

static code_t name_of(const writer_t *w, const relation_t *relation) {
  return range_is_empty(relation->token) ? sql(w, "%I", relation->name)
                                         : sql(w, "%S", range_text(w->tokens, relation->token));
}

code_t planner_relation_name(const planner_t *planner, int relation) {
  return name_of(planner->w, merge_relation(planner->merge, relation));
}

code_t planner_target_table(const planner_t *planner) {
  return sql(planner->w, "%V", planner->merge->syntax->target_name);
}

static code_t target_item(const planner_t *planner, code_t schema) {
  const merge_syntax_t *syntax = planner->merge->syntax;
  return sql(planner->w, range_is_empty(syntax->target_alias) ? "%s%C%V" : "%s%C%V AS %t",
             syntax->is_only ? "ONLY " : "", schema, syntax->target_name);
}

void planner_start_writing(planner_t *planner, const writer_t *base, int serial) {
  const scope_t *scope = &planner->merge->scope;
  writer_t *w = POOL_NEW(base->pool, writer_t, 1);
  *w = *base;
  w->serial = serial;
  w->target_name = name_of(w, scope_relation(scope, RELATION_TARGET));
  w->source_name = scope->source_count == 1 && scope->sources[0].name.len > 0
                       ? name_of(w, &scope->sources[0])
                       : sql(w, "@rows");
  planner->w = w;
  w->target_item = target_item(planner, nullptr);
  planner->catalog->target = planner->merge->target.sql_name;
}

/* In FROM, unlike after MERGE INTO, an entry of WITH hides a table of the same name. */
void planner_write_target(planner_t *planner) {
  if (!planner->merge->is_target_hidden)
    return;
  span_t schema = table_schema(planner->target);
  if (schema.len == 0 && planner->request->answers)
    planner_fail_for_missing_target(planner);
  planner->catalog->needs_server = schema.len == 0;
  if (schema.len == 0)
    planner_refuse(planner, "Name the target's schema.", "a WITH query has the target's name");
  writer_t *w = POOL_NEW(planner->pool, writer_t, 1);
  *w = *planner->w;
  w->target_item = target_item(planner, sql(w, "%I.", schema));
  planner->w = w;
}

[[noreturn]] void planner_fail_for_missing_target(const planner_t *planner) {
  const table_name_t *target = &planner->merge->target;
  planner->catalog->needs_server = planner->catalog->is_for_routine;
  planner_fail(planner, UNDEFINED_TABLE, token_offset(planner->w->tokens, target->written.from),
               nullptr, "relation \"%.*s%s%.*s\" does not exist", SPAN_ARGS(target->schema),
               target->schema.len > 0 ? "." : "", SPAN_ARGS(target->name));
}

static void check_system_columns(const planner_t *planner, const part_t *part) {
  VECTOR_EACH (reference, part->expression->references)
    if (!relation_is_source(reference->relation) && !reference->is_in_subquery &&
        column_is_system(reference->column) && !SPAN_IN(reference->column, "tableoid", "oid"))
      planner_fail(planner, "42P10", token_offset(planner->w->tokens, reference->range.from),
                   nullptr, "cannot use system column \"%.*s\" in MERGE WHEN condition",
                   SPAN_ARGS(reference->column));
}

void planner_check_target(const planner_t *planner) {
  const table_t *target = planner->target;
  bool has_rules = table_has(target, HAS_RULES);
  if (target->kind == TABLE_OTHER || has_rules)
    planner_refuse(planner,
                   has_rules ? "MERGE is not supported for relations with rules."
                             : "MERGE needs a table or a view.",
                   "cannot execute MERGE on relation \"%.*s\"", SPAN_ARGS(target->name));
  if (target->kind == TABLE_EXTERNAL && merge_count(planner->merge, ALL_CHANGES) > 0)
    planner_refuse(planner,
                   "MERGE can only insert into an external table. To update and delete, keep it as "
                   "an append-only log under a view: see \"mergeproxy append-only setup\".",
                   "cannot update or delete rows of external table \"%.*s\"",
                   SPAN_ARGS(target->name));
  VECTOR_EACH (part, planner->merge->parts)
    if (part->role == ROLE_CONDITION && part->scope != NOT_MATCHED &&
        planner->can->system_columns && target->kind != TABLE_VIEW)
      check_system_columns(planner, part);
}

void planner_check_no_column(const planner_t *planner, const table_t *table, cells_t names) {
  const writer_t *w = planner->w;
  if (names.count > 0)
    sql_add(w, &planner->catalog->changes,
            sql_exists(w, sql(w, "~pg_attribute @a"),
                       sql(w, "@a.attrelid = %C AND @a.attname IN (%C)", table_oid(w, table),
                           sql_strings(w, names.items, names.count))));
}

const table_options_t *planner_table_options(const planner_t *planner, const table_t *table) {
  const rewrite_options_t *options = planner->request->options;
  for (size_t i = 0; i < options->table_count; i++) {
    const table_options_t *own = &options->tables[i];
    if (span_is(table->name, own->name) &&
        (!own->schema || span_is(table_schema(table), own->schema)))
      return own;
  }
  return nullptr;
}

bool planner_never_matches(const planner_t *planner) {
  /* A MATCHED clause still fires statement triggers, where there are any. */
  return planner->merge->never_joins &&
         (merge_count(planner->merge, MATCHED_CHANGES) == 0 || !planner->can->full_catalog);
}

bool planner_is_volatile(const planner_t *planner, const expression_t *expression) {
  for (size_t i = 0; expression && i < expression->calls.count; i++)
    if (catalog_is_volatile(planner->catalog, expression->calls.items[i]))
      return true;
  return expression && (expression->is_opaque || expression->skips_locked ||
                        (expression->comparisons & planner->catalog->volatile_comparisons));
}

bool planner_is_repeatable(const planner_t *planner, const expression_t *expression) {
  if (!expression)
    return true;
  if (expression->has_query || expression->has_unfamiliar_call || expression->reads_clock ||
      planner_is_volatile(planner, expression))
    return false;
  VECTOR_EACH (name, expression->calls)
    if (catalog_is_users_own(planner->catalog, *name))
      return false;
  return true;
}

bool planner_can_foresee(const planner_t *planner, const expression_t *expression) {
  for (size_t i = 0; expression && i < expression->references.count; i++) {
    const reference_t *reference = &expression->references.items[i];
    if (reference->kind == REFERENCE_COLUMN && relation_is_target(reference->relation) &&
        !columns_find(planner->columns, reference->column))
      return false;
  }
  return planner_is_repeatable(planner, expression);
}

bool planner_can_foresee_verdicts(const planner_t *planner) {
  VECTOR_EACH (clause, planner->merge->clauses)
    if (!planner_can_foresee(planner, clause->condition))
      return false;
  return true;
}

bool planner_source_is_volatile(const planner_t *planner) {
  VECTOR_EACH (query, planner->merge->source.queries)
    if (planner_is_volatile(planner, *query))
      return true;
  return false;
}

bool planner_source_is_one_row(const planner_t *planner) {
  const source_t *source = &planner->merge->source;
  return source->is_one_row && planner_is_repeatable(planner, source->expression);
}

bool planner_conditions_are_repeatable(const planner_t *planner) {
  VECTOR_EACH (part, planner->merge->parts)
    if (part_is_condition(part) && !planner_is_repeatable(planner, part->expression))
      return false;
  return true;
}

bool planner_has_volatile_condition(const planner_t *planner) {
  VECTOR_EACH (part, planner->merge->parts)
    if (part_is_condition(part) && planner_is_volatile(planner, part->expression))
      return true;
  return false;
}

bool planner_is_untyped(const planner_t *planner, const node_t *value) {
  const node_t *leaf = value->kind == NODE_COLLATE ? node_child(value, 0) : value;
  return node_is_untyped(value) && !(leaf->kind == NODE_PARAMETER &&
                                     parameter_is_typed(planner->parameters, leaf->range.from));
}

void planner_check_size(const planner_t *planner, code_t code) {
  enum { MOST_COPIES = 16, ALLOWANCE = 32 * 1024 * 1024 };
  const statement_t *statement = planner->request->statement;
  if (sql_size(code) > MOST_COPIES * (statement->end - statement->start) + ALLOWANCE)
    planner_fail(planner, PROGRAM_LIMIT_EXCEEDED, NO_OFFSET,
                 "Use fewer WHEN clauses, or a shorter source or ON.",
                 "MERGE is too large once it is rewritten");
}
