// Prepares the bootstrap and runs it in waves.
#include "host/effect/budget.h"
#include "host/effect/wave.h"
#include "kernels/base/status.h"

// TF32 puts noise of 3e-4 of its spread into each score. It reaches an effect multiplied by the
// effect's sensitivity and by the root of the column's variance inflation.
static const double MOST_TF32_GAIN = 20;
// A penalised fit has no Hessian to tell. An effect's is about 1, but more for IPW where the
// covariates all but predict the outcome.
static const double PENALISED_SENSITIVITY = 3;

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

// Whether a study lists a model in that place which the replicates refit.
static bool refits(const pb_study *study, int model) {
  return study->refitted.at[pb_stage_of(model)] && pb_lists_model(study, model);
}

static bool tolerates_tf32(const pb_analysis *analysis) {
  pb_arena arena = {0};
  bool tolerates = !pb_is_penalised(analysis->options);
  for (int64_t i = 0; tolerates && i < analysis->study_count * PB_JOB_MODELS; i++) {
    const pb_study *study = &analysis->studies[i / PB_JOB_MODELS];
    const int model = (int)(i % PB_JOB_MODELS);
    if (!refits(study, model)) continue;
    const pb_fit *fit = study->full->fits[model];
    double *matrix = PB_NEW(&arena, double, fit->basis->columns * fit->basis->columns);
    const double sensitivity = study->sensitivities[model] * pb_dispersion(fit);
    tolerates = matrix && sensitivity * sqrt(largest_inflation(fit, matrix)) <= MOST_TF32_GAIN;
    pb_arena_free(&arena);
  }
  return tolerates;
}

// A quotient's error can be far smaller than its parts would suggest, if they vary together.
static void share_tolerances(const pb_analysis *analysis) {
  pb_quantity *all = analysis->quantities;
  for (int64_t index = 0; index < analysis->quantity_count; index++) {
    const pb_quantity *quotient = &all[index];
    if (quotient->kind != PB_QUOTIENT || !(quotient->error > 0)) continue;
    const double share =
        quotient->error * fabs(pb_quantity_value(all, quotient->right, analysis->means)) / 2;
    all[quotient->left].tolerance = fmin(all[quotient->left].tolerance, share);
    all[quotient->right].tolerance =
        fmin(all[quotient->right].tolerance,
             share / fabs(pb_quantity_value(all, index, analysis->means)));
  }
}

static double sensitivity(const pb_analysis *analysis, const pb_study *study, int model) {
  const pb_fit *fit = study->full->fits[model];
  const int64_t columns = fit->basis->columns;
  double largest = 1 / pb_dispersion(fit);  // the coefficients themselves must converge too
  if (fit->penalty && model <= PB_SCORE_STAGE && study->job.recipe.family == PB_GAUSSIAN)
    largest *= PENALISED_SENSITIVITY;
  largest = fmax(largest, study->sensitivities[model]);  // its riders'
  for (int k = 0; study->directions[model] && k < study->contrast_count; k++) {
    const double tolerance = analysis->quantities[study->first_contrast + k].tolerance;
    if (!(tolerance > 0)) continue;
    const pb_form form =
        pb_linearise(analysis->quantities, study->first_contrast + k, analysis->means);
    memset(fit->scratch, 0, columns * sizeof(double));
    for (const struct pb_form_term *term = form.terms; term < form.terms + form.count; term++)
      pb_add_scaled(columns, term->slope,
                    study->directions[model] + (term->mean - study->first_mean) * columns,
                    fit->scratch);
    largest = fmax(largest, pb_factor_norm(&fit->hessian, fit->scratch) / tolerance);
  }
  return isfinite(largest) ? largest : 0;
}

static pb_units choose_units(const pb_study *study) {
  pb_units units = {.scale = 1};
  if (study->job.recipe.family != PB_GAUSSIAN) return units;
  for (int arm = 0; arm < study->job.recipe.arms; arm++)
    units.centre[arm] = study->tally.arms[arm].centre;
  int exponent = 0;
  (void)frexp(study->tally.spread, &exponent);
  units.scale = ldexp(1, -exponent);
  return units;
}

