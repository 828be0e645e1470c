// The float passes: by the fused kernel where it applies, and otherwise by cuBLAS products around
// an element-wise kernel, on tiles of rows whose intermediates stay in L2.
#include "kernels/cuda/exits.h"
#include "kernels/cuda/gpu.h"
#include "kernels/cuda/wide.h"
#include "kernels/math/penalised_rows.h"

enum {
  MOST_FUSED_STEPS = 256,    // that one block adds up in float
  PART_ROWS = 512,           // of a backward product
  MOST_SUM_CELLS = 1 << 26,  // in the parts of the terms and bins
  MULTINOMIAL_LANES = 512,   // at a time, which bounds the table of counts
  WIDE_LANES = 128,          // likewise for the cells of a whole segment
  EXIT_TILE_ROWS = 1 << 15,  // whose weights stay in L2
};

typedef struct float_work {
  pb_workspace *work;
  bool tf32;
  float *designs[PB_USES];  // by matrix
  pb_lane_group group;
} float_work;

static int64_t padded_columns(const pb_pass *pass, int stage) {
  return pb_round_up(pb_stage_columns(pass, stage), PB_COLUMN_PADDING);
}

static pb_predictor predictor_of(const float_work *self, const pb_recipe *recipe, int slot) {
  return pb_slot_predictor(&self->work->gpu->pass, recipe, self->work->segment.arm, slot);
}

static bool can_fuse(const float_work *self, const pb_job *job) {
  const pb_device *gpu = self->work->gpu;
  const pb_pass *pass = &gpu->pass;
  return self->tf32 && gpu->request.variant == 0 && pb_is_plain(&job->recipe) && !job->edges &&
         pass->matrix_count == 1 && gpu->bases[0].columns <= PB_MOST_FUSED_COLUMNS &&
         !pass->resampling.drawn && !pass->resampling.poisson_table &&
         job->mask != PB_SHARED_ROWS && pass->kind != PB_PASS_EXITS;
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
  const int slots = pb_slot_count(&job->recipe);
  int64_t cells = 0;
  for (int stage = 0; stage < PB_STAGES; stage++)
    cells = pb_max(cells, padded_columns(&gpu->pass, stage) * self->group.count);
  float *arranged = PB_RESERVE(gpu, PB_OFFSETS, float, slots *cells);
  for (int slot = 0; arranged && slot < slots; slot++) {
    const pb_predictor predictor = predictor_of(self, &job->recipe, slot);
    const int64_t columns = pb_stage_columns(&gpu->pass, predictor.stage);
    const float *offsets = job->offsets[predictor.model];
    if (!offsets) continue;
    task->offsets[slot] = arranged + slot * cells;
    (void)PB_CUDA(gpu, pb_launch_arrange(
                           gpu->compute, &self->group, columns,
                           pb_parts(&job->recipe, predictor.stage) * columns, can_fuse(self, job),
                           offsets + predictor.part * columns * PB_LANES, arranged + slot * cells));
  }
}

// The terms, bins and losses come before the first stage's totals.
static int64_t sum_count(const pb_job *job) {
  return job->layout.sums[0];
}

// Returns the number of floats in all the parts, which start at the sums'.
static int64_t place_parts(const float_work *self, const pb_job *job, int64_t sum_parts,
                           int64_t score_parts, pb_refit_task *task) {
  pb_device *gpu = self->work->gpu;
  const int64_t sums = sum_count(job);
  task->sums = (pb_lane_parts){NULL, sum_parts, sums, 0, task->kind == PB_PASS_REFITS ? sums : 0};
  int64_t starts[PB_MOST_SLOTS] = {0};
  int64_t size = sum_parts * sums;
  for (int stage = 0; stage < PB_STAGES; stage++) {
    const int64_t columns = pb_stage_columns(&gpu->pass, stage);
    for (int part = 0; job->fits[stage] && part < pb_parts(&job->recipe, stage); part++) {
      const int slot = pb_first_slot(&job->recipe, stage) + part;
      task->scores[slot] = (pb_lane_parts){NULL, score_parts, padded_columns(&gpu->pass, stage),
                                           job->layout.products[stage] + part * columns, columns};
      starts[slot] = size;
      size += score_parts * task->scores[slot].part_slots;
    }
  }
  float *parts = task->sums.parts = PB_RESERVE(gpu, PB_PARTS, float, size * self->group.count);
  for (int slot = 0; parts && slot < PB_MOST_SLOTS; slot++)
    task->scores[slot].parts = parts + starts[slot] * self->group.count;
  return size * self->group.count;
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
                                     padded_columns(&gpu->pass, PB_SCORE_STAGE), self->designs[0]));
}

