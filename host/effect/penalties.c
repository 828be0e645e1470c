// The parts of a run that a penalty changes: the full sample's fits, a refusal, the bias, and the
// models' reports.
#include "host/effect/wave.h"
#include "host/fit/lasso/penalised.h"
#include "host/inference/working_scale.h"
#include "kernels/base/status.h"

// The penalty keeps such a column's scores away from 0 and 1, and so hides that the arms do not
// overlap.
static const double COPY_CORRELATION = 0.95;
// Times what halving every lambda takes off an effect. It would be 2 if the confounding that is
// left were in proportion to lambda, but weak confounders stay at zero: see docs/penalty.md.
static const double BIAS_FACTOR = 3;

pb_status pb_survey_for_penalty(pb_analysis *analysis, pb_error *error) {
  const pb_design *design = analysis->design;
  if (design->arm_count > 2) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "--penalty compares two arms, and '%s' has %d. Keep the rows of two, and run "
                   "each comparison by itself",
                   design->treatment, design->arm_count);
  }
  analysis->wide_columns = PB_NEW(&analysis->arena, pb_wide_columns, design->matrix_count);
  if (!analysis->wide_columns) return PB_OUT_OF_MEMORY(error);
  return pb_survey_columns(&analysis->cohort, analysis->wide_columns, analysis->bases.of,
                           &analysis->arena, error);
}

static pb_status check_copies(const pb_analysis *analysis, const pb_fit *fit, pb_error *error) {
  const pb_options *options = analysis->options;
  if (!fit || options->is_blind || !(fit->penalty->choice.correlation >= COPY_CORRELATION))
    return PB_OK;
  return PB_FAIL(error, PB_NOT_ESTIMABLE,
                 "'%s' all but copies the treatment '%s' (their correlation is %.2f), so few "
                 "patients have a counterpart in the other arm. If it only records the treatment, "
                 "take it out of the covariates, with any others that do",
                 analysis->design->matrices[0].names[(int64_t)fit->penalty->choice.strongest],
                 analysis->design->treatment, fit->penalty->choice.correlation);
}

pb_status pb_fit_with_penalty(pb_analysis *analysis, pb_case *cases, pb_error *error) {
  PB_TRY(pb_fit_penalised(&analysis->cohort, pb_analysis_pass(analysis, PB_PASS_FIT),
                          analysis->wide_columns, cases, analysis->study_count, &analysis->arena,
                          error));
  for (int64_t i = 0; i < analysis->study_count; i++)
    PB_TRY(check_copies(analysis, cases[i].fits[PB_SCORE_STAGE], error));
  return PB_OK;
}

static void scale_lambdas(const pb_analysis *analysis, double factor) {
  for (int64_t i = 0; i < analysis->study_count * PB_JOB_MODELS; i++) {
    const pb_case *full = analysis->studies[i / PB_JOB_MODELS].full;
    if (full->owns[i % PB_JOB_MODELS])
      full->fits[i % PB_JOB_MODELS]->penalty->choice.lambda *= factor;
  }
}

pb_status pb_measure_shrinkage(pb_wave wave, pb_error *error) {
  pb_analysis *analysis = wave.analysis;
  pb_lines probe = {1, analysis->result->ledger.width, NULL};
  probe.cells = PB_NEW(&analysis->arena, double, probe.width);
  if (!probe.cells) return PB_OUT_OF_MEMORY(error);
  wave.first = 0;
  wave.count = 1;
  wave.probe = &probe;
  wave.sampler = (pb_sampler){PB_EXPONENTIAL, .table_rows = wave.sampler.table_rows};
  scale_lambdas(analysis, 0.5);
  const pb_status status = pb_run_wave(wave, error);
  scale_lambdas(analysis, 2);
  for (int64_t place = 0; place < analysis->reported_count; place++) {
    pb_quantity *quantity = &analysis->quantities[analysis->reported[place]];
    quantity->bias =
        BIAS_FACTOR *
        (pb_quantity_value(analysis->quantities, analysis->reported[place], analysis->means) -
         pb_to_working_scale(quantity->scale, probe.cells[PB_LINE_VALUES + place]));
  }
  return status;
}

void pb_report_penalty(const pb_fit *fit, double *coefficients, pb_model_report *report,
                       pb_arena *arena) {
  const pb_penalty *penalty = fit->penalty;
  const pb_lambda_choice *choice = &penalty->choice;
  const bool is_chosen = choice->null_loss != 0;
  const bool is_of_scores = pb_gives_scores(report->role);
  report->penalty = (pb_penalty_report){
      .lambda = choice->lambda < PB_NULL_LAMBDA ? choice->lambda : NAN,
      .largest_lambda = choice->largest,
      .held_out_loss = is_chosen ? choice->held_out_loss : NAN,
      .null_loss = is_chosen ? choice->null_loss : NAN,
      .columns = report->term_count,
      .strongest =
          is_of_scores && choice->strongest > 0 ? report->terms[(int64_t)choice->strongest] : NULL,
      .correlation = choice->correlation};
  const char **terms = PB_NEW(arena, const char *, report->term_count);
  report->term_count = 0;
  for (int64_t j = 0; terms && j < penalty->columns->count; j++) {
    const bool is_spared = penalty->columns->is_spared[j];
    report->penalty.penalised += !is_spared;
    if (!is_spared && coefficients[j] == 0) continue;
    report->penalty.kept += !is_spared;
    terms[report->term_count] = report->terms[j];
    coefficients[report->term_count++] = coefficients[j];
  }
  report->terms = terms;
}
