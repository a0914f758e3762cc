/* The joins that pair source rows with target rows. */
#include "rewrite/bind/source.h"
#include "rewrite/plans/warehouse/shape.h"

/* Where a term of ON is evaluated. Redshift takes no correlated subquery in the ON of an outer
 * join, so a term that has one, and speaks of one side only, is evaluated on that side before it.
 */
typedef enum {
  IN_JOIN,
  IN_JOIN_IN_DOUBT, /* only the server can tell whether its bare names make it correlated */
  ON_SOURCE,
  ON_TARGET,
} term_place_t;

/* Which of the rows a join is for, if ON is null-safe on the distribution key. */
typedef enum { ALL_KEYS, KEYS_NOT_NULL, KEYS_NULL } keys_t;

static const clause_t any_match = {.match = MATCHED};

static bool keeps_source(const warehouse_t *wh) {
  return stages_rows_of(wh, NOT_MATCHED);
}

static bool keeps_target(const warehouse_t *wh) {
  return stages_rows_of(wh, NOT_MATCHED_BY_SOURCE);
}

/* Whether a subquery of its columns would answer to every reference to the target. */
static bool can_wrap_target(const warehouse_t *wh) {
  VECTOR_EACH (part, wh->merge->parts)
    VECTOR_EACH (reference, part->expression->references)
      if (!relation_is_source(reference->relation) &&
          (reference->names_schema || column_is_system(reference->column) ||
           whole_row_of(wh->planner, reference) == RELATION_TARGET))
        return false;
  return table_has(target_of(wh), MAY_SELECT) && wh->stages.count == 1;
}

/* Whether its subqueries have no names of their own but the columns of their tables. */
static bool reads_only_tables(const node_t *node) {
  VECTOR_EACH (child, node->children)
    if (!reads_only_tables(*child))
      return false;
  return node->kind != NODE_DERIVED_TABLE && node->kind != NODE_FUNCTION_TABLE &&
         node->kind != NODE_WITH_ENTRY && node->kind != NODE_OPAQUE &&
         node->column_aliases.count == 0 &&
         (node->kind != NODE_OUTPUT || node->alias.text.len == 0);
}

/* Tables are looked up by name alone, in every schema, which errs towards too many columns. */
void pairs_read_subqueries(warehouse_t *wh) {
  const writer_t *w = wh->w;
  const expression_t *on = wh->merge->on;
  if (wh->can->deep_correlation || !on->has_query || !expression_has_bare_name(on) ||
      wh->merge->with_count > 0 || wh->planner->catalog->is_for_routine ||
      !reads_only_tables(on->text.tree))
    return;
  cells_t tables = {};
  cells_t cells = {};
  list_tables(w->tokens, w->pool, on->text.tree, &tables);
  if (tables.count > 0)
    catalog_query(
        wh->planner->catalog, ASK_ROWS, FACTS_CURRENT,
        SELECT(w, .items = sql(w, "@c.relname, @a.attname"),
               .from = sql(w, "pg_catalog.pg_class @c JOIN pg_catalog.pg_attribute @a"
                              " ON @a.attrelid = @c.oid"),
               .where = sql(w, "@c.relname IN (%C)", sql_strings(w, tables.items, tables.count))),
        &cells);
  map_t found = {};
  map_t *columns = POOL_NEW(w->pool, map_t, 1);
  for (size_t at = 0; at + 2 <= cells.count; at += 2) {
    map_put(&found, w->pool, cells.items[at], columns);
    map_put(columns, w->pool, cells.items[at + 1], columns);
  }
  /* An external table or a late-binding view has no columns there. */
  VECTOR_EACH (table, tables)
    if (!map_get(&found, *table))
      return;
  wh->subquery_columns = columns;
}

static term_place_t place_of(const warehouse_t *wh, const expression_t *term) {
  bool is_correlated = false;
  bool may_be_correlated = false; /* by a bare name, unless that is the subquery's own */
  bool has_source = false;
  bool has_target = false;
  if (wh->can->deep_correlation || !(keeps_source(wh) || keeps_target(wh)))
    return IN_JOIN;
  VECTOR_EACH (reference, term->references) {
    bool is_bare = reference->kind == REFERENCE_BARE;
    bool is_source = is_bare ? source_count_columns(wh->planner->source, reference->column) > 0
                             : relation_is_source(reference->relation);
    bool is_target = filter_column_of(wh, MATCHED, reference) != nullptr;
    bool is_outer = !is_bare || ((is_source || is_target) && wh->subquery_columns &&
                                 !map_get(wh->subquery_columns, reference->column));
    is_correlated |= reference->is_in_subquery && is_outer;
    may_be_correlated |= reference->is_in_subquery && (is_source || is_target);
    has_source |= is_source;
    has_target |= is_target;
  }
  if (!is_correlated && !may_be_correlated)
    return IN_JOIN;
  /* To move a term does no harm, even if it is not correlated after all. */
  if (!has_target)
    return ON_SOURCE;
  if (!has_source && can_wrap_target(wh))
    return ON_TARGET;
  if (is_correlated)
    attempt_raise(&wh->planner->plan->attempt, *raised_error(RAISED_CORRELATED_ON));
  return IN_JOIN_IN_DOUBT;
}

