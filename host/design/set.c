#include "host/design/set.h"

#include <xxhash.h>

// A key is known by its 128-bit hash alone.
typedef struct pb_set_slot {
  XXH128_hash_t hash;
  void *record;
} pb_set_slot;

static pb_set_slot *find_slot(const pb_set *set, XXH128_hash_t hash) {
  for (uint64_t i = hash.low64;; i++) {
    pb_set_slot *slot = &set->slots[i & (uint64_t)(set->capacity - 1)];
    if (!slot->record || XXH128_isEqual(slot->hash, hash)) return slot;
  }
}

static bool grow(pb_set *set) {
  pb_set larger = *set;
  larger.capacity = set->capacity ? 4 * set->capacity : 64;
  larger.slots = PB_NEW(set->arena, pb_set_slot, larger.capacity);
  if (!larger.slots) return false;
  for (int64_t i = 0; i < set->capacity; i++) {
    if (set->slots[i].record) *find_slot(&larger, set->slots[i].hash) = set->slots[i];
  }
  *set = larger;
  return true;
}

void *pb_set_record(pb_set *set, const void *key, size_t size) {
  if (2 * set->count >= set->capacity && !grow(set)) return NULL;
  const XXH128_hash_t hash = XXH3_128bits(key, size);
  pb_set_slot *slot = find_slot(set, hash);
  if (!slot->record) {
    *slot = (pb_set_slot){hash, pb_arena_take(set->arena, 1, set->record_size)};
    set->count++;
  }
  return slot->record;
}
