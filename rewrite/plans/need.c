#include "rewrite/plans/need.h"

#include "rewrite/catalog/comparison.h"

/* Beyond these, a column is simply taken to be needed. */
enum {
  MOST_USES = 64, /* parts that name it, and clauses that act on it */
  MOST_REFERENCES = 64,
  MOST_TOKENS = 1000,
  LONGEST_TEST = 4000
};
/* For a whole plan. Each column repeats the tests before it, so a wide source and long tests would
 * multiply. */
enum { MOST_REPEATED_TOKENS = 400000 };

/* Inside this file a test is empty if no row needs the column, and is the very pointer `always` if
 * every row may. Only need_before_join's result is the other way round. */
typedef struct {
  need_t need;
  const writer_t *w;
  code_t always;
  const part_t *part;
} asker_t;

typedef struct {
  code_t test, then;
} arm_t;

/* Tests that are made in order, on their way to becoming a CASE. */
typedef struct {
  const asker_t *asker;
  /* MERGE too evaluates the next test for each row that gets here, so it may be one that fails. */
  bool is_exact;
  bool is_settled; /* each row that gets here needs the column */
  VECTOR(arm_t) arms;
} chain_t;

static void add_arm(chain_t *chain, code_t test, code_t then) {
  if (!chain->is_settled)
    VECTOR_PUSH(chain->asker->w->pool, chain->arms, (arm_t){test, then});
}

static void add_need(chain_t *chain, code_t is_needed) {
  if (is_needed == chain->asker->always)
    chain->is_settled = true;
  else if (is_needed)
    add_arm(chain, is_needed, chain->asker->always);
}

static code_t end_chain(chain_t *chain, code_t otherwise) {
  const writer_t *w = chain->asker->w;
  code_t always = chain->asker->always;
  otherwise = chain->is_settled ? always : otherwise;
  while (chain->arms.count > 0 && chain->arms.items[chain->arms.count - 1].then == otherwise)
    chain->arms.count--;
  if (chain->arms.count == 0)
    return otherwise;
  if (chain->arms.count == 1 && chain->arms.items[0].then == always && !otherwise)
    return chain->arms.items[0].test;
  codes_t arms = {};
  VECTOR_EACH (arm, chain->arms)
    sql_add(w, &arms,
            sql(w, "WHEN %C THEN %C", arm->test, arm->then ? arm->then : sql(w, "false")));
  sql_add(w, &arms, otherwise ? sql(w, "ELSE %C", otherwise) : nullptr);
  code_t test = sql(w, "CASE %C END", sql_joined(w, "", arms));
  return sql_size(test) > LONGEST_TEST ? always : test;
}

/* A parameter takes its type from its first use, and the repeated test stands before the part. So
 * it must not hold a parameter that the part uses earlier. */
static bool keeps_parameter_types(const asker_t *asker, range_t range) {
  const planner_t *planner = asker->need.planner;
  const tokens_t *tokens = asker->w->tokens;
  for (uint32_t at = range.from; at < range.to; at++) {
    if (token_kind(tokens, at) != TOKEN_PARAMETER || parameter_is_typed(planner->parameters, at))
      continue;
    uint32_t first = planner->first_uses[token_parameter(tokens, at)];
    if (first >= asker->part->expression->text.range.from && first < range.from)
      return false;
  }
  return true;
}

static bool is_at_hand(const asker_t *asker, const reference_t *reference) {
  const part_t *part = asker->part;
  if (asker->need.has_target_row && part->scope == MATCHED && part->role != ROLE_RETURNED)
    return true;
  return reference->kind == REFERENCE_BARE
             ? source_count_columns(asker->need.planner->source, reference->column) == 1
             : relation_is_source(reference->relation);
}

