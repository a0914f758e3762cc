#include "rewrite/plans/postgres/column_triggers.h"

#include "rewrite/catalog/trait.h"

/* Each row of the answer is one of these letters and a column's name. */
enum { UNWATCHED = 'u', GENERATED = 'g', DEFAULT_ONLY = 'd', UNREADABLE = 'r' };

/* Whether some column might not take "= itself": it cannot be read, or it takes only DEFAULT. */
static bool is_in_doubt(const shape_t *shape, const assignment_t *assignment) {
  return (assignment->kind == VALUE_DEFAULT && shape->planner->can->identity_catalog) ||
         !table_has(shape->target, MAY_SELECT);
}

/* A view may rename its columns, so each counts as watched. A trigger on a generated column watches
 * those that it is made of too. A routine's table may gain children, and need not exist yet. */
static code_t is_watched(const shape_t *shape) {
  const writer_t *w = shape->w;
  code_t family = shape->planner->catalog->is_for_routine
                      ? sql(w, "= @c.oid OR @c.relhassubclass AND @g.tgrelid IN"
                               " (SELECT @i.inhrelid FROM ~pg_inherits @i)")
                      : table_family(w, shape->target);
  code_t is_part =
      sql(w, " OR @b.attgenerated <> '' AND EXISTS (SELECT 1 FROM ~pg_attrdef @d\n"
             "  WHERE @d.adrelid = @b.attrelid AND @d.adnum = @b.attnum AND"
             " ~strpos(~pg_get_expr(@d.adbin, @d.adrelid), ~quote_ident(@a.attname)) > 0)");
  code_t names_it = sql(w,
                        "@b.attnum = ANY (@g.tgattr) AND (@b.attname = @a.attname%C)\n"
                        "AND (@g.tgrelid %C)",
                        w->can->generated_columns ? is_part : nullptr, family);
  code_t triggers = sql(w, "~pg_trigger @g JOIN ~pg_attribute @b ON @b.attrelid = @g.tgrelid");
  return sql(w, "@c.relkind = 'v' OR %C", sql_exists(w, triggers, names_it));
}

/* A routine may be called with other rights than it was made with. */
static code_t question(const shape_t *shape) {
  const writer_t *w = shape->w;
  code_t letter =
      sql(w,
          "CASE WHEN NOT (%C) THEN 'u'\n"
          "  WHEN %C THEN CASE @c.relkind WHEN 'v' THEN 'd' ELSE 'g' END WHEN %C THEN 'd'\n"
          "  WHEN %C THEN 'r' END",
          is_watched(shape), sql(w, w->can->generated_columns ? "@a.attgenerated <> ''" : "false"),
          sql(w, w->can->identity_catalog ? "@a.attidentity = 'a'" : "false"),
          sql(w, shape->planner->catalog->is_for_routine
                     ? "false"
                     : "@a.attrelid = @c.oid AND NOT ~has_column_privilege(@c.oid, @a.attnum, "
                       "'SELECT')"));
  code_t target = traits_row(w, nullptr, sql(w, "~pg_class @c"),
                             sql(w, "@c.oid = ~to_regclass(%L)", shape->merge->target.sql_name));
  return SELECT(w, .items = sql(w, "COALESCE(%C || @a.attname::~text, '') COLLATE \"C\"", letter),
                .from = sql(w, "%C, ~pg_attribute @a", target),
                .where = sql(w, "@a.attrelid = ANY (@c.@reached) AND @a.attnum > 0"),
                .order_by = sql(w, "1"));
}

/* The first assignment to each column that only other clauses set. */
static assignments_t left_to_others(const shape_t *shape, const clause_t *clause) {
  assignments_t left = {};
  map_t named = {};
  VECTOR_EACH (assignment, clause->assignments)
    map_add(&named, shape->w->pool, assignment->column, nullptr);
  VECTOR_EACH (other, shape->merge->clauses)
    VECTOR_EACH (assignment, other->assignments)
      if (other->action == ACTION_UPDATE &&
          map_add(&named, shape->w->pool, assignment->column, nullptr))
        VECTOR_PUSH(shape->w->pool, left, *assignment);
  return left;
}

void column_triggers_read(shape_t *shape) {
  const writer_t *w = shape->w;
  catalog_t *catalog = shape->planner->catalog;
  bool is_needed = false;
  VECTOR_EACH (clause, shape->merge->clauses)
    VECTOR_EACH (assignment, clause->assignments)
      is_needed |= clause->action == ACTION_UPDATE && merge_count(shape->merge, ALL_UPDATES) > 1 &&
                   is_in_doubt(shape, assignment);
  if (!is_needed || !table_has(shape->target, HAS_COLUMN_TRIGGERS))
    return;
  fact_t fact = {"column triggers", shape->merge->target.sql_name, FACTS_REMEMBERED};
  cells_t rows;
  if (!catalog_recall(catalog, fact, &rows))
    catalog_ask(catalog, fact, ASK_ROWS, question(shape), true);
  codes_t known = {};
  VECTOR_EACH (row, rows) {
    sql_add(w, &known, sql(w, "%L", *row));
    if (row->len > 0)
      map_put(&shape->column_triggers, w->pool, (span_t){row->base + 1, row->len - 1}, row);
  }
  sql_add(w, &catalog->changes,
          sql(w, "ARRAY%Q <> ARRAY[%C]::~text[]", question(shape), sql_list(w, known)));
}

/* A value that leaves the column as it is. Empty if no trigger calls for one. */
static code_t same_value(const shape_t *shape, const assignment_t *assignment) {
  code_t itself = sql(shape->w, "%t.%I", assignment->column);
  if (!is_in_doubt(shape, assignment))
    return itself;
  const span_t *row = map_get(&shape->column_triggers, assignment->column);
  char letter = row ? row->base[0] : '\0';
  if (!table_has(shape->target, HAS_COLUMN_TRIGGERS) || letter == UNWATCHED)
    return nullptr;
  if (letter == UNREADABLE || (letter == DEFAULT_ONLY && assignment->kind == VALUE_DEFAULT))
    planner_refuse(shape->planner,
                   letter == UNREADABLE
                       ? "Grant SELECT on the column, or set it in every UPDATE clause."
                       : "Set it in every UPDATE clause, or in none.",
                   "MERGE cannot fire the triggers on UPDATE OF \"%.*s\" for a clause that does "
                   "not set it",
                   SPAN_ARGS(assignment->column));
  return letter == GENERATED ? sql(shape->w, "DEFAULT") : itself;
}

code_t column_triggers_items(const shape_t *shape, const clause_t *clause) {
  const writer_t *w = shape->w;
  codes_t items = {};
  assignments_t left = left_to_others(shape, clause);
  VECTOR_EACH (assignment, left) {
    code_t value = same_value(shape, assignment);
    if (value)
      sql_add(w, &items,
              sql_in_place_of(w, assignment->place, sql(w, "%I = %C", assignment->column, value)));
  }
  return sql_list(w, items);
}
