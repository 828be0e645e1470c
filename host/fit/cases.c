#include "host/fit/cases.h"

#include <stdlib.h>

#include "kernels/base/status.h"

enum { MOST_REFINEMENTS = 12 };

// A stage of unknown length: each pass shows this share of what is left.
static const double PROGRESS_SHARE = 0.3;

pb_job pb_case_job(const pb_case *self) {
  pb_job job = {self->outcome, self->family, .lane = self->lane};
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    job.coefficients[model] = self->fits[model] ? self->fits[model]->coefficients : self->zeros;
  }
  return job;
}

static bool is_running(const pb_case *self, int model) {
  return self->fits[model] && self->fits[model]->state == PB_FIT_RUNNING;
}

static pb_job fitting_job(const pb_case *self) {
  pb_job job = pb_case_job(self);
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    job.fits[pb_use_of(model)] |= pb_case_owns(self, model) && is_running(self, model);
  }
  memcpy(job.totals, self->totals, sizeof job.totals);
  return job;
}

void pb_case_start(pb_case *self, const pb_cohort *cohort, const pb_basis *bases, int64_t outcome,
                   pb_needs needs, pb_fit *propensity, pb_arena *arena) {
  const pb_pass pass = pb_cohort_pass(cohort, PB_PASS_FIT, bases);
  const pb_family family = cohort->design->outcomes[outcome].family;
  *self = (pb_case){outcome, family, PB_FULL_SAMPLE, {propensity}, .shares_propensity = propensity};
  if (needs.propensity && !propensity) {
    self->fits[PB_PROPENSITY_MODEL] =
        pb_fit_new(PB_BINOMIAL, &bases[pass.matrix_of[PB_SCORE]], arena);
  }
  pb_fit **fits = self->fits + PB_OUTCOME_MODEL;
  for (int arm = 0; needs.outcome && arm < PB_ARMS; arm++) {
    const bool shares = arm > 0 && cohort->options->outcome_model == PB_POOLED;
    fits[arm] = shares ? fits[0] : pb_fit_new(family, &bases[pass.matrix_of[PB_OWN]], arena);
  }
  self->zeros =
      PB_NEW(arena, double, pb_max(pb_use_columns(&pass, PB_SCORE), pb_use_columns(&pass, PB_OWN)));
  const pb_job job = fitting_job(self);
  for (int arm = 0; arm < PB_ARMS; arm++) {
    self->totals[arm] = PB_NEW(arena, double, pb_totals_size(&pass, &job));
  }
}

const double *pb_case_product(const pb_case *self, int arm, int value) {
  int use = 0;
  while (value >= pb_first_product(use + 1)) use++;
  const int64_t end = use == PB_OTHER ? self->layout.hessians[0] : self->layout.products[use + 1];
  const int64_t columns =
      (end - self->layout.products[use]) / (pb_first_product(use + 1) - pb_first_product(use));
  return self->totals[arm] + self->layout.products[use] + (value - pb_first_product(use)) * columns;
}

// Returns how many cases took part.
static int64_t list_jobs(const pb_pass *pass, pb_case *cases, int64_t count, pb_job *jobs) {
  int64_t job_count = 0;
  for (int64_t i = 0; i < count; i++) {
    pb_case *self = &cases[i];
    if (!is_running(self, 0) && !is_running(self, 1) && !is_running(self, 2) && self->layout.size)
      continue;
    jobs[job_count] = fitting_job(self);
    self->layout = pb_job_layout(pass, &jobs[job_count++]);
    for (int model = 0; model < PB_JOB_MODELS; model++)
      self->stepped[model] = is_running(self, model);
  }
  return job_count;
}

// Adds `scale` times the model's Hessian to `matrix`.
static void add_hessian(const pb_case *self, int model, double scale, double *matrix) {
  const int64_t columns = self->fits[model]->basis->columns;
  for (int arm = 0; arm < PB_ARMS; arm++) {
    if (!pb_case_fits_arm(self, model, arm)) continue;
    pb_add_scaled(columns * columns, scale,
                  self->totals[arm] + self->layout.hessians[pb_use_of(model)], matrix);
  }
}

static void update_fit(const pb_case *self, int model) {
  pb_fit *fit = self->fits[model];
  const int use = pb_use_of(model);
  const int64_t columns = fit->basis->columns;
  memset(fit->hessian.lower, 0, columns * columns * sizeof(double));
  memset(fit->score, 0, columns * sizeof(double));
  add_hessian(self, model, 1, fit->hessian.lower);
  double loss = 0;
  for (int arm = 0; arm < PB_ARMS; arm++) {
    if (!pb_case_fits_arm(self, model, arm)) continue;
    loss += self->totals[arm][PB_FIT_LOSS + use];
    pb_add_scaled(columns, 1, pb_case_product(self, arm, pb_first_product(use)), fit->score);
  }
  pb_newton_update(fit, loss);
}

