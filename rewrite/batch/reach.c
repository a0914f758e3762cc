/* Whether a statement can come to run one of the database's casts, operators or domain checks whose
 * function is not immutable. It need not name them: an assignment casts, and IN compares.
 *
 * The search starts at the target and at all that the statement names, and follows what each thing
 * is made of. It errs towards yes, and takes every built-in type to be in reach. */
#include "rewrite/batch/study.h"

/* Those that a key word can stand for. Text has them all, so no literal alone leads to another. */
#define COMMON_OPERATORS "'=', '<>', '<', '<=', '>', '>=', '~~', '!~~', '~~*', '!~~*', '~', '!~'"

static code_t list_words(const study_t *study) {
  const writer_t *w = study->w;
  codes_t words = {};
  map_t seen = {};
  sql_add(w, &words, sql(w, "%s", COMMON_OPERATORS));
  for (uint32_t at = 0; at < w->tokens->list.count; at++) {
    bool is_symbol = token_kind(w->tokens, at) == TOKEN_SYMBOL;
    span_t word = is_symbol ? token_text(w->tokens, at) : token_name(w->tokens, w->pool, at);
    if ((!is_symbol && !token_is_name(w->tokens, at)) || map_get(&seen, word))
      continue;
    map_put(&seen, w->pool, word, &seen);
    sql_add(w, &words, sql(w, "%L", word));
  }
  return sql_list(w, words);
}

static code_t list_parameter_types(const study_t *study) {
  codes_t types = {};
  const unsigned char *at = (const unsigned char *)study->planner->request->parameter_types.base;
  sql_add(study->w, &types, sql(study->w, "0"));
  for (size_t i = 0; i < study->parameter_count; i++, at += sizeof(uint32_t))
    sql_add(study->w, &types,
            sql(study->w, "%s",
                pool_printf(study->w->pool, "'%u'",
                            (unsigned)at[0] << 24 | (unsigned)(at[1] << 16 | at[2] << 8 | at[3]))));
  return sql_list(study->w, types);
}

/* A value of a domain's base type is taken for one of the domain. */
static code_t starts(const study_t *study, code_t words) {
  const writer_t *w = study->w;
  return UNION_ALL(
      w, sql(w, "SELECT oid FROM ~pg_class WHERE oid %C", table_family(w, study->planner->target)),
      sql(w, "SELECT oid FROM ~pg_type WHERE typname IN (%C) OR oid IN (%C)", words,
          list_parameter_types(study)),
      sql(w, "SELECT oid FROM ~pg_proc WHERE proname IN (%C)", words),
      sql(w, "SELECT oid FROM ~pg_cast WHERE oid >= " FIRST_USER_OID
             " AND castsource < " FIRST_USER_OID "\nAND (casttarget < " FIRST_USER_OID
             " OR castcontext = 'i')"),
      sql(w,
          "SELECT oid FROM ~pg_operator WHERE oid >= " FIRST_USER_OID " AND oprname IN (%C)\n"
          "AND (oprname NOT IN (%s) OR LEAST(oprleft, oprright) < " FIRST_USER_OID
          "\n  OR ARRAY[oprleft, oprright] && ARRAY(SELECT oid FROM ~pg_type WHERE typtype = 'd'))",
          words, COMMON_OPERATORS));
}

/* What each thing brings with it. */
static code_t links(const writer_t *w, code_t words) {
  code_t all = UNION_ALL(
      w,
      sql(w, "SELECT objid, refobjid FROM ~pg_depend WHERE refclassid IN\n"
             "('~pg_type'::~regclass, '~pg_proc'::~regclass, '~pg_operator'::~regclass)"),
      sql(w, "SELECT oid, ~unnest(ARRAY[typarray, typrelid]) FROM ~pg_type"),
      sql(w, "SELECT oid, reltype FROM ~pg_class"),
      sql(w, "SELECT GREATEST(conrelid, contypid), oid FROM ~pg_constraint WHERE contype = 'c'"),
      sql(w, "SELECT adrelid, oid FROM ~pg_attrdef"),
      sql(w, "SELECT ~unnest(ARRAY[castsource, casttarget]), oid FROM ~pg_cast"),
      sql(w,
          "SELECT ~unnest(ARRAY[oprleft, oprright]), oid FROM ~pg_operator WHERE oprname IN (%C)",
          words));
  return SELECT(w, .items = sql(w, "*"), .from = sql(w, "%Q AS @all (@from, @to)", all),
                .where = sql(w, "LEAST(@from, @to) >= " FIRST_USER_OID));
}

/* The casts and operators of extensions, in C, are judged by their names. */
code_t reach_unsteady_functions(const study_t *study) {
  const writer_t *w = study->w;
  code_t words = list_words(study);
  code_t reached = sql(w, "%Q\nUNION SELECT @to FROM @reached JOIN %Q AS @links ON @from = @id",
                       starts(study, words), links(w, words));
  return SELECT(
      w, sql(w, "WITH RECURSIVE @reached (@id) AS %Q", reached), .items = sql(w, "@p.proname"),
      .from = sql(w, "@reached JOIN ~pg_depend @d ON @d.objid = @id\n"
                     "JOIN ~pg_proc @p ON @p.oid = @d.refobjid"),
      .where = sql(w, "@p.provolatile <> 'i' AND (@d.classid = '~pg_constraint'::~regclass\n"
                      "  OR @d.classid IN ('~pg_cast'::~regclass, '~pg_operator'::~regclass)"
                      " AND NOT " IS_IN_C ")"));
}
