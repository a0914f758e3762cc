/* The server's messages. Each is matched to the oldest expectation, and passed on, hidden or
 * changed as that says. */
#include "proxy/session/task.h"
#include "rewrite/version.h"

enum {
  /* A longer message passes unread, or is hidden unread. */
  LONGEST_READ = 64 * 1024 * 1024,
  FIELD_ORIGIN_BYTES = 6,
  FIELD_TYPE_BYTES = 10,
  REDSHIFT_FIELD_NAMES = 4,
};

static const handling_t *handling_of(const session_t *session) {
  return expect_head(&session->expected)->handling;
}

static bool shows_rows(const handling_t *handling) {
  return !handling || (handling->behalf == FOR_CLIENT && reply_shows_rows(handling->reply));
}

static bool is_past_row_limit(const session_t *session, const handling_t *handling) {
  return handling && handling->limited && handling->reply == REPLY_RETURNING &&
         session->reporter.rows >= handling->limited->row_limit;
}

static bool is_blocked(const session_t *) {
  return false;
}

/* Rows are most of what a server sends, and only their lengths need reading. */
static size_t skim(const session_t *session, span_t bytes) {
  const handling_t *handling = handling_of(session);
  if (!shows_rows(handling) || (handling && handling->reply == REPLY_RETURNING) ||
      session->retry.recording != RECORDING_NOTHING)
    return 0;
  size_t at = 0;
  while (bytes.len - at >= WIRE_HEADER_SIZE && (bytes.base[at] == 'D' || bytes.base[at] == 'd')) {
    size_t len = 1 + (size_t)wire_peek_u32(bytes.base + at + 1);
    if (len < WIRE_HEADER_SIZE || len > bytes.len - at)
      break;
    at += len;
  }
  return at;
}

static size_t needs(const session_t *session, char type, size_t body_len) {
  const handling_t *handling = handling_of(session);
  bool is_read = type == 'C' || type == 'Z' || type == 'S' || type == 'E' || type == 'K' ||
                 ((handling || session->transaction.owns_block) && (type == 'N' || type == 't')) ||
                 (!shows_rows(handling) && (type == 'D' || type == 'T')) ||
                 (type == 'D' && is_past_row_limit(session, handling));
  return is_read && body_len <= LONGEST_READ ? body_len : 0;
}

/* A client can have the server say these at any length. */
static bool may_go_without(char type) {
  return type == 'E' || type == 'N';
}

/* The head has had all of its replies. */
static void fulfil(session_t *session) {
  const handling_t *handling = handling_of(session);
  effect_t effect = handling ? handling->effect : EFFECT_NONE;
  if (effect == EFFECT_ANSWERS || effect == EFFECT_ANSWERS_LASTING)
    ask_take_answer(session, handling);
  else if (effect == EFFECT_BEGINS_BLOCK)
    session->transaction.owns_block = true;
  else if (effect == EFFECT_ENDS_BLOCK || effect == EFFECT_ENDS_BLOCK_AND_MERGE)
    session->transaction.owns_block = false;
  else if (effect == EFFECT_KEEPS)
    handling->kept->keeping = KEEPING_HELD;
  if (handling && handling->digest)
    handling->subject->digest = handling->digest;
  expect_pop(&session->expected, &session->registry, true);
}

static fate_t take_acknowledgement(session_t *session, expected_t kind) {
  if (expect_head(&session->expected)->kind != kind)
    return MESSAGE_PASS;
  fate_t fate = handling_is_clients(handling_of(session)) ? MESSAGE_PASS : MESSAGE_DROP;
  fulfil(session);
  return fate;
}

/* Reads one column of a RowDescription, and returns its name. `type` includes the modifier. */
static span_t read_column(const session_t *session, wire_reader_t *reader, span_t *type) {
  span_t name = wire_read_string(reader);
  wire_read_bytes(reader, FIELD_ORIGIN_BYTES);
  *type = wire_read_bytes(reader, FIELD_TYPE_BYTES);
  wire_read_u16(reader);
  if (session->has_long_row_descriptions) {
    for (int i = 0; i < REDSHIFT_FIELD_NAMES; i++)
      wire_read_string(reader);
    wire_read_u16(reader);
  }
  return name;
}

