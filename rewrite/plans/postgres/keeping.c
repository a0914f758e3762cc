#include "rewrite/plans/postgres/keeping.h"

#include "parser/literal.h"
#include "parser/pattern.h"
#include "rewrite/catalog/function.h"
#include "rewrite/catalog/trait.h"

/* This bounds the source's rows, and so the harm of a plan for a target that has since grown. */
enum { MOST_TOKENS = 2000 };

typedef struct {
  const planner_t *planner;
  codes_t functions, types, strings; /* as literals */
  bool is_unfit;
} survey_t;

static bool computes(const node_t *node) {
  if (node->kind == NODE_OPERATOR)
    return !SPAN_IN(node_name(node), "=", "<>", "!=", "<", ">", "<=", ">=");
  if (node->kind == NODE_CAST)
    return !node_is_untyped(node_child(node, 0));
  return node->children.count > 0 &&
         (node->kind == NODE_CALL || node->kind == NODE_FIELD || node->kind == NODE_OTHER);
}

static bool has_variable(const node_t *node) {
  VECTOR_EACH (child, node->children)
    if (has_variable(*child))
      return true;
  return node->kind == NODE_NAME || node->kind == NODE_PARAMETER;
}

/* A function may take a string for the name of something, as nextval does. */
static void survey_call(survey_t *survey, const node_t *call) {
  const writer_t *w = survey->planner->w;
  sql_add(w, &survey->functions, sql(w, "%L", node_name(call)));
  survey->is_unfit |= node_find_child(call, NODE_STRING) != nullptr;
}

/* Given the parameters' values, the planner drops an operand of CASE, AND or the like that is not
 * needed. Without them it may evaluate that operand, or a constant that only it reads, and fail. */
static void survey_tree(survey_t *survey, const node_t *node, bool may_be_dropped) {
  survey->is_unfit |= node->kind == NODE_OPAQUE || node->kind == NODE_FUNCTION_TABLE ||
                      (computes(node) && (may_be_dropped || !has_variable(node)));
  if (node->kind == NODE_CALL)
    survey_call(survey, node);
  may_be_dropped |= node->kind == NODE_LOGIC || node->kind == NODE_AND || node->kind == NODE_OR;
  VECTOR_EACH (child, node->children)
    survey_tree(survey, *child, may_be_dropped);
}

/* An array or a row may hold an enum's label. */
static bool has_lasting_value(span_t string) {
  return !literal_may_mean_present(string) && !span_contains(string, "{") &&
         !span_contains(string, "(");
}

/* Anywhere else it takes its type from a column, which may be altered. */
static bool has_own_type(const planner_t *planner, uint32_t parameter) {
  range_t source = planner->merge->source.expression->text.range;
  return parameter_is_typed(planner->parameters, parameter) ||
         token_is_cast(planner->w->tokens, parameter) ||
         (parameter >= source.from && parameter < source.to);
}

static void survey_token(survey_t *survey, uint32_t at) {
  const writer_t *w = survey->planner->w;
  const tokens_t *tokens = w->tokens;
  span_t text = {};
  if (token_kind(tokens, at) == TOKEN_PARAMETER) {
    survey->is_unfit |= !has_own_type(survey->planner, at);
  } else if (token_kind(tokens, at) == TOKEN_STRING) {
    survey->is_unfit |= !literal_read(w->pool, &tokens->rules, token_text(tokens, at), &text) ||
                        !has_lasting_value(text);
    sql_add(w, &survey->strings, sql(w, "%L", text));
  } else if (token_may_start_type(tokens, at)) {
    text = token_name(tokens, w->pool, token_name_end(tokens, at) - 1);
    survey->is_unfit |= span_starts_with(text, "reg"); /* regclass and its kin */
    sql_add(w, &survey->types, sql(w, "%L", text));
  }
}

/* The session has made parameters of the literals that vary before it plans. For a reader, they
 * are passed over here. */
