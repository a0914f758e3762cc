#include "rewrite/plans/postgres/old_release.h"

#include "rewrite/plans/postgres/rows.h"

static bool is_correlated(const expression_t *expression, const node_t *subquery) {
  VECTOR_EACH (reference, expression->references)
    if (reference->relation == RELATION_TARGET && reference->range.from >= subquery->range.from &&
        reference->range.to <= subquery->range.to)
      return true;
  return false;
}

/* Whether it has a subquery that the server runs once, and only if some row leads there. One after
 * IN or ANY has its operand for a second child, and is run in another way. */
static bool has_lazy_subquery(const expression_t *expression, const node_t *node,
                              bool is_optional) {
  bool is_subquery = node->kind == NODE_SUBQUERY;
  if (node->kind == NODE_OPAQUE ||
      (is_optional && is_subquery && node->children.count == 1 && !is_correlated(expression, node)))
    return true;
  VECTOR_EACH (child, node->children)
    if (has_lazy_subquery(expression, *child,
                          is_optional || is_subquery || node->kind == NODE_LOGIC ||
                              node->kind == NODE_AND))
      return true;
  return false;
}

static bool is_mishandled(const planner_t *planner, const part_t *part) {
  const expression_t *expression = part->expression;
  if (!expression->has_query || part->scope == NOT_MATCHED || part->role == ROLE_RETURNED)
    return false;
  return (!planner->can->recheck_with && planner->merge->with_count > 0) ||
         (!planner->can->recheck_subqueries &&
          has_lazy_subquery(expression, expression->text.tree, !part->assignment));
}

void old_release_survey(shape_t *shape) {
  const planner_t *planner = shape->planner;
  bool needs_row = shape->merge->returns_old;
  VECTOR_EACH (part, shape->merge->parts) {
    bool is_condition = part_is_condition(part);
    shape->judges_after_lock |= is_condition && is_mishandled(planner, part);
    shape->cannot_judge_again |= !is_condition && is_mishandled(planner, part);
    needs_row |= is_condition && !rows_copy_would_do(planner, part->expression);
  }
  shape->cannot_judge_again |= shape->judges_after_lock && needs_row;
  shape->judges_after_lock &= !shape->cannot_judge_again;
}
