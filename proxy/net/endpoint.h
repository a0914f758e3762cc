/* Socket addresses, and the options that both legs set on their sockets. */
#ifndef PROXY_NET_ENDPOINT_H
#define PROXY_NET_ENDPOINT_H

#include <netdb.h>
#include <netinet/in.h>
#include <sys/un.h>

#include "conf/settings.h"

typedef union {
  struct sockaddr any;
  struct sockaddr_in v4;
  struct sockaddr_in6 v6;
} endpoint_t;

enum { MAX_ENDPOINTS = 16, ENDPOINT_TEXT_SIZE = INET6_ADDRSTRLEN + sizeof "[]:65535" };

typedef struct {
  endpoint_t items[MAX_ENDPOINTS];
  size_t count;
} endpoint_list_t;

/* Returns false if the host is a name. */
bool endpoint_parse(const address_t *address, endpoint_t *endpoint);

/* The resolver's answers with `port`, each once, IPv4 first. The order does not depend on theirs,
 * so every instance of the proxy tries the same one first, for sessions and cancels alike. */
void endpoint_list_fill(endpoint_list_t *list, const struct addrinfo *answers, int port);

bool endpoint_equal(const endpoint_t *a, const endpoint_t *b);
bool endpoint_is_loopback(const endpoint_t *endpoint);
socklen_t endpoint_size(const endpoint_t *endpoint);
int endpoint_port(const endpoint_t *endpoint);
void endpoint_set_port(endpoint_t *endpoint, int port);

/* "10.0.0.7:5432", "[::1]:5432", or "local" for a unix socket. Returns `text`. */
const char *endpoint_format(const endpoint_t *endpoint, char text[ENDPOINT_TEXT_SIZE]);

/* The socket in a folder. Returns false if its path is too long for one. */
bool endpoint_socket_path(const address_t *folder, struct sockaddr_un *path);

/* Sets TCP_NODELAY, keepalive and TCP_USER_TIMEOUT. */
void endpoint_tune(int fd, const settings_t *settings);

#endif
