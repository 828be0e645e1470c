// An ensemble in the making: what forests and boosting share.
#ifndef PB_LEARN_TREES_NURSERY_H
#define PB_LEARN_TREES_NURSERY_H

#include "host/learn/trees/ensemble.h"

typedef struct pb_nursery {
  const pb_xgboost *xgboost;
  const pb_lesson *lesson;  // with the linear index
  pb_ensemble *ensemble;
  uint8_t *parts;  // [rows]
  int part_count;
  double least_leaf;  // rows

  pb_tree_plan plan;
  pb_arena arena;  // of the held-out rows
  pb_lesson held;
  const float *held_labels;
} pb_nursery;

// Given the first three fields, runs `method` unless there is nothing to learn.
pb_status pb_grow(pb_nursery self, pb_status method(pb_nursery *, pb_error *), pb_error *error);

enum { PB_NO_PART = -1 };

// Gives the plan its rows.
pb_status pb_hold_out(pb_nursery *self, int part, pb_error *error);

double pb_held_out_loss(const pb_nursery *self, const float *margins);

// Trees that predict best shrink towards the mean. When the score and the outcome both do, the
// doubly robust estimate keeps some confounding, so the held-out rows say how far to undo it.
// These are the derivatives of their log-likelihood by the stretch, at 1.
typedef struct pb_pull {
  double slope, curvature;
} pb_pull;

pb_pull pb_find_pull(const pb_nursery *self, const float *margins);
double pb_choose_stretch(pb_pull sums);

#endif
