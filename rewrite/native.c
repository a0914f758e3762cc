#include "rewrite/native.h"

#include "rewrite/clause.h"
#include "rewrite/print.h"

/* Redshift's builds overlap between patches. These are the highest of the patch before the feature,
 * so any later build has it. No such build is known for MERGE itself; the next feature's serves. */
enum { LAST_BUILD_WITHOUT_REMOVE_DUPLICATES = 57922, LAST_BUILD_WITHOUT_SUBQUERY_SOURCE = 73589 };

static bool postgres_runs(const planner_t *planner) {
  const merge_t *merge = planner->merge;
  int version = planner->server.version;
  if (version < 150000 || merge->removes_duplicates)
    return false;
  if (version >= 170000)
    return true;
  VECTOR_EACH (clause, merge->clauses)
    if (token_is(planner->tokens, clause->all.from + 3, "by"))
      return false;
  VECTOR_EACH (source, merge->sources)
    if (version < 160000 && source->kind == RELATION_QUERY && !source->has_alias)
      return false;
  return !RANGE_HAS(planner->tokens, merge->all, "merge_action") &&
         merge == planner->outline->merge && range_is_empty(merge->returning) &&
         planner->target.kind != TABLE_VIEW;
}

static bool has_plain_values(const planner_t *planner, const clause_t *clause) {
  VECTOR_EACH (assignment, clause->assignments)
    if (assignment->kind != VALUE_EXPRESSION || assignment_is_partial(assignment) ||
        (clause->action == ACTION_UPDATE &&
         !token_is(planner->tokens, assignment->place.to, "=")) ||
        clauses_keeps_value(planner, assignment))
      return false;
  return range_is_empty(clause->overriding) &&
         (clause->action == ACTION_DELETE || clause->assignments.count > 0);
}

static bool has_redshift_clauses(const planner_t *planner) {
  const merge_t *merge = planner->merge;
  if (merge->removes_duplicates)
    return true;
  if (merge->clauses.count != 2)
    return false;
  for (size_t i = 0; i < 2; i++) {
    const clause_t *clause = &merge->clauses.items[i];
    if (clause->match != (i == 0 ? MATCHED : NOT_MATCHED) || clause->action == ACTION_NOTHING ||
        !token_is(planner->tokens, clause->all.from + 2 + (uint32_t)i, "then") ||
        !has_plain_values(planner, clause))
      return false;
  }
  return true;
}

static bool has_redshift_expressions(planner_t *planner) {
  bool joins_by_equality = false;
  ranges_t terms = expression_terms(planner->tokens, planner->pool, planner->merge->on);
  VECTOR_EACH (term, terms) {
    range_t left;
    range_t right;
    mentions_t mentions = {0};
    mentions_find(&mentions, planner->tokens, planner->pool, planner->merge, *term, PLACE_VALUE);
    joins_by_equality |=
        expression_is_equality(planner->tokens, *term, &left, &right) && mentions.count == 2 &&
        mentions.items[0].kind == MENTION_COLUMN && mentions.items[1].kind == MENTION_COLUMN &&
        mentions.items[1].range.from >= right.from && mentions.items[0].range.to <= left.to &&
        (mentions.items[0].relation == RELATION_OF_TARGET) !=
            (mentions.items[1].relation == RELATION_OF_TARGET);
  }
  VECTOR_EACH (part, planner->parts) {
    if (expression_has_query(planner->tokens, part->range))
      return false;
    VECTOR_EACH (mention, part->mentions)
      if (mention->has_path || mention->kind >= MENTION_ROW)
        return false;
  }
  return joins_by_equality;
}

static bool has_redshift_source(const planner_t *planner) {
  const tokens_t *tokens = planner->tokens;
  const merge_t *merge = planner->merge;
  const relation_t *source = &merge->sources.items[0];
  uint32_t end = source->has_alias ? source->name_token + 1 : source->body.to;
  if (merge->sources.count != 1 || merge->source.from != source->body.from ||
      merge->source.to != end)
    return false;
  if (source->kind == RELATION_TABLE)
    return true;
  for (uint32_t at = source->body.from; at < source->body.to; at++)
    if (token_kind(tokens, at) == TOKEN_PARAMETER || TOKEN_IN(tokens, at, "with", "values"))
      return false;
  return source->kind == RELATION_QUERY && source->has_alias &&
         planner->server.build > LAST_BUILD_WITHOUT_SUBQUERY_SOURCE;
}

/* The source must not read the target, which it may do through any view. */
static bool source_avoids_target(planner_t *planner) {
  enum { MOST_NAMES = 500 };
  range_t body = planner->merge->sources.items[0].body;
  map_t seen = {0};
  size_t count = 0;
  sql_t names = {.pool = planner->pool};
  for (uint32_t at = body.from; at < body.to; at++) {
    if (!token_is_name(planner->tokens, at))
      continue;
    span_t name = token_name(planner->tokens, planner->pool, at);
    if (span_equal(name, planner->target.name))
      return false;
    if (map_get(&seen, name))
      continue;
    if (++count > MOST_NAMES)
      return false;
    map_put(&seen, planner->pool, name, planner);
    sql_put(&names, format(planner, count > 1 ? ", %L" : "%L", name));
  }
  if (count == 0)
    return true;
  asking_t asking;
  cells_t views;
  planner_begin_question(planner, &asking, ASK_ROWS, FACTS_REMEMBERED);
  put(planner, "SELECT relname FROM pg_catalog.pg_class WHERE relkind = 'v' AND relname IN (%S)",
      sql_span(&names));
  return planner_end_question(planner, &asking, &views) && views.count == 0;
}

static bool redshift_runs(planner_t *planner) {
  const merge_t *merge = planner->merge;
  if (planner->server.build <= LAST_BUILD_WITHOUT_REMOVE_DUPLICATES ||
      planner->target.kind != TABLE_PLAIN || planner->outline->with.count > 0 ||
      planner->outline->wrapper == WRAPPER_OTHER || !range_is_empty(merge->returning) ||
      merge->target.has_alias ||
      merge->table.to - merge->table.from != merge->target.body.to - merge->target.body.from)
    return false;
  for (uint32_t at = merge->all.from; at < merge->all.to; at++)
    if (token_is(planner->tokens, at, "distinct") && token_is(planner->tokens, at + 1, "from"))
      return false;
  clauses_analyse(planner);
  if (!has_redshift_clauses(planner) || !has_redshift_expressions(planner) ||
      !has_redshift_source(planner))
    return false;

  bool runs = source_avoids_target(planner);
  column_read_all(planner, &planner->target, FACTS_REMEMBERED);
  planner_await_answers(planner);
  /* What its MERGE does with an identity column is not documented. */
  VECTOR_EACH (column, planner->target.columns)
    runs &= !column->is_identity;
  return runs;
}

bool native_runs(planner_t *planner) {
  if (planner->target.kind == TABLE_EXTERNAL)
    return false;
  if (planner_is_on_redshift(planner))
    return redshift_runs(planner);
  bool is_taken_for_another =
      planner->server.kind == SERVER_POSTGRES && planner->dialect != DIALECT_POSTGRES;
  return !is_taken_for_another && planner->server.kind <= SERVER_GREENPLUM &&
         postgres_runs(planner);
}