// Forward: cells[rows][lanes] = design * offsets. Backward: each part's scores += design' *
// shares.
static void multiply_tile(const float_work *self, const pb_refit_task *task, int slot, bool forward,
                          int64_t first_row, int rows, float *cells) {
  pb_device *gpu = self->work->gpu;
  const pb_predictor predictor = predictor_of(self, &task->recipe, slot);
  const float *design = self->designs[predictor.matrix];
  const int stride = (int)self->work->segment.rows;
  const int lanes = (int)self->group.count;
  const int columns = (int)padded_columns(&gpu->pass, predictor.stage);
  const cublasComputeType_t type = self->tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  const float one = 1;
  const float zero = 0;
  if (forward && pb_pass_is_wide(&gpu->pass)) {
    pb_fill(gpu, cells, 0, (int64_t)rows * lanes * (int64_t)sizeof *cells);
    (void)PB_CUDA(gpu, pb_launch_wide_offsets(&self->work->segment, predictor.matrix,
                                              &gpu->bases[predictor.matrix], lanes,
                                              task->offsets[slot], first_row, rows, cells));
    return;
  }
  if (forward) {
    (void)PB_CUBLAS(
        gpu, cublasGemmEx(gpu->blas, CUBLAS_OP_N, CUBLAS_OP_T, lanes, rows, columns, &one,
                          task->offsets[slot], CUDA_R_32F, lanes, design + first_row, CUDA_R_32F,
                          stride, &zero, cells, CUDA_R_32F, lanes, type, CUBLAS_GEMM_DEFAULT));
    return;
  }
  (void)PB_CUBLAS(gpu,
                  cublasGemmStridedBatchedEx(
                      gpu->blas, CUBLAS_OP_N, CUBLAS_OP_N, lanes, columns, PART_ROWS, &one, cells,
                      CUDA_R_32F, lanes, (int64_t)lanes * PART_ROWS, design + first_row, CUDA_R_32F,
                      stride, PART_ROWS, &one, task->scores[slot].parts, CUDA_R_32F, lanes,
                      (int64_t)lanes * columns, rows / PART_ROWS, type, CUBLAS_GEMM_DEFAULT));
}

static void run_products(const float_work *self, const pb_job *job, pb_refit_task *task) {
  pb_device *gpu = self->work->gpu;
  const pb_segment *segment = &self->work->segment;
  const int64_t lanes = self->group.count;
  const int slots = pb_slot_count(&job->recipe);
  const int64_t cached_rows = pb_min(gpu->cache_bytes / (slots * lanes * (int64_t)sizeof(float)),
                                     MOST_SUM_CELLS / (sum_count(job) * lanes) * PB_SLAB_ROWS);
  const int64_t tile_rows = pb_min(pb_round_up(cached_rows + 1, PB_ROW_PADDING), segment->rows);
  const int64_t part_cells =
      place_parts(self, job, tile_rows / PB_SLAB_ROWS, tile_rows / PART_ROWS, task);
  float *cells = PB_RESERVE(gpu, PB_SCRATCH, float, slots *tile_rows *lanes);
  pb_fill(gpu, task->sums.parts, 0, part_cells * (int64_t)sizeof(float));
  for (int64_t first = 0; gpu->status == PB_OK && first < segment->rows; first += tile_rows) {
    const int rows = (int)pb_min(tile_rows, segment->rows - first);
    for (int slot = 0; slot < slots; slot++) {
      if (task->offsets[slot])
        multiply_tile(self, task, slot, true, first, rows, cells + slot * lanes * rows);
    }
    (void)PB_CUDA(gpu, pb_launch_shares(segment, &self->group, task, first, rows, cells));
    for (int slot = 0; slot < slots; slot++) {
      if (task->scores[slot].slots > 0)
        multiply_tile(self, task, slot, false, first, rows, cells + slot * lanes * rows);
    }
  }
}

