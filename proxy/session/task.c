#include "proxy/session/task.h"

#include "rewrite/dialect.h"

#include <assert.h>
#include <stdlib.h>

/* Enough of a message for its name, and to send a refusal in its place. */
enum { REFUSED_BYTES = 1024 };

const sql_error_t task_no_memory = {
    OUT_OF_MEMORY, "mergeproxy has no memory to spare for this statement",
    "Its max_memory is in use. Try again, or send a smaller statement.", NO_OFFSET};

static const sql_error_t cancelled = {QUERY_CANCELED, "canceling statement due to user request",
                                      nullptr, NO_OFFSET};

void task_enter(task_t *task, phase_t phase) {
  [[maybe_unused]] static const unsigned may_follow[] = {
      [TASK_TO_THINK] = TO(TASK_OFF_LOOP) | TO(TASK_TO_ACT) | TO(TASK_RUNNING) | TO(TASK_CLOSING),
      [TASK_OFF_LOOP] = TO(TASK_TO_ACT),
      [TASK_TO_ACT] = TO(TASK_TO_THINK) | TO(TASK_CLOSING),
      [TASK_RUNNING] = TO(TASK_TO_THINK) | TO(TASK_CLOSING),
      [TASK_CLOSING] = 0,
  };
  STATE_ENTER(task->phase, phase, may_follow);
}

static tries_t count_tries(const session_t *session) {
  if (retry_is_sure(session))
    return TRIES_SURELY_MORE;
  return retry_protects(session) && session->retry.failures == 0 ? TRIES_LIKELY_MORE : TRIES_LAST;
}

task_t *task_new(session_t *session, const task_kind_t *kind, submission_t *submission) {
  assert(!session->task);
  task_t *task = malloc(sizeof *task);
  if (!task) {
    session_fail_for_memory(session);
    return nullptr;
  }
  *task = (task_t){.kind = kind,
                   .phase = TASK_TO_THINK,
                   .first_expectation = expect_next_number(&session->expected),
                   .tries = count_tries(session),
                   .submission = submission_share(submission),
                   .text = TEXT_OURS,
                   .query.joins_batch = session_has_open_batch(session)};
  runner_reset(session, &task->runner);
  task->started = task->runner.began;
  return session->task = task;
}

void task_end(session_t *session) {
  task_t *task = session->task;
  if (!task)
    return;
  session->streak.may_be_undone |= !task->is_repeat && task->submission;
  chunk_free(session, &task->query.chunk);
  cache_trim(&task->view.answers, 0);
  group_free(task->group);
  buf_free(&task->message);
  prepared_release(task->prepared);
  prepared_release(task->stale);
  portal_release(task->runner.portal);
  planned_release(task->planned);
  submission_release(task->submission);
  free(task);
  session->task = nullptr;
}

static submission_t *submit_start_of(session_t *session, message_t message) {
  if (message.bytes.len > REFUSED_BYTES)
    message.bytes.len = REFUSED_BYTES;
  return submission_new(&message, dialect_lexical_rules(&session->server), &session->weight);
}

void task_start_for_sql(session_t *session, const message_t *message, bool may_merge) {
  lexical_rules_t rules = dialect_lexical_rules(&session->server);
  submission_t *submission = recent_submission(session->facts.recent, message, rules);
  bool is_parsed = submission != nullptr;
  if (!submission && !message->lacks_room)
    submission = submission_new(message, rules, &session->weight);
  bool lacks_room = !submission;
  if (lacks_room && !(submission = submit_start_of(session, *message))) {
    session_fail_for_memory(session);
    return;
  }
  kept_see_task(session);
  retry_watch(session, submission, message);
  if (may_merge)
    facts_prepare_for(session, submission);
  task_t *task = task_new(session, message->type == 'Q' ? &query_task : &parse_task, submission);
  submission_release(submission);
  if (!task)
    return;
  task->unseen = message->body_len - message_body(message).len;
  if (lacks_room)
    think_refuse(task, &task_no_memory);
  else if (!is_parsed)
    task->text = TEXT_UNREAD;
  task_resume(session);
}

void task_see_failure(session_t *session) {
  task_t *task = session->task;
  if (task && session->expected.count > 0 && session->expected.popped >= task->first_expectation)
    task_enter(task, TASK_CLOSING);
}

static placement_t find_placement(const session_t *session) {
  if (session->batch.state == BATCH_HAS_RUN)
    return PLACE_IN_IMPLICIT;
  return session->transaction.status == 'I' ? PLACE_ALONE : PLACE_IN_BLOCK;
}

/* Once questions have been asked, the answers and the placement stay: they depend on each other. */
static void take_view(session_t *session, task_t *task) {
  view_t *view = &task->view;
  const facts_t *facts = &session->facts;
  bool is_unbound = task->asked == ASKED_NOTHING;
  if (view->epoch == 0 || (is_unbound && view->epoch != facts->epoch)) {
    cache_trim(&view->answers, 0);
    task->is_out_of_memory |= !cache_add_all(&view->answers, &facts->answers);
    view->epoch = facts->epoch;
  }
  if (is_unbound)
    view->placement = find_placement(session);
  view->server = session->server;
  view->transaction = session->transaction;
  view->alteration = facts->alteration;
  view->has_fresh_facts = facts->are_fresh;
  view->is_settled = session_is_settled(session);
}

/* A short EXECUTE may take long to plan. */
static bool is_large(const session_t *session, const task_t *task) {
  return !task->refusal && (submission_is_large(task->submission) ||
                            (session->registry.has_held_large &&
                             skim_has_letters(task->submission->fields.text, SPAN("execute"))));
}

