// The masked copy, and in it each outcome's arms, models and effects.
#include "host/report/mask/mask.h"

#include "host/inference/few_events.h"
#include "host/report/phrase.h"

// ---- Arms ----

static bool has_small_arm(const pb_mask *mask, const pb_outcome_report *report) {
  for (int arm = 0; arm < mask->whole->arm_count; arm++) {
    if (pb_is_small(mask, report->arms[arm].rows)) return true;
  }
  return false;
}

// Whether its rows are all those of a shared model, or an earlier outcome's, give or take a few.
static bool nearly_repeats(const pb_mask *mask, int64_t index) {
  const pb_outcome_report *reports = mask->shown->outcomes;
  for (int arm = 0; mask->whole->wholes && arm < mask->whole->arm_count; arm++) {
    const int64_t all = mask->whole->wholes[index % mask->subgroups].arms[arm].rows;
    if (pb_is_small(mask, all - reports[index].arms[arm].rows)) return true;
  }
  for (int64_t k = index % mask->subgroups; k < index; k += mask->subgroups) {
    for (int arm = 0; !pb_hides_sizes(&reports[k]) && arm < mask->whole->arm_count; arm++) {
      if (pb_is_small(mask, reports[k].arms[arm].rows - reports[index].arms[arm].rows)) return true;
    }
  }
  return false;
}

static bool has_few_events(const pb_mask *mask, pb_family family, const pb_arm_report *arm) {
  return pb_is_small(mask, arm->rarest) || pb_is_small(mask, arm->events) ||
         (family == PB_BINOMIAL && pb_is_small(mask, arm->rows - arm->events));
}

static void mask_counts(const pb_mask *mask, pb_outcome_report *report, bool hides_sizes) {
  for (pb_arm_report *arm = report->arms; arm < report->arms + mask->whole->arm_count; arm++) {
    const int64_t scored = arm->rows + arm->rows_censored;
    int64_t *const tails[] = {&arm->rows_clipped, &arm->rows_without_counterpart};
    for (int k = 0; k < 2; k++) {
      if (hides_sizes || pb_is_small(mask, *tails[k]) || pb_is_small(mask, scored - *tails[k]))
        pb_hide_count(tails[k]);
    }
    for (int p = 0; p < PB_PERCENTILES; p++) {
      const double beyond = fmin(pb_percentile_points[p], 100 - pb_percentile_points[p]) / 100;
      if (beyond * (double)scored < (double)mask->shown->hidden_under)
        arm->score_percentiles[p] = NAN;
    }
    if (hides_sizes || has_few_events(mask, report->outcome.family, arm)) arm->events = PB_HIDDEN;
    if (!hides_sizes) continue;
    arm->rows = PB_HIDDEN;
    arm->person_time = arm->effective_rows = NAN;
  }
}

// Under a shared model the tails are counted in all the rows too, and the two may be close.
static void mask_arms(const pb_mask *mask, int64_t index) {
  pb_outcome_report *report = &mask->shown->outcomes[index];
  mask_counts(mask, report, has_small_arm(mask, report) || nearly_repeats(mask, index));
  for (int arm = 0; mask->whole->wholes && arm < mask->whole->arm_count; arm++) {
    pb_hide_count(&report->arms[arm].rows_clipped);
    pb_hide_count(&report->arms[arm].rows_without_counterpart);
  }
}

// The losses are functions of the counts of events, and the largest lambda of one column's. A
// chosen lambda is a known share of that, so it keeps two digits.
static void mask_penalty(const pb_mask *mask, pb_penalty_report *penalty) {
  penalty->largest_lambda = penalty->held_out_loss = penalty->null_loss = NAN;
  if (mask->whole->options.penalty != PB_PENALTY_CV) return;
  const double scale = pow(10, 1 - floor(log10(penalty->lambda)));
  penalty->lambda = round(penalty->lambda * scale) / scale;
}

