// Held-out scores that leave no honest estimate.
#include "host/effect/learned/learned.h"
#include "kernels/base/status.h"

// A regression never finds a row's own arm impossible, but a model that has not seen the row can,
// and that one row would then be the whole estimate.
static pb_status check_surprises(const pb_analysis *analysis, const pb_cross_fit *fit,
                                 pb_error *error) {
  const pb_options *options = analysis->options;
  const bool is_bounded = options->trim > 0 || options->clip > 0 || options->is_blind ||
                          pb_is_tilted(options->estimand) || !pb_options_need_propensity(options);
  for (int64_t i = 0; !is_bounded && i < fit->patients.count; i++) {
    const int arm = fit->patients.arms[i];
    const double score = fit->held_out.scores[i];
    const bool is_weighted = options->estimand != (arm == PB_TREATED ? PB_ATT : PB_ATC);
    if (!is_weighted || (arm == PB_TREATED ? score : 1 - score) >= PB_NEGLIGIBLE) continue;
    return PB_FAIL(
        error, PB_NOT_ESTIMABLE,
        "the learner gives a row with '%s' = %s a probability under 1e-6 of that arm, so "
        "its weight would swamp the rest. Use --trim 0.01 or --estimand ato for the "
        "patients who could have had either arm, or bound the scores with --clip 0.01",
        analysis->design->treatment, analysis->design->arm_levels[arm]);
  }
  return PB_OK;
}

// A learner's scores stop short of 1e-6 even for a covariate that copies the treatment. So rows
// also lack a counterpart if their scores lie beyond all of the other arm's, and they are far too
// many for chance: over 1% of the target population where 1,000 of that arm were due, or over half
// of it where 10 were.
static pb_status check_counterparts(const pb_analysis *analysis, const pb_cross_fit *fit,
                                    pb_error *error) {
  const pb_options *options = analysis->options;
  if (options->is_blind || options->trim > 0 || pb_is_tilted(options->estimand)) return PB_OK;
  const pb_patients *patients = &fit->patients;
  const double *scores = fit->held_out.scores;
  double sizes[2] = {0};
  double reach[2] = {0};  // the highest chance of the other arm that an arm's rows have
  for (int64_t i = 0; i < patients->count; i++) {
    const int arm = patients->arms[i];
    sizes[arm]++;
    reach[arm] = fmax(reach[arm], arm == PB_TREATED ? 1 - scores[i] : scores[i]);
  }
  double target = 0, lonely = 0, due = 0;
  for (int64_t i = 0; i < patients->count; i++) {
    const int arm = patients->arms[i];
    if (options->estimand == (arm == PB_TREATED ? PB_ATC : PB_ATT)) continue;
    target += patients->weights[i];
    if ((arm == PB_TREATED ? scores[i] : 1 - scores[i]) <= reach[1 - arm]) continue;
    lonely += patients->weights[i];
    due += sizes[1 - arm] / (double)patients->count;
  }
  const double share = lonely / target;
  if (!(share > 0.01 && due >= 1000) && !(share > 0.5 && due >= 10)) return PB_OK;
  return PB_FAIL(
      error, PB_NOT_ESTIMABLE,
      "%.1f%% of the target population have no counterpart in the other arm: '%s' is all "
      "but decided by the covariates. Drop a column that only records the treatment; "
      "`paribus diagnose` shows which differ most. Otherwise change the estimand to the "
      "effect in patients who could have had either arm, with --trim 0.05 or --estimand "
      "ato",
      100 * share, analysis->design->treatment);
}

pb_status pb_check_learned_scores(const pb_analysis *analysis, const pb_cross_fit *fit,
                                  pb_error *error) {
  PB_TRY(check_counterparts(analysis, fit, error));
  return check_surprises(analysis, fit, error);
}
