// Runs some lassos of one stage of a case to their ends, in shared passes that screen the columns.
#ifndef PB_FIT_LASSO_DESCENT_H
#define PB_FIT_LASSO_DESCENT_H

#include "host/fit/lasso/lasso.h"

// In a pass in double a model has one lane, whose point is the fit's coefficients. In a float pass
// it has a tile of them, anchored at the fit's coefficients.
typedef struct pb_descent {
  pb_cohort *cohort;
  pb_pass pass;
  pb_case *owner;
  int stage;
  pb_units units;                   // of a float pass
  double tolerance;                 // on a lasso's doubt, in units of the outcome's spread
  pb_lasso *lassos[PB_JOB_MODELS];  // [lanes]; NULL for a model that takes no part
  int lanes[PB_JOB_MODELS];
  bool has_failed[PB_JOB_MODELS];  // some lane did not converge
} pb_descent;

// In double, it leaves each fit with its score, loss and weight.
pb_status pb_descend(pb_descent *self, pb_error *error);

// losses[model][lane], at the lassos' points, under the weights of the descent's float pass.
pb_status pb_sum_losses(const pb_descent *self, double losses[PB_JOB_MODELS][PB_LANES],
                        pb_error *error);

#endif
