/* The statements that check the stage before it is written, and count its rows. */
#include "rewrite/plans/warehouse/shape.h"

static const clause_t unchanged = {VERDICT_UNCHANGED, MATCHED, .action = ACTION_UPDATE};

static code_t is_among(const warehouse_t *wh, clause_set_t clauses) {
  return verdict_is_among(wh->w, sql(wh->w, "@verdict"), clauses);
}

/* The verdicts of the stage's rows that stand for a row of the target. */
static clause_set_t target_verdicts(const warehouse_t *wh) {
  clause_set_t clauses = {};
  VECTOR_EACH (outcome, wh->outcomes)
    if ((*outcome)->clause->action != ACTION_INSERT)
      VECTOR_PUSH(wh->w->pool, clauses, (*outcome)->clause);
  if (wh->finds_unchanged)
    VECTOR_PUSH(wh->w->pool, clauses, &unchanged);
  return clauses;
}

/* The number of the target's rows that the identities of these clauses find. */
static code_t count_found(const warehouse_t *wh, clause_set_t clauses) {
  reach_t reach = identity_reach(wh, clauses, false);
  return sql_count(wh->w, SQL_LIST(wh->w, written_table(wh), reach.from), reach.where);
}

static bool is_shown_as_key(const warehouse_t *wh, const column_t *column) {
  const expression_t *joined = usage_of(wh, column)->joined;
  bool has_text = (wh->can->unbounded_text || !span_is(column->type, "boolean")) &&
                  !span_starts_with(column->type, "binary");
  return column->blank && has_text &&
         (wh->finding == FOUND_BY_KEY || (joined && joined->references.count > 0));
}

/* For the error's DETAIL: those of the columns that ON equates. Empty if there is none. */
static code_t key_as_text(const warehouse_t *wh, identities_t columns) {
  const writer_t *w = wh->w;
  codes_t names = {};
  codes_t values = {};
  VECTOR_EACH (identity, columns) {
    const column_t *column = columns_find(wh->columns, identity->column->name);
    if (!column || !is_shown_as_key(wh, column))
      continue;
    sql_add(w, &names, sql(w, "%S", column->name));
    sql_add(w, &values,
            sql(w, "COALESCE(CAST(%C AS %s), 'null')", identity->name, sql_text_type(w)));
  }
  if (names.count == 0)
    return nullptr;
  return sql(w, "%L || %C || ') is matched by more than one source row.'",
             sql_as_text(w, sql(w, " DETAIL Key (%C)=(", sql_list(w, names))),
             sql_joined(w, "|| ', ' ||", values));
}

static bool is_by_values(const warehouse_t *wh) {
  return stages_target_rows(wh) && wh->finding == FOUND_BY_VALUES;
}

/* Whether the stage can show that a row is hit twice. */
static bool has_suspect(const warehouse_t *wh) {
  return is_by_values(wh) ? wh->checking != CHECK_NOTHING
                          : stages_rows_of(wh, MATCHED) && !planner_source_is_one_row(wh->planner);
}

/* Where a condition may treat rows that are alike differently, though none says so. */
static bool compares_verdicts(const warehouse_t *wh) {
  return wh->checking == CHECK_BY_COUNTING_ALL && !wh->has_volatile_choice &&
         !wh->merge->ranks_matches;
}

/* PostgreSQL counts the values of one column in less than half the time that grouping takes. */
static code_t has_repeats(const writer_t *w, code_t column, code_t table, code_t where) {
  return sql(w, "%Q",
             SELECT(w, .items = sql(w, "~count(*) > ~count(DISTINCT %C)", column), .from = table,
                    .where = where));
}

/* A test that passes if some identity is staged twice; or empty. */
static code_t may_have_repeats(const warehouse_t *wh) {
  const writer_t *w = wh->w;
  if (!wh->can->lazy_subqueries || !wh->finds_unchanged || identity_grouping(wh, false).count != 1)
    return nullptr;
  const identity_t *key = wh->identity.items;
  while (key->only_shows_change)
    key++;
  if (!key->column->blank)
    return nullptr;
  return has_repeats(w, key->name, first_stage(wh)->name, is_among(wh, target_verdicts(wh)));
}

/* One row about the identities that are staged more than once: @surplus is how many rows the stage
 * has beyond one for each, and @suspect names one. With a key or an address that is a row which is
 * hit twice. By values it may be several rows that are alike, which then share their source row. */
