// With v the basis's functions at a row, or their difference between its arms, the posterior
// variance is v' precision^-1 v plus what the basis misses: the prior's less the squares of v past
// its lines.
#include <omp.h>

#include "host/learn/gp/evidence.h"
#include "host/learn/gp/posterior.h"
#include "kernels/base/status.h"
#include "kernels/math/portable.h"

typedef struct forecast {
  const pb_gp_model *model;
  pb_predictions out;
  int64_t tile_rows;
  pb_gp_strip *strips;   // [threads]
  double *functions[2];  // [tile_rows][size]: in the control arm, and the treated arm's excess
  double *values;        // [tile_rows][2]: the process in each arm
  // The rest is for variances only.
  double *moments;   // [tile_rows][3]: the effect's variance, the control's, and their covariance
  double *whitener;  // [size][size]: the inverse of the precision's factor, transposed
  double *whitened[2];  // [tile_rows][size]: the functions times that
} forecast;

enum { OF_EFFECT, OF_CONTROL, OF_BOTH, MOMENTS };

static void invert_factor(const pb_factor *factor, double *out) {
  const int size = (int)factor->size;
  for (int64_t j = 0; j < size; j++)
    memcpy(out + j * size + j, factor->lower + j * size + j, (size - j) * sizeof *out);
  pb_gp_invert_triangle(out, size, size);
}

static void expand_strip(forecast *self, const float *x, int64_t at, int64_t count) {
  const pb_gp_model *model = self->model;
  const pb_gp_kernel *kernel = &model->kernel;
  const int64_t size = model->basis.size;
  pb_gp_strip *strip = &self->strips[omp_get_thread_num()];
  for (int arm = 0; arm < kernel->parts; arm++) {
    pb_gp_expand(&model->basis, x, count, NULL, arm, strip, self->functions[arm] + at * size);
    for (int64_t i = at; i < at + count; i++) {
      self->values[2 * i + arm] =
          model->prior_mean + pb_dot(size, self->functions[arm] + i * size, model->coefficients);
    }
  }
  if (!self->moments) return;
  pb_add_scaled(count * size, -1, self->functions[PB_CONTROL] + at * size,
                self->functions[PB_TREATED] + at * size);
  for (int64_t i = 0; i < count; i++) {
    double *moments = self->moments + (at + i) * MOMENTS;
    const double across = pb_gp_own_covariance(kernel, &strip->points, i, PB_CONTROL, PB_TREATED);
    moments[OF_CONTROL] = pb_gp_own_covariance(kernel, &strip->points, i, PB_CONTROL, PB_CONTROL);
    moments[OF_BOTH] = across - moments[OF_CONTROL];
    moments[OF_EFFECT] = pb_gp_own_covariance(kernel, &strip->points, i, PB_TREATED, PB_TREATED) -
                         across - moments[OF_BOTH];
  }
}

// The mean squared distance of the difference of the chances from its prediction, by Gauss-Hermite
// quadrature over the two log odds.
static double binary_effect_variance(const double *values, const double *moments) {
  static const double nodes[] = {-2.8569700138728, -1.3556261799743, 0, 1.3556261799743,
                                 2.8569700138728};
  static const double masses[] = {0.0112574113277, 0.2220759220056, 8.0 / 15, 0.2220759220056,
                                  0.0112574113277};
  const double spread = sqrt(fmax(moments[OF_CONTROL], 1e-300)), along = moments[OF_BOTH] / spread;
  const double apart = sqrt(fmax(moments[OF_EFFECT] - along * along, 0));
  const double predicted = pb_chance(values[PB_TREATED]) - pb_chance(values[PB_CONTROL]);
  double sum = 0;
  for (int j = 0; j < 5; j++) {
    const double control = pb_chance(values[PB_CONTROL] + spread * nodes[j]);
    for (int k = 0; k < 5; k++) {
      const double treated =
          pb_chance(values[PB_TREATED] + (spread + along) * nodes[j] + apart * nodes[k]);
      sum += masses[j] * masses[k] * pow(treated - control - predicted, 2);
    }
  }
  return sum;
}

// What the data add to the prior covariance of two of row i's vectors of functions.
static double gain(const forecast *self, int64_t i, int a, int b) {
  const pb_gp_basis *basis = &self->model->basis;
  const int64_t at = i * basis->size, past_lines = at + basis->kernel->lines;
  return pb_dot(basis->size, self->whitened[a] + at, self->whitened[b] + at) -
         pb_dot(basis->inducing.count, self->functions[a] + past_lines,
                self->functions[b] + past_lines);
}

