/* Puts together the part of a Query that is sent next: the client's statements, each MERGE that is
 * one statement, and the proxy's own BEGIN and COMMIT. This is thinking, and sends nothing. */
#include "parser/words.h"
#include "proxy/session/parameters.h"
#include "proxy/session/task.h"
#include "rewrite/dialect.h"
#include "rewrite/plans/postgres/jit.h"

#define UNDEFINED_PARAMETER "42P02"

static const sql_error_t misread = {
    FEATURE_NOT_SUPPORTED, "a query string with MERGE changes how its own text is read",
    "Set client_encoding or standard_conforming_strings in a query of its own.", NO_OFFSET};

/* Thinking builds the chunk under attempt_run, since its pool may run out. */
typedef struct {
  session_t *session;
  task_t *task;
} composer_t;

void chunk_free(session_t *session, chunk_t *chunk) {
  for (handling_t *handling = chunk->first, *next; handling; handling = next) {
    next = handling->next;
    handling_free(handling, &session->registry, false);
  }
  planned_release(chunk->owner);
  *chunk = (chunk_t){};
}

[[noreturn]] static void run_out_of_memory(const task_t *task) {
  longjmp(*task->query.chunk.sql->pool->escape, 1);
}

/* Composing stops here for now. Returns false, for the caller to hand on. */
static bool stop_to(task_t *task, query_move_t move) {
  task->query.move = move;
  return false;
}

/* The statement's text comes next. A line break ends any comment before the semicolon. */
static handling_t *add_statement(task_t *task, handling_t model) {
  chunk_t *chunk = &task->query.chunk;
  if (chunk->first)
    sql_put(chunk->sql, SPAN("\n;"));
  model.merge.target = pool_copy(chunk->sql->pool, model.merge.target);
  model.planned = chunk->owner;
  model.sql = chunk->sql;
  handling_t *handling = handling_new(&model);
  if (!handling)
    run_out_of_memory(task);
  chunk->holds |= model.merge.plan ? HOLDS_MERGE : 0;
  *(chunk->last ? &chunk->last->next : &chunk->first) = handling;
  return chunk->last = handling;
}

static span_t text_of(const task_t *task, const statement_t *statement) {
  return span_slice(task->submission->script.text, statement->start, statement->end);
}

static handling_t *add_client_statement(task_t *task, const statement_t *statement,
                                        handling_t model) {
  handling_t *handling = add_statement(task, model);
  sql_put_from(task->query.chunk.sql, text_of(task, statement), statement->start, statement->end);
  return handling;
}

static handling_t *add_own(task_t *task, const char *sql, handling_t model) {
  handling_t *handling = add_statement(task, model);
  sql_put(task->query.chunk.sql, span_of(sql));
  task->query.chunk.holds |= HOLDS_CHANGED_TEXT;
  return handling;
}

static handling_t *end_own_block(task_t *task, const char *sql) {
  task->query.block = BLOCK_NONE;
  return add_own(task, sql, *QUIETLY(.effect = EFFECT_ENDS_BLOCK));
}

static void ensure_block(task_t *task) {
  query_state_t *query = &task->query;
  if (query->block != BLOCK_NONE)
    return;
  add_own(task, "BEGIN", *QUIETLY(.effect = EFFECT_BEGINS_BLOCK));
  query->block = BLOCK_OWN;
  query->has_owned_block = true;
}

static bool controls_transaction(const statement_t *statement) {
  return statement->kind == STATEMENT_BEGIN || statement->kind == STATEMENT_COMMIT ||
         statement->kind == STATEMENT_ROLLBACK || statement->kind == STATEMENT_IN_BLOCK;
}

static bool holds_merge(const session_t *session, const statement_t *statement) {
  return statement->kind == STATEMENT_MERGE || statement->kind == STATEMENT_ROUTINE ||
         (statement->kind == STATEMENT_EXECUTE &&
          registry_find(&session->registry, statement->prepared));
}

