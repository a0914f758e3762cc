#include "rewrite/bind/merge.h"

#include "rewrite/bind/source.h"

typedef struct {
  attempt_t *attempt;
  merge_t *merge;
} binder_t;

static size_t offset_of(const binder_t *binder, range_t range) {
  return token_offset(binder->merge->scope.tokens, range.from);
}

static relation_t relation_called(const scope_t *scope, range_t alias) {
  return (relation_t){token_name(scope->tokens, scope->pool, alias.from), .token = alias,
                      .has_alias = true};
}

static void bind_target(merge_t *merge, const writer_t *w) {
  const merge_syntax_t *syntax = merge->syntax;
  merge->target = table_name_at(w, syntax->target_name);
  merge->scope.targets[0] = range_is_empty(syntax->target_alias)
                                ? (relation_t){merge->target.name, merge->target.schema,
                                               .token = range_of(syntax->target_name.to - 1)}
                                : relation_called(&merge->scope, syntax->target_alias);
}

/* In RETURNING, `old` and `new` give way to a relation of that name; an alias for them must not
 * meet one. */
static void declare_row(const binder_t *binder, scope_t *scope, int relation, range_t alias) {
  relation_t row = {relation == RELATION_OLD ? SPAN("old") : SPAN("new"), .has_alias = true};
  if (!range_is_empty(alias))
    row = relation_called(scope, alias);
  if (scope_find(scope, row.name) == RELATION_UNKNOWN)
    scope->targets[relation - RELATION_TARGET] = row;
  else if (!range_is_empty(alias))
    attempt_fail(binder->attempt, DUPLICATE_ALIAS, offset_of(binder, (range_t){alias.from - 2, 0}),
                 "table name \"%.*s\" specified more than once", SPAN_ARGS(row.name));
}

static void bind_returning(const binder_t *binder) {
  merge_t *merge = binder->merge;
  const merge_syntax_t *syntax = merge->syntax;
  if (syntax->returning.count == 0)
    return;
  bool new_comes_first =
      !range_is_empty(syntax->new_alias) &&
      (range_is_empty(syntax->old_alias) || syntax->new_alias.from < syntax->old_alias.from);
  if (new_comes_first)
    declare_row(binder, &merge->scope, RELATION_NEW, syntax->new_alias);
  declare_row(binder, &merge->scope, RELATION_OLD, syntax->old_alias);
  if (!new_comes_first)
    declare_row(binder, &merge->scope, RELATION_NEW, syntax->new_alias);
  VECTOR_EACH (item, syntax->returning) {
    const expression_t *expression = bind_expression(&merge->scope, *item, PLACE_VALUE);
    VECTOR_PUSH(merge->scope.pool, merge->returning, expression);
    VECTOR_EACH (reference, expression->references) {
      int relation = reference->kind == REFERENCE_BARE
                         ? scope_find(&merge->scope, reference->column)
                         : reference->relation;
      merge->returns_old |= relation == RELATION_OLD;
      merge->returns_new |= relation == RELATION_NEW;
    }
  }
}

static assignment_t bind_assignment(const scope_t *scope, const when_t *when,
                                    const assigned_t *assigned, const assignment_t *before) {
  assignment_t assignment = {assigned->column, assigned->place,
                             .row_position = assigned->row_position,
                             .row_width = assigned->row_width};
  if (assigned->path) {
    /* Its first child is the column itself, which is no reference. */
    node_t *subscripts = POOL_NEW(scope->pool, node_t, 1);
    nodes_t children = assigned->path->children;
    *subscripts = (node_t){NODE_OTHER, assigned->place, .children = children};
    if (children.count > 0) {
      subscripts->children.items++;
      subscripts->children.count--;
    }
    assignment.path = bind_expression(scope, (phrase_t){assigned->place, subscripts}, PLACE_VALUE);
  }
  assignment.kind = assigned->row_width > 0                      ? VALUE_IN_ROW
                    : assigned->value.tree->kind == NODE_DEFAULT ? VALUE_DEFAULT
                                                                 : VALUE_EXPRESSION;
  if (assigned->row_position > 0)
    assignment.value = before->value;
  else if (assignment.kind != VALUE_DEFAULT)
    assignment.value = bind_expression(scope, assigned->value,
                                       when->action == ACTION_INSERT ? PLACE_ROW : PLACE_VALUE);
  return assignment;
}

static void bind_clause(merge_t *merge, const when_t *when) {
  const scope_t *scope = &merge->scope;
  clause_t clause = {(int)merge->clauses.count + 1, when->match, .action = when->action,
                     .overriding = when->overriding, .syntax = when};
  if (when->condition.tree)
    clause.condition = bind_condition(scope, when->condition);
  assignment_t assignment = {};
  VECTOR_EACH (assigned, when->assigned) {
    assignment = bind_assignment(scope, when, assigned, &assignment);
    VECTOR_PUSH(scope->pool, clause.assignments, assignment);
  }
  VECTOR_PUSH(scope->pool, merge->clauses, clause);
}