static double effect_variance(const forecast *self, int64_t i) {
  double *moments = self->moments + i * MOMENTS;
  moments[OF_EFFECT] = fmax(moments[OF_EFFECT] + gain(self, i, PB_TREATED, PB_TREATED), 0);
  if (!self->model->kernel.is_binary)
    return moments[OF_EFFECT] * self->model->unit * self->model->unit;
  moments[OF_CONTROL] += gain(self, i, PB_CONTROL, PB_CONTROL);
  moments[OF_BOTH] += gain(self, i, PB_CONTROL, PB_TREATED);
  return binary_effect_variance(self->values + 2 * i, moments);
}

static pb_status find_variances(forecast *self, int64_t first, int64_t count, pb_error *error) {
  const pb_gp_model *model = self->model;
  const int64_t size = model->basis.size;
  for (int arm = model->kernel.is_binary ? PB_CONTROL : PB_TREATED; arm < 2; arm++) {
    const pb_multiplication whitening = {count,
                                         size,
                                         size,
                                         .is_double = true,
                                         .left = {.values = self->functions[arm], .stride = size},
                                         .right = {.values = self->whitener, .stride = size},
                                         .out = self->whitened[arm],
                                         .out_stride = size};
    PB_TRY(model->backend->multiply(model->device, &whitening, error));
  }
#pragma omp parallel for num_threads(model->threads)
  for (int64_t i = 0; i < count; i++)
    self->out.effect_variances[first + i] = effect_variance(self, i);
  return PB_OK;
}

static pb_status predict_tiles(forecast *self, pb_examples examples, pb_error *error) {
  const pb_gp_model *model = self->model;
  const pb_gp_kernel *kernel = &model->kernel;
  for (int64_t first = 0; first < examples.rows; first += self->tile_rows) {
    PB_TRY(pb_check_stop(model->options, error));
    const int64_t count = pb_min(self->tile_rows, examples.rows - first);
#pragma omp parallel for schedule(dynamic) num_threads(model->threads)
    for (int64_t at = 0; at < count; at += PB_GP_STRIP_ROWS) {
      expand_strip(self, examples.x + (first + at) * examples.columns, at,
                   pb_min(PB_GP_STRIP_ROWS, count - at));
    }
    for (int arm = 0; arm < kernel->parts; arm++) {
      double *out = kernel->parts == 1 ? self->out.scores : self->out.means[arm];
      for (int64_t i = 0; out && i < count; i++) {
        const double value = self->values[2 * i + arm];
        out[first + i] = kernel->is_binary ? pb_chance(value) : model->centre + model->unit * value;
      }
    }
    if (self->moments) PB_TRY(find_variances(self, first, count, error));
  }
  return PB_OK;
}

static void prepare_variances(forecast *self, pb_arena *arena) {
  const int64_t size = self->model->basis.size;
  self->moments = PB_NEW(arena, double, MOMENTS * self->tile_rows);
  self->whitener = PB_NEW(arena, double, size *size);
  for (int arm = 0; arm < 2; arm++)
    self->whitened[arm] = PB_NEW(arena, double, size * self->tile_rows);
  if (arena->failed) return;
  invert_factor(&self->model->precision, self->whitener);
}

pb_status pb_gp_predict(const pb_gp_model *model, pb_examples examples, pb_predictions out,
                        pb_error *error) {
  pb_arena arena = {0};
  const int64_t tile_rows = pb_min(PB_GP_TILE_ROWS, examples.rows);
  if (model->kernel.parts == 1) out.effect_variances = NULL;
  forecast self = {model,
                   out,
                   tile_rows,
                   pb_gp_strips_make(&model->basis, model->threads, &arena),
                   {PB_NEW(&arena, double, model->basis.size *tile_rows),
                    PB_NEW(&arena, double, model->basis.size *tile_rows)},
                   .values = PB_NEW(&arena, double, 2 * tile_rows)};
  if (out.effect_variances) prepare_variances(&self, &arena);
  const pb_status status =
      arena.failed ? PB_OUT_OF_MEMORY(error) : predict_tiles(&self, examples, error);
  pb_arena_free(&arena);
  return status;
}
