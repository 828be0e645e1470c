// The data that cannot give an estimate.
#include <inttypes.h>

#include "host/effect/analysis.h"
#include "kernels/base/status.h"

static const double MOST_WITHOUT_COUNTERPART = 0.01;
enum { MOST_CULPRITS = 5 };

static pb_status check_rows(int64_t columns, int64_t rows, const char *model, pb_error *error) {
  if (columns <= rows) return PB_OK;
  return PB_FAIL(error, PB_NOT_ESTIMABLE,
                 "%s has %" PRId64 " columns but only %" PRId64
                 " rows. Use fewer terms; this version has no --penalty for wider models",
                 model, columns, rows);
}

// Before the table is read, `census` is NULL and all its rows are taken to be usable.
pb_status pb_check_width(const pb_design *design, const pb_census *census, bool fits_arms,
                         pb_error *error) {
  const int64_t score_columns = design->matrices[design->matrix_of[PB_SCORE]].column_count;
  const int64_t outcome_columns = design->matrices[design->matrix_of[PB_OWN]].column_count;
  for (int64_t outcome = 0; outcome < design->outcome_count; outcome++) {
    const int64_t *arms = census ? census->rows_used[outcome] : NULL;
    const int64_t rows = arms ? arms[PB_CONTROL] + arms[PB_TREATED] : design->rows;
    PB_TRY(check_rows(score_columns, rows, "the propensity model", error));
    PB_TRY(check_rows(outcome_columns, rows, "the outcome model", error));
    if (!arms || !fits_arms) continue;
    PB_TRY(check_rows(outcome_columns, arms[PB_CONTROL], "the controls' outcome model", error));
    PB_TRY(check_rows(outcome_columns, arms[PB_TREATED], "the treated's outcome model", error));
  }
  return PB_OK;
}

// How far a column moves the log odds: its coefficient times what it adds to the earlier columns.
static double pull_of(const pb_fit *fit, int64_t column) {
  if (fit->gram.skipped[column]) return 0;
  const double spread =
      sqrt(fit->gram.pivots[column] / fit->weight) / fabs(pb_basis_scale(fit->basis, column));
  return fabs(pb_design_coefficient(fit->basis, fit->coefficients, column)) * spread;
}

// Names the columns with the most pull, down to a third of the largest.
static void name_culprits(const pb_fit *fit, const pb_matrix *matrix, char *text, size_t size) {
  double *pulls = fit->scratch;
  pulls[0] = 0;
  for (int64_t j = 1; j < matrix->column_count; j++) pulls[j] = pull_of(fit, j);
  double floor = 0;
  for (size_t count = 0, length = 0; count < MOST_CULPRITS && length < size; count++) {
    int64_t best = 0;
    for (int64_t j = 1; j < matrix->column_count; j++) best = pulls[j] > pulls[best] ? j : best;
    if (pulls[best] <= floor) return;
    floor = fmax(floor, pulls[best] / 3);
    pulls[best] = 0;
    length +=
        snprintf(text + length, size - length, "%s'%s'", count ? ", " : "", matrix->names[best]);
  }
}

static pb_status check_overlap(const pb_design *design, const pb_case *full, pb_error *error) {
  double rows = 0;
  double lonely = 0;
  for (int arm = 0; arm < PB_ARMS; arm++) {
    rows += full->totals[arm][PB_FIT_TERMS + PB_TERM_ONE];
    lonely += full->totals[arm][PB_FIT_NO_COUNTERPART];
  }
  if (lonely <= MOST_WITHOUT_COUNTERPART * rows) return PB_OK;
  char culprits[1024] = "the covariates";
  name_culprits(full->fits[PB_PROPENSITY_MODEL], &design->matrices[design->matrix_of[PB_SCORE]],
                culprits, sizeof culprits);
  return PB_FAIL(error, PB_NOT_ESTIMABLE,
                 "%.0f of %.0f rows (%.1f%%) have no counterpart in the other arm: '%s' is all but "
                 "decided by %s. Drop a column that only records the treatment; otherwise trim "
                 "the cohort to the patients who could have had either arm, which changes the "
                 "estimand to the effect among them",
                 lonely, rows, 100 * lonely / rows, design->treatment, culprits);
}

pb_status pb_check_fits(const pb_analysis *analysis, pb_error *error) {
  const pb_design *design = analysis->cohort.design;
  for (int64_t i = 0; i < analysis->study_count; i++) {
    const pb_case *full = analysis->studies[i].full;
    if (analysis->needs.propensity || analysis->needs.outcome)
      PB_TRY(check_overlap(design, full, error));
    for (int model = 0; model < PB_JOB_MODELS; model++) {
      if (!full->fits[model] || full->fits[model]->state == PB_FIT_CONVERGED) continue;
      return PB_FAIL(
          error, PB_NOT_ESTIMABLE,
          "the model for '%s' does not converge. Look for extreme values among the "
          "covariates, or use fewer terms",
          model == PB_PROPENSITY_MODEL ? design->treatment : design->outcomes[full->outcome].name);
    }
  }
  return PB_OK;
}
