/* IS DISTINCT FROM, IS TRUE and comparisons of rows, in the forms that Redshift takes. What cannot
 * be respelt for certain is left for the server to judge. */
#include "rewrite/catalog/function.h"
#include "rewrite/plans/respeller.h"

/* One side of a comparison. */
typedef struct {
  codes_t members;
  VECTOR(bool) are_null;
  bool is_row; /* written out as one, so that = is NULL if a member is; in a whole row it is not */
} operand_t;

static code_t code_of(const respeller_t *respeller, const node_t *node) {
  return respeller->respell(respeller, node->range, node);
}

static void add_member(const respeller_t *respeller, operand_t *operand, code_t code,
                       bool is_null) {
  sql_add(respeller->planner->w, &operand->members, code);
  VECTOR_PUSH(respeller->planner->pool, operand->are_null, is_null);
}

/* The columns of the whole row that the node stands for; none if it is no such row. */
static codes_t columns_of(const respeller_t *respeller, const node_t *node) {
  const rename_t *rename = renames_from(respeller->renames, node->range.from);
  bool is_its_own = node->kind == NODE_NAME && rename && rename->range.from == node->range.from;
  return is_its_own ? rename->members : (codes_t){};
}

static void add_value(const respeller_t *respeller, operand_t *operand, const node_t *node) {
  codes_t columns = node->has_star || !operand->is_row ? columns_of(respeller, node) : (codes_t){};
  VECTOR_EACH (column, columns)
    add_member(respeller, operand, *column, false);
  if (columns.count == 0)
    add_member(respeller, operand, code_of(respeller, node), node->kind == NODE_NULL);
}

static operand_t read_operand(const respeller_t *respeller, const node_t *node) {
  operand_t operand = {.is_row = node->kind == NODE_ROW};
  if (!operand.is_row)
    add_value(respeller, &operand, node);
  for (size_t i = 0; operand.is_row && i < node->children.count; i++)
    add_value(respeller, &operand, node_child(node, i));
  return operand;
}

/* The number of its members; 0 if that is unknown. */
static size_t width_of(const respeller_t *respeller, const node_t *node, bool is_member) {
  size_t width = node->has_star || !is_member ? columns_of(respeller, node).count : 0;
  if (is_member || node->kind != NODE_ROW)
    return width > 0 || node->has_star ? width : 1;
  VECTOR_EACH (child, node->children) {
    size_t more = width_of(respeller, *child, true);
    if (more == 0)
      return 0;
    width += more;
  }
  return width;
}

static bool sides_pair_up(const respeller_t *respeller, const node_t *comparison) {
  size_t width = width_of(respeller, node_child(comparison, 0), false);
  return width > 0 && width == width_of(respeller, node_child(comparison, 1), false);
}

static bool is_volatile(const planner_t *planner, const node_t *node) {
  VECTOR_EACH (child, node->children)
    if (is_volatile(planner, *child))
      return true;
  return node->kind == NODE_OPAQUE ||
         (node->kind == NODE_CALL && catalog_is_volatile(planner->catalog, node_name(node)));
}

/* IS NULL is also true of a composite whose fields are all NULL. Redshift has none. */
static code_t is_null(const writer_t *w, code_t value) {
  return sql(w, w->can->row_values ? "CAST((%C) AS text) IS NULL" : "(%C) IS NULL", value);
}

static code_t test_distinct(const writer_t *w, const operand_t *left, const operand_t *right,
                            bool is_distinct) {
  codes_t tests = {};
  for (size_t i = 0; i < left->members.count; i++) {
    code_t a = left->members.items[i];
    code_t b = right->members.items[i];
    bool has_null = left->are_null.items[i] || right->are_null.items[i];
    sql_add(w, &tests,
            sql(w, "(%C)",
                SQL_ANY(w, has_null ? nullptr : sql(w, "(%C) = (%C)", a, b),
                        SQL_ALL(w, is_null(w, a), is_null(w, b)))));
  }
  return sql(w, "(CASE WHEN %C THEN 0 ELSE 1 END = %d)", sql_all(w, tests), is_distinct);
}

