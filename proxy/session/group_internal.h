/* What the files that group.h lists share. */
#ifndef PROXY_SESSION_GROUP_INTERNAL_H
#define PROXY_SESSION_GROUP_INTERNAL_H

#include "proxy/session/extended.h"
#include "rewrite/batch/batch.h"

enum { MOST_GROUPED_ROWS = 2000, NS_PER_MS = 1000 * 1000 };

/* One execution: perhaps a Parse, a Bind, perhaps a Describe, and an Execute. */
typedef struct {
  const prepared_t *prepared; /* the registry keeps it, since the client is blocked */
  span_t formats, values;     /* of its parameters, each without its count */
  bool has_parse, has_describe;

  uint16_t round; /* from 1; 0 if none is right */
  uint64_t inserted, updated, deleted;
  buf_t returned; /* DataRows */
  /* For BATCH_CENSUS: how many rows had its key at the latest one, and how many should at the next.
   */
  uint64_t found, found_before;
  bool can_match;
} group_row_t;

typedef struct {
  size_t count, bytes;
  bool may_grow; /* nothing but the end of what has arrived has cut it short */
} extent_t;

typedef enum {
  GROUP_NEW,
  GROUP_RANKING,
  GROUP_MERGING, /* some rounds have yet to be sent */
  GROUP_MERGED,
  GROUP_FAILED, /* and is being rolled back */
} group_stage_t;

struct group {
  group_stage_t stage;
  buf_t messages; /* a copy of the client's, into which the rows point */
  group_row_t *rows;
  size_t count;
  span_t result_formats;
  bool gives_rows;
  size_t least; /* the size of the smallest group that pays */

  bool is_ranked; /* by the proxy */
  uint16_t rounds, next_round;
  uint64_t guarded_from; /* the number of the first expectation after the savepoint; 0 if none */
  bool limits_waits;
  bool finds_study_stale;
  bool lacks_room; /* for the returned rows */
  buf_t description;
};

/* group.c. The text is not to be grouped for a while. */
void group_decline(session_t *session, const submission_t *submission);
/* The next group is to be studied afresh. */
void group_drop_study(grouping_t *grouping);

/* group_rows.c. Four bytes for each parameter, as the server resolved them. */
span_t group_types_of(const prepared_t *prepared);
/* Finds the executions that can share a group with the Bind that `bytes` start with, up to `most`.
 * Until the text has been studied, this errs high. `rows` may be NULL. */
extent_t group_gather(const session_t *session, span_t bytes, size_t most, group_row_t *rows);

/* `bytes` are the executions, which have been studied. Returns NULL if memory is short. */
group_t *group_new(const session_t *session, span_t bytes, size_t count, size_t least);

/* group_ranks.c. Gives each row its round, unless it returns false. */
bool group_rank(group_t *group, plain_key_t key);
/* Returns false if a row has none, or there are too many to be worth it. */
bool group_count_rounds(group_t *group);

/* group_values.c. A statement over some of a group's rows. Zeroed, it is empty. */
typedef struct {
  buf_t types, parameters; /* as in own_statement_t */
} arguments_t;

/* `numbers` are indexes into group->rows. */
void group_bind(arguments_t *arguments, const group_t *group, const rows_t *rows,
                const uint16_t *numbers, size_t count);
/* The same for rows_fill_from_arrays. Returns false, and leaves it empty, if no arrays will do. */
bool group_bind_arrays(arguments_t *arguments, const group_t *group, const rows_t *rows,
                       encoding_t encoding, const uint16_t *numbers, size_t count);
void group_free_arguments(arguments_t *arguments);

/* group_task.c. Takes the group over. Returns false if the task has ended at once. */
bool group_start(session_t *session, group_t *group);

#endif
