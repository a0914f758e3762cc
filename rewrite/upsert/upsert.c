/* The order of things: gather facts, refuse, decide what the source holds, and write the MERGE. */
#include "rewrite/upsert/upsert.h"

#include "rewrite/catalog/read_table.h"
#include "rewrite/plans/respell.h"
#include "rewrite/upsert/shape.h"

/* Returns false if some have yet to come. */
static bool read_facts(upsert_t *upsert, freshness_t freshness) {
  catalog_t *catalog = upsert->planner->catalog;
  table_name_t name = table_name_at(upsert->w, upsert->syntax->target_name);
  upsert->table = catalog_table(catalog, name, freshness);
  /* The other questions need only its name, and so can share the round trip. */
  const table_t *table = upsert->table ? upsert->table : &(table_t){name, .kind = TABLE_PLAIN};
  upsert->columns = catalog_columns(catalog, table, freshness, false);
  upsert->constraints = catalog_constraints(catalog, table, freshness);
  upsert->has_heirs = upsert->table && catalog_has_heirs(catalog, table, freshness);
  return !catalog_is_waiting(catalog);
}

/* A cast takes more than an assignment does, so the server is shown the INSERT too. It takes a weak
 * lock for that, from which two clients could not both go on to the MERGE's. */
static void describe_insert(const upsert_t *upsert) {
  const writer_t *w = upsert->w;
  const upsert_syntax_t *syntax = upsert->syntax;
  code_t rows = syntax->query.tree ? query_as_written(upsert) : sql(w, "%V", syntax->proposed);
  insert_t insert = {upsert_with_list(upsert), sql(w, "%V", syntax->target_name),
                     sql_splice(w, syntax->column_list, (edits_t){}), .rows = rows};
  /* Redshift takes WITH only in the query. */
  if (syntax->query.tree && !syntax->query_has_with) {
    insert.rows = sql_lines(w, CODES(insert.with, rows));
    insert.with = nullptr;
  }
  if (!insert.with || w->can->full_catalog)
    catalog_query(upsert->planner->catalog, ASK_COLUMNS, FACTS_CURRENT, sql_insert(w, insert),
                  nullptr);
}

static bool has_untyped_parameter(const planner_t *planner) {
  const tokens_t *tokens = planner->w->tokens;
  for (uint32_t at = 0; at < tokens->list.count; at++)
    if (token_kind(tokens, at) == TOKEN_PARAMETER && !parameter_is_typed(planner->parameters, at))
      return true;
  return false;
}

[[noreturn]] static void refuse_row_security(const upsert_t *upsert) {
  planner_refuse(upsert->planner, "A policy could hide the row that conflicts.",
                 "ON CONFLICT cannot write to \"%.*s\", which has row-level security",
                 SPAN_ARGS(upsert->table->name));
}

static key_names_t name_declared_keys(const upsert_t *upsert) {
  key_names_t keys = {};
  if (upsert->w->can->full_catalog)
    return keys;
  VECTOR_EACH (arbiter, upsert->arbiters) {
    cells_t names = {};
    VECTOR_EACH (part, arbiter->parts)
      VECTOR_PUSH(upsert->w->pool, names, pool_copy(upsert->w->pool, part->lone_column->name));
    VECTOR_PUSH(upsert->w->pool, keys, names);
  }
  return keys;
}

/* Remembered facts only make a first draft. A statement that is prepared is planned again to be
 * run, but its parameters keep the types that they get now. */
static void confirm_facts(const upsert_t *upsert) {
  const plan_request_t *request = upsert->planner->request;
  upsert_t again = *upsert;
  if (request->purpose == PURPOSE_PREPARE) {
    if (!request->is_for_one_use && has_untyped_parameter(upsert->planner))
      catalog_columns(upsert->planner->catalog, upsert->table, FACTS_CURRENT, false);
    return;
  }
  if (request->purpose != PURPOSE_ROUTINE)
    read_facts(&again, FACTS_CURRENT);
  /* An execution that ran alone has passed the rest. */
  if (request->purpose == PURPOSE_GROUP)
    return;
  describe_insert(upsert);
  query_read_outputs(&again, FACTS_CURRENT);
  order_read(&again, FACTS_CURRENT);
  policies_may_hide(upsert->planner, upsert->table, request->upsert_keys); /* in this round trip */
  if (upsert->arbiters.count > 0 && !table_is_temporary(upsert->table) &&
      catalog_policy_hides_rows(upsert->planner->catalog, upsert->table->named))
    refuse_row_security(upsert);
}

