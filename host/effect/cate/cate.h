// Effects for individuals: what cate adds to a doubly robust analysis of one outcome.
#ifndef PB_EFFECT_CATE_CATE_H
#define PB_EFFECT_CATE_CATE_H

#include "host/design/newcomers.h"
#include "host/effect/learned/learned.h"
#include "host/effect/wave.h"

typedef struct pb_cate_run {
  pb_table *table;  // that of --predict, or NULL
  pb_newcomers *newcomers;

  pb_cross_fit fit;
  double *held_out_effects;  // [patients]

  // With regressions: each arm's coefficients in the design's own columns, in the full sample and
  // then in each replicate. [arm][1 + refits][columns]; NaN where a replicate failed.
  double *coefficients[2];
  pb_learned score_model, outcome_model, effect_model;  // with a flexible learner
} pb_cate_run;

// The replicates whose coefficients are kept. A penalty shrinks all of them alike, so their spread
// would give a row an interval that misses its effect.
static inline int64_t pb_cate_refits(const pb_options *options) {
  return pb_is_penalised(options) ? 0 : options->replicates;
}

// Once the design is open. It reads the rows to predict, so that a fault in them costs no fit.
pb_status pb_cate_open(pb_analysis *analysis, pb_table *table, pb_error *error);
void pb_cate_close(pb_cate_run *cate, const pb_options *options);

int64_t pb_cate_bytes(const pb_analysis *analysis);

// After the bootstrap: fills the result's individuals.
pb_status pb_cate_finish(pb_analysis *analysis, pb_error *error);

// ---- regression.c, regression_folds.c and flexible.c ----

// Some rows to predict, and where their predictions go.
typedef struct pb_cate_batch {
  int64_t count;
  // [count][the matrix's columns]: for the score, and for the outcome in each arm.
  const double *score_design;
  const double *outcome_designs[2];
  double *means[2];  // [count], like the rest
  double *scores;
  double *errors;  // of the effects; left as NaN if there are none
} pb_cate_batch;

// Each `fit` gives the patients their held-out means and effects, and readies `predict`.
pb_status pb_cate_fit_regressions(pb_analysis *analysis, pb_error *error);
pb_status pb_cate_predict_regressions(const pb_analysis *analysis, const pb_cate_batch *batch,
                                      pb_arena *scratch, pb_error *error);
pb_status pb_cate_fit_flexible(pb_analysis *analysis, pb_error *error);
pb_status pb_cate_predict_flexible(const pb_analysis *analysis, const pb_cate_batch *batch,
                                   pb_arena *scratch, pb_error *error);

// out[columns] += the design's own coefficients, given those of the fit's basis.
void pb_cate_add_coefficients(const pb_fit *fit, const double *coefficients, double *out);

// After pb_finish_trial: notes a replicate's outcome models, which are those of `exact` unless that
// is NULL. It does nothing for the other commands.
void pb_cate_note_refit(const pb_wave *wave, int64_t replicate, const pb_case *exact);

// ---- variation.c ----

pb_status pb_test_variation(pb_analysis *analysis, pb_variation *variation, pb_error *error);

#endif
