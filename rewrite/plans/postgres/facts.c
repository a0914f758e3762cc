#include "rewrite/plans/postgres/facts.h"

#include "rewrite/bind/source.h"
#include "rewrite/catalog/comparison.h"
#include "rewrite/catalog/function.h"
#include "rewrite/catalog/read_table.h"
#include "rewrite/plans/postgres/column_triggers.h"
#include "rewrite/plans/postgres/late.h"
#include "rewrite/plans/postgres/old_release.h"
#include "rewrite/plans/postgres/one_round.h"
#include "rewrite/plans/postgres/source_tables.h"
#include "rewrite/plans/postgres/write.h"
#include "rewrite/plans/source.h"
#include "rewrite/plans/with.h"

/* Has the server analyse a statement, for the errors that it finds. */
static void have_checked(const planner_t *planner, code_t statement) {
  catalog_query(planner->catalog, ASK_COLUMNS, FACTS_CURRENT, statement, nullptr);
}

/* A view's actions are all done by INSTEAD OF triggers, or none is. */
static void check_view(const planner_t *planner) {
  static const trait_t triggers[] = {[ACTION_DELETE] = INSTEAD_DELETES,
                                     [ACTION_UPDATE] = INSTEAD_UPDATES,
                                     [ACTION_INSERT] = INSTEAD_INSERTS};
  const table_t *target = planner->target;
  bool is_seen[2] = {false, false};
  VECTOR_EACH (clause, planner->merge->clauses)
    if (clause->action != ACTION_NOTHING)
      is_seen[table_has(target, triggers[clause->action])] = true;
  if (!is_seen[false] || !is_seen[true])
    return;
  /* A view that is not updatable at all has an error of its own. */
  const char *write = !table_has(target, INSTEAD_DELETES)   ? "DELETE FROM %C"
                      : !table_has(target, INSTEAD_INSERTS) ? "INSERT INTO %C DEFAULT VALUES"
                                                            : "SELECT FROM %C";
  have_checked(planner, sql(planner->w, write, planner_target_table(planner)));
  if (!planner_is_waiting(planner))
    planner_refuse(
        planner,
        "MERGE is not supported for views with INSTEAD OF triggers for some actions but not all.",
        "cannot merge into view \"%.*s\"", SPAN_ARGS(target->name));
}

static bool changes_volatile_view(const planner_t *planner) {
  return planner->target->kind == TABLE_VIEW && merge_count(planner->merge, ALL_CHANGES) > 0 &&
         table_has(planner->target, IS_VOLATILE);
}

static void read_target(planner_t *planner) {
  bool is_shown = planner->request->purpose == PURPOSE_SHOW;
  table_kind_t kind = planner->target->kind;
  /* The rest of the statement may run before the facts are checked, and could not be run again. */
  planner->catalog->distrusts_memory |= planner->merge->entry != nullptr;
  /* For a missing table, an index and the like, the server has an error of its own. */
  bool is_unfit = kind == TABLE_OTHER || (kind == TABLE_MISSING && !is_shown);
  if (planner->request->answers && (planner->merge->entry || is_unfit)) {
    catalog_wait_for(planner->catalog, planner->merge->target);
    const table_t *current = catalog_table(planner->catalog, planner->merge->target, FACTS_CURRENT);
    if (planner_is_waiting(planner))
      return;
    planner->target = current;
  }
  if (planner->target->kind == TABLE_MISSING && is_shown)
    planner_fail_for_missing_target(planner);
  planner_check_target(planner);
  check_view(planner);
  if (changes_volatile_view(planner) && table_has(planner->target, FILTERS_BY_CHANCE))
    planner_refuse(planner,
                   "The view must be read more than once, and its WHERE could give other rows each "
                   "time. Merge into its table.",
                   "cannot merge into view \"%.*s\" on this server",
                   SPAN_ARGS(planner->target->name));
}

typedef struct {
  bool has_bare;
  cells_t relation_names; /* bare names that are also those of relations */
  bool assigns_untyped;   /* in an UPDATE: a parameter, or a row that may hold one */
  bool inserts_default, inserts_unnamed_default, inserts_row;
} survey_t;

