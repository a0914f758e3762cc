/* The library's tree is walked by the descriptions of its messages, so that a kind of node which
 * only a later version has still gives up its children. */
#include "parser/convert.h"

#include <stdlib.h>

#include "parser/extent.h"

typedef struct {
  const mask_t *mask;
  const tokens_t *tokens;
  pool_t *pool;
} converter_t;

/* Fills in what is particular to a node, and may settle its kind. */
typedef void describe_t(const converter_t *converter, node_t *node, const void *message);

/* The number in a name that the mask made up with this letter, or NO_TOKEN. */
static uint32_t masked_token(const char *name, char letter) {
  bool is_masked = name[0] == letter && name[1] >= '0' && name[1] <= '9';
  return is_masked ? (uint32_t)strtoul(name + 1, nullptr, 10) : NO_TOKEN;
}

static name_t name_of(const converter_t *converter, const char *name) {
  uint32_t at = masked_token(name, MASK_NAME);
  if (at != NO_TOKEN)
    return (name_t){token_name(converter->tokens, converter->pool, at), range_of(at)};
  if (name[0] == '\0' || strcmp(name, MASK_NO_ALIAS) == 0)
    return (name_t){};
  return (name_t){.text = pool_copy(converter->pool, span_of(name))};
}

/* A star ends the list, and is left out of it. */
static names_t names_of(const converter_t *converter, PgQuery__Node *const *list, size_t count) {
  names_t names = {};
  for (size_t i = 0; i < count && list[i]->node_case == PG_QUERY__NODE__NODE_STRING; i++)
    VECTOR_PUSH(converter->pool, names, name_of(converter, list[i]->string->sval));
  return names;
}

static void take_alias(const converter_t *converter, node_t *node, const PgQuery__Alias *alias) {
  if (!alias)
    return;
  node->alias = name_of(converter, alias->aliasname);
  node->column_aliases = names_of(converter, alias->colnames, alias->n_colnames);
}

static void describe_constant(const converter_t *, node_t *node, const void *message) {
  const PgQuery__AConst *constant = message;
  if (constant->isnull)
    node->kind = NODE_NULL;
  else if (constant->val_case == PG_QUERY__A__CONST__VAL_SVAL)
    node->kind = NODE_STRING;
  else if (constant->val_case == PG_QUERY__A__CONST__VAL_BOOLVAL)
    node->kind = NODE_BOOLEAN;
  node->is_true = node->kind == NODE_BOOLEAN && constant->boolval->boolval;
}

static void describe_name(const converter_t *converter, node_t *node, const void *message) {
  const PgQuery__ColumnRef *column = message;
  node->names = names_of(converter, column->fields, column->n_fields);
  node->has_star = node->names.count < column->n_fields;
  uint32_t bracket = node->names.count == 1
                         ? masked_token(column->fields[0]->string->sval, MASK_OPAQUE)
                         : NO_TOKEN;
  if (bracket != NO_TOKEN)
    *node =
        node_opaque(converter->tokens, converter->pool, token_inside(converter->tokens, bracket));
}

static void describe_call(const converter_t *converter, node_t *node, const void *message) {
  const PgQuery__FuncCall *call = message;
  node->names = names_of(converter, call->funcname, call->n_funcname);
  node->is_window = call->over != nullptr;
  /* A schema that the client did not write marks syntax, such as AT TIME ZONE. */
  if (strcmp(call->funcname[0]->string->sval, "pg_catalog") == 0)
    node->kind = NODE_OTHER;
  else if (node->names.count == 1 && call->n_args == 0 && !call->agg_star &&
           span_is(node_name(node), "merge_action"))
    node->kind = NODE_MERGE_ACTION;
}

static void describe_operator(const converter_t *converter, node_t *node, const void *message) {
  const PgQuery__AExpr *operator = message;
  node->names = names_of(converter, operator->name, operator->n_name);
  node->is_negated = operator->kind == PG_QUERY__A__EXPR__KIND__AEXPR_NOT_DISTINCT;
  switch (operator->kind) {
  case PG_QUERY__A__EXPR__KIND__AEXPR_OP:
    break;
  case PG_QUERY__A__EXPR__KIND__AEXPR_DISTINCT:
  case PG_QUERY__A__EXPR__KIND__AEXPR_NOT_DISTINCT:
    node->kind = NODE_DISTINCT;
    break;
  case PG_QUERY__A__EXPR__KIND__AEXPR_OP_ANY:
  case PG_QUERY__A__EXPR__KIND__AEXPR_OP_ALL:
    node->kind =
        span_is(node_name(node), "=") || span_is(node_name(node), "<>") ? NODE_LOGIC : NODE_OTHER;
    break;
  case PG_QUERY__A__EXPR__KIND__AEXPR_SIMILAR:
    node->kind = NODE_OTHER;
    break;
  case PG_QUERY__A__EXPR__KIND__AEXPR_LIKE:
  case PG_QUERY__A__EXPR__KIND__AEXPR_ILIKE:
    /* A pattern that comes from a row may be malformed. */
    node->kind =
        operator->rexpr->node_case == PG_QUERY__NODE__NODE_A_CONST ? NODE_LOGIC : NODE_OTHER;
    break;
  default:
    node->kind = NODE_LOGIC;
  }
}

