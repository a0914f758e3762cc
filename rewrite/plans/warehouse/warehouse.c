/* The order of things: refuse, lock, gather facts, then choose between plain writes and a stage. */
#include "rewrite/plans/warehouse/warehouse.h"

#include "rewrite/catalog/comparison.h"
#include "rewrite/catalog/function.h"
#include "rewrite/catalog/read_table.h"
#include "rewrite/plans/check.h"
#include "rewrite/plans/source.h"
#include "rewrite/plans/warehouse/shape.h"
#include "rewrite/plans/with.h"

static void refuse_what_needs_one_statement(const planner_t *planner, bool is_append_only) {
  const outline_t *outline = planner->statement->outline;
  const char *where = is_append_only ? "for an append-only view" : "on this server";
  VECTOR_EACH (query, outline->with) {
    if (query->merge)
      planner_refuse(planner, nullptr, "MERGE inside WITH is not supported %s", where);
    if (query->is_write)
      planner_refuse(planner, nullptr, "a data-modifying WITH before MERGE is not supported %s",
                     where);
  }
  if (outline->wrapper == WRAPPER_OTHER)
    planner_refuse(planner, "Run the MERGE by itself, and read the rows that it returns.",
                   "MERGE inside another statement is not supported %s", where);
  if (outline->wrapper == WRAPPER_EXPLAIN)
    planner_refuse(planner,
                   "This MERGE runs as several statements. To see them, put "
                   "/* mergeproxy: explain */ in it instead.",
                   "EXPLAIN of this MERGE is not supported %s", where);
}

/* Redshift takes no external INSERT in a transaction. A foreign server may keep the snapshot of an
 * earlier read, which a log's lock cannot renew. */
static void check_transaction(const warehouse_t *wh) {
  const plan_request_t *request = wh->planner->request;
  if (wh->table->kind == TABLE_EXTERNAL && (wh->log || is_external(wh)) &&
      (request->purpose == PURPOSE_RUN || request->purpose == PURPOSE_ROUTINE) &&
      !request->is_alone)
    planner_fail(wh->planner, ACTIVE_SQL_TRANSACTION, NO_OFFSET,
                 "It writes to an external table. Send the MERGE on its own, with autocommit.",
                 "MERGE into \"%.*s\" cannot run inside a transaction block",
                 SPAN_ARGS(target_of(wh)->name));
}

static void check_target(const warehouse_t *wh) {
  const planner_t *planner = wh->planner;
  const table_t *target = planner->target;
  if (target->kind == TABLE_MISSING)
    planner_fail_for_missing_target(planner);
  if (wh->log)
    return;
  planner_check_target(planner);
  if (target->kind == TABLE_VIEW &&
      (!wh->can->lock_through_views ||
       (merge_count(wh->merge, ALL_CHANGES) > 0 && table_has(target, IS_VOLATILE)) ||
       table_has(target, INSTEAD_INSERTS) || table_has(target, INSTEAD_UPDATES) ||
       table_has(target, INSTEAD_DELETES)))
    planner_refuse(planner, "MERGE into the table under it.",
                   "cannot merge into view \"%.*s\" on this server", SPAN_ARGS(target->name));
  if (merge_count(wh->merge, ALL_CHANGES) == 0)
    return;
  if (table_has(target, MAY_LOCK_ROWS) && !table_has(target, MAY_UPDATE) &&
      !table_has(target, MAY_DELETE))
    planner_refuse(
        planner,
        "To keep other writers out, it needs the UPDATE or DELETE right on the whole table.",
        "MERGE cannot lock \"%.*s\" with rights to only some columns", SPAN_ARGS(target->name));
  /* UPDATE and DELETE would pass over a row that MERGE must fail on. */
  if (table_has(target, HAS_ROW_SECURITY))
    planner_refuse(planner, "The warehouse plan cannot tell which rows a policy would hide.",
                   "MERGE cannot change rows of \"%.*s\", which has row-level security",
                   SPAN_ARGS(target->name));
}

