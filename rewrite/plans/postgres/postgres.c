#include "rewrite/plans/postgres/postgres.h"

#include "rewrite/catalog/comparison.h"
#include "rewrite/catalog/recheck.h"
#include "rewrite/plans/check.h"
#include "rewrite/plans/postgres/facts.h"
#include "rewrite/plans/postgres/inline.h"
#include "rewrite/plans/postgres/jit.h"
#include "rewrite/plans/postgres/keeping.h"
#include "rewrite/plans/postgres/late.h"
#include "rewrite/plans/postgres/located.h"
#include "rewrite/plans/postgres/returning.h"
#include "rewrite/plans/postgres/rows.h"
#include "rewrite/plans/with.h"

/* With one change and no matched row to insert for, the server's own second look is all it takes.
 */
static bool is_lone_change(const shape_t *shape) {
  const planner_t *planner = shape->planner;
  const merge_t *merge = shape->merge;
  bool never_matches = planner_never_matches(planner);
  if (merge_count(merge, ALL_CHANGES) > 1 || (!never_matches && shape_has(shape, ALL_INSERTS)) ||
      merge->entry || (shape->may_be_late && !never_matches) || planner->skips_unchanged ||
      merge->shares_target || shape->cannot_judge_again || returning_needs_old_rows(shape) ||
      !planner_conditions_are_repeatable(planner))
    return false;
  if (never_matches)
    return true;
  if (merge_conditions_can_fail(merge, NOT_MATCHED_BY_SOURCE))
    return false;
  /* By ctid an UPDATE is as quick, and a DELETE of matches by a list quicker. */
  return shape_has(shape, ALL_DELETES) &&
         !(shape_has(shape, MATCHED_CHANGES) && located_deletes_by_list(shape));
}

static shape_kind_t choose_kind(const shape_t *shape) {
  const planner_t *planner = shape->planner;
  const table_t *target = shape->target;
  if (!shape_has(shape, ALL_CHANGES))
    return SHAPE_INSERT_ONLY;
  if (!shape->has_volatile_target && shape_fits_one_row(shape))
    return SHAPE_ONE_ROW;
  if (shape_can_locate(shape))
    return is_lone_change(shape) ? SHAPE_JOINED : SHAPE_LOCATED;
  if (shape->merge->ranks_matches)
    planner_refuse(planner, "That needs a table, with the SELECT and UPDATE rights on all of it.",
                   "MERGE into \"%.*s\" cannot have REMOVE DUPLICATES", SPAN_ARGS(target->name));
  bool is_judged_once = planner_has_volatile_condition(planner) || shape->judges_by_volatile_view ||
                        shape->has_volatile_target || returning_needs_old_rows(shape) ||
                        rows_on_is_too_long(shape) || shape->cannot_judge_again ||
                        shape->judges_after_lock ||
                        (merge_count(shape->merge, BY_SOURCE_CHANGES) > 1 &&
                         table_has(target, MAY_SKIP_ROWS) && !shape->merge->entry);
  return is_judged_once ? SHAPE_BY_VALUE : SHAPE_JOINED;
}

/* One entry for all of the clauses, or one for each. */
static void add_writes(shape_t *shape, writes_t *writes, clause_filter_t filter, const char *verb,
                       bool are_together) {
  pool_t *pool = shape->w->pool;
  clause_set_t clauses = merge_clauses(shape->merge, filter);
  if (shape->folds && !are_together && clauses.count > 1)
    planner_refuse(shape->planner,
                   "Before PostgreSQL 10, the statement triggers would fire more than once.",
                   "MERGE into \"%.*s\" takes one UPDATE clause and one DELETE clause at most",
                   SPAN_ARGS(shape->target->name));
  size_t width = are_together ? clauses.count : 1;
  for (size_t i = 0; i < clauses.count; i += width) {
    write_t write = {clauses.items[i]->action,
                     {clauses.items + i, width, width},
                     .name = width == clauses.count
                                 ? verb
                                 : pool_printf(pool, "%s_%d", verb, clauses.items[i]->number)};
    VECTOR_EACH (clause, write.clauses)
      write.matches |= BIT((*clause)->match);
    VECTOR_PUSH(pool, *writes, write);
  }
}

/* The parts that the plan puts where the server is more lenient than in a MERGE, or where a bare
 * name could not be seen to have become ambiguous. */
