// Exact fits of a job's models, under the full sample's weights or a replicate's.
#ifndef PB_FIT_CASES_H
#define PB_FIT_CASES_H

#include "host/cohort/cohort.h"
#include "host/fit/newton.h"

// Which models a case has.
typedef struct pb_models {
  bool at[PB_STAGES];
  bool is_pooled;
} pb_models;

// One job under one weighting.
typedef struct pb_case {
  pb_job job;                   // with the totals of its last pass
  pb_fit *fits[PB_JOB_MODELS];  // NULL for a model that it lacks
  bool owns[PB_JOB_MODELS];     // it fits that model, and has not listed it earlier
} pb_case;

// `job` gives the recipe, the rows and the lane. The first two stages are `leader`'s, unless that
// is NULL. Check the arena afterwards.
void pb_case_start(pb_case *self, const pb_pass *pass, const pb_bases *bases, const pb_job *job,
                   pb_models models, const pb_case *leader, pb_arena *arena);

// Whether rows of `arm` are among those that `model` is fitted on.
static inline bool pb_case_fits_arm(const pb_case *self, int model, int arm) {
  return self->fits[model] == self->fits[pb_model_of(pb_stage_of(model), arm)];
}

// Whether the model at stage `earlier` changes the weights of those at `stage`.
static inline bool pb_is_upstream(const pb_recipe *recipe, int earlier, int stage) {
  return earlier < stage &&
         (earlier == PB_TRIM_STAGE || (recipe->is_weighted && stage == PB_OUTCOME_STAGE));
}

// A job at the case's coefficients, which fits nothing and has nowhere to put totals yet.
pb_job pb_case_job(const pb_case *self);

// out[count] = the sum of the job's totals from `start`, over the arms that `model` is fitted on.
void pb_sum_over_arms(const pb_case *self, const pb_job *job, int model, int64_t start,
                      int64_t count, double *out);

// What a model's offsets and scores are multiplied by in a float pass's job.
static inline double pb_model_scale(const pb_job *job, int model) {
  return model < PB_OUTCOME_STAGE ? 1 : job->units.scale;
}

// Adds `scale` times such a sum to `out`: one lane's, if the pass is in float.
void pb_add_lane(const pb_case *self, int model, const pb_pass *pass, const pb_job *job,
                 int64_t lane, pb_span totals, double scale, double *out);

// Likewise writes the model's score, with the fit's scale.
void pb_read_score(const pb_case *self, int model, const pb_pass *pass, const pb_job *job,
                   int64_t lane, double *score);

// The scale of a fit with these PB_FIT_SUMS.
static inline double pb_weight_scale(const double *sums) {
  return sums[PB_FIT_WEIGHT] > 0 ? sums[PB_FIT_WEIGHT] / sums[PB_FIT_SQUARED_WEIGHT] : 1;
}

// Runs `pass` with the cases as its jobs. With `all`, models do not wait for those upstream.
// Sets `*ran` unless every case was finished.
pb_status pb_run_cases(pb_cohort *cohort, pb_pass pass, pb_case *cases, int64_t count, bool all,
                       bool *ran, pb_error *error);

// Fills the fit's scale, score and Hessian from the last pass, and returns its loss.
double pb_read_fit(const pb_case *self, int model);

// From such a pass, steps the models until every one has converged or failed.
pb_status pb_finish_cases(pb_cohort *cohort, pb_pass pass, pb_case *cases, int64_t count,
                          pb_error *error);

// full_sample.c. Leaves the cases after their first pass in the new bases.
pb_status pb_choose_bases(pb_cohort *cohort, pb_bases *bases, pb_case *cases, int64_t count,
                          pb_error *error);

#endif
