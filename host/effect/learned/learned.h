// Studies whose models are a flexible learner's. Their cross-fitted predictors are given to the
// same passes that serve the regressions.
#ifndef PB_EFFECT_LEARNED_LEARNED_H
#define PB_EFFECT_LEARNED_LEARNED_H

#include "host/effect/analysis.h"
#include "host/learn/lesson.h"
#include "host/learn/patients.h"
#include "host/result/learning.h"

// One study's patients, with what models that never saw them predict.
typedef struct pb_cross_fit {
  pb_patients patients;
  pb_predictions held_out;  // [patients]
} pb_cross_fit;

// Refuses what cannot be held out or learned, and takes the memory for that from `*cap`. It does
// nothing for a plain estimate by regressions.
pb_status pb_plan_learning(const pb_analysis *analysis, int64_t *cap, pb_error *error);

// The most that one study's patients may take.
int64_t pb_learning_bytes(const pb_analysis *analysis);

// Gives each study's job its predictors.
pb_status pb_learn_studies(pb_analysis *analysis, pb_error *error);

// Refuses held-out scores under which rows lack a counterpart, or one row would be the estimate.
pb_status pb_check_learned_scores(const pb_analysis *analysis, const pb_cross_fit *fit,
                                  pb_error *error);

// Whether the outcome's model also gives the scores.
bool pb_learns_together(const pb_options *options);

// After pb_infer: withdraws the error and the interval that would need the learners refitted.
void pb_qualify_learned_effect(const pb_options *options, pb_effect *effect);

#endif
