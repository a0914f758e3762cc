/* A key that is made of bare parameters, whose bytes tell which values are equal. */
#include "rewrite/batch/study.h"

static plain_kind_t kind_of_column(const column_t *column) {
  if (column->is_domain || column->sameness != SAME_IF_EQUAL)
    return PLAIN_NOT;
  return SPAN_IN(column->plain_type, "smallint", "integer", "bigint") ? PLAIN_INTEGER
         : SPAN_IN(column->plain_type, "text", "character varying")   ? PLAIN_TEXT
         : span_is(column->plain_type, "uuid")                        ? PLAIN_UUID
                                                                      : PLAIN_NOT;
}

/* A type of more than one word may have a length, or be an array. */
static plain_kind_t kind_of_cast(const writer_t *w, const node_t *cast) {
  uint32_t words = 0;
  for (uint32_t at = node_child(cast, 0)->range.to; at < cast->range.to; at++)
    words += !token_is(w->tokens, at, ")");
  if (words != 2) /* :: or AS, and the type */
    return PLAIN_NOT;
  span_t type = node_cast_type(cast, w->tokens, w->pool);
  return SPAN_IN(type, "smallint", "int", "integer", "bigint", "int2", "int4", "int8")
             ? PLAIN_INTEGER
         : SPAN_IN(type, "text", "varchar") ? PLAIN_TEXT
         : span_is(type, "uuid")            ? PLAIN_UUID
                                            : PLAIN_NOT;
}

static const node_t *without_casts_to(const writer_t *w, const node_t *node, plain_kind_t kind) {
  while (node->kind == NODE_CAST && kind_of_cast(w, node) == kind)
    node = node_child(node, 0);
  return node;
}

/* Returns false if the value is more than a parameter. It reads nothing but the source. */
static bool add_parameter(const study_t *study, plain_part_t *part, const expression_t *value) {
  const writer_t *w = study->w;
  const node_t *node = without_casts_to(w, value->text.tree, part->kind);
  if (node->kind == NODE_NAME && value->references.count == 1 &&
      !value->references.items[0].has_path)
    node = without_casts_to(w, shape_output_of(study, value->references.items)->value, part->kind);
  if (node->kind != NODE_PARAMETER)
    return false;
  VECTOR_PUSH(w->pool, part->parameters,
              (uint16_t)(token_parameter(w->tokens, node->range.from) - 1));
  return true;
}

plain_key_t plain_key_find(const study_t *study) {
  plain_key_t key = {};
  VECTOR_EACH (each, study->key) {
    plain_part_t part = {kind_of_column(each->column), .is_null_safe = each->is_null_safe};
    bool is_plain = study->w->can->full_catalog && part.kind != PLAIN_NOT &&
                    add_parameter(study, &part, each->value);
    VECTOR_EACH (clause, study->merge->clauses) {
      const assignment_t *write = key_write(clause, each->column);
      is_plain = is_plain && (!write || add_parameter(study, &part, write->value));
    }
    if (!is_plain)
      return (plain_key_t){};
    VECTOR_PUSH(study->w->pool, key, part);
  }
  return key;
}
