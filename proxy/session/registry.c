#include "proxy/session/registry.h"

#include <stdlib.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

/* The server tells names apart by this many bytes. */
enum { SIGNIFICANT_BYTES = 63 };

struct name {
  prepared_t *top;
  portal_t portal;
  UT_hash_handle hh;
  char key[SIGNIFICANT_BYTES];
};

static size_t key_len(span_t name) {
  return name.len < SIGNIFICANT_BYTES ? name.len : SIGNIFICANT_BYTES;
}

static struct name *find(struct name *table, span_t name) {
  struct name *entry = NULL;
  HASH_FIND(hh, table, name.len ? name.base : "", key_len(name), entry);
  return entry;
}

static struct name *find_or_add(struct name **table, span_t name) {
  struct name *entry = find(*table, name);
  if (entry || !(entry = calloc(1, sizeof *entry)))
    return entry;
  memcpy(entry->key, name.len ? name.base : "", key_len(name));
  HASH_ADD(hh, *table, key, key_len(name), entry);
  if (entry->hh.tbl)
    return entry;
  free(entry);
  return NULL;
}

static void discard(struct name **table, struct name *entry) {
  HASH_DEL(*table, entry);
  prepared_release(entry->portal.prepared);
  planned_release(entry->portal.planned);
  buf_free(&entry->portal.parameters);
  free(entry);
}

prepared_t *prepared_share(prepared_t *prepared) {
  if (prepared)
    prepared->references++;
  return prepared;
}

void prepared_release(prepared_t *prepared) {
  if (!prepared || --prepared->references > 0)
    return;
  planned_release(prepared->planned);
  request_release(prepared->request);
  buf_free(&prepared->parameter_types);
  free(prepared);
}

prepared_t *registry_latest(const registry_t *registry, span_t name) {
  const struct name *entry = find(registry->statements, name);
  return entry ? entry->top : NULL;
}

prepared_t *registry_find(const registry_t *registry, span_t name) {
  prepared_t *latest = registry_latest(registry, name);
  return latest && latest->request ? latest : NULL;
}

prepared_t *registry_change(registry_t *registry, span_t name, uint64_t batch) {
  prepared_t *change = calloc(1, sizeof *change);
  struct name *entry = change ? find_or_add(&registry->statements, name) : NULL;
  if (!entry) {
    free(change);
    return NULL;
  }
  *change = (prepared_t){.references = 2, .batch = batch, .name = entry, .below = entry->top};
  if (entry->top)
    entry->top->above = change;
  return entry->top = change;
}

static void unlink_layer(registry_t *registry, prepared_t *layer) {
  struct name *entry = layer->name;
  if (layer->below)
    layer->below->above = layer->above;
  *(layer->above ? &layer->above->below : &entry->top) = layer->below;
  layer->name = NULL;
  layer->above = layer->below = NULL;
  prepared_release(layer);
  if (!entry->top)
    discard(&registry->statements, entry);
}

void registry_settle(registry_t *registry, prepared_t *change, bool has_happened) {
  change->is_confirmed = has_happened;
  while (has_happened && change->below)
    unlink_layer(registry, change->below);
  if (change->name && (!has_happened || !change->request))
    unlink_layer(registry, change);
  prepared_release(change);
}

/* Only the lowest layer of a name can be a confirmed one. */
static void drop_confirmed(registry_t *registry, bool spares_unnamed) {
  for (struct name *entry = registry->statements, *next; entry; entry = next) {
    next = entry->hh.next;
    prepared_t *lowest = entry->top;
    while (lowest->below)
      lowest = lowest->below;
    if (lowest->is_confirmed && !(spares_unnamed && entry->hh.keylen == 0))
      unlink_layer(registry, lowest);
  }
}

void registry_drop_named(registry_t *registry) {
  drop_confirmed(registry, true);
}

portal_t *registry_find_portal(const registry_t *registry, span_t name) {
  struct name *entry = find(registry->portals, name);
  return entry ? &entry->portal : NULL;
}

portal_t *registry_open_portal(registry_t *registry, span_t name, prepared_t *prepared) {
  registry_close_portal(registry, name);
  struct name *entry = find_or_add(&registry->portals, name);
  if (!entry)
    return NULL;
  entry->portal =
      (portal_t){.prepared = prepared_share(prepared), .planned = planned_share(prepared->planned)};
  return &entry->portal;
}

void registry_close_portal(registry_t *registry, span_t name) {
  struct name *entry = find(registry->portals, name);
  if (entry)
    discard(&registry->portals, entry);
}

void registry_close_portals(registry_t *registry, uint32_t batch) {
  for (struct name *entry = registry->portals, *next; entry; entry = next) {
    next = entry->hh.next;
    if (batch - entry->portal.batch <= INT32_MAX)
      discard(&registry->portals, entry);
  }
}

void registry_free(registry_t *registry) {
  while (registry->portals)
    discard(&registry->portals, registry->portals);
  drop_confirmed(registry, false);
}
