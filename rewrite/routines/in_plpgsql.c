/* A MERGE in PL/pgSQL becomes a block that does what the session does for a statement: it runs the
 * steps, raises the right errors, and leaves FOUND and ROW_COUNT as MERGE would.
 *
 * The client's expressions stay in static SQL, so the server binds their variables as it would in
 * the MERGE. The other steps are run by EXECUTE, where no column can be taken for a variable. */
#include <stdarg.h>

#include "parser/words.h"
#include "rewrite/plans/postgres/jit.h"
#include "rewrite/routines/replace.h"

/* The variables that a block may need. */
enum { COUNT, ROWS, OTHER, ROW, CURSOR, FOUND, DONE, VARIABLE_COUNT };

static const struct {
  const char *name, *declaration;
} variables[VARIABLE_COUNT] = {
    [COUNT] = {"row_total", "bigint := 0"},   [ROWS] = {"step_total", "bigint"},
    [OTHER] = {"verb_total", "bigint"},       [ROW] = {"last_row", "record"},
    [CURSOR] = {"counter", "refcursor"},      [FOUND] = {"was_found", "boolean := FOUND"},
    [DONE] = {"is_done", "boolean := false"},
};

typedef struct {
  const replacing_t *replacing;
  const site_t *site;
  pool_t *pool;
  sql_t out;
  int depth;
  bool uses[VARIABLE_COUNT];
  const plan_t *plan;  /* the one that is being put */
  const step_t *giver; /* its step whose rows or tag the routine takes; NULL if it only counts */
  bool needs_count;
} block_t;

static const char *variable(block_t *block, int which) {
  block->uses[which] = true;
  return pool_printf(block->pool, "%.*s%s", SPAN_ARGS(block->replacing->prefix),
                     variables[which].name);
}

/* Puts whole lines at the block's depth. A line break inside a string stays as it is. */
static void put_lines(block_t *block, const char *text) {
  const char *margin = pool_printf(block->pool, "%*s", 2 * block->depth, "");
  span_t rest = span_of(text);
  sql_put(&block->out, span_of(margin));
  for (lexeme_t lexeme = skim_next(block->replacing->rules, rest, 0); lexeme.kind != LEXEME_END;
       lexeme = skim_next(block->replacing->rules, rest, lexeme.end)) {
    span_t word = span_slice(rest, lexeme.start, lexeme.end);
    sql_put(&block->out, word);
    if (lexeme.kind == LEXEME_SPACE && span_contains(word, "\n"))
      sql_put(&block->out, span_of(margin));
  }
  sql_put(&block->out, SPAN("\n"));
}

#define put(block, ...) put_lines((block), pool_printf((block)->pool, __VA_ARGS__))

static const char *string(const block_t *block, span_t text) {
  sql_t sql = {.pool = block->pool};
  if (!block->replacing->is_for_redshift && (span_contains(text, "'") || span_contains(text, "\\")))
    sql_put_dollar_quoted(&sql, SPAN("$sql$"), text);
  else
    sql_put_string(&sql, block->replacing->rules, text);
  return pool_copy(block->pool, sql_span(&sql)).base;
}

static const char *raise_statement(const block_t *block, sql_error_t error) {
  const char *hint = error.hint ? error.hint : "";
  if (block->replacing->is_for_redshift)
    return pool_printf(
        block->pool, "RAISE EXCEPTION %s;",
        string(block, span_of(pool_printf(block->pool, "%s. %s", error.message, hint))));
  return pool_printf(block->pool, "RAISE USING ERRCODE = '%s',\n    MESSAGE = %s%s%s;",
                     error.sqlstate, string(block, span_of(error.message)),
                     error.hint ? ",\n    HINT = " : "",
                     error.hint ? string(block, span_of(hint)) : "");
}

static void put_raise_if(block_t *block, const char *test, sql_error_t error) {
  put(block, "IF %s THEN\n  %s\nEND IF;", test, raise_statement(block, error));
}

/* A bit for each raised that the step may give by a cast. */
static unsigned errors_of(const block_t *block, const step_t *step) {
  const lexical_rules_t *rules = block->replacing->rules;
  span_t sql = sql_span(&step->sql);
  unsigned errors = 0;
  for (lexeme_t code = skim_next_code(rules, sql, 0); code.kind != LEXEME_END;
       code = skim_next_code(rules, sql, code.end))
    errors |= 1U << replace_raised_in(span_slice(sql, code.start, code.end));
  return errors & ~(1U << RAISED_NONE);
}

