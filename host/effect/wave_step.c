// What happens to one replicate between two passes, and when it is accepted.
#include "host/effect/cate/cate.h"
#include "host/effect/wave.h"

// In standard errors, like the doubt.
static const double MOST_CORRECTION = 0.1;

// Splitting bins that hold this share of the rows costs under 0.01 standard errors. The margin is
// in root mean square moves of a predictor.
static const pb_cut_limits CUT_LIMITS = {.tie = 2e-5, .mass = 3e-4, .slack = 1e-7, .margin = 4};

static const double *lane_totals(const pb_wave *wave, const pb_job *job, int arm, int64_t lane) {
  return pb_arm_totals(&wave->pass, job, arm) + pb_lane_index(lane, job->layout.size);
}

pb_sums pb_lane_sums(const pb_wave *wave, int64_t job, int64_t lane) {
  const pb_recipe *recipe = &wave->jobs[job].recipe;
  const pb_units *units = &wave->jobs[job].units;
  pb_sums sums = {0};
  for (int arm = 0; arm < recipe->arms; arm++) {
    const double *totals = lane_totals(wave, &wave->jobs[job], arm, lane);
    double *terms = sums.of[arm];
    for (int64_t term = 0; term < pb_term_count(recipe); term++)
      terms[term] = totals[term * PB_LANES] / (pb_term_has_units((int)term) ? units->scale : 1);
    terms[PB_TERM_Y] += units->centre[arm] * terms[PB_TERM_ONE];
    terms[PB_TERM_INVERSE_Y] += units->centre[arm] * terms[PB_TERM_INVERSE];
    for (int shift = 0; shift < pb_shifts(recipe); shift++)
      terms[PB_TERM_PREDICTION + shift] +=
          units->centre[pb_shifted_arm(recipe, arm, shift)] * terms[PB_TERM_TARGET];
  }
  return sums;
}

// Returns whether they are final.
static bool refine_strata(const pb_wave *wave, const pb_job *job, int64_t lane,
                          const pb_trial *trial, pb_strata *strata) {
  double edges[PB_MOST_STRATA * PB_CUT_POINTS];
  pb_bin bins[PB_MOST_STRATA * PB_CUT_POINTS];
  for (int64_t k = 0; k < job->edge_count; k++)
    edges[k] = job->edges[pb_lane_index(lane, job->edge_count) + k * PB_LANES];
  for (int arm = PB_CONTROL; arm <= PB_TREATED; arm++) {
    const double *totals = lane_totals(wave, job, arm, lane) + job->layout.bins * PB_LANES;
    for (int bin = 0; bin <= job->edge_count; bin++) {
      double *terms = bins[bin][arm];
      for (int term = 0; term < PB_BIN_TERMS; term++, totals += PB_LANES) terms[term] = *totals;
      terms[PB_BIN_Y] =
          terms[PB_BIN_Y] / job->units.scale + job->units.centre[arm] * terms[PB_BIN_ONE];
    }
  }
  const pb_refit *score = trial->refits[PB_SCORE_STAGE];
  pb_cut_limits limits = CUT_LIMITS;
  const double leniency = pb_leniency((double)wave->pass.resampling.table_rows / wave->pass.groups);
  limits.mass *= leniency;
  limits.tie *= sqrt(leniency);
  limits.margin *= score ? pb_refit_drift(score, score->last_move) : 0;
  return pb_refine_cuts(trial->cuts, edges, (const pb_bin *)bins, limits, strata);
}

void pb_finish_trial(const pb_wave *wave, int64_t replicate, int64_t study, const pb_sums *sums,
                     const pb_strata *strata) {
  const pb_study *self = &wave->analysis->studies[study];
  pb_trial *trial = pb_wave_trial(wave, replicate, study);
  double *means = pb_wave_means(wave, replicate) + self->first_mean;
  if (!sums || pb_has_empty_arm(&self->job.recipe, sums)) {
    trial->failure = sums ? PB_EMPTY_ARM : PB_NO_CONVERGENCE;
    for (int mean = 0; mean < self->mean_count; mean++) means[mean] = NAN;
    return;
  }
  trial->failure = strata && pb_one_armed_stratum(strata) >= 0 ? PB_EMPTY_STRATUM : PB_FAILURES;
  pb_study_means(self, sums, strata, means);
}

// The model of an arm whose rows all agree goes on towards a limit that is already known.
static bool matters(const pb_study *study, int model, const pb_sums *sums) {
  bool any = model < PB_OUTCOME_STAGE;
  for (int arm = 0; arm < study->job.recipe.arms; arm++)
    any |= pb_case_fits_arm(study->full, model, arm) &&
           !pb_arm_is_unanimous(&study->job.recipe, arm, sums);
  return any;
}

// Clears `*is_still` if a model that an estimate jumps with is not.
static double total_doubt(const pb_study *study, const pb_trial *trial, const pb_sums *sums,
                          bool *is_still) {
  double doubt = 0;
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    const pb_refit *refit = trial->refits[model];
    if (!refit || !pb_lists_model(study, model) || !matters(study, model, sums)) continue;
    // A lasso's error is spread over so many columns that those of several do not add up.
    const double own = study->sensitivities[model] * refit->doubt;
    doubt = !refit->lasso ? doubt + own : own <= doubt ? doubt : own;
    *is_still &= !pb_jumps_with(study, model) || pb_refit_is_still(refit);
  }
  return doubt;
}

