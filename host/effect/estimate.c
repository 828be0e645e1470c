// The main job, stage by stage.
#include "host/effect/analysis.h"
#include "host/effect/budget.h"
#include "host/effect/cate/cate.h"
#include "host/effect/conclusion.h"
#include "host/effect/events/events.h"
#include "host/system/machine.h"
#include "host/system/output.h"
#include "kernels/base/status.h"

// Check the arena afterwards.
static void start_bases(pb_analysis *analysis) {
  const pb_design *design = analysis->design;
  pb_arena *arena = &analysis->arena;
  for (int matrix = 0; matrix < design->matrix_count; matrix++) {
    pb_basis_allocate(&analysis->bases.of[matrix], design->matrices[matrix].column_count, arena);
    analysis->bases.of[matrix].most_entries = design->matrices[matrix].most_entries;
  }
  const int64_t parts = design->arm_count > 2 ? design->arm_count - 1 : 0;
  pb_basis_allocate(&analysis->bases.stacked, parts * design->matrices[0].column_count, arena);
}

// NULL when out of memory.
static pb_case *start_cases(pb_analysis *analysis) {
  pb_arena *arena = &analysis->arena;
  const pb_pass pass = pb_analysis_pass(analysis, PB_PASS_FIT);
  pb_case *cases = PB_NEW(arena, pb_case, analysis->study_count);
  for (int64_t i = 0; !arena->failed && i < analysis->study_count; i++) {
    pb_study *study = &analysis->studies[i];
    study->full = &cases[i];
    pb_case_start(&cases[i], &pass, &analysis->bases, &study->job, study->fitted,
                  study->leader < i ? &cases[study->leader] : NULL, arena);
  }
  return arena->failed ? NULL : cases;
}

static pb_status stratify(pb_analysis *analysis, pb_error *error) {
  if (!pb_options_choose(analysis->options, PB_STRATA)) return PB_OK;
  const int64_t count = analysis->study_count / analysis->kinds;
  pb_job *jobs = PB_NEW(&analysis->arena, pb_job, count);
  pb_strata *strata = PB_NEW(&analysis->arena, pb_strata, count);
  if (analysis->arena.failed) return PB_OUT_OF_MEMORY(error);
  for (int64_t i = 0; i < count; i++) {
    pb_study *study = analysis->grid[i * analysis->kinds];
    jobs[i] = pb_case_job(study->full);
    study->strata = &strata[i];
  }
  return pb_stratify(&analysis->cohort, pb_analysis_pass(analysis, PB_PASS_ROWS), jobs, count,
                     strata, error);
}

static void start_stage(pb_cohort *cohort, const char *stage) {
  cohort->stage = stage;
  cohort->progress = cohort->progress_goal = 0;
  pb_report_progress(cohort->options, stage, 0);
}

static pb_status fit_models(pb_analysis *analysis, pb_error *error) {
  pb_cohort *cohort = &analysis->cohort;
  const int64_t count = analysis->study_count;
  const bool is_penalised = pb_is_penalised(analysis->options);
  if (is_penalised) {
    PB_TRY(pb_survey_for_penalty(analysis, error));
  } else {
    start_bases(analysis);
  }
  pb_case *cases = start_cases(analysis);
  if (!cases) return PB_OUT_OF_MEMORY(error);
  if (!is_penalised) PB_TRY(pb_choose_bases(cohort, &analysis->bases, cases, count, error));
  PB_TRY(pb_check_width(analysis, &cohort->census, error));
  PB_TRY(pb_open_ledger(analysis, error));
  if (is_penalised) return pb_fit_with_penalty(analysis, cases, error);
  return pb_finish_cases(cohort, pb_analysis_pass(analysis, PB_PASS_FIT), cases, count, error);
}