/* A handler costs a subtransaction. So a step has none for outdated facts alone, which the block
 * has tested for already: only a change in between can set that raised off. Redshift would commit
 * or roll back the caller's work on its way into a handler. */
static bool needs_handler(const block_t *block, const step_t *step) {
  unsigned tested = block->plan->outdated.text.count > 0 ? 1U << RAISED_STALE_FACTS : 0;
  return !block->replacing->is_for_redshift && block->plan->kind != PLAN_ROUTINE &&
         !block->plan->counts_on_retry && (step->guards || (errors_of(block, step) & ~tested));
}

static void open_step(block_t *block, const step_t *step) {
  if (step->summary)
    put(block, "-- %s", step->summary);
  if (needs_handler(block, step)) {
    put(block, "BEGIN");
    block->depth++;
  }
}

static void close_step(block_t *block, const step_t *step) {
  if (!needs_handler(block, step))
    return;
  const replacing_t *replacing = block->replacing;
  block->depth--;
  put(block, "EXCEPTION");
  if (step->guards)
    put(block, "WHEN division_by_zero THEN\n  %s",
        raise_statement(block, replace_error(replacing, step->guards)));
  put(block, "WHEN invalid_text_representation THEN");
  block->depth++;
  unsigned errors = errors_of(block, step);
  if (step->guards)
    errors |= 1U << RAISED_ROWS_ALIKE;
  for (raised_t raised = RAISED_NONE; raised < RAISED_COUNT; raised++) {
    if (!(errors >> raised & 1))
      continue;
    const char *mark = pool_printf(block->pool, RAISED_MARK "%s", raised_error(raised)->message);
    put_raise_if(block,
                 pool_printf(block->pool, "pg_catalog.strpos(SQLERRM, %s) > 0",
                             string(block, span_of(mark))),
                 replace_error(replacing, raised));
  }
  put(block, "RAISE;");
  block->depth--;
  put(block, "END;");
}

static bool is_static(const block_t *block, const step_t *step) {
  return step->takes_parameters && !block->site->is_executed;
}

/* The step as it stands after IN or RETURN QUERY. `into` goes where EXECUTE takes it. */
static const char *query_of(const block_t *block, const step_t *step, const char *into) {
  span_t sql = sql_span(&step->sql);
  span_t arguments = step->takes_parameters ? block->site->arguments : (span_t){};
  if (is_static(block, step))
    return pool_printf(block->pool, "%.*s%s", SPAN_ARGS(sql), into);
  return pool_printf(block->pool, "EXECUTE %s%s%s%.*s", string(block, sql), into,
                     arguments.len > 0 ? "\nUSING " : "", SPAN_ARGS(arguments));
}

static void put_loop(block_t *block, const step_t *step, span_t target, const char *statements) {
  put(block, "FOR %.*s IN %s\nLOOP", SPAN_ARGS(target), query_of(block, step, ""));
  block->depth++;
  put_lines(block, statements);
  block->depth--;
  put(block, "END LOOP;");
}

static const char *count_up(block_t *block, const char *amount) {
  const char *count = variable(block, COUNT);
  return pool_printf(block->pool, "%s := %s + %s;", count, count, amount);
}

static void put_count_of_tag(block_t *block) {
  if (block->needs_count)
    put(block, "GET DIAGNOSTICS %s := ROW_COUNT;\n%s", variable(block, ROWS),
        count_up(block, variable(block, ROWS)));
}

/* A loop would take Redshift's only cursor. There, a query gives one row at most, and its columns
 * must match the variables: a count is followed by one for each verb. */
static void put_query_on_redshift(block_t *block, const step_t *step) {
  if (step->reply != REPLY_COUNT_ROW) {
    put(block, "%s;",
        query_of(block, step, pool_printf(block->pool, "\nINTO %s", variable(block, ROW))));
    return;
  }
  const char *rows = variable(block, ROWS);
  const char *other = variable(block, OTHER);
  put(block, "%s;",
      query_of(
          block, step,
          pool_printf(block->pool, "\nINTO %s, %s, %s, %s, %s", rows, other, other, other, other)));
  put_lines(block, count_up(block, rows));
}

