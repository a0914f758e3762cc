/* MERGE evaluates a row's expressions after the statement's BEFORE triggers, and earlier rows',
 * have run; and it has all its writes between the BEFORE and the AFTER triggers. Here the stage is
 * filled first, and each write has its own triggers around it. Where that could show, it is
 * refused. */
#include "rewrite/catalog/function.h"
#include "rewrite/catalog/trait.h"
#include "rewrite/plans/warehouse/shape.h"

/* The bits of tgtype. */
enum { FOR_ROWS = 1, BEFORE = 2, ON_INSERT = 4, ON_DELETE = 8, ON_UPDATE = 16 };

/* Patterns for a function's text. */
#define WORD(words) "[[:<:]](" words ")[[:>:]]"
/* set_config, or a SET or RESET that starts a statement or a string. */
static const char CHANGES_SETTING[] =
    "set_config|(^|[;'']|" WORD("begin|then|else|loop") "|[*]/)[[:space:]]*(re)?set[[:space:]]";
/* A comment, or the message of a RAISE. */
static const char PROSE[] = "--[^[:cntrl:]]*|" WORD("raise") "[^;'']*''[^'']*''";
static const char BEFORE_TABLE[] =
    "(" WORD("from|join|using|update|into|only|table") "|" WORD("from") "[^;]*,)[[:space:](]*\"?";
/* A query that is put together, in a function that knows its trigger's table. */
static const char BUILDS_QUERY[] = WORD("execute") "[^;]*" WORD("from|join") "[[:space:]]+[%'']";
static const char OWN_TABLE[] = WORD("tg_table_name|tg_relname|tg_relid");

enum { TYPE, SETS, USES_TABLE, WIDTH };

static code_t says(const writer_t *w, code_t pattern) {
  return sql(w, "~texticregexeq(~regexp_replace(@p.prosrc, '%s', ' ', 'gi'),\n  %C)", PROSE,
             pattern);
}

static code_t as_pattern(const writer_t *w, const char *name) {
  return sql(w, "~regexp_replace(%C, '[^[:alnum:]]', '.', 'g')", sql(w, name));
}

/* Whether the function @p may read or write the table @r. */
static code_t uses_table(const writer_t *w) {
  code_t by_name = sql(w, "'%s(' || %C || '\"?[.]\"?)?'\n  || %C || '([^[:alnum:]_.]|$)'",
                       BEFORE_TABLE, as_pattern(w, "@n.nspname"), as_pattern(w, "@r.relname"));
  /* A foreign key to its own table would delete the rows that an UPDATE is about to move. */
  code_t cascades = sql(w, "@g.tgconstrrelid = @g.tgrelid AND @p.prosrc = 'RI_FKey_cascade_del'");
  return SQL_ANY(
      w, says(w, by_name), cascades,
      SQL_ALL(w, says(w, sql(w, "'%s'", BUILDS_QUERY)), says(w, sql(w, "'%s'", OWN_TABLE))));
}

/* A child table's row triggers count for its parent. Behind a view, and where the server cannot
 * list a family, those of any child do. */
static code_t is_of_child(const warehouse_t *wh) {
  const writer_t *w = wh->w;
  if (!table_has(wh->table, HAS_CHILDREN))
    return nullptr;
  return sql(w, "@g.tgtype & 1 = 1 AND @g.tgrelid %C",
             wh->can->writable_with && wh->table->kind == TABLE_PLAIN
                 ? table_family(w, wh->table)
                 : sql(w, "IN (SELECT inhrelid FROM ~pg_inherits)"));
}

/* A row that moves to another partition is deleted and inserted. */
static int events(const warehouse_t *wh) {
  int of_updates =
      ON_UPDATE |
      (table_has(wh->table, HAS_CHILDREN) || wh->merge->copies_rows ? ON_INSERT | ON_DELETE : 0);
  return (merge_count(wh->merge, ALL_INSERTS) > 0 ? ON_INSERT : 0) |
         (merge_count(wh->merge, ALL_DELETES) > 0 ? ON_DELETE : 0) |
         (merge_count(wh->merge, ALL_UPDATES) > 0 ? of_updates : 0);
}

