/* Checks, and the parts and filters of indexes, which the catalog gives as SQL. */
#include "parser/tree.h"
#include "rewrite/upsert/shape.h"

static range_t all_of(const tokens_t *tokens) {
  return (range_t){0, (uint32_t)tokens->list.count};
}

formula_t formula_read(const upsert_t *upsert, span_t text) {
  attempt_t *attempt = &upsert->planner->plan->attempt;
  formula_t formula = {.tokens = {.text = text, .rules = upsert->w->tokens->rules}};
  tokens_t *tokens = &formula.tokens;
  tokens->rules.folds_quoted_names = false;
  tokens_scan(tokens, attempt, 0, text.len);
  const node_t *tree = tree_parse(tokens, attempt, all_of(tokens), TREE_EXPRESSION, &(uint32_t){});
  scope_t scope = {tokens, &attempt->pool, .targets = {{.name = upsert->table->name}}};
  formula.columns = references_find(&scope, (phrase_t){all_of(tokens), tree}, PLACE_VALUE);
  VECTOR_EACH (reference, formula.columns)
    if (reference->is_guess || !columns_find(upsert->columns, reference->column))
      planner_refuse(upsert->planner, nullptr,
                     "ON CONFLICT cannot test \"%.*s\" for a proposed row on this server",
                     SPAN_ARGS(text));
  if (tree->kind == NODE_NAME)
    formula.lone_column = columns_find(upsert->columns, node_name(tree));
  return formula;
}

code_t formula_over(const upsert_t *upsert, const formula_t *formula, code_t relation) {
  const writer_t *w = upsert->w;
  const tokens_t *tokens = &formula->tokens;
  codes_t pieces = {};
  size_t done = 0;
  VECTOR_EACH (reference, formula->columns) {
    span_t before = span_slice(tokens->text, done, token_offset(tokens, reference->range.from));
    sql_add(w, &pieces, sql(w, "%S%C.%I", before, relation, reference->column));
    done = tokens->list.items[reference->range.to - 1].end;
  }
  if (done < tokens->text.len)
    sql_add(w, &pieces, sql(w, "%S", span_after(tokens->text, done)));
  return sql(w, formula->lone_column ? "%C" : "(%C)", sql_joined(w, "", pieces));
}

void formula_need_columns(const upsert_t *upsert, const formula_t *formula) {
  for (size_t i = 0; formula && i < formula->columns.count; i++)
    upsert_need_column(upsert, columns_find(upsert->columns, formula->columns.items[i].column));
}

bool formula_mentions(const formula_t *formula, span_t column) {
  for (size_t i = 0; formula && i < formula->columns.count; i++)
    if (span_equal(formula->columns.items[i].column, column))
      return true;
  return false;
}

likeness_t formula_compare(const upsert_t *upsert, const formula_t *formula, range_t range) {
  return spelling_compare(&upsert->planner->plan->attempt, &formula->tokens,
                          all_of(&formula->tokens), upsert->w->tokens, range);
}
