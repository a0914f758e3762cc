/* A trigger on UPDATE OF a column fires for each updated row if any clause of the MERGE sets that
 * column. The plan has an UPDATE for each clause, so each also sets the others' columns, to the
 * values that they have. */
#ifndef REWRITE_PLANS_POSTGRES_COLUMN_TRIGGERS_H
#define REWRITE_PLANS_POSTGRES_COLUMN_TRIGGERS_H

#include "rewrite/plans/postgres/shape.h"

/* Fills shape->column_triggers. */
void column_triggers_read(shape_t *shape);

/* More items for the clause's SET. Refuses the MERGE if a trigger needs one that cannot be written.
 */
code_t column_triggers_items(const shape_t *shape, const clause_t *clause);

#endif
