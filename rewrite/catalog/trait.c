#include "rewrite/catalog/trait.h"

#include "rewrite/catalog/comparison.h"
#include "rewrite/sql/idiom.h"

enum { FIRST_OF_TRIGGERS = HAS_TRIGGERS };

/* The values that a plan can be wrong to go by. The server itself checks a right that a plan uses,
 * and a plan for a table with children, policies or triggers is right without them too. */
typedef enum { NEVER_CHECKED, IF_NO = 1, IF_YES = 2, EITHER_WAY = IF_NO | IF_YES } checked_t;

/* The bits of tgtype are 1 FOR EACH ROW, 2 BEFORE, 4 INSERT, 8 DELETE, 16 UPDATE, 64 INSTEAD OF. */
#define IS_OWN "@g.tgrelid = @c.oid"

/* A test takes one code: how an oid ends a test that a write reaches it. That of a trait of
 * triggers is about one row of pg_trigger, @g. */
static const struct {
  const char *test;
  checked_t checked;
  bool counts_in_children;
} traits[TRAIT_COUNT] = {
    [MAY_SELECT] = {"~has_table_privilege(@c.oid, 'SELECT')", IF_NO, false},
    /* A plan leaves out a column that takes its default, so the server sees no use of it. */
    [MAY_INSERT] = {"~has_table_privilege(@c.oid, 'INSERT')", EITHER_WAY, false},
    [MAY_UPDATE] = {"~has_table_privilege(@c.oid, 'UPDATE')", IF_NO, false},
    [MAY_DELETE] = {"~has_table_privilege(@c.oid, 'DELETE')", IF_NO, false},
    [MAY_LOCK_ROWS] = {"~has_any_column_privilege(@c.oid, 'UPDATE')", IF_NO, false},
    [IS_OWNED] = {"~pg_has_role(@c.relowner, 'USAGE')", IF_YES, false},

    [IS_PARTITIONED] = {"@c.relkind = 'p'", IF_NO, false},
    [HAS_CHILDREN] = {"EXISTS (SELECT 1 FROM ~pg_class @b WHERE @b.relhassubclass AND @b.oid %C)",
                      IF_NO, false},
    [HAS_PARENT] = {"EXISTS (SELECT 1 FROM ~pg_inherits @i WHERE @i.inhrelid = @c.oid)", IF_NO,
                    false},
    [HAS_OIDS] = {"EXISTS (SELECT 1 FROM ~pg_attribute @a"
                  " WHERE @a.attrelid = @c.oid AND @a.attname = 'oid' AND @a.attnum < 0)",
                  IF_NO, false},
    [HAS_RULES] = {"EXISTS (SELECT 1 FROM ~pg_rewrite @r"
                   " WHERE @r.ev_type <> '1' AND @r.ev_enabled <> 'D' AND @r.ev_class %C)",
                   IF_NO, false},
    [MEETS_VOLATILE_COMPARISONS] = {"EXISTS (SELECT 1 FROM " VOLATILE_COMPARISONS ")",
                                    NEVER_CHECKED, false},
    [HAS_ROW_SECURITY] = {"(~row_security_active(@c.oid) OR EXISTS (SELECT 1 FROM ~pg_class @b"
                          " WHERE @b.relrowsecurity AND @b.oid <> @c.oid AND @b.oid %C))",
                          IF_NO, false},
    [FILTERS_ROWS] = {"(SELECT ~bool_or(~strpos(~pg_get_viewdef(@b.oid), 'WHERE') > 0)"
                      " FROM ~pg_class @b WHERE @b.relkind = 'v' AND @b.oid %C) IS TRUE",
                      IF_NO, false},
    [IS_VOLATILE] = {"(SELECT ~bool_or(" VIEW_IS_VOLATILE ")"
                     " FROM ~pg_rewrite @r WHERE @r.ev_class %C) IS TRUE",
                     IF_NO, false},
    /* The oids are those of nextval, random, clock_timestamp and gen_random_uuid. In WHERE, the
     * server would search every view that it has. */
    [FILTERS_BY_CHANCE] = {"(SELECT ~bool_or(~textregexeq(@r.ev_action::~text,"
                           " ':jointree .*:funcid (1574|1598|2649|3432) .*:targetList'))"
                           " FROM ~pg_rewrite @r WHERE @r.ev_class %C) IS TRUE",
                           IF_NO, false},
    [HAD_RULES] = {"@c.relhasrules", IF_NO, false},
    [HAD_TRIGGERS] = {"@c.relhastriggers", IF_NO, false},

    [HAS_TRIGGERS] = {IS_OWN, IF_NO, false},
    [HAS_TRIGGERS_BEYOND_OWN_KEYS] = {"~strpos(@g.tgfoid::~regproc::text, 'RI_FKey_check') = 0",
                                      IF_NO, true},
    [HAS_STATEMENT_TRIGGERS] = {"@g.tgtype & 1 = 0", IF_NO, false},
    [HAS_COLUMN_TRIGGERS] = {"@g.tgattr[0] > 0", IF_NO, true},
    [MAY_SKIP_ROWS] = {"@g.tgtype & 3 = 3 AND @g.tgtype & 24 > 0", IF_NO, true},
    [INSTEAD_INSERTS] = {IS_OWN " AND @g.tgtype & 68 = 68", EITHER_WAY, false},
    [INSTEAD_UPDATES] = {IS_OWN " AND @g.tgtype & 80 = 80", EITHER_WAY, false},
    [INSTEAD_DELETES] = {IS_OWN " AND @g.tgtype & 72 = 72", EITHER_WAY, false},
};

