#include "rewrite/table.h"

#include "rewrite/column.h"
#include "rewrite/print.h"

/* The cells of the question about a table. */
enum {
  KIND,
  SCHEMA,
  NAME,
  VIEW_SQL,
  MAY_SELECT,
  MAY_INSERT,
  MAY_UPDATE,
  MAY_DELETE,
  /* Redshift's answer ends here. */
  MAY_LOCK_ROWS,
  HAD_RULES,
  HAS_RULES,
  HAS_CHILDREN,
  HAS_PARENT,
  HAS_OIDS,
  IS_OWNED,
  HAS_TRIGGERS,
  HAS_TRIGGERS_BEYOND_OWN_KEYS,
  MAY_SKIP_ROWS,
  HAS_COLUMN_TRIGGERS,
  HAS_STATEMENT_TRIGGERS,
  HAS_ROW_SECURITY,
  INSTEAD_INSERTS,
  INSTEAD_UPDATES,
  INSTEAD_DELETES,
  TABLE_CELLS
};

/* Bits of pg_trigger.tgtype. */
enum { ON_ROW = 1, BEFORE = 2, ON_INSERT = 4, ON_DELETE = 8, ON_UPDATE = 16, INSTEAD = 64 };

table_t table_named(planner_t *planner, range_t name) {
  const tokens_t *tokens = planner->tokens;
  table_t table = {.written = name, .name = token_name(tokens, planner->pool, name.to - 1)};
  if (name.to > name.from + 1)
    table.schema = token_name(tokens, planner->pool, name.to - 3);
  /* As a cast to regclass reads it: with no comments, no U&"", and folded if the server would. */
  sql_t text = {.pool = planner->pool};
  for (uint32_t at = name.from; at < name.to; at++) {
    if (span_contains(token_text(tokens, at), "\""))
      sql_put_name(&text, token_name(tokens, planner->pool, at));
    else
      sql_put(&text, token_text(tokens, at));
  }
  table.sql_name = sql_span(&text);
  return table;
}

void table_put_oid(planner_t *planner, const table_t *table) {
  span_t literal = format(planner, "%L", table->sql_name);
  if (range_is_empty(table->written)) {
    sql_put(planner->out, literal);
  } else {
    size_t start = token_offset(planner->tokens, table->written.from);
    sql_put_from(planner->out, literal, start, start);
  }
  put(planner, "::~regclass");
}

/* A view is written through to the tables that it is made of. */
static void put_is_self_or_base(planner_t *planner, const char *oid) {
  put(planner,
      "%s = ANY (c.oid || ARRAY(SELECT d.refobjid FROM ~pg_rewrite w JOIN ~pg_depend d"
      " ON d.classid = w.tableoid AND d.objid = w.oid AND d.refclassid = c.tableoid"
      " WHERE w.ev_class = c.oid AND c.relkind = 'v'))",
      oid);
}

static void put_trigger_test(planner_t *planner, int mask, int bits) {
  put(planner,
      "EXISTS (SELECT 1 FROM ~pg_trigger g WHERE g.tgrelid = c.oid"
      " AND g.tgtype & %d = %d)",
      mask, bits);
}

void table_put_statement_trigger_test(planner_t *planner) {
  put_trigger_test(planner, ON_ROW, 0);
}

/* Any table with a parent is taken to be a child of one that has children. */
static void put_family_trigger_test(planner_t *planner, span_t test) {
  put(planner, ",\nEXISTS (SELECT 1 FROM ~pg_trigger g WHERE %S AND ", test);
  put_is_self_or_base(planner, "g.tgrelid");
  put(planner,
      ") OR c.relhassubclass AND EXISTS (SELECT 1 FROM ~pg_trigger g"
      " JOIN ~pg_inherits i ON i.inhrelid = g.tgrelid WHERE %S)",
      test);
}

static void put_postgres_cells(planner_t *planner) {
  int version = planner->server.version;
  put(planner, version >= 80400 ? ",\n~has_any_column_privilege(c.oid, 'UPDATE')" : ",\nfalse");
  put(planner, ", c.relhasrules,\nEXISTS (SELECT 1 FROM ~pg_rewrite r"
               " WHERE r.ev_type <> '1' AND r.ev_enabled <> 'D' AND ");
  put_is_self_or_base(planner, "r.ev_class");
  put(planner,
      "),\nc.relhassubclass, EXISTS (SELECT 1 FROM ~pg_inherits i WHERE i.inhrelid = c.oid),\n"
      "EXISTS (SELECT 1 FROM ~pg_attribute o WHERE o.attrelid = c.oid AND o.attname = 'oid' AND "
      "o.attnum < 0),"
      " ~pg_has_role(c.relowner, 'USAGE'),\n");
  put_trigger_test(planner, 0, 0);
  put_family_trigger_test(planner,
                          SPAN("g.tgfoid::pg_catalog.regproc::text NOT LIKE '%RI_FKey_check%'"));
  put_family_trigger_test(planner,
                          format(planner, "g.tgtype & %d = %d", ON_ROW | BEFORE, ON_ROW | BEFORE));
  put_family_trigger_test(planner, SPAN("g.tgattr[0] > 0"));
  put(planner, ",\nEXISTS (SELECT 1 FROM ~pg_trigger g WHERE g.tgtype & %d = 0 AND ", ON_ROW);
  put_is_self_or_base(planner, "g.tgrelid");
  put(planner, "),\n");
  if (version >= 90500) {
    put(planner, "~row_security_active(c.oid) OR EXISTS (SELECT 1 FROM ~pg_class b"
                 " WHERE b.relrowsecurity AND b.oid <> c.oid AND ");
    put_is_self_or_base(planner, "b.oid");
  }
  put(planner, version >= 90500 ? ")" : "false");
  const int events[] = {ON_INSERT, ON_UPDATE, ON_DELETE};
  for (size_t i = 0; i < COUNT_OF(events); i++) {
    put(planner, ",\n");
    put_trigger_test(planner, INSTEAD | events[i], INSTEAD | events[i]);
  }
}

