/* The rows of INSERT ... SELECT, numbered in the query's order. */
#include "rewrite/plans/respell.h"
#include "rewrite/upsert/shape.h"
#include "rewrite/upsert/upsert.h"

static const node_t *query_of(const upsert_t *upsert) {
  return upsert->syntax->query.tree;
}

static nodes_t outputs_of(const upsert_t *upsert, const node_t *query) {
  nodes_t outputs = {};
  VECTOR_EACH (child, query->children) {
    if (query->kind == NODE_SET_OPERATION && node_is_query(*child))
      return outputs_of(upsert, *child);
    if ((*child)->kind == NODE_OUTPUT)
      VECTOR_PUSH(upsert->w->pool, outputs, *child);
  }
  return outputs;
}

static bool is_star(const node_t *output) {
  return node_child(output, 0)->has_star || node_child(output, 0)->kind == NODE_OPAQUE;
}

static bool text_tells_width(nodes_t outputs) {
  VECTOR_EACH (output, outputs)
    if (is_star(*output))
      return false;
  return outputs.count > 0;
}

static bool is_bare_name(const tokens_t *tokens, range_t value) {
  return value.to == value.from + 1 && token_is_name(tokens, value.from);
}

/* As the server names it. Returns false where its rule takes more than a look at the text. */
static bool name_output(const node_t *output, span_t *name) {
  const node_t *value = node_child(output, 0);
  while (value->kind == NODE_CAST || value->kind == NODE_COLLATE)
    value = node_child(value, 0);
  bool is_named = value->kind == NODE_NAME || value->kind == NODE_CALL;
  *name = output->alias.text.len > 0 ? output->alias.text : is_named ? node_name(value) : SPAN("");
  return !is_star(output) &&
         (name->len > 0 || node_is_constant(value) || value->kind == NODE_OPERATOR);
}

/* Otherwise a bare name in ORDER BY means the same as it would in the select list. */
static bool renames_any(nodes_t outputs) {
  VECTOR_EACH (output, outputs)
    if ((*output)->alias.text.len > 0 || node_child(*output, 0)->kind != NODE_NAME)
      return true;
  return false;
}

/* A literal in the select list is kept from being made text, so that INSERT can type it. */
code_t query_as_written(const upsert_t *upsert) {
  nodes_t outputs = outputs_of(upsert, query_of(upsert));
  renames_t kept = {};
  VECTOR_EACH (output, outputs) {
    const node_t *value = node_child(*output, 0);
    if (node_is_untyped(value))
      VECTOR_PUSH(upsert->w->pool, kept,
                  (rename_t){value->range, .code = sql(upsert->w, "%V", value->range)});
  }
  return respell(upsert->planner, upsert->syntax->query, kept);
}

bool query_read_outputs(upsert_t *upsert, freshness_t freshness) {
  const planner_t *planner = upsert->planner;
  const writer_t *w = upsert->w;
  if (!query_of(upsert))
    return true;
  nodes_t outputs = outputs_of(upsert, query_of(upsert));
  cells_t names = {};
  bool has_names = text_tells_width(outputs);
  VECTOR_EACH (output, outputs) {
    VECTOR_PUSH(w->pool, names, (span_t){});
    has_names &= name_output(*output, &names.items[names.count - 1]);
  }
  bool needs_names = false;
  VECTOR_EACH (key, upsert->syntax->order)
    needs_names |= is_bare_name(w->tokens, key->value);
  bool has_width = text_tells_width(outputs) || upsert->syntax->columns.count > 0;
  if (has_width && (has_names || !needs_names)) {
    upsert->outputs = text_tells_width(outputs) ? names : (cells_t){};
    return true;
  }
  if (planner->catalog->is_for_routine) {
    if (needs_names && renames_any(outputs))
      planner_refuse(planner, "Sort by the numbers of the query's columns.",
                     "ON CONFLICT cannot keep this order of rows in a routine on this server");
    upsert->outputs = text_tells_width(outputs) ? names : (cells_t){};
    return true;
  }
  code_t query = SELECT(w, .with = upsert_with_list(upsert), .items = sql(w, "*"),
                        .from = sql(w, "%Q AS @given", query_as_written(upsert)));
  return catalog_query(planner->catalog, ASK_COLUMNS, freshness, query, &upsert->outputs);
}

/* In a routine, which can have nothing described, a star is taken to fill the table's row. */
size_t query_width(const upsert_t *upsert) {
  size_t listed = upsert->syntax->columns.count;
  return upsert->outputs.count > 0 ? upsert->outputs.count
         : listed > 0              ? listed
                                   : upsert->columns->list.count;
}

/* INSERT gives a literal or a parameter in the select list its column's type. A subquery would make
 * it text. Past a star, its position is counted from the end. */
static void type_outputs(const upsert_t *upsert, nodes_t outputs, code_t *texts) {
  size_t width = upsert->given.count;
  size_t first_star = outputs.count;
  size_t last_star = 0;
  for (size_t i = 0; i < outputs.count; i++) {
    first_star = is_star(outputs.items[i]) && i < first_star ? i : first_star;
    last_star = is_star(outputs.items[i]) ? i : last_star;
  }
  for (size_t i = 0; i < outputs.count; i++) {
    const node_t *output = outputs.items[i];
    const node_t *value = node_child(output, 0);
    size_t position = i < first_star ? i : width - (outputs.count - i);
    if (!planner_is_untyped(upsert->planner, value) || position >= width ||
        (i > first_star && i < last_star))
      continue;
    code_t cast =
        upsert_cast(upsert, upsert->given.items[position], sql(upsert->w, "%V", value->range));
    texts[i] = range_is_empty(output->alias.token)
                   ? sql(upsert->w, "%C AS \"?column?\"", cast)
                   : sql(upsert->w, "%C AS %V", cast, output->alias.token);
  }
}

