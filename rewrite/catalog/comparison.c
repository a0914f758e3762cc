#include "rewrite/catalog/comparison.h"

#include "rewrite/catalog/function.h"
#include "rewrite/sql/idiom.h"

static const char *const symbols[] = {"=", "<>", "<", "<=", ">", ">="};

unsigned comparison_named(span_t name) {
  for (size_t i = 0; i < COUNT_OF(symbols); i++)
    if (span_is(name, symbols[i]))
      return 1U << i;
  return 0;
}

/* A function is VOLATILE unless it says otherwise, so most that are marked so are harmless. This
 * tests that the body of @f might not be: it cannot be read, it has a word by which it could reach
 * a table or a setting, or it names a volatile function. */
static code_t may_vary(const writer_t *w) {
  code_t words =
      sql(w, "~regexp_split_to_array(~regexp_replace(~lower(COALESCE(NULLIF(@f.prosrc, ''),\n"
             "  ~split_part(~pg_get_functiondef(@f.oid), 'LANGUAGE sql', 2))),\n"
             "  'distinct from|from[[:space:]]*[($]', ' ', 'g'),"
             " '[^[:alnum:]_]+')");
  code_t telling = sql(
      w,
      "ARRAY(SELECT ~lower(@v.proname) FROM ~pg_proc @v WHERE @v.provolatile = 'v')\n"
      "  || '{from,join,table,insert,update,merge,execute,fetch,move,call,set,current_setting}'");
  return sql(w,
             "(@f.prolang NOT IN (SELECT @l.oid FROM ~pg_language @l"
             " WHERE @l.lanname IN ('sql', 'plpgsql'))\nOR %C && (%C))",
             words, telling);
}

/* A body may itself use any operator or cast, so none is trusted unless all are harmless. */
static code_t question(const writer_t *w, code_t more) {
  code_t suspects =
      sql(w, "SELECT @x.oprcode::~oid FROM ~pg_operator @x WHERE @x.oid >= " FIRST_USER_OID "\n"
             "UNION SELECT @x.castfunc FROM ~pg_cast @x WHERE @x.oid >= " FIRST_USER_OID);
  code_t has_any = sql_exists(w, sql(w, "~pg_proc @f"),
                              SQL_ALL(w, sql(w, "@f.oid = ANY (ARRAY%Q)", suspects),
                                      sql_only_if(w, sql(w, "@f.provolatile = 'v'"), may_vary(w))));
  /* Outside the CASE, the server would read the bodies first, even with no such operator. */
  return SELECT(w, .items = sql(w, "@o.oprname"),
                .from = sql(w, "(SELECT @o.oprname FROM " VOLATILE_COMPARISONS " OFFSET 0) AS @o"),
                .where = sql_only_if(w, more ? more : sql(w, "@o.oprname <> ''"), has_any));
}

/* A routine must outlast the making of a harmless operator. For a table on PostgreSQL, it does so
 * by its cautious plan. */
static bool needs_question(const catalog_t *catalog, const table_t *target) {
  bool has_other_plan =
      catalog->w->can->plans == PLANS_ONE_STATEMENT && target->kind == TABLE_PLAIN;
  return (catalog->is_for_routine && !has_other_plan) || target->is_assumed ||
         table_seems_to_have(target, MEETS_VOLATILE_COMPARISONS);
}

void catalog_read_comparisons(catalog_t *catalog, const table_t *target, freshness_t freshness) {
  if (!catalog->cache || !catalog->w->can->full_catalog || !needs_question(catalog, target))
    return;
  fact_t fact = {"comparisons", .freshness = freshness};
  cells_t names;
  if (!catalog_recall(catalog, fact, &names))
    catalog_ask(catalog, fact, ASK_ROWS, question(catalog->w, nullptr), true);
  VECTOR_EACH (name, names)
    catalog->volatile_comparisons |= comparison_named(*name);
}

void catalog_check_comparisons(catalog_t *catalog, const table_t *target) {
  const writer_t *w = catalog->w;
  if (!catalog->cache || !w->can->full_catalog)
    return;
  codes_t others = {};
  for (size_t i = 0; i < COUNT_OF(symbols); i++)
    if (catalog->volatile_comparisons >> i & 1)
      sql_add(w, &others, sql(w, "@o.oprname <> '%s'", symbols[i]));
  sql_add(w, &catalog->changes,
          sql(w, "EXISTS %Q",
              needs_question(catalog, target) ? question(w, sql_all(w, others))
                                              : sql(w, "SELECT 1 FROM " VOLATILE_COMPARISONS)));
}
