// Chooses the bases from the Hessians of a first pass over the full sample.
#include "host/fit/cases.h"
#include "kernels/base/status.h"

// The Gram matrix of all the rows that `matrix` is fitted on, as heavy as the heaviest fit's. False
// if there are none.
static bool sum_gram(const pb_pass *pass, int matrix, const pb_case *cases, int64_t count,
                     pb_factor *gram) {
  const int64_t columns = gram->size;
  memset(gram->lower, 0, columns * columns * sizeof(double));
  double heaviest = 0;
  for (int64_t i = 0; i < count * PB_JOB_MODELS; i++) {
    const pb_case *self = &cases[i / PB_JOB_MODELS];
    const int model = (int)(i % PB_JOB_MODELS);
    if (!self->owns[model] || pass->matrix_of[pb_use_of(pb_stage_of(model))] != matrix) continue;
    const pb_fit *fit = self->fits[model];
    const double scale = 1 / pb_first_curvature(fit);
    pb_read_fit(self, model);
    for (int64_t j = 0; j < columns; j++)
      pb_add_scaled(columns, scale, fit->hessian.lower + j * fit->hessian.size,
                    gram->lower + j * columns);
    heaviest = fmax(heaviest, scale * fit->hessian.lower[0]);
  }
  if (!(heaviest > 0)) return false;
  const double share = heaviest / gram->lower[0];
  for (int64_t i = 0; i < columns * columns; i++) gram->lower[i] *= share;
  return true;
}

static pb_status refine(pb_cohort *cohort, pb_bases *bases, pb_case *cases, int64_t count,
                        pb_arena *arena, pb_error *error) {
  const pb_pass pass = pb_cohort_pass(cohort, PB_PASS_FIT, bases->of);
  pb_factor grams[PB_USES] = {0};
  double *floors[PB_USES] = {0};
  for (int matrix = 0; matrix < pass.matrix_count; matrix++) {
    pb_factor_allocate(&grams[matrix], bases->of[matrix].columns, arena);
    floors[matrix] = PB_NEW(arena, double, bases->of[matrix].columns);
  }
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  for (int round = 0; round < PB_MOST_REFINEMENTS; round++) {
    bool ran = false;
    bool changed = false;
    PB_TRY(pb_run_cases(cohort, pass, cases, count, true, &ran, error));
    for (int matrix = 0; matrix < pass.matrix_count; matrix++) {
      if (!sum_gram(&pass, matrix, cases, count, &grams[matrix])) continue;
      PB_TRY(pb_refine_basis(&bases->of[matrix], &grams[matrix], floors[matrix], &changed, error));
    }
    for (int shift = 1; shift < pass.arms; shift++)
      bases->of[pass.matrix_of[PB_USE_OUTCOME + shift]] = bases->of[pass.matrix_of[PB_USE_OUTCOME]];
    if (!changed) return PB_OK;
  }
  return pb_refuse_collinear(error);
}

pb_status pb_choose_bases(pb_cohort *cohort, pb_bases *bases, pb_case *cases, int64_t count,
                          pb_error *error) {
  pb_arena arena = {0};
  const pb_status status = refine(cohort, bases, cases, count, &arena, error);
  pb_arena_free(&arena);
  pb_stack_basis(&bases->of[0], &bases->stacked);
  return status;
}
