/* The shape for a target without a ctid to read, such as a view, and for a MERGE with one change
 * and nothing to insert.
 *
 * Each write joins the source on ON and judges the row itself, which the server does again if the
 * row is changed concurrently. #join counts what should be written; only if the writes fall short
 * is the reason looked for. */
#include "rewrite/plans/postgres/late.h"
#include "rewrite/plans/postgres/rows.h"
#include "rewrite/plans/postgres/write.h"

#define FALLS_SHORT PLANNED " > (SELECT ~count(@id) FROM #written)"

static size_t count_changes(const shape_t *shape, match_t match) {
  return merge_count(shape->merge, (clause_filter_t){BIT(match), CHANGES});
}

static bool checks_matches(const shape_t *shape) {
  return count_changes(shape, MATCHED) > 0 && rows_are_real(shape);
}

/* Whether a row that was passed over could be another clause's now. */
static bool needs_retry(const shape_t *shape) {
  return !shape->has_one_round && checks_matches(shape) &&
         (shape->inserts.count > 0 || shape->changes.count > 1);
}

static bool has_second_round(const shape_t *shape) {
  return needs_retry(shape) && table_has(shape->target, MAY_LOCK_ROWS) && !shape->folds &&
         shape->changes.count > 1 && count_changes(shape, NOT_MATCHED_BY_SOURCE) == 0;
}

/* Tests that @id is in the entry. Without IS TRUE the server would make a join of the test, and
 * could choose a nested loop. */
static code_t is_among(const writer_t *w, const char *entry) {
  return sql(w, "%C IS TRUE",
             sql_is_in_hashed(w, sql(w, "@id"), sql(w, "SELECT @id FROM #%s", entry)));
}

static code_t has_rows(const writer_t *w, const char *entry) {
  return sql_exists(w, sql(w, "#%s", entry), nullptr);
}

static code_t is_of_kind(const shape_t *shape, match_t match) {
  const writer_t *w = shape->w;
  if (match == MATCHED)
    return rows_on(shape);
  if (planner_never_matches(shape->planner))
    return sql(w, "true");
  return sql(w, "NOT %C", sql_exists(w, sql(w, "#source AS %u"), rows_on(shape)));
}

/* A lone condition stands as it is, where the server can use an index for it. */
static code_t has_verdict(const shape_t *shape, clause_set_t all, const write_t *write) {
  const expression_t *condition = all.items[0]->condition;
  if (all.count == 1 && condition && !expression_is_untyped(condition))
    return judged_condition(shape->planner, &shape->judging, all.items[0]);
  code_t verdict = rows_verdict(shape, all.items[0]->match);
  return write ? verdict_is_among(shape->w, verdict, write->clauses)
               : sql(shape->w, "%C > 0", verdict);
}

/* The test that a row is the write's, or any write's. The server may apply a condition to a row
 * before it has joined it; a CASE around it prevents that. If ON reads only one side, such a row
 * has a match only if the other side has any. */
static code_t is_chosen(const shape_t *shape, match_t match, const write_t *write) {
  const writer_t *w = shape->w;
  clause_set_t all = merge_clauses(shape->merge, CLAUSES_OF(match));
  bool counts = write && policy_counts_rows(shape);
  bool can_fail = merge_conditions_can_fail(shape->merge, match);
  code_t kind = is_of_kind(shape, match);
  if (!all.items[0]->condition && !counts)
    return kind;
  code_t test = has_verdict(shape, all, write);
  if (counts)
    test = sql_only_if(w, test, policy_count_row(shape));
  if (counts || match == MATCHED || can_fail)
    test = sql_only_if(w,
                       SQL_ALL(w, kind,
                               match == MATCHED && can_fail
                                   ? sql(w, "NOT %C", has_rows(w, "none_joined"))
                                   : nullptr),
                       test);
  return SQL_ALL(w, kind, test);
}

/* If there are more pairs than target rows in those pairs, some row has two source rows. */
static code_t check_not_hit_twice(const shape_t *shape, code_t is_suspect) {
  const writer_t *w = shape->w;
  code_t rows = sql_count(
      w, sql(w, "%T"), sql_exists(w, sql(w, "#source AS %u"), is_chosen(shape, MATCHED, nullptr)));
  select_t repeats = {.from = sql(w, "#source AS %u, %T"),
                      .where = is_chosen(shape, MATCHED, nullptr),
                      .group_by = sql(w, "ROW(%C)::~text", rows_readable_columns(shape)),
                      .having = sql(w, "~min(@id) < ~max(@id)")};
  return rows_check_hit_once(shape, SQL_ALL(w, is_suspect, sql(w, PLANNED " > %C", rows)), repeats);
}

