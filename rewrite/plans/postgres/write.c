#include "rewrite/plans/postgres/write.h"

#include "rewrite/plans/postgres/column_triggers.h"
#include "rewrite/plans/postgres/returning.h"
#include "rewrite/plans/postgres/rows.h"

code_t write_entry(const shape_t *shape, const write_t *write, round_t round) {
  return sql(shape->w, round == SECOND_ROUND ? "#redo_%s" : "#%s", write->name);
}

code_t write_pairs(const shape_t *shape, const write_t *write, round_t round, code_t entry,
                   code_t own) {
  const writer_t *w = shape->w;
  if (write->matches != BIT(NOT_MATCHED_BY_SOURCE) || write->action != ACTION_UPDATE)
    return sql(w, "%C AS %u", entry);
  code_t items =
      SQL_LIST(w, own, shape->returns ? sql(w, "@id") : nullptr, returning_old_names(shape, round));
  return sql(w, "%Q AS @rows", SELECT(w, .items = items, .from = entry));
}

code_t write_keys(const shape_t *shape, round_t round, code_t key) {
  codes_t arms = {};
  VECTOR_EACH (write, shape->changes)
    sql_add(shape->w, &arms,
            SELECT(shape->w, .items = key, .from = write_entry(shape, write, round)));
  return sql_combine(shape->w, "UNION ALL", arms);
}

code_t write_count(const shape_t *shape, action_t action, round_t round) {
  codes_t counts = {};
  VECTOR_EACH (write, action == ACTION_INSERT ? shape->inserts : shape->changes)
    if (write->action == action)
      sql_add(shape->w, &counts, sql_count(shape->w, write_entry(shape, write, round), nullptr));
  return counts.count > 0 ? sql_joined(shape->w, "+", counts) : sql(shape->w, "0");
}

code_t write_counts(const shape_t *shape, round_t round) {
  const writer_t *w = shape->w;
  bool is_later = round == SECOND_ROUND;
  return SQL_LIST(w,
                  sql(w, is_later ? "%C AS @deleted_later" : "%C AS @deleted",
                      write_count(shape, ACTION_DELETE, round)),
                  sql(w, is_later ? "%C AS @updated_later" : "%C AS @updated",
                      write_count(shape, ACTION_UPDATE, round)));
}

static code_t place_of(const shape_t *shape, const assignment_t *assignment) {
  if (assignment->path)
    return judged(shape->planner, &shape->judging, assignment->path);
  if (range_is_empty(assignment->place))
    return sql(shape->w, "%I", assignment->column);
  return sql(shape->w, "%V", assignment->place);
}

static code_t value_of(const shape_t *shape, const assignment_t *assignment) {
  return assigned_value(shape->planner, &shape->judging, assignment);
}

bool write_splits_rows(const planner_t *planner) {
  return (!planner->can->triggers_once && table_has(planner->target, HAS_STATEMENT_TRIGGERS)) ||
         (!planner->can->set_rows_in_families && table_has(planner->target, HAS_CHILDREN));
}

/* The server evaluates SET on a changed row's old version before it goes on to the newest. The
 * clause was not chosen for that version, and its values may fail there. */
static bool needs_newest_row(const shape_t *shape, const assignment_t *assignment) {
  const expression_t *value = assignment->value;
  if (shape->kind != SHAPE_LOCATED || shape->folds || shape->judges_after_lock ||
      assignment->kind != VALUE_EXPRESSION || !value->can_fail || expression_is_row(value) ||
      !rows_copy_would_do(shape->planner, value))
    return false;
  VECTOR_EACH (reference, value->references)
    if (!relation_is_source(reference->relation))
      return true;
  return false;
}

bool write_needs_newest_row(const shape_t *shape) {
  VECTOR_EACH (clause, shape->merge->clauses)
    VECTOR_EACH (assignment, clause->assignments)
      if (clause->action == ACTION_UPDATE && needs_newest_row(shape, assignment))
        return true;
  return false;
}

static code_t set_value(const shape_t *shape, const assignment_t *assignment, round_t round) {
  if (assignment->kind == VALUE_DEFAULT)
    return sql(shape->w, "DEFAULT");
  if (round == SECOND_ROUND && needs_newest_row(shape, assignment))
    return sql(shape->w, "(SELECT %C FROM (SELECT (@newest).*) AS %t)",
               value_of(shape, assignment));
  return value_of(shape, assignment);
}

