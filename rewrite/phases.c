#include "rewrite/phases.h"

#include "rewrite/batch/batch.h"
#include "rewrite/catalog/function.h"
#include "rewrite/catalog/read_table.h"
#include "rewrite/finish.h"
#include "rewrite/native.h"
#include "rewrite/plans/postgres/postgres.h"
#include "rewrite/plans/warehouse/append_only.h"
#include "rewrite/plans/warehouse/warehouse.h"
#include "rewrite/restate.h"
#include "rewrite/upsert/upsert.h"
#include "rewrite/version.h"

/* One attempt at a plan: all that its planners share. */
typedef struct {
  planner_t shared;
  const plan_request_t *as_given;
  plan_request_t request;
  capabilities_t can;
  writer_t writer;
  parameter_types_t parameters;
  catalog_t catalog;
  drafts_t drafts;
  restatement_t restatement;
} rewriter_t;

/* Forks pass for PostgreSQL until version() is read. That question can share a round trip with the
 * others, unless the server is so old that only the banner can make sense of it. Returns false if
 * planning must wait for it. */
static bool learn_dialect(rewriter_t *rewriter) {
  const plan_request_t *request = rewriter->shared.request;
  profile_t server = *request->server;
  fact_t banner = {"version", .freshness = FACTS_REMEMBERED};
  cells_t cells = {};
  if (request->answers && dialect_needs_banner(&server) &&
      !catalog_recall(&rewriter->catalog, banner, &cells))
    catalog_ask(&rewriter->catalog, banner, ASK_ROWS, sql(&rewriter->writer, "SELECT ~version()"),
                true);
  if (cells.count > 0)
    profile_learn_banner(&server, cells.items[0]);
  rewriter->can = dialect_capabilities(&server, request->options->dialect);
  if (catalog_is_waiting(&rewriter->catalog) && !rewriter->can.writable_with)
    return false;
  if (rewriter->can.plans == PLANS_NOTHING)
    planner_refuse(&rewriter->shared,
                   dialect_needs_banner(&server)
                       ? "The oldest PostgreSQL that mergeproxy serves is 9.5."
                       : "It has no MERGE, and neither of mergeproxy's plans is exact on it.",
                   "MERGE is not supported on %s",
                   dialect_needs_banner(&server) ? "this server" : rewriter->can.server_name);
  return true;
}

static bool has_quoted_capital(const tokens_t *tokens) {
  for (uint32_t at = 0; at < tokens->list.count; at++) {
    span_t text = token_text(tokens, at);
    for (size_t i = 0; text.base[0] == '"' && i < text.len; i++)
      if (ascii_lower(text.base[i]) != text.base[i])
        return true;
  }
  return false;
}

/* Redshift folds quoted names unless enable_case_sensitive_identifier is on, and does not say
 * which. Returns NULL if the answer has yet to come. */
static const outline_t *read_with_true_case(rewriter_t *rewriter) {
  const planner_t *shared = &rewriter->shared;
  const statement_t *statement = shared->request->statement;
  if (!statement->tokens->rules.folds_quoted_names || !shared->request->answers ||
      !has_quoted_capital(statement->tokens))
    return statement->outline;
  fact_t folding = {"case", .freshness = FACTS_REMEMBERED};
  cells_t names;
  if (!catalog_recall(&rewriter->catalog, folding, &names)) {
    catalog_ask(&rewriter->catalog, folding, ASK_COLUMNS, sql(shared->w, "SELECT 1 AS \"A\""),
                true);
    return nullptr;
  }
  if (names.count == 0 || !span_is(names.items[0], "A"))
    return statement->outline;
  tokens_t *tokens = POOL_NEW(shared->pool, tokens_t, 1);
  *tokens = *statement->tokens;
  tokens->rules.folds_quoted_names = false;
  rewriter->writer.tokens = tokens;
  return outline_parse(tokens, &shared->plan->attempt);
}

/* A literal counts too, since an error may quote it. */
static void avoid_prefixes_in_text(catalog_t *catalog, const writer_t *w) {
  for (uint32_t at = 0; at < w->tokens->list.count; at++) {
    span_t text = token_text(w->tokens, at);
    if (token_is_name(w->tokens, at) && (span_contains(text, "__") || span_contains(text, "&\"")))
      catalog_avoid_prefix_of(catalog, token_name(w->tokens, w->pool, at));
    for (size_t i = 1; i < text.len; i++)
      if (text.base[i] == 'm')
        catalog_avoid_prefix_of(catalog, span_after(text, i));
  }
}

