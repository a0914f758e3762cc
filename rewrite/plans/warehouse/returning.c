/* RETURNING, on a server that lacks it: a query over the stage, which holds each row's old and new
 * values in the types that the table stores. */
#include "rewrite/plans/need.h"
#include "rewrite/plans/warehouse/shape.h"
#include "rewrite/plans/with.h"

/* A further column of the stage. */
typedef struct {
  code_t name;
  const column_t *column;    /* for an old value of the target's */
  const projected_t *source; /* or else for one of the source's */
  code_t origin;             /* of that, in the rows that get as far as it */
} kept_t;

struct returning {
  planner_t planner; /* of a MERGE that has no part but RETURNING */
  const projection_t *projection;
  VECTOR(kept_t) kept;
  codes_t nulls;        /* for the other rows: see domains.c */
  code_t *old_names;    /* by column */
  code_t finds_new_row; /* in the target, if the server has made a value that is returned */
};

[[noreturn]] static void refuse(const warehouse_t *wh, const char *what, span_t name) {
  planner_refuse(wh->planner, "Read it with a SELECT afterwards.",
                 "MERGE cannot return %s \"%.*s\" on this server", what, SPAN_ARGS(name));
}

bool returning_may_spare(const warehouse_t *wh) {
  VECTOR_EACH (item, wh->merge->returning)
    if ((*item)->has_choice)
      return source_can_fail(wh);
  return false;
}

const merge_t *returning_select_parts(const warehouse_t *wh, bool are_returned) {
  merge_t *merge = POOL_NEW(wh->w->pool, merge_t, 1);
  *merge = *wh->merge;
  merge->parts = (typeof(merge->parts)){};
  merge->clauses = are_returned ? (clauses_t){} : merge->clauses;
  VECTOR_EACH (part, wh->merge->parts)
    if ((part->role == ROLE_RETURNED) == are_returned)
      VECTOR_PUSH(wh->w->pool, merge->parts, *part);
  return merge;
}

static void check_reference(const warehouse_t *wh, const reference_t *reference) {
  int row =
      reference->kind == REFERENCE_STAR ? RELATION_UNKNOWN : whole_row_of(wh->planner, reference);
  /* A stage cannot hold a row of no named type. */
  if (row != RELATION_UNKNOWN &&
      (!wh->can->row_values || (relation_is_source(row) && !wh->merge->source.is_one_table)))
    refuse(wh, "the whole row of", merge_relation(wh->merge, row)->name);
  if (relation_is_source(reference->relation))
    return;
  if (reference->has_path && columns_find(wh->columns, reference->column))
    refuse(wh, "a part of column", reference->column);
  if (column_is_system(reference->column) && !reference->is_in_subquery)
    refuse(wh, "system column", reference->column);
}

static void check_is_known(const warehouse_t *wh) {
  if (triggers_may_alter_rows(wh))
    refuse(wh, "what a BEFORE trigger makes of the rows of", wh->table->name);
  if (wh->table->kind == TABLE_VIEW || table_has(wh->table, HAS_ROW_SECURITY) ||
      (wh->table->kind == TABLE_EXTERNAL && !is_external(wh)))
    refuse(wh, "the rows of", wh->table->name);
  VECTOR_EACH (item, wh->merge->returning)
    VECTOR_EACH (reference, (*item)->references)
      check_reference(wh, reference);
}

static code_t keep(const warehouse_t *wh, returning_t *returning, kept_t kept) {
  kept.name = sql(wh->w, "@returned_%d", (int)returning->kept.count + 1);
  VECTOR_PUSH(wh->w->pool, returning->kept, kept);
  return kept.name;
}

static void keep_columns(const warehouse_t *wh, returning_t *returning, const column_set_t *set,
                         bool are_new) {
  VECTOR_EACH (item, set->items) {
    const column_t *only = columns_find(wh->columns, (*item)->column);
    size_t end = only ? only->index + 1 : wh->columns->list.count;
    for (size_t i = only ? only->index : 0; i < end; i++) {
      wh->usage[i].is_returned |= are_new;
      if (!returning->old_names[i])
        returning->old_names[i] =
            keep(wh, returning, (kept_t){.column = &wh->columns->list.items[i]});
    }
  }
}

