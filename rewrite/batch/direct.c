/* The usual group on PostgreSQL, as one short statement.
 *
 * Most of what the PostgreSQL plan does is for cases that the study has ruled out, or that a group
 * can leave to its savepoint: if this fails for any reason, the executions run one by one. Each
 * source row has a key of its own and one match at most. So each clause is a plain write that says
 * which rows it took, and the server itself judges a row again that was changed concurrently. */
#include "rewrite/batch/study.h"

/* Each is another search for the matches. */
enum { MOST_CLAUSES = 8 };

static bool has_plain_values(const clause_t *clause) {
  VECTOR_EACH (assignment, clause->assignments)
    if (assignment->path || assignment->kind == VALUE_IN_ROW ||
        assignment->kind == VALUE_SOURCE_COLUMN || expression_is_row(assignment->value))
      return false;
  return range_is_empty(clause->overriding);
}

bool direct_may_do(const study_t *study) {
  const planner_t *planner = study->planner;
  const merge_t *merge = study->merge;
  if (planner->can->plans != PLANS_ONE_STATEMENT || !planner->can->recheck_with ||
      merge->returning.count > 0 || planner->skips_unchanged ||
      merge->clauses.count > MOST_CLAUSES || table_seems_to_have(planner->target, HAS_CHILDREN))
    return false;
  VECTOR_EACH (clause, merge->clauses)
    if (!has_plain_values(clause))
      return false;
  return true;
}

static code_t text_of(const study_t *study, const expression_t *expression) {
  return sql(study->w, "(%C)", grouped_text(study, expression->text.range));
}

/* The number of the clause that takes the row, or 0. */
static code_t verdict(const study_t *study, match_t match) {
  const writer_t *w = study->w;
  clause_set_t clauses = merge_clauses(study->merge, CLAUSES_OF(match));
  codes_t arms = {};
  int otherwise = 0;
  VECTOR_EACH (each, clauses) {
    int number = (*each)->action == ACTION_NOTHING ? 0 : (*each)->number;
    if ((*each)->condition)
      sql_add(w, &arms, sql(w, "WHEN %C THEN %d", text_of(study, (*each)->condition), number));
    else
      otherwise = number;
  }
  return arms.count > 0 ? sql(w, "CASE %C ELSE %d END", sql_joined(w, "", arms), otherwise)
                        : sql(w, "%d", otherwise);
}

static code_t is_taken_by(const study_t *study, const clause_t *clause) {
  return sql(study->w, "%C = %d", verdict(study, clause->match), clause->number);
}

/* Whether every match is written, by a clause that no concurrent change to it could alter. */
static bool writes_every_match(const study_t *study) {
  clause_set_t clauses = merge_clauses(study->merge, CLAUSES_OF(MATCHED));
  VECTOR_EACH (clause, clauses) {
    if ((*clause)->action == ACTION_NOTHING)
      return false;
    if (!(*clause)->condition)
      return true;
    VECTOR_EACH (reference, (*clause)->condition->references)
      if (!shape_output_of(study, reference))
        return false;
  }
  return false;
}

static code_t change(const study_t *study, const clause_t *clause) {
  const writer_t *w = study->w;
  code_t where = SQL_ALL(w, text_of(study, study->merge->on), is_taken_by(study, clause));
  code_t source = sql(w, "@source AS %u");
  if (clause->action == ACTION_DELETE)
    return DELETE(w, .table = sql(w, "%T"), .using = source, .where = where,
                  .returning = sql(w, "%u.@n"));
  codes_t set = {};
  VECTOR_EACH (assignment, clause->assignments)
    sql_add(w, &set,
            sql(w, "%I = %C", assignment->column,
                assignment->value ? text_of(study, assignment->value) : sql(w, "DEFAULT")));
  return UPDATE(w, .table = sql(w, "%T"), .set = sql_list(w, set), .from = source, .where = where,
                .returning = sql(w, "%u.@n"));
}

/* The subquery gives true for a match, and so NULL only if there is none. It fails on one that was
 * due to be written, and was not: another transaction has changed that, and it might now fall to a
 * clause that has had its turn. */
static code_t has_no_match(const study_t *study) {
  const writer_t *w = study->w;
  code_t is_due = sql(w, "%C > 0", verdict(study, MATCHED));
  return sql(w, "%Q IS NULL",
             SELECT(w, .items = sql_raise_if(w, is_due, RAISED_CONCURRENT_CHANGE),
                    .from = sql(w, "%T"), .where = text_of(study, study->merge->on)));
}

static code_t unmatched(const study_t *study, codes_t changed) {
  const writer_t *w = study->w;
  code_t is_left =
      changed.count > 0 ? sql(w, "%u.@n NOT IN %Q", sql_combine(w, "UNION ALL", changed)) : nullptr;
  code_t where = writes_every_match(study) ? is_left
                 : is_left                 ? sql_only_if(w, is_left, has_no_match(study))
                                           : has_no_match(study);
  return SELECT(w, .items = sql(w, "%u.*, %C AS @verdict", verdict(study, NOT_MATCHED)),
                .from = sql(w, "@source AS %u"), .where = where, .is_fenced = true);
}

static code_t insert(const study_t *study, const clause_t *clause) {
  const writer_t *w = study->w;
  codes_t columns = {};
  codes_t values = {};
  VECTOR_EACH (assignment, clause->assignments)
    if (assignment->kind == VALUE_EXPRESSION) {
      sql_add(w, &columns, sql(w, "%I", assignment->column));
      sql_add(w, &values, text_of(study, assignment->value));
    }
  return INSERT(w, .table = planner_target_table(study->planner), .columns = sql_list(w, columns),
                .rows = SELECT(w, .items = sql_list(w, values), .from = sql(w, "@unmatched AS %u"),
                               .where = sql(w, "@verdict = %d", clause->number)));
}

static code_t as_array(const writer_t *w, codes_t queries) {
  return queries.count > 0 ? sql(w, "ARRAY%Q", sql_combine(w, "UNION ALL", queries))
                           : sql(w, "NULL");
}

code_t direct_statement(const study_t *study, const rows_t *rows) {
  const writer_t *w = study->w;
  codes_t entries = {};
  codes_t taken[ACTION_INSERT + 1] = {};
  codes_t changed = {};
  sql_add(w, &entries, sql(w, "@source AS %Q", grouped_rows(study, rows, nullptr)));
  clause_set_t changes = merge_clauses(study->merge, ALL_CHANGES);
  VECTOR_EACH (each, changes) {
    sql_add(w, &entries, sql(w, "@clause_%d AS %Q", (*each)->number, change(study, *each)));
    code_t numbers = sql(w, "SELECT @n FROM @clause_%d", (*each)->number);
    sql_add(w, &changed, numbers);
    sql_add(w, &taken[(*each)->action], numbers);
  }
  sql_add(w, &entries, sql(w, "@unmatched AS %Q", unmatched(study, changed)));
  clause_set_t inserts = merge_clauses(study->merge, ALL_INSERTS);
  VECTOR_EACH (each, inserts)
    sql_add(w, &entries, sql(w, "@clause_%d AS %Q", (*each)->number, insert(study, *each)));
  /* It is read even if nothing is inserted, since its tests may fail. */
  code_t inserted = sql(w, "ARRAY(SELECT @n FROM @unmatched WHERE @verdict > 0)");
  return sql(w, "%C%C", sql_label(w, study->planner->catalog->target, "group"),
             SELECT(w, sql_with(w, false, entries),
                    .items = SQL_LIST(w, inserted, as_array(w, taken[ACTION_UPDATE]),
                                      as_array(w, taken[ACTION_DELETE]))));
}
