#include "host/report/assumptions.h"

static void add(pb_assumptions *list, const char *text) {
  list->texts[list->count++] = text;
}

static const char *overlap(const pb_result *result) {
  const pb_estimand estimand = result->options.estimand;
  if (estimand == PB_ATO || estimand == PB_ATM) {
    return "overlap: some patients could have had any of the treatments; the effect is in them";
  }
  if (result->arm_count > 2) {
    return "overlap: every patient in the target population could have had any of the treatments";
  }
  if (estimand == PB_ATT) return "overlap: every treated patient could have been a control";
  if (estimand == PB_ATC) return "overlap: every control could have been treated";
  if (result->options.trim > 0)
    return "overlap: every patient kept could have had either treatment";
  return "overlap: every patient could have had either treatment";
}

static void add_for_instrument(pb_assumptions *list, const pb_options *options) {
  add(list, "relevance: the instrument changes the treatment");
  add(list, "exclusion: the instrument affects the outcome only through the treatment");
  add(list, "independence: given the covariates, the instrument is as good as random");
  add(list, "monotonicity: the instrument never moves anyone's treatment the opposite way");
  if (pb_options_choose(options, PB_LATE)) {
    add(list, "overlap: every patient could have had either value of the instrument");
  }
  add(list, "covariates measured before the instrument and the treatment");
}

pb_assumptions pb_result_assumptions(const pb_result *result) {
  const pb_options *options = &result->options;
  pb_assumptions list = {0};
  if (options->instrument) {
    add_for_instrument(&list, options);
  } else {
    add(&list, "no unmeasured confounding");
    add(&list, overlap(result));
    add(&list, "covariates measured before treatment");
  }
  if (options->missing_outcome == PB_OUTCOME_WEIGHT) {
    add(&list, options->instrument
                   ? "outcomes censored at random, given the instrument and covariates"
                   : "outcomes censored at random, given treatment and covariates");
  }
  if (result->curve_length > 0)
    add(&list, "censoring independent of the event and of the covariates, within each arm");
  if (options->shared_propensity && pb_options_need_propensity(options))
    add(&list, "scores that also hold among each outcome's eligible rows");
  if (options->missing == PB_MISSING_INDICATOR) {
    add(&list,
        "a covariate confounds only where it was recorded: an indicator cannot adjust for the "
        "missing value itself");
  }
  if (options->cluster) {
    add(&list, "independent clusters, and no patient's treatment affecting another's outcome");
  }
  return list;
}

const char *pb_assumptions_lead(const pb_result *result) {
  return result->options.is_blind
             ? "This design gives causal effects only if the models suit the data, and given"
             : "These are causal effects only if the models suit the data, and given";
}
