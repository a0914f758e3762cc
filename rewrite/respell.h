/* Changes to the client's own text, where this server lacks a spelling or reads it otherwise. */
#ifndef REWRITE_RESPELL_H
#define REWRITE_RESPELL_H

#include "rewrite/planner.h"

/* Adds the edits for the whole statement. */
void respell_statement(planner_t *planner);

/* The type that an untyped literal takes in a select list. */
const char *respell_text_type(const planner_t *planner);

/* For the parts of this module. */

/* Whether the value has no type of its own; a parameter may have been given one. */
bool respell_is_untyped(const planner_t *planner, range_t value);
/* respell_values.c: Redshift has no VALUES list as a table. */
void respell_values(planner_t *planner, range_t list, bool is_arm);
/* respell_comparisons.c: nor IS DISTINCT FROM, IS TRUE or rows. `at` is any token. */
void respell_comparison(planner_t *planner, uint32_t at);

#endif
