/* The shape for one row of constants and parameters, as ORMs send it: change the row, and insert if
 * there was none. The source is written out wherever it is needed, so each step is a plain index
 * scan, and the server itself judges a row again that was changed concurrently. One source row can
 * hit no row twice.
 *
 * Starting the statement takes longer than running it, so it has as few parts as it can. */
#include "rewrite/plans/postgres/rows.h"
#include "rewrite/plans/postgres/write.h"
#include "rewrite/plans/source.h"

enum { MOST_CLAUSES = 8 };

static bool reads_target(const expression_t *condition) {
  if (condition)
    VECTOR_EACH (reference, condition->references)
      if (!relation_is_source(reference->relation))
        return true;
  return false;
}

/* Whether a concurrent change could take a row from one write to another that has had its turn. */
static bool rows_can_stray(const shape_t *shape) {
  bool depends_on_row = false;
  size_t writes = 0;
  VECTOR_EACH (clause, shape->merge->clauses) {
    depends_on_row |= clause->match == MATCHED && reads_target(clause->condition);
    writes += depends_on_row && (BIT(clause->action) & CHANGES);
  }
  return writes > 1;
}

/* 9.x can fail to make a whole row of a source that it has taken apart. */
static bool reads_whole_source_row(const shape_t *shape) {
  VECTOR_EACH (part, shape->merge->parts)
    VECTOR_EACH (reference, part->expression->references)
      if (relation_is_source(whole_row_of(shape->planner, reference)))
        return true;
  return false;
}

static bool has_system_columns(const shape_t *shape) {
  return shape->target->kind <= TABLE_PLAIN && table_has(shape->target, MAY_SELECT);
}

bool shape_fits_one_row(const shape_t *shape) {
  const planner_t *planner = shape->planner;
  const merge_t *merge = shape->merge;
  const table_t *target = shape->target;
  if (!planner_source_is_one_row(planner) || !planner_conditions_are_repeatable(planner) ||
      source_is_expanded(planner) || reads_whole_source_row(shape) || shape->returns ||
      merge->entry || merge->shares_target || planner->skips_unchanged ||
      shape->cannot_judge_again || merge->clauses.count > MOST_CLAUSES ||
      shape_has(shape, BY_SOURCE_CHANGES) || merge_count(merge, ALL_INSERTS) > 1 ||
      (shape->folds && merge_count(merge, ALL_CHANGES) > 1) || !rows_are_real(shape) ||
      !table_has(target, MAY_LOCK_ROWS) || table_has(target, HAS_ROW_SECURITY))
    return false;
  if (rows_can_stray(shape) && (!planner->can->recheck_with || !has_system_columns(shape) ||
                                target->is_assumed || table_has(target, HAS_CHILDREN)))
    return false;
  /* A trigger that turns a DELETE into an UPDATE is common, and is best told by the row's ctid. */
  return !shape_has(shape, ALL_INSERTS) || !table_has(target, MAY_SKIP_ROWS) ||
         (has_system_columns(shape) && !shape_has(shape, ALL_DELETES));
}

static bool has_condition(const shape_t *shape, match_t match) {
  clause_set_t clauses = merge_clauses(shape->merge, CLAUSES_OF(match));
  return clauses.count > 0 && clauses.items[0]->condition;
}

/* ON, and a test of the verdict that is made on no row but a match if it can fail. */
static code_t matches_with(const shape_t *shape, code_t test) {
  const writer_t *w = shape->w;
  if (!has_condition(shape, MATCHED))
    return rows_on(shape);
  if (merge_conditions_can_fail(shape->merge, MATCHED))
    return SQL_ALL(w, rows_on(shape), sql_only_if(w, rows_on(shape), test));
  return SQL_ALL(w, rows_on(shape), test);
}

/* The scan finds a changed row's old version, which is not among the locked. It is let through, so
 * that the server goes on to the newest. */
static code_t is_chosen(const shape_t *shape, const write_t *write) {
  const writer_t *w = shape->w;
  code_t verdict = rows_verdict(shape, MATCHED);
  code_t test = verdict_is_among(w, verdict, write->clauses);
  if (!rows_can_stray(shape))
    return matches_with(shape, test);
  test = sql(
      w, "CASE WHEN %t.ctid = ANY (ARRAY(SELECT @tid FROM #locked))\n  THEN %C\n  ELSE %C > 0 END",
      test, verdict);
  return SQL_ALL(
      w, matches_with(shape, test),
      sql_exists(w, sql(w, "#locked"), verdict_is_among(w, sql(w, "@verdict"), write->clauses)));
}

static code_t lockable_matches(const shape_t *shape) {
  const writer_t *w = shape->w;
  return SELECT(w, .from = sql(w, "%T"), .where = rows_on(shape), .lock = sql(w, "NO KEY UPDATE"));
}