code_t write_set_list(const shape_t *shape, const clause_t *clause, round_t round) {
  const writer_t *w = shape->w;
  codes_t items = {};
  codes_t row = {};
  VECTOR_EACH (assignment, clause->assignments) {
    if (assignment->kind != VALUE_IN_ROW ||
        (write_splits_rows(shape->planner) && assigned_row_can_split(shape->planner, assignment))) {
      sql_add(w, &items,
              sql(w, "%C = %C", place_of(shape, assignment), set_value(shape, assignment, round)));
      continue;
    }
    sql_add(w, &row, place_of(shape, assignment));
    if (row.count == assignment->row_width) {
      sql_add(w, &items,
              sql(w, "(%C) = %C", sql_list(w, row),
                  judged(shape->planner, &shape->judging, assignment->value)));
      row = (codes_t){};
    }
  }
  return sql_list(w, items);
}

/* The columns that a write assigns to, and their values. */
typedef struct {
  codes_t columns, values;
} assigned_lists_t;

static const column_t *column_of(const shape_t *shape, const assignment_t *assignment) {
  return columns_find(shape->planner->columns, assignment->column);
}

static code_t default_of(const shape_t *shape, const column_t *column) {
  return sql(shape->w, "%S", column->default_sql.len ? column->default_sql : SPAN("NULL"));
}

/* `assignment` is NULL if the clause leaves the column out. */
static code_t folded_arm(const shape_t *shape, const clause_t *clause, const column_t *column,
                         const assignment_t *assignment) {
  if (!assignment && clause->action == ACTION_UPDATE)
    return sql(shape->w, "%t.%I", column->name);
  if (!assignment || assignment->kind == VALUE_DEFAULT)
    return default_of(shape, column);
  if (assignment->path ||
      (assignment->kind == VALUE_IN_ROW && !assigned_row_can_split(shape->planner, assignment)))
    planner_refuse(shape->planner,
                   "Before PostgreSQL 10, statement triggers would fire twice. Assign each column "
                   "whole and on its own.",
                   "MERGE cannot assign to \"%.*s\" in this way on this table",
                   SPAN_ARGS(assignment->column));
  assigned_check_cast(shape->planner, column);
  bool hides_source =
      clause->match == NOT_MATCHED_BY_SOURCE && expression_has_bare_name(assignment->value);
  code_t value = value_of(shape, assignment);
  return hides_source ? rows_in_target_scope(shape, value) : value;
}

/* CASE would unify the types of its arms, and could round a bigint. So each is cast to the column's
 * type; but a string without its length, which the assignment then checks. */
static assigned_lists_t fold_clauses(const shape_t *shape, clause_set_t clauses, code_t verdict) {
  const writer_t *w = shape->w;
  const columns_t *columns = shape->planner->columns;
  const assignment_t ***by_column = POOL_NEW(w->pool, const assignment_t **, columns->list.count);
  for (size_t i = 0; i < clauses.count; i++)
    VECTOR_EACH (assignment, clauses.items[i]->assignments) {
      size_t index = column_of(shape, assignment)->index;
      if (!by_column[index])
        by_column[index] = POOL_NEW(w->pool, const assignment_t *, clauses.count);
      by_column[index][i] = assignment;
    }
  assigned_lists_t lists = {};
  VECTOR_EACH (column, columns->list) {
    if (!by_column[column->index])
      continue;
    codes_t arms = {};
    for (size_t i = 0; i < clauses.count; i++)
      sql_add(w, &arms,
              sql(w, "WHEN %d THEN CAST(%C AS %S)", clauses.items[i]->number,
                  folded_arm(shape, clauses.items[i], column, by_column[column->index][i]),
                  column_cast_type(column)));
    sql_add(w, &lists.columns, sql(w, "%I", column->name));
    sql_add(w, &lists.values, sql(w, "CASE %C %C END", verdict, sql_joined(w, "", arms)));
  }
  return lists;
}

static code_t set_list_of(const shape_t *shape, const write_t *write, change_rows_t rows) {
  const writer_t *w = shape->w;
  const clause_t *first = write->clauses.items[0];
  if (write->clauses.count == 1)
    return SQL_LIST(w, write_set_list(shape, first, rows.round),
                    column_triggers_items(shape, first));
  assigned_lists_t lists = fold_clauses(shape, write->clauses, rows.verdict);
  codes_t items = {};
  for (size_t i = 0; i < lists.columns.count; i++)
    sql_add(w, &items, sql(w, "%C = %C", lists.columns.items[i], lists.values.items[i]));
  return sql_list(w, items);
}

