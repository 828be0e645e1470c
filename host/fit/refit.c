#include "host/fit/refit.h"

#include "host/fit/rare_step.h"

// A pair is trusted while its curvature is within this factor of the full sample's.
static const double TRUSTED = 100;
// A step may be this many times as long as the one before it.
static const double MOST_GROWTH = 2;
// A pair says nothing of the curvature if models upstream moved the score by this share of it.
static const double DISTURBING = 0.3;
// Predictors that move by d carry rows with about this times d of an estimate's variance across a
// threshold. So a drift of STILL_DRIFT leaves an error of 0.01 standard errors.
static const double CROSSING_SHARE = 0.35;
static const double STILL_DRIFT = 3e-4;
static const double STILL_SIZE = 0.003;

void pb_refit_scratch_allocate(pb_refit_scratch *scratch, int64_t columns, int64_t rare_predictors,
                               pb_arena *arena) {
  pb_factor_allocate(&scratch->factor, rare_predictors ? columns : 0, arena);
  scratch->curvature = PB_NEW(arena, double, rare_predictors ? columns *columns : 0);
  scratch->score = PB_NEW(arena, double, columns);
  for (int k = 0; k < 2; k++) scratch->vectors[k] = PB_NEW(arena, double, columns);
  scratch->present = PB_NEW(arena, int32_t, rare_predictors);
  scratch->weights = PB_NEW(arena, double, rare_predictors);
  scratch->predictors = PB_NEW(arena, double, rare_predictors);
  scratch->changes = PB_NEW(arena, double, rare_predictors);
}

// The bound on an estimate's change is reached only by a step that lies along its gradient. One
// that is spread over k directions has 1 / sqrt(k) of its length there, and this allows for four
// times as much.
static double alignment(const pb_refit *refit) {
  return fmin(1, 4 / sqrt(pb_fit_rank(refit->fit)));
}

bool pb_refit_is_still(const pb_refit *refit) {
  return pb_refit_drift(refit, refit->size) <= STILL_DRIFT &&
         alignment(refit) * refit->size <= STILL_SIZE * pb_leniency(refit->fit->weight);
}

// About how long a step the models upstream have caused since the pass before.
static double disturbance(const pb_refit *refit) {
  double sum = 0;
  for (int stage = 0; stage < PB_OUTCOME_STAGE; stage++) {
    const pb_refit *earlier = refit->upstream[stage];
    if (!earlier) continue;
    const double crossed = CROSSING_SHARE * pb_refit_drift(earlier, earlier->earlier_move);
    sum += stage == PB_TRIM_STAGE ? sqrt(crossed * (double)refit->fit->hessian.rank)
                                  : earlier->earlier_move;
  }
  return sum > 0 ? sum * pb_dispersion(refit->fit) : 0;
}

static void remember(pb_refit *refit, const double *score) {
  const int64_t columns = refit->fit->basis->columns;
  if (refit->passes > 0 && disturbance(refit) <= DISTURBING * refit->last_move) {
    const double *move = pb_refit_move(refit, refit->pair_count);
    double *fall = pb_refit_fall(refit, refit->pair_count);
    pb_add_scaled(columns, -1, score, fall);
    const double seen = pb_dot(columns, move, fall);
    const double norm =
        pb_factor_norm(refit->rare->count ? &refit->rare->rest : &refit->fit->hessian, move);
    refit->pair_count += seen * TRUSTED > norm * norm && seen < TRUSTED * norm * norm;
  }
  memcpy(pb_refit_fall(refit, refit->pair_count), score, columns * sizeof *score);
}

