// K is the covariances, W the likelihood's curvatures, and B = I + W^1/2 K W^1/2.
#include "host/learn/gp/evidence.h"

#include <cblas.h>
#include <f77blas.h>

#include "host/fit/cholesky.h"
#include "kernels/base/clones.h"
#include "kernels/math/portable.h"

enum { MOST_STEPS = 50, MOST_PRODUCTS = 24, SMALL_TRIANGLE = 16 };

// In log odds. The error left after the last step is of the order of its square.
static const double longest_step = 2, last_step = 0.05;

// In log odds too: the residual that a step by conjugate gradients may leave in any row.
static const double most_residual = 0.01;

pb_gp_desk pb_gp_desk_make(const pb_gp_kernel *kernel, int64_t rows, pb_arena *arena) {
  const int64_t cells = rows * rows;
  return (pb_gp_desk){pb_gp_points_make(kernel, rows, arena),
                      PB_NEW(arena, double, cells),
                      PB_NEW(arena, double, cells),
                      {PB_NEW(arena, double, cells), PB_NEW(arena, double, cells)},
                      PB_NEW(arena, double, (kernel->features + 1) * rows),
                      PB_NEW(arena, double, rows),
                      PB_NEW(arena, double, rows),
                      PB_NEW(arena, double, rows),
                      PB_NEW(arena, double, rows),
                      PB_NEW(arena, double, rows)};
}

static pb_gp_likelihood likelihood_at(const pb_gp_kernel *kernel, const pb_gp_rows *rows,
                                      const double *mode, int64_t i) {
  return pb_gp_likelihood_of(kernel, rows, i, rows->prior_mean + mode[i],
                             pb_gp_noise(kernel, rows, i));
}

PB_CLONED static void fill_b(pb_gp_desk *desk, int64_t count) {
  for (int64_t j = 0; j < count; j++) {
    double *restrict column = desk->factor + j * count;
    const double *covariances = desk->covariances + j * count, root = desk->roots[j];
    for (int64_t i = j; i < count; i++) column[i] = root * desk->roots[i] * covariances[i];
    column[j] += 1;
  }
}

static double largest_of(int count, const double *values) {
  return fabs(values[cblas_idamax(count, values, 1)]);
}

// Newton's step goes to K W^1/2 B^-1 W^-1/2 (W mode + slopes). Returns its largest part, or NaN.
static double find_step(const pb_gp_kernel *kernel, const pb_gp_rows *rows, pb_gp_desk *desk,
                        const double *mode) {
  blasint count = (blasint)rows->count, failure = 0;
  for (int64_t i = 0; i < count; i++) {
    const pb_gp_likelihood row = likelihood_at(kernel, rows, mode, i);
    desk->roots[i] = sqrt(row.curvature);
    desk->coefficients[i] = desk->roots[i] * (mode[i] + row.slope / row.curvature);
    desk->steps[i] = mode[i];
  }
  fill_b(desk, count);
  dpotrf_("L", &count, desk->factor, &count, &failure);
  if (failure) return NAN;
  cblas_dtrsv(CblasColMajor, CblasLower, CblasNoTrans, CblasNonUnit, count, desk->factor, count,
              desk->coefficients, 1);
  cblas_dtrsv(CblasColMajor, CblasLower, CblasTrans, CblasNonUnit, count, desk->factor, count,
              desk->coefficients, 1);
  for (int64_t i = 0; i < count; i++) desk->coefficients[i] *= desk->roots[i];
  cblas_dsymv(CblasColMajor, CblasLower, count, 1, desk->covariances, count, desk->coefficients, 1,
              -1, desk->steps, 1);
  return largest_of(count, desk->steps);
}

// The same step solves (I + K W) step = K slopes - mode. Conjugate gradients, in the inner product
// that W weights, need few products for it, as B has few large eigenvalues. Returns its largest
// part.
static double guess_step(const pb_gp_kernel *kernel, const pb_gp_rows *rows, pb_gp_desk *desk,
                         const double *mode) {
  const int count = (int)rows->count;
  // These are all rewritten before their own use.
  double *curvatures = desk->factor, *residual = desk->roots, *direction = desk->coefficients;
  double *weighted = desk->skews, *image = desk->room;
  for (int i = 0; i < count; i++) {
    const pb_gp_likelihood row = likelihood_at(kernel, rows, mode, i);
    curvatures[i] = row.curvature;
    weighted[i] = row.slope;
    residual[i] = mode[i];
    direction[i] = desk->steps[i] = 0;
  }
  cblas_dsymv(CblasColMajor, CblasLower, count, 1, desk->covariances, count, weighted, 1, -1,
              residual, 1);
  double before = INFINITY;
  for (int k = 0; k < MOST_PRODUCTS && largest_of(count, residual) > most_residual; k++) {
    double squares = 0;
    for (int i = 0; i < count; i++) squares += curvatures[i] * residual[i] * residual[i];
    const double kept = squares / before;
    before = squares;
    for (int i = 0; i < count; i++) {
      image[i] = direction[i] = residual[i] + kept * direction[i];
      weighted[i] = curvatures[i] * direction[i];
    }
    cblas_dsymv(CblasColMajor, CblasLower, count, 1, desk->covariances, count, weighted, 1, 1,
                image, 1);
    const double length = squares / pb_dot(count, weighted, image);
    pb_add_scaled(count, length, direction, desk->steps);
    pb_add_scaled(count, -length, image, residual);
  }
  return largest_of(count, desk->steps);
}