/* A piece of the part, in parentheses. Empty if it cannot be evaluated here. */
static code_t repeat(const chain_t *chain, const node_t *node) {
  const asker_t *asker = chain->asker;
  const need_t *need = &asker->need;
  size_t *repeated = &need->judging->projection->repeated_tokens;
  *repeated += node->range.to - node->range.from;
  if (*repeated > MOST_REPEATED_TOKENS)
    return nullptr;
  const expression_t *piece =
      bind_expression(&need->planner->merge->scope, (phrase_t){node->range, node}, PLACE_VALUE);
  if ((piece->can_fail && !chain->is_exact) || piece->merge_action ||
      planner_is_untyped(need->planner, node) || !planner_can_foresee(need->planner, piece) ||
      !keeps_parameter_types(asker, node->range))
    return nullptr;
  VECTOR_EACH (reference, piece->references)
    if (!is_at_hand(asker, reference))
      return nullptr;
  /* In the PostgreSQL plan's join, a bare name of NOT MATCHED could also find the target's column.
   * A subquery over the source row makes it find the source's first. */
  bool is_in_join = need->judging->sees_target && (need->has_target_row || need->is_for_verdict);
  bool needs_own_scope =
      is_in_join && asker->part->scope == NOT_MATCHED && expression_has_bare_name(piece);
  return sql(asker->w, needs_own_scope ? "(SELECT %C FROM (SELECT %u.*) AS %u)" : "(%C)",
             judged(need->planner, need->judging, piece));
}

/* A whole row or a star names every column. */
static bool names_column(const asker_t *asker, range_t range) {
  VECTOR_EACH (reference, asker->part->expression->references)
    if (reference->range.from >= range.from && reference->range.from < range.to &&
        !relation_is_target(reference->relation) &&
        (reference->column.len == 0 || span_equal(reference->column, asker->need.item->column) ||
         relation_is_source(scope_find(&asker->need.planner->merge->scope, reference->column))))
      return true;
  return false;
}

static code_t gets_to_column(const asker_t *asker, const node_t *node, bool is_exact);

/* Evaluates an operand, and goes no further if `stop`, a template around it, is true. */
static void add_operand(chain_t *chain, const node_t *operand, const char *stop) {
  add_need(chain, gets_to_column(chain->asker, operand, chain->is_exact));
  code_t value = stop && !chain->is_settled ? repeat(chain, operand) : nullptr;
  if (value)
    add_arm(chain, sql(chain->asker->w, stop, value), nullptr);
  chain->is_exact &= value || !stop;
}

static code_t in_case(chain_t *chain, const node_t *choice) {
  const asker_t *asker = chain->asker;
  size_t end = choice->children.count - choice->has_else;
  bool has_operand = end % 2 == 1;
  /* CASE compares two ROWs as values, in which NULLs are equal. A written = would not. */
  bool can_compare = has_operand && node_child(choice, 0)->kind != NODE_ROW &&
                     !(asker->need.planner->catalog->volatile_comparisons & EQUALITY);
  code_t operand = can_compare ? repeat(chain, node_child(choice, 0)) : nullptr;
  if (has_operand)
    add_operand(chain, node_child(choice, 0), nullptr);
  for (size_t i = has_operand; i < end && !chain->is_settled; i += 2) {
    const node_t *when = node_child(choice, i);
    add_operand(chain, when, nullptr);
    code_t test = has_operand && when->kind == NODE_STRING ? sql(asker->w, "%V", when->range)
                                                           : repeat(chain, when);
    if (has_operand)
      test = operand && test ? sql(asker->w, "%C = %C", operand, test) : nullptr;
    chain->is_exact &= test != nullptr;
    code_t then = gets_to_column(asker, node_child(choice, i + 1), chain->is_exact);
    if (test)
      add_arm(chain, test, then);
    else
      add_need(chain, then);
  }
  return end_chain(chain, choice->has_else
                              ? gets_to_column(asker, node_child(choice, end), chain->is_exact)
                              : nullptr);
}

