#include "rewrite/catalog/function.h"

#include "rewrite/sql/idiom.h"

typedef struct {
  bool is_volatile, is_users_own;
  bool is_listed;  /* the answer had a row for it */
  bool is_trusted; /* it is in catalog->trusted_functions */
} function_t;

typedef enum { FUNCTION, OPERATOR, CAST, KIND_COUNT } kind_t;

/* The oid of pg_catalog is the same everywhere. Only users make volatile operators and casts. Of
 * those only volatility counts: extensions add many. */
#define VOLATILITY_OF(function)                                                                    \
  "(SELECT @p.provolatile FROM ~pg_proc @p WHERE @p.oid = " function ")"
static const struct {
  const char *catalog, *name, *is_volatile, *is_users_own;
  const char *is_listed; /* takes the names */
} kinds[KIND_COUNT] = {
    [FUNCTION] = {"~pg_proc @o", "@o.proname", "@o.provolatile = 'v'", "@o.pronamespace <> 11",
                  "@o.proname IN (%C)"},
    [OPERATOR] = {"~pg_operator @o", "@o.oprname", VOLATILITY_OF("@o.oprcode") " = 'v'", "false",
                  "@o.oid >= " FIRST_USER_OID " AND @o.oprname IN (%C)"},
    [CAST] = {"~pg_cast @o", "'" ANY_CAST "'", VOLATILITY_OF("@o.castfunc") " = 'v'", "false",
              "@o.oid >= " FIRST_USER_OID},
};

bool is_operator_name(span_t name) {
  for (size_t i = 0; i < name.len; i++)
    if (!strchr("+-*/<>=~!@#%^&|`?", name.base[i]))
      return false;
  return true;
}

static kind_t kind_of(span_t name) {
  return span_is(name, ANY_CAST) ? CAST : is_operator_name(name) ? OPERATOR : FUNCTION;
}

static code_t is_listed(const writer_t *w, cells_t names, kind_t kind) {
  codes_t list = {};
  VECTOR_EACH (name, names)
    if (kind_of(*name) == kind)
      sql_add(w, &list, sql(w, "%L", *name));
  return list.count > 0 ? sql(w, kinds[kind].is_listed, sql_list(w, list)) : nullptr;
}

/* Gives the name and the two facts of each that is worth a row. */
static code_t question(const writer_t *w, cells_t names, bool lists_all) {
  codes_t arms = {};
  for (kind_t kind = 0; kind < KIND_COUNT; kind++) {
    code_t where = is_listed(w, names, kind);
    if (where && kind == FUNCTION && !lists_all)
      where = sql(w, "%C AND (%C OR %C)", where, sql(w, kinds[kind].is_volatile),
                  sql(w, kinds[kind].is_users_own));
    code_t items = SQL_LIST(w, sql(w, "CAST(%C AS text)", sql(w, kinds[kind].name)),
                            sql(w, kinds[kind].is_volatile), sql(w, kinds[kind].is_users_own));
    sql_add(w, &arms,
            where ? SELECT(w, .is_distinct = true, .items = items,
                           .from = sql(w, kinds[kind].catalog), .where = where)
                  : nullptr);
  }
  return sql_combine(w, "UNION ALL", arms);
}

static function_t *function_called(catalog_t *catalog, span_t name) {
  function_t *function = map_get(&catalog->functions, name);
  if (!function) {
    function = POOL_NEW(catalog->w->pool, function_t, 1);
    /* These are all that is known without a catalog, and Redshift's is no guide. */
    function->is_volatile = span_is(name, "random") || span_is(name, "timeofday");
    map_put(&catalog->functions, catalog->w->pool, name, function);
  }
  return function;
}

/* A function that a routine calls may be created after it. Not so the names that only may be calls,
 * such as a field's. */
static void distrust_missing(catalog_t *catalog, cells_t names) {
  const writer_t *w = catalog->w;
  map_t missing = {};
  VECTOR_EACH (name, names)
    if (!map_get(&catalog->functions, *name) && !map_get(&missing, *name))
      map_put(&missing, w->pool, *name, name);
  for (uint32_t at = 0; at < w->tokens->list.count; at++) {
    if (!token_is_name(w->tokens, at) || !token_is(w->tokens, at + 1, "("))
      continue;
    span_t name = token_name(w->tokens, w->pool, at);
    if (map_get(&missing, name))
      *function_called(catalog, name) = (function_t){.is_volatile = true, .is_users_own = true};
  }
}

