// The basis of the dense columns that the penalty spares. They may be mixed freely, so those that
// float could not tell apart, such as the powers of a year, are replaced as in host/fit/basis.h.
#ifndef PB_FIT_LASSO_FREE_BASIS_H
#define PB_FIT_LASSO_FREE_BASIS_H

#include "host/cohort/cohort.h"

// The basis of just those columns of a wide one. With a replaced column they must have all that
// make it. Check the arena afterwards.
pb_basis pb_narrow_basis(pb_basis basis, const int32_t *kept, int64_t count, pb_arena *arena);

// `spared` ([count], ascending, from the intercept) are dense in every block of `matrix`.
pb_status pb_choose_free_basis(pb_cohort *cohort, int matrix, const int32_t *spared, int64_t count,
                               pb_basis *basis, pb_arena *arena, pb_error *error);

#endif
