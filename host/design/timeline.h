// The knots of an outcome with event times; see kernels/math/exits.h.
#ifndef PB_DESIGN_TIMELINE_H
#define PB_DESIGN_TIMELINE_H

#include <stdint.h>

enum { PB_MOST_CURVE_TIMES = 51 };

// The times at which curves are reported: 0, round steps, and the horizon.
typedef struct pb_curve_times {
  int count;
  double of[PB_MOST_CURVE_TIMES];
} pb_curve_times;

pb_curve_times pb_choose_curve_times(double horizon);

typedef struct pb_timeline {
  const char *time;       // the column's name
  const char *competing;  // a column's name or the outcome's level, in words; or NULL
  int64_t knot_count;
  double *knots;  // they include the curve's times
} pb_timeline;

// The last of `count` ascending knots that is at most `time`, else 0. It has no branch on the data.
static inline int64_t pb_knot_at(const double *knots, int64_t count, double time) {
  int64_t knot = 0;
  for (; count > 1; count -= count / 2) knot += (knots[knot + count / 2] <= time) * (count / 2);
  return knot;
}

#endif
