/* A client and its one connection to the server. It goes through four phases:
 *
 *   login      conn_login.c drives the login machine
 *   relay      conn_relay.c drives the session
 *   finishing  the server's leg is closed, and the client is taking its last bytes
 *   closed     both legs are gone; the memory follows when libuv and the job have let go of it
 *
 * Every event ends in conn_settle, which flushes and then acts on the state of both legs and
 * on the worker's order. */
#ifndef PROXY_NET_CONN_H
#define PROXY_NET_CONN_H

#include "proxy/net/worker.h"
#include "proxy/observe/log.h"

typedef enum { PHASE_LOGIN, PHASE_RELAY, PHASE_FINISHING, PHASE_CLOSED } phase_t;
typedef enum : uint8_t { JOB_NONE, JOB_WANTED, JOB_SUBMITTED } job_state_t;

struct conn {
  worker_t *worker;
  route_t *route;
  leg_t *legs[2];           /* by side_t; NULL where there is none */
  struct conn_login *login; /* in the login phase only */
  session_t *session;
  activity_t *activity; /* from its first MERGE to the end of the relay phase */
  atomic_int *seat;     /* the count in the census that includes this connection, or NULL */

  phase_t phase;
  endpoint_t peer;
  char *names; /* the user and the database, each with a NUL; NULL until they are known */

  uint64_t last_bytes[2]; /* by side_t: the last eight that it sent */
  side_t streamer;        /* the side that spoke last */
  uint32_t streamed;      /* how much it has said without a break, up to a limit */
  uint32_t stream_began;  /* the low bits of the loop's time */
  bool is_gathering, timer_closed;
  job_state_t job;
  job_t planning_job;
  uv_timer_t timer;
  conn_t *prev, *next;
};

/* Each takes over the arrival's socket, its reference and its place in census->open. */
void conn_open(worker_t *worker, const arrival_t *arrival);
void conn_turn_away(census_t *census, const arrival_t *arrival);

void conn_settle(conn_t *conn);

/* The rest is for the phases. */

void conn_attach(conn_t *conn, leg_t *leg);

/* Calls the phase's timeout function after `ms`, in place of any earlier call. */
void conn_set_timer(conn_t *conn, uint64_t ms);

/* Counts the connection in `count`, unless that has reached `limit`. */
bool conn_take_seat(conn_t *conn, atomic_int *count, int limit);
void conn_leave_seat(conn_t *conn);

/* Closes the server's leg now, and the client's when it has been sent all. Idempotent. */
void conn_finish(conn_t *conn);

/* Frees a closed connection, unless libuv or a job still refers to it. */
void conn_release(conn_t *conn);

/* Who the client is. The result points into `address` and the connection. */
client_names_t conn_identity(const conn_t *conn, char address[ENDPOINT_TEXT_SIZE]);
#define CONN_IDENTITY(conn) ((client_names_t[]){conn_identity(conn, (char[ENDPOINT_TEXT_SIZE]){})})

/* Returns false if memory is short. */
bool conn_login_start(conn_t *conn);
void conn_login_receive(conn_t *conn, side_t from, span_t bytes);
void conn_login_settle(conn_t *conn);
void conn_login_timeout(conn_t *conn);
void conn_login_free(conn_t *conn);

/* `parameters` are the client's startup parameters. */
void conn_relay_start(conn_t *conn, span_t parameters);
void conn_relay_receive(conn_t *conn, side_t from, span_t bytes);
void conn_relay_settle(conn_t *conn);
void conn_relay_timeout(conn_t *conn);

#endif