static pb_status fit_full_sample(pb_analysis *analysis, pb_error *error) {
  pb_cohort *cohort = &analysis->cohort;
  start_stage(cohort, "fitting");
  PB_TRY(fit_models(analysis, error));
  for (int64_t i = 0; i < analysis->study_count; i++)
    analysis->studies[i].sums = pb_job_sums(&analysis->studies[i].full->job);
  PB_TRY(pb_check_trimming(analysis, error));
  PB_TRY(stratify(analysis, error));
  pb_examination_open(&analysis->examination, cohort->budget.threads, &analysis->arena);
  if (analysis->arena.failed) return PB_OUT_OF_MEMORY(error);
  PB_TRY(pb_find_gradients(analysis, error));
  PB_TRY(pb_prepare_examination(analysis, error));
  PB_TRY(pb_find_bins(analysis, error));
  PB_TRY(pb_sum_influence(analysis, error));
  PB_TRY(pb_check_fits(analysis, error));
  PB_TRY(pb_estimate_events(analysis, error));
  return pb_write_rows(analysis, error);
}

static pb_status resample(pb_analysis *analysis, pb_error *error) {
  const pb_options *options = analysis->options;
  pb_result *result = analysis->result;
  if (options->replicates == 0) return PB_OK;
  start_stage(&analysis->cohort, "bootstrapping");
  PB_TRY(pb_bootstrap(analysis, error));
  if (options->save_weights == 0) return PB_OK;
  return pb_row_weights_new(&analysis->cohort, options->save_weights, &result->arena,
                            &result->row_weights, error);
}

// The seconds since `*mark`, which moves to now.
static double lap(double *mark) {
  const double start = *mark;
  *mark = pb_clock();
  return *mark - start;
}

// The caller closes what this opens.
static pb_status run_stages(pb_analysis *analysis, pb_input input, const pb_backend *cuda,
                            pb_table **table, pb_design **design, pb_error *error) {
  const pb_options *options = analysis->options;
  pb_result *result = analysis->result;
  double mark = pb_clock();
  result->memory = pb_memory_allowed(options);
  PB_TRY(pb_table_open(input, options, table, error));
  result->data_path = pb_arena_print(&result->arena, "%s", pb_table_path(*table));
  if (pb_team_rank(options->member) == 0)
    PB_TRY(pb_output_check(options->save_rows, pb_table_path(*table), error));
  if (options->checkpoint)
    PB_TRY(pb_checkpoint_open(&analysis->checkpoint, options, pb_table_path(*table), error));
  PB_TRY(pb_design_open(*table, options, design, error));
  analysis->design = *design;
  PB_TRY(pb_plan_studies(analysis, error));
  PB_TRY(pb_plan_examination(analysis, error));
  PB_TRY(pb_check_width(analysis, NULL, error));
  if (analysis->cate) PB_TRY(pb_cate_open(analysis, *table, error));
  int64_t cap = result->memory;
  PB_TRY(pb_plan_learning(analysis, &cap, error));
  pb_budget budget;
  PB_TRY(pb_plan_budget(analysis, cap, &budget, error));
  PB_TRY(pb_cohort_open(&analysis->cohort, *design, options, &budget, cuda, error));
  result->read_seconds = lap(&mark);
  if (pb_is_learned(options)) PB_TRY(pb_learn_studies(analysis, error));
  PB_TRY(fit_full_sample(analysis, error));
  result->fit_seconds = lap(&mark);
  PB_TRY(resample(analysis, error));
  result->bootstrap_seconds = lap(&mark);
  if (analysis->cate) PB_TRY(pb_cate_finish(analysis, error));
  result->fit_seconds += lap(&mark);
  PB_TRY(pb_fill_result(analysis, error));
  PB_TRY(pb_report_riders(analysis, error));
  PB_TRY(pb_compile_dossiers(analysis, error));
  return pb_conclude(result, error);
}

pb_status pb_analyse(pb_input input, const pb_options *options, const pb_backend *cuda,
                     pb_result *result, pb_error *error) {
  pb_analysis analysis = {
      .options = options, .is_in_memory = input.stream != NULL, .result = result};
  pb_cate_run cate = {0};
  if (options->is_cate) analysis.cate = &cate;
  pb_table *table = NULL;
  pb_design *design = NULL;
  pb_status status = run_stages(&analysis, input, cuda, &table, &design, error);
  status = pb_checkpoint_finish(&analysis.checkpoint, status, error);
  pb_checkpoint_close(&analysis.checkpoint);
  pb_cate_close(analysis.cate, options);
  pb_cohort_close(&analysis.cohort);
  pb_design_close(design);
  pb_table_close(table);
  pb_arena_free(&analysis.arena);
  return status;
}
