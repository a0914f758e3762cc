/* The client's messages. Ordinary SQL costs a search for five letters and a look at its first word.
 */
#include <sys/param.h>

#include "proxy/session/extended.h"
#include "rewrite/dialect.h"

/* A Bind's two names are within this, or else too long to be the proxy's. */
enum { NAMES_BYTES = 1024, LARGE_TEXT = 64 * 1024 };

static bool is_blocked(const session_t *session) {
  return (session->task || session->awaits_quiet || session->retry.outcome == OUTCOME_STALE) &&
         session->intake != INTAKE_COPY_DATA;
}

static bool is_watching_sql(const session_t *session) {
  return session->options->mode != REWRITE_NEVER || session->options->advertise_version;
}

static size_t needs(const session_t *session, char type, size_t body_len) {
  if (session->intake != INTAKE_REQUESTS)
    return 0;
  if (session->retry.recording != RECORDING_NOTHING && body_len <= RETRY_MOST_BYTES)
    return body_len;
  bool has_names = session->facts.recent || session->registry.statements ||
                   session->registry.portals || session->transaction.control_count > 0;
  switch (type) {
  case 'Q':
  case 'P':
    return is_watching_sql(session) ? MIN(body_len, MAX_SCRIPT_BYTES + NAMES_BYTES) : 0;
  case 'B':
  case 'C':
  case 'D':
  case 'E':
    return has_names ? MIN(body_len, NAMES_BYTES) : 0;
  default:
    return 0;
  }
}

static bool may_go_without([[maybe_unused]] char type) {
  return true;
}

fate_t client_await_quiet(session_t *session) {
  session->awaits_quiet = true;
  send_flush(session);
  return MESSAGE_LATER;
}

prepared_t *client_disown(session_t *session, span_t name) {
  /* An earlier removal is not enough, since it may yet be withdrawn. */
  if (!registry_latest(&session->registry, name))
    return nullptr;
  prepared_t *change = registry_change(&session->registry, name, session->batch.number);
  if (!change)
    session_fail_for_memory(session);
  return change;
}

void client_note_passed(session_t *session, char type, span_t name) {
  prepared_t *change = session->registry.statements ? client_disown(session, name) : nullptr;
  send_expect(session, type == 'Q' ? EXPECT_QUERY_END : EXPECT_PARSE,
              change ? &(handling_t){.change = change} : nullptr);
  if (type == 'Q')
    session_end_batch(session);
}

/* Later statements of a string show in their command tags. */
static span_t first_word(const lexical_rules_t *rules, span_t text) {
  text = span_slice(text, 0, MIN(text.len, LARGE_TEXT));
  lexeme_t first = skim_next_code(rules, text, 0);
  return span_slice(text, first.start, first.end);
}

static bool may_execute_merge(const session_t *session, span_t text) {
  return session->registry.statements && skim_has_letters(text, SPAN("execute"));
}

static bool has_letters_of_interest(const session_t *session, span_t text) {
  if (session->options->advertise_version && skim_has_letters(text, SPAN("version")))
    return true;
  return session->registry.statements &&
         (skim_has_letters(text, SPAN("prepare")) || skim_has_letters(text, SPAN("deallocate")));
}

static fate_t take_sql(session_t *session, const message_t *message) {
  sql_fields_t fields = {};
  control_t control = CONTROL_NONE;
  if (is_watching_sql(session) && submission_read_fields(message, &fields)) {
    span_t text = fields.text;
    lexical_rules_t rules = dialect_lexical_rules(&session->server);
    bool has_letters =
        session->options->mode != REWRITE_NEVER && skim_has_merge_letters(&rules, text);
    /* A SET that is still under way could change how the text is to be read. */
    if (has_letters && session->facts.alteration == ALTERING && session->expected.count > 0)
      return client_await_quiet(session);
    span_t word = first_word(&rules, text);
    bool ends_own_block = message->type == 'Q' && session->transaction.next_block == BLOCK_OWN;
    control =
        transaction_see_sql(&session->transaction, &rules, message->type, fields.name, word, text);
    bool may_merge =
        (has_letters && (text.len > LARGE_TEXT || routine_or_merge_is_in(&rules, text))) ||
        may_execute_merge(session, text);
    if (may_merge || ends_own_block || message->lacks_room ||
        has_letters_of_interest(session, text)) {
      task_start_for_sql(session, message, may_merge);
      return MESSAGE_DROP;
    }
    if (command_may_alter(word) || (facts_are_known(&session->facts) && text_may_set_names(text)))
      facts_expect_alteration(&session->facts);
  }
  kept_see_passing(session, control);
  client_note_passed(session, message->type, fields.name);
  return MESSAGE_PASS;
}

static fate_t take_sync(session_t *session) {
  if (session->transaction.next_block == BLOCK_OWN)
    return extended_take_sync_in_own_block(session);
  if (session->transaction.next_block == BLOCK_NONE)
    kept_see_passing(session, CONTROL_ENDS);
  session_take_in(session, INTAKE_REQUESTS);
  send_expect(session, EXPECT_SYNC, nullptr);
  session_end_batch(session);
  return MESSAGE_PASS;
}

static fate_t take_copy_end(session_t *session) {
  if (session->intake == INTAKE_COPY_DATA)
    session_take_in(session, INTAKE_REQUESTS);
  else if (session->expected.count > 0)
    send_expect(session, EXPECT_COPY_END, nullptr);
  return MESSAGE_PASS;
}

/* What a plan of several steps may have left behind is cleared before the client's next batch. And
 * when memory is short, a pipeline is not let pile up plans. */
static bool must_wait(const session_t *session, char type) {
  return session->expected.count > 0 && type != 'd' &&
         ((session->leftovers != LEFTOVERS_NONE && !session_has_open_batch(session)) ||
          session_is_over_budget(session));
}

static fate_t dispatch(session_t *session, const message_t *message) {
  if (message->type == 'c' || message->type == 'f')
    return take_copy_end(session);
  if (session->intake == INTAKE_COPY_DATA || message->type == 'X')
    return MESSAGE_PASS;
  if (message->type == 'S')
    return take_sync(session);
  if (session_is_skipping(session))
    return session->intake == INTAKE_SKIPPED_BY_PROXY ? MESSAGE_DROP : MESSAGE_PASS;
  if (must_wait(session, message->type))
    return client_await_quiet(session);

  if (message->type == 'Q' || message->type == 'F')
    group_forget(session->grouping);
  switch (message->type) {
  case 'Q':
  case 'P':
    return take_sql(session, message);
  case 'B':
    return group_takes_bind(session, message) ? MESSAGE_LATER : bind_take(session, message);
  case 'D':
    return extended_take_describe(session, message);
  case 'E':
    return execute_take(session, message);
  case 'C':
    return extended_take_close(session, message);
  case 'F':
    kept_see_passing(session, CONTROL_NONE);
    send_expect(session, EXPECT_QUERY_END, nullptr);
    session_end_batch(session);
    return MESSAGE_PASS;
  default:
    return MESSAGE_PASS;
  }
}

static fate_t take(session_t *session, const message_t *message) {
  if (!retry_admits(session, message))
    return client_await_quiet(session);
  fate_t fate = dispatch(session, message);
  if (fate == MESSAGE_PASS)
    send_pace(session, message->type);
  if (fate == MESSAGE_PASS || fate == MESSAGE_DROP)
    retry_record(session, message);
  return fate;
}

const stream_handler_t client_handler = {.longest = WIRE_LONGEST_REQUEST,
                                         .is_blocked = is_blocked,
                                         .needs = needs,
                                         .may_go_without = may_go_without,
                                         .take = take};
