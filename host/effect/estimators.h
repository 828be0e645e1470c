// Effects as functions of the sums of pb_term over each arm's rows.
#ifndef PB_EFFECT_ESTIMATORS_H
#define PB_EFFECT_ESTIMATORS_H

#include "host/effect/scale.h"
#include "host/options/options.h"
#include "kernels/math/rows.h"

typedef struct pb_sums {
  double of[PB_ARMS][PB_TERMS];
} pb_sums;

typedef struct pb_contrast {
  pb_estimator estimator;
  pb_scale scale;
} pb_contrast;

enum { PB_MOST_CONTRASTS = PB_ESTIMATORS * PB_SCALES };

// The mean outcome had everyone been in `arm`. Unless `slopes` is NULL, `scale` times the mean's
// derivatives are added to it.
double pb_arm_mean(pb_estimator estimator, int arm, const pb_sums *sums, double scale,
                   pb_sums *slopes);

// The effect, or its logarithm for a ratio, which may be infinite. `slopes` may be NULL.
double pb_contrast_value(pb_contrast contrast, const pb_sums *sums, pb_sums *slopes);

static inline double pb_on_own_scale(pb_contrast contrast, double value) {
  return contrast.scale == PB_DIFFERENCE ? value : exp(value);
}

// Whether every row of an arm has the same binary outcome.
bool pb_arm_is_unanimous(pb_family family, int arm, const pb_sums *sums);

// Gives such arms the limit that their fitted means only approach.
void pb_settle_unanimous_arms(pb_family family, pb_sums *sums);

#endif