static void read_columns(const session_t *session, span_t body, const handling_t *handling) {
  wire_reader_t reader = {.rest = body};
  uint64_t digest = 0;
  for (uint16_t count = wire_read_u16(&reader); count > 0 && !reader.overrun; count--) {
    span_t type;
    span_t name = read_column(session, &reader, &type);
    digest = (digest * 31 + sql_digest(name)) * 31 + sql_digest(type);
    if (handling->answer)
      answer_add_cell(handling->answer, name);
  }
  prepared_t *subject = handling->subject;
  if (subject && subject->planned && reply_shows_rows(prepared_reply(subject, subject->planned))) {
    subject->columns = digest;
    subject->first_columns = subject->first_columns ? subject->first_columns : digest;
  }
}

/* To the client, a MERGE without RETURNING is a statement without rows. */
static fate_t take_description(session_t *session, const message_t *message) {
  const handling_t *handling = handling_of(session);
  fate_t fate = shows_rows(handling) ? MESSAGE_PASS : MESSAGE_DROP;
  if (expect_head(&session->expected)->kind != EXPECT_DESCRIBE)
    return fate;
  if (!handling_is_clients(handling) && message->type == 'T')
    read_columns(session, message_body(message), handling);
  if (fate == MESSAGE_DROP && handling_is_clients(handling))
    stream_insert(&session->from_server, session, SPAN("n\0\0\0\4"));
  fulfil(session);
  return fate;
}

static fate_t take_parameter_description(session_t *session, const message_t *message) {
  const handling_t *handling = handling_of(session);
  if (handling && handling->subject) {
    buf_free(&handling->subject->parameter_types);
    buf_append(&handling->subject->parameter_types, message_body(message));
    if (handling->subject->parameter_types.failed)
      session_fail_for_memory(session);
  }
  return handling_is_clients(handling) ? MESSAGE_PASS : MESSAGE_DROP;
}

/* The steps that follow must run, so the server cannot keep the rows for a later Execute. */
static void keep_row(session_t *session, const message_t *message, portal_t *portal) {
  if (message_is_whole(message) && buf_try_reserve(&portal->rows, message->bytes.len))
    buf_append(&portal->rows, message->bytes);
  else
    session_fail_for_memory(session);
}

static void read_hidden_row(session_t *session, span_t row, const handling_t *handling) {
  wire_reader_t reader = {.rest = row};
  uint16_t count = wire_read_u16(&reader);
  if (handling->answer) {
    for (; count > 0 && !reader.overrun; count--)
      answer_add_cell(handling->answer, wire_read_value(&reader));
  } else if (handling->effect == EFFECT_SHOWS_TIMEOUT && session->task) {
    runner_take_timeout(&session->task->runner, wire_read_value(&reader));
  } else if (handling->effect == EFFECT_APPROVES_KEEPING) {
    kept_take_approval(session, handling->kept, wire_read_value(&reader));
  } else if (handling->behalf == FOR_CLIENT) {
    report_count_row(&session->reporter, row, handling);
  }
}

static fate_t take_row(session_t *session, const message_t *message) {
  const handling_t *handling = handling_of(session);
  if (!shows_rows(handling)) {
    read_hidden_row(session, message_body(message), handling);
    return MESSAGE_DROP;
  }
  bool is_kept = is_past_row_limit(session, handling);
  if (is_kept)
    keep_row(session, message, handling->limited);
  session->reporter.rows += handling && handling->reply == REPLY_RETURNING;
  return is_kept ? MESSAGE_DROP : MESSAGE_PASS;
}

/* What a statement of the client's has done to the things that the session remembers. */
static void watch_tag(session_t *session, span_t tag) {
  span_t verb = span_until(tag, ' ');
  if (span_is(verb, "SELECT") || task_is_off_loop(session)) {
    transaction_see_run(&session->transaction);
    return;
  }
  transaction_see_tag(&session->transaction, tag);
  facts_see_tag(&session->facts, &session->server, verb);
  if (span_is(tag, "DEALLOCATE ALL") || span_is(tag, "DISCARD ALL"))
    registry_drop_named(&session->registry);
}

static fate_t take_client_tag(session_t *session, span_t tag) {
  watch_tag(session, tag);
  if (!session->says_update || !span_starts_with(tag, "MERGE "))
    return MESSAGE_PASS;
  send_end_of_rows(session, nullptr, trailing_number(tag), false);
  return MESSAGE_DROP;
}

static void end_merge(session_t *session, const handling_t *handling) {
  report_success(session, &handling->merge);
  if (session->reporter.is_suspended)
    send_suspension(session);
  else if (buf_len(&session->reporter.held_tag) > 0)
    send_to_client(session, &session->reporter.held_tag);
  else if (handling->reply == REPLY_SHOW)
    send_tag(session, "SHOW", nullptr);
  else if (handling->reply != REPLY_RELAY)
    send_end_of_rows(session, handling->limited, session->reporter.rows, handling->merge.is_upsert);
  report_reset(&session->reporter);
  transaction_see_run(&session->transaction);
}

