#include "host/effect/conclusion.h"

#include <math.h>

#include "host/diagnostics/controls.h"
#include "host/diagnostics/verdict.h"
#include "host/effect/learned/learned.h"
#include "host/report/mask/mask.h"
#include "kernels/base/status.h"

// A negative control with no events has no ratio in any replicate, which harms no other effect.
static bool fails_only_controls(const pb_result *result, const double *line,
                                const bool *is_control) {
  bool fails = false;
  for (int64_t i = 0; i < result->effect_count + result->difference_count; i++) {
    if (!isnan(line[PB_LINE_VALUES + i])) continue;
    if (!is_control[i]) return false;
    fails = true;
  }
  return fails;
}

static void read_ledger(pb_result *result, pb_span wanted, const bool *is_control) {
  pb_bootstrap_report *report = &result->bootstrap;
  *report =
      (pb_bootstrap_report){pb_span_length(wanted), .scheme = pb_choose_scheme(&result->options)};
  for (int64_t i = 0; i < report->replicates; i++) {
    const double *line = pb_line(&result->ledger, wanted.first + i);
    memcpy(result->replicates + i * result->effect_count, line + PB_LINE_VALUES,
           result->effect_count * sizeof *line);
    report->mean_passes += line[PB_LINE_PASSES];
    report->refitted_exactly += line[PB_LINE_IS_EXACT] != 0;
    if (fails_only_controls(result, line, is_control)) continue;
    report->failed += line[PB_LINE_FAILURE] != 0;
    for (int failure = 0; failure < PB_FAILURES; failure++)
      report->failures[failure] += line[PB_LINE_FAILURE] == 1 + failure;
  }
  if (report->replicates > 0) report->mean_passes /= (double)report->replicates;
}

static bool is_of_family(const pb_effect *effect, const pb_evidence *evidence, int family) {
  return (int)evidence->scale == family % PB_SCALES &&
         strcmp(effect->estimator, pb_estimator_names[family / PB_SCALES]) == 0;
}

// [effects, then differences]: whether each is a negative control's.
static const bool *mark_controls(const pb_result *result, pb_arena *scratch) {
  bool *marks = PB_NEW(scratch, bool, result->effect_count + result->difference_count);
  const int64_t groups = pb_result_subgroup_count(result);
  int64_t difference = result->effect_count;
  for (int64_t k = 0; marks && k < result->outcome_count; k++) {
    const pb_outcome_report *report = &result->outcomes[k];
    for (int64_t i = 0; i < report->effect_count; i++) {
      marks[report->first_effect + i] = report->outcome.is_control;
      if (k % groups > 0) marks[difference++] = report->outcome.is_control;
    }
  }
  return marks;
}

// A family is the effects, or the differences, with one estimator and scale. No negative control is
// in one.
static pb_status infer_families(pb_effect *all, const pb_evidence *evidence, const bool *is_control,
                                int64_t count, double level, pb_arena *scratch, pb_error *error) {
  const pb_evidence **chosen = PB_NEW(scratch, const pb_evidence *, count);
  pb_effect **effects = PB_NEW(scratch, pb_effect *, count);
  if (scratch->failed) return PB_OUT_OF_MEMORY(error);
  for (int family = 0; family < PB_ESTIMATORS * PB_SCALES; family++) {
    int64_t size = 0;
    for (int64_t i = 0; i < count; i++) {
      if (is_control[i] || !is_of_family(&all[i], &evidence[i], family)) continue;
      chosen[size] = &evidence[i];
      effects[size++] = &all[i];
    }
    if (size > 0) PB_TRY(pb_infer_together(chosen, effects, size, level, error));
  }
  return PB_OK;
}

static pb_status conclude(pb_result *result, pb_arena *scratch, pb_error *error) {
  const pb_options *options = &result->options;
  const pb_span wanted = pb_wanted_replicates(options);
  const int64_t count = result->effect_count + result->difference_count;
  pb_evidence *evidence = PB_NEW(scratch, pb_evidence, count);
  const bool *is_control = mark_controls(result, scratch);
  result->effects = PB_NEW(&result->arena, pb_effect, count);
  result->replicates =
      PB_NEW(&result->arena, double, pb_span_length(wanted) * result->effect_count);
  if (scratch->failed || result->arena.failed) return PB_OUT_OF_MEMORY(error);
  result->differences = result->effects + result->effect_count;
  read_ledger(result, wanted, is_control);
  pb_find_bands(result, scratch);
  if (scratch->failed) return PB_OUT_OF_MEMORY(error);
  for (int64_t i = 0; i < count; i++) {
    const pb_dossier *dossier = &result->dossiers[i];
    result->effects[i] = dossier->effect;
    evidence[i] = dossier->evidence;
    evidence[i].instrument = dossier->has_instrument ? &dossier->instrument : NULL;
    evidence[i].replicates = pb_line(&result->ledger, wanted.first) + PB_LINE_VALUES + i;
    evidence[i].replicate_count = pb_span_length(wanted);
    evidence[i].is_learned = pb_is_learned(options);
    evidence[i].stride = result->ledger.width;
    PB_TRY(pb_infer(&evidence[i], options->interval, options->level, &result->effects[i],
                    &result->arena, error));
    if (pb_is_learned(options)) pb_qualify_learned_effect(options, &result->effects[i]);
  }
  pb_explain_unknown_risks(result);
  if (result->arena.failed) return PB_OUT_OF_MEMORY(error);
  PB_TRY(infer_families(result->effects, evidence, is_control, result->effect_count, options->level,
                        scratch, error));
  PB_TRY(infer_families(result->differences, evidence + result->effect_count,
                        is_control + result->effect_count, result->difference_count, options->level,
                        scratch, error));
  if (options->negative_controls && !options->is_blind) {
    const bool *withheld = pb_find_withheld(result, scratch);
    PB_TRY(withheld ? pb_calibrate_effects(result, withheld, error) : PB_OUT_OF_MEMORY(error));
  }
  return pb_appraise_effects(result, error);
}

pb_status pb_conclude(pb_result *result, pb_error *error) {
  pb_arena scratch = {0};
  const pb_status status = conclude(result, &scratch, error);
  pb_arena_free(&scratch);
  return status;
}
