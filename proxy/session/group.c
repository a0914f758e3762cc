/* Whether, and when, to run a group. The proxy never waits for the client to send more. It does
 * wait for the server to finish the executions before, and what arrives meanwhile joins the group.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/session/group_internal.h"
#include "proxy/session/parameters.h"
#include "rewrite/dialect.h"

/* The smallest groups that pay. Against prepared executions, a direct group must make up for the
 * recheck of its study, unless an earlier one has. Any other must stand in for so many bytes of
 * their SQL, with whose length their cost grows. */
enum { LEAST_FOR_WAREHOUSE = 3, LEAST_FOR_POSTGRES = 32, LEAST_FOR_FIRST_DIRECT = 96 };
enum { LEAST_PREPARED_BYTES = 256 * 1024 };
/* pgjdbc ends a batch after 256 executions. */
enum { MOST_NEEDED = 200 };
/* After so many in a row, more are likely to be on their way. */
enum { PROMISING_REPEATS = 16 };
#define DECLINED_NS (UINT64_C(10) * 1000 * 1000 * 1000)

void group_note_bind(session_t *session, span_t result_formats) {
  if (!session->grouping && !(session->grouping = calloc(1, sizeof *session->grouping)))
    return;
  grouping_t *grouping = session->grouping;
  grouping->repeats++;
  grouping->result_formats = sql_digest(result_formats);
  grouping->singles -= grouping->singles > 0;
}

void group_see_setting(session_t *session, span_t name) {
  if (session->registry.statements && SPAN_IN(name, "TimeZone", "DateStyle", "IntervalStyle"))
    session->reads_times_anew = true;
}

void group_forget(grouping_t *grouping) {
  if (!grouping || grouping->repeats == 0)
    return;
  planned_release(grouping->plan);
  submission_release(grouping->grouped);
  planned_release(grouping->study);
  *grouping = (grouping_t){.lasting = grouping->lasting};
}

void grouping_free(grouping_t *grouping) {
  group_forget(grouping);
  for (size_t i = 0; grouping && i < MOST_KEPT_STUDIES; i++)
    planned_release(grouping->lasting.studies[i].study);
  free(grouping);
}

void group_drop_study(grouping_t *grouping) {
  for (size_t i = 0; i < MOST_KEPT_STUDIES; i++)
    if (grouping->lasting.studies[i].study == grouping->study)
      grouping->lasting.studies[i].epoch = 0;
  planned_release(grouping->study);
  grouping->study = nullptr;
  grouping->is_unchecked = false;
}

/* It takes the place of one that is out of date, or else of the oldest. */
static void keep_study(session_t *session) {
  kept_study_t *kept = session->grouping->lasting.studies;
  size_t place = 0;
  while (place < MOST_KEPT_STUDIES - 1 && kept[place].epoch == session->facts.epoch)
    place++;
  planned_release(kept[place].study);
  memmove(kept + 1, kept, place * sizeof *kept);
  kept[0] = (kept_study_t){planned_share(session->grouping->study), session->facts.epoch};
}

static planned_t *find_kept_study(const session_t *session, const prepared_t *prepared) {
  for (size_t i = 0; i < MOST_KEPT_STUDIES; i++) {
    const kept_study_t *kept = &session->grouping->lasting.studies[i];
    if (kept->epoch == session->facts.epoch &&
        span_equal(kept->study->submission->fields.text, prepared->submission->fields.text) &&
        span_equal(kept->study->plan.batch->types, group_types_of(prepared)))
      return kept->study;
  }
  return nullptr;
}

static bool is_direct(const planned_t *study) {
  return batch_step(&study->plan, BATCH_DIRECT).len > 0;
}

void group_decline(session_t *session, const submission_t *submission) {
  grouping_t *grouping = session->grouping;
  grouping->singles = SIZE_MAX;
  grouping->lasting.declined = sql_digest(submission->fields.text);
  grouping->lasting.declined_epoch = session->facts.epoch;
  grouping->lasting.declined_at = session->hooks->now();
}

