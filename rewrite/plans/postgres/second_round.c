/* The second round of the located shape, for the rows that the first passed over. There are almost
 * never any.
 *
 * - #retry has each of them, judged again as it is now.
 * - #moved checks why they were passed over.
 * - A second write for each clause changes those that still call for it.
 *
 * A folded plan has no first round, and takes every row through this one. */
#include "rewrite/plans/postgres/late.h"
#include "rewrite/plans/postgres/located.h"
#include "rewrite/plans/postgres/returning.h"
#include "rewrite/plans/postgres/rows.h"
#include "rewrite/plans/postgres/source_tables.h"

/* A tid cannot be hashed before PostgreSQL 12. */
#define KEY_TEXT "~concat(@table, @tid)"
#define ROW_TEXT "~concat(%t.tableoid, %t.ctid)"

static code_t has_key_in(const writer_t *w, const char *key, code_t entry, code_t where) {
  return sql_is_in_hashed(w, sql(w, key),
                          SELECT(w, .items = sql(w, KEY_TEXT), .from = entry, .where = where));
}

/* It is worded to be estimated as small, yet never as one row. Large, it would set off JIT
 * compilation; as one row, it would be joined in a nested loop. */
static code_t is_missed(const shape_t *shape) {
  const writer_t *w = shape->w;
  if (shape->folds)
    return sql(w, "@verdict > 0");
  code_t written = sql(w, "%Q AS @written", write_keys(shape, FIRST_ROUND, sql(w, ROW_KEY)));
  return SQL_ALL(w, sql(w, "(@verdict > 0)::integer = 1"),
                 sql(w, "(SELECT @planned > @deleted + @updated FROM #counts)"),
                 sql(w, "NOT %C", has_key_in(w, KEY_TEXT, written, nullptr)));
}

/* currtid2 needs rights on the partition itself. */
static bool may_lack_rights(const shape_t *shape) {
  const table_t *target = shape->target;
  return target->is_assumed || (table_has(target, HAS_CHILDREN) && !table_has(target, IS_OWNED));
}

/* On 9.x a policy locks each row before any subquery sees it; only a comparison comes earlier. */
static bool policy_locks_first(const shape_t *shape) {
  return !shape->planner->can->policy_before_recheck && policy_counts_rows(shape);
}

/* Where no index can lead to a row, one scan follows them all. */
static bool follows_in_one_scan(const shape_t *shape) {
  return shape_has(shape, BY_SOURCE_CHANGES) && may_lack_rights(shape) &&
         !policy_locks_first(shape);
}

/* Of the versions that a lock reaches, it is true only for the newest of a changed row. */
static code_t is_unseen_version(const shape_t *shape, const char *table) {
  const writer_t *w = shape->w;
  code_t seen = sql(w, "%C AS @seen", planner_target_table(shape->planner));
  if (policy_locks_first(shape))
    return sql(w, "NOT %t.xmin = ANY (@writers)");
  return sql(
      w, "NOT EXISTS %Q",
      SELECT(w, .from = seen, .is_fenced = true,
             .where = sql(w, "@seen.ctid = %t.ctid AND @seen.tableoid = %C", sql(w, table))));
}

/* Rows pass one at a time, so a setting can carry the old version's key past the lock. */
static void add_followed(shape_t *shape) {
  const writer_t *w = shape->w;
  code_t where = sql(w,
                     "CASE WHEN %C\n  THEN ~set_config('mergeproxy.#key', " ROW_TEXT
                     ", true) IS NOT NULL\n  ELSE %C END",
                     has_key_in(w, ROW_TEXT, sql(w, "#missed"), nullptr),
                     is_unseen_version(shape, "%t.tableoid"));
  code_t locked = SELECT(w, .items = sql(w, "%t.ctid AS @now"), .from = sql(w, "%T"),
                         .where = where, .lock = sql(w, "NO KEY UPDATE"));
  shape_add(
      shape, sql(w, "#followed"),
      "Where they are now, for a user without rights on the child tables.",
      SELECT(w,
             .items = sql(w, "~jsonb_object(~array_agg(~current_setting('mergeproxy.#key')),\n"
                             "  ~array_agg(~concat(@now))) AS @map"),
             .from = sql(w, "%Q AS @locked", locked)));
}