static void check_table(const upsert_t *upsert) {
  const planner_t *planner = upsert->planner;
  const table_t *table = upsert->table;
  if (table->kind == TABLE_MISSING)
    planner_fail(planner, UNDEFINED_TABLE, offset_of_range(upsert, upsert->syntax->target_name),
                 nullptr, "relation \"%.*s%s%.*s\" does not exist", SPAN_ARGS(table->named.schema),
                 table->named.schema.len > 0 ? "." : "", SPAN_ARGS(table->name));
  if (table->kind != TABLE_PLAIN)
    planner_refuse(planner, "It needs a table that has keys. Use MERGE, whose ON names the key.",
                   "ON CONFLICT cannot write to \"%.*s\" on this server", SPAN_ARGS(table->name));
}

static void refuse_what_cannot_be_exact(const upsert_t *upsert) {
  const planner_t *planner = upsert->planner;
  const table_t *table = upsert->table;
  if (upsert->constraints->has_trigger_before_insert ||
      (upsert->constraints->has_trigger_before_update && upsert_updates(upsert) &&
       !upsert->is_one_row))
    planner_refuse(
        planner, "The trigger could change a row's key. Use MERGE.",
        "ON CONFLICT cannot write to \"%.*s\", which has a BEFORE trigger, on this server",
        SPAN_ARGS(table->name));
  if (upsert->arbiters.count == 0)
    return;
  if (table_has(table, HAS_ROW_SECURITY))
    refuse_row_security(upsert);
  if (!upsert_updates(upsert) && !planner->catalog->is_for_routine &&
      !table_has(table, MAY_DELETE) &&
      !(upsert->w->can->lock_modes && table_has(table, MAY_UPDATE)))
    planner_refuse(planner, "To keep other writers out, it needs the DELETE right on the table.",
                   "ON CONFLICT cannot lock \"%.*s\"", SPAN_ARGS(table->name));
}

/* Even a row that conflicts uses up a value of each sequence, and must pass each constraint. */
static void need_defaults(upsert_t *upsert) {
  VECTOR_EACH (text, upsert->constraints->checks) {
    formula_t check = formula_read(upsert, *text);
    formula_need_columns(upsert, &check);
    VECTOR_PUSH(upsert->w->pool, upsert->checks, check);
  }
  VECTOR_EACH (column, upsert->columns->list) {
    bool has_effect = upsert->w->can->full_catalog && span_contains(column->default_sql, "(");
    bool is_missing = column->is_not_null && column->default_sql.len == 0 && !column->is_identity;
    if (has_effect || is_missing || column->is_domain)
      upsert_need_column(upsert, column);
  }
}

/* Under DO UPDATE, only the last row of a key may be acted on: the next would meet its work. */
static code_t clause_condition(const upsert_t *upsert, code_t condition) {
  const writer_t *w = upsert->w;
  if (!excluded_is_ranked(upsert))
    return condition ? sql(w, " AND %C", condition) : nullptr;
  if (!upsert_updates(upsert) && !upsert->loses_order)
    return sql(w, " AND %u.@rank = 1");
  raised_t error = upsert_updates(upsert) ? RAISED_PROPOSED_TWICE : RAISED_ORDER_LOST;
  code_t acts =
      sql(w, "CASE WHEN %u.@rank = 1 THEN '1'\n  ELSE %C END", upsert_raising_text(w, error));
  return sql(w, " AND CAST(%C AS integer) = 1", condition ? sql_only_if(w, condition, acts) : acts);
}

static code_t insert_clause(const upsert_t *upsert) {
  const writer_t *w = upsert->w;
  codes_t names = {};
  VECTOR_EACH (column, upsert->proposed)
    sql_add(w, &names, sql(w, "%I", (*column)->name));
  code_t values = excluded_columns(upsert, w->source_name);
  return sql(w, "WHEN NOT MATCHED%C THEN INSERT %C", clause_condition(upsert, nullptr),
             names.count > 0 ? sql(w, "(%C) VALUES (%C)", sql_list(w, names), values)
                             : sql(w, "DEFAULT VALUES"));
}

