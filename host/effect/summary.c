// Fills the result from a finished analysis.
#include "host/effect/analysis.h"
#include "host/inference/interval.h"
#include "kernels/base/status.h"

static const char *const scale_names[PB_SCALES] = {"difference", "ratio", "odds-ratio"};

static const char *copy_text(pb_result *result, const char *text) {
  return text ? pb_arena_print(&result->arena, "%s", text) : NULL;
}

static double score_percentile(const double *histogram, double rows, double percent) {
  double left = rows * percent / 100;
  int bin = 0;
  while (bin < PB_SCORE_BINS - 1 && histogram[bin] < left) left -= histogram[bin++];
  const double position = bin + left / histogram[bin];
  return pb_mean_f64(PB_BINOMIAL, (position - 0.5 * PB_SCORE_BINS) / PB_BINS_PER_LOGIT);
}

static pb_arm_report report_arm(const pb_study *study, int arm) {
  const double *totals = study->full->totals[arm];
  const double *terms = totals + PB_FIT_TERMS;
  pb_arm_report report = {
      .rows = llround(terms[PB_TERM_ONE]),
      .events = study->full->family == PB_BINOMIAL ? llround(terms[PB_TERM_Y]) : 0,
      .effective_rows =
          terms[PB_TERM_INVERSE] * terms[PB_TERM_INVERSE] / totals[PB_FIT_INVERSE_SQUARED],
      .rows_without_counterpart = llround(totals[PB_FIT_NO_COUNTERPART]),
  };
  for (int k = 0; k < PB_PERCENTILES; k++) {
    report.score_percentiles[k] =
        score_percentile(study->histograms[arm], terms[PB_TERM_ONE], pb_percentile_points[k]);
  }
  return report;
}

static const char *role_of(const pb_case *full, int model) {
  if (model == PB_PROPENSITY_MODEL) return "propensity";
  if (pb_case_fits_arm(full, model, PB_CONTROL)) {
    return pb_case_fits_arm(full, model, PB_TREATED) ? "pooled" : "control";
  }
  return "treated";
}

static pb_model_report report_model(const pb_case *full, int model, const char *const *terms,
                                    pb_arena *arena) {
  const pb_fit *fit = full->fits[model];
  const int64_t columns = fit->basis->columns;
  double *coefficients = PB_NEW(arena, double, columns);
  pb_term_state *states = PB_NEW(arena, pb_term_state, columns);
  pb_model_report report = {role_of(full, model), fit->family, columns, terms,
                            coefficients,         states,      0};
  for (int64_t j = 0; coefficients && states && j < columns; j++) {
    const bool is_fitted = !fit->hessian.skipped[j];
    if (!is_fitted) states[j] = fit->gram.skipped[j] ? PB_TERM_ALIASED : PB_TERM_SEPARATED;
    coefficients[j] = is_fitted ? pb_design_coefficient(fit->basis, fit->coefficients, j) : NAN;
  }
  for (int arm = 0; fit->hessian.rank < fit->gram.rank && arm < PB_ARMS; arm++) {
    if (!pb_case_fits_arm(full, model, arm)) continue;
    report.separated_rows += llround(full->totals[arm][PB_FIT_SATURATED + pb_use_of(model)]);
  }
  return report;
}

static pb_status report_effect(const pb_analysis *analysis, const pb_study *study, int k,
                               pb_error *error) {
  pb_result *result = analysis->result;
  const pb_outcome_report *outcome = &result->outcomes[study->full->outcome];
  const pb_contrast contrast = study->contrasts[k];
  pb_effect *effect = &result->effects[study->first_effect + k];
  *effect = (pb_effect){
      .outcome = outcome->outcome.name,
      .estimator = pb_estimator_names[contrast.estimator],
      .estimand = pb_estimand_names[analysis->options->estimand],
      .treated = result->arm_levels[PB_TREATED],
      .control = result->arm_levels[PB_CONTROL],
      .scale = scale_names[contrast.scale],
      .estimate = pb_on_own_scale(contrast, pb_contrast_value(contrast, &study->sums, NULL)),
      .mean_treated = pb_arm_mean(contrast.estimator, PB_TREATED, &study->sums, 0, NULL),
      .mean_control = pb_arm_mean(contrast.estimator, PB_CONTROL, &study->sums, 0, NULL),
      .se_sandwich = study->errors[k],
      .rows_used = outcome->arms[PB_CONTROL].rows + outcome->arms[PB_TREATED].rows,
  };
  pb_evidence evidence = {
      .scale = contrast.scale,
      .replicates = result->replicates + study->first_effect + k,
      .replicate_count = result->bootstrap.replicates,
      .stride = result->effect_count,
      .acceleration = study->accelerations[k],
      .binary = study->full->family == PB_BINOMIAL,
  };
  for (int arm = 0; arm < PB_ARMS; arm++) {
    const pb_arm_report *report = &outcome->arms[arm];
    evidence.events[arm] = (double)report->events;
    evidence.rows[arm] = (double)report->rows;
    evidence.effective_rows[arm] =
        contrast.estimator == PB_CRUDE ? evidence.rows[arm] : report->effective_rows;
  }
  return pb_infer(&evidence, analysis->options->interval, analysis->options->level, effect,
                  &result->arena, error);
}

