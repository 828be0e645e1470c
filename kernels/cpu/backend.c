// The CPU back end. Threads take tasks in any order, and each task's sums join the totals in the
// tasks' order, so the bits do not depend on the number of threads.
#include "kernels/backend.h"

#include <omp.h>
#include <stdlib.h>

#include "kernels/base/status.h"
#include "kernels/cpu/vector_kernels.h"

typedef struct worker {
  pb_double_scratch double_scratch;
  pb_float_scratch *float_scratch;
  void *partial;  // one task's sums
} worker;

struct pb_device {
  int threads;
  int variant;

  const pb_pass *pass;
  pb_arena pass_arena;
  worker *workers;        // [threads]
  pb_strips *strips;      // [threads * PB_STRIP_BLOCKS]
  int64_t partial_bytes;  // of a float pass
};

static pb_status describe(int device, pb_error *text) {
  (void)device;
  (void)snprintf(text->message, sizeof text->message, "%s", pb_choose_kernels(0).name);
  return PB_OK;
}

static pb_status open_device(const pb_backend_request *request, pb_device **device,
                             pb_error *error) {
  *device = calloc(1, sizeof **device);
  if (!*device) return PB_OUT_OF_MEMORY(error);
  (*device)->threads = request->threads;
  (*device)->variant = request->variant;
  return PB_OK;
}

static void close_device(pb_device *device) {
  pb_arena_free(&device->pass_arena);
  free(device);
}

static bool holds(const pb_device *device, int64_t batch) {
  (void)device;
  (void)batch;
  return false;
}

static pb_status begin(pb_device *device, const pb_pass *pass, pb_error *error) {
  int64_t largest = 0;
  int64_t all = 0;
  for (int64_t index = 0; index < pass->job_count; index++) {
    const pb_job *job = &pass->jobs[index];
    const int64_t size = PB_ARMS * pb_job_layout(pass, job).size;
    largest = pb_max(largest, size);
    all += size;
    for (int arm = 0; arm < PB_ARMS; arm++) {
      memset(job->totals[arm], 0, pb_totals_size(pass, job) * sizeof(double));
    }
  }
  const bool is_float = pb_pass_is_float(pass);
  pb_arena *arena = &device->pass_arena;
  pb_arena_free(&device->pass_arena);
  device->pass = pass;
  device->strips = PB_NEW(arena, pb_strips, (int64_t)device->threads * PB_STRIP_BLOCKS);
  device->partial_bytes = all * (int64_t)sizeof(pb_lanes);
  for (int i = 0; is_float && device->strips && i < device->threads * PB_STRIP_BLOCKS; i++) {
    pb_strips_allocate(&device->strips[i], pass, arena);
  }
  device->workers = PB_NEW(arena, worker, device->threads);
  for (int thread = 0; device->workers && thread < device->threads; thread++) {
    worker *self = &device->workers[thread];
    pb_double_scratch_allocate(&self->double_scratch, pass, device->variant, arena);
    self->float_scratch = PB_NEW(arena, pb_float_scratch, is_float);
    self->partial =
        is_float ? (void *)PB_NEW(arena, pb_lanes, all) : PB_NEW(arena, double, largest);
  }
  return arena->failed ? PB_OUT_OF_MEMORY(error) : PB_OK;
}

static void add_doubles(const pb_device *device, const pb_block *const *blocks, int64_t count) {
  const pb_pass *pass = device->pass;
  const int64_t tasks = count * pass->job_count;
#pragma omp parallel for ordered schedule(dynamic) num_threads(device->threads) if (tasks > 1)
  for (int64_t task = 0; task < tasks; task++) {
    worker *self = &device->workers[omp_get_thread_num()];
    const pb_job *job = &pass->jobs[task % pass->job_count];
    const int64_t size = pb_job_layout(pass, job).size;
    double *partial = memset(self->partial, 0, PB_ARMS * size * sizeof(double));
    pb_double_pass(pass, job, blocks[task / pass->job_count], &self->double_scratch, partial);
#pragma omp ordered
    for (int arm = 0; arm < PB_ARMS; arm++) {
      for (int64_t i = 0; i < size; i++) job->totals[arm][i] += partial[arm * size + i];
    }
  }
}

static void merge_floats(const pb_pass *pass, int64_t tile, const float *partial) {
  for (int64_t index = 0; index < pass->job_count; index++) {
    const pb_job *job = &pass->jobs[index];
    const int64_t size = pb_job_layout(pass, job).size * PB_LANES;
    for (int arm = 0; arm < PB_ARMS; arm++, partial += size) {
      double *totals = job->totals[arm] + tile * size;
      for (int64_t i = 0; i < size; i++) totals[i] += partial[i];
    }
  }
}

static const float *run_float_task(const pb_device *device, int64_t block, int64_t tile) {
  const worker *self = &device->workers[omp_get_thread_num()];
  memset(self->partial, 0, device->partial_bytes);
  pb_choose_kernels(device->variant)
      .float_pass(device->pass, &device->strips[block], tile, self->float_scratch, self->partial);
  return self->partial;
}

static void add_floats(const pb_device *device, const pb_block *const *blocks, int64_t count) {
  const pb_pass *pass = device->pass;
  const int64_t tiles = pass->resampling.lanes / PB_LANES;
#pragma omp parallel num_threads(device->threads)
  {
    pb_double_scratch *scratch = &device->workers[omp_get_thread_num()].double_scratch;
#pragma omp for schedule(dynamic)
    for (int64_t block = 0; block < count; block++) {
      pb_strips_prepare(&device->strips[block], pass, blocks[block], scratch);
    }
    // With enough tiles each has one thread, which then never waits for its turn to merge.
    if (tiles % device->threads == 0 || tiles >= 4L * device->threads) {
#pragma omp for schedule(dynamic)
      for (int64_t tile = 0; tile < tiles; tile++) {
        for (int64_t block = 0; block < count; block++)
          merge_floats(pass, tile, run_float_task(device, block, tile));
      }
    } else {
#pragma omp for ordered schedule(dynamic)
      for (int64_t task = 0; task < count * tiles; task++) {
        const float *partial = run_float_task(device, task / tiles, task % tiles);
#pragma omp ordered
        merge_floats(pass, task % tiles, partial);
      }
    }
  }
}

static pb_status add(pb_device *device, int64_t batch, const pb_block *const *blocks, int64_t count,
                     pb_error *error) {
  (void)batch;
  (void)error;
  if (!pb_pass_is_float(device->pass)) {
    add_doubles(device, blocks, count);
    return PB_OK;
  }
  const int64_t most = (int64_t)device->threads * PB_STRIP_BLOCKS;
  for (int64_t first = 0; first < count; first += most) {
    add_floats(device, blocks + first, pb_min(most, count - first));
  }
  return PB_OK;
}

static pb_status finish(pb_device *device, pb_error *error) {
  (void)error;
  pb_arena_free(&device->pass_arena);
  return PB_OK;
}

const pb_backend *pb_cpu_backend(void) {
  static const pb_backend backend = {describe, open_device, close_device, holds,
                                     begin,    add,         finish};
  return &backend;
}
