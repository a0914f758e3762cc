/* The MERGE's source. It is built in layers, each of which reads the one below as `excluded`. */
#include "rewrite/upsert/shape.h"

/* Under several keys, a row that is left out may let a later one in. Each round settles one more
 * link of such a chain. */
enum { CHAIN_ROUNDS = 2 };

code_t excluded_columns(const upsert_t *upsert, code_t relation) {
  codes_t items = {};
  VECTOR_EACH (column, upsert->proposed)
    sql_add(upsert->w, &items, sql(upsert->w, "%C.%I", relation, (*column)->name));
  return sql_list(upsert->w, items);
}

/* An assignment drops blanks that pass the length, and fails on all else. */
static code_t fits(const upsert_t *upsert, const column_t *column, code_t value) {
  return sql(upsert->w,
             column->is_string ? "~rtrim(CAST(%C AS %S)) = ~rtrim(%C)" : "CAST(%C AS %S) = %C",
             value, column->type, value);
}

/* As it would be stored. One that is too long stays so. */
static code_t stored_value(const upsert_t *upsert, const given_t *given, const column_t *column) {
  const writer_t *w = upsert->w;
  const proposal_t *proposal = proposal_for(upsert, column);
  code_t raw =
      proposal->is_given ? given->values[proposal->position] : given_default(upsert, column);
  code_t value = upsert_cast(upsert, column, raw);
  if (!proposal->may_be_too_long)
    return sql(w, "CAST(%C AS %S)", raw, column->type);
  /* A call in a default may be one of a sequence, which must not be repeated. */
  if (!proposal->is_given && w->can->full_catalog && span_contains(column->default_sql, "("))
    return value;
  return sql(w, "CASE WHEN %C\n  THEN CAST(%C AS %S) ELSE %C END", fits(upsert, column, value),
             value, column->type, value);
}

static code_t proposed_rows(const upsert_t *upsert) {
  const writer_t *w = upsert->w;
  given_t given = given_rows(upsert);
  codes_t items = {};
  VECTOR_EACH (column, upsert->proposed)
    sql_add(w, &items, sql(w, "%C AS %I", stored_value(upsert, &given, *column), (*column)->name));
  if (given.number || items.count == 0)
    sql_add(w, &items, sql(w, "%C AS @number", given.number ? given.number : sql(w, "1")));
  return SELECT(w, .items = sql_list(w, items), .from = given.from);
}

/* A test that is true, and has the server compute the value, which may fail. */
static code_t is_computed(const writer_t *w, code_t value) {
  return sql(w, "CASE WHEN %C IS NULL THEN 1 ELSE 2 END > 0", value);
}

static void add_column_tests(const upsert_t *upsert, const column_t *column, codes_t *tests) {
  const writer_t *w = upsert->w;
  const proposal_t *proposal = proposal_for(upsert, column);
  const span_t *domain = map_get(&upsert->constraints->domains, column->name);
  code_t value = sql(w, "%u.%I", column->name);
  bool tests_null = column->is_not_null && proposal->may_be_null;
  if (domain)
    sql_add(w, tests, is_computed(w, sql(w, "CAST(%C AS %S)", value, *domain)));
  if (tests_null)
    sql_add(w, tests, sql(w, "NOT %C IS NULL", value));
  if (proposal->may_be_too_long)
    sql_add(w, tests, sql(w, "(%C IS NULL OR %C)", value, fits(upsert, column, value)));
  if (proposal->may_fail && !domain && !tests_null && !proposal->may_be_too_long)
    sql_add(w, tests, is_computed(w, value));
}

code_t excluded_is_sound(const upsert_t *upsert) {
  const writer_t *w = upsert->w;
  codes_t tests = {};
  VECTOR_EACH (column, upsert->proposed)
    add_column_tests(upsert, *column, &tests);
  VECTOR_EACH (check, upsert->checks)
    sql_add(w, &tests, sql(w, "COALESCE(%C, true)", formula_over(upsert, check, w->source_name)));
  return sql_all(w, tests);
}

/* The keys on which two proposed rows could conflict. */
static arbiters_t shared_keys(const upsert_t *upsert) {
  arbiters_t keys = {};
  VECTOR_EACH (arbiter, upsert->arbiters)
    if (!arbiter->is_fresh && !upsert->is_one_row)
      VECTOR_PUSH(upsert->w->pool, keys, *arbiter);
  return keys;
}

bool excluded_is_ranked(const upsert_t *upsert) {
  return shared_keys(upsert).count > 0;
}

static bool has_string(arbiters_t keys) {
  VECTOR_EACH (key, keys)
    VECTOR_EACH (part, key->parts)
      if (part->lone_column && part->lone_column->is_string)
        return true;
  return false;
}

static code_t add_layer(const upsert_t *upsert, code_t below, code_t more, code_t where) {
  const writer_t *w = upsert->w;
  code_t items = SQL_LIST(w, excluded_columns(upsert, w->source_name),
                          upsert->is_one_row ? nullptr : sql(w, "%u.@number"), more);
  return SELECT(w, .items = items, .from = sql(w, "%Q AS %u", below), .where = where);
}

/* The test that a row conflicts with none of the target's. ON tests the first key again. */
static code_t is_new_to_target(const upsert_t *upsert) {
  const writer_t *w = upsert->w;
  code_t name = sql(w, "@stored");
  codes_t tests = {};
  for (size_t i = upsert->is_one_row; upsert->arbiters.count > 1 && i < upsert->arbiters.count;
       i++) {
    code_t matches = SQL_ALL(w, arbiter_matches(upsert, &upsert->arbiters.items[i], name),
                             excluded_is_sound(upsert));
    sql_add(w, &tests, sql(w, "NOT %C", sql_exists(w, upsert_target_item(upsert, name), matches)));
  }
  return sql_all(w, tests);
}

