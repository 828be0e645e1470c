#include "host/saved/soundness.h"

static bool is_text(const char *text, const char *expected) {
  return text && expected ? strcmp(text, expected) == 0 : text == expected;
}

static bool suits_a_shard(const pb_options *options) {
  return !pb_is_learned(options) && options->save_weights == 0 &&
         options->replicates >= 2 * options->shard_count && options->treatment;
}

// An instrument that is a number has one arm, with no level.
static bool has_sound_arms(const pb_result *result) {
  if (result->arm_count == 1) return result->options.instrument;
  for (int arm = 0; arm < result->arm_count; arm++) {
    if (!result->arm_levels[arm]) return false;
    for (int other = 0; other < arm; other++) {
      if (is_text(result->arm_levels[arm], result->arm_levels[other])) return false;
    }
  }
  return result->arm_count == 2 || !result->options.instrument;
}

static bool has_sound_covariates(const pb_result *result) {
  for (int64_t j = 0; j < result->covariate_count; j++) {
    const pb_covariate *covariate = &result->covariates[j];
    if (j + covariate->level_count > result->covariate_count ||
        !covariate->factor != !covariate->level)
      return false;
  }
  return true;
}

static bool has_sound_diagnoses(const pb_result *result, int64_t groups) {
  if (result->wholes && result->diagnosis_count != groups) return false;
  for (int64_t i = 0; i < result->diagnosis_count; i++) {
    const pb_diagnosis *diagnosis = &result->diagnoses[i];
    const pb_verdict *verdict = &diagnosis->verdict;
    if (diagnosis->report >= (result->wholes ? groups : result->outcome_count) ||
        pb_diagnosed(result, diagnosis)->diagnosis != i ||
        (verdict->balance != PB_UNCHECKED && verdict->worst == PB_NO_COVARIATE))
      return false;
  }
  return true;
}

static bool has_sound_curves(const pb_result *result) {
  const int64_t curves =
      result->outcome_count * result->options.estimator_count * result->arm_count;
  const bool has_times = result->options.time;
  for (int64_t k = 0; k < result->outcome_count; k++) {
    if (has_times != (result->outcomes[k].curves != NULL)) return false;
  }
  return (has_times ? result->curve_length > 1 : result->curve_length == 0) &&
         result->curve_value_count == curves * result->curve_length;
}

// `run` has `count` effects or differences: by estimator, treated arm and scale. `model` is the
// outcome's first run.
static bool is_sound_run(const pb_result *result, const pb_dossier *run, const pb_dossier *model,
                         int64_t count, const char *subgroup, const char *versus) {
  const pb_options *options = &result->options;
  const int64_t arms = result->arm_count - (result->arm_count > 1);
  const int64_t scales = count / (options->estimator_count * arms);
  if (scales == 0 || count != options->estimator_count * arms * scales) return false;
  for (int64_t i = 0; i < count; i++) {
    const pb_effect *effect = &run[i].effect;
    const pb_scale scale = run[i].evidence.scale;
    const pb_estimator estimator = options->estimators[i / scales / arms];
    const char *treated =
        options->instrument ? model->effect.treated : result->arm_levels[1 + i / scales % arms];
    if (!is_text(effect->estimator, pb_estimator_names[estimator]) ||
        !is_text(effect->treated, treated) || !is_text(effect->scale, pb_scale_name(scale)) ||
        !is_text(effect->subgroup, subgroup) || !is_text(effect->versus, versus) ||
        !effect->treated != !effect->control || scale != model[i % scales].evidence.scale ||
        (i % scales > 0 && scale <= run[i - 1].evidence.scale))
      return false;
  }
  return true;
}

static bool has_sound_outcomes(const pb_result *result, int64_t groups) {
  const pb_dossier *differences = result->dossiers + result->effect_count;
  int64_t effect = 0;
  int64_t difference = 0;
  for (int64_t k = 0; k < result->outcome_count; k++) {
    const pb_outcome_report *report = &result->outcomes[k];
    const pb_outcome_report *first = report - k % groups;
    const int64_t count = report->effect_count;
    if (!report->outcome.name || report->first_effect != effect || count != first->effect_count ||
        effect + count > result->effect_count || !report->subgroup != (groups == 1) ||
        !is_text(report->subgroup, result->outcomes[k % groups].subgroup) ||
        report->outcome.is_control != first->outcome.is_control)
      return false;
    const pb_dossier *model = result->dossiers + first->first_effect;
    if (!is_sound_run(result, result->dossiers + effect, model, count, report->subgroup, NULL))
      return false;
    effect += count;
    if (report == first) continue;
    if (is_text(report->subgroup, first->subgroup) ||
        difference + count > result->difference_count ||
        !is_sound_run(result, differences + difference, model, count, report->subgroup,
                      first->subgroup))
      return false;
    difference += count;
  }
  return effect == result->effect_count && difference == result->difference_count;
}

bool pb_is_sound(const pb_result *result) {
  // Every subgroup but the first has a difference for each of its effects.
  const int64_t in_first = result->effect_count - result->difference_count;
  const int64_t groups = in_first > 0 ? result->effect_count / in_first : 0;
  return groups > 0 && result->outcome_count % groups == 0 &&
         (groups > 1) == (result->options.by != NULL) && suits_a_shard(&result->options) &&
         has_sound_arms(result) && has_sound_covariates(result) &&
         has_sound_outcomes(result, groups) && has_sound_diagnoses(result, groups) &&
         has_sound_curves(result);
}
