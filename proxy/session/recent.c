#include "proxy/session/recent.h"

#include <stdlib.h>

enum { MOST_RECENT = 8 };

struct recent {
  size_t count;
  repeat_t items[MOST_RECENT]; /* the latest first */
};

static bool is_query(const submission_t *submission) {
  return buf_span(&submission->message).base[0] == 'Q';
}

static bool is_fit(const planned_t *planned) {
  const plan_t *plan = &planned->plan;
  const statement_t *statement = submission_statement(planned->submission);
  return statement->kind == STATEMENT_MERGE && !statement_prepares_merge(statement) &&
         (plan->kind == PLAN_POSTGRES || plan->kind == PLAN_AS_IS) && plan->is_reusable &&
         !planned->has_failed && !submission_is_large(planned->submission) &&
         (!is_query(planned->submission) ||
          (statement->outline->merge && statement->outline->wrapper == WRAPPER_NONE));
}

static repeat_t *move_to_front(recent_t *recent, size_t index) {
  repeat_t repeat = recent->items[index];
  memmove(recent->items + 1, recent->items, index * sizeof repeat);
  recent->items[0] = repeat;
  return recent->items;
}

static void release(const repeat_t *repeat) {
  planned_release(repeat->planned);
  planned_release(repeat->kept);
}

static void find_pattern(void *context) {
  repeat_t *repeat = context;
  repeat->pattern =
      pattern_of(&repeat->planned->submission->script, &repeat->planned->plan.attempt.pool);
}

void recent_add(recent_t **recent, planned_t *planned, bool could_retry) {
  repeat_t repeat = {.planned = planned, .could_retry = could_retry};
  if (!is_fit(planned) ||
      (is_query(planned->submission) &&
       !attempt_run(&planned->plan.attempt, find_pattern, &repeat)) ||
      (!*recent && !(*recent = calloc(1, sizeof **recent))))
    return;
  recent_t *list = *recent;
  list->count += list->count < MOST_RECENT;
  repeat_t *oldest = move_to_front(list, list->count - 1);
  release(oldest);
  *oldest = repeat;
  planned_weigh(planned_share(planned));
}

void recent_forget(recent_t **recent) {
  for (size_t i = 0; *recent && i < (*recent)->count; i++)
    release(&(*recent)->items[i]);
  free(*recent);
  *recent = nullptr;
}

/* A new encoding makes the facts, and so these, be forgotten. */
static bool is_read_alike(const submission_t *submission, lexical_rules_t rules) {
  return submission->script.rules.backslash_escapes == rules.backslash_escapes;
}

submission_t *recent_submission(const recent_t *recent, const message_t *parse,
                                lexical_rules_t rules) {
  for (size_t i = 0; recent && parse->type == 'P' && i < recent->count; i++) {
    submission_t *submission = recent->items[i].planned->submission;
    if (span_equal(buf_span(&submission->message), parse->bytes) &&
        is_read_alike(submission, rules))
      return submission_share(submission);
  }
  return nullptr;
}

static bool repeats(const submission_t *submission, const repeat_t *repeat) {
  const submission_t *first = repeat->planned->submission;
  const script_t *script = &submission->script;
  if (!is_query(first))
    return submission == first;
  return is_query(submission) && is_read_alike(first, script->rules) &&
         pattern_match(&repeat->pattern, &script->rules, script->text, nullptr, nullptr);
}

repeat_t *recent_find(recent_t *recent, const submission_t *submission, bool can_retry) {
  for (size_t i = 0; recent && i < recent->count; i++) {
    const repeat_t *repeat = &recent->items[i];
    if (repeat->could_retry == can_retry && !repeat->planned->has_failed &&
        repeats(submission, repeat))
      return move_to_front(recent, i);
  }
  return nullptr;
}
