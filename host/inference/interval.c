// Chooses one effect's interval, and explains the choice.
#include "host/inference/interval.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

#include "host/inference/critical.h"
#include "host/inference/few_events.h"
#include "host/inference/instrument.h"
#include "host/inference/replicates.h"
#include "host/inference/tails.h"
#include "host/text/plain_locale.h"
#include "kernels/base/status.h"

enum { FEWEST_FOR_NORMAL = 30 };

// One effect in the making. Ratios are on the log scale here.
typedef struct inference {
  const pb_evidence *evidence;
  pb_effect *effect;
  pb_arena *arena;
  double tail;  // the share outside each limit
  double centre;
  pb_sample sample;  // the replicates that did not fail
} inference;

// Adds a sentence to the effect's reason. NULL, from a full arena, is reported by pb_infer.
static void explain(const inference *self, const char *sentence) {
  const char *before = self->effect->reason;
  if (!sentence) return;
  self->effect->reason = before ? pb_arena_print(self->arena, "%s %s", before, sentence) : sentence;
}

#define EXPLAIN(self, ...) explain(self, pb_arena_print((self)->arena, __VA_ARGS__))

static bool compares_subgroups(const inference *self) {
  return self->evidence->side_count == 4 || self->effect->versus;
}

static bool has_means(const inference *self) {
  return !self->evidence->instrument && !compares_subgroups(self);
}

static double critical_value(const inference *self) {
  return pb_critical_value(self->evidence->clusters, self->tail);
}

// `limits` are on the effect's own scale.
static void set_limits(const inference *self, const char *method, pb_limits limits) {
  self->effect->interval = method;
  self->effect->lower = isfinite(limits.lower) ? limits.lower : NAN;
  self->effect->upper = isfinite(limits.upper) ? limits.upper : NAN;
  if (isnan(self->effect->upper)) explain(self, "The interval has no upper limit.");
}

// `below` and `above` are added to the estimate on the working scale.
static void set_offsets(const inference *self, const char *method, double below, double above) {
  set_limits(
      self, method,
      pb_from_working_scale(self->evidence->scale, self->centre + below, self->centre + above));
}

// ---- The estimate itself ----

static const char *why_no_ratio(const inference *self) {
  const pb_evidence *evidence = self->evidence;
  const pb_side *treated = &evidence->sides[PB_TREATED];
  const bool odds = evidence->scale == PB_ODDS_RATIO;
  if (odds && !pb_means_are_possible(evidence, self->effect)) {
    return "A risk outside 0 to 1 has no odds.";
  }
  if (pb_has_negative_mean(evidence, self->effect)) {
    return evidence->family == PB_COUNTS ? "A ratio is undefined for a negative rate."
                                         : "A ratio is undefined for a negative risk.";
  }
  if (evidence->sides[PB_CONTROL].events == 0) {
    return "A ratio is undefined, since no control had the event.";
  }
  if (odds && treated->events == treated->rows) {
    return "The odds ratio is undefined, since every treated row had the event.";
  }
  return NULL;
}

static const char *why_no_ratio_of_ratios(const pb_evidence *evidence) {
  for (int s = 0; s < evidence->side_count; s++) {
    const pb_side *side = &evidence->sides[s];
    if (side->events == 0 || (evidence->scale == PB_ODDS_RATIO && side->events == side->rows)) {
      return "The subgroups' ratios cannot be compared, since one is 0 or undefined.";
    }
  }
  return NULL;
}

// Why the estimate is no number, or NULL if it is one.
static const char *why_undefined(const inference *self) {
  const pb_evidence *evidence = self->evidence;
  const bool has_events = evidence->family == PB_BINOMIAL || evidence->family == PB_COUNTS;
  if (has_events && pb_is_ratio(evidence->scale)) {
    const char *why = has_means(self) ? why_no_ratio(self) : why_no_ratio_of_ratios(evidence);
    if (why) return why;
  }
  if (isfinite(self->effect->estimate)) return NULL;
  if (compares_subgroups(self)) return "One of the subgroups has no estimate on this scale.";
  if (evidence->instrument) return "The instrument does not move the treatment.";
  return "These means give no finite estimate on this scale.";
}

static void check_estimate(inference *self) {
  pb_effect *effect = self->effect;
  const bool knows_means = has_means(self) && !isnan(effect->mean_treated + effect->mean_control);
  if (knows_means && !pb_means_are_possible(self->evidence, effect)) {
    EXPLAIN(self,
            "An adjusted %s, as this estimator allows when weights are extreme or events are few.",
            self->evidence->family == PB_COUNTS ? "rate is negative" : "risk lies outside 0 to 1");
  }
  const char *undefined = why_undefined(self);
  if (undefined) effect->estimate = NAN;
  explain(self, undefined);
  self->centre = pb_to_working_scale(self->evidence->scale, effect->estimate);
  if (!isfinite(self->centre) || !isfinite(effect->se_sandwich)) effect->se_sandwich = NAN;
  if (!isfinite(effect->mean_treated)) effect->mean_treated = NAN;
  if (!isfinite(effect->mean_control)) effect->mean_control = NAN;
}

