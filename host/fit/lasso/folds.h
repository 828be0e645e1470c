// Chooses lambda by cross-validation. Folds are row weights, so a tile of lanes holds every fold at
// several lambdas.
#ifndef PB_FIT_LASSO_FOLDS_H
#define PB_FIT_LASSO_FOLDS_H

#include "host/fit/lasso/descent.h"

// `null` is a finished descent in double, whose models have their largest lambdas and no other
// column than the spared ones. Each gets its choice, and coefficients that are near those for it.
pb_status pb_cross_validate(const pb_descent *null, pb_error *error);

#endif
