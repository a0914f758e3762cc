/* The client's Bind. Most go straight on; one whose statement must first be renewed, or whose lock
 * must first be taken, has a task. */
#include "proxy/session/extended.h"
#include "proxy/session/parameters.h"

/* The statement whose plan would run. */
static prepared_t *merge_behind(const session_t *session, prepared_t *prepared) {
  prepared_t *callee = extended_runnable(session, prepared, prepared->planned).callee;
  return callee ? callee : prepared;
}

/* Its steps are sent the parameters, each in its turn. */
static bool keep_parameters(portal_t *portal, span_t body) {
  if (!buf_try_reserve(&portal->bind, body.len))
    return false;
  buf_append(&portal->bind, body);
  weight_set(&portal->weight, body.len);
  return true;
}

/* Greenplum takes no BEGIN once a Bind has reached its segments. */
static bool begins_first(const session_t *session, const prepared_t *prepared) {
  runnable_t what = extended_runnable(session, prepared, prepared->planned);
  return session->server.kind == SERVER_GREENPLUM && runnable_is_stand_in(what) &&
         what.planned->plan.starts_at_bind;
}

/* The count must come as text, whatever formats the client asks for the rows that it will not get.
 * Returns false, having sent nothing, if there is no memory for it. */
static bool send_bind(session_t *session, prepared_t *prepared, span_t body, uint64_t lock) {
  bind_t bind = parameters_read_bind(body);
  runnable_t what = extended_runnable(session, prepared, prepared->planned);
  if (bind.portal.len > 0 && session_is_over_budget(session))
    return false;
  portal_t *portal =
      registry_change_portal(&session->registry, bind.portal, prepared, session->batch.number);
  if (!portal)
    return false;
  if (runnable_is_stand_in(what) && !keep_parameters(portal, body)) {
    registry_settle(&session->registry, &portal->layer, false);
    return false;
  }
  if (begins_first(session, prepared) && !extended_transaction_is_in_doubt(session))
    extended_ensure_block(session, nullptr);
  portal->lock_digest = lock;
  group_note_bind(session, bind.result_formats);
  if (runnable_is_stand_in(what) && !what.callee && buf_len(&prepared->parameter_types) == 0)
    renew_learn_types(session, bind.statement, prepared);
  bool wants_text = !reply_shows_rows(what.reply) && bind.is_whole;
  size_t name_start = bind.portal.len + 1;
  SEND_TO_SERVER(session, 'B', span_slice(body, 0, name_start),
                 kept_name_for(session, bind.statement),
                 span_slice(body, name_start + bind.statement.len,
                            body.len - (wants_text ? bind.result_formats.len : 0)),
                 wants_text ? SPAN("\0\0") : SPAN(""));
  handling_t handling = extended_handling(session, what);
  handling.portal_change = portal;
  send_expect(session, EXPECT_BIND, &handling);
  merge_behind(session, prepared)->has_been_used = true;
  session->transaction.is_empty = false; /* a portal would not outlive its end */
  return true;
}

/* Binding the stand-in may fix Redshift's snapshot, which must not be older than the lock. */
static bool locks_first(const session_t *session, const prepared_t *prepared) {
  return session->server.kind == SERVER_REDSHIFT &&
         runnable_is_stand_in(extended_runnable(session, prepared, prepared->planned));
}

static void think(session_t *session, task_t *task) {
  prepared_t *stale = task->stale;
  if (stale)
    think_plan_to_prepare(session, task, stale);
  else if (locks_first(session, task->prepared))
    extended_plan_run(session, task,
                      extended_runnable(session, task->prepared, task->prepared->planned).callee);
}

/* Returns false if it has ended the task, or must wait for the server. */
static bool renew(session_t *session, task_t *task, span_t name) {
  prepared_t *stale = task->stale;
  if (!extended_has_plan(session, task))
    return false;
  bool is_replaced = renew_adopt_plan(session, task, stale);
  if (is_replaced)
    renew_on_server(session, task, stale,
                    stale == task->prepared ? name : task->prepared->statement->prepared);
  task->stale = nullptr;
  bool waits = (is_replaced && stale->first_columns) || locks_first(session, task->prepared);
  prepared_release(stale);
  if (waits && session->expected.count > 0)
    send_flush(session);
  else if (waits)
    task_resume(session);
  return !waits;
}

/* The server cannot see that a statement's result has changed if it has been replaced, and the
 * client would misread the rows. */
