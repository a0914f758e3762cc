/* Facts about the operators =, <>, <, <=, > and >=.
 *
 * Nearly every expression has one, and only a user's can be volatile. So unlike other operators
 * they are asked about only in a database that has such a one, and checked only by a plan that
 * evaluates something twice. */
#ifndef REWRITE_CATALOG_COMPARISON_H
#define REWRITE_CATALOG_COMPARISON_H

#include "rewrite/catalog/function.h"
#include "rewrite/catalog/table.h"

enum { EQUALITY = 1, ALL_COMPARISONS = 63 };

/* The bit of the comparison that is spelt so, or 0. */
unsigned comparison_named(span_t name);

/* What follows FROM in a query of the comparisons that are marked VOLATILE. The CASE saves the
 * server's planner from estimating. */
#define VOLATILE_COMPARISONS                                                                       \
  "~pg_operator @o WHERE @o.oid >= " FIRST_USER_OID                                                \
  " AND CASE WHEN @o.oprname = ANY ('{=,<>,<,<=,>,>=}')\n"                                         \
  "  THEN (SELECT @p.provolatile = 'v' FROM ~pg_proc @p WHERE @p.oid = @o.oprcode) END"

/* Fills catalog->volatile_comparisons, unless the answer has yet to come. */
void catalog_read_comparisons(catalog_t *catalog, const table_t *target, freshness_t freshness);

/* Has the plan check, before it writes, that there are no more of them. */
void catalog_check_comparisons(catalog_t *catalog, const table_t *target);

#endif
