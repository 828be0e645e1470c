// Risks, restricted means and hazard ratios, from the weights that leave the risk set in each bin.
#ifndef PB_EFFECT_EVENTS_CURVES_H
#define PB_EFFECT_EVENTS_CURVES_H

#include "host/design/timeline.h"
#include "kernels/base/kinds.h"
#include "kernels/math/exits.h"

// The exits that one outcome has in one subgroup, by arm, then knot, then cause.
typedef struct pb_bins {
  const pb_timeline *timeline;
  int arms;
  int64_t starts[PB_MOST_ARMS + 1];  // of each arm's
  int32_t *exits;                    // [bins]
  int32_t *bin_of;                   // as in pb_exit_job
} pb_bins;

static inline int64_t pb_bin_count(const pb_bins *bins) {
  return bins->starts[bins->arms];
}

static inline int64_t pb_exit_count(const pb_timeline *timeline) {
  return timeline->knot_count * PB_CAUSES;
}

static inline double pb_bin_time(const pb_bins *bins, int64_t bin) {
  return bins->timeline->knots[pb_exit_knot(bins->exits[bin])];
}

// An arm's log hazard ratio is against the control, from those two arms alone.
typedef enum pb_measure { PB_RISK, PB_RESTRICTED_MEAN, PB_LOG_HAZARD, PB_MEASURES } pb_measure;

// The full sample's sums are the two weightings, and then the count of rows.
enum { PB_BIN_ROWS = PB_EXIT_WEIGHTINGS, PB_BIN_SUMS };

// One arm under each of up to PB_BAND weightings. All is NaN for one that gives it no weight.
typedef struct pb_trace {
  double measures[PB_MEASURES][PB_BAND];
  double risks[PB_MOST_CURVE_TIMES][PB_BAND];
} pb_trace;

// `sums` is [bins][width], where that is PB_BAND or PB_BIN_SUMS. The trace comes with a guess at
// each log hazard ratio.
void pb_trace_arm(const pb_bins *bins, int arm, const pb_curve_times *times, const double *sums,
                  int width, pb_trace *trace);

// slopes.c. Adds `factor` times the derivatives of an arm's measure, whose value is `value`, by
// each bin's weight to slopes[bin * stride]. `sums` are one weighting's, PB_BIN_SUMS apart, and
// `scratch` is [2][bins].
typedef struct pb_slope_task {
  const pb_bins *bins;
  const double *sums;
  double *scratch;
  double *slopes;
  int64_t stride;
} pb_slope_task;

void pb_add_bin_slopes(const pb_slope_task *task, pb_measure measure, int arm, double value,
                       double factor);

#endif