/* The test that a row can conflict with another on the key. Redshift takes no constant among a
 * window's keys, even from a subquery, and the number keeps them from being so. */
static code_t takes_part(const upsert_t *upsert, const arbiter_t *key) {
  const writer_t *w = upsert->w;
  codes_t tests = {};
  sql_add(w, &tests, sql(w, "%u.@sound > 0"));
  VECTOR_EACH (part, key->parts)
    sql_add(w, &tests, sql(w, "NOT %C IS NULL", formula_over(upsert, part, w->source_name)));
  sql_add(w, &tests, key->filter ? formula_over(upsert, key->filter, w->source_name) : nullptr);
  return sql_all(w, tests);
}

static code_t partition_by(const upsert_t *upsert, const arbiter_t *key) {
  const writer_t *w = upsert->w;
  codes_t parts = {};
  VECTOR_EACH (part, key->parts) {
    code_t value = formula_over(upsert, part, w->source_name);
    /* Redshift's equality ignores trailing blanks, and a window is not documented to. */
    if (w->can->padded_equality && part->lone_column && part->lone_column->is_string)
      value = sql(w, "~rtrim(%C)", value);
    sql_add(w, &parts, sql_only_if(w, takes_part(upsert, key), value));
  }
  return sql(w, "PARTITION BY %C", sql_list(w, parts));
}

static code_t rank_by(const upsert_t *upsert, const arbiter_t *key) {
  return sql(
      upsert->w, "CASE WHEN %C\n  THEN ~row_number() OVER (%C ORDER BY %u.@number%s) ELSE 1 END",
      takes_part(upsert, key), partition_by(upsert, key), upsert_updates(upsert) ? " DESC" : "");
}

/* A row that is first on every key is inserted, and one that shares a key with such a row is not.
 * @rank is 1 for the former and 2 for the latter; 0 leaves it to the next round. */
static code_t add_round(const upsert_t *upsert, code_t rows, arbiters_t keys, code_t where) {
  const writer_t *w = upsert->w;
  codes_t is_first = {};
  codes_t is_beaten = {};
  VECTOR_EACH (key, keys) {
    sql_add(w, &is_first, sql(w, "%C = 1", rank_by(upsert, key)));
    sql_add(w, &is_beaten,
            sql(w, "%C AND ~max(%u.@wins) OVER (%C) = 1", takes_part(upsert, key),
                partition_by(upsert, key)));
  }
  rows = add_layer(
      upsert, rows,
      sql(w, "%u.@sound, CASE WHEN %C THEN 1 ELSE 0 END AS @wins", sql_all(w, is_first)), where);
  return add_layer(
      upsert, rows,
      sql(w, "%u.@sound, CASE WHEN %u.@wins = 1 THEN 1 WHEN %C THEN 2 ELSE 0 END AS @rank",
          sql_any(w, is_beaten)),
      nullptr);
}

static code_t rank_by_several(const upsert_t *upsert, code_t rows, arbiters_t keys) {
  const writer_t *w = upsert->w;
  if (upsert->loses_order)
    return add_round(upsert, rows, keys, nullptr); /* Any rank but 1 fails the statement. */
  for (int round = 0; round < CHAIN_ROUNDS; round++)
    rows = add_round(upsert, rows, keys, round > 0 ? sql(w, "%u.@rank < 2") : nullptr);
  code_t rank = sql(w, "CASE %u.@rank WHEN 0 THEN %C WHEN 1 THEN '1' END",
                    upsert_raising_text(w, RAISED_CONFLICT_CHAIN));
  return add_layer(upsert, rows, sql(w, "CAST(%C AS integer) AS @rank", rank), nullptr);
}

code_t excluded_query(const upsert_t *upsert) {
  const writer_t *w = upsert->w;
  arbiters_t keys = shared_keys(upsert);
  code_t rows = proposed_rows(upsert);
  code_t stored = sql(w, "@stored");
  /* A column of Redshift's may ignore case, and then two proposed keys must be compared so too. */
  if (w->can->speaks_redshift && has_string(keys))
    rows = sql_collated_like(w, sql(w, "%C, 0 AS @number", excluded_columns(upsert, stored)),
                             upsert_target_item(upsert, stored), rows);
  code_t is_new = is_new_to_target(upsert);
  code_t is_sound = excluded_is_sound(upsert);
  code_t sound = is_sound ? sql(w, "CASE WHEN %C THEN %u.@number ELSE 0 END AS @sound", is_sound)
                          : sql(w, "%u.@number AS @sound");
  if (keys.count > 0 || is_new)
    rows = add_layer(upsert, rows, keys.count > 0 ? sound : nullptr, is_new);
  if (keys.count > 1)
    rows = rank_by_several(upsert, rows, keys);
  else if (keys.count == 1)
    rows = add_layer(upsert, rows, sql(w, "%C AS @rank", rank_by(upsert, keys.items)), nullptr);
  if (upsert->is_one_row || upsert->syntax->action.returning.count == 0)
    return rows;
  /* Applications pair returned rows with the proposed ones by their order. */
  return sql(w, "%C\nORDER BY @number %C", rows, upsert_largest_limit(w));
}
