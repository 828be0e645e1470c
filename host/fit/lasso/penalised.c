#include "host/fit/lasso/penalised.h"

#include "host/fit/lasso/folds.h"
#include "kernels/base/status.h"

// In standard errors.
static const double FULL_TOLERANCE = 1e-4;
static const double REPLICATE_TOLERANCE = 1e-3;

static bool is_fitted_at(const pb_case *self, int model, int stage) {
  return self->owns[model] && pb_stage_of(model) == stage;
}

static void start_descent(pb_descent *descent, pb_arena *arena) {
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    if (!is_fitted_at(descent->owner, model, descent->stage)) continue;
    descent->lassos[model] = pb_lassos_new(descent->owner->fits[model], 1, arena);
    descent->lanes[model] = 1;
  }
}

// From the fits' coefficients, which are the null fits' or else suit their own lambdas.
static pb_status descend(pb_descent *descent, bool is_from_null, pb_error *error) {
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    if (!descent->lassos[model]) continue;
    const pb_fit *fit = descent->owner->fits[model];
    const pb_lambda_choice *choice = &fit->penalty->choice;
    pb_lasso_start(descent->lassos[model], fit->coefficients, is_from_null ? choice->largest : 0,
                   choice->lambda);
  }
  PB_TRY(pb_descend(descent, error));
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    if (!descent->lassos[model]) continue;
    descent->owner->fits[model]->state =
        descent->has_failed[model] ? PB_FIT_FAILED : PB_FIT_CONVERGED;
  }
  return PB_OK;
}

// A checkpoint has the finished fits of a stage, or none of them.
static bool resume(const pb_descent *descent) {
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    if (!descent->lassos[model]) continue;
    const pb_fit *fit = descent->owner->fits[model];
    const int64_t columns = fit->basis->columns;
    if (!fit->bookmark || fit->bookmark[columns] == 0) return false;
    memcpy(fit->coefficients, fit->bookmark, columns * sizeof(double));
    memcpy(&fit->penalty->choice, fit->bookmark + columns, sizeof fit->penalty->choice);
  }
  return true;
}

static void keep(const pb_fit *fit, const pb_lasso *lasso) {
  const int64_t columns = fit->basis->columns;
  for (int64_t j = 0; j < columns; j++) {
    fit->penalty->deviations[j] = lasso->states[j].deviation;
    fit->penalty->rank += j == 0 || fit->coefficients[j] != 0;
  }
  fit->penalty->information = lasso->states[0].curvature;
  if (!fit->bookmark) return;
  memcpy(fit->bookmark, fit->coefficients, columns * sizeof(double));
  memcpy(fit->bookmark + columns, &fit->penalty->choice, sizeof fit->penalty->choice);
}

static pb_status fit_from_nothing(pb_descent *descent, pb_error *error) {
  const double given = descent->cohort->options->penalty;
  PB_TRY(descend(descent, false, error));
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    if (!descent->lassos[model]) continue;
    const pb_fit *fit = descent->owner->fits[model];
    fit->penalty->choice = pb_first_choice(descent->lassos[model], fit->score, given);
  }
  if (given == PB_PENALTY_CV) PB_TRY(pb_cross_validate(descent, error));
  return descend(descent, given != PB_PENALTY_CV, error);
}

static pb_status fit_stage(pb_descent *descent, const pb_wide_columns *columns, pb_arena *arena,
                           pb_arena *scratch, pb_error *error) {
  pb_case *owner = descent->owner;
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    if (!is_fitted_at(owner, model, descent->stage)) continue;
    pb_penalty *penalty = owner->fits[model]->penalty = PB_NEW(arena, pb_penalty, 1);
    if (!penalty) return PB_OUT_OF_MEMORY(error);
    *penalty = (pb_penalty){columns, .choice.lambda = PB_NULL_LAMBDA,
                            .deviations = PB_NEW(arena, float, columns->count)};
  }
  PB_TRY(pb_find_cores(descent->cohort, descent->pass, owner, descent->stage, arena, error));
  start_descent(descent, scratch);
  if (scratch->failed) return PB_OUT_OF_MEMORY(error);
  PB_TRY(resume(descent) ? descend(descent, false, error) : fit_from_nothing(descent, error));
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    if (descent->lassos[model]) keep(owner->fits[model], descent->lassos[model]);
  }
  return PB_OK;
}

static pb_status sum_terms(pb_cohort *cohort, pb_pass pass, pb_case *cases, int64_t count,
                           pb_error *error) {
  bool ran = false;
  return pb_run_cases(cohort, pass, cases, count, true, &ran, error);
}

// A case comes after the one whose models it shares, and a stage after those that weigh its rows.
pb_status pb_fit_penalised(pb_cohort *cohort, pb_pass pass, const pb_wide_columns *columns,
                           pb_case *cases, int64_t count, pb_arena *arena, pb_error *error) {
  int64_t left = 1;
  for (int64_t i = 0; i < count * PB_STAGES; i++) left += cases[i / PB_STAGES].owns[i % PB_STAGES];
  for (int64_t i = 0; i < count * PB_STAGES; i++) {
    pb_descent descent = {cohort, pass, &cases[i / PB_STAGES], (int)(i % PB_STAGES),
                          .tolerance = FULL_TOLERANCE};
    if (!descent.owner->owns[descent.stage]) continue;
    pb_arena scratch = {0};
    const pb_status status = fit_stage(&descent, &columns[pass.matrix_of[pb_use_of(descent.stage)]],
                                       arena, &scratch, error);
    pb_arena_free(&scratch);
    PB_TRY(status);
    cohort->progress_goal = cohort->progress += (1 - cohort->progress) / (double)left--;
    pb_report_progress(cohort->options, cohort->stage, cohort->progress);
  }
  return sum_terms(cohort, pass, cases, count, error);
}

void pb_follow_penalties(pb_case *self, const pb_case *full) {
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    if (!self->owns[model]) continue;
    pb_fit *fit = self->fits[model];
    fit->penalty = full->fits[model]->penalty;
    memcpy(fit->coefficients, full->fits[model]->coefficients,
           fit->basis->columns * sizeof(double));
  }
}

pb_status pb_refit_penalised(pb_cohort *cohort, pb_pass pass, pb_case *cases, int64_t count,
                             pb_error *error) {
  for (int64_t i = 0; i < count * PB_STAGES; i++) {
    pb_descent descent = {cohort, pass, &cases[i / PB_STAGES], (int)(i % PB_STAGES),
                          .tolerance = REPLICATE_TOLERANCE};
    if (!descent.owner->owns[descent.stage]) continue;
    pb_arena scratch = {0};
    start_descent(&descent, &scratch);
    const pb_status status =
        scratch.failed ? PB_OUT_OF_MEMORY(error) : descend(&descent, false, error);
    pb_arena_free(&scratch);
    PB_TRY(status);
  }
  return sum_terms(cohort, pass, cases, count, error);
}