/* No generated name may be a variable's. */
static const routine_variables_t *read_variables(const planner_t *planner) {
  if (planner->request->variables.count == 0)
    return nullptr;
  routine_variables_t *variables = POOL_NEW(planner->pool, routine_variables_t, 1);
  variables->are_settled = planner->request->settles_variables;
  VECTOR_EACH (written, planner->request->variables) {
    token_t token = {.end = (uint32_t)written->len, .kind = TOKEN_NAME};
    tokens_t alone = {*written, planner->w->tokens->rules, {&token, 1, 1}};
    span_t name = token_name(&alone, planner->pool, 0);
    catalog_avoid_prefix_of(planner->catalog, name);
    map_add(&variables->by_name, planner->pool, name, nullptr);
  }
  return variables;
}

static const uint32_t *find_first_uses(const writer_t *w) {
  const tokens_t *tokens = w->tokens;
  size_t highest = 0;
  for (uint32_t at = 0; at < tokens->list.count; at++)
    if (token_kind(tokens, at) == TOKEN_PARAMETER && token_parameter(tokens, at) > highest)
      highest = token_parameter(tokens, at);
  uint32_t *first_uses = POOL_NEW(w->pool, uint32_t, highest + 1);
  for (uint32_t at = (uint32_t)tokens->list.count; at-- > 0;)
    if (token_kind(tokens, at) == TOKEN_PARAMETER)
      first_uses[token_parameter(tokens, at)] = at;
  return first_uses;
}

/* Which schema a bare name leads to can change with any statement. A setting may depend on it, and
 * so does the name of a target that WITH would hide. */
static bool needs_schema(const planner_t *planner) {
  const rewrite_options_t *options = planner->request->options;
  const table_name_t *target = &planner->merge->target;
  for (size_t i = 0; target->schema.len == 0 && i < options->table_count; i++)
    if (options->tables[i].schema && span_is(target->name, options->tables[i].name))
      return true;
  return planner->merge->is_target_hidden;
}

static bool wants_skip(const planner_t *planner) {
  unchanged_hint_t hint = planner->request->statement->hints.unchanged;
  if (hint != HINT_ABSENT)
    return hint == HINT_SKIP;
  const table_options_t *own = planner_table_options(planner, planner->target);
  return (own ? own->unchanged : planner->request->options->unchanged) == UNCHANGED_SKIP;
}

/* Leaves planner->target NULL if the answer has yet to come. */
static void read_target(planner_t *planner) {
  const plan_request_t *request = planner->request;
  const merge_t *merge = planner->merge;
  bool is_one_statement = planner->can->plans == PLANS_ONE_STATEMENT;
  planner->catalog->waits_for_tables = request->is_last_try && is_one_statement;
  planner->target = catalog_table(planner->catalog, merge->target,
                                  needs_schema(planner) ? FACTS_CURRENT : FACTS_REMEMBERED);
  /* The plan is sure to ask this, and here it shares a round trip. */
  if (is_one_statement && !planner->can->merge)
    catalog_read_functions(planner->catalog, merge->calls, FACTS_REMEMBERED);
  planner->plan->target = merge->target.sql_name;
  planner->plan->has_assumed = !request->answers;
  planner->skips_unchanged =
      planner->target && merge_count(merge, ALL_UPDATES) > 0 && wants_skip(planner);
}

static bool goes_as_it_is(const planner_t *planners, size_t count) {
  rewrite_mode_t mode = planners->request->options->mode;
  if (planners->plan->is_upsert)
    return false;
  if (mode == REWRITE_NEVER || native_is_only_hope(planners))
    return true;
  if (mode == REWRITE_ALWAYS)
    return false;
  for (size_t i = 0; i < count; i++)
    if (planners[i].skips_unchanged || append_only_is_view(planners[i].target) ||
        !native_runs(&planners[i]))
      return false;
  return true;
}

static void pass_on(const planner_t *planner) {
  const outline_t *outline = planner->statement->outline;
  range_t all = {outline->wrapper == WRAPPER_PREPARE ? outline->before.to : 0,
                 (uint32_t)planner->w->tokens->list.count};
  planner_add_step(planner, sql(planner->w, "%V", all),
                   (step_t){.reply = REPLY_RELAY, .takes_parameters = true});
}

static void choose_plan(planner_t *planners, size_t count) {
  bool is_as_is = goes_as_it_is(planners, count);
  if (planner_is_waiting(planners))
    return;
  if (is_as_is) {
    pass_on(planners);
    return;
  }
  statement_check_nesting(&planners->plan->attempt, planners->w, planners->statement);
  bool is_append_only = false;
  for (size_t i = 0; i < count; i++) {
    planner_write_target(&planners[i]);
    is_append_only |= append_only_is_view(planners[i].target);
  }
  if (planners->can->plans == PLANS_ONE_STATEMENT && !is_append_only)
    postgres_plan(planners, count);
  else
    warehouse_plan(&planners[count - 1], is_append_only);
}

