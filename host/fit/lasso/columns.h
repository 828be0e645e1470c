// What penalised fits need to know of a design's columns, from one sweep.
#ifndef PB_FIT_LASSO_COLUMNS_H
#define PB_FIT_LASSO_COLUMNS_H

#include "host/cohort/cohort.h"

// The core is the commonest columns, whose covariances the solver knows.
enum { PB_MOST_CORE_COLUMNS = 256 };

typedef struct pb_wide_columns {
  int64_t count;
  bool *is_spared;  // [count]
  bool *is_smooth;  // [count]: hardly ever 0, so that its curvature moves with the intercept's
  double *reaches;  // [count]: the root mean square of its non-zeros, in the basis

  // The intercept and the smooth columns that are spared come first, and are called free.
  int64_t core_count, free_count;
  int32_t *core;
} pb_wide_columns;

// Fills `columns` and `bases`, which are [the design's matrices], from `arena`.
pb_status pb_survey_columns(pb_cohort *cohort, pb_wide_columns *columns, pb_basis *bases,
                            pb_arena *arena, pb_error *error);

#endif
