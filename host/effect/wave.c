// The batched passes of a wave. Replicates that have converged drop out of the later ones.
#include "host/effect/wave.h"

#include <omp.h>

#include "host/effect/budget.h"
#include "host/effect/events/events.h"
#include "kernels/base/status.h"

// Stragglers go on in full float, in case it is TF32's rounding that holds them back.
enum { MOST_TF32_PASSES = 5 };

static bool is_batched(const pb_wave *wave, int64_t replicate, int64_t study) {
  return pb_wave_trial(wave, replicate, study)->state == PB_BATCHED &&
         pb_wave_sums(wave, replicate);
}

static bool is_replicate_batched(const pb_wave *wave, int64_t replicate) {
  for (int64_t study = 0; study < wave->analysis->study_count; study++) {
    if (is_batched(wave, replicate, study)) return true;
  }
  return false;
}

int64_t pb_list_quads(const pb_wave *wave, pb_span replicates,
                      bool (*wanted)(const pb_wave *, int64_t), pb_resampling *resampling) {
  int64_t count = 0;
  for (int64_t replicate = replicates.first; replicate < replicates.end; replicate++) {
    const uint32_t quad = (uint32_t)(replicate / PB_QUAD);
    if (pb_wave_sums(wave, replicate) && wanted(wave, replicate) &&
        (count == 0 || wave->quads[count - 1] != quad))
      wave->quads[count++] = quad;
  }
  const int64_t live_lanes = count * PB_QUAD;
  for (; count % PB_TILE_QUADS != 0; count++) wave->quads[count] = wave->quads[count - 1];
  resampling->lanes = count * PB_QUAD;
  return live_lanes;
}

static bool is_study_batched(const pb_wave *wave, int64_t study) {
  for (int64_t i = 0; i < wave->count; i++) {
    if (is_batched(wave, wave->first + i, study)) return true;
  }
  return false;
}

// NULL for a lane past the wave's last replicate.
static const pb_trial *lane_trial(const pb_wave *wave, int64_t lane, int64_t study) {
  const int64_t replicate = pb_lane_replicate(&wave->pass.resampling, lane);
  return replicate < wave->first + wave->count ? pb_wave_trial(wave, replicate, study) : NULL;
}

static const float *gather_offsets(const pb_wave *wave, int64_t study, int model, double scale,
                                   pb_arena *arena) {
  const int64_t columns = wave->analysis->studies[study].full->fits[model]->basis->columns;
  float *offsets = PB_NEW(arena, float, columns * wave->pass.resampling.lanes);
  for (int64_t lane = 0; offsets && lane < wave->live_lanes; lane++) {
    const pb_trial *trial = lane_trial(wave, lane, study);
    float *to = offsets + pb_lane_index(lane, columns);
    for (int64_t j = 0; trial && j < columns; j++)
      to[j * PB_LANES] = (float)(scale * trial->refits[model]->offset[j]);
  }
  return offsets;
}

// Idle lanes copy the first, so that they spread no row over more bins.
static void gather_edges(const pb_wave *wave, int64_t study, pb_job *job, pb_arena *arena) {
  job->edge_count = pb_edge_count(lane_trial(wave, 0, study)->cuts);
  float *edges = PB_NEW(arena, float, job->edge_count * wave->pass.resampling.lanes);
  for (int64_t lane = 0; edges && lane < wave->pass.resampling.lanes; lane++) {
    const pb_trial *trial = lane_trial(wave, lane, study);
    double own[PB_MOST_STRATA * PB_CUT_POINTS];
    pb_cut_edges((trial ? trial : lane_trial(wave, 0, study))->cuts, own);
    for (int64_t k = 0; k < job->edge_count; k++)
      edges[pb_lane_index(lane, job->edge_count) + k * PB_LANES] = (float)own[k];
  }
  job->edges = edges;
}

