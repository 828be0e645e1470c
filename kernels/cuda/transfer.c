// Everything that crosses between the host and the device.
#include <stdlib.h>

#include "kernels/base/status.h"
#include "kernels/cuda/gpu.h"
#include "kernels/cuda/wide.h"

enum { ALIGNMENT = 256 };
enum { WIDE_WORK = 256 };  // a penalised design takes about the room of this many dense columns

// Places things one after another. With no `base` it only measures them.
typedef struct shelf {
  pb_device *gpu;
  char *base;
  int64_t used;
} shelf;

static void *place(shelf *self, int64_t bytes) {
  char *to = self->base ? self->base + self->used : NULL;
  self->used += bytes;
  return to;
}

static void *append(shelf *self, const void *from, int64_t bytes) {
  void *to = place(self, bytes);
  if (to && bytes > 0)
    (void)PB_CUDA(self->gpu,
                  cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, self->gpu->compute));
  return to;
}

static void *upload(shelf *self, const void *from, int64_t count, size_t size) {
  if (!from) return NULL;
  self->used = pb_round_up(self->used, ALIGNMENT);
  return append(self, from, count * (int64_t)size);
}

static const double *upload_coefficients(shelf *self, const pb_pass *pass, const pb_job *job,
                                         int arm) {
  const int slots = pb_slot_count(&job->recipe);
  int64_t size = 0;
  for (int slot = 0; slot < slots; slot++)
    size += pass->bases[pb_slot_predictor(pass, &job->recipe, arm, slot).matrix].columns;
  double *gathered = PB_NEW(&self->gpu->pass_arena, double, size);
  if (gathered) pb_gather_coefficients(pass, job, arm, 0, slots, gathered);
  return upload(self, gathered, size, sizeof(double));
}

static void upload_job(shelf *parameters, shelf *totals, const pb_pass *pass, int64_t index) {
  const pb_job *host = &pass->jobs[index];
  const int64_t lanes = pass->resampling.lanes;
  pb_device_job *device = &parameters->gpu->jobs[index];
  pb_job *job = &device->job;
  *job = *host;
  for (int arm = 0; arm < pass->arms; arm++)
    device->coefficients[arm] = upload_coefficients(parameters, pass, host, arm);
  job->slopes =
      upload(parameters, host->slopes,
             (int64_t)pass->arms * host->means * pb_term_count(&host->recipe), sizeof(double));
  job->edges = upload(parameters, host->edges, host->edge_count * lanes, sizeof(float));
  job->totals = place(totals, pass->arms * pb_totals_size(pass, host) * (int64_t)sizeof(double));
  for (int model = 0; model < PB_OUTCOME_STAGE + pass->arms; model++) {
    const int stage = pb_stage_of(model);
    const int64_t size = pb_parts(&host->recipe, stage) * pb_stage_columns(pass, stage);
    job->directions[model] =
        upload(parameters, host->directions[model], host->means * size, sizeof(double));
    job->offsets[model] =
        host->shares_treatment && stage <= PB_SCORE_STAGE
            ? device[-1].job.offsets[model]
            : upload(parameters, host->offsets[model], lanes * size, sizeof(float));
  }
}

static void upload_exit_jobs(shelf *parameters, shelf *totals, const pb_pass *pass) {
  pb_device *gpu = parameters->gpu;
  for (int64_t index = 0; index < pass->exit_job_count; index++) {
    pb_exit_job *job = &gpu->exit_jobs[index];
    *job = pass->exit_jobs[index];
    job->bin_of = upload(parameters, job->bin_of, pass->arms * job->exit_count, sizeof(int32_t));
    job->totals = place(totals, pb_exit_totals_size(pass, job) * (int64_t)sizeof(double));
  }
  gpu->pass.exit_jobs =
      upload(parameters, gpu->exit_jobs, pass->exit_job_count, sizeof(pb_exit_job));
}

