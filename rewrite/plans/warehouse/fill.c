/* The query that fills a stage: it gives each pair its verdict and its new values. */
#include "rewrite/plans/need.h"
#include "rewrite/plans/warehouse/shape.h"
#include "rewrite/plans/with.h"

/* As in a plain upsert, whose two clauses take the same columns. */
static bool every_row_uses_every_column(const warehouse_t *wh) {
  size_t kinds = 0;
  for (match_t match = planner_never_matches(wh->planner); match <= NOT_MATCHED; match++, kinds++) {
    clause_set_t clauses = merge_clauses(wh->merge, CLAUSES_OF(match));
    if (clauses.count != 1 || clauses.items[0]->condition)
      return false;
  }
  VECTOR_EACH (item, wh->projection->source.items)
    if (!(*item)->is_always_needed && ((*item)->acting.count < kinds || need_is_in_choice(*item)))
      return false;
  return true;
}

/* MERGE evaluates a column of a view or a subquery only where an expression asks for it, and
 * loaders rely on that: a row that is to be deleted may hold junk. */
bool fill_is_lazy(const warehouse_t *wh) {
  return source_can_fail(wh) && !every_row_uses_every_column(wh) && !wh->merge->copies_rows;
}

/* Without a fence the server may evaluate an expression once for each use, or a condition on rows
 * that an inner join then drops. On Redshift it is slow, so it stands only where that shows. */
static bool needs_fence(const warehouse_t *wh) {
  bool is_inner_join =
      !stages_rows_of(wh, NOT_MATCHED) && !stages_rows_of(wh, NOT_MATCHED_BY_SOURCE);
  VECTOR_EACH (part, wh->merge->parts)
    if (planner_is_volatile(wh->planner, part->expression) ||
        (is_inner_join && part->role == ROLE_CONDITION && part->expression->can_fail))
      return true;
  return wh->can->cheap_fences || planner_source_is_volatile(wh->planner);
}

static code_t verdict(const warehouse_t *wh, bool foresees) {
  const writer_t *w = wh->w;
  judging_t judging = {wh->projection, .is_surplus = sql(w, "@match_number > 1"),
                       .finds_unchanged = wh->finds_unchanged && !foresees, .foresees = foresees,
                       .has_late_columns = wh->is_lazy};
  codes_t choices = {};
  for (match_t match = MATCHED; match <= NOT_MATCHED_BY_SOURCE; match++)
    if (stages_rows_of(wh, match))
      sql_add(w, &choices,
              sql(w, "WHEN %d THEN %C", match, verdict_for(wh->planner, match, &judging)));
  if (choices.count == 0)
    return sql(w, "%d", VERDICT_NONE);
  return sql(w, "CASE @match %C ELSE %d END", sql_joined(w, "", choices), VERDICT_NONE);
}

/* Of several stages, the first holds no value of a row that is inserted. */
static bool is_needed(const warehouse_t *wh, const projected_t *item) {
  bool is_used = wh->stages.count == 1 || item->is_always_needed;
  VECTOR_EACH (acting, item->acting)
    for (size_t i = 0; !is_used && i < first_stage(wh)->clauses.count; i++)
      is_used = first_stage(wh)->clauses.items[i] == *acting;
  return is_used && !item->is_hidden;
}

static code_t null_of_source(const warehouse_t *wh, const projected_t *item, codes_t *nulls) {
  return domains_may_show(wh, item)
             ? domains_null_of_source(wh, sql(wh->w, "@s.%C", item->name), nulls)
             : nullptr;
}

static code_t join_nulls(const warehouse_t *wh, code_t from, codes_t nulls) {
  return domains_join_nulls(wh, from, nulls, sql(wh->w, "%Q AS @s", pairs_source(wh)));
}

/* Of the side that a pairing lacks. */
static code_t missing_column(const writer_t *w, const projected_t *item, code_t null) {
  return sql(w, "%C AS %C", null ? null : sql(w, "NULL"), item->name);
}

/* With ON FALSE and BY SOURCE the sides meet in a UNION, which evaluates all that passes it. */
static code_t source_column(const warehouse_t *wh, const pairing_t *pairing,
                            const projected_t *item, codes_t *nulls) {
  const writer_t *w = wh->w;
  if (!pairing->has_source)
    return missing_column(w, item, null_of_source(wh, item, nulls));
  code_t value = sql(w, "@s.%C", item->name);
  code_t is_used = wh->is_lazy && !pairing->has_target &&
                           stages_rows_of(wh, NOT_MATCHED_BY_SOURCE) && wh->stages.count == 1
                       ? need_before_join((need_t){
                             wh->planner, &(judging_t){.projection = wh->projection}, .item = item})
                       : nullptr;
  if (!is_used)
    return value;
  return sql(w, "%C AS %C", domains_only_if(w, is_used, value, null_of_source(wh, item, nulls)),
             item->name);
}