// A stage is fitted only while some lasso of the wave is stepping there. The pass must be the same
// for every member that takes part, whichever lanes it steps.
static void ask_for_lassos(const pb_wave *wave, int64_t study, pb_job *job) {
  const int first_model = job->shares_treatment ? PB_CENSOR_STAGE : 0;
  memset(job->fits, 0, sizeof job->fits);
  for (int64_t lane = 0; lane < wave->live_lanes; lane++) {
    const pb_trial *trial = lane_trial(wave, lane, study);
    for (int model = first_model; trial && trial->state != PB_CLOSED && model < PB_JOB_MODELS;
         model++) {
      const pb_refit *refit = trial->refits[model];
      if (refit && refit->phase == PB_STEPPING)
        pb_ask_for_lasso(refit->lasso, pb_stage_of(model), job);
    }
  }
}

static pb_job make_job(const pb_wave *wave, int64_t index, bool shares_treatment, pb_arena *arena) {
  const pb_study *study = &wave->analysis->studies[index];
  const bool moves = wave->pass.kind == PB_PASS_REFITS;
  pb_job job = pb_case_job(study->full);
  job.shares_treatment = shares_treatment;
  job.units = study->units;
  for (int stage = shares_treatment ? PB_CENSOR_STAGE : 0; stage < PB_STAGES; stage++)
    job.fits[stage] = study->refitted.at[stage];
  for (int model = 0; moves && model < PB_OUTCOME_STAGE + wave->pass.arms; model++) {
    if (!job.fits[pb_stage_of(model)]) continue;
    job.offsets[model] =
        pb_lists_model(study, model)
            ? gather_offsets(wave, index, model, pb_model_scale(&job, model), arena)
            : job.offsets[model - 1];
  }
  if (pb_pass_is_wide(&wave->pass)) ask_for_lassos(wave, index, &job);
  if (moves && study->strata) gather_edges(wave, index, &job, arena);
  job.layout = pb_job_layout(&wave->pass, &job);
  job.totals = PB_NEW(arena, double, wave->pass.arms *pb_totals_size(&wave->pass, &job));
  return job;
}

static void list_jobs(pb_wave *wave, pb_arena *arena) {
  int64_t count = 0;
  for (int64_t study = 0; study < wave->analysis->study_count; study++) {
    if (!is_study_batched(wave, study)) continue;
    const bool shares =
        count > 0 && wave->job_studies[count - 1] >= wave->analysis->studies[study].leader;
    wave->jobs[count] = make_job(wave, study, shares, arena);
    wave->job_studies[count++] = study;
  }
  wave->pass.job_count = count;
}

static pb_refit_scratch *new_scratch(pb_wave *wave) {
  const pb_analysis *analysis = wave->analysis;
  int64_t predictors = 0;
  for (int64_t i = 0; i < analysis->study_count * PB_JOB_MODELS; i++) {
    const pb_rare_rows *rare = &analysis->studies[i / PB_JOB_MODELS].rare[i % PB_JOB_MODELS];
    if (rare->count > 0) predictors = pb_max(predictors, rare->count * rare->fit->parts);
  }
  pb_refit_scratch *scratch =
      PB_NEW(&wave->arena, pb_refit_scratch, analysis->cohort.budget.threads);
  for (int thread = 0; scratch && thread < analysis->cohort.budget.threads; thread++) {
    pb_refit_scratch_allocate(&scratch[thread], pb_largest_model(analysis->design), predictors,
                              &wave->arena);
    if (pb_pass_is_wide(&wave->pass))
      pb_lasso_scratch_allocate(&scratch[thread].lasso, pb_largest_model(analysis->design),
                                &wave->arena);
  }
  return scratch;
}

