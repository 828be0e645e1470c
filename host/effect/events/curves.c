// Everything is walked from the horizon backwards. The risk set then only grows, so no sum is lost
// to cancellation and none needs storing.
#include "host/effect/events/curves.h"

#include "kernels/base/clones.h"

#define EACH _Pragma("omp simd") for (int i = 0; i < width; i++)

// Newton's error is about the square of its last step.
static const double LAST_STEP = 1e-4;
static const double LONGEST_STEP = 4;
enum { MOST_STEPS = 200 };

// ---- Kaplan and Meier's curve, which with competing events is Aalen and Johansen's ----

// Within a knot the events leave first, then the competing events, then the censored. Each bin then
// has the hazard h = w / at risk, and the risk from there on is [event] h + (1 - h) the later risk.
// That is kept for each step of the curve, beside the chance of getting through the step.
PB_INLINE void trace_risks(const pb_bins *bins, int arm, const pb_curve_times *times,
                           const double *sums, const int width, pb_trace *trace) {
  double through[PB_MOST_CURVE_TIMES][PB_BAND] = {{0}};
  double at_risk[PB_BAND] = {0};
  double time_left[PB_BAND] = {0};
  for (int step = 0; step < times->count; step++) {
    EACH trace->risks[step][i] = 0;
    EACH through[step][i] = 1;
  }
  int step = times->count - 1;
  double later = times->of[step];
  for (int64_t bin = bins->starts[arm + 1] - 1; bin >= bins->starts[arm]; bin--) {
    const double *weights = sums + bin * width;
    const pb_cause cause = pb_exit_cause(bins->exits[bin]);
    if (cause == PB_CENSORED) {
      EACH at_risk[i] += weights[i];
      continue;
    }
    const double time = pb_bin_time(bins, bin);
    const double counts = cause == PB_EVENT;
    while (step > 0 && time <= times->of[step - 1]) step--;
    EACH {
      at_risk[i] += weights[i];
      const double hazard = weights[i] / (at_risk[i] > 0 ? at_risk[i] : 1);
      trace->risks[step][i] = counts * hazard + (1 - hazard) * trace->risks[step][i];
      through[step][i] *= 1 - hazard;
      time_left[i] = (1 - hazard) * (time_left[i] + (later - time));
    }
    later = time;
  }
  for (int i = 0; i < width; i++) {
    double risk = at_risk[i] > 0 ? 0 : NAN;
    double survival = 1;
    trace->measures[PB_RESTRICTED_MEAN][i] = risk + later + time_left[i];
    for (step = 0; step < times->count; step++) {
      trace->risks[step][i] = risk += survival * trace->risks[step][i];
      survival *= through[step][i];
    }
    trace->measures[PB_RISK][i] = risk;
  }
}

// ---- Cox's model of two arms, with Breslow's ties ----

// With p the treated's share of the hazard in the risk set, the score is
// sum(treated events (1 - p)) - sum(controls' events p). These are its two sides, and how fast each
// changes with the log hazard ratio.
typedef struct balance {
  double sides[2][PB_BAND];
  double slopes[2][PB_BAND];
} balance;

PB_INLINE int32_t knot_before(const pb_bins *bins, int arm, int64_t end) {
  return end > bins->starts[arm] ? pb_exit_knot(bins->exits[end - 1]) : -1;
}

