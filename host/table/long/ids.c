// Sets of ids.
#include <inttypes.h>
#include <string.h>

#include "host/table/identifier.h"
#include "host/table/long/state.h"
#include "host/table/text.h"

static int64_t slot_count(int64_t most) {
  int64_t count = 2;
  while (count < 2 * most) count *= 2;
  return count;
}

int64_t pb_ids_bytes(int64_t most) {
  return most * (int64_t)sizeof(pb_id) + slot_count(most) * (int64_t)sizeof(uint32_t);
}

pb_ids pb_ids_new(int64_t most, pb_arena *arena) {
  return (pb_ids){0, PB_NEW(arena, pb_id, most), PB_NEW(arena, uint32_t, slot_count(most)),
                  slot_count(most) - 1};
}

static uint32_t *slot_of(const pb_ids *ids, pb_id id) {
  for (uint64_t i = (int64_t)id.hash;; i++) {
    uint32_t *slot = &ids->slots[i & ids->mask];
    if (*slot == 0) return slot;
    const pb_id held = ids->ids[*slot - 1];
    if (held.hash == id.hash && !islessgreater(held.number, id.number)) return slot;
  }
}

int64_t pb_ids_find(const pb_ids *ids, pb_id id) {
  return (int64_t)*slot_of(ids, id) - 1;
}

void pb_ids_add(pb_ids *ids, pb_id id) {
  ids->ids[ids->count] = id;
  *slot_of(ids, id) = (uint32_t)++ids->count;
}

// A double holds a 64-bit integer to within 1,024, and the hash tells which of those it was.
static bool find_integer(pb_id id, uint64_t *magnitude) {
  const double size = fabs(id.number);
  if (size > 0x1p64 || size != floor(size)) return false;
  const uint64_t rounded = size == 0x1p64 ? UINT64_MAX : (uint64_t)size;
  const int64_t reach = size < 0x1p53 ? 0 : 1024;
  for (int64_t step = -reach; step <= reach; step++) {
    *magnitude = rounded + (uint64_t)step;
    if (reach == 0 || pb_identify_integer(id.number < 0, *magnitude) == id.hash) return true;
  }
  return false;
}

// The hash tells codes such as 0093 and 401.10 from their numbers, and so which zeros they had.
static const char *restore_zeros(const char *numeral, pb_id id, pb_arena *arena) {
  static const char zeros[] = "00000000000000000000";
  enum { MOST_AFTER = 6 };
  const bool is_whole = !strchr(numeral, '.');
  for (int after = 0; after <= MOST_AFTER; after++) {
    for (int before = 0; before < (int)sizeof zeros; before++) {
      char code[PB_NUMERAL_BYTES + 2 * sizeof zeros];
      const int size = snprintf(code, sizeof code, "%.*s%s%s%.*s", before, zeros, numeral,
                                is_whole && after > 0 ? "." : "", after, zeros);
      if (pb_identify_text(code, size) == id.hash) return pb_arena_print(arena, "%s", code);
    }
  }
  return pb_arena_print(arena, "%s", numeral);
}

const char *pb_id_label(const pb_column *column, pb_id id, pb_arena *arena) {
  uint64_t magnitude = 0;
  if (column->type == PB_TEXT) return column->levels[(int64_t)id.number];
  char numeral[PB_NUMERAL_BYTES];
  if (find_integer(id, &magnitude)) {
    snprintf(numeral, sizeof numeral, "%s%" PRIu64, id.number < 0 ? "-" : "", magnitude);
  } else {
    pb_spell_real(id.number, false, numeral);
  }
  return restore_zeros(numeral, id, arena);
}
