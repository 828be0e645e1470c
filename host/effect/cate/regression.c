// Individuals' effects from the regressions, with errors from their bootstrap refits.
#include <cblas.h>

#include "host/effect/cate/cate.h"
#include "host/inference/few_events.h"
#include "host/inference/normal.h"
#include "kernels/base/clones.h"
#include "kernels/base/status.h"
#include "kernels/math/rows.h"

static const pb_fit *outcome_fit(const pb_case *of, int arm) {
  return of->fits[PB_OUTCOME_STAGE + arm];
}

void pb_cate_add_coefficients(const pb_fit *fit, const double *coefficients, double *out) {
  for (int64_t j = 0; j < fit->basis->columns; j++)
    out[j] += pb_design_coefficient(fit->basis, coefficients, j);
}

void pb_cate_note_refit(const pb_wave *wave, int64_t replicate, const pb_case *exact) {
  const pb_analysis *analysis = wave->analysis;
  if (!analysis->cate || pb_cate_refits(analysis->options) == 0) return;
  const pb_trial *trial = pb_wave_trial(wave, replicate, 0);
  for (int arm = 0; arm < 2; arm++) {
    const pb_fit *fit = outcome_fit(exact ? exact : analysis->studies->full, arm);
    double *out = analysis->cate->coefficients[arm] + (1 + replicate) * fit->basis->columns;
    memset(out, 0, fit->basis->columns * sizeof *out);
    pb_cate_add_coefficients(fit, fit->coefficients, out);
    if (!exact) pb_cate_add_coefficients(fit, trial->refits[PB_OUTCOME_STAGE + arm]->offset, out);
    if (trial->failure != PB_FAILURES) out[0] = NAN;
  }
}

// ---- Predicting ----

enum { ROWS_AT_ONCE = 64, FITS_AT_ONCE = 128 };

// Of a row's effect in the replicates, less that in the full sample.
typedef struct spread {
  double count, sum, squares;
} spread;

PB_CLONED static void add_effects(pb_family family, const double *control, const double *treated,
                                  int64_t count, double centre, spread *out) {
  double gaps[FITS_AT_ONCE];
  if (family == PB_BINOMIAL) {
#pragma omp simd
    for (int64_t b = 0; b < count; b++)
      gaps[b] = pb_mean_f64(PB_BINOMIAL, treated[b]) - pb_mean_f64(PB_BINOMIAL, control[b]);
  } else {
    for (int64_t b = 0; b < count; b++) gaps[b] = treated[b] - control[b];
  }
  double used = 0, sum = 0, squares = 0;
#pragma omp simd reduction(+ : used, sum, squares)
  for (int64_t b = 0; b < count; b++) {
    const bool failed = isnan(control[b] + treated[b]);
    const double gap = failed ? 0 : gaps[b] - centre;
    used += failed ? 0 : 1;
    sum += gap;
    squares += gap * gap;
  }
  *out = (spread){out->count + used, out->sum + sum, out->squares + squares};
}

// A risk at the limit of 0 or 1, as for a rare flag with no events, is there in every replicate.
static bool is_separated(const pb_analysis *analysis, const pb_cate_batch *batch, int64_t i) {
  const double least = fmin(batch->means[PB_CONTROL][i], batch->means[PB_TREATED][i]);
  const double most = fmax(batch->means[PB_CONTROL][i], batch->means[PB_TREATED][i]);
  return analysis->studies->job.recipe.family == PB_BINOMIAL &&
         fmin(least, 1 - most) < PB_NEGLIGIBLE;
}

static void find_errors(const pb_analysis *analysis, const pb_cate_batch *batch, int64_t first) {
  const int64_t columns = outcome_fit(analysis->studies->full, 0)->basis->columns;
  const int64_t replicates = analysis->options->replicates;
  const int64_t rows = pb_min(ROWS_AT_ONCE, batch->count - first);
  spread spreads[ROWS_AT_ONCE] = {{0}};
  for (int64_t done = 0; done < replicates; done += FITS_AT_ONCE) {
    const int64_t count = pb_min(FITS_AT_ONCE, replicates - done);
    double predictors[2][ROWS_AT_ONCE][FITS_AT_ONCE];
    for (int arm = 0; arm < 2; arm++) {
      cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)rows, (int)count, (int)columns, 1,
                  batch->outcome_designs[arm] + first * columns, (int)columns,
                  analysis->cate->coefficients[arm] + (1 + done) * columns, (int)columns, 0,
                  predictors[arm][0], FITS_AT_ONCE);
    }
    for (int64_t i = 0; i < rows; i++) {
      add_effects(analysis->studies->job.recipe.family, predictors[0][i], predictors[1][i], count,
                  batch->means[1][first + i] - batch->means[0][first + i], &spreads[i]);
    }
  }
  for (int64_t i = 0; i < rows; i++) {
    const spread own = spreads[i];
    if (100 * own.count < 99 * (double)replicates) continue;  // as for the average effect
    if (is_separated(analysis, batch, first + i)) continue;
    batch->errors[first + i] =
        sqrt(fmax(0, own.squares - own.sum * own.sum / own.count) / (own.count - 1));
  }
}

// With few events the replicates vary too little, and one cluster gives them nothing to vary.
static bool trusts_replicates(const pb_analysis *analysis) {
  const pb_study *study = analysis->studies;
  pb_evidence evidence = {.family = study->job.recipe.family, .side_count = 2};
  for (int arm = 0; arm < 2; arm++) {
    const pb_arm_report *report = &study->tally.arms[arm].report;
    evidence.sides[arm] = (pb_side){(double)report->rows, .events = (double)report->events};
  }
  return pb_cate_refits(analysis->options) > 0 && study->tally.clusters != 1 &&
         !pb_has_few_events(&evidence);
}

pb_status pb_cate_predict_regressions(const pb_analysis *analysis, const pb_cate_batch *batch,
                                      pb_arena *scratch, pb_error *error) {
  const pb_study *study = analysis->studies;
  const pb_fit *score =
      study->full->fits[study->job.recipe.trim > 0 ? PB_TRIM_STAGE : PB_SCORE_STAGE];
  const int64_t columns = outcome_fit(study->full, 0)->basis->columns;
  double *coefficients = PB_NEW(scratch, double, score->basis->columns);
  if (!coefficients) return PB_OUT_OF_MEMORY(error);
  pb_cate_add_coefficients(score, score->coefficients, coefficients);
  for (int64_t i = 0; i < batch->count; i++) {
    const double predictor = pb_dot(score->basis->columns, coefficients,
                                    batch->score_design + i * score->basis->columns);
    batch->scores[i] = score->link == PB_PROBIT ? pb_normal_probability(predictor)
                                                : pb_mean_f64(PB_BINOMIAL, predictor);
    for (int arm = 0; arm < 2; arm++) {
      batch->means[arm][i] =
          pb_mean_f64(study->job.recipe.family, pb_dot(columns, analysis->cate->coefficients[arm],
                                                       batch->outcome_designs[arm] + i * columns));
    }
  }
  if (!trusts_replicates(analysis)) return PB_OK;
#pragma omp parallel for schedule(dynamic) num_threads(analysis->cohort.budget.threads)
  for (int64_t first = 0; first < batch->count; first += ROWS_AT_ONCE)
    find_errors(analysis, batch, first);
  return PB_OK;
}
