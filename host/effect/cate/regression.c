// Individuals' effects from the regressions, with errors from their bootstrap refits.
#include <cblas.h>

#include "host/cohort/draws.h"
#include "host/effect/cate/cate.h"
#include "host/inference/few_events.h"
#include "host/inference/normal.h"
#include "kernels/base/clones.h"
#include "kernels/base/status.h"
#include "kernels/math/rows.h"

static const pb_fit *outcome_fit(const pb_case *of, int arm) {
  return of->fits[PB_OUTCOME_STAGE + arm];
}

// out[columns] += the design's own coefficients, given those of the fit's basis.
static void add_coefficients(const pb_fit *fit, const double *coefficients, double *out) {
  for (int64_t j = 0; j < fit->basis->columns; j++)
    out[j] += pb_design_coefficient(fit->basis, coefficients, j);
}

void pb_cate_note_refit(const pb_wave *wave, int64_t replicate, const pb_case *exact) {
  const pb_analysis *analysis = wave->analysis;
  const pb_trial *trial = pb_wave_trial(wave, replicate, 0);
  for (int arm = 0; analysis->cate && arm < 2; arm++) {
    const pb_fit *fit = outcome_fit(exact ? exact : analysis->studies->full, arm);
    double *out = analysis->cate->coefficients[arm] + (1 + replicate) * fit->basis->columns;
    memset(out, 0, fit->basis->columns * sizeof *out);
    add_coefficients(fit, fit->coefficients, out);
    if (!exact) add_coefficients(fit, trial->refits[PB_OUTCOME_STAGE + arm]->offset, out);
    if (trial->failure != PB_FAILURES) out[0] = NAN;
  }
}

// ---- Held-out predictions ----

typedef struct folding {
  pb_analysis *analysis;
  int fold;
  double *coefficients[2];  // [columns], of the fit without the fold
  double *values;           // [columns], of one row
  double *means[2];         // [the table's rows]
} folding;

static void predict_blocks(void *context, const pb_block *const *blocks, int64_t count) {
  const folding *self = context;
  const pb_design *design = self->analysis->design;
  const int64_t columns = design->matrices[design->matrix_of[PB_USE_OUTCOME]].column_count;
  for (int64_t k = 0; k < count; k++) {
    for (int64_t row = 0; row < blocks[k]->rows; row++) {
      const int own = row >= pb_cell_start(blocks[k], PB_TREATED);
      for (int shift = 0; shift < 2; shift++) {
        const int matrix = design->matrix_of[PB_USE_OUTCOME + shift];
        if (shift == 0 || matrix != design->matrix_of[PB_USE_OUTCOME])
          pb_unpack_row(blocks[k], matrix, columns, row, self->values);
        self->means[own ^ shift][pb_table_row(blocks[k], row)] =
            pb_mean_f64(design->outcomes->family,
                        pb_dot(columns, self->values, self->coefficients[own ^ shift]));
      }
    }
  }
}

// A fit without one fold is a replicate, in which each unit weighs what it has outside the fold.
static pb_status fit_without_fold(folding *self, pb_arena *arena, pb_error *error) {
  pb_analysis *analysis = self->analysis;
  const pb_patients *patients = &analysis->cate->fit.patients;
  const bool has_clusters = analysis->design->has_field[PB_FIELD_CLUSTER];
  const int64_t units = pb_unit_count(analysis->design);
  float *drawn = PB_NEW(arena, float, units *PB_QUAD);
  for (int64_t i = 0; drawn && i < patients->count; i++) {
    float *weight = drawn + PB_QUAD * (has_clusters ? patients->units[i] : patients->rows[i]);
    if (patients->folds[i] != self->fold) *weight = has_clusters ? 1 : *weight + 1;
  }
  const uint32_t quads[PB_TILE_QUADS] = {0};
  pb_pass pass = pb_analysis_pass(analysis, PB_PASS_FIT);
  pass.resampling = (pb_resampling){PB_MULTINOMIAL,
                                    .table_rows = analysis->design->rows,
                                    .lanes = PB_LANES,
                                    .quads = quads,
                                    .replicate_count = PB_QUAD,
                                    .drawn = drawn,
                                    .unit_count = units};
  pb_job job = analysis->studies->job;
  job.lane = 0;
  job.recipe.trim = 0;
  const pb_models models = {.at[PB_OUTCOME_STAGE] = true, analysis->studies->fitted.is_pooled};
  pb_case fitted;
  pb_case_start(&fitted, &pass, &analysis->bases, &job, models, NULL, arena);
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  bool ran = false;
  PB_TRY(pb_run_cases(&analysis->cohort, pass, &fitted, 1, false, &ran, error));
  PB_TRY(pb_finish_cases(&analysis->cohort, pass, &fitted, 1, error));
  for (int arm = 0; arm < 2; arm++) {
    const pb_fit *fit = outcome_fit(&fitted, arm);
    self->coefficients[arm] = PB_NEW(arena, double, fit->basis->columns);
    if (arena->failed) return PB_OUT_OF_MEMORY(error);
    add_coefficients(fit, fit->coefficients, self->coefficients[arm]);
  }
  return PB_OK;
}

