#include "rewrite/carry.h"

#include "rewrite/clause.h"
#include "rewrite/print.h"
#include "rewrite/source.h"

enum { LONGEST_FLAT_NAME = 60, MAX_CARRIED = 2 * MAX_COLUMNS };

static carry_t *side_of(planner_t *planner, int relation) {
  return relation == RELATION_OF_TARGET ? planner->target_carry : planner->source_carry;
}

static const relation_t *relation_at(const planner_t *planner, int relation) {
  const merge_t *merge = planner->merge;
  if (relation == RELATION_OF_TARGET)
    return &merge->target;
  if (relation == RELATION_UNKNOWN)
    return merge->sources.count == 1 ? &merge->sources.items[0] : NULL;
  return &merge->sources.items[relation];
}

/* `key` tells it from the others, and is its name unless that is too long. */
static carried_t *carry(planner_t *planner, carry_t *side, span_t key, carried_t carried) {
  carried_t *item = map_get(&side->by_name, key);
  if (item)
    return item;
  if (side->items.count == MAX_CARRIED)
    planner_fail(planner, "54011", NO_OFFSET, NULL, "MERGE mentions more than %d columns",
                 MAX_CARRIED);
  item = POOL_NEW(planner->pool, carried_t, 1);
  *item = carried;
  if (item->name.len == 0)
    item->name =
        key.len <= LONGEST_FLAT_NAME
            ? key
            : format(planner, "@%s_%d", side == planner->source_carry ? "source" : "target",
                     (int)side->items.count);
  map_put(&side->by_name, planner->pool, key, item);
  VECTOR_PUSH(planner->pool, side->items, item);
  return item;
}

static carried_t *carry_by_name(planner_t *planner, carry_t *side, span_t name, carried_t carried) {
  carried.name = name;
  return carry(planner, side, name, carried);
}

static span_t carry_flat(planner_t *planner, int relation, span_t what, carried_t carried) {
  const relation_t *owner = relation_at(planner, relation);
  span_t key = format(planner, "%S%s%S.%S", owner ? owner->schema : SPAN(""),
                      owner && owner->schema.len ? "." : "", owner ? owner->name : SPAN(""), what);
  return format(planner, "%I", carry(planner, side_of(planner, relation), key, carried)->name);
}

/* In the PostgreSQL plan the copy goes by the source's own name, if it has just one. */
static bool keeps_names(const planner_t *planner, int relation, span_t column) {
  /* s.to_json means to_json(s), and must not see what the plan adds to the row. */
  bool may_be_call = span_starts_with(column, "to_json") || span_is(column, "row_to_json") ||
                     span_is(column, "hstore");
  return planner->plan->kind == PLAN_POSTGRES && !may_be_call && relation != RELATION_OF_TARGET &&
         planner->merge->sources.count == 1 && !column_is_system(column);
}

static span_t reference(planner_t *planner, int relation, span_t name) {
  const relation_t *owner = relation == RELATION_UNKNOWN ? NULL : relation_at(planner, relation);
  if (!owner || owner->name.len == 0)
    return format(planner, "%I", name);
  return format(planner, "%V.%I", range_of(owner->name_token), name);
}

span_t carry_source_column(planner_t *planner, int relation, span_t name) {
  if (planner->merge->sources.count == 1 && source_count_columns(planner, name) > 1)
    planner_refuse(planner, "Give each a name of its own.",
                   "the source of MERGE has several columns called \"%.*s\"", SPAN_ARGS(name));
  carried_t carried = {.origin_sql = reference(planner, relation, name)};
  if (!keeps_names(planner, relation, name))
    return carry_flat(planner, relation, name, carried);
  if (!planner->source_carry->takes_all)
    carry_by_name(planner, planner->source_carry, name, carried);
  return format(planner, "%u.%I", name);
}

span_t carry_target_column(planner_t *planner, span_t name) {
  if (planner->sees_target)
    return reference(planner, RELATION_OF_TARGET, name);
  return carry_flat(planner, RELATION_OF_TARGET, name,
                    (carried_t){.origin_sql = reference(planner, RELATION_OF_TARGET, name)});
}

static void put_labelled(planner_t *planner, const edit_t *edit) {
  put(planner, "%R AS %I", edit->range, edit->text);
}

