#include "rewrite/respell.h"

#include "rewrite/print.h"

enum {
  /* A server recurses once for each arm of a UNION, so long ones are grouped. */
  ARMS_PER_GROUP = 200,
  /* A server that does take VALUES keeps a list longer than this: a UNION plans far more slowly. */
  MOST_ROWS_RESPELT_BY_CHOICE = 200,
  /* IS DISTINCT FROM stays as it is if an operand has more tokens. */
  LONGEST_OPERAND = 500,
};

const char *respell_text_type(const planner_t *planner) {
  /* Redshift's text is varchar(256). */
  return planner_is_on_redshift(planner) ? "varchar(65535)" : "text";
}

static bool is_untyped(const planner_t *planner, range_t value) {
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
  put(planner, planner->is_verbatim ? "CAST(NULL AS text)" : "@verb");
  if (edit->pivot)
    put(planner, " AS merge_action");
}

static range_t select_list(const tokens_t *tokens, range_t select) {
  range_t list = {select.from + 1, select.to};
  list.from += TOKEN_IN(tokens, list.from, "distinct", "all");
  if (token_is(tokens, list.from, "on"))
    list.from = token_skip(tokens, list.from + 1);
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
    if (types_literals && respeller->first_uses && is_untyped(planner, value) &&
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

typedef struct {
  VECTOR(ranges_t) rows;
  ranges_t samples; /* for each column, its first value that has a type; empty if none has */
  bool needs_samples;
} values_t;

/* Returns no rows unless the list is well formed. */
static values_t read_values(planner_t *planner, range_t list) {
  const tokens_t *tokens = planner->tokens;
  values_t values = {0};
  for (uint32_t at = list.from + 1; at < list.to; at = token_skip(tokens, at) + 1) {
    uint32_t end = token_skip(tokens, at);
    ranges_t row = range_split(tokens, planner->pool, token_inside(tokens, at));
    while (values.rows.count == 0 && values.samples.count < row.count)
      VECTOR_PUSH(planner->pool, values.samples, (range_t){0});
    if (!token_is(tokens, at, "(") || (end < list.to && !token_is(tokens, end, ",")) ||
        end + 1 == list.to || row.count != values.samples.count || row.count == 0)
      return (values_t){0};
    for (size_t i = 0; i < row.count; i++) {
      if (range_is_empty(row.items[i]) || expression_is_star(tokens, row.items[i]))
        return (values_t){0};
      if (range_is_empty(values.samples.items[i]) && !is_untyped(planner, row.items[i])) {
        values.samples.items[i] = row.items[i];
        values.needs_samples |= values.rows.count > 1;
      }
    }
    VECTOR_PUSH(planner->pool, values.rows, row);
  }
  return values;
}

static void put_arm(planner_t *planner, const values_t *values, ranges_t row, bool is_first) {
  put(planner, "SELECT ");
  for (size_t i = 0; i < row.count; i++) {
    range_t value = row.items[i];
    put(planner, i > 0 ? ", " : "");
    if (range_is_empty(value))
      put(planner, "CAST(NULL AS %s)", respell_text_type(planner));
    else if (is_first && range_is_empty(values->samples.items[i]))
      put(planner, "CAST((%R) AS %s)", value, respell_text_type(planner));
    else
      put(planner, "(%R)", value);
    if (is_first)
      put(planner, " AS column%d", (int)i + 1);
  }
}

/* VALUES types a column by all of its rows, UNION by two arms at a time. An arm of samples that
 * gives no row makes the two agree. */
static void put_values_as_union(planner_t *planner, const edit_t *edit) {
  values_t values = read_values(planner, edit->range);
  bool is_grouped = values.rows.count > ARMS_PER_GROUP;
  for (size_t i = 0; i < values.rows.count; i++) {
    bool opens_group = i % ARMS_PER_GROUP == 0;
    bool has_samples = opens_group && (values.needs_samples || is_grouped);
    put(planner, i > 0 ? "\nUNION ALL " : "");
    put(planner, opens_group && is_grouped ? "(" : "");
    if (has_samples) {
      put_arm(planner, &values, values.samples, true);
      put(planner, " WHERE 1 = 0\nUNION ALL ");
    }
    put_arm(planner, &values, values.rows.items[i], opens_group && !has_samples);
    if (is_grouped && ((i + 1) % ARMS_PER_GROUP == 0 || i + 1 == values.rows.count))
      put(planner, ")");
  }
}

static void respell_values(planner_t *planner, range_t list) {
  const tokens_t *tokens = planner->tokens;
  if (planner->dialect != DIALECT_REDSHIFT)
    return;
  list.to = RANGE_FIND(tokens, list, "order", "limit", "offset", "fetch");
  size_t rows = read_values(planner, list).rows.count;
  if (rows > 0 && (planner_is_on_redshift(planner) || rows <= MOST_ROWS_RESPELT_BY_CHOICE))
    edit_add(planner, (edit_t){.range = list, .print = put_values_as_union});
}

static void respell_query(const respeller_t *respeller, range_t query) {
  planner_t *planner = respeller->planner;
  const tokens_t *tokens = planner->tokens;
  bool is_alone = RANGE_FIND(tokens, query, "union", "intersect", "except", "minus") == query.to;
  if (is_alone && token_is(tokens, query.from, "values"))
    respell_values(planner, query);
  for (uint32_t end; query.from < query.to; query.from = end + 1) {
    end = RANGE_FIND(tokens, query, "union", "intersect", "except", "minus");
    range_t select = {RANGE_FIND(tokens, ((range_t){query.from, end}), "select"), end};
    if (range_is_empty(select))
      continue;
    respell_outputs(respeller, select_list(tokens, select), is_alone);
    respell_from(planner, from_list(tokens, select));
  }
}

static bool is_arm(const tokens_t *tokens, uint32_t open) {
  return TOKEN_IN(tokens, open - 1 - token_is(tokens, open - 1, "all"), "union", "intersect",
                  "except") ||
         TOKEN_IN(tokens, token_skip(tokens, open), "union", "intersect", "except");
}

static bool bounds_operand(const tokens_t *tokens, uint32_t at) {
  return TOKEN_IN(tokens, at, "(", ")", "[", "]", ",", "and", "or", "case", "when", "then", "else",
                  "end", "select", "from", "where", "on", "group", "having", "order", "limit",
                  "qualify", "union", "intersect", "except", "as", "join", "left", "right", "inner",
                  "full", "cross", "is", "returning", "remove", "by", "asc", "desc", "distinct");
}

static bool is_call_of_keyword(const tokens_t *tokens, uint32_t at) {
  return TOKEN_IN(tokens, at, "left", "right") && token_is(tokens, at + 1, "(");
}

static uint32_t operand_end(const tokens_t *tokens, uint32_t at) {
  uint32_t limit = at + LONGEST_OPERAND < tokens->list.count ? at + LONGEST_OPERAND
                                                             : (uint32_t)tokens->list.count;
  while (at < limit) {
    if (token_is(tokens, at, "case"))
      at = EXPRESSION_FIND(tokens, ((range_t){at + 1, limit}), "end");
    else if (bounds_operand(tokens, at) && !TOKEN_IN(tokens, at, "(", "[") &&
             !is_call_of_keyword(tokens, at))
      return at;
    at = token_skip(tokens, at);
  }
  return at < tokens->list.count ? at : (uint32_t)tokens->list.count;
}

static uint32_t operand_start(const planner_t *planner, uint32_t at) {
  const tokens_t *tokens = planner->tokens;
  uint32_t limit = at > LONGEST_OPERAND ? at - LONGEST_OPERAND : 0;
  for (size_t open_cases = 0; at > limit; at--) {
    uint32_t before = at - 1;
    if (TOKEN_IN(tokens, before, ")", "]"))
      at = tokens->list.items[before].partner + 1;
    else if (token_is(tokens, before, "end"))
      open_cases++;
    else if (open_cases > 0)
      open_cases -= token_is(tokens, before, "case");
    else if ((bounds_operand(tokens, before) && !is_call_of_keyword(tokens, before)) ||
             TOKEN_IN(tokens, before, "not", "="))
      break;
  }
  return at;
}

/* The members of a row, or else the value alone. */
static ranges_t members_of(planner_t *planner, range_t value) {
  const tokens_t *tokens = planner->tokens;
  value = expression_unwrap(tokens, value);
  uint32_t open = value.from + token_is(tokens, value.from, "row");
  if (token_is(tokens, open, "(") && token_skip(tokens, open) == value.to &&
      !expression_opens_query(tokens, open))
    return range_split(tokens, planner->pool, token_inside(tokens, open));
  ranges_t alone = {0};
  VECTOR_PUSH(planner->pool, alone, value);
  return alone;
}

/* `pivot` is the IS. */
static void read_operands(planner_t *planner, const edit_t *edit, ranges_t *left, ranges_t *right) {
  uint32_t after = edit->pivot + 3 + token_is(planner->tokens, edit->pivot + 1, "not");
  *left = members_of(planner, (range_t){edit->range.from, edit->pivot});
  *right = members_of(planner, (range_t){after, edit->range.to});
}

static void put_distinct_as_case(planner_t *planner, const edit_t *edit) {
  ranges_t left;
  ranges_t right;
  read_operands(planner, edit, &left, &right);
  put(planner, " (CASE WHEN ");
  for (size_t i = 0; i < left.count; i++)
    put(planner, "%s((%R) = (%R) OR ((%R) IS NULL AND (%R) IS NULL))", i > 0 ? " AND " : "",
        left.items[i], right.items[i], left.items[i], right.items[i]);
  put(planner, " THEN 0 ELSE 1 END = %d) ", !token_is(planner->tokens, edit->pivot + 1, "not"));
}

/* The operands are written twice, so nothing that could be a row or change its value may be one,
 * where the server would take the original. */
static bool is_safe_operand(const planner_t *planner, range_t operand) {
  const tokens_t *tokens = planner->tokens;
  if (RANGE_HAS(tokens, operand, "random") || expression_is_star(tokens, operand))
    return false;
  return planner_is_on_redshift(planner) ||
         (expression_is_repeatable(tokens, operand) &&
          !(operand.to == operand.from + 1 && token_is_name(tokens, operand.from)));
}

/* The AND of a BETWEEN bounds no operand. */
static bool is_in_between(const planner_t *planner, range_t range) {
  if (token_is(planner->tokens, range.from - 1, "and"))
    range.from = operand_start(planner, range.from - 1);
  return EXPRESSION_FIND(planner->tokens, range, "between") != range.to;
}

static void respell_distinct(planner_t *planner, uint32_t is) {
  const tokens_t *tokens = planner->tokens;
  uint32_t distinct = is + 1 + token_is(tokens, is + 1, "not");
  if (!token_is(tokens, distinct, "distinct") || !token_is(tokens, distinct + 1, "from"))
    return;
  edit_t edit = {.range = {operand_start(planner, is), operand_end(tokens, distinct + 2)},
                 .print = put_distinct_as_case,
                 .pivot = is};
  /* An = before it is SET's if a bare column and SET or a comma precede; otherwise it binds first.
   */
  uint32_t before = edit.range.from - 1;
  bool follows_comparison =
      token_is(tokens, before, "=") && !TOKEN_IN(tokens, before - 2, "set", ",");
  if (edit.range.to - edit.range.from >= LONGEST_OPERAND || edit.range.from == is ||
      edit.range.to == distinct + 2 || follows_comparison ||
      TOKEN_IN(tokens, before, "is", "from") || token_is(tokens, before - 1, "is") ||
      is_in_between(planner, edit.range))
    return;
  ranges_t left;
  ranges_t right;
  read_operands(planner, &edit, &left, &right);
  bool is_safe = left.count == right.count && left.count > 0;
  for (size_t i = 0; is_safe && i < left.count; i++)
    is_safe = is_safe_operand(planner, left.items[i]) && is_safe_operand(planner, right.items[i]);
  if (is_safe)
    edit_add(planner, edit);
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
    if (expression_opens_query(tokens, at) && !is_arm(tokens, at))
      respell_query(&respeller, token_inside(tokens, at));
    else if (planner->dialect == DIALECT_REDSHIFT && token_is(tokens, at, "is"))
      respell_distinct(planner, at);
  }
  VECTOR_EACH (query, planner->outline->with)
    if (query->merge)
      respell_merge(&respeller, query->merge);
  if (planner->outline->merge)
    respell_merge(&respeller, planner->outline->merge);
}
