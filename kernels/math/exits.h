// Event times, as the blocks hold them and as a pass sums over them.
//
// An outcome has ascending knots, which include 0, the horizon and each time of an event up to it.
// A row's response is its exit: the last knot at which it is at risk, and why it leaves there.
#ifndef PB_MATH_EXITS_H
#define PB_MATH_EXITS_H

#include "kernels/math/portable.h"

typedef enum pb_cause { PB_EVENT, PB_COMPETING, PB_CENSORED, PB_CAUSES } pb_cause;

PB_INLINE int32_t pb_exit(int64_t knot, pb_cause cause) {
  return (int32_t)(knot * PB_CAUSES + cause);
}

PB_INLINE int32_t pb_exit_knot(int32_t exit) {
  return exit / PB_CAUSES;
}

PB_INLINE pb_cause pb_exit_cause(int32_t exit) {
  return (pb_cause)(exit % PB_CAUSES);
}

// A band is the weights of a few lanes, in one cache line: as drawn, and then times the inverse
// weights.
enum { PB_CRUDE_WEIGHTING, PB_INVERSE_WEIGHTING, PB_EXIT_WEIGHTINGS };
enum { PB_BAND_LANES = 8, PB_BAND = PB_EXIT_WEIGHTINGS * PB_BAND_LANES };

// `band` points to the lane's first place. A row that a replicate lacks may be so far from its fit
// that its inverse weight overflows.
PB_INLINE void pb_write_band(float weight, float inverse, float *band) {
  const float product = weight * inverse;
  band[0] = weight;
  band[PB_BAND_LANES] = weight > 0 ? product : 0;
}

enum { PB_MOST_BANDS = 16, PB_MOST_EXIT_JOBS = 4096 };  // in a pass
enum { PB_NO_BIN = -1 };

// One outcome's part in PB_PASS_EXITS. Each exit that some row of an arm has is a bin.
typedef struct pb_exit_job {
  int64_t job;  // that gives the rows and their weights
  int64_t response;
  int64_t exit_count;
  const int32_t *bin_of;  // [arm][exit_count]; ascending where it is not PB_NO_BIN
  int64_t bin_count;
  double *totals;  // [band][bin_count][PB_BAND]; the back end overwrites them
} pb_exit_job;

PB_INLINE int32_t pb_exit_bin(const pb_exit_job *job, int arm, double response) {
  return isnan(response) ? (int32_t)PB_NO_BIN
                         : job->bin_of[arm * job->exit_count + (int64_t)response];
}

#endif
