#include "rewrite/version.h"

#include <stdio.h>

#include "rewrite/print.h"

span_t version_text(int number, char text[VERSION_TEXT_SIZE]) {
  if (number >= 100000)
    (void)snprintf(text, VERSION_TEXT_SIZE, "%d.%d", number / 10000, number % 10000);
  else
    (void)snprintf(text, VERSION_TEXT_SIZE, "%d.%d.%d", number / 10000, number / 100 % 100,
                   number % 100);
  return span_of(text);
}

/* Empty if it is some other setting. */
static span_t value_of(planner_t *planner, span_t setting) {
  int number = planner->request->options->advertise_version;
  char text[VERSION_TEXT_SIZE];
  if (span_is_nocase(setting, "server_version"))
    return pool_copy(planner->pool, version_text(number, text));
  return span_is_nocase(setting, "server_version_num") ? format(planner, "%d", number)
                                                       : (span_t){0};
}

/* The setting that a call of current_setting names with a plain literal. */
static span_t setting_named(const tokens_t *tokens, range_t arguments) {
  span_t literal = token_text(tokens, arguments.from);
  bool is_whole =
      arguments.to == arguments.from + 1 || TOKEN_IN(tokens, arguments.from + 1, ",", "::");
  if (token_kind(tokens, arguments.from) != TOKEN_STRING || literal.base[0] != '\'' || !is_whole)
    return (span_t){0};
  return span_slice(literal, 1, literal.len - 1);
}

/* A subquery keeps the column's name. Returns empty if the call is some other one. */
static span_t answer_call(planner_t *planner, uint32_t name, bool is_in_from) {
  const tokens_t *tokens = planner->tokens;
  range_t arguments = token_inside(tokens, name + 1);
  span_t value = {0};
  if (span_is_nocase(token_text(tokens, name), "version")) {
    if (range_is_empty(arguments))
      value = format(planner, "~regexp_replace(~version(), '^PostgreSQL [^ ]+', 'PostgreSQL %S')",
                     value_of(planner, SPAN("server_version")));
  } else if (span_is_nocase(token_text(tokens, name), "current_setting")) {
    span_t setting = value_of(planner, setting_named(tokens, arguments));
    value = setting.len ? format(planner, "%L", setting) : setting;
  }
  if (value.len == 0)
    return value;
  uint32_t after = arguments.to + 1;
  span_t label = token_text(tokens, name);
  span_t query = format(planner, "(SELECT CAST(%S AS text) AS %S)", value, label);
  if (!is_in_from)
    return query;
  bool has_alias = token_is(tokens, after, "as") || token_is_name(tokens, after);
  return has_alias ? (span_t){0} : format(planner, "%S AS %S", query, label);
}

static bool answer_calls(planner_t *planner) {
  const tokens_t *tokens = planner->tokens;
  bool has_any = false;
  for (uint32_t at = 1; at < tokens->list.count; at++) {
    bool is_qualified = token_is(tokens, at - 1, ".");
    if (!token_is(tokens, at + 1, "(") || (is_qualified && !token_is(tokens, at - 2, "pg_catalog")))
      continue;
    range_t call = {is_qualified ? at - 2 : at, token_skip(tokens, at + 1)};
    if (TOKEN_IN(tokens, call.from - 1, "as", "join", "lateral") ||
        expression_ends_operand(tokens, call.from - 1))
      continue;
    span_t answer = answer_call(planner, at, token_is(tokens, call.from - 1, "from"));
    if (answer.len > 0)
      edit_add(planner, (edit_t){.range = call, .text = answer});
    has_any |= answer.len > 0;
  }
  return has_any;
}

void version_plan(planner_t *planner) {
  const tokens_t *tokens = planner->tokens;
  if (token_is(tokens, 0, "show")) {
    span_t setting = token_name(tokens, planner->pool, 1);
    span_t value = value_of(planner, setting);
    if (tokens->list.count != 2 || value.len == 0)
      return;
    planner_add_step(planner, REPLY_SHOW, NULL);
    put(planner, "SELECT CAST(%L AS text) AS %I", value, setting);
  } else if (answer_calls(planner)) {
    planner_add_step(planner, REPLY_RELAY, NULL)->takes_parameters = true;
    put(planner, "%R", (range_t){0, (uint32_t)tokens->list.count});
  } else {
    return;
  }
  planner->plan->kind = PLAN_ANSWER;
}
