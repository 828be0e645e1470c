// The distance between the arms' representations in a small group of rows, and its derivatives.
//
// Lengths are in units of the root mean squared length between two of the group's points, so
// shrinking the representation gains nothing.
#ifndef PB_NETWORK_DISTANCE_H
#define PB_NETWORK_DISTANCE_H

#include "host/options/options.h"

// Groups have up to PB_GROUP_ROWS on average, and rounding adds one in each arm.
enum { PB_GROUP_ROWS = 64, PB_MOST_POINTS = PB_GROUP_ROWS + 2, PB_MOST_WIDTH = 64 };

typedef struct pb_point_group {
  int64_t count, controls;  // controls first; neither arm is empty
  int64_t width;
  float points[PB_MOST_POINTS * PB_MOST_WIDTH];  // [count][width]; overwritten
  double masses[PB_MOST_POINTS];                 // which add to 1 in each arm

  float point_slopes[PB_MOST_POINTS * PB_MOST_WIDTH];
  double mass_slopes[PB_MOST_POINTS];  // up to a constant in each arm
} pb_point_group;

double pb_measure_distance(pb_arm_distance kind, pb_point_group *group);

#endif