/* Where the row's newest version is. It stays there: the write that passed it over has locked it.
 */
static code_t latest_version(const shape_t *shape) {
  const writer_t *w = shape->w;
  code_t latest = sql(w, "~currtid2(@table::~regclass::~text, @tid)");
  code_t lock = sql(w, "NO KEY UPDATE");
  if (may_lack_rights(shape)) {
    code_t is_version = sql(w, "%t.tableoid = @table AND (%t.ctid = @tid OR %C)",
                            is_unseen_version(shape, "@table"));
    code_t followed =
        follows_in_one_scan(shape)
            ? sql(w, "((SELECT @map FROM #followed) ->> " KEY_TEXT ")::~tid")
            : sql(w, "%Q",
                  SELECT(w, .items = sql(w, "%t.ctid"), .from = sql(w, "%T"),
                         .where = SQL_ALL(w, is_version, rows_family_hints(shape)), .lock = lock));
    /* Before 9.5.15, a subquery that is first run for a changed row crashes the server. */
    if (policy_locks_first(shape))
      followed = sql(w,
                     "(SELECT %C\n  FROM (SELECT ARRAY(SELECT @seen.xmin FROM %C AS @seen GROUP BY "
                     "1) AS @writers OFFSET 0) AS @old)",
                     followed, planner_target_table(shape->planner));
    latest = sql(w,
                 "CASE WHEN ~has_table_privilege(@table, 'SELECT') AND ~has_schema_privilege(\n"
                 "  (SELECT @c.relnamespace FROM ~pg_class @c WHERE @c.oid = @table), 'USAGE')\n"
                 "THEN %C\nELSE %C END",
                 latest, followed);
  }
  if (!shape->folds)
    return latest;
  /* With no first round, nothing has locked the row yet. The lock holds even if it gives no row. */
  code_t locked = SELECT(w, .from = sql(w, "%T"), .where = sql(w, IS_AT_TID), .lock = lock);
  return sql_only_if(w, sql_run_after(w, sql(w, "%Q AS @lock", locked)), latest);
}

/* An unchanged row was passed over by a trigger, or else has not been tried yet. */
static code_t second_verdict(const shape_t *shape) {
  const writer_t *w = shape->w;
  bool has_by_source = shape_has(shape, BY_SOURCE_CHANGES);
  code_t unchanged = sql(w, shape->folds ? "@verdict" : "0");
  if (shape->cannot_judge_again)
    return sql(w, "CASE WHEN %t.ctid = @tid THEN %C ELSE 0 END", unchanged);
  judging_t judging = shape->judging;
  judging.is_surplus = sql(w, "@verdict = 1");
  judging.finds_unchanged = false;
  code_t matched = verdict_for(shape->planner, MATCHED, &judging);
  judging.none = VERDICT_NONE_BY_SOURCE;
  return sql(w, "CASE WHEN %t.ctid = @tid THEN %C\n  WHEN %C THEN %C\n  ELSE %C END", unchanged,
             SQL_ALL(w, has_by_source ? sql(w, "@has_source") : nullptr, rows_on(shape)), matched,
             has_by_source ? rows_verdict_by_source(shape, &judging)
                           : sql(w, "%d", VERDICT_NONE_BY_SOURCE));
}

/* A row that cannot be locked was not always deleted by another transaction. This statement or a
 * trigger may have changed it, or a trigger have passed over one that a policy keeps from the lock.
 */
static bool may_miss_own_rows(const shape_t *shape) {
  return shape->merge->shares_target || table_has(shape->target, MAY_SKIP_ROWS);
}

