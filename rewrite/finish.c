#include "rewrite/finish.h"

#include "rewrite/catalog/recheck.h"
#include "rewrite/sql/idiom.h"

enum { LONGEST_COMMENTS = 4 * 1024 };

static void print(const planner_t *planner, sql_t *out, code_t code, bool is_for_reader) {
  planner_check_size(planner, code);
  out->pool = planner->pool;
  sql_print(out, planner->w, code,
            &(print_options_t){planner->plan->prefix, .shows_comments = is_for_reader});
}

/* The client binds as many values as the MERGE has parameters, so each must be used and typed. */
static code_t use_parameters(const planner_t *planner) {
  const writer_t *w = planner->w;
  codes_t tests = {};
  for (uint32_t at = 0; at < w->tokens->list.count; at++)
    if (token_kind(w->tokens, at) == TOKEN_PARAMETER &&
        planner->request->purpose == PURPOSE_PREPARE &&
        planner->first_uses[token_parameter(w->tokens, at)] == at &&
        !parameter_is_typed(planner->parameters, at))
      sql_add(w, &tests, sql(w, "CAST(%S AS text) IS NULL", token_text(w->tokens, at)));
  return sql_any(w, tests);
}

void finish_asides(const planner_t *planner, drafts_t asides) {
  sql_t out = {.pool = planner->pool};
  planner->plan->prefix = catalog_prefix(planner->catalog);
  VECTOR_EACH (aside, asides) {
    sql_t text = {};
    print(planner, &text, aside->code, true);
    sql_put(&out, span_of(pool_printf(planner->pool, "%s-- %s\n--   ",
                                      out.text.count > 0 ? "\n--\n" : "", aside->step.summary)));
    VECTOR_EACH (byte, text.text)
      sql_put(&out, *byte == '\n' || *byte == '\r' ? SPAN("\n--   ") : (span_t){byte, 1});
  }
  planner->plan->asides = sql_span(&out);
}

static code_t row_of_explanation(const writer_t *w, size_t number, span_t text) {
  return sql(w, "SELECT %d AS step, CAST(%L AS %s) AS statement", (int)number, text,
             sql_text_type(w));
}

void finish_as_explanation(const planner_t *planner) {
  const writer_t *w = planner->w;
  plan_t *plan = planner->plan;
  plan->prefix = catalog_prefix(planner->catalog);
  codes_t rows = {};
  VECTOR_EACH (draft, *planner->drafts) {
    sql_t text = {};
    print(planner, &text,
          draft->step.summary ? sql_commented(w, draft->step.summary, draft->code) : draft->code,
          true);
    sql_add(w, &rows, row_of_explanation(w, rows.count + 1, sql_span(&text)));
  }
  if (plan->asides.len > 0)
    sql_add(w, &rows, row_of_explanation(w, rows.count + 1, plan->asides));
  plan->needs_transaction = plan->uses_stage = plan->has_savepoint = plan->pauses_jit = false;
  plan->kind = PLAN_ANSWER;
  planner->drafts->count = 0;
  planner_add_step(planner,
                   SELECT(w, .items = sql(w, "statement"),
                          .from = sql(w, "%Q AS steps", sql_combine(w, "UNION ALL", rows)),
                          .where = SQL_ANY(w, sql(w, "step > 0"), use_parameters(planner)),
                          .order_by = sql(w, "step")),
                   (step_t){.reply = REPLY_RELAY, .takes_parameters = true});
}

static code_t prepare(const planner_t *planner, code_t name, code_t body) {
  const outline_t *outline = planner->statement->outline;
  if (outline->wrapper != WRAPPER_PREPARE)
    return sql(planner->w, "PREPARE %C AS\n%C", name, body);
  return sql(planner->w, "PREPARE %C %V\n%C", name, (range_t){2, outline->before.to}, body);
}

/* The client's own PREPARE. */
static void wrap_in_prepare(const planner_t *planner) {
  draft_t *draft = &planner->drafts->items[0];
  planner->plan->executed_reply = draft->step.reply;
  *draft = (draft_t){prepare(planner, sql(planner->w, "%V", range_of(1)), draft->code),
                     {.reply = REPLY_RELAY}};
}

