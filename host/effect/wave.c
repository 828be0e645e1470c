// The batched passes of a wave. Replicates that have converged drop out of the later ones.
#include "host/effect/wave.h"

#include <omp.h>

#include "kernels/base/status.h"

// Stragglers go on in full float, in case it is TF32's rounding that holds them back.
enum { MOST_TF32_PASSES = 5 };

static bool is_batched(const pb_wave *wave, int64_t replicate, int64_t study) {
  return replicate < wave->first + wave->count &&
         pb_wave_trial(wave, replicate, study)->state == PB_BATCHED;
}

// The last quad fills the rest of its tile.
static void list_quads(pb_wave *wave) {
  int64_t count = 0;
  for (int64_t replicate = wave->first; replicate < wave->first + wave->count; replicate++) {
    const uint32_t quad = (uint32_t)(replicate / PB_QUAD);
    for (int64_t study = 0; study < wave->analysis->study_count; study++) {
      if (is_batched(wave, replicate, study) && (count == 0 || wave->quads[count - 1] != quad))
        wave->quads[count++] = quad;
    }
  }
  wave->live_lanes = count * PB_QUAD;
  for (; count % PB_TILE_QUADS != 0; count++) wave->quads[count] = wave->quads[count - 1];
  wave->pass.resampling.lanes = count * PB_QUAD;
}

static bool is_study_batched(const pb_wave *wave, int64_t study) {
  for (int64_t i = 0; i < wave->count; i++) {
    if (is_batched(wave, wave->first + i, study)) return true;
  }
  return false;
}

static const float *gather_offsets(const pb_wave *wave, int64_t study, int model, double scale,
                                   pb_arena *arena) {
  const int64_t columns = pb_use_columns(&wave->pass, pb_use_of(model));
  float *offsets = PB_NEW(arena, float, columns * wave->pass.resampling.lanes);
  for (int64_t lane = 0; offsets && lane < wave->live_lanes; lane++) {
    const int64_t replicate = pb_lane_replicate(&wave->pass.resampling, lane);
    if (replicate >= wave->first + wave->count) continue;
    const double *offset = pb_wave_trial(wave, replicate, study)->refits[model]->offset;
    float *to = offsets + pb_lane_index(lane, columns);
    for (int64_t j = 0; j < columns; j++) to[j * PB_LANES] = (float)(scale * offset[j]);
  }
  return offsets;
}

static pb_job make_job(const pb_wave *wave, int64_t index, const pb_job *previous,
                       pb_arena *arena) {
  const pb_analysis *analysis = wave->analysis;
  const pb_study *study = &analysis->studies[index];
  pb_job job = pb_case_job(study->full);
  job.shares_propensity = previous && previous->coefficients[PB_PROPENSITY_MODEL] ==
                                          job.coefficients[PB_PROPENSITY_MODEL];
  job.fits[PB_SCORE] = analysis->needs.propensity && !job.shares_propensity;
  job.units = study->units;
  job.fits[PB_OWN] = analysis->needs.outcome;
  for (int model = 0; wave->pass.kind == PB_PASS_REFITS && model < PB_JOB_MODELS; model++) {
    if (job.fits[pb_use_of(model)])
      job.offsets[model] = gather_offsets(wave, index, model, pb_model_scale(&job, model), arena);
  }
  for (int arm = 0; arm < PB_ARMS; arm++) {
    job.totals[arm] = PB_NEW(arena, double, pb_totals_size(&wave->pass, &job));
  }
  return job;
}

static void list_jobs(pb_wave *wave, pb_arena *arena) {
  int64_t count = 0;
  for (int64_t study = 0; study < wave->analysis->study_count; study++) {
    if (!is_study_batched(wave, study)) continue;
    wave->jobs[count] = make_job(wave, study, count ? &wave->jobs[count - 1] : NULL, arena);
    wave->job_studies[count++] = study;
  }
  wave->pass.job_count = count;
}

