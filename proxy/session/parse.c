/* The client's Parse of a MERGE, or of SQL that prepares, executes or deallocates one. */
#include "proxy/session/extended.h"

static bool take_recent_plan(session_t *session, task_t *task) {
  if (!think_of_repeat(session, task, task_is_retry_sure(task)))
    return false;
  const repeat_t *repeat = task->repeat;
  task->planned = planned_share(use_runs_kept(task->use) ? repeat->kept : repeat->planned);
  task->subject = submission_statement(task->submission);
  return true;
}

static void think(session_t *session, task_t *task) {
  if (!think_parse(session, task) || take_recent_plan(session, task))
    return;
  /* Several statements are an error, which the server gives. */
  const statement_t *statement = submission_statement(task->submission);
  if (task->submission->script.statements.count != 1)
    task->text = TEXT_FOREIGN;
  else if (statement_is_planned(statement) && think_plan_to_prepare(session, task, nullptr) &&
           task->planned->plan.steps.count == 0)
    task->text = TEXT_FOREIGN;
}

static bool is_rewritten(const task_t *task) {
  return task->planned && task->planned->plan.kind != PLAN_AS_IS;
}

static handling_t handling_of(const task_t *task) {
  if (!task->planned)
    return (handling_t){};
  handling_t handling = task_handling(task, planned_first_step(task->planned));
  handling.reply = REPLY_HIDDEN;
  handling.sql = is_rewritten(task) ? handling.sql : nullptr;
  return handling;
}

/* The placeholder ends the last unnamed statement, and fails wherever any Parse would. */
static void send_kept(session_t *session, const task_t *task, handling_t handling) {
  span_t name = SPAN(KEPT_NAME);
  send_parse(session, SPAN(""), SPAN(PLACEHOLDER_SQL), (span_t){}, &handling);
  if (task->use != USE_PREPARING)
    return;
  handling.behalf = FOR_PROXY;
  handling.change = nullptr;
  send_close(session, 'S', name, &handling);
  handling.effect = EFFECT_KEEPS;
  handling.kept = task->planned;
  send_parse(session, name, sql_span(handling.sql), task->submission->fields.parameter_types,
             &handling);
}

static void send_statement_as_planned(session_t *session, task_t *task) {
  const sql_fields_t *fields = &task->submission->fields;
  /* Behind a pooler, this may be the very server connection that a failed try has left it on. */
  if (retry_has_left_statement(session))
    send_close(session, 'S', fields->name, QUIETLY());
  handling_t handling = handling_of(task);
  handling.change = renew_register(session, fields->name, task->submission,
                                   submission_statement(task->submission), task->planned);
  if (handling.change)
    handling.change->was_offered_retry = task_is_retry_sure(task);
  else
    session_fail_for_memory(session);
  if (task->planned)
    task_note_plan(session, task);
  if (task->planned && fields->name.len == 0 && !task->is_repeat &&
      task->view.epoch == session->facts.epoch)
    recent_add(&session->facts.recent, task->planned, task_is_retry_sure(task));
  if (submission_statement(task->submission)->kind == STATEMENT_ROUTINE)
    facts_expect_alteration(&session->facts);
  if (use_runs_kept(task->use))
    send_kept(session, task, handling);
  else
    send_parse(session, fields->name, handling.sql ? sql_span(handling.sql) : fields->text,
               fields->parameter_types, &handling);
  if (task->use == USE_AFTER_TEST)
    send_sql(session, task->repeat->kept->plan.keep_test,
             QUIETLY(.effect = EFFECT_APPROVES_KEEPING, .merge = handling.merge,
                     .planned = handling.planned, .kept = task->repeat->kept));
  if (fields->name.len > 0 && is_rewritten(task) && !session->failure)
    renew_learn_types(session, fields->name, handling.change);
}

static void act(session_t *session, task_t *task) {
  span_t name = task->submission->fields.name;
  if (task->text == TEXT_FOREIGN) {
    task_pass_message(session, task);
    return;
  }
  if (name.len > 0 && session_is_over_budget(session))
    think_refuse(task, &task_no_memory);
  /* Even a Parse that fails ends the unnamed statement. */
  bool ends_unnamed = name.len == 0 && task->asked == ASKED_NOTHING;
  if (ends_unnamed && (task->refusal || task_has_questions(task)))
    send_close_aside(session, name, QUIETLY(.change = client_disown(session, name)));
  if (!extended_has_plan(session, task))
    return;
  send_statement_as_planned(session, task);
  task_end(session);
}

const task_kind_t parse_task = {.think = think, .act = act};