static code_t find_repeats(const warehouse_t *wh) {
  const writer_t *w = wh->w;
  code_t key = key_as_text(wh, wh->identity);
  key = key ? key : sql(w, "CAST('' AS %s)", sql_text_type(w));
  if (wh->checking == CHECK_SOURCE_ROWS)
    key = sql_only_if(w, sql(w, "~min(@source_row) <> ~max(@source_row)"), key);
  bool is_mixed = compares_verdicts(wh);
  code_t repeated = SELECT(
      w,
      .items = SQL_LIST(w, sql(w, "%C AS @key, ~count(*) - 1 AS @more", key),
                        is_mixed ? sql(w, "~max(@verdict) - ~min(@verdict) AS @spread") : nullptr),
      .from = first_stage(wh)->name,
      .where = SQL_ALL(w, is_among(wh, target_verdicts(wh)), may_have_repeats(wh)),
      .group_by = sql_list(w, identity_grouping(wh, false)), .having = sql(w, "~count(*) > 1"));
  return sql(w, "%Q AS @repeats",
             SELECT(w, .from = sql(w, "%Q AS @keys", repeated),
                    .items = SQL_LIST(
                        w, sql(w, "~min(@key) AS @suspect, COALESCE(~sum(@more), 0) AS @surplus"),
                        is_mixed ? sql(w, "~max(@spread) AS @spread") : nullptr)));
}

/* Adds @found: how many of the target's rows the staged identities find. */
static code_t with_rows_found(const warehouse_t *wh, code_t totals) {
  const writer_t *w = wh->w;
  if (wh->checking < CHECK_IF_ALIKE)
    return totals;
  code_t found = count_found(wh, target_verdicts(wh));
  if (wh->checking == CHECK_IF_ALIKE)
    found = sql(w, "CASE WHEN @surplus > 0 THEN %C ELSE @pairs END", found);
  return sql(w, "%Q AS @counted",
             SELECT(w, .items = sql(w, "*, %C AS @found", found), .from = totals,
                    .is_fenced = wh->can->cheap_fences));
}

static code_t count_kinds(const warehouse_t *wh, codes_t keys) {
  const writer_t *w = wh->w;
  code_t kinds = SELECT(w, .items = sql(w, "1 AS @one"), .from = first_stage(wh)->name,
                        .where = is_among(wh, target_verdicts(wh)), .group_by = sql_list(w, keys));
  return sql_count(w, sql(w, "%Q AS @kinds", kinds), nullptr);
}

/* Rows that are alike all take the values staged for the first. A view or a function may be
 * volatile without the catalog saying so, and then the values staged for the others differ. */
static code_t values_differ(const warehouse_t *wh) {
  const writer_t *w = wh->w;
  codes_t keys = identity_grouping(wh, false);
  size_t identity_count = keys.count;
  VECTOR_EACH (slot, first_stage(wh)->slots) {
    bool is_set_in_place = false;
    VECTOR_EACH (clause, (*slot)->clauses)
      is_set_in_place |= (*clause)->action == ACTION_UPDATE && !wh->reinserts;
    if (is_set_in_place && (*slot)->may_vary)
      sql_add(w, &keys, identity_distinction(wh, (*slot)->column, (*slot)->name));
  }
  if (keys.count == identity_count)
    return nullptr;
  return sql(w, "@surplus > 0 AND %C > %C", count_kinds(wh, keys),
             count_kinds(wh, identity_grouping(wh, false)));
}

static code_t treats_alike_differently(const warehouse_t *wh) {
  const writer_t *w = wh->w;
  if (!is_by_values(wh))
    return nullptr;
  return SQL_ANY(w, wh->checking == CHECK_BY_COUNTING_ALL ? sql(w, "@pairs < @found") : nullptr,
                 compares_verdicts(wh) ? sql(w, "@spread > 0") : nullptr,
                 wh->has_volatile_choice ? sql(w, "@surplus > 0") : values_differ(wh));
}