static void rename_mention(planner_t *planner, const mention_t *mention, int relation, span_t sql) {
  edit_add(planner, (edit_t){.range = mention->range,
                             .text = sql,
                             .is_rename = true,
                             .is_of_target = relation == RELATION_OF_TARGET});
  if (mention->label_end && mention->column.len && !mention->has_path)
    edit_add(planner, (edit_t){.range = {mention->range.from, mention->label_end},
                               .print = put_labelled,
                               .text = mention->column,
                               .is_rename = true});
}

/* `relation` is the mention's own, or what its bare name was found to mean. */
static void carry_column(planner_t *planner, const mention_t *mention, int relation) {
  carried_t carried = {.origin = mention->range};
  if (keeps_names(planner, relation, mention->column) &&
      mention->range.to == mention->range.from + 3) {
    if (!planner->source_carry->takes_all)
      carry_by_name(planner, planner->source_carry, mention->column, carried);
    return;
  }
  /* A bare name may be ambiguous where the copy is made. */
  if (mention->kind == MENTION_BARE && relation == RELATION_OF_TARGET)
    carried = (carried_t){.origin_sql = format(planner, "%t.%V", mention->range)};
  span_t what = mention->has_path ? range_text(planner->tokens, mention->range) : mention->column;
  span_t flat = carry_flat(planner, relation, what, carried);
  /* CASE, a cast and others pass a column's name on to the result, and so does a subquery. */
  bool may_name_result =
      mention->is_in_output && !mention->label_end && !planner_is_on_redshift(planner);
  rename_mention(planner, mention, relation,
                 may_name_result ? format(planner, "(SELECT %S AS %I)", flat, mention->column)
                                 : flat);
}

static span_t carry_row(planner_t *planner, int relation, range_t origin) {
  carried_t carried = {.origin = origin, .origin_sql = format(planner, "%t.*"), .is_row = true};
  return carry_flat(planner, relation, SPAN("*"), carried);
}

static void put_member(planner_t *planner, sql_t *list, const mention_t *star, span_t sql,
                       span_t name) {
  sql_put(list, format(planner, list->text.count > 0 ? ", %S" : "%S", sql));
  if (star->label_end && name.len)
    sql_put(list, format(planner, " AS %I", name));
}

/* Which relation the next column of this name belongs to, where a join has several. */
static int next_owner(planner_t *planner, map_t *last_owners, span_t name) {
  if (source_count_columns(planner, name) == 1 || planner->merge->sources.count == 1)
    return RELATION_UNKNOWN;
  int *owner = map_get(last_owners, name);
  if (!owner) {
    size_t owners = 0;
    for (size_t i = 0; i < planner->merge->sources.count; i++)
      owners += source_relation_has(planner, (int)i, name);
    /* USING has merged some of them. */
    if (owners != source_count_columns(planner, name))
      planner_refuse(planner, "List the columns.",
                     "MERGE cannot tell the source's columns \"%.*s\" apart for *",
                     SPAN_ARGS(name));
    owner = POOL_NEW(planner->pool, int, 1);
    *owner = -1;
    map_put(last_owners, planner->pool, name, owner);
  }
  do
    ++*owner;
  while (!source_relation_has(planner, *owner, name));
  return *owner;
}

static void carry_star(planner_t *planner, const mention_t *star, const table_t *table) {
  sql_t list = {.pool = planner->pool};
  int relation = star->relation;
  if (relation != RELATION_OF_TARGET) {
    const cells_t *names = relation == RELATION_UNKNOWN ? &planner->source_columns.list
                                                        : &planner->star_columns[relation];
    map_t last_owners = {0};
    VECTOR_EACH (name, *names) {
      int owner =
          relation == RELATION_UNKNOWN ? next_owner(planner, &last_owners, *name) : relation;
      put_member(planner, &list, star, carry_source_column(planner, owner, *name), *name);
    }
  }
  if (relation >= RELATION_OF_TARGET && table) {
    VECTOR_EACH (column, table->columns)
      put_member(planner, &list, star, carry_target_column(planner, column->name), column->name);
  } else if (relation >= RELATION_OF_TARGET) {
    /* The row's type gives the columns that it has when the statement runs. */
    span_t row = carry_row(planner, RELATION_OF_TARGET, (range_t){0});
    put_member(planner, &list, star, format(planner, "(%S).*", row), (span_t){0});
  }
  rename_mention(planner, star, relation, sql_span(&list));
}

static void carry_qualified(planner_t *planner, const mention_t *mention, const table_t *table) {
  if (mention->kind == MENTION_COLUMN)
    carry_column(planner, mention, mention->relation);
  else if (mention->kind == MENTION_ROW)
    rename_mention(planner, mention, mention->relation,
                   carry_row(planner, mention->relation, mention->range));
  else
    carry_star(planner, mention, table);
}

