#include "proxy/session/parameters.h"
#include "proxy/session/task.h"

/* A second failure means that the table was altered yet again. */
enum { MOST_FAILURES = 5 };

typedef struct {
  uint64_t first_reply; /* how many expectations came before its own */
  uint64_t number;
  size_t len;
} recorded_batch_t;

static void enter_recording(retry_t *retry, recording_t next) {
  constexpr unsigned ends = TO(RECORDING_COMPLETE) | TO(RECORDING_NOTHING);
  [[maybe_unused]] static const unsigned may_follow[] = {
      [RECORDING_NOTHING] = TO(RECORDING_LEAD_IN),
      [RECORDING_LEAD_IN] = TO(RECORDING_FLUSHED) | TO(RECORDING_REST) | ends,
      [RECORDING_FLUSHED] = TO(RECORDING_LEAD_IN) | TO(RECORDING_REST) | ends,
      [RECORDING_REST] = ends,
      [RECORDING_COMPLETE] = TO(RECORDING_LEAD_IN) | TO(RECORDING_NOTHING),
  };
  STATE_ENTER(retry->recording, next, may_follow);
}

static void enter_outcome(retry_t *retry, outcome_t next) {
  [[maybe_unused]] static const unsigned may_follow[] = {
      [OUTCOME_NOT_BEGUN] = TO(OUTCOME_OPEN),
      [OUTCOME_OPEN] = TO(OUTCOME_STALE) | TO(OUTCOME_NOT_BEGUN),
      [OUTCOME_STALE] = TO(OUTCOME_NOT_BEGUN),
  };
  STATE_ENTER(retry->outcome, next, may_follow);
}

static size_t batch_count(const retry_t *retry) {
  return buf_len(&retry->batches) / sizeof(recorded_batch_t);
}

static recorded_batch_t *batch_at(const retry_t *retry, size_t index) {
  return (recorded_batch_t *)buf_span(&retry->batches).base + index;
}

static void begin_batch(session_t *session) {
  retry_t *retry = &session->retry;
  recorded_batch_t batch = {expect_next_number(&session->expected), session->batch.number, 0};
  buf_append(&retry->batches, (span_t){(const char *)&batch, sizeof batch});
  enter_recording(retry, RECORDING_LEAD_IN);
  retry->is_repeatable = retry->is_sure = false;
  if (retry->batches.failed)
    session_fail_for_memory(session);
}

static bool fits(const retry_t *retry, const message_t *message) {
  return message_is_whole(message) &&
         buf_len(&retry->messages) + message->bytes.len <= RETRY_MOST_BYTES;
}

/* Whether all that has arrived is one Query, or one execution with its Sync. */
static bool is_one_run(span_t messages) {
  char types[8] = "";
  size_t count = 0;
  for (span_t message; count < sizeof types - 1 && (message = wire_take_message(&messages)).len;)
    if (message.base[0] != 'D')
      types[count++] = message.base[0];
  return messages.len == 0 &&
         (strcmp(types, "Q") == 0 || strcmp(types, "PBES") == 0 || strcmp(types, "BES") == 0);
}

void retry_watch(session_t *session, const submission_t *submission, const message_t *message) {
  retry_t *retry = &session->retry;
  if (retry->recording != RECORDING_NOTHING || session_has_open_batch(session) ||
      session->transaction.next_block != BLOCK_NONE || !fits(retry, message))
    return;
  begin_batch(session);
  retry->merge = submission->digest;
  retry->is_sure = retry->failures == 0 && session_is_settled(session) &&
                   session->transaction.status == 'I' && message->onward.len <= RETRY_MOST_BYTES &&
                   is_one_run(message->onward);
}

static bool is_in_lead_in(const retry_t *retry) {
  return retry->recording == RECORDING_LEAD_IN || retry->recording == RECORDING_FLUSHED;
}

bool retry_protects(const session_t *session) {
  return is_in_lead_in(&session->retry);
}

bool retry_is_sure(const session_t *session) {
  return retry_protects(session) && session->retry.is_sure;
}

bool retry_is_under_way(const session_t *session) {
  return session->retry.outcome == OUTCOME_STALE || session->retry.failures > 0;
}

void retry_note_plan(session_t *session, const planned_t *planned) {
  retry_t *retry = &session->retry;
  if (!is_in_lead_in(retry))
    return;
  retry->is_repeatable = planned->plan.is_reusable && !planned->plan.counts_on_retry &&
                         !planned->plan.needs_transaction &&
                         !submission_is_large(planned->submission) && retry->unhurried == 0;
  retry->epoch = session->facts.epoch;
}

