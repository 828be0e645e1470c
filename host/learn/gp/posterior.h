// The posterior of the basis's coefficients, and what it predicts.
#ifndef PB_GP_POSTERIOR_H
#define PB_GP_POSTERIOR_H

#include "host/fit/cholesky.h"
#include "host/learn/gp/basis.h"

// A binary outcome with many more rows starts from the fit of this many.
enum { PB_GP_START_ROWS = 16384 };

typedef struct pb_gp_model {
  pb_arena arena;
  pb_gp_kernel kernel;
  pb_gp_basis basis;
  double centre, unit;  // the user's outcome is centre + unit * y
  double prior_mean;
  double *coefficients;  // [basis.size]: the mode
  pb_factor precision;   // there
  int threads;
  const pb_backend *backend;
  pb_device *device;
  const pb_options *options;
} pb_gp_model;

// Fills the coefficients and their precision, given the rest.
pb_status pb_gp_condition(pb_gp_model *model, const pb_gp_rows *rows, uint64_t seed,
                          pb_error *error);

pb_status pb_gp_predict(const pb_gp_model *model, pb_examples examples, pb_predictions out,
                        pb_error *error);

#endif
