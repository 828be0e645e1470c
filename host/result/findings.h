// The finished diagnostics, as a result holds them. What has no meaning, or is hidden, is NaN.
#ifndef PB_RESULT_FINDINGS_H
#define PB_RESULT_FINDINGS_H

#include <math.h>
#include <string.h>

#include "host/options/options.h"

// Before: with any sampling weights. After: times the inverse and censoring weights.
enum { PB_BEFORE, PB_AFTER, PB_WEIGHTINGS };

// A count that is withheld. Counts take a row as its frequency.
enum { PB_HIDDEN = -1 };

// ---- Balance ----

// One covariate in one arm, among the rows in which it is not missing.
typedef struct pb_arm_summary {
  double mean[PB_WEIGHTINGS];
  double deviation[PB_WEIGHTINGS];
  int64_t non_zeros;
  int64_t rarest;  // the least count, other than 0, that the mean and deviation give away
} pb_arm_summary;

typedef struct pb_covariate_state {
  bool is_flag;  // all 0 or 1
  // In a masked result: all of it is hidden; or its counts are, and the rest is rounded.
  bool is_hidden, is_blurred;
} pb_covariate_state;

// One covariate, between an arm and the control.
typedef struct pb_balance {
  double smd[PB_WEIGHTINGS];  // infinite if there is no variance and the means differ
  double variance_ratio[PB_WEIGHTINGS];
} pb_balance;

// ---- Overlap ----

enum { PB_BARS = 40, PB_CALIBRATION_GROUPS = 12 };

// The preference score is the propensity that a row would have if the arms were equally large.
#define PB_EQUIPOISE_LOW 0.3
#define PB_EQUIPOISE_HIGH 0.7

typedef struct pb_bar {
  double low, high;  // preference scores
  bool is_in_equipoise;
  bool is_pooled;  // it joins several
  int64_t rows;
  double share[PB_WEIGHTINGS];  // of its arm
  double expected;              // its share before weighting, times its mean propensity
} pb_bar;

// Its bars cover 0 to 1, in order.
typedef struct pb_histogram {
  int count;
  pb_bar bars[PB_BARS];
} pb_histogram;

typedef struct pb_calibration {
  int count;
  struct pb_calibration_group {
    int64_t rows;
    double expected, observed;  // shares treated
  } groups[PB_CALIBRATION_GROUPS];
  double error;  // the mean of |observed - expected|
} pb_calibration;

// An arm against the control. The score is the chance of that arm, given one of the two.
typedef struct pb_comparison {
  pb_balance *balance;         // [covariates]
  double prevalence;           // the arm's share of the two
  pb_histogram histograms[2];  // PB_CONTROL and PB_TREATED
  pb_calibration calibration;
  double equipoise;
  bool understates_equipoise;  // since the exact share would give away a small count
  double auc;
  double mmd[PB_WEIGHTINGS];
  double mmd_by_chance[PB_WEIGHTINGS];  // between random arms of the same effective sizes
} pb_comparison;

// One that tells nothing but `balance`.
static inline pb_comparison pb_blank_comparison(pb_balance *balance) {
  pb_comparison blank;
  memset(&blank, 0, sizeof blank);
  blank.balance = balance;
  blank.prevalence = blank.calibration.error = blank.equipoise = blank.auc = NAN;
  for (int k = 0; k < PB_WEIGHTINGS; k++) blank.mmd[k] = blank.mmd_by_chance[k] = NAN;
  return blank;
}

// Of weights, and of the squares of those of single copies.
typedef struct pb_weight_sums {
  double sum, squares;
} pb_weight_sums;

// Kish's (sum of weights)^2 / sum of squares.
static inline double pb_effective_rows(pb_weight_sums weights) {
  return weights.sum * (weights.sum / weights.squares);
}

typedef struct pb_weight_spread {
  double effective_rows;
  double variation;  // the weights' standard deviation over their mean
  double top_share;  // of the heaviest 1% of rows
} pb_weight_spread;

// ---- The verdict ----

typedef enum pb_check { PB_UNCHECKED, PB_PASSED, PB_FAILED } pb_check;

typedef struct pb_verdict {
  pb_check balance, overlap;
  int64_t unbalanced;  // covariates over the limit
  int64_t worst;       // the covariate with the largest |SMD|
  double smd;          // that
  double equipoise;    // the least of the comparisons'
  bool understates_equipoise;
} pb_verdict;

// The rows and weights that one or more outcomes use in one subgroup.
typedef struct pb_diagnosis {
  int64_t report;              // the first of the result's outcomes that has it
  pb_covariate_state *states;  // [covariates]
  pb_arm_summary *summaries;   // [covariates][arms]
  pb_comparison *comparisons;  // [arms - 1]
  pb_weight_spread weights[PB_MOST_ARMS];
  pb_verdict verdict;
} pb_diagnosis;

// ---- What needs an outcome ----

// The factors by which the true odds of treatment may differ from the fitted ones.
enum { PB_GAMMAS = 10 };
static const double pb_gammas[PB_GAMMAS] = {1, 1.1, 1.25, 1.5, 1.75, 2, 2.5, 3, 4, 5};
#define PB_LARGEST_GAMMA 1000.0

typedef struct pb_range {
  double low, high;
} pb_range;

// One arm under the marginal sensitivity model.
typedef struct pb_sensitivity {
  pb_range means[PB_GAMMAS];
  // Where the bounds on its effect reach none; infinite if not by PB_LARGEST_GAMMA.
  double tipping_gamma;
} pb_sensitivity;

// On the difference between an arm and the control, at one of pb_gammas.
static inline pb_range pb_effect_bounds(const pb_sensitivity *arms, int arm, int gamma) {
  const pb_range own = arms[arm].means[gamma];
  const pb_range control = arms[PB_CONTROL].means[gamma];
  const pb_range bounds = {own.low - control.high, own.high - control.low};
  return bounds;
}

typedef struct pb_e_value {
  int64_t effect;  // among the result's
  double estimate;
  double limit;  // for the confidence limit nearer to no effect
} pb_e_value;

// How far two estimators of one difference disagree.
typedef struct pb_disagreement {
  int64_t effects[2];  // the gap is the first less the second
  double gap;
  pb_range limits;
  bool matters;  // beyond chance, and over a tenth of a standard error
} pb_disagreement;

typedef struct pb_appraisal {
  pb_sensitivity *sensitivity;  // [arms], or NULL
  int e_value_count;
  pb_e_value *e_values;
  int disagreement_count;
  pb_disagreement *disagreements;
} pb_appraisal;

#endif
