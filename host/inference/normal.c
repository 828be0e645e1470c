#include "host/inference/normal.h"

#include <math.h>

double pb_normal_probability(double x) {
  return erfc(-x / M_SQRT2) / 2;
}

// Newton's method on log P(x). That is concave, so steps from the left never overshoot.
static double lower_quantile(double tail) {
  if (tail <= 0) return -INFINITY;
  double x = -sqrt(-2 * log(tail));
  for (int step = 0; step < 8; step++) {
    const double probability = pb_normal_probability(x);
    const double density = exp(-x * x / 2) / sqrt(2 * M_PI);
    x -= log(probability / tail) * probability / density;
  }
  return x;
}

double pb_normal_quantile(double probability) {
  return probability > 0.5 ? -lower_quantile(1 - probability) : lower_quantile(probability);
}
