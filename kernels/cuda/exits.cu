// Adds a tile of rows' weights to the bins of their exits. Each bin has one block of threads for
// its owner, and a thread has one column of the weights, so the sums need no atomics and their
// order is fixed. The last bin, of those who reach the horizon, may hold most rows. Its rows are
// shared out.
#include "kernels/cuda/exits.h"
#include "kernels/cuda/refit_row.cuh"

namespace {

static_assert(PB_MOST_BANDS * PB_BAND <= kThreads, "a block has a thread for each column");

// A thread has a row and a quad of lanes.
__global__ void __launch_bounds__(kThreads, 1)
    weigh(pb_segment segment, const __grid_constant__ pb_lane_group group,
          const __grid_constant__ pb_refit_task task, const float *all, pb_exit_tile tile) {
  const int64_t quads = tile.bands * PB_BAND_LANES / PB_QUAD;
  const int64_t at = thread_index() / quads;
  const int64_t quad = thread_index() % quads;
  if (at >= tile.rows) return;
  float anchor[PB_FACTS + 2 * PB_MOST_SLOTS];
  const float *lines = task.anchors + tile.first_row + at;
  load_anchor(lines, segment.rows, pb_anchor_size(&task.recipe), anchor);
  const uint32_t unit = load_unit(lines, segment.rows, pb_anchor_size(&task.recipe));
  const pb_words words = draw_weight_words(segment, group, unit, group.resampling.quads[quad]);
#pragma unroll
  for (int k = 0; k < PB_QUAD; k++) {
    const int64_t lane = quad * PB_QUAD + k;
    pb_vector_f32 cells[PB_MOST_SLOTS];
    pb_exposure_f32 exposure;
    pb_workings_f32 workings;
    const pb_rows_f32 row = {&task.recipe, segment.arm, 1, anchor, cells, &exposure, &workings};
    for (int slot = 0; slot < pb_slot_count(&task.recipe); slot++)
      cells[slot][0] = task.offsets[slot] ? all[(slot * tile.rows + at) * group.count + lane] : 0;
    const float draw =
        lane_weight(segment, group, lane, unit, anchor[PB_FACT_COPIES], words.word[k]);
    pb_refit_treatment(&row, &draw, false);
    pb_write_band(
        exposure.weight[0], exposure.inverse[0],
        tile.weights + (at * tile.bands + lane / PB_BAND_LANES) * PB_BAND + lane % PB_BAND_LANES);
  }
}

// In the rest, the grid's y is the exit job.

__global__ void find_bins(pb_segment segment, pb_exit_tile tile) {
  const pb_exit_job job = tile.exit_jobs[blockIdx.y];
  if (job.job != tile.job) return;
  const uint32_t place = tile.places[tile.first_row + thread_index()];
  int32_t bin = PB_NO_BIN;
  if (place != UINT32_MAX) {
    const pb_block *block =
        PB_BLOCK_ARRAY(pb_block, segment.batch, segment.batch[place / PB_BLOCK_ROWS]);
    bin = pb_exit_bin(&job, segment.arm,
                      pb_block_outcome(block, job.response)[place % PB_BLOCK_ROWS]);
  }
  tile.bins[blockIdx.y * tile.rows + thread_index()] = bin;
}

__device__ __forceinline__ int32_t last_bin(const pb_exit_job &job, int arm) {
  return job.bin_of[(arm + 1) * job.exit_count - 1];
}

// Where this thread's column of bin 0 is.
__device__ __forceinline__ double *own_totals(const pb_exit_job &job) {
  return job.totals + threadIdx.x / PB_BAND * job.bin_count * PB_BAND + threadIdx.x % PB_BAND;
}

// The owners are a power of two.
__global__ void add_rows(int arm, pb_exit_tile tile) {
  const pb_exit_job job = tile.exit_jobs[blockIdx.y];
  const int64_t columns = tile.bands * PB_BAND;
  if (job.job != tile.job || threadIdx.x >= columns) return;
  const int32_t *__restrict__ bins = tile.bins + blockIdx.y * tile.rows;
  const float *__restrict__ weights = tile.weights + threadIdx.x;
  double *__restrict__ totals = own_totals(job);
  const int32_t last = last_bin(job, arm);
  double part = 0;
  for (int64_t row = 0; row < tile.rows; row++) {
    const int64_t bin = bins[row];
    if (bin == PB_NO_BIN || ((bin == last ? row : bin) & (tile.owners - 1)) != blockIdx.x) continue;
    if (bin == last) {
      part += weights[row * columns];
    } else {
      totals[bin * PB_BAND] += weights[row * columns];
    }
  }
  tile.parts[(blockIdx.y * tile.owners + blockIdx.x) * columns + threadIdx.x] = part;
}

__global__ void add_last_bin(int arm, pb_exit_tile tile) {
  const pb_exit_job job = tile.exit_jobs[blockIdx.y];
  const int64_t columns = tile.bands * PB_BAND;
  if (job.job != tile.job || threadIdx.x >= columns || last_bin(job, arm) == PB_NO_BIN) return;
  double sum = 0;
  for (int64_t owner = 0; owner < tile.owners; owner++)
    sum += tile.parts[(blockIdx.y * tile.owners + owner) * columns + threadIdx.x];
  own_totals(job)[static_cast<int64_t>(last_bin(job, arm)) * PB_BAND] += sum;
}

}  // namespace

cudaError_t pb_launch_exits(const pb_segment *segment, const pb_lane_group *group,
                            const pb_refit_task *task, const float *cells,
                            const pb_exit_tile *tile) {
  const int64_t jobs = tile->exit_job_count;
  cudaStream_t stream = segment->stream;
  cudaError_t code = launch(weigh, grid_for(tile->rows * tile->bands * PB_BAND_LANES / PB_QUAD),
                            stream, *segment, *group, *task, cells, *tile);
  if (code == cudaSuccess)
    code = launch(find_bins, grid_for(tile->rows, jobs), stream, *segment, *tile);
  if (code == cudaSuccess)
    code = launch(add_rows, grid_for(tile->owners * kThreads, jobs), stream, segment->arm, *tile);
  if (code != cudaSuccess) return code;
  return launch(add_last_bin, grid_for(kThreads, jobs), stream, segment->arm, *tile);
}
