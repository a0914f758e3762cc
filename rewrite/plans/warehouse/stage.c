/* The statements that make, fill and drop the stages. */
#include <inttypes.h>

#include "rewrite/plans/warehouse/shape.h"
#include "rewrite/plans/with.h"

/* A dropped table keeps its locks until the transaction ends. So from this many MERGEs on, a stage
 * is emptied for the next one instead, and the server drops it at COMMIT. Now and then it is
 * dropped all the same, for its dead rows. */
enum { STAGES_BEFORE_REUSE = 16, REUSES_PER_STAGE = 256 };

bool stage_may_be_kept(const warehouse_t *wh) {
  return wh->planner->request->earlier_stage_count >= STAGES_BEFORE_REUSE &&
         wh->can->on_commit_drop;
}

void stage_read_kept(warehouse_t *wh) {
  catalog_t *catalog = wh->planner->catalog;
  if (!stage_may_be_kept(wh))
    return;
  catalog_query(catalog, ASK_ROWS, FACTS_CURRENT,
                sql(wh->w, "SELECT relname FROM ~pg_class WHERE relname >= 'mp' AND relname < 'mq'"
                           " AND relnamespace = ~pg_my_temp_schema()"),
                &wh->kept_stages);
  catalog_query(catalog, ASK_ROWS, FACTS_CURRENT, sql(wh->w, "SELECT current_user"), &wh->role);
}

static bool may_read_table(const warehouse_t *wh) {
  return table_has(wh->table, MAY_SELECT) || !wh->can->unbounded_text;
}

/* The stage's columns for the target's distribution key, so that rows which are joined, or copied,
 * stay where they lie. Empty unless it has them all. */
static code_t distribution_key(const warehouse_t *wh, const stage_t *stage) {
  codes_t keys = {};
  VECTOR_EACH (column, wh->columns->list) {
    code_t key = nullptr;
    if (!usage_of(wh, column)->spreads_rows)
      continue;
    VECTOR_EACH (slot, stage->slots)
      key = (*slot)->column == column && !key ? (*slot)->name : key;
    VECTOR_EACH (identity, wh->identity)
      key = identity->column == column && stage == first_stage(wh) ? identity->name : key;
    if (!key)
      return nullptr;
    sql_add(wh->w, &keys, key);
  }
  return sql_list(wh->w, keys);
}

/* What follows the stage's name in its CREATE. */
static code_t definition(const warehouse_t *wh, const stage_t *stage) {
  const writer_t *w = wh->w;
  bool is_first = stage == first_stage(wh);
  codes_t items = {};
  for (size_t i = 0; is_first && i < wh->identity.count; i++)
    sql_add(w, &items,
            column_like(wh, wh->identity.items[i].column, true, wh->identity.items[i].name));
  VECTOR_EACH (slot, stage->slots)
    sql_add(w, &items, column_like(wh, (*slot)->column, may_read_table(wh), (*slot)->name));
  if (is_first)
    sql_add(
        w, &items,
        SQL_LIST(w, sql(w, "0 AS @verdict"),
                 stages_source_number(wh) ? sql(w, "CAST(0 AS bigint) AS @source_row") : nullptr,
                 sql_list(w, returning_definitions(wh))));
  bool reads_table = may_read_table(wh) || wh->identity.count > 0 || wh->returning;
  code_t source = returning_source(wh);
  code_t key = distribution_key(wh, stage);
  code_t query = SELECT(w, .items = sql_list(w, items), .where = sql(w, "1 = 0"),
                        .from = SQL_LIST(w, reads_table ? sql(w, "%T") : nullptr, source));
  if (wh->can->distribution_keys)
    return sql(w, key ? "DISTKEY (%C) AS\n%C" : "%CAS\n%C", key, query);
  code_t spread = key                 ? sql(w, "\nDISTRIBUTED BY (%C)", key)
                  : wh->has_addresses ? sql(w, "\nDISTRIBUTED RANDOMLY")
                                      : nullptr;
  return sql(w, "%sAS\n%C%C", stage_may_be_kept(wh) ? "ON COMMIT DROP " : "", query, spread);
}

/* A stage is named after its layout and its owner, so one that an earlier MERGE has kept is sure to
 * fit, and may be used. */
static const char *name_ending(const warehouse_t *wh, code_t layout, size_t index) {
  pool_t *pool = wh->w->pool;
  if (wh->planner->request->purpose == PURPOSE_SHOW)
    return index > 0 ? pool_printf(pool, "stage_%zu", index) : "stage";
  uint64_t digest = sql_digest(sql_as_text(wh->w, layout)) + index;
  VECTOR_EACH (role, wh->role)
    digest = digest * 31 + sql_digest(*role);
  VECTOR_EACH (column, wh->columns->list)
    digest = digest * 31 + sql_digest(column->type) + column->sameness;
  return pool_printf(pool, "stage_%016" PRIx64, digest);
}

static bool is_kept(const warehouse_t *wh, const char *ending) {
  span_t prefix = catalog_prefix(wh->planner->catalog);
  VECTOR_EACH (name, wh->kept_stages)
    if (span_starts_with(*name, prefix.base) && span_is(span_after(*name, prefix.len), ending))
      return true;
  return false;
}