static bool was_declined(const session_t *session, const prepared_t *prepared) {
  const grouping_t *grouping = session->grouping;
  return grouping->lasting.declined_epoch == session->facts.epoch &&
         session->hooks->now() - grouping->lasting.declined_at < DECLINED_NS &&
         grouping->lasting.declined == sql_digest(prepared->submission->fields.text);
}

static void think_of_study(session_t *session, task_t *task) {
  think_plan(session, task, task->submission,
             (plan_request_t){.statement = task->prepared->statement,
                              .purpose = PURPOSE_GROUP,
                              .parameter_types = group_types_of(task->prepared)});
}

/* As if the client had sent it in a Parse. Returns NULL if memory is short. */
static submission_t *submit(session_t *session, span_t text, span_t types) {
  buf_t parse = {};
  size_t mark = wire_begin(&parse, 'P');
  wire_put_string(&parse, SPAN(OWN_NAME));
  wire_put_string(&parse, text);
  wire_put_u16(&parse, (uint16_t)(types.len / sizeof(uint32_t)));
  buf_append(&parse, types);
  wire_end(&parse, mark);
  message_t message = {'P', buf_len(&parse) - WIRE_HEADER_SIZE, .bytes = buf_span(&parse)};
  submission_t *submission =
      parse.failed
          ? nullptr
          : submission_new(&message, dialect_lexical_rules(&session->server), &session->weight);
  buf_free(&parse);
  return submission;
}

static void act_on_study(session_t *session, task_t *task) {
  grouping_t *grouping = session->grouping;
  if (!task->refusal && !extended_has_plan(session, task))
    return;
  const plan_t *plan = &task->planned->plan;
  if (!task->refusal && !is_direct(task->planned))
    grouping->grouped = submit(session, batch_step(plan, BATCH_MERGE), plan->batch->types);
  if (grouping->grouped || (!task->refusal && is_direct(task->planned))) {
    grouping->study = planned_share(task->planned);
    if (task->prepared->planned->plan.kind == PLAN_POSTGRES && task->submission->digest != 0 &&
        !find_kept_study(session, task->prepared))
      keep_study(session);
  } else {
    group_decline(session, task->submission);
  }
  task_end(session);
}

/* Returns true if it must wait for the server. */
static bool study(session_t *session, prepared_t *prepared) {
  static const task_kind_t study_task = {.think = think_of_study, .act = act_on_study};
  task_t *task = task_new(session, &study_task, prepared->submission);
  if (!task)
    return true;
  task->prepared = prepared_share(prepared);
  task_resume(session);
  return session->task != nullptr;
}

static bool is_plain_merge(const prepared_t *prepared, const planned_t *planned) {
  return planned && !prepared->is_from_sql && !prepared->statement->hints.report &&
         (planned->plan.kind == PLAN_POSTGRES || planned->plan.kind == PLAN_WAREHOUSE);
}

static bool is_in_same_transaction(const session_t *session, const portal_t *portal) {
  return portal->batch == (uint32_t)session->batch.number ||
         (session_is_settled(session) && session->transaction.status == 'T');
}

/* Returns the statement if the Bind repeats the MERGE that the transaction has just executed. That
 * has shown that the text is sound, has taken the locks, and leaves the portal as a group would. */
static prepared_t *find_repeated(const session_t *session, const message_t *message) {
  const portal_t *portal = registry_find_portal(&session->registry, SPAN(""));
  bind_t bind = parameters_read_bind(message_body(message));
  if (!portal || !portal->has_run || !is_in_same_transaction(session, portal) ||
      bind.portal.len > 0 || !is_plain_merge(portal->prepared, portal->planned))
    return nullptr;
  prepared_t *prepared = registry_find(&session->registry, bind.statement);
  return prepared && is_plain_merge(prepared, prepared->planned) &&
                 span_equal(prepared->submission->fields.text,
                            portal->prepared->submission->fields.text)
             ? prepared
             : nullptr;
}

