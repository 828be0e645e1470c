// A trained ensemble, whose members' predictions are averaged.
#ifndef PB_NETWORK_MODEL_H
#define PB_NETWORK_MODEL_H

#include "host/learn/network/batch.h"

typedef struct pb_network_model {
  pb_network_site site;
  int members;
  float *parameters;  // [members][size]
  bool is_binary;
  double y_centre, y_scale;
  int threads;
  pb_arena arena;  // holds the model too
} pb_network_model;

int64_t pb_network_prediction_bytes(const pb_network *network, int threads);

// `learned->state` is a pb_network_model.
pb_status pb_predict_by_network(const pb_learned *learned, pb_examples examples, pb_predictions out,
                                pb_error *error);

#endif
