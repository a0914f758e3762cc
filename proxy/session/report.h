/* What is told of each MERGE: its count to the client, and its steps and outcome to the owner. */
#ifndef PROXY_SESSION_REPORT_H
#define PROXY_SESSION_REPORT_H

#include "proxy/session/expect.h"

typedef struct {
  /* Of the MERGE whose replies are arriving: */
  uint64_t rows;
  uint64_t inserted, updated, deleted, skipped;
  const char *step;  /* as the owner was last told */
  buf_t held_tag;    /* how its statement ended, while that is held back: with this message... */
  bool is_suspended; /* ...or so */
  bool has_counts;

  uint32_t server_pid;
  char *application_name; /* may be NULL */
  buf_t postponed;        /* the failures that will not count if their MERGEs are tried again */
} reporter_t;

void report_name_application(reporter_t *reporter, span_t name);

/* These take the replies to a step. A row is one that the client is not shown. */
void report_count_row(reporter_t *reporter, span_t row, const handling_t *handling);
void report_count_tag(reporter_t *reporter, span_t tag, const handling_t *handling);
/* For a MERGE that ends in neither of the next two ways. */
void report_reset(reporter_t *reporter);

/* Also sends the notice that the report hint asks for. */
void report_success(session_t *session, const merge_label_t *merge);
/* `cause` may be NULL, and must live as long as handling->planned. */
void report_failure(session_t *session, const handling_t *handling, merge_outcome_t outcome,
                    span_t sqlstate, const char *cause);
/* Makes the postponed reports, or drops them. */
void report_settle(session_t *session, bool are_final);

void report_free(session_t *session);

/* Tells the owner which step is under way, if that has changed. `merge` is NULL if none is. */
void report_step(session_t *session, const merge_label_t *merge);

/* The digits that a command tag or a cell ends in. */
uint64_t trailing_number(span_t text);

#endif
