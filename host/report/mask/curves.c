// A curve's rise between two times tells how many events lay between them, and the numbers at risk
// then tell how many rows left for other reasons. So points are left out until neither is small.
#include "host/report/mask/mask.h"

static int64_t other_exits(const pb_curve_point *point) {
  return point->exits[PB_COMPETING] + point->exits[PB_CENSORED];
}

// The landmarks come first, and then the points between them. Before them all is the start, with no
// event, and the horizon is an estimate of its own.
static void choose_points(const pb_mask *mask, const pb_curve_point *points, int64_t length,
                          bool *is_shown) {
  is_shown[length - 1] = true;
  for (int round = 0; round < 2; round++) {
    int64_t before = 0;
    for (int64_t k = 0, next = 0; k < length; k++) {
      while (next < k || !is_shown[next]) next++;
      const int64_t events = points[k].exits[PB_EVENT];
      is_shown[k] |= (round > 0 || pb_is_landmark(k, length)) &&
                     !pb_is_small(mask, events - before) &&
                     !pb_is_small(mask, points[next].exits[PB_EVENT] - events);
      if (is_shown[k]) before = events;
    }
  }
}

static void mask_counts(const pb_mask *mask, const bool *is_shown, bool hides_sizes,
                        pb_curve_point *points, int64_t length) {
  const int64_t spared = points[length - 1].at_risk + other_exits(&points[length - 1]);
  int64_t before = 0;
  for (int64_t k = 0; k < length; k++) {
    const int64_t others = other_exits(&points[k]);
    if (hides_sizes || !is_shown[k] || !pb_is_landmark(k, length) ||
        pb_is_small(mask, others - before) || pb_is_small(mask, spared - others) ||
        pb_is_small(mask, points[k].at_risk)) {
      points[k].at_risk = PB_HIDDEN;
    } else {
      before = others;
    }
    for (int cause = 0; cause < PB_CAUSES; cause++) points[k].exits[cause] = PB_HIDDEN;
  }
}

void pb_mask_curves(const pb_mask *mask, pb_outcome_report *report, const bool *withholds) {
  const int64_t length = mask->whole->curve_length;
  const bool withholds_all = withholds[PB_INVERSE_WEIGHTING];
  report->curves =
      PB_COPY(mask->arena, pb_curve_point, report->curves, length * mask->whole->arm_count);
  for (int arm = 0; report->curves && arm < mask->whole->arm_count; arm++) {
    pb_curve_point *points = report->curves + arm * length;
    bool *is_shown = PB_NEW(mask->arena, bool, length);
    if (!is_shown) return;
    if (!withholds_all) choose_points(mask, points, length, is_shown);
    mask_counts(mask, is_shown, pb_hides_sizes(report), points, length);
    for (int64_t i = 0; i < length * PB_EXIT_WEIGHTINGS; i++) {
      pb_curve_point *point = &points[i / PB_EXIT_WEIGHTINGS];
      const int64_t k = i % PB_EXIT_WEIGHTINGS;
      if (!is_shown[i / PB_EXIT_WEIGHTINGS] || withholds[k])
        point->risk[k] = point->lower[k] = point->upper[k] = NAN;
    }
  }
}
