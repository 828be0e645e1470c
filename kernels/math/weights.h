// A replicate is a weight for each unit (a row of the table, or a cluster), drawn from
// Philox4x32-10 with the seed as key and (unit, replicate / 4, purpose) as counter. Every step is
// exact or an explicit fused multiply-add, so all back ends get the same bits. A change here is a
// new stream version.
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

typedef enum pb_purpose { PB_DRAW_WEIGHT, PB_DRAW_ROW, PB_DRAW_SPLIT, PB_DRAW_FOLD } pb_purpose;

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

// Poisson(1) by inversion: the thresholds are 2^32 times its distribution function. One word in
// 1,700 gives more than 5, so the upper ones are seldom looked at.
PB_INLINE void pb_poisson_weights(const uint32_t *words, int64_t count, float *weights) {
  uint32_t largest = 0;
  for (int64_t i = 0; i < count; i++) {
    const uint32_t word = words[i];
    largest = word > largest ? word : largest;
    weights[i] = (float)((word >= 1580030169U) + (word >= 3160060337U) + (word >= 3950075422U) +
                         (word >= 4213413783U) + (word >= 4279248374U));
  }
  if (largest < 4292415292U) return;
  for (int64_t i = 0; i < count; i++) {
    const uint32_t word = words[i];
    weights[i] += (float)((word >= 4292415292U) + (word >= 4294609778U) + (word >= 4294923276U) +
                          (word >= 4294962463U) + (word >= 4294966817U) + (word >= 4294967253U) +
                          (word >= 4294967292U));
  }
}

// The standard normal quantile of the same u: (2u - 1) times a minimax fit in the root of
// 2 - log(4u (1 - u)).
PB_INLINE float pb_normal_draw(uint32_t word) {
  const float s =
      sqrtf(pb_exponential_weight(word) + pb_exponential_weight(~word) + 0.613705639F) - 2.8F;
  float series = 0.000211602294F;
  series = fmaf(series, s, 0.000313167808F);
  series = fmaf(series, s, -0.00225325949F);
  series = fmaf(series, s, -0.00119922603F);
  series = fmaf(series, s, 0.0105769332F);
  series = fmaf(series, s, -0.0053215818F);
  series = fmaf(series, s, -0.0228046156F);
  series = fmaf(series, s, 0.05013878F);
  series = fmaf(series, s, -0.046062247F);
  series = fmaf(series, s, -0.0148084667F);
  series = fmaf(series, s, 1.59875253F);
  series = fmaf(series, s, 3.18806123F);
  return fmaf((float)(int32_t)((word >> 8) | 1U), 0x1p-23F, -1.0F) * series;
}

// Gamma(f) for f >= 2, as Wilson and Hilferty's cube scaled to a mean of f. Its variance is f to
// a share of 1 / (243 f^2).
PB_INLINE float pb_gamma_weight(float f, uint32_t word) {
  const float c = 1.0F / (9.0F * f);
  const float root = fmaf(sqrtf(c), pb_normal_draw(word), 1.0F - c);
  const float kept = root > 0.01F ? root : 0.01F;
  return kept * kept * kept * (f / fmaf(-c * c, c, 1.0F));
}

// Poisson(f) is inverted by a table up to this frequency. A line of the table holds 2^32 times the
// distribution function, less 1, and ends in UINT32_MAX.
enum { PB_MOST_TABLED_FREQUENCY = 64, PB_POISSON_LINE = 128 };

// Past that, by the Cornish-Fisher expansion with a continuity correction.
PB_INLINE float pb_large_poisson_weight(float f, uint32_t word) {
  const float z = pb_normal_draw(word);
  const float spread = sqrtf(f);
  const float skew = fmaf(z * z, 1.0F / 6, 1.0F / 3);
  const float next = fmaf(z * z, -1.0F / 72, -1.0F / 36) * (1.0F / spread);
  const float excess = fmaf(z, spread, fmaf(z, next, skew));
  return f + floorf(excess);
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

PB_INLINE int pb_fold_of(uint64_t seed, uint64_t unit, int folds) {
  return (int)((uint64_t)pb_philox(seed, unit, 0, PB_DRAW_FOLD).word[0] * (uint64_t)folds >> 32);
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

  // PB_MULTINOMIAL with clusters or frequencies: in place of `draws`, each unit's weights.
  const float *drawn;  // [unit_count][replicate_count]
  int64_t unit_count;

  const uint32_t *poisson_table;  // with frequencies: [PB_MOST_TABLED_FREQUENCY][PB_POISSON_LINE]

  // Unless 0, there are no replicates: lane k leaves out fold k mod `folds`, or has only that one.
  int folds;
  bool holds_out;
} pb_resampling;

// A unit's copies are dealt out to the folds in turn, starting with its own.
PB_INLINE float pb_fold_weight(const pb_resampling *resampling, int own_fold, float copies,
                               int lane) {
  const int folds = resampling->folds;
  const int turn = (lane + folds - own_fold) % folds;
  const int held = ((int)copies + folds - 1 - turn) / folds;
  return resampling->holds_out ? (float)held : copies - (float)held;
}

PB_INLINE int64_t pb_lane_replicate(const pb_resampling *resampling, int64_t lane) {
  return (int64_t)resampling->quads[lane / PB_QUAD] * PB_QUAD + lane % PB_QUAD;
}

PB_INLINE uint32_t pb_lane_draws(const pb_resampling *resampling, int64_t lane, int64_t range) {
  const int64_t replicate = pb_lane_replicate(resampling, lane) - resampling->first_replicate;
  return resampling->draws[replicate * resampling->range_count + range - resampling->first_range];
}

// A quad's weights for one unit, from `drawn`.
PB_INLINE const float *pb_drawn_quad(const pb_resampling *resampling, int64_t unit, int64_t quad) {
  return resampling->drawn + unit * resampling->replicate_count +
         pb_lane_replicate(resampling, quad * PB_QUAD) - resampling->first_replicate;
}

// For the schemes whose units are independent: the weights of a unit with `copies` copies. Each
// branch has its own loop, since a vectorised choice would compute them all.
PB_INLINE void pb_word_weights(const pb_resampling *resampling, float copies, const uint32_t *words,
                               int64_t count, float *weights) {
  if (copies == 1 && resampling->scheme == PB_POISSON) {
    pb_poisson_weights(words, count, weights);
  } else if (copies == 1) {
    for (int64_t i = 0; i < count; i++) weights[i] = pb_exponential_weight(words[i]);
  } else if (resampling->scheme != PB_POISSON) {
    for (int64_t i = 0; i < count; i++) weights[i] = pb_gamma_weight(copies, words[i]);
  } else if (copies > PB_MOST_TABLED_FREQUENCY) {
    for (int64_t i = 0; i < count; i++) weights[i] = pb_large_poisson_weight(copies, words[i]);
  } else {
    for (int64_t i = 0; i < count; i++) weights[i] = 0;
    const uint32_t *limits = resampling->poisson_table + ((int64_t)copies - 1) * PB_POISSON_LINE;
    for (uint32_t limit = *limits; limit != UINT32_MAX; limit = *++limits) {
      for (int64_t i = 0; i < count; i++) weights[i] += words[i] > limit ? 1.0F : 0.0F;
    }
  }
}

#endif
