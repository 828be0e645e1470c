#include "host/effect/quantities.h"

// Two arms are compared by the difference of this. An augmented risk can stray outside [0, 1],
// and then ranks with the bound that it passed. A hazard ratio's means are logarithms already.
static double link(pb_scale scale, double mean, double *slope) {
  *slope = 1;
  if (scale == PB_DIFFERENCE || pb_uses_times(scale)) return mean;
  const double risk = mean < 0 ? 0 : mean;
  *slope = 1 / risk;
  if (scale == PB_RATIO) return log(risk);
  const double rest = risk > 1 ? 0 : 1 - risk;
  *slope /= rest;
  return log(risk) - log(rest);
}

// Adds `slope` times its derivatives to `form`, unless that is NULL.
static double evaluate(const pb_quantity *all, int64_t index, const double *means, double slope,
                       pb_form *form) {
  const pb_quantity *self = &all[index];
  if (self->kind == PB_GAP) {
    const double left = evaluate(all, self->left, means, slope, form);
    return left - evaluate(all, self->right, means, -slope, form);
  }
  if (self->kind == PB_QUOTIENT) {
    const double divisor = evaluate(all, self->right, means, 0, NULL);
    const double value = evaluate(all, self->left, means, slope / divisor, form) / divisor;
    if (form) evaluate(all, self->right, means, -slope * value / divisor, form);
    return value;
  }
  double value = 0;
  for (int sign = 1; sign >= (self->right == PB_NO_MEAN ? 1 : -1); sign -= 2) {
    const int64_t mean = sign > 0 ? self->left : self->right;
    double own = 0;
    value += sign * link(self->scale, means[mean], &own);
    if (form)
      form->terms[form->count++] = (struct pb_form_term){self->study, mean, sign * slope * own};
  }
  return value;
}

double pb_quantity_value(const pb_quantity *quantities, int64_t index, const double *means) {
  return evaluate(quantities, index, means, 0, NULL);
}

pb_form pb_linearise(const pb_quantity *quantities, int64_t index, const double *means) {
  pb_form form = {0};
  evaluate(quantities, index, means, 1, &form);
  return form;
}
