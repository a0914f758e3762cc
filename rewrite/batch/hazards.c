/* The ways in which a table lets executions with different keys meet, or shows their order. The
 * first execution has taken a lock that keeps the facts true. But a transaction with one snapshot
 * would read the catalog as it was before that, so it is never grouped. */
#include "parser/tree.h"
#include "rewrite/batch/study.h"
#include "rewrite/catalog/function.h"

/* The cells of a finding, whose kind is one of: */
enum { KIND, INDEX_ID, NAME, IS_PLAIN_INDEX, WIDTH };
#define OF_TABLE "table"       /* it is enough by itself */
#define OF_DATABASE "database" /* some function may read a table; reach.c tells if it matters */
#define OF_TRIGGER "trigger"   /* NAME is its function, or empty for a key within the table */
#define OF_EQUALS "equals"     /* NAME is a column on which a user's = may not be its type's own */
#define OF_INDEX "index"       /* NAME is a column, or empty for an expression */

static code_t finding(const writer_t *w, const char *kind, code_t rest, code_t from, code_t where) {
  return SELECT(w, .items = sql(w, "'%s'::~text, %C", kind, rest), .from = from, .where = where);
}

static code_t odd_tables(const study_t *study) {
  const writer_t *w = study->w;
  bool has_children = table_seems_to_have(study->planner->target, HAS_CHILDREN);
  return finding(
      w, OF_TABLE, sql(w, "0::~oid, ''::~text, false"), sql(w, "~pg_class @c"),
      sql(w, "@c.oid %C AND (%C)", table_family(w, study->planner->target),
          SQL_ANY(w, sql(w, "@c.relkind NOT IN ('r', 'p')"), sql(w, "NOT " READS_COMMITTED),
                  w->can->row_security ? sql(w, "@c.relrowsecurity") : nullptr,
                  has_children ? nullptr : sql(w, "@c.relhassubclass"))));
}

/* Those of the user's functions that may read a table. A column, a cast or a parameter may hold any
 * domain. */
static code_t odd_checks(const study_t *study) {
  const writer_t *w = study->w;
  code_t calls = function_is_called_by(w, sql(w, "@k"), sql(w, "@p.provolatile <> 'i'"));
  return finding(w, OF_DATABASE, sql(w, "0, '', false"), sql(w, "~pg_constraint @k"),
                 sql(w, "(@k.conrelid %C OR @k.contypid > 0) AND @k.contype = 'c' AND %C",
                     table_family(w, study->planner->target), calls));
}

/* The text need not name a cast or an operator that it runs, as with an assignment, IN or LIKE.
 * Those of extensions, in C, are judged only if it does. */
static code_t odd_unnamed_calls(const study_t *study) {
  const writer_t *w = study->w;
  code_t functions =
      UNION_ALL(w, sql(w, "SELECT castfunc FROM ~pg_cast WHERE oid >= " FIRST_USER_OID),
                sql(w, "SELECT oprcode::~oid FROM ~pg_operator WHERE oid >= " FIRST_USER_OID));
  return finding(
      w, OF_DATABASE, sql(w, "0, '', false"), sql(w, "~pg_proc @p"),
      sql(w, "@p.oid = ANY (ARRAY%Q) AND @p.provolatile <> 'i' AND NOT " IS_IN_C, functions));
}

/* Rows are ranked by the equality of the column's type, which is in its default operator class. */
static code_t odd_equalities(const study_t *study) {
  const writer_t *w = study->w;
  code_t is_own =
      sql_exists(w, sql(w, "~pg_amop @m JOIN ~pg_opclass @s ON @s.opcfamily = @m.amopfamily"),
                 sql(w, "@m.amopopr = @o.oid AND @s.opcdefault AND @s.opcintype >= " FIRST_USER_OID
                        " OFFSET 0"));
  code_t is_cast = sql_exists(w, sql(w, "~pg_cast"),
                              sql(w, "castsource = @a.atttypid AND castcontext = 'i' AND "
                                     "casttarget IN (@o.oprleft, @o.oprright)"));
  code_t is_loose = sql_exists(
      w, sql(w, "~pg_type @y"),
      sql(w, "@y.oid IN (@a.atttypid, @o.oprleft, @o.oprright) AND @y.typtype IN ('d', 'p')"));
  return finding(w, OF_EQUALS, sql(w, "0, @a.attname::~text, false"),
                 sql(w, "~pg_operator @o, ~pg_attribute @a"),
                 sql(w,
                     "@o.oid >= " FIRST_USER_OID
                     " AND @o.oprname = '=' AND @a.attrelid = %C AND @a.attnum > 0\n"
                     "AND NOT %C AND (@a.atttypid IN (@o.oprleft, @o.oprright) OR %C OR %C)",
                     table_oid(w, study->planner->target), is_own, is_cast, is_loose));
}

