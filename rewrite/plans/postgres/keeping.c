#include "rewrite/plans/postgres/keeping.h"

#include "parser/literal.h"
#include "parser/pattern.h"

typedef struct {
  const planner_t *planner;
  codes_t moved; /* tests that a table's name now finds another */
  codes_t functions, types, strings;
  bool is_unfit;
} survey_t;

/* With a parameter's value the server may drop an operand of AND or OR, and without it evaluate
 * that operand first. */
static void survey_tree(survey_t *survey, const node_t *node, bool can_fail) {
  const writer_t *w = survey->planner->w;
  survey->is_unfit |= node->kind == NODE_OPAQUE || node->kind == NODE_WITH_ENTRY ||
                      (can_fail && (node->kind == NODE_AND || node->kind == NODE_OR));
  if (node->kind == NODE_CALL || node->kind == NODE_FUNCTION_TABLE)
    sql_add(w, &survey->functions, sql(w, "%L", node_name(node)));
  if (node->kind == NODE_TABLE) {
    span_t name = table_name_at(w, node->range).sql_name;
    sql_add(w, &survey->moved, sql(w, "~to_regclass(%L) <> %L::~regclass", name, name));
  }
  VECTOR_EACH (child, node->children)
    survey_tree(survey, *child, can_fail);
}

/* A time depends on the clock or the settings, and an array or a row may hold an enum's label. */
static bool is_timeless(span_t value) {
  for (size_t i = 0; i < value.len; i++)
    if (strchr("0123456789{([", value.base[i]))
      return false;
  return !skim_has_letters(value, SPAN("now")) && !skim_has_letters(value, SPAN("day")) &&
         !skim_has_letters(value, SPAN("tomorrow"));
}

/* Anywhere else it takes its type from a column, which may be altered. */
static bool has_own_type(const planner_t *planner, uint32_t parameter) {
  const source_t *source = &planner->merge->source;
  range_t range = source->expression->text.range;
  return parameter_is_typed(planner->parameters, parameter) ||
         token_is_cast(planner->w->tokens, parameter) ||
         (parameter >= range.from && parameter < range.to && source->tables.count == 0);
}

static void survey_token(survey_t *survey, uint32_t at) {
  const writer_t *w = survey->planner->w;
  const tokens_t *tokens = w->tokens;
  span_t value;
  if (token_kind(tokens, at) == TOKEN_PARAMETER)
    survey->is_unfit |= !has_own_type(survey->planner, at);
  else if (token_may_start_type(tokens, at))
    sql_add(w, &survey->types,
            sql(w, "%L", token_name(tokens, w->pool, token_name_end(tokens, at) - 1)));
  else if (token_kind(tokens, at) != TOKEN_STRING)
    return;
  else if (literal_read(w->pool, &tokens->rules, token_text(tokens, at), &value) &&
           is_timeless(value))
    sql_add(w, &survey->strings, sql(w, "%L", value));
  else
    survey->is_unfit = true;
}

/* Objects that users make have the oids from 16384 on. */
static code_t is_users_own(const writer_t *w, const char *catalog, const char *column,
                           codes_t names) {
  return names.count == 0
             ? nullptr
             : sql_exists(w, sql(w, "~%s @o", catalog),
                          sql(w, "@o.%s IN (%C) AND @o.oid >= 16384", column, sql_list(w, names)));
}

void keeping_prepare(const planner_t *planner) {
  const writer_t *w = planner->w;
  const merge_t *merge = planner->merge;
  span_t target = merge->target.sql_name;
  survey_t survey = {planner, .is_unfit = merge->entry || merge->with_count > 0 ||
                                          !w->can->typed_output_literals};
  sql_add(w, &survey.moved, sql(w, "~to_regclass(%L) <> %L::~regclass", target, target));
  survey_tree(&survey, merge->source.expression->text.tree, merge->source.expression->can_fail);
  VECTOR_EACH (part, merge->parts)
    survey_tree(&survey, part->expression->text.tree, part->expression->can_fail);
  for (uint32_t at = 0; at < w->tokens->list.count; at++)
    survey_token(&survey, at);
  if (survey.is_unfit)
    return;

  /* The server does not notice a new table or function that hides another. */
  code_t has_overload = is_users_own(w, "pg_proc", "proname", survey.functions);
  sql_add(w, &planner->catalog->changes, SQL_ANY(w, sql_any(w, survey.moved), has_overload));
  code_t is_unfit =
      SQL_ANY(w, sql(w, "false"), has_overload, is_users_own(w, "pg_type", "typname", survey.types),
              is_users_own(w, "pg_enum", "enumlabel", survey.strings));
  planner->plan->keep_test = sql_as_text(w, sql(w, "%CSELECT ~pg_backend_pid() WHERE NOT (%C)",
                                                sql_label(w, target, "may it be kept"), is_unfit));
}
