// Wide designs on the device: the blocks' transposed copies, and the kernels of wide.cu.
#ifndef PB_CUDA_WIDE_H
#define PB_CUDA_WIDE_H

#include "kernels/cuda/launchers.h"

#ifdef __cplusplus
extern "C" {
#endif

// With a penalty, each block on the device is followed by one of these for each matrix, and by
// their arrays. Offsets are from the block's start. A dense column has all its rows.
typedef struct pb_transpose {
  int64_t column_starts;  // int32_t [columns + 1], into the next two
  int64_t rows;           // uint16_t, ascending within a column
  int64_t values;         // as the panel's
} pb_transpose;

// transpose.c. Returns the bytes of a block with that, and writes that after the block's own bytes
// in `copy`, unless that is NULL.
int64_t pb_transpose_block(const pb_pass *pass, const pb_block *block, char *copy);

// Between the neighbours in an array of vectors over rows or columns.
typedef struct pb_strides {
  int64_t item, vector;
} pb_strides;

// Vectors lie side by side in runs.
typedef struct pb_wide_totals {
  double *first;
  int64_t column, run, between_runs;
} pb_wide_totals;

// out[vectors][rows] = Z * coefficients[vectors][columns]. The padding is left as it was.
cudaError_t pb_launch_wide_forward(const pb_segment *segment, int matrix, const pb_basis *basis,
                                   int64_t vectors, const double *coefficients, double *out);
// totals[vectors][columns] += Z' * values[vectors][rows], or the same with Z's values squared.
cudaError_t pb_launch_wide_backward(const pb_segment *segment, int matrix, const pb_basis *basis,
                                    int64_t vectors, bool squared, const double *values,
                                    double *totals);

// The same two for offsets[columns][lanes], cells[rows][lanes], and a float pass's totals. The
// first takes `rows` of the rows.
cudaError_t pb_launch_wide_offsets(const pb_segment *segment, int matrix, const pb_basis *basis,
                                   int64_t lanes, const float *offsets, int64_t first_row,
                                   int64_t rows, float *cells);
cudaError_t pb_launch_wide_scores(const pb_segment *segment, int matrix, const pb_basis *basis,
                                  int64_t lanes, bool squared, const float *cells,
                                  int64_t layout_size, double *totals);

#ifdef __cplusplus
}
#endif

#endif
