#include "host/fit/newton.h"

enum { MOST_PASSES = 100, MOST_PILOT_PASSES = 10 };

// Pivots under these shares are rounding error: of the column's square, and of its curvature.
static const double GRAM_NOISE = 1e-11;
static const double HESSIAN_NOISE = 1e-12;
// Along a direction whose mean curvature is under this, the rows are at their limits.
static const double SEPARATED = 1e-10;
// Converged: the step changes the predictors by this little, as a root mean square. That last step
// is still taken, which squares the error.
static const double SMALL_STEP = 3e-7;
static const double SMALL_DECREMENT = 1e-13;
// Each Newton step takes separated rows one unit of log odds towards infinity.
static const double LEAP = 16;
// A pilot needs this much information about each coefficient, and ends with a step this small.
static const double PILOT_INFORMATION = 30;
static const double SMALL_PILOT_STEP = 0.05;

pb_fit *pb_fit_new(pb_family family, pb_link link, int parts, const pb_basis *basis,
                   pb_arena *arena) {
  pb_fit *fit = PB_NEW(arena, pb_fit, 1);
  if (!fit) return NULL;
  fit->family = family;
  fit->link = link;
  fit->parts = parts;
  fit->basis = basis;
  fit->coefficients = PB_NEW(arena, double, basis->columns);
  fit->step = PB_NEW(arena, double, basis->columns);
  fit->score = PB_NEW(arena, double, basis->columns);
  fit->scratch = PB_NEW(arena, double, basis->columns);
  if (basis->is_wide) return fit;
  pb_factor_allocate(&fit->gram, basis->columns, arena);
  pb_factor_allocate(&fit->hessian, basis->columns, arena);
  return fit;
}

double pb_first_curvature(const pb_fit *fit) {
  if (fit->family != PB_BINOMIAL) return 1;
  const double chance = 1.0 / (fit->parts + 1);
  return fit->link == PB_PROBIT ? M_2_PI : chance * (1 - chance);
}

// The first Hessian is a multiple of the Gram matrix, or has the same columns aliased.
static void factorise_gram(pb_fit *fit) {
  const pb_basis *basis = fit->basis;
  const int64_t columns = basis->columns;
  const double curvature = pb_first_curvature(fit);
  for (int64_t i = 0; i < columns * columns; i++) {
    fit->gram.lower[i] = fit->hessian.lower[i] / curvature;
  }
  fit->weight = fit->gram.lower[0];
  for (int64_t j = 0; j < columns; j++) {
    fit->gram.limits[j] =
        pb_basis_uses(basis, j) ? GRAM_NOISE / basis->inverse_squares[j] : INFINITY;
  }
  pb_factorise(&fit->gram);
}

static void factorise_hessian(pb_fit *fit) {
  pb_factor *hessian = &fit->hessian;
  for (int64_t j = 0; j < hessian->size; j++) {
    const double limit = fmax(HESSIAN_NOISE * hessian->lower[j * hessian->size + j],
                              SEPARATED * fit->gram.pivots[j]);
    hessian->limits[j] = fit->gram.skipped[j] ? INFINITY : limit;
  }
  pb_factorise(hessian);
}

// A step has gone too far if it leaves rows at the wrong limit: flat, but with a score.
static bool strands_rows(const pb_fit *fit, const double *score) {
  const int64_t columns = fit->basis->columns;
  if (fit->hessian.rank == fit->gram.rank) return false;
  memcpy(fit->scratch, score, columns * sizeof *score);
  pb_project_on_range(&fit->hessian, fit->scratch);
  for (int64_t j = 0; j < columns; j++) {
    const double left = score[j] - fit->scratch[j];
    if (!fit->gram.skipped[j] && left * left > 1e-8 * fit->gram.pivots[j]) return true;
  }
  return false;
}

static void move(pb_fit *fit, double length) {
  pb_add_scaled(fit->basis->columns, length - fit->length, fit->step, fit->coefficients);
  fit->length = length;
}

// Under separation the squared decrement falls by 1 / e at each step, where it would be squared.
static bool is_separating(pb_fit *fit, double decrement) {
  const bool slow = decrement > 0.25 * fit->decrement && decrement < 0.5 * fit->decrement;
  fit->slow_steps = slow && fit->length == 1 ? fit->slow_steps + 1 : 0;
  return fit->slow_steps >= 2 && decrement < 0.5;
}