/* For a MERGE inside WITH, #done runs only if something reads the MERGE's result. So there each
 * write makes the check for 21000 itself. */
static void add_write(shape_t *shape, const write_t *write) {
  const writer_t *w = shape->w;
  bool is_matched = write->matches == BIT(MATCHED);
  code_t id = sql(w, is_matched ? "@id" : "NULL::bigint");
  write_add_change(
      shape, write,
      (change_rows_t){
          .from = is_matched ? sql(w, "#source AS %u") : nullptr,
          .where = SQL_ALL(w, is_chosen(shape, is_matched ? MATCHED : NOT_MATCHED_BY_SOURCE, write),
                           shape->merge->entry && checks_matches(shape)
                               ? check_not_hit_twice(shape, nullptr)
                               : nullptr),
          .key = sql(w, "%C AS @id, %d AS @verdict", id, write->clauses.items[0]->number),
          .source_id = id});
}

static void add_retry(shape_t *shape) {
  const writer_t *w = shape->w;
  shape_add(shape, sql(w, "#missed"), "The changes that were planned and not made, if any.",
            sql(w, "SELECT @id, @verdict FROM #join WHERE @verdict > 0 AND " FALLS_SHORT
                   "\nEXCEPT ALL SELECT @id, @verdict FROM #written WHERE " FALLS_SHORT));
  shape_add(shape, sql(w, "#none_missed"), "Has a row if there is none.",
            sql(w, "SELECT WHERE NOT %C", has_rows(w, "missed")));
  shape_add(shape, sql(w, "#suspects"), "Their source rows.",
            SELECT(w, .items = sql(w, "*"), .from = sql(w, "#source"),
                   .where = is_among(w, "missed"), .is_fenced = true));
  shape_add(shape, sql(w, "#retry"),
            "The unchanged rows that still match those, judged as they are now.",
            SELECT(w, .items = sql(w, "%u.*, %C AS @verdict", rows_verdict(shape, MATCHED)),
                   .from = sql(w, "#suspects AS %u JOIN %T ON %C", rows_on(shape)),
                   .where = sql(w, "NOT %C", has_rows(w, "none_missed")),
                   .lock = table_has(shape->target, MAY_LOCK_ROWS) ? sql(w, "NO KEY UPDATE OF %t")
                                                                   : nullptr));
  shape_add(shape, sql(w, "#gone"), "The matches that another transaction has taken away.",
            sql(w, "SELECT @id FROM #missed EXCEPT ALL SELECT @id FROM #retry"));
  shape_add(shape, sql(w, "#strayed"), "Those that it has made another clause's.",
            sql(w, "SELECT @id, @verdict FROM #retry WHERE @verdict > 0\nEXCEPT ALL SELECT @id, "
                   "@verdict FROM #missed"));
}

/* Writes the rows that a concurrent change has moved to another clause. #retry has locked them.
 * ON alone finds each, so is_match_lost fails the MERGE if its source row has other matches. */
static void add_second_writes(shape_t *shape) {
  const writer_t *w = shape->w;
  shape_add(shape, sql(w, "#redo"), "The source rows of those.",
            SELECT(w, .items = sql(w, "*"), .from = sql(w, "#retry"),
                   .where = is_among(w, "strayed"), .is_fenced = true));
  VECTOR_EACH (write, shape->changes)
    write_add_change(
        shape, write,
        (change_rows_t){.round = SECOND_ROUND,
                        .from = sql(w, "#redo AS %u"),
                        .where = SQL_ALL(w, rows_on(shape),
                                         verdict_is_among(w, sql(w, "@verdict"), write->clauses),
                                         sql(w, "NOT %C", has_rows(w, "none_missed"))),
                        .key = sql(w, "@id, @verdict"),
                        .source_id = sql(w, "@id")});
}

static code_t planned_by_source(const shape_t *shape) {
  if (count_changes(shape, NOT_MATCHED_BY_SOURCE) == 0)
    return nullptr;
  return sql_count(shape->w, sql(shape->w, "%T"), is_chosen(shape, NOT_MATCHED_BY_SOURCE, nullptr));
}

