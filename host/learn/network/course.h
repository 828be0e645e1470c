// What a lesson's size and levels decide before any training: the network, the pace, and the rows
// that each member of the ensemble holds out.
#ifndef PB_NETWORK_COURSE_H
#define PB_NETWORK_COURSE_H

#include "host/learn/deal.h"
#include "host/learn/network/trainee.h"

typedef struct pb_course_size {
  int members;
  int64_t width;
  pb_pace pace;  // on the CPU
  int patience;  // rounds without a gain
} pb_course_size;

pb_course_size pb_size_course(int64_t rows);

typedef struct pb_course {
  pb_course_size size;
  pb_network_site site;
  pb_objective objective;  // with no weights yet
  double levels[PB_HEADS];
  double outcome_spread, arm_spread;  // standard deviations, the first in the heads' units
  pb_deal deal;                       // each member holds out a part
} pb_course;

// `kept` gets the inputs, and `scratch` the deal.
pb_status pb_plan_course(const pb_lesson *lesson, bool balances, pb_course *course, pb_arena *kept,
                         pb_arena *scratch, pb_error *error);

#endif
