#include "base/map.h"

#define uthash_malloc(size) pool_alloc(pool, size)
#define uthash_free(memory, size) ((void)(memory))
#include <uthash.h>

struct map_entry {
  void *value;
  UT_hash_handle hh;
};

void *map_get(const map_t *map, span_t key) {
  struct map_entry *entry = nullptr;
  HASH_FIND(hh, map->entries, key.len ? key.base : "", key.len, entry);
  return entry ? entry->value : nullptr;
}

void map_put(map_t *map, pool_t *pool, span_t key, void *value) {
  struct map_entry *entry = POOL_NEW(pool, struct map_entry, 1);
  entry->value = value;
  HASH_ADD_KEYPTR(hh, map->entries, key.len ? key.base : "", key.len, entry);
}

bool map_add(map_t *map, pool_t *pool, span_t key, const void *value) {
  if (map_get(map, key))
    return false;
  map_put(map, pool, key, value ? (void *)value : map);
  return true;
}
