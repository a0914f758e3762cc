#include "rewrite/plans/postgres/inline.h"

enum { DEEPEST_CHAIN = 8 };

static bool is_read_in_place(const shape_t *shape, const with_entry_t *entry) {
  const with_query_t *syntax = entry->syntax;
  return entry->body && (shape->may_be_late || entry->body->has_failing_output) &&
         entry->readers == 1 && !syntax->says_materialized && !syntax->is_write &&
         !shape->planner->statement->outline->is_recursive;
}

code_t inline_entry(const shape_t *shape, const with_entry_t *entry) {
  if (!shape->planner->can->inlined_with || !is_read_in_place(shape, entry))
    return entry_as_written(shape->planner, entry->syntax);
  return sql(shape->w, "%V AS NOT MATERIALIZED (%C)", entry->syntax->head,
             as_written(shape->planner, entry->body));
}

typedef struct {
  const shape_t *shape;
  map_t entries; /* by name */
} inliner_t;

static void list_readers(const inliner_t *inliner, const node_t *node, nodes_t *readers) {
  if (node->kind == NODE_TABLE && node->names.count == 1 &&
      map_get(&inliner->entries, node_name(node)))
    VECTOR_PUSH(inliner->shape->w->pool, *readers, node);
  VECTOR_EACH (child, node->children)
    list_readers(inliner, *child, readers);
}

/* A query's text with the entries in place of their names. It can see those before `end`. Is empty
 * if it names a table that a later entry would hide where the text is going. */
static code_t with_entries_inside(const inliner_t *inliner, const expression_t *query,
                                  const with_entry_t *end, int depth) {
  const shape_t *shape = inliner->shape;
  const writer_t *w = shape->w;
  nodes_t readers = {};
  renames_t renames = {};
  list_readers(inliner, query->text.tree, &readers);
  VECTOR_EACH (reader, readers) {
    const with_entry_t *entry = map_get(&inliner->entries, node_name(*reader));
    range_t name = (*reader)->range;
    if (entry >= end)
      return nullptr;
    bool is_item = node_is_plain_table(*reader, w->tokens);
    bool is_in_order = renames.count == 0 || renames.items[renames.count - 1].range.to <= name.from;
    code_t body = is_item && is_in_order && depth < DEEPEST_CHAIN && !query->has_with &&
                          is_read_in_place(shape, entry) && !entry->body->is_opaque
                      ? with_entries_inside(inliner, entry->body, entry, depth + 1)
                      : nullptr;
    if (body)
      VECTOR_PUSH(
          w->pool, renames,
          (rename_t){
              name, .code = sql(w, "(SELECT * FROM (%C) AS %V)%C", body, entry->syntax->head,
                                (*reader)->alias.text.len > 0 ? nullptr : sql(w, " AS %V", name))});
  }
  return respell(shape->planner, query->text, renames);
}

code_t inline_source(const shape_t *shape) {
  const merge_t *merge = shape->merge;
  if (!shape->may_be_late || shape->planner->can->inlined_with || merge->with_count == 0)
    return source_as_written(shape->planner);
  inliner_t inliner = {.shape = shape};
  for (size_t i = 0; i < merge->with_count; i++)
    map_add(&inliner.entries, shape->w->pool, merge->with[i].syntax->name, &merge->with[i]);
  return with_entries_inside(&inliner, merge->source.expression, merge->with + merge->with_count,
                             0);
}