raised_t pairs_refusal(const warehouse_t *wh) {
  VECTOR_EACH (term, wh->merge->on->terms)
    if (!planner_never_matches(wh->planner) && place_of(wh, *term) == IN_JOIN_IN_DOUBT)
      return RAISED_CORRELATED_ON;
  return RAISED_NONE;
}

static code_t terms_evaluated(const warehouse_t *wh, term_place_t place) {
  codes_t items = {};
  VECTOR_EACH (term, wh->merge->on->terms)
    if (place_of(wh, *term) == place)
      sql_add(wh->w, &items,
              sql(wh->w, "CASE WHEN %C THEN 1 ELSE 0 END AS @term_%d",
                  as_written(wh->planner, *term), (int)(*term)->text.range.from));
  return sql_list(wh->w, items);
}

/* In t.x IS NOT DISTINCT FROM s.y, gives x, and sets `other` to s.y. */
static const column_t *null_safe_column(const warehouse_t *wh, const expression_t *term,
                                        const expression_t **other) {
  const expression_t *const sides[] = {term->left, term->right};
  for (size_t i = 0; term->is_null_safe && i < COUNT_OF(sides); i++) {
    const reference_t *reference = expression_lone_reference(sides[i]);
    const column_t *column = reference ? filter_column_of(wh, MATCHED, reference) : nullptr;
    *other = sides[1 - i];
    if (column && column->blank && (*other)->references.count > 0 &&
        planner_is_repeatable(wh->planner, *other))
      return column;
  }
  return nullptr;
}

code_t pairs_hashable_term(const warehouse_t *wh, const expression_t *term, code_t left,
                           code_t right) {
  const column_t *column = null_safe_column(wh, term, &(const expression_t *){nullptr});
  if (!column)
    return nullptr;
  if (column->is_not_null && !table_has(wh->table, HAS_CHILDREN))
    return sql(wh->w, "(%C) = (%C)", left, right);
  return identity_null_safe(wh->w, column->blank, sql(wh->w, "(%C)", left),
                            sql(wh->w, "(%C)", right));
}

static bool can_read_source_twice(const warehouse_t *wh) {
  return wh->copies_source || (wh->source && wh->source->kind == TABLE_PLAIN &&
                               !table_has(wh->source, HAS_ROW_SECURITY));
}

/* Only a plain equality on the distribution key joins rows where they lie. So the rows with a NULL
 * there are joined apart. Gives that term of ON, or NULL. */
static const expression_t *term_to_split(const warehouse_t *wh) {
  if (!can_read_source_twice(wh) || wh->returning || wh->stages.count > 1 ||
      wh->merge->ranks_matches)
    return nullptr;
  VECTOR_EACH (term, wh->merge->on->terms) {
    const expression_t *other;
    const column_t *column = null_safe_column(wh, *term, &other);
    const reference_t *reference = column ? expression_lone_reference(other) : nullptr;
    if (reference && relation_is_source(reference->relation) && !column->is_not_null &&
        usage_of(wh, column)->spreads_rows)
      return *term;
  }
  return nullptr;
}

static code_t join_condition(const warehouse_t *wh, const expression_t *plain_term) {
  const writer_t *w = wh->w;
  codes_t terms = {};
  VECTOR_EACH (each, wh->merge->on->terms) {
    const expression_t *term = *each;
    code_t left = projected_beside_target(wh->projection, term->left);
    code_t right = projected_beside_target(wh->projection, term->right);
    code_t code = term == plain_term ? sql(w, "%C = %C", left, right)
                                     : pairs_hashable_term(wh, term, left, right);
    if (place_of(wh, term) >= ON_SOURCE)
      code = sql(w, "@term_%d = 1", (int)term->text.range.from);
    sql_add(w, &terms, code ? code : sql(w, "(%C)", projected_beside_target(wh->projection, term)));
  }
  return sql_all(w, terms);
}

static bool equates_the_sides(const expression_t *term) {
  const reference_t *one = expression_lone_reference(term->left);
  const reference_t *other = expression_lone_reference(term->right);
  return one && other && one->kind == REFERENCE_COLUMN && other->kind == REFERENCE_COLUMN &&
         relation_is_source(one->relation) != relation_is_source(other->relation);
}

