#include "host/fit/basis.h"

#include "kernels/base/status.h"

// All of these compare squared lengths.
static const double WELL_CONDITIONED = 0.1;  // a residual's share of its column
static const double RESOLVED = 1e-10;        // under this share, a Gram matrix cannot tell
static const double GRAM_NOISE = 1e-14;
static const double COLLINEAR = 1e-18;       // of the column's spread
static const double ROUNDING_NOISE = 1e-26;  // of the column's length
static const double MODERATE_SQUARE = 1e12;  // mean squares beyond this either way are rescaled

void pb_basis_allocate(pb_basis *basis, int64_t columns, pb_arena *arena) {
  *basis = (pb_basis){columns, 0, PB_NEW(arena, int32_t, columns),
                      PB_NEW(arena, double, columns *columns),
                      .inverse_squares = PB_NEW(arena, double, columns)};
}

void pb_stack_basis(const pb_basis *basis, pb_basis *stacked) {
  const int64_t columns = basis->columns;
  stacked->replaced_count = 0;
  for (int64_t first = 0; first < stacked->columns; first += columns) {
    memcpy(stacked->inverse_squares + first, basis->inverse_squares, columns * sizeof(double));
    for (int64_t k = 0; k < basis->replaced_count; k++) {
      memcpy(stacked->transform + stacked->replaced_count * stacked->columns + first,
             basis->transform + k * columns, columns * sizeof(double));
      stacked->replaced[stacked->replaced_count++] = (int32_t)(first + basis->replaced[k]);
    }
  }
}

double pb_basis_scale(const pb_basis *basis, int64_t column) {
  for (int64_t k = 0; k < basis->replaced_count; k++) {
    if (basis->replaced[k] == column) return basis->transform[k * basis->columns + column];
  }
  return 1;
}

// x = T x
static void to_design(const pb_basis *basis, double *x) {
  for (int64_t k = 0; k < basis->replaced_count; k++) {
    const int64_t column = basis->replaced[k];
    const double coefficient = x[column];
    x[column] = 0;
    pb_add_scaled(column + 1, coefficient, basis->transform + k * basis->columns, x);
  }
}

// The transform's vector for `column`, added in order if it had none.
static double *transform_of(pb_basis *basis, int64_t column) {
  int64_t k = 0;
  while (k < basis->replaced_count && basis->replaced[k] < column) k++;
  double *vector = basis->transform + k * basis->columns;
  if (k < basis->replaced_count && basis->replaced[k] == column) return vector;
  const int64_t later = basis->replaced_count++ - k;
  memmove(basis->replaced + k + 1, basis->replaced + k, later * sizeof *basis->replaced);
  memmove(vector + basis->columns, vector, later * basis->columns * sizeof *vector);
  basis->replaced[k] = (int32_t)column;
  return vector;
}

static void set_floors(const pb_factor *gram, double *floors) {
  const double *sums = gram->lower;  // the intercept's column
  for (int64_t j = 0; j < gram->size; j++) {
    const double square = gram->lower[j * gram->size + j];
    const double spread = square - sums[j] * (sums[j] / sums[0]);
    floors[j] = fmax(COLLINEAR * spread, ROUNDING_NOISE * square);
  }
}

pb_status pb_refine_basis(pb_basis *basis, pb_factor *gram, double *floors, bool *changed,
                          pb_error *error) {
  const int64_t columns = basis->columns;
  const double rows = gram->lower[0];
  pb_arena arena = {0};
  double *squares = PB_NEW(&arena, double, columns);
  double *scaled_floors = PB_NEW(&arena, double, columns);
  double *direction = PB_NEW(&arena, double, columns);
  if (arena.failed) {
    pb_arena_free(&arena);
    return PB_OUT_OF_MEMORY(error);
  }
  if (floors[0] == 0) set_floors(gram, floors);
  for (int64_t j = 0; j < columns; j++) {
    const double scale = pb_basis_scale(basis, j);
    squares[j] = gram->lower[j * columns + j];
    scaled_floors[j] = floors[j] * scale * scale;
    gram->limits[j] = fmax(RESOLVED * squares[j], scaled_floors[j]);
  }
  pb_factorise(gram);

  // From the last column back, so that each is built from the old forms of the earlier ones.
  for (int64_t j = columns - 1; j >= 0; j--) {
    const double residual = fmax(gram->pivots[j], GRAM_NOISE * squares[j]);
    const bool is_aliased = residual <= scaled_floors[j];
    const bool is_moderate =
        squares[j] < MODERATE_SQUARE * rows && squares[j] * MODERATE_SQUARE > rows;
    basis->inverse_squares[j] = is_aliased ? 0 : 1 / squares[j];
    if (is_aliased) {
      if (squares[j] > 0) memset(transform_of(basis, j), 0, columns * sizeof(double));
    } else if (residual < WELL_CONDITIONED * squares[j] || !is_moderate) {
      pb_residual_direction(gram, j, direction);
      to_design(basis, direction);
      double *vector = transform_of(basis, j);
      for (int64_t i = 0; i < columns; i++) vector[i] = direction[i] * sqrt(rows / residual);
      *changed = true;
    }
  }
  pb_arena_free(&arena);
  return PB_OK;
}

pb_status pb_refuse_collinear(pb_error *error) {
  return PB_FAIL(error, PB_NOT_ESTIMABLE,
                 "the covariates are too nearly collinear to be told apart; centre the columns "
                 "that have high powers, or use ns()");
}

// (T coefficients)[column]
static double before_replacing(const pb_basis *basis, const double *coefficients, int64_t column) {
  double sum = 0;
  double own = coefficients[column];
  for (int64_t k = 0; k < basis->replaced_count; k++) {
    if (basis->replaced[k] == column) own = 0;
    sum += basis->transform[k * basis->columns + column] * coefficients[basis->replaced[k]];
  }
  return own + sum;
}

double pb_design_coefficient(const pb_basis *basis, const double *coefficients, int64_t column) {
  double sum = 0;
  for (int64_t j = 1; basis->centres && column == 0 && j < basis->columns; j++)
    sum += before_replacing(basis, coefficients, j) * pb_basis_value(basis, j, 0);
  return sum + before_replacing(basis, coefficients, column) *
                   (basis->scales ? basis->scales[column] : 1);
}

static bool is_unseen(const pb_basis *basis, const pb_factor *gram, int64_t column) {
  return gram->skipped[column] && pb_basis_uses(basis, column);
}

void pb_set_aside(const pb_basis *basis, const pb_factor *gram, double *coefficients,
                  double *scratch) {
  for (int64_t j = basis->columns - 1; j >= 0; j--) {
    if (!is_unseen(basis, gram, j)) continue;
    const double excess = pb_design_coefficient(basis, coefficients, j) / pb_basis_scale(basis, j);
    if (excess == 0) continue;
    pb_residual_direction(gram, j, scratch);
    pb_add_scaled(j + 1, -excess, scratch, coefficients);
  }
}

void pb_set_aside_transposed(const pb_basis *basis, const pb_factor *gram, double *gradient,
                             double *scratch) {
  for (int64_t j = 0; j < basis->columns; j++) {
    if (!is_unseen(basis, gram, j)) continue;
    pb_residual_direction(gram, j, scratch);
    const double along = pb_dot(j + 1, scratch, gradient);
    gradient[j] -= along;
    for (int64_t k = 0; k < basis->replaced_count; k++) {
      if (basis->replaced[k] <= j) continue;
      gradient[basis->replaced[k]] -=
          along * basis->transform[k * basis->columns + j] / pb_basis_scale(basis, j);
    }
  }
}