// A flag's coefficient can be the log odds of two small counts, and its separated rows their sum.
static void mask_models(const pb_mask *mask, pb_outcome_report *report) {
  report->models = PB_COPY(mask->arena, pb_model_report, report->models, report->model_count);
  for (int m = 0; report->models && m < report->model_count; m++) {
    pb_model_report *model = &report->models[m];
    double *unknown = PB_NEW(mask->arena, double, model->term_count);
    for (int64_t j = 0; unknown && j < model->term_count; j++) unknown[j] = NAN;
    model->coefficients = unknown;
    pb_hide_count(&model->separated_rows);
    if (model->penalty.columns == 0) continue;
    model->term_count = 0;  // that a rare column is kept tells of the few rows that have it
    mask_penalty(mask, &model->penalty);
  }
}

// ---- Effects ----

// An adjusted risk times its arm's size is close to the count of events, so few events hide every
// estimate. Hidden sizes hide those that are plain fractions of them.
static bool withholds(const pb_mask *mask, int64_t index, const char *estimator) {
  const pb_outcome_report *report = &mask->whole->outcomes[index];
  for (int arm = 0; arm < mask->whole->arm_count; arm++) {
    if (has_few_events(mask, report->outcome.family, &report->arms[arm])) return true;
  }
  if (has_small_arm(mask, report)) return true;
  const bool is_plain = pb_same_text(estimator, pb_estimator_names[PB_CRUDE]) ||
                        (mask->whole->covariate_count == 0 && !mask->whole->options.propensity);
  return is_plain && pb_hides_sizes(&mask->shown->outcomes[index]);
}

// With event times, a risk's score interval tells how few rows are known to have been spared.
static bool withholds_effect(const pb_mask *mask, int64_t index, const pb_effect *effect) {
  const pb_curve_point *curves = mask->whole->outcomes[index].curves;
  const bool is_of_risks = curves && !pb_uses_times(pb_scale_named(effect->scale));
  for (int arm = 0; is_of_risks && arm < mask->whole->arm_count; arm++) {
    const pb_curve_point *last = &curves[(arm + 1) * mask->whole->curve_length - 1];
    const int64_t spared = last->at_risk + last->exits[PB_COMPETING];
    if (spared < PB_FEW_EVENTS && pb_is_small(mask, spared)) return true;
  }
  return withholds(mask, index, effect->estimator);
}

// `effect` concerns these two reports, or one twice. Returns whether it is withheld.
static bool mask_effect(const pb_mask *mask, int64_t first, int64_t second, pb_effect *effect) {
  const pb_outcome_report *reports = mask->shown->outcomes;
  if (pb_hides_sizes(&reports[first]) || pb_hides_sizes(&reports[second]))
    effect->rows_used = PB_HIDDEN;
  if (!withholds_effect(mask, first, effect) && !withholds_effect(mask, second, effect))
    return false;
  effect->estimate = effect->mean_treated = effect->mean_control = NAN;
  effect->se = effect->se_sandwich = effect->bias_allowance = NAN;
  effect->lower = effect->upper = effect->lower_simultaneous = effect->upper_simultaneous = NAN;
  effect->estimate_calibrated = effect->lower_calibrated = effect->upper_calibrated = NAN;
  effect->failed = PB_HIDDEN;
  effect->interval = NULL;
  effect->reason = PB_PHRASE(mask->arena,
                             "Withheld, since it would give away a count under %s. With "
                             "--min-cell 0 it is shown.",
                             pb_phrase_count(mask->arena, mask->shown->hidden_under));
  return true;
}

static void hide_replicates(const pb_mask *mask, int64_t effect) {
  pb_result *shown = mask->shown;
  const int64_t count = shown->bootstrap.replicates * shown->effect_count;
  if (shown->replicates == mask->whole->replicates)
    shown->replicates = PB_COPY(mask->arena, double, shown->replicates, count);
  for (int64_t i = effect; shown->replicates && i < count; i += shown->effect_count)
    shown->replicates[i] = NAN;
}

