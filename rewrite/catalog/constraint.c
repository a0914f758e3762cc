#include "rewrite/catalog/constraint.h"

#include "rewrite/sql/idiom.h"

/* The cells of each row. Its first says which kind of row it is, and so what the others hold:
 *
 *   key, deferrable, exclusion   the index, its constraint, one of its parts, its filter
 *   column                       the same, but the part is a column's name and no SQL
 *   check, other                 -, the constraint, its test
 *   domain                       -, the column, its type
 *   insert, update               nothing: there is such a BEFORE trigger */
enum { KIND, ID, NAME, TEXT, FILTER, WIDTH };

/* Redshift's keys are only declared, and it has no other constraint but NOT NULL. */
static select_t declared_keys(const writer_t *w, table_name_t name) {
  return (select_t){.items = sql(w, "'column', @k.conname, @k.conname, @a.attname, ''"),
                    .from = sql(w,
                                "%C\nJOIN pg_catalog.pg_constraint @k ON @k.conrelid = @c.oid\n"
                                "JOIN pg_catalog.pg_attribute @a"
                                " ON @a.attrelid = @c.oid AND @a.attnum = ANY (@k.conkey)",
                                table_lookup_from(w)),
                    .where = sql(w, "%C AND @k.contype IN ('p', 'u')", table_lookup_test(w, name)),
                    .order_by = sql(w, "@k.conname, @a.attnum")};
}

static code_t declared_keys_have_changed(const writer_t *w, table_name_t name, cells_t cells) {
  select_t keys = declared_keys(w, name);
  codes_t known = {};
  for (size_t at = 0; at + WIDTH <= cells.count; at += WIDTH)
    sql_add(w, &known,
            sql(w, "@k.conname = %L AND @a.attname = %L", cells.items[at + NAME],
                cells.items[at + TEXT]));
  code_t is_known = sql(w, "%C\nAND (%C)", keys.where, sql_any(w, known));
  int count = (int)known.count;
  return SQL_ANY(w, sql(w, "%C <> %d", sql_count(w, keys.from, keys.where), count),
                 count > 0 ? sql(w, "%C <> %d", sql_count(w, keys.from, is_known), count)
                           : nullptr);
}

static code_t index_parts(const writer_t *w, code_t oid) {
  const char *is_exclusion = w->can->collations ? "@x.indisexclusion" : "false";
  code_t name = SELECT(w, .items = sql(w, "@k.conname::text"),
                       .from = sql(w, "~pg_depend @d JOIN ~pg_constraint @k"
                                      " ON @k.oid = @d.refobjid AND @k.tableoid = @d.refclassid"),
                       .where = sql(w, "@d.objid = @x.indexrelid AND @d.deptype = 'i'"
                                       " AND @d.classid = 'pg_catalog.pg_class'::~regclass"));
  return SELECT(w,
                .items =
                    sql(w,
                        "CASE WHEN %C THEN 'exclusion' WHEN %C THEN 'key' ELSE 'deferrable' END,\n"
                        "(SELECT @i.relname::text FROM ~pg_class @i WHERE @i.oid = "
                        "@x.indexrelid),\n%Q,\n~pg_get_indexdef(@x.indexrelid, @part.@n, false),"
                        " ~pg_get_expr(@x.indpred, @x.indrelid)",
                        sql(w, is_exclusion),
                        sql(w, w->can->deferrable_keys ? "@x.indimmediate" : "true"), name),
                .from = sql(w, "~pg_index @x, ~generate_series(1, 32) AS @part (@n)"),
                .where = sql(w,
                             "@x.indrelid = %C AND (@x.indisunique OR %C) AND @x.indisvalid\n"
                             "  AND @x.indclass[@part.@n - 1] IS NOT NULL",
                             oid, sql(w, is_exclusion)));
}

static code_t other_constraints(const writer_t *w, code_t oid) {
  return SELECT(w,
                .items = sql(w, "CASE @k.contype WHEN 'c' THEN 'check' ELSE 'other' END, '',"
                                " @k.conname::text,\n~pg_get_expr(@k.conbin, @k.conrelid), ''"),
                .from = sql(w, "~pg_constraint @k"),
                .where = sql(w, "@k.conrelid = %C AND @k.contype NOT IN ('p', 'u', 'x')", oid));
}

static code_t domains(const writer_t *w, code_t oid) {
  return SELECT(w, .items = sql(w, "'domain', '', @a.attname::text, ~format_type(@y.oid, -1), ''"),
                .from = sql(w, "~pg_attribute @a JOIN ~pg_type @y ON @y.oid = @a.atttypid"),
                .where = sql(w, "@a.attrelid = %C AND @y.typtype = 'd'", oid));
}

/* The bits of tgtype are 1 FOR EACH ROW, 2 BEFORE, 4 INSERT and 16 UPDATE. If the table has
 * children, any table with a parent is taken for one. */