static const char *purpose_of(const shape_t *shape, const write_t *write, round_t round) {
  static const char *const verbs[] = {
      [ACTION_DELETE] = "Deletes", [ACTION_UPDATE] = "Updates", [ACTION_INSERT] = "Inserts"};
  const char *rows = round == SECOND_ROUND ? "those of them that now fall to" : "the rows of";
  if (write->clauses.count > 1)
    return pool_printf(shape->w->pool, "%s %s any such clause.", verbs[write->action], rows);
  return pool_printf(shape->w->pool, "%s %s clause %d.", verbs[write->action], rows,
                     write->clauses.items[0]->number);
}

static void add_write(shape_t *shape, const write_t *write, round_t round, code_t statement) {
  code_t entry = write_entry(shape, write, round);
  shape_add(shape, entry, purpose_of(shape, write, round), statement);
  if (shape->returns)
    sql_add(shape->w, &shape->returning_entries, entry);
}

/* A BEFORE STATEMENT trigger may change a setting that the source or a condition reads. It fires
 * when its write starts, so the writes must start before the join. SQL that is stored should
 * outlast a new trigger. */
static bool starts_with_writes(const shape_t *shape) {
  bool is_stored = shape->target->is_assumed || shape->planner->catalog->is_for_routine;
  return (is_stored ? table_seems_to_have : table_has)(shape->target, HAS_STATEMENT_TRIGGERS);
}

void write_add_done(shape_t *shape, const char *purpose, code_t query) {
  const writer_t *w = shape->w;
  round_t round = shape->folds && shape->kind == SHAPE_LOCATED ? SECOND_ROUND : FIRST_ROUND;
  if (starts_with_writes(shape))
    query = SELECT(w, .items = sql(w, "*"),
                   .from = sql(w, "%Q AS @done", sql(w, "%C\nOFFSET 0", query)),
                   .where = sql(w, "%C + %C >= 0", write_count(shape, ACTION_UPDATE, round),
                                write_count(shape, ACTION_DELETE, round)));
  shape_add(shape, sql(w, "#done"), purpose, query);
  shape->has_done = true;
}

void write_add_change(shape_t *shape, const write_t *write, change_rows_t rows) {
  const writer_t *w = shape->w;
  if (shape->locks && write == shape->changes.items && rows.round == FIRST_ROUND &&
      starts_with_writes(shape))
    rows.where = SQL_ALL(w, rows.where, shape->locks);
  code_t table = sql(w, "%T");
  code_t returning =
      SQL_LIST(w, rows.key, returning_items(shape, write->action, rows.round, rows.source_id));
  if (write->action == ACTION_DELETE) {
    add_write(
        shape, write, rows.round,
        DELETE(w, .table = table, .using = rows.from, .where = rows.where, .returning = returning));
    return;
  }
  bool waits = shape->kind != SHAPE_ONE_ROW && shape->changes.items[0].action == ACTION_DELETE;
  code_t after_deletes =
      waits ? sql(w, "%C >= 0", write_count(shape, ACTION_DELETE, rows.round)) : nullptr;
  add_write(shape, write, rows.round,
            UPDATE(w, .table = table, .set = set_list_of(shape, write, rows), .from = rows.from,
                   .where = SQL_ALL(w, rows.where, after_deletes), .returning = returning));
}

/* A select list has no DEFAULT, so such a column is left out; but not if the user may lack the
 * right to it, which the server must get to check. */
static bool is_left_out(const shape_t *shape, const assignment_t *assignment) {
  const column_t *column = column_of(shape, assignment);
  return assignment->kind == VALUE_DEFAULT &&
         (table_has(shape->target, MAY_INSERT) || shape->target->kind != TABLE_PLAIN ||
          column->is_identity || column->is_generated);
}

static code_t inserted_value(const shape_t *shape, const assignment_t *assignment) {
  if (assignment->kind == VALUE_DEFAULT)
    return default_of(shape, column_of(shape, assignment));
  if (expression_is_row(assignment->value) && !assignment->path)
    return assigned_row(shape->planner, column_of(shape, assignment), value_of(shape, assignment));
  return value_of(shape, assignment);
}