// Into the job's totals from `start`, for the whole segment.
static void add_wide(const float_work *self, const pb_job *job, int stage, bool squared,
                     const float *cells, int64_t start) {
  pb_device *gpu = self->work->gpu;
  const pb_segment *segment = &self->work->segment;
  const int matrix = gpu->pass.matrix_of[pb_use_of(stage)];
  double *totals = pb_arm_totals(&gpu->pass, job, segment->arm) +
                   pb_lane_index(self->group.first, job->layout.size) + start * PB_LANES;
  (void)PB_CUDA(gpu, pb_launch_wide_scores(segment, matrix, &gpu->bases[matrix], self->group.count,
                                           squared, cells, job->layout.size, totals));
}

// A column's rows lie all over the segment, so it is one tile, and the scores need no parts.
static void run_wide(const float_work *self, const pb_job *job, pb_refit_task *task) {
  pb_device *gpu = self->work->gpu;
  const pb_layout *layout = &job->layout;
  const int64_t rows = self->work->segment.rows;
  const int64_t size = rows * self->group.count;
  const int slots = pb_slot_count(&job->recipe);
  const int64_t part_cells = place_parts(self, job, rows / PB_SLAB_ROWS, 0, task);
  float *cells = PB_RESERVE(gpu, PB_SCRATCH, float, (slots + PB_STAGES * PB_FIT_LINES) * size);
  if (!cells) return;
  memcpy(task->sums_losses, job->sums_losses, sizeof task->sums_losses);
  task->first_loss = layout->losses;
  task->fit_lines = cells + slots * size;
  pb_fill(gpu, task->sums.parts, 0, part_cells * (int64_t)sizeof(float));
  for (int slot = 0; slot < slots; slot++) {
    if (task->offsets[slot])
      multiply_tile(self, task, slot, true, 0, (int)rows, cells + slot * size);
  }
  (void)PB_CUDA(gpu, pb_launch_shares(&self->work->segment, &self->group, task, 0, rows, cells));
  for (int stage = 0; stage < PB_STAGES; stage++) {
    if (!job->fits[stage]) continue;
    const float *lines = task->fit_lines + (int64_t)stage * PB_FIT_LINES * size;
    add_wide(self, job, stage, false, cells + pb_first_slot(&job->recipe, stage) * size,
             layout->products[stage]);
    if (job->sums_curvatures[stage])
      add_wide(self, job, stage, true, lines + PB_FIT_LINE_CURVATURE * size,
               layout->curvatures[stage]);
    for (int64_t squared = 0; job->sums_moments[stage] && squared < 2; squared++) {
      add_wide(self, job, stage, squared, lines + PB_FIT_LINE_WEIGHT * size,
               layout->moments[stage] + squared * pb_stage_columns(&gpu->pass, stage));
    }
  }
}

