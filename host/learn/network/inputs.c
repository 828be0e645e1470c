#include "host/learn/network/inputs.h"

#include <math.h>

#include "kernels/base/clones.h"
#include "kernels/math/portable.h"

// A parabola near the mean, but straight in the tails, so that an outlier does not run away.
PB_INLINE float bend(float x) {
  return 2 * sqrtf(2 + x * x);
}

bool pb_choose_inputs(pb_examples examples, pb_arena *arena, pb_network_inputs *inputs) {
  const int64_t columns = examples.columns;
  *inputs = (pb_network_inputs){columns, columns, PB_NEW(arena, int32_t, columns),
                                PB_NEW(arena, float, 2 * columns)};
  double *sums = PB_NEW(arena, double, 2 * columns);
  bool *is_measured = PB_NEW(arena, bool, columns);
  if (arena->failed) return false;
  for (const float *x = examples.x; x < examples.x + examples.rows * columns; x += columns) {
    for (int64_t j = 0; j < columns; j++) {
      sums[j] += x[j];
      sums[columns + j] += bend(x[j]);
      is_measured[j] |= x[j] * x[j] != x[j];
    }
  }
  for (int64_t j = 0; j < columns; j++) {
    inputs->centres[j] = (float)(sums[j] / (double)examples.rows);
    if (!is_measured[j]) continue;
    inputs->bent[inputs->count - columns] = (int32_t)j;
    inputs->centres[inputs->count++] = (float)(sums[columns + j] / (double)examples.rows);
  }
  return true;
}

PB_CLONED static void gather_row(const pb_network_inputs *inputs, const float *from, float *to) {
  const int64_t columns = inputs->columns;
#pragma omp simd
  for (int64_t j = 0; j < columns; j++) to[j] = from[j] - inputs->centres[j];
#pragma omp simd
  for (int64_t j = columns; j < inputs->count; j++)
    to[j] = bend(from[inputs->bent[j - columns]]) - inputs->centres[j];
}

void pb_gather_inputs(const pb_network_inputs *inputs, const float *x, const int64_t *rows,
                      int64_t count, float *to, int64_t stride) {
  for (int64_t i = 0; i < count; i++) {
    const float *later = x + rows[pb_min(i + 8, count - 1)] * inputs->columns;
    for (int64_t j = 0; j < pb_min(inputs->columns, 64); j += 16) __builtin_prefetch(later + j);
    gather_row(inputs, x + rows[i] * inputs->columns, to + i * stride);
  }
}
