// A block made ready for the float passes: rounded, cut into strips that stay in the first-level
// cache, and anchored at the full-sample fit. All replicates then share it.
#ifndef PB_CPU_STRIPS_H
#define PB_CPU_STRIPS_H

#include "kernels/cpu/double_pass.h"

enum {
  PB_STRIP_ROWS = 48,
  PB_STRIP_BLOCKS = 2,  // prepared at a time, for each thread
};

typedef struct pb_strip_matrix {
  int64_t dense_count;
  int32_t *dense_columns;
  float *dense;         // [strip][dense_count][PB_STRIP_ROWS]; an arm starts a new strip
  int32_t *row_starts;  // [rows + 1], into the next two
  int32_t *sparse_columns;
  float *sparse;
} pb_strip_matrix;

typedef struct pb_strips {
  const pb_block *block;
  pb_strip_matrix matrices[PB_USES];
  pb_anchor *anchors;  // [job][rows]
} pb_strips;

// For any block. Check the arena afterwards.
void pb_strips_allocate(pb_strips *strips, const pb_pass *pass, pb_arena *arena);

void pb_strips_prepare(pb_strips *strips, const pb_pass *pass, const pb_block *block,
                       pb_double_scratch *scratch);

#endif