/* Redshift's FULL JOIN takes no SUPER, and needs an equality. */
static bool avoids_full_join(const warehouse_t *wh) {
  if (wh->can->row_values || !keeps_source(wh) || !keeps_target(wh) ||
      planner_never_matches(wh->planner))
    return false;
  const columns_t *const sides[] = {wh->columns, wh->source_columns};
  for (size_t i = 0; i < COUNT_OF(sides) && sides[i]; i++)
    VECTOR_EACH (column, sides[i]->list)
      if (span_is(column->type, "super"))
        return true;
  VECTOR_EACH (part, wh->merge->parts)
    VECTOR_EACH (reference, part->expression->references)
      if (reference->has_path)
        return true;
  VECTOR_EACH (term, wh->merge->on->terms)
    if ((*term)->left)
      return false;
  return true;
}

bool pairs_need_source_copy(const warehouse_t *wh) {
  bool has_parameter = wh->merge->source.expression->has_parameter;
  for (size_t i = 0; i < wh->merge->with_count; i++)
    has_parameter |= wh->merge->with[i].body->has_parameter;
  bool can_copy = !has_parameter || can_create_with_parameters(wh);
  if (wh->stages.count > 1 && !can_copy)
    planner_refuse(wh->planner, nullptr,
                   "a MERGE of this many columns cannot have parameters in its source");
  return wh->stages.count > 1 || (avoids_full_join(wh) && !can_read_source_twice(wh) && can_copy &&
                                  !wh->merge->source.expression->reads_clock && !wh->returning);
}

code_t pairs_source(const warehouse_t *wh) {
  const writer_t *w = wh->w;
  code_t items = SQL_LIST(w, projection_items(w, &wh->projection->source, nullptr),
                          terms_evaluated(wh, ON_SOURCE));
  return SELECT(w, .items = items ? items : sql(w, "1 AS @nothing"),
                .from = returning_beside_source(wh),
                .where = wh->copies_source ? segments_avoid_orca(wh) : nullptr);
}

/* `is_marked` adds a column that is NULL only where the join has found no source row. */
static code_t source_item(const warehouse_t *wh, bool is_marked, code_t where) {
  const writer_t *w = wh->w;
  code_t rows = wh->copies_source ? sql(w, "@source AS @s") : sql(w, "%Q AS @s", pairs_source(wh));
  code_t mark = numbers_source_rows(wh) ? sql(w, "~row_number() OVER () AS @source_row")
                : is_marked             ? sql(w, "1 AS @source_row")
                                        : nullptr;
  if (!mark && !where)
    return rows;
  return sql(w, "%Q AS @s",
             SELECT(w, .items = SQL_LIST(w, sql(w, "*"), mark), .from = rows, .where = where,
                    .is_fenced = join_needs_fence(wh->planner, keeps_source(wh), is_marked)));
}

/* A column of the target that is NULL only where the join has found no target row. */
static code_t target_witness(const warehouse_t *wh) {
  VECTOR_EACH (column, wh->columns->list)
    if (usage_of(wh, column)->is_strict)
      return sql(wh->w, "%t.%I", column->name);
  return wh->finding == FOUND_BY_ADDRESS ? sql(wh->w, "%t.ctid") : nullptr;
}

static code_t target_item(const warehouse_t *wh, bool is_marked, code_t where) {
  const writer_t *w = wh->w;
  code_t terms = terms_evaluated(wh, ON_TARGET);
  if (!is_marked && !where && !terms)
    return sql(w, "%T");
  if (!can_wrap_target(wh))
    return sql(w,
               where ? "(%T JOIN (SELECT 1 AS @has_target) AS @t ON %C)"
                     : "(%T CROSS JOIN (SELECT 1 AS @has_target) AS @t)",
               where);
  codes_t items = {};
  sql_add(w, &items, sql(w, "%t.*, 1 AS @has_target"));
  VECTOR_EACH (identity, wh->identity)
    if (!columns_find(wh->columns, identity->column->name))
      sql_add(w, &items, sql(w, "%t.%I", identity->column->name));
  sql_add(w, &items, terms);
  return sql(w, "%Q AS %t",
             SELECT(w, .items = sql_list(w, items), .from = sql(w, "%T"), .where = where));
}

/* PostgreSQL takes an append-only view to be tiny, and may rank its log again for each source row.
 * A FULL JOIN is never a nested loop, but it needs equalities. */
static bool avoids_nested_loop(const warehouse_t *wh) {
  VECTOR_EACH (term, wh->merge->on->terms)
    if (!equates_the_sides(*term))
      return false;
  return wh->log && wh->can->full_catalog && !wh->can->segments && !wh->merge->ranks_matches &&
         !wh->is_lazy && !planner_source_is_one_row(wh->planner);
}

