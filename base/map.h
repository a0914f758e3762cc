/* A hash table from spans to pointers, in a pool. A zeroed map_t is empty. */
#ifndef BASE_MAP_H
#define BASE_MAP_H

#include "base/pool.h"

typedef struct {
  struct map_entry *entries;
} map_t;

/* Returns NULL if the key is absent. */
void *map_get(const map_t *map, span_t key);

/* Assumes that the key is absent. It is not copied, and must live as long as the map. */
void map_put(map_t *map, pool_t *pool, span_t key, void *value);

/* Puts the key unless it is there, and returns whether it did. For a set, `value` may be NULL. */
bool map_add(map_t *map, pool_t *pool, span_t key, const void *value);

#endif
