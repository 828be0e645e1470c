// The scale on which every learner sees a column. One miscoded value would leave a standardised
// column all but constant, so values beyond a fence count as the fence, and are drawn in.
#ifndef PB_LEARN_SCALES_H
#define PB_LEARN_SCALES_H

#include "kernels/base/arena.h"

typedef struct pb_column_scale {
  double low, high;      // among the patients
  double span;           // of their middle 90%; 0 for no fences
  double fences[2];      // three spans beyond that
  double centre, scale;  // learners see (value - centre) * scale
} pb_column_scale;

// out[columns], from values[columns].
void pb_standardise_row(const pb_column_scale *scales, int64_t columns, const double *values,
                        float *out);

enum { PB_GAUGE_ROWS = 512 };

// Finds the scales in two sweeps of the rows: an optional one for the fences, and one for the rest.
typedef struct pb_gauge {
  int64_t columns;
  pb_column_scale *scales;  // [columns]
  double *sample;           // [PB_GAUGE_ROWS][columns]: one row in `stride`
  int64_t offered, stride;
  struct pb_column_sums *sums;  // [columns]
  int64_t count;
} pb_gauge;

// Check the arena afterwards.
pb_gauge pb_gauge_make(int64_t columns, pb_arena *arena);

// Each takes a row's values[columns].
void pb_gauge_sample(pb_gauge *self, const double *values);
void pb_gauge_set_fences(pb_gauge *self);

void pb_gauge_add(pb_gauge *self, const double *values, int64_t copies);
void pb_gauge_set_scales(pb_gauge *self);

#endif
