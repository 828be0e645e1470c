// What a process is fitted to, its likelihood, and samples of it.
#ifndef PB_GP_ROWS_H
#define PB_GP_ROWS_H

#include "host/learn/gp/kernel.h"
#include "host/learn/odds.h"

typedef struct pb_gp_rows {
  int64_t count;
  const float *x;         // [count][columns]
  const uint8_t *arms;    // [count]
  const double *y;        // [count]: 0 or 1, or with mean 0 and variance 1
  const double *weights;  // [count]: the powers of the rows' likelihoods
  double prior_mean;
} pb_gp_rows;

// A row's log likelihood at a value of the process, its derivative, and minus its second.
typedef struct pb_gp_likelihood {
  double value, slope, curvature;
} pb_gp_likelihood;

// The user's outcome is centre + unit * y.
pb_gp_rows pb_gp_rows_of(const pb_lesson *lesson, const pb_gp_kernel *kernel, double *centre,
                         double *unit, pb_arena *arena);

pb_gp_rows pb_gp_rows_slice(const pb_gp_kernel *kernel, const pb_gp_rows *rows, int64_t first,
                            int64_t count);

// At most `most` rows, drawn to be as even as they can be between the values of a binary outcome,
// or else between the arms. The commoner kind has at most `most_odds` times the rows of the rarer.
// Any run of the sample has both in proportion.
pb_gp_rows pb_gp_sample(const pb_gp_kernel *kernel, const pb_gp_rows *rows, int64_t most,
                        double most_odds, uint64_t seed, pb_arena *arena);

// The noise's variance has a floor, which keeps an outcome without any within double precision.
#define PB_GP_LEAST_NOISE 1e-5
double pb_gp_noise(const pb_gp_kernel *kernel, const pb_gp_rows *rows, int64_t i);

// `noise` is the variance, and matters only to a continuous outcome.
pb_gp_likelihood pb_gp_likelihood_of(const pb_gp_kernel *kernel, const pb_gp_rows *rows, int64_t i,
                                     double value, double noise);

#endif
