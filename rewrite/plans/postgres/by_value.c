/* The shape for a target without a ctid to read, where a write cannot judge its rows itself: a
 * condition or the view is volatile, ON is too long to repeat, or RETURNING needs the row as it
 * was.
 *
 * Each pair is judged once, and a write finds the row again by its values, spelt as text. It then
 * passes over a row that was changed concurrently, and the MERGE fails. */
#include "rewrite/plans/postgres/late.h"
#include "rewrite/plans/postgres/returning.h"
#include "rewrite/plans/postgres/rows.h"

/* A volatile view may have a column that is never the same twice. But under a volatile condition,
 * each column helps to tell rows apart. */
static code_t row_text(const shape_t *shape) {
  bool takes_few = shape->has_volatile_target && !shape->judges_by_volatile_view &&
                   !planner_has_volatile_condition(shape->planner);
  return sql(shape->w, "ROW(%C)::~text",
             takes_few ? rows_deciding_columns(shape) : rows_readable_columns(shape));
}

static void add_join(shape_t *shape) {
  const writer_t *w = shape->w;
  bool has_by_source = shape_has(shape, BY_SOURCE_CHANGES);
  code_t verdict = rows_verdict(shape, MATCHED);
  if (has_by_source)
    verdict = sql(w, "CASE WHEN @id IS NULL THEN %C\n  ELSE %C END",
                  rows_verdict_by_source(shape, &shape->judging), verdict);
  shape_add(
      shape, sql(w, "#join"),
      "Joins source and target. A pair's verdict is the number of the clause that changes its row.",
      SELECT(w,
             .items = SQL_LIST(w, sql(w, "%u.*, %C AS @values", row_text(shape)),
                               sql(w, "%C AS @verdict", verdict),
                               returning_old_items(shape, FIRST_ROUND)),
             .from = join_sides(w, (join_t){sql(w, "#source AS %u"), sql(w, "%T"), rows_on(shape),
                                            false, has_by_source})));
}

static select_t groups(const writer_t *w, const char *where, const char *key, const char *having) {
  return (select_t){.from = sql(w, "#join AS %u"),
                    .where = sql(w, where),
                    .group_by = sql(w, key),
                    .having = sql(w, having)};
}

static code_t has_any(const writer_t *w, select_t rows) {
  return sql(w, "EXISTS %Q", sql_select(w, rows));
}

static void add_picked(shape_t *shape) {
  const writer_t *w = shape->w;
  code_t are_alike =
      SQL_ANY(w, has_any(w, groups(w, "", "@id, @values", "~min(@verdict) < ~max(@verdict)")),
              shape_has(shape, BY_SOURCE_CHANGES)
                  ? has_any(w, groups(w, "", "@values", "~count(@id) NOT IN (0, ~count(*))"))
                  : nullptr);
  select_t repeats = groups(w, "@verdict > 0", "@values", "~min(@id) < ~max(@id)");
  code_t checks = SQL_ALL(
      w, sql_raise_if(w, are_alike, RAISED_ROWS_ALIKE),
      rows_are_real(shape) ? rows_check_hit_once(shape, has_any(w, repeats), repeats) : nullptr);
  shape_add(shape, sql(w, "#picked"),
            "One pair for the rows that are alike. Fails if they differ in fate, or are hit twice.",
            SELECT(w, .items = sql(w, "DISTINCT ON (@id, @values) *"), .from = sql(w, "#join"),
                   .where = sql(w, "@verdict > 0 AND (%C) IS TRUE", checks),
                   .order_by = sql(w, "@id, @values")));
}

static void add_write(shape_t *shape, const write_t *write) {
  const writer_t *w = shape->w;
  code_t is_chosen = SQL_ALL(w, verdict_is_among(w, sql(w, "@verdict"), write->clauses),
                             sql(w, "%C = @values", row_text(shape)));
  write_add_change(
      shape, write,
      (change_rows_t){
          .from = write_pairs(shape, write, FIRST_ROUND, sql(w, "#picked"),
                              sql(w, "@values, @verdict")),
          .where = SQL_ALL(
              w, is_chosen, write->matches == BIT(MATCHED) ? rows_access_hints(shape) : nullptr,
              policy_counts_rows(shape) ? sql_only_if(w, is_chosen, policy_count_row(shape))
                                        : nullptr),
          .verdict = sql(w, "@verdict"),
          .key = sql(w, shape->has_volatile_target ? "@values" : "1"),
          .source_id = sql(w, "@id")});
}