/* A later MERGE of the same implicit transaction will be sent in a part of its own. The block for
 * that begins now, since Greenplum takes no BEGIN once something has been written. */
static void begin_for_later_merge(composer_t *composer) {
  query_state_t *query = &composer->task->query;
  const script_t *script = &composer->task->submission->script;
  if (query->block != BLOCK_NONE || query->looked_ahead > query->next_statement)
    return;
  for (query->looked_ahead = query->next_statement + 1;
       query->looked_ahead < script->statements.count; query->looked_ahead++) {
    const statement_t *later = &script->statements.items[query->looked_ahead];
    if (holds_merge(composer->session, later))
      ensure_block(composer->task);
    if (query->block != BLOCK_NONE || controls_transaction(later))
      return;
  }
}

/* Sends what there is so far, and leaves the transaction open for the rest. */
static bool send_part(task_t *task) {
  ensure_block(task);
  return stop_to(task, QUERY_SEND_PART);
}

/* For a move that must follow all that comes before the statement in hand. */
static bool stop_in_turn_to(task_t *task, query_move_t move) {
  return task->query.chunk.first ? send_part(task) : stop_to(task, move);
}

/* A syntax error anywhere in the string comes as this statement's, so it stands for the MERGE. */
static void pause_jit(task_t *task, const plan_t *plan, merge_label_t merge) {
  if (plan->pauses_jit)
    add_own(task, JIT_PAUSE_SQL,
            (handling_t){.behalf = FOR_PROXY, .reply = REPLY_HIDDEN, .merge = merge});
}

/* `last` is for the statement that runs the plan. */
static void end_merge(task_t *task, span_t counts_query, handling_t *last) {
  if (counts_query.len > 0) {
    last->effect = EFFECT_AWAITS_COUNTS;
    last = add_own(task, "", (handling_t){.reply = REPLY_HIDDEN, .merge = last->merge});
    sql_put(task->query.chunk.sql, counts_query);
  }
  last->effect = EFFECT_ENDS_MERGE;
}

static const sql_error_t *copy_into_chunk(task_t *task, const sql_error_t *error) {
  pool_t *pool = task->query.chunk.sql->pool;
  sql_error_t *copy = POOL_NEW(pool, sql_error_t, 1);
  *copy = sql_error_copy(pool, *error);
  return copy;
}

static bool add_refusal(task_t *task) {
  const sql_error_t *refusal = copy_into_chunk(task, task->refusal);
  add_own(task, FAILING_SQL, (handling_t){.merge = task_label(task), .refusal = refusal});
  return stop_to(task, QUERY_SEND_REST);
}

static bool starts_with_word(const task_t *task, const statement_t *statement, const char *word) {
  span_t text = text_of(task, statement);
  lexeme_t first = skim_next_code(&task->submission->script.rules, text, 0);
  return span_is_nocase(span_slice(text, first.start, first.end), word);
}

/* BEGIN makes the implicit transaction the client's, and PREPARE TRANSACTION takes it over. COMMIT
 * and ROLLBACK end it with a warning, and a savepoint fails in it: the server does all that once
 * the proxy's block is out of the way. */
static void add_transaction_control(task_t *task, const statement_t *statement) {
  query_state_t *query = &task->query;
  bool begins = statement->kind == STATEMENT_BEGIN;
  if (query->block == BLOCK_OWN && !begins && !starts_with_word(task, statement, "prepare"))
    end_own_block(task, statement->kind == STATEMENT_COMMIT ? "COMMIT" : "ROLLBACK");
  add_client_statement(task, statement, (handling_t){});
  if (statement->kind != STATEMENT_IN_BLOCK)
    query->block = begins ? BLOCK_CLIENTS : BLOCK_NONE;
  bool may_undo_alteration =
      task->view.alteration != ALTERED_NOTHING || task->view.transaction.status == 'E';
  query->chunk.holds |= HOLDS_OTHER | (!begins && may_undo_alteration ? HOLDS_ALTERATION : 0);
}