static void survey_tokens(survey_t *survey) {
  const planner_t *planner = survey->planner;
  const tokens_t *tokens = planner->w->tokens;
  statement_t statement = *planner->request->statement;
  script_t script = {.statements = {&statement, 1, 1}};
  holes_t holes =
      planner->request->is_to_be_kept ? (holes_t){} : pattern_of(&script, planner->pool).holes;
  size_t passed = 0;
  for (uint32_t at = 0; at < tokens->list.count; at++)
    if (passed < holes.count && holes.items[passed].start == token_offset(tokens, at))
      passed++;
    else
      survey_token(survey, at);
}

/* Another table could grow, or have a policy. The server keeps a plan with the policies that once
 * applied, even after a REVOKE. A call in the source could give any number of rows. And if the
 * columns of RETURNING change, the statement fails and has to be run again. */
static bool has_fit_outline(const planner_t *planner) {
  const merge_t *merge = planner->merge;
  VECTOR_EACH (part, merge->parts)
    if (part->expression->has_query)
      return false;
  return planner->can->typed_output_literals && planner->w->tokens->list.count <= MOST_TOKENS &&
         !merge->entry && merge->with_count == 0 && merge->source.tables.count == 0 &&
         !merge->source.expression->has_unfamiliar_call &&
         (merge->returning.count == 0 || planner->request->can_retry) &&
         !table_has(planner->target, HAS_ROW_SECURITY);
}

static code_t is_users_own(const writer_t *w, const char *catalog, const char *column,
                           codes_t names) {
  return names.count == 0 ? nullptr
                          : sql_exists(w, sql(w, "~%s @o", catalog),
                                       sql(w, "@o.%s IN (%C) AND @o.oid >= " FIRST_USER_OID, column,
                                           sql_list(w, names)));
}

/* The planner evaluates a function in a default or a view if it is called immutable, and people do
 * say that of one that is not. */
static code_t hides_users_function(const planner_t *planner) {
  const writer_t *w = planner->w;
  code_t parts = sql_combine(
      w, "UNION ALL",
      CODES(sql(w, "SELECT tableoid, oid FROM ~pg_attrdef WHERE adrelid = ANY (@c.@reached)"),
            sql(w, "SELECT tableoid, oid FROM ~pg_rewrite WHERE ev_class = ANY (@c.@reached)"),
            sql(w, "SELECT '~pg_type'::~regclass, atttypid FROM ~pg_attribute"
                   " WHERE attrelid = ANY (@c.@reached)")));
  code_t calls = function_is_called_by(w, sql(w, "@part"), sql(w, "NOT " IS_IN_C));
  code_t target = traits_row(w, nullptr, sql(w, "~pg_class @c"),
                             sql(w, "@c.oid = ~to_regclass(%L)", planner->merge->target.sql_name));
  return sql_exists(w, sql(w, "%C, LATERAL %Q AS @part", target, parts), calls);
}

void keeping_prepare(const planner_t *planner) {
  const writer_t *w = planner->w;
  const merge_t *merge = planner->merge;
  survey_t survey = {.planner = planner};
  if (!has_fit_outline(planner))
    return;
  survey_tree(&survey, merge->source.expression->text.tree, false);
  VECTOR_EACH (part, merge->parts)
    survey_tree(&survey, part->expression->text.tree, false);
  survey_tokens(&survey);
  if (survey.is_unfit)
    return;

  /* The server does not notice a new table or function that hides another. */
  span_t target = merge->target.sql_name;
  code_t has_overload = is_users_own(w, "pg_proc", "proname", survey.functions);
  if (planner->request->is_to_be_kept)
    sql_add(w, &planner->catalog->changes,
            SQL_ANY(w,
                    sql(w, "~to_regclass(%L) IS DISTINCT FROM %C", target,
                        table_oid(w, planner->target)),
                    has_overload));
  code_t is_unfit = SQL_ANY(w, has_overload, is_users_own(w, "pg_type", "typname", survey.types),
                            is_users_own(w, "pg_enum", "enumlabel", survey.strings),
                            hides_users_function(planner));
  planner->plan->keep_test = sql_as_text(w, sql(w, "%CSELECT ~pg_backend_pid() WHERE NOT (%C)",
                                                sql_label(w, target, "may it be kept"), is_unfit));
}
