/* The columns of a source inside a routine. It cannot be described there: its text may hold
 * variables, and its tables need not exist. So they are read from the catalog, or inferred. */
#include "parser/words.h"
#include "rewrite/bind/source.h"
#include "rewrite/catalog/column.h"
#include "rewrite/catalog/read_table.h"
#include "rewrite/plans/source.h"

/* A chain of WITH queries can double the work with each link. */
enum { MOST_ITEMS = 500 };

typedef struct {
  const table_t *table;
  const columns_t *columns;
} listed_table_t;

typedef struct {
  const planner_t *planner;
  size_t with_count; /* how many entries of WITH the query in hand can see */
  size_t item_count;
  bool takes_functions, has_function;
  VECTOR(listed_table_t) tables;
  bool lacks_table;
  bool is_beyond_reach; /* even with every table there */
} lister_t;

static void add_columns_of(lister_t *lister, const node_t *item, cells_t *names);
static void add_query_columns(lister_t *lister, const node_t *query, cells_t *names);

static void add_all(const lister_t *lister, cells_t *names, cells_t more) {
  VECTOR_EACH (name, more)
    VECTOR_PUSH(lister->planner->pool, *names, *name);
}

/* Returns false if the name is not that of an entry. SEARCH and CYCLE would add columns. */
static bool add_entry_columns(lister_t *lister, const node_t *item, cells_t *names) {
  const planner_t *planner = lister->planner;
  size_t visible = lister->with_count;
  size_t count = planner->statement->outline->is_recursive ? planner->merge->with_count : visible;
  for (size_t i = 0; item->names.count == 1 && i < count; i++) {
    const with_query_t *entry = planner->merge->with[i].syntax;
    if (!span_equal(entry->name, node_name(item)))
      continue;
    lister->is_beyond_reach |=
        i >= visible || !entry->body.tree || entry->all.to > entry->body.range.to + 1;
    size_t first = names->count;
    lister->with_count = i;
    if (!lister->is_beyond_reach)
      add_query_columns(lister, entry->body.tree, names);
    lister->with_count = visible;
    rename_columns(*names, first, entry->columns);
    return true;
  }
  return false;
}

static void add_table_columns(lister_t *lister, const node_t *item, cells_t *names) {
  const planner_t *planner = lister->planner;
  if (add_entry_columns(lister, item, names))
    return;
  const table_t *table =
      catalog_table(planner->catalog, table_name_at(planner->w, item->range), FACTS_CURRENT);
  lister->lacks_table |= table && table->kind == TABLE_MISSING;
  const columns_t *columns = table && !lister->lacks_table
                                 ? catalog_columns(planner->catalog, table, FACTS_CURRENT, false)
                                 : nullptr;
  if (columns)
    VECTOR_PUSH(planner->pool, lister->tables, (listed_table_t){table, columns});
  for (size_t i = 0; columns && i < columns->list.count; i++)
    VECTOR_PUSH(planner->pool, *names, columns->list.items[i].name);
}

/* The alias of a USING list stands for only the columns in it. */
static void add_relation_columns(lister_t *lister, const node_t *item, cells_t *names) {
  if (item->kind != NODE_JOIN || item->alias.text.len > 0) {
    add_columns_of(lister, item, names);
    return;
  }
  VECTOR_EACH (name, item->using_columns)
    VECTOR_PUSH(lister->planner->pool, *names, name->text);
}

/* `star` is * or x.* in the query's select list. */
static void add_star_columns(lister_t *lister, const node_t *query, const node_t *star,
                             cells_t *names) {
  nodes_t items = {};
  VECTOR_EACH (child, query->children) {
    if (node_is_from_item(*child) && star->names.count == 0)
      VECTOR_PUSH(lister->planner->pool, items, *child);
    else if (node_is_from_item(*child))
      node_list_visible(*child, lister->planner->pool, &items);
  }
  bool is_found = false;
  VECTOR_EACH (item, items) {
    if (star->names.count > 0 && !span_equal(node_visible_name(*item).text, node_name(star)))
      continue;
    is_found = true;
    (star->names.count > 0 ? add_relation_columns : add_columns_of)(lister, *item, names);
  }
  lister->is_beyond_reach |= !is_found;
}

