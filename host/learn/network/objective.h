// What a network minimises: sums over a batch's rows, and a penalty on the parameters.
#ifndef PB_NETWORK_OBJECTIVE_H
#define PB_NETWORK_OBJECTIVE_H

#include "host/learn/network/batch.h"

typedef struct pb_objective {
  const pb_lesson *lesson;
  double y_centre, y_scale;               // the heads predict (y - centre) / scale
  float least[PB_HEADS], most[PB_HEADS];  // the outputs that the lesson can bear out
  pb_arm_distance distance;

  // The weight of each term, for each row.
  double outcome, score, balance;
  double sparsity;  // of the length of each column's weights in the first layer
  double decay;     // of half the square of each later weight
  double likeness;  // of half the squared difference between the arms' heads
} pb_objective;

// Sums over rows. A loss is half the squared error, or the negative log likelihood of a flag.
typedef struct pb_losses {
  double weight;
  double outcome, score;
  double compared;  // rows in groups with both arms, over which the next two are summed
  double distance;
  double unevenness;  // of the learned weights: their mean squared difference from 1
} pb_losses;

static inline void pb_add_losses(pb_losses *total, const pb_losses *more) {
  total->weight += more->weight;
  total->outcome += more->outcome;
  total->score += more->score;
  total->compared += more->compared;
  total->distance += more->distance;
  total->unevenness += more->unevenness;
}

// Takes `rows` into the batch, sorted by `arms`, whose entries are in the same order.
void pb_sort_into_batch(pb_minibatch *batch, const int64_t *rows, const uint8_t *arms,
                        int64_t count);

// These follow pb_run_forward, add to `losses`, and leave derivatives for pb_run_backward.
//
// The first finds the distance, and the learned factor of each row's weight: `tilts[count]`, which
// start at 1. As in Johansson and others (2018), the weights' heads minimise only the distance plus
// PB_EVENNESS times the unevenness, so that they cannot hide rows that are hard to predict. The
// rest of the network takes the weights as given.
#define PB_EVENNESS 0.25
void pb_compare_arms(const pb_objective *objective, pb_minibatch *batch, double *tilts,
                     pb_losses *losses);
// With no `tilts`, they are all 1.
void pb_judge_outputs(const pb_objective *objective, pb_minibatch *batch, const double *tilts,
                      pb_losses *losses);

// Adds the penalty's derivatives to `gradient`.
void pb_penalise_parameters(const pb_objective *objective, const pb_network *network,
                            const float *parameters, float *gradient);

#endif