/* The foreign key of a partition may lead to its parent, and so back to itself. */
static code_t triggers(const study_t *study) {
  const writer_t *w = study->w;
  code_t has_parent = sql_exists(w, sql(w, "~pg_inherits @i"),
                                 sql(w, "@i.inhrelid = %C", table_oid(w, study->planner->target)));
  return finding(
      w, OF_TRIGGER,
      sql(w,
          "0, CASE WHEN @g.tgconstrrelid %C OR %C THEN ''"
          " ELSE @g.tgfoid::~regproc::~text END, false",
          table_family(w, study->planner->target), has_parent),
      sql(w, "~pg_trigger @g"),
      sql(w, "@g.tgrelid %C AND @g.tgenabled <> 'D'", table_family(w, study->planner->target)));
}

/* A column under another collation than its own counts as an expression. */
static code_t unique_indexes(const study_t *study) {
  const writer_t *w = study->w;
  code_t name = sql(w, "SELECT @a.attname::~text FROM ~pg_attribute @a WHERE @a.attrelid ="
                       " @x.indrelid AND @a.attnum = @x.indkey[@at]"
                       " AND @a.attcollation = @x.indcollation[@at] AND @x.indisunique");
  code_t places = sql(w,
                      "SELECT @x.*, ~generate_subscripts(@x.indclass, 1) AS @at FROM ~pg_index @x"
                      " WHERE @x.indrelid %C AND (@x.indisunique OR @x.indisexclusion)",
                      table_family(w, study->planner->target));
  return finding(
      w, OF_INDEX,
      sql(w, "@x.indexrelid, %Q, @x.indpred IS NULL AND @x.indisvalid AND @x.indimmediate", name),
      sql(w, "%Q AS @x", places), nullptr);
}

static bool read_findings(const study_t *study, cells_t *cells) {
  const writer_t *w = study->w;
  code_t all = UNION_ALL(w, odd_tables(study), odd_checks(study), odd_unnamed_calls(study),
                         odd_equalities(study), triggers(study), unique_indexes(study));
  return catalog_query(study->planner->catalog, ASK_ROWS, FACTS_CURRENT,
                       sql(w, "%C\nORDER BY 2", all), cells);
}

/* Of the built-in functions that are stable, only these can see a table or the statement. */
#define IS_UNSTEADY                                                                                \
  "(@p.provolatile = 'v' OR @p.proretset OR @p.provolatile = 's' AND (@p.pronamespace <> 11"       \
  " OR ~strpos(@p.proname::~text, 'xml') > 0 OR ~strpos(@p.proname::~text, 'pg_') = 1))"

/* Returns false if the answer has yet to come. Which function a name means is for the server to
 * say, so the worst of them counts. */
