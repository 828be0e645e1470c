#include "host/effect/budget.h"
#include "host/effect/cate/cate.h"
#include "host/effect/wave.h"
#include "host/fit/lasso/penalised.h"
#include "kernels/base/status.h"

enum { MOST_CASES = 64 };

static bool has_converged(const pb_case *self) {
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    if (self->fits[model] && self->fits[model]->state != PB_FIT_CONVERGED) return false;
  }
  return true;
}

// Event times are traced at the offsets afterwards.
static void keep_offsets(const pb_trial *trial, const pb_case *exact) {
  for (int model = 0; model <= PB_SCORE_STAGE; model++) {
    const pb_refit *refit = trial->refits[model];
    for (int64_t j = 0; refit && j < refit->fit->basis->columns; j++)
      refit->offset[j] = exact->fits[model]->coefficients[j] - refit->fit->coefficients[j];
  }
}

// `cases` are those trials', and `jobs` and `strata` have room for them.
static pb_status finish_trials(const pb_wave *wave, pb_pass pass, const int64_t *trials,
                               const pb_case *cases, int64_t count, pb_job *jobs, pb_strata *strata,
                               pb_error *error) {
  pb_analysis *analysis = wave->analysis;
  int64_t stratified = 0;
  for (int64_t i = 0; i < count; i++) {
    if (wave->trials[trials[i]].cuts) jobs[stratified++] = pb_case_job(&cases[i]);
  }
  PB_TRY(pb_stratify(&analysis->cohort, pass, jobs, stratified, strata, error));
  for (int64_t i = 0; i < count; i++) {
    const pb_sums sums = pb_job_sums(&cases[i].job);
    pb_finish_trial(wave, wave->first + trials[i] / analysis->study_count,
                    trials[i] % analysis->study_count, has_converged(&cases[i]) ? &sums : NULL,
                    wave->trials[trials[i]].cuts ? strata++ : NULL);
    pb_cate_note_refit(wave, wave->first + trials[i] / analysis->study_count, &cases[i]);
    if (analysis->events) keep_offsets(&wave->trials[trials[i]], &cases[i]);
    wave->trials[trials[i]].state = PB_FITTED_EXACTLY;
  }
  return PB_OK;
}

static pb_status fit_by_newton(pb_cohort *cohort, pb_pass pass, pb_case *cases, int64_t count,
                               pb_error *error) {
  bool ran = false;
  PB_TRY(pb_run_cases(cohort, pass, cases, count, false, &ran, error));
  return pb_finish_cases(cohort, pass, cases, count, error);
}

// `trials` are indices into the wave's. Each gets a quad of lanes to itself.
static pb_status fit_trials(pb_wave *wave, const int64_t *trials, int64_t count, pb_arena *arena,
                            pb_error *error) {
  pb_analysis *analysis = wave->analysis;
  pb_case *cases = PB_NEW(arena, pb_case, count);
  pb_job *jobs = PB_NEW(arena, pb_job, count);
  pb_strata *strata = PB_NEW(arena, pb_strata, count);
  uint32_t quads[MOST_CASES];
  pb_pass pass = wave->pass;
  pass.kind = PB_PASS_FIT;
  pass.resampling.quads = quads;
  pass.resampling.lanes = pb_round_up(count * PB_QUAD, PB_LANES);
  for (int64_t i = 0; !arena->failed && i < MOST_CASES; i++) {
    const int64_t replicate = wave->first + trials[i % count] / analysis->study_count;
    quads[i] = (uint32_t)(replicate / PB_QUAD);
    if (i >= count) continue;
    const pb_study *study = &analysis->studies[trials[i] % analysis->study_count];
    pb_job job = study->job;
    job.lane = i * PB_QUAD + replicate % PB_QUAD;
    pb_case_start(&cases[i], &pass, &analysis->bases, &job, study->refitted, NULL, arena);
    if (!arena->failed && pb_pass_is_wide(&pass)) pb_follow_penalties(&cases[i], study->full);
  }
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  PB_TRY((pb_pass_is_wide(&pass) ? pb_refit_penalised : fit_by_newton)(&analysis->cohort, pass,
                                                                       cases, count, error));
  return finish_trials(wave, pass, trials, cases, count, jobs, strata, error);
}

pb_status pb_finish_exactly(pb_wave *wave, pb_error *error) {
  const pb_cohort *cohort = &wave->analysis->cohort;
  const int64_t affordable = cohort->budget.wave_bytes / 8 / pb_case_bytes(wave->analysis);
  const int64_t studies = wave->analysis->study_count;
  int64_t most = pb_max(1, pb_min(MOST_CASES, affordable));
  PB_TRY(pb_team_least(cohort->options->member, &most, error));
  for (bool any = true; any;) {
    int64_t trials[MOST_CASES];
    int64_t count = 0;
    any = false;
    for (int64_t i = 0; i < wave->count * studies && count < most; i++) {
      if (wave->trials[i].state != PB_NEEDS_EXACT_FIT) continue;
      any = true;
      if (pb_wave_sums(wave, wave->first + i / studies)) trials[count++] = i;
    }
    pb_arena arena = {0};
    const pb_status status = count ? fit_trials(wave, trials, count, &arena, error) : PB_OK;
    pb_arena_free(&arena);
    PB_TRY(status);
    PB_TRY(pb_record_wave(wave, error));
  }
  return PB_OK;
}