/* A row that a trigger skipped is still there as it was. The lock gives no row that this statement
 * has written, and the join none that another transaction has changed. */
static code_t is_any_row_lost(const shape_t *shape) {
  const writer_t *w = shape->w;
  if (!table_has(shape->target, MAY_SKIP_ROWS) || !table_has(shape->target, MAY_LOCK_ROWS) ||
      shape->cannot_judge_again)
    return nullptr;
  code_t skipped =
      SELECT(w, .from = sql(w, "#picked, %T"), .where = sql(w, "%C = @values", row_text(shape)),
             .lock = sql(w, "NO KEY UPDATE OF %t"));
  return sql(w, "@deleted + @updated + %C < " PLANNED,
             sql_count(w, sql(w, "%Q AS @skipped_rows", skipped), nullptr));
}

/* Each write reads the view anew. Its rows must be those that the join saw, and not just as many.
 */
static code_t has_view_varied(const shape_t *shape) {
  const writer_t *w = shape->w;
  code_t unwritten = sql(w, "SELECT @values FROM #join WHERE @verdict > 0\nEXCEPT ALL %Q",
                         write_keys(shape, FIRST_ROUND, sql(w, "@values")));
  return sql(w, "@deleted + @updated > " PLANNED " OR EXISTS %Q", unwritten);
}

static code_t check_counts(const shape_t *shape) {
  const writer_t *w = shape->w;
  code_t falls_short = sql(w, "@deleted + @updated < " PLANNED);
  code_t hidden = policy_has_hidden_row(shape, sql(w, PLANNED));
  hidden = hidden ? sql_raise_if(w, SQL_ALL(w, falls_short, hidden), RAISED_ROW_SECURITY) : nullptr;
  if (shape->has_volatile_target)
    return sql(w, "(%C) IS TRUE",
               SQL_ALL(w, hidden,
                       sql_raise_if(w, has_view_varied(shape),
                                    rows_are_real(shape) && !table_has(shape->target, MAY_SKIP_ROWS)
                                        ? RAISED_VIEW_VARIES
                                        : RAISED_VIEW_PASSED_OVER)));
  return sql(
      w, "(%C) IS TRUE",
      SQL_ALL(w, sql_raise_if(w, sql(w, "@deleted + @updated > " PLANNED), RAISED_ROWS_ALIKE),
              hidden,
              sql_raise_if(w, SQL_ALL(w, falls_short, is_any_row_lost(shape)),
                           table_has(shape->target, MAY_SKIP_ROWS) ? RAISED_ROW_PASSED_OVER
                                                                   : RAISED_CONCURRENT_CHANGE)));
}

void shape_build_by_value(shape_t *shape) {
  const writer_t *w = shape->w;
  const merge_t *merge = shape->merge;
  if (merge->entry && shape->inserts.count == 0 &&
      shape->planner->statement->with.items[merge->with_count].readers == 0)
    planner_refuse(shape->planner,
                   "Give it a RETURNING clause and read that, or run it on its own.",
                   "this MERGE into \"%.*s\" cannot be a WITH query that is never read",
                   SPAN_ARGS(shape->target->name));
  shape->source_rows = sql(w, "#source");
  shape_add(shape, shape->source_rows, "The source, read once.",
            late_source(shape, sql(w, "~row_number() OVER () AS @id"), false));
  add_join(shape);
  add_picked(shape);
  policy_add_counter(shape);
  VECTOR_EACH (write, shape->changes)
    add_write(shape, write);

  code_t counts = SELECT(w, .items = write_counts(shape, FIRST_ROUND), .is_fenced = true);
  write_add_done(
      shape, "Counts the changes, and fails unless they are those that were planned.",
      SELECT(w, .items = sql(w, "*, 0 AS @skipped"), .from = sql(w, "%Q AS @counts", counts),
             .where = rows_are_real(shape) || shape->has_volatile_target ? check_counts(shape)
                                                                         : nullptr));
  code_t is_joined = sql_is_in_hashed(w, sql(w, "@id"), sql(w, "SELECT @id FROM #join"));
  write_add_inserts(
      shape, (insert_rows_t){sql(w, "#source AS %u"), sql(w, "%C IS NOT TRUE", is_joined),
                             .no_key = sql(w, shape->has_volatile_target ? "NULL::~text" : "1")});
}
