/* Between leg.c and leg_tls.c. */
#ifndef PROXY_NET_LEG_INTERNAL_H
#define PROXY_NET_LEG_INTERNAL_H

#include "proxy/net/leg.h"

/* Writes to the socket as it is, and queues what it does not take. */
void leg_write(leg_t *leg, const uv_buf_t *parts, unsigned count);

/* Ends both directions. `failure` is static; NULL takes libuv's words for `error`. */
void leg_break(leg_t *leg, int error, const char *failure);

/* Returns the plaintext in what was received, which is valid until the next call on this loop. */
span_t leg_tls_decrypt(leg_t *leg, span_t received);
void leg_tls_write(leg_t *leg, const uv_buf_t *parts, unsigned count);
void leg_tls_shutdown(leg_t *leg);

static inline uv_buf_t uv_buf_of(span_t bytes) {
  return (uv_buf_t){.base = (char *)bytes.base, .len = bytes.len};
}

#endif
