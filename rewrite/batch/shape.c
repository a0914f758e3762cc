/* The shape that a MERGE must have: one source row, and clauses that see only it and its match. */
#include <ctype.h>

#include "parser/literal.h"
#include "rewrite/batch/study.h"

static void check_expression(const study_t *study, const expression_t *expression) {
  if (expression->has_query)
    study_decline(study, "a subquery may read what another execution writes");
  if (expression->reads_clock || expression->window_call ||
      (expression->has_unfamiliar_call && !study->w->can->full_catalog))
    study_decline(study, "a function may give another value in a group");
}

static span_t name_of_output(const study_t *study, const node_t *item, const node_t *output) {
  size_t index = study->outputs.count;
  if (index < item->column_aliases.count)
    return item->column_aliases.items[index].text;
  if (output->kind == NODE_OUTPUT)
    return output->alias.text;
  return span_of(pool_printf(study->w->pool, "column%zu", index + 1));
}

static void read_outputs(study_t *study) {
  pool_t *pool = study->w->pool;
  const node_t *item = study->merge->source.expression->text.tree;
  const node_t *query = node_child(item, 0);
  if (query->is_filtered || query->is_limited || query->children.count < item->column_aliases.count)
    study_decline(study, "the source may have no row");
  VECTOR_EACH (child, query->children) {
    const node_t *value = (*child)->kind == NODE_OUTPUT ? node_child(*child, 0) : *child;
    if (value->has_star || value->kind == NODE_SORT_KEY)
      study_decline(study, "the source is no plain list of values");
    VECTOR_PUSH(pool, study->outputs, (output_t){name_of_output(study, item, *child), value});
  }
  VECTOR_EACH (output, study->outputs) {
    if (map_get(&study->outputs_by_name, output->name))
      study_decline(study, "the source has two columns of one name");
    if (output->name.len > 0)
      map_put(&study->outputs_by_name, pool, output->name, output);
  }
}

const output_t *shape_output_of(const study_t *study, const reference_t *reference) {
  return relation_is_target(reference->relation)
             ? nullptr
             : map_get(&study->outputs_by_name, reference->column);
}

/* A group's source has more columns, and its rows are written at other places. */
static void check_reference(const study_t *study, const part_t *part,
                            const reference_t *reference) {
  bool is_returned_star = reference->kind == REFERENCE_STAR && part->role == ROLE_RETURNED &&
                          expression_is_star(part->expression);
  if (is_returned_star || shape_output_of(study, reference))
    return;
  if (relation_is_source(reference->relation) ||
      (reference->kind == REFERENCE_BARE &&
       relation_is_source(scope_find(&study->merge->scope, reference->column))))
    study_decline(study, "the source's whole row is used");
  if (column_is_system(reference->column))
    study_decline(study, "a system column is used");
}

bool shape_types_by_memory(const planner_t *planner) {
  VECTOR_EACH (part, planner->merge->parts)
    if (part->role == ROLE_VALUE && part->assignment->column.len == 0 &&
        expression_lone_parameter(part->expression) != NO_TOKEN)
      return true;
  return planner->plan->is_upsert;
}

static void check_parameters(const study_t *study) {
  const tokens_t *tokens = study->w->tokens;
  for (uint32_t at = 0; at < tokens->list.count; at++)
    if (token_kind(tokens, at) == TOKEN_PARAMETER &&
        token_parameter(tokens, at) - 1 >= study->parameter_count)
      study_decline(study, "the server has given a parameter no type");
}

/* The server reads a time in a literal as it parses, and parses a group later than the MERGE that
 * it has prepared. */
static void check_literals(study_t *study) {
  const tokens_t *tokens = study->w->tokens;
  for (uint32_t at = 0; at < tokens->list.count; at++) {
    span_t text = {};
    if (token_kind(tokens, at) != TOKEN_STRING || study->w->can->plans != PLANS_ONE_STATEMENT)
      continue;
    if (!literal_read(study->w->pool, &tokens->rules, token_text(tokens, at), &text) ||
        literal_may_mean_present(text))
      study_decline(study, "a literal may stand for the time at which it was parsed");
    for (size_t i = 0; i < text.len; i++)
      study->may_have_time_literal |= isdigit((unsigned char)text.base[i]) != 0;
  }
}

void shape_check(study_t *study) {
  const planner_t *planner = study->planner;
  const merge_t *merge = study->merge;
  const outline_t *outline = planner->statement->outline;
  if (outline->with.count > 0 || outline->wrapper != WRAPPER_NONE || !merge->source.is_one_row)
    study_decline(study, "it is no plain MERGE of one row");
  if (merge->copies_rows || merge_count(merge, CLAUSES_OF(NOT_MATCHED_BY_SOURCE)) > 0)
    study_decline(study, "a clause may act on the row of another execution");
  if (planner->target->kind != TABLE_PLAIN)
    study_decline(study, "the target is no table");
  if (planner->can->full_catalog && !planner->can->collations)
    study_decline(study, "the server's catalog is too old to tell");
  check_expression(study, merge->source.expression);
  check_parameters(study);
  check_literals(study);
  read_outputs(study);
  VECTOR_EACH (part, merge->parts) {
    check_expression(study, part->expression);
    VECTOR_EACH (reference, part->expression->references)
      check_reference(study, part, reference);
  }
}

static bool may_be_call(const study_t *study, const reference_t *reference) {
  return reference->kind == REFERENCE_COLUMN && relation_is_target(reference->relation) &&
         !columns_find(study->planner->columns, reference->column);
}

/* The server names some outputs after what they hold, as in SELECT lower($1). It reads t.f as f(t).
 */
void shape_check_names(const study_t *study) {
  bool has_nameless = false;
  VECTOR_EACH (output, study->outputs)
    has_nameless |= output->name.len == 0;
  VECTOR_EACH (part, study->merge->parts)
    VECTOR_EACH (reference, part->expression->references) {
      if (may_be_call(study, reference))
        study_decline(study, "a function may give another value in a group");
      if (has_nameless && reference->kind == REFERENCE_BARE && !shape_output_of(study, reference) &&
          (part->scope == NOT_MATCHED || !columns_find(study->planner->columns, reference->column)))
        study_decline(study, "a name may mean a source column that has no label");
    }
}