/* Before PostgreSQL 11, a savepoint in a string of statements and outside a block ends the
 * connection. */
static bool lacks_block(task_t *task, const statement_t *statement) {
  static const sql_error_t errors[] = {
      {"25P01", "SAVEPOINT can only be used in transaction blocks", nullptr, NO_OFFSET},
      {"25P01", "RELEASE SAVEPOINT can only be used in transaction blocks", nullptr, NO_OFFSET},
      {"25P01", "ROLLBACK TO SAVEPOINT can only be used in transaction blocks", nullptr,
       NO_OFFSET}};
  if (statement->kind != STATEMENT_IN_BLOCK || task->query.block != BLOCK_OWN ||
      dialect_capabilities(&task->view.server, DIALECT_AUTO).implicit_blocks)
    return false;
  span_t words[3];
  words_read(&task->submission->script.rules, text_of(task, statement), words, COUNT_OF(words));
  if (span_is_nocase(words[0], "savepoint"))
    task->refusal = &errors[0];
  else if (span_is_nocase(words[0], "release"))
    task->refusal = &errors[1];
  else if (span_is_nocase(words[1], "to") || span_is_nocase(words[2], "to"))
    task->refusal = &errors[2];
  return task->refusal != nullptr;
}

/* Of the settings, only these change what a name means, or must come before any question. */
static bool is_plain_setting(const task_t *task, const statement_t *statement) {
  static const char *const words[] = {"search_path", "schema",       "role",     "authorization",
                                      "transaction", "row_security", "sensitive"};
  if (!starts_with_word(task, statement, "set"))
    return false;
  for (size_t i = 0; i < COUNT_OF(words); i++)
    if (skim_has_letters(text_of(task, statement), span_of(words[i])))
      return false;
  return true;
}

static handling_t *add_other(composer_t *composer, const statement_t *statement) {
  task_t *task = composer->task;
  bool is_setting = is_plain_setting(task, statement);
  if (!is_setting)
    begin_for_later_merge(composer);
  task->query.chunk.holds |=
      is_setting ? HOLDS_SETTING : HOLDS_OTHER | (statement->may_alter ? HOLDS_ALTERATION : 0);
  return add_client_statement(task, statement,
                              (handling_t){.effect = is_setting ? EFFECT_UNDOABLE : EFFECT_NONE});
}

static bool may_ask_ahead(const plan_t *plan) {
  VECTOR_EACH (question, plan->questions)
    if (!question->is_harmless)
      return false;
  return true;
}

/* Takes what planning has left. Returns true if there are steps. */
static bool has_steps(task_t *task) {
  if (task->is_out_of_memory)
    run_out_of_memory(task);
  const plan_t *plan = &task->planned->plan;
  bool depends_on_status =
      plan->questions.count > 0 || plan->kind == PLAN_WAREHOUSE || plan->kind == PLAN_APPEND_ONLY;
  if (depends_on_status && !task->view.is_settled) {
    task->refusal = nullptr;
    return stop_to(task, QUERY_SETTLE);
  }
  if (task->refusal)
    return add_refusal(task);
  if (plan->questions.count == 0)
    return true;
  return may_ask_ahead(plan) ? stop_to(task, QUERY_ASK) : stop_in_turn_to(task, QUERY_ASK);
}

/* The runner parses each step, and the server would then take a parameter for one to be bound. */
static bool leave_to_runner(task_t *task, const statement_t *statement) {
  span_t parameter =
      parameters_find_first(&task->submission->script.rules, text_of(task, statement));
  if (parameter.len == 0)
    return stop_in_turn_to(task, QUERY_RUN);
  pool_t *pool = task->query.chunk.sql->pool;
  sql_error_t *refusal = POOL_NEW(pool, sql_error_t, 1);
  *refusal = (sql_error_t){UNDEFINED_PARAMETER,
                           pool_printf(pool, "there is no parameter %.*s", SPAN_ARGS(parameter)),
                           nullptr, (size_t)(parameter.base - task->submission->script.text.base)};
  task->refusal = refusal;
  return add_refusal(task);
}