static void describe_junction(const converter_t *, node_t *node, const void *message) {
  PgQuery__BoolExprType junction = ((const PgQuery__BoolExpr *)message)->boolop;
  if (junction != PG_QUERY__BOOL_EXPR_TYPE__NOT_EXPR)
    node->kind = junction == PG_QUERY__BOOL_EXPR_TYPE__AND_EXPR ? NODE_AND : NODE_OR;
}

static void describe_case(const converter_t *, node_t *node, const void *message) {
  node->is_case = true;
  node->has_else = ((const PgQuery__CaseExpr *)message)->defresult != nullptr;
}

static void describe_coalesce(const converter_t *, node_t *node, const void *) {
  node->is_coalesce = true;
}

static void describe_null_test(const converter_t *, node_t *node, const void *message) {
  node->is_negated =
      ((const PgQuery__NullTest *)message)->nulltesttype == PG_QUERY__NULL_TEST_TYPE__IS_NOT_NULL;
}

static void describe_truth(const converter_t *, node_t *node, const void *message) {
  PgQuery__BoolTestType test = ((const PgQuery__BooleanTest *)message)->booltesttype;
  node->is_true =
      test == PG_QUERY__BOOL_TEST_TYPE__IS_TRUE || test == PG_QUERY__BOOL_TEST_TYPE__IS_NOT_TRUE;
  node->is_negated = test == PG_QUERY__BOOL_TEST_TYPE__IS_NOT_TRUE ||
                     test == PG_QUERY__BOOL_TEST_TYPE__IS_NOT_FALSE;
  if (!node->is_true && !node->is_negated && test != PG_QUERY__BOOL_TEST_TYPE__IS_FALSE)
    node->kind = NODE_LOGIC;
}

static void describe_field(const converter_t *converter, node_t *node, const void *message) {
  const PgQuery__AIndirection *path = message;
  if (path->n_indirection == 1)
    node->names = names_of(converter, path->indirection, 1);
  node->has_star =
      path->indirection[path->n_indirection - 1]->node_case == PG_QUERY__NODE__NODE_A_STAR;
}

static void describe_subquery(const converter_t *, node_t *node, const void *message) {
  node->is_scalar =
      ((const PgQuery__SubLink *)message)->sub_link_type == PG_QUERY__SUB_LINK_TYPE__EXPR_SUBLINK;
}

static void describe_select(const converter_t *, node_t *node, const void *message) {
  const PgQuery__SelectStmt *select = message;
  if (select->larg)
    node->kind = NODE_SET_OPERATION;
  else if (select->n_values_lists > 0)
    node->kind = NODE_VALUES;
  node->is_grouped =
      select->n_group_clause + select->n_distinct_clause > 0 || select->having_clause;
  node->is_filtered = select->where_clause != nullptr;
  node->is_limited = select->limit_count || select->limit_offset;
  for (size_t i = 0; i < select->n_locking_clause; i++)
    node->skips_locked |= select->locking_clause[i]->locking_clause->wait_policy ==
                          PG_QUERY__LOCK_WAIT_POLICY__LockWaitSkip;
}

static void describe_with_entry(const converter_t *converter, node_t *node, const void *message) {
  const PgQuery__CommonTableExpr *entry = message;
  node->alias = name_of(converter, entry->ctename);
  node->column_aliases = names_of(converter, entry->aliascolnames, entry->n_aliascolnames);
}

static void describe_output(const converter_t *converter, node_t *node, const void *message) {
  node->alias = name_of(converter, ((const PgQuery__ResTarget *)message)->name);
}

static void describe_table(const converter_t *converter, node_t *node, const void *message) {
  const PgQuery__RangeVar *table = message;
  const char *parts[] = {table->catalogname, table->schemaname, table->relname};
  for (size_t i = 0; i < COUNT_OF(parts); i++)
    if (parts[i][0] != '\0')
      VECTOR_PUSH(converter->pool, node->names, name_of(converter, parts[i]));
  take_alias(converter, node, table->alias);
}

static void describe_derived(const converter_t *converter, node_t *node, const void *message) {
  const PgQuery__RangeSubselect *derived = message;
  node->is_lateral = derived->lateral;
  take_alias(converter, node, derived->alias);
}

