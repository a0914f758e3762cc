#include "rewrite/sql/idiom.h"

enum { LONGEST_LABELLED_TARGET = 512 };

code_t sql_count(const writer_t *w, code_t from, code_t where) {
  return sql(w, "%Q", SELECT(w, .items = sql(w, "~count(*)"), .from = from, .where = where));
}

code_t sql_exists(const writer_t *w, code_t from, code_t where) {
  return sql(w, "EXISTS %Q", SELECT(w, .items = sql(w, "1"), .from = from, .where = where));
}

code_t sql_run_after(const writer_t *w, code_t entry) {
  return sql(w, "%C >= 0", sql_count(w, entry, nullptr));
}

code_t sql_only_if(const writer_t *w, code_t test, code_t value) {
  return sql(w, "CASE WHEN %C THEN %C END", test, value);
}

code_t sql_raise_if(const writer_t *w, code_t fault, raised_t error) {
  return sql_raise_in_detail_if(w, fault, error, nullptr);
}

code_t sql_raise_in_detail_if(const writer_t *w, code_t fault, raised_t error, code_t detail) {
  return sql(w, "CAST(CASE WHEN %C\n  THEN '" RAISED_MARK "%s'%C END AS integer) IS NULL", fault,
             raised_error(error)->message,
             detail ? sql(w, "\n  || COALESCE(' DETAIL ' || %C, '')", detail) : nullptr);
}

code_t sql_divide_by_zero_if(const writer_t *w, code_t fault) {
  return sql(w, "1 / CASE WHEN %C THEN 0 ELSE 1 END", fault);
}

code_t sql_is_in_hashed(const writer_t *w, code_t value, code_t query) {
  return sql(w, "(%C IN (SELECT ~unnest(ARRAY%Q)))", value, query);
}

code_t sql_collated_like(const writer_t *w, code_t items, code_t table, code_t rows) {
  return UNION_ALL(w, SELECT(w, .items = items, .from = table, .where = sql(w, "1 = 0")), rows);
}

code_t sql_nth_column(const writer_t *w, code_t row, int position, int width) {
  codes_t names = {};
  for (int i = 0; i < width; i++)
    sql_add(w, &names, sql(w, "@%d", i));
  return sql(w, "(SELECT @%d FROM %C AS @row (%C))", position - 1, row, sql_list(w, names));
}

code_t sql_label(const writer_t *w, span_t target, const char *step) {
  if (target.len == 0 || target.len > LONGEST_LABELLED_TARGET)
    return sql(w, "/* mergeproxy, %s */ ", step);
  /* Without a star, a name can neither end the comment nor open another. */
  char *name = pool_printf(w->pool, "%.*s", SPAN_ARGS(target));
  for (char *star = name; (star = strchr(star, '*'));)
    *star = '?';
  return sql(w, "/* into %s by mergeproxy, %s */ ", name, step);
}

const char *sql_text_type(const writer_t *w) {
  return w->can->unbounded_text ? "text" : "varchar(65535)";
}
