#include "proxy/session/kept.h"

#include "proxy/session/task.h"

/* This run of a streak tests whether it may be kept, and the next prepares it. */
enum { TESTING_RUN = 5 };
/* The server would go on with a plan for a table that has since grown. */
constexpr uint64_t LONGEST_STREAK_NS = 1'000'000'000;

static const struct {
  uint32_t oid;
  const char *name;
} types[] = {[HOLE_UNTYPED] = {0, "pg_catalog.unknown"},
             [HOLE_BOOL] = {16, "pg_catalog.bool"},
             [HOLE_INT4] = {23, "pg_catalog.int4"},
             [HOLE_INT8] = {20, "pg_catalog.int8"},
             [HOLE_NUMERIC] = {1700, "pg_catalog.numeric"}};

const char *kept_type_name(hole_type_t type) {
  return types[type].name;
}

static void put_parse_of(buf_t *out, const pattern_t *pattern) {
  span_t text = pattern->model->text;
  size_t mark = wire_begin(out, 'P');
  size_t at = 0;
  wire_put_string(out, SPAN(""));
  VECTOR_EACH (hole, pattern->holes) {
    buf_append(out, span_slice(text, at, hole->start));
    buf_printf(out, "$%td", hole - pattern->holes.items + 1);
    at = hole->end;
  }
  wire_put_string(out, span_after(text, at));
  wire_put_u16(out, (uint16_t)pattern->holes.count);
  VECTOR_EACH (hole, pattern->holes)
    wire_put_u32(out, types[hole->type].oid);
  wire_end(out, mark);
}

/* The Parse that a client with parameters would have sent. Returns NULL if it does not parse. */
static submission_t *submit_with_parameters(session_t *session, const pattern_t *pattern) {
  buf_t parse = {};
  put_parse_of(&parse, pattern);
  message_t message = {'P', buf_len(&parse) - WIRE_HEADER_SIZE, .bytes = buf_span(&parse)};
  submission_t *submission =
      parse.failed ? nullptr : submission_new(&message, pattern->model->rules, &session->weight);
  buf_free(&parse);
  if (submission && script_parse(&submission->script, false))
    return submission;
  submission_release(submission);
  return nullptr;
}

static bool make_plan(const session_t *session, planned_t *planned, bool can_retry) {
  plan_request_t request = {.server = &session->server,
                            .options = session->options,
                            .statement = submission_statement(planned->submission),
                            .answers = &session->facts.answers,
                            .purpose = PURPOSE_PREPARE,
                            .parameter_types = planned->submission->fields.parameter_types,
                            .is_to_be_kept = true,
                            .can_retry = can_retry};
  const plan_t *plan = &planned->plan;
  bool is_made = plan_make(&planned->plan, &request);
  planned_weigh(planned);
  return is_made && plan->questions.count == 0 && plan->is_reusable && plan->keep_test.len > 0;
}

/* Returns NULL if it cannot be kept. */
static planned_t *plan_to_keep(session_t *session, const repeat_t *repeat) {
  submission_t *submission = repeat->pattern.model
                                 ? submit_with_parameters(session, &repeat->pattern)
                                 : submission_share(repeat->planned->submission);
  planned_t *planned = submission ? planned_new(submission) : nullptr;
  submission_release(submission);
  if (planned && make_plan(session, planned, repeat->could_retry))
    return planned;
  planned_release(planned);
  return nullptr;
}

static void count_run(session_t *session, repeat_t *repeat) {
  uint64_t now = session->hooks->now();
  if (repeat->last_run + 1 != session->streak.count || now - repeat->began > LONGEST_STREAK_NS) {
    planned_release(repeat->kept);
    repeat->kept = nullptr;
    repeat->runs = 0;
    repeat->began = now;
  }
  repeat->last_run = session->streak.count;
  repeat->runs++;
}

static use_t use_once_approved(session_t *session, planned_t *kept) {
  kept->last_run = session->streak.count;
  if (kept->keeping == KEEPING_HELD)
    return USE_KEPT;
  /* If its Parse fails, the server skips the rest of that batch, and no more. */
  if (kept->keeping == KEEPING_SENT && session->expected.count > 0)
    return kept->sent_in_batch == session->batch.number ? USE_KEPT : USE_AS_USUAL;
  kept->keeping = KEEPING_SENT;
  kept->sent_in_batch = session->batch.number;
  session->streak.is_prepared = true;
  return USE_PREPARING;
}

use_t kept_choose(session_t *session, repeat_t *repeat) {
  if (repeat->planned->plan.kind != PLAN_POSTGRES || session->streak.has_been_lost)
    return USE_AS_USUAL;
  count_run(session, repeat);
  if (repeat->runs == TESTING_RUN) {
    repeat->kept = plan_to_keep(session, repeat);
    return repeat->kept ? USE_AFTER_TEST : USE_AS_USUAL;
  }
  planned_t *kept = repeat->kept;
  if (!kept || kept->keeping == KEEPING_UNAPPROVED || kept->has_failed)
    return USE_AS_USUAL;
  return use_once_approved(session, kept);
}

void kept_take_approval(const session_t *session, planned_t *kept, span_t pid) {
  if (trailing_number(pid) == session->reporter.server_pid)
    kept->keeping = KEEPING_APPROVED;
}

span_t kept_name_for(const session_t *session, span_t name) {
  const prepared_t *unnamed = name.len == 0 ? registry_find(&session->registry, name) : nullptr;
  return unnamed && unnamed->planned && planned_is_kept(unnamed->planned) ? SPAN(KEPT_NAME) : name;
}

void kept_see_task(session_t *session) {
  session->streak.count++;
}

void kept_see_passing(session_t *session, control_t control) {
  streak_t *streak = &session->streak;
  if (control == CONTROL_BEGINS || (control == CONTROL_ENDS && !streak->may_be_undone))
    return;
  streak->count++;
  streak->may_be_undone = control == CONTROL_NONE;
  if (control == CONTROL_ENDS || !streak->is_prepared)
    return;
  streak->is_prepared = false;
  send_close_aside(session, SPAN(KEPT_NAME), QUIETLY());
}

bool kept_has_ended(const session_t *session, const planned_t *planned) {
  return planned_is_kept(planned) && planned->last_run != session->streak.count;
}
