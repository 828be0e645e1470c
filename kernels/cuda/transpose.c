// A block's designs by column, made on the host by a counting sort as the block is packed to go.
#include "kernels/cuda/wide.h"

enum { ALIGNMENT = 64 };

typedef struct sorter {
  const pb_block *block;
  const pb_panel *panel;
  char *copy;
  pb_transpose at;
  int32_t *cursors;  // the starts, one place on
} sorter;

static void put(const sorter *self, int32_t column, int64_t row, double value) {
  const int32_t place = self->cursors[column]++;
  ((uint16_t *)(self->copy + self->at.rows))[place] = (uint16_t)row;
  if (self->panel->narrow) {
    ((float *)(self->copy + self->at.values))[place] = (float)value;
  } else {
    ((double *)(self->copy + self->at.values))[place] = value;
  }
}

static void sort(const sorter *self, int64_t columns) {
  const pb_block *block = self->block;
  const pb_panel *panel = self->panel;
  const int32_t *dense = PB_BLOCK_ARRAY(int32_t, block, panel->dense_columns);
  const int32_t *sparse = PB_BLOCK_ARRAY(int32_t, block, panel->sparse_columns);
  const int32_t *starts = PB_BLOCK_ARRAY(int32_t, block, panel->row_starts);
  memset(self->cursors - 1, 0, (columns + 1) * sizeof(int32_t));
  for (int64_t slot = 0; slot < panel->dense_count; slot++)
    self->cursors[dense[slot]] = (int32_t)block->rows;
  for (int32_t at = 0; at < starts[block->rows]; at++) self->cursors[sparse[at]]++;
  for (int32_t column = 0, start = 0; column < columns; column++) {
    const int32_t count = self->cursors[column];
    self->cursors[column] = start;
    start += count;
  }
  for (int64_t slot = 0; slot < panel->dense_count; slot++) {
    for (int64_t row = 0; row < block->rows; row++)
      put(self, dense[slot], row,
          pb_panel_value(block, panel, panel->dense, slot * block->rows + row));
  }
  for (int64_t row = 0; row < block->rows; row++) {
    for (int32_t at = starts[row]; at < starts[row + 1]; at++)
      put(self, sparse[at], row, pb_panel_value(block, panel, panel->sparse, at));
  }
}

static int64_t reserve(int64_t *bytes, int64_t count, size_t size) {
  const int64_t offset = *bytes;
  *bytes += pb_round_up(count * (int64_t)size, ALIGNMENT);
  return offset;
}

int64_t pb_transpose_block(const pb_pass *pass, const pb_block *block, char *copy) {
  int64_t bytes = block->bytes;
  if (pass->bases[0].design_columns == 0) return bytes;
  reserve(&bytes, pass->matrix_count, sizeof(pb_transpose));
  for (int matrix = 0; matrix < pass->matrix_count; matrix++) {
    const pb_panel *panel = &block->panels[matrix];
    const int64_t columns = pass->bases[matrix].design_columns;
    const int64_t count = panel->dense_count * block->rows +
                          PB_BLOCK_ARRAY(int32_t, block, panel->row_starts)[block->rows];
    pb_transpose at;
    at.column_starts = reserve(&bytes, columns + 1, sizeof(int32_t));
    at.rows = reserve(&bytes, count, sizeof(uint16_t));
    at.values = reserve(&bytes, count, panel->narrow ? sizeof(float) : sizeof(double));
    if (!copy) continue;
    ((pb_transpose *)(copy + block->bytes))[matrix] = at;
    sort(&(sorter){block, panel, copy, at, (int32_t *)(copy + at.column_starts) + 1}, columns);
  }
  return bytes;
}