static assigned_lists_t lists_of_insert(const shape_t *shape, const write_t *write) {
  const writer_t *w = shape->w;
  if (write->clauses.count > 1)
    return fold_clauses(shape, write->clauses, sql(w, "@clause"));
  const clause_t *clause = write->clauses.items[0];
  assigned_lists_t lists = {};
  VECTOR_EACH (assignment, clause->assignments) {
    if (is_left_out(shape, assignment))
      continue;
    sql_add(w, &lists.columns, assignment->column.len > 0 ? place_of(shape, assignment) : nullptr);
    sql_add(w, &lists.values, inserted_value(shape, assignment));
  }
  /* With a star among the values, only the server pairs them with the columns. */
  if (lists.columns.count == 0 && clause->syntax)
    VECTOR_EACH (listed, clause->syntax->listed)
      sql_add(w, &lists.columns, sql(w, "%V", listed->place));
  return lists;
}

/* With any RETURNING, MERGE holds a new row to the SELECT policies. INSERT does so only if it
 * returns something of the row. */
static code_t id_of_inserted_row(const shape_t *shape) {
  const writer_t *w = shape->w;
  code_t id = sql(w, "~current_setting('mergeproxy.#row')::bigint");
  bool reads_target = false;
  VECTOR_EACH (part, shape->merge->parts)
    VECTOR_EACH (reference, part->expression->references)
      reads_target |= relation_is_target(reference->relation) ||
                      (reference->kind == REFERENCE_BARE && shape->planner->source &&
                       source_count_columns(shape->planner->source, reference->column) == 0 &&
                       table_seems_to_have(shape->target, MAY_SELECT));
  if (!reads_target || (!shape->target->is_assumed && !table_has(shape->target, HAS_ROW_SECURITY)))
    return id;
  return sql_only_if(w, sql(w, "~pg_typeof(%C) IS NOT NULL", policy_some_of_target(shape)), id);
}

static void add_insert(shape_t *shape, const write_t *write, insert_rows_t rows) {
  const writer_t *w = shape->w;
  assigned_lists_t lists = lists_of_insert(shape, write);
  /* INSERT's RETURNING cannot see the row that it came from. But rows pass one at a time, so a
   * setting can carry its number there, even past a trigger that drops some. */
  code_t where = SQL_ALL(
      w, rows.where,
      rows.are_judged ? verdict_is_among(w, sql(w, "@clause"), write->clauses) : nullptr,
      shape->has_done ? sql(w, "(SELECT @updated FROM #done) >= 0") : nullptr,
      shape->returns ? sql(w, "~set_config('mergeproxy.#row', @id::~text, true) IS NOT NULL")
                     : nullptr);
  code_t returned =
      shape->returns ? returning_items(shape, ACTION_INSERT, FIRST_ROUND, id_of_inserted_row(shape))
                     : nullptr;
  code_t table = planner_target_table(shape->planner);
  bool has_alias = shape->returns && !range_is_empty(shape->merge->syntax->target_alias);
  add_write(shape, write, FIRST_ROUND,
            INSERT(w, .table = has_alias ? sql(w, "%C AS %t", table) : table,
                   .columns = sql_list(w, lists.columns),
                   .overriding = sql_splice(w, write->clauses.items[0]->overriding, (edits_t){}),
                   .rows = SELECT(w, .items = sql_list(w, lists.values), .from = rows.from,
                                  .where = where),
                   .returning = returned ? SQL_LIST(w, rows.no_key, returned) : sql(w, "1")));
}

void write_add_inserts(shape_t *shape, insert_rows_t rows) {
  const writer_t *w = shape->w;
  if (shape->inserts.count > 0 && !rows.are_judged && shape->kind != SHAPE_ONE_ROW &&
      merge_clauses(shape->merge, CLAUSES_OF(NOT_MATCHED)).items[0]->condition) {
    /* The fence keeps the conditions away from rows that are matched. */
    shape_add(shape, sql(w, "#new"),
              "The source rows that match nothing, each with the clause that takes it.",
              SELECT(w, .items = sql(w, "%u.*, %C AS @clause", rows_verdict(shape, NOT_MATCHED)),
                     .from = rows.from, .where = rows.where, .is_fenced = true));
    rows = (insert_rows_t){sql(w, "#new AS %u"), nullptr, true, rows.no_key};
  }
  VECTOR_EACH (write, shape->inserts)
    add_insert(shape, write, rows);
}
