#include "host/diagnostics/controls.h"

#include <math.h>
#include <string.h>

#include "host/inference/normal.h"
#include "kernels/base/status.h"

// An effect on the scale of the fit.
typedef struct member {
  pb_effect *effect;
  const pb_outcome_report *report;
  bool is_withheld;
  bool is_taken;  // into a fit
  double value;
  double below, above;  // the standard errors that its two limits imply
} member;

static bool is_log(const pb_effect *effect) {
  return pb_is_ratio(pb_scale_named(effect->scale));
}

// A difference of risks, rates or times grows with how common its outcome is, so the controls' tell
// nothing of another's. A difference of means is comparable in standard deviations.
static bool is_comparable(const pb_outcome_report *report, const pb_effect *effect) {
  return is_log(effect) || report->outcome.family == PB_GAUSSIAN;
}

static double to_fit_scale(const member *self, double value) {
  return is_log(self->effect) ? log(value) : value / self->report->spread;
}

static double from_fit_scale(const member *self, double value) {
  const double own = is_log(self->effect) ? exp(value) : value * self->report->spread;
  return isfinite(own) ? own : NAN;
}

static member measure(const pb_outcome_report *report, pb_effect *effect, bool is_withheld,
                      double tail) {
  member self = {effect, report, .is_withheld = is_withheld};
  const double critical = -pb_normal_quantile(tail);
  self.value = effect->interval ? to_fit_scale(&self, effect->estimate) : NAN;
  self.below = (self.value - to_fit_scale(&self, effect->lower)) / critical;
  self.above = (to_fit_scale(&self, effect->upper) - self.value) / critical;
  // The controls measure a penalty's bias with the rest, so its allowance is left out.
  if (effect->interval && strcmp(effect->interval, pb_interval_names[PB_WIDENED]) == 0)
    self.below = self.above = fmin(self.below, self.above);
  return self;
}

static pb_null_estimate estimate_of(const member *self) {
  return (pb_null_estimate){self->value, (self->below + self->above) / 2};
}

// The fit would give away an estimate that masking hides, and every format must show the same fit.
static bool is_usable(const member *self) {
  const pb_null_estimate estimate = estimate_of(self);
  return !self->is_withheld && isfinite(estimate.value + estimate.error) && estimate.error > 0;
}

static bool is_alike(const pb_effect *first, const pb_effect *second) {
  return strcmp(first->scale, second->scale) == 0 &&
         strcmp(first->estimator, second->estimator) == 0 &&
         strcmp(first->treated, second->treated) == 0 &&
         (!first->subgroup || strcmp(first->subgroup, second->subgroup) == 0);
}

// Each limit keeps its own error, and so the interval keeps its skew.
static void calibrate(const member *self, const pb_bias_forecast *forecast, double tail) {
  if (!isfinite(self->value)) return;
  pb_effect *effect = self->effect;
  effect->estimate_calibrated = from_fit_scale(self, self->value - forecast->mean);
  if (is_log(effect) && effect->lower == 0) effect->lower_calibrated = 0;
  if (isfinite(self->below)) {
    const double reach = pb_bias_limit(forecast, fmax(self->below, 0), tail, 1);
    effect->lower_calibrated = from_fit_scale(self, self->value - reach);
  }
  if (isfinite(self->above)) {
    const double reach = pb_bias_limit(forecast, fmax(self->above, 0), tail, -1);
    effect->upper_calibrated = from_fit_scale(self, self->value - reach);
  }
}

static void add_point(pb_systematic_error *fit, const member *self) {
  const pb_effect *effect = self->effect;
  const bool is_control = self->report->outcome.is_control;
  const double none = fit->is_log;
  const pb_bias_point point = {
      effect->outcome, estimate_of(self), is_control,
      is_control && (effect->lower > none || effect->upper < none),
      is_control && (effect->lower_calibrated > none || effect->upper_calibrated < none)};
  fit->misses += point.misses;
  fit->still_misses += point.still_misses;
  fit->points[fit->point_count++] = point;
}

// `controls` is work space for `count`.
static void fit_family(pb_systematic_error *fit, member *const *family, int64_t count, double tail,
                       pb_null_estimate *controls, pb_arena *arena) {
  const pb_effect *first = family[0]->effect;
  *fit = (pb_systematic_error){first->estimator,
                               first->scale,
                               first->treated,
                               first->subgroup,
                               is_log(first),
                               family[0]->report->outcome.family,
                               .left_out = PB_NEW(arena, const char *, count),
                               .points = PB_NEW(arena, pb_bias_point, count)};
  if (arena->failed) return;
  for (int64_t i = 0; i < count; i++) {
    if (!family[i]->report->outcome.is_control) {
      fit->outcomes++;
    } else if (is_usable(family[i])) {
      controls[fit->used++] = estimate_of(family[i]);
    } else {
      fit->left_out[fit->left_out_count++] = family[i]->effect->outcome;
    }
  }
  fit->model = fit->used < PB_FEWEST_CONTROLS ? NULL : PB_NEW(arena, pb_bias_model, 1);
  if (fit->model) pb_fit_bias(controls, fit->used, fit->model);
  for (int64_t i = 0; i < count; i++) {
    if (fit->model) {
      const pb_null_estimate own = estimate_of(family[i]);
      const bool is_in_fit = family[i]->report->outcome.is_control && is_usable(family[i]);
      pb_bias_forecast forecast;
      pb_forecast_bias(fit->model, is_in_fit ? &own : NULL, &forecast);
      calibrate(family[i], &forecast, tail);
    }
    if (is_usable(family[i])) add_point(fit, family[i]);
  }
}

static pb_status calibrate_all(pb_result *result, const bool *withheld, pb_arena *scratch,
                               pb_error *error) {
  const double tail = (1 - result->options.level) / 2;
  member *members = PB_NEW(scratch, member, result->effect_count);
  member **family = PB_NEW(scratch, member *, result->effect_count);
  pb_null_estimate *controls = PB_NEW(scratch, pb_null_estimate, result->effect_count);
  pb_systematic_error *fits = PB_NEW(&result->arena, pb_systematic_error, result->effect_count);
  if (scratch->failed || !fits) return PB_OUT_OF_MEMORY(error);
  int64_t count = 0;
  for (int64_t k = 0; k < result->outcome_count; k++) {
    const pb_outcome_report *report = &result->outcomes[k];
    for (int64_t i = report->first_effect; i < report->first_effect + report->effect_count; i++) {
      if (is_comparable(report, &result->effects[i]))
        members[count++] = measure(report, &result->effects[i], withheld[i], tail);
    }
  }
  result->systematic_errors = fits;
  for (int64_t first = 0; first < count; first++) {
    if (members[first].is_taken) continue;
    int64_t size = 0;
    family[size++] = &members[first];
    for (int64_t i = first + 1; i < count; i++) {
      if (!is_alike(members[first].effect, members[i].effect)) continue;
      members[i].is_taken = true;
      family[size++] = &members[i];
    }
    fit_family(&fits[result->systematic_error_count++], family, size, tail, controls,
               &result->arena);
  }
  return result->arena.failed ? PB_OUT_OF_MEMORY(error) : PB_OK;
}

pb_status pb_calibrate_effects(pb_result *result, const bool *withheld, pb_error *error) {
  pb_arena scratch = {0};
  const pb_status status = calibrate_all(result, withheld, &scratch, error);
  pb_arena_free(&scratch);
  return status;
}
