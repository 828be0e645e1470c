#include "host/cohort/resampling.h"

#include "kernels/math/weights.h"

// The draws are split between the halves of the table, then between their halves, and so on. Each
// split is binomial and has its own random words, so any range can be reached on its own.
typedef struct splitter {
  uint64_t seed;
  int64_t table_rows;
  uint32_t replicate;
  int64_t first, end;  // the ranges wanted
  uint16_t *draws;
} splitter;

static void draw_uniforms(const splitter *self, int64_t node, uint32_t attempt, double out[2]) {
  const pb_words words =
      pb_philox(self->seed, pb_draw_unit(node, attempt), self->replicate, PB_DRAW_SPLIT);
  for (int k = 0; k < 2; k++) out[k] = (words.word[k] + 0.5) * 0x1p-32;
}

static double log_factorial(double n) {
  int sign = 0;
  return lgamma_r(n + 1, &sign);
}

static int64_t binomial_by_inversion(const splitter *self, int64_t node, int64_t trials, double p) {
  double uniforms[2];
  draw_uniforms(self, node, 0, uniforms);
  double mass = exp((double)trials * log1p(-p));
  int64_t k = 0;
  for (double left = uniforms[0]; left > mass && mass > 0 && k < trials; k++) {
    left -= mass;
    mass *= (double)(trials - k) / (double)(k + 1) * p / (1 - p);
  }
  return k;
}

// Transformed rejection with a squeeze (Hörmann 1993), for p <= 1/2 and a mean of 10 or more.
static int64_t binomial_by_rejection(const splitter *self, int64_t node, double n, double p) {
  const double spread = sqrt(n * p * (1 - p));
  const double b = 1.15 + 2.53 * spread;
  const double a = -0.0873 + 0.0248 * b + 0.01 * p;
  const double mode = floor((n + 1) * p);
  for (uint32_t attempt = 0;; attempt++) {
    double uniforms[2];
    draw_uniforms(self, node, attempt, uniforms);
    const double u = uniforms[0] - 0.5;
    const double edge = 0.5 - fabs(u);
    const double k = floor((2 * a / edge + b) * u + n * p + 0.5);
    if (k < 0 || k > n) continue;
    if (edge >= 0.07 && uniforms[1] <= 0.92 - 4.2 / b) return (int64_t)k;
    const double height = uniforms[1] * (2.83 + 5.1 / b) * spread / (a / (edge * edge) + b);
    const double log_ratio_to_mode = log_factorial(mode) + log_factorial(n - mode) -
                                     log_factorial(k) - log_factorial(n - k) +
                                     (k - mode) * log(p / (1 - p));
    if (log(height) <= log_ratio_to_mode) return (int64_t)k;
  }
}

static void split(const splitter *self, int64_t low, int64_t high, int64_t draws) {
  if (high <= self->first || low >= self->end) return;
  if (high - low == 1) {
    self->draws[low - self->first] = (uint16_t)draws;
    return;
  }
  const int64_t middle = (low + high + 1) / 2;  // so the upper part is never the larger
  const int64_t end_row = pb_min(high * PB_RANGE_ROWS, self->table_rows);
  const double p =
      (double)(end_row - middle * PB_RANGE_ROWS) / (double)(end_row - low * PB_RANGE_ROWS);
  const int64_t upper = (double)draws * p < 10
                            ? binomial_by_inversion(self, middle, draws, p)
                            : binomial_by_rejection(self, middle, (double)draws, p);
  split(self, low, middle, draws - upper);
  split(self, middle, high, upper);
}

void pb_split_draws(uint64_t seed, int64_t table_rows, int64_t replicate, int64_t first,
                    int64_t count, uint16_t *draws) {
  const splitter self = {seed, table_rows, (uint32_t)replicate, first, first + count, draws};
  memset(draws, 0, count * sizeof *draws);
  split(&self, 0, pb_divide_up(table_rows, PB_RANGE_ROWS), table_rows);
}