// The number of passes is not known ahead: the first two take most of a wave's share, and each
// later one a third of what is left. Lassos take many more.
static void set_progress_goal(const pb_wave *wave, int passes) {
  double left = passes == 0 ? 0.7 : 0.1 * pow(2.0 / 3, passes - 1);
  if (pb_pass_is_wide(&wave->pass)) left = pow(0.9, passes + 1);
  pb_aim_progress(wave, (1 - left) * (wave->analysis->events ? PB_FITTING_SHARE : 1));
}

void pb_aim_progress(const pb_wave *wave, double share) {
  pb_cohort *cohort = &wave->analysis->cohort;
  const pb_span wanted = pb_wanted_replicates(cohort->options);
  cohort->progress =
      fmax(cohort->progress, (double)(wave->first - wanted.first) / (double)pb_span_length(wanted));
  cohort->progress_goal = ((double)(wave->first - wanted.first) + share * (double)wave->count) /
                          (double)pb_span_length(wanted);
}

static pb_status run_pass(pb_wave *wave, pb_refit_scratch *scratch, pb_arena *arena,
                          pb_error *error) {
  pb_cohort *cohort = &wave->analysis->cohort;
  wave->live_lanes = pb_list_quads(wave, (pb_span){wave->first, wave->first + wave->count},
                                   is_replicate_batched, &wave->pass.resampling);
  if (wave->live_lanes == 0) return PB_OK;
  list_jobs(wave, arena);
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  if (*wave->needs_check && wave->pass.kind == PB_PASS_REFITS) {
    *wave->needs_check = false;
    PB_TRY(pb_run_checked(wave, arena, error));
  } else {
    PB_TRY(pb_cohort_run(cohort, &wave->pass, error));
  }
#pragma omp parallel for schedule(dynamic, 2) num_threads(cohort->budget.threads)
  for (int64_t lane = 0; lane < wave->live_lanes; lane++)
    pb_step_lane(wave, lane, &scratch[omp_get_thread_num()]);
  return PB_OK;
}

// The most that a batched trial has had, or -1 if none is left.
static int count_passes(const pb_wave *wave) {
  int passes = -1;
  for (int64_t i = 0; i < wave->count * wave->analysis->study_count; i++) {
    if (wave->trials[i].state == PB_BATCHED) passes = (int)pb_max(passes, wave->trials[i].passes);
  }
  return passes;
}

static pb_status run_passes(pb_wave *wave, pb_error *error) {
  const pb_analysis *analysis = wave->analysis;
  pb_refit_scratch *scratch = new_scratch(wave);
  if (wave->arena.failed) return PB_OUT_OF_MEMORY(error);
  bool has_models = false;
  for (int64_t i = 0; i < analysis->study_count * PB_STAGES; i++)
    has_models |= analysis->studies[i / PB_STAGES].refitted.at[i % PB_STAGES];
  const bool starts_with_scores = has_models && !pb_pass_is_wide(&wave->pass);
  wave->first_judged = 1 + starts_with_scores;
  for (int passes = 0; (passes = count_passes(wave)) >= 0;) {
    wave->pass.kind = passes == 0 && starts_with_scores ? PB_PASS_SCORES : PB_PASS_REFITS;
    wave->pass.allow_tf32 = wave->allow_tf32 && passes < MOST_TF32_PASSES;
    set_progress_goal(wave, passes + !has_models);
    pb_arena arena = {0};
    const pb_status status = run_pass(wave, scratch, &arena, error);
    pb_arena_free(&arena);
    PB_TRY(status);
    PB_TRY(pb_record_wave(wave, error));
  }
  return PB_OK;
}

pb_status pb_run_wave(pb_wave wave, pb_error *error) {
  pb_status status = pb_start_wave(&wave, error);
  if (status == PB_OK) {
    pb_resume_wave(&wave);
    status = run_passes(&wave, error);
  }
  if (status == PB_OK) status = pb_finish_exactly(&wave, error);
  if (status == PB_OK && wave.analysis->events) status = pb_trace_wave(&wave, error);
  pb_arena_free(&wave.arena);
  return status;
}
