#include "rewrite/catalog/catalog.h"

#include "rewrite/sql/idiom.h"
#include "rewrite/sql/raised.h"

enum { LONGEST_LASTING_KEY = 16 * 1024 };

static span_t key_of(const catalog_t *catalog, fact_t fact, freshness_t freshness) {
  sql_t key = {.pool = catalog->w->pool};
  sql_put(&key, freshness == FACTS_CURRENT ? SPAN("current ") : SPAN(""));
  sql_put(&key, span_of(fact.kind));
  sql_put(&key, SPAN(" "));
  sql_put(&key, fact.name);
  return sql_span(&key);
}

static bool find(const catalog_t *catalog, fact_t fact, freshness_t freshness, cells_t *cells) {
  span_t key = key_of(catalog, fact, freshness);
  const question_t *asked = catalog->revealed ? map_get(catalog->revealed, key) : nullptr;
  if (catalog->revealed && (!asked || asked->kind == ASK_LOCK))
    return asked != nullptr;
  return cache_find(catalog->cache, key, catalog->w->pool, cells);
}

bool catalog_recall(catalog_t *catalog, fact_t fact, cells_t *cells) {
  *cells = (cells_t){};
  if (!catalog->cache)
    return false;
  bool must_be_current = fact.freshness == FACTS_CURRENT || catalog->distrusts_memory;
  catalog->uses_current |= must_be_current;
  if (find(catalog, fact, FACTS_CURRENT, cells))
    return true;
  catalog->uses_memory |= !must_be_current;
  return !must_be_current && find(catalog, fact, FACTS_REMEMBERED, cells);
}

static void add_question(catalog_t *catalog, fact_t fact, question_t question, code_t query) {
  const writer_t *w = catalog->w;
  question.key = key_of(catalog, fact, fact.freshness);
  if (map_get(&catalog->asked, question.key))
    return;
  map_put(&catalog->asked, w->pool, question.key, catalog);
  question.is_lasting = fact.freshness == FACTS_REMEMBERED && fact.name.len <= LONGEST_LASTING_KEY;
  question.is_harmless &= fact.freshness == FACTS_REMEMBERED;
  question.sql.pool = w->pool;
  sql_print(&question.sql, w, sql(w, "%C%C", sql_label(w, catalog->target, fact.kind), query),
            &(print_options_t){catalog_prefix(catalog), .blanks_parameters = catalog->parameters});
  VECTOR_PUSH(w->pool, catalog->questions, question);
}

void catalog_ask(catalog_t *catalog, fact_t fact, question_kind_t kind, code_t query,
                 bool is_harmless) {
  catalog->needs_server = !catalog->cache;
  if (catalog->needs_server)
    attempt_fail(catalog->attempt, FEATURE_NOT_SUPPORTED, NO_OFFSET,
                 "this plan needs facts about the tables");
  if (catalog->distrusts_memory)
    fact.freshness = FACTS_CURRENT;
  add_question(catalog, fact, (question_t){.kind = kind, .is_harmless = is_harmless}, query);
}

bool catalog_watch(catalog_t *catalog, code_t query) {
  const writer_t *w = catalog->w;
  if (!catalog->is_for_routine || !w->can->full_catalog)
    return true;
  code_t digest = sql(
      w, "~md5(ARRAY(SELECT @answer::~text COLLATE \"C\" FROM %Q AS @answer ORDER BY 1)::~text)",
      query);
  fact_t fact = {"digest", sql_as_text(w, query), FACTS_CURRENT};
  cells_t cells;
  if (!catalog_recall(catalog, fact, &cells)) {
    catalog_ask(catalog, fact, ASK_ROWS, sql(w, "SELECT %C", digest), false);
    return false;
  }
  VECTOR_EACH (cell, cells)
    sql_add(w, &catalog->changes, sql(w, "%C <> %L", digest, *cell));
  return true;
}

bool catalog_query(catalog_t *catalog, question_kind_t kind, freshness_t freshness, code_t query,
                   cells_t *cells) {
  static const char *const kinds[] = {
      [ASK_ROWS] = "query", [ASK_COLUMNS] = "description", [ASK_LOCK] = "lock"};
  if (catalog->is_for_routine && kind == ASK_COLUMNS)
    sql_add(catalog->w, &catalog->analyses, query);
  if (catalog->is_for_routine && kind != ASK_ROWS)
    return true;
  bool is_watched = catalog_watch(catalog, query);
  fact_t fact = {kinds[kind], sql_as_text(catalog->w, query), freshness};
  if (catalog_recall(catalog, fact, cells ? cells : &(cells_t){}))
    return is_watched;
  catalog_ask(catalog, fact, kind, query, false);
  return false;
}

void catalog_avoid_prefix_of(catalog_t *catalog, span_t name) {
  if (!span_starts_with(name, "mp"))
    return;
  size_t end = strlen("mp");
  while (end < name.len && name.base[end] >= '0' && name.base[end] <= '9')
    end++;
  if (!span_starts_with(span_after(name, end), "__"))
    return;
  span_t prefix = span_slice(name, 0, end + strlen("__"));
  if (!map_get(&catalog->taken_prefixes, prefix))
    map_put(&catalog->taken_prefixes, catalog->w->pool, prefix, catalog);
}

span_t catalog_prefix(catalog_t *catalog) {
  const char *prefix = GENERATED_PREFIX;
  for (int number = 1; map_get(&catalog->taken_prefixes, span_of(prefix)); number++)
    prefix = pool_printf(catalog->w->pool, "mp%d__", number);
  return span_of(prefix);
}

code_t catalog_row_is_superseded(const writer_t *w, const char *alias, const char *catalog) {
  if (!w->can->writable_with)
    return sql(w, "false");
  return sql(w, "(NOT @%s.xmax = '0' AND ~currtid2('~%s', @%s.ctid) <> @%s.ctid)", alias, catalog,
             alias, alias);
}
