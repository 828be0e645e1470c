// Maximises a smooth function by limited-memory BFGS.
#ifndef PB_GP_CLIMB_H
#define PB_GP_CLIMB_H

#include "kernels/base/status.h"

// A value of NaN turns the climb back.
typedef pb_status pb_gp_height(void *context, const double *point, double *value, double *gradient,
                               pb_error *error);

typedef struct pb_gp_climb {
  pb_gp_height *height;
  void *context;
  int64_t size;
  double *point;     // [size]: the start, and then the top
  double *freedoms;  // [size]: guesses at the inverse curvatures, which it improves; 0 holds one
  double tolerance;  // it stops when a few steps together gain less
  double goal;       // or when four times their gain would still not reach this
  double value;      // at the top
} pb_gp_climb;

pb_status pb_gp_maximise(pb_gp_climb *climb, pb_error *error);

#endif
