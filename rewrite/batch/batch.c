#include "rewrite/batch/study.h"
#include "rewrite/catalog/read_table.h"
#include "rewrite/upsert/upsert.h"

enum { TYPE_OID_BYTES = 4 };

span_t batch_step(const plan_t *plan, batch_step_t step) {
  size_t place = plan->batch->steps[step];
  return place > 0 ? sql_span(&plan->steps.items[place - 1].sql) : SPAN("");
}

static void add_step(const study_t *study, batch_plan_t *batch, batch_step_t step, code_t code) {
  planner_add_step(study->planner, code, (step_t){.reply = REPLY_HIDDEN, .takes_parameters = true});
  batch->steps[step] = study->planner->drafts->count;
}

/* An upsert that ran alone has shown that there is no mask. */
static bool needs_census(const study_t *study) {
  const planner_t *planner = study->planner;
  cells_t names = {};
  VECTOR_EACH (part, study->key)
    VECTOR_PUSH(planner->pool, names, part->column->name);
  if (planner->plan->is_upsert ||
      merge_count(study->merge, ALL_WRITES) == merge_count(study->merge, ALL_DELETES) ||
      !policies_may_hide(planner, planner->target, (key_names_t){&names, 1, 1}))
    return false;
  if (catalog_policy_hides_rows(planner->catalog, planner->target->named))
    study_decline(study, "a policy hides rows, which could not be told from masked ones");
  return true;
}

static const batch_plan_t *write_plan(const study_t *study, bool has_census) {
  const planner_t *planner = study->planner;
  batch_plan_t *batch = POOL_NEW(planner->pool, batch_plan_t, 1);
  batch->plain_key = plain_key_find(study);
  batch->is_loosely_typed = typing_find_loose(study);
  batch->may_have_time_literal = study->may_have_time_literal;
  batch->types_by_memory = shape_types_by_memory(planner);
  batch->types = pool_copy(planner->pool, planner->request->parameter_types);
  batch->has_fixed_types = study->merge->returning.count > 0 && !planner->can->parameters_in_ctas;
  batch->upsert_keys = planner->request->upsert_keys;
  batch->skips_unchanged = planner->skips_unchanged;
  batch->has_savepoints = planner->can->savepoints;
  batch->can_begin_late = planner->can->late_begin;
  add_step(study, batch, BATCH_RANKING, key_ranking(study, &batch->ranked));
  add_step(study, batch, BATCH_MERGE, grouped_merge(study, &batch->merged));
  if (has_census)
    add_step(study, batch, BATCH_CENSUS, key_census(study));
  if (study->key_is_unique && direct_may_do(study))
    add_step(study, batch, BATCH_DIRECT, direct_statement(study, &batch->merged));
  if (batch->steps[BATCH_DIRECT] > 0 && !study->rests_on_reach)
    add_step(study, batch, BATCH_RECHECK, stamp_recheck(study));
  return batch;
}

void batch_plan(planner_t *planner) {
  study_t study = {planner, planner->w, planner->merge,
                   .parameter_count = planner->request->parameter_types.len / TYPE_OID_BYTES};
  shape_check(&study);
  if (direct_may_do(&study))
    stamp_read(&study);
  planner->columns = catalog_columns(planner->catalog, planner->target, FACTS_CURRENT, false);
  if (!hazards_ask(&study) || !planner->columns)
    return;
  study.merge = lower_assignments(&planner->plan->attempt, study.merge, planner->columns, nullptr);
  shape_check_names(&study);
  key_find(&study);
  hazards_check(&study);
  if (study.key.count == 0)
    study_decline(&study, "ON has no key that all writes and unique indexes keep to");
  bool has_census = needs_census(&study);
  if (!planner_is_waiting(planner))
    planner->plan->batch = write_plan(&study, has_census);
}
