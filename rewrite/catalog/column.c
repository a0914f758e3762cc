#include "rewrite/catalog/column.h"

#include "rewrite/sql/idiom.h"

/* The cells of each row of the question about columns. */
enum {
  NAME,
  TYPE,
  PLAIN_TYPE,
  DEFAULT_SQL,
  IS_NOT_NULL,
  IS_DISTRIBUTION_KEY,
  IS_DOMAIN,
  IS_IDENTITY,
  IS_GENERATED,
  IS_UNIQUE,
  IS_IN_UNIQUE_INDEX,
  HAS_OWN_COLLATION,
  IS_ENUM,
  HIDES_LENGTH,
  SIGNATURE,
  COLUMN_CELLS
};

typedef struct {
  const char *name; /* as format_type gives it */
  sameness_t sameness;
  const char *blank;
  bool is_string;
} known_type_t;

static const known_type_t known_types[] = {
    {"integer", SAME_IF_EQUAL, "'0'", false},
    {"bigint", SAME_IF_EQUAL, "'0'", false},
    {"smallint", SAME_IF_EQUAL, "'0'", false},
    {"boolean", SAME_IF_EQUAL, "false", false},
    {"text", SAME_IF_EQUAL, "''", true},
    {"character varying", SAME_IF_EQUAL, "''", true},
    {"bpchar", SAME_IF_EQUAL, "''", true},
    {"character", SAME_IF_EQUAL, "''", true},
    {"date", SAME_IF_EQUAL, "'2000-01-01'", false},
    {"timestamp without time zone", SAME_IF_EQUAL, "'2000-01-01'", false},
    {"timestamp with time zone", SAME_IF_EQUAL, "'2000-01-01'", false},
    {"time without time zone", SAME_IF_EQUAL, "'00:00'", false},
    {"uuid", SAME_IF_EQUAL, "'00000000-0000-0000-0000-000000000000'", false},
    {"bytea", SAME_IF_EQUAL, "''", false},
    {"binary varying", SAME_IF_EQUAL, "''", false},
    {"numeric", SAME_IF_EQUAL_AND_SPELT_ALIKE, "'0'", false},
    {"real", SAME_IF_EQUAL_AND_SPELT_ALIKE, "'0'", false},
    {"double precision", SAME_IF_EQUAL_AND_SPELT_ALIKE, "'0'", false},
    {"interval", SAME_IF_EQUAL_AND_SPELT_ALIKE, "'0'", false},
    {"citext", SAME_IF_EQUAL_AND_SPELT_ALIKE, "''", true},
    {"json", SAME_IF_SPELT_ALIKE, nullptr, false},
    {"jsonb", SAME_IF_SPELT_ALIKE, nullptr, false},
    {"xml", SAME_IF_SPELT_ALIKE, nullptr, false},
    {"inet", SAME_IF_SPELT_ALIKE, nullptr, false},
    {"integer[]", SAME_IF_SPELT_ALIKE, nullptr, false},
    {"bigint[]", SAME_IF_SPELT_ALIKE, nullptr, false},
    {"text[]", SAME_IF_SPELT_ALIKE, nullptr, false},
    {"character varying[]", SAME_IF_SPELT_ALIKE, nullptr, false},
};

bool column_is_system(span_t name) {
  return span_is(name, "ctid") || span_is(name, "tableoid") || span_is(name, "oid") ||
         span_is(name, "xmin") || span_is(name, "xmax") || span_is(name, "cmin") ||
         span_is(name, "cmax");
}

