#include "rewrite/catalog/table.h"

#include "rewrite/catalog/trait.h"
#include "rewrite/sql/query.h"

table_name_t table_name_at(const writer_t *w, range_t written) {
  const tokens_t *tokens = w->tokens;
  table_name_t named = {.written = written, .name = token_name(tokens, w->pool, written.to - 1)};
  if (written.to >= written.from + 3)
    named.schema = token_name(tokens, w->pool, written.to - 3);
  if (written.to >= written.from + 5)
    named.database = token_name(tokens, w->pool, written.to - 5);
  /* With no comments, no U&"", and folded if the server would. */
  sql_t text = {.pool = w->pool};
  for (uint32_t at = written.from; at < written.to; at++) {
    if (span_contains(token_text(tokens, at), "\""))
      sql_put_name(&text, token_name(tokens, w->pool, at));
    else
      sql_put(&text, token_text(tokens, at));
  }
  named.sql_name = sql_span(&text);
  return named;
}

static code_t oid_of(const writer_t *w, table_name_t name) {
  return sql(w, "%C::~regclass", sql_in_place_of(w, name.written, sql(w, "%L", name.sql_name)));
}

code_t table_oid(const writer_t *w, const table_t *table) {
  return oid_of(w, table->named);
}

code_t table_family(const writer_t *w, const table_t *table) {
  if (!table_has(table, HAS_CHILDREN))
    return sql(w, "= %C", table_oid(w, table));
  return sql(w,
             "= ANY (ARRAY(WITH RECURSIVE @family (@oid) AS (SELECT %C::~oid UNION ALL"
             " SELECT @i.inhrelid FROM ~pg_inherits @i JOIN @family ON @i.inhparent = @oid)"
             " SELECT @oid FROM @family))",
             table_oid(w, table));
}

/* Redshift's external tables are not in pg_class, and casting such a name would fail the client's
 * transaction. They always have a schema, so those names are looked up as they stand. */
bool table_may_be_external(const writer_t *w, table_name_t name) {
  return w->can->external_catalog && name.schema.len > 0 &&
         !span_starts_with(name.schema, "pg_temp");
}

code_t table_lookup_from(const writer_t *w) {
  return sql(w,
             "pg_catalog.pg_class @c JOIN pg_catalog.pg_namespace @n ON @n.oid = @c.relnamespace");
}

code_t table_lookup_oid(const writer_t *w, table_name_t name) {
  return w->can->safe_name_lookup ? sql(w, "~to_regclass(%L)", name.sql_name) : oid_of(w, name);
}

code_t table_lookup_test(const writer_t *w, table_name_t name) {
  if (table_may_be_external(w, name))
    return SQL_ALL(w, sql(w, "@n.nspname = %L AND @c.relname = %L", name.schema, name.name),
                   name.database.len ? sql(w, "current_database() = %L", name.database) : nullptr);
  return sql(w, "@c.oid = %C", table_lookup_oid(w, name));
}

bool table_has(const table_t *table, trait_t trait) {
  table->record->traits |= 1U << trait;
  return table_seems_to_have(table, trait);
}

span_t table_schema(const table_t *table) {
  if (table->record && table->named.schema.len == 0)
    table->record->has_used_schema = true;
  return table->schema;
}

void catalog_wait_for(catalog_t *catalog, table_name_t name) {
  const writer_t *w = catalog->w;
  if (!catalog->is_for_routine)
    catalog_query(catalog, ASK_COLUMNS, FACTS_CURRENT, sql(w, "SELECT FROM %V", name.written),
                  nullptr);
}