static void add_quiet(const warehouse_t *wh, code_t code, const char *summary) {
  planner_add_step(wh->planner, code, (step_t){.reply = REPLY_QUIET, .summary = summary});
}

/* Returns false if it is there already. */
static bool add_creation(const warehouse_t *wh, stage_t *stage, size_t index) {
  const writer_t *w = wh->w;
  code_t layout = definition(wh, stage);
  const char *ending = name_ending(wh, layout, index);
  stage->name = sql(w, "@%s", ending);
  if (is_kept(wh, ending)) {
    add_quiet(wh, DELETE(w, .table = stage->name), "Empty the stage of an earlier MERGE.");
    return false;
  }
  if (is_external(wh))
    add_quiet(
        wh, sql(w, "DROP TABLE IF EXISTS %C", stage->name),
        "The stage is committed before an external INSERT, and may have outlived its failure.");
  planner_add_step(
      wh->planner, sql(w, "CREATE TEMP TABLE %C %C", stage->name, layout),
      (step_t){.reply = REPLY_QUIET,
               .takes_parameters = returning_source(wh) && can_create_with_parameters(wh),
               .summary = "Make an empty stage, in the target's own types."});
  return true;
}

/* When a statement fails on one of Greenplum's segments, the transaction's new tables vanish there
 * at once. A process that has yet to open the stage may then be the first to report an error. A
 * failure after a savepoint leaves them be. */
static void add_savepoint(const warehouse_t *wh) {
  const plan_request_t *request = wh->planner->request;
  if (!wh->can->segments || (request->purpose == PURPOSE_RUN && !request->has_open_block))
    return;
  wh->planner->plan->has_savepoint = true;
  planner_add_step(wh->planner, sql(wh->w, "SAVEPOINT " STAGE_SAVEPOINT),
                   (step_t){.reply = REPLY_QUIET,
                            .nesting = NESTING_BEGINS,
                            .summary = "Keep the stage if a step fails, or Greenplum may report "
                                       "its loss instead of the error."});
}

static void add_analysis(const warehouse_t *wh) {
  const writer_t *w = wh->w;
  const source_t *source = &wh->merge->source;
  bool is_small = source->tables.count == 0 && !stages_rows_of(wh, NOT_MATCHED_BY_SOURCE);
  if (wh->can->guesses_table_size || wh->identity.count == 0 || wh->log || is_small)
    return;
  codes_t names = {};
  VECTOR_EACH (identity, wh->identity)
    sql_add(w, &names, identity->column->blank ? identity->name : nullptr);
  sql_add(w, &names, sql(w, "@verdict"));
  add_quiet(wh, sql(w, "ANALYZE %C (%C)", first_stage(wh)->name, sql_list(w, names)),
            "Tell the planner how large the stage is.");
}

void stage_add_source_copy(const warehouse_t *wh, code_t query) {
  planner_add_step(wh->planner, sql(wh->w, "CREATE TEMP TABLE @source AS\n%C", query),
                   (step_t){.reply = REPLY_HIDDEN,
                            .name = "stage",
                            .takes_parameters = can_create_with_parameters(wh),
                            .summary = "Copy the source, which is read more than once."});
}

void stage_add_steps(warehouse_t *wh) {
  const writer_t *w = wh->w;
  /* These come first, since they may add to the projection. */
  codes_t fills = {};
  VECTOR_EACH (stage, wh->stages)
    sql_add(w, &fills, fill_query(wh, *stage));
  if (wh->copies_source)
    stage_add_source_copy(wh, sql_lines(w, CODES(with_for_step(wh->planner), pairs_source(wh))));
  bool has_created = false;
  for (size_t i = 0; i < wh->stages.count; i++)
    has_created |= add_creation(wh, wh->stages.items[i], i);
  if (has_created)
    add_savepoint(wh);
  for (size_t i = 0; i < wh->stages.count; i++) {
    planner_add_step(
        wh->planner, INSERT(w, .table = wh->stages.items[i]->name, .rows = fills.items[i]),
        (step_t){.reply = REPLY_HIDDEN,
                 .name = "stage",
                 .guards = pairs_refusal(wh),
                 .takes_parameters = true,
                 .summary = "Decide each row's fate and new values, before anything is written."});
  }
  add_analysis(wh);
}

void stage_add_cleanup(const warehouse_t *wh) {
  const writer_t *w = wh->w;
  wh->planner->plan->uses_stage = true;
  if (wh->planner->plan->has_savepoint)
    planner_add_step(wh->planner, sql(w, "RELEASE " STAGE_SAVEPOINT),
                     (step_t){.reply = REPLY_QUIET, .nesting = NESTING_ENDS});
  /* The name of a stage with columns of the source's does not tell their types. */
  if (stage_may_be_kept(wh) && wh->planner->request->earlier_stage_count % REUSES_PER_STAGE != 0 &&
      !wh->copies_source && !returning_source(wh))
    return;
  codes_t names = {};
  sql_add(w, &names, wh->copies_source ? sql(w, "@source") : nullptr);
  VECTOR_EACH (stage, wh->stages)
    sql_add(w, &names, (*stage)->name);
  add_quiet(wh, sql(w, "DROP TABLE %C", sql_list(w, names)), "Leave nothing behind.");
}
