/* Facts about a table. */
#ifndef REWRITE_CATALOG_TABLE_H
#define REWRITE_CATALOG_TABLE_H

#include "rewrite/catalog/catalog.h"

typedef enum {
  TABLE_MISSING,
  TABLE_PLAIN,
  TABLE_VIEW,
  TABLE_EXTERNAL, /* Spectrum, or a foreign table */
  TABLE_OTHER,
} table_kind_t;

typedef enum {
  /* Rights to the table as a whole. */
  MAY_SELECT,
  MAY_INSERT,
  MAY_UPDATE,
  MAY_DELETE,
  MAY_LOCK_ROWS, /* the UPDATE right to some column */
  IS_OWNED,

  IS_PARTITIONED,
  HAS_CHILDREN, /* of a view: some table beneath it has */
  HAS_PARENT,
  HAS_OIDS,
  HAS_RULES,
  MEETS_VOLATILE_COMPARISONS, /* of its database; it is read here to save a question */
  HAS_ROW_SECURITY,
  FILTERS_ROWS,      /* a view with a WHERE, or one over such a view */
  IS_VOLATILE,       /* a view that calls a volatile function or has SKIP LOCKED, or one over it */
  FILTERS_BY_CHANCE, /* its WHERE draws a random number, or reads a sequence or the clock */

  /* The catalog's own flags, which lag behind a DROP. */
  HAD_RULES,
  HAD_TRIGGERS,

  HAS_TRIGGERS, /* foreign keys are enforced by them */
  /* These count the triggers of the tables that a write would reach through it. */
  HAS_TRIGGERS_BEYOND_OWN_KEYS,
  HAS_STATEMENT_TRIGGERS,
  HAS_COLUMN_TRIGGERS, /* on UPDATE OF */
  MAY_SKIP_ROWS,       /* by a BEFORE ROW trigger on UPDATE or DELETE */
  INSTEAD_INSERTS,
  INSTEAD_UPDATES,
  INSTEAD_DELETES,
  TRAIT_COUNT
} trait_t;

typedef struct {
  range_t written; /* in the client's text; empty for a table that the client did not name */
  span_t sql_name; /* as SQL, and as a cast to regclass reads it */
  span_t database, schema, name; /* as far as they were written */
} table_name_t;

/* What a plan has gone by, for recheck.h. */
typedef struct table_record {
  const struct table *table;
  uint32_t traits; /* a bit for each that was looked at */
  bool has_used_schema;
  const struct columns *columns; /* if they were looked at */
} table_record_t;

typedef struct table {
  table_name_t named;
  table_kind_t kind; /* always checked again */
  span_t name;
  span_t view_sql;
  bool is_assumed; /* it is missing, or there is no server to ask */

  /* Read these through the functions below, which record it. */
  span_t schema;
  uint32_t traits;
  table_record_t *record;
} table_t;

table_name_t table_name_at(const writer_t *w, range_t written);

bool table_has(const table_t *table, trait_t trait);

/* The same, with no record: for a choice between plans that are all right whatever the answer. */
static inline bool table_seems_to_have(const table_t *table, trait_t trait) {
  return table->traits >> trait & 1;
}

/* The schema that it was found in; as written if it is missing. */
span_t table_schema(const table_t *table);

static inline bool table_is_temporary(const table_t *table) {
  return span_starts_with(table_schema(table), "pg_temp");
}

/* Its oid, as a value. */
code_t table_oid(const writer_t *w, const table_t *table);

/* Has it described, which waits out any ALTER TABLE that a MERGE would have to wait for. */
void catalog_wait_for(catalog_t *catalog, table_name_t name);

/* How an oid ends a test that it is this table's, or that of a child at any depth. Only for
 * PostgreSQL. */
code_t table_family(const writer_t *w, const table_t *table);

/* What follows FROM and WHERE in a question about it. Its rows are @c of pg_class and @n of
 * pg_namespace. */
code_t table_lookup_from(const writer_t *w);
code_t table_lookup_test(const writer_t *w, table_name_t name);
/* Its oid, for a question about a table that is not external. */
code_t table_lookup_oid(const writer_t *w, table_name_t name);
bool table_may_be_external(const writer_t *w, table_name_t name);

#endif