PB_INLINE balance weigh_events(const pb_bins *bins, int arm, const double *sums, const int width,
                               const double *ratios) {
  static const double none[PB_BAND] = {0};
  const int arms[2] = {PB_CONTROL, arm};
  int64_t ends[2] = {bins->starts[PB_CONTROL + 1], bins->starts[arm + 1]};
  double at_risk[2][PB_BAND] = {{0}};
  balance out = {0};
  for (;;) {
    const int64_t knot =
        pb_max(knot_before(bins, PB_CONTROL, ends[0]), knot_before(bins, arm, ends[1]));
    if (knot < 0) return out;
    const double *events[2] = {none, none};
    for (int side = 0; side < 2; side++) {
      while (knot_before(bins, arms[side], ends[side]) == knot) {
        const double *weights = sums + --ends[side] * width;
        EACH at_risk[side][i] += weights[i];
        if (bins->exits[ends[side]] == pb_exit(knot, PB_EVENT)) events[side] = weights;
      }
    }
    if (events[0] == events[1]) continue;
    EACH {
      const double treated = at_risk[1][i] * ratios[i];
      const double all = treated + at_risk[0][i];
      const double inverse = 1 / (all > 0 ? all : 1);
      const double p = treated * inverse;
      const double q = at_risk[0][i] * inverse;
      out.sides[0][i] += events[0][i] * p;
      out.sides[1][i] += events[1][i] * q;
      out.slopes[0][i] += events[0][i] * (p * q);
      out.slopes[1][i] += events[1][i] * (p * q);
    }
  }
}

typedef struct search {
  double at, low, high;
  bool is_done;
} search;

// The log of the sides' ratio is nearly a straight line, which Newton's method follows within a
// bracket. A side of 0 puts the root at infinity.
static void step_search(search *self, const balance *found, int i) {
  const double gap = log(found->sides[1][i] / found->sides[0][i]);
  const double step =
      gap / (found->slopes[0][i] / found->sides[0][i] + found->slopes[1][i] / found->sides[1][i]);
  self->is_done = !isfinite(gap) || fabs(step) <= LAST_STEP;
  *(gap > 0 ? &self->low : &self->high) = self->at;
  self->at = isfinite(gap) ? self->at + fmax(-LONGEST_STEP, fmin(step, LONGEST_STEP)) : gap;
  if (!self->is_done && !(self->at > self->low && self->at < self->high))
    self->at = (self->low + self->high) / 2;
}

PB_INLINE void trace_hazards(const pb_bins *bins, int arm, const double *sums, const int width,
                             double *log_ratios) {
  search searches[PB_BAND];
  for (int i = 0; i < width; i++)
    searches[i] = (search){isfinite(log_ratios[i]) ? log_ratios[i] : 0, -INFINITY, INFINITY, false};
  bool is_done = false;
  for (int steps = 0; !is_done && steps < MOST_STEPS; steps++) {
    double ratios[PB_BAND];
    for (int i = 0; i < width; i++) ratios[i] = searches[i].is_done ? 1 : exp(searches[i].at);
    const balance found = weigh_events(bins, arm, sums, width, ratios);
    is_done = true;
    for (int i = 0; i < width; i++) {
      if (!searches[i].is_done) step_search(&searches[i], &found, i);
      is_done &= searches[i].is_done;
    }
  }
  for (int i = 0; i < width; i++) log_ratios[i] = searches[i].is_done ? searches[i].at : NAN;
}

PB_INLINE void trace_all(const pb_bins *bins, int arm, const pb_curve_times *times,
                         const double *sums, const int width, pb_trace *trace) {
  trace_risks(bins, arm, times, sums, width, trace);
  if (arm == PB_CONTROL) {
    EACH trace->measures[PB_LOG_HAZARD][i] = 0;
  } else {
    trace_hazards(bins, arm, sums, width, trace->measures[PB_LOG_HAZARD]);
  }
}

PB_CLONED static void trace_band(const pb_bins *bins, int arm, const pb_curve_times *times,
                                 const double *sums, pb_trace *trace) {
  trace_all(bins, arm, times, sums, PB_BAND, trace);
}

void pb_trace_arm(const pb_bins *bins, int arm, const pb_curve_times *times, const double *sums,
                  int width, pb_trace *trace) {
  if (width == PB_BAND) {
    trace_band(bins, arm, times, sums, trace);
  } else {
    trace_all(bins, arm, times, sums, PB_BIN_SUMS, trace);
  }
}
