/* The client's text as code, changed only where this server lacks a spelling or reads it otherwise.
 */
#ifndef REWRITE_PLANS_RESPELL_H
#define REWRITE_PLANS_RESPELL_H

#include "rewrite/plans/respeller.h"

/* `renames` must be in the order of the text. */
code_t respell(const planner_t *planner, phrase_t text, renames_t renames);

/* For where the source and the target are in scope, as in the MERGE. `old` and `new` become the
 * target and merge_action() a NULL, so RETURNING's items serve only to be analysed. Takes NULL. */
code_t as_written(const planner_t *planner, const expression_t *expression);

/* The source, as an item of FROM. */
code_t source_as_written(const planner_t *planner);

/* One of its columns: by name, or by position if it shares its name with another. */
code_t source_column_as_written(const planner_t *planner, source_column_t column);
bool source_column_has_namesake(const planner_t *planner, source_column_t column);

/* An entry of the WITH list that is no MERGE. */
code_t entry_as_written(const planner_t *planner, const with_query_t *entry);

/* The relation whose whole row the reference stands for, or RELATION_UNKNOWN. A bare name is one
 * only if no column that its clause sees is known to have that name. */
int whole_row_of(const planner_t *planner, const reference_t *reference);

/* The names of that row's columns; none if they were not gathered. */
cells_t whole_row_columns(const planner_t *planner, int relation);

#endif