// BFGS by the two-loop recursion, from the full-sample Hessian.
static void quasi_newton_step(const pb_refit *refit, const double *score) {
  const int64_t columns = refit->fit->basis->columns;
  double *step = memcpy(refit->step, score, columns * sizeof *score);
  double curvatures[PB_MOST_REFIT_PASSES];
  double amounts[PB_MOST_REFIT_PASSES];
  for (int pair = refit->pair_count - 1; pair >= 0; pair--) {
    curvatures[pair] = pb_dot(columns, pb_refit_move(refit, pair), pb_refit_fall(refit, pair));
    amounts[pair] = pb_dot(columns, pb_refit_move(refit, pair), step) / curvatures[pair];
    pb_add_scaled(columns, -amounts[pair], pb_refit_fall(refit, pair), step);
  }
  pb_solve(&refit->fit->hessian, step);
  for (int pair = 0; pair < refit->pair_count; pair++) {
    const double back = pb_dot(columns, pb_refit_fall(refit, pair), step) / curvatures[pair];
    pb_add_scaled(columns, amounts[pair] - back, pb_refit_move(refit, pair), step);
  }
}

// The linear correction uses the full sample's derivatives, so it is wrong by the step's size
// times the replicate's misfit. That is `least_misfit`, or the shrinkage from the first step to the
// second if that is worse. Along the rare rows it is wholly wrong.
static void weigh_doubt(pb_refit *refit, double rare_size) {
  if (refit->passes == 0) refit->first_size = refit->size;
  if (refit->passes == 1)
    refit->misfit = fmin(1, fmax(refit->least_misfit, refit->size / refit->first_size));
  refit->doubt = alignment(refit) * (refit->misfit * refit->size + rare_size);
}

static void advance(pb_refit *refit, double share, int mantissa_bits) {
  const double splitter = ldexp(1, 52 - mantissa_bits) + 1;
  double *move = pb_refit_move(refit, refit->pair_count);
  for (int64_t j = 0; j < refit->fit->basis->columns; j++) {
    // Veltkamp's split: the high part keeps the leading bits.
    const double exact = refit->offset[j] + share * refit->step[j];
    const double spread = exact * splitter;
    const double rounded = spread - (spread - exact);
    move[j] = rounded - refit->offset[j];
    refit->offset[j] = rounded;
  }
}

void pb_refit_resume(pb_refit *refit) {
  if (refit->lasso) {
    pb_lasso_refit_reset(refit);
    return;
  }
  advance(refit, 0, PB_TF32_BITS);
  memset(pb_refit_move(refit, 0), 0, refit->fit->basis->columns * sizeof(double));
  refit->doubt = INFINITY;
  refit->last_move = fmax(refit->last_move, refit->first_size);
}

// A model that has converged waits for the others. All that is left of its step is what the
// last move lost to rounding.
static void rest(pb_refit *refit) {
  const int64_t columns = refit->fit->basis->columns;
  double *move = pb_refit_move(refit, refit->pair_count);
  pb_add_scaled(columns, -1, move, refit->step);
  memset(move, 0, columns * sizeof *move);
  refit->earlier_move = refit->last_move;
  refit->last_move = 0;
  refit->passes++;
}

void pb_refit_step(pb_refit *refit, int mantissa_bits, pb_refit_scratch *scratch) {
  double *score = scratch->score;
  const pb_fit *fit = refit->fit;
  const int64_t columns = fit->basis->columns;
  if (refit->passes > 1 && refit->doubt <= refit->negligible_doubt && disturbance(refit) == 0 &&
      (!refit->must_be_still || pb_refit_is_still(refit))) {
    rest(refit);
    return;
  }
  double size = 0;
  double rare_size = 0;
  if (refit->rare->count > 0) {
    pb_take_rare_score(refit, score, scratch);
    remember(refit, score);
    rare_size = pb_rare_step(refit, score, scratch);
  } else {
    remember(refit, score);
    quasi_newton_step(refit, score);
    size = sqrt(fabs(pb_dot(columns, score, refit->step)));
  }
  pb_set_aside(fit->basis, &fit->gram, refit->step, scratch->vectors[0]);
  const double length = pb_factor_norm(&fit->hessian, refit->step);
  refit->size = size > length ? size : length;  // not fmax, which would hide a NaN
  weigh_doubt(refit, rare_size);

  const double longest = MOST_GROWTH * (refit->last_move + disturbance(refit));
  const bool is_wild = refit->passes++ > 0 && refit->rare->count == 0 && length > longest;
  const double share = is_wild ? longest / length : 1;
  refit->earlier_move = refit->last_move;
  refit->last_move = share * length;
  advance(refit, share, mantissa_bits);
}
