// Sandwich errors from the stacked estimating equations. The stacked matrix is never formed: each
// effect back-solves one vector a model, and one pass sums its influence values.
#include "host/effect/analysis.h"
#include "kernels/base/status.h"

// [contrast][columns]: H^-1 times the effects' gradients. A model that is not fitted has zeros.
static double *solve_directions(const pb_study *study, int model, const pb_sums *slopes,
                                int64_t columns, pb_arena *arena) {
  const pb_fit *fit = study->full->fits[model];
  double *directions = PB_NEW(arena, double, study->contrast_count *columns);
  for (int k = 0; fit && directions && k < study->contrast_count; k++) {
    pb_effect_gradient(study->full, fit, &slopes[k], directions + k * columns);
    pb_solve(&fit->hessian, directions + k * columns);
  }
  return directions;
}

static pb_job influence_job(const pb_study *study, const pb_pass *pass, pb_arena *arena) {
  pb_job job = pb_case_job(study->full);
  job.effects = study->contrast_count;
  pb_sums slopes[PB_MOST_CONTRASTS];
  for (int k = 0; k < job.effects; k++) {
    if (!isfinite(pb_contrast_value(study->contrasts[k], &study->sums, &slopes[k])))
      slopes[k] = (pb_sums){0};
  }
  for (int arm = 0; arm < PB_ARMS; arm++) {
    double *arm_slopes = PB_NEW(arena, double, (int64_t)job.effects *PB_TERMS);
    for (int64_t k = 0; arm_slopes && k < job.effects; k++) {
      memcpy(arm_slopes + k * PB_TERMS, slopes[k].of[arm], sizeof slopes[k].of[arm]);
    }
    job.slopes[arm] = arm_slopes;
    job.totals[arm] = PB_NEW(arena, double, pb_totals_size(pass, &job));
  }
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    job.directions[model] =
        solve_directions(study, model, slopes, pb_use_columns(pass, pb_use_of(model)), arena);
  }
  return job;
}

static double both_arms(const pb_job *job, int index) {
  return job->totals[PB_CONTROL][index] + job->totals[PB_TREATED][index];
}

static double sensitivity(const pb_study *study, const pb_job *job, int model) {
  const pb_fit *fit = study->full->fits[model];
  double largest = 1 / pb_dispersion(fit);  // the coefficients themselves must converge too
  for (int k = 0; k < job->effects; k++) {
    const double *direction = job->directions[model] + k * fit->basis->columns;
    if (study->errors[k] > 0)
      largest = fmax(largest, pb_factor_norm(&fit->hessian, direction) / study->errors[k]);
  }
  return isfinite(largest) ? largest : 0;
}

static void read_totals(pb_study *study, const pb_pass *pass, const pb_job *job) {
  for (int k = 0; k < job->effects; k++) {
    const double variance = both_arms(job, PB_INFLUENCE_MOMENTS + 2 * k);
    const double third_moment = both_arms(job, PB_INFLUENCE_MOMENTS + 2 * k + 1);
    const bool is_defined = isfinite(pb_contrast_value(study->contrasts[k], &study->sums, NULL));
    study->errors[k] = is_defined ? sqrt(variance) : NAN;
    study->accelerations[k] = variance > 0 ? third_moment / (6 * variance * sqrt(variance)) : 0;
  }
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    if (study->full->fits[model]) study->sensitivities[model] = sensitivity(study, job, model);
  }
  for (int use = PB_SCORE; use <= PB_OWN; use++) {
    study->squared_lengths[use] =
        pow(both_arms(job, PB_INFLUENCE_LENGTH + use), 1.0 / PB_LENGTH_POWER);
  }
  for (int arm = 0; arm < PB_ARMS; arm++) {
    study->histograms[arm] = job->totals[arm] + pb_job_layout(pass, job).histogram;
  }
}

pb_status pb_sum_influence(pb_analysis *analysis, pb_error *error) {
  pb_pass pass = pb_cohort_pass(&analysis->cohort, PB_PASS_INFLUENCE, analysis->bases);
  pb_job *jobs = PB_NEW(&analysis->arena, pb_job, analysis->study_count);
  for (int64_t i = 0; jobs && i < analysis->study_count; i++) {
    jobs[i] = influence_job(&analysis->studies[i], &pass, &analysis->arena);
  }
  if (!jobs || analysis->arena.failed) return PB_OUT_OF_MEMORY(error);
  pass.jobs = jobs;
  pass.job_count = analysis->study_count;
  analysis->cohort.progress_goal = 1;
  PB_TRY(pb_cohort_run(&analysis->cohort, &pass, NULL, error));
  for (int64_t i = 0; i < analysis->study_count; i++)
    read_totals(&analysis->studies[i], &pass, &jobs[i]);
  return PB_OK;
}
