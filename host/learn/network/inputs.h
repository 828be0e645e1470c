// What a network sees of a row: every column, then a bend of each that is not a flag, all centred.
//
// A small network is nearly linear when it starts, and without the bends the penalty would silence
// a column that acts only through its square.
#ifndef PB_NETWORK_INPUTS_H
#define PB_NETWORK_INPUTS_H

#include "host/learn/learner.h"
#include "kernels/base/arena.h"

typedef struct pb_network_inputs {
  int64_t columns, count;
  int32_t *bent;   // [count - columns]: their columns
  float *centres;  // [count]
} pb_network_inputs;

// False if memory ran out.
bool pb_choose_inputs(pb_examples examples, pb_arena *arena, pb_network_inputs *inputs);

// to[count][stride], from those rows of `x`.
void pb_gather_inputs(const pb_network_inputs *inputs, const float *x, const int64_t *rows,
                      int64_t count, float *to, int64_t stride);

#endif