static code_t question(const warehouse_t *wh) {
  const writer_t *w = wh->w;
  code_t table = traits_row(w, nullptr, sql(w, "~pg_class @c"),
                            sql(w, "@c.oid = %C", table_oid(w, wh->table)));
  return SELECT(
      w, .is_distinct = true,
      .items =
          SQL_LIST(w, sql(w, "@g.tgtype"), says(w, sql(w, "'%s'", CHANGES_SETTING)), uses_table(w)),
      .from = sql(w, "%C, ~pg_class @r, ~pg_namespace @n, ~pg_trigger @g, ~pg_proc @p", table),
      .where = SQL_ALL(
          w,
          sql(w, "@r.oid = ANY (@c.@reached) AND @n.oid = @r.relnamespace AND @p.oid = @g.tgfoid"),
          sql(w, "@g.tgenabled <> 'D' AND NOT @g.tginitdeferred AND @g.tgtype & %d > 0",
              wh->log ? ON_INSERT : events(wh)),
          sql(w, "(%C)", SQL_ANY(w, sql(w, "@g.tgrelid = ANY (@c.@reached)"), is_of_child(wh)))));
}

void triggers_read(warehouse_t *wh) {
  if (wh->can->full_catalog && (wh->merge->returning.count > 0 ||
                                table_seems_to_have(wh->table, HAS_TRIGGERS_BEYOND_OWN_KEYS)))
    catalog_query(wh->planner->catalog, ASK_ROWS, FACTS_CURRENT, question(wh), &wh->triggers);
}

static unsigned type_of(const span_t *trigger) {
  unsigned type = 0;
  for (size_t i = 0; i < trigger[TYPE].len; i++)
    type = type * 10 + (unsigned)(trigger[TYPE].base[i] - '0');
  return type;
}

bool triggers_may_alter_rows(const warehouse_t *wh) {
  for (size_t at = 0; at + WIDTH <= wh->triggers.count; at += WIDTH)
    if ((type_of(wh->triggers.items + at) & (BEFORE | FOR_ROWS)) == (BEFORE | FOR_ROWS))
      return true;
  return false;
}

/* A query keeps its snapshot, so only a function can tell what a trigger has done. */
static bool may_see_trigger(const warehouse_t *wh) {
  VECTOR_EACH (name, wh->merge->calls)
    if (SPAN_IN(*name, "current_setting", "currval", "lastval") ||
        catalog_is_users_own(wh->planner->catalog, *name))
      return true;
  VECTOR_EACH (slot, first_stage(wh)->slots)
    if ((*slot)->is_default && usage_of(wh, (*slot)->column)->default_reads)
      return true;
  return false;
}

/* A view, or even a cast to text, may read a setting; and a trigger may leave the change to another
 * function. So for a statement's trigger, which comes before every row, one sign is enough. */
static bool may_change_values(const warehouse_t *wh, const span_t *trigger) {
  bool sets = span_is(trigger[SETS], "t");
  return type_of(trigger) & FOR_ROWS ? sets && may_see_trigger(wh) : sets || may_see_trigger(wh);
}

/* Whether it would fire between two of the writes, which come in this order. */
static bool fires_midway(const warehouse_t *wh, unsigned type) {
  bool deletes = merge_count(wh->merge, ALL_DELETES) > 0;
  bool updates = merge_count(wh->merge, ALL_UPDATES) > 0;
  bool inserts = merge_count(wh->merge, ALL_INSERTS) > 0;
  if (!(type & BEFORE))
    return (type & ON_DELETE && deletes && (updates || inserts)) ||
           (type & ON_UPDATE && updates && inserts);
  return !(type & FOR_ROWS) && ((type & ON_UPDATE && updates && deletes) ||
                                (type & ON_INSERT && inserts && (deletes || updates)));
}

void triggers_check(const warehouse_t *wh) {
  for (size_t at = 0; at + WIDTH <= wh->triggers.count; at += WIDTH) {
    const span_t *trigger = wh->triggers.items + at;
    if (type_of(trigger) & BEFORE && may_change_values(wh, trigger))
      planner_refuse(wh->planner,
                     "On this server all values are computed before any trigger runs. Make the "
                     "setting before the MERGE, or keep the function's results in a temp table.",
                     "MERGE may read what a BEFORE trigger of \"%.*s\" changes",
                     SPAN_ARGS(wh->table->name));
    /* A log has a single write, and Greenplum's foreign keys never fire. */
    if (!wh->log && (wh->has_triggers || !wh->can->segments) && span_is(trigger[USES_TABLE], "t") &&
        fires_midway(wh, type_of(trigger)))
      planner_refuse(wh->planner,
                     "On this server each kind of action fires its triggers by itself. Give each "
                     "a MERGE of its own.",
                     "a trigger or a cascade of \"%.*s\" would find the MERGE half done",
                     SPAN_ARGS(wh->table->name));
  }
}