/* A MERGE that only inserts can lose no update. It takes its turn if it may; an upsert must. */
static bool needs_lock(const warehouse_t *wh) {
  if (merge_count(wh->merge, ALL_CHANGES) > 0)
    return true;
  return wh->table->kind != TABLE_EXTERNAL && !planner_never_matches(wh->planner) &&
         merge_count(wh->merge, ALL_INSERTS) > 0 &&
         (wh->planner->plan->is_upsert || table_has(wh->table, MAY_DELETE) ||
          (wh->can->lock_modes && table_has(wh->table, MAY_UPDATE)));
}

/* Redshift's LOCK would block readers. A write takes the lock that keeps only writers out, and one
 * of the MERGE's own kind needs no further right. */
static code_t write_of_no_row(const warehouse_t *wh) {
  const writer_t *w = wh->w;
  code_t table = planner_target_table(wh->planner);
  VECTOR_EACH (clause, wh->merge->clauses)
    VECTOR_EACH (assignment, clause->assignments)
      if (clause->action == ACTION_UPDATE && !clause->copies_row && !assignment->path)
        return UPDATE(w, .table = table, .set = sql(w, "%I = DEFAULT", assignment->column),
                      .where = sql(w, "1 = 0"));
  return DELETE(w, .table = table, .where = sql(w, "1 = 0"));
}

/* Is empty if none is needed. */
static code_t lock_statement(const warehouse_t *wh) {
  const writer_t *w = wh->w;
  const plan_request_t *request = wh->planner->request;
  bool blocks_readers = request->options->lock == LOCK_TABLE;
  if (wh->log)
    return log_lock(wh);
  if (!needs_lock(wh))
    return nullptr;
  if (!wh->can->lock_modes)
    return blocks_readers ? sql(w, "LOCK %C", planner_target_table(wh->planner))
                          : write_of_no_row(wh);
  code_t lock = sql(w, "LOCK TABLE %S IN %sEXCLUSIVE MODE", wh->table->named.sql_name,
                    blocks_readers ? "ACCESS " : "");
  /* LOCK is refused in the implicit transaction of the extended protocol, but not in a DO. */
  return request->is_in_block ? lock
                              : sql(w, "DO %L", sql_as_text(w, sql(w, "BEGIN %C; END", lock)));
}

static void take_lock(const warehouse_t *wh) {
  code_t lock = lock_statement(wh);
  if (lock && wh->planner->request->purpose != PURPOSE_SHOW)
    catalog_query(wh->planner->catalog, ASK_LOCK, FACTS_CURRENT, lock, nullptr);
}

/* The stage's statement has one scope for all clauses, and takes more than a MERGE would. */
static bool needs_check(const planner_t *planner, const part_t *part) {
  /* With no join and no INSERT, no step names the source. */
  if (part->role == ROLE_ON && planner_never_matches(planner) &&
      merge_count(planner->merge, ALL_INSERTS) == 0)
    return true;
  VECTOR_EACH (reference, part->expression->references)
    if (reference->kind == REFERENCE_BARE &&
        (reference->is_in_subquery || reference_is_bare_system_column(reference) ||
         part->role == ROLE_ON || part->role == ROLE_RETURNED))
      return true;
  return part->expression->has_unfamiliar_call ||
         (part->assignment && part->assignment->kind == VALUE_IN_ROW);
}

/* A bare old or new in RETURNING is a whole row, unless it proves to be a column. */
static bool has_bare_version(const planner_t *planner) {
  VECTOR_EACH (item, planner->merge->returning)
    VECTOR_EACH (reference, (*item)->references) {
      int row = scope_find(&planner->merge->scope, reference->column);
      if (reference->kind == REFERENCE_BARE && (row == RELATION_OLD || row == RELATION_NEW))
        return true;
    }
  return false;
}

