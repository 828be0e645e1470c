// The kernels of PB_PASS_EXITS. Every pointer is to device memory.
#ifndef PB_CUDA_EXITS_H
#define PB_CUDA_EXITS_H

#include "kernels/cuda/launchers.h"

#ifdef __cplusplus
extern "C" {
#endif

// Some rows of a segment, for one job and all its exit jobs.
typedef struct pb_exit_tile {
  int64_t job;
  const pb_exit_job *exit_jobs;  // the pass's
  int64_t exit_job_count;
  int64_t bands;
  int64_t owners;          // among which an exit job's bins are shared out
  const uint32_t *places;  // as in pb_row_inputs
  int64_t first_row, rows;

  float *weights;  // [rows][bands][PB_BAND]
  int32_t *bins;   // [exit job][rows]
  double *parts;   // [exit job][owners][bands][PB_BAND]
} pb_exit_tile;

// Adds the tile to the totals. cells[slot][rows][group.count] are the offsets of the predictors.
cudaError_t pb_launch_exits(const pb_segment *segment, const pb_lane_group *group,
                            const pb_refit_task *task, const float *cells,
                            const pb_exit_tile *tile);

#ifdef __cplusplus
}
#endif

#endif