static code_t key_test(const warehouse_t *wh, keys_t keys, bool is_of_target) {
  const expression_t *other = nullptr;
  if (keys == ALL_KEYS)
    return nullptr;
  const column_t *column = null_safe_column(wh, term_to_split(wh), &other);
  return sql(wh->w, keys == KEYS_NULL ? "%C IS NULL" : "%C IS NOT NULL",
             is_of_target ? sql(wh->w, "%t.%I", column->name)
                          : projected_beside_target(wh->projection, other));
}

static pairing_t joined(const warehouse_t *wh, keys_t keys, bool with_source, bool with_target) {
  const writer_t *w = wh->w;
  code_t witness = target_witness(wh);
  /* The server moves ON's own terms to the scan, unless unmatched target rows are kept. A row that
   * matches is needed even if no clause changes it, since its source row is then not new. */
  clause_set_t needed = merge_clauses(wh->merge, ALL_CHANGES);
  if (with_source)
    VECTOR_PUSH(w->pool, needed, &any_match);
  code_t filter = with_target ? filter_for(wh, needed, false) : nullptr;
  code_t source = source_item(wh, with_target, key_test(wh, keys, false));
  code_t target =
      target_item(wh, with_source && !witness, SQL_ALL(w, filter, key_test(wh, keys, true)));
  code_t on = join_condition(wh, keys == KEYS_NOT_NULL ? term_to_split(wh) : nullptr);
  /* Redshift's LEFT JOIN takes more than its RIGHT JOIN does. */
  join_t join = with_target && !with_source
                    ? (join_t){target, source, on, true, false}
                    : (join_t){source, target, on, with_source, with_target};
  code_t kinds = sql_joined(
      w, "",
      CODES(with_target ? sql(w, "WHEN @source_row IS NULL THEN %d", NOT_MATCHED_BY_SOURCE)
                        : nullptr,
            with_source ? sql(w, "WHEN %C IS NULL THEN %d",
                              witness ? witness : sql(w, "@has_target"), NOT_MATCHED)
                        : nullptr));
  return (pairing_t){join_sides(w, join),
                     .match = kinds ? sql(w, "CASE %C ELSE %d END", kinds, MATCHED)
                                    : sql(w, "%d", MATCHED),
                     .matches = ANY_MATCH & ~(with_target ? 0 : BIT(NOT_MATCHED_BY_SOURCE)),
                     .has_source = true, .has_target = true};
}

static void add_joined(const warehouse_t *wh, keys_t keys, pairings_t *pairings) {
  pool_t *pool = wh->w->pool;
  bool keeps_all = avoids_nested_loop(wh);
  bool is_in_halves = avoids_full_join(wh) && can_read_source_twice(wh);
  VECTOR_PUSH(pool, *pairings,
              joined(wh, keys, keeps_all || keeps_source(wh),
                     keeps_all || (keeps_target(wh) && !is_in_halves)));
  if (!is_in_halves)
    return;
  pairing_t unmatched = joined(wh, keys, false, true);
  unmatched.where = sql(wh->w, "@source_row IS NULL");
  unmatched.matches = BIT(NOT_MATCHED_BY_SOURCE);
  VECTOR_PUSH(pool, *pairings, unmatched);
}

/* With ON FALSE there is nothing to join. */
static void add_unjoined(const warehouse_t *wh, pairings_t *pairings) {
  const writer_t *w = wh->w;
  if (keeps_source(wh) || !keeps_target(wh))
    VECTOR_PUSH(w->pool, *pairings,
                (pairing_t){source_item(wh, false, nullptr), .match = sql(w, "%d", NOT_MATCHED),
                            .matches = BIT(NOT_MATCHED), .has_source = true});
  if (keeps_target(wh))
    VECTOR_PUSH(w->pool, *pairings,
                (pairing_t){sql(w, "%T"),
                            filter_for(wh, merge_clauses(wh->merge, BY_SOURCE_CHANGES), false),
                            sql(w, "%d", NOT_MATCHED_BY_SOURCE), BIT(NOT_MATCHED_BY_SOURCE),
                            .has_target = true});
}

pairings_t pairs_list(const warehouse_t *wh) {
  pairings_t pairings = {};
  if (planner_never_matches(wh->planner)) {
    add_unjoined(wh, &pairings);
  } else if (term_to_split(wh)) {
    add_joined(wh, KEYS_NOT_NULL, &pairings);
    add_joined(wh, KEYS_NULL, &pairings);
  } else {
    add_joined(wh, ALL_KEYS, &pairings);
  }
  return pairings;
}
