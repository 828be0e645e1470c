// Standard errors and confidence intervals for one effect.
#ifndef PB_INFERENCE_INTERVAL_H
#define PB_INFERENCE_INTERVAL_H

#include "host/inference/scale.h"
#include "host/options/options.h"

// One of the groups of rows that an effect compares.
typedef struct pb_side {
  double rows;
  double events;          // binomial and count outcomes
  double person_time;     // count outcomes, in the units of the rates
  double effective_rows;  // under this estimator's weights
} pb_side;

// An instrument's effects on the outcome [0] and on the treatment [1], whose ratio is the estimate.
typedef struct pb_instrument_evidence {
  double effects[2];
  double variances[2];  // the sandwich's
  double covariance;
} pb_instrument_evidence;

typedef struct pb_evidence {
  pb_scale scale;
  // [replicate_count], `stride` apart, on the effect's own scale. NaN is a failure; a ratio of
  // 0 or infinity is not.
  const double *replicates;
  int64_t replicate_count;
  int64_t stride;
  double acceleration;  // BCa's, from the influence values
  double bias;          // that a penalty may cause, on the working scale; or 0
  // For --interval auto, and otherwise 0: the influence values' (sum of squares)^2 / sum of fourth
  // powers, and an `ipw` estimate less the crude one, on the working scale.
  double influential;
  double adjustment;
  bool is_learned;   // so the default interval has no replicates
  int64_t clusters;  // 0: the rows are independent
  pb_family family;
  // PB_CONTROL and PB_TREATED. A difference between subgroups has those of the other subgroup too,
  // and no means. With an instrument they are its arms, of which there may be one.
  int side_count;
  pb_side sides[4];
  // Or NULL. With one, the effect has no means. A difference between subgroups has the weaker one.
  const pb_instrument_evidence *instrument;
} pb_evidence;

// `effect` comes with its means, `se_sandwich` (NaN if undefined) and `estimate`, which for a
// ratio may be 0, infinite or NaN. Sets `se`, `lower`, `upper`, `interval`, `reason` and `failed`,
// and leaves no infinity in `effect`. Text goes into `arena`.
pb_status pb_infer(const pb_evidence *evidence, pb_interval method, double level, pb_effect *effect,
                   pb_arena *arena, pb_error *error);

// How far a widened interval's lower and upper limits are moved.
static inline double pb_lower_allowance(const pb_evidence *evidence) {
  return evidence->bias > 0 ? -evidence->bias : 0;
}

static inline double pb_upper_allowance(const pb_evidence *evidence) {
  return evidence->bias < 0 ? -evidence->bias : 0;
}

// After pb_infer for each of `count` effects with one estimator and scale: sets their simultaneous
// limits, which pb_infer leaves as NaN.
pb_status pb_infer_together(const pb_evidence *const *evidence, pb_effect *const *effects,
                            int64_t count, double level, pb_error *error);

#endif
