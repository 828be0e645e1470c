// Evaluated rows as a block: sorted by cell, in the narrowest exact type, sparse where that pays.
#ifndef PB_COHORT_PACK_H
#define PB_COHORT_PACK_H

#include "host/design/design.h"
#include "kernels/block.h"

// One thread's scratch space, and the plan for one block.
typedef struct pb_packer {
  const pb_design *design;
  const pb_design_rows *rows;
  pb_block header;
  bool *is_dense[PB_USES];  // [matrix][column]
  // [matrix][position]: the entries that it takes from `rows->sparse`.
  int32_t *read_counts[PB_USES];
  pb_nonzero *row;  // room for any row's entries, twice
  int32_t cell_starts[PB_MOST_GROUPS * PB_MOST_ARMS + 1];
  uint16_t order[PB_BLOCK_ROWS];   // the position of each packed row
  int32_t cursors[PB_BLOCK_ROWS];  // by position
} pb_packer;

pb_packer *pb_packer_new(const pb_design *design, pb_arena *arena);

// No block of this design is larger.
int64_t pb_largest_block_bytes(const pb_design *design);

// Returns the block's size. `rows` must last until it is packed.
int64_t pb_plan_block(pb_packer *packer, const pb_design_rows *rows);
void pb_pack_block(pb_packer *packer, pb_block *block);

// out[the matrix's columns], with the intercept.
void pb_unpack_row(const pb_block *block, int matrix, int64_t columns, int64_t row, double *out);

#endif
