// How the sums of terms move with the models' coefficients, from a case's last pass.
#ifndef PB_EFFECT_SLOPES_H
#define PB_EFFECT_SLOPES_H

#include "host/effect/estimators.h"
#include "host/fit/cases.h"

// Adds the linear effect of each model's step, where that is not NULL.
void pb_correct_sums(const pb_case *at, const double *const steps[PB_JOB_MODELS], pb_sums *sums);

// The sums at a finished case's coefficients.
pb_sums pb_case_sums(const pb_case *self);

// gradient[columns] = d effect / d `fit`'s coefficients, given the effect's slopes in the sums.
void pb_effect_gradient(const pb_case *at, const pb_fit *fit, const pb_sums *slopes,
                        double *gradient);

#endif