static code_t pairs(const warehouse_t *wh, const pairing_t *pairing) {
  const writer_t *w = wh->w;
  codes_t items = {};
  codes_t nulls = {};
  sql_add(w, &items, sql(w, "%C AS @match", pairing->match));
  if (numbers_source_rows(wh))
    sql_add(w, &items, sql(w, pairing->has_source ? "@source_row" : "NULL AS @source_row"));
  if (wh->merge->ranks_matches)
    sql_add(w, &items, sql(w, "~row_number() OVER (PARTITION BY @source_row) AS @match_number"));
  VECTOR_EACH (item, wh->projection->source.items)
    if (is_needed(wh, *item))
      sql_add(w, &items, source_column(wh, pairing, *item, &nulls));
  VECTOR_EACH (item, wh->projection->target.items)
    if (is_needed(wh, *item))
      sql_add(w, &items,
              pairing->has_target ? projected_item(w, *item)
                                  : missing_column(w, *item, domains_null_of_target(wh, *item)));
  return SELECT(w, .items = sql_list(w, items), .from = join_nulls(wh, pairing->from, nulls),
                .where = pairing->where);
}

/* Some conditions must not be asked twice. So a row that reaches one is foreseen to be for that
 * clause, and may turn out to be for a later one. */
static code_t is_in_use(const warehouse_t *wh, code_t foreseen, const projected_t *item) {
  need_t need = {wh->planner, &(judging_t){.projection = wh->projection}, .item = item};
  if (wh->stages.count == 1 && planner_can_foresee_verdicts(wh->planner)) {
    need.has_target_row = true;
    return need_after_verdict(need, foreseen);
  }
  return SQL_ALL(wh->w,
                 verdict_is_among(wh->w, foreseen, verdicts_foreseen(wh->planner, item->acting)),
                 wh->stages.count == 1 ? need_before_join(need) : nullptr);
}

/* A fence evaluates all that passes it. So a source column passes only in the rows that use it. */
static code_t columns_in_use(const warehouse_t *wh, codes_t *nulls) {
  const writer_t *w = wh->w;
  code_t foreseen = verdict(wh, true);
  codes_t items = {};
  VECTOR_EACH (each, wh->projection->source.items) {
    const projected_t *item = *each;
    if (item->acting.count == 0 || !is_needed(wh, item))
      continue;
    sql_add(w, &items,
            need_may_be_record((need_t){wh->planner, .item = item})
                ? item->name
                : sql(w, "%C AS %C",
                      domains_only_if(w, is_in_use(wh, foreseen, item), item->name,
                                      null_of_source(wh, item, nulls)),
                      item->name));
  }
  VECTOR_EACH (item, wh->projection->target.items)
    if (is_needed(wh, *item))
      sql_add(w, &items, (*item)->name);
  return sql_list(w, items);
}

static code_t judged_pairs(const warehouse_t *wh) {
  const writer_t *w = wh->w;
  /* This comes first, since it may add to the projection. */
  code_t judgement = sql(w, "%C AS @verdict", verdict(wh, false));
  bool is_fenced = needs_fence(wh);
  pairings_t pairings = pairs_list(wh);
  codes_t arms = {};
  VECTOR_EACH (pairing, pairings)
    sql_add(w, &arms, pairs(wh, pairing));
  code_t paired =
      sql_commented(w, "Pair the rows. A match of 0 has both, 1 no target, 2 no source.",
                    sql_combine(w, "UNION ALL", arms));
  codes_t nulls = {};
  code_t columns = wh->is_lazy && is_fenced ? columns_in_use(wh, &nulls) : sql(w, "*");
  return sql_commented(
      w, "The verdict is the number of the clause that acts: 0 for none, -2 for no change.",
      SELECT(w, .items = SQL_LIST(w, columns, judgement), .is_fenced = is_fenced,
             .from = join_nulls(wh, sql(w, "%Q AS @pairs", paired), nulls)));
}

/* An untyped value stands bare, to take its column's type. The others are evaluated only for the
 * rows of their clauses. */
static code_t slot_value(const warehouse_t *wh, const slot_t *slot) {
  const writer_t *w = wh->w;
  if (slot->is_untyped || (slot->clauses.count >= wh->outcomes.count && !wh->finds_unchanged))
    return slot->value;
  return sql_only_if(w, verdict_is_among(w, sql(w, "@verdict"), slot->clauses), slot->value);
}

