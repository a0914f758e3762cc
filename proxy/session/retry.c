/* A plan made from remembered facts fails, before or without any lasting change, if another
 * connection has since altered its target too much. When that MERGE had its transaction to itself
 * and the client has sent nothing after it, its messages are read again in place of the error. */
#include "proxy/session/job.h"

enum { LONGEST_BATCH = 64 * 1024 };

void retry_forget(session_t *session) {
  buf_free(&session->retry.messages);
  session->retry.acknowledged = 0;
  session->retry.is_complete = session->retry.has_execute = false;
}

void retry_record(session_t *session, const message_t *message, bool starts_batch) {
  retry_t *retry = &session->retry;
  bool is_recording = buf_len(&retry->messages) > 0;
  bool is_first = starts_batch && retry->has_met_merge && !retry->is_under_way;
  retry->is_under_way &= message->type != 'S' && message->type != 'Q';
  retry->has_met_merge = false;
  if (!is_recording && !is_first)
    return;

  bool belongs = is_first || (!retry->is_complete && message->type != '\0' &&
                              strchr(retry->has_execute ? "S" : "BDES", message->type));
  if (!belongs || message_body(message).len < message->body_len ||
      buf_len(&retry->messages) + message->bytes.len > LONGEST_BATCH) {
    retry_forget(session);
    return;
  }
  if (is_first)
    retry_forget(session);
  buf_append(&retry->messages, message->bytes);
  retry->has_execute |= message->type == 'E';
  retry->is_complete = message->type == 'S' || message->type == 'Q';
}

static bool shows_stale_facts(span_t error) {
  span_t sqlstate = wire_error_field(error, 'C');
  span_t message = wire_error_field(error, 'M');
  if (wire_error_field(error, 'W').len > 0)
    return false; /* It comes from inside a trigger or a function. */
  if (span_is(sqlstate, UNDEFINED_COLUMN))
    return span_contains(message, "ctid") || span_contains(message, "tableoid");
  return signal_recognise(sqlstate, message, SIGNAL_NONE) == SIGNAL_STALE_FACTS ||
         (span_is(sqlstate, INSUFFICIENT_PRIVILEGE) &&
          span_starts_with(message, "permission denied for"));
}

/* The client has its answers to some of the messages. A statement outlives the failure, but a
 * portal must be bound again. */
static buf_t messages_to_read_again(retry_t *retry) {
  buf_t again = {0};
  wire_reader_t reader = {.rest = buf_span(&retry->messages)};
  for (size_t index = 0; reader.rest.len > 0; index++) {
    span_t message = wire_read_bytes(&reader, 1 + (size_t)wire_peek_u32(reader.rest.base + 1));
    bool is_answered = index < retry->acknowledged;
    retry->hides_bind |= is_answered && message.base[0] == 'B';
    if (!is_answered || message.base[0] == 'B')
      buf_append(&again, message);
  }
  return again;
}

bool retry_instead_of(session_t *session, span_t error, const handling_t *handling) {
  retry_t *retry = &session->retry;
  const planned_t *planned = handling ? handling->planned : NULL;
  if (!retry->is_complete || retry->messages.failed || !planned ||
      handling->plan != PLAN_POSTGRES || planned->request->script.statements.count != 1 ||
      session->job || session->expected.ready_count != 1 || session->from_client.remaining > 0 ||
      !shows_stale_facts(error))
    return false;
  handling_t *hidden = handling_new(&(handling_t){.is_own = true});
  if (!hidden)
    return false;

  expectation_t *ready = expect_last(&session->expected);
  handling_free(ready->handling, &session->registry, true);
  ready->handling = hidden;
  buf_t held = messages_to_read_again(retry);
  buf_append(&held, buf_span(&session->from_client.held));
  buf_free(&session->from_client.held);
  session->from_client.held = held;
  session->from_client.wanted = 0;
  session->awaits_quiet = retry->is_under_way = true;
  retry_forget(session);
  session_forget(session);
  return true;
}
