/* Cuts one direction's bytes into messages. A message is held only as far as its handler asks to
 * see it; the rest streams through, and neighbours that pass leave as one span of the caller's
 * bytes. */
#ifndef PROXY_SESSION_STREAM_H
#define PROXY_SESSION_STREAM_H

#include "proxy/session/session.h"

typedef struct {
  char type;
  size_t body_len; /* as declared */
  span_t bytes;    /* the header, and as much of the body as was asked for */
  span_t onward;   /* all that has arrived, from the header on */
  bool lacks_room; /* or less than that, since there is no memory to hold more */
} message_t;

static inline span_t message_body(const message_t *message) {
  return span_after(message->bytes, WIRE_HEADER_SIZE);
}

static inline bool message_is_whole(const message_t *message) {
  return message_body(message).len == message->body_len;
}

typedef enum {
  MESSAGE_PASS,
  MESSAGE_DROP,
  MESSAGE_WHOLE, /* show all of it */
  MESSAGE_LATER, /* leave it unread; the handler has seen to it that the stream is blocked */
} fate_t;

typedef struct {
  uint32_t longest; /* a greater length ends the connection */
  bool (*is_blocked)(const session_t *session);
  /* How many bytes at the start are whole messages that pass unseen. May be NULL. */
  size_t (*skim)(const session_t *session, span_t bytes);
  /* How much of the body `take` must see. */
  size_t (*needs)(const session_t *session, char type, size_t body_len);
  /* Whether it can make do with the start of a large message when memory is short. */
  bool (*may_go_without)(char type);
  fate_t (*take)(session_t *session, const message_t *message);
} stream_handler_t;

/* Set `handler` and `to`, and zero the rest. */
typedef struct {
  const stream_handler_t *handler;
  side_t to;
  bool drops; /* what becomes of the message under way */
  bool withholds;
  buf_t held;
  size_t wanted;    /* `held` is worth another look at this length */
  size_t remaining; /* of the message under way */
  span_t passing;   /* not sent yet; it points into what is being read */
  size_t exempt;    /* so much of `passing` came before stream_withhold */
  buf_t withheld;
} stream_t;

/* With no bytes, it reads on in what it holds. */
void stream_feed(stream_t *stream, session_t *session, span_t bytes);

/* Sends bytes of the proxy's own to the stream's receiver, after all that has passed. */
void stream_insert(stream_t *stream, session_t *session, span_t bytes);

/* Keeps back all that passes or is inserted from here on. */
void stream_withhold(stream_t *stream);
/* Each ends that. Bytes that are released within the same feed have not even been copied. */
void stream_release(stream_t *stream, session_t *session);
buf_t stream_take_withheld(stream_t *stream, session_t *session);

/* Puts whole messages back, to be read before all others. Not while the stream is being fed. */
void stream_unread(stream_t *stream, span_t messages);

/* Drops so many bytes of whole messages that it holds. Not while the stream is being fed. */
void stream_skip(stream_t *stream, size_t count);

void stream_free(stream_t *stream);

/* Whether the receiver is in the middle of a message, so that nothing may be inserted. */
static inline bool stream_is_midway(const stream_t *stream) {
  return stream->remaining > 0 && !stream->drops;
}

#endif
