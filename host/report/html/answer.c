// The head of the page: the question, its answer, and the verdict on the design.
#include "host/diagnostics/verdict.h"
#include "host/inference/scale.h"
#include "host/report/controls.h"
#include "host/report/html/html.h"
#include "host/report/learning_words.h"

const char *pb_estimator_title(const char *estimator) {
  static const char *const titles[PB_ESTIMATORS] = {
      [PB_CRUDE] = "Unadjusted",
      [PB_IPW] = "Weighted (IPW)",
      [PB_IPW_HT] = "Weighted (IPW-HT)",
      [PB_GFORMULA] = "G-formula",
      [PB_AIPW] = "Doubly robust (AIPW)",
      [PB_AIPW_HT] = "Doubly robust (AIPW-HT)",
      [PB_IPWRA] = "Doubly robust (IPWRA)",
      [PB_STRATA] = "Propensity strata",
      [PB_2SLS] = "Two-stage least squares",
      [PB_LATE] = "Compliers (LATE)",
  };
  int index = 0;
  while (!pb_same_text(pb_estimator_names[index], estimator)) index++;
  return titles[index];
}

const char *pb_scale_words(const pb_page *page, pb_family family, int64_t scale) {
  if (scale == PB_ODDS_RATIO) return "odds ratio";
  if (scale == PB_RMST_DIFFERENCE) return "event-free time (RMST) difference";
  if (scale == PB_HAZARD_RATIO)
    return page->result->options.competing ? "cause-specific hazard ratio" : "hazard ratio";
  return PB_PHRASE(page->arena, "%s %s", pb_phrase_mean(family, false),
                   scale == PB_RATIO ? "ratio" : "difference");
}

static const char *outcomes_words(const pb_page *page) {
  const pb_result *result = page->result;
  const int64_t count = result->outcome_count / pb_result_subgroup_count(result);
  return count == 1 ? pb_outcome_words(page, &result->outcomes->outcome)
                    : pb_phrase_noun(page->arena, count, "outcome");
}

void pb_html_title(const pb_page *page) {
  const pb_options *options = &page->result->options;
  if (options->is_blind) {
    pb_markup(page, "Design for the effect of %s", options->treatment);
  } else {
    pb_markup(page, "Effect of %s on %s", options->treatment, outcomes_words(page));
  }
  if (options->by) pb_markup(page, ", by %s", options->by);
}

// ---- The sentence ----

static const char *effect_words(const pb_page *page, const pb_outcome_report *report, int arm,
                                int64_t scale) {
  const pb_effect *effect = pb_lead_effect(page->result, report, arm) + scale;
  const int decimals = pb_run_decimals(pb_report_run(page->result, report), scale);
  const char *limits =
      PB_CLAUSE(page, effect->interval, "%.10g%% interval %s", 100 * page->result->options.level,
                pb_limit_words(page, effect, effect->lower, effect->upper, decimals));
  if (!isnan(effect->estimate_calibrated)) {
    limits = PB_PHRASE(page->arena, "%s; calibrated by negative controls, %s", limits,
                       pb_calibrated_limit_words(page, effect, decimals));
  }
  return PB_CLAUSE(page, isfinite(effect->estimate), "a %s of %s (%s)",
                   pb_scale_words(page, report->outcome.family, scale),
                   pb_page_number(page, effect->estimate, decimals),
                   limits ? limits : "no interval");
}

static void write_one_answer(const pb_page *page) {
  const pb_outcome_report *report = page->result->outcomes;
  const pb_effect *effect = pb_lead_effect(page->result, report, PB_TREATED);
  const char *difference = effect_words(page, report, PB_TREATED, PB_DIFFERENCE);
  const bool has_ratio = pb_report_run(page->result, report).scales > PB_RATIO;
  const char *ratio = has_ratio ? effect_words(page, report, PB_TREATED, PB_RATIO) : NULL;
  if (!difference) {
    pb_markup(page, " is not given here. %s", effect->reason);
    return;
  }
  pb_markup(page, " is estimated as <b>%s</b>", difference);
  if (ratio) pb_markup(page, ", or %s", ratio);
  pb_markup(page, ", by the %s estimator.", effect->estimator);
}

