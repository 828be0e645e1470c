#include "host/cohort/cohort.h"

#include <pthread.h>

#include "host/cohort/devices.h"
#include "kernels/base/status.h"

// Starting CUDA takes about a second, in which a few cores finish a job of this size.
static const double WORTH_A_GPU = 2e11;

static const double LASSO_PASSES = 10;  // for each of an unpenalised replicate's

enum { PILOT_SHARE = 16 };

bool pb_wants_gpu(const pb_design *design, const pb_options *options) {
  if (options->device != PB_DEVICE_AUTO) return options->device == PB_DEVICE_CUDA;
  if (options->memory > 0 && options->memory < 2 * PB_CUDA_HOST_BYTES) return false;
  const bool is_wide = pb_is_penalised(options);
  const double columns =
      (double)(is_wide ? pb_stored_width(design, 0) : design->matrices[0].column_count);
  const double lanes = is_wide ? LASSO_PASSES * (double)(options->replicates + 4L * PB_LANES)
                               : (double)options->replicates + 4 * columns;
  const double work = (double)design->rows * (double)design->outcome_count * (columns + 30) * lanes;
  return work >= WORTH_A_GPU;
}

typedef struct gpu_start {
  const pb_options *options;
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
    start->request.device = pb_own_gpu(opened->backend, start->options);
    start->status = opened->backend->open(&start->request, &opened->device, &start->error);
  }
  return NULL;
}

// A table that may not fit is left to the first pass, which saves reading it once more.
static pb_status read_table(pb_cohort *cohort, bool always, pb_error *error) {
  const pb_budget *budget = &cohort->budget;
  PB_TRY(pb_store_open(cohort->design, budget->threads, budget->keep_bytes, budget->batch_blocks,
                       &cohort->store, error));
  int64_t reads = always || !pb_store_may_stream(cohort->store);
  PB_TRY(pb_team_least(pb_row_team(cohort->options), &reads, error));
  if (!reads) return PB_OK;
  cohort->stage = "reading";
  cohort->progress_goal = 1;
  pb_report_progress(cohort->options, cohort->stage, 0);
  return pb_cohort_run(cohort, NULL, error);
}

static pb_status open_and_read(pb_cohort *cohort, const pb_backend *cuda, pb_error *error) {
  const pb_options *options = cohort->options;
  const pb_backend_request request = {0, cohort->budget.threads, options->memory, 0};
  PB_TRY(cohort->cpu.backend->open(&request, &cohort->cpu.device, error));
  if (!pb_wants_gpu(cohort->design, options)) return read_table(cohort, false, error);

  gpu_start start = {options, request, .opened.backend = cuda};
  pthread_t thread = 0;
  if (pthread_create(&thread, NULL, start_gpu, &start) != 0) return PB_OUT_OF_MEMORY(error);
  const pb_status status = read_table(cohort, true, error);
  pthread_join(thread, NULL);
  if (start.status == PB_OK) cohort->gpu = start.opened;
  cohort->gpu_index = start.request.device;
  if (start.status == PB_OK || options->device == PB_DEVICE_AUTO) return status;
  if (status != PB_OK && options->member) return status;  // the team may know of it already
  *error = start.error;
  return start.status;
}

// On the CPU it does not depend on the batches, so that the bits do not. A device keeps batches
// whole.
static int64_t count_pilot_blocks(const pb_cohort *cohort) {
  const int64_t all = pb_block_count(cohort->design);
  const int64_t blocks =
      pb_round_up(all / PILOT_SHARE, cohort->gpu.device ? cohort->budget.batch_blocks : 1);
  return blocks * PILOT_SHARE <= 2 * all ? blocks : 0;
}

pb_status pb_cohort_open(pb_cohort *cohort, pb_design *design, const pb_options *options,
                         const pb_budget *budget, const pb_backend *cuda, pb_error *error) {
  *cohort = (pb_cohort){options, design, *budget, .cpu.backend = pb_cpu_backend()};
  PB_TRY(open_and_read(cohort, cuda, error));
  int64_t fewest_pilots = count_pilot_blocks(cohort);
  int64_t lacks_gpu = !cohort->gpu.device;
  PB_TRY(pb_team_least(pb_row_team(options), &fewest_pilots, error));
  PB_TRY(pb_team_least(pb_row_team(options), &lacks_gpu, error));
  cohort->pilot_blocks = fewest_pilots > 0 ? count_pilot_blocks(cohort) : 0;
  cohort->sums_on_gpu = !lacks_gpu;
  return PB_OK;
}

