// The CPU back end. Threads take tasks in any order, and each task's sums join the totals in the
// tasks' order, so the bits do not depend on the number of threads.
#include "kernels/backend.h"

#include <omp.h>
#include <stdlib.h>

#include "kernels/base/clones.h"
#include "kernels/base/status.h"
#include "kernels/cpu/exit_span.h"
#include "kernels/cpu/vector_kernels.h"

typedef struct worker {
  pb_scratch scratch;
  void *partial;  // one task's sums
} worker;

struct pb_device {
  int threads;
  int variant;

  const pb_pass *pass;
  pb_arena pass_arena;
  worker *workers;    // [threads]
  pb_strips *strips;  // [threads * PB_STRIP_BLOCKS]
  pb_exit_span span;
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
  for (const pb_job *job = pass->jobs; job < pass->jobs + pass->job_count; job++) {
    largest = pb_max(largest, pass->arms * job->layout.size);
    all += pass->arms * job->layout.size;
    if (job->totals)
      memset(job->totals, 0, pass->arms * pb_totals_size(pass, job) * sizeof(double));
  }
  const bool is_float = pb_pass_is_float(pass);
  pb_arena *arena = &device->pass_arena;
  pb_arena_free(&device->pass_arena);
  device->pass = pass;
  device->strips = PB_NEW(arena, pb_strips, (int64_t)device->threads * PB_STRIP_BLOCKS);
  for (int i = 0; is_float && device->strips && i < device->threads * PB_STRIP_BLOCKS; i++) {
    pb_strips_allocate(&device->strips[i], pass, arena);
  }
  device->workers = PB_NEW(arena, worker, device->threads);
  for (int thread = 0; device->workers && thread < device->threads; thread++) {
    worker *self = &device->workers[thread];
    pb_scratch_allocate(&self->scratch, pass, device->variant, arena);
    self->partial =
        is_float ? (void *)PB_NEW(arena, pb_lanes, all) : PB_NEW(arena, double, largest);
  }
  if (pass->kind == PB_PASS_EXITS) pb_exit_span_open(&device->span, pass, device->threads, arena);
  return arena->failed ? PB_OUT_OF_MEMORY(error) : PB_OK;
}

static void write_row_values(const pb_device *device, const pb_block *const *blocks,
                             int64_t count) {
  const pb_pass *pass = device->pass;
  const int64_t tasks = count * pass->job_count;
#pragma omp parallel for schedule(dynamic) num_threads(device->threads) if (tasks > 1)
  for (int64_t task = 0; task < tasks; task++) {
    const int64_t block = task / pass->job_count;
    pb_choose_kernels(device->variant)
        .double_pass(pass, &pass->jobs[task % pass->job_count], blocks[block],
                     &device->workers[omp_get_thread_num()].scratch,
                     pass->row_values + block * pass->value_count * PB_BLOCK_ROWS);
  }
}

static void add_doubles(const pb_device *device, const pb_block *const *blocks, int64_t count) {
  const pb_pass *pass = device->pass;
  const int64_t tasks = count * pass->job_count;
#pragma omp parallel for ordered schedule(dynamic) num_threads(device->threads) if (tasks > 1)
  for (int64_t task = 0; task < tasks; task++) {
    worker *self = &device->workers[omp_get_thread_num()];
    const pb_job *job = &pass->jobs[task % pass->job_count];
    const int64_t size = pass->arms * job->layout.size;
    double *partial = memset(self->partial, 0, size * sizeof(double));
    pb_choose_kernels(device->variant)
        .double_pass(pass, job, blocks[task / pass->job_count], &self->scratch, partial);
#pragma omp ordered
    for (int64_t i = 0; i < size; i++) job->totals[i] += partial[i];
  }
}

// Leaves `partial` at zero for the next task, while it is in the cache.
PB_CLONED static void merge_floats(const pb_pass *pass, int64_t tile, float *partial) {
  for (const pb_job *job = pass->jobs; job < pass->jobs + pass->job_count; job++) {
    const int64_t size = job->layout.size * PB_LANES;
    for (int arm = 0; arm < pass->arms; arm++, partial += size) {
      double *totals = pb_arm_totals(pass, job, arm) + tile * size;
#pragma omp simd
      for (int64_t i = 0; i < size; i++) {
        totals[i] += partial[i];
        partial[i] = 0;
      }
    }
  }
}