static bool check_calls(const study_t *study, cells_t calls) {
  const writer_t *w = study->w;
  codes_t list = {};
  bool casts = false;
  VECTOR_EACH (name, calls) {
    sql_add(w, &list, sql(w, "%L", *name));
    casts |= span_is(*name, ANY_CAST);
    if (span_is(*name, "current_setting") && w->can->plans == PLANS_ONE_STATEMENT)
      study_decline(study, "a group changes settings");
  }
  if (list.count == 0 || !w->can->full_catalog)
    return true;
  code_t names = sql_list(w, list);
  code_t query = UNION_ALL(
      w,
      SELECT(w, .items = sql(w, "@p.proname"), .from = sql(w, "~pg_proc @p"),
             .where = sql(w, "@p.proname IN (%C) AND " IS_UNSTEADY, names)),
      SELECT(w, .items = sql(w, "@o.oprname"),
             .from = sql(w, "~pg_operator @o JOIN ~pg_proc @p ON @p.oid = @o.oprcode"),
             .where = sql(w,
                          "@o.oprname IN (%C) AND " IS_UNSTEADY " AND (@o.oid < " FIRST_USER_OID
                          " OR " IS_IN_C " OR @p.proretset)",
                          names)),
      casts ? SELECT(w, .items = sql(w, "@p.proname"),
                     .from = sql(w, "~pg_cast @o JOIN ~pg_proc @p ON @p.oid = @o.castfunc"),
                     .where = sql(w, "@o.castfunc >= " FIRST_USER_OID
                                     " AND @p.provolatile = 'v' AND " IS_IN_C))
            : nullptr);
  cells_t found;
  if (!catalog_query(study->planner->catalog, ASK_ROWS, FACTS_CURRENT, query, &found))
    return false;
  if (found.count > 0)
    study_decline(study, "%.*s may give another value in a group", SPAN_ARGS(found.items[0]));
  return true;
}

bool hazards_ask(const study_t *study) {
  bool has_findings = !study->w->can->full_catalog || read_findings(study, nullptr);
  return check_calls(study, study->merge->calls) && has_findings;
}

static void add_calls_of_default(const study_t *study, const column_t *column, cells_t *calls) {
  const writer_t *w = study->w;
  if (column->is_identity)
    study_decline(study, "an identity shows the order of the rows");
  if (column->default_sql.len == 0 || span_is(column->default_sql, "now()"))
    return;
  attempt_t *attempt = &study->planner->plan->attempt;
  tokens_t tokens = {column->default_sql, .rules = w->tokens->rules};
  tokens_scan(&tokens, attempt, 0, tokens.text.len);
  phrase_t text = {.range = {0, (uint32_t)tokens.list.count}};
  text.tree = tree_parse(&tokens, attempt, text.range, TREE_EXPRESSION, &(uint32_t){});
  const expression_t *value =
      bind_expression(&(scope_t){&tokens, .pool = w->pool}, text, PLACE_VALUE);
  if (value->reads_clock || (value->has_unfamiliar_call && !w->can->full_catalog))
    study_decline(study, "a default may give another value in a group");
  VECTOR_EACH (name, value->calls)
    VECTOR_PUSH(w->pool, *calls, *name);
}

/* What the clauses do to each column, by its index. */
typedef struct {
  bool *is_changed, *takes_default;
} writes_t;

static void note_writes(const study_t *study, const clause_t *clause, const writes_t *writes) {
  const columns_t *columns = study->planner->columns;
  bool *is_given = POOL_NEW(study->w->pool, bool, columns->list.count);
  VECTOR_EACH (assignment, clause->assignments) {
    size_t index = columns_find(columns, assignment->column)->index;
    is_given[index] = true;
    writes->takes_default[index] |= assignment->kind == VALUE_DEFAULT;
    writes->is_changed[index] |=
        clause->action == ACTION_UPDATE && !assignment_keeps_value(assignment);
  }
  bool overrides = overrides_user_value(study->w->tokens, clause->overriding);
  VECTOR_EACH (column, columns->list) {
    writes->is_changed[column->index] |= clause->action == ACTION_UPDATE && column->is_generated;
    writes->takes_default[column->index] |=
        clause->action == ACTION_INSERT &&
        (!is_given[column->index] || (overrides && column->is_identity));
  }
}

/* A foreign key that only checks does so against another table, which no execution changes. */
static bool trigger_is_harmless(const study_t *study, const writes_t *writes, span_t function) {
  if (!span_starts_with(function, "\"RI_FKey_"))
    return false;
  if (span_contains(function, "_check_") || span_contains(function, "_noaction_") ||
      span_contains(function, "_restrict_"))
    return true;
  if (span_contains(function, "_del\""))
    return merge_count(study->merge, ALL_DELETES) == 0;
  VECTOR_EACH (column, study->planner->columns->list)
    if (column->is_in_unique_index && writes->is_changed[column->index])
      return false;
  return true;
}

