// One run's state, from the full-sample fit to the bootstrap.
#ifndef PB_EFFECT_ANALYSIS_H
#define PB_EFFECT_ANALYSIS_H

#include "host/effect/slopes.h"
#include "host/fit/rare_rows.h"
#include "host/report/result.h"

// One outcome.
typedef struct pb_study {
  pb_case *full;
  int64_t first_effect;  // in the result
  int contrast_count;
  pb_contrast contrasts[PB_MOST_CONTRASTS];
  pb_sums sums;
  pb_units units;

  // From the influence values.
  double errors[PB_MOST_CONTRASTS];  // the sandwich's; NaN where the effect is undefined
  double accelerations[PB_MOST_CONTRASTS];
  // The most standard errors that an effect moves for a step of unit length under the Hessian.
  double sensitivities[PB_JOB_MODELS];
  double squared_lengths[2];    // see pb_rare_search
  double *histograms[PB_ARMS];  // [PB_SCORE_BINS]

  pb_rare_rows rare[PB_JOB_MODELS];  // of the models that `full` owns
} pb_study;

typedef struct pb_analysis {
  pb_arena arena;
  const pb_options *options;
  pb_cohort cohort;
  pb_basis bases[PB_USES];  // by matrix
  pb_needs needs;           // of a replicate; the full sample always has a propensity model
  int64_t study_count;
  pb_study *studies;  // those that share a propensity model are adjacent
  pb_result *result;
} pb_analysis;

static inline bool pb_is_refitted(const pb_analysis *analysis, int model) {
  return model == PB_PROPENSITY_MODEL ? analysis->needs.propensity : analysis->needs.outcome;
}

// A model's residual standard deviation, as far as its Hessian does not include it.
static inline double pb_dispersion(const pb_fit *fit) {
  return fit->family == PB_GAUSSIAN ? sqrt(2 * fit->loss / fit->weight) : 1;
}

// As pb_estimate. `cuda` stands in for the CUDA module unless it is NULL.
pb_status pb_estimate_with(const char *data, const pb_options *options, const pb_backend *cuda,
                           pb_result **result, pb_error *error);

// The stages, in order.
pb_status pb_check_width(const pb_design *design, const pb_census *census, bool fits_arms,
                         pb_error *error);
pb_status pb_check_fits(const pb_analysis *analysis, pb_error *error);
pb_status pb_sum_influence(pb_analysis *analysis, pb_error *error);
pb_status pb_bootstrap(pb_analysis *analysis, pb_error *error);
pb_status pb_fill_result(const pb_analysis *analysis, pb_error *error);

#endif