static void judge_type(const writer_t *w, column_t *column, const span_t *cells) {
  bool has_modifier = span_contains(column->type, "(");
  column->cast_cuts = span_starts_with(column->type, "character") ||
                      span_starts_with(column->type, "bit") ||
                      span_starts_with(column->type, "binary");
  column->sameness = span_is(cells[IS_ENUM], "t") ? SAME_IF_SPELT_ALIKE : SAME_IN_DOUBT;
  for (size_t i = 0; i < COUNT_OF(known_types); i++) {
    const known_type_t *known = &known_types[i];
    if (!span_is(column->plain_type, known->name))
      continue;
    column->sameness = known->sameness;
    column->blank = known->blank;
    column->is_string = known->is_string;
    /* Redshift's equality ignores trailing blanks, and in some columns case. */
    if (known->is_string && (w->can->padded_equality || span_is(cells[HAS_OWN_COLLATION], "t")))
      column->sameness = SAME_IF_EQUAL_AND_SPELT_ALIKE;
  }
  if (span_is(column->plain_type, "numeric") && has_modifier)
    column->sameness = SAME_IF_EQUAL;
  /* Without a length it keeps trailing blanks, which neither equality nor a cast to text shows. */
  if (span_is(column->type, "bpchar"))
    column->sameness = SAME_IN_DOUBT;
  if (!w->can->unbounded_text && column->cast_cuts)
    column->plain_type = column->is_string ? span_of(sql_text_type(w)) : column->type;
  /* A bare numeric has no scale there, and only 18 digits. */
  if (!w->can->unbounded_text && span_is(column->plain_type, "numeric"))
    column->plain_type = column->type;
}

static column_t make_column(const writer_t *w, const span_t *cells) {
  column_t column = {
      .name = cells[NAME],
      .type = cells[TYPE],
      .plain_type = cells[PLAIN_TYPE],
      .default_sql = cells[DEFAULT_SQL],
      .is_not_null = span_is(cells[IS_NOT_NULL], "t"),
      .is_distribution_key = span_is(cells[IS_DISTRIBUTION_KEY], "t"),
      .is_domain = span_is(cells[IS_DOMAIN], "t"),
      .is_identity = span_is(cells[IS_IDENTITY], "t"),
      .is_generated = span_is(cells[IS_GENERATED], "t"),
      .is_unique = span_is(cells[IS_UNIQUE], "t"),
      .is_in_unique_index = span_is(cells[IS_IN_UNIQUE_INDEX], "t"),
      .hides_length = span_is(cells[HIDES_LENGTH], "t"),
  };
  /* Redshift shows an identity only in the text of the default. */
  if (!w->can->full_catalog && (span_starts_with(column.default_sql, "\"identity\"") ||
                                span_starts_with(column.default_sql, "default_identity")))
    column.is_identity = true;
  if (column.is_generated || (column.is_identity && !w->can->full_catalog))
    column.default_sql = (span_t){};
  judge_type(w, &column, cells);
  return column;
}

/* `width` is how many of the cells each row has. */
static const columns_t *take_columns(catalog_t *catalog, cells_t cells, size_t width) {
  pool_t *pool = catalog->w->pool;
  columns_t *columns = POOL_NEW(pool, columns_t, 1);
  for (size_t at = 0; at + width <= cells.count; at += width) {
    span_t row[COLUMN_CELLS] = {};
    memcpy(row, cells.items + at, width * sizeof *row);
    column_t column = make_column(catalog->w, row);
    column.index = columns->list.count;
    VECTOR_PUSH(pool, columns->list, column);
    columns->signature = row[SIGNATURE];
  }
  VECTOR_EACH (column, columns->list) {
    map_put(&columns->by_name, pool, column->name, column);
    catalog_avoid_prefix_of(catalog, column->name);
  }
  return columns;
}

const columns_t *catalog_external_columns(catalog_t *catalog, table_name_t name,
                                          freshness_t freshness) {
  const writer_t *w = catalog->w;
  fact_t fact = {"external columns", name.sql_name, freshness};
  cells_t cells;
  if (catalog_recall(catalog, fact, &cells))
    return take_columns(catalog, cells, PLAIN_TYPE + 1);
  /* An INSERT gives every column, the partition columns last. */
  catalog_ask(
      catalog, fact, ASK_ROWS,
      SELECT(w, .items = sql(w, "columnname, external_type, external_type"),
             .from = sql(w, "svv_external_columns"),
             .where =
                 sql(w, "redshift_database_name = %C AND schemaname = %L AND tablename = %L",
                     name.database.len ? sql(w, "%L", name.database) : sql(w, "current_database()"),
                     name.schema, name.name),
             .order_by = sql(w, "part_key, columnnum")),
      false);
  return nullptr;
}

#define WITH_DEFAULTS                                                                              \
  "LEFT JOIN pg_catalog.pg_attrdef @d ON @d.adrelid = @a.attrelid AND @d.adnum = @a.attnum"
#define IS_COLUMN "@a.attnum > 0 AND NOT @a.attisdropped"

