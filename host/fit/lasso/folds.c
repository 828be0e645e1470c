#include "host/fit/lasso/folds.h"

#include "kernels/base/status.h"

// The lambdas are glmnet's for a tall design: 100 points, evenly over four powers of ten. Every
// third or fourth is tried until the loss has risen, and then those around the best.
enum { FOLDS = PB_PENALTY_FOLDS, SLOTS = PB_LANES / FOLDS, POINTS = 100 };
enum { FIRST_STRIDE = 4, STRIDE = 3 };
static const double CLEAR_RISE = 10;  // in the log-likelihood; a smaller one must last two strides
// This leaves an error of about 1e-4 in the held-out loss. Neighbouring lambdas' losses are nearer
// together in a small cohort, where passes are also cheap.
static const double TOLERANCE = 0.04;
static const double SEARCH_TOLERANCE = 0.16;  // while looking for the rise
static const double SMALL_COHORT = 30000;
// Under this many standard errors, no column's score says anything.
static const double LEAST_PULL = 1e-3;

typedef struct path {
  pb_fit *fit;
  double losses[POINTS];  // NaN until tried
  int best, farthest;
  bool is_refining;
  int points[SLOTS];   // under way
  double *best_folds;  // [FOLDS][columns]: the coefficients at `best`
} path;

static double lambda_at(const path *self, int point) {
  return self->fit->penalty->choice.largest * pow(1e-4, point / (POINTS - 1.0));
}

static bool has_risen(const path *self) {
  if (self->farthest < 0) return false;
  const double rise = (self->losses[self->farthest] - self->losses[self->best]) * self->fit->weight;
  return self->farthest == POINTS - 1 || self->farthest >= self->best + 2 * STRIDE ||
         rise > CLEAR_RISE * pow(pb_dispersion(self->fit), 2);
}

static bool is_untried(const path *self, int point) {
  return point >= 0 && point < POINTS && isnan(self->losses[point]);
}

// Returns how many.
static int choose_points(path *self) {
  int count = 0;
  if (!self->is_refining && !has_risen(self)) {
    const int stride = self->farthest < 0 ? FIRST_STRIDE : STRIDE;
    for (; count < SLOTS && self->farthest < POINTS - 1; count++)
      self->points[count] = self->farthest = (int)pb_min(self->farthest + stride, POINTS - 1);
    return count;
  }
  if (self->is_refining && !is_untried(self, self->best - 1) && !is_untried(self, self->best + 1))
    return 0;
  self->is_refining = true;
  for (int point = self->best - STRIDE + 1; point < self->best + STRIDE; point++) {
    if (point == self->best || is_untried(self, point)) self->points[count++] = point;
  }
  return count;
}

static int start_round(path *self, pb_lasso *lassos) {
  const int lanes = choose_points(self) * FOLDS;
  for (int lane = 0; lane < lanes; lane++) {
    pb_lasso_start(&lassos[lane], self->best_folds + lane % FOLDS * self->fit->basis->columns,
                   lambda_at(self, self->best), lambda_at(self, self->points[lane / FOLDS]));
  }
  return lanes;
}

// A tie goes to the larger lambda.
static void end_round(path *self, const pb_lasso *lassos, int lanes, const double *losses) {
  const int64_t columns = self->fit->basis->columns;
  for (int first = 0; first < lanes; first += FOLDS) {
    const int point = self->points[first / FOLDS];
    double loss = 0;
    for (int fold = 0; fold < FOLDS; fold++) loss += losses[first + fold];
    self->losses[point] = isnan(loss) ? INFINITY : loss * self->fit->scale / self->fit->weight;
  }
  for (int first = 0; first < lanes; first += FOLDS) {
    const int point = self->points[first / FOLDS];
    if (point != self->best && !(self->losses[point] < self->losses[self->best])) continue;
    self->best = point;
    memset(self->best_folds, 0, FOLDS * columns * sizeof(double));
    for (int fold = 0; fold < FOLDS; fold++)
      pb_lasso_point(&lassos[first + fold], NULL, self->best_folds + fold * columns);
  }
}

