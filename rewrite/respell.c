#include "rewrite/respell.h"

#include "rewrite/print.h"

const char *respell_text_type(const planner_t *planner) {
  /* Redshift's text is varchar(256). */
  return planner_is_on_redshift(planner) ? "varchar(65535)" : "text";
}

bool respell_is_untyped(const planner_t *planner, range_t value) {
  uint32_t first = expression_unwrap(planner->tokens, value).from;
  return expression_is_untyped(planner->tokens, value) &&
         !(token_kind(planner->tokens, first) == TOKEN_PARAMETER &&
           planner_knows_parameter(planner, first));
}

static void put_as_text(planner_t *planner, const edit_t *edit) {
  put(planner, " CAST(%R AS %s) ", edit->range, respell_text_type(planner));
  if (edit->pivot)
    put(planner, "AS \"?column?\" ");
}

static void put_with_as(planner_t *planner, const edit_t *edit) {
  put(planner, " AS %R", edit->range);
}

static void put_with_alias(planner_t *planner, const edit_t *edit) {
  put(planner, "%R AS @unnamed_%d ", edit->range, (int)edit->range.from);
}

static void put_action(planner_t *planner, const edit_t *edit) {
  if (planner->is_verbatim)
    put(planner, edit->pivot ? "CAST(NULL AS text) AS merge_action" : "CAST(NULL AS text)");
  else
    put(planner, edit->pivot ? "@verb AS merge_action" : "(SELECT @verb AS merge_action)");
}

static range_t select_list(const tokens_t *tokens, range_t select) {
  range_t list = {select.from + 1, select.to};
  list.from += TOKEN_IN(tokens, list.from, "distinct", "all");
  if (token_is(tokens, list.from, "on") ||
      (token_is(tokens, list.from, "top") && token_kind(tokens, list.from + 1) == TOKEN_NUMBER))
    list.from = token_skip(tokens, list.from + 1);
  list.from += TOKEN_IN(tokens, list.from, "distinct", "all");
  range_t from = from_list(tokens, list);
  if (!range_is_empty(from))
    return (range_t){list.from, from.from - 1};
  for (range_t rest = list;; rest.from = list.to + 1) {
    list.to =
        RANGE_FIND(tokens, rest, "where", "group", "having", "order", "limit", "offset", "fetch");
    if (list.to == rest.to || !token_is(tokens, list.to - 1, "within"))
      return list;
  }
}

/* A parameter that an earlier use has typed must keep that type. */
static bool is_first_use(const planner_t *planner, const uint32_t *first_uses, range_t value) {
  uint32_t at = expression_unwrap(planner->tokens, value).from;
  return token_kind(planner->tokens, at) != TOKEN_PARAMETER ||
         first_uses[token_parameter(planner->tokens, at)] == at;
}

typedef struct {
  planner_t *planner;
  uint32_t *first_uses; /* by parameter; NULL if the server types a select list's literals itself */
} respeller_t;

static void respell_outputs(const respeller_t *respeller, range_t list, bool types_literals) {
  planner_t *planner = respeller->planner;
  const tokens_t *tokens = planner->tokens;
  ranges_t items = range_split(tokens, planner->pool, list);
  VECTOR_EACH (item, items) {
    range_t value = expression_without_label(tokens, *item);
    /* Before PostgreSQL 14, a label that is a keyword needs its AS. */
    if (value.to + 1 == item->to && token_kind(tokens, value.to) == TOKEN_KEYWORD &&
        !planner_is_on_redshift(planner) && planner->server.version < 140000)
      edit_add(planner, (edit_t){.range = range_of(value.to), .print = put_with_as});
    if (types_literals && respeller->first_uses && respell_is_untyped(planner, value) &&
        is_first_use(respeller->planner, respeller->first_uses, value))
      edit_add(planner,
               (edit_t){.range = value, .print = put_as_text, .pivot = value.to == item->to});
  }
}

/* Before PostgreSQL 16, a subquery in FROM needs an alias. */
static void respell_from(planner_t *planner, range_t list) {
  relations_t relations = from_relations(planner->tokens, planner->pool, list);
  VECTOR_EACH (relation, relations)
    if (relation->kind == RELATION_QUERY && !relation->has_alias)
      edit_add(planner, (edit_t){.range = relation->body, .print = put_with_alias});
}