#define IS_REACHED "= ANY (@c.@reached)"
/* Any table with a parent is taken to be a child of one that has children. */
#define CHILD_TRIGGERS "~pg_trigger @g JOIN ~pg_inherits @i ON @i.inhrelid = @g.tgrelid"

static code_t read_by_view(const writer_t *w, const char *view) {
  return SELECT(w, .items = sql(w, "@d.refobjid"),
                .from = sql(w, "~pg_rewrite @w JOIN ~pg_depend @d"
                               " ON @d.classid = @w.tableoid AND @d.objid = @w.oid"),
                .where = sql(w,
                             "@w.ev_class = %C AND @w.ev_type = '1' AND @c.relkind = 'v'\n"
                             "  AND @d.refclassid = @c.tableoid",
                             sql(w, view)));
}

code_t traits_reached_relations(const writer_t *w) {
  if (!w->can->writable_with)
    return sql(w, "@c.oid || ARRAY%Q", read_by_view(w, "@c.oid"));
  code_t below = sql(w, "SELECT ~unnest(ARRAY%Q) FROM @below", read_by_view(w, "@below.@oid"));
  return sql(w, "ARRAY(WITH RECURSIVE @below (@oid) AS %Q TABLE @below)",
             sql_combine(w, "UNION", CODES(sql(w, "SELECT @c.oid"), below)));
}

code_t traits_row(const writer_t *w, code_t more, code_t from, code_t where) {
  code_t items =
      SQL_LIST(w, sql(w, "@c.oid, @c.relkind, @c.relowner, @c.relhasrules, @c.relhassubclass"),
               w->can->column_rights ? sql(w, "@c.relhastriggers") : nullptr, more,
               sql(w, "%C AS @reached", traits_reached_relations(w)));
  return sql(w, "%Q AS @c",
             SELECT(w, .items = items, .from = from, .where = where, .is_fenced = true));
}

static bool is_in_catalog(const capabilities_t *can, trait_t trait) {
  if (trait == MAY_LOCK_ROWS || trait == HAD_TRIGGERS)
    return can->column_rights;
  return can->row_security || trait < HAS_ROW_SECURITY || trait > FILTERS_BY_CHANCE;
}

static char letter_of(trait_t trait) {
  return (char)('a' + trait - FIRST_OF_TRIGGERS);
}

static code_t letters_of_trigger(const writer_t *w, bool is_of_child) {
  codes_t letters = {};
  for (trait_t trait = (trait_t)FIRST_OF_TRIGGERS; trait < TRAIT_COUNT; trait++)
    if (!is_of_child || traits[trait].counts_in_children)
      sql_add(w, &letters,
              sql(w, "CASE WHEN %C THEN '%s' ELSE '' END", sql(w, traits[trait].test),
                  pool_printf(w->pool, "%c", letter_of(trait))));
  return sql_joined(w, "||", letters);
}

/* Each trigger is described by a letter for each of its traits. A subquery for each trait would be
 * plainer, but the server takes longer to plan those than to run a small MERGE. */
static code_t letters_of_triggers(const writer_t *w) {
  code_t own = SELECT(w, .items = letters_of_trigger(w, false), .from = sql(w, "~pg_trigger @g"),
                      .where = sql(w, "@g.tgrelid " IS_REACHED));
  code_t children = SELECT(w, .items = letters_of_trigger(w, true), .from = sql(w, CHILD_TRIGGERS),
                           .where = sql(w, traits[HAS_CHILDREN].test, sql(w, IS_REACHED)));
  return sql(w, "~array_to_string(ARRAY%Q, '')", sql_combine(w, "UNION", CODES(own, children)));
}

code_t traits_items(const writer_t *w) {
  codes_t items = {};
  trait_t end = w->can->full_catalog ? (trait_t)FIRST_OF_TRIGGERS : MAY_LOCK_ROWS;
  for (trait_t trait = 0; trait < end; trait++)
    sql_add(
        w, &items,
        sql(w, is_in_catalog(w->can, trait) ? traits[trait].test : "false", sql(w, IS_REACHED)));
  sql_add(w, &items, w->can->full_catalog ? letters_of_triggers(w) : nullptr);
  return sql_list(w, items);
}