static bool may_leave_match(const shape_t *shape) {
  clause_set_t clauses = merge_clauses(shape->merge, CLAUSES_OF(MATCHED));
  return clauses.count > merge_count(shape->merge, MATCHED_CHANGES) ||
         clauses.items[clauses.count - 1]->condition;
}

/* If nothing was changed, a match that some clause takes was passed over: by a trigger, if it can
 * still be locked or we have changed it. Otherwise it was deleted, or matches no longer. */
static code_t has_match(const shape_t *shape) {
  const writer_t *w = shape->w;
  codes_t tests = {};
  VECTOR_EACH (write, shape->changes)
    sql_add(w, &tests, sql_exists(w, write_entry(shape, write, FIRST_ROUND), nullptr));
  /* There are matches, and no clause takes any of them. */
  if (may_leave_match(shape))
    sql_add(
        w, &tests,
        sql(w, "0 = %Q",
            SELECT(w, .items = rows_verdict(shape, MATCHED), .from = sql(w, "%T"),
                   .where = rows_on(shape), .order_by = sql(w, "1 DESC"), .limit = sql(w, "1"))));
  sql_add(w, &tests, sql(w, "EXISTS %Q", lockable_matches(shape)));
  if (table_has(shape->target, MAY_SKIP_ROWS))
    sql_add(w, &tests,
            sql_exists(w, sql(w, "%T"), SQL_ALL(w, rows_on(shape), sql(w, ROW_IS_OURS))));
  if (rows_may_meet_unseen_trigger(shape))
    sql_add(w, &tests,
            sql_exists(w, sql(w, "%T"), SQL_ALL(w, sql(w, HAS_ONE_SNAPSHOT), rows_on(shape))));
  return sql_any(w, tests);
}

/* A view often has several rows for one key. Each that is lost leaves the source row NOT MATCHED.
 */
static code_t times_unmatched(const shape_t *shape) {
  const writer_t *w = shape->w;
  code_t written = sql(w, "%C + %C", write_count(shape, ACTION_DELETE, FIRST_ROUND),
                       write_count(shape, ACTION_UPDATE, FIRST_ROUND));
  code_t verdicts = SELECT(w, .items = sql(w, "%C AS @verdict", rows_verdict(shape, MATCHED)),
                           .from = sql(w, "%T"), .where = rows_on(shape));
  code_t matches = SELECT(w,
                          .items = sql(w,
                                       "~count(*) AS @matches, ~min(@verdict) AS @least, "
                                       "~max(@verdict) AS @most, %C AS @written",
                                       written),
                          .from = sql(w, "%Q AS @verdicts", verdicts));
  return SELECT(
      w,
      .items = sql(w,
                   "CASE WHEN @matches = 0 THEN 1 WHEN @matches = @written OR @most = 0 THEN 0\n"
                   "  WHEN " HAS_ONE_SNAPSHOT " THEN 0\n"
                   "%C  ELSE @matches - @written - %C END",
                   may_leave_match(shape) ? sql(w,
                                                "  WHEN @least = 0 THEN CASE WHEN @written > 0 OR "
                                                "EXISTS %Q THEN 0 ELSE 1 END\n",
                                                lockable_matches(shape))
                                          : nullptr,
                   sql_count(w, sql(w, "%Q AS @lockable", lockable_matches(shape)), nullptr)),
      .from = sql(w, "%Q AS @found", matches));
}

static void add_insert(shape_t *shape, code_t source) {
  const writer_t *w = shape->w;
  code_t is_taken = has_condition(shape, NOT_MATCHED)
                        ? sql(w, "%C > 0", rows_verdict(shape, NOT_MATCHED))
                        : sql(w, "true");
  insert_rows_t rows = {.from = source};
  if (has_system_columns(shape)) {
    rows.where = sql(w, "CASE WHEN %C\n  THEN false ELSE %C END", has_match(shape), is_taken);
  } else {
    rows.from =
        sql(w, "%C,\n~generate_series(1, %Q) AS @times (@time)", source, times_unmatched(shape));
    rows.where = sql_only_if(w, sql(w, "@time > 0"), is_taken);
  }
  write_add_inserts(shape, rows);
}

void shape_build_one_row(shape_t *shape) {
  const writer_t *w = shape->w;
  code_t source = source_as_written(shape->planner);
  code_t verdict = rows_verdict(shape, MATCHED);
  if (rows_can_stray(shape))
    shape_add(shape, sql(w, "#locked"),
              "Locks the rows to change, and judges them as they then are.",
              SELECT(w, .items = sql(w, "%t.ctid AS @tid, %C AS @verdict", verdict),
                     .from = sql(w, "%C, %T", source),
                     .where = matches_with(shape, sql(w, "%C > 0", verdict)),
                     .lock = sql(w, "NO KEY UPDATE OF %t")));
  VECTOR_EACH (write, shape->changes)
    write_add_change(
        shape, write,
        (change_rows_t){.from = source, .where = is_chosen(shape, write), .key = sql(w, "1")});
  if (shape->inserts.count > 0)
    add_insert(shape, source);
}
