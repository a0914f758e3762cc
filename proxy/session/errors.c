/* Errors and notices about generated SQL, put in the terms of what the client wrote. */
#include <ctype.h>

#include "proxy/session/task.h"
#include "rewrite/dialect.h"
#include "rewrite/routines/routine.h"

#define ABORTED_TRANSACTION "25P02"
#define DUPLICATE_CURSOR "42P03"
#define DUPLICATE_PREPARED_STATEMENT "42P05"
#define UNDEFINED_PREPARED_STATEMENT "26000"
#define SYNTAX_ERROR_AT "syntax error at or near"

static const script_t *script_of(const handling_t *handling) {
  return handling && handling->planned ? &handling->planned->submission->script : nullptr;
}

static void put_field(buf_t *out, char code, span_t value) {
  buf_append_byte(out, code);
  wire_put_string(out, value);
}

static void put_position(buf_t *out, const script_t *script, size_t offset) {
  if (!script || offset > script->text.len)
    return;
  buf_printf(out, "P%zu",
             1 + encoding_count(script->rules.encoding, span_slice(script->text, 0, offset)));
  buf_append_byte(out, '\0');
}

static void send_error(session_t *session, const sql_error_t *error, span_t detail,
                       const script_t *script) {
  buf_t out = {};
  size_t mark = wire_begin(&out, 'E');
  put_field(&out, 'S', SPAN("ERROR"));
  put_field(&out, 'V', SPAN("ERROR"));
  put_field(&out, 'C', span_of(error->sqlstate));
  put_field(&out, 'M', span_of(error->message));
  if (detail.len > 0)
    put_field(&out, 'D', detail);
  if (error->hint)
    put_field(&out, 'H', span_of(error->hint));
  put_position(&out, script, error->offset);
  buf_append_byte(&out, '\0');
  wire_end(&out, mark);
  send_to_client(session, &out);
}

/* In a failed transaction the server reads a statement, and then declines to look further. */
static bool is_refusal(const handling_t *handling, span_t body) {
  if (!handling || !handling->refusal)
    return false;
  span_t message = span_of(handling->refusal->message);
  if (span_is(wire_error_field(body, 'C'), ABORTED_TRANSACTION))
    return span_starts_with(message, "syntax error") || span_starts_with(message, "unterminated");
  return span_contains(wire_error_field(body, 'M'), strrchr(FAILING_SQL, ' ') + 1);
}

/* A syntax error quotes a token, which may be a literal and so must stay out of the log. */
static const char *cause_of(const sql_error_t *refusal) {
  return span_starts_with(span_of(refusal->message), "syntax error") ? "syntax error"
                                                                     : refusal->message;
}

static bool is_name_byte(char byte) {
  return isalnum((unsigned char)byte) || byte == '_' || byte == '$' || (byte & 0x80);
}

/* The first whole name in the text that starts with the prefix, or nothing. */
static span_t find_generated_name(span_t text, span_t prefix) {
  for (size_t start = 0, end; prefix.len > 0 && start < text.len; start = end + 1) {
    for (end = start; end < text.len && is_name_byte(text.base[end]);)
      end++;
    if (end - start > prefix.len && memcmp(text.base + start, prefix.base, prefix.len) == 0)
      return span_slice(text, start, end);
  }
  return (span_t){};
}

/* A stage's column is named mp__3_qty for qty, and a generated relation may qualify a column. */
static void put_without_generated_names(buf_t *out, span_t text, span_t prefix) {
  for (span_t name; (name = find_generated_name(text, prefix)).len > 0;) {
    size_t start = (size_t)(name.base - text.base);
    size_t end = start + prefix.len;
    buf_append(out, span_slice(text, 0, start));
    while (end < start + name.len && isdigit((unsigned char)text.base[end]))
      end++;
    if (end > start + prefix.len && end < start + name.len)
      text = span_after(text, end + 1);
    else if (span_starts_with(text = span_after(text, start + name.len), "."))
      text = span_after(text, 1);
    else
      buf_append(out, SPAN("MERGE"));
  }
  buf_append(out, text);
}

/* The prefix of the names to hide, or nothing. Errors of data, of constraints and of the user's own
 * functions quote values, which may look like anything, and never name what a plan has made. */
static span_t prefix_to_hide(const handling_t *handling, span_t body) {
  span_t sqlstate = wire_error_field(body, 'C');
  bool quotes_data = span_starts_with(sqlstate, "22") || span_starts_with(sqlstate, "23") ||
                     span_is(wire_error_field(body, 'R'), "exec_stmt_raise");
  return quotes_data ? (span_t){} : handling->sql->prefix;
}

typedef struct {
  size_t offset; /* in the client's text, or NO_OFFSET */
  span_t token;  /* set if the server stumbled on generated text: what the client has there */
} place_of_error_t;

