// Makes a block ready for the float passes: see pb_strips.
#include "kernels/cpu/tile_rows.h"

_Static_assert(PB_TILE_ROWS % PB_STRIP_ROWS == 0, "a tile is a whole number of strips");

enum { AHEAD = 24 };  // entries, by which a sort fetches the places that it will write

static void round_tile(pb_strip_matrix *matrix, const pb_tile *tile, int64_t first_row,
                       int64_t first_strip) {
  const int64_t dense = matrix->dense_count = tile->dense_count;
  memcpy(matrix->dense_columns, tile->dense_columns, dense * sizeof(int32_t));
  for (int64_t start = 0; start < tile->rows; start += PB_STRIP_ROWS) {
    const int64_t rows = pb_min(PB_STRIP_ROWS, tile->rows - start);
    float *strip = matrix->dense + (first_strip * PB_STRIP_ROWS + start) * dense;
    for (int64_t slot = 0; slot < dense; slot++) {
      const double *from = tile->dense + slot * PB_TILE_ROWS + start;
      for (int64_t row = 0; row < rows; row++) strip[slot * PB_STRIP_ROWS + row] = (float)from[row];
    }
  }
  const int32_t base = matrix->row_starts[first_row];
  for (int64_t row = 1; row <= tile->rows; row++) {
    matrix->row_starts[first_row + row] = base + tile->row_starts[row];
  }
  const int64_t count = tile->row_starts[tile->rows];
  memcpy(matrix->sparse_columns + base, tile->sparse_columns, count * sizeof(int32_t));
  for (int64_t at = 0; at < count; at++) matrix->sparse[base + at] = (float)tile->sparse[at];
}

// A counting sort of the rows from `first` to `end`, which are span number `span`.
static void sort_span(const pb_strip_matrix *matrix, int64_t columns, int64_t span, int64_t first,
                      int64_t end) {
  const int32_t *restrict starts = matrix->row_starts;
  const int32_t *restrict sparse_columns = matrix->sparse_columns;
  int32_t *restrict cursors = matrix->cursors;
  for (int32_t at = starts[first], last = starts[end]; at < last; at++)
    cursors[sparse_columns[at]]++;
  int32_t run = matrix->span_runs[span];
  for (int32_t column = 0, at = starts[first]; column < columns; column++) {
    const int32_t count = cursors[column];
    cursors[column] = at;
    matrix->runs[run] = (pb_column_run){column, at += count};
    run += count > 0;
  }
  matrix->span_runs[span + 1] = run;
  pb_column_entry *restrict entries = matrix->entries;
  const int32_t last_ahead = starts[end] - AHEAD;
  for (int64_t row = first; row < end; row++) {
    for (int32_t at = starts[row], last = starts[row + 1]; at < last; at++) {
      if (at < last_ahead) __builtin_prefetch(entries + cursors[sparse_columns[at + AHEAD]], 1);
      entries[cursors[sparse_columns[at]]++] =
          (pb_column_entry){(int32_t)(row - first), matrix->sparse[at]};
    }
  }
  memset(cursors, 0, columns * sizeof *cursors);
}

static void sort_spans(const pb_strips *strips, const pb_pass *pass, int matrix) {
  int64_t span = 0;
  for (int cell = 0; cell < pass->groups * pass->arms; cell++) {
    const int64_t end = pb_cell_start(strips->block, cell + 1);
    for (int64_t first = pb_cell_start(strips->block, cell); first < end; first += PB_SPAN_ROWS) {
      sort_span(&strips->matrices[matrix], pass->bases[matrix].columns, span++, first,
                pb_min(end, first + PB_SPAN_ROWS));
    }
  }
}

static void prepare_tile(const pb_strips *strips, const tile_task *task, int cell) {
  const pb_pass *pass = task->pass;
  int64_t place = 0;
  for (const pb_job *job = pass->jobs; job < pass->jobs + pass->job_count; job++) {
    if (job->group != cell / pass->arms) continue;
    const pb_rows_f64 rows = evaluate(task, job, PB_FULL_SAMPLE);
    pb_anchor_values(&rows, task->scratch->evaluation, &job->units,
                     pb_anchor_of(strips, cell, place++, task->first), 1, strips->anchor_size);
  }
}

void PB_FOR_SET(pb_prepare)(pb_strips *strips, const pb_pass *pass, const pb_block *block,
                            pb_scratch *scratch) {
  strips->block = block;
  for (int64_t row = 0; row < block->rows; row++) strips->units[row] = pb_unit_of(block, row);
  tile_task task = {pass, block, scratch, .arm = 0};
  int64_t strip = 0;
  for (int cell = 0; cell < pass->groups * pass->arms; cell++) {
    const int64_t end = pb_cell_start(block, cell + 1);
    task.arm = cell % pass->arms;
    for (task.first = pb_cell_start(block, cell); task.first < end; task.first += PB_TILE_ROWS) {
      task.count = (int)pb_min(PB_TILE_ROWS, end - task.first);
      load_tiles(&task);
      for (int matrix = 0; matrix < pass->matrix_count; matrix++)
        round_tile(&strips->matrices[matrix], &scratch->tiles[matrix], task.first, strip);
      prepare_tile(strips, &task, cell);
      strip += pb_divide_up(task.count, PB_STRIP_ROWS);
    }
  }
  for (int matrix = 0; matrix < pass->matrix_count; matrix++) {
    if (strips->matrices[matrix].entries) sort_spans(strips, pass, matrix);
  }
}