/* Where the routine takes rows, their number is the count. */
static void put_plain_step(block_t *block, const step_t *step) {
  bool gives_rows = step->reply == REPLY_COUNT_ROW ||
                    words_start_select(block->replacing->rules, sql_span(&step->sql));
  if (!gives_rows) {
    put(block, "%s;", query_of(block, step, ""));
  } else if (block->replacing->is_for_redshift) {
    put_query_on_redshift(block, step);
  } else if (step->reply == REPLY_COUNT_ROW && block->needs_count && !block->giver) {
    const char *rows = variable(block, ROWS);
    put_loop(block, step, span_of(rows),
             count_up(block, pool_printf(block->pool, "COALESCE(%s, 1)", rows)));
  } else {
    put_loop(block, step, span_of(variable(block, ROW)), "NULL;");
  }
  if (step->reply == REPLY_COUNT_TAG && !block->giver)
    put_count_of_tag(block);
}

/* SELECT INTO would take the first row of many, where a MERGE fails. */
static void put_returning_into(block_t *block, const step_t *step) {
  const char *rows = variable(block, ROWS);
  put(block, "%s := 0;", rows);
  put_loop(block, step, block->site->into, pool_printf(block->pool, "%s := %s + 1;", rows, rows));
  put_raise_if(block, pool_printf(block->pool, "%s > 1", rows),
               (sql_error_t){"P0003", "query returned more than one row", .offset = NO_OFFSET});
}

static void put_giving_step(block_t *block, const step_t *step) {
  const site_t *site = block->site;
  if (step->reply == REPLY_RETURNING && site->into.len > 0 && !site->is_strict &&
      !site->is_executed) {
    put_returning_into(block, step);
    put_lines(block, count_up(block, variable(block, ROWS)));
    return;
  }
  const char *into = pool_printf(block->pool, "\nINTO %s%.*s", site->is_strict ? "STRICT " : "",
                                 SPAN_ARGS(site->into));
  put(block, "%s%s;", site->kind == SITE_RETURN_QUERY ? "RETURN QUERY " : "",
      query_of(block, step, site->into.len > 0 ? into : ""));
  put_count_of_tag(block);
}

/* ROW_COUNT cannot be assigned to. A cursor that is moved over so many rows sets it, and FOUND, and
 * holds none of them in memory. */
static void put_outcome(block_t *block) {
  const body_t *body = block->replacing->body;
  const site_t *site = block->site;
  const char *count = variable(block, COUNT);
  if (body->reads_row_count && !block->replacing->is_for_redshift) {
    const char *cursor = variable(block, CURSOR);
    put(block, "OPEN %s FOR SELECT pg_catalog.generate_series(1, %s);", cursor, count);
    put(block, "MOVE FORWARD ALL IN %s;\nCLOSE %s;", cursor, cursor);
  } else if (body->reads_found) {
    put(block, "SELECT INTO %s 1 WHERE %s > 0;", variable(block, ROWS), count);
  }
  if (block->replacing->is_for_redshift && site->count_end > 0)
    put(block, "%.*s := %s;", SPAN_ARGS(site->count_variable), count);
}

static const char *outdated(const block_t *block) {
  return pool_copy(block->pool, sql_span(&block->plan->outdated)).base;
}

/* A staged plan takes a name for a variable unless the routine says otherwise. The server's own
 * setting could say otherwise too, and at any later time. */
static void put_conflict_check(block_t *block) {
  const replacing_t *replacing = block->replacing;
  bool is_staged = block->plan->kind == PLAN_WAREHOUSE || block->plan->kind == PLAN_APPEND_ONLY;
  if (!is_staged || replacing->is_for_redshift || replacing->site->is_executed ||
      replacing->body->conflict || replacing->routine->conflict)
    return;
  put_raise_if(block, "pg_catalog.current_setting('plpgsql.variable_conflict') = 'use_column'",
               (sql_error_t){FEATURE_NOT_SUPPORTED,
                             "this MERGE was rewritten for another plpgsql.variable_conflict",
                             "Start the body with #variable_conflict use_column, and create the "
                             "routine again through mergeproxy.",
                             NO_OFFSET});
}

/* The warehouse plan's test holds its questions as they were asked, with names that a variable
 * could have. */
