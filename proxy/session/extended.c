#include "proxy/session/extended.h"

runnable_t extended_runnable(const session_t *session, const prepared_t *prepared,
                             planned_t *planned) {
  const statement_t *statement = prepared->statement;
  prepared_t *callee = nullptr;
  if (statement->kind == STATEMENT_EXECUTE) {
    prepared = callee = registry_find(&session->registry, statement->prepared);
    planned = callee ? callee->planned : nullptr;
  }
  /* A PREPARE that is itself prepared by Parse only prepares. */
  if (!planned || (statement_prepares_merge(prepared->statement) && !prepared->is_from_sql))
    return (runnable_t){};
  bool is_explained = callee && statement->is_explained;
  return (runnable_t){.planned = planned,
                      .statement = prepared->statement,
                      .reply = is_explained ? REPLY_RELAY : prepared_reply(prepared, planned),
                      .callee = callee};
}

handling_t extended_handling(const session_t *session, runnable_t what) {
  if (!what.planned)
    return (handling_t){};
  const step_t *step = planned_first_step(what.planned);
  bool is_generated = !what.callee && what.planned->plan.kind != PLAN_AS_IS;
  return (handling_t){.reply = what.reply,
                      .verb = step->verb,
                      .merge = merge_label(what.planned, what.statement, session->hooks->now()),
                      .planned = what.planned,
                      .sql = is_generated ? &step->sql : nullptr};
}

static bool may_have_failed(const session_t *session, const prepared_t *latest) {
  return latest && (!latest->layer.is_confirmed || (latest->planned && latest->digest == 0)) &&
         latest->batch != session->batch.number && session->expected.count > 0;
}

bool extended_statement_is_in_doubt(const session_t *session, span_t name) {
  const prepared_t *latest = registry_latest(&session->registry, name);
  const statement_t *statement = latest ? latest->statement : nullptr;
  return may_have_failed(session, latest) ||
         (statement && statement->kind == STATEMENT_EXECUTE &&
          may_have_failed(session, registry_latest(&session->registry, statement->prepared)));
}

bool extended_portal_is_in_doubt(const session_t *session, span_t name) {
  const portal_t *latest = registry_latest_portal(&session->registry, name);
  return latest && (latest->prepared || name.len > 0) &&
         latest->batch != (uint32_t)session->batch.number && session->expected.ready_count > 0;
}

/* An earlier batch may yet begin or end a block. So may an earlier statement of this one, which
 * matters only where the proxy would begin a block itself. */
bool extended_transaction_is_in_doubt(const session_t *session) {
  return session->expected.ready_count > 0 ||
         (session->server.kind == SERVER_REDSHIFT && session->batch.state == BATCH_HAS_RUN &&
          session->expected.count > 0);
}

task_t *extended_new_task(session_t *session, const task_kind_t *kind, prepared_t *prepared,
                          const message_t *message) {
  task_t *task = task_new(session, kind, prepared->submission);
  if (!task)
    return nullptr;
  task->prepared = prepared_share(prepared);
  span_t body = message_body(message);
  task->is_out_of_memory = message->lacks_room || !buf_try_reserve(&task->message, body.len);
  if (task->is_out_of_memory)
    task_enter(task, TASK_TO_ACT);
  else
    buf_append(&task->message, body);
  return task;
}

/* Greenplum takes no BEGIN once the transaction has reached its segments: by a write, by a lock, as
 * a Parse takes under lock = table, or by the Bind of a stand-in with a subquery in RETURNING. */
static bool wants_block(const session_t *session, const portal_t *portal) {
  if (session->server.kind != SERVER_GREENPLUM)
    return session->server.kind == SERVER_REDSHIFT;
  const planned_t *planned =
      portal ? extended_runnable(session, portal->prepared, portal->planned).planned : nullptr;
  return session->batch.state != BATCH_HAS_RUN && session->options->lock != LOCK_TABLE &&
         !(planned && planned->plan.starts_at_bind);
}

void extended_ensure_block(session_t *session, const portal_t *portal) {
  const transaction_t *transaction = &session->transaction;
  if (wants_block(session, portal) && transaction->next_block != BLOCK_OWN &&
      transaction_block(transaction) == BLOCK_NONE)
    send_begin(session);
}

bool extended_has_plan(session_t *session, task_t *task) {
  if (task->refusal) {
    task_fail_with(session, task, task->refusal);
    return false;
  }
  if (!task_has_questions(task))
    return true;
  const portal_t *portal = task->runner.portal;
  bool is_apart =
      !session_has_open_batch(session) && task->view.is_settled && ask_may_be_apart(session, task);
  if (portal && ask_find_lock(task))
    extended_ensure_block(session, portal);
  ask_questions(session, task, portal ? portal->lock_digest : 0);
  if (portal)
    runner_ask_for_timeout(session, task);
  if (is_apart)
    send_own_sync(session);
  else
    send_flush(session);
  return false;
}

