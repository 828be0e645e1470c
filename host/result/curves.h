// The curves of an outcome with event times.
#ifndef PB_RESULT_CURVES_H
#define PB_RESULT_CURVES_H

#include "host/options/options.h"
#include "kernels/math/exits.h"

// One arm at one time. Counts take a row as its frequency, and are before weights.
typedef struct pb_curve_point {
  double time;
  double risk[PB_EXIT_WEIGHTINGS];  // NaN where it is masked
  double lower[PB_EXIT_WEIGHTINGS];
  double upper[PB_EXIT_WEIGHTINGS];
  int64_t at_risk;           // followed this far with no event of either kind
  int64_t exits[PB_CAUSES];  // all the others
} pb_curve_point;

static inline int pb_weighting_of(pb_estimator estimator) {
  return estimator == PB_CRUDE ? PB_CRUDE_WEIGHTING : PB_INVERSE_WEIGHTING;
}

// A line of the ledger ends with the curves: by report, estimator as the user lists them, and arm.
static inline int64_t pb_curve_place(const pb_options *options, int arms, int64_t report,
                                     int estimator, int arm) {
  return (report * options->estimator_count + estimator) * arms + arm;
}

// Every this many points, and the last, have their numbers at risk in a figure. The last may take
// the place of the one before it.
static inline bool pb_is_landmark(int64_t point, int64_t length) {
  const int64_t stride = length > 31 ? 10 : 5;
  return point == length - 1 || (point % stride == 0 && point + stride / 2 < length);
}

#endif
