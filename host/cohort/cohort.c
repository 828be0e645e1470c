#include "host/cohort/cohort.h"

#include <pthread.h>

#include "host/cohort/devices.h"
#include "kernels/base/status.h"

// Starting CUDA takes about a second, in which a few cores finish a job of this size.
static const double WORTH_A_GPU = 2e11;

bool pb_wants_gpu(const pb_design *design, const pb_options *options) {
  if (options->device != PB_DEVICE_AUTO) return options->device == PB_DEVICE_CUDA;
  if (options->memory > 0 && options->memory < 2 * PB_CUDA_HOST_BYTES) return false;
  const double columns = (double)design->matrices[0].column_count;
  const double work = (double)design->rows * (double)design->outcome_count * (columns + 30) *
                      ((double)options->replicates + 4 * columns);
  return work >= WORTH_A_GPU;
}

typedef struct gpu_start {
  pb_backend_request request;
  pb_opened opened;
  pb_status status;
  pb_error error;
} gpu_start;

static void *start_gpu(void *argument) {
  gpu_start *start = argument;
  pb_opened *opened = &start->opened;
  start->status = opened->backend ? PB_OK : pb_load_cuda(&opened->backend, &start->error);
  if (start->status == PB_OK) {
    start->status = opened->backend->open(&start->request, &opened->device, &start->error);
  }
  return NULL;
}

static pb_status read_table(pb_cohort *cohort, pb_error *error) {
  const pb_budget *budget = &cohort->budget;
  PB_TRY(pb_store_open(cohort->design, cohort->options, budget->threads, budget->keep_bytes,
                       budget->batch_blocks, &cohort->store, error));
  return pb_design_census(cohort->design, &cohort->census, error);
}

pb_status pb_cohort_open(pb_cohort *cohort, pb_design *design, const pb_options *options,
                         const pb_budget *budget, const pb_backend *cuda, pb_error *error) {
  *cohort = (pb_cohort){options, design, *budget, .cpu.backend = pb_cpu_backend()};
  const pb_backend_request request = {options->device_index, budget->threads, options->memory, 0};
  PB_TRY(cohort->cpu.backend->open(&request, &cohort->cpu.device, error));
  if (!pb_wants_gpu(design, options)) return read_table(cohort, error);

  gpu_start start = {.request = request, .opened.backend = cuda};
  pthread_t thread = 0;
  if (pthread_create(&thread, NULL, start_gpu, &start) != 0) return PB_OUT_OF_MEMORY(error);
  const pb_status status = read_table(cohort, error);
  pthread_join(thread, NULL);
  if (start.status == PB_OK) cohort->gpu = start.opened;
  if (start.status == PB_OK || options->device == PB_DEVICE_AUTO) return status;
  *error = start.error;
  return start.status;
}

void pb_cohort_close(pb_cohort *cohort) {
  if (cohort->gpu.device) cohort->gpu.backend->close(cohort->gpu.device);
  if (cohort->cpu.device) cohort->cpu.backend->close(cohort->cpu.device);
  pb_store_close(cohort->store);
}

pb_pass pb_cohort_pass(const pb_cohort *cohort, pb_pass_kind kind, const pb_basis *bases) {
  pb_pass pass = {kind, cohort->design->matrix_count, .bases = bases};
  memcpy(pass.matrix_of, cohort->design->matrix_of, sizeof pass.matrix_of);
  return pass;
}

pb_status pb_cohort_run(pb_cohort *cohort, const pb_pass *pass, const pb_pass *shadow,
                        pb_error *error) {
  const pb_opened *cpu = &cohort->cpu;
  const pb_opened *runner = pb_cohort_runner(cohort);
  const int64_t block_count = pb_block_count(cohort->design);
  const int64_t batch_blocks = cohort->budget.batch_blocks;
  const double start = cohort->progress;
  PB_TRY(runner->backend->begin(runner->device, pass, error));
  if (shadow) PB_TRY(cpu->backend->begin(cpu->device, shadow, error));
  for (int64_t first = 0; first < block_count; first += batch_blocks) {
    const int64_t batch = first / batch_blocks;
    const int64_t count = pb_min(batch_blocks, block_count - first);
    const pb_block *const *blocks = NULL;
    if (shadow || !runner->backend->holds(runner->device, batch)) {
      PB_TRY(pb_store_get(cohort->store, first, count, &blocks, error));
    }
    PB_TRY(runner->backend->add(runner->device, batch, blocks, count, error));
    if (shadow) PB_TRY(cpu->backend->add(cpu->device, batch, blocks, count, error));
    const double done = (double)(first + count) / (double)block_count;
    cohort->progress = start + (cohort->progress_goal - start) * done;
    if (cohort->stage) pb_report_progress(cohort->options, cohort->stage, cohort->progress);
  }
  if (shadow) PB_TRY(cpu->backend->finish(cpu->device, error));
  return runner->backend->finish(runner->device, error);
}
