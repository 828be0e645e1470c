// A penalised model's step in a replicate. Every pass takes all the columns, so one that is
// accepted is optimal in each of them.
#include "host/fit/refit.h"

static bool has_moving_upstream(const pb_refit *refit) {
  for (int stage = 0; stage < PB_OUTCOME_STAGE; stage++) {
    if (refit->upstream[stage] && refit->upstream[stage]->phase != PB_SETTLED) return true;
  }
  return false;
}

void pb_lasso_refit_reset(pb_refit *refit) {
  refit->phase = has_moving_upstream(refit) ? PB_WAITING : PB_STEPPING;
  refit->doubt = refit->size = PB_FAR;
  refit->lasso->wants_moments = refit->lasso->wants_curvatures = true;
}

static void start(pb_refit *refit, double *coefficients) {
  const pb_fit *fit = refit->fit;
  for (int64_t j = 0; j < fit->basis->columns; j++)
    coefficients[j] = fit->coefficients[j] + refit->offset[j];
  pb_lasso_start(refit->lasso, coefficients, 0, fit->penalty->choice.lambda);
}

void pb_lasso_refit_step(pb_refit *refit, const pb_case *owner, int model, const pb_pass *pass,
                         const pb_job *job, int64_t lane, pb_lasso_scratch *scratch) {
  pb_lasso *lasso = refit->lasso;
  refit->passes++;
  refit->last_move = 0;
  if (refit->phase == PB_WAITING) {
    pb_lasso_refit_reset(refit);
    return;
  }
  if (refit->phase == PB_SETTLED) return;
  if (lasso->count == 0) start(refit, scratch->vectors);
  pb_read_lasso_sums(lasso, owner, model, pass, job, lane, &scratch->sums);
  pb_lasso_take(lasso, scratch);
  refit->size = lasso->size;
  refit->doubt = lasso->doubt;
  if (refit->doubt <= refit->negligible_doubt &&
      (!refit->must_be_still || pb_refit_is_still(refit))) {
    refit->phase = PB_SETTLED;
    return;
  }
  refit->last_move = pb_lasso_advance(lasso, scratch);
  pb_lasso_point(lasso, refit->fit->coefficients, refit->offset);
}
