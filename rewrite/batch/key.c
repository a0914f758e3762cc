/* The key by which executions are told apart. Only the server can say which values are equal. */
#include "rewrite/batch/study.h"

static const column_t *target_column(const study_t *study, const expression_t *side) {
  const reference_t *reference = expression_lone_reference(side);
  if (!reference || relation_is_source(reference->relation) || shape_output_of(study, reference))
    return nullptr;
  return columns_find(study->planner->columns, reference->column);
}

/* Under another collation than the column's, equal could mean less than it does to an index. */
static bool collates(const study_t *study, range_t range) {
  return range_has_collation(study->w->tokens, range);
}

static bool is_of_source(const study_t *study, const expression_t *value) {
  VECTOR_EACH (reference, value->references) {
    const output_t *output = shape_output_of(study, reference);
    if (!output || collates(study, output->value->range))
      return false;
  }
  return !collates(study, value->text.range);
}

/* A constant tells no two executions apart, and Redshift takes none among a window's keys. */
static bool varies(const study_t *study, const expression_t *value) {
  const tokens_t *tokens = study->w->tokens;
  VECTOR_EACH (reference, value->references) {
    range_t output = shape_output_of(study, reference)->value->range;
    for (uint32_t at = output.from; at < output.to; at++)
      if (token_kind(tokens, at) == TOKEN_PARAMETER)
        return true;
  }
  return value->has_parameter;
}

static const assignment_t *find_assignment(const clause_t *clause, const column_t *column) {
  VECTOR_EACH (assignment, clause->assignments)
    if (span_equal(assignment->column, column->name))
      return assignment;
  return nullptr;
}

const assignment_t *key_write(const clause_t *clause, const column_t *column) {
  const assignment_t *assignment = find_assignment(clause, column);
  return assignment && clause->action == ACTION_UPDATE && assignment_keeps_value(assignment)
             ? nullptr
             : assignment;
}

static span_t text_of(const study_t *study, const expression_t *expression) {
  return range_text(study->w->tokens, expression->text.range);
}

/* The ranking evaluates such a value for every row. Only a savepoint can take back its failure on a
 * row that the clause would not have acted on. */
static bool can_foresee(const study_t *study, const key_part_t *part, const clause_t *clause) {
  const assignment_t *write = key_write(clause, part->column);
  if (!write)
    return clause->action != ACTION_INSERT;
  return write->kind == VALUE_EXPRESSION && !write->path && is_of_source(study, write->value) &&
         (study->w->can->savepoints || !write->value->can_fail ||
          span_equal(text_of(study, write->value), text_of(study, part->value)));
}

static void consider(study_t *study, const expression_t *side, key_part_t part) {
  part.column = target_column(study, side);
  if (!part.column || part.column->is_generated || !is_of_source(study, part.value) ||
      !varies(study, part.value) || (!part.column->blank && !study->w->can->savepoints))
    return;
  VECTOR_EACH (clause, study->merge->clauses)
    if (!can_foresee(study, &part, clause))
      return;
  VECTOR_PUSH(study->w->pool, study->key, part);
}

/* Any of ON's equalities will do: with fewer, more executions count as having the same key. */
void key_find(study_t *study) {
  enum { MOST_PARTS = 32 };
  VECTOR_EACH (each, study->merge->on->terms) {
    const expression_t *term = *each;
    if (!term->left || study->key.count >= MOST_PARTS)
      continue;
    consider(study, term->left, (key_part_t){nullptr, term->right, term->is_null_safe});
    consider(study, term->right, (key_part_t){nullptr, term->left, term->is_null_safe});
  }
}

/* The query under construction, and what it reads of the source. */
typedef struct {
  const study_t *study;
  bool *reads_output, *reads_parameter;
} ranker_t;

static void note_parameters(const ranker_t *ranker, range_t range) {
  const tokens_t *tokens = ranker->study->w->tokens;
  for (uint32_t at = range.from; at < range.to; at++)
    if (token_kind(tokens, at) == TOKEN_PARAMETER)
      ranker->reads_parameter[token_parameter(tokens, at) - 1] = true;
}

static code_t read_value(const ranker_t *ranker, const expression_t *value) {
  const study_t *study = ranker->study;
  note_parameters(ranker, value->text.range);
  VECTOR_EACH (reference, value->references) {
    const output_t *output = shape_output_of(study, reference);
    ranker->reads_output[output - study->outputs.items] = true;
    note_parameters(ranker, output->value->range);
  }
  return sql(study->w, "(%C)", grouped_text(study, value->text.range));
}

/* A number that is too large for the column is no error unless it is stored. So it is rounded as
 * it would be, in a wider type. */
static code_t as_stored(const writer_t *w, code_t value, const column_t *column) {
  span_t scale = span_after(column->type, span_until(column->type, ',').len);
  if (!w->can->savepoints && span_starts_with(column->type, "numeric("))
    return sql(w, "CAST(%C AS numeric(38%S)", value, scale);
  return sql(w, "CAST(%C AS %S)", value,
             SPAN_IN(column->type, "smallint", "integer") ? SPAN("bigint") : column->type);
}

