/* Private to projection.c, which says what each reference becomes; projector.c, which adds the
 * columns to the copy; and own_scope.c. */
#ifndef REWRITE_PLANS_PROJECTOR_H
#define REWRITE_PLANS_PROJECTOR_H

#include "rewrite/plans/projection.h"

/* One part of the MERGE on its way into the projection. `part` is NULL for the plan's own use. */
typedef struct {
  projection_t *projection;
  const planner_t *planner;
  const writer_t *w;
  const part_t *part;
} projector_t;

static inline projector_t projector_for(projection_t *projection, const part_t *part) {
  return (projector_t){projection, projection->planner, projection->planner->w, part};
}

/* Whether the part is evaluated where the target itself is in scope. */
static inline bool sees_target(const projector_t *projector) {
  role_t role = projector->part->role;
  return projector->projection->kind == PROJECT_SOURCE ? role != ROLE_RETURNED : role == ROLE_ON;
}

static inline bool is_in_scope(const part_t *part, int relation) {
  if (relation == RELATION_OLD || relation == RELATION_NEW)
    return part->role == ROLE_RETURNED;
  return part->scope != (relation == RELATION_TARGET ? NOT_MATCHED : NOT_MATCHED_BY_SOURCE);
}

/* `wanted.key` is also its name, unless that is too long or `wanted` has one. */
projected_t *copy_add(const projector_t *projector, int relation, projected_t wanted);
projected_t *copy_by_name(const projector_t *projector, int relation, span_t name, code_t origin);
/* Under a name such as "s.qty". `what` is the column, or else what is read of it. */
code_t copy_flat(const projector_t *projector, int relation, span_t column, span_t what,
                 code_t origin);
/* In the PostgreSQL plan the copy goes by the source's own name, if it has just one. */
bool copy_keeps_name(const projector_t *projector, int relation, span_t column);
void copy_under_own_name(const projector_t *projector, span_t name, code_t origin);
code_t copy_source_column(const projector_t *projector, source_column_t column);
/* `position` is as in source_column_t. */
code_t copy_column(const projector_t *projector, int relation, span_t name, int position);

/* own_scope.c. Adds the renames of whole parts that need a scope of their own, and sorts them all.
 */
void give_own_scopes(projection_t *projection, renames_t *renames, bool stands_in_for_target);

#endif