static bool is_the_merge(const session_t *session, const prepared_t *prepared) {
  return prepared && prepared->submission->digest == session->retry.merge;
}

static bool binds_the_merge(const session_t *session, const message_t *message) {
  span_t name = parameters_read_bind(message_body(message)).statement;
  return message->type == 'B' && is_the_merge(session, registry_find(&session->registry, name));
}

static bool executes_the_merge(const session_t *session, const message_t *message) {
  span_t name = wire_read_string(&(wire_reader_t){.rest = message_body(message)});
  const portal_t *portal = registry_find_portal(&session->registry, name);
  return portal && is_the_merge(session, portal->prepared);
}

static bool repeats_the_merge(const session_t *session, const message_t *message) {
  const retry_t *retry = &session->retry;
  sql_fields_t fields;
  if (!retry->is_repeatable || retry->epoch != session->facts.epoch ||
      session->transaction.next_block != BLOCK_NONE)
    return false;
  if (message->type != 'P' && message->type != 'Q')
    return binds_the_merge(session, message);
  return submission_read_fields(message, &fields) && fields.name.len == 0 &&
         submission_digest(&fields) == retry->merge;
}

/* Whether the message will be skipped if the MERGE fails, or else can be read twice without harm.
 */
static bool may_be_recorded(const session_t *session, const message_t *message) {
  const retry_t *retry = &session->retry;
  char type = message->type;
  if (!fits(retry, message) || type == 'X')
    return false;
  if (retry->recording == RECORDING_REST || type == 'S' || type == 'H')
    return true;
  if (retry->recording == RECORDING_COMPLETE)
    return repeats_the_merge(session, message);
  return type == 'D' || binds_the_merge(session, message) ||
         (type == 'E' && executes_the_merge(session, message));
}

bool retry_admits(session_t *session, const message_t *message) {
  retry_t *retry = &session->retry;
  if (session_is_skipping(session))
    retry_give_up(session);
  if (retry->recording == RECORDING_NOTHING)
    return true;
  bool is_recorded = may_be_recorded(session, message);
  if (session->expected.count > 0 && (!is_recorded || retry->recording == RECORDING_FLUSHED))
    return false;
  if (!is_recorded)
    retry_give_up(session);
  else if (retry->recording == RECORDING_COMPLETE && message->type != 'H')
    begin_batch(session);
  return true;
}

void retry_record(session_t *session, const message_t *message) {
  retry_t *retry = &session->retry;
  if (retry->recording == RECORDING_NOTHING || retry->recording == RECORDING_COMPLETE ||
      session->failure)
    return;
  buf_append(&retry->messages, message->bytes);
  batch_at(retry, batch_count(retry) - 1)->len += message->bytes.len;
  if (retry->messages.failed)
    session_fail_for_memory(session);
  if (message->type == 'S' || message->type == 'Q' || message->type == 'F') {
    enter_recording(retry, RECORDING_COMPLETE);
  } else if (is_in_lead_in(retry) && message->type == 'E') {
    enter_recording(retry, RECORDING_REST);
    session->facts.proven_merge = retry->merge;
  } else if (is_in_lead_in(retry)) {
    enter_recording(retry, message->type == 'H' ? RECORDING_FLUSHED : RECORDING_LEAD_IN);
  }
}

/* Takes the replies that were kept back. What the server says of its own accord always goes on to
 * the client; the rest only if `is_wanted`, and if an earlier try has not delivered it. */
static void deliver(session_t *session, bool is_wanted) {
  retry_t *retry = &session->retry;
  buf_t replies = stream_take_withheld(&session->from_server, session);
  span_t rest = buf_span(&replies);
  for (span_t reply; (reply = wire_take_message(&rest)).len > 0;) {
    bool is_sent = is_wanted || reply.base[0] == 'A' || reply.base[0] == 'S';
    if (is_wanted && strchr("12tTn", reply.base[0])) {
      is_sent = ++retry->produced > retry->delivered;
      retry->delivered += is_sent;
    }
    if (is_sent)
      stream_insert(&session->from_server, session, reply);
  }
  buf_free(&replies);
}

static void drop_batches(session_t *session, size_t count) {
  retry_t *retry = &session->retry;
  deliver(session, true);
  report_settle(session, true);
  for (; count > 0; count--) {
    buf_consume(&retry->messages, batch_at(retry, 0)->len);
    buf_consume(&retry->batches, sizeof(recorded_batch_t));
  }
  if (batch_count(retry) == 0)
    enter_recording(retry, RECORDING_NOTHING);
  enter_outcome(retry, OUTCOME_NOT_BEGUN);
  retry->failures = 0;
  retry->delivered = retry->produced = 0;
  retry->unhurried -= retry->unhurried > 0;
  retry->closes_name = false;
}

