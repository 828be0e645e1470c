#include "host/inference/tails.h"

#include "host/inference/critical.h"
#include "host/inference/student.h"

static const double least_gain = 0.05;

// Chosen by simulation, on other cohorts than those that bench/coverage.py reports.
static const double unseen_factor = 5;

// A variance from m influential rows has about 2m degrees of freedom, by Satterthwaite's method.
// Clusters have brought it down to G - 1 already.
static double stretch_of(const pb_evidence *evidence, double tail) {
  const double critical = pb_student_upper_quantile(tail, 2 * evidence->influential);
  return fmax(1, critical / pb_critical_value(evidence->clusters, tail));
}

// Most cohorts lack the rare rows with the largest weights, so weighting stops short: it stays near
// the crude contrast, and has a small error too. This is the share of its adjustment that may be
// still to come. It vanishes with even weights, and faster than the error as a cohort grows.
static double unseen_share(const pb_evidence *evidence) {
  double unevenness = 0;
  for (int s = 0; s < evidence->side_count; s++)
    unevenness += 1 / evidence->sides[s].effective_rows - 1 / evidence->sides[s].rows;
  return fmin(1, unseen_factor * sqrt(fmax(0, unevenness) / evidence->influential));
}

bool pb_allow_for_tails(const pb_evidence *evidence, double tail, pb_limits *offsets) {
  if (!(evidence->influential > 0)) return false;
  const double stretch = stretch_of(evidence, tail);
  const double unseen = evidence->adjustment * unseen_share(evidence);
  if (!(stretch - 1 + fabs(unseen) / (offsets->upper - offsets->lower) > least_gain)) return false;
  *offsets = (pb_limits){stretch * offsets->lower + fmin(0, unseen),
                         stretch * offsets->upper + fmax(0, unseen)};
  return true;
}
