#include <arpa/inet.h>
#include <inttypes.h>

#include "proxy/session/internal.h"

#define NUL SPAN("\0")
#define NO_ITEMS SPAN("\0\0")

enum { MOST_WITHHELD = 256 * 1024 };

/* A pooler takes its server connection back at a ReadyForQuery unless it has seen a further Sync or
 * Query, even if the server has been sent part of a batch. The proxy may pause anywhere in a batch.
 * So while a ReadyForQuery is owed, a batch goes out only together with its end. */
void send_pace(session_t *session, char type) {
  bool leaves_batch_open =
      type == 'P' || type == 'B' || type == 'D' || type == 'E' || type == 'C' || type == 'H';
  if (leaves_batch_open && session->expected.ready_count > 0 && session->intake != INTAKE_COPY_DATA)
    stream_withhold(&session->from_client);
  else
    stream_release(&session->from_client, session);
}

/* A batch that is long, and that the proxy is not holding up, goes out as the client sends it. */
void send_catch_up(session_t *session) {
  stream_t *stream = &session->from_client;
  if (session->expected.ready_count == 0 || session->intake == INTAKE_COPY_DATA ||
      (buf_len(&stream->withheld) > MOST_WITHHELD && !stream->handler->is_blocked(session)))
    stream_release(stream, session);
}

static void note_sent(batch_t *batch, expected_t kind, const handling_t *handling) {
  if (expected_is_ready(kind))
    batch->state = BATCH_EMPTY;
  else if (kind == EXPECT_EXECUTE && handling_is_clients(handling))
    batch->state = BATCH_HAS_RUN;
  else if (kind != EXPECT_COPY_END && batch->state == BATCH_EMPTY)
    batch->state = BATCH_OPEN;
}

void send_expect(session_t *session, expected_t kind, const handling_t *handling) {
  note_sent(&session->batch, kind, handling);
  handling_t *copy = handling ? handling_new(handling) : nullptr;
  if ((copy || !handling) && expect_push(&session->expected, kind, session->batch.number, copy))
    return;
  if (handling && !copy)
    handling_settle(handling, &session->registry, false);
  handling_free(copy, &session->registry, false);
  session_fail_for_memory(session);
}

/* The parts are not put together first, since one may be very long. */
void send_parts(session_t *session, char type, const span_t *parts, size_t count) {
  size_t len = sizeof(uint32_t);
  for (size_t i = 0; i < count; i++)
    len += parts[i].len;
  if (len > WIRE_LONGEST_REQUEST)
    session_fail(session, PROGRAM_LIMIT_EXCEEDED, "the SQL for a MERGE is too long to be sent");
  if (session->failure)
    return;
  char header[WIRE_HEADER_SIZE] = {type};
  memcpy(header + 1, &(uint32_t){htonl((uint32_t)len)}, sizeof(uint32_t));
  send_pace(session, type);
  stream_insert(&session->from_client, session, (span_t){header, sizeof header});
  for (size_t i = 0; i < count; i++)
    stream_insert(&session->from_client, session, parts[i]);
}

void send_to_client(session_t *session, buf_t *messages) {
  if (messages->failed)
    session_fail_for_memory(session);
  if (!session->failure)
    stream_insert(&session->from_server, session, buf_span(messages));
  buf_free(messages);
}

void send_tag(session_t *session, const char *verb, const uint64_t *rows) {
  buf_t out = {};
  size_t mark = wire_begin(&out, 'C');
  buf_printf(&out, rows ? "%s %" PRIu64 : "%s", verb, rows ? *rows : 0);
  buf_append_byte(&out, '\0');
  wire_end(&out, mark);
  send_to_client(session, &out);
}

void send_suspension(session_t *session) {
  stream_insert(&session->from_server, session, SPAN("s\0\0\0\4"));
}

void send_end_of_rows(session_t *session, const portal_t *portal, uint64_t rows, bool is_upsert) {
  if (portal && portal->row_limit > 0 && rows >= portal->row_limit)
    send_suspension(session);
  else
    send_tag(session, is_upsert ? "INSERT 0" : session->says_update ? "UPDATE" : "MERGE", &rows);
}

void send_parse(session_t *session, span_t name, span_t sql, span_t types,
                const handling_t *handling) {
  uint16_t count = htons((uint16_t)(types.len / sizeof(uint32_t)));
  SEND_TO_SERVER(session, 'P', name, NUL, sql, NUL, {(const char *)&count, sizeof count}, types);
  send_expect(session, EXPECT_PARSE, handling);
}

