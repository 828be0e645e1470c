// Exact fits of an outcome's models, under the full sample's weights or a replicate's.
#ifndef PB_FIT_CASES_H
#define PB_FIT_CASES_H

#include "host/cohort/cohort.h"
#include "host/fit/newton.h"

// One outcome under one weighting.
typedef struct pb_case {
  int64_t outcome;
  pb_family family;
  int64_t lane;  // or PB_FULL_SAMPLE
  // NULL for a model that is not needed. A pooled model is here twice.
  pb_fit *fits[PB_JOB_MODELS];
  bool shares_propensity;  // with the case before it
  double *zeros;           // stands in for the coefficients of a missing model

  // Of the last pass.
  bool stepped[PB_JOB_MODELS];  // the model has taken its `step` since
  pb_layout layout;
  double *totals[PB_ARMS];
} pb_case;

// Which models the estimators need.
typedef struct pb_needs {
  bool propensity;
  bool outcome;
} pb_needs;

// `propensity` is an earlier case's fit to share, or NULL. Check the arena afterwards.
void pb_case_start(pb_case *self, const pb_cohort *cohort, const pb_basis *bases, int64_t outcome,
                   pb_needs needs, pb_fit *propensity, pb_arena *arena);

// Whether `model` is fitted by this case, and not listed earlier.
static inline bool pb_case_owns(const pb_case *self, int model) {
  if (model == PB_PROPENSITY_MODEL) return self->fits[model] && !self->shares_propensity;
  return self->fits[model] && self->fits[model] != self->fits[model - 1];
}

// Whether rows of `arm` are among those that `model` is fitted on.
static inline bool pb_case_fits_arm(const pb_case *self, int model, int arm) {
  return model == PB_PROPENSITY_MODEL || self->fits[model] == self->fits[PB_OUTCOME_MODEL + arm];
}

// A job at the case's coefficients, which fits nothing and has nowhere to put totals yet.
pb_job pb_case_job(const pb_case *self);

// The sum over `arm` of a row of the design times `value`, from the last pass.
const double *pb_case_product(const pb_case *self, int arm, int value);

// At least the root mean square of a finished case's outcome, and of its predictions.
double pb_outcome_size(const pb_case *full);

// Chooses `bases` from the full sample, then fits its cases.
pb_status pb_fit_full_sample(pb_cohort *cohort, pb_basis *bases, pb_case *cases, int64_t count,
                             pb_error *error);

// Runs `pass`, with the cases as its jobs, until every fit has converged or failed.
pb_status pb_fit_cases(pb_cohort *cohort, pb_pass pass, pb_case *cases, int64_t count,
                       pb_error *error);

#endif
