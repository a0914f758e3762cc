/* A byte queue on the heap. A zeroed buf_t is empty, and an empty one holds no memory.
 *
 * Peers choose the sizes, so a failed allocation never aborts: it sets `failed`, which stays set,
 * and later appends do nothing. Check it once, after a series of appends.
 *
 * Its memory is charged to base/budget.h, but an append is never refused for that: whoever can turn
 * a large message down asks buf_try_reserve first. */
#ifndef BASE_BUF_H
#define BASE_BUF_H

#include "base/span.h"

/* Each connection has a dozen, nearly always empty. So the offsets stand before the memory. */
typedef struct {
  char *memory;
  bool failed;
} buf_t;

typedef struct {
  size_t start, end, capacity;
} buf_extent_t;

static inline buf_extent_t buf_extent(const buf_t *buf) {
  return buf->memory ? ((const buf_extent_t *)buf->memory)[-1] : (buf_extent_t){};
}

/* The unconsumed bytes, valid until the buffer next changes. */
static inline span_t buf_span(const buf_t *buf) {
  buf_extent_t extent = buf_extent(buf);
  return span_slice((span_t){buf->memory, extent.end}, extent.start, extent.end);
}

static inline size_t buf_len(const buf_t *buf) {
  return buf_span(buf).len;
}

/* Makes room, so that the next `count` bytes cannot fail. Returns false, with the buffer as good as
 * it was, if memory is short or the buffer would be large and the budget is spent. */
[[nodiscard]] bool buf_try_reserve(buf_t *buf, size_t count);

/* `bytes` must not point into `buf`. */
void buf_append(buf_t *buf, span_t bytes);
void buf_append_byte(buf_t *buf, char byte);
[[gnu::format(printf, 2, 3)]]
void buf_printf(buf_t *buf, const char *format, ...);

/* Drops the first `count` bytes, and frees the memory with the last of them. */
void buf_consume(buf_t *buf, size_t count);

/* Drops all but the first `len`. */
void buf_truncate(buf_t *buf, size_t len);

/* Leaves the buffer zeroed and usable. */
void buf_free(buf_t *buf);
/* The same for a secret: it first overwrites all that the buffer's present memory has held. */
void buf_wipe(buf_t *buf);

#endif