static bool needs_check(const planner_t *planner, const part_t *part) {
  const merge_t *merge = planner->merge;
  const expression_t *expression = part->expression;
  bool has_bare_name = expression_has_bare_name(expression);
  /* The check calls these by the target's name, which a subquery may have taken. */
  VECTOR_EACH (reference, expression->references)
    if (reference->is_in_subquery &&
        (reference->relation == RELATION_OLD || reference->relation == RELATION_NEW))
      return false;
  if (has_bare_name && part->scope == MATCHED && planner->source &&
      !merge->source.has_known_columns)
    return true;
  if (part->scope == NOT_MATCHED && part->role == ROLE_CONDITION && planner->source)
    VECTOR_EACH (reference, expression->references)
      if (reference->kind == REFERENCE_BARE &&
          source_count_columns(planner->source, reference->column) == 0)
        return true;
  if (part->role == ROLE_ON)
    return has_bare_name &&
           (merge_count(merge, MATCHED_CHANGES) == 0 || planner->target->kind == TABLE_VIEW);
  if (part->assignment && part->assignment->kind == VALUE_IN_ROW && write_splits_rows(planner))
    return true;
  if (part->assignment && part->clause->action == ACTION_UPDATE &&
      planner->can->strict_set_functions && !planner->skips_unchanged)
    return false;
  return expression->has_unfamiliar_call ||
         (part->scope == NOT_MATCHED_BY_SOURCE && !part->assignment && has_bare_name);
}

/* Whether it would go unnoticed if a comparison came out otherwise the second time. The other
 * shapes count their writes. One row with one MATCHED clause is judged again only if nothing was
 * written, and the check would add a sixth to its time. */
static bool judges_twice(const shape_t *shape) {
  return shape->source_may_fail ||
         (shape->kind == SHAPE_JOINED && !planner_never_matches(shape->planner)) ||
         (shape->kind == SHAPE_ONE_ROW &&
          merge_clauses(shape->merge, CLAUSES_OF(MATCHED)).count > 1);
}

/* Returns a test that reads the entry of check.h, if there is one, so that the rights to its
 * columns are checked. */
static code_t build(shape_t *shape) {
  static void (*const builders[])(shape_t *) = {
      [SHAPE_INSERT_ONLY] = shape_build_insert_only, [SHAPE_ONE_ROW] = shape_build_one_row,
      [SHAPE_LOCATED] = shape_build_located,         [SHAPE_JOINED] = shape_build_joined,
      [SHAPE_BY_VALUE] = shape_build_by_value,
  };
  const planner_t *planner = shape->planner;
  const writer_t *w = shape->w;
  shape->judging = (judging_t){projection_make(planner, PROJECT_SOURCE), .sees_target = true,
                               .has_late_columns = shape->source_may_fail};
  shape->is_late = late_can_follow_verdicts(shape);
  shape->kind = choose_kind(shape);
  shape->is_late &= shape->kind == SHAPE_LOCATED || shape->kind == SHAPE_INSERT_ONLY;
  shape->judging.finds_unchanged = planner->skips_unchanged && shape->kind == SHAPE_LOCATED;
  shape->has_one_round &=
      shape->kind == SHAPE_LOCATED ||
      (shape->kind == SHAPE_JOINED && merge_count(shape->merge, ALL_WRITES) > 1);
  if (shape->kind == SHAPE_ONE_ROW)
    shape->judging.projection = nullptr;

  bool has_verdicts = shape->kind == SHAPE_LOCATED || shape->kind == SHAPE_BY_VALUE;
  add_writes(shape, &shape->changes, ALL_DELETES, "delete", has_verdicts);
  add_writes(shape, &shape->changes, ALL_UPDATES, "update", has_verdicts && shape->folds);
  add_writes(shape, &shape->inserts, ALL_INSERTS, "insert", shape->folds);
  sql_add(w, &shape->entries, with_typing_entry(planner));
  /* It comes before the writes, so that its error is the one which the client gets. */
  code_t check = check_query(planner, needs_check, false);
  if (check)
    shape_add(shape, sql(w, "#check"),
              "Has no rows. The server rejects here what it would reject in a MERGE.", check);
  builders[shape->kind](shape);
  if (judges_twice(shape))
    catalog_check_comparisons(planner->catalog, shape->target);
  return check ? sql(w, "NOT %C", sql_exists(w, sql(w, "#check"), nullptr)) : nullptr;
}

/* The INSERTs come first so that BEFORE STATEMENT triggers fire in MERGE's order. Each then waits
 * for #done. */
