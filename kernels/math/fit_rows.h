// What one row adds to the two passes in double: the fit and the influence values.
#ifndef PB_MATH_FIT_ROWS_H
#define PB_MATH_FIT_ROWS_H

#include "kernels/math/rows.h"

// A fit pass makes these values for each row. The first group is summed, the second is summed
// times the row of a design, and the last two weight the Hessians.
enum {
  PB_FIT_TERMS,                           // PB_TERMS of them
  PB_FIT_LOSS = PB_FIT_TERMS + PB_TERMS,  // PB_SCORE and PB_OWN
  PB_FIT_SATURATED = PB_FIT_LOSS + 2,     // likewise: rows fitted at their limit
  PB_FIT_NO_COUNTERPART = PB_FIT_SATURATED + 2,
  PB_FIT_INVERSE_SQUARED,
  PB_FIT_SUMS,

  // A slope is the derivative of a term by a predictor.
  PB_SCORE_RESIDUAL = PB_FIT_SUMS,
  PB_SLOPE_INVERSE,
  PB_SLOPE_INVERSE_Y,
  PB_SLOPE_INVERSE_RESIDUAL,
  PB_OWN_RESIDUAL,
  PB_SLOPE_OWN,
  PB_SLOPE_OWN_INVERSE_RESIDUAL,
  PB_SLOPE_OTHER,

  PB_FIT_CURVATURE,  // PB_SCORE and PB_OWN
  PB_FIT_VALUES = PB_FIT_CURVATURE + 2,
};

// The first of the values that multiply a design; PB_USES gives the end of the last.
PB_INLINE int pb_first_product(int use) {
  if (use == PB_SCORE) return PB_SCORE_RESIDUAL;
  if (use == PB_OWN) return PB_OWN_RESIDUAL;
  return use == PB_OTHER ? PB_SLOPE_OTHER : PB_FIT_CURVATURE;
}

// A fitted probability under this has no counterpart, or is at its limit.
#define PB_NEGLIGIBLE 1e-6

// Value k goes to values[k * stride].
PB_INLINE void pb_fit_row(pb_family family, int arm, double weight, double y,
                          const double predictor[PB_USES], double *values, int64_t stride) {
  double out[PB_FIT_VALUES] = {0};
  if (!isnan(y) && weight > 0) {
    const double inverse = pb_inverse_f64(arm, predictor[PB_SCORE]);
    const double own = pb_mean_f64(family, predictor[PB_OWN]);
    const double other = pb_mean_f64(family, predictor[PB_OTHER]);
    const double score_residual = pb_score_residual_f64(arm, inverse);
    const double other_arm = fabs(score_residual);
    const double inverse_slope = weight * (arm == PB_TREATED ? 1 - inverse : inverse - 1);
    const double own_slope = weight * pb_curvature(family, own);
    pb_terms_f64(weight, y, inverse, own, other, out + PB_FIT_TERMS);
    out[PB_FIT_LOSS + PB_SCORE] = weight * log(inverse);
    out[PB_FIT_LOSS + PB_OWN] = weight * pb_loss(family, y, predictor[PB_OWN]);
    out[PB_FIT_SATURATED + PB_SCORE] = other_arm < PB_NEGLIGIBLE;
    out[PB_FIT_SATURATED + PB_OWN] = family == PB_BINOMIAL && fabs(y - own) < PB_NEGLIGIBLE;
    out[PB_FIT_NO_COUNTERPART] = other_arm < PB_NEGLIGIBLE || inverse * PB_NEGLIGIBLE > 1;
    out[PB_FIT_INVERSE_SQUARED] = weight * inverse * inverse;
    out[PB_SCORE_RESIDUAL] = weight * score_residual;
    out[PB_SLOPE_INVERSE] = inverse_slope;
    out[PB_SLOPE_INVERSE_Y] = inverse_slope * y;
    out[PB_SLOPE_INVERSE_RESIDUAL] = inverse_slope * (y - own);
    out[PB_OWN_RESIDUAL] = weight * (y - own);
    out[PB_SLOPE_OWN] = own_slope;
    out[PB_SLOPE_OWN_INVERSE_RESIDUAL] = -own_slope * inverse;
    out[PB_SLOPE_OTHER] = weight * pb_curvature(family, other);
    out[PB_FIT_CURVATURE + PB_SCORE] = weight * pb_curvature(PB_BINOMIAL, other_arm);
    out[PB_FIT_CURVATURE + PB_OWN] = own_slope;
  }
  for (int k = 0; k < PB_FIT_VALUES; k++) values[k * stride] = out[k];
}

// An influence pass sums these over rows: for each design its rows' squared lengths to a high
// power, and then the squares and cubes of each effect's influence values.
enum { PB_INFLUENCE_LENGTH, PB_INFLUENCE_MOMENTS = 2 };

// The root of the sum of this power bounds the largest value closely, and unlike a maximum it
// merges by addition.
enum { PB_LENGTH_POWER = 32 };

PB_INLINE double pb_length_power(double squared_length) {
  for (int power = 1; power < PB_LENGTH_POWER; power *= 2) squared_length *= squared_length;
  return squared_length;
}

// influence = sum of slope * term + (z . u) * residual for both fitted models, where u is
// H^-1 d effect / d coefficients. `slopes` is [effects][PB_TERMS]; each `projections[use]` holds
// z . u and `moments` receives (square, cube), by effect and `stride` apart.
PB_INLINE void pb_influence_row(pb_family family, int arm, double y,
                                const double predictor[PB_USES], int effects, const double *slopes,
                                const double *const projections[2], double *moments,
                                int64_t stride) {
  const double weight = isnan(y) ? 0 : 1;
  y = isnan(y) ? 0 : y;
  const double inverse = pb_inverse_f64(arm, predictor[PB_SCORE]);
  const double own = pb_mean_f64(family, predictor[PB_OWN]);
  const double score_residual = weight * pb_score_residual_f64(arm, inverse);
  double terms[PB_TERMS];
  pb_terms_f64(weight, y, inverse, own, pb_mean_f64(family, predictor[PB_OTHER]), terms);
  for (int64_t effect = 0; effect < effects; effect++) {
    double influence = projections[PB_SCORE][effect * stride] * score_residual +
                       projections[PB_OWN][effect * stride] * weight * (y - own);
    for (int term = 0; term < PB_TERMS; term++) {
      influence += slopes[effect * PB_TERMS + term] * terms[term];
    }
    moments[2 * effect * stride] = influence * influence;
    moments[(2 * effect + 1) * stride] = influence * influence * influence;
  }
}

// Scores are counted in equal bins of their log odds, centred on zero.
enum { PB_SCORE_BINS = 8192, PB_BINS_PER_LOGIT = 256 };

PB_INLINE int pb_score_bin(double predictor) {
  const double position = predictor * PB_BINS_PER_LOGIT + 0.5 * PB_SCORE_BINS;
  if (!(position > 0)) return 0;
  return position < PB_SCORE_BINS ? (int)position : PB_SCORE_BINS - 1;
}

#endif
