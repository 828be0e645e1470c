// A guard against a faulty device, driver or kernel.
#include "host/effect/wave.h"
#include "kernels/base/status.h"

// The share of a sum's own spread between replicates by which the two may differ, and the share of
// its size. Rounding stays far below both.
static const double SPREAD_SHARE = 0.02;
static const double SIZE_SHARE = 1e-5;

static bool agree(double device, double host, double spread) {
  return fabs(device - host) <= SPREAD_SHARE * spread + SIZE_SHARE * fabs(host);
}

static bool sums_agree(const pb_wave *wave, const pb_job *host, double size) {
  const pb_sums sums = pb_lane_sums(wave, 0, 0);
  for (int arm = 0; arm < PB_ARMS; arm++) {
    const double spread = sqrt(host->totals[arm][PB_FIT_INVERSE_SQUARED]);
    for (int term = 0; term < PB_TERMS; term++) {
      const double unit = pb_term_has_units(term) ? size : 1;
      if (!agree(sums.of[arm][term], host->totals[arm][PB_FIT_TERMS + term], unit * spread))
        return false;
    }
  }
  return true;
}

static bool score_agrees(const pb_wave *wave, const pb_case *host, int model, double size) {
  const pb_fit *fit = host->fits[model];
  const int value = pb_first_product(pb_use_of(model));
  pb_lane_score(wave, 0, 0, model, fit->scratch);
  for (int64_t j = 0; j < fit->basis->columns; j++) {
    double score = 0;
    for (int arm = 0; arm < PB_ARMS; arm++) {
      if (pb_case_fits_arm(host, model, arm)) score += pb_case_product(host, arm, value)[j];
    }
    const double spread =
        (model == PB_PROPENSITY_MODEL ? 1 : size) / sqrt(fit->basis->inverse_squares[j]);
    if (pb_basis_uses(fit->basis, j) && !agree(fit->scratch[j], score, spread)) return false;
  }
  return true;
}

// The first job at its first lane's coefficients.
static pb_job shadow_job(const pb_wave *wave, const pb_pass *pass, pb_arena *arena) {
  pb_job job = pb_case_job(wave->analysis->studies[wave->job_studies[0]].full);
  job.lane = 0;
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    const float *offsets = wave->jobs[0].offsets[model];
    const int64_t columns = pb_use_columns(pass, pb_use_of(model));
    double *moved = offsets ? PB_NEW(arena, double, columns) : NULL;
    for (int64_t j = 0; moved && j < columns; j++)
      moved[j] = job.coefficients[model][j] +
                 offsets[j * PB_LANES] / pb_model_scale(&wave->jobs[0], model);
    if (moved) job.coefficients[model] = moved;
  }
  for (int arm = 0; arm < PB_ARMS; arm++)
    job.totals[arm] = PB_NEW(arena, double, pb_totals_size(pass, &job));
  return job;
}

pb_status pb_run_checked(pb_wave *wave, pb_arena *arena, pb_error *error) {
  pb_pass shadow = wave->pass;
  shadow.kind = PB_PASS_FIT;
  const pb_job job = shadow_job(wave, &shadow, arena);
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  shadow.jobs = &job;
  shadow.job_count = 1;
  PB_TRY(pb_cohort_run(&wave->analysis->cohort, &wave->pass, &shadow, error));

  pb_case host = *wave->analysis->studies[wave->job_studies[0]].full;
  const double size = pb_outcome_size(&host);
  host.layout = pb_job_layout(&shadow, &job);
  memcpy(host.totals, job.totals, sizeof host.totals);
  bool agrees = sums_agree(wave, &job, size);
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    if (pb_is_refitted(wave->analysis, model))
      agrees = agrees && score_agrees(wave, &host, model, size);
  }
  if (agrees) return PB_OK;
  return PB_FAIL(error, PB_NO_RESOURCE,
                 "the GPU and the CPU disagree on a replicate, so the GPU's results cannot be "
                 "trusted. Run with --device cpu, and have the card and its driver checked");
}
