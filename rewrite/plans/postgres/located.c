/* The general shape, which finds each row once and changes it by its ctid.
 *
 * - #join joins once, as MERGE does, and gives each pair its verdict and its row's ctid.
 * - A write for each clause changes rows by ctid. A row that another transaction got to first is
 *   locked by it, but not changed.
 * - #counts has how many changes were planned, and how many made. If they differ, a second round
 *   sees to the rest: see second_round.c.
 *
 * So a row that no one else touches is visited twice and never locked apart from its change.
 *
 * No two entries are joined, since a poor estimate would make that a nested loop. */
#include "rewrite/plans/postgres/located.h"

#include "rewrite/plans/postgres/late.h"
#include "rewrite/plans/postgres/returning.h"
#include "rewrite/plans/postgres/rows.h"

/* `unmatched` is the verdict for a source row that matches nothing. */
static code_t first_verdict(const shape_t *shape, code_t unmatched) {
  const writer_t *w = shape->w;
  code_t others = sql_joined(
      w, "",
      CODES(shape->inserts.count > 0 ? sql(w, "WHEN %t.ctid IS NULL THEN %C", unmatched) : nullptr,
            shape_has(shape, BY_SOURCE_CHANGES)
                ? sql(w, "WHEN @has_source IS NULL THEN %C",
                      rows_verdict_by_source(shape, &shape->judging))
                : nullptr));
  code_t matched = rows_verdict(shape, MATCHED);
  return others ? sql(w, "CASE %C\n  ELSE %C END", others, matched) : matched;
}

static code_t join_with_target(const shape_t *shape, code_t source) {
  const writer_t *w = shape->w;
  return join_sides(w, (join_t){sql(w, "%Q AS %u", source), sql(w, "%T"),
                                judged(shape->planner, &shape->judging, shape->merge->on),
                                shape->inserts.count > 0, shape_has(shape, BY_SOURCE_CHANGES)});
}

/* The verdict for a row that is NOT MATCHED, where the target's columns are in scope. */
static code_t unmatched_verdict(const shape_t *shape) {
  code_t verdict = rows_verdict(shape, NOT_MATCHED);
  VECTOR_EACH (clause, shape->merge->clauses)
    if (clause->match == NOT_MATCHED && expression_has_bare_name(clause->condition))
      return sql(shape->w, "(SELECT %C FROM (SELECT %u.*) AS %u)", verdict);
  return verdict;
}

static code_t late_pairs(shape_t *shape) {
  const writer_t *w = shape->w;
  late_add_nulls(shape);
  code_t copy =
      late_copy(shape, join_with_target(shape, rows_of_source(shape, nullptr, false)),
                first_verdict(shape, unmatched_verdict(shape)),
                SQL_LIST(w, sql(w, LOCATION), returning_old_items(shape, FIRST_ROUND)), true);
  return SELECT(
      w,
      .items = SQL_LIST(
          w, sql(w, "*, CASE WHEN @tid IS NULL THEN %d ELSE @clause END AS @verdict", VERDICT_NONE),
          shape->returns ? sql(w, "~row_number() OVER () AS @id") : nullptr),
      .from = copy, .where = sql(w, "@clause <> %d", VERDICT_NONE));
}

static code_t marked_source(shape_t *shape) {
  const writer_t *w = shape->w;
  bool has_by_source = shape_has(shape, BY_SOURCE_CHANGES);
  bool is_numbered = late_keeps_order(shape) || shape->merge->ranks_matches;
  code_t marks = SQL_LIST(w, has_by_source ? sql(w, "true AS @has_source") : nullptr,
                          is_numbered ? sql(w, "~row_number() OVER () AS @position") : nullptr);
  return late_source(shape, marks,
                     join_needs_fence(shape->planner, shape->inserts.count > 0, has_by_source));
}

