#include "rewrite/bind/reference.h"

#include <stdlib.h>

#include "rewrite/catalog/column.h"

/* How a subquery's own FROM hides a relation of the MERGE. */
enum { HIDES_NAME = 1, HIDES_NAME_WITH_SCHEMA = 2 };

/* What is in sight at some place in an expression. */
typedef struct {
  unsigned char hidden[RELATION_UNKNOWN];
  bool is_in_subquery;
} sight_t;

/* Where a node stands in its parent. */
typedef struct {
  bool expands_star;
  range_t star_range; /* what its columns would replace */
  bool names_output;
  uint32_t label_end;
} stand_t;

typedef struct {
  const scope_t *scope;
  references_t found;
} finder_t;

/* Goes through the source's relations and then the target's; RELATION_UNKNOWN follows the last. */
static int next_relation(const scope_t *scope, int relation) {
  return relation + 1 == (int)scope->source_count ? RELATION_TARGET : relation + 1;
}

#define EACH_RELATION(scope, relation)                                                             \
  for (int(relation) = (scope)->source_count > 0 ? 0 : RELATION_TARGET;                            \
       (relation) != RELATION_UNKNOWN; (relation) = next_relation((scope), (relation)))

int scope_find(const scope_t *scope, span_t name) {
  EACH_RELATION(scope, relation) {
    if (name.len > 0 && span_equal(scope_relation(scope, relation)->name, name))
      return relation;
  }
  return RELATION_UNKNOWN;
}

/* The relation that the first `count` names stand for. */
static int find_qualifier(const scope_t *scope, const sight_t *sight, const name_t *names,
                          size_t count) {
  EACH_RELATION(scope, index) {
    const relation_t *relation = scope_relation(scope, index);
    bool schema_fits =
        count == 1 ||
        (!relation->has_alias &&
         (relation->schema.len == 0 || span_equal(relation->schema, names[count - 2].text)));
    if (schema_fits && span_equal(relation->name, names[count - 1].text) &&
        !(sight->hidden[index] & (count == 1 ? HIDES_NAME : HIDES_NAME_WITH_SCHEMA)))
      return index;
  }
  return RELATION_UNKNOWN;
}

static void declare(const scope_t *scope, sight_t *sight, const node_t *item) {
  nodes_t visible = {};
  node_list_visible(item, scope->pool, &visible);
  VECTOR_EACH (each, visible) {
    const node_t *node = *each;
    span_t name = node_visible_name(node).text;
    bool is_plain_table = node->kind == NODE_TABLE && node->alias.text.len == 0;
    EACH_RELATION(scope, index) {
      const relation_t *relation = scope_relation(scope, index);
      if (name.len == 0 || !span_equal(relation->name, name))
        continue;
      bool is_elsewhere =
          node->names.count > 1 && relation->schema.len > 0 &&
          !span_equal(node->names.items[node->names.count - 2].text, relation->schema);
      sight->hidden[index] |=
          HIDES_NAME | (is_plain_table && !is_elsewhere ? HIDES_NAME_WITH_SCHEMA : 0);
    }
  }
}

/* Redshift reads into a SUPER value with dots and subscripts, which a copy cannot be given later.
 */
static void follow_path(const tokens_t *tokens, reference_t *reference) {
  for (uint32_t *end = &reference->range.to;; reference->has_path = true) {
    if (token_is(tokens, *end, ".") && token_is_name(tokens, *end + 1))
      *end += 2;
    else if (token_is(tokens, *end, "[") && token_kind(tokens, *end + 1) == TOKEN_NUMBER &&
             token_is(tokens, *end + 2, "]"))
      *end += 3;
    else
      return;
  }
}

