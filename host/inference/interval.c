#include "host/inference/interval.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "host/inference/normal.h"
#include "host/inference/score.h"
#include "kernels/base/status.h"

enum { FEW_EVENTS = 5, FEWEST_FOR_NORMAL = 30 };

// How far rounding may carry a risk past 0 or 1.
static const double risk_slack = 1e-9;

// One effect in the making. Ratios are on the log scale here.
typedef struct inference {
  const pb_evidence *evidence;
  pb_effect *effect;
  pb_arena *arena;
  double tail;  // the share outside each limit
  double z;
  double centre;
  const double *sorted;  // [count]: the replicates that did not fail
  int64_t count;
} inference;

// Adds a sentence to the effect's reason. NULL, from a full arena, is reported by pb_infer.
static void explain(const inference *self, const char *sentence) {
  const char *before = self->effect->reason;
  if (!sentence) return;
  self->effect->reason = before ? pb_arena_print(self->arena, "%s %s", before, sentence) : sentence;
}

static double to_working_scale(pb_scale scale, double value) {
  return scale == PB_DIFFERENCE ? value : log(value);
}

// `limits` are on the effect's own scale.
static void set_limits(const inference *self, const char *method, pb_limits limits) {
  self->effect->interval = method;
  self->effect->lower = isfinite(limits.lower) ? limits.lower : NAN;
  self->effect->upper = isfinite(limits.upper) ? limits.upper : NAN;
  if (isnan(self->effect->upper)) explain(self, "The interval has no upper limit.");
}

static void set_working_limits(const inference *self, const char *method, double lower,
                               double upper) {
  const bool logged = self->evidence->scale != PB_DIFFERENCE;
  set_limits(self, method,
             logged ? (pb_limits){exp(lower), exp(upper)} : (pb_limits){lower, upper});
}

// ---- The estimate itself ----

static bool is_risk(double mean) {
  return mean >= -risk_slack && mean <= 1 + risk_slack;
}

// An arm with no events has a risk of exactly 0, however closely a separated fit came to it.
static double risk_in(const inference *self, int arm) {
  const pb_evidence *evidence = self->evidence;
  if (evidence->events[arm] == 0) return 0;
  if (evidence->events[arm] == evidence->rows[arm]) return 1;
  const double mean = arm == PB_TREATED ? self->effect->mean_treated : self->effect->mean_control;
  return fmin(1, fmax(0, mean));
}

static bool risks_are_possible(const inference *self) {
  return !self->evidence->binary ||
         (is_risk(self->effect->mean_treated) && is_risk(self->effect->mean_control));
}

// Why the estimate is no number, or NULL if it is one.
static const char *why_undefined(const inference *self) {
  const pb_evidence *evidence = self->evidence;
  const pb_effect *effect = self->effect;
  if (evidence->binary && evidence->scale != PB_DIFFERENCE) {
    const bool odds = evidence->scale == PB_ODDS_RATIO;
    if (odds && !risks_are_possible(self)) return "A risk outside 0 to 1 has no odds.";
    if (fmin(effect->mean_treated, effect->mean_control) < -risk_slack) {
      return "A ratio is undefined for a negative risk.";
    }
    if (evidence->events[PB_CONTROL] == 0) {
      return "A ratio is undefined, since no control had the event.";
    }
    if (odds && evidence->events[PB_TREATED] == evidence->rows[PB_TREATED]) {
      return "The odds ratio is undefined, since every treated row had the event.";
    }
  }
  return isfinite(effect->estimate) ? NULL : "These means give no finite estimate on this scale.";
}

static void check_estimate(inference *self) {
  pb_effect *effect = self->effect;
  if (!risks_are_possible(self)) {
    explain(self,
            "An adjusted risk lies outside 0 to 1, as this estimator allows when weights are "
            "extreme or events are few.");
  }
  const char *undefined = why_undefined(self);
  if (undefined) effect->estimate = NAN;
  explain(self, undefined);
  self->centre = to_working_scale(self->evidence->scale, effect->estimate);
  if (!isfinite(self->centre) || !isfinite(effect->se_sandwich)) effect->se_sandwich = NAN;
  if (!isfinite(effect->mean_treated)) effect->mean_treated = NAN;
  if (!isfinite(effect->mean_control)) effect->mean_control = NAN;
}

