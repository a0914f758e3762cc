/* An append-only target: a view that shows the newest live version of each key in a log. The layout
 * is a stored format; docs/patterns.md describes it. */
#ifndef REWRITE_WAREHOUSE_APPEND_ONLY_H
#define REWRITE_WAREHOUSE_APPEND_ONLY_H

#include "rewrite/table.h"

/* The view's definition holds this alias, followed by the number of the layout. */
#define APPEND_ONLY_MARK "mergeproxy_log_v"
#define APPEND_ONLY_LAYOUT "1"
#define APPEND_ONLY_VERSION "mergeproxy_version"
#define APPEND_ONLY_DELETED "mergeproxy_deleted"
#define APPEND_ONLY_RANK "mergeproxy_rank"
/* On Redshift, writers take turns by updating the one row of a table named as the log plus this. */
#define APPEND_ONLY_TURN_SUFFIX "_turn"
/* Elsewhere they take the advisory lock of this number and the log's oid. */
#define APPEND_ONLY_LOCK_CLASS "1836085351"

typedef struct {
  span_t log;    /* as SQL */
  span_t schema; /* empty if the definition names none */
  span_t name;
  cells_t keys;
  cells_t columns; /* as the view shows them */
} append_only_t;

bool append_only_is_view(const table_t *table);

/* Reads the result of pg_get_viewdef. Fails on a layout that this release does not know. */
append_only_t append_only_read(attempt_t *attempt, const lexical_rules_t *rules, span_t view_sql);

#endif
