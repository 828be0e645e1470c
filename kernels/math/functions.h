// Elementary functions in both precisions, written out so that loops over them vectorise.
#ifndef PB_MATH_FUNCTIONS_H
#define PB_MATH_FUNCTIONS_H

#include "kernels/math/portable.h"

// Both exponentials saturate, so that a weight of zero always wins.
PB_INLINE float pb_exp_f32(float x) {
#ifdef __CUDA_ARCH__
  return __expf(fminf(x, 60.0F));
#else
  // The size is capped in its bits: compilers make many blends of two comparisons of floats.
  const uint32_t size = pb_float_bits(x) & 0x7fffffffU;
  const uint32_t cap = pb_float_bits(60.0F);
  x = pb_bits_float((size < cap ? size : cap) | (pb_float_bits(x) & 0x80000000U));
  // 2^n 2^f with |f| <= 1/2, and a minimax fit of 2^f.
  const float rounder = 0x1.8p23F;
  const float shifted = fmaf(x, 1.44269504F, rounder);
  const float f = fmaf(x, 1.44269504F, rounder - shifted);
  float series = 0.00132647269F;
  series = fmaf(series, f, 0.00967151266F);
  series = fmaf(series, f, 0.0555073374F);
  series = fmaf(series, f, 0.240222421F);
  series = fmaf(series, f, 0.693146978F);
  series = fmaf(series, f, 1.0F);
  return pb_bits_float(pb_float_bits(series) + (pb_float_bits(shifted) << 23));
#endif
}

PB_INLINE double pb_exp_f64(double x) {
  x = x < 200 ? x : 200;
  x = x > -200 ? x : -200;
#ifdef PB_ONE_LANE
  return exp(x);
#else
  // 2^n e^r with |r| <= log(2) / 2, and Taylor's series. n times the first part of log(2) is exact.
  const double rounder = 0x1.8p52;
  const double shifted = x * M_LOG2E + rounder;
  const double n = shifted - rounder;
  const double r = x - n * 0x1.62e42fefp-1 - n * 0x1.473de6af278edp-34;
  double series = 1 / 6227020800.0;  // 13!
  double factorial = 6227020800.0;
#pragma GCC unroll 13
  for (int power = 13; power > 0; power--) {
    factorial /= power;
    series = series * r + 1 / factorial;
  }
  return pb_bits_double(pb_double_bits(series) + (pb_double_bits(shifted) << 52));
#endif
}

// Both logarithms are for positive, normal x.
PB_INLINE float pb_log_f32(float x) {
#ifdef PB_ONE_LANE
  return logf(x);
#else
  // As below.
  const uint32_t root_half = pb_float_bits((float)M_SQRT1_2);
  const uint32_t shifted = pb_float_bits(x) - root_half;
  const float m = pb_bits_float((shifted & 0x7fffffU) + root_half);
  const float s = (m - 1) / (m + 1);
  float series = 0;
#pragma GCC unroll 5
  for (int power = 9; power > 0; power -= 2) series = fmaf(series, s * s, 2.0F / (float)power);
  return fmaf((float)((int32_t)shifted >> 23), (float)M_LN2, s * series);
#endif
}

PB_INLINE double pb_log_f64(double x) {
#ifdef PB_ONE_LANE
  return log(x);
#else
  // x = 2^n m with m between sqrt(1/2) and sqrt(2), and log(m) = 2 atanh((m - 1) / (m + 1)).
  const uint64_t root_half = pb_double_bits(M_SQRT1_2);
  const uint64_t shifted = pb_double_bits(x) - root_half + (UINT64_C(1024) << 52);
  const double n = pb_bits_double(pb_double_bits(0x1p52) | shifted >> 52) - (0x1p52 + 1024);
  const double m = pb_bits_double((shifted & ((UINT64_C(1) << 52) - 1)) + root_half);
  const double s = (m - 1) / (m + 1);
  double series = 0;
#pragma GCC unroll 10
  for (int power = 19; power > 0; power -= 2) series = series * (s * s) + 2.0 / power;
  return n * M_LN2 + s * series;
#endif
}

PB_INLINE float pb_reciprocal_f32(float x) {
#ifdef __CUDA_ARCH__
  return __fdividef(1.0F, x);
#else
  return 1.0F / x;
#endif
}

PB_INLINE double pb_reciprocal_f64(double x) {
  return 1 / x;
}

// Mills's ratio P(Z > x) / density(x) of the normal distribution, for x from 0 to PB_FAR_TAIL.
enum { PB_FAR_TAIL_f32 = 10, PB_FAR_TAIL_f64 = 19 };

PB_INLINE float pb_mills_f32(float x) {
  // A minimax fit, good to 1e-7.
  const float t = pb_reciprocal_f32(fmaf(x, 0.3F, 1.0F));
  float series = 0.092097881F;
  series = fmaf(series, t, -0.40527179F);
  series = fmaf(series, t, 0.536754942F);
  series = fmaf(series, t, -0.152706815F);
  series = fmaf(series, t, 0.331979927F);
  series = fmaf(series, t, 0.247451932F);
  series = fmaf(series, t, 0.30317443F);
  series = fmaf(series, t, 0.299833529F);
  return series * t;
}

PB_INLINE double pb_mills_f64(double x) {
  return erfc(x * M_SQRT1_2) * pb_exp_f64(x * x / 2) * (M_SQRT2 / M_2_SQRTPI);
}

#endif