/* Returns false if the name is none of the MERGE's. */
static bool resolve(const scope_t *scope, const sight_t *sight, const node_t *name,
                    reference_t *reference) {
  bool has_paths = scope->tokens->rules.redshift_forms && !name->has_star;
  size_t qualifiers = name->names.count - !name->has_star;
  size_t count = has_paths ? 1 : qualifiers;
  for (; count > 0 && count <= qualifiers && count <= 3; count++)
    if ((reference->relation = find_qualifier(scope, sight, name->names.items, count)) !=
        RELATION_UNKNOWN)
      break;
  if (reference->relation == RELATION_UNKNOWN) {
    if (name->has_star || (qualifiers > 0 && !has_paths))
      return false;
    count = 0;
  }
  reference->kind = name->has_star ? REFERENCE_ROW : count > 0 ? REFERENCE_COLUMN : REFERENCE_BARE;
  reference->column = name->has_star ? SPAN("") : name->names.items[count].text;
  reference->names_schema = count > 1;
  int namesake = count == 0 ? scope_find(scope, reference->column) : RELATION_UNKNOWN;
  reference->is_shadowed = namesake != RELATION_UNKNOWN && sight->hidden[namesake] & HIDES_NAME;
  reference->range = (range_t){name->range.from, name->range.from + 2 * (uint32_t)count + 1};
  if (has_paths)
    follow_path(scope->tokens, reference);
  return true;
}

static reference_t blank_reference(const sight_t *sight, stand_t stand) {
  return (reference_t){.relation = RELATION_UNKNOWN,
                       .is_in_subquery = sight->is_in_subquery,
                       .names_output = stand.names_output,
                       .label_end = stand.label_end};
}

static void add_name(finder_t *finder, const sight_t *sight, const node_t *name, stand_t stand) {
  reference_t reference = blank_reference(sight, stand);
  bool is_returned_star = name->names.count == 0 && !sight->is_in_subquery;
  if (!is_returned_star && !resolve(finder->scope, sight, name, &reference))
    return;
  if (name->has_star && stand.expands_star) {
    reference.kind = REFERENCE_STAR;
    reference.range = stand.star_range;
  }
  VECTOR_PUSH(finder->scope->pool, finder->found, reference);
}

/* Any name among the tokens may be a reference, and any qualifier may be the subquery's own. */
static void add_guesses(finder_t *finder, const sight_t *sight, range_t range) {
  const scope_t *scope = finder->scope;
  const tokens_t *tokens = scope->tokens;
  for (uint32_t at = range.from; at < range.to; at++) {
    uint32_t end = token_name_end(tokens, at);
    if (end == at || token_is(tokens, end, "("))
      continue;
    node_t name = {NODE_NAME, {at, end}, .has_star = token_is(tokens, end, ".")};
    for (; at < end; at += 2)
      VECTOR_PUSH(scope->pool, name.names, (name_t){token_name(tokens, scope->pool, at), {}});
    at = end - 1;
    reference_t reference = {
        .relation = RELATION_UNKNOWN, .is_in_subquery = true, .is_guess = true};
    if (resolve(scope, sight, &name, &reference))
      VECTOR_PUSH(scope->pool, finder->found, reference);
  }
}

/* (s).x and (s.*).x, where s is a relation of the source, need only that column of it. */
static bool add_field_of_row(finder_t *finder, const sight_t *sight, const node_t *field,
                             stand_t stand) {
  const node_t *row = node_child(field, 0);
  if (field->names.count != 1 || row->kind != NODE_NAME || row->names.count != 1 ||
      (sight->is_in_subquery && !row->has_star))
    return false;
  reference_t reference = blank_reference(sight, stand);
  reference.relation = find_qualifier(finder->scope, sight, row->names.items, 1);
  if (!relation_is_source(reference.relation))
    return false;
  reference.range = field->range;
  reference.column = node_name(field);
  reference.has_path = true;
  VECTOR_PUSH(finder->scope->pool, finder->found, reference);
  return true;
}

/* Parentheses around a star change nothing, but around its columns they would make a row. */
static range_t star_in_row(const tokens_t *tokens, const node_t *row, range_t star) {
  while (star.from > row->range.from + 1 && TOKEN_IN(tokens, star.from - 2, "(", ",") &&
         token_skip(tokens, star.from - 1) == star.to + 1)
    star = (range_t){star.from - 1, star.to + 1};
  return star;
}

