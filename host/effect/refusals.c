// The data that cannot give an estimate.
#include <inttypes.h>

#include "host/effect/analysis.h"
#include "host/fit/lasso/lasso.h"
#include "kernels/base/status.h"

static const double MOST_WITHOUT_COUNTERPART = 0.01;
static const double LEAST_INSTRUMENT_SPREAD = 1e-7;  // of its own, left by the covariates
static const double LEAST_UNEXPLAINED = 0.01;        // of the treatment's variance
enum { MOST_CULPRITS = 5 };

typedef struct words {
  char text[512];
} words;

// " in the subgroup ...", or nothing.
static words where(const pb_analysis *analysis, const pb_study *study) {
  words out = {""};
  if (!analysis->options->by) return out;
  (void)snprintf(out.text, sizeof out.text, " in the subgroup '%s' = %s", analysis->options->by,
                 analysis->design->group_levels[study->job.group]);
  return out;
}

static words name_model(const pb_design *design, const pb_study *study, int model) {
  static const char *const names[PB_STAGES] = {"the propensity model", "the propensity model",
                                               "the censoring model", "the outcome model"};
  words out = {""};
  const int arm = model - PB_OUTCOME_STAGE;
  if (arm < 0 || study->fitted.is_pooled) {
    (void)snprintf(out.text, sizeof out.text, "%s", names[pb_stage_of(model)]);
  } else if (design->arm_count == 2 && !design->instrument) {
    (void)snprintf(out.text, sizeof out.text, "the %s outcome model",
                   arm == PB_TREATED ? "treated's" : "controls'");
  } else {
    (void)snprintf(out.text, sizeof out.text, "the outcome model for '%s' = %s",
                   pb_arms_column(design), design->arm_levels[arm]);
  }
  return out;
}

// The rows that have the study's outcome, among those that `model` is fitted on.
static int64_t rows_of(const pb_design *design, const pb_census *census, const pb_study *study,
                       int model) {
  // A shared propensity model has more rows than the census counts for any outcome.
  if (!census || (study->job.mask == PB_SHARED_ROWS && model <= PB_SCORE_STAGE))
    return design->has_field[PB_FIELD_FREQUENCY] ? INT64_MAX : design->rows;
  const int64_t *arms = census->rows_used + study->outcome * pb_cell_count(design) +
                        (int64_t)study->job.group * design->arm_count;
  if (model >= PB_OUTCOME_STAGE && !study->fitted.is_pooled) return arms[model - PB_OUTCOME_STAGE];
  int64_t rows = 0;
  for (int arm = 0; arm < design->arm_count; arm++) rows += arms[arm];
  return rows;
}

pb_status pb_check_width(const pb_analysis *analysis, const pb_census *census, pb_error *error) {
  const pb_design *design = analysis->design;
  if (pb_is_penalised(analysis->options)) return PB_OK;
  for (const pb_study *study = analysis->studies; study < analysis->studies + analysis->study_count;
       study++) {
    for (int model = 0; model < PB_OUTCOME_STAGE + design->arm_count; model++) {
      const int stage = pb_stage_of(model);
      const int64_t columns = pb_matrix_for(design, pb_use_of(stage))->column_count;
      const int64_t rows = rows_of(design, census, study, model);
      if (!study->fitted.at[stage] || columns <= rows) continue;
      return PB_FAIL(error, PB_NOT_ESTIMABLE,
                     "%s has %" PRId64 " columns but only %" PRId64
                     " rows%s. Use fewer terms, or --penalty cv",
                     name_model(design, study, model).text, columns, rows,
                     where(analysis, study).text);
    }
  }
  return PB_OK;
}

// How far a column moves the log odds: its coefficient times what it adds to the earlier columns.
static double pull_of(const pb_fit *fit, int64_t column) {
  if (fit->penalty) return fabs(fit->coefficients[column]) * fit->penalty->deviations[column];
  if (fit->gram.skipped[column]) return 0;
  const double spread =
      sqrt(fit->gram.pivots[column] / fit->weight) / fabs(pb_basis_scale(fit->basis, column));
  return fabs(pb_design_coefficient(fit->basis, fit->coefficients, column)) * spread;
}

// Names the columns with the most pull, down to a third of the largest.
static words name_culprits(const pb_fit *fit, const pb_matrix *matrix) {
  words out = {"the scores"};
  if (!fit) return out;
  out = (words){"the covariates"};
  double *pulls = memset(fit->scratch, 0, matrix->column_count * sizeof(double));
  for (int64_t j = 0; j < fit->basis->columns; j++) {
    const int64_t column = j % matrix->column_count;
    if (column > 0) pulls[column] = fmax(pulls[column], pull_of(fit, j));
  }
  double floor = 0;
  for (size_t count = 0, length = 0; count < MOST_CULPRITS && length < sizeof out.text; count++) {
    int64_t best = 0;
    for (int64_t j = 1; j < matrix->column_count; j++) best = pulls[j] > pulls[best] ? j : best;
    if (pulls[best] <= floor) break;
    floor = fmax(floor, pulls[best] / 3);
    pulls[best] = 0;
    length += snprintf(out.text + length, sizeof out.text - length, "%s'%s'", count ? ", " : "",
                       matrix->names[best]);
  }
  return out;
}