/* From here on the statement is the MERGE. Returns its outline, or NULL if facts are missing. */
static const outline_t *restate_upsert(rewriter_t *rewriter, const outline_t *outline) {
  planner_t *shared = &rewriter->shared;
  shared->plan->is_upsert = true;
  rewriter->writer.variables = read_variables(shared);
  avoid_prefixes_in_text(&rewriter->catalog, shared->w);
  shared->first_uses = find_first_uses(shared->w);
  code_t merge = upsert_as_merge(shared, outline, &rewriter->request.upsert_keys);
  if (!merge)
    return nullptr;
  /* Names from the catalog are never folded. */
  lexical_rules_t rules = shared->w->tokens->rules;
  rules.folds_quoted_names &= has_quoted_capital(shared->w->tokens);
  restatement_make(&rewriter->restatement, shared, outline, merge, rules);
  const statement_t *restated = &rewriter->restatement.statement;
  rewriter->request.statement = restated;
  rewriter->writer.tokens = rewriter->parameters.tokens = restated->tokens;
  rewriter->parameters.outline = rewriter->parameters.outline ? restated->outline : nullptr;
  return restated->outline;
}

static void plan_merges(rewriter_t *rewriter) {
  planner_t *shared = &rewriter->shared;
  const outline_t *outline = learn_dialect(rewriter) ? read_with_true_case(rewriter) : nullptr;
  if (outline && outline->upsert)
    outline = restate_upsert(rewriter, outline);
  if (!outline)
    return;
  avoid_prefixes_in_text(&rewriter->catalog, shared->w);
  rewriter->writer.variables = read_variables(shared);
  shared->first_uses = find_first_uses(shared->w);
  shared->statement = bind_statement(&shared->plan->attempt, shared->w, outline);

  size_t count = shared->statement->merges.count;
  planner_t *planners = POOL_NEW(shared->pool, planner_t, count);
  for (size_t i = 0; i < count; i++) {
    planners[i] = *shared;
    planners[i].merge = shared->statement->merges.items[i];
    planner_start_writing(&planners[i], shared->w, (int)i);
    read_target(&planners[i]);
  }
  if (planner_is_waiting(shared))
    return;
  if (shared->request->purpose == PURPOSE_GROUP)
    batch_plan(&planners[count - 1]);
  else
    choose_plan(planners, count);
  if (shared->plan->is_upsert && shared->request->purpose != PURPOSE_GROUP)
    upsert_add_test_for_policies(&planners[count - 1]);
}

static void start(rewriter_t *rewriter, plan_t *plan, const plan_request_t *request) {
  const statement_t *statement = request->statement;
  bool is_prepare = statement->outline && statement->outline->wrapper == WRAPPER_PREPARE;
  *rewriter = (rewriter_t){
      .shared = {plan, &rewriter->drafts, &plan->attempt.pool, &rewriter->request, &rewriter->can,
                 &rewriter->catalog, &rewriter->parameters, .w = &rewriter->writer},
      .as_given = request,
      .request = *request,
      .can = dialect_capabilities(request->server, request->options->dialect),
      .writer = {&plan->attempt.pool, statement->tokens, .can = &rewriter->can},
      .parameters = {statement->tokens, is_prepare ? statement->outline : nullptr,
                     request->parameter_types,
                     .are_all_typed = request->purpose == PURPOSE_ROUTINE},
      .catalog = {&plan->attempt, &rewriter->writer, &rewriter->parameters,
                  .cache = request->answers, .is_for_routine = request->purpose == PURPOSE_ROUTINE,
                  .gains = request->gains},
  };
}

static draft_t aside_for(const writer_t *w, const question_t *question) {
  const char *summary = question->kind == ASK_COLUMNS
                            ? "Described beforehand but not run, for its columns and errors:"
                        : question->is_lasting
                            ? "Read beforehand, and remembered by the connection:"
                            : "Read before each run:";
  return (draft_t){sql(w, "%S", sql_span(&question->sql)), {.summary = summary}};
}

static void add_aside(const planner_t *planner, drafts_t *asides, code_t code,
                      const char *summary) {
  if (code)
    VECTOR_PUSH(planner->pool, *asides, (draft_t){code, {.summary = summary}});
}

/* What the session sends around a plan of several steps. */
static void list_chores(const planner_t *planner, drafts_t *asides) {
  const writer_t *w = planner->w;
  if (planner->plan->kind != PLAN_WAREHOUSE && planner->plan->kind != PLAN_APPEND_ONLY)
    return;
  add_aside(
      planner, asides, sql(w, READ_TIMEOUT_SQL),
      "Read before each run. If it is set, set_config gives each step the time that is left:");
  if (planner->plan->has_savepoint)
    add_aside(planner, asides, sql(w, "ROLLBACK TO " STAGE_SAVEPOINT ";\nRELEASE " STAGE_SAVEPOINT),
              "After a failure in the client's transaction, which is then made to fail again:");
}

