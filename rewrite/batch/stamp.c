/* A study costs as much as several hundred executions. So it is kept for later transactions, which
 * only test that none of the catalog's rows that it could rest on has been written since. */
#include "rewrite/batch/study.h"

static code_t versions(const writer_t *w, const char *catalog, code_t where) {
  return sql(w, "SELECT xmin, ctid FROM pg_catalog.%s WHERE %C", catalog, where);
}

/* Those that the statement names, and those behind any cast, operator, check or default. */
static code_t functions(const study_t *study) {
  const writer_t *w = study->w;
  codes_t names = {};
  VECTOR_EACH (name, study->merge->calls)
    sql_add(w, &names, sql(w, "%L", *name));
  code_t used =
      sql(w, "SELECT refobjid FROM ~pg_depend WHERE refclassid = '~pg_proc'::~regclass\n"
             "AND refobjid >= " FIRST_USER_OID " AND classid <> '~pg_trigger'::~regclass");
  return UNION_ALL(w, versions(w, "pg_proc", sql(w, "oid = ANY (ARRAY%Q)", used)),
                   names.count > 0
                       ? versions(w, "pg_proc", sql(w, "proname IN (%C)", sql_list(w, names)))
                       : nullptr);
}

/* A new default or parent writes pg_attribute too, and a rule or a child pg_class. One transaction
 * can write a row twice, so its place counts; VACUUM FULL of a catalog then costs one more study.
 */
static code_t stamp(const study_t *study) {
  const writer_t *w = study->w;
  code_t oid = table_oid(w, study->planner->target);
  code_t is_users = sql(w, "oid >= " FIRST_USER_OID);
  code_t rows = UNION_ALL(
      w, versions(w, "pg_class", sql(w, "oid = %C AND " READS_COMMITTED, oid)),
      versions(w, "pg_attribute", sql(w, "attrelid = %C AND attnum > 0", oid)),
      versions(
          w, "pg_type",
          sql(w, "oid = ANY (ARRAY(SELECT atttypid FROM ~pg_attribute WHERE attrelid = %C))", oid)),
      versions(w, "pg_index", sql(w, "indrelid = %C", oid)),
      versions(w, "pg_trigger", sql(w, "tgrelid = %C", oid)),
      versions(w, "pg_constraint", sql(w, "conrelid = %C OR contypid >= " FIRST_USER_OID, oid)),
      functions(study), versions(w, "pg_cast", is_users), versions(w, "pg_operator", is_users));
  return sql(w, "~md5(ARRAY(SELECT @version FROM %Q AS @version)::~text)", rows);
}

/* It is asked first, so that it is never newer than the other answers. */
void stamp_read(study_t *study) {
  cells_t cells = {};
  catalog_query(study->planner->catalog, ASK_ROWS, FACTS_CURRENT,
                sql(study->w, "SELECT %C", stamp(study)), &cells);
  study->stamp = cells.count > 0 ? cells.items[0] : SPAN("");
}

code_t stamp_recheck(const study_t *study) {
  const writer_t *w = study->w;
  code_t has_changed = sql(w, "%C <> %L", stamp(study), study->stamp);
  return SELECT(w, .items = sql_raise_if(w, has_changed, RAISED_STALE_FACTS));
}