/* Of the target rows that a source row matches, one takes its values and the others go. */
static void lower_remove_duplicates(merge_t *merge) {
  pool_t *pool = merge->scope.pool;
  VECTOR_PUSH(pool, merge->clauses,
              (clause_t){1, MATCHED, .action = ACTION_DELETE, .takes_surplus = true});
  VECTOR_PUSH(pool, merge->clauses,
              (clause_t){2, MATCHED, .action = ACTION_UPDATE, .copies_row = true});
  VECTOR_PUSH(pool, merge->clauses,
              (clause_t){3, NOT_MATCHED, .action = ACTION_INSERT, .copies_row = true});
  merge->ranks_matches = merge->copies_rows = true;
}

static void add_part(merge_t *merge, part_t part) {
  if (part.expression)
    VECTOR_PUSH(merge->scope.pool, merge->parts, part);
}

void merge_list_parts(merge_t *merge) {
  merge->parts = (typeof(merge->parts)){};
  add_part(merge, (part_t){merge->on, .role = ROLE_ON});
  memset(merge->counts, 0, sizeof merge->counts);
  VECTOR_EACH (clause, merge->clauses) {
    merge->counts[clause->match][clause->action]++;
    add_part(merge, (part_t){clause->condition, ROLE_CONDITION, clause->match, clause, nullptr});
    VECTOR_EACH (assignment, clause->assignments) {
      add_part(merge, (part_t){assignment->path, ROLE_PATH, clause->match, clause, assignment});
      if (assignment->row_position == 0)
        add_part(merge, (part_t){assignment->value, ROLE_VALUE, clause->match, clause, assignment});
    }
  }
  VECTOR_EACH (item, merge->returning)
    add_part(merge, (part_t){*item, .role = ROLE_RETURNED});
}

static void check_scope(const binder_t *binder, const part_t *part, const reference_t *reference) {
  bool is_target = reference->relation == RELATION_TARGET;
  if (reference->relation == RELATION_UNKNOWN || reference->is_guess ||
      part->scope != (is_target ? NOT_MATCHED : NOT_MATCHED_BY_SOURCE))
    return;
  span_t name = merge_relation(binder->merge, reference->relation)->name;
  attempt_raise(
      binder->attempt,
      (sql_error_t){UNDEFINED_TABLE,
                    pool_printf(&binder->attempt->pool,
                                "invalid reference to FROM-clause entry for table \"%.*s\"",
                                SPAN_ARGS(name)),
                    is_target ? "WHEN NOT MATCHED has no target row."
                              : "WHEN NOT MATCHED BY SOURCE has no source row.",
                    offset_of(binder, reference->range)});
}

static void check_no_merge_action(const binder_t *binder, const expression_t *expression) {
  if (expression && expression->merge_action)
    attempt_fail(binder->attempt, SYNTAX_ERROR, offset_of(binder, expression->merge_action->range),
                 "MERGE_ACTION() can only be used in the RETURNING list of a MERGE command");
}

/* A plan's SQL would take some of these, or give another error. */
static void check_part(const binder_t *binder, const part_t *part) {
  const expression_t *expression = part->expression;
  VECTOR_EACH (reference, expression->references)
    check_scope(binder, part, reference);
  if (expression->window_call)
    attempt_fail(binder->attempt, "42P20", offset_of(binder, expression->window_call->range),
                 "window functions are not allowed here in MERGE");
  if (part->role != ROLE_RETURNED)
    check_no_merge_action(binder, expression);
  if (part->role == ROLE_PATH && part->clause->action == ACTION_INSERT &&
      expression->references.count > 0)
    attempt_fail(binder->attempt, FEATURE_NOT_SUPPORTED, NO_OFFSET,
                 "a subscript in the column list of MERGE's INSERT must be a constant");
}

/* prod.orders and staging.orders, each always named with its schema. Redshift's MERGE takes no
 * alias for the target, so its users write that. */
static bool differ_by_schema(const merge_t *merge, const relation_t *source) {
  const relation_t *target = merge_relation(merge, RELATION_TARGET);
  if (!merge->scope.tokens->rules.redshift_forms || !source->schema.len || !target->schema.len ||
      span_equal(source->schema, target->schema))
    return false;
  VECTOR_EACH (part, merge->parts)
    VECTOR_EACH (reference, part->expression->references) {
      span_t name = reference->relation == RELATION_UNKNOWN
                        ? reference->column
                        : merge_relation(merge, reference->relation)->name;
      if (!reference->names_schema && span_equal(name, source->name))
        return false;
    }
  return true;
}

static void check_names_differ(const binder_t *binder) {
  const merge_t *merge = binder->merge;
  for (size_t i = 0; i < merge->scope.source_count; i++) {
    const relation_t *source = &merge->scope.sources[i];
    if (span_equal(source->name, merge_relation(merge, RELATION_TARGET)->name) &&
        !differ_by_schema(merge, source))
      attempt_fail(binder->attempt, DUPLICATE_ALIAS, NO_OFFSET,
                   "name \"%.*s\" specified more than once", SPAN_ARGS(source->name));
  }
}