static void put_check(block_t *block) {
  const char *test = outdated(block);
  put_conflict_check(block);
  if (test[0] == '\0' || block->plan != block->replacing->plan)
    return;
  if (block->plan->kind != PLAN_POSTGRES) {
    const char *query = pool_printf(block->pool, "SELECT CASE WHEN %s THEN 1 ELSE 0 END", test);
    put(block, "EXECUTE %s INTO %s;", string(block, span_of(query)), variable(block, ROWS));
    test = pool_printf(block->pool, "%s = 1", variable(block, ROWS));
  }
  put_raise_if(block, test, replace_error(block->replacing, RAISED_STALE_FACTS));
}

static void put_found_back(block_t *block) {
  if (block->replacing->body->reads_found && !block->replacing->hides_found)
    put(block, "FOUND := %s;", variable(block, FOUND));
}

/* The MERGE may read FOUND, and so may its loop or a handler, after earlier steps have changed it.
 * Redshift does not document an assignment to it, so there only the first counts. */
static bool needs_found_back(const block_t *block, const step_t *step) {
  const plan_t *plan = block->plan;
  bool is_untouched = step == plan->steps.items && plan->kind == PLAN_POSTGRES && !plan->pauses_jit;
  if (block->replacing->is_for_redshift)
    return step->takes_parameters && skim_has_letters(block->site->sql, SPAN("found"));
  return step->takes_parameters && !is_untouched;
}

static void put_nesting(block_t *block, const step_t *step) {
  if (step->nesting == NESTING_BEGINS) {
    put(block, "-- %s\nBEGIN", step->summary);
    block->depth++;
  } else {
    block->depth--;
    put(block, NESTED_BLOCK_END ";");
  }
}

/* Leaves the block inside the giving step if that is a loop's query. */
static void put_steps(block_t *block) {
  const plan_t *plan = block->plan;
  VECTOR_EACH (step, plan->steps) {
    if (step == plan->steps.items + plan->lock_count)
      put_check(block);
    if (step->nesting) {
      put_nesting(block, step);
      continue;
    }
    if (plan->pauses_jit)
      put(block, "PERFORM %s;", &JIT_PAUSE_SQL[strlen("SELECT ")]);
    if (needs_found_back(block, step))
      put_found_back(block);
    open_step(block, step);
    if (step == block->giver && block->site->kind == SITE_LOOP) {
      put(block, "%.*s %s\nLOOP", SPAN_ARGS(block->site->loop_head), query_of(block, step, ""));
      return;
    }
    if (step == block->giver)
      put_giving_step(block, step);
    else
      put_plain_step(block, step);
    close_step(block, step);
  }
}

static const step_t *find_giver(const plan_t *plan) {
  VECTOR_EACH (step, plan->steps)
    if (step->reply == REPLY_RELAY || step->reply == REPLY_RETURNING)
      return step;
  return nullptr;
}

static void take_up(block_t *block, const plan_t *plan) {
  block->plan = plan;
  block->giver = find_giver(plan);
}

static void put_branch(block_t *block) {
  block->depth++;
  put_steps(block);
  block->depth--;
}

/* The server plans a statement anew at each call if the variables change its estimates, and a plan
 * without the second round takes a fraction of that time. The next plan stands outside the handler,
 * in which SQLERRM would not be the routine's own. */
static void put_first_try(block_t *block) {
  put(block, "IF NOT (%s) THEN", outdated(block));
  block->depth++;
  put(block, "BEGIN");
  put_branch(block);
  put(block, "  %s := true;", variable(block, DONE));
  put(block, "EXCEPTION WHEN invalid_text_representation THEN\n"
             "  IF pg_catalog.strpos(SQLERRM, '" RAISED_MARK "') = 0 THEN RAISE; END IF;\n"
             "END;");
  block->depth--;
  put(block, "END IF;\nIF %s THEN\n  NULL;", variable(block, DONE));
}

static void put_choice_of_plans(block_t *block) {
  const replacing_t *replacing = block->replacing;
  put(block, "-- The first plan that fits the target's children, triggers and policies.");
  for (size_t i = 0; i < replacing->quick_count; i++) {
    take_up(block, replacing->quick_plans[i]);
    if (block->plan->counts_on_retry) {
      put_first_try(block);
      continue;
    }
    put(block, "%s NOT (%s) THEN", i == 0 ? "IF" : "ELSIF", outdated(block));
    put_branch(block);
  }
  put(block, "ELSE");
  take_up(block, replacing->plan);
  put_branch(block);
  put(block, "END IF;");
}

