/* Sends the steps of a plan that is more than one statement, for a Query and an Execute alike.
 *
 * Each step is a statement of the proxy's own in the extended protocol, so that a failure skips the
 * rest, the server shows the step that is running, and a Flush tells when it has ended. They are
 * sent all at once, unless one of them must stand alone or the client has a statement_timeout. */
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#include "proxy/session/parameters.h"
#include "proxy/session/task.h"

enum { NS_PER_MS = 1000 * 1000 };

static const sql_error_t timed_out = {
    QUERY_CANCELED, "canceling statement due to statement timeout", nullptr, NO_OFFSET};

bool runner_is_needed(const task_t *task) {
  const plan_t *plan = &task->planned->plan;
  return !plan->is_stand_in && (plan->steps.count > 1 || plan->needs_transaction ||
                                planned_first_step(task->planned)->stands_alone);
}

void runner_reset(const session_t *session, runner_t *runner) {
  *runner = (runner_t){.began = session->hooks->now(),
                       .preceding = expect_next_number(&session->expected)};
}

void runner_watch_clock(const session_t *session, runner_t *runner) {
  if (session->expected.popped < runner->preceding)
    runner->began = session->hooks->now();
}

/* The server gives each statement the whole of the timeout. */
void runner_ask_for_timeout(session_t *session, task_t *task) {
  plan_kind_t kind = task->planned->plan.kind;
  if (task->runner.has_asked_timeout || (kind != PLAN_WAREHOUSE && kind != PLAN_APPEND_ONLY))
    return;
  task->runner.has_asked_timeout = true;
  send_sql(
      session, SPAN(READ_TIMEOUT_SQL),
      QUIETLY(.effect = EFFECT_SHOWS_TIMEOUT, .merge = task_label(task), .planned = task->planned));
}

void runner_take_timeout(runner_t *runner, span_t setting) {
  static const struct {
    const char *name;
    uint64_t ms;
  } units[] = {{"s", 1000}, {"min", 60000}, {"h", 3600000}, {"d", 86400000}};
  size_t digits = 0;
  while (digits < setting.len && setting.base[digits] >= '0' && setting.base[digits] <= '9')
    digits++;
  runner->timeout_ms = trailing_number(span_slice(setting, 0, digits));
  for (size_t i = 0; i < COUNT_OF(units); i++)
    if (span_is(span_after(setting, digits), units[i].name))
      runner->timeout_ms *= units[i].ms;
}

/* A setting that is local to the transaction would not last from one step to the next without. */
static bool is_timed(const task_t *task) {
  const plan_t *plan = &task->planned->plan;
  return task->runner.timeout_ms > 0 && plan->needs_transaction;
}

static const char *name_of(const task_t *task, const step_t *step) {
  static const char *const verbs[] = {"create", "select", "insert", "update",
                                      "delete", "drop",   "lock",   "execute"};
  span_t sql = sql_span(&step->sql);
  lexeme_t first = skim_next_code(&task->submission->script.rules, sql, 0);
  for (size_t i = 0; !step->name && i < COUNT_OF(verbs); i++)
    if (span_is_nocase(span_slice(sql, first.start, first.end), verbs[i]))
      return verbs[i];
  return step->name ? step->name : "merge";
}

static handling_t handling_of(const task_t *task, const step_t *step) {
  handling_t handling = task_handling(task, step);
  portal_t *portal = task->runner.portal;
  handling.merge.step = name_of(task, step);
  handling.limited = portal && portal->row_limit > 0 ? portal : nullptr;
  return handling;
}

/* For a statement that the runner adds to the plan. */
static handling_t handling_beside(const task_t *task, const step_t *step, effect_t effect) {
  handling_t handling = handling_of(task, step);
  return (handling_t){.behalf = effect == EFFECT_NONE ? FOR_PROXY : FOR_CLIENT,
                      .reply = REPLY_HIDDEN,
                      .effect = effect,
                      .merge = handling.merge,
                      .planned = task->planned,
                      .limited = handling.limited};
}

static void set_timeout(session_t *session, uint64_t ms, const handling_t *handling) {
  char sql[100];
  (void)snprintf(sql, sizeof sql,
                 "SELECT pg_catalog.set_config('statement_timeout', '%" PRIu64 "', true)", ms);
  send_sql(session, span_of(sql), handling);
}

