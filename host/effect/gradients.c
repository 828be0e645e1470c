// The means' derivatives by every model's coefficients. The stacked matrix of the sandwich is never
// formed: each mean back-solves one vector a model. Penalised models have none.
#include "host/effect/analysis.h"
#include "kernels/base/status.h"

// [arm][mean][term]
static const double *make_slopes(const pb_study *study, pb_arena *arena) {
  const pb_recipe *recipe = &study->job.recipe;
  const int64_t terms = pb_term_count(recipe);
  double *slopes = PB_NEW(arena, double, terms * recipe->arms * study->mean_count);
  for (int mean = 0; slopes && mean < study->mean_count; mean++) {
    pb_sums own;
    pb_arm_mean(recipe, study->estimators.of[mean / pb_shifts(recipe)], mean % pb_shifts(recipe),
                &study->sums, &own);
    for (int arm = 0; arm < recipe->arms; arm++)
      pb_add_scaled(terms, study->unit, own.of[arm],
                    slopes + (arm * study->mean_count + mean) * terms);
  }
  return slopes;
}

// In the job's order, and for its rows' shares, which lack the fit's scale.
static const double *arrange_directions(const pb_study *study, int model, pb_arena *arena) {
  const pb_fit *fit = study->full->fits[model];
  const int64_t columns = fit->basis->columns / fit->parts;
  double *arranged = PB_NEW(arena, double, study->mean_count * fit->basis->columns);
  for (int part = 0; arranged && part < fit->parts; part++) {
    for (int mean = 0; mean < study->mean_count; mean++) {
      pb_add_scaled(columns, fit->scale,
                    study->directions[model] + (mean * fit->parts + part) * columns,
                    arranged + (part * study->mean_count + mean) * columns);
    }
  }
  return arranged;
}

pb_job pb_linear_job(const pb_study *study, pb_arena *arena) {
  pb_job job = pb_case_job(study->full);
  job.means = study->mean_count;
  job.slopes = make_slopes(study, arena);
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    if (!study->directions[model]) continue;
    job.directions[model] = pb_lists_model(study, model) ? arrange_directions(study, model, arena)
                                                         : job.directions[model - 1];
  }
  return job;
}

static void read_gradients(const pb_study *study, const pb_pass *pass, const pb_job *job,
                           int model) {
  const pb_fit *fit = study->full->fits[model];
  const int stage = pb_stage_of(model);
  const int64_t columns = pb_stage_columns(pass, stage);
  double *gradients =
      memset(study->gradients[model], 0, job->means * fit->basis->columns * sizeof(double));
  for (int arm = 0; arm < pass->arms; arm++) {
    const double *totals = pb_arm_totals(pass, job, arm) + job->layout.products[stage];
    for (int k = 0; k < pb_stage_slots(&job->recipe, stage); k++, totals += job->means * columns) {
      const pb_predictor predictor =
          pb_slot_predictor(pass, &job->recipe, arm, pb_first_slot(&job->recipe, stage) + k);
      for (int mean = 0; study->full->fits[predictor.model] == fit && mean < job->means; mean++)
        pb_add_scaled(columns, 1, totals + mean * columns,
                      gradients + (mean * fit->parts + predictor.part) * columns);
    }
  }
  for (int64_t at = 0; at < job->means * fit->basis->columns; at += fit->basis->columns) {
    pb_set_aside_transposed(fit->basis, &fit->gram, gradients + at, fit->scratch);
    memcpy(study->directions[model] + at, gradients + at, fit->basis->columns * sizeof(double));
    pb_solve(&fit->hessian, study->directions[model] + at);
  }
}

static void read_job(pb_study *study, const pb_pass *pass, const pb_job *job, pb_arena *arena) {
  study->sums = pb_job_sums(job);
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    if (!job->fits[pb_stage_of(model)] || !study->full->fits[model]) continue;
    if (!pb_lists_model(study, model)) {
      study->gradients[model] = study->gradients[model - 1];
      study->directions[model] = study->directions[model - 1];
      continue;
    }
    const int64_t size = study->mean_count * study->full->fits[model]->basis->columns;
    study->gradients[model] = PB_NEW(arena, double, size);
    study->directions[model] = PB_NEW(arena, double, size);
    if (!arena->failed) read_gradients(study, pass, job, model);
  }
}

// A weighted outcome model's directions come first, and carry its score back to the models behind
// its weights in a second round.
static pb_status run_round(pb_analysis *analysis, bool is_second, pb_arena *scratch,
                           pb_error *error) {
  pb_pass pass = pb_analysis_pass(analysis, PB_PASS_SLOPES);
  pb_job *jobs = PB_NEW(scratch, pb_job, analysis->study_count);
  pb_study **studies = PB_NEW(scratch, pb_study *, analysis->study_count);
  for (int64_t i = 0; !scratch->failed && i < analysis->study_count; i++) {
    pb_study *study = studies[pass.job_count] = &analysis->studies[i];
    if (pb_pass_is_wide(&pass) || study->mean_count == 0 ||
        (is_second && !study->job.recipe.is_weighted))
      continue;
    pb_job *job = &jobs[pass.job_count++];
    *job = pb_linear_job(study, scratch);
    for (int stage = PB_SCORE_STAGE; stage < PB_STAGES; stage++) {
      job->fits[stage] = study->refitted.at[stage] &&
                         (!job->recipe.is_weighted || is_second != (stage == PB_OUTCOME_STAGE));
    }
    job->layout = pb_job_layout(&pass, job);
    job->totals = PB_NEW(scratch, double, pass.arms * job->layout.size);
  }
  if (scratch->failed) return PB_OUT_OF_MEMORY(error);
  pass.jobs = jobs;
  // The diagnostics' first sweep rides along.
  const pb_sweep_plan plan = {pass.job_count > 0 ? &pass : NULL,
                              .visit = is_second ? NULL : pb_examine_profile,
                              .context = &analysis->examination};
  if (plan.pass || plan.visit) PB_TRY(pb_cohort_sweep(&analysis->cohort, &plan, error));
  for (int64_t i = 0; i < pass.job_count; i++)
    read_job(studies[i], &pass, &jobs[i], &analysis->arena);
  return analysis->arena.failed ? PB_OUT_OF_MEMORY(error) : PB_OK;
}

void pb_study_means(const pb_study *study, const pb_sums *sums, const pb_strata *strata,
                    double *means) {
  const pb_recipe *recipe = &study->job.recipe;
  for (int mean = 0; mean < study->mean_count; mean++) {
    const pb_estimator estimator = study->estimators.of[mean / pb_shifts(recipe)];
    const int arm = mean % pb_shifts(recipe);
    means[mean] =
        study->unit * (estimator == PB_STRATA ? pb_strata_mean(strata, arm)
                                              : pb_arm_mean(recipe, estimator, arm, sums, NULL));
  }
}

pb_status pb_find_gradients(pb_analysis *analysis, pb_error *error) {
  pb_arena scratch = {0};
  pb_status status = run_round(analysis, false, &scratch, error);
  if (status == PB_OK) status = run_round(analysis, true, &scratch, error);
  pb_arena_free(&scratch);
  for (const pb_study *study = analysis->studies; study < analysis->studies + analysis->study_count;
       study++)
    pb_study_means(study, &study->sums, study->strata, analysis->means + study->first_mean);
  return status;
}
