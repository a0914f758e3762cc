#include "rewrite/bind/statement.h"

#include "rewrite/bind/source.h"

static void list_tables_of(const writer_t *w, const merge_t *merge, cells_t *names) {
  list_tables(w->tokens, w->pool, merge->syntax->source.tree, names);
  VECTOR_EACH (part, merge->parts)
    list_tables(w->tokens, w->pool, part->expression->text.tree, names);
}

static void count_readers(const writer_t *w, bound_statement_t *statement) {
  cells_t names = {};
  map_t entries = {};
  VECTOR_EACH (entry, statement->with) {
    map_add(&entries, w->pool, entry->syntax->name, entry);
    if (entry->body)
      list_tables(w->tokens, w->pool, entry->body->text.tree, &names);
  }
  VECTOR_EACH (merge, statement->merges)
    list_tables_of(w, *merge, &names);
  if (!statement->outline->merge)
    list_tables(w->tokens, w->pool, statement->outline->main.tree, &names);
  VECTOR_EACH (name, names) {
    with_entry_t *entry = map_get(&entries, *name);
    if (entry)
      entry->readers++;
  }
}

const bound_statement_t *bind_statement(attempt_t *attempt, const writer_t *w,
                                        const outline_t *outline) {
  enum { MAX_MERGES = 100 };
  bound_statement_t *statement = POOL_NEW(w->pool, bound_statement_t, 1);
  const scope_t no_relations = {w->tokens, .pool = w->pool, .variables = w->variables};
  statement->outline = outline;
  VECTOR_EACH (query, outline->with)
    VECTOR_PUSH(w->pool, statement->with,
                (with_entry_t){
                    query, .body = query->merge
                                       ? nullptr
                                       : bind_expression(&no_relations, query->body, PLACE_VALUE)});
  size_t count = outline->with.count;
  for (size_t i = 0; i <= count; i++) {
    const merge_syntax_t *syntax = i < count ? outline->with.items[i].merge : outline->merge;
    if (!syntax)
      continue;
    if (statement->merges.count == MAX_MERGES)
      attempt_fail(attempt, PROGRAM_LIMIT_EXCEEDED, NO_OFFSET,
                   "one statement holds more than %d MERGEs", MAX_MERGES);
    const merge_t *merge = bind_merge(attempt, w, syntax, statement->with.items, count, i);
    VECTOR_PUSH(w->pool, statement->merges, merge);
  }
  if (count > 0)
    count_readers(w, statement);
  return statement;
}

/* Moves the names to the set. */
static void note_used(pool_t *pool, cells_t *names, map_t *used) {
  VECTOR_EACH (name, *names)
    map_add(used, pool, *name, nullptr);
  names->count = 0;
}

static void check_entry(attempt_t *attempt, const with_query_t *query, const map_t *used) {
  if (!map_get(used, query->name))
    return;
  if (query->merge && query->merge->returning.count == 0)
    attempt_fail(attempt, FEATURE_NOT_SUPPORTED, NO_OFFSET,
                 "WITH query \"%.*s\" does not have a RETURNING clause", SPAN_ARGS(query->name));
  if (query->is_hoisted)
    attempt_raise(attempt,
                  (sql_error_t){FEATURE_NOT_SUPPORTED,
                                pool_printf(&attempt->pool,
                                            "the WITH query \"%.*s\" of an inner MERGE would hide "
                                            "another relation",
                                            SPAN_ARGS(query->name)),
                                "Give it a name that the rest of the statement does not use.",
                                NO_OFFSET});
}

void statement_check_nesting(attempt_t *attempt, const writer_t *w,
                             const bound_statement_t *statement) {
  const outline_t *outline = statement->outline;
  size_t merges = statement->merges.count;
  if (outline->wrapper == WRAPPER_OTHER && outline->merge && outline->merge->returning.count == 0)
    attempt_fail(attempt, FEATURE_NOT_SUPPORTED, NO_OFFSET,
                 "COPY query must have a RETURNING clause");
  if (outline->merge && merges == 1)
    return;

  cells_t names = {};
  map_t used = {}; /* by what follows the entry in hand, and the MERGE that it was hoisted from */
  if (outline->merge)
    list_tables_of(w, statement->merges.items[--merges], &names);
  else
    list_tables(w->tokens, w->pool, outline->main.tree, &names);
  for (size_t end = outline->with.count, start; end > 0; end = start) {
    for (start = end - 1; start > 0 && outline->with.items[start - 1].is_hoisted;)
      start--;
    note_used(w->pool, &names, &used);
    for (size_t i = start; i < end; i++)
      check_entry(attempt, &outline->with.items[i], &used);
    for (size_t i = start; i < end; i++)
      if (outline->with.items[i].merge)
        list_tables_of(w, statement->merges.items[--merges], &names);
      else
        list_tables(w->tokens, w->pool, outline->with.items[i].body.tree, &names);
  }
}