static code_t triggers(const writer_t *w, code_t oid, const char *kind, int bits) {
  code_t has_children = sql_exists(w, sql(w, "~pg_inherits @i"), sql(w, "@i.inhparent = %C", oid));
  return SELECT(w, .items = sql(w, "'%s', '', '', '', ''", kind), .from = sql(w, "~pg_trigger @g"),
                .where = sql(w,
                             "@g.tgtype & %d = %d AND @g.tgenabled <> 'D' AND (@g.tgrelid = %C\n"
                             "  OR @g.tgrelid IN (SELECT @i.inhrelid FROM ~pg_inherits @i) AND %C)",
                             bits, bits, oid, has_children));
}

static code_t question(const writer_t *w, table_name_t name) {
  if (!w->can->full_catalog)
    return sql_select(w, declared_keys(w, name));
  code_t oid = table_lookup_oid(w, name);
  return sql(w, "%C\nORDER BY 1, 2, 3, 4",
             UNION_ALL(w, index_parts(w, oid), other_constraints(w, oid), domains(w, oid),
                       triggers(w, oid, "insert", 1 | 2 | 4),
                       triggers(w, oid, "update", 1 | 2 | 16)));
}

/* `before` is the row before it, or NULL. */
static void take_key_part(const writer_t *w, constraints_t *all, const span_t *row,
                          const span_t *before) {
  if (!before || !span_equal(before[ID], row[ID]))
    VECTOR_PUSH(w->pool, all->keys,
                (unique_key_t){row[NAME], .filter = row[FILTER],
                               .is_deferrable = span_is(row[KIND], "deferrable"),
                               .is_exclusion = span_is(row[KIND], "exclusion")});
  span_t part = span_is(row[KIND], "column") ? sql_as_text(w, sql(w, "%I", row[TEXT])) : row[TEXT];
  VECTOR_PUSH(w->pool, all->keys.items[all->keys.count - 1].parts, part);
}

static void take_row(const writer_t *w, constraints_t *all, span_t *row, const span_t *before) {
  if (SPAN_IN(row[KIND], "key", "deferrable", "exclusion", "column"))
    take_key_part(w, all, row, before);
  if (span_is(row[KIND], "check"))
    VECTOR_PUSH(w->pool, all->checks, row[TEXT]);
  if (SPAN_IN(row[KIND], "check", "other") && !map_get(&all->others, row[NAME]))
    map_put(&all->others, w->pool, row[NAME], row);
  if (span_is(row[KIND], "domain"))
    map_put(&all->domains, w->pool, row[NAME], &row[TEXT]);
  all->has_trigger_before_insert |= span_is(row[KIND], "insert");
  all->has_trigger_before_update |= span_is(row[KIND], "update");
}

const constraints_t *catalog_constraints(catalog_t *catalog, const table_t *table,
                                         freshness_t freshness) {
  const writer_t *w = catalog->w;
  fact_t fact = {"constraints", table->named.sql_name, freshness};
  cells_t cells;
  bool is_watched = !catalog->is_for_routine || catalog_watch(catalog, question(w, table->named));
  if (!catalog_recall(catalog, fact, &cells)) {
    catalog_ask(catalog, fact, ASK_ROWS, question(w, table->named), w->can->safe_name_lookup);
    return nullptr;
  }
  if (!is_watched)
    return nullptr;
  if (catalog->is_for_routine && !w->can->full_catalog)
    sql_add(w, &catalog->changes, declared_keys_have_changed(w, table->named, cells));
  constraints_t *all = POOL_NEW(w->pool, constraints_t, 1);
  for (size_t at = 0; at + WIDTH <= cells.count; at += WIDTH)
    take_row(w, all, cells.items + at, at > 0 ? cells.items + at - WIDTH : nullptr);
  return all;
}

/* Before its release 7, Greenplum's partitions are children too, which it lists in catalogs of its
 * own. */
bool catalog_has_heirs(catalog_t *catalog, const table_t *table, freshness_t freshness) {
  const writer_t *w = catalog->w;
  if (!table_has(table, HAS_CHILDREN) || table_has(table, IS_PARTITIONED))
    return false;
  cells_t catalogs = {};
  cells_t partitioned = {};
  catalog_query(
      catalog, ASK_ROWS, FACTS_REMEMBERED,
      sql(w, "SELECT 1 FROM ~pg_class WHERE relnamespace = 11 AND relname = 'pg_partition_rule'"),
      &catalogs);
  code_t oid = table_oid(w, table);
  if (catalogs.count > 0)
    catalog_query(
        catalog, ASK_ROWS, freshness,
        UNION_ALL(w, sql(w, "SELECT 1 FROM ~pg_partition WHERE parrelid = %C", oid),
                  sql(w, "SELECT 1 FROM ~pg_partition_rule WHERE parchildrelid = %C", oid)),
        &partitioned);
  return partitioned.count == 0;
}