static pb_status predict_fold(folding *self, pb_arena *arena, pb_error *error) {
  pb_analysis *analysis = self->analysis;
  pb_cate_run *cate = analysis->cate;
  const pb_patients *patients = &cate->fit.patients;
  PB_TRY(fit_without_fold(self, arena, error));
  self->values = PB_NEW(arena, double, patients->inputs[PB_OUTCOME_INPUTS].columns + 1);
  for (int arm = 0; arm < 2; arm++) self->means[arm] = PB_NEW(arena, double, analysis->design->rows);
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  PB_TRY(pb_cohort_sweep(&analysis->cohort,
                         &(pb_sweep_plan){.visit = predict_blocks, .context = self}, error));
  for (int64_t i = 0; i < patients->count; i++) {
    if (patients->folds[i] != self->fold) continue;
    double *const *means = cate->fit.held_out.means;
    for (int arm = 0; arm < 2; arm++) means[arm][i] = self->means[arm][patients->rows[i]];
    cate->held_out_effects[i] = means[PB_TREATED][i] - means[PB_CONTROL][i];
  }
  return PB_OK;
}

pb_status pb_cate_fit_regressions(pb_analysis *analysis, pb_error *error) {
  pb_cate_run *cate = analysis->cate;
  pb_patients *patients = &cate->fit.patients;
  PB_TRY(pb_gather_patients(&analysis->cohort, &analysis->studies->job, pb_learning_bytes(analysis),
                            &analysis->arena, patients, error));
  cate->held_out_effects = PB_NEW(&analysis->arena, double, patients->count);
  for (int arm = 0; arm < 2; arm++) {
    const pb_fit *fit = outcome_fit(analysis->studies->full, arm);
    add_coefficients(fit, fit->coefficients, cate->coefficients[arm]);
    cate->fit.held_out.means[arm] = PB_NEW(&analysis->arena, double, patients->count);
  }
  if (analysis->arena.failed) return PB_OUT_OF_MEMORY(error);
  for (int fold = 0; fold < analysis->options->folds; fold++) {
    pb_arena arena = {0};
    const pb_status status = predict_fold(&(folding){analysis, .fold = fold}, &arena, error);
    pb_arena_free(&arena);
    PB_TRY(status);
  }
  return PB_OK;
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
  return analysis->options->replicates > 0 && study->tally.clusters != 1 &&
         !pb_has_few_events(&evidence);
}

pb_status pb_cate_predict_regressions(const pb_analysis *analysis, const pb_cate_batch *batch,
                                      pb_arena *scratch, pb_error *error) {
  const pb_study *study = analysis->studies;
  const pb_fit *score = study->full->fits[study->job.recipe.trim > 0 ? PB_TRIM_STAGE : PB_SCORE_STAGE];
  const int64_t columns = outcome_fit(study->full, 0)->basis->columns;
  double *coefficients = PB_NEW(scratch, double, score->basis->columns);
  if (!coefficients) return PB_OUT_OF_MEMORY(error);
  add_coefficients(score, score->coefficients, coefficients);
  for (int64_t i = 0; i < batch->count; i++) {
    const double predictor = pb_dot(score->basis->columns, coefficients,
                                    batch->score_design + i * score->basis->columns);
    batch->scores[i] = score->link == PB_PROBIT ? pb_normal_probability(predictor)
                                                : pb_mean_f64(PB_BINOMIAL, predictor);
    for (int arm = 0; arm < 2; arm++) {
      batch->means[arm][i] = pb_mean_f64(study->job.recipe.family,
                                         pb_dot(columns, analysis->cate->coefficients[arm],
                                                batch->outcome_designs[arm] + i * columns));
    }
  }
  if (!trusts_replicates(analysis)) return PB_OK;
#pragma omp parallel for schedule(dynamic) num_threads(analysis->cohort.budget.threads)
  for (int64_t first = 0; first < batch->count; first += ROWS_AT_ONCE)
    find_errors(analysis, batch, first);
  return PB_OK;
}
