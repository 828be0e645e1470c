// What a result holds of its learners, and of effects for individuals.
#ifndef PB_RESULT_LEARNING_H
#define PB_RESULT_LEARNING_H

#include "host/result/facts.h"
#include "host/result/result.h"

// One cross-fitted model. Losses are means over held-out rows: of the squared error for a
// continuous outcome, and else of the log loss.
typedef struct pb_model_losses {
  bool is_fitted;
  double loss;
  double baseline;  // of the share treated, or of each arm's mean outcome
  pb_fact_means facts;
} pb_model_losses;

// For one of the result's outcomes.
typedef struct pb_learning {
  pb_model_losses score, outcome;
} pb_learning;

enum { PB_QUINTILES = 5 };

// The patients in one fifth of the held-out predictions of the effect.
typedef struct pb_quintile {
  double predicted;  // their mean
  pb_effect effect;  // doubly robust, as a difference
  pb_side sides[2];
} pb_quintile;

// Whether the effect varies.
typedef struct pb_variation {
  pb_quintile quintiles[PB_QUINTILES];
  double slope;        // of the effect, from one quintile to the next
  double se;           // with an allowance for the rows that the folds' models share
  double p;            // one-sided
  const char *reason;  // why there is no test, or NULL
  bool is_hidden;      // in a masked result, the quintiles are
} pb_variation;

typedef enum pb_cate_column {
  PB_CATE_CONTROL,
  PB_CATE_TREATED,
  PB_CATE_EFFECT,
  PB_CATE_LOWER,
  PB_CATE_UPPER,
  PB_CATE_SCORE,
  PB_CATE_OUTSIDE,
  PB_CATE_COLUMNS,
} pb_cate_column;

typedef struct pb_individuals {
  const char *path;  // of the table that was predicted
  int64_t rows;
  int64_t predicted;                 // the rest lack a covariate
  int64_t outside;                   // the overlap
  const char *interval;              // "bootstrap", "posterior" or NULL
  double *columns[PB_CATE_COLUMNS];  // [rows]; NaN where there is nothing to say
  pb_variation variation;
} pb_individuals;

#endif
