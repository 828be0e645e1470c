// Prepares the bootstrap and runs it in waves.
#include "host/effect/budget.h"
#include "host/effect/wave.h"
#include "kernels/base/status.h"

// TF32 puts noise of 3e-4 of its spread into each score. It reaches an effect multiplied by the
// effect's sensitivity and by the root of the column's variance inflation.
static const double MOST_TF32_GAIN = 20;

static double largest_inflation(const pb_fit *fit, double *matrix) {
  const int64_t columns = fit->basis->columns;
  pb_factor_matrix(&fit->hessian, matrix);
  for (int64_t j = 0; j < columns; j++) fit->scratch[j] = matrix[j * columns + j];
  pb_factor_inverse(&fit->hessian, matrix);
  double largest = 1;
  for (int64_t j = 0; j < columns; j++)
    largest = fmax(largest, fit->scratch[j] * matrix[j * columns + j]);
  return largest;
}

static bool tolerates_tf32(const pb_analysis *analysis) {
  pb_arena arena = {0};
  bool tolerates = true;
  for (int64_t i = 0; tolerates && i < analysis->study_count * PB_JOB_MODELS; i++) {
    const pb_study *study = &analysis->studies[i / PB_JOB_MODELS];
    const int model = (int)(i % PB_JOB_MODELS);
    if (!pb_is_refitted(analysis, model)) continue;
    const pb_fit *fit = study->full->fits[model];
    double *matrix = PB_NEW(&arena, double, fit->basis->columns * fit->basis->columns);
    const double sensitivity = study->sensitivities[model] * pb_dispersion(fit);
    tolerates = matrix && sensitivity * sqrt(largest_inflation(fit, matrix)) <= MOST_TF32_GAIN;
    pb_arena_free(&arena);
  }
  return tolerates;
}

// Returns in `*rows` how many there are in all.
static pb_status find_rare_rows(pb_analysis *analysis, int64_t *rows, pb_error *error) {
  pb_rare_search *searches =
      PB_NEW(&analysis->arena, pb_rare_search, analysis->study_count * PB_JOB_MODELS);
  if (!searches) return PB_OUT_OF_MEMORY(error);
  int64_t count = 0;
  for (int64_t i = 0; i < analysis->study_count * PB_JOB_MODELS; i++) {
    pb_study *study = &analysis->studies[i / PB_JOB_MODELS];
    const int model = (int)(i % PB_JOB_MODELS);
    if (!pb_is_refitted(analysis, model) || !pb_case_owns(study->full, model)) continue;
    searches[count++] = (pb_rare_search){
        study->full, model, study->squared_lengths[pb_use_of(model)], &study->rare[model]};
  }
  const bool rows_vanish = analysis->result->bootstrap.scheme != PB_EXPONENTIAL;
  PB_TRY(pb_find_rare_rows(&analysis->cohort, analysis->bases, searches, count, rows_vanish,
                           &analysis->arena, error));
  for (int64_t i = 0; i < count; i++) *rows += searches[i].rare->count;
  return PB_OK;
}

static pb_units choose_units(const pb_study *study) {
  pb_units units = {.scale = 1};
  if (study->full->family == PB_BINOMIAL) return units;
  for (int arm = 0; arm < PB_ARMS; arm++)
    units.centre[arm] = pb_arm_mean(PB_CRUDE, arm, &study->sums, 0, NULL);
  int exponent = 0;
  (void)frexp(pb_outcome_size(study->full), &exponent);
  units.scale = ldexp(1, -exponent);
  return units;
}

pb_status pb_bootstrap(pb_analysis *analysis, pb_error *error) {
  pb_cohort *cohort = &analysis->cohort;
  pb_bootstrap_report *report = &analysis->result->bootstrap;
  for (int64_t i = 0; i < analysis->study_count; i++)
    analysis->studies[i].units = choose_units(&analysis->studies[i]);
  int64_t rare_rows = 0;
  PB_TRY(find_rare_rows(analysis, &rare_rows, error));
  const int64_t replicate_bytes =
      pb_replicate_bytes(cohort->design) + rare_rows * (int64_t)sizeof(float);
  const int64_t affordable =
      pb_min(cohort->budget.wave_bytes / replicate_bytes, PB_MOST_WAVE_REPLICATES);
  const int64_t wave = pb_max(1, affordable / PB_LANES) * PB_LANES;
  const bool allow_tf32 = cohort->gpu.device && tolerates_tf32(analysis);
  for (int64_t first = 0; first < report->replicates; first += wave) {
    PB_TRY(
        pb_run_wave(analysis, first, pb_min(wave, report->replicates - first), allow_tf32, error));
  }
  report->mean_passes /= (double)report->replicates;
  pb_report_progress(analysis->options, cohort->stage, 1);
  return PB_OK;
}