static void mask_effects(const pb_mask *mask, int64_t index) {
  pb_outcome_report *report = &mask->shown->outcomes[index];
  pb_appraisal *appraisal = &report->appraisal;
  for (int64_t i = report->first_effect; i < report->first_effect + report->effect_count; i++) {
    if (mask_effect(mask, index, index, &mask->shown->effects[i])) hide_replicates(mask, i);
  }
  if (report->curves) {
    const bool by_weighting[] = {withholds(mask, index, pb_estimator_names[PB_CRUDE]),
                                 withholds(mask, index, NULL)};
    pb_mask_curves(mask, report, by_weighting);
  }
  if (withholds(mask, index, NULL)) {
    *appraisal = (pb_appraisal){0};
    report->first_stage_count = 0;
  }
  const pb_appraisal before = *appraisal;
  appraisal->e_values = PB_NEW(mask->arena, pb_e_value, before.e_value_count);
  appraisal->e_value_count = 0;
  for (int i = 0; appraisal->e_values && i < before.e_value_count; i++) {
    if (!isnan(mask->shown->effects[before.e_values[i].effect].estimate))
      appraisal->e_values[appraisal->e_value_count++] = before.e_values[i];
  }
}

// They are in the order of the effects, without each outcome's first subgroup.
static void mask_differences(const pb_mask *mask) {
  pb_effect *difference = mask->shown->differences;
  const pb_effect *end = difference + mask->shown->difference_count;
  for (int64_t k = 0; k < mask->whole->outcome_count; k++) {
    const int64_t first = k - k % mask->subgroups;
    for (int64_t i = 0; k > first && i < mask->whole->outcomes[k].effect_count; i++) {
      if (difference < end) mask_effect(mask, first, k, difference++);
    }
  }
}

const bool *pb_find_withheld(const pb_result *result, pb_arena *arena) {
  bool *withheld = PB_NEW(arena, bool, result->effect_count);
  pb_result shown = *result;
  shown.hidden_under = result->options.min_cell;
  shown.outcomes = PB_COPY(arena, pb_outcome_report, result->outcomes, result->outcome_count);
  if (arena->failed) return NULL;
  const pb_mask mask = {result, &shown, pb_result_subgroup_count(result), arena};
  for (int64_t k = 0; k < result->outcome_count; k++) {
    const pb_outcome_report *report = &result->outcomes[k];
    mask_arms(&mask, k);
    for (int64_t i = report->first_effect; i < report->first_effect + report->effect_count; i++)
      withheld[i] = withholds_effect(&mask, k, &result->effects[i]);
  }
  return withheld;
}

// ---- The copy ----

const pb_result *pb_shown_result(const pb_result *result, bool always_masks, pb_arena *arena) {
  const pb_options *options = &result->options;
  if (options->min_cell <= 1 || !(always_masks || pb_options_given(options, "min-cell")))
    return result;
  pb_result *shown = PB_COPY(arena, pb_result, result, 1);
  if (!shown) return NULL;
  shown->hidden_under = options->min_cell;
  shown->missing = PB_COPY(arena, pb_missing_count, result->missing, result->missing_count);
  shown->diagnoses = PB_COPY(arena, pb_diagnosis, result->diagnoses, result->diagnosis_count);
  shown->outcomes = PB_COPY(arena, pb_outcome_report, result->outcomes, result->outcome_count);
  shown->effects = PB_COPY(arena, pb_effect, result->effects, result->effect_count);
  shown->differences = PB_COPY(arena, pb_effect, result->differences, result->difference_count);
  const pb_mask mask = {result, shown, pb_result_subgroup_count(result), arena};
  if (result->wholes)
    shown->wholes = PB_COPY(arena, pb_outcome_report, result->wholes, mask.subgroups);
  for (int64_t k = 0; shown->wholes && k < mask.subgroups; k++)
    mask_counts(&mask, &shown->wholes[k], has_small_arm(&mask, &shown->wholes[k]));
  for (int64_t k = 0; !arena->failed && k < result->outcome_count; k++) {
    mask_arms(&mask, k);
    mask_models(&mask, &shown->outcomes[k]);
    mask_effects(&mask, k);
  }
  if (!arena->failed) mask_differences(&mask);
  if (!arena->failed) pb_mask_flow(&mask);
  for (int64_t i = 0; !arena->failed && i < result->diagnosis_count; i++)
    pb_mask_diagnosis(&mask, i);
  if (!arena->failed) pb_mask_missing(&mask);
  if (!arena->failed) pb_mask_learning(&mask);
  return arena->failed ? NULL : shown;
}
