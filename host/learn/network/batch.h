// Some rows on their way through a network and back, by the back end's products.
//
// The layers stay on the device. The inputs, the heads' outputs and the gradient cross in one copy
// each, and so does the representation if it is asked for.
#ifndef PB_NETWORK_BATCH_H
#define PB_NETWORK_BATCH_H

#include "host/learn/network/inputs.h"
#include "host/learn/network/layout.h"

// What every batch of a model shares.
typedef struct pb_network_site {
  pb_network network;
  pb_network_inputs inputs;
  const pb_backend *backend;
  pb_device *device;
} pb_network_site;

// A matrix on the host, and its twin.
typedef struct pb_twinned {
  float *host, *twin;
  int64_t stride;
} pb_twinned;

// A layer's values are followed by a column of ones, for the next layer's biases. Its slopes are
// the loss's derivatives by its values before activation.
typedef struct pb_neurons {
  pb_twinned values, slopes;
} pb_neurons;

typedef struct pb_minibatch {
  const pb_network_site *site;
  int64_t *rows;  // [count], of the examples; controls first
  int64_t count;
  int64_t controls;  // or -1, to take every row through every head

  pb_twinned all;  // holds the rest
  pb_twinned inputs;
  pb_neurons shared[2];  // the second is the representation
  pb_neurons heads[PB_HEADS];
  pb_neurons outputs;   // [count][PB_HEADS]
  pb_twinned gradient;  // by the parameters

  // The first failure stays, and later calls do no work.
  pb_status status;
  pb_error error;
} pb_minibatch;

int64_t pb_minibatch_bytes(const pb_network *network, int64_t most_rows);

// `batch` starts as zero. Close it even after a failure.
pb_status pb_minibatch_open(pb_minibatch *batch, const pb_network_site *site, int64_t most_rows,
                            pb_arena *arena, pb_error *error);
void pb_minibatch_close(pb_minibatch *batch);

// Fills `outputs.values` on the host. `parameters` is a twin.
void pb_run_forward(pb_minibatch *batch, const float *x, const float *parameters);
void pb_fetch_representation(pb_minibatch *batch);

// Fills `gradient` on the host from `outputs.slopes`, and if `has_pull` from the derivatives by the
// representation in `shared[1].slopes`. Nothing flows from the weights' heads into the shared
// layers.
void pb_run_backward(pb_minibatch *batch, const float *parameters, bool has_pull);

#endif