static void ask_for_check(const warehouse_t *wh) {
  const planner_t *planner = wh->planner;
  if (has_bare_version(planner) && planner_is_waiting(planner))
    return;
  code_t query = check_query(planner, needs_check, false);
  if (query)
    catalog_query(planner->catalog, ASK_COLUMNS, FACTS_CURRENT,
                  sql_lines(wh->w, CODES(with_for_question(planner), query)), nullptr);
}

/* A value that is compared, or is a row, is cast to its column's type. */
static bool may_cast(const warehouse_t *wh) {
  VECTOR_EACH (part, wh->merge->parts)
    if (part->role == ROLE_VALUE && expression_is_row(part->expression))
      return true;
  return wh->planner->skips_unchanged;
}

/* Returns false if they have yet to come. */
static bool read_columns(warehouse_t *wh, freshness_t freshness) {
  planner_t *planner = wh->planner;
  planner->columns = catalog_columns(planner->catalog, wh->table, freshness, may_cast(wh));
  return wh->log ? log_take_columns(wh) : planner->columns != nullptr;
}

static bool is_null_safe(const expression_t *on) {
  VECTOR_EACH (term, on->terms)
    if ((*term)->is_null_safe)
      return true;
  return false;
}

/* Whether it may be read twice matters where there is a BY SOURCE clause or a null-safe ON, and
 * whether it computes its columns, wherever some row may not need them all. Its types say whether
 * Redshift can join it in full, whether Greenplum must move rows to the stage, and whether its own
 * keys can show that no row is hit twice. */
static void read_source(warehouse_t *wh) {
  planner_t *planner = wh->planner;
  const source_t *source = &wh->merge->source;
  if (source_has_unsettled_names(planner) || source_is_expanded(planner))
    source_read_columns(planner, FACTS_CURRENT);
  bool has_by_source = merge_count(wh->merge, BY_SOURCE_CHANGES) > 0;
  bool is_for_routine = planner->catalog->is_for_routine;
  bool may_stay_put = wh->can->segments && !has_by_source && !is_for_routine &&
                      merge_count(wh->merge, ALL_CHANGES) > 0 &&
                      merge_count(wh->merge, ALL_INSERTS) > 0;
  bool needs_types = may_stay_put || (!wh->log && direct_may_copy_source(wh));
  if (!source->is_one_table || !(has_by_source || needs_types || is_null_safe(wh->merge->on))) {
    wh->source_reads_view = source_may_read_view(planner, FACTS_CURRENT);
    return;
  }
  table_t named = {table_name_at(wh->w, source->expression->text.tree->range), .kind = TABLE_PLAIN};
  wh->source = catalog_table(planner->catalog, named.named, FACTS_CURRENT);
  wh->source_reads_view = wh->source && wh->source->kind == TABLE_VIEW;
  /* A routine may make its source only when it runs. */
  bool may_be_missing = is_for_routine && (!wh->source || wh->source->kind == TABLE_MISSING);
  /* With the record, a converted script checks that those types still hold. */
  named.record = needs_types && wh->source ? wh->source->record : nullptr;
  if ((needs_types || (has_by_source && !wh->can->row_values && !may_be_missing)) &&
      !planner_never_matches(planner))
    wh->source_columns = catalog_columns(planner->catalog, &named, FACTS_CURRENT, false);
}

static void study_columns(warehouse_t *wh) {
  wh->columns = wh->planner->columns;
  wh->usage = POOL_NEW(wh->w->pool, usage_t, wh->columns->list.count);
  VECTOR_EACH (column, wh->columns->list)
    usage_of(wh, column)->spreads_rows = column->is_distribution_key;
  wh->has_triggers = table_has(wh->table, HAS_TRIGGERS);
  wh->is_partitioned = table_has(wh->table, IS_PARTITIONED);
}

/* All that the plan rests on is read in one round trip, after the lock. Remembered facts only guess
 * which lock that is: planning starts again with the answers, and takes another if they call for
 * it.
 */