/* MERGE goes on with a BY SOURCE row that another transaction takes out of a view. No write through
 * the view can reach it, or tell it from one that was deleted. */
static code_t is_by_source_row_lost(const shape_t *shape) {
  size_t count = count_changes(shape, NOT_MATCHED_BY_SOURCE);
  if (count == 0 || (count == 1 && (!table_has(shape->target, FILTERS_ROWS) ||
                                    table_has(shape->target, MAY_SKIP_ROWS))))
    return nullptr;
  return sql(shape->w, "(SELECT ~count(*) FROM #written WHERE @id IS NULL) < %C",
             planned_by_source(shape));
}

/* Whether a row that was passed over needs a write which cannot find it, or has had its turn. */
static code_t is_match_lost(const shape_t *shape) {
  const writer_t *w = shape->w;
  if (!needs_retry(shape))
    return nullptr;
  if (!table_has(shape->target, MAY_LOCK_ROWS))
    return has_rows(w, "missed");
  code_t join = sql(w, "#join");
  code_t strayed = has_rows(w, "strayed");
  if (has_second_round(shape))
    strayed = sql(w, "EXISTS %Q",
                  SELECT(w, .from = join, .where = SQL_ALL(w, strayed, is_among(w, "strayed")),
                         .group_by = sql(w, "@id"), .having = sql(w, "~count(*) > 1")));
  code_t gone = has_rows(w, "gone");
  bool inserts = shape->inserts.count > 0;
  if (count_changes(shape, NOT_MATCHED_BY_SOURCE) > 0 ||
      (inserts && table_has(shape->target, MAY_SKIP_ROWS)))
    return SQL_ANY(w, strayed, gone);
  /* A match that no clause took is in #retry too, and would be mistaken for one that was missed. */
  return SQL_ANY(
      w, strayed,
      inserts && rows_may_meet_unseen_trigger(shape) ? SQL_ALL(w, sql(w, HAS_ONE_SNAPSHOT), gone)
                                                     : nullptr,
      inserts ? sql_exists(w, join, SQL_ALL(w, gone, sql(w, "@verdict = 0"), is_among(w, "gone")))
              : nullptr);
}

/* Whether a row now falls to a clause whose columns were not copied for it. */
static code_t is_copy_too_narrow(const shape_t *shape) {
  const writer_t *w = shape->w;
  if (!shape->is_judged_ahead || !needs_retry(shape))
    return nullptr;
  code_t has_changed_hands =
      SQL_ANY(w, is_among(w, "strayed"), shape->inserts.count > 0 ? is_among(w, "gone") : nullptr);
  return sql_exists(w, sql(w, "#suspects"), sql(w, "@lacks_columns AND (%C)", has_changed_hands));
}

/* Two matches of one source row that are both deleted make MERGE insert twice, which a second try
 * would not. So such a MERGE fails before it writes, and meets the other transaction at that try.
 */
static code_t checks_of_one_round(const shape_t *shape) {
  const writer_t *w = shape->w;
  code_t has_several = sql(w, "(SELECT ~count(*) > ~count(DISTINCT @id) FROM #join)");
  return SQL_ALL(w, sql_raise_if(w, has_several, RAISED_CONCURRENT_CHANGE), shape->locks,
                 sql_raise_if(w, sql(w, FALLS_SHORT), RAISED_CONCURRENT_CHANGE));
}

static code_t checks_of_writes(const shape_t *shape) {
  const writer_t *w = shape->w;
  if (!rows_are_real(shape))
    return nullptr;

  code_t written = sql_count(w, sql(w, "#written"), nullptr);
  code_t planned = sql_joined(
      w, "+", CODES(checks_matches(shape) ? sql(w, PLANNED) : nullptr, planned_by_source(shape)));
  code_t hidden = policy_has_hidden_row(shape, planned);
  code_t lost =
      SQL_ANY(w, is_match_lost(shape), is_by_source_row_lost(shape), is_copy_too_narrow(shape));
  return SQL_ALL(
      w, checks_matches(shape) ? check_not_hit_twice(shape, sql(w, FALLS_SHORT)) : nullptr,
      hidden
          ? sql_raise_if(w,
                         sql(w, "%C AND %C < %C",
                             sql_only_if(w, sql(w, "%C >= 0", written), hidden), written, planned),
                         RAISED_ROW_SECURITY)
          : nullptr,
      lost ? sql_raise_if(w, lost,
                          table_has(shape->target, MAY_SKIP_ROWS) ? RAISED_ROW_PASSED_OVER
                                                                  : RAISED_CONCURRENT_CHANGE)
           : nullptr);
}

