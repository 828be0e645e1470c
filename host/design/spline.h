// Natural cubic splines, in the basis of R's splines::ns.
#ifndef PB_DESIGN_SPLINE_H
#define PB_DESIGN_SPLINE_H

#include <stdbool.h>
#include <stdint.h>

#include "host/design/bounds.h"

typedef struct pb_spline {
  int df;
  double knots[PB_MAX_SPLINE_DF + 7];  // each boundary four times, around df - 1 inner knots
  double weights[PB_MAX_SPLINE_DF + 3][PB_MAX_SPLINE_DF];  // [B-spline][column]
} pb_spline;

// `quantiles` is [df + 1], from the least value to the greatest.
// False if they are too tied to carry a spline.
bool pb_spline_make(pb_spline *spline, int df, const double *quantiles);

// `columns` is [df][stride]. A value outside the boundary knots gives a meaningless row.
void pb_spline_evaluate(const pb_spline *spline, const double *values, int64_t count,
                        double *columns, int64_t stride);

#endif