static bool gather(warehouse_t *wh) {
  planner_t *planner = wh->planner;
  take_lock(wh);
  catalog_table(planner->catalog, target_of(wh)->named, FACTS_CURRENT);
  if (read_columns(wh, FACTS_CURRENT))
    study_columns(wh);
  segments_read(wh);
  read_source(wh);
  if (!planner->source && returning_may_spare(wh) &&
      (!planner->catalog->is_for_routine || wh->merge->source.has_known_columns))
    source_read_columns(planner, FACTS_CURRENT);
  catalog_read_functions(planner->catalog, wh->merge->calls, FACTS_CURRENT);
  catalog_read_comparisons(planner->catalog, target_of(wh), FACTS_CURRENT);
  catalog_check_comparisons(planner->catalog, target_of(wh));
  ask_for_check(wh);
  pairs_read_subqueries(wh);
  stage_read_kept(wh);
  triggers_read(wh);
  domains_read(wh);
  redshift_log_read(wh);
  return !planner_is_waiting(planner);
}

static void lower(warehouse_t *wh) {
  planner_t *planner = wh->planner;
  wh->merge = planner->merge =
      lower_assignments(&planner->plan->attempt, wh->merge, planner->columns, planner->source);
}

/* With ON FALSE, MERGE needs no right to read the target. But some part must bring in the source.
 */
static bool is_any_part(const planner_t *planner, const part_t *part) {
  if (part->role != ROLE_ON || !planner_never_matches(planner))
    return true;
  VECTOR_EACH (other, planner->merge->parts)
    if (other->scope == NOT_MATCHED)
      return false;
  return true;
}

static bool takes_type_from_column(const planner_t *planner) {
  VECTOR_EACH (part, planner->merge->parts) {
    uint32_t parameter = expression_lone_parameter(part->expression);
    if (part->role == ROLE_VALUE && parameter != NO_TOKEN &&
        !parameter_is_typed(planner->parameters, parameter) &&
        !check_can_look_up_type(planner, part->assignment))
      return true;
  }
  return false;
}

/* It is analysed as the MERGE would be, so the client learns the types of the parameters and of
 * the result, and any error. Should it ever be run, it fails rather than seem to succeed. */
static code_t stand_in(const warehouse_t *wh) {
  const planner_t *planner = wh->planner;
  const writer_t *w = wh->w;
  code_t with = with_for_step(planner);
  code_t from = sql(w, "%Q AS @never_run", check_query(planner, is_any_part, true));
  code_t failure = sql(w, "1 / ~count(*)");
  if (wh->merge->returning.count == 0)
    return SELECT(w, .with = with, .items = failure, .from = from);
  codes_t items = {};
  VECTOR_EACH (item, wh->merge->returning)
    sql_add(w, &items, as_written(planner, *item));
  select_t returned = {.items = sql_list(w, items),
                       .from = sql(w, "%C, %T", source_as_written(planner))};
  code_t fails = SELECT(w, .items = sql(w, "%C AS @one", failure), .from = from);
  if (!wh->can->segments)
    return SELECT(w, with, .items = returned.items, .from = returned.from,
                  .where = sql(w, "%Q = 1", fails));
  /* Greenplum's segments start on a query as soon as it is bound, so it must read nothing. */
  returned.where = sql(w, "1 = 0");
  return SELECT(w, with, .items = sql(w, "@returned.*"),
                .from = sql(w, "%Q AS @failure LEFT JOIN %Q AS @returned ON true", fails,
                            sql_select(w, returned)),
                .where = sql(w, "@failure.@one = 1"));
}

