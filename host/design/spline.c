// B-splines see only differences from nearby knots, so a calendar year loses no digits.
#include "host/design/spline.h"

#include <math.h>

enum { ORDER = 4, MAX_BASIS = PB_MAX_SPLINE_DF + 3 };

// Inner knots on the boundary `end` move an eighth of the way to the next inner knot.
static bool move_inside(double *end, int direction, int inner_count) {
  int tied = 0;
  double *next = end + direction;
  for (; tied < inner_count && *next == *end; tied++) next += direction;
  for (double *knot = end + direction; knot != next; knot += direction) *knot += (*next - *end) / 8;
  return tied == 0 || tied < inner_count;
}

// Applies the Householder reflection `h`, which starts at `first`, to `x`.
static void reflect(const double *h, int first, int end, double *x) {
  double product = 0;
  for (int i = first; i < end; i++) product += h[i] * x[i];
  for (int i = first; i < end; i++) x[i] -= product / h[first] * h[i];
}

// Turns `h` into the reflection that zeroes it after `first`, with LINPACK's sign.
static void make_reflection(double *h, int first, int end) {
  double norm = 0;
  for (int i = first; i < end; i++) norm = hypot(norm, h[i]);
  if (h[first] < 0) norm = -norm;
  for (int i = first; i < end; i++) h[i] /= norm;
  h[first] += 1;
}

// The intercept stands in for B-spline 0. The columns are an orthonormal basis of those
// combinations of the rest that have no curvature at either boundary.
static void find_weights(pb_spline *spline) {
  const int end = spline->df + 3;
  const double *t = spline->knots;
  // The outermost three B-splines' second derivatives at a boundary are as 1 : -1 - r : r.
  const double r_left = (t[4] - t[3]) / (t[5] - t[3]);
  const double r_right = (t[end] - t[end - 1]) / (t[end] - t[end - 2]);
  double left[MAX_BASIS] = {1, -1 - r_left, r_left};
  double right[MAX_BASIS] = {0};
  right[end - 1] = 1;
  right[end - 2] = -1 - r_right;
  right[end - 3] = r_right;
  make_reflection(left, 1, end);
  reflect(left, 1, end, right);
  make_reflection(right, 2, end);
  for (int b = 1; b < end; b++) {
    double unit[MAX_BASIS] = {0};
    unit[b] = 1;
    reflect(left, 1, end, unit);
    reflect(right, 2, end, unit);
    for (int j = 0; j < spline->df; j++) spline->weights[b][j] = unit[j + 3];
  }
}

bool pb_spline_make(pb_spline *spline, int df, const double *quantiles) {
  *spline = (pb_spline){.df = df};
  double *lower = &spline->knots[ORDER - 1];
  double *upper = lower + df;
  for (int i = 0; i <= df; i++) lower[i] = quantiles[i];
  for (int i = 1; i < ORDER; i++) {
    lower[-i] = *lower;
    upper[i] = *upper;
  }
  if (!move_inside(lower, 1, df - 1) || !move_inside(upper, -1, df - 1)) return false;
  if (!(lower[1] > *lower && upper[-1] < *upper)) return false;
  find_weights(spline);
  return true;
}

// De Boor's recurrence for the four B-splines that are not zero between t[0] and t[1].
static void find_basis(const double *t, double x, double basis[ORDER]) {
  basis[0] = 1;
  for (int degree = 1; degree < ORDER; degree++) {
    double carried = 0;
    for (int i = 0; i < degree; i++) {
      const double from = t[i + 1 - degree];
      const double share = basis[i] / (t[i + 1] - from);
      basis[i] = carried + (t[i + 1] - x) * share;
      carried = (x - from) * share;
    }
    basis[degree] = carried;
  }
}

void pb_spline_evaluate(const pb_spline *spline, const double *values, int64_t count,
                        double *columns, int64_t stride) {
  const double *lower = &spline->knots[ORDER - 1];
  for (int64_t i = 0; i < count; i++) {
    int span = 0;
    for (int k = 1; k < spline->df; k++) span += lower[k] <= values[i];
    double basis[ORDER];
    find_basis(lower + span, values[i], basis);
    for (int j = 0; j < spline->df; j++) {
      double sum = 0;
      for (int b = 0; b < ORDER; b++) sum += basis[b] * spline->weights[span + b][j];
      columns[j * stride + i] = sum;
    }
  }
}