/* A savepoint needs a block, and after a false end there is no telling whether there is one. */
static bool can_have_block(const session_t *session) {
  const transaction_t *transaction = &session->transaction;
  return transaction_block(transaction) != BLOCK_NONE ||
         (session->grouping->study->plan.batch->can_begin_late &&
          (!transaction->has_false_ends || transaction_has_status(transaction)));
}

/* A group takes up to three round trips more than a pipeline. At a millisecond each they cost as
 * much as the group itself. A long wait may have been chance, and counts for a hundred times its
 * length. */
static size_t distance(const session_t *session) {
  uint64_t round_trip = session->grouping->lasting.round_trip;
  bool counts = session->options->grouping == GROUPING_AUTO &&
                session->hooks->now() - session->grouping->lasting.timed_at < 100 * round_trip;
  return counts ? MAX(1, MIN(round_trip / NS_PER_MS, MOST_GROUPED_ROWS)) : 1;
}

/* One long wait after a short one is put down to a busy machine. */
static void end_wait(session_t *session) {
  grouping_t *grouping = session->grouping;
  if (grouping->asked_at == 0)
    return;
  grouping->lasting.timed_at = session->hooks->now();
  uint64_t wait = grouping->lasting.timed_at - grouping->asked_at;
  grouping->lasting.round_trip = grouping->lasting.was_near ? 0 : wait;
  grouping->lasting.was_near = wait < 2 * NS_PER_MS;
  grouping->asked_at = 0;
}

/* `study` may be NULL, and is then hoped to be direct. */
static size_t least_that_pays(const session_t *session, const prepared_t *prepared,
                              const planned_t *study) {
  if (prepared->planned->plan.kind == PLAN_WAREHOUSE)
    return LEAST_FOR_WAREHOUSE;
  size_t least = LEAST_FOR_POSTGRES;
  bool is_parsed_again = prepared->submission->fields.name.len == 0 && !prepared->has_been_used;
  bool is_long =
      session->grouping->has_grouped || session->grouping->repeats >= LEAST_FOR_FIRST_DIRECT;
  /* Each of several statements has a plan of its own to make and to keep warm. */
  bool is_another = prepared != registry_find_portal(&session->registry, SPAN(""))->prepared;
  size_t length = planned_first_step(prepared->planned)->sql.text.count;
  if (!is_parsed_again && study && !is_direct(study))
    least = MAX(least, MIN(LEAST_PREPARED_BYTES / length, MOST_NEEDED));
  else if (!is_parsed_again && !is_long && !is_another)
    least = LEAST_FOR_FIRST_DIRECT;
  return distance(session) * least;
}

static bool run_singly(grouping_t *grouping, size_t count) {
  grouping->singles = count;
  return false;
}

/* Returns NULL, and says how many are to run one by one, if there is no group that pays. */
static group_t *form_group(session_t *session, const message_t *message, size_t least) {
  grouping_t *grouping = session->grouping;
  extent_t found =
      group_gather(session, message->onward, MOST_GROUPED_ROWS >> grouping->failures, nullptr);
  span_t bytes = span_slice(message->onward, 0, found.bytes);
  group_t *group = found.count < least ? nullptr : group_new(session, bytes, found.count, least);
  if (group && (!group->is_ranked || group_count_rounds(group)))
    return group;
  group_free(group);
  run_singly(grouping, found.count);
  return nullptr;
}

/* Returns false if it is plain that waiting for the server would be in vain. */
static bool may_pay(session_t *session, const message_t *message, size_t least) {
  group_t *group = form_group(session, message, least);
  bool is_formed = group != nullptr;
  group_free(group);
  return is_formed;
}

