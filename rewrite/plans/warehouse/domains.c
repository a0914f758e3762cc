/* pg_typeof, and the choice among overloads, go by a column's domain. A CASE or a UNION keeps that
 * only if the NULL in its other arm has the domain too. No cast can make such a NULL, since the
 * domain may forbid it, but a query that finds no row does. */
#include "rewrite/plans/warehouse/shape.h"
#include "rewrite/plans/with.h"

bool domains_may_show(const warehouse_t *wh, const projected_t *item) {
  VECTOR_EACH (part, item->uses) {
    if (!part->expression || part->role == ROLE_ON)
      continue;
    const node_t *tree = part->expression->text.tree;
    /* A client is told only the base type of what is returned, but a routine gets the domain. */
    if ((tree->kind == NODE_OUTPUT ? node_child(tree, 0) : tree)->kind != NODE_NAME ||
        (part->role == ROLE_RETURNED && wh->planner->catalog->is_for_routine))
      return wh->can->domains;
  }
  /* One that is only carried for RETURNING goes to a column of the stage that has its domain. */
  return wh->can->domains && item->uses.count == 0;
}

code_t domains_null_of_target(const warehouse_t *wh, const projected_t *item) {
  const writer_t *w = wh->w;
  const column_t *column = columns_find(wh->columns, item->column);
  if (!column || !column->is_domain || !domains_may_show(wh, item))
    return nullptr;
  return sql(w, "%Q",
             SELECT(w, .items = sql(w, "%t.%I", column->name), .from = sql(w, "%T"),
                    .where = sql(w, "1 = 0")));
}

code_t domains_null_of_source(const warehouse_t *wh, code_t value, codes_t *nulls) {
  code_t name = sql(wh->w, "@null_%d", (int)nulls->count + 1);
  sql_add(wh->w, nulls, sql(wh->w, "%C AS %C", value, name));
  return name;
}

/* It has a WITH of its own, since the server evaluates all of an entry that is read twice. */
code_t domains_join_nulls(const warehouse_t *wh, code_t from, codes_t nulls, code_t source) {
  const writer_t *w = wh->w;
  if (nulls.count == 0)
    return from;
  code_t none = SELECT(w, with_for_question(wh->planner), .items = sql_list(w, nulls),
                       .from = source, .where = sql(w, "1 = 0"), .is_fenced = true);
  return sql(w, "%C\nLEFT JOIN %Q AS @nulls ON 1 = 0", from,
             sql_commented(w, "Has no rows. Gives a NULL of each column's own type.", none));
}

code_t domains_only_if(const writer_t *w, code_t test, code_t value, code_t null) {
  return null ? sql(w, "CASE WHEN %C THEN %C ELSE %C END", test, value, null)
              : sql_only_if(w, test, value);
}

void domains_read(const warehouse_t *wh) {
  const writer_t *w = wh->w;
  bool has_domain = false;
  cells_t cells = {};
  for (size_t i = 0; wh->columns && i < wh->columns->list.count; i++)
    has_domain |= wh->columns->list.items[i].is_domain;
  if (has_domain && wh->merge->returning.count > 0)
    catalog_query(wh->planner->catalog, ASK_ROWS, FACTS_CURRENT,
                  SELECT(w, .items = sql(w, "attname, ~format_type(atttypid, atttypmod)"),
                         .from = sql(w, "~pg_attribute"),
                         .where = sql(w, "attrelid = %C", table_oid(w, wh->table))),
                  &cells);
  for (size_t at = 0; at + 2 <= cells.count; at += 2) {
    const column_t *column = columns_find(wh->columns, cells.items[at]);
    if (column)
      usage_of(wh, column)->declared_type = cells.items[at + 1];
  }
}