/* The client's tests are repeated as written, so s.f must be known to be no call of f(s). */
static bool can_spare(const warehouse_t *wh, const projection_t *projection) {
  VECTOR_EACH (item, projection->source.items)
    if (source_count_columns(wh->planner->source, (*item)->column) == 0)
      return false;
  return returning_may_spare(wh);
}

static code_t spared_origin(const warehouse_t *wh, returning_t *returning,
                            const projected_t *item) {
  judging_t as_written = {.projection = &(projection_t){wh->planner, .kind = PROJECT_BOTH}};
  code_t is_used = need_in_returning((need_t){wh->planner, &as_written, .item = item});
  if (!is_used)
    return item->origin;
  code_t null =
      wh->can->domains ? domains_null_of_source(wh, item->origin, &returning->nulls) : nullptr;
  return domains_only_if(wh->w, is_used, item->origin, null);
}

returning_t *returning_plan(const warehouse_t *wh) {
  pool_t *pool = wh->w->pool;
  if (wh->merge->returning.count == 0)
    return nullptr;
  check_is_known(wh);
  returning_t *returning = POOL_NEW(pool, returning_t, 1);
  returning->planner = *wh->planner;
  returning->planner.merge = returning_select_parts(wh, true);
  returning->old_names = POOL_NEW(pool, code_t, wh->columns->list.count);
  const projection_t *projection = projection_make(&returning->planner, PROJECT_BOTH);
  returning->projection = projection;
  bool spares = can_spare(wh, projection);
  VECTOR_EACH (item, projection->source.items)
    keep(wh, returning,
         (kept_t){.source = *item,
                  .origin = spares ? spared_origin(wh, returning, *item) : (*item)->origin});
  keep_columns(wh, returning, &projection->old, false);
  keep_columns(wh, returning, &projection->target, true);
  keep_columns(wh, returning, &projection->new, true);
  return returning;
}

void returning_project(const warehouse_t *wh) {
  pool_t *pool = wh->w->pool;
  for (size_t i = 0; wh->returning && i < wh->returning->projection->source.items.count; i++) {
    const kept_t *kept = &wh->returning->kept.items[i];
    projected_t *item = POOL_NEW(pool, projected_t, 1);
    *item = (projected_t){kept->name, .origin = kept->origin,
                          .acting = merge_clauses(wh->merge, ALL_WRITES)};
    VECTOR_PUSH(pool, wh->projection->source.items, item);
  }
}

code_t returning_beside_source(const warehouse_t *wh) {
  code_t source = source_as_written(wh->planner);
  return wh->returning ? domains_join_nulls(wh, source, wh->returning->nulls, source) : source;
}

codes_t returning_definitions(const warehouse_t *wh) {
  codes_t items = {};
  if (!wh->returning)
    return items;
  VECTOR_EACH (kept, wh->returning->kept)
    sql_add(wh->w, &items,
            kept->column ? column_like(wh, kept->column, true, kept->name) : kept->name);
  return items;
}

codes_t returning_values(const warehouse_t *wh) {
  const writer_t *w = wh->w;
  codes_t items = {};
  if (!wh->returning)
    return items;
  /* A domain may forbid a bare NULL, so there the rows of BY SOURCE take the join's. */
  bool has_source = stages_rows_of(wh, MATCHED) || stages_rows_of(wh, NOT_MATCHED) ||
                    (wh->can->domains && stages_rows_of(wh, NOT_MATCHED_BY_SOURCE));
  VECTOR_EACH (kept, wh->returning->kept)
    sql_add(w, &items,
            !(kept->column ? stages_target_rows(wh) : has_source) ? sql(w, "NULL")
            : kept->column ? project_target_column(wh->projection, kept->column->name)
                           : kept->name);
  return items;
}