/* A cast, CASE and a few more pass a column's name on to the result. */
static stand_t stand_in(const finder_t *finder, const node_t *parent, const node_t *child,
                        stand_t outer) {
  switch (parent->kind) {
  case NODE_OUTPUT: {
    bool is_unlabelled = parent->alias.text.len == 0;
    return (stand_t){true, parent->range, is_unlabelled, is_unlabelled ? parent->range.to : 0};
  }
  case NODE_ROW:
    return (stand_t){true, .star_range = star_in_row(finder->scope->tokens, parent, child->range)};
  case NODE_VALUES:
    return (stand_t){true, .star_range = child->range};
  case NODE_CAST:
  case NODE_COLLATE:
    return (stand_t){.names_output = outer.names_output, .label_end = outer.label_end};
  case NODE_FIELD:
    return (stand_t){.names_output = outer.names_output};
  case NODE_LOGIC:
    return (stand_t){.names_output = outer.names_output && parent->has_else &&
                                     child == node_child(parent, parent->children.count - 1)};
  default:
    return (stand_t){};
  }
}

static void walk(finder_t *finder, const sight_t *sight, const node_t *node, stand_t stand);

/* `outer` is what the query around it sees, and `lateral` that with the items before this one. A
 * join's condition sees only its own two sides, beside `outer`. */
static void walk_from_item(finder_t *finder, const sight_t *outer, const sight_t *lateral,
                           const node_t *item) {
  if (item->kind != NODE_JOIN) {
    walk(finder, item->is_lateral ? lateral : outer, item, (stand_t){});
    return;
  }
  sight_t before = *lateral;
  sight_t sides = *outer;
  VECTOR_EACH (child, item->children) {
    if (!node_is_from_item(*child)) {
      walk(finder, &sides, *child, (stand_t){});
      continue;
    }
    walk_from_item(finder, outer, &before, *child);
    declare(finder->scope, &before, *child);
    declare(finder->scope, &sides, *child);
  }
}

static void walk_query(finder_t *finder, const sight_t *around, const node_t *query) {
  sight_t outer = *around;
  outer.is_in_subquery = true;
  sight_t inner = outer;
  VECTOR_EACH (child, query->children) {
    if (!node_is_from_item(*child))
      continue;
    walk_from_item(finder, &outer, &inner, *child);
    declare(finder->scope, &inner, *child);
  }
  VECTOR_EACH (child, query->children)
    if (!node_is_from_item(*child))
      walk(finder, (*child)->kind == NODE_WITH_ENTRY ? &outer : &inner, *child,
           stand_in(finder, query, *child, (stand_t){}));
}

static void walk(finder_t *finder, const sight_t *sight, const node_t *node, stand_t stand) {
  if (node->kind == NODE_NAME)
    add_name(finder, sight, node, stand);
  else if (node->kind == NODE_OPAQUE)
    add_guesses(finder, sight, node->range);
  else if (node_is_query(node))
    walk_query(finder, sight, node);
  else if (node->kind != NODE_FIELD || !add_field_of_row(finder, sight, node, stand))
    VECTOR_EACH (child, node->children)
      walk(finder, sight, *child, stand_in(finder, node, *child, stand));
}

bool reference_is_bare_system_column(const reference_t *reference) {
  return reference->kind == REFERENCE_BARE && !reference->is_in_subquery &&
         column_is_system(reference->column) && !span_is(reference->column, "oid");
}

static int compare_places(const void *left, const void *right) {
  uint32_t a = ((const reference_t *)left)->range.from;
  uint32_t b = ((const reference_t *)right)->range.from;
  return a < b ? -1 : a > b;
}

references_t references_find(const scope_t *scope, phrase_t text, place_t place) {
  finder_t finder = {scope, {}};
  walk(&finder, &(sight_t){}, text.tree, (stand_t){place == PLACE_ROW, .star_range = text.range});
  if (finder.found.count > 1)
    qsort(finder.found.items, finder.found.count, sizeof(reference_t), compare_places);
  return finder.found;
}
