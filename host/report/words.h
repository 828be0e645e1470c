// A result in words and in order, which the text, the page and the gate share.
#ifndef PB_REPORT_WORDS_H
#define PB_REPORT_WORDS_H

#include "host/report/page.h"
#include "kernels/math/portable.h"

// ---- Names ----

const char *pb_outcome_words(const pb_page *page, const pb_outcome *outcome);     // death = yes
const char *pb_covariate_words(const pb_page *page, int64_t covariate);           // education = 2
const char *pb_factor_words(const pb_page *page, const char *factor);             // education
const char *pb_arm_condition(const pb_result *result, int arm, pb_arena *arena);  // qsmk = 1
const char *pb_arm_words(const pb_page *page, int arm);                           // that, or all

// "death, where sex = 1". It leaves out what all reports share, and is NULL if that is everything.
const char *pb_report_words(const pb_page *page, const pb_outcome_report *report);

// Likewise, for the rows that a diagnosis concerns.
const char *pb_diagnosis_words(const pb_page *page, const pb_diagnosis *diagnosis);

// "average effect (ATE) of drug = A, against B,"
const char *pb_contrast_words(const pb_page *page);

// " by time 365", or nothing without event times.
const char *pb_horizon_words(const pb_page *page);

// ---- Numbers ----

const char *pb_smd_words(const pb_page *page, pb_covariate_state state, double smd);

// Rounding down never shows a share that fails as one that passes.
static inline double pb_shown_equipoise(double share) {
  return floor(1000 * share + 1e-6) / 1000;
}

// ---- Order ----

// The arm that a table lists in that place. Of two, the treated is first.
static inline int pb_arm_in_place(const pb_result *result, int place) {
  return result->arm_count == 2 ? 1 - place : place;
}

// The most robust estimator among those chosen.
const char *pb_lead_estimator(const pb_result *result);

// That estimator's difference between `arm` and the control. Its other scales follow it.
const pb_effect *pb_lead_effect(const pb_result *result, const pb_outcome_report *report, int arm);

pb_effect_run pb_report_run(const pb_result *result, const pb_outcome_report *report);

// [covariates], from the largest |SMD| down, with the hidden ones last; NULL when out of memory.
const int64_t *pb_rank_covariates(const pb_page *page, const pb_comparison *comparison,
                                  int weighting);

// ---- judgement.c: each starts with its answer, as in "passes: ..." ----

const char *pb_balance_words(const pb_page *page, const pb_diagnosis *diagnosis);
const char *pb_overlap_words(const pb_page *page, const pb_diagnosis *diagnosis);

// These are NULL where they do not apply.
const char *pb_agreement_words(const pb_page *page, const pb_outcome_report *report);
const char *pb_sensitivity_words(const pb_page *page, const pb_outcome_report *report, int arm);

#endif
