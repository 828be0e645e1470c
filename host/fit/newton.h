// One model under one weighting, fitted exactly by Newton's method.
#ifndef PB_FIT_NEWTON_H
#define PB_FIT_NEWTON_H

#include "host/fit/basis.h"

typedef enum pb_fit_state { PB_FIT_RUNNING, PB_FIT_CONVERGED, PB_FIT_FAILED } pb_fit_state;

typedef struct pb_fit {
  pb_family family;
  pb_link link;           // of a binomial model
  int parts;              // predictors of a row; its columns are theirs, one after another
  const pb_basis *basis;  // of all those columns
  pb_fit_state state;
  int passes;
  double *coefficients;  // [columns]; the next pass evaluates these
  double *step;          // [columns]; once converged, the last one, which no pass has seen
  double *score;         // [columns]
  // The rows' weights are taken times this, which makes their sum the effective number of rows, and
  // the Hessian the information.
  double scale;
  double loss;
  double saturated_rows;
  double weight;      // the sum over its rows
  pb_factor gram;     // of its rows; it skips the aliased columns
  pb_factor hessian;  // it also skips the directions that separate rows

  double decrement;  // squared, of `step`
  double length;     // the multiple of `step` that is being tried
  int slow_steps;
  int pilot_passes;  // that it may still take
  double *scratch;   // [columns]
  // [columns], or NULL. It follows the points that passes have found good, and a fit that finds it
  // set starts there: one that had converged then ends with the same step.
  double *bookmark;

  // With a wide basis, in place of the factors and of Newton's method: see lasso/lasso.h.
  struct pb_penalty *penalty;
} pb_fit;

// All coefficients start at zero. Check the arena afterwards.
pb_fit *pb_fit_new(pb_family family, pb_link link, int parts, const pb_basis *basis,
                   pb_arena *arena);

// The curvature of every row at the start.
double pb_first_curvature(const pb_fit *fit);

// A model's residual standard deviation, as far as its Hessian does not include it.
static inline double pb_dispersion(const pb_fit *fit) {
  return fit->family == PB_GAUSSIAN ? sqrt(2 * fit->loss / fit->weight) : 1;
}

// Both take a pass's results at `coefficients`, with `score` and `hessian.lower` already filled.
void pb_newton_update(pb_fit *fit, double loss);
// After the first update, from a pass over a few of the rows. Their own fit is a better start, if
// they have enough to say about every column.
void pb_pilot_update(pb_fit *fit);

#endif