code_t returning_source(const warehouse_t *wh) {
  const writer_t *w = wh->w;
  codes_t items = {};
  for (size_t i = 0; wh->returning && i < wh->returning->projection->source.items.count; i++)
    sql_add(w, &items,
            sql(w, "%C AS %C", wh->returning->kept.items[i].source->origin,
                wh->returning->kept.items[i].name));
  if (items.count == 0)
    return nullptr;
  code_t list = sql_list(w, items);
  return sql(w, "%Q AS @s",
             can_create_with_parameters(wh)
                 ? SELECT(w, with_for_question(wh->planner), .items = list,
                          .from = source_as_written(wh->planner))
                 : blank_source(wh, list, &wh->returning->projection->source));
}

static code_t is_action(const warehouse_t *wh, clause_filter_t filter) {
  return verdict_is_among(wh->w, sql(wh->w, "@verdict"), merge_clauses(wh->merge, filter));
}

/* Rows are best sent once all is written. But a subquery must see the target as it was, and nothing
 * may fail after an external INSERT. */
static bool is_early(const warehouse_t *wh) {
  VECTOR_EACH (item, wh->merge->returning)
    if (!planner_is_repeatable(wh->planner, *item))
      return true;
  return is_external(wh);
}

/* The row that an upsert has inserted is the only one with its key, unless that has a NULL. Is
 * empty if there is no such test. */
static code_t finds_new_row(const warehouse_t *wh, const outcome_t *outcome) {
  if (outcome->clause->action != ACTION_INSERT || outcome->stage != first_stage(wh) || is_early(wh))
    return nullptr;
  VECTOR_EACH (key, wh->planner->request->upsert_keys) {
    code_t test = outcome_has_key(wh, outcome, *key);
    VECTOR_EACH (name, *key)
      test = test && columns_find(wh->columns, *name)->is_not_null ? test : nullptr;
    if (test)
      return SQL_ALL(wh->w, test, is_action(wh, ALL_INSERTS));
  }
  return nullptr;
}

static code_t made_value(const warehouse_t *wh, const outcome_t *outcome, const column_t *column) {
  wh->returning->finds_new_row = finds_new_row(wh, outcome);
  if (!wh->returning->finds_new_row)
    refuse(wh, "the value that the server makes for column", column->name);
  return sql(wh->w, "%t.%I", column->name);
}

/* As it is stored; for a row that is deleted, as it was. */
static code_t stored_value(const warehouse_t *wh, const column_t *column) {
  const writer_t *w = wh->w;
  codes_t choices = {};
  VECTOR_EACH (each, wh->outcomes) {
    const outcome_t *outcome = *each;
    const slot_t *slot = outcome->slots[column->index];
    action_t action = outcome->clause->action;
    if (slot && action != ACTION_DELETE)
      sql_add(w, &choices, sql(w, "WHEN %d THEN %C", outcome->clause->number, slot->name));
    else if (action == ACTION_INSERT || outcome->takes_default[column->index] ||
             (action == ACTION_UPDATE && column->is_generated))
      sql_add(w, &choices,
              sql(w, "WHEN %d THEN %C", outcome->clause->number, made_value(wh, outcome, column)));
  }
  code_t old = wh->returning->old_names[column->index];
  return choices.count == 0
             ? old
             : sql(w, "CASE @verdict %C ELSE %C END", sql_joined(w, "", choices), old);
}

static code_t value_of(const warehouse_t *wh, const column_t *column, int relation) {
  return relation == RELATION_OLD ? wh->returning->old_names[column->index]
                                  : stored_value(wh, column);
}