static code_t is_ours(const shape_t *shape) {
  const writer_t *w = shape->w;
  code_t is_marked = sql(w, "EXISTS %Q IS TRUE",
                         SELECT(w, .from = sql(w, "%T"), .is_fenced = true,
                                .where = sql(w, IS_AT_TID "\n  AND " ROW_IS_OURS)));
  code_t has_moved = policy_has_hidden_row(shape, sql(w, "0")) && !shape->target->is_assumed
                         ? nullptr
                         : sql(w, "(@latest <> @tid) IS TRUE");
  return sql(w, "@now IS NULL AND (%C)", SQL_ANY(w, has_moved, is_marked));
}

/* A source row whose match was deleted, or matches no longer, is NOT MATCHED after all. */
static code_t has_lost_match(const shape_t *shape) {
  const writer_t *w = shape->w;
  clause_set_t by_source = merge_clauses(shape->merge, BY_SOURCE_CHANGES);
  code_t is_deleted = SQL_ALL(
      w, sql(w, "@now IS NULL"), may_miss_own_rows(shape) ? sql(w, "NOT @is_ours") : nullptr,
      rows_may_meet_unseen_trigger(shape) ? sql(w, "NOT " HAS_ONE_SNAPSHOT) : nullptr);
  return SQL_ANY(w, is_deleted, sql(w, "@redo = %d", VERDICT_NONE_BY_SOURCE),
                 by_source.count > 0 ? verdict_is_among(w, sql(w, "@redo"), by_source) : nullptr);
}

static code_t once_for_row(const writer_t *w, code_t item, const char *name) {
  return sql(w, "\nCROSS JOIN LATERAL %Q AS @%s", SELECT(w, .items = item, .is_fenced = true),
             name);
}

/* A lock that is read to its end throws away what the server has set up to judge a changed row, and
 * a LIMIT keeps that for the next. But a subquery, a policy's too, may then give NULL for that row.
 */
static code_t limit_for_speed(const shape_t *shape) {
  VECTOR_EACH (part, shape->merge->parts)
    if (part_is_condition(part) &&
        (part->expression->has_query || part->scope == NOT_MATCHED_BY_SOURCE))
      return nullptr;
  return shape->target->is_assumed || table_has(shape->target, HAS_ROW_SECURITY)
             ? nullptr
             : sql(shape->w, "1");
}

/* What follows the missed pairs in FROM. */
static code_t with_newest_versions(const shape_t *shape) {
  const writer_t *w = shape->w;
  select_t newest = {.items = sql(w, "%t.*, %t.ctid, %t.tableoid"),
                     .from = sql(w, "%T"),
                     .where =
                         sql(w, "%t.tableoid = @table AND %t.ctid = ANY (ARRAY[@tid, @latest])"),
                     .limit = limit_for_speed(shape),
                     .lock = sql(w, "NO KEY UPDATE")};
  if (shape->judges_after_lock)
    newest = (select_t){.from = sql(w, "%Q AS %t", sql_select(w, newest)), .is_fenced = true};
  newest.items =
      SQL_LIST(w, sql(w, "%t.ctid AS @now"), sql(w, "%C AS @redo", second_verdict(shape)),
               write_needs_newest_row(shape) ? sql(w, "COALESCE(%t.*) AS @newest") : nullptr,
               returning_old_items(shape, SECOND_ROUND));
  code_t locked = sql_select(w, newest);
  return sql(
      w,
      "\nLEFT JOIN LATERAL %Q AS @locked ON true%C\nCROSS JOIN ~unnest(ARRAY(SELECT 1)) AS @once",
      locked,
      may_miss_own_rows(shape) ? once_for_row(w, sql(w, "%C AS @is_ours", is_ours(shape)), "owner")
                               : nullptr);
}