void send_close(session_t *session, char what, span_t name, const handling_t *handling) {
  SEND_TO_SERVER(session, 'C', {&what, 1}, name, NUL);
  send_expect(session, EXPECT_CLOSE, handling);
}

void send_close_aside(session_t *session, span_t statement, const handling_t *handling) {
  batch_state_t state = session->batch.state;
  send_close(session, 'S', statement, handling);
  session->batch.state = state;
}

void send_describe(session_t *session, char what, span_t name, const handling_t *handling) {
  SEND_TO_SERVER(session, 'D', {&what, 1}, what == 'S' ? kept_name_for(session, name) : name, NUL);
  send_expect(session, EXPECT_DESCRIBE, handling);
}

void send_query(session_t *session, span_t sql) {
  SEND_TO_SERVER(session, 'Q', sql, NUL);
}

/* A stray Flush would tie up a pooler's server connection. */
void send_flush(session_t *session) {
  const expectations_t *queue = &session->expected;
  if (queue->count > 0 && !expected_is_ready(expect_last(queue)->kind))
    send_parts(session, 'H', nullptr, 0);
}

void send_own_sync(session_t *session) {
  send_parts(session, 'S', nullptr, 0);
  send_expect(session, EXPECT_SYNC, QUIETLY());
}

/* How to handle the messages around the one that matters: only their errors count. */
static handling_t around(const handling_t *handling) {
  return (handling_t){.behalf = handling->behalf == FOR_CLIENT ? FOR_PROXY : handling->behalf,
                      .reply = handling->reply,
                      .guards = handling->guards,
                      .merge = handling->merge,
                      .planned = handling->planned,
                      .sql = handling->sql,
                      .refusal = handling->refusal};
}

/* An earlier failure may have skipped the Close that follows. */
static void parse_own(session_t *session, span_t sql, span_t types, const handling_t *handling) {
  handling_t quiet = around(handling);
  send_close(session, 'S', SPAN(OWN_NAME), &quiet);
  send_parse(session, SPAN(OWN_NAME), sql, types, &quiet);
}

/* By now the MERGE may have been reported. */
static void close_own(session_t *session, char what, const handling_t *handling) {
  handling_t quiet = around(handling);
  if (handling_ends_merge(handling))
    quiet.merge = (merge_label_t){};
  send_close(session, what, SPAN(OWN_NAME), &quiet);
}

void send_statement(session_t *session, own_statement_t statement, const handling_t *handling) {
  handling_t quiet = around(handling);
  parse_own(session, statement.sql, statement.types, handling);
  SEND_TO_SERVER(session, 'B', SPAN(OWN_NAME "\0" OWN_NAME "\0"),
                 statement.parameters.len > 0 ? statement.parameters : SPAN("\0\0\0\0"),
                 statement.result_formats.len > 0 ? statement.result_formats : NO_ITEMS);
  send_expect(session, EXPECT_BIND, &quiet);
  quiet.behalf = FOR_CLIENT;
  if (statement.is_described)
    send_describe(session, 'P', SPAN(OWN_NAME), &quiet);
  SEND_TO_SERVER(session, 'E', SPAN(OWN_NAME "\0\0\0\0\0"));
  send_expect(session, EXPECT_EXECUTE, handling);
  close_own(session, 'P', handling);
  close_own(session, 'S', handling);
}

void send_sql(session_t *session, span_t sql, const handling_t *handling) {
  send_statement(session, (own_statement_t){.sql = sql}, handling);
}

void send_description(session_t *session, span_t sql, span_t types, const handling_t *handling) {
  parse_own(session, sql, types, handling);
  send_describe(session, 'S', SPAN(OWN_NAME), handling);
  close_own(session, 'S', handling);
}

void send_begin(session_t *session) {
  send_sql(session, SPAN("BEGIN"), QUIETLY(.effect = EFFECT_BEGINS_BLOCK));
  session->transaction.next_block = BLOCK_OWN;
}

/* The block stays the proxy's until the server is idle, since a cancel may hit this too. */
void send_rollback(session_t *session) {
  const handling_t chore = {.behalf = FOR_TIDINESS, .reply = REPLY_QUIET};
  send_query(session, SPAN("ROLLBACK"));
  send_expect(session, EXPECT_RESULT, &chore);
  send_expect(session, EXPECT_QUERY_END, &chore);
}