static void upload_parameters(shelf *parameters, shelf *totals, const pb_pass *pass) {
  pb_device *gpu = parameters->gpu;
  gpu->pass = *pass;
  gpu->pass.bases = gpu->bases;
  gpu->pass.jobs = NULL;
  for (int matrix = 0; matrix < pass->matrix_count; matrix++) {
    const pb_basis *host = &pass->bases[matrix];
    pb_basis *basis = &gpu->bases[matrix];
    *basis = *host;
    basis->replaced = upload(parameters, host->replaced, host->replaced_count, sizeof(int32_t));
    basis->transform =
        upload(parameters, host->transform, host->replaced_count * host->columns, sizeof(double));
    basis->inverse_squares =
        upload(parameters, host->inverse_squares, host->columns, sizeof(double));
    basis->places = upload(parameters, host->places, host->design_columns, sizeof(int32_t));
    basis->centres = upload(parameters, host->centres, host->design_columns, sizeof(double));
    basis->scales = upload(parameters, host->scales, host->design_columns, sizeof(double));
  }
  pb_resampling *resampling = &gpu->pass.resampling;
  resampling->quads =
      upload(parameters, resampling->quads, resampling->lanes / PB_QUAD, sizeof(uint32_t));
  resampling->draws =
      upload(parameters, resampling->draws, resampling->replicate_count * resampling->range_count,
             sizeof(uint16_t));
  resampling->drawn = upload(parameters, resampling->drawn,
                             resampling->unit_count * resampling->replicate_count, sizeof(float));
  resampling->poisson_table =
      upload(parameters, resampling->poisson_table,
             (int64_t)PB_MOST_TABLED_FREQUENCY * PB_POISSON_LINE, sizeof(uint32_t));
  for (int64_t index = 0; index < pass->job_count; index++)
    upload_job(parameters, totals, pass, index);
  upload_exit_jobs(parameters, totals, pass);
}

void pb_upload_pass(pb_device *gpu, const pb_pass *pass) {
  gpu->host_pass = pass;
  pb_arena_free(&gpu->pass_arena);
  gpu->jobs = PB_NEW(&gpu->pass_arena, pb_device_job, pass->job_count);
  gpu->exit_jobs = PB_NEW(&gpu->pass_arena, pb_exit_job, pass->exit_job_count);
  if (!gpu->jobs || !gpu->exit_jobs) {
    gpu->status = PB_OUT_OF_MEMORY(&gpu->error);
    return;
  }
  shelf parameters = {gpu, NULL, 0};
  shelf totals = {gpu, NULL, 0};
  upload_parameters(&parameters, &totals, pass);
  parameters = (shelf){gpu, PB_RESERVE(gpu, PB_PARAMETERS, char, parameters.used), 0};
  totals = (shelf){gpu, PB_RESERVE(gpu, PB_TOTALS, char, totals.used), 0};
  upload_parameters(&parameters, &totals, pass);
  if (totals.used > 0) pb_fill(gpu, totals.base, 0, totals.used);
  if (gpu->pass_arena.failed) gpu->status = PB_OUT_OF_MEMORY(&gpu->error);
}

static void download(pb_device *gpu, double *to, const double *from, int64_t count) {
  if (count == 0) return;
  (void)PB_CUDA(
      gpu, cudaMemcpyAsync(to, from, count * sizeof(double), cudaMemcpyDeviceToHost, gpu->compute));
}

void pb_download_totals(pb_device *gpu) {
  const pb_pass *pass = gpu->host_pass;
  for (int64_t index = 0; index < pass->job_count; index++) {
    const pb_job *job = &pass->jobs[index];
    download(gpu, job->totals, gpu->jobs[index].job.totals, pass->arms * pb_totals_size(pass, job));
  }
  for (int64_t index = 0; index < pass->exit_job_count; index++) {
    const pb_exit_job *job = &pass->exit_jobs[index];
    download(gpu, job->totals, gpu->exit_jobs[index].totals, pb_exit_totals_size(pass, job));
  }
  (void)PB_CUDA(gpu, cudaStreamSynchronize(gpu->compute));
}

void pb_download_row_values(pb_device *gpu, int64_t block_count) {
  download(gpu, gpu->host_pass->row_values, gpu->pass.row_values,
           block_count * gpu->pass.value_count * PB_BLOCK_ROWS);
  (void)PB_CUDA(gpu, cudaStreamSynchronize(gpu->compute));
}

