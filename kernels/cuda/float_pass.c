// The float passes: by the fused kernel where it applies, and otherwise by cuBLAS products around
// an element-wise kernel, on tiles of rows whose intermediates stay in L2.
#include "kernels/cuda/gpu.h"

enum {
  MOST_FUSED_STEPS = 256,   // that one block adds up in float
  PART_ROWS = 512,          // of a backward product
  MULTINOMIAL_LANES = 512,  // at a time, which bounds the table of counts
};

typedef struct float_work {
  const pb_workspace *work;
  bool tf32;
  bool is_fused;
  float *designs[PB_USES];  // by matrix
  pb_lane_group group;
} float_work;

static int64_t padded_columns(const pb_pass *pass, int use) {
  return pb_round_up(pb_use_columns(pass, use), PB_COLUMN_PADDING);
}

static void round_designs(float_work *self) {
  pb_device *gpu = self->work->gpu;
  const pb_segment *segment = &self->work->segment;
  int64_t starts[PB_USES + 1] = {0};
  for (int matrix = 0; matrix < gpu->pass.matrix_count; matrix++) {
    starts[matrix + 1] =
        starts[matrix] + pb_round_up(gpu->bases[matrix].columns, PB_COLUMN_PADDING);
  }
  float *all =
      PB_RESERVE(gpu, PB_ROUNDED_DESIGNS, float, starts[gpu->pass.matrix_count] * segment->rows);
  for (int matrix = 0; all && matrix < gpu->pass.matrix_count; matrix++) {
    self->designs[matrix] = all + starts[matrix] * segment->rows;
    (void)PB_CUDA(gpu, pb_launch_round(segment, gpu->bases[matrix].columns,
                                       starts[matrix + 1] - starts[matrix], self->tf32,
                                       self->work->designs[matrix], self->designs[matrix]));
  }
}

static void arrange_offsets(const float_work *self, const pb_job *job, pb_refit_task *task) {
  pb_device *gpu = self->work->gpu;
  const int64_t cells =
      pb_max(padded_columns(&gpu->pass, PB_SCORE), padded_columns(&gpu->pass, PB_OWN)) *
      self->group.count;
  float *arranged = PB_RESERVE(gpu, PB_OFFSETS, float, PB_USES *cells);
  for (int use = 0; arranged && use < PB_USES; use++) {
    const float *offsets = job->offsets[pb_model_of(use, self->work->segment.arm)];
    if (!offsets) continue;
    task->offsets[use] = arranged + use * cells;
    (void)PB_CUDA(gpu,
                  pb_launch_arrange(gpu->compute, &self->group, pb_use_columns(&gpu->pass, use),
                                    self->is_fused, offsets, arranged + use * cells));
  }
}

// Returns the number of floats in all the parts, which start at the sums'.
static int64_t place_parts(const float_work *self, const pb_job *job, int64_t sum_parts,
                           int64_t score_parts, pb_refit_task *task) {
  pb_device *gpu = self->work->gpu;
  const pb_layout layout = pb_job_layout(&gpu->pass, job);
  task->sums =
      (pb_lane_parts){NULL, sum_parts, PB_TERMS, 0, task->kind == PB_PASS_REFITS ? PB_TERMS : 0};
  int64_t starts[3] = {sum_parts * PB_TERMS};
  for (int use = PB_SCORE; use <= PB_OWN; use++) {
    const int64_t columns = padded_columns(&gpu->pass, use);
    task->scores[use] = (pb_lane_parts){NULL, score_parts, columns, layout.products[use],
                                        job->fits[use] ? pb_use_columns(&gpu->pass, use) : 0};
    starts[use + 1] = starts[use] + score_parts * columns;
  }
  float *parts = task->sums.parts = PB_RESERVE(gpu, PB_PARTS, float, starts[2] * self->group.count);
  for (int use = PB_SCORE; parts && use <= PB_OWN; use++)
    task->scores[use].parts = parts + starts[use] * self->group.count;
  return starts[2] * self->group.count;
}

// A multiprocessor runs one block at a time, so the blocks are a multiple of their number.
static void run_fused(const float_work *self, const pb_job *job, pb_refit_task *task) {
  pb_device *gpu = self->work->gpu;
  const int64_t steps = self->work->segment.rows / PB_FUSED_ROWS;
  const int64_t width = pb_divide_up(self->group.count, PB_FUSED_LANES);
  const int64_t blocks =
      pb_round_up(width * pb_divide_up(steps, MOST_FUSED_STEPS), gpu->multiprocessors);
  const int64_t parts = pb_min(blocks / width, steps);
  place_parts(self, job, parts, parts, task);
  (void)PB_CUDA(gpu, pb_launch_fused(&self->work->segment, &self->group, task,
                                     padded_columns(&gpu->pass, PB_SCORE), self->designs[0]));
}