/* Plans the statement again as for a run on a new connection, and is given each answer only once it
 * has asked. One that is not at hand becomes a question of `shown`. */
static drafts_t list_asides(const rewriter_t *shown) {
  const planner_t *planner = &shown->shared;
  plan_t *plan = planner->plan;
  const plan_t as_shown = *plan;
  plan_request_t request = *shown->as_given;
  request.purpose = PURPOSE_RUN;
  request.wants_asides = true;
  drafts_t asides = {};
  map_t revealed = {};
  rewriter_t run;
  do {
    *plan = (plan_t){.attempt = plan->attempt};
    start(&run, plan, &request);
    run.catalog.revealed = &revealed;
    run.catalog.distrusts_memory = shown->catalog.distrusts_memory;
    plan_merges(&run);
    restatement_finish(&run.restatement, &run.shared);
    VECTOR_EACH (question, run.catalog.questions) {
      map_put(&revealed, planner->pool, question->key, question);
      if (question->kind == ASK_LOCK)
        continue;
      question->sql.origins.count = 0;
      VECTOR_PUSH(planner->pool, asides, aside_for(planner->w, question));
      if (!cache_find(request.answers, question->key, planner->pool, &(cells_t){}))
        VECTOR_PUSH(planner->pool, planner->catalog->questions, *question);
    }
  } while (catalog_is_waiting(&run.catalog) && !planner_is_waiting(planner));
  if (plan->counts_on_retry && run.drafts.count > 0)
    add_aside(planner, &asides, run.drafts.items[0].code,
              "Tried first in autocommit. The full plan is sent only if this fails:");
  if (plan->keep_test.len > 0)
    add_aside(planner, &asides, sql(planner->w, "%S", plan->keep_test),
              "Asked if the client keeps sending it. Given a row, the plan is kept prepared:");
  attempt_t attempt = plan->attempt;
  *plan = as_shown;
  plan->attempt = attempt;
  list_chores(planner, &asides);
  return asides;
}

static void plan_statement(void *context) {
  rewriter_t *rewriter = context;
  const planner_t *shared = &rewriter->shared;
  const statement_t *statement = shared->request->statement;
  purpose_t purpose = shared->request->purpose;
  bool explains = statement->hints.explain && purpose != PURPOSE_SHOW && purpose != PURPOSE_ROUTINE;
  rewriter->request.purpose = explains ? PURPOSE_SHOW : purpose;
  if (statement->kind == STATEMENT_VERSION)
    version_plan(shared);
  else
    plan_merges(rewriter);
  rewriter->request.purpose = purpose;
  if ((explains || shared->request->wants_asides) && shared->request->answers &&
      !planner_is_waiting(shared) && rewriter->restatement.held_back.count == 0)
    finish_asides(shared, list_asides(rewriter));
  if (explains && !planner_is_waiting(shared))
    finish_as_explanation(shared);
  if (!planner_is_waiting(shared))
    finish_plan(shared);
  restatement_finish(&rewriter->restatement, shared);
}

static bool try_to_plan(plan_t *plan, const plan_request_t *request, bool distrusts_memory) {
  rewriter_t rewriter;
  start(&rewriter, plan, request);
  const catalog_t *catalog = &rewriter.catalog;
  rewriter.catalog.distrusts_memory = distrusts_memory;
  bool is_planned = attempt_run(&plan->attempt, plan_statement, &rewriter);
  plan->uses_memory = catalog->uses_memory;
  plan->is_reusable = !catalog->uses_current;
  plan->needs_server = catalog->needs_server;
  if (is_planned)
    plan->questions = catalog->questions;
  else
    plan->steps.count = 0;
  if (!is_planned && rewriter.restatement.statement.tokens)
    restatement_trace_error(&rewriter.restatement, &plan->attempt.error);
  if (!is_planned && plan->is_upsert)
    upsert_reword_refusal(&plan->attempt);
  return is_planned;
}

bool phases_run(plan_t *plan, const plan_request_t *request) {
  if (try_to_plan(plan, request, request->purpose == PURPOSE_ROUTINE))
    return true;
  /* A refusal must not rest on what may no longer be so. */
  span_t sqlstate = span_of(plan->attempt.error.sqlstate);
  if (!plan->uses_memory || !(span_starts_with(sqlstate, "0A") || span_starts_with(sqlstate, "42")))
    return false;
  plan_free(plan);
  bool is_planned = try_to_plan(plan, request, true);
  plan->uses_memory = true;
  return is_planned;
}