static void update_fits(const pb_cohort *cohort, const pb_case *cases, int64_t count) {
#pragma omp parallel for schedule(dynamic) num_threads(cohort->budget.threads)
  for (int64_t task = 0; task < count * PB_JOB_MODELS; task++) {
    const pb_case *self = &cases[task / PB_JOB_MODELS];
    const int model = (int)(task % PB_JOB_MODELS);
    if (pb_case_owns(self, model) && is_running(self, model)) update_fit(self, model);
  }
}

// Sets `*ran` unless every case was finished.
static pb_status run_pass(pb_cohort *cohort, pb_pass pass, pb_case *cases, int64_t count, bool *ran,
                          pb_error *error) {
  pb_job *jobs = calloc(count, sizeof *jobs);
  if (!jobs) return PB_OUT_OF_MEMORY(error);
  pass.jobs = jobs;
  pass.job_count = list_jobs(&pass, cases, count, jobs);
  *ran = pass.job_count > 0;
  if (cases->lane == PB_FULL_SAMPLE) {
    cohort->progress_goal = cohort->progress + PROGRESS_SHARE * (1 - cohort->progress);
  }
  const pb_status status = *ran ? pb_cohort_run(cohort, &pass, NULL, error) : PB_OK;
  free(jobs);
  return status;
}

pb_status pb_fit_cases(pb_cohort *cohort, pb_pass pass, pb_case *cases, int64_t count,
                       pb_error *error) {
  for (bool ran = true; ran;) {
    PB_TRY(run_pass(cohort, pass, cases, count, &ran, error));
    update_fits(cohort, cases, count);
  }
  return PB_OK;
}

// The mean Gram matrix of the models that use `basis`, from a pass at zero. False if none does.
static bool sum_gram(const pb_basis *basis, const pb_case *cases, int64_t count, pb_factor *gram) {
  const int64_t cells = gram->size * gram->size;
  memset(gram->lower, 0, cells * sizeof(double));
  double copies = 0;
  for (int64_t i = 0; i < count; i++) {
    for (int model = 0; model < PB_JOB_MODELS; model++) {
      const pb_fit *fit = cases[i].fits[model];
      if (!pb_case_owns(&cases[i], model) || fit->basis != basis) continue;
      add_hessian(&cases[i], model, 1 / pb_first_curvature(fit), gram->lower);
      copies += model != PB_JOB_MODELS - 1;
    }
  }
  for (int64_t i = 0; copies > 0 && i < cells; i++) gram->lower[i] /= copies;
  return copies > 0;
}

static pb_status choose_bases(pb_cohort *cohort, pb_basis *bases, pb_case *cases, int64_t count,
                              pb_arena *arena, pb_error *error) {
  const pb_pass pass = pb_cohort_pass(cohort, PB_PASS_FIT, bases);
  pb_factor grams[PB_USES] = {0};
  double *floors[PB_USES] = {0};
  for (int matrix = 0; matrix < pass.matrix_count; matrix++) {
    pb_factor_allocate(&grams[matrix], bases[matrix].columns, arena);
    floors[matrix] = PB_NEW(arena, double, bases[matrix].columns);
  }
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  for (int round = 0; round < MOST_REFINEMENTS; round++) {
    bool ran = false;
    bool changed = false;
    PB_TRY(run_pass(cohort, pass, cases, count, &ran, error));
    for (int matrix = 0; matrix < pass.matrix_count; matrix++) {
      if (!sum_gram(&bases[matrix], cases, count, &grams[matrix])) continue;
      PB_TRY(pb_refine_basis(&bases[matrix], &grams[matrix], floors[matrix], &changed, error));
    }
    bases[pass.matrix_of[PB_OTHER]] = bases[pass.matrix_of[PB_OWN]];
    if (!changed) return PB_OK;
  }
  return PB_FAIL(error, PB_NOT_ESTIMABLE,
                 "the covariates are too nearly collinear to be told apart; centre the columns "
                 "that have high powers, or use ns()");
}

pb_status pb_fit_full_sample(pb_cohort *cohort, pb_basis *bases, pb_case *cases, int64_t count,
                             pb_error *error) {
  pb_arena arena = {0};
  const pb_status status = choose_bases(cohort, bases, cases, count, &arena, error);
  pb_arena_free(&arena);
  PB_TRY(status);
  update_fits(cohort, cases, count);
  return pb_fit_cases(cohort, pb_cohort_pass(cohort, PB_PASS_FIT, bases), cases, count, error);
}

double pb_outcome_size(const pb_case *full) {
  if (full->family == PB_BINOMIAL) return 1;
  double squares = 0;
  double rows = 0;
  for (int arm = 0; arm < PB_ARMS; arm++) {
    const pb_fit *fit = full->fits[PB_OUTCOME_MODEL + arm];
    const double explained = fit ? pb_factor_norm(&fit->gram, fit->coefficients) : 0;
    squares += explained * explained + 2 * full->totals[arm][PB_FIT_LOSS + PB_OWN];
    rows += full->totals[arm][PB_FIT_TERMS + PB_TERM_ONE];
  }
  return sqrt(squares / rows);
}
