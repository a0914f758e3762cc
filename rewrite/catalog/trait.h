/* The SQL behind each trait of a table, which both the question and the recheck use. It speaks of
 * the pg_class row @c. Private to rewrite/catalog/. */
#ifndef REWRITE_CATALOG_TRAIT_H
#define REWRITE_CATALOG_TRAIT_H

#include "rewrite/catalog/table.h"

/* What stands for @c where it may be a view: the row that `where` finds in `from`, with `more`
 * columns and with the relations that a write to it reaches. */
code_t traits_row(const writer_t *w, code_t more, code_t from, code_t where);

/* The items of a select list over that row, and the traits that their cells give. */
code_t traits_items(const writer_t *w);
uint32_t traits_of_cells(cells_t cells, size_t first);

/* A test that the traits with these bits are as they were. It leaves out those by which a plan is
 * right either way, and may be empty. */
code_t traits_still_hold(const writer_t *w, const table_t *table, uint32_t used);

/* An array of the oid of @c, a row of pg_class, and of all that it reads if it is a view. */
code_t traits_reached_relations(const writer_t *w);

/* A test that @r, a view's row of pg_rewrite, is volatile. pg_depend leaves out the built-in
 * functions, so the calls are read from the view's own tree. There SKIP LOCKED is wait policy 1. */
#define VIEW_IS_VOLATILE                                                                           \
  "(~strpos(@r.ev_action::~text, ':waitPolicy 1') > 0 OR EXISTS (SELECT 1 FROM ~pg_proc @p\n"      \
  "  WHERE @p.provolatile = 'v' AND @p.oid = ANY (ARRAY(\n"                                        \
  "    SELECT (~regexp_matches(@r.ev_action::~text, 'funcid ([0-9]+)', 'g'))[1]::~oid))))"

#endif