/* Tests that each value written is the one looked for. Even the same text may not be: an integer
 * column stores 1.5 as 2. */
static void add_tests(const ranker_t *ranker, const key_part_t *part, codes_t *tests) {
  const study_t *study = ranker->study;
  const writer_t *w = study->w;
  code_t sought = read_value(ranker, part->value);
  map_t seen = {};
  VECTOR_EACH (clause, study->merge->clauses) {
    const assignment_t *write = key_write(clause, part->column);
    if (!write || map_get(&seen, text_of(study, write->value)))
      continue;
    map_put(&seen, w->pool, text_of(study, write->value), tests);
    code_t value = read_value(ranker, write->value);
    sql_add(w, tests,
            sql(w, "(%C = %C OR %C IS NULL AND %C IS NULL)", as_stored(w, value, part->column),
                sought, value, sought));
  }
}

static code_t list_keys(const study_t *study, rows_t *rows) {
  const writer_t *w = study->w;
  ranker_t ranker = {study, POOL_NEW(w->pool, bool, study->outputs.count),
                     POOL_NEW(w->pool, bool, study->parameter_count)};
  codes_t columns = {};
  codes_t values = {};
  codes_t tests = {};
  VECTOR_EACH (part, study->key) {
    sql_add(w, &columns, sql(w, "%t.%I AS @k%d", part->column->name, (int)columns.count));
    code_t value = as_stored(w, read_value(&ranker, part->value), part->column);
    /* Redshift's equality ignores trailing blanks, and a window is not documented to. */
    sql_add(w, &values,
            w->can->padded_equality && part->column->is_string ? sql(w, "~rtrim(%C)", value)
                                                               : value);
    add_tests(&ranker, part, &tests);
  }
  *rows = rows_make(study->planner, ranker.reads_parameter, study->parameter_count);
  code_t strays =
      tests.count > 0 ? sql(w, "CASE WHEN %C THEN 0 ELSE 1 END", sql_all(w, tests)) : sql(w, "0");
  return sql_collated_like(
      w, sql(w, "0 AS @n, 0 AS @strays, %C", sql_list(w, columns)), sql(w, "%T"),
      SELECT(w, .items = sql(w, "%u.@n, %C, %C", strays, sql_list(w, values)),
             .from = sql(w, "%Q AS %u", grouped_rows(study, rows, ranker.reads_output))));
}

code_t key_ranking(const study_t *study, rows_t *rows) {
  const writer_t *w = study->w;
  codes_t names = {};
  codes_t never_matches = {};
  VECTOR_EACH (part, study->key) {
    code_t name = sql(w, "@k%d", (int)names.count);
    sql_add(w, &names, name);
    sql_add(w, &never_matches,
            part->is_null_safe ? nullptr : sql(w, "WHEN %C IS NULL THEN 1", name));
  }
  code_t round = sql(w,
                     "CASE WHEN @strays = 1 THEN 0 %C\n"
                     "  ELSE ~row_number() OVER (PARTITION BY %C ORDER BY @n) END",
                     sql_joined(w, "", never_matches), sql_list(w, names));
  code_t ranked = SELECT(w, .items = sql(w, "@n, %C AS @round", round),
                         .from = sql(w, "%Q AS @keys", list_keys(study, rows)));
  return SELECT(w, .items = sql(w, "@n, @round"), .from = sql(w, "%Q AS @ranked", ranked),
                .where = sql(w, "@round <> 1"));
}

code_t key_census(const study_t *study) {
  const writer_t *w = study->w;
  codes_t columns = {};
  codes_t terms = {};
  codes_t can_match = {};
  VECTOR_EACH (part, study->key) {
    code_t name = sql(w, "@k%d", (int)columns.count);
    code_t sought = sql(w, "@keys.%C", name);
    code_t stored = sql(w, "@stored.%C", name);
    sql_add(w, &columns, sql(w, "%t.%I AS %C", part->column->name, name));
    sql_add(w, &terms,
            part->is_null_safe
                ? sql(w, "(%C = %C OR %C IS NULL AND %C IS NULL)", stored, sought, stored, sought)
                : sql(w, "%C = %C", stored, sought));
    sql_add(w, &can_match, part->is_null_safe ? nullptr : sql(w, "NOT %C IS NULL", sought));
  }
  code_t stored =
      SELECT(w, .items = sql(w, "1 AS @one, %C", sql_list(w, columns)), .from = sql(w, "%T"));
  return SELECT(w, .items = sql(w, "@keys.@n, ~count(@stored.@one)"),
                .from = sql(w, "%Q AS @keys\nLEFT JOIN %Q AS @stored ON %C",
                            list_keys(study, &(rows_t){}), stored, sql_all(w, terms)),
                .where = sql_all(w, can_match), .group_by = sql(w, "@keys.@n"));
}
