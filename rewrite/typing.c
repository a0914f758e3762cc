#include "rewrite/typing.h"

#include "rewrite/check.h"
#include "rewrite/print.h"

typedef struct {
  const part_t *first; /* NULL if it comes before the clauses, and so is first in any plan */
} use_t;

static bool stands_alone(const planner_t *planner, const part_t *part) {
  return part->assignment && !assignment_is_partial(part->assignment) &&
         expression_is_untyped(planner->tokens, part->range);
}

static bool give_same_type(const planner_t *planner, const part_t *a, const part_t *b) {
  return a == b ||
         (stands_alone(planner, a) && stands_alone(planner, b) && a->assignment->column.len > 0 &&
          span_equal(a->assignment->column, b->assignment->column));
}

static void note_uses(planner_t *planner, map_t *uses, range_t range, const part_t *part,
                      bool *is_needed) {
  for (uint32_t at = range.from; at < range.to; at++) {
    if (token_kind(planner->tokens, at) != TOKEN_PARAMETER || planner_knows_parameter(planner, at))
      continue;
    use_t *use = map_get(uses, token_text(planner->tokens, at));
    if (!use) {
      use = POOL_NEW(planner->pool, use_t, 1);
      use->first = part;
      map_put(uses, planner->pool, token_text(planner->tokens, at), use);
    } else if (use->first && !give_same_type(planner, use->first, part)) {
      is_needed[use->first - planner->parts.items] = true;
    }
  }
}

void typing_analyse(planner_t *planner) {
  map_t uses = {0};
  bool *is_needed = POOL_NEW(planner->pool, bool, planner->parts.count);
  note_uses(planner, &uses, (range_t){0, planner->merge->on.to}, NULL, is_needed);
  VECTOR_EACH (part, planner->parts)
    if (part->clause)
      note_uses(planner, &uses, part->range, part, is_needed);
  planner->typing_parts.count = 0;
  VECTOR_EACH (part, planner->parts)
    if (is_needed[part - planner->parts.items])
      VECTOR_PUSH(planner->pool, planner->typing_parts, part);
}

bool typing_needs_columns(const planner_t *planner) {
  VECTOR_EACH (part, planner->typing_parts)
    if (stands_alone(planner, *part) && (*part)->assignment->column.len == 0)
      return true;
  return false;
}

void typing_put_entry(planner_t *planner) {
  bool is_first = true;
  put(planner, "#types AS (\n");
  VECTOR_EACH (each, planner->typing_parts) {
    const part_t *part = *each;
    put_separator(planner, &is_first, "\nUNION ALL\n");
    if (stands_alone(planner, part))
      put(planner, "SELECT 1 FROM %T WHERE COALESCE(%V, %t.%I) IS NULL", part->range,
          part->assignment->column);
    else
      check_put_part(planner, part);
  }
  put(planner, "\n)");
}