static code_t gets_to_column(const asker_t *asker, const node_t *node, bool is_exact) {
  if (!names_column(asker, node->range))
    return nullptr;
  if (node->kind == NODE_NAME || node->kind == NODE_SUBQUERY ||
      (node->kind == NODE_FIELD && node_child(node, 0)->kind == NODE_NAME))
    return asker->always;
  chain_t chain = {asker, .is_exact = is_exact};
  if (node->is_case)
    return in_case(&chain, node);
  const char *stop = node->kind == NODE_AND  ? "NOT %C"
                     : node->kind == NODE_OR ? "%C"
                     : node->is_coalesce     ? "%C IS NOT NULL"
                                             : nullptr;
  /* IN, BETWEEN and a comparison of rows stop early too. So does COALESCE at a row with a NULL in
   * it, of which IS NOT NULL is false. */
  chain.is_exact &= stop || (node->kind != NODE_LOGIC && node->kind != NODE_ROW);
  VECTOR_EACH (child, node->children) {
    add_operand(&chain, *child, stop);
    chain.is_exact &= !node->is_coalesce;
  }
  return end_chain(&chain, nullptr);
}

static bool can_look_into(const asker_t *asker) {
  const expression_t *expression = asker->part->expression;
  return expression && !expression->is_opaque && asker->part->role != ROLE_PATH &&
         asker->need.item->uses.count <= MOST_USES &&
         expression->references.count <= MOST_REFERENCES &&
         expression->text.range.to - expression->text.range.from <= MOST_TOKENS;
}

/* Of the clause's values, or of RETURNING if it is NULL. */
static code_t in_values(const asker_t *asker, const clause_t *clause, bool is_exact) {
  chain_t chain = {.asker = asker};
  VECTOR_EACH (part, asker->need.item->uses) {
    if (clause ? part->clause != clause || !part->assignment : part->role != ROLE_RETURNED)
      continue;
    asker_t inner = *asker;
    inner.part = part;
    bool is_whole = asker->need.takes_all_values || !can_look_into(&inner) ||
                    !part->expression->has_choice ||
                    !names_column(&inner, part->expression->text.range);
    add_need(&chain, is_whole ? asker->always
                              : gets_to_column(&inner, part->expression->text.tree, is_exact));
  }
  return end_chain(&chain, nullptr);
}

/* For a row that the clause takes. */
static code_t in_action(const asker_t *asker, const clause_t *clause, bool is_exact) {
  chain_t chain = {.asker = asker};
  if (asker->need.is_for_verdict || clause->action == ACTION_NOTHING)
    return nullptr;
  add_need(&chain, in_values(asker, clause, is_exact));
  return end_chain(&chain, in_values(asker, nullptr, false));
}

static bool takes_field(const asker_t *asker, const node_t *node) {
  if (node->kind == NODE_FIELD && node_child(node, 0)->kind == NODE_NAME &&
      (node->names.count > 0 || node->has_star) && names_column(asker, node_child(node, 0)->range))
    return true;
  VECTOR_EACH (child, node->children)
    if (takes_field(asker, *child))
      return true;
  return false;
}

bool need_may_be_record(need_t need) {
  bool has_row = false;
  VECTOR_EACH (query, need.planner->merge->source.queries)
    has_row |= (*query)->has_row;
  VECTOR_EACH (part, need.item->uses) {
    asker_t asker = {need, .part = part};
    if (has_row && need.item->column.len > 0 && can_look_into(&asker) &&
        takes_field(&asker, part->expression->text.tree))
      return true;
  }
  return false;
}

bool need_has_role(const projected_t *item, unsigned roles) {
  VECTOR_EACH (part, item->uses)
    if (roles & BIT(part->role))
      return true;
  return false;
}

bool need_is_in_choice(const projected_t *item) {
  VECTOR_EACH (part, item->uses)
    if (part->expression && part->expression->has_choice)
      return true;
  return false;
}

clause_set_t need_clauses(const planner_t *planner, const projected_t *item) {
  return need_has_role(item, BIT(ROLE_RETURNED)) ? merge_clauses(planner->merge, ALL_WRITES)
                                                 : item->acting;
}

