#include <stdlib.h>

#include "base/budget.h"
#include "proxy/session/task.h"

enum {
  /* A blocked client may send this much more before the socket's own backpressure takes over. */
  MOST_HELD_BYTES = 256 * 1024,
  /* Room for some dozens of prepared MERGEs. */
  SMALL_SHARE = 2 * 1024 * 1024,
};

/* Redshift's own drivers announce themselves so. Two of them read no count from the tag MERGE. */
static void read_startup(session_t *session, span_t startup) {
  command_tag_t tag = session->options->command_tag;
  session->says_update = tag == COMMAND_TAG_UPDATE;
  wire_reader_t reader = {.rest = startup};
  for (span_t name; (name = wire_read_string(&reader)).len > 0;) {
    span_t value = wire_read_string(&reader);
    if (span_is(name, "application_name"))
      report_name_application(&session->reporter, value);
    if (span_is(name, "client_protocol_version") || span_is(name, "driver_version"))
      session->says_update = tag != COMMAND_TAG_MERGE;
  }
}

session_t *session_new(const rewrite_options_t *options, span_t startup,
                       const session_hooks_t *hooks, void *owner) {
  session_t *session = malloc(sizeof *session);
  if (!session)
    return nullptr;
  /* The login ends with a ReadyForQuery. Until then the server has not said what it is. */
  *session = (session_t){
      .hooks = hooks,
      .owner = owner,
      .options = options,
      .from_client = {.handler = &client_handler, .to = SIDE_SERVER},
      .from_server = {.handler = &server_handler, .to = SIDE_CLIENT},
      .transaction.status = 'I',
      .facts = {.epoch = 1, .alteration = ALTERING},
  };
  read_startup(session, startup);
  if (expect_push(&session->expected, EXPECT_QUERY_END, 0, nullptr))
    return session;
  session_free(session);
  return nullptr;
}

void session_free(session_t *session) {
  if (!session)
    return;
  task_end(session);
  grouping_free(session->grouping);
  expect_free(&session->expected, &session->registry);
  registry_free(&session->registry);
  report_free(session);
  facts_forget(&session->facts);
  retry_free(&session->retry);
  stream_free(&session->from_client);
  stream_free(&session->from_server);
  free(session);
}

void session_fail(session_t *session, const char *sqlstate, const char *message) {
  if (session->failure)
    return;
  session->failure = message;
  stream_release(&session->from_server, session);
  buf_t error = {};
  wire_put_error(&error, "FATAL", sqlstate, message, nullptr);
  if (!error.failed && !stream_is_midway(&session->from_server))
    stream_insert(&session->from_server, session, buf_span(&error));
  buf_free(&error);
}

void session_fail_for_memory(session_t *session) {
  session_fail(session, OUT_OF_MEMORY, "mergeproxy is out of memory");
}

const char *session_failure(const session_t *session) {
  return session->failure;
}

void session_take_in(session_t *session, intake_t next) {
  [[maybe_unused]] static const unsigned may_follow[] = {
      [INTAKE_REQUESTS] =
          TO(INTAKE_COPY_DATA) | TO(INTAKE_SKIPPED_BY_SERVER) | TO(INTAKE_SKIPPED_BY_PROXY),
      [INTAKE_COPY_DATA] = TO(INTAKE_REQUESTS) | TO(INTAKE_SKIPPED_BY_PROXY),
      [INTAKE_SKIPPED_BY_SERVER] = TO(INTAKE_REQUESTS),
      [INTAKE_SKIPPED_BY_PROXY] = TO(INTAKE_REQUESTS) | TO(INTAKE_SKIPPED_BY_SERVER),
  };
  STATE_ENTER(session->intake, next, may_follow);
}

void session_end_batch(session_t *session) {
  session->batch = (batch_t){.number = session->batch.number + 1};
  facts_lose_proof(&session->facts);
}

bool session_is_over_budget(const session_t *session) {
  return session->weight + session->expected.count * sizeof(handling_t) > SMALL_SHARE &&
         budget_is_spent();
}

/* A failure behind a plan's savepoint frees none of the transaction's locks, as the MERGE's own
 * would. Whichever of these fails, the transaction stays failed. */
static void fail_outside_savepoint(session_t *session, const handling_t *chore) {
  send_sql(session, SPAN("ROLLBACK TO " STAGE_SAVEPOINT), chore);
  send_sql(session, SPAN("RELEASE " STAGE_SAVEPOINT), chore);
  send_sql(session, SPAN(FAILING_SQL), chore);
  send_own_sync(session);
  send_close(session, 'P', SPAN(OWN_NAME), chore);
  send_close(session, 'S', SPAN(OWN_NAME), chore);
}

