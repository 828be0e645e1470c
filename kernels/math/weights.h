// A replicate is a weight for each row, drawn from Philox4x32-10 with the seed as key and
// (unit, replicate / 4, purpose) as counter. Every step is exact or an explicit fused
// multiply-add, so all back ends get the same bits. A change here is a new stream version.
#ifndef PB_MATH_WEIGHTS_H
#define PB_MATH_WEIGHTS_H

#include "kernels/base/kinds.h"
#include "kernels/math/portable.h"

#ifdef __CUDACC__
#include <curand_kernel.h>
#else
#include <Random123/philox.h>
#endif

// One Philox call serves a quad: four consecutive replicates.
enum { PB_QUAD = 4 };

typedef enum pb_purpose { PB_DRAW_WEIGHT, PB_DRAW_ROW, PB_DRAW_SPLIT } pb_purpose;

typedef struct pb_words {
  uint32_t word[PB_QUAD];
} pb_words;

PB_INLINE pb_words pb_philox(uint64_t seed, uint64_t unit, uint32_t quad, uint32_t purpose) {
#if defined(__CUDA_ARCH__)
  const uint4 drawn =
      curand_Philox4x32_10(make_uint4((uint32_t)unit, (uint32_t)(unit >> 32), quad, purpose),
                           make_uint2((uint32_t)seed, (uint32_t)(seed >> 32)));
  const pb_words words = {{drawn.x, drawn.y, drawn.z, drawn.w}};
#elif defined(__CUDACC__)
  const pb_words words = {{0}};  // nvcc's host pass, which never calls it
#else
  const philox4x32_ctr_t counter = {{(uint32_t)unit, (uint32_t)(unit >> 32), quad, purpose}};
  const philox4x32_key_t key = {{(uint32_t)seed, (uint32_t)(seed >> 32)}};
  const philox4x32_ctr_t drawn = philox4x32(counter, key);
  const pb_words words = {{drawn.v[0], drawn.v[1], drawn.v[2], drawn.v[3]}};
#endif
  return words;
}

// -log(u), where u is the midpoint of one of 2^23 equal cells of (0, 1).
PB_INLINE float pb_exponential_weight(uint32_t word) {
  // u = 2^(exponent - 24) * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
  const uint32_t root_half = 0x3f3504f3U;
  const uint32_t shifted = pb_float_bits((float)(int32_t)((word >> 8) | 1U)) - root_half;
  const float halvings = (float)(24 - (int32_t)(shifted >> 23));
  const float f = pb_bits_float((shifted & 0x7fffffU) + root_half) - 1.0F;
  // A minimax fit of -log(1 + f) / f.
  float series = 0.103479888F;
  series = fmaf(series, f, -0.162789893F);
  series = fmaf(series, f, 0.1720156F);
  series = fmaf(series, f, -0.198939959F);
  series = fmaf(series, f, 0.249733854F);
  series = fmaf(series, f, -0.333350911F);
  series = fmaf(series, f, 0.500002878F);
  series = fmaf(series, f, -1.0F);
  return fmaf(halvings, 0.693147181F, series * f);
}

// Poisson(1) by inversion: the thresholds are 2^32 times its distribution function.
PB_INLINE float pb_poisson_weight(uint32_t word) {
  return (float)((word >= 1580030169U) + (word >= 3160060337U) + (word >= 3950075422U) +
                 (word >= 4213413783U) + (word >= 4279248374U) + (word >= 4292415292U) +
                 (word >= 4294609778U) + (word >= 4294923276U) + (word >= 4294962463U) +
                 (word >= 4294966817U) + (word >= 4294967253U) + (word >= 4294967292U));
}

// The classical bootstrap fixes how many of its draws fall in each range of this many rows
// (host/cohort/resampling.c). Each draw then picks a row of its range.
enum { PB_RANGE_ROWS = 512, PB_BLOCK_RANGES = PB_BLOCK_ROWS / PB_RANGE_ROWS };

PB_INLINE uint64_t pb_draw_unit(int64_t range, uint32_t draw) {
  return ((uint64_t)range << 16) | draw;
}

// Which of a range's `rows` rows a draw picks.
PB_INLINE uint32_t pb_drawn_row(uint32_t word, uint32_t rows) {
  return ((word >> 9) * rows) >> 23;
}

// The rows that range `range` has in a table: 0 past its end.
PB_INLINE uint32_t pb_range_rows(int64_t table_rows, int64_t range) {
  return (uint32_t)pb_max(0, pb_min(PB_RANGE_ROWS, table_rows - range * PB_RANGE_ROWS));
}

// A pass takes replicates in tiles of this many lanes.
enum { PB_LANES = 64, PB_TILE_QUADS = PB_LANES / PB_QUAD };

// Which replicates a pass takes, and how they are drawn.
typedef struct pb_resampling {
  pb_scheme scheme;
  uint64_t seed;
  int64_t table_rows;
  int64_t lanes;          // a multiple of PB_LANES
  const uint32_t *quads;  // [lanes / PB_QUAD]

  // PB_MULTINOMIAL: how many draws fall in each range, for a window of replicates and ranges.
  const uint16_t *draws;  // [replicate_count][range_count]
  int64_t first_replicate, replicate_count;
  int64_t first_range, range_count;
} pb_resampling;

PB_INLINE int64_t pb_lane_replicate(const pb_resampling *resampling, int64_t lane) {
  return (int64_t)resampling->quads[lane / PB_QUAD] * PB_QUAD + lane % PB_QUAD;
}

PB_INLINE uint32_t pb_lane_draws(const pb_resampling *resampling, int64_t lane, int64_t range) {
  const int64_t replicate = pb_lane_replicate(resampling, lane) - resampling->first_replicate;
  return resampling->draws[replicate * resampling->range_count + range - resampling->first_range];
}

// The weight of one row in one replicate, for the schemes whose rows are independent.
PB_INLINE float pb_word_weight(pb_scheme scheme, uint32_t word) {
  return scheme == PB_POISSON ? pb_poisson_weight(word) : pb_exponential_weight(word);
}

#endif
