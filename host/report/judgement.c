// The verdicts as sentences.

#include "host/diagnostics/verdict.h"
#include "host/inference/scale.h"
#include "host/report/words.h"

// ---- Balance and overlap ----

static const char *check_words(pb_check check) {
  return check == PB_UNCHECKED ? "not judged" : (check == PB_PASSED ? "passes" : "FAILS");
}

static const char *weighting_words(const pb_options *options) {
  static const pb_estimator weighted[] = {PB_IPW,     PB_IPW_HT, PB_AIPW,
                                          PB_AIPW_HT, PB_IPWRA,  PB_LATE};
  if (pb_judged_weighting(options) == PB_BEFORE) return "with no adjustment";
  for (size_t k = 0; k < sizeof weighted / sizeof *weighted; k++) {
    if (pb_options_choose(options, weighted[k])) return "after weighting";
  }
  return "under inverse weights (which no estimator chosen uses)";
}

static const char *worst_words(const pb_page *page, const pb_diagnosis *diagnosis) {
  const pb_verdict *verdict = &diagnosis->verdict;
  const pb_covariate_state state = diagnosis->states[verdict->worst];
  const char *name =
      pb_phrase_shortened(page->arena, pb_covariate_words(page, verdict->worst), 80, 60);
  if (state.is_hidden) return PB_PHRASE(page->arena, "hidden (%s)", name);
  return PB_PHRASE(page->arena, "%s (%s%s)", pb_smd_words(page, state, verdict->smd), name,
                   isinf(verdict->smd) ? ", which has no variance and unequal means" : "");
}

const char *pb_balance_words(const pb_page *page, const pb_diagnosis *diagnosis) {
  const pb_result *result = page->result;
  const pb_verdict *verdict = &diagnosis->verdict;
  const char *weighting = weighting_words(&result->options);
  if (!result->outcomes[diagnosis->report].has_scores) return "not judged: 2sls has no weights";
  if (verdict->balance == PB_UNCHECKED) return "not judged: no covariates were named";
  if (verdict->balance == PB_PASSED) {
    return PB_PHRASE(page->arena, "passes: no |SMD| is over %g %s; the largest is %s",
                     result->options.max_smd, weighting, worst_words(page, diagnosis));
  }
  return PB_PHRASE(page->arena, "FAILS: |SMD| is over %g %s for %s of %s; the largest is %s",
                   result->options.max_smd, weighting, pb_page_count(page, verdict->unbalanced),
                   pb_phrase_noun(page->arena, result->covariate_count, "term"),
                   worst_words(page, diagnosis));
}

const char *pb_overlap_words(const pb_page *page, const pb_diagnosis *diagnosis) {
  const pb_verdict *verdict = &diagnosis->verdict;
  if (verdict->overlap == PB_UNCHECKED) return "not judged: 2sls has no propensity scores";
  const char *share = pb_page_percent(page, pb_shown_equipoise(verdict->equipoise));
  return PB_PHRASE(page->arena, "%s: %s%s of the rows are in equipoise%s, and %g%% are needed",
                   check_words(verdict->overlap), verdict->understates_equipoise ? "at least " : "",
                   isnan(verdict->equipoise) ? "a hidden share" : share,
                   page->result->arm_count > 2 ? " in the worst comparison" : "",
                   100 * page->result->options.min_equipoise);
}

// ---- What needs an outcome ----

const char *pb_agreement_words(const pb_page *page, const pb_outcome_report *report) {
  const pb_appraisal *appraisal = &report->appraisal;
  const pb_disagreement *widest = NULL;
  for (int i = 0; i < appraisal->disagreement_count; i++) {
    const pb_disagreement *each = &appraisal->disagreements[i];
    if (isnan(each->gap) || (widest && widest->matters && !each->matters)) continue;
    if (!widest || each->matters > widest->matters || fabs(each->gap) > fabs(widest->gap))
      widest = each;
  }
  if (!widest) return NULL;
  const pb_effect *first = &page->result->effects[widest->effects[0]];
  const int decimals = pb_run_decimals(pb_report_run(page->result, report), PB_DIFFERENCE);
  const char *gap = PB_PHRASE(
      page->arena, "%s less %s%s is %s", first->estimator,
      page->result->effects[widest->effects[1]].estimator,
      pb_or_empty(PB_CLAUSE(page, page->result->arm_count > 2, " for %s", first->treated)),
      pb_page_number(page, widest->gap, decimals));
  if (isnan(widest->limits.low))
    return PB_PHRASE(page->arena, "not judged without bootstrap intervals: at the widest, %s", gap);
  return PB_PHRASE(
      page->arena, "%s %s (%s to %s)",
      widest->matters ? "DISAGREE, so a model's form matters:" : "agree: at the widest,", gap,
      pb_page_number(page, widest->limits.low, decimals),
      pb_page_number(page, widest->limits.high, decimals));
}

static const char *e_value_words(const pb_page *page, const pb_outcome_report *report, int arm) {
  for (int i = 0; i < report->appraisal.e_value_count; i++) {
    const pb_e_value *found = &report->appraisal.e_values[i];
    const pb_effect *effect = &page->result->effects[found->effect];
    if (!pb_same_text(effect->estimator, pb_lead_estimator(page->result))) continue;
    if (!pb_same_text(effect->treated, page->result->arm_levels[arm])) continue;
    return PB_CLAUSE(page, isfinite(found->estimate), "E-value %s for %s%s",
                     pb_page_number(page, found->estimate, 2), effect->estimator,
                     pb_or_empty(PB_CLAUSE(page, isfinite(found->limit), " and %s for its interval",
                                           pb_page_number(page, found->limit, 2))));
  }
  return NULL;
}

const char *pb_sensitivity_words(const pb_page *page, const pb_outcome_report *report, int arm) {
  const pb_sensitivity *bounds = report->appraisal.sensitivity;
  const double gamma = bounds ? bounds[arm].tipping_gamma : NAN;
  const char *clauses[] = {
      e_value_words(page, report, arm),
      PB_CLAUSE(page, isfinite(gamma),
                "ipw could be 0 if the odds of treatment were off by a factor of %.2f", gamma),
      PB_CLAUSE(page, isinf(gamma), "ipw keeps its sign with odds of treatment off by up to %g",
                PB_LARGEST_GAMMA),
  };
  return pb_join_clauses(page, clauses, sizeof clauses / sizeof *clauses, "; ");
}