static void tidy_up(session_t *session) {
  if (session_has_open_batch(session) || session->intake != INTAKE_REQUESTS)
    return;
  if (session->leftovers == LEFTOVERS_PRESENT) {
    const handling_t chore = {.behalf = FOR_TIDINESS, .reply = REPLY_QUIET};
    send_close(session, 'P', SPAN(OWN_NAME), &chore);
    send_close(session, 'S', SPAN(OWN_NAME), &chore);
    send_close(session, 'S', SPAN(EXECUTED_STEP), &chore);
    if (session->may_leave_savepoint && session->transaction.status == 'E')
      fail_outside_savepoint(session, &chore);
    send_own_sync(session);
  }
  session->leftovers = LEFTOVERS_NONE;
  session->may_leave_savepoint = false;
}

/* Whatever waits, waits for the server to owe nothing, and for a gap between messages: a COPY may
 * fail while its data is passing. */
static bool is_quiet(const session_t *session) {
  return !session->failure && session->expected.count == 0 &&
         !stream_is_midway(&session->from_server) && !stream_is_midway(&session->from_client);
}

static void move_on(session_t *session) {
  bool was_blocked = client_handler.is_blocked(session) || session->intake == INTAKE_COPY_DATA;
  while (is_quiet(session) && !task_is_off_loop(session)) {
    session->awaits_quiet = false;
    facts_see_quiet(&session->facts);
    if (!session->task) {
      if (!retry_move_on(session))
        tidy_up(session);
      break;
    }
    task_resume(session);
  }
  if (was_blocked)
    stream_feed(&session->from_client, session, (span_t){});
}

/* The oldest MERGE is the one that the server is working on, or else the one that is being planned.
 */
static void report_progress(session_t *session) {
  const handling_t *head = expect_head(&session->expected)->handling;
  const task_t *task = session->task;
  if (head && head->merge.plan) {
    report_step(session, &head->merge);
  } else if (task_is_off_loop(session) && !session->reporter.step) {
    report_step(session, &(merge_label_t){.plan = plan_name(PLAN_AS_IS), .step = "plan"});
  } else if (!task && handling_is_clients(head) && !retry_is_under_way(session)) {
    report_step(session, nullptr);
  }
}

static bool end_turn(session_t *session) {
  send_catch_up(session);
  report_progress(session);
  return !session->failure;
}

bool session_feed(session_t *session, side_t from, span_t bytes) {
  bool was_midway = stream_is_midway(&session->from_client);
  if (from == SIDE_SERVER && session->task)
    runner_watch_clock(session, &session->task->runner);
  stream_feed(from == SIDE_CLIENT ? &session->from_client : &session->from_server, session, bytes);
  if (from == SIDE_SERVER || was_midway)
    move_on(session);
  return end_turn(session);
}

void session_work(session_t *session) {
  session->task->kind->think(session, session->task);
}

bool session_work_done(session_t *session) {
  task_enter(session->task, TASK_TO_ACT);
  move_on(session);
  return end_turn(session);
}

void session_cancel(session_t *session, span_t key, uint64_t requested_at) {
  task_t *task = session->task;
  if (!task || task->started > requested_at || sql_digest(key) != session->key_digest)
    return;
  /* If the server is still busy with an earlier request, the cancel is for that one. */
  const expectations_t *queue = &session->expected;
  task->is_cancelled |= queue->count == 0 || queue->popped >= task->first_expectation ||
                        expect_head(queue)->batch == (uint32_t)session->batch.number;
}

bool session_is_full(const session_t *session) {
  return client_handler.is_blocked(session) &&
         buf_len(&session->from_client.held) >= MOST_HELD_BYTES;
}

bool session_take_end_of_file(session_t *session) {
  bool may_read_again = session->retry.recording == RECORDING_COMPLETE;
  if (client_handler.is_blocked(session) || session->from_client.withholds || may_read_again)
    return false;
  retry_give_up(session);
  return true;
}

bool session_is_idle(const session_t *session) {
  return session->transaction.status == 'I' && session->expected.count == 0 && !session->task &&
         !session_has_open_batch(session) && buf_len(&session->from_client.held) == 0 &&
         session->from_client.remaining == 0;
}

bool session_is_between_replies(const session_t *session) {
  return !stream_is_midway(&session->from_server);
}
