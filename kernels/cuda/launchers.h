// The kernels, as the back end's C code calls them. Every pointer is to device memory.
#ifndef PB_CUDA_LAUNCHERS_H
#define PB_CUDA_LAUNCHERS_H

#include <cuda_runtime_api.h>

#include "kernels/backend.h"

#ifdef __cplusplus
extern "C" {
#endif

// A batch begins with one of these for each block, and the blocks follow.
typedef struct pb_placement {
  int64_t offset;              // bytes from the batch's start
  int64_t first_row[PB_ARMS];  // among the batch's rows of that arm
} pb_placement;

// Rows are padded to a multiple of this with rows that take no part.
enum { PB_ROW_PADDING = 1024 };

// One arm of one batch: what every kernel works on. Arrays over its rows are [k][rows].
typedef struct pb_segment {
  cudaStream_t stream;
  const pb_placement *batch;
  int64_t block_count;
  int64_t first_block;  // of the table
  int arm;
  int64_t rows;  // with the padding
} pb_segment;

// ---- expand.cu ----

// Both write the rows that are not padding; the design's zeros are left as they were.
// A position counts the table's rows from the batch's start.
cudaError_t pb_launch_expand(const pb_segment *segment, int matrix, double *design);
cudaError_t pb_launch_gather(const pb_segment *segment, int64_t outcome, double *y,
                             uint32_t *positions);

// design[basis.replaced[k]] = replacements[k]
cudaError_t pb_launch_replace(const pb_segment *segment, const pb_basis *basis,
                              const double *replacements, double *design);
// out[k] = design[k] * weights
cudaError_t pb_launch_scale(const pb_segment *segment, int64_t columns, const double *design,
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
  uint8_t *counts;  // PB_MULTINOMIAL: [position][count]
} pb_lane_group;

cudaError_t pb_launch_count_draws(const pb_segment *segment, const pb_lane_group *group);

typedef struct pb_row_inputs {
  double *y;
  uint32_t *positions;
  double *predictors;  // [PB_USES]
} pb_row_inputs;

// values[PB_FIT_VALUES]. `group` holds the job's lane, if it has one.
cudaError_t pb_launch_fit_rows(const pb_segment *segment, const pb_job *job,
                               const pb_lane_group *group, const pb_row_inputs *inputs,
                               double *values);
cudaError_t pb_launch_lengths(const pb_segment *segment, const pb_basis *basis,
                              const double *design, double *powers);
// projections[2][effects] gives moments[2 * effects], and adds to histogram[PB_SCORE_BINS].
cudaError_t pb_launch_influence_rows(const pb_segment *segment, const pb_job *job,
                                     const pb_row_inputs *inputs, const double *projections,
                                     double *moments, unsigned *histogram);

// Anchors are stored as [PB_ANCHOR_FIELDS][rows]: the fields of pb_anchor, then the position.
enum { PB_ANCHOR_FIELDS = sizeof(pb_anchor) / sizeof(float) + 1 };
cudaError_t pb_launch_anchor_rows(const pb_segment *segment, const pb_job *job,
                                  const pb_row_inputs *inputs, float *anchors);

// ---- reduce.cu: sums in a fixed order, so that the bits repeat ----

// totals[size] += parts[part_count][size]
cudaError_t pb_launch_add_doubles(cudaStream_t stream, const double *parts, int64_t part_count,
                                  int64_t size, double *totals);
cudaError_t pb_launch_add_counts(cudaStream_t stream, const unsigned *counts, int64_t size,
                                 double *totals);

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
  pb_family family;
  bool tf32;
  const float *anchors;
  const float *offsets[PB_USES];  // arranged; NULL for a predictor that does not move
  pb_lane_parts sums;
  pb_lane_parts scores[2];  // with no slots for a model that is not fitted
} pb_refit_task;

// The fused kernel takes a design in groups of 8 columns, and rows in steps of 32.
enum {
  PB_COLUMN_PADDING = 8,
  PB_MOST_FUSED_COLUMNS = 128,
  PB_FUSED_ROWS = 32,
  PB_FUSED_LANES = 128
};

// From pb_job's layout to [padded_columns][group.count], or to the fused kernel's own order.
cudaError_t pb_launch_arrange(cudaStream_t stream, const pb_lane_group *group, int64_t columns,
                              bool for_fused, const float *offsets, float *out);

// Between two cuBLAS products, for `rows` rows from `first_row`. shifts[PB_USES][rows][group.count]
// are the offsets of the predictors, and the first two become the shares of the scores. Each
// slab of rows adds to a part of the task's sums.
enum { PB_SLAB_ROWS = 16 };
cudaError_t pb_launch_shares(const pb_segment *segment, const pb_lane_group *group,
                             const pb_refit_task *task, int64_t first_row, int64_t rows,
                             float *shifts);

// The whole of a float pass, for one design of few columns in TF32. Writes every part.
cudaError_t pb_launch_fused(const pb_segment *segment, const pb_lane_group *group,
                            const pb_refit_task *task, int64_t padded_columns, const float *design);

#ifdef __cplusplus
}
#endif

#endif