/* The old row of an INSERT is NULL, and so is the new row of a DELETE. */
static code_t item_of(const warehouse_t *wh, const projected_t *item, int relation) {
  const writer_t *w = wh->w;
  const column_t *column = columns_find(wh->columns, item->column);
  codes_t members = {};
  for (size_t i = 0; !column && i < wh->columns->list.count; i++)
    sql_add(w, &members, value_of(wh, &wh->columns->list.items[i], relation));
  code_t value =
      column ? value_of(wh, column, relation)
             : sql(w, "CAST(ROW(%C) AS %S)", sql_list(w, members), target_of(wh)->named.sql_name);
  code_t null = domains_null_of_target(wh, item);
  if (null)
    value = sql(w, "CAST(%C AS %S)", value, usage_of(wh, column)->declared_type);
  clause_filter_t lacking = relation == RELATION_OLD ? ALL_INSERTS : ALL_DELETES;
  if (relation != RELATION_TARGET && merge_count(wh->merge, lacking) > 0)
    value = domains_only_if(w, sql(w, "NOT %C", is_action(wh, lacking)), value, null);
  /* A driver may need the scale to read a number. */
  if (column && !null && !is_external(wh))
    value = sql(w, "CAST(%C AS %S)", value, column->type);
  return sql(w, "%C AS %C", value, item->name);
}

/* A CASE is called after its ELSE. The projection keeps that name by a subquery, but not on
 * Redshift. */
static code_t labelled(const warehouse_t *wh, const expression_t *item) {
  code_t code = projected(wh->returning->projection, item);
  VECTOR_EACH (reference, item->references)
    if (!wh->can->deep_correlation && reference->names_output && !reference->label_end &&
        !reference->is_in_subquery && reference->column.len > 0)
      return sql(wh->w, "%C AS %I", code, reference->column);
  return code;
}

static code_t returned_rows(const warehouse_t *wh) {
  const writer_t *w = wh->w;
  const projection_t *projection = wh->returning->projection;
  const column_set_t *const sets[] = {&projection->target, &projection->old, &projection->new};
  codes_t columns = {};
  sql_add(w, &columns,
          sql(w,
              "CAST(CASE WHEN %C THEN 'INSERT' WHEN %C THEN 'DELETE' ELSE 'UPDATE' END AS text) AS "
              "@verb",
              is_action(wh, ALL_INSERTS), is_action(wh, ALL_DELETES)));
  sql_add(w, &columns, stages_source_number(wh) ? sql(w, "@source_row") : nullptr);
  VECTOR_EACH (kept, wh->returning->kept)
    if (kept->source && !kept->source->is_hidden)
      sql_add(w, &columns, sql(w, "%C AS %C", kept->name, kept->source->name));
  for (int i = 0; i < (int)COUNT_OF(sets); i++)
    VECTOR_EACH (item, sets[i]->items)
      sql_add(w, &columns, (*item)->is_hidden ? nullptr : item_of(wh, *item, RELATION_TARGET + i));
  codes_t items = {};
  bool has_query = false;
  VECTOR_EACH (item, wh->merge->returning) {
    sql_add(w, &items, labelled(wh, *item));
    has_query |= (*item)->has_query;
  }
  code_t from = first_stage(wh)->name;
  if (wh->returning->finds_new_row)
    from = sql(w, "%C LEFT JOIN %T ON %C", from, wh->returning->finds_new_row);
  code_t rows = SELECT(w, .items = sql_list(w, columns), .from = from);
  return SELECT(w, .with = has_query ? with_for_step(wh->planner) : nullptr,
                .items = sql_list(w, items), .from = sql(w, "%Q AS @rows", rows),
                .where = has_query ? segments_avoid_orca(wh) : nullptr,
                .order_by = stages_source_number(wh) ? sql(w, "@source_row") : nullptr);
}

void returning_add_step(const warehouse_t *wh, bool is_before_writes) {
  if (wh->returning && is_early(wh) == is_before_writes)
    planner_add_step(wh->planner, returned_rows(wh),
                     (step_t){.reply = REPLY_RETURNING,
                              .name = "returning",
                              .takes_parameters = true,
                              .summary = "Give the client its rows."});
}