static place_of_error_t locate(const handling_t *handling, span_t body) {
  const script_t *script = script_of(handling);
  span_t digits = wire_error_field(body, 'P');
  size_t position = 0;
  for (size_t i = 0; i < digits.len && position < SIZE_MAX / 16; i++)
    position = position * 10 + (size_t)(digits.base[i] & 0xF);
  if (position == 0)
    return (place_of_error_t){NO_OFFSET, {}};

  bool is_generated;
  size_t at = encoding_skip(script->rules.encoding, sql_span(handling->sql), position - 1);
  size_t offset = sql_origin_of(handling->sql, at, &is_generated);
  if (!is_generated)
    return (place_of_error_t){offset, {}};
  if (offset > script->text.len)
    return (place_of_error_t){NO_OFFSET, {}};
  /* An expression broke off, and ran into what the plan put after it. */
  if (span_starts_with(wire_error_field(body, 'M'), "syntax error")) {
    lexeme_t next = skim_next_code(&script->rules, script->text, offset);
    return (place_of_error_t){next.start, span_slice(script->text, next.start, next.end)};
  }
  /* Otherwise the fault is in the expression that the generated text leads up to. */
  return (place_of_error_t){sql_origin_after(handling->sql, at), {}};
}

/* Returns what is left of the message. */
static span_t put_up_to_executed_name(buf_t *out, span_t message, span_t name) {
  const span_t step = SPAN(EXECUTED_STEP);
  const char *found =
      name.len > 0 ? memmem(message.base, message.len, step.base, step.len) : nullptr;
  if (!found)
    return message;
  size_t at = (size_t)(found - message.base);
  buf_append(out, span_slice(message, 0, at));
  buf_append(out, name);
  return span_after(message, at + step.len);
}

static void put_message(buf_t *out, span_t message, place_of_error_t place, span_t prefix,
                        span_t executed) {
  buf_append_byte(out, 'M');
  if (place.token.base && place.token.len == 0)
    buf_append(out, SPAN("syntax error at end of input"));
  else if (place.token.base)
    buf_printf(out, SYNTAX_ERROR_AT " \"%.*s\"", SPAN_ARGS(place.token));
  else
    put_without_generated_names(out, put_up_to_executed_name(out, message, executed), prefix);
  buf_append_byte(out, '\0');
}

static void send_translated(session_t *session, const message_t *message,
                            const handling_t *handling) {
  place_of_error_t place = locate(handling, message_body(message));
  span_t prefix = prefix_to_hide(handling, message_body(message));
  wire_reader_t reader = {.rest = message_body(message)};
  buf_t out = {};
  size_t mark = wire_begin(&out, message->type);
  for (char code; (code = wire_read_byte(&reader)) != '\0';) {
    span_t value = wire_read_string(&reader);
    bool is_about_step =
        handling->reply == REPLY_QUIET && handling->behalf != FOR_CLIENT && strchr("Wqp", code);
    if (code == 'C' &&
        span_contains(wire_error_field(message_body(message), 'M'), "must not return a set"))
      put_field(&out, code, SPAN(FEATURE_NOT_SUPPORTED)); /* as from PostgreSQL 10 on */
    else if (code == 'M')
      put_message(&out, value, place, prefix, handling->planned->executed);
    else if (code == 'P')
      put_position(&out, script_of(handling), place.offset);
    else if (!is_about_step && find_generated_name(value, prefix).len == 0)
      put_field(&out, code, value);
  }
  buf_append_byte(&out, '\0');
  wire_end(&out, mark);
  send_to_client(session, &out);
}

static raised_t raised_in(span_t body, const handling_t *handling) {
  return raised_recognise(wire_error_field(body, 'C'), wire_error_field(body, 'M'),
                          handling ? handling->guards : RAISED_NONE);
}

/* A plan may add a detail to the text that the server quotes back. */
static span_t detail_of(span_t body, const sql_error_t *raised) {
  static const char mark[] = " DETAIL ";
  span_t message = wire_error_field(body, 'M');
  const char *found =
      message.len > 0 ? memmem(message.base, message.len, raised->message, strlen(raised->message))
                      : nullptr;
  if (!found)
    return (span_t){};
  span_t rest = span_after(message, (size_t)(found - message.base) + strlen(raised->message));
  const char *quote = memrchr(rest.base, '"', rest.len);
  if (!span_starts_with(rest, mark) || !quote)
    return (span_t){};
  return span_slice(rest, sizeof mark - 1, (size_t)(quote - rest.base));
}

/* From PostgreSQL 13 on, an error in a parameter's value has a context too. */
static bool comes_from_function(span_t body) {
  span_t context = wire_error_field(body, 'W');
  return context.len > 0 && !(span_contains(context, "portal") && span_contains(context, "$"));
}

static bool has_lost_statement(const handling_t *handling, span_t body) {
  return handling && handling->merge.is_kept &&
         span_is(wire_error_field(body, 'C'), UNDEFINED_PREPARED_STATEMENT);
}

static bool casts_doubt(const session_t *session, span_t body) {
  expected_t kind = expect_head(&session->expected)->kind;
  const handling_t *handling = expect_head(&session->expected)->handling;
  bool is_read = kind == EXPECT_PARSE || (kind == EXPECT_BIND && handling_is_clients(handling));
  return facts_are_doubted_by(body, !is_read) || has_lost_statement(handling, body);
}

