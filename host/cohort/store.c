#include "host/cohort/store.h"

#include <omp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "host/cohort/pack.h"
#include "kernels/base/status.h"

typedef struct reader {
  pb_evaluator *evaluator;
  pb_packer *packer;
} reader;

struct pb_store {
  pb_arena arena;
  pb_design *design;
  int threads;
  reader *readers;  // [threads]
  atomic_int_fast64_t rows;

  char *region;  // of the kept blocks; its pages cost nothing until they are written
  int64_t region_bytes;
  atomic_int_fast64_t wanted_bytes;
  const pb_block **kept;  // [blocks]; NULL where one did not fit

  int64_t slot_bytes;
  char *slots;             // [most_blocks][slot_bytes], for the others
  const pb_block **batch;  // [most_blocks]
};

static pb_status read_block(pb_store *store, int64_t index, int64_t slot, bool first_sweep,
                            pb_error *error) {
  const reader *self = &store->readers[omp_get_thread_num()];
  pb_design_rows rows;
  PB_TRY(pb_design_evaluate(self->evaluator, index, first_sweep, &rows, error));
  const int64_t bytes = pb_plan_block(self->packer, &rows);
  pb_block *block = (pb_block *)(store->slots + slot * store->slot_bytes);
  if (first_sweep) {
    store->rows += pb_block_rows(&self->packer->header);
    const int64_t offset = atomic_fetch_add(&store->wanted_bytes, bytes);
    if (offset + bytes > store->region_bytes) return PB_OK;
    store->kept[index] = block = (pb_block *)(store->region + offset);
  }
  pb_pack_block(self->packer, block);
  store->batch[slot] = block;
  return PB_OK;
}

// Reports the failure that comes first in the file, whichever thread meets it.
static pb_status read_blocks(pb_store *store, int64_t first, int64_t count, bool first_sweep,
                             pb_error *error) {
  const int64_t first_row = first * PB_BLOCK_ROWS;
  PB_TRY(pb_design_prepare(store->design, first_row,
                           pb_min(count * PB_BLOCK_ROWS, store->design->rows - first_row), error));
  pb_status status = PB_OK;
  int64_t failed_slot = count;
#pragma omp parallel for schedule(dynamic) num_threads(store->threads) if (count > 1)
  for (int64_t slot = 0; slot < count; slot++) {
    if (store->kept[first + slot]) continue;
    pb_error own_error;
    const pb_status own = read_block(store, first + slot, slot, first_sweep, &own_error);
    if (own == PB_OK) continue;
#pragma omp critical(pb_store_failure)
    if (slot < failed_slot) {
      failed_slot = slot;
      status = own;
      *error = own_error;
    }
  }
  return status;
}

static bool allocate(pb_store *store, int64_t keep_bytes, int64_t most_blocks) {
  pb_arena *arena = &store->arena;
  const int64_t blocks = pb_block_count(store->design);
  store->slot_bytes = pb_largest_block_bytes(store->design);
  const int64_t region_bytes = pb_min(keep_bytes, blocks * store->slot_bytes);
  void *region = mmap(NULL, region_bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (region != MAP_FAILED) {
    store->region = region;
    store->region_bytes = region_bytes;
    (void)madvise(region, region_bytes, MADV_HUGEPAGE);
  }
  const bool may_stream = store->region_bytes < blocks * store->slot_bytes;
  store->slots = PB_NEW(arena, char, may_stream ? most_blocks * store->slot_bytes : 0);
  store->kept = PB_NEW(arena, const pb_block *, blocks);
  store->batch = PB_NEW(arena, const pb_block *, most_blocks);
  store->readers = PB_NEW(arena, reader, store->threads);
  for (int thread = 0; !arena->failed && thread < store->threads; thread++) {
    store->readers[thread].packer = pb_packer_new(store->design, arena);
    store->readers[thread].evaluator = pb_evaluator_new(store->design);
    if (!store->readers[thread].evaluator) return false;
  }
  return !arena->failed;
}

static void free_evaluators(pb_store *store) {
  for (int thread = 0; store->readers && thread < store->threads; thread++) {
    pb_evaluator_free(store->readers[thread].evaluator);
  }
  store->readers = NULL;
}

pb_status pb_store_open(pb_design *design, const pb_options *options, int threads,
                        int64_t keep_bytes, int64_t most_blocks, pb_store **store,
                        pb_error *error) {
  pb_store *self = *store = calloc(1, sizeof **store);
  if (!self) return PB_OUT_OF_MEMORY(error);
  const int64_t blocks = pb_block_count(design);
  self->design = design;
  self->threads = (int)pb_max(1, pb_min(threads, blocks));
  if (!allocate(self, keep_bytes, most_blocks)) return PB_OUT_OF_MEMORY(error);
  for (int64_t first = 0; first < blocks; first += most_blocks) {
    pb_report_progress(options, "reading", (double)first / (double)blocks);
    PB_TRY(read_blocks(self, first, pb_min(most_blocks, blocks - first), true, error));
  }
  pb_report_progress(options, "reading", 1);
  if (pb_store_keeps_all(self)) free_evaluators(self);
  return PB_OK;
}

void pb_store_close(pb_store *store) {
  if (!store) return;
  free_evaluators(store);
  if (store->region) munmap(store->region, store->region_bytes);
  pb_arena_free(&store->arena);
  free(store);
}

int64_t pb_store_rows(const pb_store *store) {
  return store->rows;
}

bool pb_store_keeps_all(const pb_store *store) {
  return store->wanted_bytes <= store->region_bytes;
}

pb_status pb_store_get(pb_store *store, int64_t first, int64_t count,
                       const pb_block *const **blocks, pb_error *error) {
  bool all_kept = true;
  for (int64_t slot = 0; slot < count; slot++) {
    store->batch[slot] = store->kept[first + slot];
    all_kept = all_kept && store->batch[slot];
  }
  *blocks = store->batch;
  return all_kept ? PB_OK : read_blocks(store, first, count, false, error);
}