/* Returns true if it has thought, and may act. */
static bool think(session_t *session, task_t *task) {
  if (!task->kind->think) {
    task_enter(task, TASK_TO_ACT);
    return true;
  }
  take_view(session, task);
  if (!is_large(session, task)) {
    task->kind->think(session, task);
    task_enter(task, TASK_TO_ACT);
  } else if (session->expected.count > 0) {
    send_flush(session);
  } else {
    task_enter(task, TASK_OFF_LOOP);
    session->hooks->defer(session->owner);
  }
  return task->phase == TASK_TO_ACT;
}

static void act(session_t *session, task_t *task) {
  task_enter(task, TASK_TO_THINK);
  if (task->is_out_of_memory)
    task_fail_with(session, task, &task_no_memory);
  else
    task->kind->act(session, task);
  if (session->task) {
    session->task->repeat = nullptr;
    session->task->use = USE_AS_USUAL;
  }
}

static void send_ready(session_t *session) {
  if (session->retry.outcome != OUTCOME_STALE)
    retry_give_up(session);
  buf_t out = {};
  wire_put_message(&out, 'Z', (span_t){&session->transaction.status, 1});
  send_to_client(session, &out);
}

/* Each turn takes the server one move nearer to where the client's own message would have left it.
 */
static void close_in_turn(session_t *session, task_t *task) {
  if (runner_clean_up(session, task))
    return;
  if (!task->kind->owes_ready) {
    if (!session_is_skipping(session))
      session_take_in(session, INTAKE_SKIPPED_BY_PROXY);
    task_end(session);
  } else if (session_has_open_batch(session)) {
    session_take_in(session, INTAKE_REQUESTS);
    send_own_sync(session);
  } else if (session->transaction.owns_block) {
    send_rollback(session);
  } else {
    session_end_batch(session);
    send_ready(session);
    task_end(session);
  }
}

/* Between the steps of a plan that has no transaction, what was written is committed. */
static bool can_be_cancelled(const task_t *task) {
  return task->submission && (task->phase != TASK_RUNNING || task->planned->plan.needs_transaction);
}

void task_resume(session_t *session) {
  task_t *task = session->task;
  assert(task->phase != TASK_OFF_LOOP);
  /* A Sync, which has no submission, is not skipped after a failure: it is where that ends. */
  if (session_is_skipping(session) && !task->submission)
    task_enter(task, TASK_CLOSING);
  if (task->phase == TASK_CLOSING) {
    close_in_turn(session, task);
  } else if (session_is_skipping(session)) {
    /* An earlier message of the client's has failed, and the server would have ignored this one. */
    task_end(session);
  } else if (task->is_cancelled && can_be_cancelled(task)) {
    task_fail_with(session, task, &cancelled);
  } else if (task->phase == TASK_RUNNING) {
    runner_resume(session, task);
  } else if (task->phase == TASK_TO_ACT ||
             (!ask_to_begin_again(session, task) && think(session, task))) {
    act(session, task);
  }
}

void task_pass_message(session_t *session, task_t *task) {
  const submission_t *submission = task->submission;
  span_t message = buf_span(&submission->message);
  bool may_alter = submission->script.statements.count == 0;
  VECTOR_EACH (statement, submission->script.statements)
    may_alter |= statement->may_alter;
  if (may_alter)
    facts_expect_alteration(&session->facts);
  if (retry_protects(session))
    retry_give_up(session);
  kept_see_passing(session, CONTROL_NONE);
  send_pace(session, message.base[0]);
  stream_insert(&session->from_client, session, message);
  if (task->unseen > 0)
    session->from_client.drops = false;
  client_note_passed(session, message.base[0], submission->fields.name);
  task_end(session);
}

void task_fail_with(session_t *session, task_t *task, const sql_error_t *error) {
  send_description(session, SPAN(FAILING_SQL), (span_t){},
                   QUIETLY(.merge = task_label(task), .planned = task->planned, .refusal = error));
  if (!task->kind->owes_ready) {
    task_end(session);
    return;
  }
  send_flush(session);
  task_enter(task, TASK_CLOSING);
}

void task_note_plan(session_t *session, const task_t *task) {
  const plan_t *plan = &task->planned->plan;
  session->transaction.is_empty &= plan->is_stand_in;
  session->transaction.stage_count += plan->uses_stage;
}

merge_label_t merge_label(const planned_t *planned, const statement_t *statement,
                          uint64_t started) {
  const plan_t *plan = &planned->plan;
  if (statement->kind != STATEMENT_MERGE || plan->kind == PLAN_ANSWER)
    return (merge_label_t){};
  return (merge_label_t){.plan = plan->kind == PLAN_AS_IS ? "native" : plan_name(plan->kind),
                         .step = "merge",
                         .target = plan->target,
                         .started = started,
                         .counts_on_retry = plan->counts_on_retry,
                         .wants_notice = statement->hints.report,
                         .is_upsert = plan->is_upsert,
                         .is_kept = planned_is_kept(planned)};
}

merge_label_t task_label(const task_t *task) {
  const plan_t *plan = task->planned ? &task->planned->plan : &(plan_t){};
  if (task->subject && task->subject->kind != STATEMENT_MERGE && !task->refusal)
    return (merge_label_t){};
  return (merge_label_t){.plan = plan_name(plan->kind),
                         .step = "plan",
                         .target = plan->target,
                         .started = task->started};
}

handling_t task_handling(const task_t *task, const step_t *step) {
  return (handling_t){.reply = step->reply,
                      .verb = step->verb,
                      .guards = step->guards,
                      .merge = merge_label(task->planned, task->subject, task->started),
                      .planned = task->planned,
                      .sql = &step->sql};
}