bool errors_may_be_cured(const session_t *session, const message_t *message,
                         const handling_t *handling, bool is_fresh) {
  span_t body = message_body(message);
  if (!handling || !handling->merge.plan || !message_is_whole(message))
    return false;
  if (handling->refusal)
    return strcmp(handling->refusal->message, raised_error(RAISED_STALE_FACTS)->message) == 0;
  if (comes_from_function(body))
    return false;
  raised_t found = raised_in(body, handling);
  if (found == RAISED_CONCURRENT_CHANGE)
    return handling->merge.counts_on_retry;
  if (found != RAISED_NONE || is_fresh)
    return found == RAISED_STALE_FACTS;
  /* A name that is taken stays so, and a policy is checked against rows as they are written. */
  span_t sqlstate = wire_error_field(body, 'C');
  return casts_doubt(session, body) && !span_is(sqlstate, DUPLICATE_CURSOR) &&
         !span_is(sqlstate, DUPLICATE_PREPARED_STATEMENT) &&
         !span_is(wire_error_field(body, 'R'), "ExecWithCheckOptions");
}

static void doubt_facts(session_t *session, const handling_t *handling) {
  if (!task_is_off_loop(session))
    facts_forget(&session->facts);
  if (handling && handling->planned)
    handling->planned->has_failed = true;
}

/* Redshift gives this one the SQLSTATE of an internal error. */
static const char *cause_in(span_t body) {
  return span_is(wire_error_field(body, 'M'), "1023")
             ? "serializable isolation violation (1023): another transaction wrote first"
             : nullptr;
}

/* Returns the error to send in place of the server's, or NULL. */
static const sql_error_t *take_stock(session_t *session, span_t body, const handling_t *handling) {
  if (is_refusal(handling, body)) {
    const sql_error_t *refusal = handling->refusal;
    report_failure(session, handling, MERGE_REFUSED, span_of(refusal->sqlstate), cause_of(refusal));
    if (!span_is(span_of(refusal->sqlstate), SYNTAX_ERROR))
      doubt_facts(session, handling);
    return refusal;
  }
  session->streak.has_been_lost |= has_lost_statement(handling, body);
  raised_t found = raised_in(body, handling);
  const sql_error_t *raised = found ? raised_error(found) : nullptr;
  if (handling)
    report_failure(session, handling, MERGE_FAILED,
                   raised ? span_of(raised->sqlstate) : wire_error_field(body, 'C'),
                   raised ? raised->message : cause_in(body));
  if (raised ? strcmp(raised->sqlstate, CARDINALITY_VIOLATION) != 0
             : handling && casts_doubt(session, body))
    doubt_facts(session, handling);
  return raised;
}

void errors_warn(session_t *session, const sql_error_t *warning) {
  buf_t out = {};
  wire_put_notice(&out, "WARNING", warning->sqlstate, warning->message, warning->hint);
  send_to_client(session, &out);
}

/* A syntax error in SQL that a routine has run, and the proxy never saw. */
static bool is_at_merge_in_routine(const session_t *session, const message_t *message) {
  span_t body = message_body(message);
  if (message->type != 'E' || !message_is_whole(message) ||
      !span_is(wire_error_field(body, 'C'), SYNTAX_ERROR) || wire_error_field(body, 'H').len > 0 ||
      !comes_from_function(body) || session->options->mode == REWRITE_NEVER ||
      plan_leaves_errors_to_server(&session->server, session->options))
    return false;
  lexical_rules_t rules = dialect_lexical_rules(&session->server);
  return !span_contains(wire_error_field(body, 'q'), MARKER_START) &&
         skim_has_merge(&rules, wire_error_field(body, 'q'));
}

static void send_with_hint(session_t *session, const message_t *message, const char *hint) {
  span_t body = message_body(message);
  buf_t out = {};
  size_t mark = wire_begin(&out, message->type);
  buf_append(&out, span_slice(body, 0, body.len - 1));
  put_field(&out, 'H', span_of(hint));
  buf_append_byte(&out, '\0');
  wire_end(&out, mark);
  send_to_client(session, &out);
}

/* A plan's own error may come from anywhere: a function can execute a prepared MERGE. */
fate_t errors_translate(session_t *session, const message_t *message, const handling_t *handling) {
  span_t body = message_body(message);
  if (!(handling && handling->merge.plan) && is_at_merge_in_routine(session, message)) {
    send_with_hint(session, message, ROUTINE_UNSEEN_HINT);
    return MESSAGE_DROP;
  }
  if (!handling && !session->registry.statements)
    return MESSAGE_PASS;
  const sql_error_t *replacement =
      message->type == 'E' ? take_stock(session, body, handling) : nullptr;
  if (replacement)
    send_error(session, replacement, detail_of(body, replacement), script_of(handling));
  else if (handling && handling->sql && message_is_whole(message))
    send_translated(session, message, handling);
  else
    return MESSAGE_PASS;
  return MESSAGE_DROP;
}
