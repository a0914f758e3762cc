/* The columns of a MERGE's source, which only the server can work out. */
#ifndef REWRITE_SOURCE_H
#define REWRITE_SOURCE_H

#include "rewrite/planner.h"

/* Asks the server to describe the source, and each relation of it whose star is used. Fills
 * planner->source_columns and star_columns; returns false if the answer has yet to come. */
bool source_describe(planner_t *planner, freshness_t freshness);

/* How many of the source's columns have this name. */
size_t source_count_columns(const planner_t *planner, span_t name);

/* Assumes that a star covers the relation. */
bool source_relation_has(const planner_t *planner, int relation, span_t name);

/* Whether a star stands for the source's columns anywhere. */
bool source_has_star(const planner_t *planner);

/* Whether no change to a table can change the names of its columns. */
bool source_is_closed(const planner_t *planner);

/* Whether it is one row of constants and parameters. */
bool source_is_one_row(const planner_t *planner);

/* Sets planner->clauses to what REMOVE DUPLICATES stands for: of the target rows that a source row
 * matches, one takes its values and the others go. Needs the columns of both sides. */
void source_spell_out_remove_duplicates(planner_t *planner, const table_t *table);

#endif
