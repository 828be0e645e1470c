// Small-cell masking. Every format is rendered from a copy of the result that lacks the counts
// under "min-cell", and whatever would give one away, so a renderer cannot leak them.
#ifndef PB_REPORT_MASK_MASK_H
#define PB_REPORT_MASK_MASK_H

#include "host/result/result.h"

// Such a copy if `always_masks` or the user set the option, and else `result`. NULL when out of
// memory.
const pb_result *pb_shown_result(const pb_result *result, bool always_masks, pb_arena *arena);

// [effects]: those that such a copy withholds. NULL when out of memory.
const bool *pb_find_withheld(const pb_result *result, pb_arena *arena);

// ---- For the parts of the masking ----

typedef struct pb_mask {
  const pb_result *whole;
  pb_result *shown;
  int64_t subgroups;
  pb_arena *arena;
} pb_mask;

// Of a count, or of the difference between two.
static inline bool pb_is_small(const pb_mask *mask, int64_t count) {
  const int64_t least = mask->shown->hidden_under;
  return count != 0 && count < least && count > -least;
}

// A zero is no secret.
static inline void pb_hide_count(int64_t *count) {
  if (*count != 0) *count = PB_HIDDEN;
}

static inline bool pb_hides_sizes(const pb_outcome_report *report) {
  return report->arms[PB_CONTROL].rows == PB_HIDDEN;
}

// `withholds` is by weighting. Check the arena afterwards.
void pb_mask_curves(const pb_mask *mask, pb_outcome_report *report, const bool *withholds);

// In this order, once the arms' sizes are masked. Check the arena after each.
void pb_mask_flow(const pb_mask *mask);
void pb_mask_diagnosis(const pb_mask *mask, int64_t index);
void pb_mask_missing(const pb_mask *mask);
void pb_mask_learning(const pb_mask *mask);

#endif