static fate_t take_tag(session_t *session, const message_t *message) {
  span_t tag = span_until(message_body(message), '\0');
  expected_t kind = expect_head(&session->expected)->kind;
  const handling_t *handling = handling_of(session);
  if (kind != EXPECT_EXECUTE && kind != EXPECT_RESULT)
    return take_client_tag(session, tag);
  if (handling && handling->behalf == FOR_CLIENT && handling->merge.plan)
    report_count_tag(&session->reporter, tag, handling);
  if (handling && handling->warning)
    errors_warn(session, handling->warning);
  if (handling_ends_merge(handling))
    end_merge(session, handling);
  bool is_relayed = !handling || (handling->behalf == FOR_CLIENT && handling->reply == REPLY_RELAY);
  bool is_held = is_relayed && handling && handling->effect == EFFECT_AWAITS_COUNTS;
  if (is_held) {
    watch_tag(session, tag);
    buf_append(&session->reporter.held_tag, message->bytes);
    if (session->reporter.held_tag.failed || !message_is_whole(message))
      session_fail_for_memory(session);
  }
  fate_t fate = is_relayed && !is_held ? take_client_tag(session, tag) : MESSAGE_DROP;
  fulfil(session);
  return fate;
}

/* An empty statement, or one whose portal is suspended. A MERGE has by then done all of its work.
 */
static fate_t take_end_without_tag(session_t *session) {
  const handling_t *handling = handling_of(session);
  if (handling && handling->effect == EFFECT_AWAITS_COUNTS) {
    session->reporter.is_suspended = true;
    fulfil(session);
    return MESSAGE_DROP;
  }
  if (handling_ends_merge(handling))
    report_success(session, &handling->merge);
  report_reset(&session->reporter);
  transaction_see_run(&session->transaction);
  return take_acknowledgement(session, EXPECT_EXECUTE);
}

/* The server drops the rest of a Query, or every message up to the next Sync. */
static void drop_skipped(session_t *session, bool is_hushed) {
  expectations_t *queue = &session->expected;
  expected_t kind = expect_head(queue)->kind;
  if (!is_hushed)
    task_see_failure(session);
  if (kind == EXPECT_NOTHING || expected_is_ready(kind))
    return;
  expected_t end = kind == EXPECT_RESULT ? EXPECT_QUERY_END : EXPECT_SYNC;
  while (queue->count > 0 && expect_head(queue)->kind != end) {
    if (!is_hushed)
      task_see_failure(session);
    expect_pop(queue, &session->registry, false);
  }
  if (queue->count == 0)
    session_take_in(session, INTAKE_SKIPPED_BY_SERVER);
}

static bool is_hushed_error(session_t *session, span_t body, const handling_t *handling) {
  bool is_fatal = !span_is(wire_error_field(body, 'V'), "ERROR") &&
                  span_is(wire_error_field(body, 'S'), "FATAL");
  if (!handling || is_fatal)
    return false;
  if (group_takes_back(session, body))
    return true;
  return handling->behalf == FOR_TIDINESS || (handling->behalf == FOR_SYNTAX_CHECK &&
                                              !span_is(wire_error_field(body, 'C'), SYNTAX_ERROR));
}

static fate_t take_error(session_t *session, const message_t *message) {
  const handling_t *handling = handling_of(session);
  bool is_hushed = is_hushed_error(session, message_body(message), handling);
  fate_t fate = is_hushed ? MESSAGE_DROP : errors_translate(session, message, handling);
  if (handling && handling->behalf != FOR_TIDINESS &&
      (handling->behalf != FOR_CLIENT || session->leftovers == LEFTOVERS_POSSIBLE))
    session->leftovers = LEFTOVERS_PRESENT;
  if (handling && handling->change && expect_head(&session->expected)->kind == EXPECT_PARSE)
    registry_fail_parse(&session->registry, handling->change);
  report_reset(&session->reporter);
  session->transaction.is_empty = false;
  if (session->intake == INTAKE_COPY_DATA)
    session_take_in(session, INTAKE_REQUESTS);
  drop_skipped(session, is_hushed);
  return fate;
}