/* EXECUTE's arguments are expressions, so a step can only be given them by another EXECUTE. */
static void pass_arguments(const planner_t *planner) {
  const writer_t *w = planner->w;
  span_t arguments = planner->request->arguments;
  drafts_t bare = *planner->drafts;
  bool has_parameters = arguments.len > 0;
  for (uint32_t at = 0; at < w->tokens->list.count; at++)
    has_parameters |= token_kind(w->tokens, at) == TOKEN_PARAMETER;
  *planner->drafts = (drafts_t){};
  VECTOR_EACH (draft, bare) {
    step_t step = draft->step;
    step.takes_parameters = false;
    if (!draft->step.takes_parameters || !has_parameters) {
      planner_add_step(planner, draft->code, step);
      continue;
    }
    planner_add_step(planner, prepare(planner, sql(w, EXECUTED_STEP), draft->code),
                     (step_t){.reply = REPLY_QUIET});
    planner_add_step(planner, sql(w, "EXECUTE " EXECUTED_STEP " %S\n", arguments), step);
    planner_add_step(planner, sql(w, "DEALLOCATE " EXECUTED_STEP), (step_t){.reply = REPLY_QUIET});
  }
}

/* Tools label their statements with comments, by which people later find them in the server's logs.
 */
static code_t client_comments(const planner_t *planner) {
  const statement_t *statement = planner->request->statement;
  const tokens_t *tokens = planner->w->tokens;
  span_t around[] = {span_slice(tokens->text, statement->start, token_offset(tokens, 0)),
                     span_slice(tokens->text, token_offset(tokens, UINT32_MAX), statement->end)};
  code_t comments = nullptr;
  for (size_t i = 0; i < COUNT_OF(around); i++)
    if (around[i].len <= LONGEST_COMMENTS &&
        (span_contains(around[i], "/*") || span_contains(around[i], "--")))
      comments = sql(planner->w, "%C%S\n", comments, around[i]);
  return comments;
}

/* What is passed on, or answers a question, has none. */
static code_t label(const planner_t *planner, const draft_t *draft) {
  const plan_t *plan = planner->plan;
  const drafts_t *drafts = planner->drafts;
  if (plan->kind != PLAN_POSTGRES && plan->kind != PLAN_WAREHOUSE && plan->kind != PLAN_APPEND_ONLY)
    return nullptr;
  if (plan->is_stand_in)
    return sql_label(planner->w, plan->target, "analysis");
  const char *name = draft->step.name;
  return sql_label(planner->w, plan->target,
                   pool_printf(planner->pool, "step %td of %zu%s%s", draft - drafts->items + 1,
                               drafts->count, name ? ": " : "", name ? name : ""));
}

/* What the session would have had described, a routine has the server analyse before the rest.
 * Redshift has no EXPLAIN in a procedure, and its own MERGE is as lenient. */
static void add_analyses(const planner_t *planner) {
  drafts_t rest = *planner->drafts;
  *planner->drafts = (drafts_t){};
  for (size_t i = 0; i < rest.count; i++) {
    VECTOR_EACH (query, planner->catalog->analyses)
      if (i == planner->plan->lock_count && planner->can->full_plpgsql)
        planner_add_step(
            planner, sql(planner->w, "EXPLAIN %C", *query),
            (step_t){.reply = REPLY_QUIET,
                     .takes_parameters = true,
                     .summary = "Fail on a name or a call that MERGE would not take."});
    VECTOR_PUSH(planner->pool, *planner->drafts, rest.items[i]);
  }
}

void finish_plan(const planner_t *planner) {
  const plan_request_t *request = planner->request;
  plan_t *plan = planner->plan;
  bool is_shown = request->purpose == PURPOSE_SHOW || request->purpose == PURPOSE_ROUTINE;
  add_analyses(planner);
  if (request->is_executed)
    pass_arguments(planner);
  else if (request->purpose != PURPOSE_RUN && planner->parameters->outline &&
           planner->drafts->count == 1)
    wrap_in_prepare(planner);

  code_t comments = is_shown ? nullptr : client_comments(planner);
  plan->prefix = catalog_prefix(planner->catalog);
  if (is_shown && plan->kind != PLAN_AS_IS)
    print(planner, &plan->outdated, catalog_is_outdated(planner->catalog), true);
  VECTOR_EACH (draft, *planner->drafts) {
    step_t step = draft->step;
    print(planner, &step.sql,
          sql(planner->w, "%C%C%C", is_shown ? nullptr : label(planner, draft),
              step.reply == REPLY_QUIET ? nullptr : comments, draft->code),
          is_shown);
    if (request->is_executed)
      step.sql.origins.count = 0; /* They point into a text that the client is not looking at. */
    VECTOR_PUSH(planner->pool, plan->steps, step);
  }
}