static code_t add_locks(shape_t *shape) {
  const writer_t *w = shape->w;
  if (!rows_are_locked_in_order(shape) || !checks_matches(shape) ||
      !table_has(shape->target, MAY_LOCK_ROWS))
    return nullptr;
  shape_add(shape, sql(w, "#locks"), "Locks the rows in the source's order, so as not to deadlock.",
            SELECT(w, .from = sql(w, "#source AS %u, %T"),
                   .where = is_chosen(shape, MATCHED, nullptr), .order_by = sql(w, "@id"),
                   .lock = sql(w, "NO KEY UPDATE OF %t")));
  return sql_run_after(w, sql(w, "#locks"));
}

static code_t count_of(const shape_t *shape, action_t action) {
  return sql_joined(
      shape->w, "+",
      CODES(write_count(shape, action, FIRST_ROUND),
            has_second_round(shape) ? write_count(shape, action, SECOND_ROUND) : nullptr));
}

/* A FULL JOIN is never a nested loop, and a test in a CASE does not reduce it. */
static code_t unmatched_rows(const shape_t *shape) {
  const writer_t *w = shape->w;
  if (count_changes(shape, MATCHED) == 0)
    return rows_unmatched(shape, sql(w, "#source AS %u"), true);
  code_t unjoined = sql(w, "SELECT * FROM #source WHERE NOT %C", is_among(w, "join"));
  code_t bereft = SELECT(w, .items = sql(w, "%u.*"),
                         .from = sql(w, "#suspects AS %u FULL JOIN #gone ON #gone.@id = %u.@id"),
                         .where = SQL_ALL(w, has_rows(w, "gone"),
                                          sql(w, "CASE WHEN #gone.@id IS NOT NULL THEN true END")));
  return sql(w, "%C\nOFFSET 0", UNION_ALL(w, unjoined, needs_retry(shape) ? bereft : nullptr));
}

void shape_build_joined(shape_t *shape) {
  const writer_t *w = shape->w;
  bool has_matches = count_changes(shape, MATCHED) > 0;
  shape->source_rows = sql(w, "#source");
  shape_add(
      shape, shape->source_rows, "The source, read once.",
      late_source(shape,
                  has_matches || shape->returns ? sql(w, "~row_number() OVER () AS @id") : nullptr,
                  false));
  if (has_matches)
    shape_add(shape, sql(w, "#join"),
              "The matches. A verdict is the number of the clause that should change the row.",
              SELECT(w, .items = sql(w, "@id, %C AS @verdict", rows_verdict(shape, MATCHED)),
                     .from = sql(w, "#source AS %u JOIN %T ON %C", rows_on(shape))));
  if (has_matches && merge_conditions_can_fail(shape->merge, MATCHED))
    shape_add(shape, sql(w, "#none_joined"), "Has a row if there is none.",
              sql(w, "SELECT WHERE NOT %C", has_rows(w, "join")));
  shape->locks = add_locks(shape);
  policy_add_counter(shape);
  VECTOR_EACH (write, shape->changes)
    add_write(shape, write);
  shape_add(shape, sql(w, "#written"), "The changes that were made.",
            write_keys(shape, FIRST_ROUND, sql(w, "@id, @verdict")));
  if (needs_retry(shape))
    add_retry(shape);
  if (has_second_round(shape))
    add_second_writes(shape);

  /* As one test, so that the checks run in this order. */
  code_t checks = shape->has_one_round ? checks_of_one_round(shape)
                                       : SQL_ALL(w, shape->locks, checks_of_writes(shape));
  write_add_done(
      shape, "Fails if a row was hit twice or wrongly passed over, and counts the changes.",
      SELECT(w,
             .items = SQL_LIST(w, sql(w, "%C AS @deleted", count_of(shape, ACTION_DELETE)),
                               sql(w, "%C AS @updated", count_of(shape, ACTION_UPDATE)),
                               sql(w, "0 AS @skipped")),
             .where = checks ? sql(w, "(%C) IS TRUE", checks) : nullptr));
  write_add_inserts(shape, (insert_rows_t){sql(w, "%Q AS %u", unmatched_rows(shape)),
                                           .no_key = sql(w, "NULL::bigint AS @id, 0 AS @verdict")});
}