/* Remembered facts do not hold behind a statement that may alter them. And once something has run
 * outside the client's block, a MERGE can be neither tried again nor let fail. */
static bool can_plan_now(task_t *task) {
  unsigned holds = task->query.chunk.holds;
  bool needs_fresh_facts =
      task->query.block != BLOCK_CLIENTS &&
      ((holds & HOLDS_OTHER) || ((holds & HOLDS_MERGE) && !task->view.has_fresh_facts));
  return !((holds & HOLDS_ALTERATION) || needs_fresh_facts) || send_part(task);
}

static handling_t *add_only_step(task_t *task, const statement_t *statement) {
  chunk_t *chunk = &task->query.chunk;
  const step_t *step = planned_first_step(task->planned);
  handling_t model = task_handling(task, step);
  if (task->planned->plan.kind == PLAN_AS_IS)
    return add_client_statement(task, statement, model);
  handling_t *handling = add_own(task, "\n", model);
  sql_put_sql(chunk->sql, &step->sql);
  return handling;
}

static bool add_prepare(composer_t *composer, const statement_t *statement) {
  task_t *task = composer->task;
  think_plan(composer->session, task, task->submission,
             (plan_request_t){.statement = statement, .purpose = PURPOSE_PREPARE});
  if (session_is_over_budget(composer->session))
    think_refuse(task, &task_no_memory);
  if (!has_steps(task))
    return false;
  handling_t *handling = add_only_step(task, statement);
  handling->change = renew_register(composer->session, statement->prepared, task->submission,
                                    statement, task->planned);
  if (!handling->change)
    run_out_of_memory(task);
  handling->change->is_from_sql = true;
  return true;
}

/* Once it is rewritten, it is a statement like any other that may alter something. */
static bool add_routine(task_t *task, const statement_t *statement) {
  const sql_error_t *warning = &task->planned->plan.warning;
  add_only_step(task, statement)->warning =
      warning->message ? copy_into_chunk(task, warning) : nullptr;
  task->query.chunk.holds |= HOLDS_OTHER | HOLDS_ALTERATION;
  return true;
}

static void add_keep_test(task_t *task, merge_label_t merge) {
  planned_t *kept = task->repeat->kept;
  add_own(task, "", *QUIETLY(.effect = EFFECT_APPROVES_KEEPING, .merge = merge, .kept = kept));
  sql_put(task->query.chunk.sql, kept->plan.keep_test);
}

static void add_keeping_prepare(task_t *task, merge_label_t merge) {
  const repeat_t *repeat = task->repeat;
  const holes_t *holes = &repeat->pattern.holes;
  sql_t *sql = task->query.chunk.sql;
  add_own(task, "PREPARE " KEPT_NAME,
          *QUIETLY(.effect = EFFECT_KEEPS, .merge = merge, .kept = repeat->kept));
  VECTOR_EACH (hole, *holes) {
    sql_put(sql, hole == holes->items ? SPAN(" (") : SPAN(", "));
    sql_put(sql, span_of(kept_type_name(hole->type)));
  }
  sql_put(sql, holes->count > 0 ? SPAN(") AS ") : SPAN(" AS "));
  sql_put(sql, sql_span(&planned_first_step(repeat->kept)->sql));
}

static void put_keeping_execute(task_t *task) {
  const script_t *script = &task->submission->script;
  sql_t *sql = task->query.chunk.sql;
  holes_t literals = {};
  pattern_match(&task->repeat->pattern, &script->rules, script->text, sql->pool, &literals);
  VECTOR_EACH (literal, literals) {
    sql_put(sql, literal == literals.items ? SPAN(" (") : SPAN(", "));
    sql_put_from(sql, span_slice(script->text, literal->start, literal->end), literal->start,
                 literal->end);
  }
  sql_put(sql, literals.count > 0 ? SPAN(")") : SPAN(""));
}

