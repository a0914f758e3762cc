/* Changes to the client's own text, where this server lacks a spelling or reads it otherwise. */
#ifndef REWRITE_RESPELL_H
#define REWRITE_RESPELL_H

#include "rewrite/planner.h"

/* Adds the edits for the whole statement. */
void respell_statement(planner_t *planner);

/* The type that an untyped literal takes in a select list. */
const char *respell_text_type(const planner_t *planner);

#endif
