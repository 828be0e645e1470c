// The step between the two cuBLAS products of a float pass. It serves any design and any card.
// A thread has a quad of lanes, which is one Philox call and one 16-byte access, and a slab of
// rows.
#include "kernels/cuda/refit_row.cuh"
#include "kernels/math/penalised_rows.h"

namespace {

struct __align__(16) Quad {
  float of[PB_QUAD];
};

// Only this thread adds to its lane of its slab's part.
__device__ __forceinline__ void add_to_bin(const pb_refit_task &task, const pb_lane_group &group,
                                           const pb_rows_f32 &row, int64_t slab, int64_t lane) {
  const float *edges = task.edges + pb_lane_index(group.first + lane, task.edge_count);
  int bin = 0;
  for (int end = task.edge_count; bin < end;) {
    const int middle = (bin + end) / 2;
    if (row.exposure->score[0] <= edges[middle * PB_LANES]) {
      end = middle;
    } else {
      bin = middle + 1;
    }
  }
  pb_vector_f32 terms[PB_BIN_TERMS];
  pb_refit_bin_terms(&row, terms);
  const int64_t first =
      slab * task.sums.part_slots + pb_term_count(row.recipe) + bin * PB_BIN_TERMS;
#pragma unroll
  for (int term = 0; term < PB_BIN_TERMS; term++)
    task.sums.parts[(first + term) * group.count + lane] += terms[term][0];
}

// `cell` is the row's and the lane's in each line of `size`.
__device__ __forceinline__ void add_losses(const pb_refit_task &task, const pb_lane_group &group,
                                           const pb_rows_f32 &row, int64_t slab, int64_t cell,
                                           int64_t size) {
  for (int stage = 0; stage < PB_STAGES; stage++) {
    if (!task.sums_losses[stage]) continue;
    const int64_t loss = slab * task.sums.part_slots + task.first_loss + stage;
    float *lines = task.fit_lines + stage * PB_FIT_LINES * size + cell;
    pb_refit_fit_values(&row, stage, task.sums.parts + loss * group.count + cell % group.count,
                        lines + PB_FIT_LINE_WEIGHT * size, lines + PB_FIT_LINE_CURVATURE * size);
  }
}

// A plain recipe's arrays all stay in registers.
template <bool kIsPlain>
__global__ void __launch_bounds__(kThreads, 1)
    shares(pb_segment segment, const __grid_constant__ pb_lane_group group,
           const __grid_constant__ pb_refit_task task, int64_t first_row, int64_t rows, Quad *all) {
  constexpr int kSlots = kIsPlain ? kPlainSlots : PB_MOST_SLOTS;
  const int64_t quads = group.count / PB_QUAD;
  const int64_t slab = thread_index() / quads;
  const int64_t quad = thread_index() % quads;
  if (slab * PB_SLAB_ROWS >= rows) return;
  const pb_recipe recipe = kIsPlain ? pb_plain_recipe(task.recipe.family) : task.recipe;
  const int slots = pb_slot_count(&recipe);
  const uint32_t quad_number = group.resampling.quads[group.first / PB_QUAD + quad];
  const bool has_offsets = task.kind == PB_PASS_REFITS;
  pb_vector_f32 sums[PB_QUAD][kIsPlain ? kPlainTerms : PB_MOST_TERMS] = {};
  for (int64_t at = slab * PB_SLAB_ROWS; at < (slab + 1) * PB_SLAB_ROWS; at++) {
    float anchor[PB_FACTS + 2 * kSlots];
    const float *lines = task.anchors + first_row + at;
    load_anchor(lines, segment.rows, pb_anchor_size(&recipe), anchor);
    const uint32_t unit = load_unit(lines, segment.rows, pb_anchor_size(&recipe));
    const pb_words words = draw_weight_words(segment, group, unit, quad_number);
    Quad quad_cells[kSlots];
    for (int slot = 0; slot < slots; slot++)
      quad_cells[slot] = task.offsets[slot] ? all[(slot * rows + at) * quads + quad] : Quad{};
#pragma unroll
    for (int k = 0; k < PB_QUAD; k++) {
      const int64_t lane = quad * PB_QUAD + k;
      pb_vector_f32 cells[kSlots];
      pb_exposure_f32 exposure;
      pb_workings_f32 workings;
      const pb_rows_f32 row = {&recipe, segment.arm, 1, anchor, cells, &exposure, &workings};
      for (int slot = 0; slot < slots; slot++) cells[slot][0] = quad_cells[slot].of[k];
      refit_row(has_offsets, row,
                lane_weight(segment, group, lane, unit, anchor[PB_FACT_COPIES], words.word[k]),
                sums[k]);
      if (has_offsets && task.edges) add_to_bin(task, group, row, slab, lane);
      if (!kIsPlain && task.fit_lines)
        add_losses(task, group, row, slab, at * group.count + lane, rows * group.count);
      for (int slot = 0; slot < slots; slot++) {
        quad_cells[slot].of[k] = task.tf32 ? round_share(static_cast<uint32_t>(first_row + at),
                                                         quad_number * PB_QUAD + k, cells[slot][0])
                                           : cells[slot][0];
      }
    }
    for (int slot = 0; slot < slots; slot++) {
      if (task.scores[slot].slots > 0) all[(slot * rows + at) * quads + quad] = quad_cells[slot];
    }
  }
  if (!has_offsets) return;
  for (int term = 0; term < pb_term_count(&recipe); term++) {
    Quad &part = reinterpret_cast<Quad *>(
        task.sums.parts)[(slab * task.sums.part_slots + term) * quads + quad];
    Quad total = part;
#pragma unroll
    for (int k = 0; k < PB_QUAD; k++) total.of[k] += sums[k][term][0];
    part = total;
  }
}

// The fused order is [warp's 16 lanes][8 columns][thread][4], so that a thread reads its part of
// an A operand in one access. Rows g and g + 8 of that operand are lanes 2g and 2g + 1.
__global__ void arrange(pb_lane_group group, int64_t columns, int64_t size, bool for_fused,
                        const float *offsets, float *out) {
  const int64_t padded_columns = pb_round_up(columns, PB_COLUMN_PADDING);
  const int64_t at = thread_index();
  if (at >= padded_columns * group.count) return;
  int64_t lane = at % group.count;
  int64_t column = at / group.count;
  if (for_fused) {
    const int64_t entry = at % 4;
    const int64_t thread = at / 4 % 32;
    lane = at / (16 * padded_columns) * 16 + thread / 4 * 2 + entry % 2;
    column = at % (16 * padded_columns) / 128 * 8 + thread % 4 + entry / 2 * 4;
  }
  out[at] =
      column < columns ? offsets[pb_lane_index(group.first + lane, size) + column * PB_LANES] : 0;
}

}  // namespace

cudaError_t pb_launch_arrange(cudaStream_t stream, const pb_lane_group *group, int64_t columns,
                              int64_t size, bool for_fused, const float *offsets, float *out) {
  return launch(arrange, grid_for(pb_round_up(columns, PB_COLUMN_PADDING) * group->count), stream,
                *group, columns, size, for_fused, offsets, out);
}

cudaError_t pb_launch_shares(const pb_segment *segment, const pb_lane_group *group,
                             const pb_refit_task *task, int64_t first_row, int64_t rows,
                             float *cells) {
  return launch(pb_is_plain(&task->recipe) && !task->fit_lines ? shares<true> : shares<false>,
                grid_for(rows / PB_SLAB_ROWS * group->count / PB_QUAD), segment->stream, *segment,
                *group, *task, first_row, rows, reinterpret_cast<Quad *>(cells));
}
