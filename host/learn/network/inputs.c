#include "host/learn/network/inputs.h"

#include "kernels/base/clones.h"
#include "kernels/math/portable.h"

enum { SAMPLE = 2048 };  // rows that give the centres

// Unchanged up to 8, and then smoothly towards 16.
PB_INLINE float draw_in(float z) {
  const float size = fabsf(z);
  const float far = copysignf(16 - 64 / (size > 8 ? size : 8), z);
  return size > 8 ? far : z;
}

// A parabola near the mean, but straight in the tails.
PB_INLINE float bend(float z) {
  return 2 * sqrtf(2 + z * z);
}

static void choose_column(pb_examples examples, int64_t column, pb_network_inputs *inputs) {
  const int64_t count = pb_min(examples.rows, SAMPLE);
  bool is_flag = true;
  double sums[2] = {0};
  for (int64_t i = 0; i < count; i++) {
    const float z = draw_in(examples.x[i * examples.rows / count * examples.columns + column]);
    is_flag &= z == 0 || z == 1;
    sums[0] += z;
    sums[1] += bend(z);
  }
  inputs->centres[column] = (float)(sums[0] / (double)count);
  if (is_flag) return;
  inputs->bent[inputs->count - inputs->columns] = (int32_t)column;
  inputs->centres[inputs->count++] = (float)(sums[1] / (double)count);
}

bool pb_choose_inputs(pb_examples examples, pb_arena *arena, pb_network_inputs *inputs) {
  const int64_t columns = examples.columns;
  *inputs = (pb_network_inputs){.columns = columns, .count = columns};
  inputs->bent = PB_NEW(arena, int32_t, columns);
  inputs->centres = PB_NEW(arena, float, 2 * columns);
  for (int64_t j = 0; !arena->failed && j < columns; j++) choose_column(examples, j, inputs);
  return !arena->failed;
}

PB_CLONED static void gather_row(const pb_network_inputs *inputs, const float *from, float *to) {
  const pb_network_inputs in = *inputs;
#pragma omp simd
  for (int64_t j = 0; j < in.columns; j++) to[j] = draw_in(from[j]);
  for (int64_t j = in.columns; j < in.count; j++) to[j] = to[in.bent[j - in.columns]];
#pragma omp simd
  for (int64_t j = in.columns; j < in.count; j++) to[j] = bend(to[j]);
#pragma omp simd
  for (int64_t j = 0; j < in.count; j++) to[j] -= in.centres[j];
}

void pb_gather_inputs(const pb_network_inputs *inputs, const float *x, const int64_t *rows,
                      int64_t count, float *to, int64_t stride) {
  for (int64_t i = 0; i < count; i++) {
    const float *later = x + rows[pb_min(i + 8, count - 1)] * inputs->columns;
    for (int64_t j = 0; j < pb_min(inputs->columns, 64); j += 16) __builtin_prefetch(later + j);
    gather_row(inputs, x + rows[i] * inputs->columns, to + i * stride);
  }
}
