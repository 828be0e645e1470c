#include "host/report/words.h"

#include <stdlib.h>

// ---- Names ----

const char *pb_outcome_words(const pb_page *page, const pb_outcome *outcome) {
  if (!outcome->event) return outcome->name;
  return PB_PHRASE(page->arena, "%s = %s", outcome->name, outcome->event);
}

const char *pb_factor_words(const pb_page *page, const char *factor) {
  static const char *const wrappers[][2] = {{"factor(", ")"}, {"C(", ")"}, {"`", "`"}};
  size_t length = strlen(factor);
  for (size_t k = 0; k < sizeof wrappers / sizeof *wrappers; k++) {
    const size_t opening = strlen(wrappers[k][0]);
    if (length <= opening + 1 || strncmp(factor, wrappers[k][0], opening) != 0) continue;
    if (factor[length - 1] != *wrappers[k][1]) continue;
    factor += opening;
    length -= opening + 1;
  }
  return PB_PHRASE(page->arena, "%.*s", (int)length, factor);
}

const char *pb_covariate_words(const pb_page *page, int64_t covariate) {
  const pb_covariate *own = &page->result->covariates[covariate];
  const char *closing = *own->name == '`' ? strchr(own->name + 1, '`') : NULL;
  if (!own->factor) return closing && !closing[1] ? pb_factor_words(page, own->name) : own->name;
  return PB_PHRASE(page->arena, "%s = %s", pb_factor_words(page, own->factor), own->level);
}

const char *pb_arm_condition(const pb_result *result, int arm, pb_arena *arena) {
  const pb_options *options = &result->options;
  return PB_PHRASE(arena, "%s = %s", options->instrument ? options->instrument : options->treatment,
                   result->arm_levels[arm]);
}

const char *pb_arm_words(const pb_page *page, int arm) {
  return page->result->arm_count == 1 ? "all" : pb_arm_condition(page->result, arm, page->arena);
}

static const char *place_words(const pb_page *page, const char *outcome, const char *subgroup) {
  if (!subgroup) return outcome;
  const char *where = PB_PHRASE(page->arena, "%s = %s", page->result->options.by, subgroup);
  return outcome ? PB_PHRASE(page->arena, "%s, where %s", outcome, where) : where;
}

const char *pb_report_words(const pb_page *page, const pb_outcome_report *report) {
  const bool several = page->result->outcome_count > pb_result_subgroup_count(page->result);
  return place_words(page, several ? report->outcome.name : NULL, report->subgroup);
}

const char *pb_diagnosis_words(const pb_page *page, const pb_diagnosis *diagnosis) {
  const pb_result *result = page->result;
  const pb_outcome_report *report = &result->outcomes[diagnosis->report];
  const int64_t groups = pb_result_subgroup_count(result);
  pb_list outcomes = {0};
  for (int64_t k = diagnosis->report; k < result->outcome_count; k += groups) {
    if (result->diagnosis_count > groups && result->outcomes[k].diagnosis == report->diagnosis)
      pb_list_add(&outcomes, result->outcomes[k].outcome.name, page->arena);
  }
  return place_words(
      page,
      PB_CLAUSE(page, outcomes.count > 0, "rows for %s", pb_list_text(&outcomes, page->arena)),
      report->subgroup);
}

static const char *estimand_words(const pb_page *page) {
  static const char *const words[] = {
      [PB_ATE] = "average effect (ATE)",
      [PB_ATT] = "average effect in the treated (ATT)",
      [PB_ATC] = "average effect in the controls (ATC)",
      [PB_ATO] = "average effect in the overlap population (ATO)",
      [PB_ATM] = "average effect in the matched population (ATM)",
  };
  const pb_result *result = page->result;
  const pb_options *options = &result->options;
  if (options->estimand != PB_ATT || result->arm_count <= 2) return words[options->estimand];
  return PB_PHRASE(page->arena, "average effect in those with %s = %s (ATT)", options->treatment,
                   result->arm_levels[PB_TREATED]);
}