void retry_give_up(session_t *session) {
  if (session->retry.recording != RECORDING_NOTHING)
    drop_batches(session, batch_count(&session->retry));
}

void retry_free(retry_t *retry) {
  buf_free(&retry->messages);
  buf_free(&retry->batches);
}

bool retry_has_left_statement(session_t *session) {
  bool has_left = session->retry.closes_name;
  session->retry.closes_name = false;
  return has_left;
}

/* Whether the reply shows that something of the client's has run, or has failed for good. */
static bool is_decisive(const session_t *session, const message_t *message,
                        const handling_t *handling) {
  bool is_clients =
      handling_is_clients(handling) && !(handling && handling->effect == EFFECT_UNDOABLE);
  switch (message->type) {
  case 'E':
    return session->retry.failures == MOST_FAILURES ||
           !errors_may_be_cured(session, message, handling, session->retry.failures > 0);
  case 'N': /* Notices of class 42 come from reading the text. */
    return is_clients && !span_starts_with(wire_error_field(message_body(message), 'C'), "42");
  case 'Z':
    return is_clients && session->retry.outcome == OUTCOME_OPEN;
  default:
    return is_clients && message->type != '\0' && strchr("CDdGIs", message->type);
  }
}

/* The batch may turn out to have no transaction to itself, or to have been skipped. */
static void begin_outcome(session_t *session) {
  if (session->expected.popped > batch_at(&session->retry, 0)->first_reply ||
      session_is_skipping(session) || session->transaction.status != 'I' ||
      session->transaction.since != SINCE_NOTHING) {
    retry_give_up(session);
    return;
  }
  enter_outcome(&session->retry, OUTCOME_OPEN);
  stream_withhold(&session->from_server);
}

/* The outcome of a batch may be known before its last reply, but the next begins only after that.
 */
void retry_see_reply(session_t *session, const message_t *message, const handling_t *handling) {
  retry_t *retry = &session->retry;
  if (retry->recording == RECORDING_NOTHING || session->failure)
    return;
  if (retry->outcome == OUTCOME_NOT_BEGUN &&
      session->expected.popped >= batch_at(retry, 0)->first_reply)
    begin_outcome(session);
  if (retry->outcome == OUTCOME_NOT_BEGUN)
    return;
  if (is_decisive(session, message, handling)) {
    drop_batches(session, retry->outcome == OUTCOME_STALE ? batch_count(retry) : 1);
  } else if (message->type == 'E') {
    enter_outcome(retry, OUTCOME_STALE);
    send_flush(session);
  }
}

/* A named statement outlives the failure, and its Parse would not be taken twice. */
static void close_parsed_name(session_t *session) {
  retry_t *retry = &session->retry;
  span_t messages = buf_span(&retry->messages);
  span_t name = wire_read_string(&(wire_reader_t){.rest = span_after(messages, WIRE_HEADER_SIZE)});
  const prepared_t *parsed = registry_find(&session->registry, name);
  if (messages.base[0] != 'P' || name.len == 0 || !parsed ||
      parsed->batch < batch_at(retry, 0)->number)
    return;
  send_close(session, 'S', name, QUIETLY(.change = client_disown(session, name)));
  send_own_sync(session);
  retry->closes_name = true;
}

/* On Redshift the batch may have begun a block of the proxy's own, which has failed with it. */
static void end_failed_batch(session_t *session) {
  if (session_has_open_batch(session))
    send_own_sync(session);
  session_take_in(session, INTAKE_REQUESTS);
  if (session->transaction.owns_block)
    send_rollback(session);
  session->transaction.next_block = BLOCK_NONE;
  session_end_batch(session);
}

static void read_again(session_t *session) {
  retry_t *retry = &session->retry;
  deliver(session, false);
  report_settle(session, false);
  end_failed_batch(session);
  close_parsed_name(session);
  facts_refresh(&session->facts);
  session->awaits_quiet = session->expected.count > 0;

  stream_unread(&session->from_client, buf_span(&retry->messages));
  if (batch_count(retry) > retry->unhurried)
    retry->unhurried = (unsigned)batch_count(retry);
  retry_free(retry);
  enter_recording(retry, RECORDING_NOTHING);
  enter_outcome(retry, OUTCOME_NOT_BEGUN);
  retry->failures++;
  retry->produced = 0;
}

bool retry_move_on(session_t *session) {
  if (session->retry.outcome == OUTCOME_STALE) {
    read_again(session);
    return true;
  }
  if (session->retry.outcome == OUTCOME_OPEN) {
    deliver(session, true);
    stream_withhold(&session->from_server);
  }
  return false;
}
