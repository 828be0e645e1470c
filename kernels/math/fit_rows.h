// Rows in double: evaluating them, and what they add to a fit.
#ifndef PB_MATH_FIT_ROWS_H
#define PB_MATH_FIT_ROWS_H

#include "kernels/math/rows.h"

// Everything that evaluating some rows reads and leaves. The caller sets the first three.
typedef struct pb_evaluation {
  pb_vector_f64 facts[PB_FACTS];
  pb_vector_f64 draws;  // the copies of each row, in the full sample or in a replicate
  pb_vector_f64 predictors[PB_MOST_SLOTS];
  pb_vector_f64 cells[PB_MOST_SLOTS];
  pb_exposure_f64 exposure;
  pb_workings_f64 workings;
} pb_evaluation;

// In this file and those built on it, value k of element i goes to out[k * stride + i].

// Writes the terms.
PB_INLINE pb_rows_f64 pb_evaluate(const pb_recipe *recipe, int arm, int count, pb_evaluation *at,
                                  double *out, int64_t stride) {
  const pb_rows_f64 all = {recipe, arm, count, at->facts, at->cells, &at->exposure, &at->workings};
  const pb_rows_f64 *rows = &all;
  for (int slot = 0; slot < pb_slot_count(recipe); slot++) {
    PB_EACH_ROW at->cells[slot][i] = at->predictors[slot][i];
  }
  PB_EACH_ROW at->exposure.weight[i] = at->facts[PB_FACT_WEIGHT][i] * at->draws[i];
  pb_run_treatment_f64(rows);
  pb_run_outcome_f64(rows, out, stride);
  pb_fill_in_f64(rows);
  return all;
}

// d mean / d predictor, which for these families is also the log-likelihood's curvature.
PB_INLINE double pb_curvature(pb_family family, double mean) {
  if (family == PB_BINOMIAL) return mean * (1 - mean);
  return family == PB_COUNTS ? mean : 1;
}

// The rows' shares of a stage's score, by part.
PB_INLINE void pb_share_values(const pb_rows_f64 *rows, int stage, double *out, int64_t stride) {
  const double *weights = pb_fit_weights_f64(rows, stage);
  const int first = pb_first_slot(rows->recipe, stage);
  for (int part = 0; part < pb_parts(rows->recipe, stage); part++) {
    PB_EACH_ROW out[part * stride + i] = weights[i] * rows->cells[first + part][i];
  }
}

PB_INLINE const double *pb_arm_chance(const pb_rows_f64 *rows, int stage, int arm) {
  const int shift = arm - rows->arm;
  return rows->workings->chances[stage][shift < 0 ? shift + rows->recipe->arms : shift];
}

// The next two write, without weights: minus the log-likelihood up to constants, how far each row
// is from the limit that it could separate to, and the curvatures by pair.

PB_INLINE void pb_choice_values(const pb_rows_f64 *rows, const pb_evaluation *at, int stage,
                                double *loss, double *gap, double *curvatures, int64_t stride) {
  const double *own = at->workings.chances[stage][0];
  const int slot = pb_first_slot(rows->recipe, stage);
  PB_EACH_ROW {
    loss[i] = -pb_log_f64(own[i]);
    gap[i] = 1;
  }
  for (int shift = 1; shift < rows->recipe->arms; shift++) {
    const double *other = at->workings.chances[stage][shift];
    PB_EACH_ROW gap[i] = other[i] < gap[i] ? other[i] : gap[i];
  }
  if (rows->recipe->link == PB_PROBIT) {
    PB_EACH_ROW {
      const double curvature = at->cells[slot][i] * (at->cells[slot][i] + at->predictors[slot][i]);
      curvatures[i] = curvature > 0 ? curvature : 0;
    }
    return;
  }
  for (int second = 0; second < rows->recipe->arms - 1; second++) {
    for (int first = 0; first <= second; first++) {
      const double *left = pb_arm_chance(rows, stage, first + 1);
      const double *right = pb_arm_chance(rows, stage, second + 1);
      const double same = first == second;
      PB_EACH_ROW curvatures[pb_pair(first, second) * stride + i] = left[i] * (same - right[i]);
    }
  }
}

PB_INLINE void pb_regression_values(const pb_rows_f64 *rows, pb_family family, const double *y,
                                    const double *predictor, const double *residual, double *loss,
                                    double *gap, double *curvature) {
  if (family == PB_BINOMIAL) {
    PB_EACH_ROW {
      loss[i] = pb_log_f64(1 + pb_exp_f64(y[i] > 0 ? -predictor[i] : predictor[i]));
      gap[i] = fabs(residual[i]);
      curvature[i] = pb_curvature(PB_BINOMIAL, gap[i]);
    }
  } else if (family == PB_COUNTS) {
    PB_EACH_ROW {
      const double mean = curvature[i] = rows->workings->own[i];
      loss[i] = mean - y[i] * predictor[i];
      gap[i] = y[i] > 0 ? 1 : mean;
    }
  } else {
    PB_EACH_ROW {
      loss[i] = residual[i] * residual[i] / 2;
      gap[i] = curvature[i] = 1;
    }
  }
}