/* Redshift's external tables are not in pg_class, and casting such a name would fail the client's
 * transaction. They always have a schema, so those names are looked up as they stand. */
static bool may_be_external(const planner_t *planner, const table_t *table) {
  return planner_is_on_redshift(planner) && table->schema.len > 0 && !table_is_temporary(table);
}

/* Returns whether the test cannot fail. */
static bool put_lookup(planner_t *planner, const table_t *table) {
  bool has_database = table->written.to - table->written.from == 5;
  if (may_be_external(planner, table)) {
    put(planner, "n.nspname = %L AND c.relname = %L", table->schema, table->name);
    if (has_database)
      put(planner, " AND current_database() = %L",
          token_name(planner->tokens, planner->pool, table->written.from));
    return true;
  }
  if (planner->server.version >= 90400) {
    put(planner, "c.oid = ~to_regclass(%L)", table->sql_name);
    return true;
  }
  put(planner, "c.oid = ");
  table_put_oid(planner, table);
  return false;
}

void table_put_from(planner_t *planner, const table_t *table, const char *joins,
                    question_t *question) {
  put(planner, "\nFROM pg_catalog.pg_class c"
               " JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace");
  put(planner, joins);
  put(planner, "\nWHERE ");
  question->is_harmless = put_lookup(planner, table) && question->is_lasting;
}

static table_kind_t kind_of(span_t relkind) {
  if (span_is(relkind, "r") || span_is(relkind, "p"))
    return TABLE_PLAIN;
  if (span_is(relkind, "v"))
    return TABLE_VIEW;
  return span_is(relkind, "f") ? TABLE_EXTERNAL : TABLE_OTHER;
}

static void take_cells(table_t *table, cells_t cells) {
  bool *const flags[TABLE_CELLS] = {
      [MAY_SELECT] = &table->may_select,
      [MAY_INSERT] = &table->may_insert,
      [MAY_UPDATE] = &table->may_update,
      [MAY_DELETE] = &table->may_delete,
      [MAY_LOCK_ROWS] = &table->may_lock_rows,
      [HAD_RULES] = &table->had_rules,
      [HAS_RULES] = &table->has_rules,
      [HAS_CHILDREN] = &table->has_children,
      [HAS_PARENT] = &table->has_parent,
      [HAS_OIDS] = &table->has_oids,
      [IS_OWNED] = &table->is_owned,
      [HAS_TRIGGERS] = &table->has_triggers,
      [HAS_TRIGGERS_BEYOND_OWN_KEYS] = &table->has_triggers_beyond_own_keys,
      [MAY_SKIP_ROWS] = &table->may_skip_rows,
      [HAS_COLUMN_TRIGGERS] = &table->has_column_triggers,
      [HAS_STATEMENT_TRIGGERS] = &table->has_statement_triggers,
      [HAS_ROW_SECURITY] = &table->has_row_security,
      [INSTEAD_INSERTS] = &table->instead_inserts,
      [INSTEAD_UPDATES] = &table->instead_updates,
      [INSTEAD_DELETES] = &table->instead_deletes,
  };
  table->kind = kind_of(cells.items[KIND]);
  table->schema = cells.items[SCHEMA];
  table->name = cells.items[NAME];
  table->view_sql = cells.items[VIEW_SQL];
  for (size_t i = MAY_SELECT; i < TABLE_CELLS && i < cells.count; i++)
    *flags[i] = span_is(cells.items[i], "t");
}

bool table_read(planner_t *planner, table_t *table, freshness_t freshness) {
  asking_t asking;
  cells_t cells;
  planner_begin_question(planner, &asking, ASK_ROWS, freshness);
  put(planner, "SELECT c.relkind, n.nspname, c.relname,"
               " CASE WHEN c.relkind = 'v' THEN ~pg_get_viewdef(c.oid, true) END,\n"
               "~has_table_privilege(c.oid, 'SELECT'), ~has_table_privilege(c.oid, 'INSERT'),\n"
               "~has_table_privilege(c.oid, 'UPDATE'), ~has_table_privilege(c.oid, 'DELETE')");
  if (!planner_is_on_redshift(planner))
    put_postgres_cells(planner);
  table_put_from(planner, table, "", &asking.question);
  if (!planner_end_question(planner, &asking, &cells))
    return false;

  table->kind = TABLE_MISSING;
  if (cells.count > MAY_DELETE) {
    take_cells(table, cells);
  } else if (may_be_external(planner, table)) {
    if (!column_read_external(planner, table, freshness))
      return false;
    table->kind = table->columns.count > 0 ? TABLE_EXTERNAL : TABLE_MISSING;
  }
  return true;
}
