#include "proxy/observe/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#include "proxy/observe/causes.h"
#include "proxy/observe/log_queue.h"
#include "proxy/observe/metrics.h"

static atomic_int current_level = LOG_LEVEL_INFO;
static atomic_int current_format = LOG_FORMAT_TEXT;

void log_configure(const settings_t *settings) {
  atomic_store(&current_level, settings->log_level);
  atomic_store(&current_format, settings->log_format);
}

static bool is_enabled(log_level_t level) {
  return (int)level >= atomic_load_explicit(&current_level, memory_order_relaxed);
}

/* A group of MERGEs writes a thousand lines in one millisecond or two, and formatting is slow. */
static span_t time_now(void) {
  static thread_local struct {
    int64_t milliseconds;
    char text[48];
  } latest;
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  int64_t milliseconds = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
  if (milliseconds != latest.milliseconds) {
    struct tm utc;
    size_t len =
        strftime(latest.text, sizeof latest.text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &utc));
    (void)snprintf(latest.text + len, sizeof latest.text - len, ".%03ldZ", now.tv_nsec / 1000000);
    latest.milliseconds = milliseconds;
  }
  return span_of(latest.text);
}

static fields_t begin(buf_t *text, log_level_t level, span_t message,
                      const client_names_t *client) {
  static const char *const level_names[] = {"debug", "info", "warning", "error"};
  fields_t line = {text, .is_json = atomic_load(&current_format) == LOG_FORMAT_JSON};
  buf_append(text, line.is_json ? SPAN("{\"time\":\"") : SPAN(""));
  buf_append(text, time_now());
  buf_append(text, line.is_json ? SPAN("\",\"level\":\"") : SPAN(" "));
  buf_append(text, span_of(level_names[level]));
  buf_append(text, line.is_json ? SPAN("\",\"message\":") : SPAN(" "));
  fields_put_text(&line, message, line.is_json ? ESCAPE_JSON : ESCAPE_BARE);
  if (client)
    fields_add_client(&line, client);
  return line;
}

static void finish(const fields_t *line) {
  buf_append(line->out, line->is_json ? SPAN("}\n") : SPAN("\n"));
  if (line->out->failed)
    metrics_log_lines_dropped(1);
  else
    log_queue_put(buf_span(line->out));
  buf_free(line->out);
}

static void report_loss(uint64_t dropped) {
  log_error(nullptr, "dropped %" PRIu64 " log lines, which standard error did not take in time",
            dropped);
}

bool log_stop_waiting(void) {
  return log_queue_start(report_loss);
}

void log_flush(void) {
  log_queue_flush();
}

void log_write(log_level_t level, const client_names_t *client, const char *format, ...) {
  if (!is_enabled(level))
    return;
  char message[FIELDS_LONGEST_TEXT + 2]; /* room for the byte that shows that it was cut */
  va_list args;
  va_start(args, format);
  vsnprintf(message, sizeof(message), format, args);
  va_end(args);

  buf_t text = {};
  fields_t line = begin(&text, level, span_of(message), client);
  finish(&line);
}

static void add_rows(const fields_t *line, const merge_report_t *report) {
  if (report->group_size > 0)
    fields_add_count(line, "group", report->group_size);
  fields_add_count(line, "rows", report->rows);
  if (!report->has_counts || report->outcome != MERGE_DONE)
    return;
  fields_add_count(line, "inserted", report->inserted);
  fields_add_count(line, "updated", report->updated);
  fields_add_count(line, "deleted", report->deleted);
  fields_add_count(line, "skipped", report->skipped);
}

/* In text, "lock:2.000,update:0.113". In JSON, an object. */
static void add_step_times(const fields_t *line, const step_times_t *times) {
  for (size_t i = 0; i < times->count; i++)
    if (strcmp(times->steps[i].name, "lock") == 0)
      fields_add_milliseconds(line, "lock_ms", times->steps[i].elapsed);

  fields_put_key(line, "steps_ms");
  buf_append(line->out, line->is_json ? SPAN("{") : SPAN(""));
  for (size_t i = 0; i < times->count; i++) {
    if (line->is_json) {
      fields_put_key(line, times->steps[i].name);
    } else {
      buf_append(line->out, i > 0 ? SPAN(",") : SPAN(""));
      buf_append(line->out, span_of(times->steps[i].name));
      buf_append_byte(line->out, ':');
    }
    fields_put_milliseconds(line, times->steps[i].elapsed);
  }
  buf_append(line->out, line->is_json ? SPAN("}") : SPAN(""));
}

void log_merge(const client_names_t *client, const merge_report_t *report,
               const step_times_t *times) {
  bool is_done = report->outcome == MERGE_DONE;
  log_level_t level = is_done ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING;
  if (!is_enabled(level))
    return;
  buf_t text = {};
  fields_t line = begin(&text, level, SPAN("merge"), client);
  activity_identify(&line, report);
  add_rows(&line, report);
  fields_add_milliseconds(&line, "duration_ms", report->elapsed_ns);
  if (times)
    add_step_times(&line, times);
  fields_add_text(&line, "outcome", span_of(merge_outcome_name(report->outcome)));
  fields_add_text(&line, "sqlstate", report->sqlstate);
  if (!is_done)
    fields_add_text(&line, "cause",
                    span_of(report->cause ? report->cause : cause_of_sqlstate(report->sqlstate)));
  finish(&line);
}

void log_unfinished_merge(const activity_t *activity, uint64_t now) {
  if (!is_enabled(LOG_LEVEL_WARNING))
    return;
  buf_t text = {};
  fields_t line = begin(&text, LOG_LEVEL_WARNING,
                        SPAN("the connection closed before a MERGE's outcome was known"), nullptr);
  activity_describe(activity, &line, now);
  finish(&line);
}