void extended_plan_run(session_t *session, task_t *task, const prepared_t *callee) {
  const statement_t *statement = task->prepared->statement;
  if (callee)
    think_plan_execute(session, task, callee, statement);
  else
    think_plan(session, task, task->submission,
               (plan_request_t){.statement = statement,
                                .parameter_types = task->submission->fields.parameter_types});
}

/* Only their tags show whether the client's statements have taken the block over, or ended it. */
static void act_on_sync(session_t *session, task_t *task) {
  if (session->expected.count > 0 && session->batch.other_statements > 0) {
    send_flush(session);
    return;
  }
  if (session->transaction.next_block == BLOCK_OWN)
    send_sql(session, SPAN("COMMIT"), QUIETLY(.effect = EFFECT_ENDS_BLOCK));
  send_own_sync(session);
  task_enter(task, TASK_CLOSING);
}

fate_t extended_take_sync_in_own_block(session_t *session) {
  static const task_kind_t sync_task = {.act = act_on_sync, .owes_ready = true};
  if (task_new(session, &sync_task, nullptr))
    task_resume(session);
  return MESSAGE_DROP;
}

fate_t extended_pass(session_t *session, expected_t kind, const handling_t *handling) {
  send_expect(session, kind, handling);
  return MESSAGE_PASS;
}

fate_t extended_pass_ending_portal(session_t *session, expected_t kind, span_t name) {
  if (!registry_latest_portal(&session->registry, name))
    return extended_pass(session, kind, nullptr);
  portal_t *change =
      registry_change_portal(&session->registry, name, nullptr, session->batch.number);
  if (!change)
    session_fail_for_memory(session);
  return extended_pass(session, kind, &(handling_t){.portal_change = change});
}

/* In a failed transaction the server describes only a statement that gives no rows. */
static bool describe_unasked(session_t *session, const prepared_t *prepared) {
  if (session->transaction.status != 'E' || !session_is_settled(session) ||
      stream_is_midway(&session->from_server) || buf_len(&prepared->parameter_types) == 0)
    return false;
  buf_t out = {};
  wire_put_message(&out, 't', buf_span(&prepared->parameter_types));
  wire_put_message(&out, 'n', (span_t){});
  send_to_client(session, &out);
  return true;
}

fate_t extended_take_describe(session_t *session, const message_t *message) {
  wire_reader_t reader = {.rest = message_body(message)};
  char what = wire_read_byte(&reader);
  span_t name = wire_read_string(&reader);
  const portal_t *portal = what == 'P' ? registry_find_portal(&session->registry, name) : nullptr;
  prepared_t *prepared = what == 'S' ? registry_find(&session->registry, name)
                         : portal    ? portal->prepared
                                     : nullptr;
  if (what == 'S' ? extended_statement_is_in_doubt(session, name)
                  : extended_portal_is_in_doubt(session, name))
    return client_await_quiet(session);
  if (!prepared || reader.overrun)
    return extended_pass(session, EXPECT_DESCRIBE, nullptr);
  if (!portal && bind_renews_for_describe(session, prepared, message))
    return MESSAGE_DROP;
  handling_t handling = extended_handling(
      session, extended_runnable(session, prepared, portal ? portal->planned : prepared->planned));
  if (!portal && !reply_shows_rows(handling.reply) && prepared->batch != session->batch.number) {
    if (session->expected.ready_count > 0)
      return client_await_quiet(session);
    if (describe_unasked(session, prepared))
      return MESSAGE_DROP;
  }
  if (portal || name.len > 0 || reader.rest.len > 0)
    return extended_pass(session, EXPECT_DESCRIBE, &handling);
  send_describe(session, 'S', name, &handling);
  return MESSAGE_DROP;
}

fate_t extended_take_close(session_t *session, const message_t *message) {
  wire_reader_t reader = {.rest = message_body(message)};
  char what = wire_read_byte(&reader);
  span_t name = wire_read_string(&reader);
  if (!reader.overrun && what == 'P')
    return extended_pass_ending_portal(session, EXPECT_CLOSE, name);
  prepared_t *change = !reader.overrun && what == 'S' ? client_disown(session, name) : nullptr;
  return extended_pass(session, EXPECT_CLOSE, change ? &(handling_t){.change = change} : nullptr);
}
