/* INSERT ... ON CONFLICT as a MERGE, for a server that has neither. */
#ifndef REWRITE_UPSERT_UPSERT_H
#define REWRITE_UPSERT_UPSERT_H

#include "rewrite/plans/planner.h"

/* The MERGE that does what outline->upsert does, for restate.h. Is empty if facts are missing. It
 * may leave questions open even so, which confirm the facts that it was made from. The keys are
 * for the request by which that MERGE is planned. */
code_t upsert_as_merge(const planner_t *planner, const outline_t *outline,
                       key_names_t *upsert_keys);

/* Makes a refusal of that MERGE speak of what the client wrote. */
void upsert_reword_refusal(attempt_t *attempt);

/* A query with no order of its own has that of a sorted subquery or WITH entry that it reads. These
 * edits have Greenplum keep it. */
edits_t upsert_keep_inner_orders(const writer_t *w, const outline_t *outline);

/* Whether the user may be reading a mask in place of one of these keys. May take questions. */
bool policies_may_hide(const planner_t *planner, const table_t *table, key_names_t keys);

/* For the plan of that MERGE, once it has its steps. Adds those that refuse a table of Redshift's
 * if a policy could hide its keys. */
void upsert_add_test_for_policies(const planner_t *planner);

#endif
