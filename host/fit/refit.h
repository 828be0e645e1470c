// One model in one replicate, solved by quasi-Newton steps from the full-sample fit.
#ifndef PB_FIT_REFIT_H
#define PB_FIT_REFIT_H

#include "host/fit/rare_rows.h"

// A replicate that has not converged after this many batched passes is fitted exactly.
enum { PB_MOST_REFIT_PASSES = 24 };

typedef struct pb_refit {
  const pb_fit *fit;  // the full sample's
  const pb_rare_rows *rare;
  const float *rare_weights;  // [rare->count], PB_LANES apart

  double *offset;  // [columns]: from the fit's coefficients to those of the next pass
  double *step;    // [columns]: what was left to go after the last one
  // The error left in an estimate after adding its gradient times `step`, per unit of that
  // gradient's length under the inverse Hessian.
  double doubt;
  double negligible_doubt;  // no more steps are taken under this

  int passes;
  bool is_aliased;  // this replicate lacks a column that the full sample has
  double first_size, last_size;
  double misfit;  // how far this replicate's curvature is from the full sample's, from 0 to 1
  // Pair k is a move and the fall in the score of the rows that are not rare. The move to come
  // and the last score wait in the pair after the last.
  int pair_count;
  double *pairs;  // PB_MOST_REFIT_PASSES of [2][columns]
  int64_t pair_stride;
} pb_refit;

static inline double *pb_refit_move(const pb_refit *refit, int64_t pair) {
  return refit->pairs + pair * refit->pair_stride;
}

static inline double *pb_refit_fall(const pb_refit *refit, int64_t pair) {
  return pb_refit_move(refit, pair) + refit->fit->basis->columns;
}

// One thread's scratch space.
typedef struct pb_refit_scratch {
  pb_factor factor;
  double *curvature;   // [columns][columns]
  double *score;       // [columns]
  double *vectors[2];  // [columns]
  double *predictors;  // [rare rows]
  double *changes;     // [rare rows]
} pb_refit_scratch;

void pb_refit_scratch_allocate(pb_refit_scratch *scratch, int64_t columns, int64_t rare_rows,
                               pb_arena *arena);

// Takes the score at `offset` from `scratch`, and sets `step` and `doubt`. Then moves `offset` to a
// point that is exact in a float with `mantissa_bits`.
void pb_refit_step(pb_refit *refit, int mantissa_bits, pb_refit_scratch *scratch);

#endif
