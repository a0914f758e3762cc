#include "proxy/session/kept.h"

#include <stdio.h>

#include "proxy/session/task.h"

enum {
  USES_BEFORE_KEEPING = 4,
  /* The server would go on with a plan for a table that has since grown. */
  USES_OF_ONE_PREPARATION = 500,
};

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

static void name_place(char name[static KEPT_NAME_SIZE], unsigned place) {
  (void)snprintf(name, KEPT_NAME_SIZE, GENERATED_PREFIX "kept_%u", place % MOST_RECENT);
}

/* Returns NULL if it cannot be kept. */
static planned_t *plan_to_keep(session_t *session, const repeat_t *repeat) {
  submission_t *submission = repeat->pattern.model
                                 ? submit_with_parameters(session, &repeat->pattern)
                                 : submission_share(repeat->planned->submission);
  planned_t *planned = submission ? planned_new(submission) : nullptr;
  submission_release(submission);
  if (!planned || !make_plan(session, planned, repeat->could_retry)) {
    planned_release(planned);
    return nullptr;
  }
  name_place(planned->kept_as, repeat->place);
  return planned;
}

static use_t prepare(session_t *session, repeat_t *repeat) {
  static_assert(MOST_RECENT <= UINT8_WIDTH);
  session->kept_places |= 1U << repeat->place;
  repeat->kept->keeping = KEEPING_SENT;
  repeat->kept->kept_in_batch = session->batch.number;
  repeat->uses = 0;
  return USE_PREPARING;
}

use_t kept_choose(session_t *session, repeat_t *repeat) {
  if (repeat->planned->plan.kind != PLAN_POSTGRES || session->loses_statements)
    return USE_AS_USUAL;
  repeat->uses++;
  if (!repeat->kept && repeat->uses == USES_BEFORE_KEEPING) {
    repeat->kept = plan_to_keep(session, repeat);
    return repeat->kept ? USE_AFTER_TEST : USE_AS_USUAL;
  }
  const planned_t *kept = repeat->kept;
  if (!kept || kept->keeping == KEEPING_UNAPPROVED || kept->has_failed)
    return USE_AS_USUAL;
  if (kept->keeping == KEEPING_HELD && repeat->uses < USES_OF_ONE_PREPARATION)
    return USE_KEPT;
  /* If its Parse fails, the server skips the rest of that batch, and no more. */
  if (kept->keeping == KEEPING_SENT && session->expected.count > 0)
    return kept->kept_in_batch == session->batch.number ? USE_KEPT : USE_AS_USUAL;
  return prepare(session, repeat);
}

void kept_take_approval(const session_t *session, planned_t *kept, span_t pid) {
  if (trailing_number(pid) == session->reporter.server_pid)
    kept->keeping = KEEPING_APPROVED;
}

static prepared_t *find_kept_unnamed(const session_t *session) {
  prepared_t *unnamed = registry_find(&session->registry, SPAN(""));
  return unnamed && unnamed->planned && unnamed->planned->kept_as[0] ? unnamed : nullptr;
}

span_t kept_name_for(const session_t *session, span_t name) {
  const prepared_t *unnamed = name.len == 0 ? find_kept_unnamed(session) : nullptr;
  return unnamed ? span_of(unnamed->planned->kept_as) : name;
}

/* The client's unnamed statement outlives that, so it will be parsed again. */
void kept_forget(session_t *session) {
  prepared_t *unnamed = find_kept_unnamed(session);
  if (unnamed)
    unnamed->planned->has_failed = true;
  recent_forget(&session->facts.recent);
}

/* A client that lists its prepared statements expects only its own. */
void kept_see_sql(session_t *session, span_t word, span_t text) {
  if (span_is_nocase(word, "deallocate"))
    kept_forget(session);
  if (!skim_has_letters(text, SPAN("prepared")) || !skim_has_letters(text, SPAN("statements")))
    return;
  batch_state_t state = session->batch.state;
  for (unsigned place = 0; place < MOST_RECENT; place++) {
    char name[KEPT_NAME_SIZE];
    name_place(name, place);
    if (session->kept_places >> place & 1)
      send_close(session, 'S', span_of(name), QUIETLY());
  }
  session->batch.state = state; /* A Close is no part of any transaction. */
  session->kept_places = 0;
  kept_forget(session);
}
