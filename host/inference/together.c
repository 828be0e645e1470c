// Simultaneous limits for a family of effects. Each of the m effects that have an interval is
// allowed Sidak's share of the level, level^(1/m). Those with bootstrap intervals pool their
// shares in one max-|t| statistic, which gains from their correlation.
#include <stdlib.h>
#include <string.h>

#include "host/inference/critical.h"
#include "host/inference/few_events.h"
#include "host/inference/instrument.h"
#include "host/inference/normal.h"
#include "host/inference/replicates.h"
#include "host/inference/tails.h"
#include "kernels/base/status.h"

typedef struct family {
  const pb_evidence *const *evidence;  // [count]
  pb_effect *const *effects;           // [count]
  int64_t count;
  double sidak_tail;  // the share outside each limit
  double max_t;       // the critical value of the pooled effects; NaN if there is none
} family;

static bool has_interval(const pb_effect *effect, const char *method) {
  return effect->interval && strcmp(effect->interval, method) == 0;
}

static bool is_pooled(const pb_effect *effect) {
  for (const char *const *name = pb_interval_names; *name; name++) {
    if (has_interval(effect, *name)) return effect->se > 0;
  }
  return false;
}

// `largest` is [replicates]. An effect that failed in a replicate is left out of that maximum.
static double max_t_quantile(const family *self, double *largest, int64_t replicates,
                             double level) {
  for (int64_t b = 0; b < replicates; b++) largest[b] = NAN;
  for (int64_t i = 0; i < self->count; i++) {
    const pb_evidence *evidence = self->evidence[i];
    const pb_effect *effect = self->effects[i];
    if (!is_pooled(effect)) continue;
    const double centre = pb_to_working_scale(evidence->scale, effect->estimate);
    for (int64_t b = 0; b < replicates; b++) {
      largest[b] = fmax(largest[b], fabs(pb_working_replicate(evidence, b) - centre) / effect->se);
    }
  }
  return pb_sample_quantile(pb_sample_sort(largest, replicates), level);
}

static double half_width(const family *self, const pb_evidence *evidence, const pb_effect *effect) {
  if (!is_pooled(effect) || isnan(self->max_t)) {
    return pb_critical_value(evidence->clusters, self->sidak_tail) * effect->se_sandwich;
  }
  // t outgrows z towards the tail, so the stretch is taken as far out as the limit is.
  const double tail = fmax(pb_normal_probability(-self->max_t), self->sidak_tail);
  return self->max_t * pb_cluster_stretch(evidence->clusters, tail) * effect->se;
}

static pb_limits limits_of(const family *self, const pb_evidence *evidence,
                           const pb_effect *effect) {
  if (has_interval(effect, PB_SCORE)) {
    return pb_few_event_limits(evidence, effect,
                               pb_critical_value(evidence->clusters, self->sidak_tail));
  }
  if (has_interval(effect, PB_ANDERSON_RUBIN)) {
    const pb_confidence_set set = pb_anderson_rubin(
        evidence->instrument, pb_critical_value(evidence->clusters, self->sidak_tail));
    return set.shape == PB_SET_BOUNDED ? set.ends : (pb_limits){NAN, NAN};
  }
  const double centre = pb_to_working_scale(evidence->scale, effect->estimate);
  const double half = half_width(self, evidence, effect);
  const double widens = has_interval(effect, pb_interval_names[PB_WIDENED]);
  pb_limits offsets = {-half + widens * pb_lower_allowance(evidence),
                       half + widens * pb_upper_allowance(evidence)};
  if (is_pooled(effect) || evidence->is_learned)
    (void)pb_allow_for_tails(evidence, self->sidak_tail, &offsets);
  return pb_from_working_scale(evidence->scale, centre + offsets.lower, centre + offsets.upper);
}

// The outer of an effect's own limit and the family's. A missing limit is the outermost.
static double outer(double own, double shared, double (*choose)(double, double)) {
  return isfinite(own) && isfinite(shared) ? choose(own, shared) : NAN;
}

pb_status pb_infer_together(const pb_evidence *const *evidence, pb_effect *const *effects,
                            int64_t count, double level, pb_error *error) {
  double members = 0;
  double pooled = 0;
  int64_t replicates = 0;
  for (int64_t i = 0; i < count; i++) {
    effects[i]->lower_simultaneous = effects[i]->lower;
    effects[i]->upper_simultaneous = effects[i]->upper;
    members += effects[i]->interval != NULL;
    if (!is_pooled(effects[i])) continue;
    pooled++;
    replicates = evidence[i]->replicate_count;
  }
  if (members <= 1) return PB_OK;

  double *largest = calloc((size_t)replicates + 1, sizeof *largest);
  if (!largest) return PB_OUT_OF_MEMORY(error);
  family self = {evidence, effects, count, .sidak_tail = -expm1(log(level) / members) / 2};
  self.max_t = max_t_quantile(&self, largest, replicates, pow(level, pooled / members));
  free(largest);
  for (int64_t i = 0; i < count; i++) {
    pb_effect *effect = effects[i];
    if (!effect->interval) continue;
    const pb_limits limits = limits_of(&self, evidence[i], effect);
    effect->lower_simultaneous = outer(effect->lower, limits.lower, fmin);
    effect->upper_simultaneous = outer(effect->upper, limits.upper, fmax);
  }
  return PB_OK;
}
