// What a conclusion adds for event times: the bands around the curves, from the ledger, and the
// reasons for the risks that are unknown.
#include "host/effect/conclusion.h"
#include "host/effect/events/events.h"
#include "host/inference/critical.h"
#include "host/inference/few_events.h"
#include "host/inference/replicates.h"
#include "host/report/words.h"
#include "host/text/plain_locale.h"

// Percentile limits, under the same conditions as an effect's. `replicates` are `width` apart.
static void set_band(const pb_result *result, const pb_outcome_report *report,
                     const double *replicates, double *values, pb_curve_point *point,
                     int weighting) {
  const int64_t count = result->bootstrap.replicates;
  const int64_t others = point->at_risk + point->exits[PB_COMPETING];
  point->lower[weighting] = point->upper[weighting] = NAN;
  if (pb_min(point->exits[PB_EVENT], others) < PB_FEW_EVENTS || report->clusters == 1) return;
  if (isnan(point->risk[weighting])) return;
  for (int64_t b = 0; b < count; b++) values[b] = replicates[b * result->ledger.width];
  const pb_sample sample = pb_sample_sort(values, count);
  const double tail = (1 - result->options.level) / 2;
  if (100 * (count - sample.count) > count || isnan(pb_sample_quantile(sample, tail))) return;
  const double stretch = pb_cluster_stretch(report->clusters, tail);
  const double risk = point->risk[weighting];
  point->lower[weighting] = fmax(0, risk + stretch * (pb_sample_quantile(sample, tail) - risk));
  point->upper[weighting] = fmin(1, risk + stretch * (pb_sample_quantile(sample, 1 - tail) - risk));
}

void pb_find_bands(pb_result *result, pb_arena *scratch) {
  const pb_options *options = &result->options;
  const int64_t length = result->curve_length;
  double *values = PB_NEW(scratch, double, result->bootstrap.replicates);
  const int64_t first = pb_wanted_replicates(options).first * result->ledger.width +
                        PB_LINE_VALUES + result->effect_count + result->difference_count;
  for (int64_t index = 0; values && length > 0 && index < result->outcome_count; index++) {
    const pb_outcome_report *report = &result->outcomes[index];
    for (int k = 0; k < options->estimator_count; k++) {
      for (int64_t i = 0; i < result->arm_count * length; i++) {
        const int64_t curve = pb_curve_place(options, result->arm_count, index, k, PB_CONTROL);
        set_band(result, report, result->ledger.cells + first + curve * length + i, values,
                 &report->curves[i], pb_weighting_of(options->estimators[k]));
      }
    }
  }
}

static void explain_short_arm(pb_result *result, const pb_outcome_report *report, int arm) {
  const pb_curve_point *points = report->curves + arm * result->curve_length;
  if (pb_reaches_horizon(points, result->curve_length)) return;
  const char *reason = pb_arena_print(
      &result->arena,
      "No row with %s is followed as far as the horizon, so its risk there is unknown. Its curve "
      "ends at %.10g.",
      pb_arm_condition(result, arm, &result->arena), pb_curve_reach(points, result->curve_length));
  pb_effect *effects = result->effects + report->first_effect;
  for (pb_effect *effect = effects; effect < effects + report->effect_count; effect++) {
    const bool has_arm = arm == PB_CONTROL || strcmp(effect->treated, result->arm_levels[arm]) == 0;
    if (has_arm && pb_scale_named(effect->scale) != PB_HAZARD_RATIO) effect->reason = reason;
  }
}

void pb_explain_unknown_risks(pb_result *result) {
  for (int64_t i = 0; result->curve_length > 0 && i < result->outcome_count * result->arm_count;
       i++) {
    PB_IN_PLAIN_LOCALE(explain_short_arm(result, &result->outcomes[i / result->arm_count],
                                         (int)(i % result->arm_count)));
  }
}