// ---- Few events ----

static bool has_few_events(const pb_evidence *evidence) {
  double fewest = INFINITY;
  for (int arm = 0; arm < PB_ARMS; arm++) {
    const double events = evidence->events[arm];
    fewest = fmin(fewest, fmin(events, evidence->rows[arm] - events));
  }
  return evidence->binary && fewest < FEW_EVENTS;
}

// The effective size, cut so that it implies no more events or non-events than were seen:
// one event with a weight of 50 is still one event.
static double score_size(const pb_evidence *evidence, int arm, double risk) {
  const double events = evidence->events[arm];
  double size = evidence->effective_rows[arm];
  if (size * risk > events) size = events / risk;
  if (size * (1 - risk) > evidence->rows[arm] - events) {
    size = (evidence->rows[arm] - events) / (1 - risk);
  }
  return size;
}

static void score_interval(const inference *self) {
  explain(self, "An arm has under 5 events or non-events, so both errors are too small.");
  double risks[PB_ARMS];
  double sizes[PB_ARMS];
  for (int arm = 0; arm < PB_ARMS; arm++) {
    risks[arm] = risk_in(self, arm);
    sizes[arm] = score_size(self->evidence, arm, risks[arm]);
  }
  if (risks_are_possible(self) && sizes[PB_CONTROL] > 0 && sizes[PB_TREATED] > 0) {
    const pb_limits limits = pb_score_limits(self->evidence->scale, risks, sizes, self->z);
    if (limits.lower != 0 || isfinite(limits.upper)) {
      explain(self, "This is a score interval on the effective sample sizes.");
      set_limits(self, "score", limits);
      return;
    }
  }
  explain(self, "These data give no score interval either.");
}

// ---- The replicates ----

static int ascending(const void *left, const void *right) {
  const double a = *(const double *)left;
  const double b = *(const double *)right;
  return (a > b) - (a < b);
}

// `sorted` has room for every replicate. Returns how many did not fail.
static int64_t sort_replicates(const pb_evidence *evidence, double *sorted) {
  int64_t count = 0;
  for (int64_t b = 0; b < evidence->replicate_count; b++) {
    const double value =
        to_working_scale(evidence->scale, evidence->replicates[b * evidence->stride]);
    if (evidence->scale == PB_DIFFERENCE ? isfinite(value) : !isnan(value)) sorted[count++] = value;
  }
  qsort(sorted, (size_t)count, sizeof *sorted, ascending);
  return count;
}

// NaN for under two values, or with an infinite one.
static double standard_deviation(const double *sorted, int64_t count) {
  if (count < 2) return NAN;
  const double range = sorted[count - 1] - sorted[0];
  if (range == 0 || !isfinite(range)) return range == 0 ? 0 : NAN;
  // In units of the range, so that no square overflows or vanishes.
  double mean = 0;
  for (int64_t b = 0; b < count; b++) mean += (sorted[b] - sorted[0]) / range;
  mean /= (double)count;
  double squares = 0;
  for (int64_t b = 0; b < count; b++) {
    const double deviation = (sorted[b] - sorted[0]) / range - mean;
    squares += deviation * deviation;
  }
  return range * sqrt(squares / (double)(count - 1));
}

// The replicate of rank (count + 1) * share, interpolated; NaN if there is no such rank.
static double quantile(const inference *self, double share) {
  const double last = (double)self->count;
  const double rank = (last + 1) * share;
  const double whole = floor(rank + 1e-9);
  const double part = rank - whole;
  if (!(whole >= 1 && rank <= last + 1e-9)) return NAN;
  const double *below = &self->sorted[(int64_t)whole - 1];
  if (part <= 1e-9 || whole == last || isinf(below[0])) return below[0];
  return below[0] + part * (below[1] - below[0]);
}

// BCa's share for the normal quantile z: P(z0 + (z0 + z) / (1 - a (z0 + z))), where P(z0) is
// the share of replicates under the estimate. NaN where that is not monotone.
static double bca_share(const inference *self, double z) {
  double under = 0;
  for (int64_t b = 0; b < self->count && self->sorted[b] <= self->centre; b++) {
    under += self->sorted[b] < self->centre ? 1 : 0.5;
  }
  const double bias = pb_normal_quantile(under / (double)self->count);
  const double divisor = 1 - self->evidence->acceleration * (bias + z);
  return divisor > 0 ? pb_normal_probability(bias + (bias + z) / divisor) : NAN;
}