static void add_stand_in(warehouse_t *wh) {
  planner_t *planner = wh->planner;
  /* Binding it takes a weak lock, from which two clients could not both go on to LOCK. */
  bool locks_first = planner->request->options->lock == LOCK_TABLE && !wh->log;
  if (locks_first)
    take_lock(wh);
  /* The client is told these types once, and nothing would show later that they were wrong. */
  freshness_t of_names = has_bare_version(planner) ? FACTS_CURRENT : FACTS_REMEMBERED;
  bool is_afresh = wh->log || takes_type_from_column(planner);
  bool has_columns = read_columns(wh, is_afresh ? FACTS_CURRENT : of_names);
  if (source_is_expanded(planner) || source_has_unsettled_names(planner))
    source_read_columns(planner, of_names);
  if (!has_columns || planner_is_waiting(planner))
    return;
  lower(wh);
  reply_t reply = wh->merge->returning.count > 0 ? REPLY_RETURNING : REPLY_QUIET;
  planner_add_step(planner, stand_in(wh), (step_t){.reply = reply, .takes_parameters = true});
  planner->plan->is_stand_in = true;
  const source_t *source = &wh->merge->source;
  VECTOR_EACH (item, wh->merge->returning)
    planner->plan->starts_at_bind |=
        (*item)->has_query || !source->is_one_row || source->expression->has_query;
}

static void add_steps(warehouse_t *wh) {
  filter_study(wh);
  outcomes_study_defaults(wh);
  rights_add_steps(wh);
  wh->deletes_in_place = direct_can_delete(wh);
  if (direct_can_write(wh)) {
    direct_add_steps(wh);
    return;
  }
  outcomes_lay_out(wh);
  triggers_check(wh);
  redshift_log_await_turn(wh);
  stage_add_steps(wh);
  if (wh->log)
    log_add_steps(wh);
  else
    apply_add_steps(wh);
  stage_add_cleanup(wh);
}

/* A reader is also shown what the session does around the steps. */
static void add_shown(const warehouse_t *wh, code_t code, const char *summary) {
  if (code && wh->planner->request->purpose == PURPOSE_SHOW && !is_external(wh))
    planner_add_step(wh->planner, code, (step_t){.reply = REPLY_QUIET, .summary = summary});
}

/* SQL that is kept has no session to take its lock. */
static void add_lock_step(const warehouse_t *wh) {
  const planner_t *planner = wh->planner;
  code_t lock = lock_statement(wh);
  if (lock && planner->request->purpose != PURPOSE_RUN && !is_external(wh))
    planner_add_step(planner, lock,
                     (step_t){.reply = REPLY_QUIET, .summary = "Keep other writers out."});
  planner->plan->lock_count = planner->drafts->count;
}

/* Returns false if facts are missing. */
static bool find_table(warehouse_t *wh, bool is_append_only) {
  catalog_t *catalog = wh->planner->catalog;
  segments_read_catalogs(wh);
  if (is_append_only && !log_open(wh))
    return false;
  /* That it is external could be the reason for a refusal, and for taking no lock. */
  if (wh->table->kind == TABLE_EXTERNAL)
    catalog_table(catalog, wh->table->named, FACTS_CURRENT);
  return !catalog_is_waiting(catalog);
}

void warehouse_plan(planner_t *planner, bool is_append_only) {
  warehouse_t wh = {planner, planner->w, planner->can, planner->merge, .table = planner->target};
  planner->plan->kind = is_append_only ? PLAN_APPEND_ONLY : PLAN_WAREHOUSE;
  refuse_what_needs_one_statement(planner, is_append_only);
  if (!find_table(&wh, is_append_only))
    return;
  check_target(&wh);
  check_transaction(&wh);
  if (planner->request->purpose == PURPOSE_PREPARE) {
    add_stand_in(&wh);
    return;
  }
  if (!gather(&wh))
    return;
  add_shown(&wh, sql(wh.w, "BEGIN"), "Unless the client is in a transaction already.");
  add_lock_step(&wh);
  lower(&wh);
  add_steps(&wh);
  add_shown(&wh, sql(wh.w, "COMMIT"), "Unless the transaction is the client's.");
  planner->plan->needs_transaction = !is_external(&wh);
}