// The first step is only guessed, so a mode that has moved little costs one factor.
static bool find_mode(const pb_gp_kernel *kernel, const pb_gp_rows *rows, pb_gp_desk *desk,
                      double *mode) {
  for (int step = 0; step < MOST_STEPS; step++) {
    const bool is_guess = kernel->is_binary && step == 0;
    const double length = (is_guess ? guess_step : find_step)(kernel, rows, desk, mode);
    if (!isfinite(length)) break;
    const bool is_last = !kernel->is_binary || (!is_guess && length < last_step);
    pb_add_scaled(rows->count, is_last ? 1 : fmin(1, longest_step / length), desk->steps, mode);
    if (is_last) return true;
  }
  memset(mode, 0, rows->count * sizeof *mode);
  return false;
}

// By halves, since OpenBLAS takes up to 256 columns one at a time. The inverse of [A 0; C D] has
// -D^-1 C A^-1 in its corner.
void pb_gp_invert_triangle(double *lower, int size, int stride) {
  if (size <= SMALL_TRIANGLE) {
    blasint count = size, step = stride, failure = 0;
    dtrtri_("L", "N", &count, lower, &step, &failure);
    return;
  }
  const int half = (int)pb_round_up(size / 2, SMALL_TRIANGLE / 2), rest = size - half;
  double *corner = lower + half, *last = corner + (int64_t)half * stride;
  pb_gp_invert_triangle(lower, half, stride);
  pb_gp_invert_triangle(last, rest, stride);
  cblas_dtrmm(CblasColMajor, CblasRight, CblasLower, CblasNoTrans, CblasNonUnit, rest, half, 1,
              lower, stride, corner, stride);
  cblas_dtrmm(CblasColMajor, CblasLeft, CblasLower, CblasNoTrans, CblasNonUnit, rest, half, -1,
              last, stride, corner, stride);
}

// The settings move the mode, and that moves W. With s the derivatives of -log|B| / 2 by the mode,
// the echoes are s - W^1/2 B^-1 W^1/2 K s. Returns what the last step did to that term.
static double find_echoes(const pb_gp_rows *rows, pb_gp_desk *desk, const double *mode) {
  const int count = (int)rows->count;
  for (int64_t i = 0; i < count; i++) {
    desk->skews[i] =
        (1 - desk->factor[i * count + i]) * (pb_chance(rows->prior_mean + mode[i]) - 0.5);
  }
  cblas_dsymv(CblasColMajor, CblasLower, count, 1, desk->covariances, count, desk->skews, 1, 0,
              desk->room, 1);
  for (int64_t i = 0; i < count; i++) desk->room[i] *= desk->roots[i];
  cblas_dsymv(CblasColMajor, CblasLower, count, 1, desk->factor, count, desk->room, 1, 0,
              desk->echoes, 1);
  for (int64_t i = 0; i < count; i++)
    desk->echoes[i] = desk->skews[i] - desk->roots[i] * desk->echoes[i];
  return pb_dot(count, desk->skews, desk->steps);
}

static void add_noise_slopes(const pb_gp_kernel *kernel, const pb_gp_rows *rows,
                             const pb_gp_desk *desk, const double *mode, double *gradient) {
  for (int64_t i = 0; i < rows->count; i++) {
    const double misfit = desk->roots[i] * (rows->y[i] - mode[i]);
    const double leverage = 1 - desk->factor[i * rows->count + i];
    const double slope = (misfit * misfit + leverage - rows->weights[i]) *
                         (1 - PB_GP_LEAST_NOISE / pb_gp_noise(kernel, rows, i));
    gradient[kernel->noise_at + rows->arms[i]] += slope;
    for (int64_t j = 0; j < kernel->columns; j++)
      gradient[kernel->noise_slope_at + j] +=
          slope * pb_gp_squeeze(rows->x[i * kernel->columns + j]);
  }
}

// B^-1 becomes the derivatives by K: (a a' + e a' + a e' - W^1/2 B^-1 W^1/2) / 2, where a is the
// coefficients and e the echoes.
PB_CLONED static void find_slopes(pb_gp_desk *desk, int64_t count) {
  const double *a = desk->coefficients, *echoes = desk->echoes, *roots = desk->roots;
  for (int64_t j = 0; j < count; j++) {
    double *restrict column = desk->factor + j * count;
    for (int64_t i = j; i < count; i++)
      column[i] =
          (a[i] * (a[j] + echoes[j]) + echoes[i] * a[j] - roots[i] * roots[j] * column[i]) / 2;
  }
}

double pb_gp_evidence(const pb_gp_kernel *kernel, const pb_gp_rows *rows, pb_gp_desk *desk,
                      double *mode, double *gradient) {
  blasint count = (blasint)rows->count, failure = 0;
  desk->points.count = count;
  for (int64_t i = 0; i < count; i++)
    pb_gp_place(kernel, rows->x + i * kernel->columns, rows->arms[i], &desk->points, i);
  pb_gp_covariances(kernel, &desk->points, &desk->points, 0, desk->covariances, count,
                    desk->nearness);
  if (!find_mode(kernel, rows, desk, mode)) return NAN;
  double evidence = -pb_dot(count, desk->coefficients, mode) / 2;
  for (int64_t i = 0; i < count; i++)
    evidence += likelihood_at(kernel, rows, mode, i).value - log(desk->factor[i * count + i]);

  pb_gp_invert_triangle(desk->factor, count, count);
  dlauum_("L", &count, desk->factor, &count, &failure);
  if (kernel->is_binary) {
    evidence += find_echoes(rows, desk, mode);
  } else {
    add_noise_slopes(kernel, rows, desk, mode, gradient);
  }
  find_slopes(desk, count);
  pb_gp_chain(kernel, &desk->points, rows->x, desk->factor, desk->nearness, desk->room, gradient);
  return evidence;
}