static void add_calls(merge_t *merge, map_t *seen, const expression_t *expression) {
  for (size_t i = 0; expression && i < expression->calls.count; i++)
    if (map_add(seen, merge->scope.pool, expression->calls.items[i], nullptr))
      VECTOR_PUSH(merge->scope.pool, merge->calls, expression->calls.items[i]);
}

static void list_calls(merge_t *merge) {
  map_t seen = {};
  VECTOR_EACH (query, merge->source.queries)
    add_calls(merge, &seen, *query);
  VECTOR_EACH (part, merge->parts)
    add_calls(merge, &seen, part->expression);
}

/* FALSE, or the 1 = 0 that is written where there are no booleans. */
static bool is_false(const tokens_t *tokens, const node_t *on) {
  if (!node_is_operator(on, "="))
    return on->kind == NODE_BOOLEAN && !on->is_true;
  span_t left = range_text(tokens, node_child(on, 0)->range);
  span_t right = range_text(tokens, node_child(on, 1)->range);
  return SPAN_IN(left, "0", "1") && SPAN_IN(right, "0", "1", "2") && !span_equal(left, right);
}

static bool may_write_to(const tokens_t *tokens, pool_t *pool, const with_query_t *entry,
                         span_t name) {
  if (entry->merge)
    return span_equal(token_name(tokens, pool, entry->merge->target_name.to - 1), name);
  const node_t *table = node_find_child(entry->body.tree, NODE_TABLE);
  return entry->changes_rows && (!table || span_equal(node_name(table), name));
}

static void survey_with(merge_t *merge, const with_entry_t *with, size_t count) {
  merge->has_ordered_source = merge->source.expression->has_order;
  for (size_t i = 0; i < count; i++) {
    const with_query_t *entry = with[i].syntax;
    merge->is_target_hidden |=
        merge->target.schema.len == 0 && span_equal(entry->name, merge->target.name);
    merge->shares_target |=
        entry != merge->entry &&
        may_write_to(merge->scope.tokens, merge->scope.pool, entry, merge->target.name);
    merge->has_ordered_source |= i < merge->with_count && with[i].body && with[i].body->has_order;
  }
}

const merge_t *bind_merge(attempt_t *attempt, const writer_t *w, const merge_syntax_t *syntax,
                          const with_entry_t *with, size_t with_count, size_t index) {
  merge_t *merge = POOL_NEW(w->pool, merge_t, 1);
  *merge = (merge_t){syntax,
                     {w->tokens, .pool = w->pool, .variables = w->variables},
                     .with = with,
                     .with_count = index,
                     .entry = index < with_count ? with[index].syntax : nullptr};
  binder_t binder = {attempt, merge};
  bind_source(merge);
  bind_target(merge, w);
  bind_source_variables(merge);
  merge->on = bind_condition(&merge->scope, syntax->on);
  VECTOR_EACH (when, syntax->whens)
    bind_clause(merge, when);
  if (syntax->removes_duplicates)
    lower_remove_duplicates(merge);
  bind_returning(&binder);
  merge_list_parts(merge);

  check_names_differ(&binder);
  check_no_merge_action(&binder, merge->source.expression);
  VECTOR_EACH (part, merge->parts)
    check_part(&binder, part);
  list_calls(merge);
  survey_with(merge, with, with_count);
  merge->never_joins = is_false(w->tokens, syntax->on.tree);
  return merge;
}

static bool passes(const clause_t *clause, clause_filter_t filter) {
  return (filter.matches & BIT(clause->match)) && (filter.actions & BIT(clause->action));
}

clause_set_t merge_clauses(const merge_t *merge, clause_filter_t filter) {
  clause_set_t set = {};
  VECTOR_EACH (clause, merge->clauses)
    if (passes(clause, filter))
      VECTOR_PUSH(merge->scope.pool, set, clause);
  return set;
}

size_t merge_count(const merge_t *merge, clause_filter_t filter) {
  size_t count = 0;
  for (match_t match = MATCHED; match <= NOT_MATCHED_BY_SOURCE; match++)
    for (action_t action = ACTION_NOTHING; action <= ACTION_INSERT; action++)
      if (passes(&(clause_t){.match = match, .action = action}, filter))
        count += merge->counts[match][action];
  return count;
}

bool merge_conditions_can_fail(const merge_t *merge, match_t match) {
  VECTOR_EACH (clause, merge->clauses)
    if (clause->match == match && clause->condition && clause->condition->can_fail)
      return true;
  return false;
}

bool assignment_keeps_value(const assignment_t *assignment) {
  const reference_t *reference = expression_lone_reference(assignment->value);
  /* A bare name that the source had too would be ambiguous. */
  return reference && !relation_is_source(reference->relation) && !assignment->path &&
         span_equal(reference->column, assignment->column);
}
