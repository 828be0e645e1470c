#include "host/effect/estimators.h"

// A quantity is a term summed over the arm, over the other arm, or both; NONE leaves one out.
enum { NONE = PB_TERMS };

typedef struct quantity {
  int own_rows;
  int other_rows;
} quantity;

typedef enum quantity_name {
  ABSENT,
  ARM_SIZE,
  EVERYONE,
  OUTCOMES,
  WEIGHTS,
  WEIGHTED_OUTCOMES,
  WEIGHTED_RESIDUALS,
  PREDICTIONS
} quantity_name;

static const quantity quantities[] = {
    [ARM_SIZE] = {PB_TERM_ONE, NONE},
    [EVERYONE] = {PB_TERM_ONE, PB_TERM_ONE},
    [OUTCOMES] = {PB_TERM_Y, NONE},
    [WEIGHTS] = {PB_TERM_INVERSE, NONE},
    [WEIGHTED_OUTCOMES] = {PB_TERM_INVERSE_Y, NONE},
    [WEIGHTED_RESIDUALS] = {PB_TERM_INVERSE_RESIDUAL, NONE},
    [PREDICTIONS] = {PB_TERM_OWN, PB_TERM_OTHER},
};

// An arm's mean is a sum of ratios of quantities.
typedef struct ratio {
  quantity_name numerator;
  quantity_name denominator;
} ratio;

static const ratio formulas[PB_ESTIMATORS][2] = {
    [PB_CRUDE] = {{OUTCOMES, ARM_SIZE}},
    [PB_IPW] = {{WEIGHTED_OUTCOMES, WEIGHTS}},
    [PB_IPW_HT] = {{WEIGHTED_OUTCOMES, EVERYONE}},
    [PB_GFORMULA] = {{PREDICTIONS, EVERYONE}},
    [PB_AIPW] = {{PREDICTIONS, EVERYONE}, {WEIGHTED_RESIDUALS, WEIGHTS}},
    [PB_AIPW_HT] = {{PREDICTIONS, EVERYONE}, {WEIGHTED_RESIDUALS, EVERYONE}},
};

static double value_of(quantity_name name, int arm, const pb_sums *sums) {
  const quantity terms = quantities[name];
  const double other = terms.other_rows == NONE ? 0 : sums->of[1 - arm][terms.other_rows];
  return sums->of[arm][terms.own_rows] + other;
}

static void add_slope(quantity_name name, int arm, double slope, pb_sums *slopes) {
  const quantity terms = quantities[name];
  slopes->of[arm][terms.own_rows] += slope;
  if (terms.other_rows != NONE) slopes->of[1 - arm][terms.other_rows] += slope;
}

double pb_arm_mean(pb_estimator estimator, int arm, const pb_sums *sums, double scale,
                   pb_sums *slopes) {
  double mean = 0;
  for (int k = 0; k < 2 && formulas[estimator][k].numerator != ABSENT; k++) {
    const ratio part = formulas[estimator][k];
    const double denominator = value_of(part.denominator, arm, sums);
    const double value = value_of(part.numerator, arm, sums) / denominator;
    mean += value;
    if (!slopes) continue;
    add_slope(part.numerator, arm, scale / denominator, slopes);
    add_slope(part.denominator, arm, -scale * value / denominator, slopes);
  }
  return mean;
}

// Two arms are compared by the difference of this. An augmented risk can stray outside [0, 1],
// and then ranks with the bound that it passed.
static double link(pb_scale scale, double mean, double *slope) {
  *slope = 1;
  if (scale == PB_DIFFERENCE) return mean;
  const double risk = mean < 0 ? 0 : mean;
  *slope = 1 / risk;
  if (scale == PB_RATIO) return log(risk);
  const double rest = risk > 1 ? 0 : 1 - risk;
  *slope /= rest;
  return log(risk) - log(rest);
}

double pb_contrast_value(pb_contrast contrast, const pb_sums *sums, pb_sums *slopes) {
  if (slopes) *slopes = (pb_sums){0};
  double value = 0;
  for (int arm = 0; arm < PB_ARMS; arm++) {
    const double sign = arm == PB_TREATED ? 1 : -1;
    double slope = 0;
    value +=
        sign * link(contrast.scale, pb_arm_mean(contrast.estimator, arm, sums, 0, NULL), &slope);
    if (slopes) pb_arm_mean(contrast.estimator, arm, sums, sign * slope, slopes);
  }
  return value;
}

bool pb_arm_is_unanimous(pb_family family, int arm, const pb_sums *sums) {
  const double events = sums->of[arm][PB_TERM_Y];
  return family == PB_BINOMIAL && (events == 0 || events == sums->of[arm][PB_TERM_ONE]);
}

void pb_settle_unanimous_arms(pb_family family, pb_sums *sums) {
  for (int arm = 0; arm < PB_ARMS; arm++) {
    if (!pb_arm_is_unanimous(family, arm, sums)) continue;
    double *own = sums->of[arm];
    const double y = own[PB_TERM_Y] > 0;
    own[PB_TERM_INVERSE_Y] = y * own[PB_TERM_INVERSE];
    own[PB_TERM_INVERSE_RESIDUAL] = 0;
    own[PB_TERM_OWN] = y * own[PB_TERM_ONE];
    sums->of[1 - arm][PB_TERM_OTHER] = y * sums->of[1 - arm][PB_TERM_ONE];
  }
}