static code_t pairs(shape_t *shape) {
  const writer_t *w = shape->w;
  select_t all = {
      .items = SQL_LIST(w, sql(w, "%u.*, " LOCATION),
                        sql(w, "%C AS @verdict", first_verdict(shape, sql(w, "%d", VERDICT_NONE))),
                        returning_old_items(shape, FIRST_ROUND)),
      .from = join_with_target(shape, marked_source(shape))};
  VECTOR_EACH (clause, shape->merge->clauses)
    all.is_fenced |= clause->match != NOT_MATCHED && clause->condition;
  if (!all.is_fenced && !shape->returns)
    return sql_select(w, all);
  code_t number = sql(w, "~row_number() OVER (%C) AS @id",
                      late_keeps_order(shape) ? sql(w, "ORDER BY @position") : nullptr);
  return SELECT(w, .items = SQL_LIST(w, sql(w, "*"), shape->returns ? number : nullptr),
                .from = sql(w, "%Q AS @all", sql_select(w, all)),
                .where = all.is_fenced ? sql(w, "@verdict <> %d OR @tid IS NULL", VERDICT_NONE)
                                       : nullptr);
}

static void add_join(shape_t *shape) {
  const writer_t *w = shape->w;
  bool skips = shape->judging.finds_unchanged;
  shape_add(
      shape, sql(w, skips ? "#pairs" : "#join"),
      "Joins source and target. A pair's verdict is the number of the clause that changes its row.",
      shape->is_late ? late_pairs(shape) : pairs(shape));
  if (skips)
    shape_add(shape, sql(w, "#join"), "Leaves out the rows that already hold their new values.",
              sql(w, "SELECT * FROM #pairs WHERE @verdict <> %d", VERDICT_UNCHANGED));
}

/* A DELETE needs nothing of the source, and the server visits a list of ctids in half the time of
 * a join. But it visits them in its own order, and a ctid alone tells rows apart only in one table.
 */
bool located_deletes_by_list(const shape_t *shape) {
  return !shape->returns && !shape->merge->has_ordered_source && !shape->merge->source.is_one_row &&
         !shape->target->is_assumed && !policy_counts_rows(shape) &&
         !table_has(shape->target, HAS_CHILDREN);
}

/* Most releases do not check a scan's own ctid again on a concurrently updated row. So each write
 * has a second test; here width_bucket searches the sorted list. */
static void add_delete_by_list(shape_t *shape, const write_t *write) {
  const writer_t *w = shape->w;
  shape_add(shape, sql(w, "#doomed"), "The ctids of the rows to delete.",
            sql(w, "SELECT ARRAY%Q AS @tids",
                SELECT(w, .items = sql(w, "@tid"), .from = sql(w, "#join"),
                       .where = verdict_is_among(w, sql(w, "@verdict"), write->clauses),
                       .order_by = sql(w, "1"))));
  code_t list = sql(w, "(SELECT @tids FROM #doomed)");
  write_add_change(
      shape, write,
      (change_rows_t){.where = sql(w,
                                   "%t.ctid = ANY (%C::~tid[])\n  AND (%C[~width_bucket(%t.ctid, "
                                   "%C)] = %t.ctid) IS TRUE",
                                   list, list, list),
                      .key = sql(w, LOCATION)});
}

/* A bare comparison is taken to pass one row in 200, and so leads to a probe by ctid for each row.
 * That is wrong where a probe is dear; a CASE is taken to pass half. ON makes it cheap again if it
 * leads each probe to one partition, as it does if it has a unique key. */
static void add_first_write(shape_t *shape, const write_t *write) {
  const writer_t *w = shape->w;
  const planner_t *planner = shape->planner;
  bool can_probe = planner->can->probe_by_ctid && !table_seems_to_have(shape->target, HAS_CHILDREN);
  bool can_prune =
      planner->can->prune_writes_per_row && table_seems_to_have(shape->target, IS_PARTITIONED) &&
      write->matches == BIT(MATCHED) && planner_is_repeatable(planner, shape->merge->on);
  code_t is_chosen = verdict_is_among(w, sql(w, "@verdict"), write->clauses);
  write_add_change(
      shape, write,
      (change_rows_t){
          .from =
              write_pairs(shape, write, FIRST_ROUND, sql(w, "#join"), sql(w, ROW_KEY ", @verdict")),
          .where = SQL_ALL(
              w, can_probe || can_prune ? is_chosen : sql_only_if(w, is_chosen, sql(w, "true")),
              sql(w, "%t.ctid = @tid"), sql_only_if(w, sql(w, IS_AT_TID), policy_count_row(shape)),
              can_probe ? nullptr : rows_write_hints(shape, write->matches)),
          .verdict = sql(w, "@verdict"),
          .key = sql(w, ROW_KEY),
          .source_id = sql(w, "@id")});
}

