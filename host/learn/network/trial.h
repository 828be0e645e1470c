// An ensemble trained at one choice of settings, and stopped by its members' held-out rows.
#ifndef PB_NETWORK_TRIAL_H
#define PB_NETWORK_TRIAL_H

#include "host/learn/network/course.h"

// Both are in units of 1 / sqrt(rows), the size of the noise in the gradient.
typedef struct pb_network_settings {
  double sparsity;
  double balance;
} pb_network_settings;

// The figures are as they were in the round with the least held-out loss.
typedef struct pb_network_trial {
  pb_network_settings settings;
  float *parameters;    // [members][size]; the caller's
  double surprise;      // the held-out negative log likelihood of a row, up to a constant
  double factual_loss;  // the mean squared error in the user's units, or the log loss
  double distance, chance_distance;
  double epochs;
  int64_t steps;  // of all members, to the end
} pb_network_trial;

pb_status pb_run_network_trial(const pb_course *course, pb_network_trial *trial, pb_error *error);

#endif