static void describe_function(const converter_t *converter, node_t *node, const void *message) {
  const PgQuery__RangeFunction *table = message;
  const PgQuery__Node *first = table->functions[0]->list->items[0];
  node->is_lateral = true;
  if (first->node_case == PG_QUERY__NODE__NODE_FUNC_CALL)
    node->names = names_of(converter, first->func_call->funcname, first->func_call->n_funcname);
  take_alias(converter, node, table->alias);
  for (size_t i = 0; i < table->n_coldeflist; i++)
    VECTOR_PUSH(converter->pool, node->column_aliases,
                name_of(converter, table->coldeflist[i]->column_def->colname));
}

static void describe_join(const converter_t *converter, node_t *node, const void *message) {
  const PgQuery__JoinExpr *join = message;
  take_alias(converter, node, join->alias);
  node->using_columns = names_of(converter, join->using_clause, join->n_using_clause);
  node->is_natural = join->is_natural;
  if (join->join_using_alias)
    VECTOR_PUSH(converter->pool, node->names,
                name_of(converter, join->join_using_alias->aliasname));
}

static const ProtobufCFieldDescriptor *find_field(const ProtobufCMessage *message,
                                                  const char *name) {
  for (unsigned i = 0; i < message->descriptor->n_fields; i++)
    if (strcmp(message->descriptor->fields[i].name, name) == 0)
      return &message->descriptor->fields[i];
  return nullptr;
}

#define MEMBER(type, message, offset) (*(type const *)((const char *)(message) + (offset)))

/* XMLTABLE and JSON_TABLE; the second is not in every version's header. */
static void describe_document(const converter_t *converter, node_t *node, const void *message) {
  node->is_lateral = true;
  take_alias(converter, node,
             MEMBER(PgQuery__Alias *, message, find_field(message, "alias")->offset));
}

typedef struct {
  const char *message;
  node_kind_t kind;
  describe_t *describe;
} form_t;

static const form_t forms[] = {
    {"ColumnRef", NODE_NAME, describe_name},
    {"AConst", NODE_CONSTANT, describe_constant},
    {"AExpr", NODE_OPERATOR, describe_operator},
    {"ResTarget", NODE_OUTPUT, describe_output},
    {"ParamRef", NODE_PARAMETER, nullptr},
    {"TypeCast", NODE_CAST, nullptr},
    {"FuncCall", NODE_CALL, describe_call},
    {"BoolExpr", NODE_LOGIC, describe_junction},
    {"SelectStmt", NODE_SELECT, describe_select},
    {"RangeVar", NODE_TABLE, describe_table},
    {"RangeSubselect", NODE_DERIVED_TABLE, describe_derived},
    {"RangeFunction", NODE_FUNCTION_TABLE, describe_function},
    {"RangeTableFunc", NODE_FUNCTION_TABLE, describe_document},
    {"JsonTable", NODE_FUNCTION_TABLE, describe_document},
    {"JoinExpr", NODE_JOIN, describe_join},
    {"SubLink", NODE_SUBQUERY, describe_subquery},
    {"BooleanTest", NODE_TRUTH, describe_truth},
    {"AIndirection", NODE_FIELD, describe_field},
    {"CommonTableExpr", NODE_WITH_ENTRY, describe_with_entry},
    {"NullTest", NODE_NULL_TEST, describe_null_test},
    {"CaseExpr", NODE_LOGIC, describe_case},
    {"CoalesceExpr", NODE_LOGIC, describe_coalesce},
    {"MinMaxExpr", NODE_LOGIC, nullptr},
    {"SQLValueFunction", NODE_LOGIC, nullptr},
    {"RowExpr", NODE_ROW, nullptr},
    {"CollateClause", NODE_COLLATE, nullptr},
    {"SetToDefault", NODE_DEFAULT, nullptr},
    {"SortBy", NODE_SORT_KEY, nullptr},
    {"InsertStmt", NODE_WRITE, nullptr},
    {"UpdateStmt", NODE_WRITE, nullptr},
    {"DeleteStmt", NODE_WRITE, nullptr},
};

static const form_t *form_of(const char *name) {
  static const form_t other = {"", NODE_OTHER, nullptr};
  for (size_t i = 0; i < COUNT_OF(forms); i++)
    if (forms[i].message[0] == name[0] && strcmp(forms[i].message, name) == 0)
      return &forms[i];
  return &other;
}

static uint32_t anchor_of(const converter_t *converter, const ProtobufCMessage *message) {
  const ProtobufCFieldDescriptor *field = find_field(message, "location");
  int32_t location = field ? MEMBER(int32_t, message, field->offset) : -1;
  /* Nothing stands at 0, where a location that was never set would point. */
  return location > 0 ? mask_token_at(converter->mask, (size_t)location) : NO_TOKEN;
}

