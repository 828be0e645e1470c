// The derivatives of an arm's measures by the weight in each bin, from which influence values
// follow.
#include "host/effect/events/curves.h"

static double weight_in(const pb_slope_task *task, int64_t bin) {
  return task->sums[bin * PB_BIN_SUMS];
}

// Into the scratch's first half: the weight in each of the arm's bins and its later ones.
static const double *find_at_risk(const pb_slope_task *task, int arm) {
  double at_risk = 0;
  for (int64_t bin = task->bins->starts[arm + 1] - 1; bin >= task->bins->starts[arm]; bin--)
    task->scratch[bin] = at_risk += weight_in(task, bin);
  return task->scratch;
}

// A bin's hazard w / Y has the derivative 1 / Y by its own weight, less h / Y by that of itself and
// of each later bin. The measure moves with the hazard by the survival so far, times the change
// from going on to leaving there.
static void add_curve_slopes(const pb_slope_task *task, pb_measure measure, int arm,
                             double factor) {
  const pb_bins *bins = task->bins;
  const double *at_risk = find_at_risk(task, arm);
  double *changes = task->scratch + pb_bin_count(bins);
  double ahead = 0;  // the risk, or the time left, of those who go on
  double later = bins->timeline->knots[bins->timeline->knot_count - 1];
  for (int64_t bin = bins->starts[arm + 1] - 1; bin >= bins->starts[arm]; bin--) {
    const pb_cause cause = pb_exit_cause(bins->exits[bin]);
    if (measure == PB_RESTRICTED_MEAN) ahead += later - pb_bin_time(bins, bin);
    later = pb_bin_time(bins, bin);
    changes[bin] = cause == PB_CENSORED ? 0 : (measure == PB_RISK && cause == PB_EVENT) - ahead;
    if (at_risk[bin] > 0) ahead += changes[bin] * weight_in(task, bin) / at_risk[bin];
  }
  double survival = 1;
  double expected = 0;
  for (int64_t bin = bins->starts[arm]; bin < bins->starts[arm + 1] && at_risk[bin] > 0; bin++) {
    const bool leaves = pb_exit_cause(bins->exits[bin]) != PB_CENSORED;
    const double hazard = leaves ? weight_in(task, bin) / at_risk[bin] : 0;
    const double jump = survival * changes[bin] / at_risk[bin];
    expected += jump * hazard;
    task->slopes[bin * task->stride] += factor * (jump - expected);
    survival *= 1 - hazard;
  }
}

static int32_t knot_of(const pb_bins *bins, int arm, int64_t bin) {
  return bin < bins->starts[arm + 1] ? pb_exit_knot(bins->exits[bin]) : INT32_MAX;
}

// Into the scratch's second half: the score residuals of Lin and Wei. Returns the information.
static double find_residuals(const pb_slope_task *task, int arm, double ratio) {
  const pb_bins *bins = task->bins;
  const int arms[2] = {PB_CONTROL, arm};
  double *residuals = task->scratch + pb_bin_count(bins);
  int64_t next[2] = {bins->starts[PB_CONTROL], bins->starts[arm]};
  double expected[2] = {0, 0};
  double information = 0;
  for (;;) {
    const int64_t knot = pb_min(knot_of(bins, PB_CONTROL, next[0]), knot_of(bins, arm, next[1]));
    if (knot == INT32_MAX) return information;
    double at_risk[2] = {0, 0};
    double events = 0;
    for (int side = 0; side < 2; side++) {
      if (next[side] == bins->starts[arms[side] + 1]) continue;
      at_risk[side] = task->scratch[next[side]];
      if (bins->exits[next[side]] == pb_exit(knot, PB_EVENT)) events += weight_in(task, next[side]);
    }
    const double all = at_risk[0] + ratio * at_risk[1];
    const double inverse = all > 0 ? 1 / all : 0;
    const double p = ratio * at_risk[1] * inverse;
    const double seen[2] = {-p, 1 - p};
    information += events * p * (1 - p);
    for (int side = 0; side < 2; side++) {
      expected[side] += seen[side] * events * (side ? ratio : 1) * inverse;
      for (; knot_of(bins, arms[side], next[side]) == knot; next[side]++) {
        const bool is_event = pb_exit_cause(bins->exits[next[side]]) == PB_EVENT;
        residuals[next[side]] = is_event * seen[side] - expected[side];
      }
    }
  }
}

static void add_hazard_slopes(const pb_slope_task *task, int arm, double log_ratio, double factor) {
  const pb_bins *bins = task->bins;
  find_at_risk(task, PB_CONTROL);
  find_at_risk(task, arm);
  factor /= find_residuals(task, arm, exp(log_ratio));
  const double *residuals = task->scratch + pb_bin_count(bins);
  for (int side = 0; side <= arm; side += arm) {
    for (int64_t bin = bins->starts[side]; bin < bins->starts[side + 1]; bin++)
      task->slopes[bin * task->stride] += factor * residuals[bin];
  }
}

void pb_add_bin_slopes(const pb_slope_task *task, pb_measure measure, int arm, double value,
                       double factor) {
  if (measure != PB_LOG_HAZARD) {
    add_curve_slopes(task, measure, arm, factor);
  } else if (arm != PB_CONTROL) {
    add_hazard_slopes(task, arm, value, factor);
  }
}
