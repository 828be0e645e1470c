#include "host/learn/gp/basis.h"

#include <cblas.h>

#include "kernels/base/status.h"
#include "kernels/math/weights.h"

// The share of its prior variance under which a row counts as determined by the inducing points.
static const double least_share = 1e-9;

// What the basis misses, summed over the rows in units of their noise, bounds twice the divergence
// from the exact posterior (Titsias 2009). It need not be under this.
static const double harmless_miss = 0.1;

typedef struct pool {
  pb_gp_rows rows;
  pb_gp_points points;
  double *variances;  // [count]: given the points chosen so far
  double *limits;     // [count]
  double *columns;    // [most][count]: of the Cholesky factor
  double *nearness;   // [count]
  int64_t *chosen;    // [most]
} pool;

static double mean_curvature(const pb_gp_kernel *kernel, const pb_gp_rows *rows) {
  double sum = 0;
  for (int64_t i = 0; i < rows->count; i++)
    sum += pb_gp_likelihood_of(kernel, rows, i, rows->prior_mean, pb_gp_noise(kernel, rows, i))
               .curvature;
  return sum / rows->count;
}

static int64_t draw_pivot(const pool *self, double total, uint32_t word) {
  double rest = total * (word + 0.5) * 0x1p-32;
  int64_t pivot = 0;
  for (int64_t i = 0; i < self->rows.count && rest > 0; i++) {
    if (self->variances[i] > 0) pivot = i;
    rest -= self->variances[i];
  }
  return pivot;
}

// Cholesky's method with each pivot drawn in proportion to its remaining variance (Chen, Epperly,
// Tropp and Webber 2022). Returns how many were chosen.
static int64_t choose_points(const pb_gp_kernel *kernel, pool *self, int64_t most, double enough,
                             uint64_t seed, double *left_out) {
  const int count = (int)self->rows.count;
  double *const nearness[PB_GP_PARTS] = {self->nearness, self->nearness};
  for (int k = 0;; k++) {
    double total = 0;
    for (int i = 0; i < count; i++) {
      if (!(self->variances[i] > self->limits[i])) self->variances[i] = 0;
      total += self->variances[i];
    }
    *left_out = total / count;
    if (k == most || (k > 0 && *left_out <= enough)) return k;
    const int64_t pivot = draw_pivot(self, total, pb_philox(seed, k, 1, PB_DRAW_ROW).word[0]);
    const pb_gp_points point = pb_gp_points_slice(kernel, &self->points, pivot, 1);
    double *column = self->columns + (int64_t)k * count;
    pb_gp_covariances(kernel, &point, &self->points, kernel->lines, column, count, nearness);
    cblas_dgemv(CblasColMajor, CblasNoTrans, count, k, -1, self->columns, count,
                self->columns + pivot, count, 1, column, 1);
    cblas_dscal(count, 1 / sqrt(self->variances[pivot]), column, 1);
    for (int i = 0; i < count; i++) self->variances[i] -= column[i] * column[i];
    self->variances[pivot] = 0;
    self->chosen[k] = pivot;
  }
}

static void keep_points(const pool *self, int64_t count, pb_gp_basis *basis, pb_arena *arena) {
  const pb_gp_kernel *kernel = basis->kernel;
  basis->size = kernel->lines + count;
  basis->inducing = pb_gp_points_make(kernel, count, arena);
  basis->root = PB_NEW(arena, double, count *count);
  if (arena->failed) return;
  for (int64_t k = 0; k < count; k++) {
    const int64_t i = self->chosen[k];
    pb_gp_place(kernel, self->rows.x + i * kernel->columns, self->rows.arms[i], &basis->inducing,
                k);
    for (int64_t later = k; later < count; later++) {
      basis->root[k * count + later] = self->columns[k * self->rows.count + self->chosen[later]];
    }
  }
}

pb_status pb_gp_choose_basis(const pb_gp_kernel *kernel, const pb_gp_rows *rows, uint64_t seed,
                             pb_gp_basis *basis, pb_arena *arena, pb_error *error) {
  pb_arena scratch = {0};
  const bool is_exact = rows->count <= PB_GP_EXACT_ROWS;
  const int64_t most = is_exact ? rows->count : PB_GP_MOST_INDUCING;
  const int64_t count = pb_min(rows->count, PB_GP_POOL_ROWS);
  pool self = {pb_gp_sample(kernel, rows, count, INFINITY, seed, &scratch),
               pb_gp_points_make(kernel, count, &scratch),
               PB_NEW(&scratch, double, count),
               PB_NEW(&scratch, double, count),
               PB_NEW(&scratch, double, most *count),
               PB_NEW(&scratch, double, count),
               PB_NEW(&scratch, int64_t, most)};
  *basis = (pb_gp_basis){.kernel = kernel};
  if (!scratch.failed) {
    for (int64_t i = 0; i < count; i++) {
      const int arm = self.rows.arms[i];
      pb_gp_place(kernel, self.rows.x + i * kernel->columns, arm, &self.points, i);
      self.variances[i] = pb_gp_own_covariance(kernel, &self.points, i, arm, arm);
      self.limits[i] = least_share * self.variances[i];
    }
    const double enough =
        is_exact ? 0 : harmless_miss / (rows->count * mean_curvature(kernel, rows));
    keep_points(&self, choose_points(kernel, &self, most, enough, seed, &basis->left_out), basis,
                arena);
  }
  const bool failed = scratch.failed || arena->failed;
  pb_arena_free(&scratch);
  return failed ? PB_OUT_OF_MEMORY(error) : PB_OK;
}

pb_gp_strip *pb_gp_strips_make(const pb_gp_basis *basis, int threads, pb_arena *arena) {
  pb_gp_strip *strips = PB_NEW(arena, pb_gp_strip, threads);
  for (int thread = 0; thread < threads && strips; thread++) {
    strips[thread] = (pb_gp_strip){pb_gp_points_make(basis->kernel, PB_GP_STRIP_ROWS, arena),
                                   PB_NEW(arena, double, PB_GP_STRIP_ROWS * basis->inducing.count)};
  }
  return strips;
}

void pb_gp_expand(const pb_gp_basis *basis, const float *x, int64_t count, const uint8_t *arms,
                  int arm, pb_gp_strip *strip, double *out) {
  const pb_gp_kernel *kernel = basis->kernel;
  double *const nearness[PB_GP_PARTS] = {strip->nearness, strip->nearness};
  strip->points.count = count;
  for (int64_t i = 0; i < count; i++) {
    pb_gp_place(kernel, x + i * kernel->columns, arms ? arms[i] : arm, &strip->points, i);
    memcpy(out + i * basis->size, strip->points.features + i * kernel->features,
           kernel->lines * sizeof *out);
  }
  pb_gp_covariances(kernel, &strip->points, &basis->inducing, kernel->lines, out + kernel->lines,
                    basis->size, nearness);
  const int inducing = (int)basis->inducing.count;
  cblas_dtrsm(CblasColMajor, CblasLeft, CblasLower, CblasNoTrans, CblasNonUnit, inducing,
              (int)count, 1, basis->root, inducing, out + kernel->lines, (int)basis->size);
}