/* A name that the text does not tell is left empty, since an alias may yet give one. */
static void add_query_columns(lister_t *lister, const node_t *query, cells_t *names) {
  cells_t listed = {};
  if (node_is_query(query) && list_outputs(&lister->planner->merge->scope, query, &listed)) {
    add_all(lister, names, listed);
    return;
  }
  lister->is_beyond_reach |= (query->kind != NODE_SELECT && query->kind != NODE_SET_OPERATION) ||
                             node_find_child(query, NODE_WITH_ENTRY) ||
                             node_find_child(query, NODE_OPAQUE);
  VECTOR_EACH (child, query->children) {
    if (query->kind == NODE_SET_OPERATION && node_is_query(*child)) {
      add_query_columns(lister, *child, names);
      return;
    }
    const node_t *value = (*child)->kind == NODE_OUTPUT ? node_child(*child, 0) : nullptr;
    lister->is_beyond_reach |=
        value && (value->kind == NODE_OPAQUE || (value->has_star && value->kind != NODE_NAME));
    if (value && value->has_star)
      add_star_columns(lister, query, value, names);
    else if (value)
      VECTOR_PUSH(lister->planner->pool, *names, name_of_output(*child));
  }
}

static map_t set_of(const planner_t *planner, cells_t names) {
  map_t set = {};
  VECTOR_EACH (name, names)
    if (name->len > 0)
      map_add(&set, planner->pool, *name, nullptr);
  return set;
}

/* The columns that USING or NATURAL merges come first, and once. */
static void add_join_columns(lister_t *lister, const node_t *join, cells_t *names) {
  const planner_t *planner = lister->planner;
  cells_t sides[2] = {};
  cells_t merged = {};
  for (size_t i = 0; i < COUNT_OF(sides); i++)
    add_columns_of(lister, node_child(join, i), &sides[i]);
  VECTOR_EACH (name, join->using_columns)
    VECTOR_PUSH(planner->pool, merged, name->text);
  map_t right = set_of(planner, sides[1]);
  VECTOR_EACH (name, sides[0])
    if (join->is_natural && map_get(&right, *name))
      VECTOR_PUSH(planner->pool, merged, *name);
  add_all(lister, names, merged);
  map_t is_merged = set_of(planner, merged);
  for (size_t i = 0; i < COUNT_OF(sides); i++)
    VECTOR_EACH (name, sides[i]) {
      lister->is_beyond_reach |= name->len == 0 && (join->is_natural || merged.count > 0);
      if (!map_get(&is_merged, *name))
        VECTOR_PUSH(planner->pool, *names, *name);
    }
}

/* What a function gives depends on the types of its arguments, which are not known here. Its list
 * of aliases is taken to be whole, and the usual functions without one to give a single column. */
static void add_function_columns(lister_t *lister, const node_t *item, cells_t *names) {
  lister->has_function = true;
  VECTOR_EACH (alias, item->column_aliases)
    VECTOR_PUSH(lister->planner->pool, *names, alias->text);
  if (item->column_aliases.count > 0)
    return;
  VECTOR_PUSH(lister->planner->pool, *names, node_visible_name(item).text);
  lister->is_beyond_reach |=
      !WORD_IN(node_name(item), "generate_series", "generate_subscripts", "unnest",
               "string_to_table", "regexp_split_to_table", "json_object_keys", "jsonb_object_keys");
}

static void add_columns_of(lister_t *lister, const node_t *item, cells_t *names) {
  size_t first = names->count;
  lister->is_beyond_reach |= ++lister->item_count > MOST_ITEMS;
  if (lister->is_beyond_reach)
    return;
  if (item->kind == NODE_TABLE)
    add_table_columns(lister, item, names);
  else if (item->kind == NODE_DERIVED_TABLE)
    add_query_columns(lister, node_child(item, 0), names);
  else if (item->kind == NODE_FUNCTION_TABLE && lister->takes_functions)
    add_function_columns(lister, item, names);
  else if (item->kind == NODE_JOIN && item->children.count >= 2)
    add_join_columns(lister, item, names);
  else
    lister->is_beyond_reach = true;
  rename_columns(*names, first, item->column_aliases);
}

static bool is_unclear(const planner_t *planner, const reference_t *reference) {
  return reference->is_guess || reference->is_in_subquery ||
         scope_find(&planner->merge->scope, reference->column) != RELATION_UNKNOWN;
}

static bool has_unclear_name(const planner_t *planner) {
  VECTOR_EACH (part, planner->merge->parts)
    VECTOR_EACH (reference, part->expression->references)
      if (reference->kind == REFERENCE_BARE && is_unclear(planner, reference))
        return true;
  return false;
}

