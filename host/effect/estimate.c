// The main job, stage by stage.
#include <cblas.h>
#include <omp.h>

#include "host/effect/analysis.h"
#include "host/effect/budget.h"
#include "host/system/machine.h"
#include "kernels/base/status.h"

// Exponential weights cover too little in small cohorts: see docs/methods.md.
static pb_scheme choose_scheme(const pb_options *options) {
  return options->resample == PB_SCHEME_AUTO ? PB_POISSON : options->resample;
}

static int contrast_count(const pb_analysis *analysis, int64_t outcome) {
  const bool is_binary = analysis->cohort.design->outcomes[outcome].family == PB_BINOMIAL;
  return analysis->options->estimator_count * (is_binary ? PB_SCALES : 1);
}

static void start_study(pb_analysis *analysis, pb_case *full, int64_t outcome, pb_fit *propensity) {
  const pb_needs needs = {true, analysis->needs.outcome};
  pb_case_start(full, &analysis->cohort, analysis->bases, outcome, needs, propensity,
                &analysis->arena);
  pb_study *study = &analysis->studies[analysis->study_count++];
  study->full = full;
  for (int64_t earlier = 0; earlier < outcome; earlier++)
    study->first_effect += contrast_count(analysis, earlier);
  study->contrast_count = contrast_count(analysis, outcome);
  const int scales = study->contrast_count / analysis->options->estimator_count;
  for (int k = 0; k < study->contrast_count; k++) {
    study->contrasts[k] =
        (pb_contrast){analysis->options->estimators[k / scales], (pb_scale)(k % scales)};
  }
  analysis->result->effect_count += study->contrast_count;
}

static pb_case *start_studies(pb_analysis *analysis) {
  const pb_design *design = analysis->cohort.design;
  for (int matrix = 0; matrix < design->matrix_count; matrix++) {
    pb_basis_allocate(&analysis->bases[matrix], design->matrices[matrix].column_count,
                      &analysis->arena);
  }
  pb_case *cases = PB_NEW(&analysis->arena, pb_case, design->outcome_count);
  analysis->studies = PB_NEW(&analysis->arena, pb_study, design->outcome_count);
  for (int64_t group = 0; !analysis->arena.failed && group < design->outcome_count; group++) {
    pb_fit *propensity = NULL;
    for (int64_t outcome = group; outcome < design->outcome_count; outcome++) {
      if (design->outcomes[outcome].row_group != group) continue;
      pb_case *full = &cases[analysis->study_count];
      start_study(analysis, full, outcome, propensity);
      propensity = full->fits[PB_PROPENSITY_MODEL];
    }
  }
  return analysis->arena.failed ? NULL : cases;
}

static void start_stage(pb_cohort *cohort, const char *stage) {
  cohort->stage = stage;
  cohort->progress = 0;
  pb_report_progress(cohort->options, stage, 0);
}

static pb_status fit_full_sample(pb_analysis *analysis, pb_error *error) {
  pb_cohort *cohort = &analysis->cohort;
  const bool fits_arms = analysis->needs.outcome && analysis->options->outcome_model == PB_PER_ARM;
  PB_TRY(pb_check_width(cohort->design, &cohort->census, fits_arms, error));
  pb_case *cases = start_studies(analysis);
  if (!cases) return PB_OUT_OF_MEMORY(error);
  start_stage(cohort, "fitting");
  PB_TRY(pb_fit_full_sample(cohort, analysis->bases, cases, analysis->study_count, error));
  PB_TRY(pb_check_fits(analysis, error));
  for (int64_t i = 0; i < analysis->study_count; i++)
    analysis->studies[i].sums = pb_case_sums(&cases[i]);
  return pb_sum_influence(analysis, error);
}

static pb_status resample(pb_analysis *analysis, pb_error *error) {
  pb_result *result = analysis->result;
  result->bootstrap.replicates = analysis->options->replicates;
  result->bootstrap.scheme = choose_scheme(analysis->options);
  result->replicates =
      PB_NEW(&result->arena, double, result->bootstrap.replicates * result->effect_count);
  if (!result->replicates) return PB_OUT_OF_MEMORY(error);
  if (result->bootstrap.replicates == 0) return PB_OK;
  start_stage(&analysis->cohort, "bootstrapping");
  return pb_bootstrap(analysis, error);
}

// The seconds since `*mark`, which moves to now.
static double lap(double *mark) {
  const double start = *mark;
  *mark = pb_clock();
  return *mark - start;
}

// The caller closes what this opens.
static pb_status run_stages(pb_analysis *analysis, const pb_backend *cuda, pb_table **table,
                            pb_design **design, pb_error *error) {
  const pb_options *options = analysis->options;
  pb_result *result = analysis->result;
  double mark = pb_clock();
  result->memory = pb_memory_allowed(options);
  PB_TRY(pb_table_open(result->data, options, table, error));
  result->data_path = pb_arena_print(&result->arena, "%s", pb_table_path(*table));
  PB_TRY(pb_design_open(*table, options, design, error));
  PB_TRY(pb_check_width(*design, NULL, false, error));
  pb_budget budget;
  PB_TRY(pb_plan_budget(*design, options, result->memory, &budget, error));
  PB_TRY(pb_cohort_open(&analysis->cohort, *design, options, &budget, cuda, error));
  result->read_seconds = lap(&mark);
  PB_TRY(fit_full_sample(analysis, error));
  result->fit_seconds = lap(&mark);
  PB_TRY(resample(analysis, error));
  result->bootstrap_seconds = lap(&mark);
  return pb_fill_result(analysis, error);
}

static pb_result *new_result(const char *data, const pb_options *options) {
  pb_arena arena = {0};
  pb_result *result = PB_NEW(&arena, pb_result, 1);
  if (!result) return NULL;
  result->arena = arena;
  result->options = pb_options_copy(options, &result->arena);
  result->data = pb_arena_print(&result->arena, "%s", data);
  if (!result->arena.failed) return result;
  pb_arena_free(&result->arena);
  return NULL;
}

pb_status pb_estimate_with(const char *data, const pb_options *options, const pb_backend *cuda,
                           pb_result **result, pb_error *error) {
  *result = NULL;
  PB_TRY(pb_options_check_estimate(options, error));
  pb_analysis analysis = {
      .needs = {pb_options_need_propensity(options), pb_options_need_outcome_model(options)},
      .result = new_result(data, options),
  };
  if (!analysis.result) return PB_OUT_OF_MEMORY(error);

  // The threads are ours: a threaded BLAS would oversubscribe them and change the bits.
  const int openmp_threads = omp_get_max_threads();
  const int blas_threads = openblas_get_num_threads();
  pb_options resolved = *options;
  resolved.threads = pb_threads_allowed(options);
  analysis.options = &resolved;
  openblas_set_num_threads(1);
  pb_table *table = NULL;
  pb_design *design = NULL;
  const pb_status status = run_stages(&analysis, cuda, &table, &design, error);
  openblas_set_num_threads(blas_threads);
  omp_set_num_threads(openmp_threads);

  pb_cohort_close(&analysis.cohort);
  pb_design_close(design);
  pb_table_close(table);
  pb_arena_free(&analysis.arena);
  if (status == PB_OK) {
    *result = analysis.result;
  } else {
    pb_arena_free(&analysis.result->arena);
  }
  return status;
}

pb_status pb_estimate(const char *data, const pb_options *options, pb_result **result,
                      pb_error *error) {
  return pb_estimate_with(data, options, NULL, result, error);
}
