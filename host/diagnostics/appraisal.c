// E-values, and how far the estimators disagree.
#include <string.h>

#include "host/diagnostics/verdict.h"
#include "host/inference/critical.h"
#include "host/inference/replicates.h"
#include "kernels/base/status.h"

// ---- E-values ----

// VanderWeele and Ding's RR + sqrt(RR (RR - 1)), from the logarithm of a ratio.
static double e_value(double log_ratio) {
  const double ratio = exp(fabs(log_ratio));
  return ratio + sqrt(ratio * (ratio - 1));
}

// A difference of d standard deviations is like a risk ratio of exp(0.91 d).
static double log_ratio(const pb_outcome_report *report, double value) {
  return report->outcome.family == PB_GAUSSIAN ? 0.91 * value / report->spread : log(value);
}

static pb_e_value find_e_value(const pb_result *result, const pb_outcome_report *report,
                               int64_t index) {
  const pb_effect *effect = &result->effects[index];
  const double estimate = log_ratio(report, effect->estimate);
  const double nearer = log_ratio(report, estimate > 0 ? effect->lower : effect->upper);
  pb_e_value found = {index, e_value(estimate), NAN};
  // An interval with no upper limit holds every larger value.
  if (effect->interval && !isnan(estimate))
    found.limit = nearer * estimate > 0 ? e_value(nearer) : 1;
  return found;
}

static void add_e_values(pb_result *result, pb_outcome_report *report) {
  pb_appraisal *appraisal = &report->appraisal;
  const char *scale = report->outcome.family == PB_GAUSSIAN ? "difference" : "ratio";
  appraisal->e_values = PB_NEW(&result->arena, pb_e_value, report->effect_count);
  for (int64_t i = 0; appraisal->e_values && i < report->effect_count; i++) {
    const int64_t index = report->first_effect + i;
    if (strcmp(result->effects[index].scale, scale) == 0)
      appraisal->e_values[appraisal->e_value_count++] = find_e_value(result, report, index);
  }
}

// ---- Disagreements ----

enum { WEIGHTED, MODELLED, DOUBLY_ROBUST, APPROACHES, STAND_INS = 3 };

// The first of an approach's estimators that was chosen; else -1.
static int64_t find_difference(const pb_result *result, const pb_outcome_report *report, int arm,
                               int approach) {
  static const pb_estimator estimators[APPROACHES][STAND_INS] = {
      {PB_IPW, PB_IPW_HT, PB_STRATA},
      {PB_GFORMULA, PB_GFORMULA, PB_GFORMULA},
      {PB_AIPW, PB_AIPW_HT, PB_IPWRA}};
  for (int k = 0; k < STAND_INS; k++) {
    for (int64_t i = report->first_effect; i < report->first_effect + report->effect_count; i++) {
      const pb_effect *effect = &result->effects[i];
      if (strcmp(effect->estimator, pb_estimator_names[estimators[approach][k]]) == 0 &&
          strcmp(effect->treated, result->arm_levels[arm]) == 0) {
        return i;
      }
    }
  }
  return -1;
}

static bool trusts_replicates(const pb_result *result, const pb_effect *effect) {
  return effect->interval &&
         strcmp(effect->interval, pb_interval_label(result->options.interval)) == 0;
}

// `gaps` is [replicates].
static pb_disagreement compare(const pb_result *result, int64_t clusters, int64_t first,
                               int64_t second, double *gaps) {
  const pb_effect *left = &result->effects[first];
  const pb_effect *right = &result->effects[second];
  const double gap = left->estimate - right->estimate;
  pb_disagreement found = {{first, second}, gap, {NAN, NAN}, false};
  if (!trusts_replicates(result, left) || !trusts_replicates(result, right)) return found;
  for (int64_t b = 0; b < result->bootstrap.replicates; b++) {
    const double *replicate = result->replicates + b * result->effect_count;
    gaps[b] = replicate[first] - replicate[second];
  }
  const pb_sample sample = pb_sample_sort(gaps, result->bootstrap.replicates);
  const double tail = (1 - result->options.level) / 2;
  const double stretch = pb_cluster_stretch(clusters, tail);
  found.limits = (pb_range){gap + stretch * (pb_sample_quantile(sample, tail) - gap),
                            gap + stretch * (pb_sample_quantile(sample, 1 - tail) - gap)};
  found.matters = (found.limits.low > 0 || found.limits.high < 0) && fabs(gap) > right->se / 10;
  return found;
}

static void add_disagreements(pb_result *result, pb_outcome_report *report, double *gaps) {
  static const int pairs[APPROACHES][2] = {
      {MODELLED, DOUBLY_ROBUST}, {WEIGHTED, DOUBLY_ROBUST}, {MODELLED, WEIGHTED}};
  pb_appraisal *appraisal = &report->appraisal;
  appraisal->disagreements =
      PB_NEW(&result->arena, pb_disagreement, (int64_t)APPROACHES * result->arm_count);
  for (int arm = PB_TREATED; appraisal->disagreements && arm < result->arm_count; arm++) {
    for (int k = 0; k < APPROACHES; k++) {
      const int64_t first = find_difference(result, report, arm, pairs[k][0]);
      const int64_t second = find_difference(result, report, arm, pairs[k][1]);
      if (first < 0 || second < 0) continue;
      appraisal->disagreements[appraisal->disagreement_count++] =
          compare(result, report->clusters, first, second, gaps);
    }
  }
}

pb_status pb_appraise_effects(pb_result *result, pb_error *error) {
  if (result->options.instrument) return PB_OK;
  pb_arena scratch = {0};
  double *gaps = PB_NEW(&scratch, double, result->bootstrap.replicates);
  for (int64_t k = 0; gaps && k < result->outcome_count; k++) {
    add_e_values(result, &result->outcomes[k]);
    add_disagreements(result, &result->outcomes[k], gaps);
  }
  const bool failed = scratch.failed || result->arena.failed;
  pb_arena_free(&scratch);
  return failed ? PB_OUT_OF_MEMORY(error) : PB_OK;
}