static code_t counted_rows(const shape_t *shape) {
  const writer_t *w = shape->w;
  code_t inserted =
      SELECT(w, .items = sql(w, "%C AS @inserted", write_count(shape, ACTION_INSERT, FIRST_ROUND)),
             .is_fenced = true);
  if (!shape->has_done)
    return sql(w,
               "%Q AS @inserts, (SELECT 0 AS @updated, 0 AS @deleted, 0 AS @skipped) AS @changes",
               inserted);
  /* Without the fence, the server could put #done's own test before that of the facts. */
  if (shape->inserts.count == 0)
    return sql(w,
               "(SELECT 0 AS @inserted) AS @inserts, (SELECT * FROM #done OFFSET 0) AS @changes");
  return sql(
      w, "%Q AS @inserts,\nLATERAL (SELECT * FROM #done WHERE @inserted >= 0 OFFSET 0) AS @changes",
      inserted);
}

/* Aggregates take long to start, so this has a row of counts for each row written. */
static code_t rows_written(const shape_t *shape, code_t first) {
  const writer_t *w = shape->w;
  codes_t arms = {};
  VECTOR_EACH (write, shape->inserts)
    sql_add(w, &arms,
            sql(w, "SELECT 1, 1, 0, 0, 0 FROM %C", write_entry(shape, write, FIRST_ROUND)));
  VECTOR_EACH (write, shape->changes)
    sql_add(w, &arms,
            sql(w, "SELECT 1, 0, %s, 0 FROM %C", write->action == ACTION_UPDATE ? "1, 0" : "0, 1",
                write_entry(shape, write, FIRST_ROUND)));
  return SELECT(w, .items = sql(w, "*"), .where = first,
                .from = sql(w, "%Q AS @written (merged, inserted, updated, deleted, skipped)",
                            sql_combine(w, "UNION ALL", arms)));
}

/* In a converted script, the pause's own row would be printed among those of RETURNING. */
static bool pauses_jit(const shape_t *shape) {
  const planner_t *planner = shape->planner;
  bool is_printed = shape->returns && planner->request->purpose == PURPOSE_SHOW &&
                    !planner->request->statement->hints.explain;
  return planner->can->jit && planner->request->answers && !shape->merge->entry && !is_printed &&
         shape->has_done && !shape->has_one_round &&
         planner->statement->outline->wrapper != WRAPPER_EXPLAIN;
}

/* A statement whose rows are the client's has no room for a row of counts. It leaves them in a
 * setting, for plan->counts_query to fetch. Inside WITH it does so only if it is read. */
static bool leaves_counts(const shape_t *shape) {
  const planner_t *planner = shape->planner;
  const plan_request_t *request = planner->request;
  bool has_session = request->purpose == PURPOSE_SHOW ? request->statement->hints.explain
                                                      : request->purpose != PURPOSE_ROUTINE;
  return (shape->returns || shape->merge->entry) && planner->statement->merges.count == 1 &&
         has_session && planner->statement->outline->wrapper != WRAPPER_EXPLAIN &&
         (!shape->merge->entry || planner->can->optional_settings);
}

static code_t counts_query(const writer_t *w) {
  return sql(w,
             "SELECT 0, c[1], c[2], c[3], c[4]\n"
             "FROM CAST(NULLIF(~current_setting('mergeproxy.counts'%s), '') AS ~int8[]) AS c\n"
             "WHERE c IS NOT NULL AND ~set_config('mergeproxy.counts', '', true) = ''",
             w->can->optional_settings ? ", true" : "");
}

/* The query that runs the writes, and gives the client's rows or the counts. `first` reads no row,
 * so the server tests it once, before anything else runs. */
static code_t result_query(const shape_t *shape, code_t first) {
  const writer_t *w = shape->w;
  if (shape->kind == SHAPE_ONE_ROW)
    return rows_written(shape, first);
  code_t count = sql(w, "@inserted + @updated%C + @skipped",
                     shape->merge->ranks_matches ? nullptr : sql(w, " + @deleted"));
  code_t afterwards =
      SQL_ALL(w, pauses_jit(shape) ? sql(w, JIT_RESUME) : nullptr,
              leaves_counts(shape)
                  ? sql(w, "~set_config('mergeproxy.counts',\n"
                           "  ARRAY[@inserted, @updated, @deleted, @skipped]::~text, true) <> ''")
                  : nullptr);
  if (afterwards)
    count = sql(w, "CASE WHEN %C >= 0 AND %C THEN %C END", count, afterwards, count);
  if (!shape->returns)
    return SELECT(w,
                  .items = SQL_LIST(w, sql(w, "%C AS merged", count),
                                    sql(w, "@inserted AS inserted, @updated AS updated, @deleted "
                                           "AS deleted, @skipped AS skipped")),
                  .from = counted_rows(shape), .where = first);
  code_t has_run = sql(w, "%Q >= 0", SELECT(w, .items = count, .from = counted_rows(shape)));
  return returning_query(shape, first ? sql_only_if(w, first, has_run) : has_run);
}