static bool keeps_result_type(session_t *session, task_t *task) {
  static const sql_error_t other_columns = {
      FEATURE_NOT_SUPPORTED, "cached plan must not change result type", nullptr, NO_OFFSET};
  if (task->prepared->columns == task->prepared->first_columns)
    return true;
  task_fail_with(session, task, &other_columns);
  return false;
}

static bool is_current(session_t *session, task_t *task, span_t name) {
  return (!task->stale || renew(session, task, name)) && keeps_result_type(session, task);
}

/* Any refusal, and the other questions, are left for the Execute. */
static void act(session_t *session, task_t *task) {
  span_t body = buf_span(&task->message);
  if (!is_current(session, task, parameters_read_bind(body).statement))
    return;
  uint64_t lock = 0;
  if (locks_first(session, task->prepared) && task_has_questions(task)) {
    if (ask_find_lock(task)) {
      extended_ensure_block(session, nullptr);
      lock = ask_for_lock(session, task);
    } else if (task->asked == ASKED_NOTHING || task->planned->plan.kind == PLAN_AS_IS) {
      extended_has_plan(session, task);
      return;
    }
  }
  if (send_bind(session, task->prepared, body, lock))
    task_end(session);
  else
    task_fail_with(session, task, &task_no_memory);
}

static void start_task(session_t *session, const task_kind_t *kind, prepared_t *prepared,
                       prepared_t *stale, const message_t *message) {
  task_t *task = extended_new_task(session, kind, prepared, message);
  if (!task)
    return;
  task->stale = prepared_share(stale);
  task_resume(session);
}

/* Returns the statement that must be renewed before this one is used, or NULL. */
static prepared_t *find_stale(session_t *session, prepared_t *prepared, const message_t *message) {
  prepared_t *merge = merge_behind(session, prepared);
  retry_watch(session, prepared->submission, message);
  if (!merge->planned)
    return nullptr;
  facts_prepare_for(session, prepared->submission);
  bool has_other_columns = merge->columns != merge->first_columns;
  bool is_due = renew_is_due(session, merge, session->facts.epoch, retry_is_sure(session));
  return has_other_columns || is_due ? merge : nullptr;
}

fate_t bind_take(session_t *session, const message_t *message) {
  static const task_kind_t bind_task = {.think = think, .act = act};
  wire_reader_t reader = {.rest = message_body(message)};
  span_t portal = wire_read_string(&reader);
  span_t name = wire_read_string(&reader);
  bool may_see_more = !message_is_whole(message) && !message->lacks_room;
  if (reader.overrun && session->registry.statements && may_see_more)
    return MESSAGE_WHOLE;
  if (extended_statement_is_in_doubt(session, name))
    return client_await_quiet(session);
  prepared_t *prepared = reader.overrun ? nullptr : registry_find(&session->registry, name);
  if (!prepared) {
    control_t control = transaction_see_bind(&session->transaction, name);
    if (name.len > 0 || reader.overrun)
      kept_see_passing(session, control);
    session->transaction.is_empty = false;
    return extended_pass_ending_portal(session, EXPECT_BIND, portal);
  }
  if (may_see_more)
    return MESSAGE_WHOLE;
  if ((locks_first(session, prepared) || begins_first(session, prepared)) &&
      extended_transaction_is_in_doubt(session))
    return client_await_quiet(session);
  if (name.len > 0)
    kept_see_task(session);
  prepared_t *stale = find_stale(session, prepared, message);
  if (stale || locks_first(session, prepared) || message->lacks_room ||
      !send_bind(session, prepared, message_body(message), 0))
    start_task(session, &bind_task, prepared, stale, message);
  return MESSAGE_DROP;
}

static void think_of_describe(session_t *session, task_t *task) {
  if (task->stale)
    think(session, task);
}

static void act_on_describe(session_t *session, task_t *task) {
  prepared_t *prepared = task->prepared;
  span_t name = span_until(span_after(buf_span(&task->message), 1), '\0');
  if (!is_current(session, task, name))
    return;
  handling_t handling =
      extended_handling(session, extended_runnable(session, prepared, prepared->planned));
  send_describe(session, 'S', name, &handling);
  task_end(session);
}

/* In a failed transaction nothing can be asked. */
bool bind_renews_for_describe(session_t *session, prepared_t *prepared, const message_t *message) {
  static const task_kind_t describe_task = {.think = think_of_describe, .act = act_on_describe};
  prepared_t *stale =
      session->transaction.status == 'E' ? nullptr : find_stale(session, prepared, message);
  if (stale)
    start_task(session, &describe_task, prepared, stale, message);
  return stale != nullptr;
}
