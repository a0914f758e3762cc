/* Redshift enforces no key, so a row that the user cannot see would get a twin. Its catalog shows
 * an ordinary user neither masks nor row-level security. But it refuses to read a table that has
 * either while the setting below differs from its default, so the plan tries just that. */
#include "rewrite/plans/warehouse/append_only.h"
#include "rewrite/upsert/upsert.h"

#define SETTING "'enable_case_sensitive_super_attribute'"

bool policies_may_hide(const planner_t *planner, const table_t *table, key_names_t keys) {
  const writer_t *w = planner->w;
  const table_options_t *own = planner_table_options(planner, table);
  if (!w->can->masking || keys.count == 0 || table_is_temporary(table) || (own && own->is_unmasked))
    return false;
  /* Anyone may run what is stored or shown. */
  if (planner->request->purpose == PURPOSE_ROUTINE || planner->request->purpose == PURPOSE_SHOW)
    return true;
  masking_t masking = {.view = {.schema = table_schema(table), .name = table->name}};
  catalog_query(planner->catalog, ASK_ROWS, FACTS_CURRENT, sql(w, APPEND_ONLY_IS_SUPERUSER),
                &masking.is_superuser);
  catalog_query(planner->catalog, ASK_ROWS, FACTS_CURRENT, sql(w, APPEND_ONLY_MASKS),
                &masking.masks);
  VECTOR_EACH (key, keys)
    VECTOR_EACH (column, *key)
      if (append_only_may_be_masked(&masking, *column))
        return true;
  return false;
}

/* If the client has changed the setting itself, the first of these undoes that, and the plan's own
 * reads are refused instead. A procedure may not SET LOCAL; a failure undoes either kind. */
static void add_turn(const planner_t *planner, const char *summary) {
  planner_add_step(planner,
                   sql(planner->w,
                       "SELECT set_config(" SETTING ",\n"
                       "  CASE WHEN current_setting(" SETTING ") IN ('on', 'true')\n"
                       "  THEN 'off' ELSE 'on' END, %s)",
                       planner->catalog->is_for_routine ? "false" : "true"),
                   (step_t){.reply = REPLY_QUIET, .name = "check", .summary = summary});
}

/* A call of getdate() keeps the answer from being taken out of the cache of results. */
static void add_test(const planner_t *planner) {
  add_turn(planner, "Change a setting, for the next statement.");
  planner_add_step(planner, sql(planner->w, "SELECT getdate() FROM %T WHERE 1 = 0"),
                   (step_t){.reply = REPLY_QUIET,
                            .name = "check",
                            .guards = RAISED_PROTECTED_TABLE,
                            .summary = "Fail if the table has a mask or row-level security."});
  add_turn(planner, "Change it back.");
}

void upsert_add_test_for_policies(const planner_t *planner) {
  if (planner_is_waiting(planner) || planner->plan->is_stand_in ||
      !policies_may_hide(planner, planner->target, planner->request->upsert_keys))
    return;
  drafts_t rest = *planner->drafts;
  *planner->drafts = (drafts_t){};
  for (size_t i = 0; i < rest.count; i++) {
    if (i == planner->plan->lock_count)
      add_test(planner);
    VECTOR_PUSH(planner->pool, *planner->drafts, rest.items[i]);
  }
}
