/* A task's calls to the parser and the rewriter. This is thinking, and sends nothing. */
#include "proxy/session/task.h"

static const sql_error_t too_long = {PROGRAM_LIMIT_EXCEEDED,
                                     "a statement with MERGE is longer than 64 MB",
                                     "Load the rows into a table, and merge from that.", NO_OFFSET};

static bool start_plan(task_t *task, submission_t *submission) {
  planned_release(task->planned);
  task->planned = planned_new(submission);
  task->refusal = nullptr;
  task->is_out_of_memory |= !task->planned;
  return task->planned != nullptr;
}

void think_refuse(task_t *task, const sql_error_t *refusal) {
  if (start_plan(task, task->submission))
    task->refusal = refusal;
}

/* Not off the loop, where the facts may be forgotten meanwhile. */
bool think_of_repeat(session_t *session, task_t *task, bool can_retry) {
  if (task->phase != TASK_OFF_LOOP && !task->planned)
    task->repeat = recent_find(session->facts.recent, task->submission, can_retry);
  task->use = task->repeat ? kept_choose(session, task->repeat) : USE_AS_USUAL;
  task->is_repeat |= task->repeat != nullptr;
  return task->repeat != nullptr;
}

static bool is_ours(const session_t *session, const script_t *script) {
  VECTOR_EACH (statement, script->statements)
    if (statement_is_planned(statement) ||
        (statement_names_prepared(statement) &&
         registry_latest(&session->registry, statement->prepared)))
      return true;
  return false;
}

/* A server that has MERGE may take what the proxy cannot. */
static void refuse_if_merge(const session_t *session, task_t *task, const sql_error_t *error) {
  const script_t *script = &task->submission->script;
  bool is_left_to_server = session->options->mode == REWRITE_NEVER ||
                           plan_leaves_errors_to_server(&task->view.server, session->options);
  bool is_about_hint = strcmp(error->sqlstate, INVALID_PARAMETER_VALUE) == 0;
  if ((!is_left_to_server || is_about_hint) && routine_or_merge_is_in(&script->rules, script->text))
    think_refuse(task, error);
}

bool think_parse(const session_t *session, task_t *task) {
  script_t *script = &task->submission->script;
  if (task->text == TEXT_UNREAD) {
    bool has_ours = false;
    if (task->unseen > 0 || script->text.len > MAX_SCRIPT_BYTES)
      refuse_if_merge(session, task, &too_long);
    else if (!script_parse(script, session->options->advertise_version != 0))
      refuse_if_merge(session, task, &script->attempt.error);
    else
      has_ours = is_ours(session, script) ||
                 (task->kind == &query_task && task->view.transaction.next_block == BLOCK_OWN);
    task->text = has_ours || task->refusal ? TEXT_OURS : TEXT_FOREIGN;
  }
  return task->text == TEXT_OURS && !task->refusal;
}

bool think_plan(const session_t *session, task_t *task, submission_t *submission,
                plan_request_t request) {
  if (!start_plan(task, submission))
    return false;
  const view_t *view = &task->view;
  request.server = &view->server;
  request.options = session->options;
  request.answers = &view->answers;
  request.is_last_try = view->has_fresh_facts;
  request.is_alone = view->placement == PLACE_ALONE && request.purpose == PURPOSE_RUN &&
                     task->submission->script.statements.count == 1;
  request.is_in_block = task->kind == &query_task ||
                        (view->placement == PLACE_IN_BLOCK && request.purpose == PURPOSE_RUN);
  request.has_open_block = request.is_in_block || view->transaction.owns_block;
  request.earlier_stage_count = view->transaction.stage_count;
  task->subject = request.statement;

  plan_t *plan = &task->planned->plan;
  if (!plan_make(plan, &request))
    task->refusal = &plan->attempt.error;
  /* An offset would point into a text that the client is not looking at. */
  if (submission != task->submission)
    plan->attempt.error.offset = NO_OFFSET;
  planned_weigh(task->planned);
  return !task->refusal && plan->questions.count == 0;
}

bool think_plan_to_prepare(const session_t *session, task_t *task, const prepared_t *prepared) {
  submission_t *submission = prepared ? prepared->submission : task->submission;
  bool is_parse = buf_span(&submission->message).base[0] == 'P';
  plan_request_t request = {.statement =
                                prepared ? prepared->statement : submission_statement(submission),
                            .purpose = PURPOSE_PREPARE,
                            .is_for_one_use = is_parse && submission->fields.name.len == 0,
                            .parameter_types = submission->fields.parameter_types,
                            .can_retry = task_is_retry_sure(task) &&
                                         (!prepared || prepared_may_count_on_retry(prepared))};
  return think_plan(session, task, submission, request);
}

static bool declares_types(span_t types) {
  for (size_t i = 0; i < types.len; i++)
    if (types.base[i] != 0)
      return true;
  return false;
}

bool think_plan_execute(const session_t *session, task_t *task, const prepared_t *callee,
                        const statement_t *execute) {
  static const sql_error_t unsupported = {
      FEATURE_NOT_SUPPORTED,
      "this prepared MERGE cannot be run by EXPLAIN or EXECUTE on this server",
      "It runs as several statements. Run it in the way in which it was prepared.", NO_OFFSET};
  static const sql_error_t is_no_select = {"42809", "prepared statement is not a SELECT", nullptr,
                                           NO_OFFSET};
  if (statement_fills_table_from_write(execute, callee->statement)) {
    think_refuse(task, &is_no_select);
    return false;
  }
  if (execute->is_explained ||
      (!callee->is_from_sql && declares_types(callee->submission->fields.parameter_types))) {
    think_refuse(task, &unsupported);
    return false;
  }
  const script_t *script = &task->submission->script;
  size_t start = skim_next_code(&script->rules, script->text, execute->after_name).start;
  span_t arguments =
      span_slice(script->text, start < execute->end ? start : execute->end, execute->end);
  bool is_planned =
      think_plan(session, task, callee->submission,
                 (plan_request_t){
                     .statement = callee->statement, .is_executed = true, .arguments = arguments});
  if (task->planned)
    task->planned->executed =
        callee->is_from_sql ? callee->statement->prepared : callee->submission->fields.name;
  return is_planned;
}
