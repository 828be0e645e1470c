// A block: the usable rows of one fixed range of the table, sorted by cell: by subgroup,
// and within that by arm.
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
  int64_t narrow_sparse;   // the same for the sparse values alone
  int64_t dense_columns;   // int32_t [dense_count], ascending
  int64_t dense;           // [dense_count][rows]
  int64_t row_starts;      // int32_t [rows + 1], into the next two
  int64_t sparse_columns;  // int32_t, ascending within a row
  int64_t sparse;
} pb_panel;

typedef struct pb_block {
  int64_t bytes;
  int64_t index;  // it covers the table from row index * PB_BLOCK_ROWS
  int64_t rows;
  int64_t cell_starts;        // int32_t [cells + 1]
  int64_t positions;          // uint16_t [rows]: each row's place in that range
  int64_t outcomes;           // double [response][rows]; NaN where missing
  int64_t fields[PB_FIELDS];  // double [rows]; 0 for a field that the design lacks
  pb_panel panels[PB_USES];   // by matrix
} pb_block;

#define PB_BLOCK_ARRAY(type, block, offset) ((const type *)((const char *)(block) + (offset)))

PB_INLINE int64_t pb_cell_start(const pb_block *block, int cell) {
  return PB_BLOCK_ARRAY(int32_t, block, block->cell_starts)[cell];
}

PB_INLINE const double *pb_block_outcome(const pb_block *block, int64_t outcome) {
  return PB_BLOCK_ARRAY(double, block, block->outcomes) + outcome * block->rows;
}

PB_INLINE double pb_block_field(const pb_block *block, pb_row_field field, int64_t row,
                                double otherwise) {
  const int64_t offset = block->fields[field];
  return offset ? PB_BLOCK_ARRAY(double, block, offset)[row] : otherwise;
}

PB_INLINE int64_t pb_table_row(const pb_block *block, int64_t row) {
  return block->index * PB_BLOCK_ROWS + PB_BLOCK_ARRAY(uint16_t, block, block->positions)[row];
}

// The unit that a row is resampled with: its cluster, or itself.
PB_INLINE int64_t pb_block_unit(const pb_block *block, int64_t row) {
  if (!block->fields[PB_FIELD_CLUSTER]) return pb_table_row(block, row);
  return (int64_t)pb_block_field(block, PB_FIELD_CLUSTER, row, 0);
}

// How many copies of a row are resampled one by one. In a cluster they go together, as one.
PB_INLINE double pb_block_copies(const pb_block *block, int64_t row) {
  return block->fields[PB_FIELD_CLUSTER] ? 1 : pb_block_field(block, PB_FIELD_FREQUENCY, row, 1);
}

// The weight of each of them.
PB_INLINE double pb_block_weight(const pb_block *block, int64_t row) {
  const double together =
      block->fields[PB_FIELD_CLUSTER] ? pb_block_field(block, PB_FIELD_FREQUENCY, row, 1) : 1;
  return together * pb_block_field(block, PB_FIELD_WEIGHT, row, 1);
}

// `array` is the panel's `dense` or `sparse`.
PB_INLINE double pb_panel_value(const pb_block *block, const pb_panel *panel, int64_t array,
                                int64_t index) {
  const int64_t is_float = array == panel->sparse ? panel->narrow_sparse : panel->narrow;
  return is_float ? PB_BLOCK_ARRAY(float, block, array)[index]
                  : PB_BLOCK_ARRAY(double, block, array)[index];
}

#endif
