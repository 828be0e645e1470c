// The step between the two cuBLAS products of a float pass. It serves any design and any card.
// A thread has a quad of lanes, which is one Philox call and one 16-byte access, and a slab of
// rows.
#include "kernels/cuda/refit_row.cuh"

namespace {

struct __align__(16) Quad {
  float of[PB_QUAD];
};

__global__ void shares(pb_segment segment, pb_lane_group group, pb_refit_task task,
                       int64_t first_row, int64_t rows, Quad *shifts) {
  const int64_t quads = group.count / PB_QUAD;
  const int64_t slab = thread_index() / quads;
  const int64_t quad = thread_index() % quads;
  if (slab * PB_SLAB_ROWS >= rows) return;
  const uint32_t quad_number = group.resampling.quads[group.first / PB_QUAD + quad];
  const bool has_offsets = task.kind == PB_PASS_REFITS;
  float sums[PB_QUAD][PB_TERMS] = {};
  for (int64_t row = slab * PB_SLAB_ROWS; row < (slab + 1) * PB_SLAB_ROWS; row++) {
    const pb_anchor anchor = load_anchor(task.anchors + first_row + row, segment.rows);
    const uint32_t position = load_position(task.anchors + first_row + row, segment.rows);
    const pb_words words = draw_weight_words(segment, group, position, quad_number);
    Quad cells[PB_USES] = {};
#pragma unroll
    for (int use = 0; use < PB_USES; use++) {
      if (task.offsets[use]) cells[use] = shifts[(use * rows + row) * quads + quad];
    }
#pragma unroll
    for (int k = 0; k < PB_QUAD; k++) {
      float shift[PB_USES] = {cells[PB_SCORE].of[k], cells[PB_OWN].of[k], cells[PB_OTHER].of[k]};
      const float weight = lane_weight(group, quad * PB_QUAD + k, position, words.word[k]);
      refit_row(has_offsets, task.family, segment.arm, anchor, weight, shift, sums[k]);
      if (task.tf32) round_shares(position, quad_number * PB_QUAD + k, shift);
      cells[PB_SCORE].of[k] = shift[PB_SCORE];
      cells[PB_OWN].of[k] = shift[PB_OWN];
    }
    shifts[(PB_SCORE * rows + row) * quads + quad] = cells[PB_SCORE];
    shifts[(PB_OWN * rows + row) * quads + quad] = cells[PB_OWN];
  }
  if (!has_offsets) return;
#pragma unroll
  for (int term = 0; term < PB_TERMS; term++) {
    Quad &part = reinterpret_cast<Quad *>(task.sums.parts)[(slab * PB_TERMS + term) * quads + quad];
    Quad total = part;
#pragma unroll
    for (int k = 0; k < PB_QUAD; k++) total.of[k] += sums[k][term];
    part = total;
  }
}

// The fused order is [warp's 16 lanes][8 columns][thread][4], so that a thread reads its part of
// an A operand in one access. Rows g and g + 8 of that operand are lanes 2g and 2g + 1.
__global__ void arrange(pb_lane_group group, int64_t columns, bool for_fused, const float *offsets,
                        float *out) {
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
  out[at] = column < columns
                ? offsets[pb_lane_index(group.first + lane, columns) + column * PB_LANES]
                : 0;
}

}  // namespace

cudaError_t pb_launch_arrange(cudaStream_t stream, const pb_lane_group *group, int64_t columns,
                              bool for_fused, const float *offsets, float *out) {
  return launch(arrange, grid_for(pb_round_up(columns, PB_COLUMN_PADDING) * group->count), stream,
                *group, columns, for_fused, offsets, out);
}

cudaError_t pb_launch_shares(const pb_segment *segment, const pb_lane_group *group,
                             const pb_refit_task *task, int64_t first_row, int64_t rows,
                             float *shifts) {
  return launch(shares, grid_for(rows / PB_SLAB_ROWS * group->count / PB_QUAD), segment->stream,
                *segment, *group, *task, first_row, rows, reinterpret_cast<Quad *>(shifts));
}