// Returns whether `se` is more than rounding error, and explains if it is not.
static bool check_spread(const inference *self, double se) {
  const pb_effect *effect = self->effect;
  const double size = self->evidence->scale == PB_DIFFERENCE
                          ? fmax(fabs(effect->mean_treated), fabs(effect->mean_control))
                          : 1;
  if (!(se <= 64 * DBL_EPSILON * size)) return true;
  explain(self,
          "There is no interval, since the estimate does not vary from sample to sample. "
          "Check that the outcome varies within the arms.");
  return false;
}

static void symmetric_interval(const inference *self, const char *method, double se) {
  if (isnan(se)) {
    explain(self,
            pb_arena_print(self->arena, "There is no %s interval without that error.", method));
  } else if (check_spread(self, se)) {
    set_working_limits(self, method, self->centre - self->z * se, self->centre + self->z * se);
  }
}

static void bootstrap_interval(const inference *self, pb_interval method) {
  const char *name = pb_interval_names[method];
  const double low = quantile(self, method == PB_BCA ? bca_share(self, -self->z) : self->tail);
  const double high = quantile(self, method == PB_BCA ? bca_share(self, self->z) : 1 - self->tail);
  if (method == PB_NORMAL ? self->count < FEWEST_FOR_NORMAL : isnan(low) || isnan(high)) {
    explain(self, pb_arena_print(self->arena,
                                 "%" PRId64 " replicates are too few for a %s interval at this "
                                 "level, so the sandwich one stands in. Raise --replicates.",
                                 self->count, name));
    symmetric_interval(self, "sandwich", self->effect->se_sandwich);
  } else if (method == PB_NORMAL) {
    symmetric_interval(self, name, self->effect->se);
  } else if (method == PB_BASIC) {
    set_working_limits(self, name, 2 * self->centre - high, 2 * self->centre - low);
  } else {
    set_working_limits(self, name, low, high);
  }
}

static void choose_interval(const inference *self, pb_interval method) {
  const pb_effect *effect = self->effect;
  const int64_t total = self->evidence->replicate_count;
  if (isfinite(self->centre) && self->count >= 2 && isnan(effect->se)) {
    explain(self, "Some replicates have a ratio of 0 or infinity, so there is no bootstrap error.");
  }
  if (has_few_events(self->evidence)) {
    score_interval(self);
  } else if (!isfinite(self->centre)) {
    if (!effect->reason) explain(self, "A ratio of 0 has no interval on the log scale.");
  } else if (total == 0) {
    symmetric_interval(self, "sandwich", effect->se_sandwich);
  } else if (100 * effect->failed > total) {
    explain(self, pb_arena_print(self->arena,
                                 "There is no bootstrap interval, since %" PRId64 " of %" PRId64
                                 " replicates failed, which is over 1%%. Try fewer terms, or "
                                 "--resample exponential if it was not used.",
                                 effect->failed, total));
  } else if (check_spread(self, effect->se)) {
    bootstrap_interval(self, method);
  }
}

pb_status pb_infer(const pb_evidence *evidence, pb_interval method, double level, pb_effect *effect,
                   pb_arena *arena, pb_error *error) {
  double *sorted = calloc((size_t)evidence->replicate_count + 1, sizeof *sorted);
  if (!sorted) return PB_OUT_OF_MEMORY(error);
  inference self = {evidence, effect, arena, .tail = (1 - level) / 2, .sorted = sorted};
  self.z = -pb_normal_quantile(self.tail);
  self.count = sort_replicates(evidence, sorted);

  effect->interval = effect->reason = NULL;
  effect->lower = effect->upper = NAN;
  effect->failed = evidence->replicate_count - self.count;
  check_estimate(&self);
  effect->se = isfinite(self.centre) ? standard_deviation(sorted, self.count) : NAN;
  choose_interval(&self, method);
  free(sorted);
  return arena->failed ? PB_OUT_OF_MEMORY(error) : PB_OK;
}
