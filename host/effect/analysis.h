// One run's state, from the full-sample fit to the bootstrap.
#ifndef PB_EFFECT_ANALYSIS_H
#define PB_EFFECT_ANALYSIS_H

#include "host/diagnostics/examination.h"
#include "host/effect/estimators.h"
#include "host/effect/quantities.h"
#include "host/effect/strata.h"
#include "host/effect/tally.h"
#include "host/fit/rare_rows.h"
#include "host/saved/checkpoint.h"

// The models of one response in one subgroup, and the means that they give.
typedef struct pb_study {
  int64_t outcome;     // 0 in a blind design, whose studies have no means
  int64_t place;       // in the analysis's grid
  int64_t leader;      // the first study with the same rows and treatment models
  pb_model_role role;  // of its outcome models
  pb_job job;          // its recipe and rows
  pb_models fitted;    // in the full sample, which has a propensity model if only to judge overlap
  pb_models refitted;  // in a replicate

  pb_estimator_list estimators;
  double unit;  // turns its means into the user's units
  int mean_count;
  int64_t first_mean;  // among the analysis's
  int contrast_count;
  int64_t first_contrast;  // among the quantities

  pb_case *full;
  pb_sums sums;
  pb_strata *strata;  // or NULL
  // For each model, with a pooled one's shared: the means' derivatives by its coefficients, and
  // H^-1 times them. Both are [mean][columns], or NULL.
  double *gradients[PB_JOB_MODELS];
  double *directions[PB_JOB_MODELS];
  pb_tally tally;

  pb_units units;
  // The most standard errors that an effect moves for a step of unit length under the Hessian.
  double sensitivities[PB_JOB_MODELS];
  pb_rare_rows rare[PB_JOB_MODELS];  // of the models that `full` owns
} pb_study;

typedef struct pb_analysis {
  pb_arena arena;
  const pb_options *options;
  bool is_in_memory;  // the table
  const pb_design *design;
  pb_cohort cohort;
  pb_bases bases;
  struct pb_wide_columns *wide_columns;  // [matrices], with a penalty
  double squared_lengths[PB_LENGTHS];    // see pb_rare_search

  int64_t study_count;
  pb_study *studies;         // those with one leader are adjacent
  int64_t rider_count;       // more of them follow: see riders.c
  struct pb_events *events;  // NULL without event times
  int kinds;                 // of study, for each outcome and subgroup; the first has the scores
  pb_study **grid;           // [outcome][subgroup][kind]

  int64_t mean_count;
  double *means;
  int64_t quantity_count;
  pb_quantity *quantities;
  // The quantities that are reported: the result's effects, and then its differences.
  int64_t reported_count;
  int64_t *reported;

  pb_examination examination;
  pb_checkpoint checkpoint;  // zero without one
  pb_result *result;
  struct pb_cate_run *cate;  // see host/effect/cate; NULL for the other commands
} pb_analysis;

// How many models a study fits itself at a stage.
static inline int pb_own_models(const pb_analysis *analysis, const pb_study *study, int stage) {
  if (!study->fitted.at[stage]) return 0;
  if (stage <= PB_SCORE_STAGE) return study == &analysis->studies[study->leader];
  return stage == PB_OUTCOME_STAGE && !study->fitted.is_pooled ? study->job.recipe.arms : 1;
}

// Whether a study has a model in that place which it has not listed earlier, its own or shared.
static inline bool pb_lists_model(const pb_study *study, int model) {
  return study->full->fits[model] && (model <= PB_OUTCOME_STAGE || study->full->owns[model]);
}

static inline pb_pass pb_analysis_pass(const pb_analysis *analysis, pb_pass_kind kind) {
  return pb_cohort_pass(&analysis->cohort, kind, analysis->bases.of);
}

// As pb_estimate, or with blind options pb_diagnose. `cuda` stands in for the CUDA module unless it
// is NULL.
pb_status pb_estimate_with(pb_input input, const pb_options *options, const pb_backend *cuda,
                           pb_result **result, pb_error *error);

// One member's part in that. `result` comes with its options and the data's name.
pb_status pb_analyse(pb_input input, const pb_options *options, const pb_backend *cuda,
                     pb_result *result, pb_error *error);

// The stages, in order. Before the table is read, `census` is NULL.
pb_status pb_plan_studies(pb_analysis *analysis, pb_error *error);
pb_status pb_plan_examination(pb_analysis *analysis, pb_error *error);
pb_status pb_check_width(const pb_analysis *analysis, const pb_census *census, pb_error *error);
pb_status pb_open_ledger(pb_analysis *analysis, pb_error *error);  // before any fit has moved
pb_status pb_check_trimming(const pb_analysis *analysis, pb_error *error);
pb_status pb_find_gradients(pb_analysis *analysis, pb_error *error);
pb_status pb_prepare_examination(pb_analysis *analysis, pb_error *error);
pb_status pb_sum_influence(pb_analysis *analysis, pb_error *error);
pb_status pb_check_fits(const pb_analysis *analysis, pb_error *error);
pb_status pb_write_rows(pb_analysis *analysis, pb_error *error);
pb_status pb_bootstrap(pb_analysis *analysis, pb_error *error);
pb_status pb_fill_result(const pb_analysis *analysis, pb_error *error);
pb_status pb_compile_dossiers(const pb_analysis *analysis, pb_error *error);

// penalties.c. The first gives the bases, and the second fits the full sample's cases.
pb_status pb_survey_for_penalty(pb_analysis *analysis, pb_error *error);
pb_status pb_fit_with_penalty(pb_analysis *analysis, pb_case *cases, pb_error *error);
// Cuts a report with these coefficients down to the terms that are left. Check the arena
// afterwards.
void pb_report_penalty(const pb_fit *fit, double *coefficients, pb_model_report *report,
                       pb_arena *arena);

// riders.c. A rider's place among them is its `index`, and its `response` may be PB_NO_OUTCOME.
pb_study *pb_add_rider(pb_analysis *analysis, const pb_study *leader, int64_t response);
void pb_ride_batch(const pb_analysis *analysis, int64_t index, const pb_row_batch *batch);
pb_status pb_report_riders(const pb_analysis *analysis, pb_error *error);

// gradients.c. A job with the study's means, slopes and directions. Check the arena afterwards.
pb_job pb_linear_job(const pb_study *study, pb_arena *arena);

// means[study->mean_count], from sums and strata under any weighting.
void pb_study_means(const pb_study *study, const pb_sums *sums, const pb_strata *strata,
                    double *means);

#endif