/* To the client, whose BEGIN may be the cause, there is no transaction in progress. */
static fate_t take_notice(session_t *session, const message_t *message) {
  const handling_t *handling = handling_of(session);
  span_t sqlstate = wire_error_field(message_body(message), 'C');
  if ((handling && handling->reply == REPLY_QUIET) ||
      (session->transaction.owns_block && span_is(sqlstate, ACTIVE_SQL_TRANSACTION)))
    return MESSAGE_DROP;
  return handling ? errors_translate(session, message, handling) : MESSAGE_PASS;
}

/* One that nothing expects answers a Sync that was taken to fall inside a COPY. */
static fate_t take_ready(session_t *session, const message_t *message) {
  char status = wire_read_byte(&(wire_reader_t){.rest = message_body(message)});
  fate_t fate = MESSAGE_PASS;
  if (expected_is_ready(expect_head(&session->expected)->kind)) {
    if (status == 'I') {
      registry_close_portals(&session->registry);
      group_forget(session->grouping);
    }
    fate = take_acknowledgement(session, expect_head(&session->expected)->kind);
  } else if (session->intake == INTAKE_SKIPPED_BY_SERVER) {
    session_take_in(session, INTAKE_REQUESTS);
  }
  bool owes_replies = session->expected.count > 0;
  transaction_see_ready(&session->transaction, status, !owes_replies);
  if (status == 'I' && !task_is_off_loop(session))
    facts_see_idle(&session->facts, owes_replies);
  return fate;
}

static fate_t take_copy_start(session_t *session) {
  expectations_t *queue = &session->expected;
  if (queue->count > 0 && !session_is_skipping(session) && expect_enter_copy(queue)) {
    /* Nothing will be quiet until more of the client's is passed on. */
    session_take_in(session, INTAKE_COPY_DATA);
    session->awaits_quiet = false;
    retry_give_up(session);
  }
  /* The Sync that seemed to end its batch may have been one of those ignored. */
  if (queue->count > 0 && queue->ready_count == 0)
    session->batch.state = BATCH_HAS_RUN;
  return MESSAGE_PASS;
}

static fate_t take_parameter_status(session_t *session, const message_t *message) {
  wire_reader_t reader = {.rest = message_body(message)};
  span_t name = wire_read_string(&reader);
  span_t value = wire_read_string(&reader);
  profile_learn_parameter(&session->server, name, value);
  group_see_setting(session, name);
  if (span_is(name, "server_protocol_version"))
    session->has_long_row_descriptions = trailing_number(value) > 0;
  if (span_is(name, "application_name"))
    report_name_application(&session->reporter, value);
  if ((span_is(name, "client_encoding") || span_is(name, "session_authorization")) &&
      !task_is_off_loop(session))
    facts_forget(&session->facts);
  if (!session->options->advertise_version || !span_is(name, "server_version"))
    return MESSAGE_PASS;

  char text[VERSION_TEXT_SIZE];
  buf_t out = {};
  size_t mark = wire_begin(&out, 'S');
  wire_put_string(&out, name);
  wire_put_string(&out, version_text(session->options->advertise_version, text));
  wire_end(&out, mark);
  send_to_client(session, &out);
  return MESSAGE_DROP;
}

static fate_t take_key(session_t *session, const message_t *message) {
  session->key_digest = sql_digest(message_body(message));
  session->reporter.server_pid = wire_read_u32(&(wire_reader_t){.rest = message_body(message)});
  return MESSAGE_PASS;
}

static fate_t take(session_t *session, const message_t *message) {
  retry_see_reply(session, message, handling_of(session));
  if (session->task && session->task->group)
    group_see_reply(session, message, handling_of(session));
  switch (message->type) {
  case '1':
    return take_acknowledgement(session, EXPECT_PARSE);
  case '2':
    return take_acknowledgement(session, EXPECT_BIND);
  case '3':
    return take_acknowledgement(session, EXPECT_CLOSE);
  case 'I':
  case 's':
    return take_end_without_tag(session);
  case 'T':
  case 'n':
    return take_description(session, message);
  case 't':
    return take_parameter_description(session, message);
  case 'D':
    return take_row(session, message);
  case 'C':
    return take_tag(session, message);
  case 'E':
    return take_error(session, message);
  case 'N':
    return take_notice(session, message);
  case 'Z':
    return take_ready(session, message);
  case 'S':
    return take_parameter_status(session, message);
  case 'G':
    return take_copy_start(session);
  case 'K':
    return take_key(session, message);
  default:
    return MESSAGE_PASS;
  }
}

const stream_handler_t server_handler = {.longest = INT32_MAX,
                                         .is_blocked = is_blocked,
                                         .skim = skim,
                                         .needs = needs,
                                         .may_go_without = may_go_without,
                                         .take = take};