/* The totals @inserted, @updated, @deleted and @skipped; empty if there is nothing to count. */
static code_t count_by_verb(const warehouse_t *wh, bool counts_all) {
  static const char *const names[] = {[ACTION_INSERT] = "inserted",
                                      [ACTION_UPDATE] = "updated",
                                      [ACTION_DELETE] = "deleted",
                                      [ACTION_NOTHING] = "skipped"};
  const writer_t *w = wh->w;
  clause_set_t counted[COUNT_OF(names)] = {};
  VECTOR_EACH (outcome, wh->outcomes) {
    const clause_t *clause = (*outcome)->clause;
    if ((counts_all || (*outcome)->is_void) && !clause->takes_surplus)
      VECTOR_PUSH(w->pool, counted[clause->action], clause);
  }
  if (wh->finds_unchanged)
    VECTOR_PUSH(w->pool, counted[ACTION_NOTHING], &unchanged);
  codes_t items = {};
  size_t total = 0;
  for (size_t i = COUNT_OF(names); i-- > 0; total += counted[i].count) {
    code_t count = sql(w, "~count(%C)", sql_only_if(w, is_among(wh, counted[i]), sql(w, "1")));
    sql_add(w, &items, sql(w, "%C AS @%s", counted[i].count > 0 ? count : sql(w, "0"), names[i]));
  }
  return total > 0 ? sql_list(w, items) : nullptr;
}

/* 1, unless it fails: on a bad number for a row that is hit twice, or else by dividing by zero.
 * Where the target is counted, an identity that is staged twice proves nothing beside rows that are
 * alike. */
static code_t one_or_failure(const warehouse_t *wh) {
  const writer_t *w = wh->w;
  code_t is_unlike = treats_alike_differently(wh);
  if (!has_suspect(wh))
    return is_unlike ? sql_divide_by_zero_if(w, is_unlike) : nullptr;
  bool is_counted = wh->checking >= CHECK_IF_ALIKE;
  return sql(
      w, "1 / CAST(CASE WHEN %C\n  THEN '" RAISED_MARK "%s' || %C\n  %CELSE '1' END AS integer)",
      sql(w, is_counted ? "@pairs > @found" : "@suspect IS NOT NULL"),
      raised_error(RAISED_HIT_TWICE)->message,
      sql(w, is_counted ? "COALESCE(CASE WHEN @found = @pairs - @surplus THEN @suspect END, '')"
                        : "@suspect"),
      is_unlike ? sql(w, "WHEN %C THEN '0' ", is_unlike) : nullptr);
}

void guard_add_first(const warehouse_t *wh, bool counts_all) {
  const writer_t *w = wh->w;
  code_t counts = count_by_verb(wh, counts_all);
  code_t one = one_or_failure(wh);
  if (!counts && !one)
    return;
  code_t has_target = sql_only_if(w, is_among(wh, target_verdicts(wh)), sql(w, "1"));
  code_t sums = SQL_LIST(w, counts,
                         wh->checking >= CHECK_IF_ALIKE ? sql(w, "~count(%C) AS @pairs", has_target)
                                                        : nullptr);
  code_t totals = SELECT(w, .items = sums, .from = first_stage(wh)->name);
  code_t sum = sql(w, "(@inserted + @updated + @deleted + @skipped)");
  code_t items = !counts ? one
                         : sql(w, "%C,\n  @inserted, @updated, @deleted, @skipped",
                               sql_joined(w, "*", CODES(sum, one)));
  code_t from = with_rows_found(wh, SQL_LIST(w, sums ? sql(w, "%Q AS @totals", totals) : nullptr,
                                             one ? find_repeats(wh) : nullptr));
  planner_add_step(
      wh->planner, SELECT(w, .items = items, .from = from, .where = segments_avoid_orca(wh)),
      (step_t){.reply = !counts         ? REPLY_QUIET
                        : wh->returning ? REPLY_HIDDEN
                                        : REPLY_COUNT_ROW,
               .name = "check",
               .guards = RAISED_ROWS_ALIKE,
               .takes_parameters = wh->checking >= CHECK_IF_ALIKE && filter_has_parameter(wh),
               .summary = !one     ? "Count the rows."
                          : counts ? "Count the rows, and fail if one is hit twice."
                                   : "Fail if a row is hit twice."});
}

void guard_add_again(const warehouse_t *wh, clause_set_t clauses) {
  const writer_t *w = wh->w;
  if (wh->finding != FOUND_BY_VALUES)
    return;
  code_t differs = sql(w, "%C <> %C", sql_count(w, first_stage(wh)->name, is_among(wh, clauses)),
                       count_found(wh, clauses));
  planner_add_step(wh->planner, SELECT(w, .items = sql_divide_by_zero_if(w, differs)),
                   (step_t){.reply = REPLY_QUIET,
                            .name = "check",
                            .guards = RAISED_ROWS_ALIKE,
                            .takes_parameters = filter_has_parameter(wh),
                            .summary =
                                "Divide by zero if the writes so far have changed which rows "
                                "the next one finds."});
}

