#include "rewrite/plans/source.h"

#include "rewrite/plans/respell.h"
#include "rewrite/plans/with.h"

/* In the description, it comes before the columns of each relation that is listed on its own. */
#define BOUNDARY "mergeproxy boundary"

/* This digest is part of the question, and so of its key in the cache. A statement with other bare
 * names is then asked about afresh, since one of them may be a column that was added meanwhile. */
static uint64_t digest_bare_names(const planner_t *planner) {
  uint64_t digest = 0;
  VECTOR_EACH (part, planner->merge->parts)
    VECTOR_EACH (reference, part->expression->references)
      if (reference->kind == REFERENCE_BARE || reference->is_guess)
        digest = (digest * 31 + sql_digest(reference->column)) * 31 +
                 ((uint64_t)part->scope << 40) + ((uint64_t)reference->is_in_subquery << 44);
  return digest;
}

/* Returns false if the answer has yet to come. */
static bool describe(const planner_t *planner, freshness_t freshness, source_columns_t *source) {
  const writer_t *w = planner->w;
  const scope_t *scope = &planner->merge->scope;
  VECTOR(cells_t *) lists = {};
  codes_t items = {};
  VECTOR_PUSH(w->pool, lists, &source->all);
  sql_add(w, &items, sql(w, "/* %d */ *", (int)(digest_bare_names(planner) >> 33)));
  for (int i = 0; scope->source_count > 1 && i < (int)scope->source_count; i++) {
    if (!source_needs_relation(planner, i))
      continue;
    VECTOR_PUSH(w->pool, lists, &source->of_relation[i]);
    sql_add(w, &items, sql(w, "0 AS \"" BOUNDARY "\", %C.*", planner_relation_name(planner, i)));
  }
  cells_t cells;
  if (!catalog_query(planner->catalog, ASK_COLUMNS, freshness,
                     SELECT(w, with_for_question(planner), .items = sql_list(w, items),
                            .from = source_as_written(planner)),
                     &cells))
    return false;
  size_t list = 0;
  VECTOR_EACH (name, cells)
    if (list + 1 < lists.count && span_is(*name, BOUNDARY))
      list++;
    else
      VECTOR_PUSH(w->pool, *lists.items[list], *name);
  return true;
}

static void adopt(planner_t *planner, source_columns_t *source) {
  VECTOR_EACH (name, source->all) {
    size_t *count = map_get(&source->counts, *name);
    if (!count) {
      count = POOL_NEW(planner->pool, size_t, 1);
      map_put(&source->counts, planner->pool, *name, count);
    }
    ++*count;
    catalog_avoid_prefix_of(planner->catalog, *name);
  }
  if (planner->merge->scope.source_count == 1)
    source->of_relation[0] = source->all;
  planner->source = source;
}

bool source_read_columns(planner_t *planner, freshness_t freshness) {
  const merge_t *merge = planner->merge;
  source_columns_t *source = POOL_NEW(planner->pool, source_columns_t, 1);
  if (merge->source.has_known_columns)
    source->all = merge->source.columns;
  else if (!(planner->catalog->is_for_routine ? source_find_for_routine(planner, source)
                                              : describe(planner, freshness, source)))
    return false;
  adopt(planner, source);
  return true;
}

void source_read_for_late_columns(planner_t *planner) {
  source_columns_t *source = POOL_NEW(planner->pool, source_columns_t, 1);
  if (source_find_if_it_may_fail(planner, source))
    adopt(planner, source);
}

bool source_may_read_view(const planner_t *planner, freshness_t freshness) {
  enum { MOST_NAMES = 500 };
  const writer_t *w = planner->w;
  cells_t names = planner->merge->source.tables;
  if (names.count == 0 || names.count > MOST_NAMES || !planner->request->answers)
    return names.count > 0;
  cells_t views;
  return !catalog_query(planner->catalog, ASK_ROWS, freshness,
                        SELECT(w, .items = sql(w, "relname"), .from = sql(w, "pg_catalog.pg_class"),
                               .where = sql(w, "relkind = 'v' AND relname IN (%C)",
                                            sql_strings(w, names.items, names.count))),
                        &views) ||
         views.count > 0;
}
