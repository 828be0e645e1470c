// One L1-penalised model under one weighting, solved by proximal quasi-Newton steps between passes.
//
// It minimises loss + lambda * weight * sum of deviation_j |b_j|, where the rows' total weight and
// the columns' standard deviations are this weighting's own.
#ifndef PB_FIT_LASSO_LASSO_H
#define PB_FIT_LASSO_LASSO_H

#include "host/fit/lasso/core.h"

// A lambda that leaves only the spared columns.
#define PB_NULL_LAMBDA 1e150

// A model's lambda, and what was found on the way to it. A checkpoint keeps it after the
// coefficients.
typedef struct pb_lambda_choice {
  double lambda;
  double largest;        // the least lambda that zeroes every column
  double held_out_loss;  // per unit of weight; 0 for a lambda that was given
  double null_loss;      // the same at `largest`
  double strongest;      // the column that leaves zero first
  double correlation;    // of that with the response, given the spared ones
} pb_lambda_choice;

enum { PB_CHOICE_SIZE = sizeof(pb_lambda_choice) / sizeof(double) };

// What all the weightings of one model share.
typedef struct pb_penalty {
  const pb_wide_columns *columns;
  pb_core core;
  pb_lambda_choice choice;
  // Of the full sample's fit.
  float *deviations;  // [columns]
  int64_t rank;       // its coefficients that are not zero
  double information;
} pb_penalty;

// The intercept's curvature, and the number of directions in which a fit is free to move.
static inline double pb_fit_information(const pb_fit *fit) {
  if (fit->penalty) return fit->penalty->information;
  return fit->hessian.skipped[0] ? 0 : fit->hessian.pivots[0];
}

static inline double pb_fit_rank(const pb_fit *fit) {
  return (double)(fit->penalty ? fit->penalty->rank : fit->hessian.rank);
}

enum { PB_LASSO_PAIRS = 8 };

// A column in the working set: the core, those that are spared, and any that has been near leaving
// zero.
typedef struct pb_listed {
  int64_t column;
  double value, score;  // at the last good point
  double move;          // from there to the point of the next pass
  // Past moves and the falls in the score that they brought, scaled to a product of 1.
  float moves[PB_LASSO_PAIRS], falls[PB_LASSO_PAIRS];
} pb_listed;

// A column under this weighting. The last is its curvature over its mean square.
typedef struct pb_column_state {
  float mean, deviation, curvature;
  bool is_listed;
} pb_column_state;

typedef struct pb_lasso {
  const pb_fit *fit;
  double lambda, last_lambda;  // the first comes down to the second in steps
  // What the next pass should sum. A pass may bring more than was asked.
  bool wants_moments, wants_curvatures;

  double weight;
  pb_column_state *states;  // [columns]
  int64_t count;
  pb_listed *list;  // the core comes first

  bool has_point;  // a good one, with its loss
  double loss;
  int steps, pair_count;  // since its start
  int setbacks;           // moves in a row that made things worse
  double drift;           // of the predictors, since the curvatures were summed

  // The step that is left, under the Hessian; and how far that could move an estimate with a
  // gradient of unit length. Both are PB_FAR unless the last pass was at a good point.
  double size, doubt;
  double step_size;  // as `size`, but from the last good point
} pb_lasso;

#define PB_FAR 1e30

// What one pass found for one lasso. Arrays are [columns].
typedef struct pb_lasso_sums {
  double loss;
  double precision;      // of the loss
  bool has_all_columns;  // else only the listed ones' scores hold
  double *score;
  double *curvatures;  // if it wanted them
  double *moments;     // likewise: the sums of w z, and then those of w z^2
} pb_lasso_sums;

// One thread's.
typedef struct pb_lasso_scratch {
  pb_lasso_sums sums;
  double *vectors;
} pb_lasso_scratch;

// Check the arena after either.
pb_lasso *pb_lassos_new(const pb_fit *fit, int64_t count, pb_arena *arena);
void pb_lasso_scratch_allocate(pb_lasso_scratch *scratch, int64_t columns, pb_arena *arena);

// From `coefficients` [columns], which suit the lambda `from`. It keeps the moments that it has.
void pb_lasso_start(pb_lasso *self, const double *coefficients, double from, double lambda);

// Takes in a pass, and finds the next step. Until pb_lasso_advance, it stays where it is.
void pb_lasso_take(pb_lasso *self, pb_lasso_scratch *scratch);
// Returns the length of its move.
double pb_lasso_advance(pb_lasso *self, const pb_lasso_scratch *scratch);

// Writes the point of the next pass, less `anchor` unless that is NULL, where it may not be zero.
void pb_lasso_point(const pb_lasso *self, const double *anchor, double *out);

// From the score of a fit with PB_NULL_LAMBDA: all of a choice that needs no cross-validation.
pb_lambda_choice pb_first_choice(const pb_lasso *self, const double *score, double lambda);

static inline double pb_lasso_bound(const pb_lasso *self, int64_t column) {
  if (self->fit->penalty->columns->is_spared[column]) return 0;
  return self->lambda * self->weight * self->states[column].deviation;
}

// step.c. Writes the moves that minimise the quadratic model into the first of the scratch's
// vectors, and returns their length under it. It works in PB_STEP_VECTORS of them.
enum { PB_STEP_VECTORS = 12 + 5 * PB_LASSO_PAIRS };
double pb_lasso_step(const pb_lasso *self, double *vectors);

// sums.c. Reads a model's sums from a pass: a float pass's `lane`, or any of a pass in double.
void pb_read_lasso_sums(const pb_lasso *self, const pb_case *owner, int model, const pb_pass *pass,
                        const pb_job *job, int64_t lane, pb_lasso_sums *sums);

// The loss alone, without the fit's scale.
double pb_read_loss(const pb_case *owner, int model, const pb_pass *pass, const pb_job *job,
                    int64_t lane);

// Makes the job fit the stage, and sum what this lasso wants.
void pb_ask_for_lasso(const pb_lasso *self, int stage, pb_job *job);

#endif
