#include "rewrite/plans/postgres/source_tables.h"

#include "rewrite/catalog/trait.h"

enum { MOST_NAMES = 500, MOST_PAGES_IF_SMALL = 256 };

static code_t is_named(const writer_t *w, const char *alias, cells_t tables) {
  return sql(w, "@%s.relname IN (%C)", alias, sql_strings(w, tables.items, tables.count));
}

static source_tables_t survey_tables(const shape_t *shape, cells_t tables) {
  const writer_t *w = shape->w;
  catalog_t *catalog = shape->planner->catalog;
  if (tables.count == 0)
    return SOURCE_IS_SMALL;
  if (!catalog->cache || tables.count > MOST_NAMES)
    return SOURCE_MAY_READ_VIEW;
  code_t from = sql(w, "~pg_class @v");
  code_t is_read = is_named(w, "v", tables);

  fact_t fact = {"source tables", sql_as_text(w, is_read), FACTS_REMEMBERED};
  cells_t kinds;
  if (!catalog_recall(catalog, fact, &kinds))
    catalog_ask(catalog, fact, ASK_ROWS,
                SELECT(w, .is_distinct = true, .items = sql(w, "@v.relkind"), .from = from,
                       .where = sql(w, "%C AND (@v.relkind IN ('v', 'p', 'f') OR @v.relpages > %d)",
                                    is_read, MOST_PAGES_IF_SMALL)),
                true);
  VECTOR_EACH (kind, kinds)
    if (span_is(*kind, "v"))
      return SOURCE_MAY_READ_VIEW;
  code_t has_changed = sql_exists(w, from, sql(w, "%C AND @v.relkind = 'v'", is_read));
  codes_t *changes = &catalog->changes;
  if (changes->count == 0 ||
      !span_equal(sql_as_text(w, changes->items[changes->count - 1]), sql_as_text(w, has_changed)))
    sql_add(w, changes, has_changed);
  return kinds.count > 0 ? SOURCE_IS_LARGE : SOURCE_IS_SMALL;
}

source_tables_t source_tables(const shape_t *shape) {
  return survey_tables(shape, shape->merge->source.tables);
}

static code_t volatile_views(const writer_t *w, cells_t tables) {
  code_t views = SELECT(w, .items = sql(w, "~unnest(%C)", traits_reached_relations(w)),
                        .from = sql(w, "~pg_class @c"), .where = is_named(w, "c", tables));
  return SELECT(
      w, .items = sql(w, "@r.ev_class"), .from = sql(w, "~pg_rewrite @r"),
      .where =
          sql(w, "@r.ev_class = ANY (ARRAY%Q) AND @r.ev_type = '1'\nAND " VIEW_IS_VOLATILE, views));
}

code_t source_proves_volatile(const shape_t *shape) {
  const writer_t *w = shape->w;
  const merge_t *merge = shape->merge;
  codes_t names = {};
  VECTOR_EACH (query, merge->source.queries)
    VECTOR_EACH (name, (*query)->calls)
      sql_add(w, &names, sql(w, "%L", *name));
  VECTOR_EACH (name, merge->on->calls)
    sql_add(w, &names, sql(w, "%L", *name));
  code_t is_called = sql(w, "@p.provolatile = 'v' AND @p.proname IN (%C)", sql_list(w, names));
  return SQL_ANY(w, names.count > 0 ? sql_exists(w, sql(w, "~pg_proc @p"), is_called) : nullptr,
                 merge->source.tables.count > 0
                     ? sql(w, "EXISTS %Q", volatile_views(w, merge->source.tables))
                     : nullptr);
}

bool has_volatile_view(const shape_t *shape, cells_t tables) {
  const writer_t *w = shape->w;
  catalog_t *catalog = shape->planner->catalog;
  /* A routine must outlast the making of a harmless view. */
  if (tables.count == 0 || !catalog->cache ||
      (!catalog->is_for_routine && survey_tables(shape, tables) != SOURCE_MAY_READ_VIEW))
    return false;
  fact_t fact = {"volatile views", sql_as_text(w, is_named(w, "c", tables)), FACTS_REMEMBERED};
  code_t query = volatile_views(w, tables);
  cells_t views;
  if (!catalog_recall(catalog, fact, &views))
    catalog_ask(catalog, fact, ASK_ROWS, query, true);
  if (views.count == 0)
    sql_add(w, &catalog->changes, sql(w, "EXISTS %Q", query));
  return views.count > 0;
}
