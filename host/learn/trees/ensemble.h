// One response regressed on the covariates by trees.
#ifndef PB_LEARN_TREES_ENSEMBLE_H
#define PB_LEARN_TREES_ENSEMBLE_H

#include "host/learn/deal.h"
#include "host/learn/trees/xgboost.h"

typedef struct pb_ensemble {
  pb_arena arena;
  const double *slopes;  // of its linear index, or NULL
  bool is_chance;
  bool is_logistic;  // its margins are log odds; else they are (y - mean) / spread
  double mean, spread;
  double stretch;  // of its predictions about the mean, on the log odds for a chance
  int count;       // 0 predicts the mean
  pb_booster *boosters[PB_MOST_PARTS];
  int rounds[PB_MOST_PARTS];
  pb_learned_fact chosen;  // on the held-out rows
} pb_ensemble;

// Each regresses the lesson's `y`. Only a lesson of one arm's outcome has `arms`. `ensemble` starts
// as zero; free it even after a failure.
typedef pb_status pb_grower(const pb_xgboost *xgboost, const pb_lesson *lesson,
                            pb_ensemble *ensemble, pb_error *error);
pb_grower pb_grow_forest, pb_grow_boosted;

// A margin's distance from the mean: in log odds for a chance, and else in units of the spread.
double pb_ensemble_departure(const pb_ensemble *ensemble, double margin);

// The prediction that is so far `away`.
double pb_ensemble_mean(const pb_ensemble *ensemble, double away);

// `means` is [rows].
pb_status pb_ensemble_predict(const pb_xgboost *xgboost, const pb_ensemble *ensemble,
                              pb_examples examples, double *means, pb_error *error);
void pb_ensemble_free(const pb_xgboost *xgboost, pb_ensemble *ensemble);

#endif
