// What one row adds to a pass. The formulas for any precision are in rows_generic.h.
#ifndef PB_MATH_ROWS_H
#define PB_MATH_ROWS_H

#include "kernels/base/kinds.h"
#include "kernels/math/portable.h"

// A job's three predictors for a row. They match pb_use: the row's own arm is predicted from the
// outcome design, and the other arm from the counterfactual one.
enum { PB_SCORE = PB_USE_PROPENSITY, PB_OWN = PB_USE_OUTCOME, PB_OTHER = PB_USE_COUNTERFACTUAL };

// Every estimator is made of the weighted sums of these terms over each arm's rows. Here v is
// 1 / P(the row's own arm), and m is the predicted outcome.
typedef enum pb_term {
  PB_TERM_ONE,
  PB_TERM_Y,
  PB_TERM_INVERSE,           // v
  PB_TERM_INVERSE_Y,         // v y
  PB_TERM_INVERSE_RESIDUAL,  // v (y - m_own)
  PB_TERM_OWN,               // m_own
  PB_TERM_OTHER,             // m_other
  PB_TERMS,
} pb_term;

// Whether a term is in the outcome's units.
PB_INLINE bool pb_term_has_units(int64_t term) {
  return term != PB_TERM_ONE && term != PB_TERM_INVERSE;
}

// Both exponentials saturate, so that a weight of zero always wins.
PB_INLINE double pb_exp_f64(double x) {
  return exp(x < 200 ? x : 200);
}
PB_INLINE double pb_reciprocal_f64(double x) {
  return 1 / x;
}

PB_INLINE float pb_exp_f32(float x) {
#ifdef __CUDA_ARCH__
  return __expf(fminf(x, 60.0F));
#else
  // Inlined so that it vectorises: 2^n 2^f with |f| <= 1/2, and a minimax fit of 2^f.
  x = x < 60.0F ? x : 60.0F;
  x = x > -60.0F ? x : -60.0F;
  const float rounder = 0x1.8p23F;
  const float shifted = fmaf(x, 1.44269504F, rounder);
  const float f = fmaf(x, 1.44269504F, rounder - shifted);
  float series = 0.00132647269F;
  series = fmaf(series, f, 0.00967151266F);
  series = fmaf(series, f, 0.0555073374F);
  series = fmaf(series, f, 0.240222421F);
  series = fmaf(series, f, 0.693146978F);
  series = fmaf(series, f, 1.0F);
  return pb_bits_float(pb_float_bits(series) + (pb_float_bits(shifted) << 23));
#endif
}

PB_INLINE float pb_reciprocal_f32(float x) {
#ifdef __CUDA_ARCH__
  return __fdividef(1.0F, x);
#else
  return 1.0F / x;
#endif
}

#define PB_REAL double
#define PB_TYPED(name) name##_f64
#include "kernels/math/rows_generic.h"
#undef PB_REAL
#undef PB_TYPED

#define PB_REAL float
#define PB_TYPED(name) name##_f32
#include "kernels/math/rows_generic.h"
#undef PB_REAL
#undef PB_TYPED

// d mean / d predictor, which for these links is also the log-likelihood's curvature.
PB_INLINE double pb_curvature(pb_family family, double mean) {
  return family == PB_BINOMIAL ? mean * (1 - mean) : 1;
}

// Minus the log-likelihood, up to constants.
PB_INLINE double pb_loss(pb_family family, double y, double predictor) {
  if (family != PB_BINOMIAL) return (y - predictor) * (y - predictor) / 2;
  const double against = y > 0 ? -predictor : predictor;
  return (against > 0 ? against : 0) + log1p(exp(-fabs(against)));
}

// Float passes see (outcome - centre) * scale, so that a float keeps a continuous outcome's
// variation whatever its origin and units.
typedef struct pb_units {
  double centre[PB_ARMS];
  double scale;  // a power of two
} pb_units;

// A row at the full-sample fit, from which the replicates' predictors are small offsets.
typedef struct pb_anchor {
  float present;  // 1, or 0 for a row that takes no part
  float y;
  float predictor[PB_USES];
  float residual[2];  // PB_SCORE and PB_OWN
} pb_anchor;

PB_INLINE pb_anchor pb_anchor_row(pb_family family, int arm, double y,
                                  const double predictor[PB_USES], pb_units units) {
  pb_anchor anchor = {0, 0, {0, 0, 0}, {0, 0}};
  if (isnan(y)) return anchor;
  anchor.present = 1;
  anchor.y = (float)((y - units.centre[arm]) * units.scale);
  anchor.predictor[PB_SCORE] = (float)predictor[PB_SCORE];
  anchor.predictor[PB_OWN] = (float)((predictor[PB_OWN] - units.centre[arm]) * units.scale);
  anchor.predictor[PB_OTHER] = (float)((predictor[PB_OTHER] - units.centre[1 - arm]) * units.scale);
  anchor.residual[PB_SCORE] =
      pb_score_residual_f32(arm, pb_inverse_f32(arm, anchor.predictor[PB_SCORE]));
  anchor.residual[PB_OWN] = anchor.y - pb_mean_f32(family, anchor.predictor[PB_OWN]);
  return anchor;
}

// A row's share of a replicate's score. The anchors' shares sum to zero, so taking them away
// changes nothing but the rounding: errors that the replicate has in common with them cancel.
PB_INLINE float pb_score_share(float weight, float residual, float anchor_residual) {
  return fmaf(weight, residual, -anchor_residual);
}

#endif