/* Whether one execution could give up a value of the index that another takes. If none is ever
 * given up, a duplicate is one in any order. */
static bool index_frees_values(const study_t *study, const writes_t *writes, cells_t index) {
  bool updates = merge_count(study->merge, ALL_UPDATES) > 0;
  for (size_t at = 0; at < index.count; at += WIDTH) {
    const column_t *column = columns_find(study->planner->columns, index.items[at + NAME]);
    if (column && span_is(index.items[at + IS_PLAIN_INDEX], "t") ? writes->is_changed[column->index]
                                                                 : updates)
      return true;
  }
  return merge_count(study->merge, ALL_DELETES) > 0;
}

/* Rows that meet in the index then have the same key, and keep their order. */
static void narrow_key_to(study_t *study, cells_t index) {
  size_t kept = 0;
  VECTOR_EACH (part, study->key) {
    size_t at = 0;
    while (at < index.count && !span_equal(index.items[at + NAME], part->column->name))
      at += WIDTH;
    if (at < index.count)
      study->key.items[kept++] = *part;
  }
  study->key.count = kept;
}

/* NULLs are not unique. */
static bool key_covers(const study_t *study, cells_t index) {
  for (size_t at = 0; at < index.count; at += WIDTH) {
    bool is_in_key = false;
    VECTOR_EACH (part, study->key)
      is_in_key |= !part->is_null_safe && span_equal(index.items[at + NAME], part->column->name);
    if (!is_in_key || !span_is(index.items[at + IS_PLAIN_INDEX], "t"))
      return false;
  }
  return true;
}

static void check_reach(const study_t *study) {
  cells_t found = {};
  catalog_query(study->planner->catalog, ASK_ROWS, FACTS_CURRENT, reach_unsteady_functions(study),
                &found);
  if (found.count > 0)
    study_decline(study, "%.*s may read the table", SPAN_ARGS(found.items[0]));
}

static void check_findings(study_t *study, const writes_t *writes, cells_t cells) {
  for (size_t at = 0, end; at + WIDTH <= cells.count; at = end) {
    span_t *row = cells.items + at;
    end = at + WIDTH;
    if (span_is(row[KIND], OF_TABLE))
      study_decline(study, "the table has a policy or a foreign part, or the snapshot is old");
    study->rests_on_reach |= span_is(row[KIND], OF_DATABASE);
    if (span_is(row[KIND], OF_TRIGGER) && !trigger_is_harmless(study, writes, row[NAME]))
      study_decline(study, "a trigger or a foreign key may show the order of the rows");
    VECTOR_EACH (part, study->key)
      if (span_is(row[KIND], OF_EQUALS) && span_equal(row[NAME], part->column->name))
        study_decline(study, "= may find keys equal that their type does not");
    if (!span_is(row[KIND], OF_INDEX))
      continue;
    while (end < cells.count && span_equal(cells.items[end + INDEX_ID], row[INDEX_ID]))
      end += WIDTH;
    cells_t index = {.items = row, .count = end - at};
    study->key_is_unique |= key_covers(study, index);
    if (index_frees_values(study, writes, index))
      narrow_key_to(study, index);
  }
  if (study->rests_on_reach)
    check_reach(study);
}

void hazards_check(study_t *study) {
  pool_t *pool = study->w->pool;
  const columns_t *columns = study->planner->columns;
  writes_t writes = {POOL_NEW(pool, bool, columns->list.count),
                     POOL_NEW(pool, bool, columns->list.count)};
  VECTOR_EACH (clause, study->merge->clauses)
    note_writes(study, clause, &writes);
  cells_t cells = {};
  if (study->w->can->full_catalog)
    read_findings(study, &cells);
  check_findings(study, &writes, cells);

  cells_t calls = {};
  VECTOR_EACH (column, columns->list)
    if (writes.takes_default[column->index])
      add_calls_of_default(study, column, &calls);
  check_calls(study, calls);
}
