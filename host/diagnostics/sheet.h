// The covariates of a few rows of a block, dense or sparse as they are stored.
#ifndef PB_DIAGNOSTICS_SHEET_H
#define PB_DIAGNOSTICS_SHEET_H

#include "host/cohort/row_pass.h"
#include "host/result/findings.h"

// Sums over a sheet's rows are kept in this many lanes, whatever the processor.
enum { PB_SHEET_ROWS = 256, PB_SHEET_LANES = 8 };

// Which covariate each stored column is.
typedef struct pb_columns {
  const pb_design *design;
  int64_t *of_matrix[PB_IN_RESPONSE];  // [column], or NULL for a matrix that adds none
  int64_t *of_response;                // [the design's carried_count]
} pb_columns;

// Check the arena afterwards.
pb_columns pb_map_columns(const pb_design *design, pb_arena *arena);

// Vectors are 0 from `count` on, and in the rows that take no part.
typedef struct pb_sheet {
  const pb_block *block;
  int64_t first, count;
  double copies[PB_SHEET_ROWS];
  double weights[PB_WEIGHTINGS][PB_SHEET_ROWS];
} pb_sheet;

// Takes the rows from `first` that fit, up to `end`, each with its frequency and no weight.
void pb_sheet_start(pb_sheet *sheet, const pb_block *block, int64_t first, int64_t end);

// Gives it a job's weights, and leaves out the rows that the job's estimates do not use.
void pb_sheet_weigh(pb_sheet *sheet, const pb_row_batch *batch, int64_t block, int64_t job);

// out[PB_SHEET_ROWS], from one of the block's [rows] arrays. What is missing becomes 0.
void pb_sheet_load(const pb_sheet *sheet, const void *array, bool is_float, double *out);

typedef void pb_dense_visitor(void *context, int64_t covariate, const double *values);
typedef void pb_nonzero_visitor(void *context, int64_t covariate, int64_t row, double value);

PB_INLINE void pb_walk_panel(const pb_sheet *sheet, const pb_panel *panel,
                             const int64_t *covariates, pb_dense_visitor *dense,
                             pb_nonzero_visitor *sparse, void *context) {
  const pb_block *block = sheet->block;
  const int64_t bytes = block->rows * (int64_t)(panel->narrow ? sizeof(float) : sizeof(double));
  double values[PB_SHEET_ROWS];
  for (int64_t slot = 0; slot < panel->dense_count; slot++) {
    const int64_t covariate =
        covariates[PB_BLOCK_ARRAY(int32_t, block, panel->dense_columns)[slot]];
    if (covariate == PB_NO_COVARIATE) continue;
    pb_sheet_load(sheet, PB_BLOCK_ARRAY(char, block, panel->dense) + slot * bytes, panel->narrow,
                  values);
    dense(context, covariate, values);
  }
  const int32_t *starts = PB_BLOCK_ARRAY(int32_t, block, panel->row_starts) + sheet->first;
  for (int64_t row = 0; row < sheet->count; row++) {
    for (int64_t at = starts[row]; at < starts[row + 1]; at++) {
      const int64_t covariate =
          covariates[PB_BLOCK_ARRAY(int32_t, block, panel->sparse_columns)[at]];
      if (covariate != PB_NO_COVARIATE)
        sparse(context, covariate, row, pb_panel_value(block, panel, panel->sparse, at));
    }
  }
}

// Shows each stored covariate once: whole, or by its non-zeros.
PB_INLINE void pb_walk_sheet(const pb_columns *columns, const pb_sheet *sheet,
                             pb_dense_visitor *dense, pb_nonzero_visitor *sparse, void *context) {
  const pb_design *design = columns->design;
  for (int place = 0; place < PB_IN_RESPONSE; place++) {
    if (!columns->of_matrix[place]) continue;
    const int matrix = design->matrix_of[place == PB_IN_OUTCOME ? PB_USE_OUTCOME : 0];
    pb_walk_panel(sheet, &sheet->block->panels[matrix], columns->of_matrix[place], dense, sparse,
                  context);
  }
  for (int64_t k = 0; k < design->carried_count; k++) {
    const int64_t covariate = columns->of_response[k];
    double values[PB_SHEET_ROWS];
    pb_sheet_load(sheet, pb_block_outcome(sheet->block, design->covariates[covariate].index), false,
                  values);
    dense(context, covariate, values);
  }
}

// Of a positive number: which of 32 bins in each power of two, from `least` on, holds it.
enum { PB_BINS_PER_OCTAVE = 32 };

PB_INLINE int64_t pb_octave_bin(double value, double least, int64_t bins) {
  const int64_t bin =
      (int64_t)(pb_double_bits(value) >> 47) - (int64_t)(pb_double_bits(least) >> 47);
  return pb_max(0, pb_min(bin, bins - 1));
}

// A row's weight in the estimates, for all its copies.
PB_INLINE double pb_final_weight(const pb_row_batch *batch, int64_t block, int64_t job,
                                 int64_t row) {
  const double *values = pb_job_values(batch, block, job, 0) + row;
  const double weight = values[PB_ROW_WEIGHT * PB_BLOCK_ROWS] * values[PB_ROW_SEEN * PB_BLOCK_ROWS];
  return weight > 0 ? weight * values[PB_ROW_INVERSE * PB_BLOCK_ROWS] : 0;
}

#endif