bool fill_places_new_rows(const warehouse_t *wh, const outcome_t *outcome, const column_t *column) {
  const slot_t *slot = outcome->slots[column->index];
  return slot && usage_of(wh, column)->spreads_rows && outcome->stage == first_stage(wh) &&
         outcome->clause->action == ACTION_INSERT && !slot->is_untyped && !slot->may_vary;
}

/* Whether ON equates the column with one of the source's, whose value is then the very same. A lazy
 * stage sees that value only in the rows of some clauses. */
static bool is_joined_to_its_like(const warehouse_t *wh, const column_t *column) {
  const reference_t *joined = expression_lone_reference(usage_of(wh, column)->joined);
  if (!joined || !relation_is_source(joined->relation) || !wh->source_columns || wh->is_lazy ||
      wh->merge->source.expression->text.tree->column_aliases.count > 0 ||
      stages_rows_of(wh, NOT_MATCHED_BY_SOURCE))
    return false;
  const column_t *other = columns_find(wh->source_columns, joined->column);
  return other && are_of_one_strict_type(column, other);
}

static code_t old_value(const warehouse_t *wh, const identity_t *identity) {
  const writer_t *w = wh->w;
  const column_t *column = columns_find(wh->columns, identity->column->name);
  if (identity->only_shows_change)
    return sql_only_if(w, sql(w, "@verdict <> %d", VERDICT_UNCHANGED), identity->value);
  codes_t choices = {};
  bool is_sources_key = column && is_joined_to_its_like(wh, column);
  code_t key = is_sources_key ? projected(wh->projection, usage_of(wh, column)->joined) : nullptr;
  VECTOR_EACH (outcome, wh->outcomes) {
    if (!column || !fill_places_new_rows(wh, *outcome, column))
      continue;
    code_t value = (*outcome)->slots[column->index]->value;
    is_sources_key = is_sources_key && span_equal(sql_as_text(w, value), sql_as_text(w, key));
    sql_add(w, &choices,
            sql(w, "WHEN %d THEN CAST(%C AS %S)", (*outcome)->clause->number, value, column->type));
  }
  if (choices.count == 0)
    return identity->value;
  /* Given the bare key, the server sees that each row of the join already lies where it belongs. */
  return is_sources_key
             ? key
             : sql(w, "CASE @verdict %C ELSE %C END", sql_joined(w, "", choices), identity->value);
}

static code_t first_stage_rows(const warehouse_t *wh) {
  const writer_t *w = wh->w;
  codes_t items = {};
  VECTOR_EACH (identity, wh->identity)
    sql_add(w, &items, old_value(wh, identity));
  VECTOR_EACH (slot, first_stage(wh)->slots)
    sql_add(w, &items, slot_value(wh, *slot));
  sql_add(w, &items, sql(w, "@verdict"));
  sql_add(w, &items, stages_source_number(wh) ? sql(w, "@source_row") : nullptr);
  sql_add(w, &items, sql_list(w, returning_values(wh)));
  return SELECT(
      w, .with = with_for_step(wh->planner), .items = sql_list(w, items),
      .from = sql(w, "%Q AS @judged", judged_pairs(wh)),
      .where = SQL_ALL(w, sql(w, "@verdict <> %d", VERDICT_NONE), segments_test_for_insert(wh)));
}

/* A later stage holds the new rows of one clause. */
static code_t later_stage_rows(const warehouse_t *wh, const stage_t *stage) {
  const writer_t *w = wh->w;
  const clause_t *clause = stage->clauses.items[0];
  judging_t judging = {wh->projection, .sees_target = true};
  pairings_t pairings = pairs_list(wh);
  const pairing_t *pairing = pairings.items;
  while (!(pairing->matches & BIT(clause->match)))
    pairing++;
  codes_t items = {};
  VECTOR_EACH (slot, stage->slots)
    sql_add(w, &items, (*slot)->value);
  code_t is_of_kind = sql(w, "%C = %d", pairing->match, clause->match);
  code_t judgement = sql_only_if(w, is_of_kind, verdict_for(wh->planner, clause->match, &judging));
  return SELECT(w, .with = with_for_step(wh->planner), .items = sql_list(w, items),
                .from = pairing->from,
                .where = SQL_ALL(w, pairing->where, sql(w, "%C = %d", judgement, clause->number),
                                 segments_test_for_insert(wh)));
}

code_t fill_query(const warehouse_t *wh, const stage_t *stage) {
  return stage == first_stage(wh) ? first_stage_rows(wh) : later_stage_rows(wh, stage);
}