/* Given the table, the server would first compare the names of all its columns with each other.
 * Only a generated column's expression needs them, and no plan goes by that. */
static code_t default_as_text(const writer_t *w) {
  return sql(
      w, w->can->generated_columns
             ? "CASE WHEN @a.attgenerated = '' THEN ~pg_get_expr(@d.adbin, 0) ELSE 'generated' END"
             : "~pg_get_expr(@d.adbin, 0)");
}

/* It holds no oid, so it outlasts a dump and restore. */
code_t columns_signature(const writer_t *w) {
  return sql(w, "~md5(ARRAY%Q::~text)",
             SELECT(w,
                    .items = sql(w, "ROW(@a.attname, ~format_type(@a.atttypid, @a.atttypmod), %C)",
                                 default_as_text(w)),
                    .from = sql(w, "~pg_attribute @a " WITH_DEFAULTS),
                    .where = sql(w, "@a.attrelid = @c.oid AND " IS_COLUMN),
                    .order_by = sql(w, "@a.attnum")));
}

/* In every row, it would take the square of the number of columns. */
static code_t signature_in_last_row(const writer_t *w) {
  return sql_only_if(w, sql(w, "@a.attnum = ~max(@a.attnum) OVER ()"),
                     sql(w, "%Q",
                         SELECT(w, .items = columns_signature(w),
                                .from = sql(w, "(SELECT @a.attrelid AS oid) AS @c"))));
}

/* @y is the column's type, and @b and @bb are what it is a domain over. */
#define BASE_TYPE "COALESCE(@bb.oid, @b.oid, @a.atttypid)"
/* The types with lower oids are built in. None is a domain or an enum, or has a default. */
#define HAS_ADDED_TYPE "@a.atttypid >= 10000"

/* Greenplum would join pg_type by reading all of it, and each partition has its rows there. So it
 * is read only for a table that needs it. */
static code_t join_types(const writer_t *w, code_t oid) {
  code_t types = sql(w, "~pg_type");
  if (w->can->segments) {
    code_t is_needed = sql_exists(w, sql(w, "~pg_attribute @a"),
                                  sql(w, "@a.attrelid = %C AND " HAS_ADDED_TYPE, oid));
    types = sql(w, "%Q",
                SELECT(w, .items = sql(w, "oid, typtype, typtypmod, typbasetype, typdefaultbin"),
                       .from = types, .where = is_needed));
  }
  return sql(w,
             "\nLEFT JOIN %C @y ON @y.oid = @a.atttypid"
             "\nLEFT JOIN %C @b ON @b.oid = @y.typbasetype"
             "\nLEFT JOIN %C @bb ON @bb.oid = @b.typbasetype",
             types, types, types);
}

static code_t has_index(const writer_t *w, const char *test) {
  return sql_exists(w, sql(w, "~pg_index @x"),
                    sql(w, "@x.indrelid = @a.attrelid AND %C", sql(w, test)));
}

/* A length may lie in a field of the type, or in a domain or a composite type inside it. */
static code_t hides_length(const writer_t *w) {
  return sql_exists(w,
                    sql(w, "~pg_type @u LEFT JOIN ~pg_attribute @f ON @f.attrelid = @u.typrelid\n"
                           "  JOIN ~pg_type @m ON @m.oid = COALESCE(@f.atttypid, @u.oid)"
                           " LEFT JOIN ~pg_type @e ON @e.oid = @m.typelem"),
                    sql(w, "@u.oid = " BASE_TYPE
                           " AND (@m.typtype IN ('c', 'd') OR @e.typtype IN ('c', 'd')\n"
                           "  OR @f.atttypmod >= 0 AND COALESCE(@e.typname, @m.typname)"
                           " IN ('varchar', 'bpchar', 'bit', 'varbit'))"));
}

static code_t default_of_column(const writer_t *w) {
  code_t next_identity =
      sql(w, "CASE WHEN @a.attidentity <> '' THEN 'pg_catalog.nextval(' || ~quote_literal("
             "~pg_get_serial_sequence(@a.attrelid::~regclass::~text, @a.attname)) || ')' END");
  return sql(w, "COALESCE(%C)",
             SQL_LIST(w, default_as_text(w), sql(w, "~pg_get_expr(@y.typdefaultbin, 0)"),
                      w->can->identity_catalog ? next_identity : nullptr));
}