static pb_status report_study(const pb_analysis *analysis, const pb_study *study,
                              const char **const terms[2], pb_error *error) {
  pb_result *result = analysis->result;
  const pb_case *full = study->full;
  pb_outcome_report *report = &result->outcomes[full->outcome];
  report->outcome = analysis->cohort.design->outcomes[full->outcome];
  report->outcome.name = copy_text(result, report->outcome.name);
  report->outcome.event = copy_text(result, report->outcome.event);
  for (int arm = 0; arm < PB_ARMS; arm++) report->arms[arm] = report_arm(study, arm);
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    if (model != PB_PROPENSITY_MODEL && !pb_case_owns(full, model)) continue;
    report->models[report->model_count++] =
        report_model(full, model, terms[pb_use_of(model)], &result->arena);
  }
  if (result->arena.failed) return PB_OUT_OF_MEMORY(error);
  for (int k = 0; k < study->contrast_count; k++) PB_TRY(report_effect(analysis, study, k, error));
  return PB_OK;
}

static void report_cohort(const pb_cohort *cohort, pb_result *result) {
  const pb_census *census = &cohort->census;
  for (int arm = 0; arm < PB_ARMS; arm++)
    result->arm_levels[arm] = copy_text(result, cohort->design->arm_levels[arm]);
  result->input_hash = copy_text(result, census->hash);
  result->rows_read = cohort->design->rows;
  result->rows_used = pb_store_rows(cohort->store);
  pb_missing_count *missing = PB_NEW(&result->arena, pb_missing_count, census->missing_count);
  for (int64_t i = 0; missing && i < census->missing_count; i++) {
    missing[i] =
        (pb_missing_count){copy_text(result, census->missing[i].column), census->missing[i].rows};
  }
  result->missing = missing;
  result->missing_count = census->missing_count;

  const int index = cohort->options->device_index;
  const pb_opened *runner = pb_cohort_runner(cohort);
  pb_error name = {""};
  (void)runner->backend->describe(index, &name);
  result->device = cohort->gpu.device ? pb_arena_print(&result->arena, "cuda:%d", index) : "cpu";
  result->device_name = copy_text(result, name.message);
  result->threads = cohort->budget.threads;
  result->streamed = !pb_store_keeps_all(cohort->store);
}

pb_status pb_fill_result(const pb_analysis *analysis, pb_error *error) {
  pb_result *result = analysis->result;
  const pb_design *design = analysis->cohort.design;
  report_cohort(&analysis->cohort, result);
  const char **terms[2];
  for (int use = PB_SCORE; use <= PB_OWN; use++) {
    const pb_matrix *matrix = &design->matrices[design->matrix_of[use]];
    terms[use] = PB_NEW(&result->arena, const char *, matrix->column_count);
    for (int64_t j = 0; terms[use] && j < matrix->column_count; j++)
      terms[use][j] = copy_text(result, matrix->names[j]);
  }
  result->outcome_count = analysis->study_count;
  result->outcomes = PB_NEW(&result->arena, pb_outcome_report, result->outcome_count);
  result->effects = PB_NEW(&result->arena, pb_effect, result->effect_count);
  if (result->arena.failed) return PB_OUT_OF_MEMORY(error);
  for (int64_t i = 0; i < analysis->study_count; i++) {
    PB_TRY(report_study(analysis, &analysis->studies[i], terms, error));
  }
  return PB_OK;
}
