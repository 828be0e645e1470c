// The little of XGBoost that the trees need. Its library is loaded when it is first used, so that
// no other command waits for it or needs it.
#ifndef PB_LEARN_TREES_XGBOOST_H
#define PB_LEARN_TREES_XGBOOST_H

#include "host/learn/learner.h"

typedef struct pb_xgboost pb_xgboost;
typedef struct pb_tree_data pb_tree_data;
typedef struct pb_booster pb_booster;

// For the threads and the device of `lesson`. `*xgboost` lives in `arena`.
pb_status pb_xgboost_open(const pb_lesson *lesson, pb_arena *arena, const pb_xgboost **xgboost,
                          pb_error *error);

// A copy of some rows. `labels` and `weights` are [rows]. Free it even after a failure.
pb_status pb_tree_data_new(const pb_xgboost *xgboost, pb_examples examples, const float *labels,
                           const float *weights, pb_tree_data **data, pb_error *error);
void pb_tree_data_free(const pb_xgboost *xgboost, pb_tree_data *data);

// By XGBoost's own name.
typedef struct pb_tree_setting {
  const char *name;
  double value;
} pb_tree_setting;

typedef struct pb_tree_plan {
  bool is_logistic;  // else it minimises squared errors
  pb_tree_data *training;
  pb_tree_data *held_out;           // or NULL
  const pb_tree_setting *settings;  // ended by one with no name
} pb_tree_plan;

// With no trees yet. Free it even after a failure.
pb_status pb_booster_new(const pb_xgboost *xgboost, const pb_tree_plan *plan, pb_booster **booster,
                         pb_error *error);
void pb_booster_free(const pb_xgboost *xgboost, pb_booster *booster);

// Adds round number `round`, from 0. With held-out rows, `*margins` gets their predictors, which
// last until the next call.
pb_status pb_booster_grow(const pb_xgboost *xgboost, pb_booster *booster, const pb_tree_plan *plan,
                          int round, const float **margins, pb_error *error);

// The predictors from the first `rounds` rounds, which last as long.
pb_status pb_booster_predict(const pb_xgboost *xgboost, pb_booster *booster, int rounds,
                             pb_examples examples, const float **margins, pb_error *error);

#endif