// Returns whether `se` is more than rounding error, and explains if it is not.
static bool check_spread(const inference *self, double se) {
  const pb_effect *effect = self->effect;
  const double level = has_means(self)
                           ? fmax(fabs(effect->mean_treated), fabs(effect->mean_control))
                           : fabs(effect->estimate);
  if (!(se <= 64 * DBL_EPSILON * (pb_is_ratio(self->evidence->scale) ? 1 : level))) return true;
  explain(self,
          "There is no interval, since the estimate does not vary from sample to sample. "
          "Check that the outcome varies within the arms.");
  return false;
}

// ---- Where the usual errors mislead ----

static void few_events_interval(const inference *self) {
  const pb_evidence *evidence = self->evidence;
  const bool counts = evidence->family == PB_COUNTS;
  const char *side = evidence->instrument && !compares_subgroups(self)
                         ? (evidence->side_count == 1 ? "The sample" : "An arm of the instrument")
                         : "An arm";
  EXPLAIN(self, "%s has under 5 events%s, so both errors are too small.", side,
          counts ? "" : " or non-events");
  if (!has_means(self) || pb_uses_times(evidence->scale)) {
    explain(self, "There is therefore no interval.");
    return;
  }
  const pb_limits limits = pb_few_event_limits(evidence, self->effect, critical_value(self));
  if (isnan(limits.lower)) {
    explain(self, "These data give no score interval either.");
    return;
  }
  EXPLAIN(self, "This is a score interval on the effective %s%s.",
          counts ? "person-time" : "sample sizes",
          evidence->clusters > 0 ? ", which ignores any likeness within clusters" : "");
  set_limits(self, PB_SCORE, limits);
}

static void weak_instrument_interval(const inference *self) {
  const pb_instrument_evidence *instrument = self->evidence->instrument;
  const double f = pb_first_stage_f(instrument);
  if (compares_subgroups(self)) {
    explain(self, "There is no interval, since the instrument is weak in one of the subgroups.");
    return;
  }
  if (isnan(f + instrument->variances[0])) {
    explain(self, "There is no interval, since the first stage's strength is undefined.");
    return;
  }
  if (!check_spread(self, self->effect->se_sandwich)) return;
  EXPLAIN(self,
          "The first stage's F is under %g, so this is an Anderson-Rubin interval, which "
          "holds however weak the instrument is.",
          PB_STRONG_F);
  const pb_confidence_set set = pb_anderson_rubin(instrument, critical_value(self));
  self->effect->interval = PB_ANDERSON_RUBIN;
  if (set.shape == PB_SET_BOUNDED) {
    set_limits(self, PB_ANDERSON_RUBIN, set.ends);
  } else if (set.shape == PB_SET_TWO_RAYS) {
    EXPLAIN(self, "It is two rays: every value up to %.4g, and every value from %.4g.",
            set.ends.lower, set.ends.upper);
  } else {
    explain(self, "It is the whole line: these data rule out no value.");
  }
}

// ---- The usual intervals ----

// Returns whether `se` can give an interval, and explains if it cannot.
static bool check_error(const inference *self, const char *method, double se) {
  if (isnan(se)) EXPLAIN(self, "There is no %s interval without that error.", method);
  return !isnan(se) && check_spread(self, se);
}

// Returns whether they need widening.
static bool allow_for_tails(const inference *self, bool widens, pb_limits *offsets) {
  pb_limits wider = *offsets;
  if (!pb_allow_for_tails(self->evidence, self->tail, &wider)) return false;
  EXPLAIN(self, "A few %s carry much of the error, so the interval %s.",
          self->evidence->clusters > 0 ? "clusters" : "rows",
          widens ? "is widened" : "may be too narrow. A bootstrap one allows for that");
  if (widens) *offsets = wider;
  return true;
}

static void sandwich_interval(const inference *self) {
  const double se = self->effect->se_sandwich;
  if (!check_error(self, "sandwich", se)) return;
  pb_limits offsets = {-critical_value(self) * se, critical_value(self) * se};
  (void)allow_for_tails(self, self->evidence->is_learned, &offsets);
  set_offsets(self, "sandwich", offsets.lower, offsets.upper);
}

// Sets limits that were read from the replicates, on the working scale.
static void set_bootstrap_limits(const inference *self, const char *method, double lower,
                                 double upper) {
  const int64_t clusters = self->evidence->clusters;
  const double stretch = pb_cluster_stretch(clusters, self->tail);
  if (stretch > 1.05) {
    EXPLAIN(self, "With only %" PRId64 " clusters, the interval is widened by %.0f%%.", clusters,
            100 * (stretch - 1));
  }
  pb_limits offsets = {stretch * (lower - self->centre), stretch * (upper - self->centre)};
  if (!allow_for_tails(self, true, &offsets) && clusters == 0) {
    set_limits(self, method, pb_from_working_scale(self->evidence->scale, lower, upper));
    return;
  }
  set_offsets(self, method, offsets.lower, offsets.upper);
}

