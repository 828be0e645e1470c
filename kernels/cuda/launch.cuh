// What the kernel files share.
#ifndef PB_CUDA_LAUNCH_CUH
#define PB_CUDA_LAUNCH_CUH

#include <cuda_runtime.h>

#include "kernels/cuda/launchers.h"
#define PB_ONE_LANE
#include "kernels/math/rows.h"

constexpr int kThreads = 256;

template <typename... Parameters, typename... Arguments>
cudaError_t launch(void (*kernel)(Parameters...), dim3 grid, cudaStream_t stream,
                   Arguments... arguments) {
  cudaLaunchConfig_t config = {};
  config.gridDim = grid;
  config.blockDim = dim3(kThreads);
  config.stream = stream;
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

// A thread for each of `count` items, and `y` such rows of blocks.
inline dim3 grid_for(int64_t count, int64_t y = 1) {
  return dim3(static_cast<unsigned>(pb_divide_up(count, kThreads)), static_cast<unsigned>(y));
}

__device__ __forceinline__ int64_t thread_index() {
  return static_cast<int64_t>(blockIdx.x) * kThreads + threadIdx.x;
}

__device__ __forceinline__ const pb_block *segment_block(const pb_segment &segment, int64_t index) {
  return PB_BLOCK_ARRAY(pb_block, segment.batch, segment.batch[index]);
}

// Where a block's rows start in the segment.
__device__ __forceinline__ int64_t first_row_of(const pb_segment &segment, int64_t index) {
  return segment.batch[(1 + segment.cell) * segment.block_count + index];
}

// Calls visit(column, value) for all that a block's row stores.
template <typename Visitor>
__device__ __forceinline__ void for_each_value(const pb_block *block, const pb_panel &panel,
                                               int64_t row, Visitor visit) {
  const int64_t rows = block->rows;
  const int32_t *columns = PB_BLOCK_ARRAY(int32_t, block, panel.dense_columns);
#pragma unroll 4
  for (int64_t slot = 0; slot < panel.dense_count; slot++)
    visit(columns[slot], pb_panel_value(block, &panel, panel.dense, slot * rows + row));
  const int32_t *starts = PB_BLOCK_ARRAY(int32_t, block, panel.row_starts) + row;
  columns = PB_BLOCK_ARRAY(int32_t, block, panel.sparse_columns);
  for (int32_t at = starts[0]; at < starts[1]; at++)
    visit(columns[at], pb_panel_value(block, &panel, panel.sparse, at));
}

// TF32 keeps the top 10 bits of a float's mantissa. `nudge` is under 2^13: half of that rounds to
// the nearest.
__device__ __forceinline__ float cut_to_tf32(float value, uint32_t nudge) {
  return __uint_as_float((__float_as_uint(value) + nudge) & 0xffffe000U);
}

// `unit` counts from the segment's first.
__device__ __forceinline__ pb_words draw_weight_words(const pb_segment &segment,
                                                      const pb_lane_group &group, uint32_t unit,
                                                      uint32_t quad) {
  return pb_philox(group.resampling.seed, segment.first_unit + unit, quad, PB_DRAW_WEIGHT);
}

// The weight that a lane of the group gives to a unit, given the word that it drew.
__device__ __forceinline__ float drawn_weight(const pb_lane_group &group, int64_t lane,
                                              uint32_t unit, float copies, uint32_t word) {
  if (group.counts) return group.counts[unit * group.count + lane];
  float weight = 0;
  pb_word_weights(&group.resampling, copies, &word, 1, &weight);
  return weight;
}

// The same, where the host may have drawn it or the lanes may be folds.
__device__ __forceinline__ float lane_weight(const pb_segment &segment, const pb_lane_group &group,
                                             int64_t lane, uint32_t unit, float copies,
                                             uint32_t word) {
  const pb_resampling &resampling = group.resampling;
  if (resampling.folds) {
    const int fold = pb_fold_of(resampling.seed, segment.first_unit + unit, resampling.folds);
    return pb_fold_weight(&resampling, fold, copies, static_cast<int>(group.first + lane));
  }
  if (!group.resampling.drawn) return drawn_weight(group, lane, unit, copies, word);
  return pb_drawn_quad(&group.resampling, segment.first_unit + unit,
                       (group.first + lane) / PB_QUAD)[lane % PB_QUAD];
}

#endif