/* Returns the study that says what pays; or NULL. Only one that can be rechecked is used again. */
static const planned_t *recall_study(session_t *session, const prepared_t *prepared) {
  grouping_t *grouping = session->grouping;
  planned_t *known = grouping->study ? grouping->study : find_kept_study(session, prepared);
  if (!grouping->study && known && batch_step(&known->plan, BATCH_RECHECK).len > 0) {
    grouping->study = planned_share(known);
    grouping->is_unchecked = true;
  }
  return known;
}

/* What another statement of this batch has set may not be reported before the Sync. A BEGIN, as
 * pgjdbc sends it there, sets nothing. */
static bool may_read_times_anew(const session_t *session) {
  return session->reads_times_anew || session->facts.alteration != ALTERED_NOTHING ||
         session->batch.other_statements > (session->transaction.has_had_begin ? 1 : 0);
}

/* The server owes nothing. */
static bool start(session_t *session, prepared_t *prepared, const message_t *message) {
  grouping_t *grouping = session->grouping;
  if (!grouping->study && study(session, prepared))
    return true;
  if (!grouping->study)
    return false;
  if (grouping->study->plan.batch->may_have_time_literal && may_read_times_anew(session))
    return run_singly(grouping, SIZE_MAX);
  group_t *group =
      form_group(session, message, least_that_pays(session, prepared, grouping->study));
  if (!group || can_have_block(session))
    return group && group_start(session, group);
  run_singly(grouping, group->count);
  group_free(group);
  return false;
}

static bool consider(session_t *session, prepared_t *prepared, const message_t *message) {
  grouping_t *grouping = session->grouping;
  bool is_staged = prepared->planned->plan.kind == PLAN_WAREHOUSE;
  end_wait(session);
  size_t least = least_that_pays(session, prepared, recall_study(session, prepared));
  size_t most = MOST_GROUPED_ROWS >> grouping->failures;
  if (most < least) {
    grouping->failures = 0;
    return run_singly(grouping, 2 * least);
  }
  bool is_busy = session->expected.count > 0;
  extent_t found = group_gather(session, message->onward, least, nullptr);
  bool is_promising =
      found.may_grow && is_busy && (is_staged || grouping->repeats >= PROMISING_REPEATS);
  /* After a Sync, the server is idle only because the client has just gone on. */
  if (!is_busy && session->batch.state != BATCH_HAS_RUN &&
      group_gather(session, message->onward, most, nullptr).may_grow)
    return run_singly(grouping, 1);
  /* A server that keeps up with the client is not made to report after every few executions. */
  bool keeps_up = !is_busy && !is_staged && grouping->repeats >= PROMISING_REPEATS;
  if (found.count < least && !is_promising)
    return run_singly(grouping, keeps_up && found.may_grow ? least : found.count);

  if (buf_len(&prepared->parameter_types) == 0)
    renew_learn_types(session, parameters_read_bind(message_body(message)).statement, prepared);
  if (session->expected.count > 0) {
    if (grouping->study && found.count >= least && !may_pay(session, message, least))
      return false;
    /* Only behind a few executions does the wait tell how far away the server is. */
    if (grouping->repeats <= PROMISING_REPEATS)
      grouping->asked_at = session->hooks->now();
    return client_await_quiet(session) == MESSAGE_LATER;
  }
  if (session->retry.recording != RECORDING_NOTHING || session_is_over_budget(session))
    return run_singly(grouping, found.count);
  return start(session, prepared, message);
}

bool group_takes_bind(session_t *session, const message_t *message) {
  grouping_t *grouping = session->grouping;
  bool may_repeat =
      grouping && grouping->repeats > 0 && session->options->grouping != GROUPING_NEVER;
  prepared_t *prepared = may_repeat ? find_repeated(session, message) : nullptr;
  if (!prepared) {
    group_forget(grouping);
    return false;
  }
  if (grouping->singles == 0 && was_declined(session, prepared))
    grouping->singles = SIZE_MAX;
  return grouping->singles == 0 && consider(session, prepared, message);
}
