// The covariances of a model's core columns in its own rows, with the free ones taken out.
#ifndef PB_FIT_LASSO_CORE_H
#define PB_FIT_LASSO_CORE_H

#include "host/fit/cases.h"
#include "host/fit/lasso/columns.h"

// With F the free columns and P the rest of the core, all centred.
typedef struct pb_core {
  int64_t rest_count;
  pb_factor free;     // C_FF = L L'; the intercept has a variance of 1
  double *loadings;   // [P][F]: L^-1 C_FP
  double *rest;       // [P][P]: what F leaves of C_PP
  double *variances;  // [P]: the diagonal of C_PP
} pb_core;

// One pass gives the cores of the case's own models at a stage.
pb_status pb_find_cores(pb_cohort *cohort, pb_pass pass, const pb_case *self, int stage,
                        pb_arena *arena, pb_error *error);

// Both are in place, on vectors that begin with the core, and each is the other's transpose. They
// go between centred columns and coordinates in which the free ones are orthonormal, and
// orthogonal to the rest.
void pb_whiten_score(const pb_core *core, double *score);
void pb_unwhiten_move(const pb_core *core, double *move);
// The inverse of that.
void pb_whiten_move(const pb_core *core, double *move);

#endif
