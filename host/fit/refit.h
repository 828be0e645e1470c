// One model in one replicate, solved by quasi-Newton steps from the full-sample fit.
#ifndef PB_FIT_REFIT_H
#define PB_FIT_REFIT_H

#include "host/fit/lasso/lasso.h"
#include "host/fit/rare_rows.h"

enum { PB_TF32_BITS = 10, PB_FLOAT_BITS = 23 };  // of a mantissa

// A replicate that has not converged after this many batched passes is fitted exactly.
enum { PB_MOST_REFIT_PASSES = 24, PB_MOST_LASSO_PASSES = 400 };

// A penalised model is standardised under its rows' final weights, so it waits for those upstream.
typedef enum pb_lasso_phase { PB_WAITING, PB_STEPPING, PB_SETTLED } pb_lasso_phase;

typedef struct pb_refit {
  const pb_fit *fit;  // the full sample's
  const pb_rare_rows *rare;
  const float *rare_draws;  // [rare->count], for its units
  // The models that change its rows' weights, by stage. They step before it does.
  const struct pb_refit *upstream[PB_OUTCOME_STAGE];
  double least_misfit;  // what the numbers of columns and of independent units lead one to expect
  bool must_be_still;   // an estimate jumps with its predictors

  double *offset;  // [columns]: from the fit's coefficients to those of the next pass
  double *step;    // [columns]: what was left to go after the last one
  // The error left in an estimate after adding its gradient times `step`, per unit of that
  // gradient's length under the inverse Hessian.
  double doubt;
  double negligible_doubt;  // no more steps are taken under this

  int passes;
  bool is_aliased;  // this replicate lacks a column that the full sample has
  // Lengths under the Hessian: of the first step, of `step`, and of the last two moves.
  double first_size, size, last_move, earlier_move;
  double misfit;  // how far this replicate's curvature is from the full sample's, from 0 to 1
  // Pair k is a move and the fall in the score of the rows that are not rare. The move to come
  // and the last score wait in the pair after the last.
  int pair_count;
  double *pairs;  // PB_MOST_REFIT_PASSES of [2][columns]
  int64_t pair_stride;

  pb_lasso *lasso;  // of a penalised model, which has no `step` or pairs; else NULL
  pb_lasso_phase phase;
} pb_refit;

static inline double *pb_refit_move(const pb_refit *refit, int64_t pair) {
  return refit->pairs + pair * refit->pair_stride;
}

static inline double *pb_refit_fall(const pb_refit *refit, int64_t pair) {
  return pb_refit_move(refit, pair) + refit->fit->basis->columns;
}

// How far a move of that length changes a row's predictor, as a root mean square.
static inline double pb_refit_drift(const pb_refit *refit, double length) {
  return length > 0 ? length / sqrt(pb_fit_information(refit->fit)) : 0;
}

// Scales the limits for estimates that jump. In a small cohort a jump is rare but large, and passes
// are cheap.
static inline double pb_leniency(double rows) {
  return fmax(0.1, fmin(1, rows / 200000));
}

// Whether its step is too small to matter, even to an estimate that jumps with its predictors and
// gets no linear correction.
bool pb_refit_is_still(const pb_refit *refit);

// One thread's scratch space.
typedef struct pb_refit_scratch {
  pb_factor factor;
  double *curvature;   // [columns][columns]
  double *score;       // [columns]
  double *vectors[2];  // [columns]
  int64_t present_count;
  int32_t *present;    // the rare rows that have weight in the replicate
  double *weights;     // [present]
  double *predictors;  // [present][parts]
  double *changes;     // likewise
  pb_lasso_scratch lasso;
} pb_refit_scratch;

void pb_refit_scratch_allocate(pb_refit_scratch *scratch, int64_t columns, int64_t rare_predictors,
                               pb_arena *arena);

// Makes a refit that was saved between two passes fit to go on, on any device. It has lost its
// pairs and its step.
void pb_refit_resume(pb_refit *refit);

// Takes the score at `offset` from `scratch`, and sets `step` and `doubt`. Then moves `offset` to a
// point that is exact in a float with `mantissa_bits`.
void pb_refit_step(pb_refit *refit, int mantissa_bits, pb_refit_scratch *scratch);

// lasso/replicate.c. The first comes before a lasso's first pass, and the second after each.
void pb_lasso_refit_reset(pb_refit *refit);
void pb_lasso_refit_step(pb_refit *refit, const pb_case *owner, int model, const pb_pass *pass,
                         const pb_job *job, int64_t lane, pb_lasso_scratch *scratch);

#endif
