#include "host/fit/rare_step.h"

#include <cblas.h>

// Rows that still move far after the first passes are separating in ways that the quadratic model
// cannot follow, and the exact fit takes over.
enum { EARLY_PASSES = 3, EARLY_ITERATIONS = 30, LATE_ITERATIONS = 4 };

// Limits on how far one iteration moves a rare row's log odds. Newton's method can cycle on the
// logistic curve only with longer steps, and after a short one the error is its square.
static const double LONGEST_CHANGE = 2;
static const double SHORT_CHANGE = 0.4;
// Each iteration takes separated rows one unit towards infinity. Once the other rows have all but
// stopped, the same direction is followed this far.
static const double LEAP = 10;
static const double STOPPED = 0.03;
// A direction is at its limit once its mean curvature is this share of the whole model's.
static const double SEPARATED = 1e-5;

static double weight_of(const pb_refit *refit, int64_t row) {
  return refit->rare_weights[row * PB_LANES];
}

void pb_take_rare_score(const pb_refit *refit, double *score, pb_refit_scratch *scratch) {
  const pb_rare_rows *rare = refit->rare;
  for (int64_t i = 0; i < rare->count; i++) {
    if (weight_of(refit, i) == 0) continue;
    const double predictor = rare->rows[i].predictor + pb_rare_dot(rare, i, refit->offset);
    const double residual = rare->rows[i].y - pb_mean_f64(refit->fit->family, predictor);
    pb_rare_add(rare, i, -weight_of(refit, i) * residual, score);
    scratch->predictors[i] = predictor;
  }
  // What is left where the other rows have no curvature is the pass's rounding error.
  pb_project_on_range(&rare->rest, score);
}

// BFGS updates of the other rows' Hessian, which keep its null space.
static void model_rest(const pb_refit *refit, pb_refit_scratch *scratch) {
  const int size = (int)refit->fit->basis->columns;
  double *curvature = scratch->curvature;
  double *expected = scratch->vectors[0];
  memcpy(curvature, refit->rare->rest_hessian, (size_t)size * size * sizeof *curvature);
  for (int pair = 0; pair < refit->pair_count; pair++) {
    const double *move = pb_refit_move(refit, pair);
    const double *fall = pb_refit_fall(refit, pair);
    cblas_dsymv(CblasColMajor, CblasLower, size, 1, curvature, size, move, 1, 0, expected, 1);
    const double expected_curvature = pb_dot(size, move, expected);
    if (!(expected_curvature > 0)) continue;
    cblas_dsyr(CblasColMajor, CblasLower, size, -1 / expected_curvature, expected, 1, curvature,
               size);
    cblas_dsyr(CblasColMajor, CblasLower, size, 1 / pb_dot(size, move, fall), fall, 1, curvature,
               size);
  }
}

static void set_limits(const pb_refit *refit, double *limits) {
  const pb_fit *fit = refit->fit;
  const pb_rare_rows *rare = refit->rare;
  const double floor = fit->family == PB_BINOMIAL && rare->may_vanish
                           ? SEPARATED * fit->hessian.pivots[0] / fit->weight
                           : 0;
  for (int64_t j = 0; j < fit->hessian.size; j++) limits[j] = fit->hessian.limits[j];
  for (int64_t i = 0; i < rare->count; i++) {
    for (int64_t at = rare->rows[i].start; at < rare->rows[i].end; at++) {
      limits[rare->columns[at]] +=
          floor * weight_of(refit, i) * rare->values[at] * rare->values[at];
    }
  }
  for (int64_t j = 0; j < fit->hessian.size; j++) {
    if (fit->hessian.skipped[j]) limits[j] = INFINITY;
  }
}

static void newton_direction(const pb_refit *refit, const double *rest_score,
                             pb_refit_scratch *scratch, double *direction) {
  const pb_rare_rows *rare = refit->rare;
  const pb_family family = refit->fit->family;
  const int size = (int)refit->fit->basis->columns;
  memcpy(direction, rest_score, size * sizeof *direction);
  cblas_dsymv(CblasColMajor, CblasLower, size, -1, scratch->curvature, size, refit->step, 1, 1,
              direction, 1);
  memcpy(scratch->factor.lower, scratch->curvature, (size_t)size * size * sizeof(double));
  for (int64_t i = 0; i < rare->count; i++) {
    const double weight = weight_of(refit, i);
    if (weight == 0) continue;
    const double mean = pb_mean_f64(family, scratch->predictors[i]);
    pb_rare_add(rare, i, weight * (rare->rows[i].y - mean), direction);
    pb_rare_add_square(rare, i, weight * pb_curvature(family, mean), size, scratch->factor.lower);
  }
  pb_factorise(&scratch->factor);
  pb_solve(&scratch->factor, direction);
}