/* The relation whose whole row a bare name means if no column has that name. */
static int relation_called(const planner_t *planner, span_t name) {
  for (size_t i = 0; i < planner->merge->sources.count; i++)
    if (span_equal(planner->merge->sources.items[i].name, name))
      return (int)i;
  return span_equal(planner->merge->target.name, name) ? RELATION_OF_TARGET : RELATION_UNKNOWN;
}

/* The whole row travels as a column of the relation's name, so that the name is still looked up as
 * it would have been. Returns false if the name means no row here. */
static bool carry_bare_row(planner_t *planner, const part_t *part, const mention_t *mention,
                           const table_t *table) {
  int relation = relation_called(planner, mention->column);
  bool is_target = relation == RELATION_OF_TARGET;
  if (relation == RELATION_UNKNOWN ||
      part->scope == (is_target ? NOT_MATCHED : NOT_MATCHED_BY_SOURCE))
    return false;
  if (source_count_columns(planner, mention->column) > 0 || table_column(table, mention->column)) {
    bool column_is_visible = source_count_columns(planner, mention->column) > 0
                                 ? part->scope != NOT_MATCHED_BY_SOURCE
                                 : part->scope != NOT_MATCHED;
    if (!column_is_visible && !mention->is_in_subquery)
      planner_refuse(planner, "Give the relation another alias.",
                     "\"%.*s\" names both a whole row and a column", SPAN_ARGS(mention->column));
    return false;
  }
  if (!is_target || part->is_returned || planner->plan->kind != PLAN_POSTGRES)
    carry_by_name(planner, side_of(planner, relation), mention->column,
                  (carried_t){.origin = mention->range, .scopes = ANY_MATCH});
  return true;
}

/* In a subquery the name may be one of the subquery's own, and then an ambiguity does not count. */
static bool is_source_column(const planner_t *planner, const mention_t *mention) {
  size_t count = source_count_columns(planner, mention->column);
  return count == 1 || (count > 1 && !mention->is_in_subquery);
}

static void carry_bare_for_postgres(planner_t *planner, const part_t *part,
                                    const mention_t *mention) {
  carried_t carried = {.origin = mention->range};
  if (carry_bare_row(planner, part, mention, &planner->target))
    return;
  if (part->scope != NOT_MATCHED_BY_SOURCE && is_source_column(planner, mention))
    carry_by_name(planner, planner->source_carry, mention->column, carried);
  if (!part->is_returned)
    return;
  if (column_is_system(mention->column) ||
      (!planner->target_carry->takes_all && table_column(&planner->target, mention->column)))
    carry_by_name(
        planner, planner->target_carry, mention->column,
        (carried_t){.origin_sql = reference(planner, RELATION_OF_TARGET, mention->column)});
}

static void start_carrying(planner_t *planner) {
  planner->source_carry = POOL_NEW(planner->pool, carry_t, 1);
  planner->target_carry = POOL_NEW(planner->pool, carry_t, 1);
}

static void carry_made_up_values(planner_t *planner) {
  VECTOR_EACH (clause, planner->clauses)
    VECTOR_EACH (assignment, clause->assignments)
      if (assignment->kind == VALUE_SOURCE_COLUMN)
        carry_source_column(planner, assignment->source_relation, assignment->source_column);
}

void carry_for_postgres(planner_t *planner) {
  start_carrying(planner);
  VECTOR_EACH (part, planner->parts)
    VECTOR_EACH (mention, part->mentions) {
      if (mention->kind != MENTION_BARE || part->scope == NOT_MATCHED_BY_SOURCE)
        continue;
      planner->source_carry->takes_all |= !planner->is_source_described;
      planner->target_carry->takes_all |= part->is_returned && planner->target.may_select;
    }
  VECTOR_EACH (part, planner->parts)
    VECTOR_EACH (mention, part->mentions) {
      if (mention->kind == MENTION_BARE)
        carry_bare_for_postgres(planner, part, mention);
      else if (mention->relation != RELATION_OF_TARGET || part->is_returned)
        carry_qualified(planner, mention, NULL);
    }
  carry_made_up_values(planner);
}

