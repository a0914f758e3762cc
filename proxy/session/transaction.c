#include "proxy/session/transaction.h"

#include "parser/script.h"
#include "rewrite/sql/text.h"

static bool is_begin(span_t word) {
  return span_is_nocase(word, "begin") || span_is_nocase(word, "start");
}

/* ROLLBACK [WORK] TO ..., or COMMIT [WORK] AND [NO] CHAIN. */
static bool is_false_end(const lexical_rules_t *rules, span_t text) {
  lexeme_t lexeme = {};
  for (int i = 0; i < 3; i++) {
    lexeme = skim_next_code(rules, text, lexeme.end);
    span_t word = span_slice(text, lexeme.start, lexeme.end);
    if (span_is_nocase(word, "to") || span_is_nocase(word, "and"))
      return true;
  }
  return false;
}

static void expect_block(transaction_t *transaction, block_t block) {
  if (transaction->next_block != BLOCK_OWN)
    transaction->next_block = block;
}

/* One bit is left for `begins`. */
static uint64_t short_digest(span_t name) {
  return sql_digest(name) >> 1;
}

static named_control_t *find_control(transaction_t *transaction, span_t name) {
  uint64_t digest = transaction->control_count > 0 ? short_digest(name) : 0;
  for (size_t i = 0; i < transaction->control_count; i++)
    if (transaction->controls[i].name == digest)
      return &transaction->controls[i];
  return nullptr;
}

static void see_control_sql(transaction_t *transaction, span_t name, block_t block) {
  if (name.len == 0 || block == BLOCK_NONE)
    expect_block(transaction, block);
  if (name.len > 0 && transaction->control_count < COUNT_OF(transaction->controls))
    transaction->controls[transaction->control_count++] =
        (named_control_t){short_digest(name), block == BLOCK_CLIENTS};
}

/* To expect a block wrongly could let a MERGE fail, and to miss one costs only a round trip. So a
 * BEGIN counts only if no further statement may follow it in the string. */
control_t transaction_see_sql(transaction_t *transaction, const lexical_rules_t *rules, char type,
                              span_t name, span_t word, span_t text) {
  named_control_t *replaced = find_control(transaction, name);
  if (replaced)
    *replaced = transaction->controls[--transaction->control_count];
  bool begins = is_begin(word);
  if (!begins && !command_may_end_block(word))
    return CONTROL_NONE;
  if (!begins && is_false_end(rules, text)) {
    transaction->has_false_ends |= type == 'P';
    return CONTROL_NONE;
  }
  bool is_alone = span_until(text, ';').len + 2 >= text.len;
  transaction->has_read_only |= begins && skim_has_letters(text, SPAN("only"));
  see_control_sql(transaction, name, begins && is_alone ? BLOCK_CLIENTS : BLOCK_NONE);
  /* A named one counts when it is bound. */
  return !is_alone || name.len > 0 ? CONTROL_NONE : begins ? CONTROL_BEGINS : CONTROL_ENDS;
}

control_t transaction_see_bind(transaction_t *transaction, span_t name) {
  const named_control_t *control = find_control(transaction, name);
  if (!control)
    return CONTROL_NONE;
  expect_block(transaction, control->begins ? BLOCK_CLIENTS : BLOCK_NONE);
  return control->begins ? CONTROL_BEGINS : CONTROL_ENDS;
}

void transaction_see_run(transaction_t *transaction) {
  transaction->is_empty = false;
  if (transaction->since == SINCE_NOTHING)
    transaction->since = SINCE_RUN;
  else if (transaction->since == SINCE_ENDED)
    transaction->since = SINCE_ENDED_AND_RUN;
}

/* The client's BEGIN makes the proxy's block its own, as it would an implicit transaction. */
static void see_control(transaction_t *transaction, since_t since, block_t block) {
  transaction->since = since;
  if (transaction->owns_block && transaction->next_block == BLOCK_OWN)
    transaction->next_block = block;
  transaction->owns_block = false;
}

void transaction_see_tag(transaction_t *transaction, span_t tag) {
  span_t verb = span_until(tag, ' ');
  bool was_idle = transaction->status == 'I' && transaction->since == SINCE_NOTHING;
  transaction_see_run(transaction);
  if (span_is(verb, "BEGIN") || span_is(verb, "START")) {
    transaction->is_empty = was_idle;
    transaction->has_had_begin = true;
    see_control(transaction, SINCE_BEGUN, BLOCK_CLIENTS);
  } else if (span_is(verb, "COMMIT") || span_is(verb, "ROLLBACK") ||
             span_is(tag, "PREPARE TRANSACTION")) {
    see_control(transaction, SINCE_ENDED, BLOCK_NONE);
  }
}

void transaction_see_ready(transaction_t *transaction, char status, bool is_last) {
  transaction->status = status;
  transaction->since = SINCE_NOTHING;
  transaction->has_had_begin = false;
  if (status == 'I') {
    transaction->owns_block = false;
    transaction->stage_count = 0;
  }
  if (is_last)
    transaction->next_block = transaction_block(transaction);
}

bool transaction_has_status(const transaction_t *transaction) {
  return transaction->since == SINCE_NOTHING || transaction->since == SINCE_RUN;
}

block_t transaction_block(const transaction_t *transaction) {
  if (transaction->owns_block)
    return BLOCK_OWN;
  bool is_in_block = transaction_has_status(transaction) ? transaction->status != 'I'
                                                         : transaction->since == SINCE_BEGUN;
  return is_in_block ? BLOCK_CLIENTS : BLOCK_NONE;
}
