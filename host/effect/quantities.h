// Effects, and the steps towards them, as functions of the arms' means.
#ifndef PB_EFFECT_QUANTITIES_H
#define PB_EFFECT_QUANTITIES_H

#include <math.h>

#include "host/inference/scale.h"
#include "host/options/options.h"

typedef enum pb_quantity_kind {
  PB_CONTRAST,  // of the means `left` and `right`; or just `left`, if `right` is PB_NO_MEAN
  PB_QUOTIENT,  // of two earlier quantities: an instrument's effects on outcome and treatment
  PB_GAP,       // between two earlier quantities
} pb_quantity_kind;

enum { PB_NO_MEAN = -1 };

typedef struct pb_quantity {
  pb_quantity_kind kind;
  int64_t left, right;
  pb_scale scale;  // a ratio's value is its logarithm
  pb_estimator estimator;
  int arm;        // that is compared with the control
  int64_t study;  // of its first mean

  double error;         // the sandwich's; NaN where it is undefined
  double acceleration;  // BCa's
  double influential;   // the effective number of rows or clusters behind the error, or 0
  double bias;          // that a penalty may cause
  double tolerance;     // the error that its replicates' accuracy is measured in
} pb_quantity;

// The value may be infinite.
double pb_quantity_value(const pb_quantity *quantities, int64_t index, const double *means);

static inline double pb_on_own_scale(pb_scale scale, double value) {
  return pb_is_ratio(scale) ? exp(value) : value;
}

// A quantity to first order: the sum of `slope` times a mean.
typedef struct pb_form {
  int count;
  struct pb_form_term {
    int64_t study;
    int64_t mean;
    double slope;
  } terms[8];
} pb_form;

pb_form pb_linearise(const pb_quantity *quantities, int64_t index, const double *means);

#endif
