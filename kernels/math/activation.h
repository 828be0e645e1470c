// The networks' exponential linear unit (Clevert, Unterthiner and Hochreiter 2016).
#ifndef PB_MATH_ACTIVATION_H
#define PB_MATH_ACTIVATION_H

#include "kernels/math/functions.h"

PB_INLINE float pb_activation(float input) {
  const float below = pb_exp_f32(input) - 1;
  return input < 0 ? below : input;
}

// Its derivative, from its value.
PB_INLINE float pb_activation_slope(float activation) {
  return activation < 0 ? activation + 1 : 1;
}

#endif