static void add_message(const converter_t *converter, node_t *parent,
                        const ProtobufCMessage *message, const char *field);

static void add_members(const converter_t *converter, node_t *parent,
                        const ProtobufCMessage *message) {
  for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
    const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
    if (field->type != PROTOBUF_C_TYPE_MESSAGE || (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF))
      continue;
    if (field->label != PROTOBUF_C_LABEL_REPEATED) {
      add_message(converter, parent, MEMBER(ProtobufCMessage *, message, field->offset),
                  field->name);
      continue;
    }
    for (size_t k = 0; k < MEMBER(size_t, message, field->quantifier_offset); k++)
      add_message(converter, parent, MEMBER(ProtobufCMessage **, message, field->offset)[k],
                  field->name);
  }
}

static void add_node(const converter_t *converter, node_t *parent,
                     const ProtobufCMessage *message) {
  const form_t *form = form_of(message->descriptor->short_name);
  node_t *node = POOL_NEW(converter->pool, node_t, 1);
  node->kind = form->kind;
  if (form->describe)
    form->describe(converter, node, message);
  if (node->kind != NODE_OPAQUE) {
    add_members(converter, node, message);
    extent_finish(node, converter->tokens, anchor_of(converter, message));
  }
  /* The grammar also makes a NOT of x NOT IN (...) and IS NOT JSON, whose child has the whole text.
   */
  node->is_not = form->describe == describe_junction && node->kind == NODE_LOGIC &&
                 token_is(converter->tokens, node->range.from, "not") &&
                 node_child(node, 0)->range.from > node->range.from;
  /* COALESCE, CURRENT_DATE and the like are no calls to the grammar, but name a table all the same.
   */
  if (node->kind == NODE_FUNCTION_TABLE && node->names.count == 0 && node->children.count > 0 &&
      node_child(node, 0)->kind == NODE_LOGIC)
    VECTOR_PUSH(converter->pool, node->names,
                (name_t){.text = token_name(converter->tokens, converter->pool,
                                            node_child(node, 0)->range.from)});
  VECTOR_PUSH(converter->pool, parent->children, node);
}

/* TABLESAMPLE becomes a call of its method, below the table. */
static void add_sample(const converter_t *converter, node_t *parent,
                       const PgQuery__RangeTableSample *sample) {
  node_t *call = POOL_NEW(converter->pool, node_t, 1);
  *call = (node_t){NODE_CALL, .names = names_of(converter, sample->method, sample->n_method)};
  add_members(converter, call, &sample->base);
  node_t *table = (node_t *)node_child(call, 0);
  call->children.items++;
  call->children.count--;
  VECTOR_PUSH(converter->pool, table->children, call);
  VECTOR_PUSH(converter->pool, parent->children, table);
}

/* Whether its members count as its parent's. The columns of SET and INSERT are no outputs. */
static bool is_wrapper(const node_t *parent, const char *name, const char *field) {
  if (strcmp(name, "ResTarget") == 0)
    return parent->kind == NODE_WRITE && strcmp(field, "returning_list") != 0;
  return SPAN_IN(span_of(name), "List", "CaseWhen", "AIndices", "WithClause", "WindowDef",
                 "NamedArgExpr", "OnConflictClause");
}

static void add_message(const converter_t *converter, node_t *parent,
                        const ProtobufCMessage *message, const char *field) {
  if (message && strcmp(message->descriptor->short_name, "Node") == 0)
    message = (const ProtobufCMessage *)((const PgQuery__Node *)message)->alias; /* any member */
  if (!message)
    return;
  const char *name = message->descriptor->short_name;
  if (SPAN_IN(span_of(name), "String", "AStar", "Alias", "Integer", "LockingClause", "IntoClause"))
    return;
  if (strcmp(name, "RangeTableSample") == 0) {
    add_sample(converter, parent, (const PgQuery__RangeTableSample *)message);
    return;
  }
  bool is_type = strcmp(name, "TypeName") == 0;
  if (!is_type && !is_wrapper(parent, name, field)) {
    add_node(converter, parent, message);
    return;
  }
  uint32_t anchor = anchor_of(converter, message);
  if (anchor != NO_TOKEN)
    extent_add(parent, converter->tokens,
               is_type ? extent_of_type(converter->tokens, anchor)
                       : (range_t){anchor, token_skip(converter->tokens, anchor)});
  if (!is_type)
    add_members(converter, parent, message);
}

const node_t *convert_tree(const mask_t *mask, pool_t *pool, const PgQuery__Node *parsed) {
  node_t root = {.kind = NODE_OTHER};
  add_message(&(converter_t){mask, mask->tokens, pool}, &root, &parsed->base, "");
  return root.children.count == 1 ? node_child(&root, 0) : nullptr;
}