static void start_path(path *self, pb_fit *fit, pb_arena *arena) {
  const int64_t columns = fit->basis->columns;
  *self =
      (path){fit, .farthest = -FIRST_STRIDE, .best_folds = PB_NEW(arena, double, FOLDS *columns)};
  for (int point = 0; point < POINTS; point++) self->losses[point] = NAN;
  for (int fold = 0; self->best_folds && fold < FOLDS; fold++)
    memcpy(self->best_folds + fold * columns, fit->coefficients, columns * sizeof(double));
}

static void end_path(const path *self) {
  const int64_t columns = self->fit->basis->columns;
  pb_lambda_choice *choice = &self->fit->penalty->choice;
  choice->lambda = lambda_at(self, self->best);
  choice->held_out_loss = self->losses[self->best];
  choice->null_loss = self->losses[0];
  if (self->best == 0) return;
  memset(self->fit->coefficients, 0, columns * sizeof(double));
  for (int fold = 0; fold < FOLDS; fold++)
    pb_add_scaled(columns, 1.0 / FOLDS, self->best_folds + fold * columns, self->fit->coefficients);
}

// As the replicates' are, but from the null fits.
static pb_units choose_units(const pb_descent *null) {
  pb_units units = {.scale = 1};
  if (null->stage != PB_OUTCOME_STAGE || null->owner->job.recipe.family != PB_GAUSSIAN)
    return units;
  double spread = 0;
  for (int arm = 0; arm < null->pass.arms; arm++) {
    const pb_fit *fit = null->owner->fits[PB_OUTCOME_STAGE + arm];
    units.centre[arm] = fit->coefficients[0];
    spread = fmax(spread, pb_dispersion(fit));
  }
  if (spread > 0) units.scale = ldexp(1, -ilogb(spread));
  return units;
}

static bool has_signal(const pb_fit *fit) {
  return fit->penalty->choice.largest * sqrt(fit->weight) > LEAST_PULL * pb_dispersion(fit) &&
         pb_dispersion(fit) > 0;
}

static pb_status run_round(pb_descent *descent, path *paths, bool *ran, pb_error *error) {
  const double rows = descent->owner->fits[descent->stage]->weight;
  bool is_refining = false;
  *ran = false;
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    if (!descent->lassos[model]) continue;
    descent->lanes[model] = start_round(&paths[model], descent->lassos[model]);
    *ran |= descent->lanes[model] > 0;
    is_refining |= descent->lanes[model] > 0 && paths[model].is_refining;
  }
  descent->tolerance =
      (is_refining ? TOLERANCE : SEARCH_TOLERANCE) * fmax(0.1, fmin(1, rows / SMALL_COHORT));
  if (!*ran) return PB_OK;
  double losses[PB_JOB_MODELS][PB_LANES];
  descent->pass.resampling.holds_out = false;
  PB_TRY(pb_descend(descent, error));
  descent->pass.resampling.holds_out = true;
  PB_TRY(pb_sum_losses(descent, losses, error));
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    if (descent->lassos[model])
      end_round(&paths[model], descent->lassos[model], descent->lanes[model], losses[model]);
  }
  return PB_OK;
}

pb_status pb_cross_validate(const pb_descent *null, pb_error *error) {
  static const uint32_t no_quads[PB_TILE_QUADS];
  pb_descent descent = {null->cohort, null->pass, null->owner, null->stage,
                        .units = choose_units(null)};
  descent.pass.kind = PB_PASS_REFITS;
  descent.pass.resampling = (pb_resampling){
      PB_EXPONENTIAL, null->cohort->options->seed, null->cohort->design->rows, PB_LANES, no_quads,
      .folds = FOLDS};
  pb_arena arena = {0};
  path paths[PB_JOB_MODELS];
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    pb_fit *fit = null->owner->fits[model];
    if (!null->lassos[model]) continue;
    fit->penalty->choice.lambda = PB_NULL_LAMBDA;
    if (!has_signal(fit)) continue;
    descent.lassos[model] = pb_lassos_new(fit, (int64_t)SLOTS * FOLDS, &arena);
    start_path(&paths[model], fit, &arena);
  }
  pb_status status = arena.failed ? PB_OUT_OF_MEMORY(error) : PB_OK;
  for (bool ran = true; status == PB_OK && ran;) status = run_round(&descent, paths, &ran, error);
  for (int model = 0; status == PB_OK && model < PB_JOB_MODELS; model++) {
    if (descent.lassos[model]) end_path(&paths[model]);
  }
  pb_arena_free(&arena);
  return status;
}
