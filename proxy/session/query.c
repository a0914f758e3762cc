/* MERGE in a Query.
 *
 * Each MERGE is replaced where it stands, and if that is all, the server gets one Query as it would
 * have. But a MERGE may need facts that the statements before it have yet to bring about, or run as
 * several steps. The string is then sent in parts, inside a transaction block of the proxy's own
 * that stands for the implicit one. */
#include "proxy/session/task.h"

/* One MERGE on its own can follow other requests down the line. Anything else goes by the state
 * that they leave. */
static bool must_settle_first(const task_t *task) {
  const script_t *script = &task->submission->script;
  if (task->view.is_settled)
    return false;
  return task->view.transaction.next_block == BLOCK_OWN ||
         (!task->refusal && (script->statements.count > 1 ||
                             statement_names_prepared(submission_statement(task->submission))));
}

/* The server reads all of a string before it runs any. In parts it would not. Having it read one
 * statement may fail, so that is done only outside a transaction. */
static void look_for_suspect(task_t *task) {
  query_state_t *query = &task->query;
  if (query->move == QUERY_SETTLE || query->move == QUERY_SEND_REST)
    return;
  query->progress = QUERY_CHECKED;
  if (task->view.server.kind != SERVER_REDSHIFT && task->view.transaction.status == 'I' &&
      !query->joins_batch)
    query->suspect = script_find_suspect(&task->submission->script);
}

/* Returns true if the text need not be parsed. In a pipeline it is, since only a MERGE with the
 * very same plan can follow it down the line: see retry.h. */
static bool repeats_recent(session_t *session, task_t *task) {
  return task->text == TEXT_UNREAD && task->unseen == 0 && task->view.is_settled &&
         task->tries != TRIES_LIKELY_MORE && !task->query.joins_batch &&
         transaction_block(&task->view.transaction) != BLOCK_OWN &&
         think_of_repeat(session, task, task->tries == TRIES_SURELY_MORE) &&
         (use_runs_kept(task->use) || task->repeat->planned->plan.kind == PLAN_AS_IS);
}

static void think(session_t *session, task_t *task) {
  query_state_t *query = &task->query;
  if (!repeats_recent(session, task) && !think_parse(session, task) && !task->refusal)
    return;
  bool is_unchecked = query->progress == QUERY_UNCHECKED;
  if (is_unchecked && must_settle_first(task)) {
    query->move = QUERY_SETTLE;
    return;
  }
  if (is_unchecked) {
    query->block = transaction_block(&task->view.transaction);
    query->has_owned_block = query->block == BLOCK_OWN && task->view.is_settled;
    query->encoding_digest = task->view.server.encoding_digest;
  }
  chunk_compose(session, task);
  if (is_unchecked && !task->is_out_of_memory)
    look_for_suspect(task);
}

static void check_syntax(session_t *session, task_t *task) {
  query_state_t *query = &task->query;
  const statement_t *suspect = query->suspect;
  span_t text = span_slice(task->submission->script.text, suspect->start, suspect->end);
  query->suspect_origin = (origin_t){0, text.len, suspect->start, suspect->end};
  query->suspect_sql = (sql_t){.text = {(char *)text.base, text.len, text.len},
                               .origins = {&query->suspect_origin, 1, 1}};
  send_description(session, text, (span_t){},
                   &(handling_t){.behalf = FOR_SYNTAX_CHECK,
                                 .reply = REPLY_QUIET,
                                 .planned = query->chunk.owner,
                                 .sql = &query->suspect_sql});
  send_own_sync(session);
  query->suspect = nullptr;
  task_enter(task, TASK_TO_ACT);
}

/* Only a Sync makes the server report its status, and it also commits an implicit transaction. */
static void settle(session_t *session, task_t *task) {
  static const sql_error_t status_unknown = {
      FEATURE_NOT_SUPPORTED, "cannot tell whether this MERGE is in a transaction block",
      "Send a Sync after COMMIT or ROLLBACK, or send the MERGE in the extended protocol too.",
      NO_OFFSET};
  transaction_t *transaction = &session->transaction;
  if (session->expected.count > 0) {
    send_flush(session);
  } else if (transaction->since != SINCE_ENDED_AND_RUN) {
    send_own_sync(session);
    task->query.joins_batch = false;
  } else if (transaction->has_false_ends) {
    task_fail_with(session, task, &status_unknown);
  } else {
    transaction->status = 'I';
    transaction->since = SINCE_RUN;
    task_resume(session);
  }
}

static void begin_block(session_t *session, query_state_t *query) {
  if (query->block != BLOCK_NONE)
    return;
  send_begin(session);
  query->block = BLOCK_OWN;
  query->has_owned_block = true;
}

/* A Sync would commit what the client's open batch has done, apart from this Query. In the proxy's
 * block a Flush does as well, and lets an old server's statement_timeout run on. */
static void await_answers(session_t *session, const query_state_t *query) {
  if (query->joins_batch || query->block == BLOCK_OWN)
    send_flush(session);
  else
    send_own_sync(session);
}

static void ask(session_t *session, task_t *task) {
  query_state_t *query = &task->query;
  if (ask_find_lock(task) || (!query->joins_batch && !ask_may_be_apart(session, task)))
    begin_block(session, query);
  ask_questions(session, task, 0);
  if (!query->chunk.first) /* which might set it */
    runner_ask_for_timeout(session, task);
  await_answers(session, query);
}

