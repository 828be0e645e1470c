// What every pass first makes of a segment: its designs in the fitting basis, and its predictors.
#include "kernels/cuda/gpu.h"
#include "kernels/cuda/wide.h"

void pb_multiply(const pb_workspace *work, int matrix, const double *coefficients, int64_t vectors,
                 double *out) {
  const int rows = (int)work->segment.rows;
  const int columns = (int)work->gpu->bases[matrix].columns;
  const pb_basis *basis = &work->gpu->bases[matrix];
  if (basis->is_wide) {
    pb_fill(work->gpu, out, 0, vectors * rows * (int64_t)sizeof *out);
    (void)PB_CUDA(work->gpu, pb_launch_wide_forward(&work->segment, matrix, basis, vectors,
                                                    coefficients, out));
    return;
  }
  const double one = 1;
  const double zero = 0;
  (void)PB_CUBLAS(work->gpu, cublasDgemm(work->gpu->blas, CUBLAS_OP_N, CUBLAS_OP_N, rows,
                                         (int)vectors, columns, &one, work->designs[matrix], rows,
                                         coefficients, columns, &zero, out, rows));
}

void pb_load_designs(pb_workspace *work) {
  pb_device *gpu = work->gpu;
  const int64_t rows = work->segment.rows;
  int64_t columns = 0;
  for (int matrix = 0; matrix < gpu->pass.matrix_count; matrix++)
    columns += pb_expanded_columns(&gpu->bases[matrix]);
  double *design = PB_RESERVE(gpu, PB_DESIGNS, double, columns *rows);
  if (gpu->status != PB_OK) return;
  pb_fill(gpu, design, 0, columns * rows * (int64_t)sizeof *design);
  for (int matrix = 0; matrix < gpu->pass.matrix_count; matrix++) {
    const pb_basis *basis = &gpu->bases[matrix];
    work->designs[matrix] = design;
    (void)PB_CUDA(gpu, pb_launch_expand(&work->segment, matrix, basis, design));
    if (basis->replaced_count > 0 && !basis->is_wide) {
      double *replacements = PB_RESERVE(gpu, PB_SCRATCH, double, basis->replaced_count *rows);
      pb_multiply(work, matrix, basis->transform, basis->replaced_count, replacements);
      (void)PB_CUDA(gpu, pb_launch_replace(&work->segment, basis, replacements, design));
    }
    design += pb_expanded_columns(basis) * rows;
  }
}

void pb_load_job(pb_workspace *work, const pb_device_job *job) {
  pb_device *gpu = work->gpu;
  const pb_recipe *recipe = &job->job.recipe;
  const int64_t rows = work->segment.rows;
  double *inputs =
      PB_RESERVE(gpu, PB_ROW_INPUTS, double, (1 + PB_FACTS + pb_slot_count(recipe)) * rows);
  if (!inputs) return;
  work->inputs = (pb_row_inputs){inputs + rows, inputs + (1 + PB_FACTS) * rows,
                                 (uint32_t *)inputs + rows, (uint32_t *)inputs};
  pb_fill(gpu, inputs, 0, (1 + PB_FACTS) * rows * (int64_t)sizeof(double));
  pb_fill(gpu, work->inputs.places, 0xff, rows * (int64_t)sizeof(uint32_t));
  const double *coefficients = job->coefficients[work->segment.arm];
  for (int slot = 0, end = 0; slot < pb_slot_count(recipe); slot = end) {
    const int matrix = pb_slot_predictor(&gpu->pass, recipe, 0, slot).matrix;
    end = pb_end_of_run(&gpu->pass, recipe, slot);
    pb_multiply(work, matrix, coefficients, end - slot, work->inputs.predictors + slot * rows);
    coefficients += (end - slot) * gpu->bases[matrix].columns;
  }
  (void)PB_CUDA(gpu, pb_launch_gather(&work->segment, &job->job, &work->inputs));
}

pb_lane_group pb_load_lanes(const pb_workspace *work, int64_t first, int64_t count) {
  pb_device *gpu = work->gpu;
  pb_lane_group group = {gpu->pass.resampling, first, count, NULL};
  if (!group.resampling.draws) return group;
  group.counts =
      PB_RESERVE(gpu, PB_DRAW_COUNTS, uint8_t, work->segment.block_count * PB_BLOCK_ROWS * count);
  (void)PB_CUDA(gpu, pb_launch_count_draws(&work->segment, &group));
  return group;
}
