// Rows out of a matrix that is stored by columns. Any row may have entries anywhere in it, so one
// pass over all of them fills a window of as many rows as a share of the memory holds.
#include <stdlib.h>
#include <string.h>

#include "host/table/sparse/compressed.h"

enum { ENTRY_BYTES = sizeof(uint32_t) + sizeof(double), AMPLE_WINDOW_BYTES = 1 << 29 };
_Static_assert(PB_MAX_COLUMNS <= 1 << PB_COLUMN_BITS && PB_BLOCK_ROWS <= 1 << (32 - PB_COLUMN_BITS),
               "a place fits 32 bits");

static int64_t block_count(const pb_compressed *matrix) {
  return pb_divide_up(matrix->table->rows, PB_BLOCK_ROWS);
}

static pb_span all_entries(const pb_compressed *matrix) {
  return (pb_span){0, matrix->column_starts[matrix->block.width]};
}

static pb_status count_entries(void *context, int64_t first, int64_t count, const double *indices,
                               const double *values, pb_error *error) {
  (void)first, (void)values;
  const pb_compressed *matrix = context;
  for (int64_t i = 0; i < count; i++)
    matrix->block_starts[(int64_t)indices[i] / PB_BLOCK_ROWS + 1]++;
  return pb_check_stop(matrix->table->options, error);
}

pb_status pb_columns_index(pb_compressed *matrix, pb_error *error) {
  const int64_t width = matrix->block.width;
  matrix->column_starts = PB_NEW(&matrix->table->arena, int64_t, width + 1);
  if (!matrix->column_starts) return PB_OUT_OF_MEMORY(error);
  PB_TRY(pb_compressed_starts(matrix, 0, width + 1, matrix->column_starts, error));
  PB_TRY(pb_compressed_entries(matrix, all_entries(matrix), false, count_entries, matrix, error));
  for (int64_t i = 0; i < block_count(matrix); i++)
    matrix->block_starts[i + 1] += matrix->block_starts[i];
  return PB_OK;
}

static int64_t window_entries(const pb_compressed *matrix, int64_t blocks) {
  const int64_t share = pb_min(AMPLE_WINDOW_BYTES, matrix->table->memory_allowed / 10);
  return pb_min(all_entries(matrix).end,
                pb_max(share / ENTRY_BYTES, blocks * matrix->block.most_entries));
}

int64_t pb_columns_memory(const pb_compressed *matrix, int64_t blocks) {
  return window_entries(matrix, blocks) * ENTRY_BYTES;
}

typedef struct filling {
  pb_compressed *matrix;
  pb_span blocks;
  int64_t *next;  // [blocks]: the number of each one's next entry
  int64_t column;
} filling;

static pb_status place_entries(void *context, int64_t first, int64_t count, const double *indices,
                               const double *values, pb_error *error) {
  filling *f = context;
  const pb_compressed *matrix = f->matrix;
  const int64_t origin = matrix->block_starts[f->blocks.first];
  for (int64_t i = 0; i < count; i++) {
    const int64_t row = (int64_t)indices[i];
    const int64_t block = row / PB_BLOCK_ROWS;
    if (block < f->blocks.first || block >= f->blocks.end) continue;
    while (matrix->column_starts[f->column + 1] <= first + i) f->column++;
    const int64_t at = f->next[block - f->blocks.first]++;
    if (at == matrix->block_starts[block + 1]) return pb_fail_changed(matrix->table, error);
    matrix->places[at - origin] = (uint32_t)(row % PB_BLOCK_ROWS << PB_COLUMN_BITS | f->column);
    matrix->values[at - origin] = values[i];
  }
  return pb_check_stop(matrix->table->options, error);
}

pb_status pb_columns_prepare(pb_compressed *matrix, pb_span blocks, pb_error *error) {
  if (blocks.first >= matrix->window.first && blocks.end <= matrix->window.end) return PB_OK;
  const int64_t *starts = matrix->block_starts;
  const int64_t room = window_entries(matrix, pb_span_length(blocks));
  if (room == all_entries(matrix).end) blocks.first = 0;
  while (blocks.end < block_count(matrix) && starts[blocks.end + 1] - starts[blocks.first] <= room)
    blocks.end++;
  free(matrix->places);
  free(matrix->values);
  matrix->window = (pb_span){0, 0};
  matrix->places = calloc(room + 1, sizeof *matrix->places);
  matrix->values = calloc(room + 1, sizeof *matrix->values);
  pb_arena scratch = {0};
  filling f = {matrix, blocks,
               PB_COPY(&scratch, int64_t, starts + blocks.first, pb_span_length(blocks)), 0};
  const pb_status status =
      matrix->places && matrix->values && f.next
          ? pb_compressed_entries(matrix, all_entries(matrix), true, place_entries, &f, error)
          : PB_OUT_OF_MEMORY(error);
  pb_arena_free(&scratch);
  if (status == PB_OK) matrix->window = blocks;
  return status;
}

void pb_rows_from_places(const uint32_t *places, const double *values, int64_t count,
                         int64_t first_column, pb_sparse_rows *out) {
  int32_t next[PB_BLOCK_ROWS] = {0};
  for (int64_t i = 0; i < count; i++) next[places[i] >> PB_COLUMN_BITS]++;
  out->starts[0] = 0;
  for (int row = 0; row < PB_BLOCK_ROWS; row++) out->starts[row + 1] = out->starts[row] + next[row];
  memcpy(next, out->starts, sizeof next);
  for (int64_t i = 0; i < count; i++) {
    const int64_t column = first_column + places[i] % (1 << PB_COLUMN_BITS);
    out->entries[next[places[i] >> PB_COLUMN_BITS]++] = (pb_nonzero){(int32_t)column, values[i]};
  }
}
