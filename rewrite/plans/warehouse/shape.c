/* Small questions about the plan, and small pieces of SQL, that several of its parts need. */
#include "rewrite/plans/warehouse/shape.h"

bool stages_rows_of(const warehouse_t *wh, match_t match) {
  if (match == MATCHED ? planner_never_matches(wh->planner)
                       : match == NOT_MATCHED_BY_SOURCE && wh->deletes_in_place)
    return false;
  return merge_count(wh->merge, WRITES_OF(match)) > 0;
}

bool stages_target_rows(const warehouse_t *wh) {
  return stages_rows_of(wh, MATCHED) || stages_rows_of(wh, NOT_MATCHED_BY_SOURCE);
}

bool source_can_fail(const warehouse_t *wh) {
  /* A query that is sorted, grouped or limited gives whole rows to MERGE too. */
  const node_t *tree = wh->merge->source.expression->text.tree;
  const node_t *query = tree->kind == NODE_DERIVED_TABLE ? node_child(tree, 0) : tree;
  if (query->is_grouped || query->is_limited || node_find_child(query, NODE_SORT_KEY))
    return false;
  return (wh->source_reads_view || wh->merge->source.has_failing_output) &&
         !planner_source_is_one_row(wh->planner);
}

bool numbers_source_rows(const warehouse_t *wh) {
  return wh->checking == CHECK_SOURCE_ROWS || wh->merge->ranks_matches ||
         (wh->returning && !wh->is_lazy);
}

bool stages_source_number(const warehouse_t *wh) {
  return wh->checking == CHECK_SOURCE_ROWS ||
         (wh->returning && numbers_source_rows(wh) &&
          (stages_rows_of(wh, MATCHED) || stages_rows_of(wh, NOT_MATCHED)));
}

bool is_key_of_log(const warehouse_t *wh, span_t name) {
  VECTOR_EACH (key, wh->log->layout.keys)
    if (span_equal(*key, name))
      return true;
  return false;
}

void refuse_hidden_versions(const warehouse_t *wh) {
  planner_refuse(wh->planner, "A policy could hide the newest version from the writer.",
                 "append-only view \"%.*s\" or its log has row-level security",
                 SPAN_ARGS(target_of(wh)->name));
}

code_t written_table(const warehouse_t *wh) {
  return sql(wh->w, wh->merge->syntax->is_only ? "ONLY %C" : "%C",
             planner_target_table(wh->planner));
}

code_t written_column(const warehouse_t *wh, span_t name) {
  return sql(wh->w, "%V.%I", range_of(wh->merge->syntax->target_name.to - 1), name);
}

/* Reading the table's own column keeps its length and collation, on any server. A domain could
 * forbid the NULL that stands in other clauses' rows. */
code_t column_like(const warehouse_t *wh, const column_t *column, bool is_readable, code_t name) {
  const writer_t *w = wh->w;
  code_t value = is_readable ? sql(w, "%t.%I", column->name) : sql(w, "NULL");
  if (is_readable && !column->is_domain)
    return sql(w, "%C AS %C", value, name);
  return sql(w, "CAST(%C AS %S) AS %C", value, column->type, name);
}

code_t outcome_has_key(const warehouse_t *wh, const outcome_t *outcome, cells_t key) {
  codes_t terms = {};
  VECTOR_EACH (name, key) {
    const column_t *column = columns_find(wh->columns, *name);
    const slot_t *slot = column ? outcome->slots[column->index] : nullptr;
    if (!slot)
      return nullptr;
    sql_add(wh->w, &terms, sql(wh->w, "%t.%I = %C.%C", *name, outcome->stage->name, slot->name));
  }
  return sql_all(wh->w, terms);
}