/* The position, from 1, of the output that the key stands for; 0 if it is an expression. */
static size_t find_sorted_output(const upsert_t *upsert, range_t value) {
  const tokens_t *tokens = upsert->w->tokens;
  span_t text = range_text(tokens, value);
  if (value.to == value.from + 1 && token_kind(tokens, value.from) == TOKEN_NUMBER) {
    size_t position = 0;
    for (size_t i = 0; i < text.len && position <= MAX_COLUMNS; i++)
      position = position * 10 + (size_t)(text.base[i] & 0xF);
    return position <= upsert->given.count ? position : 0;
  }
  for (size_t i = 0; is_bare_name(tokens, value) && i < upsert->outputs.count; i++)
    if (span_equal(upsert->outputs.items[i], token_name(tokens, upsert->w->pool, value.from)))
      return i + 1;
  return 0;
}

/* A warehouse may drop the order of a subquery, so the window sorts the rows again. A key that is
 * no output becomes one more. */
static code_t order_of_rows(const upsert_t *upsert, codes_t *added) {
  const writer_t *w = upsert->w;
  const node_t *query = query_of(upsert);
  codes_t order = {};
  VECTOR_EACH (key, upsert->syntax->order) {
    size_t position = find_sorted_output(upsert, key->value);
    if (position == 0 && (query->kind != NODE_SELECT || outputs_of(upsert, query).count == 0 ||
                          upsert->syntax->query_is_enclosed))
      planner_fail(upsert->planner, FEATURE_NOT_SUPPORTED, offset_of_range(upsert, key->value),
                   "Sort by the names or numbers of the query's columns.",
                   "ON CONFLICT cannot keep this order of rows on this server");
    if (position == 0) {
      position = upsert->given.count + added->count + 1;
      sql_add(w, added, sql(w, "%V AS @value_%d", key->value, (int)position));
    }
    code_t value = sql(w, "@given.@value_%d", (int)position);
    if (w->can->speaks_redshift)
      value = sql_only_if(w, sql(w, "@given.@any > 0"), value);
    sql_add(w, &order, sql_joined(w, "", CODES(value, sql_splice(w, key->direction, (edits_t){}))));
  }
  return sql_list(w, order);
}

static code_t edited_query(const upsert_t *upsert, codes_t added) {
  const writer_t *w = upsert->w;
  const node_t *query = query_of(upsert);
  nodes_t outputs = query->kind == NODE_SELECT ? outputs_of(upsert, query) : (nodes_t){};
  code_t *texts = POOL_NEW(w->pool, code_t, outputs.count);
  type_outputs(upsert, outputs, texts);
  edits_t edits = upsert_keep_inner_orders(w, upsert->outline);
  for (size_t i = 0; i < outputs.count; i++) {
    range_t range = range_wrap(w->tokens, outputs.items[i]->range);
    if (i == outputs.count - 1 && added.count > 0)
      texts[i] = SQL_LIST(w, texts[i] ? texts[i] : sql(w, "%V", range), sql_list(w, added));
    if (texts[i])
      VECTOR_PUSH(w->pool, edits, (edit_t){range, texts[i]});
  }
  return sql_splice(w, upsert->syntax->query.range, edits);
}

/* A list of names lets further columns pass, and in a procedure of Redshift's the server is not
 * shown the INSERT. A UNION insists on their number. */
static code_t of_width(const upsert_t *upsert, code_t query, size_t width) {
  const writer_t *w = upsert->w;
  if (upsert->outputs.count > 0 || !upsert->planner->catalog->is_for_routine ||
      w->can->full_plpgsql)
    return query;
  codes_t nulls = {};
  while (nulls.count < width)
    sql_add(w, &nulls, sql(w, "NULL"));
  return UNION_ALL(w, sql(w, "%Q", query), sql(w, "SELECT %C WHERE 1 = 0", sql_list(w, nulls)));
}

given_t query_rows(const upsert_t *upsert) {
  const writer_t *w = upsert->w;
  codes_t added = {};
  code_t order = order_of_rows(upsert, &added);
  given_t given = {
      POOL_NEW(w->pool, code_t, upsert->given.count),
      .number =
          sql(w, order ? "~row_number() OVER (ORDER BY %C)" : "~row_number() OVER ()", order)};
  codes_t names = {};
  while (names.count < upsert->given.count + added.count)
    sql_add(w, &names, sql(w, "@value_%d", (int)names.count + 1));
  for (size_t i = 0; i < upsert->given.count; i++)
    given.values[i] = sql(w, "@given.%C", names.items[i]);
  given.from = sql(w, "%Q AS @given (%C)",
                   of_width(upsert, edited_query(upsert, added), names.count), sql_list(w, names));
  /* Redshift takes no constant among a window's keys, even from a subquery. A test of this column
   * keeps them from being so. */
  if (order && w->can->speaks_redshift)
    given.from =
        sql(w, "%Q AS @given",
            SELECT(w, .from = given.from,
                   .items = sql(w, "%C, ~row_number() OVER () AS @any", sql_list(w, names))));
  return given;
}