/* A bare name that its clause cannot find in the target is the source's, and the server checks that
 * it is not both's. One in a subquery is taken for that subquery's own; if it is the source's after
 * all, the server will not find it. */
static cells_t infer(const planner_t *planner) {
  map_t seen = {};
  cells_t names = {};
  VECTOR_EACH (part, planner->merge->parts)
    VECTOR_EACH (reference, part->expression->references) {
      bool is_targets =
          part->scope == NOT_MATCHED_BY_SOURCE || column_is_system(reference->column) ||
          (part->scope == MATCHED && columns_find(planner->columns, reference->column));
      if (reference->kind == REFERENCE_BARE && !is_unclear(planner, reference) && !is_targets &&
          map_add(&seen, planner->pool, reference->column, nullptr))
        VECTOR_PUSH(planner->pool, names, reference->column);
    }
  return names;
}

/* Such a name shows that a function has more columns than were listed. */
static bool names_unlisted_column(const planner_t *planner, cells_t names) {
  map_t listed = set_of(planner, names);
  VECTOR_EACH (part, planner->merge->parts)
    VECTOR_EACH (reference, part->expression->references)
      if (reference->kind == REFERENCE_COLUMN && relation_is_source(reference->relation) &&
          !reference->is_guess && !map_get(&listed, reference->column) &&
          merge_relation(planner->merge, reference->relation)->tree->kind == NODE_FUNCTION_TABLE)
        return true;
  return false;
}

static void list_source(lister_t *lister, source_columns_t *source) {
  const planner_t *planner = lister->planner;
  const scope_t *scope = &planner->merge->scope;
  add_columns_of(lister, planner->merge->source.expression->text.tree, &source->all);
  for (int i = 0; scope->source_count > 1 && i < (int)scope->source_count; i++)
    if (source_needs_relation(planner, i))
      add_relation_columns(lister, scope->sources[i].tree, &source->of_relation[i]);
  VECTOR_EACH (name, source->all)
    lister->is_beyond_reach |= name->len == 0;
}

/* The routine should outlast other new columns, so it tests only for those of its bare names. */
static void check_bare_names(const planner_t *planner, const listed_table_t *listed) {
  cells_t others = {};
  VECTOR_EACH (part, planner->merge->parts)
    VECTOR_EACH (reference, part->expression->references)
      if (reference->kind == REFERENCE_BARE && !columns_find(listed->columns, reference->column))
        VECTOR_PUSH(planner->pool, others, reference->column);
  planner_check_no_column(planner, listed->table, others);
}

bool source_find_if_it_may_fail(const planner_t *planner, source_columns_t *source) {
  size_t recorded = planner->catalog->tables.count;
  lister_t lister = {planner, .with_count = planner->merge->with_count};
  list_source(&lister, source);
  planner->catalog->tables.count = recorded;
  bool may_fail = planner->merge->source.has_failing_output;
  VECTOR_EACH (listed, lister.tables)
    may_fail |= listed->table->kind == TABLE_VIEW;
  if (!may_fail || planner_is_waiting(planner) || lister.lacks_table || lister.is_beyond_reach)
    return false;
  VECTOR_EACH (listed, lister.tables)
    check_bare_names(planner, listed);
  return true;
}

bool source_find_for_routine(const planner_t *planner, source_columns_t *source) {
  if (planner_is_waiting(planner))
    return false;
  bool can_infer =
      planner->columns && planner->request->settles_variables && !source_is_expanded(planner);
  lister_t lister = {planner, planner->merge->with_count,
                     .takes_functions = !can_infer && planner->can->full_plpgsql,
                     .is_beyond_reach = can_infer && !has_unclear_name(planner)};
  list_source(&lister, source);
  if (planner_is_waiting(planner))
    return false;
  source->may_have_more = lister.has_function;
  lister.is_beyond_reach |= lister.has_function && names_unlisted_column(planner, source->all);
  if (!lister.lacks_table && !lister.is_beyond_reach)
    return true;
  planner->catalog->needs_server = !can_infer && !lister.is_beyond_reach;
  if (!can_infer)
    planner_refuse(
        planner,
        "Write each column with its table, or list the source's columns: in a subquery, or after "
        "a function's alias.",
        "the columns of this MERGE's source cannot be known inside a routine");
  *source = (source_columns_t){.all = infer(planner)};
  return true;
}