static asker_t asker_for(need_t need) {
  return (asker_t){need, need.planner->w, .always = sql(need.planner->w, "true")};
}

code_t need_after_verdict(need_t need, code_t verdict) {
  asker_t asker = asker_for(need);
  const writer_t *w = asker.w;
  if (in_values(&asker, nullptr, false) == asker.always)
    return sql(w, "%C > 0", verdict);
  clause_set_t clauses = need_clauses(need.planner, need.item);
  codes_t arms = {};
  bool spares_any = false;
  for (size_t i = 0; i < clauses.count && clauses.count <= MOST_USES; i++) {
    code_t then = in_action(&asker, clauses.items[i], true);
    then = then ? then : asker.always;
    sql_add(w, &arms, sql(w, "WHEN %d THEN %C", clauses.items[i]->number, then));
    spares_any |= then != asker.always;
  }
  return spares_any ? sql(w, "CASE %C %C END", verdict, sql_joined(w, "", arms))
                    : verdict_is_among(w, verdict, clauses);
}

/* As judged_condition words it. Empty unless each of its terms can be evaluated here. */
static code_t repeat_condition(const chain_t *chain) {
  const writer_t *w = chain->asker->w;
  if (!can_look_into(chain->asker))
    return nullptr;
  conjuncts_t all = chain->asker->part->expression->conjuncts;
  codes_t tests = {};
  VECTOR_EACH (each, all) {
    code_t test = repeat(chain, each->tree);
    if (!test)
      return nullptr;
    sql_add(w, &tests, conjunct_around(w, each, test, tests.count + 1 < all.count));
  }
  return sql_all(w, tests);
}

/* A condition ends at the first of its terms that is not true. */
static void add_clause(chain_t *clauses, const clause_t *clause) {
  asker_t asker = *clauses->asker;
  asker.part = &(part_t){clause->condition, ROLE_CONDITION, clause->match, .clause = clause};
  chain_t terms = {&asker, .is_exact = clauses->is_exact};
  if (can_look_into(&asker)) {
    VECTOR_EACH (each, clause->condition->conjuncts)
      add_operand(&terms, each->tree,
                  each->is_negated ? "COALESCE(%C, true)" : "NOT COALESCE(%C, false)");
  } else if (clause->condition) {
    terms.is_exact = false;
    VECTOR_EACH (use, asker.need.item->uses)
      terms.is_settled |= use->expression == clause->condition;
  }
  add_need(clauses, end_chain(&terms, in_action(&asker, clause, terms.is_exact)));

  code_t takes_row = repeat_condition(&(chain_t){&asker, .is_exact = clauses->is_exact});
  if (takes_row)
    add_arm(clauses, takes_row, nullptr);
  clauses->is_exact &= takes_row != nullptr;
}

code_t need_before_join(need_t need) {
  asker_t asker = asker_for(need);
  bool never_matches = planner_never_matches(need.planner);
  if (need.item->uses.count == 0 || need_may_be_record(need) ||
      need_has_role(need.item, BIT(ROLE_ON)) ||
      need.planner->merge->clauses.count > NEED_MOST_CLAUSES)
    return nullptr;
  chain_t kinds = {.asker = &asker};
  for (match_t match = never_matches ? NOT_MATCHED : MATCHED; match <= NOT_MATCHED; match++) {
    chain_t clauses = {&asker, .is_exact = never_matches};
    VECTOR_EACH (clause, need.planner->merge->clauses)
      if (clause->match == match)
        add_clause(&clauses, clause);
    add_need(&kinds, end_chain(&clauses, nullptr));
  }
  code_t test = end_chain(&kinds, nullptr);
  if (!test)
    return sql(asker.w, "false");
  return test == asker.always ? nullptr : test;
}

code_t need_in_returning(need_t need) {
  asker_t asker = asker_for(need);
  code_t test = in_values(&asker, nullptr, false);
  return test == asker.always ? nullptr : test;
}
