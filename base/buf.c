#include "base/buf.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/budget.h"

enum { FIRST_CAPACITY = 256 };

/* NULL if it has no memory. */
static buf_extent_t *extent_of(const buf_t *buf) {
  return buf->memory ? (buf_extent_t *)buf->memory - 1 : nullptr;
}

static bool resize(buf_t *buf, size_t capacity, bool may_be_refused) {
  buf_extent_t old = buf_extent(buf);
  size_t added = capacity - old.capacity;
  if (!may_be_refused)
    budget_charge(added);
  else if (!budget_try_charge(added))
    return false;
  buf_extent_t *extent = realloc(extent_of(buf), sizeof *extent + capacity);
  if (!extent) {
    budget_refund(added);
    return false;
  }
  *extent = (buf_extent_t){old.start, old.end, capacity};
  buf->memory = (char *)(extent + 1);
  return true;
}

static bool make_room(buf_t *buf, size_t count, bool may_be_refused) {
  buf_extent_t old = buf_extent(buf);
  if (old.capacity - old.end >= count)
    return true;

  /* Sliding only when half is consumed keeps a long-lived queue linear in time. */
  size_t len = buf_len(buf);
  if (old.start > 0 && old.start >= len) {
    memmove(buf->memory, buf->memory + old.start, len);
    *extent_of(buf) = (buf_extent_t){0, len, old.capacity};
  }
  size_t needed = buf_extent(buf).end + count;
  if (needed <= old.capacity)
    return true;
  size_t capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY;
  return resize(buf, capacity < needed ? needed : capacity, may_be_refused);
}

/* Returns room for `count` more bytes, or NULL. */
static inline char *reserve(buf_t *buf, size_t count) {
  const buf_extent_t *extent = extent_of(buf);
  if (extent && !buf->failed && extent->capacity - extent->end >= count)
    return buf->memory + extent->end;
  buf->failed = buf->failed || !make_room(buf, count, false);
  return buf->failed ? nullptr : buf->memory + buf_extent(buf).end;
}

bool buf_try_reserve(buf_t *buf, size_t count) {
  return !buf->failed && make_room(buf, count, buf_len(buf) + count > BUDGET_SMALL_MESSAGE);
}

void buf_append(buf_t *buf, span_t bytes) {
  char *room = bytes.len ? reserve(buf, bytes.len) : nullptr;
  if (!room)
    return;
  memcpy(room, bytes.base, bytes.len);
  extent_of(buf)->end += bytes.len;
}

void buf_append_byte(buf_t *buf, char byte) {
  char *room = reserve(buf, 1);
  if (!room)
    return;
  *room = byte;
  extent_of(buf)->end++;
}

void buf_printf(buf_t *buf, const char *format, ...) {
  va_list args;
  va_start(args, format);
  int len = vsnprintf(nullptr, 0, format, args);
  va_end(args);

  char *room = len > 0 ? reserve(buf, (size_t)len + 1) : nullptr;
  if (!room)
    return;
  va_start(args, format);
  extent_of(buf)->end += (size_t)vsnprintf(room, (size_t)len + 1, format, args);
  va_end(args);
}

void buf_consume(buf_t *buf, size_t count) {
  assert(count <= buf_len(buf));
  if (buf->memory)
    extent_of(buf)->start += count;
  if (buf_len(buf) == 0 && !buf->failed)
    buf_free(buf);
}

void buf_truncate(buf_t *buf, size_t len) {
  assert(len <= buf_len(buf));
  if (buf->memory)
    extent_of(buf)->end = extent_of(buf)->start + len;
}

void buf_free(buf_t *buf) {
  if (buf->memory)
    budget_refund(buf_extent(buf).capacity);
  free(extent_of(buf));
  *buf = (buf_t){};
}

void buf_wipe(buf_t *buf) {
  if (buf->memory)
    explicit_bzero(buf->memory, buf_extent(buf).capacity);
  buf_free(buf);
}
