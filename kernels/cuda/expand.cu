// Packed blocks into dense matrices by column, and the changes made to those. A thread has a row,
// so every access is coalesced. Tensor cores make sparse columns cheaper to fill in than to keep.
#include "kernels/cuda/launch.cuh"

namespace {

struct Row {
  const pb_block *block;
  int64_t source;  // in the block
  int64_t target;  // in the segment; negative for a thread with no row
};

__device__ Row find_row(const pb_segment &segment) {
  const pb_block *block = segment_block(segment, blockIdx.y);
  const int64_t first_row = first_row_of(segment, blockIdx.y);
  const int64_t source = pb_cell_start(block, segment.cell) + thread_index();
  const bool exists = source < pb_cell_start(block, segment.cell + 1);
  return {block, source, exists ? first_row + thread_index() : -1};
}

__global__ void expand(pb_segment segment, int matrix, pb_basis basis,
                       double *__restrict__ design) {
  const Row row = find_row(segment);
  if (row.target < 0) return;
  design += row.target;
  if (basis.is_wide) {
    design[0] = 1;
    return;
  }
  const pb_panel panel = row.block->panels[matrix];
  for_each_value(row.block, panel, row.source, [&](int64_t column, double x) {
    const int64_t place = pb_basis_place(&basis, column);
    if (place != PB_LEFT_OUT) design[place * segment.rows] = pb_basis_value(&basis, column, x);
  });
}

__global__ void gather(pb_segment segment, pb_recipe recipe, int64_t response, int64_t mask,
                       pb_row_inputs inputs) {
  const Row row = find_row(segment);
  if (row.target < 0) return;
  pb_row_facts(row.block, response, mask, row.source, inputs.facts + row.target, segment.rows);
  inputs.units[row.target] =
      static_cast<uint32_t>(pb_block_unit(row.block, row.source) - segment.first_unit);
  inputs.places[row.target] = static_cast<uint32_t>(blockIdx.y * PB_BLOCK_ROWS + row.source);
  const double offset = pb_score_offset(row.block, recipe.link, row.source);
  if (offset == 0) return;
  inputs.predictors[row.target] += offset;
  if (recipe.trim > 0)
    inputs.predictors[pb_first_slot(&recipe, PB_TRIM_STAGE) * segment.rows + row.target] += offset;
}

// In the rest, the grid's y is the column.

__global__ void scatter(int64_t rows, const uint32_t *places, const double *values, int64_t first,
                        int64_t value_count, double *out) {
  const uint32_t place = places[thread_index()];
  if (place == UINT32_MAX) return;
  out[(place / PB_BLOCK_ROWS * value_count + first + blockIdx.y) * PB_BLOCK_ROWS +
      place % PB_BLOCK_ROWS] = values[blockIdx.y * rows + thread_index()];
}

__global__ void replace(int64_t rows, const int32_t *replaced, const double *replacements,
                        double *design) {
  design[replaced[blockIdx.y] * rows + thread_index()] =
      replacements[blockIdx.y * rows + thread_index()];
}

__global__ void scale(int64_t rows, const double *design, const double *weights, double *out) {
  const int64_t at = blockIdx.y * rows + thread_index();
  out[at] = design[at] * weights[thread_index()];
}

__global__ void add_scaled(int64_t rows, const double *values, const double *weights, double *out) {
  const int64_t at = blockIdx.y * rows + thread_index();
  out[at] += values[at] * weights[thread_index()];
}

__global__ void round_design(int64_t rows, int64_t columns, bool to_tf32, const double *design,
                             float *out) {
  const int64_t at = blockIdx.y * rows + thread_index();
  const float value = blockIdx.y < columns ? static_cast<float>(design[at]) : 0;
  out[at] = to_tf32 ? cut_to_tf32(value, 0x1000) : value;
}

}  // namespace

cudaError_t pb_launch_expand(const pb_segment *segment, int matrix, const pb_basis *basis,
                             double *design) {
  return launch(expand, grid_for(PB_BLOCK_ROWS, segment->block_count), segment->stream, *segment,
                matrix, *basis, design);
}

cudaError_t pb_launch_gather(const pb_segment *segment, const pb_job *job,
                             const pb_row_inputs *inputs) {
  return launch(gather, grid_for(PB_BLOCK_ROWS, segment->block_count), segment->stream, *segment,
                job->recipe, job->response, job->mask, *inputs);
}

cudaError_t pb_launch_scatter(const pb_segment *segment, const uint32_t *places,
                              const double *values, int64_t count, int64_t first,
                              int64_t value_count, double *out) {
  return launch(scatter, grid_for(segment->rows, count), segment->stream, segment->rows, places,
                values, first, value_count, out);
}

cudaError_t pb_launch_add_scaled(const pb_segment *segment, int64_t count, const double *values,
                                 const double *weights, double *out) {
  return launch(add_scaled, grid_for(segment->rows, count), segment->stream, segment->rows, values,
                weights, out);
}

cudaError_t pb_launch_replace(const pb_segment *segment, const pb_basis *basis,
                              const double *replacements, double *design) {
  return launch(replace, grid_for(segment->rows, basis->replaced_count), segment->stream,
                segment->rows, basis->replaced, replacements, design);
}

cudaError_t pb_launch_scale(const pb_segment *segment, int64_t columns, const double *design,
                            const double *weights, double *out) {
  return launch(scale, grid_for(segment->rows, columns), segment->stream, segment->rows, design,
                weights, out);
}

cudaError_t pb_launch_round(const pb_segment *segment, int64_t columns, int64_t padded_columns,
                            bool to_tf32, const double *design, float *out) {
  return launch(round_design, grid_for(segment->rows, padded_columns), segment->stream,
                segment->rows, columns, to_tf32, design, out);
}
