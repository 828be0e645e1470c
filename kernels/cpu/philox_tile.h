// pb_philox for one unit and a tile's quads.
#ifndef PB_CPU_PHILOX_TILE_H
#define PB_CPU_PHILOX_TILE_H

#include "kernels/math/weights.h"

#ifdef __AVX2__
#include <immintrin.h>

// Random123's function, once vectorised, spends most of its time shuffling the halves of its
// products. With a word in the low half of each 64-bit lane there is nothing to shuffle.
#ifdef __AVX512F__
typedef __m512i native;
#define MULTIPLY_LOW_HALVES _mm512_mul_epu32
#else
typedef __m256i native;
#define MULTIPLY_LOW_HALVES _mm256_mul_epu32
#endif
typedef uint64_t wide __attribute__((vector_size(sizeof(native))));
typedef uint32_t narrow __attribute__((vector_size(sizeof(native) / 2), aligned(4), may_alias));
enum { WIDE = sizeof(wide) / sizeof(uint64_t), VECTORS = PB_TILE_QUADS / WIDE };

PB_INLINE wide multiply_low_halves(wide words, uint64_t factor) {
  return (wide)MULTIPLY_LOW_HALVES((native)words, (native)((wide){0} + factor));
}

PB_INLINE void philox_tile(uint64_t seed, uint64_t unit, const uint32_t *quads, uint32_t purpose,
                           uint32_t *words) {
  wide state[VECTORS][4];
#pragma GCC unroll 4
  for (int64_t v = 0; v < VECTORS; v++) {
    state[v][0] = (wide){0} + unit;
    state[v][1] = (wide){0} + (unit >> 32);
    state[v][2] = __builtin_convertvector(*(const narrow *)(quads + v * WIDE), wide);
    state[v][3] = (wide){0} + purpose;
  }
  // A round at a time for all the vectors, whose chains then overlap.
#pragma GCC unroll 10
  for (uint64_t round = 0; round < 10; round++) {
#pragma GCC unroll 4
    for (int v = 0; v < VECTORS; v++) {
      wide *x = state[v];
      const wide low = multiply_low_halves(x[0], PHILOX_M4x32_0);
      const wide high = multiply_low_halves(x[2], PHILOX_M4x32_1);
      x[0] = (high >> 32) ^ x[1] ^ (seed + round * PHILOX_W32_0);
      x[1] = high;
      x[2] = (low >> 32) ^ x[3] ^ ((seed >> 32) + round * PHILOX_W32_1);
      x[3] = low;
    }
  }
  uint64_t pairs[VECTORS][WIDE][2];
#pragma GCC unroll 4
  for (int v = 0; v < VECTORS; v++) {
    const wide front = (state[v][0] & UINT32_MAX) | state[v][1] << 32;
    const wide back = (state[v][2] & UINT32_MAX) | state[v][3] << 32;
    for (int i = 0; i < WIDE; i++) {
      pairs[v][i][0] = front[i];
      pairs[v][i][1] = back[i];
    }
  }
  memcpy(words, pairs, sizeof pairs);
}
#else
PB_INLINE void philox_tile(uint64_t seed, uint64_t unit, const uint32_t *quads, uint32_t purpose,
                           uint32_t *words) {
  for (int64_t quad = 0; quad < PB_TILE_QUADS; quad++) {
    const pb_words drawn = pb_philox(seed, unit, quads[quad], purpose);
    memcpy(words + quad * PB_QUAD, drawn.word, sizeof drawn.word);
  }
}
#endif

#endif