uint32_t traits_of_cells(cells_t cells, size_t first) {
  uint32_t found = 0;
  for (trait_t trait = 0; trait < TRAIT_COUNT; trait++) {
    bool is_letter = trait >= (trait_t)FIRST_OF_TRIGGERS;
    size_t at = first + (is_letter ? FIRST_OF_TRIGGERS : (size_t)trait);
    if (at < cells.count &&
        (is_letter ? span_contains(cells.items[at], (char[]){letter_of(trait), 0})
                   : span_is(cells.items[at], "t")))
      found |= 1U << trait;
  }
  return found;
}

static code_t is_reached(const writer_t *w, const table_t *table) {
  return sql(w, table->kind == TABLE_VIEW ? IS_REACHED : "= @c.oid");
}

static code_t has_trigger(const writer_t *w, const table_t *table, code_t test) {
  return sql_exists(w, sql(w, "~pg_trigger @g"),
                    sql(w, "@g.tgrelid %C AND (%C)", is_reached(w, table), test));
}

static code_t has_trait(const writer_t *w, const table_t *table, trait_t trait) {
  if (trait >= (trait_t)FIRST_OF_TRIGGERS)
    return has_trigger(w, table, sql(w, traits[trait].test));
  if (trait == HAS_RULES && !table_seems_to_have(table, HAD_RULES))
    trait = HAD_RULES;
  if (trait == HAS_ROW_SECURITY && table->kind != TABLE_VIEW)
    return sql(w, "~row_security_active(@c.oid)");
  if (trait == HAS_CHILDREN && table->kind != TABLE_VIEW)
    return sql(w, "@c.relhassubclass");
  return sql(w, traits[trait].test, is_reached(w, table));
}

/* It is no join, since the server plans that at each run of a MERGE into partitions. */
static code_t some_child_has_trigger(const writer_t *w, code_t test) {
  code_t is_child =
      sql(w, "(SELECT true FROM ~pg_inherits @i WHERE @i.inhrelid = @g.tgrelid LIMIT 1)");
  return sql_exists(w, sql(w, "~pg_trigger @g"), sql_only_if(w, test, is_child));
}

/* One test for all the traits of triggers that it lacked. Where a flag of pg_class was off, only
 * the flag is read. */
static code_t has_gained_no_trigger(const writer_t *w, const table_t *table, uint32_t lacked) {
  codes_t own = {};
  codes_t inherited = {};
  for (trait_t trait = (trait_t)FIRST_OF_TRIGGERS; trait < TRAIT_COUNT; trait++)
    if (lacked >> trait & 1) {
      sql_add(w, &own, sql(w, traits[trait].test));
      sql_add(w, &inherited,
              traits[trait].counts_in_children ? sql(w, traits[trait].test) : nullptr);
    }
  bool had_triggers =
      table->kind == TABLE_VIEW || table_seems_to_have(table, HAD_TRIGGERS) || table->is_assumed;
  code_t in_own =
      had_triggers ? has_trigger(w, table, sql_any(w, own)) : sql(w, "@c.relhastriggers");
  code_t in_children = table_seems_to_have(table, HAS_CHILDREN)
                           ? some_child_has_trigger(w, sql_any(w, inherited))
                           : has_trait(w, table, HAS_CHILDREN);
  bool reads_flag = !table_seems_to_have(table, HAS_CHILDREN) && lacked >> HAS_CHILDREN & 1;
  bool is_ruled_out = !had_triggers && lacked >> HAD_TRIGGERS & 1;
  return SQL_ALL(w, own.count > 0 && !is_ruled_out ? sql(w, "NOT %C", in_own) : nullptr,
                 inherited.count > 0 && !reads_flag ? sql(w, "NOT %C", in_children) : nullptr);
}

static bool needs_check(const writer_t *w, const table_t *table, trait_t trait) {
  bool is_of_views =
      trait >= INSTEAD_INSERTS || (trait >= FILTERS_ROWS && trait <= FILTERS_BY_CHANCE);
  return (traits[trait].checked & (table_seems_to_have(table, trait) ? IF_YES : IF_NO)) &&
         is_in_catalog(w->can, trait) && (!is_of_views || table->kind == TABLE_VIEW) &&
         (!table->is_assumed || trait > IS_OWNED);
}

code_t traits_still_hold(const writer_t *w, const table_t *table, uint32_t used) {
  codes_t tests = {};
  uint32_t lacked = 0;
  for (trait_t trait = 0; trait < TRAIT_COUNT; trait++) {
    if (!(used >> trait & 1) || !needs_check(w, table, trait))
      continue;
    bool was_true = table_seems_to_have(table, trait);
    lacked |= (uint32_t)!was_true << trait;
    if (was_true || trait < (trait_t)FIRST_OF_TRIGGERS)
      sql_add(w, &tests, sql(w, was_true ? "%C" : "NOT %C", has_trait(w, table, trait)));
  }
  sql_add(w, &tests, has_gained_no_trigger(w, table, lacked));
  return sql_all(w, tests);
}
