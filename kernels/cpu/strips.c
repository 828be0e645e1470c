#include "kernels/cpu/strips.h"

#include "kernels/base/clones.h"

_Static_assert(PB_TILE_ROWS % PB_STRIP_ROWS == 0, "a tile is a whole number of strips");

void pb_strips_allocate(pb_strips *strips, const pb_pass *pass, pb_arena *arena) {
  const int64_t rows = pb_min(PB_BLOCK_ROWS, pass->resampling.table_rows);
  const int64_t padded_rows = pb_round_up(rows, PB_STRIP_ROWS) + PB_STRIP_ROWS;
  for (int matrix = 0; matrix < pass->matrix_count; matrix++) {
    const int64_t columns = pass->bases[matrix].columns;
    strips->matrices[matrix] = (pb_strip_matrix){
        .dense_columns = PB_NEW(arena, int32_t, columns),
        .dense = PB_NEW(arena, float, columns *padded_rows),
        .row_starts = PB_NEW(arena, int32_t, rows + 1),
        .sparse_columns = PB_NEW(arena, int32_t, columns * rows / PB_SPARSE_COST),
        .sparse = PB_NEW(arena, float, columns *rows / PB_SPARSE_COST),
    };
  }
  strips->anchors = PB_NEW(arena, pb_anchor, pass->job_count * rows);
}

PB_CLONED static void round_tile(pb_strip_matrix *matrix, const pb_tile *tile, int64_t first_row,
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
  for (int32_t at = 0; at < tile->row_starts[tile->rows]; at++) {
    matrix->sparse_columns[base + at] = tile->sparse_columns[at];
    matrix->sparse[base + at] = (float)tile->sparse[at];
  }
}

PB_CLONED static void anchor_rows(const pb_job *job, int arm, const double *y,
                                  const double *predictors, int64_t rows, pb_anchor *anchors) {
  for (int64_t row = 0; row < rows; row++) {
    double predictor[PB_USES];
    for (int64_t use = 0; use < PB_USES; use++) {
      predictor[use] = predictors[use * PB_TILE_ROWS + row];
    }
    anchors[row] = pb_anchor_row(job->family, arm, y[row], predictor, job->units);
  }
}

void pb_strips_prepare(pb_strips *strips, const pb_pass *pass, const pb_block *block,
                       pb_double_scratch *scratch) {
  strips->block = block;
  int64_t strip = 0;
  for (int arm = 0; arm < PB_ARMS; arm++) {
    const int64_t end = block->arm_start[arm + 1];
    for (int64_t first = block->arm_start[arm]; first < end; first += PB_TILE_ROWS) {
      const int64_t rows = pb_min(PB_TILE_ROWS, end - first);
      pb_tiles_load(scratch->tiles, pass, block, first, rows);
      for (int matrix = 0; matrix < pass->matrix_count; matrix++) {
        round_tile(&strips->matrices[matrix], &scratch->tiles[matrix], first, strip);
      }
      for (int64_t index = 0; index < pass->job_count; index++) {
        const pb_job *job = &pass->jobs[index];
        pb_tiles_predict(scratch->tiles, pass, job, arm, scratch->predictors);
        anchor_rows(job, arm, pb_block_outcome(block, job->outcome) + first, scratch->predictors,
                    rows, strips->anchors + index * pb_block_rows(block) + first);
      }
      strip += pb_divide_up(rows, PB_STRIP_ROWS);
    }
  }
}
