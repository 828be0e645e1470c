// The regressions' predictions for rows that they have not seen, which rank the quintiles.
#include "host/cohort/draws.h"
#include "host/cohort/pack.h"
#include "host/effect/cate/cate.h"
#include "host/fit/lasso/penalised.h"
#include "kernels/base/status.h"
#include "kernels/math/rows.h"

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
  const int64_t columns = pb_matrix_for(design, PB_USE_OUTCOME)->column_count;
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

static pb_status fit_case(pb_analysis *analysis, pb_pass pass, pb_case *fitted, pb_error *error) {
  if (pb_is_penalised(analysis->options)) {
    pb_follow_penalties(fitted, analysis->studies->full);
    return pb_refit_penalised(&analysis->cohort, pass, fitted, 1, error);
  }
  bool ran = false;
  PB_TRY(pb_run_cases(&analysis->cohort, pass, fitted, 1, false, &ran, error));
  return pb_finish_cases(&analysis->cohort, pass, fitted, 1, error);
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
  pass.resampling =
      (pb_resampling){PB_MULTINOMIAL,     .table_rows = analysis->design->rows, .lanes = PB_LANES,
                      .quads = quads,     .replicate_count = PB_QUAD,           .drawn = drawn,
                      .unit_count = units};
  pb_job job = analysis->studies->job;
  job.lane = 0;
  job.recipe.trim = 0;
  const pb_models models = {.at[PB_OUTCOME_STAGE] = true, analysis->studies->fitted.is_pooled};
  pb_case fitted;
  pb_case_start(&fitted, &pass, &analysis->bases, &job, models, NULL, arena);
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  PB_TRY(fit_case(analysis, pass, &fitted, error));
  for (int arm = 0; arm < 2; arm++) {
    const pb_fit *fit = fitted.fits[PB_OUTCOME_STAGE + arm];
    self->coefficients[arm] = PB_NEW(arena, double, fit->basis->columns);
    if (arena->failed) return PB_OUT_OF_MEMORY(error);
    pb_cate_add_coefficients(fit, fit->coefficients, self->coefficients[arm]);
  }
  return PB_OK;
}

static pb_status predict_fold(folding *self, pb_arena *arena, pb_error *error) {
  pb_analysis *analysis = self->analysis;
  pb_cate_run *cate = analysis->cate;
  const pb_patients *patients = &cate->fit.patients;
  PB_TRY(fit_without_fold(self, arena, error));
  self->values = PB_NEW(arena, double, patients->inputs[PB_OUTCOME_INPUTS].columns + 1);
  for (int arm = 0; arm < 2; arm++)
    self->means[arm] = PB_NEW(arena, double, analysis->design->rows);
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
    const pb_fit *fit = analysis->studies->full->fits[PB_OUTCOME_STAGE + arm];
    pb_cate_add_coefficients(fit, fit->coefficients, cate->coefficients[arm]);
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
