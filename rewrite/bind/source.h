/* What the text of a MERGE's source tells. */
#ifndef REWRITE_BIND_SOURCE_H
#define REWRITE_BIND_SOURCE_H

#include "rewrite/bind/merge.h"

/* Fills merge->source and the source's part of merge->scope. Needs merge->with. */
void bind_source(merge_t *merge);

/* Appends the last name of each table in the tree, and every name among its opaque tokens. */
void list_tables(const tokens_t *tokens, pool_t *pool, const node_t *tree, cells_t *names);

/* As the server names it. Empty where its rule takes more than a look at the text. */
span_t name_of_output(const node_t *output);

/* Gives the columns from `first` on the names of a list of aliases. */
void rename_columns(cells_t names, size_t first, names_t aliases);

/* Sets source.can_be_captured, once the target is in the scope too. */
void bind_source_variables(merge_t *merge);

/* Fills the empty `names` with a query's columns, as far as its text tells. An unknown name is left
 * empty. Returns false if even their number is unknown. */
bool list_outputs(const scope_t *scope, const node_t *query, cells_t *names);

#endif
