// Score intervals for a contrast of two risks, which hold however few the events are.
#ifndef PB_INFERENCE_SCORE_H
#define PB_INFERENCE_SCORE_H

#include "host/effect/scale.h"
#include "kernels/base/kinds.h"

typedef struct pb_limits {
  double lower;
  double upper;
} pb_limits;

// `risks` lie in [0, 1], `sizes` are positive, and `z` is the normal quantile of the level.
// A ratio's limits may be 0 and infinity.
pb_limits pb_score_limits(pb_scale scale, const double risks[PB_ARMS], const double sizes[PB_ARMS],
                          double z);

#endif
