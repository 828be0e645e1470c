#include "host/learn/gp/rows.h"

#include "host/learn/deal.h"
#include "host/learn/lesson.h"
#include "kernels/math/portable.h"

static double log_odds_of(const pb_gp_rows *rows) {
  double events = 0, total = 0;
  for (int64_t i = 0; i < rows->count; i++) {
    events += rows->weights[i] * rows->y[i];
    total += rows->weights[i];
  }
  return pb_counted_log_odds(events, total);
}

pb_gp_rows pb_gp_rows_of(const pb_lesson *lesson, const pb_gp_kernel *kernel, double *centre,
                         double *unit, pb_arena *arena) {
  const int64_t count = lesson->examples.rows;
  double *y = PB_NEW(arena, double, count), *weights = PB_NEW(arena, double, count);
  pb_gp_rows rows = {count, lesson->examples.x, lesson->arms, y, weights, 0};
  // Copies count once, or their outcomes would seem to have no noise.
  const double *copies = pb_count_copies(lesson, arena);
  if (arena->failed) return rows;
  // The weights add up to Kish's effective number of rows, or noise would pass for signal.
  double squares = 0;
  for (int64_t i = 0; i < count; i++) squares += lesson->weights[i] * lesson->weights[i];
  for (int64_t i = 0; i < count; i++) {
    weights[i] = lesson->weights[i] * (count / squares) / (copies ? copies[i] : 1);
    y[i] = lesson->y ? lesson->y[i] : lesson->arms[i] == PB_TREATED;
  }
  const pb_location level = kernel->is_binary ? (pb_location){0, 1} : pb_location_of(lesson);
  *centre = level.mean;
  *unit = level.spread;
  for (int64_t i = 0; i < count; i++) y[i] = *unit > 0 ? (y[i] - *centre) / *unit : 0;
  if (kernel->is_binary) rows.prior_mean = log_odds_of(&rows);
  return rows;
}

pb_gp_rows pb_gp_rows_slice(const pb_gp_kernel *kernel, const pb_gp_rows *rows, int64_t first,
                            int64_t count) {
  return (pb_gp_rows){count,
                      rows->x + first * kernel->columns,
                      rows->arms + first,
                      rows->y + first,
                      rows->weights + first,
                      rows->prior_mean};
}

static int kind_of(const pb_gp_kernel *kernel, const pb_gp_rows *rows, int64_t i) {
  return kernel->is_binary ? rows->y[i] > 0.5 : rows->arms[i] == PB_TREATED;
}

// Sampling on a binary outcome moves only the constant of its log odds (Prentice and Pyke 1979).
pb_gp_rows pb_gp_sample(const pb_gp_kernel *kernel, const pb_gp_rows *rows, int64_t most,
                        double most_odds, uint64_t seed, pb_arena *arena) {
  int64_t left[2] = {0, 0}, wanted[2];
  for (int64_t i = 0; i < rows->count; i++) left[kind_of(kernel, rows, i)]++;
  const int rare = left[1] < left[0];
  wanted[rare] = pb_min(left[rare], most / 2);
  wanted[!rare] =
      (int64_t)fmin(pb_min(left[!rare], most - wanted[rare]), most_odds * pb_max(wanted[rare], 1));
  const int64_t count = wanted[0] + wanted[1], columns = kernel->columns;
  int64_t *order = PB_NEW(arena, int64_t, rows->count);
  float *x = PB_NEW(arena, float, count *columns);
  uint8_t *arms = PB_NEW(arena, uint8_t, count);
  double *y = PB_NEW(arena, double, count), *weights = PB_NEW(arena, double, count);
  pb_gp_rows sample = {count, x, arms, y, weights, 0};
  if (arena->failed) return sample;

  int64_t *unused[2] = {order + left[0], order + rows->count};
  for (int64_t i = 0; i < rows->count; i++) *--unused[kind_of(kernel, rows, i)] = i;
  for (int64_t k = 0; k < count; k++) {
    const int kind = (k + 1) * wanted[1] / count > k * wanted[1] / count;
    const int64_t pick = pb_draw_below(left[kind], seed, k);
    const int64_t i = unused[kind][pick];
    unused[kind][pick] = unused[kind][--left[kind]];
    memcpy(x + k * columns, rows->x + i * columns, columns * sizeof *x);
    arms[k] = rows->arms[i];
    y[k] = rows->y[i];
    weights[k] = rows->weights[i];
  }
  if (kernel->is_binary) sample.prior_mean = log_odds_of(&sample);
  return sample;
}

double pb_gp_noise(const pb_gp_kernel *kernel, const pb_gp_rows *rows, int64_t i) {
  if (kernel->is_binary) return 0;
  const float *x = rows->x + i * kernel->columns;
  double log_size = kernel->settings[kernel->noise_at + rows->arms[i]];
  for (int64_t j = 0; j < kernel->columns; j++)
    log_size += kernel->settings[kernel->noise_slope_at + j] * pb_gp_squeeze(x[j]);
  return PB_GP_LEAST_NOISE + exp(2 * log_size);
}

pb_gp_likelihood pb_gp_likelihood_of(const pb_gp_kernel *kernel, const pb_gp_rows *rows, int64_t i,
                                     double value, double noise) {
  const double y = rows->y[i], weight = rows->weights[i];
  if (!kernel->is_binary) {
    const double residual = y - value;
    return (pb_gp_likelihood){-weight * (residual * residual / noise + log(noise)) / 2,
                              weight * residual / noise, weight / noise};
  }
  const double chance = pb_chance(value);
  return (pb_gp_likelihood){weight * (y * value - fmax(value, 0) - log1p(exp(-fabs(value)))),
                            weight * (y - chance), weight * chance * (1 - chance)};
}
