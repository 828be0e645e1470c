// What needs only a result: the verdict on each design, and the appraisal of each outcome's
// effects.
#ifndef PB_DIAGNOSTICS_VERDICT_H
#define PB_DIAGNOSTICS_VERDICT_H

#include "host/result/result.h"

// The crude estimator alone is judged on the arms as they are.
static inline int pb_judged_weighting(const pb_options *options) {
  return pb_options_adjust(options) ? PB_AFTER : PB_BEFORE;
}

pb_verdict pb_find_verdict(const pb_result *result, const pb_diagnosis *diagnosis);

static inline bool pb_verdict_fails(pb_verdict verdict) {
  return verdict.balance == PB_FAILED || verdict.overlap == PB_FAILED;
}

// appraisal.c. Gives each outcome its E-values and disagreements, once the effects have intervals.
pb_status pb_appraise_effects(pb_result *result, pb_error *error);

#endif
