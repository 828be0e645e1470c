// The runs' entries in one block of rows: their hash, and those that are missing or too large.
#include <string.h>

#include "host/design/evaluator.h"

// The last steps of SplitMix64.
static inline uint64_t mix(uint64_t x) {
  x = (x ^ x >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
  x = (x ^ x >> 27) * UINT64_C(0x94D049BB133111EB);
  return x ^ x >> 31;
}

// A sum, so that neither the columns' order nor their storage matters.
uint64_t pb_nonzeros_hash(const pb_evaluator *e) {
  const uint64_t *keys = e->state->run_keys;
  uint64_t sum = 0;
  for (const pb_sparse_rows *s = e->block.sparse; s < e->block.sparse + e->rows.sparse_count; s++) {
    for (int64_t i = 0; i < e->block.count; i++) {
      const uint64_t row = mix((uint64_t)i + 1);
      for (int64_t k = s->starts[i]; k < s->starts[i + 1]; k++) {
        const uint64_t key = keys[s->entries[k].column];
        const double value = isnan(s->entries[k].value) ? NAN : s->entries[k].value;
        uint64_t bits = 0;
        memcpy(&bits, &value, sizeof bits);
        sum += key ? mix((key + row) ^ bits) : 0;
      }
    }
  }
  return sum;
}

pb_status pb_nonzeros_find_unusable(pb_evaluator *e, pb_unusable_taker *take, pb_error *error) {
  for (const pb_sparse_rows *s = e->block.sparse; s < e->block.sparse + e->rows.sparse_count; s++) {
    for (int64_t i = 0; i < e->block.count; i++) {
      for (const pb_nonzero *entry = s->entries + s->starts[i];
           entry < s->entries + s->starts[i + 1]; entry++) {
        if (!pb_is_usable(entry->value) && e->state->run_keys[entry->column])
          PB_TRY(take(e, i, entry, error));
      }
    }
  }
  return PB_OK;
}
