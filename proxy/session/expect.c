#include "proxy/session/expect.h"

#include <stdlib.h>

#include "base/budget.h"

/* A small ring is kept, so that ordinary SQL soon allocates nothing. */
enum { FIRST_CAPACITY = 1, LARGEST_KEPT = 64 };

handling_t *handling_new(const handling_t *model) {
  handling_t *handling = malloc(sizeof *handling);
  if (!handling)
    return nullptr;
  budget_charge(sizeof *handling);
  *handling = *model;
  planned_share(handling->planned);
  planned_share(handling->kept);
  prepared_share(handling->subject);
  portal_share(handling->limited);
  return handling;
}

void handling_settle(const handling_t *handling, registry_t *registry, bool has_happened) {
  if (handling->change)
    registry_settle(registry, &handling->change->layer, has_happened);
  if (handling->portal_change)
    registry_settle(registry, &handling->portal_change->layer, has_happened);
  answer_release(handling->answer);
}

void handling_free(handling_t *handling, registry_t *registry, bool has_happened) {
  if (!handling)
    return;
  handling_settle(handling, registry, has_happened);
  prepared_release(handling->subject);
  portal_release(handling->limited);
  planned_release(handling->planned);
  planned_release(handling->kept);
  budget_refund(sizeof *handling);
  free(handling);
}

static expectation_t *at(const expectations_t *queue, uint32_t index) {
  return &queue->items[(queue->first + index) & (queue->capacity - 1)];
}

static bool is_marker(expected_t kind) {
  return kind == EXPECT_NOTHING || kind == EXPECT_COPY_END;
}

const expectation_t *expect_last(const expectations_t *queue) {
  return at(queue, queue->count - 1);
}

static bool grow(expectations_t *queue) {
  uint32_t capacity = queue->capacity ? 2 * queue->capacity : FIRST_CAPACITY;
  expectation_t *items = capacity > queue->capacity ? calloc(capacity, sizeof *items) : nullptr;
  if (!items)
    return false;
  for (uint32_t i = 0; i < queue->count; i++)
    items[i] = *at(queue, i);
  free(queue->items);
  queue->items = items;
  queue->capacity = capacity;
  queue->first = 0;
  return true;
}

bool expect_push(expectations_t *queue, expected_t kind, uint64_t batch, handling_t *handling) {
  if (queue->count == queue->capacity && !grow(queue))
    return false;
  *at(queue, queue->count++) = (expectation_t){kind, (uint32_t)batch, handling};
  queue->ready_count += expected_is_ready(kind);
  return true;
}

void expect_pop(expectations_t *queue, registry_t *registry, bool has_happened) {
  do {
    expectation_t head = *at(queue, 0);
    queue->first = (queue->first + 1) & (queue->capacity - 1);
    queue->count--;
    queue->popped++;
    queue->ready_count -= expected_is_ready(head.kind);
    handling_free(head.handling, registry, has_happened);
  } while (queue->count > 0 && is_marker(at(queue, 0)->kind));

  if (queue->count == 0 && queue->capacity > LARGEST_KEPT) {
    free(queue->items);
    *queue = (expectations_t){.popped = queue->popped};
  }
}

bool expect_enter_copy(expectations_t *queue) {
  for (uint32_t i = 1; i < queue->count; i++) {
    expectation_t *later = at(queue, i);
    bool ends_copy = later->kind == EXPECT_COPY_END;
    queue->ready_count -= later->kind == EXPECT_SYNC;
    if (ends_copy || later->kind == EXPECT_SYNC)
      later->kind = EXPECT_NOTHING;
    if (ends_copy)
      return false;
  }
  return true;
}

void expect_free(expectations_t *queue, registry_t *registry) {
  while (queue->count > 0)
    expect_pop(queue, registry, false);
  free(queue->items);
  *queue = (expectations_t){};
}
