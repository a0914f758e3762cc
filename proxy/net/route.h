/* One generation of settings, with what the network makes of them: certificates, and the server's
 * addresses. A reload makes a new route; a connection keeps the one that it began with. Any thread
 * may use one. */
#ifndef PROXY_NET_ROUTE_H
#define PROXY_NET_ROUTE_H

#include <stdatomic.h>
#include <uv.h>

#include "proxy/net/endpoint.h"
#include "proxy/net/tls.h"

typedef struct {
  const settings_t *settings;
  SSL_CTX *client_tls; /* NULL without tls_cert */
  SSL_CTX *server_tls; /* NULL with sslmode=disable */

  /* Private. */
  atomic_uint references;
  uv_mutex_t lock; /* guards what follows */
  endpoint_list_t addresses;
  uint64_t expires_ms;
  endpoint_t last_reached;
} route_t;

/* Takes its own reference to `settings`. Returns NULL with the cause in `error`. */
route_t *route_new(const settings_t *settings, buf_t *error);
route_t *route_ref(route_t *route);
/* Takes NULL too. */
void route_unref(route_t *route);

/* Keeps the resolver's answer for a few seconds. A failure is never kept. */
void route_remember(route_t *route, const struct addrinfo *answers, uint64_t now_ms);

/* The addresses to try, or false if the name must be resolved first. The one last reached leads:
 * that is where sessions are, and so where a cancel belongs. */
bool route_addresses(route_t *route, uint64_t now_ms, endpoint_list_t *list);

void route_reached(route_t *route, const endpoint_t *endpoint);

/* No address answered, so the name may have moved: resolve it again next time. */
void route_unreachable(route_t *route);

#endif
