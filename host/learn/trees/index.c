#include "host/learn/trees/index.h"

#include "host/fit/cholesky.h"
#include "kernels/base/clones.h"

enum { MOST_STEPS = 30 };

// The trees need only a direction, so the residual may keep this share of its squared length.
static const double CLOSE_ENOUGH = 1e-5;

PB_CLONED static double index_of(const float *x, const double *slopes, int64_t columns) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t j = 0; j < columns; j++) sum += x[j] * slopes[j];
  return sum;
}

PB_CLONED static void add_row(const float *x, double scale, int64_t columns, double *out) {
  for (int64_t j = 0; j < columns; j++) out[j] += scale * x[j];
}

// out = (C' W C + columns I) direction, where C is the examples less `centres`.
static void apply(const pb_lesson *lesson, const double *centres, const double *direction,
                  double *out) {
  const int64_t columns = lesson->examples.columns;
  const double centre = pb_dot(columns, centres, direction);
  for (int64_t j = 0; j < columns; j++) out[j] = (double)columns * direction[j];
  for (int64_t i = 0; i < lesson->examples.rows; i++) {
    const float *x = lesson->examples.x + i * columns;
    add_row(x, lesson->weights[i] * (index_of(x, direction, columns) - centre), columns, out);
  }
}

// By conjugate gradients, which need no matrix of columns by columns.
const double *pb_find_index(const pb_lesson *lesson, double mean, double spread, pb_arena *arena) {
  const int64_t rows = lesson->examples.rows;
  const int64_t columns = lesson->examples.columns;
  double *slopes = PB_NEW(arena, double, 5 * columns);
  if (!slopes || columns < 2) return NULL;
  double *centres = slopes + columns;
  double *left = centres + columns;
  double *direction = left + columns;
  double *image = direction + columns;
  double squared_weights = 0;
  for (int64_t i = 0; i < rows; i++) {
    const float *x = lesson->examples.x + i * columns;
    add_row(x, lesson->weights[i] / (double)rows, columns, centres);
    add_row(x, lesson->weights[i] * (lesson->y[i] - mean) / spread, columns, left);
    squared_weights += lesson->weights[i] * lesson->weights[i];
  }
  memcpy(direction, left, columns * sizeof *left);
  const double first = pb_dot(columns, left, left);
  double size = first;
  double explained = 0;  // of the sum of squares, which is `rows`
  for (int step = 0; step < MOST_STEPS && size > CLOSE_ENOUGH * first; step++) {
    apply(lesson, centres, direction, image);
    const double length = size / pb_dot(columns, direction, image);
    explained += length * size;
    pb_add_scaled(columns, length, direction, slopes);
    pb_add_scaled(columns, -length, image, left);
    const double before = size;
    size = pb_dot(columns, left, left);
    for (int64_t j = 0; j < columns; j++) direction[j] = left[j] + size / before * direction[j];
  }
  return explained > 3 * (double)columns * squared_weights / (double)rows ? slopes : NULL;
}

pb_examples pb_with_index(pb_examples examples, const double *slopes, pb_arena *arena) {
  if (!slopes) return examples;
  const int64_t columns = examples.columns;
  float *x = PB_NEW(arena, float, examples.rows *(columns + 1));
  for (int64_t i = 0; x && i < examples.rows; i++) {
    float *row = memcpy(x + i * (columns + 1), examples.x + i * columns, columns * sizeof *x);
    row[columns] = (float)index_of(row, slopes, columns);
  }
  return (pb_examples){examples.rows, columns + 1, x};
}
