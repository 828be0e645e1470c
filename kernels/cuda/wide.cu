// Products with a wide design, straight from the packed blocks. A thread has one sum, so there are
// no atomics: a row's going forward, and going back a column's, from the blocks' transposed copies.
// Neighbouring threads have neighbouring vectors, so a float pass's accesses are coalesced.
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/wide.h"

namespace {

// A row's value in the basis, where the design has `x`.
__device__ __forceinline__ double value_in(const pb_basis &basis, const pb_block *block,
                                           const pb_panel &panel, int64_t row, int64_t column,
                                           double x) {
  int64_t k = 0;
  while (k < basis.replaced_count && basis.replaced[k] != column) k++;
  if (k == basis.replaced_count) return pb_basis_value(&basis, column, x);
  const int32_t *parts = PB_BLOCK_ARRAY(int32_t, block, panel.dense_columns);
  double sum = 0;
#pragma unroll 1
  for (int64_t slot = 0; slot < panel.dense_count && parts[slot] <= column; slot++) {
    const double share = basis.transform[k * basis.columns + parts[slot]];
    if (share == 0) continue;
    const double part = pb_panel_value(block, &panel, panel.dense, slot * block->rows + row);
    sum += share * pb_basis_value(&basis, parts[slot], part);
  }
  return sum;
}

template <typename Real>
__global__ void forward(pb_segment segment, int matrix, pb_basis basis, int64_t vectors,
                        const Real *__restrict__ in, pb_strides by_column, int64_t first_row,
                        int64_t rows, Real *out, pb_strides by_row) {
  const pb_block *block = segment_block(segment, blockIdx.y);
  const int64_t vector = thread_index() % vectors;
  const int64_t row = pb_cell_start(block, segment.cell) + thread_index() / vectors;
  const int64_t target = first_row_of(segment, blockIdx.y) + thread_index() / vectors - first_row;
  if (row >= pb_cell_start(block, segment.cell + 1) || target < 0 || target >= rows) return;
  const pb_panel panel = block->panels[matrix];
  in += vector * by_column.vector;
  Real sum = 0;
  for_each_value(block, panel, row, [&](int64_t column, double x) {
    sum += static_cast<Real>(value_in(basis, block, panel, row, column, x)) *
           in[column * by_column.item];
  });
  out[target * by_row.item + vector * by_row.vector] = sum;
}

// A block's share is summed in the pass's precision, and the blocks' in double.
template <typename Real>
__global__ void backward(pb_segment segment, int matrix, pb_basis basis, int64_t vectors,
                         bool squared, const Real *__restrict__ in, pb_strides by_row,
                         pb_wide_totals totals) {
  const int64_t vector = thread_index() % vectors;
  const int64_t column = thread_index() / vectors;
  if (column >= basis.columns || pb_basis_place(&basis, column) == PB_LEFT_OUT) return;
  double total = 0;
  for (int64_t index = 0; index < segment.block_count; index++) {
    const pb_block *block = segment_block(segment, index);
    const pb_transpose *own = PB_BLOCK_ARRAY(pb_transpose, block, block->bytes) + matrix;
    const int32_t *starts = PB_BLOCK_ARRAY(int32_t, block, own->column_starts) + column;
    const int64_t first = pb_cell_start(block, segment.cell);
    const int64_t end = pb_cell_start(block, segment.cell + 1);
    const int64_t shift = first_row_of(segment, index) - first;
    Real sum = 0;
    for (int32_t at = starts[0]; at < starts[1]; at++) {
      const int64_t row = PB_BLOCK_ARRAY(uint16_t, block, own->rows)[at];
      if (row < first || row >= end) continue;
      const pb_panel &panel = block->panels[matrix];
      const double x = pb_panel_value(block, &panel, own->values, at);
      const Real z = static_cast<Real>(value_in(basis, block, panel, row, column, x));
      sum += (squared ? z * z : z) * in[(row + shift) * by_row.item + vector * by_row.vector];
    }
    total += sum;
  }
  totals.first[column * totals.column + vector / totals.run * totals.between_runs +
               vector % totals.run] += total;
}

dim3 forward_grid(const pb_segment *segment, int64_t vectors) {
  return grid_for(PB_BLOCK_ROWS * vectors, segment->block_count);
}

}  // namespace

cudaError_t pb_launch_wide_forward(const pb_segment *segment, int matrix, const pb_basis *basis,
                                   int64_t vectors, const double *coefficients, double *out) {
  return launch(forward<double>, forward_grid(segment, vectors), segment->stream, *segment, matrix,
                *basis, vectors, coefficients, pb_strides{1, basis->columns}, int64_t{0},
                segment->rows, out, pb_strides{1, segment->rows});
}

cudaError_t pb_launch_wide_backward(const pb_segment *segment, int matrix, const pb_basis *basis,
                                    int64_t vectors, bool squared, const double *values,
                                    double *totals) {
  return launch(backward<double>, grid_for(basis->columns * vectors), segment->stream, *segment,
                matrix, *basis, vectors, squared, values, pb_strides{1, segment->rows},
                pb_wide_totals{totals, 1, 1, basis->columns});
}

cudaError_t pb_launch_wide_offsets(const pb_segment *segment, int matrix, const pb_basis *basis,
                                   int64_t lanes, const float *offsets, int64_t first_row,
                                   int64_t rows, float *cells) {
  return launch(forward<float>, forward_grid(segment, lanes), segment->stream, *segment, matrix,
                *basis, lanes, offsets, pb_strides{lanes, 1}, first_row, rows, cells,
                pb_strides{lanes, 1});
}

cudaError_t pb_launch_wide_scores(const pb_segment *segment, int matrix, const pb_basis *basis,
                                  int64_t lanes, bool squared, const float *cells,
                                  int64_t layout_size, double *totals) {
  return launch(backward<float>, grid_for(basis->columns * lanes), segment->stream, *segment,
                matrix, *basis, lanes, squared, cells, pb_strides{lanes, 1},
                pb_wide_totals{totals, PB_LANES, PB_LANES, layout_size * PB_LANES});
}
