/* Facts about functions and operators. They are known by name alone: which of several a call means
 * is for the server to say, so the worst of them counts. */
#ifndef REWRITE_CATALOG_FUNCTION_H
#define REWRITE_CATALOG_FUNCTION_H

#include "rewrite/catalog/catalog.h"

/* The one name that all casts go by. */
#define ANY_CAST "::"
/* Objects that users and extensions make have the oids from this one on. */
#define FIRST_USER_OID "16384"
/* A test of @p, a row of pg_proc. The languages are internal and C. */
#define IS_IN_C "(@p.prolang IN (12, 13))"

/* A test that `row` of a catalog, such as a check or a default, calls a function @p that passes. */
code_t function_is_called_by(const writer_t *w, code_t row, code_t test);

bool is_operator_name(span_t name);

/* Returns false if the answer has yet to come. */
bool catalog_read_functions(catalog_t *catalog, cells_t names, freshness_t freshness);

/* These assume that the name was read, and record a "no". */
bool catalog_is_volatile(catalog_t *catalog, span_t name);
bool catalog_is_users_own(catalog_t *catalog, span_t name);
/* The same, or it is an operator or a cast, and some user or extension has made one so named. */
bool catalog_may_run_users_code(catalog_t *catalog, span_t name);

/* A test that one of those noes has become a yes; empty if there was none. */
code_t functions_have_changed(const catalog_t *catalog);

#endif
