/* Finding a target row again by its values. */
#include "rewrite/source.h"
#include "rewrite/warehouse/stage.h"

/* The target's column that a mention is of, or NULL. */
static const column_t *column_of(const warehouse_t *warehouse, const part_t *part,
                                 const mention_t *mention) {
  bool is_target = mention->relation == RELATION_OF_TARGET ||
                   (mention->kind == MENTION_BARE && (!part || part->scope != NOT_MATCHED));
  return is_target ? table_column(warehouse->table, mention->column) : NULL;
}

static void add_match_key(warehouse_t *warehouse, range_t side, range_t other) {
  planner_t *planner = warehouse->planner;
  const mention_t *mention = clauses_lone_mention(planner, side);
  const column_t *column = mention ? column_of(warehouse, NULL, mention) : NULL;
  if (!column || !column->blank || map_get(&warehouse->match_keys, column->name))
    return;
  range_t *copy = POOL_NEW(planner->pool, range_t, 1);
  *copy = other;
  map_put(&warehouse->match_keys, planner->pool, column->name, copy);
  if (!warehouse->match_key)
    warehouse->match_key = column;
}

void identity_find_match_keys(warehouse_t *warehouse) {
  planner_t *planner = warehouse->planner;
  ranges_t terms = expression_terms(planner->tokens, planner->pool, planner->merge->on);
  VECTOR_EACH (term, terms) {
    range_t left;
    range_t right;
    if (expression_is_equality(planner->tokens, *term, &left, &right)) {
      add_match_key(warehouse, left, right);
      add_match_key(warehouse, right, left);
    }
  }
}

static bool is_never_null(const warehouse_t *warehouse, const column_t *column) {
  const planner_t *planner = warehouse->planner;
  bool is_always_matched =
      warehouse->deletes_in_place || clauses_count(planner, BY_SOURCE_CHANGES) == 0;
  return (column->is_not_null && !planner->target.has_children) ||
         (is_always_matched && map_get(&warehouse->match_keys, column->name));
}

static void add_identity(warehouse_t *warehouse, const column_t *column) {
  planner_t *planner = warehouse->planner;
  span_t name = format(planner, "@%d_%S", (int)warehouse->identity.count + 1, column->name);
  VECTOR_PUSH(planner->pool, warehouse->identity,
              (identity_t){column, stage_column_name(planner, name),
                           carry_target_column(planner, column->name),
                           is_never_null(warehouse, column)});
}

/* An index is unique only within one table of a family. */
static const column_t *find_unique_key(const warehouse_t *warehouse) {
  const table_t *table = warehouse->table;
  const column_t *found = NULL;
  VECTOR_EACH (column, table->columns)
    if (column->is_unique && column->blank && !table->has_children && table->may_select &&
        is_never_null(warehouse, column) &&
        (!found || map_get(&warehouse->match_keys, column->name)))
      found = column;
  return found;
}

/* Marks the columns that decide a row's fate. Returns false if that is all of them. */
static bool mark_deciding(const warehouse_t *warehouse, bool *decides) {
  const planner_t *planner = warehouse->planner;
  VECTOR_EACH (part, planner->parts) {
    /* A row that is inserted again has its own values in the stage, whatever they came from. */
    if (part->scope == NOT_MATCHED ||
        (part->assignment && warehouse->reinserts && !planner->skips_unchanged))
      continue;
    VECTOR_EACH (mention, part->mentions) {
      const column_t *column = column_of(warehouse, part, mention);
      if (column)
        decides[column->index] = true;
      else if (mention->relation == RELATION_OF_TARGET ||
               (mention->kind == MENTION_BARE &&
                span_equal(mention->column, planner->merge->target.name)))
        return false;
    }
    if (part->assignment && planner->skips_unchanged)
      decides[table_column(warehouse->table, part->assignment->column)->index] = true;
  }
  return !warehouse->has_volatile_choice &&
         !(planner->merge->removes_duplicates && planner->skips_unchanged);
}