/* Another clause may need columns that were left out, so these pairs are made again. */
static code_t late_retry(const shape_t *shape, code_t own) {
  const writer_t *w = shape->w;
  code_t is_missed = sql(w, "%C IS TRUE", has_key_in(w, ROW_TEXT, sql(w, "#missed"), nullptr));
  code_t on = rows_on(shape);
  /* A volatile ON is not asked again: the source row is known by the values that it read. */
  if (planner_is_volatile(shape->planner, shape->merge->on))
    on = SQL_ALL(w, rows_access_hints(shape),
                 sql_is_in_hashed(w, sql(w, "~concat(" ROW_TEXT ", %C)", late_joined_values(shape)),
                                  sql(w, "SELECT ~concat(" KEY_TEXT ", %C) FROM #missed AS %u",
                                      late_joined_values(shape))));
  code_t was_taken =
      sql_only_if(w, SQL_ALL(w, is_missed, on), sql(w, "%C > 0", rows_verdict(shape, MATCHED)));
  code_t pairs =
      SELECT(w, .items = sql(w, "%u.*, " LOCATION),
             .from = sql(w, "%Q AS %u\nJOIN %T ON %C", rows_of_source(shape, nullptr, false), on),
             .where = SQL_ALL(w, sql_exists(w, sql(w, "#missed"), nullptr), is_missed, was_taken));
  code_t from = sql(w, "%Q AS %u%C%C", pairs,
                    once_for_row(w, sql(w, "%C AS @latest", latest_version(shape)), "found"),
                    with_newest_versions(shape));
  code_t clause = sql(w, "CASE WHEN %C THEN %C ELSE COALESCE(@redo, 0) END", has_lost_match(shape),
                      rows_verdict(shape, NOT_MATCHED));
  code_t id = sql(w, "((SELECT ~jsonb_object(~array_agg(" KEY_TEXT "), ~array_agg(@id::~text))\n"
                     "  FROM #missed) ->> " KEY_TEXT ")::bigint AS @id");
  return SELECT(
      w, .items = SQL_LIST(w, sql(w, "*"), shape->returns ? id : nullptr),
      .from = late_copy(shape, from, clause, SQL_LIST(w, sql(w, ROW_KEY ", @latest"), own), false));
}

static void add_retry(shape_t *shape) {
  const writer_t *w = shape->w;
  select_t missed = {
      .items = sql(w, "*"), .from = sql(w, "#join AS %u"), .where = is_missed(shape)};
  if (shape->is_late || follows_in_one_scan(shape)) {
    shape_add(shape, sql(w, "#missed"), "The rows that those writes passed over, if any.",
              sql_select(w, missed));
    missed = (select_t){.from = sql(w, "#missed AS %u")};
  }
  if (follows_in_one_scan(shape))
    add_followed(shape);
  missed.items = sql(w, "*, %C AS @latest", latest_version(shape));
  missed.is_fenced = true;
  code_t own = sql(w, may_miss_own_rows(shape) ? "@locked.*, @is_ours" : "@locked.*");
  shape_add(shape, sql(w, "#retry"),
            "Each row still to be changed, locked and judged again as it is now.",
            shape->is_late ? late_retry(shape, own)
                           : SELECT(w, .items = sql(w, "%u.*, %C", own),
                                    .from = sql(w, "%Q AS %u%C", sql_select(w, missed),
                                                with_newest_versions(shape))));
}

/* The INSERT knows a lost match by the target's row alone. If two source rows had that row and only
 * one has lost it, the MERGE fails as it would have before the other transaction's change. */
static code_t has_lost_one_of_two(const shape_t *shape) {
  const writer_t *w = shape->w;
  if (shape->inserts.count == 0 || shape->is_late)
    return nullptr;
  code_t is_lost = sql(w, "(%C) IS TRUE", has_lost_match(shape));
  return sql(w, "@moved > 0 AND @retried > @to_redo AND EXISTS %Q",
             SELECT(w, .from = sql(w, "#retry"), .group_by = sql(w, KEY_TEXT),
                    .having = sql(w, "~bool_or(%C) AND NOT ~bool_and(%C)", is_lost, is_lost)));
}