/* The Query has not been parsed. It is a recent one with other literals. */
static void add_repeat(task_t *task) {
  const planned_t *planned = use_runs_kept(task->use) ? task->repeat->kept : task->repeat->planned;
  const step_t *step = planned_first_step(planned);
  handling_t model = {
      .reply = step->reply,
      .verb = step->verb,
      .guards = step->guards,
      .merge = merge_label(planned, submission_statement(planned->submission), task->started)};
  if (planned->plan.kind == PLAN_AS_IS) {
    end_merge(task, (span_t){}, add_statement(task, model));
    return;
  }
  if (task->use == USE_PREPARING)
    add_keeping_prepare(task, model.merge);
  pause_jit(task, &planned->plan, model.merge);
  handling_t *execute = add_own(task, "EXECUTE " KEPT_NAME, model);
  task->query.chunk.sql->prefix = pool_copy(task->query.chunk.sql->pool, planned->plan.prefix);
  put_keeping_execute(task);
  end_merge(task, planned->plan.counts_query, execute);
}

static bool add_planned(composer_t *composer, const statement_t *statement) {
  task_t *task = composer->task;
  if (statement->kind != STATEMENT_VERSION && !can_plan_now(task))
    return false;
  if (statement_prepares_merge(statement))
    return add_prepare(composer, statement);
  think_plan(composer->session, task, task->submission,
             (plan_request_t){.statement = statement, .can_retry = task_is_retry_sure(task)});
  if (!has_steps(task))
    return false;
  if (task->planned->plan.steps.count == 0) {
    add_other(composer, statement);
    return true;
  }
  if (statement->kind == STATEMENT_ROUTINE) {
    begin_for_later_merge(composer);
    return add_routine(task, statement);
  }
  if (runner_is_needed(task))
    return leave_to_runner(task, statement);
  begin_for_later_merge(composer);
  merge_label_t merge = merge_label(task->planned, statement, task->started);
  if (task->use == USE_AFTER_TEST)
    add_keep_test(task, merge);
  pause_jit(task, &task->planned->plan, merge);
  end_merge(task, task->planned->plan.counts_query, add_only_step(task, statement));
  return true;
}

/* Returns true if the server's statement is the one to run. */
static bool is_up_to_date(composer_t *composer, prepared_t *callee) {
  task_t *task = composer->task;
  if (!renew_is_due(composer->session, callee, task->view.epoch, task_is_retry_sure(task)))
    return true;
  if (task->query.chunk.holds & (HOLDS_MERGE | HOLDS_OTHER))
    return send_part(task);
  think_plan_to_prepare(composer->session, task, callee);
  if (!has_steps(task))
    return false;
  return !renew_adopt_plan(composer->session, task, callee) || stop_to(task, QUERY_RENEW);
}

static bool add_execute(composer_t *composer, const statement_t *statement, prepared_t *callee) {
  task_t *task = composer->task;
  if (!can_plan_now(task) || !is_up_to_date(composer, callee))
    return false;
  const plan_t *plan = &callee->planned->plan;
  if (plan->is_stand_in || statement_fills_table_from_write(statement, callee->statement)) {
    think_plan_execute(composer->session, task, callee, statement);
    return has_steps(task) && leave_to_runner(task, statement);
  }
  callee->has_been_used = true;
  begin_for_later_merge(composer);
  merge_label_t merge = merge_label(callee->planned, callee->statement, task->started);
  if (!statement->is_explained)
    pause_jit(task, plan, merge);
  reply_t reply = statement->is_explained ? REPLY_RELAY : prepared_reply(callee, callee->planned);
  end_merge(task, statement->is_explained ? (span_t){} : plan->counts_query,
            add_client_statement(task, statement, (handling_t){.reply = reply, .merge = merge}));
  task->query.chunk.holds |= HOLDS_CHANGED_TEXT;
  return true;
}

