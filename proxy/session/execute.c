/* The client's Execute. A plan of one statement runs as it was bound. Behind a stand-in, the steps
 * are planned now and sent with the portal's parameters. */
#include "proxy/session/extended.h"
#include "rewrite/plans/postgres/jit.h"

static runnable_t runnable_of(const session_t *session, const portal_t *portal) {
  return portal ? extended_runnable(session, portal->prepared, portal->planned) : (runnable_t){};
}

static bool is_merge(runnable_t what) {
  return what.planned && what.statement->kind != STATEMENT_ROUTINE;
}

/* The server says whether the portal is still there. */
static void check_portal(session_t *session, const task_t *task) {
  send_describe(session, 'P', span_until(buf_span(&task->message), '\0'), QUIETLY());
}

static void think_of_run(session_t *session, task_t *task) {
  static const sql_error_t has_run = {OBJECT_NOT_IN_PREREQUISITE_STATE,
                                      "portal cannot be run again", nullptr, NO_OFFSET};
  const portal_t *portal = task->runner.portal;
  if (portal->has_run)
    think_refuse(task, &has_run);
  else
    extended_plan_run(session, task, runnable_of(session, portal).callee);
}

static void act_on_run(session_t *session, task_t *task) {
  if (task->refusal)
    check_portal(session, task);
  if (!extended_has_plan(session, task))
    return;
  if (buf_len(&task->prepared->parameter_types) == 0 && session->expected.count > 0) {
    send_flush(session); /* for the description of the parameters */
    return;
  }
  check_portal(session, task);
  if (task->planned->plan.needs_transaction)
    extended_ensure_block(session, task->runner.portal);
  task->runner.portal->has_run = true;
  runner_start(session, task);
}

static void end_after_run(session_t *session, task_t *) {
  task_end(session);
}

/* The MERGE has run, and the rows of its RETURNING that were past the limit are in the portal. */
static void act_on_fetch(session_t *session, task_t *task) {
  if (task->first_expectation == expect_next_number(&session->expected)) {
    check_portal(session, task);
    send_flush(session);
    return;
  }
  portal_t *portal = task->runner.portal;
  span_t rest = buf_span(&portal->rows);
  uint64_t count = 0;
  for (; rest.len > 0 && (portal->row_limit == 0 || count < portal->row_limit); count++)
    stream_insert(&session->from_server, session, wire_take_message(&rest));
  buf_consume(&portal->rows, buf_len(&portal->rows) - rest.len);
  send_end_of_rows(session, portal, count, portal->planned->plan.is_upsert);
  task_end(session);
}

static fate_t start_task(session_t *session, portal_t *portal, const message_t *message,
                         uint32_t row_limit) {
  static const task_kind_t run_task = {
      .think = think_of_run, .act = act_on_run, .go_on = end_after_run};
  static const task_kind_t fetch_task = {.act = act_on_fetch};
  bool gives_rows = runnable_of(session, portal).reply == REPLY_RETURNING;
  /* The rows and the limit are in use until the portal's last Execute has been answered. */
  if (extended_transaction_is_in_doubt(session) || (portal->has_run && session->expected.count > 0))
    return client_await_quiet(session);
  task_t *task = extended_new_task(session, gives_rows && portal->has_run ? &fetch_task : &run_task,
                                   portal->prepared, message);
  if (task) {
    task->runner.portal = portal_share(portal);
    portal->row_limit = gives_rows && row_limit <= INT32_MAX ? row_limit : 0;
    task_resume(session);
  }
  return MESSAGE_DROP;
}

/* SQL that prepares or deallocates a statement has its effect when it is executed. */
static void add_change(session_t *session, const portal_t *portal, handling_t *handling) {
  const prepared_t *prepared = portal->prepared;
  const statement_t *statement = prepared->statement;
  if (prepared->is_from_sql || portal->has_run)
    return;
  if (statement->kind == STATEMENT_PREPARE || statement->kind == STATEMENT_DEALLOCATE)
    handling->change = client_disown(session, statement->prepared);
  if (!statement_prepares_merge(statement))
    return;
  handling->planned = portal->planned;
  handling->merge = merge_label(portal->planned, statement, session->hooks->now());
  handling->change = renew_register(session, statement->prepared, prepared->submission, statement,
                                    portal->planned);
  if (handling->change)
    handling->change->is_from_sql = true;
  else
    session_fail_for_memory(session);
}

static void execute_and_count(session_t *session, span_t body, handling_t handling) {
  handling.effect = EFFECT_AWAITS_COUNTS;
  SEND_TO_SERVER(session, 'E', body);
  send_expect(session, EXPECT_EXECUTE, &handling);
  send_sql(session, handling.planned->plan.counts_query,
           &(handling_t){.reply = REPLY_HIDDEN,
                         .effect = EFFECT_ENDS_MERGE,
                         .merge = handling.merge,
                         .planned = handling.planned});
}

static fate_t run_as_bound(session_t *session, portal_t *portal, span_t body) {
  runnable_t what = runnable_of(session, portal);
  handling_t handling = extended_handling(session, what);
  handling.effect = is_merge(what) ? EFFECT_ENDS_MERGE : EFFECT_NONE;
  if (what.planned && what.planned->plan.warning.message)
    handling.warning = &what.planned->plan.warning;
  if (portal->has_run)
    handling.merge = (merge_label_t){}; /* It has been reported, and only its rows are left. */
  add_change(session, portal, &handling);
  if (is_merge(what) && !what.callee)
    retry_note_plan(session, what.planned);
  bool runs = what.planned && !portal->has_run && !portal->prepared->statement->is_explained;
  if (runs && what.planned->plan.pauses_jit)
    send_sql(session, SPAN(JIT_PAUSE_SQL),
             QUIETLY(.merge = handling.merge, .planned = handling.planned));
  portal->has_run = true;
  if (runs && what.planned->plan.counts_query.len > 0) {
    execute_and_count(session, body, handling);
    return MESSAGE_DROP;
  }
  if (reply_shows_rows(what.reply))
    return extended_pass(session, EXPECT_EXECUTE, &handling);
  /* A limit on rows would suspend the portal before its tag. */
  SEND_TO_SERVER(session, 'E', span_until(body, '\0'), SPAN("\0\0\0\0\0"));
  send_expect(session, EXPECT_EXECUTE, &handling);
  return MESSAGE_DROP;
}

fate_t execute_take(session_t *session, const message_t *message) {
  wire_reader_t reader = {.rest = message_body(message)};
  span_t name = wire_read_string(&reader);
  uint32_t row_limit = wire_read_u32(&reader);
  portal_t *portal = reader.overrun ? nullptr : registry_find_portal(&session->registry, name);
  if (extended_portal_is_in_doubt(session, name))
    return client_await_quiet(session);
  if (name.len > 0) {
    group_forget(session->grouping);
    kept_see_passing(session, CONTROL_NONE);
  }
  runnable_t what = runnable_of(session, portal);
  if (!is_merge(what)) {
    facts_lose_proof(&session->facts);
    session->batch.other_statements += session->batch.other_statements < 2;
  }
  if (!portal)
    return extended_pass(session, EXPECT_EXECUTE, nullptr);
  bool is_refused =
      what.callee && statement_fills_table_from_write(portal->prepared->statement, what.statement);
  if (is_refused || runnable_is_stand_in(what) ||
      (portal->has_run && !reply_shows_rows(what.reply)))
    return start_task(session, portal, message, row_limit);
  return run_as_bound(session, portal, message_body(message));
}