/* A second change to one row is passed over in silence, so it shows only in the counts. */
static code_t check_hit_once(const shape_t *shape) {
  const writer_t *w = shape->w;
  bool skips = shape->judging.finds_unchanged;
  select_t repeats = {.from = sql(w, skips ? "#pairs AS %u" : "#join AS %u"),
                      .where = sql(w, "@verdict <> 0"),
                      .group_by = sql(w, "@tid, @table"),
                      .having = sql(w, "~count(*) > 1")};
  code_t fault =
      skips || shape->folds
          ? sql(w, "@pairs > @hit AND EXISTS %Q", sql_select(w, repeats))
          : sql(w, "@planned > @deleted + @updated + @retried OR @to_redo > @rows_to_redo");
  code_t is_ours =
      shape->merge->shares_target ? sql_exists(w, sql(w, "#retry"), sql(w, "@is_ours")) : nullptr;
  return rows_check_hit_once(
      shape,
      SQL_ANY(w, fault, is_ours, skips || shape->folds ? nullptr : has_lost_one_of_two(shape)),
      repeats);
}

/* A row that has a newer version lives on, even if the lock cannot see it. Before PostgreSQL 10 a
 * policy follows such a row itself, so that it is not counted as reached. */
static code_t is_row_hidden(const shape_t *shape) {
  const writer_t *w = shape->w;
  code_t hidden = policy_has_hidden_row(
      shape, sql(w, shape->planner->can->policy_before_recheck ? "@planned" : "@planned - @moved"));
  return SQL_ANY(w, sql(w, "@moved > @followed"),
                 !hidden        ? nullptr
                 : shape->folds ? sql(w, "@retried > @locked")
                                : sql(w, "@retried > 0 AND %C", hidden));
}

/* With no server to ask, it is not known until now whether the source could be read again. */
static code_t check_second_reading(const shape_t *shape) {
  const writer_t *w = shape->w;
  code_t missed = sql_count(w, sql(w, "#missed"), nullptr);
  code_t varies = shape->planner->request->answers ? nullptr : source_proves_volatile(shape);
  return SQL_ALL(
      w,
      varies ? sql_raise_if(w, sql(w, "%C > 0 AND (%C)", missed, varies), RAISED_SOURCE_VARIES)
             : nullptr,
      sql_raise_if(w, sql(w, "@retried <> %C", missed), RAISED_CONCURRENT_CHANGE));
}

static void add_moved(shape_t *shape) {
  const writer_t *w = shape->w;
  code_t tally = SELECT(
      w, .from = sql(w, "#retry"),
      .items = sql(w,
                   "~count(*) AS @retried, ~count(@now) AS @locked,\n"
                   "  ~count(*) FILTER (WHERE @latest <> @tid%C) AS @moved,\n"
                   "  ~count(@now) FILTER (WHERE @latest <> @tid) AS @followed,\n"
                   "  ~count(*) FILTER (WHERE @redo > 0) AS @to_redo,\n"
                   "  ~count(DISTINCT " KEY_TEXT ") FILTER (WHERE @redo > 0) AS @rows_to_redo,\n"
                   "  ~jsonb_object(~array_agg(" KEY_TEXT ") FILTER (WHERE @redo > 0),\n"
                   "    ~array_agg(~concat(@now)) FILTER (WHERE @redo > 0)) AS @map",
                   may_miss_own_rows(shape) ? sql(w, " AND NOT @is_ours") : nullptr));
  code_t checks = SQL_ALL(
      w, shape->is_late ? check_second_reading(shape) : nullptr, check_hit_once(shape),
      sql_raise_if(w, is_row_hidden(shape), RAISED_ROW_SECURITY),
      shape->cannot_judge_again ? sql_raise_if(w, sql(w, "@moved > 0"), RAISED_CONCURRENT_CHANGE)
                                : nullptr);
  shape_add(shape, sql(w, "#moved"),
            "Fails if a row was hit twice or hidden by a policy. Maps old ctids to new ones.",
            SELECT(w, .items = sql(w, "#counts.*, @to_redo, @map"),
                   .from = sql(w, "#counts, %Q AS @tally", tally),
                   .where = sql(w, "(%C) IS TRUE", checks)));
}

