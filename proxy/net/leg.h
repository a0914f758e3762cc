/* One socket of a connection, with or without TLS. It knows nothing of the protocol.
 *
 * A leg has no buffer of its own while the peer keeps up. It reads into its loop's, writes straight
 * from there, and copies only what the kernel would not take. */
#ifndef PROXY_NET_LEG_H
#define PROXY_NET_LEG_H

#include <openssl/ssl.h>
#include <uv.h>

#include "proxy/net/endpoint.h"
#include "proxy/wire.h"

enum {
  LEG_READ_SIZE = 256 * 1024,
  /* A whole read, with room for TLS's framing or for the record that the last read left open. */
  LEG_BATCH_SIZE = LEG_READ_SIZE + 32 * 1024,
  LEG_MAX_PARTS = 64,
};

/* What has been sent to one side and not yet flushed. */
typedef struct {
  uv_buf_t parts[LEG_MAX_PARTS];
  unsigned part_count;
  size_t copied;
  char copies[64 * 1024];
} outbox_t;

/* Shared by all the legs of one loop, and empty whenever the loop has control. Starts zeroed. */
typedef struct {
  char received[LEG_READ_SIZE];
  char decrypted[LEG_BATCH_SIZE];
  char encrypted[LEG_BATCH_SIZE];
  size_t encrypted_len;
  span_t undecrypted;
  outbox_t outboxes[2]; /* by side_t */
} leg_buffers_t;

typedef struct leg leg_t;

/* Tells the owner that `bytes` came, valid for the call, or with none that the leg's state changed.
 * Only the loop calls it, never a function below, and not after leg_close. */
typedef void (*leg_cb)(leg_t *leg, span_t bytes);

struct leg {
  /* For the owner to set. */
  leg_cb on_event;
  void *owner;

  /* For the owner to read. */
  SSL *ssl;
  side_t side;
  bool handshaking;
  bool ended;          /* nothing more will be received */
  bool unwritable;     /* nothing more can be sent: what is, is dropped */
  const char *failure; /* what broke the leg; NULL while it works and at end of file */
  int error;           /* libuv's code for that, or 0 */

  /* Private. */
  bool reading, wants_shutdown;
  leg_buffers_t *buffers;
  struct leg_write *write; /* the one that libuv is working on */
  buf_t queued;            /* what waits behind it */
  buf_t unencrypted;       /* what waits for a handshake */
  union {
    uv_handle_t handle;
    uv_stream_t stream;
    uv_tcp_t tcp;
    uv_pipe_t pipe;
  } uv;
};

/* `family` is the socket's. Returns NULL if memory is short. */
leg_t *leg_new(uv_loop_t *loop, leg_buffers_t *buffers, side_t side, int family);

/* Takes over an accepted socket. If that fails, the leg has ended. */
void leg_adopt(leg_t *leg, int fd);

/* Each starts to connect, and an event follows. If the leg has ended on return, none does. */
void leg_connect(leg_t *leg, const endpoint_t *endpoint);
void leg_connect_path(leg_t *leg, const char *path);

int leg_fd(const leg_t *leg);

/* Takes over `ssl` and starts its handshake; with NULL, the leg ends for lack of memory. What was
 * sent before goes out in plaintext. `early` is the part of the handshake that was already read. */
void leg_secure(leg_t *leg, SSL *ssl, span_t early);

void leg_set_reading(leg_t *leg, bool reading);

/* Has no event until this many bytes wait, or the stream ends. Starts at 1. */
void leg_set_low_water(leg_t *leg, int bytes);

/* Gathers bytes, so that those of one event leave in one system call and one TLS record. The owner
 * must flush before it returns to the loop or turns to another connection. */
void leg_send(leg_t *leg, span_t bytes);
void leg_flush(leg_t *leg);

/* How many flushed bytes the kernel has yet to take. An event follows when it has taken them all.
 */
size_t leg_backlog(const leg_t *leg);

/* Sends end of file once the backlog is gone. Reading goes on. */
void leg_shutdown(leg_t *leg);

/* Flushes, closes at once, dropping any backlog, and frees the leg later. Takes NULL. */
void leg_close(leg_t *leg);

#endif
