// A network's shape, and where its parameters lie in one vector.
//
// Two layers make the representation. Each head takes it through one more layer to one output.
#ifndef PB_NETWORK_LAYOUT_H
#define PB_NETWORK_LAYOUT_H

#include "host/learn/learner.h"
#include "kernels/math/portable.h"

// A head for an arm is that of its kind plus the arm.
enum { PB_OUTCOME_HEAD = 0, PB_WEIGHT_HEAD = 2, PB_SCORE_HEAD = 4, PB_HEADS };

// [inputs + 1][outputs]; the last row is the biases.
typedef struct pb_layer {
  int64_t inputs, outputs;
  int64_t first, end;  // among the parameters
} pb_layer;

typedef struct pb_network {
  bool has_head[PB_HEADS];
  pb_layer shared[2];
  pb_layer heads[PB_HEADS][2];  // with no parameters, for a head that it lacks
  int64_t size;
} pb_network;

// Fills in the rest from `has_head`.
void pb_lay_out_network(pb_network *network, int64_t inputs, int64_t width);

// Random weights, alike for both arms, with which each head gives its `levels` for every row.
void pb_start_parameters(const pb_network *network, const double levels[PB_HEADS], uint64_t seed,
                         float *parameters);

#endif
