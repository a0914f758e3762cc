/* Many drivers send the same MERGE afresh for each execution: as an unnamed statement, or as a
 * Query with other literals. The last few are remembered for as long as the facts behind them, so
 * that they are not parsed and planned again. */
#ifndef PROXY_SESSION_RECENT_H
#define PROXY_SESSION_RECENT_H

#include "parser/pattern.h"
#include "proxy/session/submission.h"

typedef struct {
  planned_t *planned; /* as it was first sent */
  bool could_retry;   /* as in the request for that plan */
  pattern_t pattern;  /* of a Query */

  /* Of its latest streak: see kept.h. */
  uint32_t runs, last_run;
  uint64_t began;
  planned_t *kept; /* may be NULL */
} repeat_t;

/* NULL is an empty list. */
typedef struct recent recent_t;

/* Takes the plan of an unnamed Parse, or of a Query that is one MERGE, unless it is unfit to be
 * used again or memory is short. */
void recent_add(recent_t **recent, planned_t *planned, bool could_retry);
void recent_forget(recent_t **recent);

/* Returns NULL, or a new reference to a submission that has been parsed. */
submission_t *recent_submission(const recent_t *recent, const message_t *parse,
                                lexical_rules_t rules);
/* Returns NULL, or an entry that lasts until the list is next changed. */
repeat_t *recent_find(recent_t *recent, const submission_t *submission, bool can_retry);

#endif