static code_t write_merge(const upsert_t *upsert, action_text_t action) {
  const writer_t *w = upsert->w;
  code_t on = upsert->arbiters.count == 0
                  ? sql(w, "1 = 0")
                  : SQL_ALL(w, arbiter_matches(upsert, upsert->arbiters.items, w->target_name),
                            excluded_is_sound(upsert));
  code_t update = action.set ? sql(w, "WHEN MATCHED%C THEN %C",
                                   clause_condition(upsert, action.condition), action.set)
                             : nullptr;
  code_t target =
      upsert_target_item(upsert, sql_splice(w, upsert->syntax->target_alias, (edits_t){}));
  return sql_lines(w, CODES(sql(w, "MERGE INTO %C", target),
                            sql(w, "USING %Q AS %u", excluded_query(upsert)), sql(w, "ON %C", on),
                            update, insert_clause(upsert), action.returning));
}

static const writer_t *start_writing(const writer_t *base, const upsert_syntax_t *syntax) {
  writer_t *w = POOL_NEW(base->pool, writer_t, 1);
  *w = *base;
  range_t name = range_is_empty(syntax->target_alias) ? range_of(syntax->target_name.to - 1)
                                                      : syntax->target_alias;
  w->target_name = sql(w, "%S", range_text(w->tokens, name));
  w->source_name = sql(w, "excluded");
  return w;
}

code_t upsert_as_merge(const planner_t *planner, const outline_t *outline,
                       key_names_t *upsert_keys) {
  const upsert_syntax_t *syntax = outline->upsert;
  upsert_t upsert = {planner, start_writing(planner->w, syntax), syntax, outline,
                     .action = syntax->action.whens.items};
  if (!read_facts(&upsert, FACTS_REMEMBERED))
    return nullptr;
  check_table(&upsert);
  bool has_order = order_read(&upsert, FACTS_REMEMBERED);
  if (!query_read_outputs(&upsert, FACTS_REMEMBERED) || !has_order)
    return nullptr;
  upsert.proposals = POOL_NEW(planner->pool, proposal_t, upsert.columns->list.count);
  given_study(&upsert);
  arbiters_choose(&upsert);
  action_text_t action = action_restate(&upsert);
  refuse_what_cannot_be_exact(&upsert);
  need_defaults(&upsert);
  VECTOR_EACH (column, upsert.columns->list)
    if (proposal_for(&upsert, column)->is_in_source)
      VECTOR_PUSH(planner->pool, upsert.proposed, column);
  code_t merge = write_merge(&upsert, action);
  *upsert_keys = name_declared_keys(&upsert);
  confirm_facts(&upsert);
  return merge;
}

/* The word is left alone between double quotes, where it is the user's. */
static const char *reword(pool_t *pool, const char *text) {
  static const char word[] = "MERGE";
  sql_t reworded = {.pool = pool};
  bool is_quoted = false;
  for (const char *at = text; *at; at++) {
    bool is_word = !is_quoted && span_starts_with(span_of(at), word);
    is_quoted ^= *at == '"';
    sql_put(&reworded, is_word ? SPAN("ON CONFLICT") : (span_t){at, 1});
    at += is_word ? strlen(word) - 1 : 0;
  }
  return pool_copy(pool, sql_span(&reworded)).base;
}

typedef struct {
  attempt_t *attempt;
  sql_error_t error;
} refusal_t;

static void raise_reworded(void *context) {
  refusal_t *refusal = context;
  pool_t *pool = &refusal->attempt->pool;
  refusal->error.message = reword(pool, refusal->error.message);
  refusal->error.hint = refusal->error.hint ? reword(pool, refusal->error.hint) : nullptr;
  attempt_raise(refusal->attempt, refusal->error);
}

void upsert_reword_refusal(attempt_t *attempt) {
  attempt_run(attempt, raise_reworded, &(refusal_t){attempt, attempt->error});
}