// The bound on the rows' lengths takes no account of their weights.
static double squared_length(const pb_analysis *analysis, const pb_study *study, int stage) {
  const bool *has_field = analysis->design->has_field;
  const bool is_even = !has_field[PB_FIELD_WEIGHT] && !has_field[PB_FIELD_TIME] &&
                       !(has_field[PB_FIELD_CLUSTER] && has_field[PB_FIELD_FREQUENCY]) &&
                       !study->job.recipe.is_weighted;
  return is_even ? analysis->squared_lengths[pb_use_of(stage)] : INFINITY;
}

// Returns in `*rows` how many rare rows there are in all.
static pb_status prepare_models(pb_analysis *analysis, int64_t *rows, pb_error *error) {
  pb_rare_search *searches =
      PB_NEW(&analysis->arena, pb_rare_search, analysis->study_count * PB_JOB_MODELS);
  if (!searches) return PB_OUT_OF_MEMORY(error);
  int64_t count = 0;
  for (int64_t i = 0; i < analysis->study_count * PB_JOB_MODELS; i++) {
    pb_study *study = &analysis->studies[i / PB_JOB_MODELS];
    const int model = (int)(i % PB_JOB_MODELS);
    if (!refits(study, model)) continue;
    study->sensitivities[model] = sensitivity(analysis, study, model);
    if (!study->full->owns[model] || study->full->fits[model]->penalty) continue;
    searches[count++] =
        (pb_rare_search){study->full, model, squared_length(analysis, study, pb_stage_of(model)),
                         &study->rare[model]};
  }
  const bool rows_vanish =
      pb_choose_scheme(analysis->options) != PB_EXPONENTIAL || analysis->options->trim > 0;
  PB_TRY(pb_find_rare_rows(&analysis->cohort, analysis->bases.of, searches, count, rows_vanish,
                           &analysis->arena, error));
  for (int64_t i = 0; i < count; i++) *rows += searches[i].rare->count;
  return PB_OK;
}

// The start of the first quad from `first` with a replicate to do, or the end of those wanted.
static int64_t next_quad(const pb_analysis *analysis, int64_t first) {
  const pb_span wanted = pb_wanted_replicates(analysis->options);
  first = pb_max(first, wanted.first);
  while (first < wanted.end && pb_ledger_has(&analysis->result->ledger, first)) first++;
  return first < wanted.end ? first - first % PB_QUAD : wanted.end;
}

pb_status pb_bootstrap(pb_analysis *analysis, pb_error *error) {
  pb_cohort *cohort = &analysis->cohort;
  const int64_t end = pb_wanted_replicates(analysis->options).end;
  bool needs_check = cohort->sums_on_gpu;
  pb_wave wave = {analysis, .needs_check = &needs_check, .first = next_quad(analysis, 0)};
  if (wave.first == end && !pb_is_penalised(analysis->options)) return PB_OK;
  PB_TRY(pb_sampler_open(cohort, &analysis->arena, &wave.sampler, error));
  share_tolerances(analysis);
  for (int64_t i = 0; i < analysis->study_count; i++)
    analysis->studies[i].units = choose_units(&analysis->studies[i]);
  int64_t rare_rows = 0;
  PB_TRY(prepare_models(analysis, &rare_rows, error));
  const int64_t replicate_bytes = pb_replicate_bytes(analysis) + rare_rows * (int64_t)sizeof(float);
  const int64_t affordable =
      pb_min(cohort->budget.wave_bytes / replicate_bytes, PB_MOST_WAVE_REPLICATES);
  int64_t most = pb_max(1, affordable / PB_LANES) * PB_LANES;
  int64_t allow_tf32 = cohort->sums_on_gpu && tolerates_tf32(analysis);
  PB_TRY(pb_team_least(analysis->options->member, &most, error));
  PB_TRY(pb_team_least(pb_row_team(analysis->options), &allow_tf32, error));
  wave.allow_tf32 = allow_tf32;
  if (pb_is_penalised(analysis->options)) PB_TRY(pb_measure_shrinkage(wave, error));
  for (; wave.first < end; wave.first = next_quad(analysis, wave.first + wave.count)) {
    wave.count = pb_min(most, end - wave.first);
    PB_TRY(pb_run_wave(wave, error));
  }
  pb_report_progress(analysis->options, cohort->stage, 1);
  return PB_OK;
}
