// What a result holds of its negative controls.
#ifndef PB_RESULT_SYSTEMATIC_ERROR_H
#define PB_RESULT_SYSTEMATIC_ERROR_H

#include "host/inference/bias.h"
#include "kernels/base/kinds.h"

// An effect as the fit sees it: a log ratio, or a difference in standard deviations.
typedef struct pb_bias_point {
  const char *outcome;
  pb_null_estimate estimate;
  bool is_control;
  // Of a control: whether its plain and its calibrated interval leave out no effect.
  bool misses, still_misses;
} pb_bias_point;

// One estimator, scale, arm and subgroup. It holds nothing of an effect that masking would hide.
typedef struct pb_systematic_error {
  const char *estimator, *scale, *treated, *subgroup;
  bool is_log;
  pb_family family;
  int64_t outcomes;  // other than the controls
  int64_t used;      // controls
  int64_t misses, still_misses;
  int64_t left_out_count;
  const char **left_out;  // the controls that are not used
  int64_t point_count;
  pb_bias_point *points;
  pb_bias_model *model;  // NULL with under PB_FEWEST_CONTROLS
} pb_systematic_error;

#endif