PB_INLINE pb_family pb_stage_family(const pb_recipe *recipe, int stage) {
  if (stage == PB_OUTCOME_STAGE) return recipe->family;
  return stage != PB_CENSOR_STAGE && recipe->link == PB_IDENTITY ? PB_GAUSSIAN : PB_BINOMIAL;
}

PB_INLINE int pb_fit_value_count(int parts) {
  return PB_FIT_SUMS + parts + pb_pair_count(parts);
}

// Writes PB_FIT_SUMS, the shares of the score, and the weighted curvatures.
PB_INLINE void pb_fit_values(const pb_rows_f64 *rows, const pb_evaluation *at, int stage,
                             double *out, int64_t stride) {
  const int parts = pb_parts(rows->recipe, stage);
  const int slot = pb_first_slot(rows->recipe, stage);
  const bool is_outcome = stage == PB_OUTCOME_STAGE;
  double *loss = out + PB_FIT_LOSS * stride;
  double *saturated = out + PB_FIT_SATURATED * stride;
  double *curvatures = out + (PB_FIT_SUMS + parts) * stride;
  if (stage <= PB_SCORE_STAGE && rows->recipe->link != PB_IDENTITY) {
    pb_choice_values(rows, at, stage, loss, saturated, curvatures, stride);
  } else {
    pb_regression_values(rows, pb_stage_family(rows->recipe, stage),
                         at->facts[is_outcome ? PB_FACT_Y : PB_FACT_OBSERVED], at->predictors[slot],
                         at->cells[slot], loss, saturated, curvatures);
  }
  const double *weights = pb_fit_weights_f64(rows, stage);
  PB_EACH_ROW {
    const double copies = at->facts[PB_FACT_COPIES][i];
    const double time = at->facts[PB_FACT_TIME][i];
    const double weight = weights[i] / (is_outcome && time > 0 ? time : 1);
    loss[i] *= weights[i];
    saturated[i] = weight > 0 && saturated[i] < PB_NEGLIGIBLE ? copies : 0;
    out[PB_FIT_WEIGHT * stride + i] = weight;
    out[PB_FIT_SQUARED_WEIGHT * stride + i] = weight * weight / copies;
  }
  pb_share_values(rows, stage, out + PB_FIT_SUMS * stride, stride);
  for (int pair = 0; pair < pb_pair_count(parts); pair++) {
    PB_EACH_ROW curvatures[pair * stride + i] *= weights[i];
  }
}

// Field k of element i's anchor goes to out[k * stride + i * step].
PB_INLINE void pb_anchor_values(const pb_rows_f64 *rows, const pb_evaluation *at,
                                const pb_units *units, float *out, int64_t stride, int64_t step) {
  const pb_recipe *recipe = rows->recipe;
  for (int fact = 0; fact < PB_FACTS; fact++) {
    const double centre = fact == PB_FACT_Y ? units->centre[rows->arm] : 0;
    const double scale = fact == PB_FACT_Y ? units->scale : 1;
    PB_EACH_ROW {
      // A missing outcome stays 0: far from the centre, it could overflow.
      const double kept = at->facts[PB_FACT_OBSERVED][i];
      out[fact * stride + i * step] = (float)((at->facts[fact][i] - kept * centre) * scale);
    }
  }
  for (int stage = 0; stage < PB_STAGES; stage++) {
    if (pb_first_slot(recipe, stage) >= pb_slot_count(recipe)) continue;
    const bool is_outcome = stage == PB_OUTCOME_STAGE;
    const double *weights = pb_fit_weights_f64(rows, stage);
    const double scale = is_outcome ? units->scale : 1;
    for (int k = 0; k < pb_stage_slots(recipe, stage); k++) {
      const int slot = pb_first_slot(recipe, stage) + k;
      const double centre = is_outcome ? units->centre[pb_shifted_arm(recipe, rows->arm, k)] : 0;
      PB_EACH_ROW {
        const double takes_part = at->facts[PB_FACT_WEIGHT][i] > 0;
        out[pb_anchor_predictor(slot) * stride + i * step] =
            (float)((at->predictors[slot][i] - centre) * scale * takes_part);
        out[pb_anchor_share(slot) * stride + i * step] =
            (float)(weights[i] * at->cells[slot][i] * scale);
      }
    }
  }
}

#endif