void pb_cohort_close(pb_cohort *cohort) {
  if (cohort->gpu.device) cohort->gpu.backend->close(cohort->gpu.device);
  if (cohort->cpu.device) cohort->cpu.backend->close(cohort->cpu.device);
  pb_store_close(cohort->store);
}

pb_pass pb_cohort_pass(const pb_cohort *cohort, pb_pass_kind kind, const pb_basis *bases) {
  const pb_design *design = cohort->design;
  pb_pass pass = {kind, design->arm_count, design->group_count,
                  .matrix_count = design->matrix_count, .bases = bases};
  memcpy(pass.has_field, design->has_field, sizeof pass.has_field);
  memcpy(pass.matrix_of, design->matrix_of, sizeof pass.matrix_of);
  return pass;
}

// A flexible learner has the GPU to itself; see `given` in pb_job.
static const pb_opened *sweeper_of(const pb_cohort *cohort) {
  return pb_is_learned(cohort->options) ? &cohort->cpu : pb_cohort_runner(cohort);
}

static pb_status take_batch(pb_cohort *cohort, const pb_sweep_plan *plan, int64_t first,
                            int64_t count, pb_error *error) {
  const pb_opened *runner = sweeper_of(cohort);
  const int64_t batch = first / cohort->budget.batch_blocks;
  const pb_block *const *blocks = NULL;
  PB_TRY(pb_check_stop(cohort->options, error));
  if (cohort->checkpoint) PB_TRY(cohort->tend(cohort->checkpoint, error));
  if (plan->shadow || plan->visit || !runner->backend->holds(runner->device, batch))
    PB_TRY(pb_store_get(cohort->store, first, count, &blocks, error));
  if (plan->pass) PB_TRY(runner->backend->add(runner->device, batch, blocks, count, error));
  if (plan->shadow)
    PB_TRY(cohort->cpu.backend->add(cohort->cpu.device, batch, blocks, count, error));
  if (plan->visit) plan->visit(plan->context, blocks, count);
  return PB_OK;
}

static pb_status share_totals(const pb_cohort *cohort, const pb_pass *pass, pb_error *error) {
  if (!pass || pass->kind == PB_PASS_ROWS) return PB_OK;
  for (const pb_job *job = pass->jobs; job < pass->jobs + pass->job_count; job++) {
    PB_TRY(pb_team_add(pb_row_team(cohort->options), job->totals,
                       pass->arms * pb_totals_size(pass, job), error));
  }
  for (int64_t k = 0; k < pass->exit_job_count; k++) {
    PB_TRY(pb_team_add(pb_row_team(cohort->options), pass->exit_jobs[k].totals,
                       pb_exit_totals_size(pass, &pass->exit_jobs[k]), error));
  }
  return PB_OK;
}

static pb_status take_census(pb_cohort *cohort, pb_error *error) {
  cohort->rows_used = pb_store_rows(cohort->store);
  PB_TRY(pb_team_add_counts(pb_row_team(cohort->options), &cohort->rows_used, 1, error));
  return pb_design_census(cohort->design, &cohort->census, error);
}

pb_status pb_cohort_sweep(pb_cohort *cohort, const pb_sweep_plan *plan, pb_error *error) {
  const pb_opened *cpu = &cohort->cpu;
  const pb_opened *runner = sweeper_of(cohort);
  const int64_t end = plan->is_pilot ? cohort->pilot_blocks : pb_block_count(cohort->design);
  const double start = cohort->progress;
  if (plan->pass) PB_TRY(runner->backend->begin(runner->device, plan->pass, error));
  if (plan->shadow) PB_TRY(cpu->backend->begin(cpu->device, plan->shadow, error));
  for (int64_t first = 0; first < end; first += cohort->budget.batch_blocks) {
    const int64_t count = pb_min(cohort->budget.batch_blocks, end - first);
    PB_TRY(take_batch(cohort, plan, first, count, error));
    if (!cohort->stage || cohort->progress_goal <= start) continue;
    cohort->progress =
        start + (cohort->progress_goal - start) * (double)(first + count) / (double)end;
    pb_report_progress(cohort->options, cohort->stage, cohort->progress);
  }
  if (plan->shadow) PB_TRY(cpu->backend->finish(cpu->device, error));
  if (plan->pass) PB_TRY(runner->backend->finish(runner->device, error));
  PB_TRY(share_totals(cohort, plan->pass, error));
  PB_TRY(share_totals(cohort, plan->shadow, error));
  return cohort->census.rows_used ? PB_OK : take_census(cohort, error);
}
