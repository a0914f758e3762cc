#include "rewrite/sql/raised.h"

static const sql_error_t errors[RAISED_COUNT] = {
    [RAISED_HIT_TWICE] = {CARDINALITY_VIOLATION, "MERGE command cannot affect row a second time",
                          "Ensure that not more than one source row matches any one target row.",
                          NO_OFFSET},
    [RAISED_ROW_SECURITY] = {INSUFFICIENT_PRIVILEGE,
                             "target row violates row-level security policy (USING expression)",
                             nullptr, NO_OFFSET},
    [RAISED_CONCURRENT_CHANGE] = {"40001", "could not serialize access due to concurrent update",
                                  "The transaction might succeed if retried.", NO_OFFSET},
    [RAISED_ROW_PASSED_OVER] =
        {FEATURE_NOT_SUPPORTED,
         "MERGE cannot tell a row that a trigger skipped from one that was changed concurrently",
         "Nothing was changed. That needs a table, with the SELECT and UPDATE rights on all of it.",
         NO_OFFSET},
    [RAISED_VIEW_VARIES] = {"40001", "the view did not give the same rows when MERGE read it again",
                            "Nothing was changed. A row was changed concurrently, or a volatile "
                            "function in the view gave another result. "
                            "If the function does not vary, mark it STABLE.",
                            NO_OFFSET},
    [RAISED_VIEW_PASSED_OVER] =
        {FEATURE_NOT_SUPPORTED,
         "MERGE cannot tell a row that a trigger skipped from one that a volatile view left out",
         "Nothing was changed. If the view's function does not vary, mark it STABLE.", NO_OFFSET},
    [RAISED_SOURCE_VARIES] =
        {FEATURE_NOT_SUPPORTED,
         "MERGE cannot read its volatile source again: convert it with --backend",
         "Nothing was changed.", NO_OFFSET},
    [RAISED_STALE_FACTS] = {FEATURE_NOT_SUPPORTED,
                            "the target of MERGE was altered after the statement was planned",
                            "Nothing was changed. Run the statement again.", NO_OFFSET},
    [RAISED_ROWS_ALIKE] = {FEATURE_NOT_SUPPORTED,
                           "MERGE would treat target rows differently that cannot be told apart",
                           "Nothing was changed. This server has no row identifiers: give the rows "
                           "a key, and join on it.",
                           NO_OFFSET},
    [RAISED_NULL_KEY] = {"23502", "null value in a key column of an append-only view", nullptr,
                         NO_OFFSET},
    [RAISED_DUPLICATE_KEY] = {"23505", "duplicate key value in an append-only view",
                              "Each key may have only one row after the MERGE.", NO_OFFSET},
    [RAISED_OLD_SNAPSHOT] = {FEATURE_NOT_SUPPORTED,
                             "MERGE into an append-only view needs READ COMMITTED isolation",
                             "An older snapshot could hide the versions of another writer.",
                             NO_OFFSET},
    [RAISED_LOG_BUSY] = {"55P03", "another MERGE is writing to the external log of this view",
                         "Nothing was changed. Run the statement again.", NO_OFFSET},
    [RAISED_PROPOSED_TWICE] = {CARDINALITY_VIOLATION,
                               "ON CONFLICT DO UPDATE command cannot affect row a second time",
                               "Ensure that no rows proposed for insertion within the same command "
                               "have duplicate constrained values.",
                               NO_OFFSET},
    [RAISED_CONFLICT_CHAIN] = {FEATURE_NOT_SUPPORTED,
                               "the proposed rows conflict with each other in too long a chain",
                               "Nothing was changed. Name one key after ON CONFLICT, or send fewer "
                               "rows at a time.",
                               NO_OFFSET},
    [RAISED_ORDER_LOST] =
        {FEATURE_NOT_SUPPORTED,
         "proposed rows share a key, and this server drops the order that says which is first",
         "Nothing was changed. Give the INSERT's own query an ORDER BY.", NO_OFFSET},
    [RAISED_PROTECTED_TABLE] =
        {FEATURE_NOT_SUPPORTED,
         "ON CONFLICT cannot tell whether a policy of the table masks or hides its keys",
         "Nothing was changed. If the user sees every row and its real key, put \"unmasked = on\" "
         "in the table's section of mergeproxy's configuration.",
         NO_OFFSET},
    [RAISED_MASKED_KEY] = {FEATURE_NOT_SUPPORTED,
                           "ON CONFLICT cannot go by a key that a policy masks or hides",
                           "Nothing was changed. Run it as a user who sees the real keys.",
                           NO_OFFSET},
    [RAISED_CORRELATED_ON] = {FEATURE_NOT_SUPPORTED,
                              "Redshift cannot run this correlated subquery in the ON of MERGE",
                              "Move the subquery into the source, or into the WHEN conditions.",
                              NO_OFFSET},
};

const char *raised_sign(raised_t raised) {
  static const char *const signs[RAISED_COUNT] = {
      [RAISED_PROPOSED_TWICE] = "^", [RAISED_CONFLICT_CHAIN] = "`", [RAISED_ORDER_LOST] = "|"};
  return signs[raised] ? signs[raised] : "";
}

const sql_error_t *raised_error(raised_t raised) {
  return &errors[raised];
}

raised_t raised_recognise(span_t sqlstate, span_t message, raised_t guarded) {
  static const char bad_number[] = "Invalid digit, Value '";
  if (span_starts_with(message, bad_number) && span_contains(message, "', Pos 0,"))
    for (raised_t raised = RAISED_NONE + 1; raised < RAISED_COUNT; raised++)
      if (*raised_sign(raised) && *raised_sign(raised) == message.base[strlen(bad_number)])
        return raised;
  bool is_marked = span_contains(message, RAISED_MARK);
  for (raised_t raised = RAISED_NONE + 1; is_marked && raised < RAISED_COUNT; raised++)
    if (span_contains(message, errors[raised].message))
      return raised;
  if (guarded == RAISED_PROTECTED_TABLE)
    return span_contains(message, "protected relation does not") ? guarded : RAISED_NONE;
  if (guarded == RAISED_CORRELATED_ON)
    return span_contains(message, "correlated subquery pattern") ? guarded : RAISED_NONE;
  if (guarded && (span_is(sqlstate, "22012") || span_contains(message, " by zero")))
    return guarded;
  /* A guard's second way to fail, in Redshift's words. */
  return guarded && span_contains(message, "Invalid digit") ? RAISED_HIT_TWICE : RAISED_NONE;
}
