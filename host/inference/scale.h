// The scales on which two arms are compared. Shards store their numbers.
#ifndef PB_INFERENCE_SCALE_H
#define PB_INFERENCE_SCALE_H

#include <stdbool.h>
#include <string.h>

typedef enum pb_scale {
  PB_DIFFERENCE,
  PB_RATIO,
  PB_ODDS_RATIO,
  PB_RMST_DIFFERENCE,  // of the restricted mean event-free times
  PB_HAZARD_RATIO,
  PB_SCALES,
} pb_scale;

static inline const char *pb_scale_name(pb_scale scale) {
  static const char *const names[PB_SCALES] = {"difference", "ratio", "odds-ratio",
                                               "rmst-difference", "hazard-ratio"};
  return names[scale];
}

static inline pb_scale pb_scale_named(const char *name) {
  int scale = PB_SCALES - 1;
  while (scale > 0 && strcmp(pb_scale_name((pb_scale)scale), name) != 0) scale--;
  return (pb_scale)scale;
}

static inline bool pb_is_ratio(pb_scale scale) {
  return scale != PB_DIFFERENCE && scale != PB_RMST_DIFFERENCE;
}

// Whether it looks at when the events came, and not only at the risks.
static inline bool pb_uses_times(pb_scale scale) {
  return scale == PB_RMST_DIFFERENCE || scale == PB_HAZARD_RATIO;
}

#endif