/* The server tests for equal keys first, and without them never reads the target. */
void guard_add_for_copy(const warehouse_t *wh, codes_t keys, code_t acts) {
  const writer_t *w = wh->w;
  code_t copy = sql(w, "@source");
  code_t may_repeat =
      keys.count == 1
          ? has_repeats(w, keys.items[0], copy, sql(w, "%C IS NOT NULL", keys.items[0]))
          : sql(w, "EXISTS %Q",
                SELECT(w, .items = sql(w, "1"), .from = copy, .group_by = sql_list(w, keys),
                       .having = sql(w, "~count(*) > 1")));
  identities_t shown = {};
  codes_t row = {};
  sql_add(w, &row, sql(w, "%t.tableoid, %t.ctid"));
  VECTOR_EACH (column, wh->columns->list)
    if (is_shown_as_key(wh, column)) {
      sql_add(w, &row, sql(w, "%t.%I", column->name));
      VECTOR_PUSH(w->pool, shown, (identity_t){column, .name = row.items[row.count - 1]});
    }
  planner_add_step(
      wh->planner,
      SELECT(w,
             .items = sql(w, "CAST('" RAISED_MARK "%s'\n  || %C AS integer)",
                          raised_error(RAISED_HIT_TWICE)->message, key_as_text(wh, shown)),
             .from = sql(w, "%T, @source AS %u"), .where = SQL_ALL(w, may_repeat, acts),
             .group_by = sql_list(w, row), .having = sql(w, "~count(*) > 1")),
      (step_t){.reply = REPLY_QUIET,
               .name = "check",
               .takes_parameters = true,
               .summary = "Fail if a row is hit twice."});
}

key_names_t guard_maskable_keys(const warehouse_t *wh) {
  const table_options_t *own = planner_table_options(wh->planner, wh->table);
  return wh->can->masking && !table_is_temporary(wh->table) && !(own && own->is_unmasked)
             ? wh->planner->request->upsert_keys
             : (key_names_t){};
}

static code_t count_lost_keys(const warehouse_t *wh, const outcome_t *outcome, cells_t key) {
  const writer_t *w = wh->w;
  code_t has_key = outcome_has_key(wh, outcome, key);
  if (!has_key)
    return nullptr;
  codes_t tests = {};
  if (outcome->stage == first_stage(wh))
    sql_add(w, &tests, outcomes_test(wh, (outcomes_t){.items = &outcome, .count = 1}));
  VECTOR_EACH (name, key)
    sql_add(
        w, &tests,
        sql(w, "NOT %C IS NULL", outcome->slots[columns_find(wh->columns, *name)->index]->name));
  sql_add(w, &tests, sql(w, "NOT %C", sql_exists(w, sql(w, "%T"), has_key)));
  return sql_count(w, outcome->stage->name, sql_all(w, tests));
}

void guard_add_for_masks(const warehouse_t *wh, outcomes_t inserted) {
  codes_t counts = {};
  key_names_t keys = guard_maskable_keys(wh);
  VECTOR_EACH (key, keys)
    VECTOR_EACH (outcome, inserted)
      if ((*outcome)->clause->action == ACTION_INSERT)
        sql_add(wh->w, &counts, count_lost_keys(wh, *outcome, *key));
  if (counts.count > 0)
    guard_add_lost_keys(wh, sql_joined(wh->w, "+", counts), false);
}

/* Redshift tells an ordinary user nothing of masks. But one that hid the key of a row which should
 * have conflicted also hides that of the row which was inserted instead. */
void guard_add_lost_keys(const warehouse_t *wh, code_t count, bool takes_parameters) {
  const writer_t *w = wh->w;
  planner_add_step(wh->planner,
                   SELECT(w, .items = sql_divide_by_zero_if(w, sql(w, "%C > 0", count))),
                   (step_t){.reply = REPLY_QUIET,
                            .name = "check",
                            .guards = RAISED_MASKED_KEY,
                            .takes_parameters = takes_parameters,
                            .summary = "Divide by zero if a mask hides the key of a new row."});
}
