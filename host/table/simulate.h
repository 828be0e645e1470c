// What the kinds of simulated cohort share.
#ifndef PB_TABLE_SIMULATE_H
#define PB_TABLE_SIMULATE_H

#include <Random123/philox.h>
#include <math.h>

#include "host/table/source.h"

// Draw `index` of a row. It depends on nothing else but the seed.
static inline philox4x32_ctr_t pb_simulated_words(uint64_t seed, int64_t row, int64_t index) {
  const philox4x32_ctr_t counter = {{(uint32_t)row, (uint32_t)(row >> 32), (uint32_t)index, ~0U}};
  const philox4x32_key_t key = {{(uint32_t)seed, (uint32_t)(seed >> 32)}};
  return philox4x32(counter, key);
}

// On (0, 1).
static inline float pb_simulated_uniform(uint32_t word) {
  return ((float)(word >> 9) + 0.5F) * 0x1p-23F;
}

// Box and Muller: two uniforms become two normals, in place.
static inline void pb_make_normal(float *pair) {
  const float radius = sqrtf(-2 * logf(pair[0]));
  const float angle = 2 * (float)M_PI * pair[1];
  pair[0] = radius * cosf(angle);
  pair[1] = radius * sinf(angle);
}

typedef struct pb_fate {
  int8_t t, y;
  float y_continuous;
  double effect;  // the row's risk difference
} pb_fate;

// From a row's two scores, a standard normal and two uniforms, in that order in `draws`.
pb_fate pb_simulate_fate(double a, double b, double base, const float draws[3]);

pb_status pb_simulate_sparse(const char *output, const pb_options *options, double *effect,
                             pb_error *error);

#endif