static void take_step(pb_fit *fit, const double *score) {
  const int64_t columns = fit->basis->columns;
  memcpy(fit->step, score, columns * sizeof *score);
  pb_solve(&fit->hessian, fit->step);
  const double decrement = pb_dot(columns, fit->step, score);
  pb_set_aside(fit->basis, &fit->gram, fit->step, fit->scratch);

  // A linear model's first step is exact, and its second takes out the rounding.
  const bool converged = fit->family == PB_GAUSSIAN ? fit->passes > 1
                                                    : decrement <= SMALL_DECREMENT ||
                                                          pb_factor_norm(&fit->gram, fit->step) <=
                                                              SMALL_STEP * sqrt(fit->weight);
  const bool leaps = is_separating(fit, decrement) && !converged;
  fit->decrement = decrement;
  fit->length = 0;
  move(fit, leaps ? LEAP : 1);
  if (converged) fit->state = PB_FIT_CONVERGED;
}

// From a mean of 1, Newton's step would overshoot large counts and creep towards small ones. The
// mean count is a safe start.
static bool start_at_mean_count(pb_fit *fit) {
  const double mean = 1 + fit->score[0] / fit->weight;
  if (fit->family != PB_COUNTS || !(mean > 1e-12)) return false;
  fit->step[0] = log(mean);
  move(fit, 1);
  return true;
}

static bool start_at_bookmark(pb_fit *fit) {
  const int64_t columns = fit->basis->columns;
  if (!fit->bookmark || fit->family == PB_GAUSSIAN) return false;
  if (!(pb_dot(columns, fit->bookmark, fit->bookmark) > 0)) return false;
  memcpy(fit->step, fit->bookmark, columns * sizeof(double));
  pb_set_aside(fit->basis, &fit->gram, fit->step, fit->scratch);
  move(fit, 1);
  return true;
}

static bool is_informed(const pb_fit *fit) {
  const double *inverse_squares = fit->basis->inverse_squares;
  for (int64_t j = 0; j < fit->hessian.size; j++) {
    const double mean_square = inverse_squares[0] / inverse_squares[j];
    if (!fit->gram.skipped[j] &&
        !(fit->hessian.pivots[j] > PILOT_INFORMATION * fmax(1, mean_square)))
      return false;
  }
  return true;
}

// So far `step` is the whole move from zero, and it stays so: a start that turns out worse than
// zero is then cut back like any other step.
void pb_pilot_update(pb_fit *fit) {
  const size_t bytes = fit->basis->columns * sizeof(double);
  factorise_hessian(fit);
  if (--fit->pilot_passes == 0 || !is_informed(fit)) {
    fit->pilot_passes = 0;
    memcpy(fit->coefficients, fit->step, bytes);
    return;
  }
  pb_solve(&fit->hessian, fit->score);
  pb_set_aside(fit->basis, &fit->gram, fit->score, fit->scratch);
  pb_add_scaled(fit->basis->columns, 1, fit->score, fit->coefficients);
  if (!(pb_factor_norm(&fit->gram, fit->score) <= SMALL_PILOT_STEP * sqrt(fit->weight))) return;
  fit->pilot_passes = 0;
  memcpy(fit->step, fit->coefficients, bytes);
}

void pb_newton_update(pb_fit *fit, double loss) {
  const double *score = fit->score;
  const bool is_first = fit->passes++ == 0;
  if (is_first) factorise_gram(fit);
  factorise_hessian(fit);
  const bool is_worse =
      !(loss <= fit->loss + 1e-12 * (fit->weight + fabs(fit->loss))) || strands_rows(fit, score);
  const bool resumes = is_first && start_at_bookmark(fit);
  if (is_worse && !is_first && fit->family != PB_GAUSSIAN) {
    move(fit, fit->length > 1 ? fit->length / 4 : fit->length / 2);
  } else {
    fit->loss = loss;
    if (fit->bookmark && !is_first)
      memcpy(fit->bookmark, fit->coefficients, fit->basis->columns * sizeof(double));
    if (!resumes && !(is_first && start_at_mean_count(fit))) take_step(fit, score);
  }
  const bool may_pilot =
      is_first && !resumes && fit->family != PB_GAUSSIAN && fit->state == PB_FIT_RUNNING;
  fit->pilot_passes = may_pilot ? MOST_PILOT_PASSES : 0;
  if (fit->state == PB_FIT_RUNNING && fit->passes == MOST_PASSES) fit->state = PB_FIT_FAILED;
}
