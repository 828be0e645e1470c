#include "host/effect/slopes.h"

// Each of a fit pass's slope values is the derivative of one term by one predictor.
static const struct {
  int value;
  pb_term term;
  int use;
} derivatives[] = {
    {PB_SLOPE_INVERSE, PB_TERM_INVERSE, PB_SCORE},
    {PB_SLOPE_INVERSE_Y, PB_TERM_INVERSE_Y, PB_SCORE},
    {PB_SLOPE_INVERSE_RESIDUAL, PB_TERM_INVERSE_RESIDUAL, PB_SCORE},
    {PB_SLOPE_OWN, PB_TERM_OWN, PB_OWN},
    {PB_SLOPE_OWN_INVERSE_RESIDUAL, PB_TERM_INVERSE_RESIDUAL, PB_OWN},
    {PB_SLOPE_OTHER, PB_TERM_OTHER, PB_OTHER},
};
enum { DERIVATIVES = sizeof derivatives / sizeof *derivatives };

void pb_correct_sums(const pb_case *at, const double *const steps[PB_JOB_MODELS], pb_sums *sums) {
  for (int arm = 0; arm < PB_ARMS; arm++) {
    for (int k = 0; k < DERIVATIVES; k++) {
      const int model = pb_model_of(derivatives[k].use, arm);
      if (!steps[model]) continue;
      sums->of[arm][derivatives[k].term] +=
          pb_dot(at->fits[model]->basis->columns, pb_case_product(at, arm, derivatives[k].value),
                 steps[model]);
    }
  }
}

pb_sums pb_case_sums(const pb_case *self) {
  pb_sums sums;
  for (int arm = 0; arm < PB_ARMS; arm++) {
    memcpy(sums.of[arm], self->totals[arm] + PB_FIT_TERMS, sizeof sums.of[arm]);
  }
  const double *steps[PB_JOB_MODELS];
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    steps[model] = self->stepped[model] ? self->fits[model]->step : NULL;
  }
  pb_correct_sums(self, steps, &sums);
  pb_settle_unanimous_arms(self->family, &sums);
  return sums;
}

void pb_effect_gradient(const pb_case *at, const pb_fit *fit, const pb_sums *slopes,
                        double *gradient) {
  memset(gradient, 0, fit->basis->columns * sizeof *gradient);
  for (int arm = 0; arm < PB_ARMS; arm++) {
    for (int k = 0; k < DERIVATIVES; k++) {
      if (at->fits[pb_model_of(derivatives[k].use, arm)] != fit) continue;
      pb_add_scaled(fit->basis->columns, slopes->of[arm][derivatives[k].term],
                    pb_case_product(at, arm, derivatives[k].value), gradient);
    }
  }
  pb_set_aside_transposed(fit->basis, &fit->gram, gradient, fit->scratch);
}