static code_t postgres_items(const writer_t *w, bool may_cast) {
  const capabilities_t *can = w->can;
  return SQL_LIST(
      w, sql(w, "~format_type(" BASE_TYPE ", GREATEST(@a.atttypmod, @y.typtypmod, @b.typtypmod))"),
      sql(w, "~format_type(" BASE_TYPE ", -1)"), default_of_column(w),
      sql(w, "@a.attnotnull, false, @y.typtype = 'd'"),
      sql(w, can->identity_catalog ? "@a.attidentity <> ''" : "false"),
      sql(w, can->generated_columns ? "@a.attgenerated <> ''" : "false"),
      has_index(w, can->deferrable_keys
                       ? "@x.indisunique AND @x.indimmediate AND @x.indisvalid AND @x.indnatts = 1"
                         " AND @x.indkey[0] = @a.attnum AND @x.indpred IS NULL"
                       : "false"),
      has_index(w, can->collations
                       ? "(@x.indisunique OR @x.indisexclusion) AND (@a.attnum = ANY (@x.indkey)"
                         " OR @x.indexprs IS NOT NULL OR @x.indpred IS NOT NULL)"
                       : "@x.indisunique"),
      sql(w, can->collations ? "@a.attcollation NOT IN (0, 100)" : "false"),
      sql(w, "COALESCE(@bb.typtype, @b.typtype, @y.typtype) = 'e'"),
      may_cast ? sql_only_if(w, sql(w, HAS_ADDED_TYPE), hides_length(w)) : sql(w, "false"),
      signature_in_last_row(w));
}

static code_t question(const writer_t *w, table_name_t name, bool may_cast) {
  code_t order = sql(w, "@a.attnum");
  if (w->can->full_catalog) {
    code_t oid = table_lookup_oid(w, name);
    return SELECT(w, .items = sql(w, "@a.attname, %C", postgres_items(w, may_cast)),
                  .from = sql(w, "~pg_attribute @a\n" WITH_DEFAULTS "%C", join_types(w, oid)),
                  .where = sql(w, "@a.attrelid = %C AND " IS_COLUMN, oid), .order_by = order);
  }
  return SELECT(
      w,
      .items = sql(
          w, "@a.attname, format_type(@a.atttypid, @a.atttypmod), format_type(@a.atttypid, NULL),\n"
             "  pg_get_expr(@d.adbin, @d.adrelid), @a.attnotnull, @a.attisdistkey"),
      .from = sql(w, "%C\nJOIN pg_catalog.pg_attribute @a ON @a.attrelid = @c.oid\n" WITH_DEFAULTS,
                  table_lookup_from(w)),
      .where = sql(w, "%C AND " IS_COLUMN, table_lookup_test(w, name)), .order_by = order);
}

const columns_t *catalog_columns(catalog_t *catalog, const table_t *table, freshness_t freshness,
                                 bool may_cast) {
  const writer_t *w = catalog->w;
  if (w->can->external_catalog && table->kind == TABLE_EXTERNAL)
    return catalog_external_columns(catalog, table->named, freshness);
  may_cast &= w->can->full_catalog;
  if (catalog->is_for_routine && table->kind == TABLE_MISSING) {
    catalog->needs_server = true;
    attempt_fail(catalog->attempt, UNDEFINED_TABLE, NO_OFFSET, "relation \"%.*s\" does not exist",
                 SPAN_ARGS(table->name));
  }
  /* The warehouse plan goes by keys and constraints too, which are not in the signature. */
  bool is_watched = w->can->plans == PLANS_ONE_STATEMENT ||
                    catalog_watch(catalog, question(w, table->named, may_cast));
  fact_t fact = {may_cast ? "columns to cast to" : "columns", table->named.sql_name, freshness};
  cells_t cells;
  if (!catalog_recall(catalog, fact, &cells)) {
    catalog_ask(catalog, fact, ASK_ROWS, question(w, table->named, may_cast), false);
    return nullptr;
  }
  const columns_t *columns =
      take_columns(catalog, cells, w->can->full_catalog ? COLUMN_CELLS : IS_DISTRIBUTION_KEY + 1);
  if (table->record)
    table->record->columns = columns;
  return is_watched ? columns : nullptr;
}
