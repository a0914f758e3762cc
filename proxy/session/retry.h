/* A plan rests on remembered facts, and fails before it has done anything if they are out of date.
 * When that MERGE is the first thing in its transaction, the client need never know: its messages
 * are recorded, the replies to them are kept back until the MERGE is seen to run, and in place of
 * such an error the messages are read again, with fresh facts.
 *
 * The server skips the rest of a batch that has failed, but would run the next one out of turn. So
 * a later batch waits for the outcome, unless it begins with the very same plan: then it fails just
 * as the first has, and is read again with it. */
#ifndef PROXY_SESSION_RETRY_H
#define PROXY_SESSION_RETRY_H

#include "proxy/session/expect.h"

/* A longer message is not recorded, and nothing is once this much has been. */
enum { RETRY_MOST_BYTES = 256 * 1024 };

/* How far the client has come with the latest batch on record. */
typedef enum : uint8_t {
  RECORDING_NOTHING,
  RECORDING_LEAD_IN,  /* the MERGE has yet to be executed */
  RECORDING_FLUSHED,  /* likewise, and the client may be waiting for the replies so far */
  RECORDING_REST,     /* of its batch */
  RECORDING_COMPLETE, /* the batch has ended */
} recording_t;

/* How far the server has come with the oldest. */
typedef enum : uint8_t {
  OUTCOME_NOT_BEGUN, /* it is busy with earlier requests */
  OUTCOME_OPEN,
  OUTCOME_STALE, /* it has failed, and will be read again once the server owes nothing */
} outcome_t;

typedef struct {
  recording_t recording;
  outcome_t outcome;
  bool is_sure;       /* the one batch on record is its MERGE alone, so a second try is certain */
  bool closes_name;   /* the failed try has left a statement of the name that is parsed next */
  bool is_repeatable; /* the MERGE is sure to get the same plan again... */
  uint64_t epoch;     /* ...from the facts of this epoch */
  uint64_t merge;     /* the digest of the submission that each batch begins with */
  buf_t messages;
  buf_t batches; /* where each of them starts */

  unsigned failures;  /* of the oldest batch */
  unsigned delivered; /* how many replies to its lead-in the client has had */
  unsigned produced;  /* and how many the server has given at this try */
  unsigned unhurried; /* how many batches are still to be read again, one at a time */
} retry_t;

/* The message in hand parses, binds or holds this submission's MERGE. Records from here if it can.
 */
void retry_watch(session_t *session, const submission_t *submission, const message_t *message);
/* Whether the MERGE in hand will be tried again if its facts prove stale. */
bool retry_protects(const session_t *session);
/* Whether that is certain, so that its plan may count on it. */
bool retry_is_sure(const session_t *session);
/* Whether a MERGE has failed unseen, and has yet to be seen to run. */
bool retry_is_under_way(const session_t *session);
/* The MERGE in hand has been sent as one statement, by this plan. */
void retry_note_plan(session_t *session, const planned_t *planned);

/* For each message of the client's. If it is not admitted, the server must owe nothing first. */
bool retry_admits(session_t *session, const message_t *message);
void retry_record(session_t *session, const message_t *message);

/* For each message of the server's, before anything is done about it. */
void retry_see_reply(session_t *session, const message_t *message, const handling_t *handling);
/* For when the server owes nothing. Returns true if messages are now to be read again. */
bool retry_move_on(session_t *session);

/* Whether the Parse in hand has been taken by the server at an earlier try. Says so only once. */
bool retry_has_left_statement(session_t *session);

/* Gives up on all that is recorded, and lets the client have what was kept back. */
void retry_give_up(session_t *session);
void retry_free(retry_t *retry);

#endif
