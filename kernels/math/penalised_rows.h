// What a float pass over a wide design also wants of a row, after pb_refit_outcome.
#ifndef PB_MATH_PENALISED_ROWS_H
#define PB_MATH_PENALISED_ROWS_H

#include "kernels/math/refit_rows.h"

// A chance is taken as at least this, since one that is left over from 1 has no digits below it.
#define PB_LEAST_REMAINDER 6e-8F

// The lines of a row's fit.
enum { PB_FIT_LINE_WEIGHT, PB_FIT_LINE_CURVATURE, PB_FIT_LINES };

PB_INLINE void pb_binary_values(const float *weights, const float *chances, float y, float *losses,
                                float *curvatures) {
  PB_EACH_LANE {
    const float rest = 1 - chances[i] > PB_LEAST_REMAINDER ? 1 - chances[i] : PB_LEAST_REMAINDER;
    losses[i] -= weights[i] * pb_log_f32(y > 0 ? chances[i] : rest);
    curvatures[i] = weights[i] * chances[i] * rest;
  }
}

// Adds to the stage's loss, as pb_fit_values defines it, and writes both lines. A probit's
// curvature is only approximate, which is all that a preconditioner needs.
PB_INLINE void pb_refit_fit_values(const pb_rows_f32 *rows, int stage, float *losses,
                                   float *plain_weights, float *curvatures) {
  const pb_workings_f32 *workings = rows->workings;
  const float *weights = pb_fit_weights_f32(rows, stage);
  const float time = rows->facts[PB_FACT_TIME];
  const float per_time = stage == PB_OUTCOME_STAGE && time > 0 ? 1 / time : 1;
  const float y = rows->facts[PB_FACT_Y];
  const float *own = workings->own;
  PB_EACH_LANE plain_weights[i] = weights[i] * per_time;
  if (stage <= PB_SCORE_STAGE) {
    pb_binary_values(weights, workings->chances[stage][0], 1, losses, curvatures);
    if (rows->recipe->link == PB_PROBIT) PB_EACH_LANE curvatures[i] *= (float)(4 * M_2_PI);
  } else if (stage == PB_CENSOR_STAGE) {
    pb_binary_values(weights, workings->observed, rows->facts[PB_FACT_OBSERVED], losses,
                     curvatures);
  } else if (rows->recipe->family == PB_BINOMIAL) {
    pb_binary_values(weights, own, y, losses, curvatures);
  } else if (rows->recipe->family == PB_COUNTS) {
    PB_EACH_LANE {
      losses[i] += weights[i] * (own[i] - y * pb_log_f32(own[i]));
      curvatures[i] = weights[i] * own[i];
    }
  } else {
    PB_EACH_LANE {
      losses[i] += weights[i] * (y - own[i]) * (y - own[i]) / 2;
      curvatures[i] = weights[i];
    }
  }
}

#endif
