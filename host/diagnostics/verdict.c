#include "host/diagnostics/verdict.h"

#include <math.h>

// The largest among a covariate's comparisons; NaN if it has none.
static double largest_smd(const pb_result *result, const pb_diagnosis *diagnosis, int64_t covariate,
                          int weighting) {
  double largest = NAN;
  for (int k = 0; k < result->arm_count - 1; k++)
    largest = fmax(largest, fabs(diagnosis->comparisons[k].balance[covariate].smd[weighting]));
  return largest;
}

pb_verdict pb_find_verdict(const pb_result *result, const pb_diagnosis *diagnosis) {
  const pb_options *options = &result->options;
  pb_verdict verdict = {.worst = PB_NO_COVARIATE, .smd = NAN, .equipoise = NAN};
  if (!result->outcomes[diagnosis->report].has_scores) return verdict;
  for (int64_t j = 0; j < result->covariate_count; j++) {
    const double smd = largest_smd(result, diagnosis, j, pb_judged_weighting(options));
    verdict.unbalanced += smd > options->max_smd;
    if (isnan(smd) || smd <= verdict.smd) continue;
    verdict.smd = smd;
    verdict.worst = j;
  }
  if (!isnan(verdict.smd)) verdict.balance = verdict.unbalanced > 0 ? PB_FAILED : PB_PASSED;
  for (int k = 0; k < result->arm_count - 1; k++)
    verdict.equipoise = fmin(verdict.equipoise, diagnosis->comparisons[k].equipoise);
  verdict.overlap = verdict.equipoise >= options->min_equipoise ? PB_PASSED : PB_FAILED;
  return verdict;
}
