#include "host/learn/network/layout.h"

#include "kernels/math/weights.h"

static pb_layer add_layer(pb_network *network, int64_t inputs, int64_t outputs) {
  const int64_t first = network->size;
  network->size += pb_round_up((inputs + 1) * outputs, 16);
  return (pb_layer){inputs, outputs, first, first + (inputs + 1) * outputs};
}

void pb_lay_out_network(pb_network *network, int64_t inputs, int64_t width) {
  network->size = 0;
  network->shared[0] = add_layer(network, inputs, width);
  network->shared[1] = add_layer(network, width, width);
  for (int head = 0; head < PB_HEADS; head++) {
    if (!network->has_head[head]) continue;
    network->heads[head][0] = add_layer(network, width, width / 2);
    network->heads[head][1] = add_layer(network, width / 2, 1);
  }
}

// Uniform, with a variance of gain^2 / inputs. Biases are drawn too, so that the neurons bend at
// different places.
static void draw_layer(pb_layer layer, double gain, uint64_t seed, uint32_t stream,
                       float *parameters) {
  const double bound = gain * sqrt(3.0 / (double)pb_max(layer.inputs, 1));
  for (int64_t at = 0; at < layer.end - layer.first; at++) {
    const uint32_t word = pb_philox(seed, at, stream, PB_DRAW_WEIGHT).word[0];
    const double reach = at < layer.inputs * layer.outputs ? bound : 0.5;
    parameters[layer.first + at] = (float)(reach * (word * 0x1p-31 - 1));
  }
}

void pb_start_parameters(const pb_network *network, const double levels[PB_HEADS], uint64_t seed,
                         float *parameters) {
  memset(parameters, 0, network->size * sizeof(float));
  draw_layer(network->shared[0], 0.7, seed, 0, parameters);
  draw_layer(network->shared[1], 1, seed, 1, parameters);
  for (int head = 0; head < PB_HEADS; head++) {
    if (!network->has_head[head]) continue;
    draw_layer(network->heads[head][0], 1, seed, 2 + head / 2, parameters);
    parameters[network->heads[head][1].end - 1] = (float)levels[head];
  }
}
