// Outcomes with event times. The engine fits only their propensity models, in one study for each
// set of rows and subgroup. Each outcome rides on such a study, and sums its weights by bin.
#ifndef PB_EFFECT_EVENTS_EVENTS_H
#define PB_EFFECT_EVENTS_EVENTS_H

#include "host/effect/events/curves.h"
#include "host/effect/wave.h"

// One outcome in one subgroup.
typedef struct pb_event_study {
  pb_study *rider;
  pb_bins bins;
  double *sums;            // [bins][PB_BIN_SUMS], of the full sample
  pb_curve_point *curves;  // as in its report
} pb_event_study;

typedef struct pb_events {
  pb_curve_times times;
  int64_t count;
  pb_event_study *studies;  // by outcome, then subgroup
  int64_t mean_count;       // the analysis's, with the riders' after them
} pb_events;

// Among a rider's means.
static inline int pb_event_mean(int arms, int weighting, int measure, int arm) {
  return (weighting * PB_MEASURES + measure) * arms + arm;
}

// These two take one arm's points, unmasked. Its risk is NaN after its follow-up has ended.
static inline bool pb_reaches_horizon(const pb_curve_point *points, int64_t length) {
  return !isnan(points[length - 1].risk[PB_CRUDE_WEIGHTING]);
}

// The last time at which a row is at risk, or 0. It is round, and no patient's own.
static inline double pb_curve_reach(const pb_curve_point *points, int64_t length) {
  while (length > 1 && points[length - 1].at_risk == 0) length--;
  return points[length - 1].time;
}

static inline pb_exit_job pb_event_job(const pb_event_study *study) {
  return (pb_exit_job){study->rider->job.group, study->rider->outcome,
                       pb_exit_count(study->bins.timeline), study->bins.bin_of,
                       .bin_count = pb_bin_count(&study->bins)};
}

// Otherwise the influence values treat the scores as fixed.
static inline bool pb_has_event_gradients(const pb_analysis *analysis) {
  const pb_options *options = analysis->options;
  return pb_options_choose(options, PB_IPW) && !options->propensity && !pb_is_penalised(options);
}

// plan.c. Adds the riders and their contrasts, and returns the number of means. Check the arena.
int64_t pb_plan_events(pb_analysis *analysis);

// What is held throughout; and the least and the most that the work on the bins can use.
typedef struct pb_event_bytes {
  int64_t fixed, least, most;
} pb_event_bytes;

pb_event_bytes pb_budget_events(const pb_analysis *analysis, int threads);

// Those of one outcome's sandwich, and of one study in a pass of replicates; and the pass's own.
int64_t pb_event_sandwich_bytes(const pb_analysis *analysis, int64_t bins);
int64_t pb_exit_job_bytes(const pb_design *design, int64_t bins, int64_t bands);
int64_t pb_exit_pass_bytes(const pb_design *design, int64_t bands);

// full_sample.c: before the row pass, in it, and after it. The first and last do nothing without
// event times.
pb_status pb_find_bins(pb_analysis *analysis, pb_error *error);
void pb_add_to_bins(const pb_event_study *study, const pb_row_batch *batch, int64_t block,
                    int64_t job);
pb_status pb_estimate_events(pb_analysis *analysis, pb_error *error);

// sandwich.c. Sets the quantities' errors, and the propensity models' sensitivities.
pb_status pb_find_event_errors(pb_analysis *analysis, pb_error *error);

// The sandwich takes outcomes in bundles of at most this many contrasts.
enum { PB_BUNDLE_CONTRASTS = 96 };

// How much of a wave's progress the fits stand for.
#define PB_FITTING_SHARE 0.5

// replicates.c. Once a wave's models have converged: its curves, and its lines in the ledger.
pb_status pb_trace_wave(pb_wave *wave, pb_error *error);

#endif