static double linear_correction(const pb_study *study, const pb_trial *trial, const pb_sums *sums,
                                int mean) {
  const pb_recipe *recipe = &study->job.recipe;
  const int arm = mean % pb_shifts(recipe);
  const bool has_weights_alone =
      study->estimators.of[mean / pb_shifts(recipe)] == PB_IPW_HT && sums->of[arm][PB_TERM_Y] != 0;
  if (pb_arm_is_unanimous(recipe, arm, sums) && !has_weights_alone) return 0;
  double change = 0;
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    if (!study->gradients[model] || !pb_lists_model(study, model)) continue;
    const int64_t columns = study->full->fits[model]->basis->columns;
    change += pb_dot(columns, study->gradients[model] + mean * columns, trial->refits[model]->step);
  }
  return change;
}

// Corrects the replicate's `means` for the steps that are left, and tells whether that is small.
static bool correct(const pb_analysis *analysis, const pb_study *study, const pb_trial *trial,
                    const pb_sums *sums, double *means) {
  const pb_quantity *quantities = analysis->quantities;
  double before[PB_ESTIMATORS * PB_MOST_ARMS * PB_SCALES];
  for (int k = 0; k < study->contrast_count; k++)
    before[k] = pb_quantity_value(quantities, study->first_contrast + k, means);
  for (int mean = 0; mean < study->mean_count; mean++)
    means[study->first_mean + mean] += linear_correction(study, trial, sums, mean);
  double misfit = 0;
  for (int model = 0; model < PB_JOB_MODELS; model++)
    misfit = fmax(misfit, trial->refits[model] ? trial->refits[model]->misfit : 0);
  const double limit = fmin(MOST_CORRECTION, PB_MOST_DOUBT / misfit);
  for (int k = 0; k < study->contrast_count; k++) {
    const pb_quantity *contrast = &quantities[study->first_contrast + k];
    if (contrast->estimator == PB_STRATA) continue;
    const double value = pb_quantity_value(quantities, study->first_contrast + k, means);
    if (contrast->scale == PB_DIFFERENCE && !isfinite(value)) return false;  // float overflowed
    if (contrast->tolerance > 0 && fabs(value - before[k]) > limit * contrast->tolerance)
      return false;
  }
  return true;
}

static void judge(const pb_wave *wave, int64_t job, int64_t lane, pb_trial *trial) {
  const int64_t replicate = pb_lane_replicate(&wave->pass.resampling, lane);
  const int64_t index = wave->job_studies[job];
  const pb_study *study = &wave->analysis->studies[index];
  pb_sums sums = pb_lane_sums(wave, job, lane);
  pb_settle_unanimous_arms(&study->job.recipe, &sums);
  pb_strata strata;
  bool is_still = !trial->cuts || refine_strata(wave, &wave->jobs[job], lane, trial, &strata);
  const double doubt = total_doubt(study, trial, &sums, &is_still);
  pb_finish_trial(wave, replicate, index, &sums, trial->cuts ? &strata : NULL);
  pb_cate_note_refit(wave, replicate, NULL);
  // Trimming may yet give the arm a row.
  const bool is_empty =
      trial->failure == PB_EMPTY_ARM && (is_still || !trial->refits[PB_TRIM_STAGE]);
  const int most_passes =
      pb_pass_is_wide(&wave->pass) ? PB_MOST_LASSO_PASSES : PB_MOST_REFIT_PASSES;
  if (is_empty || (is_still && doubt <= PB_MOST_DOUBT &&
                   correct(wave->analysis, study, trial, &sums, pb_wave_means(wave, replicate)))) {
    trial->state = PB_FINISHED;
  } else if (!isfinite(doubt) || trial->passes >= most_passes) {
    trial->state = PB_NEEDS_EXACT_FIT;
  }
}

static void step_model(const pb_wave *wave, int64_t job, int64_t lane, int model, pb_refit *refit,
                       pb_refit_scratch *scratch) {
  const pb_case *full = wave->analysis->studies[wave->job_studies[job]].full;
  if (refit->lasso) {
    pb_lasso_refit_step(refit, full, model, &wave->pass, &wave->jobs[job], lane, &scratch->lasso);
    return;
  }
  pb_read_score(full, model, &wave->pass, &wave->jobs[job], lane, scratch->score);
  pb_refit_step(refit, wave->pass.allow_tf32 ? PB_TF32_BITS : PB_FLOAT_BITS, scratch);
}

void pb_step_lane(const pb_wave *wave, int64_t lane, pb_refit_scratch *scratch) {
  const int64_t replicate = pb_lane_replicate(&wave->pass.resampling, lane);
  if (replicate >= wave->first + wave->count || !pb_wave_owns(wave, replicate)) return;
  int64_t leader = 0;
  for (int64_t job = 0; job < wave->pass.job_count; job++) {
    if (!wave->jobs[job].shares_treatment) leader = job;
    pb_trial *trial = pb_wave_trial(wave, replicate, wave->job_studies[job]);
    if (trial->state != PB_BATCHED) continue;
    trial->passes++;
    for (int model = 0; model < PB_JOB_MODELS; model++) {
      pb_refit *refit = trial->refits[model];
      if (!refit || refit->passes == trial->passes) continue;  // a shared model steps once
      step_model(wave, model <= PB_SCORE_STAGE ? leader : job, lane, model, refit, scratch);
    }
    if (trial->passes >= wave->first_judged) judge(wave, job, lane, trial);
  }
}