static pb_refit_scratch *new_scratch(pb_wave *wave) {
  const pb_analysis *analysis = wave->analysis;
  const int64_t columns =
      pb_max(pb_use_columns(&wave->pass, PB_SCORE), pb_use_columns(&wave->pass, PB_OWN));
  int64_t rare_rows = 0;
  for (int64_t i = 0; i < analysis->study_count * PB_JOB_MODELS; i++) {
    rare_rows =
        pb_max(rare_rows, analysis->studies[i / PB_JOB_MODELS].rare[i % PB_JOB_MODELS].count);
  }
  pb_refit_scratch *scratch =
      PB_NEW(&wave->arena, pb_refit_scratch, analysis->cohort.budget.threads);
  for (int thread = 0; scratch && thread < analysis->cohort.budget.threads; thread++) {
    pb_refit_scratch_allocate(&scratch[thread], columns, rare_rows, &wave->arena);
  }
  return scratch;
}

// The number of passes is not known ahead: the first two take most of a wave's share, and each
// later one a third of what is left.
static void set_progress_goal(const pb_wave *wave, int passes) {
  pb_cohort *cohort = &wave->analysis->cohort;
  const double left = passes == 0 ? 0.7 : 0.1 * pow(2.0 / 3, passes - 1);
  cohort->progress_goal = ((double)wave->first + (1 - left) * (double)wave->count) /
                          (double)wave->analysis->options->replicates;
}

static pb_status run_pass(pb_wave *wave, bool is_checked, pb_refit_scratch *scratch,
                          pb_arena *arena, pb_error *error) {
  pb_cohort *cohort = &wave->analysis->cohort;
  list_jobs(wave, arena);
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  PB_TRY(is_checked ? pb_run_checked(wave, arena, error)
                    : pb_cohort_run(cohort, &wave->pass, NULL, error));
#pragma omp parallel for schedule(dynamic, 2) num_threads(cohort->budget.threads)
  for (int64_t lane = 0; lane < wave->live_lanes; lane++)
    pb_step_lane(wave, lane, &scratch[omp_get_thread_num()]);
  return PB_OK;
}

static pb_status run_passes(pb_wave *wave, bool allow_tf32, pb_error *error) {
  const pb_analysis *analysis = wave->analysis;
  pb_refit_scratch *scratch = new_scratch(wave);
  if (wave->arena.failed) return PB_OUT_OF_MEMORY(error);
  const bool has_models = analysis->needs.propensity || analysis->needs.outcome;
  for (int passes = !has_models;; passes++) {
    list_quads(wave);
    if (wave->live_lanes == 0) return PB_OK;
    wave->pass.kind = passes == 0 ? PB_PASS_SCORES : PB_PASS_REFITS;
    wave->pass.allow_tf32 = allow_tf32 && passes < MOST_TF32_PASSES;
    set_progress_goal(wave, passes);
    const bool is_checked = analysis->cohort.gpu.device && wave->first == 0 && passes == 1;
    pb_arena arena = {0};
    const pb_status status = run_pass(wave, is_checked, scratch, &arena, error);
    pb_arena_free(&arena);
    PB_TRY(status);
  }
}

static void tally(const pb_wave *wave) {
  pb_bootstrap_report *report = &wave->analysis->result->bootstrap;
  for (int64_t replicate = wave->first; replicate < wave->first + wave->count; replicate++) {
    pb_failure failure = PB_FAILURES;
    int passes = 0;
    bool is_exact = false;
    for (int64_t study = 0; study < wave->analysis->study_count; study++) {
      const pb_trial *trial = pb_wave_trial(wave, replicate, study);
      if (failure == PB_FAILURES) failure = trial->failure;
      passes = trial->passes > passes ? trial->passes : passes;
      is_exact |= trial->state == PB_NEEDS_EXACT_FIT;
    }
    report->mean_passes += passes;  // divided at the end
    report->refitted_exactly += is_exact;
    if (failure == PB_FAILURES) continue;
    report->failed++;
    report->failures[failure]++;
  }
}

pb_status pb_run_wave(pb_analysis *analysis, int64_t first, int64_t count, bool allow_tf32,
                      pb_error *error) {
  pb_wave wave = {.analysis = analysis, .first = first, .count = count};
  pb_status status = pb_start_wave(&wave, error);
  if (status == PB_OK) status = run_passes(&wave, allow_tf32, error);
  if (status == PB_OK) status = pb_finish_exactly(&wave, error);
  if (status == PB_OK) tally(&wave);
  pb_arena_free(&wave.arena);
  return status;
}