// The quantile that stands for the normal quantile `z`, whose share is `share`.
static double quantile(const inference *self, pb_interval method, double share, double z) {
  if (method == PB_BCA) {
    share = pb_sample_bca_share(self->sample, self->centre, self->evidence->acceleration, z);
  }
  return pb_sample_quantile(self->sample, share);
}

// A widened interval starts as the normal one, or without an error as the percentile one.
static void bootstrap_interval(const inference *self, pb_interval method) {
  const char *name = pb_interval_label(method);
  const double z = pb_critical_value(0, self->tail);
  const double se = self->effect->se;
  const bool is_normal = method == PB_NORMAL || (method == PB_WIDENED && !isnan(se));
  double low = is_normal ? self->centre - z * se : quantile(self, method, self->tail, -z);
  double high = is_normal ? self->centre + z * se : quantile(self, method, 1 - self->tail, z);
  if (is_normal ? self->sample.count < FEWEST_FOR_NORMAL : isnan(low) || isnan(high)) {
    const bool has_sandwich = !isnan(self->effect->se_sandwich);
    EXPLAIN(self,
            "%" PRId64
            " replicates are too few for a %s interval at this level%s. Raise --replicates.",
            self->sample.count, name, has_sandwich ? ", so the sandwich one stands in" : "");
    if (has_sandwich) sandwich_interval(self);
    return;
  }
  if (is_normal && !check_error(self, name, se)) return;
  if (method == PB_WIDENED) {
    low += pb_lower_allowance(self->evidence);
    high += pb_upper_allowance(self->evidence);
  }
  if (method == PB_BASIC) {
    set_bootstrap_limits(self, name, 2 * self->centre - high, 2 * self->centre - low);
  } else {
    set_bootstrap_limits(self, name, low, high);
  }
}

static void choose_interval(const inference *self, pb_interval method) {
  const pb_evidence *evidence = self->evidence;
  const pb_effect *effect = self->effect;
  const int64_t total = evidence->replicate_count;
  if (isfinite(self->centre) && self->sample.count >= 2 && isnan(effect->se)) {
    explain(self, "Some replicates have a ratio of 0 or infinity, so there is no bootstrap error.");
  }
  if (evidence->clusters == 1) {
    explain(self, "There is no interval, since all these rows are in one cluster.");
  } else if (pb_has_few_events(evidence)) {
    few_events_interval(self);
  } else if (evidence->instrument && !(pb_first_stage_f(evidence->instrument) >= PB_STRONG_F)) {
    weak_instrument_interval(self);
  } else if (!isfinite(self->centre)) {
    if (!effect->reason) explain(self, "A ratio of 0 has no interval on the log scale.");
  } else if (total == 0 && method == PB_WIDENED && isnan(effect->se_sandwich)) {
    explain(self, "A penalised fit has no sandwich error, so its interval needs --replicates.");
  } else if (total == 0) {
    sandwich_interval(self);
  } else if (100 * effect->failed > total) {
    EXPLAIN(self,
            "There is no bootstrap interval, since %" PRId64 " of %" PRId64
            " replicates failed, which is over 1%%. Try fewer terms, or "
            "--resample exponential if it was not used.",
            effect->failed, total);
  } else if (check_spread(self, effect->se)) {
    bootstrap_interval(self, method);
  }
}

pb_status pb_infer(const pb_evidence *evidence, pb_interval method, double level, pb_effect *effect,
                   pb_arena *arena, pb_error *error) {
  const int64_t total = evidence->replicate_count;
  double *values = calloc((size_t)total + 1, sizeof *values);
  if (!values) return PB_OUT_OF_MEMORY(error);
  for (int64_t b = 0; b < total; b++) values[b] = pb_working_replicate(evidence, b);
  inference self = {evidence, effect, arena, .tail = (1 - level) / 2,
                    .sample = pb_sample_sort(values, total)};

  effect->interval = effect->reason = NULL;
  effect->lower = effect->upper = effect->lower_simultaneous = effect->upper_simultaneous = NAN;
  effect->estimate_calibrated = effect->lower_calibrated = effect->upper_calibrated = NAN;
  effect->bias_allowance = evidence->bias != 0 ? evidence->bias : NAN;
  effect->failed = total - self.sample.count;
  check_estimate(&self);
  effect->se = isfinite(self.centre) ? pb_sample_deviation(self.sample) : NAN;
  PB_IN_PLAIN_LOCALE(choose_interval(&self, method));
  free(values);
  return arena->failed ? PB_OUT_OF_MEMORY(error) : PB_OK;
}
