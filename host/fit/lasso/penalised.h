// Penalised fits of whole cases, in double.
#ifndef PB_FIT_LASSO_PENALISED_H
#define PB_FIT_LASSO_PENALISED_H

#include "host/fit/lasso/lasso.h"

// Fits the full sample's models with the options' penalty, and leaves each case with its terms.
// `columns` is by matrix, and what the fits keep goes into `arena`.
pb_status pb_fit_penalised(pb_cohort *cohort, pb_pass pass, const pb_wide_columns *columns,
                           pb_case *cases, int64_t count, pb_arena *arena, pb_error *error);

// Makes a replicate's case start from the full sample's, with its lambdas.
void pb_follow_penalties(pb_case *self, const pb_case *full);

// Fits such cases, and leaves each with its terms.
pb_status pb_refit_penalised(pb_cohort *cohort, pb_pass pass, pb_case *cases, int64_t count,
                             pb_error *error);

#endif