static void write_many_answers(const pb_page *page) {
  const pb_result *result = page->result;
  int64_t count = 0;
  int64_t clear = 0;
  int64_t lacking = 0;
  for (int64_t k = 0; k < result->outcome_count; k++) {
    for (int arm = PB_TREATED; arm < pb_max(result->arm_count, 2); arm++, count++) {
      const pb_effect *effect = pb_lead_effect(result, &result->outcomes[k], arm);
      clear += effect->lower_simultaneous > 0 || effect->upper_simultaneous < 0;
      lacking += !effect->interval;
    }
  }
  pb_markup(
      page,
      " is estimated in %s comparisons. By the %s estimator, <b>%s of them %s from no "
      "effect</b>, going by %s intervals that hold together%s.",
      pb_page_count(page, count), pb_lead_estimator(result),
      clear ? pb_page_count(page, clear) : "none", clear > 1 ? "differ" : "differs",
      PB_PHRASE(page->arena, "%.10g%%", 100 * result->options.level),
      PB_CLAUSE(page, lacking > 0, "; no interval is given for %s", pb_page_count(page, lacking)));
  if (result->systematic_error_count > 0) pb_markup(page, " That is before calibration.");
}

// ---- The verdict ----

static const char *check_style(pb_check check) {
  return check == PB_UNCHECKED ? "" : (check == PB_PASSED ? "passes" : "fails");
}

static void write_line(const pb_page *page, const char *topic, pb_check check, const char *words) {
  if (words)
    pb_markup(page, "<dt class=\"%s\">%s</dt><dd>%s</dd>\n", check_style(check), topic, words);
}

static void write_bias(const pb_page *page) {
  const pb_systematic_error *worst = pb_worst_systematic_error(page->result, NULL);
  if (!worst) return;
  write_line(page, "Bias", pb_check_systematic_error(page->result, worst),
             pb_controls_words(page, worst));
}

static void write_one_verdict(const pb_page *page) {
  const pb_result *result = page->result;
  const pb_diagnosis *diagnosis = result->diagnoses;
  pb_markup(page, "<dl class=\"verdict\">\n");
  write_line(page, "Balance", diagnosis->verdict.balance, pb_balance_words(page, diagnosis));
  write_line(page, "Overlap", diagnosis->verdict.overlap, pb_overlap_words(page, diagnosis));
  write_bias(page);
  write_line(page, "Variation", PB_UNCHECKED, pb_variation_words(page));
  if (result->outcome_count == 1)
    write_line(page, "Held out", PB_UNCHECKED, pb_loss_words(page, result->outcomes));
  if (result->outcome_count == 1)
    write_line(page, "Estimators", PB_UNCHECKED, pb_agreement_words(page, result->outcomes));
  if (result->outcome_count == 1 && result->arm_count == 2) {
    write_line(page, "Sensitivity", PB_UNCHECKED,
               pb_sensitivity_words(page, result->outcomes, PB_TREATED));
  }
  pb_markup(page, "</dl>\n");
}

static void write_many_verdicts(const pb_page *page) {
  pb_markup(
      page,
      "<figure><table><caption><b>The verdict on each set of rows.</b></caption>"
      "<thead><tr><th>Rows</th><th class=\"words\">Balance</th><th class=\"words\">Overlap</th>"
      "</tr></thead><tbody>\n");
  for (int64_t i = 0; i < page->result->diagnosis_count; i++) {
    const pb_diagnosis *diagnosis = &page->result->diagnoses[i];
    const pb_verdict *verdict = &diagnosis->verdict;
    pb_markup(page,
              "<tr><th>%s</th><td class=\"words %s\">%s</td><td class=\"words %s\">%s</td></tr>\n",
              pb_diagnosis_words(page, diagnosis), verdict->balance == PB_FAILED ? "fails" : "",
              pb_balance_words(page, diagnosis), verdict->overlap == PB_FAILED ? "fails" : "",
              pb_overlap_words(page, diagnosis));
  }
  pb_markup(page, "</tbody></table></figure>\n");
  if (page->result->systematic_error_count == 0) return;
  pb_markup(page, "<dl class=\"verdict\">\n");
  write_bias(page);
  pb_markup(page, "</dl>\n");
}

void pb_html_answer(const pb_page *page) {
  const pb_result *result = page->result;
  if (result->options.is_blind) {
    pb_markup(page,
              "<p class=\"answer\">This design is for the %s and was examined without reading any "
              "outcome.",
              pb_contrast_words(page));
  } else {
    pb_markup(page, "<p class=\"answer\">The %s on %s%s", pb_contrast_words(page),
              outcomes_words(page), pb_horizon_words(page));
    (result->outcome_count == 1 && result->arm_count <= 2 ? write_one_answer
                                                          : write_many_answers)(page);
  }
  pb_markup(page, "</p>\n");
  (result->diagnosis_count == 1 ? write_one_verdict : write_many_verdicts)(page);
}
