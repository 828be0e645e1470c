// Records found by the bytes of a key, so that equal things are made once.
#ifndef PB_DESIGN_SET_H
#define PB_DESIGN_SET_H

#include "kernels/base/arena.h"

// Set `arena` and `record_size`, and zero the rest.
typedef struct pb_set {
  pb_arena *arena;
  size_t record_size;
  int64_t count;
  int64_t capacity;
  struct pb_set_slot *slots;
} pb_set;

// The key's record, which is zeroed when new and never moves. NULL when out of memory.
void *pb_set_record(pb_set *set, const void *key, size_t size);

#endif
