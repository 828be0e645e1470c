// The basis that models are fitted on: see pb_basis. It is what makes the results independent of
// the columns' units and origins, and what lets the replicates run in low precision.
#ifndef PB_FIT_BASIS_H
#define PB_FIT_BASIS_H

#include "host/fit/cholesky.h"
#include "kernels/backend.h"

// A cohort's bases, by matrix. A multinomial model has the propensity's once for each part.
typedef struct pb_bases {
  pb_basis of[PB_USES];
  pb_basis stacked;
} pb_bases;

// `stacked` is allocated for a whole number of copies of `basis`.
void pb_stack_basis(const pb_basis *basis, pb_basis *stacked);

// The design as it is.
void pb_basis_allocate(pb_basis *basis, int64_t columns, pb_arena *arena);

// `gram` holds Z'Z in the present basis, and is used up. Columns that are nearly combinations of
// earlier ones are replaced by their residuals, and those that are so to 1e-9 of their spread are
// set aside. `floors` ([columns], zero at first) carries that limit between calls. `*changed`
// tells whether Z'Z must be summed and offered again.
pb_status pb_refine_basis(pb_basis *basis, pb_factor *gram, double *floors, bool *changed,
                          pb_error *error);

// The failure once that has gone on for this many rounds.
enum { PB_MOST_REFINEMENTS = 12 };
pb_status pb_refuse_collinear(pb_error *error);

static inline bool pb_basis_uses(const pb_basis *basis, int64_t column) {
  return basis->inverse_squares[column] > 0;
}

// T(column, column), where Z = X T.
double pb_basis_scale(const pb_basis *basis, int64_t column);

// The coefficient of one of the design's own columns, given those of the basis.
double pb_design_coefficient(const pb_basis *basis, const double *coefficients, int64_t column);

// Changes `coefficients` along the directions that `gram`'s rows cannot see, until the design's
// columns that it skipped have coefficients of zero. `scratch` is [columns].
void pb_set_aside(const pb_basis *basis, const pb_factor *gram, double *coefficients,
                  double *scratch);

// The transpose of that linear map, for derivatives.
void pb_set_aside_transposed(const pb_basis *basis, const pb_factor *gram, double *gradient,
                             double *scratch);

#endif