static reply_t reply_of(const outline_t *outline) {
  if (!outline->merge || outline->wrapper == WRAPPER_EXPLAIN || outline->wrapper == WRAPPER_OTHER)
    return REPLY_RELAY;
  return outline->merge->returning.count > 0 ? REPLY_RETURNING : REPLY_COUNT_ROW;
}

/* Each MERGE becomes entries of the WITH list, and a query in the place that it had. */
static code_t statement_of(const shape_t *shapes, const code_t *tests, size_t count) {
  const shape_t *last = &shapes[count - 1];
  const planner_t *planner = last->planner;
  const outline_t *outline = planner->statement->outline;
  const writer_t *w = planner->w;
  codes_t entries = {};
  const shape_t *shape = shapes;
  code_t main = outline->merge ? nullptr : respell(planner, outline->main, (renames_t){});
  for (size_t i = 0; i < outline->with.count + (outline->merge != nullptr); i++) {
    const with_entry_t *entry =
        i < outline->with.count ? &planner->statement->with.items[i] : nullptr;
    if (entry && entry->body) {
      sql_add(w, &entries, inline_entry(last, entry));
      continue;
    }
    VECTOR_EACH (own, shape->entries)
      sql_add(w, &entries, *own);
    code_t query = result_query(shape, tests[shape - shapes]);
    if (entry)
      sql_add(w, &entries, sql(w, "%V AS %Q", entry->syntax->head, query));
    else
      main = sql_commented(
          w, "Fails if the target is no longer what this was written for. Else runs the writes.",
          query);
    shape++;
  }
  return sql_joined(w, "",
                    CODES(outline->wrapper == WRAPPER_PREPARE
                              ? nullptr
                              : sql_splice(w, outline->before, (edits_t){}),
                          sql_lines(w, CODES(sql_with(w, outline->is_recursive, entries), main)),
                          sql_splice(w, outline->after, (edits_t){})));
}

void postgres_plan(planner_t *planners, size_t count) {
  const writer_t *w = planners->w;
  shape_t *shapes = POOL_NEW(w->pool, shape_t, count);
  code_t *tests = POOL_NEW(w->pool, code_t, count);
  for (size_t i = 0; i < count; i++)
    facts_gather(&shapes[i], &planners[i]);
  if (planner_is_waiting(planners))
    return;
  for (size_t i = 0; i < count; i++)
    tests[i] = build(&shapes[i]);

  const shape_t *last = &shapes[count - 1];
  const plan_request_t *request = planners->request;
  if ((request->is_to_be_kept || (request->wants_asides && request->purpose == PURPOSE_RUN)) &&
      planners->statement->outline->wrapper == WRAPPER_NONE)
    keeping_prepare(last->planner);
  code_t is_outdated = catalog_is_outdated(planners->catalog);
  tests[count - 1] = SQL_ALL(w, sql_raise_if(w, is_outdated, RAISED_STALE_FACTS), tests[count - 1]);

  plan_t *plan = planners->plan;
  const outline_t *outline = planners->statement->outline;
  plan->kind = PLAN_POSTGRES;
  plan->pauses_jit = pauses_jit(last);
  plan->counts_on_retry = last->has_one_round;
  if (plan->pauses_jit && planners->request->purpose == PURPOSE_SHOW &&
      outline->wrapper != WRAPPER_PREPARE)
    planner_add_step(planners, sql(w, JIT_PAUSE_SQL),
                     (step_t){.reply = REPLY_QUIET,
                              .summary = "Keep the server from compiling the next statement."});
  planner_add_step(planners, statement_of(shapes, tests, count),
                   (step_t){.reply = reply_of(outline), .takes_parameters = true});
  if (leaves_counts(last) && planners->request->purpose == PURPOSE_SHOW)
    planner_add_step(planners, counts_query(w),
                     (step_t){.reply = REPLY_HIDDEN, .summary = "Fetch the counts, for the log."});
  else if (leaves_counts(last))
    plan->counts_query = sql_as_text(w, counts_query(w));
}
