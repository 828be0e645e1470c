// Newton's method, in passes over tiles of rows. A continuous outcome needs one pass.
#include "host/learn/gp/posterior.h"

#include <cblas.h>
#include <omp.h>

#include "kernels/base/status.h"
#include "kernels/math/portable.h"

enum { MOST_PASSES = 100, STRIPS = PB_GP_TILE_ROWS / PB_GP_STRIP_ROWS };

// Newton's decrement is a step's squared length in posterior standard deviations.
static const double far_decrement = 10, last_decrement = 1e-3;

// The precision is kept while no row's log odds have moved further than this since it was summed.
static const double most_drift = 0.1;

typedef struct fit {
  pb_gp_model *model;
  pb_gp_strip *strips;  // [threads]
  double *tile;         // [PB_GP_TILE_ROWS][size]
  double *parts;        // [STRIPS][size + 1]: each strip's share of `sums`
  double *sums;         // [size + 1]: the log posterior's gradient, then its value
  double *step;         // [size]
  double *anchors;      // [rows]: the process where the precision was last summed
  double drift;
} fit;

// Leaves the strip's functions times the roots of the rows' curvatures. Returns its drift.
static double add_strip(fit *self, const pb_gp_rows *rows, double *anchors, bool sums_precision,
                        double *functions, double *part) {
  const pb_gp_model *model = self->model;
  const int64_t size = model->basis.size;
  double drift = 0;
  pb_gp_expand(&model->basis, rows->x, rows->count, rows->arms, 0,
               &self->strips[omp_get_thread_num()], functions);
  for (int64_t i = 0; i < rows->count; i++, functions += size) {
    const double value = rows->prior_mean + pb_dot(size, functions, model->coefficients);
    // What the basis misses is noise to it.
    const double noise = pb_gp_noise(&model->kernel, rows, i) + model->basis.left_out;
    const pb_gp_likelihood row = pb_gp_likelihood_of(&model->kernel, rows, i, value, noise);
    pb_add_scaled(size, row.slope, functions, part);
    part[size] += row.value;
    if (sums_precision) {
      cblas_dscal((int)size, sqrt(row.curvature), functions, 1);
      anchors[i] = value;
    }
    drift = fmax(drift, fabs(value - anchors[i]));
  }
  return drift;
}

static pb_status add_tile(fit *self, const pb_gp_rows *rows, int64_t first, bool sums_precision,
                          pb_error *error) {
  const pb_gp_model *model = self->model;
  const int64_t size = model->basis.size, count = pb_min(PB_GP_TILE_ROWS, rows->count - first);
  double drift = self->drift;
#pragma omp parallel for schedule(dynamic) num_threads(model->threads) reduction(max : drift)
  for (int64_t at = 0; at < count; at += PB_GP_STRIP_ROWS) {
    const pb_gp_rows strip =
        pb_gp_rows_slice(&model->kernel, rows, first + at, pb_min(PB_GP_STRIP_ROWS, count - at));
    drift = fmax(
        drift, add_strip(self, &strip, self->anchors + first + at, sums_precision,
                         self->tile + at * size, self->parts + at / PB_GP_STRIP_ROWS * (size + 1)));
  }
  self->drift = drift;
  if (!sums_precision) return PB_OK;
  const pb_multiplication squares = {size,
                                     size,
                                     count,
                                     .is_double = true,
                                     .left = {self->tile, size, .is_transposed = true},
                                     .right = {self->tile, size, .is_transposed = false},
                                     .out = model->precision.lower,
                                     .out_stride = size,
                                     .adds = true,
                                     .is_upper = true};
  return model->backend->multiply(model->device, &squares, error);
}