static survey_t survey(shape_t *shape) {
  const merge_t *merge = shape->merge;
  survey_t found = {};
  VECTOR_EACH (part, merge->parts) {
    VECTOR_EACH (reference, part->expression->references) {
      bool is_bare = reference->kind == REFERENCE_BARE;
      int named = is_bare ? scope_find(&merge->scope, reference->column) : RELATION_UNKNOWN;
      found.has_bare |= is_bare;
      if (named != RELATION_UNKNOWN && (part->role == ROLE_RETURNED || relation_is_source(named)))
        VECTOR_PUSH(shape->w->pool, found.relation_names, reference->column);
      shape->returns_source |=
          part->role == ROLE_RETURNED && !relation_is_target(reference->relation);
    }
  }
  VECTOR_EACH (clause, merge->clauses)
    VECTOR_EACH (assignment, clause->assignments) {
      bool is_default = clause->action == ACTION_INSERT && assignment->kind == VALUE_DEFAULT;
      found.assigns_untyped |=
          clause->action == ACTION_UPDATE && assignment->value &&
          assignment->value->has_parameter &&
          (expression_is_untyped(assignment->value) || expression_is_row(assignment->value));
      found.inserts_default |= is_default;
      found.inserts_unnamed_default |= is_default && assignment->column.len == 0;
      found.inserts_row |= clause->action == ACTION_INSERT && expression_is_row(assignment->value);
    }
  return found;
}

static bool folds_values(const shape_t *shape) {
  return shape->folds &&
         (merge_count(shape->merge, ALL_UPDATES) > 1 || merge_count(shape->merge, ALL_INSERTS) > 1);
}

/* Whether the plan itself must pair values with columns, rather than leave that to the server. */
static bool needs_lowering(const shape_t *shape, survey_t found) {
  const planner_t *planner = shape->planner;
  return shape->merge->copies_rows || planner->skips_unchanged || folds_values(shape) ||
         found.inserts_unnamed_default || found.inserts_row ||
         (found.inserts_default && !table_has(shape->target, MAY_INSERT)) ||
         with_typing_needs_columns(planner) || lower_has_qualified_column(shape->merge);
}

/* A column would win over a relation of its name. A routine should outlast other new columns, so it
 * goes by the target's only if there is such a one, and else tests that there still is none. */
static void read_columns_for_routine(planner_t *planner, cells_t names) {
  table_t unrecorded = *planner->target;
  unrecorded.record = nullptr;
  const columns_t *columns =
      unrecorded.kind == TABLE_MISSING || !planner->request->answers
          ? nullptr
          : catalog_columns(planner->catalog, &unrecorded, FACTS_CURRENT, false);
  VECTOR_EACH (name, names)
    if (columns_find(columns, *name)) {
      planner->columns = catalog_columns(planner->catalog, planner->target, FACTS_CURRENT, false);
      return;
    }
  planner_check_no_column(planner, planner->target, names);
}

/* Returns whether the MERGE is to be lowered. A column that takes its default is left out of the
 * plan, so the server cannot say that there is no such column. */
static bool read_columns(shape_t *shape, survey_t found) {
  planner_t *planner = shape->planner;
  const table_t *target = shape->target;
  bool lowers = needs_lowering(shape, found);
  bool may_cast = planner->skips_unchanged || shape->folds || found.inserts_row;
  if (!lowers && planner->catalog->is_for_routine && found.relation_names.count > 0)
    read_columns_for_routine(planner, found.relation_names);
  if (!lowers && !target->is_assumed && !planner->catalog->is_for_routine &&
      (found.relation_names.count > 0 || found.inserts_default ||
       (found.has_bare && (shape->has_volatile_target || !table_has(target, MAY_SELECT))))) {
    planner->columns = catalog_columns(planner->catalog, target, FACTS_REMEMBERED, may_cast);
    lowers = planner->columns && found.inserts_default &&
             !lower_has_columns(shape->merge, planner->columns);
  }
  if (lowers && planner->skips_unchanged && !found.assigns_untyped && !found.inserts_row &&
      !with_needs_typing(planner)) {
    planner->columns = catalog_columns(planner->catalog, target, FACTS_REMEMBERED, may_cast);
  } else if (lowers) {
    /* A cast to a column's old type could give a parameter the wrong one. */
    catalog_wait_for(planner->catalog, target->named);
    planner->columns = catalog_columns(planner->catalog, target, FACTS_CURRENT, may_cast);
  }
  return lowers;
}

