/* What the source reads. It is known by the tables' names alone, so the worst of a name counts. */
#ifndef REWRITE_PLANS_POSTGRES_SOURCE_TABLES_H
#define REWRITE_PLANS_POSTGRES_SOURCE_TABLES_H

#include "rewrite/plans/postgres/shape.h"

typedef enum {
  SOURCE_IS_SMALL, /* or was, when its tables were last measured */
  SOURCE_IS_LARGE,
  SOURCE_MAY_READ_VIEW, /* whose columns could be anything */
} source_tables_t;

/* May take a question. The plan then checks that no view has come to be read. */
source_tables_t source_tables(const shape_t *shape);

/* Whether one of these names is of a view that calls a volatile function or has SKIP LOCKED. May
 * take questions. */
bool has_volatile_view(const shape_t *shape, cells_t tables);

/* For a plan that is made with no server to ask: a test that the source reads such a view, or that
 * it or ON calls a volatile function. May be empty. */
code_t source_proves_volatile(const shape_t *shape);

#endif
