// PB_PASS_EXITS on the processor. Adding each row to its bin as it comes would wait for memory at
// every row. So the weights of a span of blocks are kept, and each outcome then goes through them
// in the order of its bins, with a band that fits the cache and sums that stay in registers.
#ifndef PB_CPU_EXIT_SPAN_H
#define PB_CPU_EXIT_SPAN_H

#include "kernels/base/arena.h"
#include "kernels/pass.h"

// It is fixed, so that the bits depend on neither the threads nor the memory.
enum { PB_SPAN_BLOCKS = 32 };
enum { PB_SPAN_ROW_BYTES = 2 * sizeof(int32_t) + sizeof(uint8_t) };  // of each exit job

static inline int64_t pb_span_rows(int64_t table_rows) {
  return pb_min(PB_SPAN_BLOCKS, pb_divide_up(table_rows, PB_BLOCK_ROWS)) * PB_BLOCK_ROWS;
}

typedef struct pb_exit_span {
  const pb_pass *pass;
  int threads;
  int64_t capacity;  // in rows; each block takes PB_BLOCK_ROWS of them
  int64_t blocks;
  float *bands;  // [band][capacity][PB_BAND]
  struct pb_exit_list *lists;
} pb_exit_span;

// Clears the totals. Check the arena afterwards.
void pb_exit_span_open(pb_exit_span *span, const pb_pass *pass, int threads, pb_arena *arena);

// After the weights of that many more blocks are written.
void pb_exit_span_take(pb_exit_span *span, const pb_block *const *blocks, int64_t count);

// Adds its rows to the totals, and empties it.
void pb_exit_span_flush(pb_exit_span *span);

#endif