/* Without them the plan copies every column, to which the user may have no right. */
static void read_source_columns(shape_t *shape, survey_t found) {
  planner_t *planner = shape->planner;
  if (source_is_expanded(planner)) {
    source_read_columns(planner, FACTS_CURRENT);
  } else if (found.relation_names.count > 0 ||
             (source_has_unsettled_names(planner) &&
              ((planner->request->answers && !planner->catalog->is_for_routine) ||
               shape->merge->source.has_known_columns))) {
    source_read_columns(planner, FACTS_REMEMBERED);
  } else if (found.has_bare && planner->request->answers) {
    source_read_for_late_columns(planner);
  }
}

static code_t assignments_of_insert(const shape_t *shape, const clause_t *clause) {
  const writer_t *w = shape->w;
  codes_t items = {};
  VECTOR_EACH (assignment, clause->assignments)
    if (assignment->kind == VALUE_EXPRESSION && !expression_is_untyped(assignment->value))
      sql_add(w, &items,
              sql(w, "%I = (SELECT %C FROM %C)", assignment->column,
                  as_written(shape->planner, assignment->value),
                  source_as_written(shape->planner)));
    else
      sql_add(w, &items, sql(w, "%I = DEFAULT", assignment->column));
  return sql_list(w, items);
}

/* Folding casts each value explicitly, which accepts more than an assignment does. */
static void check_folded_types(const shape_t *shape) {
  const planner_t *planner = shape->planner;
  const writer_t *w = shape->w;
  VECTOR_EACH (clause, shape->merge->clauses) {
    if (clause->assignments.count == 0 || clause->copies_row)
      continue;
    update_t update = {with_for_question(planner), sql(w, "%T"),
                       .from = clause->match == MATCHED ? source_as_written(planner) : nullptr};
    if (clause->action == ACTION_INSERT)
      update.table = sql(w, "%C AS @target", planner_target_table(planner));
    update.set = clause->action == ACTION_INSERT ? assignments_of_insert(shape, clause)
                                                 : write_set_list(shape, clause, FIRST_ROUND);
    have_checked(planner, sql_update(w, update));
  }
}

/* Where a row can be located, it is judged only once anyway. */
static bool judges_by_volatile_view(const shape_t *shape) {
  const writer_t *w = shape->w;
  cells_t tables = {};
  VECTOR_EACH (part, shape->merge->parts)
    if (part_is_condition(part))
      list_tables(w->tokens, w->pool, part->expression->text.tree, &tables);
  return tables.count > 0 && shape_has(shape, ALL_CHANGES) && !shape_can_locate(shape) &&
         has_volatile_view(shape, tables);
}

void facts_gather(shape_t *shape, planner_t *planner) {
  read_target(planner);
  catalog_read_functions(planner->catalog, planner->merge->calls, FACTS_REMEMBERED);
  catalog_read_comparisons(planner->catalog, planner->target, FACTS_REMEMBERED);
  if (planner_is_waiting(planner))
    return;
  const merge_t *merge = planner->merge;
  *shape =
      (shape_t){planner, planner->w, merge, planner->target, .returns = merge->returning.count > 0};
  survey_t found = survey(shape);
  shape->has_volatile_target = changes_volatile_view(planner);
  shape->folds = !planner->can->triggers_once && table_has(shape->target, HAS_STATEMENT_TRIGGERS);
  old_release_survey(shape);
  /* RETURNING gives every row that is counted, so each must be written. */
  planner->skips_unchanged &= !shape->returns && shape->target->kind <= TABLE_PLAIN;

  bool lowers = read_columns(shape, found);
  read_source_columns(shape, found);
  column_triggers_read(shape);
  late_survey(shape);
  if (!planner->columns && !lowers && !shape->target->is_assumed &&
      !planner->catalog->is_for_routine && late_needs_target_columns(shape))
    planner->columns = catalog_columns(planner->catalog, shape->target, FACTS_REMEMBERED, false);
  shape->judges_by_volatile_view = judges_by_volatile_view(shape);
  shape->has_one_round = !shape_fits_one_row(shape) && one_round_may_do(shape);
  if (planner_is_waiting(planner) || !lowers)
    return;
  shape->merge = planner->merge =
      lower_assignments(&planner->plan->attempt, merge, planner->columns, planner->source);
  if (shape->folds)
    check_folded_types(shape);
}
