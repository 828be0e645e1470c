// Everything that crosses between the host and the device.
#include <stdlib.h>

#include "kernels/base/status.h"
#include "kernels/cuda/gpu.h"

enum { ALIGNMENT = 256 };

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

static void upload_job(shelf *parameters, shelf *totals, const pb_pass *pass, int64_t index) {
  const pb_job *host = &pass->jobs[index];
  pb_device_job *device = &parameters->gpu->jobs[index];
  pb_job *job = &device->job;
  *job = *host;
  for (int arm = 0; arm < PB_ARMS; arm++) {
    device->coefficients[arm] = upload(parameters, host, 0, 0);
    for (int use = 0; use < PB_USES; use++) {
      append(parameters, host->coefficients[pb_model_of(use, arm)],
             pb_use_columns(pass, use) * (int64_t)sizeof(double));
    }
    job->slopes[arm] =
        upload(parameters, host->slopes[arm], (int64_t)host->effects * PB_TERMS, sizeof(double));
    job->totals[arm] = place(totals, pb_totals_size(pass, host) * (int64_t)sizeof(double));
  }
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    const int64_t columns = pb_use_columns(pass, pb_use_of(model));
    job->directions[model] =
        upload(parameters, host->directions[model], host->effects * columns, sizeof(double));
    job->offsets[model] =
        upload(parameters, host->offsets[model], pass->resampling.lanes * columns, sizeof(float));
  }
  if (host->shares_propensity)
    job->offsets[PB_PROPENSITY_MODEL] = device[-1].job.offsets[PB_PROPENSITY_MODEL];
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
  }
  pb_resampling *resampling = &gpu->pass.resampling;
  resampling->quads =
      upload(parameters, resampling->quads, resampling->lanes / PB_QUAD, sizeof(uint32_t));
  resampling->draws =
      upload(parameters, resampling->draws, resampling->replicate_count * resampling->range_count,
             sizeof(uint16_t));
  for (int64_t index = 0; index < pass->job_count; index++)
    upload_job(parameters, totals, pass, index);
}

void pb_upload_pass(pb_device *gpu, const pb_pass *pass) {
  gpu->host_pass = pass;
  pb_arena_free(&gpu->pass_arena);
  gpu->jobs = PB_NEW(&gpu->pass_arena, pb_device_job, pass->job_count);
  if (!gpu->jobs) {
    gpu->status = PB_OUT_OF_MEMORY(&gpu->error);
    return;
  }
  shelf parameters = {gpu, NULL, 0};
  shelf totals = {gpu, NULL, 0};
  upload_parameters(&parameters, &totals, pass);
  parameters = (shelf){gpu, PB_RESERVE(gpu, PB_PARAMETERS, char, parameters.used), 0};
  totals = (shelf){gpu, PB_RESERVE(gpu, PB_TOTALS, char, totals.used), 0};
  upload_parameters(&parameters, &totals, pass);
  pb_fill(gpu, totals.base, 0, totals.used);
}

void pb_download_totals(pb_device *gpu) {
  const pb_pass *pass = gpu->host_pass;
  for (int64_t index = 0; index < pass->job_count; index++) {
    const pb_job *job = &pass->jobs[index];
    for (int arm = 0; arm < PB_ARMS; arm++) {
      (void)PB_CUDA(gpu, cudaMemcpyAsync(job->totals[arm], gpu->jobs[index].job.totals[arm],
                                         pb_totals_size(pass, job) * sizeof(double),
                                         cudaMemcpyDeviceToHost, gpu->compute));
    }
  }
  (void)PB_CUDA(gpu, cudaStreamSynchronize(gpu->compute));
}

// Batches are kept from the first on, while that leaves room for the work on one of them.
static void *keep(pb_device *gpu, int64_t number, int64_t block_count, int64_t bytes) {
  int64_t columns = 0;
  for (int matrix = 0; matrix < gpu->pass.matrix_count; matrix++)
    columns += gpu->bases[matrix].columns;
  const int64_t working = block_count * PB_BLOCK_ROWS * (24 * columns + 1280) + 2 * bytes +
                          pb_min(gpu->memory_limit / 4, 1 << 30);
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
  const int64_t header_bytes = pb_round_up(count * (int64_t)sizeof(pb_placement), ALIGNMENT);
  int64_t bytes = header_bytes;
  for (int64_t i = 0; i < count; i++) bytes += blocks[i]->bytes;
  if (!board(gpu, ferry, bytes)) return batch;

  pb_placement *placements = ferry->pinned;
  for (int64_t i = 0, offset = header_bytes; i < count; offset += blocks[i++]->bytes) {
    placements[i] = (pb_placement){offset, {batch.rows[PB_CONTROL], batch.rows[PB_TREATED]}};
    for (int arm = 0; arm < PB_ARMS; arm++)
      batch.rows[arm] += blocks[i]->arm_start[arm + 1] - blocks[i]->arm_start[arm];
  }
#pragma omp parallel for schedule(dynamic) num_threads(gpu->request.threads)
  for (int64_t i = 0; i < count; i++)
    memcpy((char *)placements + placements[i].offset, blocks[i], blocks[i]->bytes);

  void *kept = keep(gpu, number, count, bytes);
  void *data = kept ? kept : pb_reserve(gpu, &ferry->landing, bytes);
  batch.data = data;
  if (kept) gpu->kept[gpu->kept_count++] = batch;
  if (!kept) (void)PB_CUDA(gpu, cudaStreamWaitEvent(gpu->copy, ferry->consumed, 0));
  (void)PB_CUDA(gpu, cudaMemcpyAsync(data, placements, bytes, cudaMemcpyHostToDevice, gpu->copy));
  (void)PB_CUDA(gpu, cudaEventRecord(ferry->copied, gpu->copy));
  (void)PB_CUDA(gpu, cudaStreamWaitEvent(gpu->compute, ferry->copied, 0));
  return batch;
}

void pb_release_batch(pb_device *gpu) {
  (void)PB_CUDA(gpu, cudaEventRecord(gpu->ferries[gpu->trips++ % 2].consumed, gpu->compute));
}