const char *pb_contrast_words(const pb_page *page) {
  const pb_result *result = page->result;
  const char *treatment = result->options.treatment;
  if (result->options.instrument && result->options.is_blind)
    return PB_PHRASE(page->arena, "local average effect (LATE) of %s,", treatment);
  if (result->options.instrument) {
    const pb_effect *effect = result->effects;
    if (!effect->treated) {
      return PB_PHRASE(page->arena, "local average effect (LATE) of one more unit of %s",
                       treatment);
    }
    return PB_PHRASE(page->arena, "average effect in compliers (LATE) of %s = %s, against %s,",
                     treatment, effect->treated, effect->control);
  }
  const char *levels = result->arm_levels[PB_TREATED];
  for (int arm = PB_TREATED + 1; arm < result->arm_count; arm++) {
    levels = PB_PHRASE(page->arena, "%s%s%s", levels, arm + 1 < result->arm_count ? ", " : " or ",
                       result->arm_levels[arm]);
  }
  return PB_PHRASE(page->arena, "%s of %s = %s, against %s,", estimand_words(page), treatment,
                   levels, result->arm_levels[PB_CONTROL]);
}

const char *pb_horizon_words(const pb_page *page) {
  const pb_result *result = page->result;
  return pb_or_empty(
      PB_CLAUSE(page, result->curve_length > 0, " by time %.10g", result->options.horizon));
}

// ---- Numbers ----

const char *pb_smd_words(const pb_page *page, pb_covariate_state state, double smd) {
  if (state.is_hidden) return PB_HIDDEN_MARK;
  if (isinf(smd)) return smd > 0 ? "infinite" : "-infinite";
  return pb_page_number(page, fabs(smd) < 0.0005 ? 0 : smd, state.is_blurred ? 2 : 3);
}

// ---- Order ----

const char *pb_lead_estimator(const pb_result *result) {
  static const pb_estimator preferred[] = {PB_AIPW,   PB_AIPW_HT,  PB_IPWRA, PB_IPW, PB_IPW_HT,
                                           PB_STRATA, PB_GFORMULA, PB_LATE,  PB_2SLS};
  for (size_t k = 0; k < sizeof preferred / sizeof *preferred; k++) {
    if (pb_options_choose(&result->options, preferred[k])) return pb_estimator_names[preferred[k]];
  }
  return pb_estimator_names[PB_CRUDE];
}

const pb_effect *pb_lead_effect(const pb_result *result, const pb_outcome_report *report, int arm) {
  const char *estimator = pb_lead_estimator(result);
  const pb_effect_run run = pb_report_run(result, report);
  const pb_effect *effect = run.first;
  while (!pb_same_text(effect->estimator, estimator)) effect++;
  return effect + (arm - PB_TREATED) * run.scales;
}

pb_effect_run pb_report_run(const pb_result *result, const pb_outcome_report *report) {
  return pb_effect_run_at(result->effects + report->first_effect, report->effect_count);
}

typedef struct ranking {
  const pb_balance *balance;
  int weighting;
} ranking;

static int compare_covariates(const void *left, const void *right, void *context) {
  const ranking *self = context;
  const int64_t a = *(const int64_t *)left;
  const int64_t b = *(const int64_t *)right;
  const double first = fmax(fabs(self->balance[a].smd[self->weighting]), -1);
  const double second = fmax(fabs(self->balance[b].smd[self->weighting]), -1);
  return first != second ? (first < second) - (first > second) : (a > b) - (a < b);
}

const int64_t *pb_rank_covariates(const pb_page *page, const pb_comparison *comparison,
                                  int weighting) {
  const int64_t count = page->result->covariate_count;
  int64_t *order = PB_NEW(page->arena, int64_t, count);
  if (!order) return NULL;
  for (int64_t j = 0; j < count; j++) order[j] = j;
  qsort_r(order, (size_t)count, sizeof *order, compare_covariates,
          &(ranking){comparison->balance, weighting});
  return order;
}
