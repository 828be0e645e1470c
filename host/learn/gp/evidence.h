// The marginal likelihood of a block of rows: exact for a continuous outcome, and by Laplace's
// approximation for a binary one (Rasmussen and Williams 2006, chapters 3 and 5).
#ifndef PB_GP_EVIDENCE_H
#define PB_GP_EVIDENCE_H

#include "host/learn/gp/rows.h"

// One thread's room for a block.
typedef struct pb_gp_desk {
  pb_gp_points points;
  double *covariances, *factor, *nearness[PB_GP_PARTS];  // [rows][rows]
  double *room;                                          // [rows][features + 1]
  double *roots;                                         // [rows]: of the likelihood's curvatures
  double *coefficients;            // [rows]: the mode is the covariances times these
  double *steps, *skews, *echoes;  // [rows]
} pb_gp_desk;

pb_gp_desk pb_gp_desk_make(const pb_gp_kernel *kernel, int64_t rows, pb_arena *arena);

// Returns its logarithm, or NaN if the settings are too extreme, and adds the derivatives by the
// settings to `gradient`. mode[rows], less the prior mean, comes as a guess and leaves as found.
double pb_gp_evidence(const pb_gp_kernel *kernel, const pb_gp_rows *rows, pb_gp_desk *desk,
                      double *mode, double *gradient);

// Inverts a lower triangle that is stored by columns, in place.
void pb_gp_invert_triangle(double *lower, int size, int stride);

#endif
