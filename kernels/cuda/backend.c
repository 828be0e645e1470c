// The CUDA back end. A pass only queues work: the host waits for nothing but a free staging buffer
// until it asks for the totals, or for a batch's row values.
#include <stdlib.h>

#include "kernels/base/status.h"
#include "kernels/cuda/gpu.h"
#include "kernels/cuda/multiply.h"

static pb_status find_device(int device, struct cudaDeviceProp *properties, pb_error *error) {
  int count = 0;
  cudaError_t code = cudaGetDeviceCount(&count);
  if (code == cudaSuccess && device >= count) {
    return PB_FAIL(error, PB_NO_RESOURCE, "there is no CUDA device %d; %d can be seen", device,
                   count);
  }
  if (code == cudaSuccess) code = cudaGetDeviceProperties(properties, device);
  if (code == cudaSuccess) return PB_OK;
  return PB_FAIL(error, PB_NO_RESOURCE, "no GPU with a working NVIDIA driver was found (%s)",
                 cudaGetErrorString(code));
}

static pb_status describe(int device, pb_error *text) {
  struct cudaDeviceProp properties;
  PB_TRY(find_device(device, &properties, text));
  (void)snprintf(text->message, sizeof text->message, "%s", properties.name);
  return PB_OK;
}

static pb_status report(const pb_device *gpu, pb_error *error) {
  if (gpu->status != PB_OK) *error = gpu->error;
  return gpu->status;
}

static void close_device(pb_device *gpu) {
  (void)cudaSetDevice(gpu->request.device);
  if (gpu->copy) (void)cudaStreamSynchronize(gpu->copy);
  if (gpu->compute) (void)cudaStreamSynchronize(gpu->compute);
  if (gpu->blas) (void)cublasDestroy(gpu->blas);
  for (int name = 0; name < PB_BUFFERS; name++) (void)cudaFree(gpu->buffers[name].data);
  for (int64_t i = 0; i < gpu->kept_count; i++) (void)cudaFree((void *)gpu->kept[i].data);
  for (pb_ferry *ferry = gpu->ferries; ferry < gpu->ferries + 2; ferry++) {
    (void)cudaFreeHost(ferry->pinned);
    (void)cudaFree(ferry->landing.data);
    if (ferry->copied) (void)cudaEventDestroy(ferry->copied);
    if (ferry->consumed) (void)cudaEventDestroy(ferry->consumed);
  }
  if (gpu->copy) (void)cudaStreamDestroy(gpu->copy);
  if (gpu->compute) (void)cudaStreamDestroy(gpu->compute);
  pb_arena_free(&gpu->pass_arena);
  omp_destroy_lock(&gpu->turn);
  free(gpu->kept);
  free(gpu);
}

static void start(pb_device *gpu) {
  (void)PB_CUDA(gpu, cudaSetDevice(gpu->request.device));
  (void)PB_CUDA(gpu, cudaStreamCreateWithFlags(&gpu->compute, cudaStreamNonBlocking));
  (void)PB_CUDA(gpu, cudaStreamCreateWithFlags(&gpu->copy, cudaStreamNonBlocking));
  for (pb_ferry *ferry = gpu->ferries; ferry < gpu->ferries + 2; ferry++) {
    (void)PB_CUDA(gpu, cudaEventCreateWithFlags(&ferry->copied, cudaEventDisableTiming));
    (void)PB_CUDA(gpu, cudaEventCreateWithFlags(&ferry->consumed, cudaEventDisableTiming));
  }
  (void)PB_CUBLAS(gpu, cublasCreate(&gpu->blas));
  (void)PB_CUBLAS(gpu, cublasSetStream(gpu->blas, gpu->compute));
  size_t available = 0;
  size_t total = 0;
  (void)PB_CUDA(gpu, cudaMemGetInfo(&available, &total));
  gpu->memory_limit = (int64_t)available;
  if (gpu->request.memory > 0) gpu->memory_limit = pb_min(gpu->memory_limit, gpu->request.memory);
}

static pb_status open_device(const pb_backend_request *request, pb_device **device,
                             pb_error *error) {
  struct cudaDeviceProp properties;
  PB_TRY(find_device(request->device, &properties, error));
  pb_device *gpu = calloc(1, sizeof *gpu);
  if (!gpu) return PB_OUT_OF_MEMORY(error);
  gpu->request = *request;
  omp_init_lock(&gpu->turn);
  gpu->multiprocessors = properties.multiProcessorCount;
  gpu->cache_bytes = properties.l2CacheSize;
  gpu->has_tf32 = properties.major >= 8;
  start(gpu);
  const pb_status status = report(gpu, error);
  if (status == PB_OK) {
    *device = gpu;
  } else {
    close_device(gpu);
  }
  return status;
}

static bool holds(const pb_device *gpu, int64_t batch) {
  return batch < gpu->kept_count;
}

static pb_status begin(pb_device *gpu, const pb_pass *pass, pb_error *error) {
  // The choice of device belongs to the thread, and another may have opened this one.
  if (PB_CUDA(gpu, cudaSetDevice(gpu->request.device))) pb_upload_pass(gpu, pass);
  return report(gpu, error);
}

static void add_cell(pb_device *gpu, const pb_batch *batch, int cell) {
  const int64_t first_unit =
      gpu->pass.has_field[PB_FIELD_CLUSTER] ? 0 : batch->first_block * PB_BLOCK_ROWS;
  pb_workspace work = {gpu, .segment = {gpu->compute, batch->data, batch->block_count,
                                        batch->first_block, first_unit, cell, cell % gpu->pass.arms,
                                        pb_round_up(batch->rows[cell], PB_ROW_PADDING)}};
  pb_load_designs(&work);
  if (gpu->status == PB_OK)
    (pb_pass_is_float(&gpu->pass) ? pb_run_float_pass : pb_run_double_pass)(&work);
}

static pb_status add(pb_device *gpu, int64_t number, const pb_block *const *blocks, int64_t count,
                     pb_error *error) {
  pb_pass *pass = &gpu->pass;
  const bool is_held = holds(gpu, number);
  const pb_batch batch = is_held ? gpu->kept[number] : pb_upload_batch(gpu, number, blocks, count);
  if (pass->kind == PB_PASS_ROWS) {
    const int64_t size = count * pass->value_count * PB_BLOCK_ROWS;
    pass->row_values = PB_RESERVE(gpu, PB_ROW_VALUES, double, size);
    pb_fill(gpu, pass->row_values, 0, size * (int64_t)sizeof(double));
  }
  for (int cell = 0; gpu->status == PB_OK && cell < pass->groups * pass->arms; cell++) {
    if (batch.rows[cell] > 0) add_cell(gpu, &batch, cell);
  }
  if (!is_held) pb_release_batch(gpu);
  if (pass->kind == PB_PASS_ROWS) pb_download_row_values(gpu, count);
  return report(gpu, error);
}

static pb_status finish(pb_device *gpu, pb_error *error) {
  pb_download_totals(gpu);
  return report(gpu, error);
}

const pb_backend *pb_cuda_backend_3(void) {
  static const pb_backend backend = {describe,     open_device,  close_device, holds,
                                     begin,        add,          finish,       pb_multiply_on_gpu,
                                     pb_make_twin, pb_copy_twin, pb_free_twin};
  return &backend;
}
