// Standard errors and confidence intervals for one effect.
#ifndef PB_INFERENCE_INTERVAL_H
#define PB_INFERENCE_INTERVAL_H

#include "host/effect/scale.h"
#include "host/options/options.h"

typedef struct pb_evidence {
  pb_scale scale;
  // [replicate_count], `stride` apart, on the effect's own scale. NaN is a failure; a ratio of
  // 0 or infinity is not.
  const double *replicates;
  int64_t replicate_count;
  int64_t stride;
  double acceleration;  // BCa's, from the influence values
  bool binary;
  double events[PB_ARMS];
  double rows[PB_ARMS];
  double effective_rows[PB_ARMS];  // under this estimator's weights
} pb_evidence;

// `effect` comes with its means, `se_sandwich` (NaN if undefined) and `estimate`, which for a
// ratio may be 0, infinite or NaN. Sets `se`, `lower`, `upper`, `interval`, `reason` and `failed`,
// and leaves no infinity in `effect`. Text goes into `arena`.
pb_status pb_infer(const pb_evidence *evidence, pb_interval method, double level, pb_effect *effect,
                   pb_arena *arena, pb_error *error);

#endif
