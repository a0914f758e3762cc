#include "rewrite/bind/lower.h"

typedef struct {
  attempt_t *attempt;
  const merge_t *merge;
  const columns_t *target;
  const source_columns_t *source;
} lowerer_t;

size_t source_count_columns(const source_columns_t *source, span_t name) {
  const size_t *count = source ? map_get(&source->counts, name) : nullptr;
  return count ? *count : 0;
}

[[noreturn]] static void fail_at(const lowerer_t *lowerer, range_t range, sql_error_t error) {
  error.offset = token_offset(lowerer->merge->scope.tokens, range.from);
  attempt_raise(lowerer->attempt, error);
}

static void add_source_columns(const lowerer_t *lowerer, int relation, assignments_t *list) {
  const source_columns_t *source = lowerer->source;
  const cells_t *names =
      relation == RELATION_UNKNOWN ? &source->all : &source->of_relation[relation];
  VECTOR_EACH (name, *names)
    VECTOR_PUSH(&lowerer->attempt->pool, *list,
                (assignment_t){.kind = VALUE_SOURCE_COLUMN,
                               .source_column = {relation, *name, (int)(name - names->items) + 1}});
}

static assignments_t copy_row(const lowerer_t *lowerer) {
  assignments_t list = {};
  add_source_columns(lowerer, RELATION_UNKNOWN, &list);
  if (list.count != lowerer->target->list.count)
    fail_at(lowerer, lowerer->merge->syntax->source.range,
            (sql_error_t){SYNTAX_ERROR,
                          pool_printf(&lowerer->attempt->pool,
                                      "the source has %zu columns and the target has %zu",
                                      list.count, lowerer->target->list.count),
                          .hint = "REMOVE DUPLICATES needs the same columns, in the same order, on "
                                  "both sides."});
  return list;
}

static assignments_t expand_stars(const lowerer_t *lowerer, const clause_t *clause) {
  assignments_t list = {};
  VECTOR_EACH (assignment, clause->assignments) {
    const expression_t *value = assignment->value;
    if (clause->action != ACTION_INSERT || !expression_is_star(value))
      VECTOR_PUSH(&lowerer->attempt->pool, list, *assignment);
    else if (value->references.count == 1 && value->references.items[0].kind == REFERENCE_STAR &&
             value->text.tree->kind == NODE_NAME)
      add_source_columns(lowerer, value->references.items[0].relation, &list);
    else
      attempt_raise(lowerer->attempt,
                    (sql_error_t){FEATURE_NOT_SUPPORTED, "MERGE cannot expand this star here",
                                  "Name each of the values.", NO_OFFSET});
  }
  return list;
}

static bool is_qualified(const merge_t *merge, const assignment_t *assignment) {
  return assignment->path &&
         span_equal(assignment->column, merge_relation(merge, RELATION_TARGET)->name);
}

static void check_column(const lowerer_t *lowerer, const clause_t *clause,
                         const assignment_t *assignment) {
  if (columns_find(lowerer->target, assignment->column))
    return;
  const char *hint = clause->action == ACTION_UPDATE
                         ? "Name the column without its table, as in SET a = value."
                         : "Name each column without its table, as in INSERT (a, b).";
  if (clause->action == ACTION_UPDATE && column_is_system(assignment->column))
    attempt_fail(lowerer->attempt, FEATURE_NOT_SUPPORTED, NO_OFFSET,
                 "cannot assign to system column \"%.*s\"", SPAN_ARGS(assignment->column));
  fail_at(lowerer, assignment->place,
          (sql_error_t){UNDEFINED_COLUMN,
                        pool_printf(&lowerer->attempt->pool,
                                    "column \"%.*s\" of relation \"%.*s\" does not exist",
                                    SPAN_ARGS(assignment->column),
                                    SPAN_ARGS(lowerer->merge->target.name)),
                        .hint = is_qualified(lowerer->merge, assignment) ? hint : nullptr});
}

static assignments_t name_columns(const lowerer_t *lowerer, const clause_t *clause) {
  assignments_t list = clause->copies_row ? copy_row(lowerer) : expand_stars(lowerer, clause);
  assigned_list_t listed = clause->syntax ? clause->syntax->listed : (assigned_list_t){};
  size_t most = listed.count > 0 ? listed.count : lowerer->target->list.count;
  bool is_positional = list.count > 0 && list.items[0].column.len == 0;
  if (is_positional && (list.count > most || list.count < listed.count))
    fail_at(lowerer, clause->syntax->all,
            (sql_error_t){SYNTAX_ERROR,
                          .message = list.count > most
                                         ? "INSERT has more expressions than target columns"
                                         : "INSERT has more target columns than expressions"});
  for (size_t i = 0; i < list.count; i++) {
    assignment_t *assignment = &list.items[i];
    if (listed.count > 0) {
      assignment->place = listed.items[i].place;
      assignment->column = listed.items[i].column;
    } else if (is_positional) {
      assignment->column = lowerer->target->list.items[i].name;
    }
    if (listed.count > 0 && listed.items[i].path)
      attempt_raise(lowerer->attempt,
                    (sql_error_t){FEATURE_NOT_SUPPORTED, "MERGE cannot expand this star here",
                                  "Name each of the values.", NO_OFFSET});
    check_column(lowerer, clause, assignment);
  }
  return list;
}

const merge_t *lower_assignments(attempt_t *attempt, const merge_t *merge, const columns_t *target,
                                 const source_columns_t *source) {
  lowerer_t lowerer = {attempt, merge, target, source};
  merge_t *lowered = POOL_NEW(&attempt->pool, merge_t, 1);
  *lowered = *merge;
  lowered->clauses = (clauses_t){};
  VECTOR_EACH (clause, merge->clauses) {
    clause_t named = *clause;
    named.assignments = name_columns(&lowerer, clause);
    VECTOR_PUSH(&attempt->pool, lowered->clauses, named);
  }
  merge_list_parts(lowered);
  return lowered;
}

bool lower_has_columns(const merge_t *merge, const columns_t *target) {
  VECTOR_EACH (clause, merge->clauses)
    VECTOR_EACH (assignment, clause->assignments)
      if (assignment->column.len > 0 ? !columns_find(target, assignment->column)
                                     : clause->assignments.count > target->list.count)
        return false;
  return true;
}

bool lower_has_qualified_column(const merge_t *merge) {
  VECTOR_EACH (part, merge->parts)
    if (part->role == ROLE_PATH && is_qualified(merge, part->assignment))
      return true;
  return false;
}
