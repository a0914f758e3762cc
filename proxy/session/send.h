/* The messages that the proxy sends of its own accord. Its statements and portals are named, since
 * the unnamed ones are the client's.
 *
 * Each function copies its `handling`, which may be NULL, and takes over its changes and answer. */
#ifndef PROXY_SESSION_SEND_H
#define PROXY_SESSION_SEND_H

#include "proxy/session/expect.h"

#define OWN_NAME "mergeproxy_step"
/* A statement that fails on any server, so that a refusal ends the transaction as an error does. */
#define FAILING_SQL "SELECT mergeproxy_refused_this_statement"

/* For a message of which the client hears nothing but an error. */
#define QUIETLY(...) (&(handling_t){.behalf = FOR_PROXY, .reply = REPLY_QUIET, __VA_ARGS__})

/* To be told the type of each message before it goes to the server. */
void send_pace(session_t *session, char type);
/* Lets go of what send_pace has kept back, if there is no more reason for it. */
void send_catch_up(session_t *session);

/* A message has gone to the server, which owes a reply of this kind. */
void send_expect(session_t *session, expected_t kind, const handling_t *handling);

/* Sends a message whose body is these spans, one after another. It expects nothing. */
#define SEND_TO_SERVER(session, type, ...)                                                         \
  send_parts((session), (type), (const span_t[]){__VA_ARGS__}, COUNT_OF(((span_t[]){__VA_ARGS__})))
void send_parts(session_t *session, char type, const span_t *parts, size_t count);

/* Frees the messages. */
void send_to_client(session_t *session, buf_t *messages);
void send_tag(session_t *session, const char *verb, const uint64_t *rows);
void send_suspension(session_t *session);
/* A MERGE's tag, unless so many rows suspend the portal. That may be NULL. */
void send_end_of_rows(session_t *session, const portal_t *portal, uint64_t rows, bool is_upsert);

void send_parse(session_t *session, span_t name, span_t sql, span_t types,
                const handling_t *handling);
void send_close(session_t *session, char what, span_t name, const handling_t *handling);
/* The same, but it opens no batch: a Close is no part of any transaction. */
void send_close_aside(session_t *session, span_t statement, const handling_t *handling);
void send_describe(session_t *session, char what, span_t name, const handling_t *handling);
void send_query(session_t *session, span_t sql);
/* Does nothing if all that is owed will come without it. */
void send_flush(session_t *session);
void send_own_sync(session_t *session);

/* Any of the spans but `sql` may be empty. */
typedef struct {
  span_t sql, types;
  span_t parameters;     /* the part of a Bind from their formats to the last value */
  span_t result_formats; /* the rest of it */
  bool is_described;     /* its rows follow a RowDescription, as in a Query */
} own_statement_t;

/* Parses, binds, executes and closes a statement of the proxy's own. */
void send_statement(session_t *session, own_statement_t statement, const handling_t *handling);
void send_sql(session_t *session, span_t sql, const handling_t *handling);
/* Only has it described. */
void send_description(session_t *session, span_t sql, span_t types, const handling_t *handling);

/* These begin a transaction block of the proxy's own, and end one that has failed. */
void send_begin(session_t *session);
void send_rollback(session_t *session);

#endif