bool catalog_read_functions(catalog_t *catalog, cells_t names, freshness_t freshness) {
  enum { NAME, VOLATILE, USERS_OWN, WIDTH };
  const writer_t *w = catalog->w;
  if (names.count == 0 || !catalog->cache || !w->can->full_catalog)
    return true;
  bool lists_all = catalog->is_for_routine;
  sql_t key = {.pool = w->pool};
  VECTOR_EACH (name, names) {
    sql_put_name(&key, *name);
    sql_put(&key, SPAN(" "));
  }
  fact_t fact = {lists_all ? "all functions" : "functions", sql_span(&key), freshness};
  cells_t cells;
  if (!catalog_recall(catalog, fact, &cells)) {
    catalog_ask(catalog, fact, ASK_ROWS, question(w, names, lists_all), true);
    return false;
  }
  for (size_t at = 0; at + WIDTH <= cells.count; at += WIDTH) {
    function_t *function = function_called(catalog, cells.items[at + NAME]);
    function->is_listed = true;
    function->is_volatile |= span_is(cells.items[at + VOLATILE], "t");
    function->is_users_own |= span_is(cells.items[at + USERS_OWN], "t");
  }
  if (lists_all)
    distrust_missing(catalog, names);
  return true;
}

static const function_t *trust(catalog_t *catalog, span_t name) {
  function_t *function = function_called(catalog, name);
  if (!function->is_volatile && !function->is_trusted)
    VECTOR_PUSH(catalog->w->pool, catalog->trusted_functions, name);
  function->is_trusted = true;
  return function;
}

bool catalog_is_volatile(catalog_t *catalog, span_t name) {
  return trust(catalog, name)->is_volatile;
}

bool catalog_is_users_own(catalog_t *catalog, span_t name) {
  return trust(catalog, name)->is_users_own;
}

bool catalog_may_run_users_code(catalog_t *catalog, span_t name) {
  const function_t *function = trust(catalog, name);
  return function->is_users_own || (kind_of(name) != FUNCTION && function->is_listed);
}

/* Where none of the names had a row, it is enough that none has one now, and quicker to plan. SQL
 * that is stored must outlast a new extension. */
static code_t has_changed(const catalog_t *catalog, kind_t kind) {
  const writer_t *w = catalog->w;
  code_t where = is_listed(w, catalog->trusted_functions, kind);
  bool expects_rows = kind == FUNCTION || catalog->is_for_routine;
  VECTOR_EACH (name, catalog->trusted_functions) {
    const function_t *function = map_get(&catalog->functions, *name);
    expects_rows |= kind_of(*name) == kind && function->is_listed;
  }
  code_t is_volatile = sql(w, kinds[kind].is_volatile);
  if (kind == FUNCTION && w->can->writable_with)
    is_volatile = sql(w, "(%C OR %C)", is_volatile, catalog_row_is_superseded(w, "o", "pg_proc"));
  return where ? sql_exists(w, sql(w, kinds[kind].catalog),
                            SQL_ALL(w, where, expects_rows ? is_volatile : nullptr))
               : nullptr;
}

/* Only volatility is tested. A function of the user's that is stable gives one result throughout a
 * statement, and a plan of several statements reads its facts afresh. */
code_t functions_have_changed(const catalog_t *catalog) {
  if (!catalog->w->can->full_catalog)
    return nullptr;
  return SQL_ANY(catalog->w, has_changed(catalog, FUNCTION), has_changed(catalog, OPERATOR),
                 has_changed(catalog, CAST));
}

/* It is fenced, so that the server looks up the row's own dependencies and joins no others. */
code_t function_is_called_by(const writer_t *w, code_t row, code_t test) {
  return sql_exists(w, sql(w, "~pg_depend @d"),
                    sql(w,
                        "@d.classid = %C.tableoid AND @d.objid = %C.oid"
                        " AND @d.refclassid = '~pg_proc'::~regclass\n"
                        "AND (SELECT %C FROM ~pg_proc @p WHERE @p.oid = @d.refobjid) OFFSET 0",
                        row, row, test));
}