static float *run_float_task(const pb_device *device, int64_t block, int64_t tile) {
  worker *self = &device->workers[omp_get_thread_num()];
  pb_choose_kernels(device->variant)
      .float_pass(device->pass, &device->strips[block], tile, &self->scratch, self->partial);
  return self->partial;
}

static void add_floats(const pb_device *device, const pb_block *const *blocks, int64_t count) {
  const pb_pass *pass = device->pass;
  const int64_t tiles = pass->resampling.lanes / PB_LANES;
#pragma omp parallel num_threads(device->threads)
  {
    pb_scratch *scratch = &device->workers[omp_get_thread_num()].scratch;
#pragma omp for schedule(dynamic)
    for (int64_t block = 0; block < count; block++) {
      pb_choose_kernels(device->variant)
          .prepare(&device->strips[block], pass, blocks[block], scratch);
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
        float *partial = run_float_task(device, task / tiles, task % tiles);
#pragma omp ordered
        merge_floats(pass, task % tiles, partial);
      }
    }
  }
}

// Takes as many of the blocks as the span has room for, and returns how many.
static int64_t add_exits(pb_device *device, const pb_block *const *blocks, int64_t count) {
  const pb_vector_kernels kernels = pb_choose_kernels(device->variant);
  pb_exit_span *span = &device->span;
  count = pb_min(count, span->capacity / PB_BLOCK_ROWS - span->blocks);
#pragma omp parallel for schedule(dynamic) num_threads(device->threads)
  for (int64_t block = 0; block < count; block++) {
    worker *self = &device->workers[omp_get_thread_num()];
    pb_strips *strips = &device->strips[omp_get_thread_num()];
    kernels.prepare(strips, device->pass, blocks[block], &self->scratch);
    self->scratch.bands = span->bands + (span->blocks + block) * PB_BLOCK_ROWS * PB_BAND;
    self->scratch.band_rows = span->capacity;
    for (int64_t tile = 0; tile < device->pass->resampling.lanes / PB_LANES; tile++)
      kernels.float_pass(device->pass, strips, tile, &self->scratch, self->partial);
  }
  pb_exit_span_take(span, blocks, count);
  return count;
}

static pb_status add(pb_device *device, int64_t batch, const pb_block *const *blocks, int64_t count,
                     pb_error *error) {
  (void)batch;
  (void)error;
  if (device->pass->kind == PB_PASS_EXITS) {
    for (int64_t first = 0; first < count;)
      first += add_exits(device, blocks + first, count - first);
    return PB_OK;
  }
  if (!pb_pass_is_float(device->pass)) {
    (device->pass->kind == PB_PASS_ROWS ? write_row_values : add_doubles)(device, blocks, count);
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
  if (device->pass->kind == PB_PASS_EXITS) pb_exit_span_flush(&device->span);
  pb_arena_free(&device->pass_arena);
  return PB_OK;
}

static pb_status multiply(pb_device *device, const pb_multiplication *product, pb_error *error) {
  (void)error;
  pb_multiply_on_cpu(product, device->threads, device->variant);
  return PB_OK;
}

static pb_status make_twin(pb_device *device, void *host, int64_t bytes, void **twin,
                           pb_error *error) {
  (void)device, (void)bytes, (void)error;
  *twin = host;
  return PB_OK;
}

static pb_status copy_twin(pb_device *device, bool to_twin, void *host, void *twin, int64_t bytes,
                           pb_error *error) {
  (void)device, (void)to_twin, (void)host, (void)twin, (void)bytes, (void)error;
  return PB_OK;
}

static void free_twin(pb_device *device, void *twin) {
  (void)device, (void)twin;
}

const pb_backend *pb_cpu_backend(void) {
  static const pb_backend backend = {describe, open_device, close_device, holds,     begin,    add,
                                     finish,   multiply,    make_twin,    copy_twin, free_twin};
  return &backend;
}