// Batches are kept from the first on, while that leaves room for the work on one of them.
static void *keep(pb_device *gpu, int64_t number, int64_t block_count, int64_t bytes) {
  int64_t columns = 0;
  for (int matrix = 0; matrix < gpu->pass.matrix_count; matrix++)
    columns += gpu->bases[matrix].design_columns ? WIDE_WORK : gpu->bases[matrix].columns;
  const int64_t working =
      block_count * PB_BLOCK_ROWS * (24 * columns + 400L * gpu->pass.arms * gpu->pass.arms) +
      2 * bytes + pb_min(gpu->memory_limit / 4, 1 << 30);
  if (number != gpu->kept_count || gpu->kept_bytes + bytes + working > gpu->memory_limit)
    return NULL;
  pb_batch *kept = realloc(gpu->kept, (number + 1) * sizeof *kept);
  if (!kept) return NULL;
  gpu->kept = kept;
  void *data = NULL;
  if (PB_CUDA(gpu, cudaMalloc(&data, bytes))) gpu->kept_bytes += bytes;
  return data;
}

static bool board(pb_device *gpu, pb_ferry *ferry, int64_t bytes) {
  if (!PB_CUDA(gpu, cudaEventSynchronize(ferry->copied)) || bytes <= ferry->pinned_bytes)
    return gpu->status == PB_OK;
  (void)PB_CUDA(gpu, cudaFreeHost(ferry->pinned));
  ferry->pinned = NULL;
  ferry->pinned_bytes = bytes + bytes / 16;
  return PB_CUDA(gpu, cudaMallocHost(&ferry->pinned, ferry->pinned_bytes));
}

pb_batch pb_upload_batch(pb_device *gpu, int64_t number, const pb_block *const *blocks,
                         int64_t count) {
  pb_batch batch = {.block_count = count, .first_block = blocks[0]->index};
  pb_ferry *ferry = &gpu->ferries[gpu->trips % 2];
  const int cells = gpu->pass.groups * gpu->pass.arms;
  const int64_t header_bytes =
      pb_round_up((1 + cells) * count * (int64_t)sizeof(int64_t), ALIGNMENT);
  int64_t bytes = header_bytes;
  for (int64_t i = 0; i < count; i++) bytes += pb_transpose_block(gpu->host_pass, blocks[i], NULL);
  if (!board(gpu, ferry, bytes)) return batch;

  int64_t *header = ferry->pinned;
  for (int64_t i = 0, offset = header_bytes; i < count; i++) {
    header[i] = offset;
    offset += pb_transpose_block(gpu->host_pass, blocks[i], NULL);
    for (int cell = 0; cell < cells; cell++) {
      header[(1 + cell) * count + i] = batch.rows[cell];
      batch.rows[cell] +=
          (int32_t)(pb_cell_start(blocks[i], cell + 1) - pb_cell_start(blocks[i], cell));
    }
  }
#pragma omp parallel for schedule(dynamic) num_threads(gpu->request.threads)
  for (int64_t i = 0; i < count; i++) {
    memcpy((char *)header + header[i], blocks[i], blocks[i]->bytes);
    pb_transpose_block(gpu->host_pass, blocks[i], (char *)header + header[i]);
  }

  void *kept = keep(gpu, number, count, bytes);
  void *data = kept ? kept : pb_reserve(gpu, &ferry->landing, bytes);
  batch.data = data;
  if (kept) gpu->kept[gpu->kept_count++] = batch;
  if (!kept) (void)PB_CUDA(gpu, cudaStreamWaitEvent(gpu->copy, ferry->consumed, 0));
  (void)PB_CUDA(gpu, cudaMemcpyAsync(data, header, bytes, cudaMemcpyHostToDevice, gpu->copy));
  (void)PB_CUDA(gpu, cudaEventRecord(ferry->copied, gpu->copy));
  (void)PB_CUDA(gpu, cudaStreamWaitEvent(gpu->compute, ferry->copied, 0));
  return batch;
}

void pb_release_batch(pb_device *gpu) {
  (void)PB_CUDA(gpu, cudaEventRecord(gpu->ferries[gpu->trips++ % 2].consumed, gpu->compute));
}