static void add_locks(shape_t *shape) {
  const writer_t *w = shape->w;
  code_t lock =
      SELECT(w, .from = sql(w, "%T"),
             .where = SQL_ALL(w, sql(w, IS_AT_TID " AND @verdict > 0"), rows_family_hints(shape)),
             .lock = sql(w, "NO KEY UPDATE"));
  shape_add(shape, sql(w, "#locks"), "Locks the rows in the source's order, so as not to deadlock.",
            SELECT(w, .from = sql(w, "#join AS %u, LATERAL %Q AS @locked", lock)));
  shape->locks = sql_run_after(w, sql(w, "#locks"));
}

/* Where a row's second change would not be tried in the first round, it cannot show as a shortfall.
 * Counting distinct hashes then rules it out in a fraction of the time that grouping takes. */
static void add_counts(shape_t *shape) {
  const writer_t *w = shape->w;
  code_t locks = shape->locks ? sql(w, "%C AS @locks", shape->locks) : nullptr;
  code_t hashes =
      sql(w,
          "~count(*) FILTER (WHERE @verdict <> 0) AS @pairs,\n"
          "  ~count(DISTINCT %C) FILTER (WHERE @verdict <> 0) AS @hit",
          sql(w, shape->planner->can->probe_by_ctid ? "~hashtidextended(@tid, @table::bigint)"
                                                    : "@tid"));
  bool skips = shape->judging.finds_unchanged;
  shape_add(shape, sql(w, "#counts"),
            "Runs those writes in order, and counts the changes planned and made.",
            SELECT(w,
                   .items = SQL_LIST(w, sql(w, "~count(*) FILTER (WHERE @verdict > 0) AS @planned"),
                                     locks,
                                     shape->folds ? sql(w, "0 AS @deleted, 0 AS @updated")
                                                  : write_counts(shape, FIRST_ROUND),
                                     skips || shape->folds ? hashes : nullptr),
                   .from = sql(w, skips ? "#pairs" : "#join")));
}

static insert_rows_t end_after_one_round(shape_t *shape) {
  const writer_t *w = shape->w;
  bool skips = shape->judging.finds_unchanged;
  code_t falls_short = SQL_ANY(w, sql(w, "@planned > @deleted + @updated"),
                               skips ? sql(w, "@pairs > @hit") : nullptr);
  write_add_done(
      shape,
      "Fails if a row was passed over. The MERGE is then run again, by a plan that sees to it.",
      SELECT(w,
             .items = sql(w, "@deleted, @updated, %C AS @skipped",
                          sql(w, skips ? "@pairs - @planned" : "0")),
             .from = sql(w, "#counts"),
             .where = sql_raise_if(w, falls_short, RAISED_CONCURRENT_CHANGE)));
  return (insert_rows_t){sql(w, "#join AS %u"), shape->is_late ? nullptr : sql(w, "@tid IS NULL"),
                         .are_judged = shape->is_late};
}

void shape_build_located(shape_t *shape) {
  const writer_t *w = shape->w;
  shape->source_rows = sql(w, "#join");
  shape->judging.is_surplus = sql(w, "~row_number() OVER (PARTITION BY @position) > 1");
  add_join(shape);
  if (rows_are_locked_in_order(shape))
    add_locks(shape);
  if (!shape->folds) {
    policy_add_counter(shape);
    VECTOR_EACH (write, shape->changes)
      if (write->action == ACTION_DELETE && located_deletes_by_list(shape))
        add_delete_by_list(shape, write);
      else
        add_first_write(shape, write);
  }
  add_counts(shape);
  insert_rows_t unmatched =
      shape->has_one_round ? end_after_one_round(shape) : located_add_second_round(shape);
  unmatched.no_key = sql(w, "NULL::~oid AS @table, NULL::~tid AS @tid");
  write_add_inserts(shape, unmatched);
}
