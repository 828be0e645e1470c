// A guard against a faulty device, driver or kernel.
#include "host/effect/wave.h"
#include "kernels/base/status.h"

// The share of a sum's own spread between replicates by which the two may differ, and the share of
// its size. Rounding stays far below both.
static const double SPREAD_SHARE = 0.02;
static const double SIZE_SHARE = 1e-5;

typedef struct comparison {
  const pb_wave *wave;
  const pb_study *study;
  pb_job host;  // the first job at its first lane's coefficients
  double size;  // at least the root mean square of its outcome
  double share;
} comparison;

static bool agree(const comparison *self, double device, double host, double spread) {
  return fabs(device - host) <= self->share * spread + SIZE_SHARE * fabs(host);
}

static bool sums_agree(const comparison *self) {
  const pb_sums sums = pb_lane_sums(self->wave, 0, 0);
  for (int arm = 0; arm < self->host.recipe.arms; arm++) {
    const pb_arm_tally *tally = &self->study->tally.arms[arm];
    const double spread = sqrt(tally->plain.squares + tally->inverse.squares);
    for (int term = 0; term < pb_term_count(&self->host.recipe); term++) {
      const double unit = pb_term_has_units(term) ? self->size : 1;
      if (!agree(self, sums.of[arm][term], self->host.totals[arm * self->host.layout.size + term],
                 unit * spread))
        return false;
    }
  }
  return true;
}

static bool score_agrees(const comparison *self, int model) {
  const pb_fit *fit = self->study->full->fits[model];
  const int64_t columns = fit->basis->columns;
  pb_read_score(self->study->full, model, &self->wave->pass, self->wave->jobs, 0, fit->scratch);
  pb_sum_over_arms(self->study->full, &self->host, model,
                   self->host.layout.products[pb_stage_of(model)], columns, fit->step);
  for (int64_t j = 0; j < columns; j++) {
    const double spread =
        (model < PB_OUTCOME_STAGE ? 1 : self->size) / sqrt(fit->basis->inverse_squares[j]);
    if (pb_basis_uses(fit->basis, j) &&
        !agree(self, fit->scratch[j], fit->scale * fit->step[j], spread))
      return false;
  }
  return true;
}

static pb_job shadow_job(const pb_study *study, const pb_job *device, const pb_pass *pass,
                         pb_arena *arena) {
  pb_job job = pb_case_job(study->full);
  job.lane = 0;
  job.skips_hessians = true;
  memcpy(job.fits, device->fits, sizeof job.fits);
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    if (!device->offsets[model]) continue;
    const int64_t columns = study->full->fits[model]->basis->columns;
    double *moved = PB_NEW(arena, double, columns);
    for (int64_t j = 0; moved && j < columns; j++)
      moved[j] = job.coefficients[model][j] +
                 device->offsets[model][j * PB_LANES] / pb_model_scale(device, model);
    job.coefficients[model] = moved;
  }
  job.layout = pb_job_layout(pass, &job);
  job.totals = PB_NEW(arena, double, pass->arms *job.layout.size);
  return job;
}

// With trimming, rounding may carry a few rows across the limit.
static double share_allowed(const pb_study *study) {
  const double trim = study->job.recipe.trim;
  if (trim == 0) return SPREAD_SHARE;
  double rows = INFINITY;
  for (int arm = 0; arm < study->job.recipe.arms; arm++)
    rows = fmin(rows, pb_effective_rows(study->tally.arms[arm].plain));
  return 3 * SPREAD_SHARE + 10 / sqrt(trim * rows);
}

static double outcome_size(const pb_study *study) {
  if (study->job.recipe.family == PB_BINOMIAL) return 1;
  double size = study->tally.spread;
  for (int arm = 0; arm < study->job.recipe.arms; arm++)
    size = fmax(size, fabs(study->tally.arms[arm].centre));
  return size;
}

// A member with no GPU of its own still adds its rows to both.
pb_status pb_run_on_both(pb_cohort *cohort, const pb_pass *pass, const pb_pass *shadow,
                         pb_error *error) {
  if (cohort->gpu.device)
    return pb_cohort_sweep(cohort, &(pb_sweep_plan){pass, .shadow = shadow}, error);
  PB_TRY(pb_cohort_run(cohort, pass, error));
  return pb_cohort_run(cohort, shadow, error);
}

pb_status pb_run_checked(pb_wave *wave, pb_arena *arena, pb_error *error) {
  const pb_study *study = &wave->analysis->studies[wave->job_studies[0]];
  pb_pass shadow = wave->pass;
  shadow.kind = PB_PASS_FIT;
  const comparison self = {wave, study, shadow_job(study, wave->jobs, &shadow, arena),
                           outcome_size(study), share_allowed(study)};
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  shadow.jobs = &self.host;
  shadow.job_count = 1;
  PB_TRY(pb_run_on_both(&wave->analysis->cohort, &wave->pass, &shadow, error));

  bool agrees = sums_agree(&self);
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    if (self.host.fits[pb_stage_of(model)] && pb_lists_model(study, model))
      agrees = agrees && score_agrees(&self, model);
  }
  return agrees ? PB_OK : pb_distrust_gpu(error);
}

pb_status pb_distrust_gpu(pb_error *error) {
  return PB_FAIL(error, PB_NO_RESOURCE,
                 "the GPU and the CPU disagree on a replicate, so the GPU's results cannot be "
                 "trusted. Run with --device cpu, and have the card and its driver checked");
}
