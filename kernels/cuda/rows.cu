// The rows' formulas in double, a thread to a row, and the classical bootstrap's counts.
#include "kernels/cuda/launch.cuh"

namespace {

// A block counts one range's draws for one tile of lanes. A word of shared memory holds a quad's
// four counts, and integer atomics give the same result in any order.
__global__ void count_draws(pb_segment segment, pb_lane_group group) {
  __shared__ unsigned counts[PB_RANGE_ROWS * PB_TILE_QUADS];
  for (int i = threadIdx.x; i < PB_RANGE_ROWS * PB_TILE_QUADS; i += kThreads) counts[i] = 0;
  __syncthreads();
  const pb_resampling &resampling = group.resampling;
  const int64_t range = segment.first_block * PB_BLOCK_RANGES + blockIdx.x;
  const uint32_t rows = pb_range_rows(resampling.table_rows, range);
  const int quad = threadIdx.x % PB_TILE_QUADS;
  const int64_t lane = group.first + blockIdx.y * PB_LANES + quad * PB_QUAD;
  uint32_t draws[PB_QUAD];
  uint32_t most = 0;
#pragma unroll
  for (int k = 0; k < PB_QUAD; k++) {
    draws[k] = rows ? pb_lane_draws(&resampling, lane + k, range) : 0;
    most = draws[k] > most ? draws[k] : most;
  }
  for (uint32_t draw = threadIdx.x / PB_TILE_QUADS; draw < most; draw += kThreads / PB_TILE_QUADS) {
    const pb_words words = pb_philox(resampling.seed, pb_draw_unit(range, draw),
                                     resampling.quads[lane / PB_QUAD], PB_DRAW_ROW);
#pragma unroll
    for (int k = 0; k < PB_QUAD; k++) {
      if (draw < draws[k])
        atomicAdd(&counts[pb_drawn_row(words.word[k], rows) * PB_TILE_QUADS + quad], 1U << (8 * k));
    }
  }
  __syncthreads();
  unsigned *out = reinterpret_cast<unsigned *>(group.counts) + blockIdx.y * PB_TILE_QUADS + quad;
  for (int row = threadIdx.x / PB_TILE_QUADS; row < PB_RANGE_ROWS;
       row += kThreads / PB_TILE_QUADS) {
    out[(static_cast<int64_t>(blockIdx.x) * PB_RANGE_ROWS + row) * (group.count / PB_QUAD)] =
        counts[row * PB_TILE_QUADS + quad];
  }
}

struct Predictors {
  double of[PB_USES];
};

__device__ Predictors load_predictors(const pb_segment &segment, const pb_row_inputs &inputs) {
  const double *own = inputs.predictors + thread_index();
  return {{own[0], own[segment.rows], own[2 * segment.rows]}};
}

__global__ void fit_rows(pb_segment segment, pb_family family, int64_t lane, pb_lane_group group,
                         pb_row_inputs inputs, double *values) {
  const int64_t row = thread_index();
  double weight = 1;
  if (lane != PB_FULL_SAMPLE) {
    const uint32_t position = inputs.positions[row];
    const pb_words words =
        draw_weight_words(segment, group, position, group.resampling.quads[lane / PB_QUAD]);
    uint32_t word = 0;
#pragma unroll
    for (int k = 0; k < PB_QUAD; k++) word = lane % PB_QUAD == k ? words.word[k] : word;
    weight = lane_weight(group, lane - group.first, position, word);
  }
  pb_fit_row(family, segment.arm, weight, inputs.y[row], load_predictors(segment, inputs).of,
             values + row, segment.rows);
}

__global__ void lengths(int64_t rows, pb_basis basis, const double *__restrict__ design,
                        double *powers) {
  double sum = 0;
#pragma unroll 4
  for (int64_t column = 0; column < basis.columns; column++) {
    const double value = design[column * rows + thread_index()];
    sum += basis.inverse_squares[column] * value * value;
  }
  powers[thread_index()] = pb_length_power(sum);
}

__global__ void influence_rows(pb_segment segment, pb_family family, int effects,
                               const double *slopes, pb_row_inputs inputs,
                               const double *projections, double *moments, unsigned *histogram) {
  const int64_t row = thread_index();
  const Predictors predictors = load_predictors(segment, inputs);
  const double *const projected[2] = {projections + row,
                                      projections + effects * segment.rows + row};
  pb_influence_row(family, segment.arm, inputs.y[row], predictors.of, effects, slopes, projected,
                   moments + row, segment.rows);
  if (!isnan(inputs.y[row])) atomicAdd(&histogram[pb_score_bin(predictors.of[PB_SCORE])], 1U);
}

__global__ void anchor_rows(pb_segment segment, pb_family family, pb_units units,
                            pb_row_inputs inputs, float *anchors) {
  const int64_t row = thread_index();
  const pb_anchor anchor =
      pb_anchor_row(family, segment.arm, inputs.y[row], load_predictors(segment, inputs).of, units);
  const float fields[PB_ANCHOR_FIELDS] = {anchor.present,
                                          anchor.y,
                                          anchor.predictor[PB_SCORE],
                                          anchor.predictor[PB_OWN],
                                          anchor.predictor[PB_OTHER],
                                          anchor.residual[PB_SCORE],
                                          anchor.residual[PB_OWN],
                                          __uint_as_float(inputs.positions[row])};
#pragma unroll
  for (int field = 0; field < PB_ANCHOR_FIELDS; field++)
    anchors[field * segment.rows + row] = fields[field];
}

}  // namespace

cudaError_t pb_launch_count_draws(const pb_segment *segment, const pb_lane_group *group) {
  const dim3 grid(static_cast<unsigned>(segment->block_count * PB_BLOCK_RANGES),
                  static_cast<unsigned>(group->count / PB_LANES));
  return launch(count_draws, grid, segment->stream, *segment, *group);
}

cudaError_t pb_launch_fit_rows(const pb_segment *segment, const pb_job *job,
                               const pb_lane_group *group, const pb_row_inputs *inputs,
                               double *values) {
  return launch(fit_rows, grid_for(segment->rows), segment->stream, *segment, job->family,
                job->lane, *group, *inputs, values);
}

cudaError_t pb_launch_lengths(const pb_segment *segment, const pb_basis *basis,
                              const double *design, double *powers) {
  return launch(lengths, grid_for(segment->rows), segment->stream, segment->rows, *basis, design,
                powers);
}

cudaError_t pb_launch_influence_rows(const pb_segment *segment, const pb_job *job,
                                     const pb_row_inputs *inputs, const double *projections,
                                     double *moments, unsigned *histogram) {
  return launch(influence_rows, grid_for(segment->rows), segment->stream, *segment, job->family,
                job->effects, job->slopes[segment->arm], *inputs, projections, moments, histogram);
}

cudaError_t pb_launch_anchor_rows(const pb_segment *segment, const pb_job *job,
                                  const pb_row_inputs *inputs, float *anchors) {
  return launch(anchor_rows, grid_for(segment->rows), segment->stream, *segment, job->family,
                job->units, *inputs, anchors);
}
