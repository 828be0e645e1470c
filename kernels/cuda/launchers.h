// The kernels, as the back end's C code calls them. Every pointer is to device memory.
#ifndef PB_CUDA_LAUNCHERS_H
#define PB_CUDA_LAUNCHERS_H

#include <cuda_runtime_api.h>

#include "kernels/backend.h"

#ifdef __cplusplus
extern "C" {
#endif

// Rows are padded to a multiple of this with rows that take no part.
enum { PB_ROW_PADDING = 1024 };

// One cell of one batch: what every kernel works on. Arrays over its rows are [k][rows].
typedef struct pb_segment {
  cudaStream_t stream;
  // A batch begins with its blocks' offsets in bytes, and then for each cell the blocks' first rows
  // in that cell's segment.
  const int64_t *batch;  // [1 + cells][block_count]
  int64_t block_count;
  int64_t first_block;  // of the table
  int64_t first_unit;
  int cell;
  int arm;
  int64_t rows;  // with the padding
} pb_segment;

typedef struct pb_row_inputs {
  double *facts;       // [PB_FACTS]; all 0 in the padding
  double *predictors;  // [slots]
  uint32_t *units;     // from the segment's first
  uint32_t *places;    // block of the batch * PB_BLOCK_ROWS + row; UINT32_MAX in the padding
} pb_row_inputs;

// ---- expand.cu ----

// Both write the rows that are not padding. The design's zeros are left as they were, and the
// predictors get the rows' offsets. Of a wide design, only the intercept is written.
cudaError_t pb_launch_expand(const pb_segment *segment, int matrix, const pb_basis *basis,
                             double *design);
cudaError_t pb_launch_gather(const pb_segment *segment, const pb_job *job,
                             const pb_row_inputs *inputs);
// The way back: values[count] into a row pass's layout, from its value `first`.
cudaError_t pb_launch_scatter(const pb_segment *segment, const uint32_t *places,
                              const double *values, int64_t count, int64_t first,
                              int64_t value_count, double *out);

// design[basis.replaced[k]] = replacements[k]
cudaError_t pb_launch_replace(const pb_segment *segment, const pb_basis *basis,
                              const double *replacements, double *design);
// out[k] = design[k] * weights
cudaError_t pb_launch_scale(const pb_segment *segment, int64_t columns, const double *design,
                            const double *weights, double *out);
// out[k] += values[k] * weights
cudaError_t pb_launch_add_scaled(const pb_segment *segment, int64_t count, const double *values,
                                 const double *weights, double *out);
// To float or TF32, with zeros up to `padded_columns`.
cudaError_t pb_launch_round(const pb_segment *segment, int64_t columns, int64_t padded_columns,
                            bool to_tf32, const double *design, float *out);

// ---- rows.cu ----

// A group of a pass's lanes, and where their weights come from.
typedef struct pb_lane_group {
  pb_resampling resampling;
  int64_t first;
  int64_t count;    // a multiple of PB_LANES
  uint8_t *counts;  // with the resampling's `draws`: [unit][count]
} pb_lane_group;

cudaError_t pb_launch_count_draws(const pb_segment *segment, const pb_lane_group *group);

// Each writes the terms, and after them:
//   PB_PASS_FIT     pb_fit_values of each stage that is fitted
//   PB_PASS_SLOPES  pb_slope_values, as [slot][mean]; `projections` is [means] or NULL
//   PB_PASS_ROWS    the shares of the scores by slot, then pb_row_values
// `group` holds the job's lane, if it has one.
cudaError_t pb_launch_rows(const pb_segment *segment, pb_pass_kind kind, const pb_job *job,
                           const pb_lane_group *group, const pb_row_inputs *inputs,
                           const double *projections, double *values);
cudaError_t pb_launch_lengths(const pb_segment *segment, const pb_basis *basis,
                              const double *design, double *out);

// Anchors are stored as [pb_anchor_size + 1][rows]. The last line is the units' bits.
cudaError_t pb_launch_anchor_rows(const pb_segment *segment, const pb_job *job,
                                  const pb_row_inputs *inputs, float *anchors);

// ---- reduce.cu: sums in a fixed order, so that the bits repeat ----

// totals[size] += parts[part_count][size]
cudaError_t pb_launch_add_doubles(cudaStream_t stream, const double *parts, int64_t part_count,
                                  int64_t size, double *totals);

// parts[part_count][part_slots][group.count] hold `slots` of a float pass's layout from
// `first_slot`.
typedef struct pb_lane_parts {
  float *parts;
  int64_t part_count;
  int64_t part_slots;
  int64_t first_slot;
  int64_t slots;
} pb_lane_parts;

cudaError_t pb_launch_add_lanes(cudaStream_t stream, const pb_lane_group *group,
                                const pb_lane_parts *parts, int64_t layout_size, double *totals);

// ---- shares.cu and fused.cu: the float passes ----

typedef struct pb_refit_task {
  pb_pass_kind kind;
  pb_recipe recipe;
  bool tf32;
  const float *anchors;
  int edge_count;
  const float *edges;
  pb_lane_parts sums;  // the terms, then the bins, then the losses
  // With a wide design.
  bool sums_losses[PB_STAGES];
  int64_t first_loss;  // among the sums
  float *fit_lines;    // [stage][PB_FIT_LINES][rows][lanes]
  // By slot.
  const float *offsets[PB_MOST_SLOTS];  // arranged; NULL for a predictor that does not move
  pb_lane_parts scores[PB_MOST_SLOTS];  // empty unless it is a part of a model that is fitted
} pb_refit_task;

// The fused kernel takes a design in groups of 8 columns, and rows in steps of 32.
enum {
  PB_COLUMN_PADDING = 8,
  PB_MOST_FUSED_COLUMNS = 128,
  PB_FUSED_ROWS = 32,
  PB_FUSED_LANES = 128
};

// From one part's offsets in pb_job's layout, which has `size` for all parts, to
// [padded_columns][group.count], or to the fused kernel's own order.
cudaError_t pb_launch_arrange(cudaStream_t stream, const pb_lane_group *group, int64_t columns,
                              int64_t size, bool for_fused, const float *offsets, float *out);

// Between two cuBLAS products, for `rows` rows from `first_row`. cells[slot][rows][group.count]
// are the offsets of the predictors, and become the shares of the scores. Each slab of rows adds to
// a part of the task's sums.
enum { PB_SLAB_ROWS = 16 };
cudaError_t pb_launch_shares(const pb_segment *segment, const pb_lane_group *group,
                             const pb_refit_task *task, int64_t first_row, int64_t rows,
                             float *cells);

// The whole of a float pass, for a plain recipe on one design of few columns, in TF32. Writes every
// part.
cudaError_t pb_launch_fused(const pb_segment *segment, const pb_lane_group *group,
                            const pb_refit_task *task, int64_t padded_columns, const float *design);

#ifdef __cplusplus
}
#endif

#endif