// Returns whether the step is complete.
static bool follow(const pb_refit *refit, const double *direction, pb_refit_scratch *scratch) {
  const pb_rare_rows *rare = refit->rare;
  const bool is_linear = refit->fit->family == PB_GAUSSIAN;
  double longest = 0;
  bool only_separates = rare->may_vanish;
  for (int64_t i = 0; i < rare->count; i++) {
    const double change = weight_of(refit, i) == 0 ? 0 : pb_rare_dot(rare, i, direction);
    const double towards_outcome = rare->rows[i].y > 0 ? change : -change;
    only_separates &= fabs(change) < STOPPED || towards_outcome > SHORT_CHANGE;
    if (fabs(change) > longest) longest = fabs(change);
    scratch->changes[i] = change;
  }
  double length = fmin(1, LONGEST_CHANGE / longest);
  if (only_separates && longest > SHORT_CHANGE) length = LEAP / fmax(1, longest);
  if (is_linear) length = 1;
  pb_add_scaled(refit->fit->basis->columns, length, direction, refit->step);
  pb_add_scaled(rare->count, length, scratch->changes, scratch->predictors);
  return is_linear || longest <= SHORT_CHANGE;
}

// Gives a coefficient of zero to the columns that this replicate's rows have lost.
static void set_aside_lost_columns(pb_refit *refit, pb_refit_scratch *scratch) {
  const pb_fit *fit = refit->fit;
  const pb_rare_rows *rare = refit->rare;
  const int64_t size = fit->basis->columns;
  pb_factor *gram = &scratch->factor;
  memcpy(gram->lower, rare->rest_gram, size * size * sizeof(double));
  for (int64_t j = 0; j < size; j++)
    gram->limits[j] = fit->gram.skipped[j] ? INFINITY : fit->gram.limits[j];
  for (int64_t i = 0; i < rare->count; i++) {
    if (rare->rows[i].support > 1 && weight_of(refit, i) > 0)
      pb_rare_add_square(rare, i, 1, size, gram->lower);
  }
  pb_factorise(gram);
  refit->is_aliased = gram->rank < fit->gram.rank;
  if (!refit->is_aliased) return;
  double *target = scratch->vectors[1];
  for (int64_t j = 0; j < size; j++)
    target[j] = fit->coefficients[j] + refit->offset[j] + refit->step[j];
  pb_set_aside(fit->basis, gram, target, scratch->vectors[0]);
  for (int64_t j = 0; j < size; j++)
    refit->step[j] = target[j] - fit->coefficients[j] - refit->offset[j];
}

double pb_rare_step(pb_refit *refit, const double *rest_score, pb_refit_scratch *scratch) {
  const pb_rare_rows *rare = refit->rare;
  scratch->factor.size = refit->fit->basis->columns;
  model_rest(refit, scratch);
  set_limits(refit, scratch->factor.limits);
  memset(refit->step, 0, scratch->factor.size * sizeof(double));
  const int most = refit->passes < EARLY_PASSES ? EARLY_ITERATIONS : LATE_ITERATIONS;
  bool is_complete = false;
  for (int iteration = 0; !is_complete && iteration < most; iteration++) {
    newton_direction(refit, rest_score, scratch, scratch->vectors[1]);
    is_complete = follow(refit, scratch->vectors[1], scratch);
  }
  if (rare->may_alias && (refit->passes == 0 || refit->is_aliased))
    set_aside_lost_columns(refit, scratch);

  double sum = 0;
  for (int64_t i = 0; i < rare->count; i++) {
    const double change = pb_rare_dot(rare, i, refit->step);
    sum += rare->rows[i].curvature * change * change;
  }
  return is_complete ? sqrt(sum) : INFINITY;
}
