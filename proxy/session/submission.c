#include "proxy/session/submission.h"

#include <stdlib.h>

#include "proxy/session/retry.h"

bool submission_read_fields(const message_t *message, sql_fields_t *fields) {
  wire_reader_t reader = {.rest = message_body(message)};
  *fields = (sql_fields_t){};
  if (message->type == 'P')
    fields->name = wire_read_string(&reader);
  if (!message_is_whole(message)) {
    fields->text = reader.rest;
    return !reader.overrun;
  }
  fields->text = wire_read_string(&reader);
  if (message->type == 'P')
    fields->parameter_types = wire_read_bytes(&reader, wire_read_u16(&reader) * sizeof(uint32_t));
  return !reader.overrun && reader.rest.len == 0;
}

uint64_t submission_digest(const sql_fields_t *fields) {
  return sql_digest(fields->text) * 31 + sql_digest(fields->parameter_types);
}

static void weigh(submission_t *submission) {
  weight_set(&submission->weight,
             buf_extent(&submission->message).capacity + submission->script.attempt.pool.total);
}

submission_t *submission_new(const message_t *message, lexical_rules_t rules, size_t *total) {
  submission_t *submission = calloc(1, sizeof *submission);
  if (!submission)
    return nullptr;
  submission->references = 1;
  submission->weight.total = total;
  bool has_room = buf_try_reserve(&submission->message, message->bytes.len);
  if (has_room)
    buf_append(&submission->message, message->bytes);
  message_t copy = *message;
  copy.bytes = buf_span(&submission->message);
  if (!has_room || !submission_read_fields(&copy, &submission->fields)) {
    submission_release(submission);
    return nullptr;
  }
  if (message->body_len <= RETRY_MOST_BYTES)
    submission->digest = submission_digest(&submission->fields);
  submission->script = (script_t){.text = submission->fields.text, .rules = rules};
  weigh(submission);
  return submission;
}

submission_t *submission_share(submission_t *submission) {
  if (submission)
    submission->references++;
  return submission;
}

void submission_release(submission_t *submission) {
  if (!submission || --submission->references > 0)
    return;
  weight_set(&submission->weight, 0);
  script_free(&submission->script);
  buf_free(&submission->message);
  free(submission);
}

planned_t *planned_new(submission_t *submission) {
  planned_t *planned = calloc(1, sizeof *planned);
  if (planned)
    *planned = (planned_t){.references = 1,
                           .weight.total = submission->weight.total,
                           .submission = submission_share(submission)};
  return planned;
}

planned_t *planned_share(planned_t *planned) {
  if (planned)
    planned->references++;
  return planned;
}

void planned_release(planned_t *planned) {
  if (!planned || --planned->references > 0)
    return;
  weight_set(&planned->weight, 0);
  plan_free(&planned->plan);
  submission_release(planned->submission);
  free(planned);
}

void planned_weigh(planned_t *planned) {
  weight_set(&planned->weight, planned->plan.attempt.pool.total);
  weigh(planned->submission);
}