pb_status pb_check_trimming(const pb_analysis *analysis, pb_error *error) {
  const pb_design *design = analysis->design;
  for (const pb_study *study = analysis->studies; study < analysis->studies + analysis->study_count;
       study++) {
    for (int arm = 0; arm < design->arm_count; arm++) {
      if (study->sums.of[arm][PB_TERM_ONE] > 0) continue;
      return PB_FAIL(
          error, PB_NOT_ESTIMABLE,
          "--trim %g leaves no row with '%s' = %s%s. The scores are decided mostly by %s. "
          "Lower --trim, drop a column that only records the treatment, or use --estimand ato",
          analysis->options->trim, pb_arms_column(design), design->arm_levels[arm],
          where(analysis, study).text,
          name_culprits(study->full->fits[PB_TRIM_STAGE], &design->matrices[0]).text);
    }
  }
  return PB_OK;
}

static pb_status check_overlap(const pb_analysis *analysis, const pb_study *study,
                               pb_error *error) {
  const pb_options *options = analysis->options;
  const bool adjusts = pb_options_adjust(options) && !options->is_blind;
  const double share = study->tally.lonely / study->tally.target;
  if (!adjusts || share <= MOST_WITHOUT_COUNTERPART) return PB_OK;
  const bool may_tilt = !pb_is_tilted(options->estimand) && !options->instrument;
  return PB_FAIL(
      error, PB_NOT_ESTIMABLE,
      "%.1f%% of the target population have no counterpart in %s arm%s: '%s' is all but "
      "decided by %s. Drop a column that only records the treatment. Otherwise change the "
      "estimand to the effect in patients who could have had any arm: trim the others with "
      "--trim 0.01%s",
      100 * share, analysis->design->arm_count > 2 ? "some other" : "the other",
      where(analysis, study).text, pb_arms_column(analysis->design),
      name_culprits(study->full->fits[PB_SCORE_STAGE], &analysis->design->matrices[0]).text,
      may_tilt ? ", or use --estimand ato" : "");
}

// A penalty keeps the scores off 0 and 1 even if a few columns together copy the treatment.
static pb_status check_penalised_overlap(const pb_analysis *analysis, const pb_study *study,
                                         pb_error *error) {
  const pb_options *options = analysis->options;
  const pb_fit *fit = study->full->fits[PB_SCORE_STAGE];
  if (!fit || !fit->penalty || !pb_options_adjust(options) || options->is_blind ||
      pb_is_tilted(options->estimand))
    return PB_OK;
  const pb_lambda_choice *choice = &fit->penalty->choice;
  const double null_information = fit->weight * pow(choice->largest / choice->correlation, 2);
  if (!(fit->penalty->information < LEAST_UNEXPLAINED * null_information)) return PB_OK;
  return PB_FAIL(error, PB_NOT_ESTIMABLE,
                 "hardly any patient has a counterpart in the other arm%s: '%s' is all but decided "
                 "by %s. Drop the columns that only record the treatment. If there are none, raise "
                 "--penalty, or use --estimand ato",
                 where(analysis, study).text, analysis->design->treatment,
                 name_culprits(fit, &analysis->design->matrices[0]).text);
}

static pb_status check_convergence(const pb_analysis *analysis, const pb_study *study,
                                   pb_error *error) {
  const pb_design *design = analysis->design;
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    const pb_fit *fit = study->full->fits[model];
    if (!fit || fit->state == PB_FIT_CONVERGED) continue;
    return PB_FAIL(
        error, PB_NOT_ESTIMABLE,
        "%s of '%s' does not converge%s. Look for extreme values among the covariates, or use "
        "fewer terms",
        name_model(design, study, model).text,
        model <= PB_SCORE_STAGE ? pb_arms_column(design)
                                : design->outcomes[study->job.response].name,
        where(analysis, study).text);
  }
  return PB_OK;
}

static pb_status check_strata(const pb_analysis *analysis, const pb_study *study, pb_error *error) {
  const int stratum = study->strata ? pb_one_armed_stratum(study->strata) : -1;
  if (stratum < 0) return PB_OK;
  const int arm = study->strata->sums[stratum][PB_CONTROL][PB_BIN_ONE] > 0;
  return PB_FAIL(
      error, PB_NOT_ESTIMABLE,
      "stratum %d of %d has no row with '%s' = %s%s, so its arms cannot be compared. Use "
      "fewer --strata, or --trim",
      stratum + 1, study->strata->count, analysis->design->treatment,
      analysis->design->arm_levels[arm], where(analysis, study).text);
}

// Two-stage least squares has nothing to work with if the covariates give the instrument.
static pb_status check_instrument(const pb_analysis *analysis, const pb_study *study,
                                  pb_error *error) {
  if (pb_dispersion(study->full->fits[PB_SCORE_STAGE]) > LEAST_INSTRUMENT_SPREAD) return PB_OK;
  return PB_FAIL(
      error, PB_NOT_ESTIMABLE,
      "the instrument '%s' does not vary apart from %s%s; take that out of the covariates",
      analysis->design->instrument,
      name_culprits(study->full->fits[PB_SCORE_STAGE], &analysis->design->matrices[0]).text,
      where(analysis, study).text);
}

pb_status pb_check_fits(const pb_analysis *analysis, pb_error *error) {
  for (const pb_study *study = analysis->studies; study < analysis->studies + analysis->study_count;
       study++) {
    PB_TRY((study->job.recipe.link == PB_IDENTITY ? check_instrument : check_overlap)(
        analysis, study, error));
    PB_TRY(check_penalised_overlap(analysis, study, error));
    PB_TRY(check_convergence(analysis, study, error));
    PB_TRY(check_strata(analysis, study, error));
  }
  return PB_OK;
}
