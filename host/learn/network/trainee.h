// One network in training, by Adam (Kingma and Ba 2015). What is judged and kept is a running
// average of its parameters, which has little of the steps' noise.
#ifndef PB_NETWORK_TRAINEE_H
#define PB_NETWORK_TRAINEE_H

#include "host/learn/network/objective.h"

// A step's rows are cut into pieces, which threads may share. Their gradients are added in order.
typedef struct pb_pace {
  int64_t pieces, piece_rows;
  int64_t round_steps;  // between looks at the held-out rows
} pb_pace;

typedef struct pb_step_piece {
  pb_minibatch batch;
  uint8_t *arms;  // [piece_rows]
  double *tilts;  // [piece_rows]
  pb_losses losses;
} pb_step_piece;

typedef struct pb_trainee {
  const pb_network_site *site;
  pb_pace pace;
  uint64_t seed;
  int64_t *rows;  // those that it learns from, then those held out
  int64_t taught, held_out;
  int64_t steps;
  pb_twinned parameters, averages;  // [size] each
  float *moments[2];                // [size] each
  pb_step_piece *pieces;
  pb_arena arena;
} pb_trainee;

int64_t pb_trainee_bytes(const pb_network *network, pb_pace pace, int64_t rows);

// `self` starts as zero but for its site, pace and seed. It holds out order[first] to
// order[end - 1], of `rows`. Close it even after a failure.
pb_status pb_trainee_open(pb_trainee *self, const int64_t *order, int64_t rows, int64_t first,
                          int64_t end, const double levels[PB_HEADS], pb_error *error);
void pb_trainee_close(pb_trainee *self);

void pb_train_round(pb_trainee *self, const pb_objective *objective, double rate, int threads);

// What to add up over the held-out rows, at the averages.
typedef enum pb_exam {
  PB_EXAM_LOSSES,
  PB_EXAM_DISTANCE,
  PB_EXAM_CHANCE  // the distance when the arms are dealt out at random
} pb_exam;
pb_losses pb_examine_trainee(pb_trainee *self, const pb_objective *objective, pb_exam exam,
                             int threads);

// The first failure of its device.
pb_status pb_trainee_status(const pb_trainee *self, pb_error *error);

#endif
