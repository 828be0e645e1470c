// Parts of a lesson, and predictions from models that never saw their rows.
#ifndef PB_LEARN_LESSON_H
#define PB_LEARN_LESSON_H

#include "host/learn/learner.h"

// The rows whose label is `label`, or with `others` all the rest. Check the arena afterwards.
pb_lesson pb_lesson_part(const pb_lesson *whole, const uint8_t *labels, int label, bool others,
                         pb_arena *arena);

// The weighted mean and standard deviation of a lesson's y.
typedef struct pb_location {
  double mean, spread;
} pb_location;

pb_location pb_location_of(const pb_lesson *lesson);

// What the parts of a lesson hold together.
static inline int64_t pb_lesson_bytes(int64_t rows, int64_t columns) {
  return rows * (4 * columns + 32);
}

// A learner, and how far a run's fits have got.
typedef struct pb_teacher {
  const pb_learner *learner;
  int64_t fits_done, fits_planned;
} pb_teacher;

// Free `model` even after a failure.
pb_status pb_teach(pb_teacher *teacher, const pb_lesson *lesson, pb_learned *model,
                   pb_error *error);

// Predicts each fold's rows from a fit to the others, within whose range their columns are held.
// `folds` is [rows], and `facts` starts as zero.
pb_status pb_cross_predict(pb_teacher *teacher, const pb_lesson *whole, const uint8_t *folds,
                           pb_predictions out, pb_fact_means *facts, pb_error *error);

#endif
