#include "host/fit/refit.h"

#include "host/fit/rare_step.h"

// A pair is trusted while its curvature is within this factor of the full sample's.
static const double TRUSTED = 100;
// A step may be this many times as long as the one before it.
static const double MOST_GROWTH = 2;

void pb_refit_scratch_allocate(pb_refit_scratch *scratch, int64_t columns, int64_t rare_rows,
                               pb_arena *arena) {
  pb_factor_allocate(&scratch->factor, rare_rows ? columns : 0, arena);
  scratch->curvature = PB_NEW(arena, double, rare_rows ? columns *columns : 0);
  scratch->score = PB_NEW(arena, double, columns);
  for (int k = 0; k < 2; k++) scratch->vectors[k] = PB_NEW(arena, double, columns);
  scratch->predictors = PB_NEW(arena, double, rare_rows);
  scratch->changes = PB_NEW(arena, double, rare_rows);
}

static void remember(pb_refit *refit, const double *score) {
  const int64_t columns = refit->fit->basis->columns;
  if (refit->passes > 0) {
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
// times the replicate's misfit. That is about sqrt(parameters / information), or the shrinkage
// from the first step to the second if that is worse. Along the rare rows it is wholly wrong.
static void weigh_doubt(pb_refit *refit, double size, double rare_size) {
  const pb_factor *hessian = &refit->fit->hessian;
  if (refit->passes == 0) {
    refit->first_size = size;
  } else if (refit->passes == 1) {
    const double expected =
        hessian->skipped[0] ? 1 : sqrt((double)hessian->rank / hessian->pivots[0]);
    refit->misfit = fmin(1, fmax(expected, size / refit->first_size));
  }
  // The bound is reached only by a step that lies along the gradient. One that is spread over k
  // directions has 1 / sqrt(k) of its length there, and this allows for four times as much.
  const double alignment = fmin(1, 4 / sqrt((double)hessian->rank));
  refit->doubt = alignment * (refit->misfit * size + rare_size);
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

// A model that has converged waits for the others. All that is left of its step is what the
// last move lost to rounding.
static void rest(pb_refit *refit) {
  const int64_t columns = refit->fit->basis->columns;
  double *move = pb_refit_move(refit, refit->pair_count);
  pb_add_scaled(columns, -1, move, refit->step);
  memset(move, 0, columns * sizeof *move);
  refit->passes++;
}

void pb_refit_step(pb_refit *refit, int mantissa_bits, pb_refit_scratch *scratch) {
  double *score = scratch->score;
  const pb_fit *fit = refit->fit;
  const int64_t columns = fit->basis->columns;
  if (refit->passes > 1 && refit->doubt <= refit->negligible_doubt) {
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
  size = size > length ? size : length;  // not fmax, which would hide a NaN
  weigh_doubt(refit, size, rare_size);

  const bool is_wild =
      refit->passes++ > 0 && refit->rare->count == 0 && length > MOST_GROWTH * refit->last_size;
  const double share = is_wild ? MOST_GROWTH * refit->last_size / length : 1;
  refit->last_size = share * length;
  advance(refit, share, mantissa_bits);
}
