/* The tree of one part of a statement, as libpg_query's grammar reads it. It keeps what the
 * rewriter asks about, and ties each node to the client's tokens. SQL is never printed from it. */
#ifndef PARSER_NODE_H
#define PARSER_NODE_H

#include "parser/token.h"

typedef enum {
  /* Tokens that the grammar rejects, or that pass the limits. The server may still take them. */
  NODE_OPAQUE,

  NODE_CONSTANT, /* a number or a string of bits */
  NODE_BOOLEAN,
  NODE_STRING,
  NODE_NULL,
  NODE_PARAMETER,
  NODE_DEFAULT,
  NODE_NAME,         /* a column or a whole row: `names`, perhaps followed by a star */
  NODE_CALL,         /* of the function `names` */
  NODE_MERGE_ACTION, /* merge_action() */
  NODE_OPERATOR,     /* `names`, on one operand or two */
  NODE_AND,
  NODE_OR,
  NODE_NULL_TEST, /* IS [NOT] NULL */
  NODE_DISTINCT,  /* IS [NOT] DISTINCT FROM */
  NODE_TRUTH,     /* IS [NOT] TRUE or FALSE */
  NODE_LOGIC,     /* NOT, IN, CASE and all else that only compares or chooses */
  NODE_CAST,
  NODE_COLLATE,
  NODE_ROW,
  NODE_FIELD,    /* fields or subscripts of its first child; `names` if it is one field */
  NODE_SUBQUERY, /* as a value, or after EXISTS, IN and the like */
  NODE_OTHER,

  /* A query's children are its WITH entries, outputs, FROM items, arms, sort keys and conditions.
   */
  NODE_SELECT,
  NODE_VALUES, /* long lists leave out rows of constants: see node_rows */
  NODE_SET_OPERATION,
  NODE_WRITE,      /* INSERT, UPDATE or DELETE; its first child is the table */
  NODE_WITH_ENTRY, /* called `alias` */
  NODE_OUTPUT,     /* labelled `alias` */
  NODE_SORT_KEY,

  NODE_TABLE,          /* `names` */
  NODE_DERIVED_TABLE,  /* a subquery in FROM */
  NODE_FUNCTION_TABLE, /* `names` are those of its first function */
  NODE_JOIN,           /* `names` is the alias of its USING list */
} node_kind_t;

typedef struct {
  span_t text;   /* as the catalog would store it; empty if there is none */
  range_t token; /* empty if it was written as a key word, which the grammar does not locate */
} name_t;

typedef VECTOR(name_t) names_t;
typedef struct node node_t;
typedef VECTOR(const node_t *) nodes_t;

struct node {
  node_kind_t kind;
  /* Exact for an expression, an output, VALUES and a table's name. Without the parentheses around
   * it, except a subquery's own. For other kinds it is only some of their tokens. */
  range_t range;
  nodes_t children;
  names_t names;
  name_t alias;
  names_t column_aliases;
  names_t using_columns; /* of a join */
  bool is_natural;
  bool has_star;
  bool has_bare_label; /* an output whose label has no AS */
  bool is_true;        /* a boolean; what NODE_TRUTH tests for */
  bool is_negated;     /* IS NOT */
  bool is_not;         /* NOT, written before its one child */
  bool is_window;      /* a call with OVER */
  bool is_case;        /* its children are any operand, then each WHEN and its THEN */
  bool has_else;       /* a CASE; that is its last child */
  bool is_coalesce;
  bool is_lateral;
  bool is_scalar;    /* a subquery that stands as a value */
  bool is_grouped;   /* a SELECT with GROUP BY, HAVING or DISTINCT */
  bool is_filtered;  /* a query with WHERE */
  bool is_limited;   /* a query with LIMIT or OFFSET */
  bool skips_locked; /* a query with SKIP LOCKED */
};

static inline const node_t *node_child(const node_t *node, size_t index) {
  return node->children.items[index];
}

/* The last of its names; empty if it has none. */
static inline span_t node_name(const node_t *node) {
  return node->names.count > 0 ? node->names.items[node->names.count - 1].text : SPAN("");
}

/* A NODE_OPAQUE. Its only children are its calls of merge_action(), which no older server knows. */
node_t node_opaque(const tokens_t *tokens, pool_t *pool, range_t range);

bool node_is_query(const node_t *node);
bool node_is_from_item(const node_t *node);
bool node_is_constant(const node_t *node);

/* Whether it is a quoted literal, NULL or a parameter: a value that is typed by where it stands. */
bool node_is_untyped(const node_t *node);

/* Whether it is an operator with this symbol between two operands. */
bool node_is_operator(const node_t *node, const char *symbol);

/* The first child of the kind, or NULL. */
const node_t *node_find_child(const node_t *node, node_kind_t kind);

/* The name that a FROM item goes by; empty for a join or a subquery without an alias. */
name_t node_visible_name(const node_t *item);

/* Appends the FROM items that can be named from outside this one: a join is taken apart unless it
 * has an alias. */
void node_list_visible(const node_t *item, pool_t *pool, nodes_t *visible);

/* Whether a subquery could stand in the place of a NODE_TABLE's name. It cannot in TABLE t, ONLY t,
 * ONLY (t) and t *. */
bool node_is_plain_table(const node_t *table, const tokens_t *tokens);

/* The first word of the type of a NODE_CAST. Empty for a typed literal, whose type comes first. */
span_t node_cast_type(const node_t *cast, const tokens_t *tokens, pool_t *pool);

/* What the parentheses of each row of a NODE_VALUES hold. */
ranges_t node_rows(const node_t *values, const tokens_t *tokens, pool_t *pool);

#endif
