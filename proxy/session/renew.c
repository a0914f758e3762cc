/* A prepared MERGE lives on the server as its plan, under the client's name. When the facts have
 * changed it is planned again and, if that gives other SQL, replaced there. That is so however it
 * was prepared, and however it is run. */
#include "proxy/session/task.h"

static uint64_t digest_of(const planned_t *planned) {
  return sql_digest(sql_span(&planned_first_step(planned)->sql));
}

prepared_t *renew_register(session_t *session, span_t name, submission_t *submission,
                           const statement_t *statement, planned_t *planned) {
  prepared_t *change = registry_change(&session->registry, name, session->batch.number);
  if (!change)
    return nullptr;
  session->registry.has_held_large |= submission_is_large(submission);
  change->submission = submission_share(submission);
  change->statement = statement;
  change->planned = planned_share(planned);
  change->epoch = session->facts.epoch;
  change->digest = planned ? digest_of(planned) : 0;
  return change;
}

/* A stand-in is never run, and on Redshift asking would fix the snapshot before the lock is taken.
 * So it is kept until it fails, wherever a failure can be put up with. */
bool renew_is_due(const session_t *session, const prepared_t *prepared, uint64_t epoch,
                  bool is_retry_sure) {
  const planned_t *planned = prepared->planned;
  if (!planned || prepared->statement->kind != STATEMENT_MERGE ||
      (statement_prepares_merge(prepared->statement) && !prepared->is_from_sql))
    return false;
  bool could_count_on_retry =
      is_retry_sure && planned->plan.kind == PLAN_POSTGRES && prepared_may_count_on_retry(prepared);
  if (planned->plan.counts_on_retry != could_count_on_retry)
    return true;
  bool is_of_this_batch = prepared->batch == session->batch.number;
  if (planned->has_failed || kept_has_ended(session, planned) ||
      (prepared->digest == 0 && !is_of_this_batch))
    return true;
  if (prepared->epoch != epoch && (!planned->plan.is_stand_in || session->facts.are_fresh))
    return true;
  return !planned->plan.is_reusable && (!is_of_this_batch || prepared->has_been_used);
}

bool renew_adopt_plan(const session_t *session, task_t *task, prepared_t *prepared) {
  planned_release(prepared->planned);
  prepared->planned = planned_share(task->planned);
  prepared->epoch = task->view.epoch;
  prepared->batch = session->batch.number;
  prepared->has_been_used = false;
  prepared->was_offered_retry |= task_is_retry_sure(task);
  return digest_of(task->planned) != prepared->digest;
}

void renew_learn_types(session_t *session, span_t name, prepared_t *prepared) {
  send_describe(session, 'S', name, QUIETLY(.subject = prepared));
}

/* The client may encode its values by the types that the server first chose, so those must stay. */
static span_t types_of(const prepared_t *prepared) {
  span_t resolved = buf_span(&prepared->parameter_types);
  return resolved.len >= sizeof(uint16_t) ? span_after(resolved, sizeof(uint16_t))
                                          : prepared->submission->fields.parameter_types;
}

/* The step is a PREPARE, whose second word is the name. */
static void prepare_under_own_name(session_t *session, const prepared_t *prepared, span_t sql,
                                   const handling_t *handling) {
  const lexical_rules_t *rules = &prepared->submission->script.rules;
  lexeme_t name = skim_next_code(rules, sql, skim_next_code(rules, sql, 0).end);
  buf_t renamed = {};
  buf_append(&renamed, SPAN("PREPARE " EXECUTED_STEP " "));
  buf_append(&renamed, span_after(sql, name.end));
  if (renamed.failed)
    session_fail_for_memory(session);
  send_close(session, 'S', SPAN(EXECUTED_STEP), handling);
  send_sql(session, buf_span(&renamed), handling);
  send_close(session, 'S', SPAN(EXECUTED_STEP), handling);
  buf_free(&renamed);
}

/* The new SQL is first tried under another name: if it fails, the client must keep its statement.
 */
void renew_on_server(session_t *session, task_t *task, prepared_t *prepared, span_t name) {
  const step_t *step = planned_first_step(task->planned);
  handling_t handling = task_handling(task, step);
  handling.behalf = FOR_PROXY;
  handling.reply = REPLY_QUIET;
  if (prepared->is_from_sql)
    prepare_under_own_name(session, prepared, sql_span(&step->sql), &handling);
  else
    send_description(session, sql_span(&step->sql), types_of(prepared), &handling);
  send_close(session, 'S', name, &handling);
  handling.subject = prepared;
  handling.digest = digest_of(task->planned);
  prepared->digest = 0;
  if (prepared->is_from_sql)
    send_sql(session, sql_span(&step->sql), &handling);
  else
    send_parse(session, name, sql_span(&step->sql), types_of(prepared), &handling);
  if (prepared->first_columns)
    renew_learn_types(session, name, prepared);
  task_note_plan(session, task);
}
