/* The proxy as a whole: its listeners, and the loops that serve them.
 *
 * A function that is given settings owns them from then on, even if it fails. Each connection keeps
 * the settings that it began with; they are freed after the last one that uses them. On failure a
 * sentence for the user is appended to `error`. */
#ifndef PROXY_NET_SERVER_H
#define PROXY_NET_SERVER_H

#include "base/buf.h"
#include "conf/settings.h"

typedef struct server server_t;

/* Loads certificates and binds the listeners, or returns NULL. Call it before any other thread
 * starts: it also prepares the process (SIGPIPE, resource limits, the size of libuv's pool). */
server_t *server_new(settings_t *settings, buf_t *error);

/* Reads the settings anew, or returns NULL with the reason in `error`. */
typedef settings_t *(*server_reload_cb)(void *context, buf_t *error);

/* Serves on the calling thread, and on one more for each further worker. SIGHUP calls `reload` and
 * loads the certificates again; if either fails, it logs why and changes nothing. SIGTERM and
 * SIGINT stop accepting and let transactions finish within the deadline; a second one ends them at
 * once. Returns true when the last connection has closed, or false if it could not start. */
bool server_run(server_t *server, server_reload_cb reload, void *context, buf_t *error);

/* Serves in the background instead, and leaves signals alone: a private proxy for a command, with
 * `listen` set to a temporary folder. Clients may connect as soon as this returns true. */
bool server_start(server_t *server, buf_t *error);

/* False before serving starts, and from the start of the drain. Any thread may ask. */
bool server_is_accepting(const server_t *server);

/* Closes what is still open, waits for the threads and removes the socket file. Takes NULL. */
void server_free(server_t *server);

#endif