static bool add_naming(composer_t *composer, const statement_t *statement) {
  session_t *session = composer->session;
  prepared_t *named = registry_find(&session->registry, statement->prepared);
  if (named && statement->kind == STATEMENT_EXECUTE && named->planned)
    return add_execute(composer, statement, named);
  handling_t *handling = add_other(composer, statement);
  if (!named || statement->kind == STATEMENT_EXECUTE)
    return true;
  handling->change =
      registry_change(&session->registry, statement->prepared, session->batch.number);
  if (!handling->change)
    run_out_of_memory(composer->task);
  return true;
}

/* Returns false if composing must stop here for now. */
static bool add(composer_t *composer, const statement_t *statement) {
  if (statement_is_planned(statement))
    return add_planned(composer, statement);
  if (statement_names_prepared(statement))
    return add_naming(composer, statement);
  if (lacks_block(composer->task, statement))
    return add_refusal(composer->task);
  if (controls_transaction(statement))
    add_transaction_control(composer->task, statement);
  else
    add_other(composer, statement);
  return true;
}

/* The tag of a last MERGE follows the commit, which may still fail. */
static void commit(task_t *task) {
  handling_t *last = task->query.chunk.last;
  handling_t *commit = end_own_block(task, "COMMIT");
  commit->behalf = FOR_CLIENT;
  commit->reply = REPLY_HIDDEN;
  if (last && last->effect == EFFECT_ENDS_MERGE && last->reply != REPLY_RELAY &&
      last->reply != REPLY_SHOW) {
    commit->effect = EFFECT_ENDS_BLOCK_AND_MERGE;
    commit->merge = last->merge;
    last->effect = EFFECT_NONE;
  }
}

/* The server reads a whole string by the rules in force when it arrives. An earlier part may have
 * changed them for this one. */
static bool would_be_misread(const task_t *task) {
  const script_t *script = &task->submission->script;
  const query_state_t *query = &task->query;
  const profile_t *server = &task->view.server;
  if (query->progress != QUERY_UNDER_WAY || query->next_statement == script->statements.count)
    return false;
  span_t rest = span_after(script->text, script->statements.items[query->next_statement].start);
  if (dialect_lexical_rules(server).backslash_escapes != script->rules.backslash_escapes &&
      span_contains(rest, "\\"))
    return true;
  for (size_t i = 0; server->encoding_digest != query->encoding_digest && i < rest.len; i++)
    if ((unsigned char)rest.base[i] >= 0x80)
      return true;
  return false;
}

static void compose(void *context) {
  composer_t *composer = context;
  task_t *task = composer->task;
  query_state_t *query = &task->query;
  const script_t *script = &task->submission->script;
  if (!query->chunk.sql) {
    pool_t *pool = &query->chunk.owner->plan.attempt.pool;
    query->chunk.sql = POOL_NEW(pool, sql_t, 1);
    query->chunk.sql->pool = pool;
  }
  if (would_be_misread(task))
    think_refuse(task, &misread);
  if (task->refusal) {
    add_refusal(task);
    return;
  }
  if (task->repeat && task->text == TEXT_UNREAD)
    add_repeat(task);
  for (; query->next_statement < script->statements.count; query->next_statement++) {
    if (task->is_out_of_memory || !add(composer, &script->statements.items[query->next_statement]))
      return;
    cache_trim(&task->view.answers, MOST_REMEMBERED);
  }
  if (query->block == BLOCK_OWN)
    commit(task);
  query->move = QUERY_SEND_REST;
}

void chunk_compose(session_t *session, task_t *task) {
  chunk_t *chunk = &task->query.chunk;
  if (!chunk->owner)
    chunk->owner = planned_new(task->submission);
  if (!chunk->owner ||
      !attempt_run(&chunk->owner->plan.attempt, compose, &(composer_t){session, task}))
    task->is_out_of_memory = true;
  else
    planned_weigh(chunk->owner);
}
