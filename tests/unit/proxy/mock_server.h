/* A server that keeps to the protocol and runs nothing. It goes by a statement's first word, fails
 * one that holds the word "boom", and answers the planner from a mock catalog. Like a real one, it
 * keeps its replies until a Flush, a Sync or the end of a Query. */
#ifndef TESTS_UNIT_PROXY_MOCK_SERVER_H
#define TESTS_UNIT_PROXY_MOCK_SERVER_H

#include "proxy/wire.h"
#include "tests/unit/rewrite/mock_catalog.h"

/* How many rows every statement changes. */
#define MOCK_ROW_COUNT "2"

/* Zeroed, it has yet to greet. */
typedef struct {
  mock_catalog_t catalog;
  lexical_rules_t rules;
  buf_t in, out;
  /* The message, counted from 1, that will fail; 0 for none. */
  unsigned fails_in;
  const char *failure; /* what it fails with; may be NULL */
  bool has_closed;

  buf_t unflushed;
  buf_t statements, portals; /* name and SQL, each with a NUL; the last of a name counts */
  buf_t query;               /* what is left of the Query under way */
  char status;
  bool is_skipping, is_copying, is_in_query;
} mock_server_t;

/* Ends the login. `parameters` are names and values, and end in NULL. */
void mock_server_greet(mock_server_t *server, const char *const *parameters);

/* Takes one message from `in`. Returns false if there is no whole one. */
bool mock_server_step(mock_server_t *server);

void mock_server_free(mock_server_t *server);

/* Takes the first message off `bytes`. Returns false if it is not whole. */
bool mock_next_message(span_t *bytes, char *type, span_t *body);

/* Appends a client's message, written as its type, one letter for each name (a space for the
 * unnamed one) and any text: "Qselect 1", "Psselect 1", "Bps", "DSs", "Ep", "CPp", "S". */
void mock_put_request(buf_t *out, span_t line);

#endif
