/* MERGE checks the rights to all of its writes before it reads a row. Left to the writes
 * themselves, that would come after any error in a value, and after the check for a row that is hit
 * twice.
 *
 * A user without a right to the table may have it for the columns, so the server is the judge.
 * EXPLAIN has it check them, and fires no trigger. */
#include "rewrite/plans/warehouse/shape.h"

/* The columns that clauses of one kind assign, in the three forms that a write needs. */
typedef struct {
  codes_t names, values, set;
} column_lists_t;

/* A default could fail, or need rights of its own, so it stands only where nothing else may. */
static column_lists_t assigned_by(const warehouse_t *wh, action_t action) {
  const writer_t *w = wh->w;
  column_lists_t all = {};
  map_t listed = {};
  VECTOR_EACH (clause, wh->merge->clauses)
    VECTOR_EACH (assignment, clause->assignments)
      if (clause->action == action && map_add(&listed, w->pool, assignment->column, nullptr)) {
        const column_t *column = columns_find(wh->columns, assignment->column);
        code_t value = sql(w, column->is_identity || column->is_generated ? "DEFAULT" : "NULL");
        sql_add(w, &all.names, sql(w, "%I", column->name));
        sql_add(w, &all.values, value);
        sql_add(w, &all.set, sql(w, "%I = %C", column->name, value));
      }
  return all;
}

static bool is_in_doubt(const warehouse_t *wh, clause_filter_t clauses, trait_t right) {
  return merge_count(wh->merge, clauses) > 0 && !table_seems_to_have(wh->table, right);
}

static void add_check(const warehouse_t *wh, code_t write) {
  planner_add_step(
      wh->planner, sql(wh->w, "EXPLAIN %C", write),
      (step_t){.reply = REPLY_QUIET, .name = "check", .summary = "Fail without this right."});
}

void rights_add_steps(const warehouse_t *wh) {
  const writer_t *w = wh->w;
  code_t table = planner_target_table(wh->planner);
  /* These write by other verbs than their clauses', or for a user who is not yet known. */
  if (wh->log || wh->merge->copies_rows || is_external(wh) || wh->planner->catalog->is_for_routine)
    return;
  if (is_in_doubt(wh, ALL_DELETES, MAY_DELETE))
    add_check(wh, DELETE(w, .table = table, .where = sql(w, "1 = 0")));
  if (is_in_doubt(wh, ALL_UPDATES, MAY_UPDATE))
    add_check(wh, UPDATE(w, .table = table, .set = sql_list(w, assigned_by(wh, ACTION_UPDATE).set),
                         .where = sql(w, "1 = 0")));
  if (!is_in_doubt(wh, ALL_INSERTS, MAY_INSERT))
    return;
  column_lists_t inserted = assigned_by(wh, ACTION_INSERT);
  code_t columns = sql_list(w, inserted.names);
  add_check(wh, INSERT(w, .table = table, .columns = columns,
                       .rows = sql(w, columns ? "VALUES (%C)" : "DEFAULT VALUES",
                                   sql_list(w, inserted.values))));
}
