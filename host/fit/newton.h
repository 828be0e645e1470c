// One model under one weighting, fitted exactly by Newton's method.
#ifndef PB_FIT_NEWTON_H
#define PB_FIT_NEWTON_H

#include "host/fit/basis.h"

typedef enum pb_fit_state { PB_FIT_RUNNING, PB_FIT_CONVERGED, PB_FIT_FAILED } pb_fit_state;

typedef struct pb_fit {
  pb_family family;
  const pb_basis *basis;
  pb_fit_state state;
  int passes;
  double *coefficients;  // [columns]; the next pass evaluates these
  double *step;          // [columns]; once converged, the last one, which no pass has seen
  double *score;         // [columns]
  double loss;
  double weight;      // the sum over its rows
  pb_factor gram;     // of its rows; it skips the aliased columns
  pb_factor hessian;  // it also skips the directions that separate rows

  double decrement;  // squared, of `step`
  double length;     // the multiple of `step` that is being tried
  int slow_steps;
  double *scratch;  // [columns]
} pb_fit;

// All coefficients start at zero. Check the arena afterwards.
pb_fit *pb_fit_new(pb_family family, const pb_basis *basis, pb_arena *arena);

// The curvature of every row at the start.
static inline double pb_first_curvature(const pb_fit *fit) {
  return pb_curvature(fit->family, pb_mean_f64(fit->family, 0));
}

// Takes a pass's results at `coefficients`, with `score` and `hessian.lower` already filled.
void pb_newton_update(pb_fit *fit, double loss);

#endif