static code_t test_rows(const writer_t *w, const operand_t *left, const operand_t *right,
                        bool is_equality) {
  codes_t tests = {};
  for (size_t i = 0; i < left->members.count; i++)
    sql_add(w, &tests,
            sql(w, is_equality ? "(%C) = (%C)" : "(%C) <> (%C)", left->members.items[i],
                right->members.items[i]));
  return sql(w, "(%C)", is_equality ? sql_all(w, tests) : sql_any(w, tests));
}

/* The first pair that is not equal decides, and a NULL in it makes the result NULL. */
static code_t test_order(const writer_t *w, const operand_t *left, const operand_t *right,
                         span_t symbol) {
  size_t last = left->members.count - 1;
  codes_t pieces = {};
  for (size_t i = 0; i < last; i++) {
    code_t a = left->members.items[i];
    code_t b = right->members.items[i];
    sql_add(w, &pieces,
            sql(w, "((%C) %S (%C) OR (%C) = (%C) AND", a, span_slice(symbol, 0, 1), b, a, b));
  }
  sql_add(w, &pieces,
          sql(w, "((%C) %S (%C))", left->members.items[last], symbol, right->members.items[last]));
  for (size_t i = 0; i < last; i++)
    sql_add(w, &pieces, sql(w, ")"));
  return sql_joined(w, "", pieces);
}

/* Each member but the last stands twice in it. */
static bool orders_rows(const respeller_t *respeller, const node_t *node) {
  return (node_is_operator(node, "<") || node_is_operator(node, "<=") ||
          node_is_operator(node, ">") || node_is_operator(node, ">=")) &&
         node_child(node, 0)->kind == NODE_ROW && node_child(node, 1)->kind == NODE_ROW &&
         !is_volatile(respeller->planner, node);
}

/* A row IS NULL if each member is, and IS NOT NULL if none is. */
static code_t test_nulls(const respeller_t *respeller, const node_t *test) {
  const writer_t *w = respeller->planner->w;
  const node_t *row = node_child(test, 0);
  if (row->kind != NODE_ROW || width_of(respeller, row, false) == 0)
    return nullptr;
  operand_t operand = read_operand(respeller, row);
  codes_t tests = {};
  VECTOR_EACH (member, operand.members)
    sql_add(w, &tests, sql(w, test->is_negated ? "NOT %C" : "%C", is_null(w, *member)));
  return sql(w, "(%C)", sql_all(w, tests));
}

static bool is_row_like(const respeller_t *respeller, const node_t *node) {
  return node->kind == NODE_ROW || columns_of(respeller, node).count > 0;
}

code_t respell_comparison(const respeller_t *respeller, const node_t *node) {
  const writer_t *w = respeller->planner->w;
  if (node->kind == NODE_TRUTH)
    return sql(w, "(CASE WHEN %s(%C) THEN 1 ELSE 0 END = %d)", node->is_true ? "" : "NOT ",
               code_of(respeller, node_child(node, 0)), !node->is_negated);

  if (node->kind == NODE_NULL_TEST)
    return test_nulls(respeller, node);

  bool is_ordering = orders_rows(respeller, node);
  bool is_equality = node_is_operator(node, "=");
  bool compares_rows = (is_equality || node_is_operator(node, "<>")) &&
                       is_row_like(respeller, node_child(node, 0)) &&
                       is_row_like(respeller, node_child(node, 1));
  /* A test of distinctness has each operand twice. */
  if (!compares_rows && !is_ordering &&
      (node->kind != NODE_DISTINCT || is_volatile(respeller->planner, node)))
    return nullptr;
  if (!sides_pair_up(respeller, node))
    return nullptr;
  operand_t left = read_operand(respeller, node_child(node, 0));
  operand_t right = read_operand(respeller, node_child(node, 1));
  if (is_ordering)
    return test_order(w, &left, &right, node_name(node));
  if (compares_rows && left.is_row && right.is_row)
    return test_rows(w, &left, &right, is_equality);
  return test_distinct(w, &left, &right, compares_rows ? !is_equality : !node->is_negated);
}
