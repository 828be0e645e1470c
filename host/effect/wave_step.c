// What happens to one replicate between two passes, and when it is accepted.
#include "host/effect/wave.h"

// In standard errors, like the doubt.
static const double MOST_CORRECTION = 0.1;

static const double *lane_totals(const pb_wave *wave, const pb_job *job, int arm, int64_t lane) {
  return job->totals[arm] + pb_lane_index(lane, pb_job_layout(&wave->pass, job).size);
}

void pb_lane_score(const pb_wave *wave, int64_t job, int64_t lane, int model, double *score) {
  const pb_case *full = wave->analysis->studies[wave->job_studies[job]].full;
  const int use = pb_use_of(model);
  const int64_t columns = pb_use_columns(&wave->pass, use);
  const int64_t start = pb_job_layout(&wave->pass, &wave->jobs[job]).products[use];
  memset(score, 0, columns * sizeof *score);
  for (int arm = 0; arm < PB_ARMS; arm++) {
    if (!pb_case_fits_arm(full, model, arm)) continue;
    const double *totals = lane_totals(wave, &wave->jobs[job], arm, lane);
    for (int64_t j = 0; j < columns; j++)
      score[j] += totals[(start + j) * PB_LANES] / pb_model_scale(&wave->jobs[job], model);
  }
}

pb_sums pb_lane_sums(const pb_wave *wave, int64_t job, int64_t lane) {
  const double *centre = wave->jobs[job].units.centre;
  pb_sums sums;
  for (int arm = 0; arm < PB_ARMS; arm++) {
    const double *totals = lane_totals(wave, &wave->jobs[job], arm, lane);
    double *terms = sums.of[arm];
    for (int64_t term = 0; term < PB_TERMS; term++) {
      terms[term] =
          totals[term * PB_LANES] / (pb_term_has_units(term) ? wave->jobs[job].units.scale : 1);
    }
    terms[PB_TERM_Y] += centre[arm] * terms[PB_TERM_ONE];
    terms[PB_TERM_INVERSE_Y] += centre[arm] * terms[PB_TERM_INVERSE];
    terms[PB_TERM_OWN] += centre[arm] * terms[PB_TERM_ONE];
    terms[PB_TERM_OTHER] += centre[1 - arm] * terms[PB_TERM_ONE];
  }
  return sums;
}

static bool has_empty_arm(const pb_sums *sums) {
  return sums->of[PB_CONTROL][PB_TERM_ONE] == 0 || sums->of[PB_TREATED][PB_TERM_ONE] == 0;
}

void pb_finish_trial(const pb_wave *wave, int64_t replicate, int64_t study, const pb_sums *sums) {
  const pb_result *result = wave->analysis->result;
  const pb_study *self = &wave->analysis->studies[study];
  pb_trial *trial = pb_wave_trial(wave, replicate, study);
  double *values = result->replicates + replicate * result->effect_count + self->first_effect;
  trial->failure = PB_NO_CONVERGENCE;
  if (sums) trial->failure = has_empty_arm(sums) ? PB_EMPTY_ARM : PB_FAILURES;
  const bool has_values = trial->failure == PB_FAILURES;
  for (int k = 0; k < self->contrast_count; k++) {
    const pb_contrast contrast = self->contrasts[k];
    values[k] =
        has_values ? pb_on_own_scale(contrast, pb_contrast_value(contrast, sums, NULL)) : NAN;
    if (has_values && isnan(values[k])) trial->failure = PB_UNDEFINED;
  }
}

static double total_doubt(const pb_study *study, const pb_trial *trial, const pb_sums *sums) {
  double doubt = 0;
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    bool matters = model == PB_PROPENSITY_MODEL;
    if (!trial->refits[model] || (!matters && !pb_case_owns(study->full, model))) continue;
    for (int arm = 0; arm < PB_ARMS; arm++) {
      matters |= pb_case_fits_arm(study->full, model, arm) &&
                 !pb_arm_is_unanimous(study->full->family, arm, sums);
    }
    if (matters) doubt += study->sensitivities[model] * trial->refits[model]->doubt;
  }
  return doubt;
}

// Adds the linear correction for the steps that are left, and tells whether it is small.
static bool correct(const pb_study *study, const pb_trial *trial, pb_sums *sums) {
  const double *steps[PB_JOB_MODELS] = {0};
  double misfit = 0;
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    if (!trial->refits[model]) continue;
    steps[model] = trial->refits[model]->step;
    misfit = fmax(misfit, trial->refits[model]->misfit);
  }
  const double limit = fmin(MOST_CORRECTION, PB_MOST_DOUBT / misfit);
  pb_sums before = *sums;
  pb_correct_sums(study->full, steps, sums);
  pb_settle_unanimous_arms(study->full->family, &before);
  pb_settle_unanimous_arms(study->full->family, sums);
  for (int k = 0; k < study->contrast_count; k++) {
    const pb_contrast contrast = study->contrasts[k];
    const double value = pb_contrast_value(contrast, sums, NULL);
    if (contrast.scale == PB_DIFFERENCE && !isfinite(value)) return false;  // float overflowed
    const double change = fabs(value - pb_contrast_value(contrast, &before, NULL));
    if (study->errors[k] > 0 && change > limit * study->errors[k]) return false;
  }
  return true;
}

static void judge(const pb_wave *wave, int64_t job, int64_t lane, pb_trial *trial) {
  const int64_t index = wave->job_studies[job];
  const pb_study *study = &wave->analysis->studies[index];
  pb_sums sums = pb_lane_sums(wave, job, lane);
  const double doubt = total_doubt(study, trial, &sums);
  if (has_empty_arm(&sums) || (doubt <= PB_MOST_DOUBT && correct(study, trial, &sums))) {
    trial->state = PB_FINISHED;
    pb_finish_trial(wave, pb_lane_replicate(&wave->pass.resampling, lane), index, &sums);
  } else if (!isfinite(doubt) || trial->passes == PB_MOST_REFIT_PASSES) {
    trial->state = PB_NEEDS_EXACT_FIT;
  }
}

void pb_step_lane(const pb_wave *wave, int64_t lane, pb_refit_scratch *scratch) {
  const int64_t replicate = pb_lane_replicate(&wave->pass.resampling, lane);
  if (replicate >= wave->first + wave->count) return;
  const int mantissa_bits = wave->pass.allow_tf32 ? 10 : 23;
  int64_t leader = 0;
  for (int64_t job = 0; job < wave->pass.job_count; job++) {
    if (!wave->jobs[job].shares_propensity) leader = job;
    pb_trial *trial = pb_wave_trial(wave, replicate, wave->job_studies[job]);
    if (trial->state != PB_BATCHED) continue;
    trial->passes++;
    for (int model = 0; model < PB_JOB_MODELS; model++) {
      pb_refit *refit = trial->refits[model];
      if (!refit || refit->passes == trial->passes) continue;  // a shared model steps once
      pb_lane_score(wave, model == PB_PROPENSITY_MODEL ? leader : job, lane, model, scratch->score);
      pb_refit_step(refit, mantissa_bits, scratch);
    }
    if (wave->pass.kind == PB_PASS_REFITS) judge(wave, job, lane, trial);
  }
}