/* The scan finds a row's old version and the server then checks its newest, so the join must hold
 * for both. Going through the map makes that an equality, which can be hashed. Under a BEFORE
 * trigger the newest version's tableoid reads as 0. */
static void add_second_write(shape_t *shape, const write_t *write) {
  const writer_t *w = shape->w;
  code_t is_due = sql(w, "NOT EXISTS (SELECT FROM #moved WHERE @map IS NULL)");
  /* That runs the join, before which the DELETE must have fired its statement triggers. */
  if (shape->folds && write != shape->changes.items)
    is_due =
        sql_only_if(w, sql(w, "%C >= 0", write_count(shape, ACTION_DELETE, SECOND_ROUND)), is_due);
  write_add_change(
      shape, write,
      (change_rows_t){
          .round = SECOND_ROUND,
          .from =
              write_pairs(shape, write, SECOND_ROUND, sql(w, "#retry"),
                          SQL_LIST(w, sql(w, ROW_KEY ", @now, @redo"),
                                   write_needs_newest_row(shape) ? sql(w, "@newest") : nullptr)),
          .where = SQL_ALL(
              w,
              sql_only_if(w, verdict_is_among(w, sql(w, "@redo"), write->clauses), sql(w, "true")),
              is_due, sql(w, "%t.tableoid IN (@table, 0)"),
              sql(w, "COALESCE((SELECT @map FROM #moved) ->> " ROW_TEXT
                     ",\n  ~concat(%t.ctid)) = ~concat(@now)"),
              rows_write_hints(shape, write->matches)),
          .verdict = sql(w, "@redo"),
          .key = sql(w, ROW_KEY),
          .source_id = sql(w, "@id")});
}

/* The rows to redo are locked, so only a trigger or a policy may keep one from its change. */
static void add_done(shape_t *shape) {
  const writer_t *w = shape->w;
  code_t redone = SELECT(w, .items = write_counts(shape, SECOND_ROUND), .is_fenced = true);
  code_t check =
      sql_raise_if(w, sql(w, "@to_redo > @deleted_later + @updated_later"),
                   policy_counts_rows(shape) ? RAISED_ROW_SECURITY : RAISED_CONCURRENT_CHANGE);
  write_add_done(
      shape, "Runs the second writes, and counts the rows of both rounds.",
      SELECT(w,
             .items = sql(w,
                          "@deleted + @deleted_later AS @deleted, @updated + @updated_later "
                          "AS @updated,\n  %C AS @skipped",
                          sql(w, shape->judging.finds_unchanged ? "@pairs - @planned" : "0")),
             .from = sql(w, "#moved, %Q AS @redone", redone),
             .where = table_has(shape->target, MAY_SKIP_ROWS) ? nullptr : check));
}

static insert_rows_t unmatched_rows(const shape_t *shape) {
  const writer_t *w = shape->w;
  code_t retry = sql(w, "#retry");
  if (shape->is_late) {
    code_t items =
        SQL_LIST(w, late_columns(shape), sql(w, shape->returns ? "@clause, @id" : "@clause"));
    code_t both = UNION_ALL(w, SELECT(w, .items = items, .from = sql(w, "#join AS %u")),
                            SELECT(w, .items = items, .from = sql(w, "#retry AS %u")));
    return (insert_rows_t){sql(w, "%Q AS %u", both), .are_judged = true};
  }
  code_t is_lost = SQL_ALL(w, shape_has(shape, BY_SOURCE_CHANGES) ? sql(w, "@has_source") : nullptr,
                           sql(w, "@verdict > 0"), sql_exists(w, retry, nullptr),
                           has_key_in(w, KEY_TEXT, retry, has_lost_match(shape)));
  return (insert_rows_t){sql(w, "#join AS %u"), .where = sql(w, "(@tid IS NULL OR %C)", is_lost)};
}

insert_rows_t located_add_second_round(shape_t *shape) {
  add_retry(shape);
  add_moved(shape);
  VECTOR_EACH (write, shape->changes)
    add_second_write(shape, write);
  add_done(shape);
  return unmatched_rows(shape);
}
