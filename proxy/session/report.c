#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/session/internal.h"

/* The count, and then what was inserted, updated, deleted and skipped. */
enum { CELLS_OF_TALLY = 5 };

/* The server cuts it to this. */
enum { LONGEST_APPLICATION_NAME = 63 };

typedef struct {
  planned_t *planned;
  merge_label_t merge;
  merge_outcome_t outcome;
  char sqlstate[6];
  const char *cause;
} failure_t;

uint64_t trailing_number(span_t text) {
  size_t start = text.len;
  while (start > 0 && text.base[start - 1] >= '0' && text.base[start - 1] <= '9')
    start--;
  uint64_t number = 0;
  for (; start < text.len; start++)
    number = number * 10 + (uint64_t)(text.base[start] - '0');
  return number;
}

void report_name_application(reporter_t *reporter, span_t name) {
  free(reporter->application_name);
  reporter->application_name =
      name.len > 0 ? strndup(name.base, MIN(name.len, LONGEST_APPLICATION_NAME)) : nullptr;
}

void report_count_row(reporter_t *reporter, span_t row, const handling_t *handling) {
  wire_reader_t reader = {.rest = row};
  uint16_t cells = wire_read_u16(&reader);
  uint64_t count = cells > 0 ? trailing_number(wire_read_value(&reader)) : 1;
  if (handling->reply == REPLY_COUNT_ROW)
    reporter->rows += count;
  if (cells != CELLS_OF_TALLY)
    return;
  reporter->inserted += trailing_number(wire_read_value(&reader));
  reporter->updated += trailing_number(wire_read_value(&reader));
  reporter->deleted += trailing_number(wire_read_value(&reader));
  reporter->skipped += trailing_number(wire_read_value(&reader));
  reporter->has_counts = true;
}

void report_count_tag(reporter_t *reporter, span_t tag, const handling_t *handling) {
  uint64_t count = trailing_number(tag);
  if (handling->reply == REPLY_COUNT_TAG ||
      (handling->reply == REPLY_RELAY && span_starts_with(tag, "MERGE ")))
    reporter->rows += count;
  reporter->inserted += handling->verb == VERB_INSERT ? count : 0;
  reporter->updated += handling->verb == VERB_UPDATE ? count : 0;
  reporter->deleted += handling->verb == VERB_DELETE ? count : 0;
  /* A step that gives a row for each row written has no other way to say none. */
  reporter->has_counts |=
      handling->verb != VERB_NONE || (handling->reply == REPLY_COUNT_ROW && count == 0);
}

void report_reset(reporter_t *reporter) {
  reporter->rows = 0;
  reporter->inserted = reporter->updated = reporter->deleted = reporter->skipped = 0;
  reporter->has_counts = reporter->is_suspended = false;
  buf_free(&reporter->held_tag);
}

static merge_report_t describe(const session_t *session, const merge_label_t *merge) {
  const char *application = session->reporter.application_name;
  return (merge_report_t){.plan = merge->plan,
                          .target = merge->target,
                          .server_pid = session->reporter.server_pid,
                          .application_name = span_of(application ? application : "")};
}

static void hand_over(session_t *session, merge_report_t *report, const merge_label_t *merge) {
  report->elapsed_ns = session->hooks->now() - merge->started;
  session->hooks->report(session->owner, report);
  session->reporter.step = nullptr;
}

static void send_notice(session_t *session, const merge_report_t *report) {
  char text[256];
  if (report->has_counts)
    (void)snprintf(text, sizeof text,
                   "MERGE: %" PRIu64 " inserted, %" PRIu64 " updated, %" PRIu64 " deleted, %" PRIu64
                   " skipped",
                   report->inserted, report->updated, report->deleted, report->skipped);
  else
    (void)snprintf(text, sizeof text,
                   "MERGE: %" PRIu64 " in all; the server did not count by action", report->rows);
  buf_t out = {};
  wire_put_notice(&out, "NOTICE", "00000", text, nullptr);
  send_to_client(session, &out);
}

void report_success(session_t *session, const merge_label_t *merge) {
  const reporter_t *reporter = &session->reporter;
  if (!merge->plan)
    return;
  merge_report_t report = describe(session, merge);
  report.outcome = MERGE_DONE;
  /* The client has been given fewer, or none, if the MERGE is suspended or inside a statement. */
  report.rows = reporter->is_suspended || buf_len(&reporter->held_tag) > 0
                    ? reporter->inserted + reporter->updated + reporter->deleted + reporter->skipped
                    : reporter->rows;
  report.group_size = merge->group_size;
  report.has_counts = reporter->has_counts;
  report.inserted = reporter->inserted;
  report.updated = reporter->updated;
  report.deleted = reporter->deleted;
  report.skipped = reporter->skipped;
  hand_over(session, &report, merge);
  if (merge->wants_notice)
    send_notice(session, &report);
}

static void hand_over_failure(session_t *session, const failure_t *failure) {
  merge_report_t report = describe(session, &failure->merge);
  report.plan = failure->outcome == MERGE_REFUSED ? plan_name(PLAN_AS_IS) : report.plan;
  report.outcome = failure->outcome;
  report.sqlstate = span_of(failure->sqlstate);
  report.cause = failure->cause;
  hand_over(session, &report, &failure->merge);
}

void report_failure(session_t *session, const handling_t *handling, merge_outcome_t outcome,
                    span_t sqlstate, const char *cause) {
  if (!handling->merge.plan)
    return;
  failure_t failure = {handling->planned, handling->merge, outcome, "", cause};
  (void)snprintf(failure.sqlstate, sizeof failure.sqlstate, "%.*s", SPAN_ARGS(sqlstate));
  buf_t *postponed = &session->reporter.postponed;
  if (session->retry.outcome != OUTCOME_STALE || !buf_try_reserve(postponed, sizeof failure)) {
    hand_over_failure(session, &failure);
    return;
  }
  buf_append(postponed, (span_t){(const char *)&failure, sizeof failure});
  planned_share(failure.planned);
}

void report_settle(session_t *session, bool are_final) {
  buf_t *postponed = &session->reporter.postponed;
  for (failure_t failure; buf_len(postponed) > 0; buf_consume(postponed, sizeof failure)) {
    memcpy(&failure, buf_span(postponed).base, sizeof failure);
    if (are_final)
      hand_over_failure(session, &failure);
    planned_release(failure.planned);
  }
}

void report_free(session_t *session) {
  report_settle(session, false);
  report_reset(&session->reporter);
  free(session->reporter.application_name);
}

void report_step(session_t *session, const merge_label_t *merge) {
  const char *step = merge ? merge->step : nullptr;
  if (step == session->reporter.step || !session->hooks->step)
    return;
  session->reporter.step = step;
  merge_report_t report = merge ? describe(session, merge) : (merge_report_t){};
  session->hooks->step(session->owner, merge ? &report : nullptr, step);
}
