// A block: the usable rows of one fixed range of the table, the controls first.
//
// It is one flat allocation, with byte offsets in place of pointers, so that it can be copied to
// a device as it is.
#ifndef PB_KERNELS_BLOCK_H
#define PB_KERNELS_BLOCK_H

#include "kernels/base/kinds.h"
#include "kernels/math/portable.h"

// A non-zero of a sparse column costs the bootstrap about as much as this many dense cells, so a
// column is sparse in the blocks where it has at most one in that many.
enum { PB_SPARSE_COST = 4 };

// One design matrix's rows, in the user's units.
typedef struct pb_panel {
  int64_t dense_count;
  int64_t narrow;          // 1 if every value is exact as a float and is stored as one
  int64_t dense_columns;   // int32_t [dense_count], ascending
  int64_t dense;           // [dense_count][rows]
  int64_t row_starts;      // int32_t [rows + 1], into the next two
  int64_t sparse_columns;  // int32_t, ascending within a row
  int64_t sparse;
} pb_panel;

typedef struct pb_block {
  int64_t bytes;
  int64_t index;                   // it covers the table from row index * PB_BLOCK_ROWS
  int64_t arm_start[PB_ARMS + 1];  // the last is the number of rows
  int64_t positions;               // uint16_t [rows]: each row's place in that range
  int64_t outcomes;                // double [outcome][rows]; NaN where missing
  pb_panel panels[PB_USES];        // by matrix
} pb_block;

#define PB_BLOCK_ARRAY(type, block, offset) ((const type *)((const char *)(block) + (offset)))

PB_INLINE int64_t pb_block_rows(const pb_block *block) {
  return block->arm_start[PB_ARMS];
}

PB_INLINE const double *pb_block_outcome(const pb_block *block, int64_t outcome) {
  return PB_BLOCK_ARRAY(double, block, block->outcomes) + outcome * pb_block_rows(block);
}

// The table's numbers for `count` of the block's rows.
PB_INLINE void pb_block_table_rows(const pb_block *block, int64_t first, int64_t count,
                                   int64_t *rows) {
  const uint16_t *positions = PB_BLOCK_ARRAY(uint16_t, block, block->positions) + first;
  for (int64_t i = 0; i < count; i++) rows[i] = block->index * PB_BLOCK_ROWS + positions[i];
}

// `array` is the panel's `dense` or `sparse`.
PB_INLINE double pb_panel_value(const pb_block *block, const pb_panel *panel, int64_t array,
                                int64_t index) {
  return panel->narrow ? PB_BLOCK_ARRAY(float, block, array)[index]
                       : PB_BLOCK_ARRAY(double, block, array)[index];
}

#endif