static void respell_query(const respeller_t *respeller, range_t query, bool is_arm) {
  planner_t *planner = respeller->planner;
  const tokens_t *tokens = planner->tokens;
  bool is_alone = RANGE_FIND(tokens, query, "union", "intersect", "except", "minus") == query.to;

  for (uint32_t end; query.from < query.to; query.from = end + 1) {
    end = RANGE_FIND(tokens, query, "union", "intersect", "except", "minus");
    uint32_t first = query.from + TOKEN_IN(tokens, query.from, "all", "distinct");
    if (token_is(tokens, first, "values") && planner->dialect == DIALECT_REDSHIFT)
      respell_values(planner, (range_t){first, end}, !is_alone);
    range_t select = {RANGE_FIND(tokens, ((range_t){query.from, end}), "select"), end};
    if (range_is_empty(select))
      continue;
    respell_outputs(respeller, select_list(tokens, select), is_alone && !is_arm);
    respell_from(planner, from_list(tokens, select));
  }
}

static bool is_arm(const tokens_t *tokens, uint32_t open) {
  return TOKEN_IN(tokens, open - 1 - token_is(tokens, open - 1, "all"), "union", "intersect",
                  "except") ||
         TOKEN_IN(tokens, token_skip(tokens, open), "union", "intersect", "except");
}

static void respell_merge(const respeller_t *respeller, const merge_t *merge) {
  planner_t *planner = respeller->planner;
  const tokens_t *tokens = planner->tokens;
  respell_from(planner, merge->source);
  respell_outputs(respeller, merge->returning, true);
  ranges_t items = range_split(tokens, planner->pool, merge->returning);
  VECTOR_EACH (each, items) {
    /* Before PostgreSQL 15, TRUE names its column "bool". */
    range_t value = expression_unwrap(tokens, *each);
    if (value.to == value.from + 1 && TOKEN_IN(tokens, value.from, "true", "false"))
      edit_add(planner, (edit_t){.range = *each,
                                 .is_rename = true,
                                 .text = format(planner, "%V AS \"?column?\"", value)});
  }
  size_t item = 0;
  for (uint32_t at = merge->all.from; at < merge->all.to; at++) {
    if (!token_is(tokens, at, "merge_action") || !token_is(tokens, at + 1, "(") ||
        !token_is(tokens, at + 2, ")"))
      continue;
    if (at < merge->returning.from || at >= merge->returning.to)
      planner_fail(planner, SYNTAX_ERROR, token_offset(tokens, at), NULL,
                   "MERGE_ACTION() can only be used in the RETURNING list of a MERGE command");
    while (items.items[item].to <= at)
      item++;
    bool is_item = items.items[item].from == at && items.items[item].to == at + 3;
    edit_add(planner, (edit_t){.range = {at, at + 3}, .print = put_action, .pivot = is_item});
  }
}

static uint32_t *find_first_uses(planner_t *planner) {
  const tokens_t *tokens = planner->tokens;
  size_t highest = 0;
  for (uint32_t at = 0; at < tokens->list.count; at++)
    if (token_kind(tokens, at) == TOKEN_PARAMETER && token_parameter(tokens, at) > highest)
      highest = token_parameter(tokens, at);
  uint32_t *first_uses = POOL_NEW(planner->pool, uint32_t, highest + 1);
  for (uint32_t at = (uint32_t)tokens->list.count; at-- > 0;)
    if (token_kind(tokens, at) == TOKEN_PARAMETER)
      first_uses[token_parameter(tokens, at)] = at;
  return first_uses;
}

void respell_statement(planner_t *planner) {
  const tokens_t *tokens = planner->tokens;
  /* Before PostgreSQL 10, a literal in a select list stays of no type and is unusable outside. */
  respeller_t respeller = {planner,
                           planner->server.version < 100000 ? find_first_uses(planner) : NULL};
  for (uint32_t at = 0; at < tokens->list.count; at++) {
    if (expression_opens_query(tokens, at))
      respell_query(&respeller, token_inside(tokens, at), is_arm(tokens, at));
    else if (planner->dialect == DIALECT_REDSHIFT)
      respell_comparison(planner, at);
  }
  VECTOR_EACH (query, planner->outline->with)
    if (query->merge)
      respell_merge(&respeller, query->merge);
  if (planner->outline->merge)
    respell_merge(&respeller, planner->outline->merge);
}