static void renew(session_t *session, task_t *task) {
  const statement_t *execute =
      &task->submission->script.statements.items[task->query.next_statement];
  renew_on_server(session, task, registry_find(&session->registry, execute->prepared),
                  execute->prepared);
  await_answers(session, &task->query);
}

/* What follows needs a lock and facts of its own. */
static void note_part_sent(const session_t *session, task_t *task) {
  runner_reset(session, &task->runner);
  task->query.progress = QUERY_UNDER_WAY;
  task->query.joins_batch = false;
  task->tries = TRIES_LAST;
  task->view.epoch = 0;
}

static bool is_at_last_statement(const task_t *task) {
  return task->query.next_statement + 1 == task->submission->script.statements.count;
}

static void run(session_t *session, task_t *task) {
  query_state_t *query = &task->query;
  if (task->planned->plan.needs_transaction || !is_at_last_statement(task))
    begin_block(session, query);
  /* Any Query ends the unnamed statement and portal, and the server may now be sent none. */
  send_close(session, 'S', SPAN(""), QUIETLY(.change = client_disown(session, SPAN(""))));
  send_close(session, 'P', SPAN(""), QUIETLY());
  task->runner.commits = query->block == BLOCK_OWN && is_at_last_statement(task);
  runner_start(session, task);
}

static void go_on_after_run(session_t *session, task_t *task) {
  send_own_sync(session);
  task_enter(task, is_at_last_statement(task) ? TASK_CLOSING : TASK_TO_THINK);
  if (!is_at_last_statement(task) && task->query.block == BLOCK_OWN && !session->facts.are_fresh)
    facts_refresh(&session->facts);
  task->query.next_statement++;
  note_part_sent(session, task);
  task->started = task->runner.began;
}

static bool is_lone_merge(const task_t *task) {
  const submission_t *submission = task->submission;
  return !task->refusal && submission->script.statements.count == 1 &&
         submission_statement(submission)->kind == STATEMENT_MERGE &&
         !statement_prepares_merge(submission_statement(submission));
}

static void note_lone_merge(session_t *session, const task_t *task) {
  retry_note_plan(session, task->planned);
  if (!task->is_repeat && task->view.is_settled && task->view.epoch == session->facts.epoch)
    recent_add(&session->facts.recent, task->planned, task_is_retry_sure(task));
}

static void expect_results(session_t *session, chunk_t *chunk, bool is_unchanged) {
  for (handling_t *handling; (handling = chunk->first); chunk->first = handling->next) {
    handling->sql = is_unchanged ? nullptr : handling->sql;
    if (!expect_push(&session->expected, EXPECT_RESULT, session->batch.number, handling)) {
      session_fail_for_memory(session);
      return;
    }
  }
}

/* In the proxy's block, a later MERGE can be neither tried again nor let fail. */
static void note_effect_on_facts(session_t *session, const task_t *task) {
  const query_state_t *query = &task->query;
  unsigned holds = query->chunk.holds;
  bool stay_fresh = session->facts.are_fresh && !(holds & HOLDS_OTHER);
  if (holds & (HOLDS_SETTING | HOLDS_ALTERATION))
    facts_expect_alteration(&session->facts);
  session_end_batch(session);
  if (query->move == QUERY_SEND_PART && query->block == BLOCK_OWN && !stay_fresh)
    facts_forget(&session->facts);
  session->facts.are_fresh = query->move == QUERY_SEND_PART && query->block == BLOCK_OWN;
}

/* Unless a failure may call for a ROLLBACK, the server's last ReadyForQuery is the client's. */
static void send_chunk(session_t *session, task_t *task) {
  query_state_t *query = &task->query;
  chunk_t *chunk = &query->chunk;
  bool is_last = query->move == QUERY_SEND_REST && !query->has_owned_block;
  bool is_unchanged =
      is_last && query->progress != QUERY_UNDER_WAY && !(chunk->holds & HOLDS_CHANGED_TEXT);
  if (task->use == USE_PREPARING)
    send_close(session, 'S', SPAN(KEPT_NAME), QUIETLY());
  send_query(session, is_unchanged ? task->submission->script.text : sql_span(chunk->sql));
  expect_results(session, chunk, is_unchanged);
  send_expect(session, EXPECT_QUERY_END,
              &(handling_t){.behalf = is_last ? FOR_CLIENT : FOR_PROXY,
                            .change = client_disown(session, SPAN(""))});
  if (is_last && is_lone_merge(task))
    note_lone_merge(session, task);
  if (task->view.is_settled)
    session->transaction.next_block = query->block;
  note_effect_on_facts(session, task);
  chunk_free(session, chunk);
  note_part_sent(session, task);
  if (is_last)
    task_end(session);
  else if (query->move == QUERY_SEND_REST)
    task_enter(task, TASK_CLOSING);
}

static void act(session_t *session, task_t *task) {
  static void (*const moves[])(session_t *, task_t *) = {
      [QUERY_SETTLE] = settle,        [QUERY_ASK] = ask,
      [QUERY_RENEW] = renew,          [QUERY_RUN] = run,
      [QUERY_SEND_PART] = send_chunk, [QUERY_SEND_REST] = send_chunk,
  };
  if (task->text == TEXT_FOREIGN)
    task_pass_message(session, task);
  else if (task->query.suspect)
    check_syntax(session, task);
  else
    moves[task->query.move](session, task);
}

const task_kind_t query_task = {
    .think = think, .act = act, .go_on = go_on_after_run, .owes_ready = true};
