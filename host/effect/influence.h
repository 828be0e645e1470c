// From influence values to a quantity's sandwich error.
#ifndef PB_EFFECT_INFLUENCE_H
#define PB_EFFECT_INFLUENCE_H

#include "host/effect/analysis.h"

typedef struct pb_influence_moments {
  double squares, cubes, fourths;
} pb_influence_moments;

enum { PB_INFLUENCE_MOMENTS = sizeof(pb_influence_moments) / sizeof(double) };

// Adds those of other rows, whose influence is multiplied by `sign`.
static inline void pb_merge_moments(pb_influence_moments *sums, pb_influence_moments other,
                                    double sign) {
  sums->squares += other.squares;
  sums->cubes += sign * other.cubes;
  sums->fourths += other.fourths;
}

// `vectors` are the form's terms, or NULL for those that these units have no part in. A unit is
// `copies` alike, which share its influence.
void pb_add_moments(const pb_form *form, const double *const *vectors, const double *copies,
                    int64_t first, int64_t end, pb_influence_moments *sums);

// G / (G - 1) for the clusters that hold a row of either study, or 1 without clusters.
double pb_cluster_factor(const pb_design *design, const pb_study *first, const pb_study *last);

void pb_set_error(pb_quantity *quantity, pb_influence_moments sums, double cluster_factor);

#endif
