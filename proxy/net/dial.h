/* Reaching the server: resolves its name if need be, and tries each address in turn. */
#ifndef PROXY_NET_DIAL_H
#define PROXY_NET_DIAL_H

#include "proxy/net/leg.h"
#include "proxy/net/route.h"

typedef struct dial dial_t;

/* Either hands over a connected leg, or gives libuv's code for the last failure. */
typedef void (*dial_cb)(void *owner, leg_t *leg, int error);

struct dial {
  /* For the owner to set. */
  uv_loop_t *loop;
  leg_buffers_t *buffers;
  route_t *route;
  dial_cb on_done;
  void *owner;

  /* Private, and zero at first. */
  uv_getaddrinfo_t *lookup;
  leg_t *leg;
  endpoint_list_t addresses;
  size_t tried;
};

/* Returns 0, and on_done follows from the loop; or libuv's code for a failure, and it does not. */
int dial_start(dial_t *dial);

/* Gives up on the attempt under way, which took too long. Returns as dial_start does. */
int dial_skip(dial_t *dial);

bool dial_is_active(const dial_t *dial);

/* After this on_done is not called, and the dial may be freed. Harmless if it is not active. */
void dial_cancel(dial_t *dial);

#endif