// The pass has one group of lanes. Its bins get enough owners to fill the device.
static void run_exits(const float_work *self, int64_t job, const pb_refit_task *task) {
  pb_device *gpu = self->work->gpu;
  const pb_pass *pass = &gpu->pass;
  const pb_segment *segment = &self->work->segment;
  const int slots = pb_slot_count(&task->recipe);
  const int64_t most = pb_min(EXIT_TILE_ROWS, segment->rows);
  pb_exit_tile tile = {job,
                       pass->exit_jobs,
                       pass->exit_job_count,
                       pass->bands,
                       1,
                       .places = self->work->inputs.places};
  while (tile.owners * tile.exit_job_count < 4L * gpu->multiprocessors &&
         tile.owners * PB_ROW_PADDING < 2 * most)
    tile.owners *= 2;
  const int64_t columns = pass->bands * PB_BAND;
  float *cells = PB_RESERVE(gpu, PB_SCRATCH, float, (slots * self->group.count + columns) * most);
  tile.bins = PB_RESERVE(gpu, PB_ROW_VALUES, int32_t, tile.exit_job_count * most);
  tile.parts = PB_RESERVE(gpu, PB_PARTS, double, tile.exit_job_count *tile.owners *columns);
  for (; gpu->status == PB_OK && tile.first_row < segment->rows; tile.first_row += most) {
    tile.weights = cells + slots * self->group.count * most;
    tile.rows = pb_min(most, segment->rows - tile.first_row);
    for (int slot = 0; slot < slots; slot++) {
      if (!task->offsets[slot]) continue;
      multiply_tile(self, task, slot, true, tile.first_row, (int)tile.rows,
                    cells + slot * self->group.count * tile.rows);
    }
    (void)PB_CUDA(gpu, pb_launch_exits(segment, &self->group, task, cells, &tile));
  }
}

static void add_parts(const float_work *self, const pb_job *job, const pb_lane_parts *parts) {
  pb_device *gpu = self->work->gpu;
  if (parts->slots == 0 || parts->part_count == 0) return;
  (void)PB_CUDA(gpu, pb_launch_add_lanes(gpu->compute, &self->group, parts, job->layout.size,
                                         pb_arm_totals(&gpu->pass, job, self->work->segment.arm)));
}

static void run_job(const float_work *self, const pb_device_job *device_job) {
  pb_workspace *work = self->work;
  pb_device *gpu = work->gpu;
  const pb_job *job = &device_job->job;
  float *anchors =
      PB_RESERVE(gpu, PB_VALUES, float, (pb_anchor_size(&job->recipe) + 1) * work->segment.rows);
  pb_load_job(work, device_job);
  (void)PB_CUDA(gpu, pb_launch_anchor_rows(&work->segment, job, &work->inputs, anchors));
  pb_refit_task task = {gpu->pass.kind, job->recipe,     self->tf32,
                        anchors,        job->edge_count, .edges = job->edges};
  arrange_offsets(self, job, &task);
  if (gpu->pass.kind == PB_PASS_EXITS) {
    run_exits(self, device_job - gpu->jobs, &task);
    return;
  }
  if (pb_pass_is_wide(&gpu->pass)) {
    run_wide(self, job, &task);
  } else {
    (can_fuse(self, job) ? run_fused : run_products)(self, job, &task);
  }
  add_parts(self, job, &task.sums);
  for (int slot = 0; slot < PB_MOST_SLOTS; slot++) add_parts(self, job, &task.scores[slot]);
}

void pb_run_float_pass(pb_workspace *work) {
  const pb_device *gpu = work->gpu;
  const pb_pass *pass = &gpu->pass;
  float_work self = {work, .tf32 = pass->allow_tf32 && gpu->has_tf32};
  if (!pb_pass_is_wide(pass)) round_designs(&self);
  const int64_t lanes = pass->resampling.lanes;
  int64_t most = pass->resampling.draws ? MULTINOMIAL_LANES : lanes;
  if (pb_pass_is_wide(pass) && pass->kind != PB_PASS_EXITS) most = WIDE_LANES;
  for (int64_t first = 0; first < lanes; first += most) {
    self.group = pb_load_lanes(work, first, pb_min(most, lanes - first));
    for (int64_t index = 0; gpu->status == PB_OK && index < pass->job_count; index++) {
      if (gpu->jobs[index].job.group == work->segment.cell / pass->arms)
        run_job(&self, &gpu->jobs[index]);
    }
  }
}