static pb_status run_pass(fit *self, const pb_gp_rows *rows, bool sums_precision, pb_error *error) {
  pb_factor *precision = &self->model->precision;
  const int64_t size = precision->size;
  memset(self->parts, 0, STRIPS * (size + 1) * sizeof *self->parts);
  memset(self->sums, 0, (size + 1) * sizeof *self->sums);
  if (sums_precision) memset(precision->lower, 0, size * size * sizeof *precision->lower);
  self->drift = 0;
  for (int64_t first = 0; first < rows->count; first += PB_GP_TILE_ROWS) {
    PB_TRY(pb_check_stop(self->model->options, error));
    PB_TRY(add_tile(self, rows, first, sums_precision, error));
  }
  for (int strip = 0; strip < STRIPS; strip++)
    pb_add_scaled(size + 1, 1, self->parts + strip * (size + 1), self->sums);
  // The prior
  const double *coefficients = self->model->coefficients;
  pb_add_scaled(size, -1, coefficients, self->sums);
  self->sums[size] -= pb_dot(size, coefficients, coefficients) / 2;
  if (!sums_precision) return PB_OK;
  for (int64_t j = 0; j < size; j++) precision->lower[j * size + j] += 1;
  pb_factorise(precision);
  return PB_OK;
}

static pb_status find_mode(fit *self, const pb_gp_rows *rows, pb_error *error) {
  const pb_gp_model *model = self->model;
  const int64_t size = model->basis.size;
  double best = -INFINITY, decrement = INFINITY;
  for (int pass = 0; pass < MOST_PASSES; pass++) {
    PB_TRY(run_pass(self, rows, decrement > far_decrement || self->drift > most_drift, error));
    if (!(self->sums[size] >= best - last_decrement)) {
      cblas_dscal((int)size, 0.5, self->step, 1);
      pb_add_scaled(size, -1, self->step, model->coefficients);
      continue;
    }
    best = self->sums[size];
    memcpy(self->step, self->sums, size * sizeof *self->step);
    pb_solve(&model->precision, self->step);
    pb_add_scaled(size, 1, self->step, model->coefficients);
    decrement = pb_dot(size, self->step, self->sums);
    if (!model->kernel.is_binary || (decrement < last_decrement && self->drift <= most_drift))
      return PB_OK;
  }
  return PB_FAIL(error, PB_NOT_ESTIMABLE, "the Gaussian process did not converge");
}

static pb_status start_and_find_mode(fit *self, const pb_gp_rows *rows, uint64_t seed,
                                     pb_arena *arena, pb_error *error) {
  const pb_gp_kernel *kernel = &self->model->kernel;
  if (kernel->is_binary && rows->count > 2 * PB_GP_START_ROWS) {
    // The sample's own prior mean makes up for its share of events.
    const pb_gp_rows sample = pb_gp_sample(kernel, rows, PB_GP_START_ROWS, INFINITY, seed, arena);
    if (arena->failed) return PB_OUT_OF_MEMORY(error);
    PB_TRY(find_mode(self, &sample, error));
  }
  return find_mode(self, rows, error);
}

pb_status pb_gp_condition(pb_gp_model *model, const pb_gp_rows *rows, uint64_t seed,
                          pb_error *error) {
  const int64_t size = model->basis.size;
  model->prior_mean = rows->prior_mean;
  model->coefficients = PB_NEW(&model->arena, double, size);
  pb_factor_allocate(&model->precision, size, &model->arena);
  pb_arena arena = {0};
  fit self = {model,
              pb_gp_strips_make(&model->basis, model->threads, &arena),
              PB_NEW(&arena, double, pb_min(PB_GP_TILE_ROWS, rows->count) * size),
              PB_NEW(&arena, double, (size + 1) * STRIPS),
              PB_NEW(&arena, double, size + 1),
              PB_NEW(&arena, double, size),
              PB_NEW(&arena, double, rows->count),
              0};
  const pb_status status = arena.failed || model->arena.failed
                               ? PB_OUT_OF_MEMORY(error)
                               : start_and_find_mode(&self, rows, seed, &arena, error);
  pb_arena_free(&arena);
  return status;
}