static void check_site(const block_t *block) {
  const replacing_t *replacing = block->replacing;
  const site_t *site = block->site;
  const plan_t *plan = replacing->plan;
  size_t takers = 0;
  VECTOR_EACH (step, plan->steps) {
    takers += step->takes_parameters;
    if (step->stands_alone)
      replace_refuse(replacing, "Redshift writes to an external table only outside a transaction.",
                     "a MERGE into an external table cannot stand in a procedure");
  }
  if (site->kind == SITE_LOOP && block->giver != &plan->steps.items[plan->steps.count - 1])
    replace_refuse(replacing, "Use RETURN QUERY in a function, and loop over that.",
                   "a FOR loop over a MERGE is not supported on this server");
  if (takers > 1 && span_contains(site->arguments, "("))
    replace_refuse(replacing, "Assign them to variables first.",
                   "the values after USING would be evaluated more than once");
  if (plan->steps.count > 1 && replacing->routine->is_nonatomic)
    replace_refuse(replacing,
                   "It takes several statements, and each would be committed on its own. Put the "
                   "MERGE in a procedure that is atomic.",
                   "this MERGE cannot stand in a NONATOMIC procedure");
  if (replacing->is_for_redshift && replacing->body->reads_distant_count)
    replace_refuse(replacing, "Read it in the statement right after the one that it counts.",
                   "cannot tell whether ROW_COUNT is read for this MERGE");
}

/* Puts DECLARE and BEGIN before what the block holds. */
static span_t opened(block_t *block) {
  span_t statements = sql_span(&block->out);
  const char *heading = "DECLARE";
  block->out = (sql_t){.pool = block->pool};
  block->depth = 0;
  for (int i = 0; i < VARIABLE_COUNT; i++) {
    if (!block->uses[i])
      continue;
    put(block, "%s %s %s;", heading, variable(block, i), variables[i].declaration);
    heading = "       ";
  }
  put(block, "BEGIN");
  sql_put(&block->out, statements);
  return sql_span(&block->out);
}

static span_t without_last_break(span_t text) {
  return span_slice(text, 0, text.len - 1);
}

static replacement_t replace_loop(block_t *block) {
  const site_t *site = block->site;
  replacement_t replacement = {without_last_break(opened(block)), .end = site->end};
  block->out = (sql_t){.pool = block->pool};
  block->depth = 1 + (block->giver && needs_handler(block, block->giver));
  put(block, "%.*s",
      SPAN_ARGS(span_slice(block->replacing->text, site->tail_start, site->tail_end)));
  if (block->giver)
    close_step(block, block->giver);
  sql_put(&block->out, SPAN("END;"));
  replacement.tail = sql_span(&block->out);
  return replacement;
}

replacement_t replace_in_plpgsql(const replacing_t *replacing) {
  const site_t *site = replacing->site;
  const body_t *body = replacing->body;
  pool_t *pool = &replacing->attempt->pool;
  block_t block = {replacing, site, pool, .out.pool = pool, .depth = 1};
  if (replacing->plan) {
    take_up(&block, replacing->plan);
    block.needs_count = body->reads_found || body->reads_row_count;
    check_site(&block);
    if (replacing->quick_count > 0)
      put_choice_of_plans(&block);
    else
      put_steps(&block);
  } else {
    put_lines(&block, raise_statement(&block, replace_unplanned_error(replacing)));
    if (site->kind == SITE_LOOP)
      put(&block, "%.*s SELECT NULL LOOP", SPAN_ARGS(site->loop_head));
  }
  if (site->kind == SITE_LOOP)
    return replace_loop(&block);

  bool is_counted = block.needs_count && replacing->plan->kind != PLAN_ROUTINE;
  if (is_counted)
    put_outcome(&block);
  /* EXECUTE leaves it alone. */
  if (is_counted && site->is_executed && site->kind == SITE_STATEMENT)
    put_found_back(&block);
  opened(&block);
  sql_put(&block.out, SPAN("END;"));
  bool takes_next = is_counted && replacing->is_for_redshift && site->count_end > 0;
  return (replacement_t){sql_span(&block.out), .end = takes_next ? site->count_end : site->end};
}
