// Cholesky factors of matrices that may be singular.
#ifndef PB_FIT_CHOLESKY_H
#define PB_FIT_CHOLESKY_H

#include "kernels/base/arena.h"

// A = L L'. A column that adds nothing to those before it is skipped: solutions hold it at zero.
// Symmetric matrices everywhere are stored as here, in the lower triangle by columns.
typedef struct pb_factor {
  int64_t size;
  double *lower;   // [size][size]: A before pb_factorise, and L after it
  double *pivots;  // [size]: what was left of each diagonal entry
  double *limits;  // [size]: set by the caller; a pivot at or under its limit is skipped
  bool *skipped;   // [size]
  int64_t rank;
} pb_factor;

void pb_factor_allocate(pb_factor *factor, int64_t size, pb_arena *arena);
void pb_factorise(pb_factor *factor);

// The two halves of a solve, in place. After the first, x . x = x' A^-1 x.
void pb_solve_forward(const pb_factor *factor, double *x);
void pb_solve_backward(const pb_factor *factor, double *x);
void pb_solve(const pb_factor *factor, double *x);

// x becomes the vector in A's range that agrees with it on the columns that are not skipped.
void pb_project_on_range(const pb_factor *factor, double *x);

// sqrt(x' A x)
double pb_factor_norm(const pb_factor *factor, const double *x);

// The combination that takes from `column` its regression on the columns before it.
void pb_residual_direction(const pb_factor *factor, int64_t column, double *direction);

// A itself into a lower triangle, or the whole of its inverse.
void pb_factor_matrix(const pb_factor *factor, double *matrix);
void pb_factor_inverse(const pb_factor *factor, double *inverse);

double pb_dot(int64_t size, const double *x, const double *y);
void pb_add_scaled(int64_t size, double scale, const double *x, double *y);

#endif
