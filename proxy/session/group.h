/* Drivers send a batch as many Binds and Executes of one MERGE before a Sync. Once one of them has
 * run, those that have arrived behind it may run as a group: see rewrite/batch/batch.h.
 *
 * The client's messages stay unread until their group has succeeded, and the proxy then answers
 * them itself. A group that fails is rolled back, and they are read as if it had never been tried.
 *
 *   group.c        whether, and when, to start one
 *   group_rows.c   reads the executions out of the client's bytes
 *   group_ranks.c  finds their repeated keys, where that needs no server
 *   group_values.c binds their values
 *   group_task.c   runs it */
#ifndef PROXY_SESSION_GROUP_H
#define PROXY_SESSION_GROUP_H

#include "proxy/session/expect.h"

typedef struct group group_t;

enum { MOST_KEPT_STUDIES = 4 };

/* From an earlier repetition. It can be used again if it has BATCH_RECHECK. */
typedef struct {
  planned_t *study; /* may be NULL */
  uint64_t epoch;   /* of the facts */
} kept_study_t;

typedef struct {
  /* These last while a transaction repeats one text on the unnamed portal. */
  size_t repeats;          /* how often it has been bound */
  uint64_t result_formats; /* a digest of the latest Bind's */
  size_t singles;          /* so many more must run one by one */
  unsigned failures;       /* each halves the next group, which closes in on the row at fault */
  planned_t *study;        /* for PURPOSE_GROUP */
  bool has_grouped;
  bool is_unchecked;     /* it was made for an earlier repetition */
  submission_t *grouped; /* its MERGE */
  planned_t *plan;       /* of that, if it may be run again */

  uint64_t asked_at; /* when it began to wait for the server; 0 if it is not waiting */

  struct {
    /* A text that is not worth another study for a while, unless the facts change. */
    uint64_t declined, declined_epoch, declined_at;
    uint64_t round_trip, timed_at; /* how long the latest wait took, and when it ended */
    bool was_near;
    kept_study_t studies[MOST_KEPT_STUDIES]; /* the newest first */
  } lasting;
} grouping_t;

/* For a Bind. Returns true if it must stay unread, and the client is blocked. */
bool group_takes_bind(session_t *session, const message_t *message);
/* The Bind of a MERGE has gone to the server. */
void group_note_bind(session_t *session, span_t result_formats);
/* The repetition has ended. Takes NULL, as does the next. */
void group_forget(grouping_t *grouping);
/* The session has ended. */
void grouping_free(grouping_t *grouping);

/* For a ParameterStatus. */
void group_see_setting(session_t *session, span_t name);

/* For each message of the server's while a group runs. */
void group_see_reply(session_t *session, const message_t *message, const handling_t *handling);
/* Returns true if the error is a group's, and the client is not to hear of it. A Sync and a
 * rollback have then been sent. */
bool group_takes_back(session_t *session, span_t error);
/* Takes NULL. */
void group_free(group_t *group);

#endif
