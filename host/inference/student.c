#include "host/inference/student.h"

#include <float.h>
#include <math.h>

#include "host/inference/normal.h"

enum { DEGREES_FOR_SERIES = 2000, MOST_FRACTION_TERMS = 1000 };

// Unlike lgamma, this sets no global sign.
static double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

// The regularised I_x(a, b), with y = 1 - x: the continued fraction of Abramowitz and Stegun
// 26.5.8, by Lentz's method, on the side of the mean where it converges fast.
static double incomplete_beta(double a, double b, double x, double y) {
  if (x * (b + 1) > y * (a + 1)) return 1 - incomplete_beta(b, a, y, x);
  double fraction = 1;
  double numerators = 1;
  double denominators = 0;
  for (int term = 1; term <= MOST_FRACTION_TERMS; term++) {
    const int m = term / 2;
    const double top = term % 2 ? -(a + m) * (a + b + m) : m * (b - m);
    const double coefficient = top * x / ((a + term - 1) * (a + term));
    denominators = 1 / (1 + coefficient * denominators);
    numerators = 1 + coefficient / numerators;
    fraction *= numerators * denominators;
    if (fabs(numerators * denominators - 1) <= DBL_EPSILON) break;
  }
  const double log_beta = log_gamma(a) + log_gamma(b) - log_gamma(a + b);
  return exp(a * log(x) + b * log(y) - log_beta) / (a * fraction);
}

double pb_student_upper_tail(double t, double degrees) {
  const double total = degrees + t * t;
  const double beyond = incomplete_beta(degrees / 2, 0.5, degrees / total, t * t / total) / 2;
  return t < 0 ? 1 - beyond : beyond;
}

// Abramowitz and Stegun 26.7.5, whose error falls as degrees^-5.
static double series(double z, double degrees) {
  const double s = z * z;
  const double first = (s + 1) / 4;
  const double second = ((5 * s + 16) * s + 3) / 96;
  const double third = (((3 * s + 19) * s + 17) * s - 15) / 384;
  const double fourth = ((((79 * s + 776) * s + 1482) * s - 1920) * s - 945) / 92160;
  return z * (1 + (first + (second + (third + fourth / degrees) / degrees) / degrees) / degrees);
}

double pb_student_upper_quantile(double tail, double degrees) {
  // The quantile lies between the normal's and a bound on Cauchy's.
  double low = -pb_normal_quantile(tail);
  double high = 1 / (M_PI * tail);
  if (degrees >= DEGREES_FOR_SERIES) return series(low, degrees);
  for (int step = 0; step < 60; step++) {
    const double middle = sqrt(low * high);
    if (pb_student_upper_tail(middle, degrees) > tail) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return high;
}