// Forward: shifts[rows][lanes] = design * offsets. Backward: each part's scores += design' *
// shares.
static void multiply_tile(const float_work *self, const pb_refit_task *task, int use, bool forward,
                          int64_t first_row, int rows, float *cells) {
  pb_device *gpu = self->work->gpu;
  const float *design = self->designs[gpu->pass.matrix_of[use]] + first_row;
  const int stride = (int)self->work->segment.rows;
  const int lanes = (int)self->group.count;
  const int columns = (int)padded_columns(&gpu->pass, use);
  const cublasComputeType_t type = self->tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  const float one = 1;
  const float zero = 0;
  if (forward) {
    (void)PB_CUBLAS(
        gpu, cublasGemmEx(gpu->blas, CUBLAS_OP_N, CUBLAS_OP_T, lanes, rows, columns, &one,
                          task->offsets[use], CUDA_R_32F, lanes, design, CUDA_R_32F, stride, &zero,
                          cells, CUDA_R_32F, lanes, type, CUBLAS_GEMM_DEFAULT));
    return;
  }
  (void)PB_CUBLAS(gpu, cublasGemmStridedBatchedEx(
                           gpu->blas, CUBLAS_OP_N, CUBLAS_OP_N, lanes, columns, PART_ROWS, &one,
                           cells, CUDA_R_32F, lanes, (int64_t)lanes * PART_ROWS, design, CUDA_R_32F,
                           stride, PART_ROWS, &one, task->scores[use].parts, CUDA_R_32F, lanes,
                           (int64_t)lanes * columns, rows / PART_ROWS, type, CUBLAS_GEMM_DEFAULT));
}

static void run_products(const float_work *self, const pb_job *job, pb_refit_task *task) {
  pb_device *gpu = self->work->gpu;
  const pb_segment *segment = &self->work->segment;
  const int64_t lanes = self->group.count;
  const int64_t cached_rows = gpu->cache_bytes / (PB_USES * lanes * (int64_t)sizeof(float));
  const int64_t tile_rows = pb_min(pb_round_up(cached_rows + 1, PB_ROW_PADDING), segment->rows);
  const int64_t part_cells =
      place_parts(self, job, tile_rows / PB_SLAB_ROWS, tile_rows / PART_ROWS, task);
  float *shifts = PB_RESERVE(gpu, PB_SCRATCH, float, PB_USES *tile_rows *lanes);
  pb_fill(gpu, task->sums.parts, 0, part_cells * (int64_t)sizeof(float));
  for (int64_t first = 0; gpu->status == PB_OK && first < segment->rows; first += tile_rows) {
    const int rows = (int)pb_min(tile_rows, segment->rows - first);
    for (int use = 0; use < PB_USES; use++) {
      if (task->offsets[use])
        multiply_tile(self, task, use, true, first, rows, shifts + use * lanes * rows);
    }
    (void)PB_CUDA(gpu, pb_launch_shares(segment, &self->group, task, first, rows, shifts));
    for (int use = PB_SCORE; use <= PB_OWN; use++) {
      if (job->fits[use])
        multiply_tile(self, task, use, false, first, rows, shifts + use * lanes * rows);
    }
  }
}

static void run_job(const float_work *self, const pb_device_job *device_job) {
  const pb_workspace *work = self->work;
  pb_device *gpu = work->gpu;
  const pb_job *job = &device_job->job;
  float *anchors = PB_RESERVE(gpu, PB_VALUES, float, PB_ANCHOR_FIELDS * work->segment.rows);
  pb_load_job(work, device_job);
  (void)PB_CUDA(gpu, pb_launch_anchor_rows(&work->segment, job, &work->inputs, anchors));
  pb_refit_task task = {gpu->pass.kind, job->family, self->tf32, .anchors = anchors};
  arrange_offsets(self, job, &task);
  (self->is_fused ? run_fused : run_products)(self, job, &task);
  const pb_lane_parts *parts[] = {&task.sums, &task.scores[PB_SCORE], &task.scores[PB_OWN]};
  for (int k = 0; k < 3; k++) {
    if (parts[k]->slots == 0) continue;
    (void)PB_CUDA(gpu, pb_launch_add_lanes(gpu->compute, &self->group, parts[k],
                                           pb_job_layout(&gpu->pass, job).size,
                                           job->totals[work->segment.arm]));
  }
}

void pb_run_float_pass(const pb_workspace *work) {
  const pb_device *gpu = work->gpu;
  const pb_pass *pass = &gpu->pass;
  float_work self = {work, .tf32 = pass->allow_tf32 && gpu->has_tf32};
  self.is_fused = self.tf32 && pass->matrix_count == 1 &&
                  gpu->bases[0].columns <= PB_MOST_FUSED_COLUMNS && gpu->request.variant == 0;
  round_designs(&self);
  const int64_t lanes = pass->resampling.lanes;
  const int64_t most = pass->resampling.scheme == PB_MULTINOMIAL ? MULTINOMIAL_LANES : lanes;
  for (int64_t first = 0; first < lanes; first += most) {
    self.group = pb_load_lanes(work, first, pb_min(most, lanes - first));
    for (int64_t index = 0; gpu->status == PB_OK && index < pass->job_count; index++)
      run_job(&self, &gpu->jobs[index]);
  }
}
