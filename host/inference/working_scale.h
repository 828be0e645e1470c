// A pair of confidence limits, and the scale on which they are worked out.
#ifndef PB_INFERENCE_WORKING_SCALE_H
#define PB_INFERENCE_WORKING_SCALE_H

#include <math.h>

#include "host/inference/scale.h"

typedef struct pb_limits {
  double lower;
  double upper;
} pb_limits;

// Ratios are worked on as logarithms.
static inline double pb_to_working_scale(pb_scale scale, double value) {
  return pb_is_ratio(scale) ? log(value) : value;
}

static inline pb_limits pb_from_working_scale(pb_scale scale, double lower, double upper) {
  const pb_limits limits = {pb_is_ratio(scale) ? exp(lower) : lower,
                            pb_is_ratio(scale) ? exp(upper) : upper};
  return limits;
}

#endif