/* Gives the step what is left of the timeout. Returns false if it has failed the task instead. */
static bool limit_time(session_t *session, task_t *task, const step_t *step) {
  uint64_t spent = (session->hooks->now() - task->runner.began) / NS_PER_MS;
  if (spent >= task->runner.timeout_ms) {
    task_fail_with(session, task, &timed_out);
    return false;
  }
  handling_t handling = handling_beside(task, step, EFFECT_NONE);
  set_timeout(session, task->runner.timeout_ms - spent, &handling);
  return true;
}

static void send_step(session_t *session, const task_t *task, const step_t *step,
                      const handling_t *handling) {
  const portal_t *portal = task->runner.portal;
  bool gives_rows = step->reply == REPLY_RETURNING;
  own_statement_t statement = {.sql = sql_span(&step->sql), .is_described = gives_rows && !portal};
  buf_t types = {};
  if (portal) {
    bind_t bind = parameters_read_bind(buf_span(&portal->bind));
    statement.result_formats = gives_rows ? bind.result_formats : (span_t){};
    if (step->takes_parameters) {
      parameters_choose_types(&types, task->prepared, bind.parameters, statement.sql);
      statement.parameters = bind.parameters;
      statement.types = buf_span(&types);
    }
  }
  if (types.failed)
    session_fail_for_memory(session);
  send_statement(session, statement, handling);
  buf_free(&types);
}

/* The client's tag follows the last of it all, since even a commit may fail. */
static void send_ending(session_t *session, const task_t *task, const step_t *last) {
  handling_t handling = handling_beside(
      task, last, task->runner.commits ? EFFECT_ENDS_BLOCK_AND_MERGE : EFFECT_ENDS_MERGE);
  if (task->runner.commits) {
    handling.merge.step = "commit";
    send_sql(session, SPAN("COMMIT"), &handling);
  } else {
    set_timeout(session, task->runner.timeout_ms, &handling);
  }
}

/* Returns true if the step must wait for the server. One that stands alone has a Sync on either
 * side. */
static bool pause_before(session_t *session, task_t *task, const step_t *step) {
  runner_t *runner = &task->runner;
  bool needs_sync = step->stands_alone || (runner->next > 0 && step[-1].stands_alone);
  if (needs_sync && runner->synced_at != expect_next_number(&session->expected)) {
    send_own_sync(session);
    runner->synced_at = expect_next_number(&session->expected);
    return true;
  }
  return is_timed(task) && runner->next > 0 && session->expected.count > 0;
}

void runner_resume(session_t *session, task_t *task) {
  assert(task->phase == TASK_RUNNING);
  runner_t *runner = &task->runner;
  const plan_t *plan = &task->planned->plan;
  const step_t *last = &plan->steps.items[plan->steps.count - 1];
  bool has_ending = runner->commits || is_timed(task);
  for (; runner->next < plan->steps.count; runner->next++) {
    const step_t *step = &plan->steps.items[runner->next];
    if (pause_before(session, task, step) || (is_timed(task) && !limit_time(session, task, step)))
      return;
    handling_t handling = handling_of(task, step);
    handling.effect = step == last && !has_ending ? EFFECT_ENDS_MERGE : EFFECT_NONE;
    send_step(session, task, step, &handling);
    if (handling.effect == EFFECT_NONE)
      send_flush(session);
  }
  if (has_ending)
    send_ending(session, task, last);
  runner->next = 0;
  task->kind->go_on(session, task);
}

void runner_start(session_t *session, task_t *task) {
  assert(task->runner.next == 0);
  task_enter(task, TASK_RUNNING);
  task_note_plan(session, task);
  session->may_leave_savepoint |= task->planned->plan.has_savepoint;
  if (session->leftovers == LEFTOVERS_NONE)
    session->leftovers = LEFTOVERS_POSSIBLE;
  if (task->planned->executed.len > 0)
    send_close(session, 'S', SPAN(EXECUTED_STEP), QUIETLY());
  send_flush(session);
  runner_resume(session, task);
}

/* What follows a step that stands alone only undoes what was committed before it. */
bool runner_clean_up(session_t *session, task_t *task) {
  runner_t *runner = &task->runner;
  if (runner->next == 0 || !task->planned->plan.steps.items[runner->next - 1].stands_alone)
    return false;
  const plan_t *plan = &task->planned->plan;
  for (; runner->next < plan->steps.count; runner->next++) {
    send_step(session, task, &plan->steps.items[runner->next],
              &(handling_t){.behalf = FOR_TIDINESS, .reply = REPLY_QUIET});
    send_own_sync(session);
  }
  runner->next = 0;
  return true;
}