/* Outside a subquery the name can be settled here. Inside one, only the server can tell. */
static void carry_bare_for_warehouse(planner_t *planner, const part_t *part,
                                     const mention_t *mention, const table_t *table) {
  if (carry_bare_row(planner, part, mention, table))
    return;
  span_t name = mention->column;
  bool in_source = part->scope != NOT_MATCHED_BY_SOURCE && is_source_column(planner, mention);
  bool in_target =
      part->scope != NOT_MATCHED && (table_column(table, name) || column_is_system(name));
  bool target_is_at_hand = !part->clause;
  if (mention->is_in_subquery) {
    if (in_source)
      carry_by_name(planner, planner->source_carry, name,
                    (carried_t){.origin_sql = format(planner, "%I", name)})
          ->scopes |= BIT(part->scope);
    if (in_target && !target_is_at_hand && !column_is_system(name))
      carry_by_name(planner, planner->target_carry, name,
                    (carried_t){.origin_sql = reference(planner, RELATION_OF_TARGET, name)})
          ->scopes |= BIT(part->scope);
  } else if (in_source && in_target) {
    planner_fail(planner, AMBIGUOUS_COLUMN, token_offset(planner->tokens, mention->range.from),
                 NULL, "column reference \"%.*s\" is ambiguous", SPAN_ARGS(name));
  } else if (in_source || (in_target && !target_is_at_hand)) {
    carry_column(planner, mention, in_source ? RELATION_UNKNOWN : RELATION_OF_TARGET);
  }
}

static void put_in_own_scope(planner_t *planner, const edit_t *edit) {
  put(planner, "(SELECT %R FROM (SELECT %S) AS @scope)", edit->range, edit->text);
}

/* The flat row can give a bare name only one meaning, and NOT MATCHED has it. So where BY SOURCE
 * uses the same name in a subquery, its expression gets a scope of its own. */
static void give_own_scope(planner_t *planner, const part_t *part, const table_t *table) {
  sql_t list = {.pool = planner->pool};
  map_t listed = {0};
  VECTOR_EACH (mention, part->mentions) {
    span_t name = mention->column;
    carried_t *rival = map_get(&planner->source_carry->by_name, name);
    if (mention->kind != MENTION_BARE || !mention->is_in_subquery || !rival ||
        !(rival->scopes & BIT(NOT_MATCHED)) || !table_column(table, name) || map_get(&listed, name))
      continue;
    /* Redshift cannot correlate across two levels. The name then works only as the subquery's own.
     */
    if (planner_is_on_redshift(planner)) {
      rival->is_contested = true;
      continue;
    }
    if (part->assignment && part->assignment->kind == VALUE_IN_ROW)
      planner_refuse(planner, "Qualify it.", "MERGE cannot tell whose column \"%.*s\" is here",
                     SPAN_ARGS(name));
    map_put(&listed, planner->pool, name, planner);
    sql_put(&list, format(planner, list.text.count ? ", %S AS %I" : "%S AS %I",
                          carry_target_column(planner, name), name));
  }
  if (list.text.count > 0)
    edit_add(planner, (edit_t){.range = part->range,
                               .print = put_in_own_scope,
                               .text = sql_span(&list),
                               .is_rename = true});
}

void carry_for_warehouse(planner_t *planner, const table_t *table) {
  start_carrying(planner);
  VECTOR_EACH (part, planner->parts)
    VECTOR_EACH (mention, part->mentions) {
      if (mention->kind == MENTION_BARE)
        carry_bare_for_warehouse(planner, part, mention, table);
      else if (mention->relation != RELATION_OF_TARGET || part->clause)
        carry_qualified(planner, mention, table);
    }
  VECTOR_EACH (part, planner->parts)
    if (part->scope == NOT_MATCHED_BY_SOURCE)
      give_own_scope(planner, part, table);
  carry_made_up_values(planner);
}

void carry_put_origins(planner_t *planner, const carry_t *side, const char *star, bool *is_first) {
  if (side->takes_all) {
    put_separator(planner, is_first, ", ");
    put(planner, star);
  }
  VECTOR_EACH (each, side->items) {
    const carried_t *item = *each;
    put_separator(planner, is_first, ", ");
    /* In a select list a star would be expanded. */
    put(planner, item->is_row ? "COALESCE(" : "");
    if (range_is_empty(item->origin))
      put(planner, "%S", item->origin_sql);
    else
      put(planner, "%V", item->origin);
    put(planner, item->is_row ? ")" : "");
    bool has_own_name = token_is(planner->tokens, item->origin.to - 2, ".") && !item->is_row &&
                        span_equal(token_text(planner->tokens, item->origin.to - 1), item->name);
    if (!has_own_name)
      put(planner, " AS %I", item->name);
  }
}