void identity_choose(warehouse_t *warehouse) {
  planner_t *planner = warehouse->planner;
  const table_t *table = warehouse->table;
  if (warehouse->log_view) {
    VECTOR_EACH (key, warehouse->log_view->keys)
      add_identity(warehouse, table_column(table, *key));
    warehouse->is_identity_unique = true;
    return;
  }
  const column_t *unique = find_unique_key(warehouse);
  if (unique) {
    add_identity(warehouse, unique);
    warehouse->is_identity_unique = true;
    return;
  }
  bool *decides = POOL_NEW(planner->pool, bool, table->columns.count);
  bool takes_all = !mark_deciding(warehouse, decides);
  VECTOR_EACH (column, table->columns)
    if (takes_all || decides[column->index])
      add_identity(warehouse, column);
  /* Redshift's UPDATE needs some column to join on. */
  if (warehouse->identity.count == 0 && table->columns.count > 0)
    add_identity(warehouse, &table->columns.items[0]);
}

static void put_spellings_agree(planner_t *planner, const column_t *column, span_t left,
                                span_t right) {
  put(planner, "COALESCE(");
  column_put_spelling(planner, column, left);
  put(planner, ", '') = COALESCE(");
  column_put_spelling(planner, column, right);
  put(planner, ", '')");
}

/* Equalities only, so that the join can be hashed; Redshift's UPDATE takes nothing else. */
static void put_identical(planner_t *planner, const column_t *column, span_t left, span_t right,
                          bool is_never_null) {
  if (column->blank && is_never_null)
    put(planner, "%S = %S", left, right);
  else if (column->blank)
    put(planner,
        "COALESCE(%S, %s) = COALESCE(%S, %s)"
        " AND CASE WHEN %S IS NULL THEN 0 ELSE 1 END = CASE WHEN %S IS NULL THEN 0 ELSE 1 END",
        left, column->blank, right, column->blank, left, right);
  if (column->sameness != SAME_IF_EQUAL) {
    put(planner, column->blank ? " AND " : "");
    put_spellings_agree(planner, column, left, right);
  }
}

void identity_put_same(planner_t *planner, const column_t *column, span_t left, span_t right) {
  put(planner, "(");
  if (column->blank)
    put(planner, "(%S = %S OR (%S IS NULL AND %S IS NULL))", left, right, left, right);
  if (column->sameness != SAME_IF_EQUAL) {
    put(planner, column->blank ? " AND " : "");
    put_spellings_agree(planner, column, left, right);
  }
  put(planner, ")");
}

void identity_put_join(const warehouse_t *warehouse) {
  planner_t *planner = warehouse->planner;
  span_t stage = warehouse->stages.items[0]->name;
  range_t table = range_of(planner->merge->target.body.to - 1);
  bool is_first = true;
  VECTOR_EACH (identity, warehouse->identity) {
    put_separator(planner, &is_first, "\n  AND ");
    put_identical(planner, identity->column,
                  format(planner, "%V.%I", table, identity->column->name),
                  format(planner, "%S.%S", stage, identity->name), identity->is_never_null);
  }
  put(planner, is_first ? "1 = 1" : "");
  /* One row speaks for all that are alike, or each of them would be joined to each. */
  put(planner, warehouse->is_identity_unique ? "" : "\n  AND @nth = 1");
}

void identity_put_grouping(const warehouse_t *warehouse, bool is_in_stage) {
  planner_t *planner = warehouse->planner;
  VECTOR_EACH (identity, warehouse->identity) {
    span_t value = is_in_stage ? identity->name : identity->carried;
    if (identity->column->blank)
      put(planner, ", %S", value);
    if (identity->column->sameness != SAME_IF_EQUAL) {
      put(planner, ", ");
      column_put_spelling(planner, identity->column, value);
    }
  }
}
