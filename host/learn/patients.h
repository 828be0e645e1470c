// One job's rows in memory, as learners take them: in the file's order, with a row of frequency f
// as f patients. Held out whole, such a row would take its arm or its outcome out of the model.
#ifndef PB_LEARN_PATIENTS_H
#define PB_LEARN_PATIENTS_H

#include "host/cohort/cohort.h"
#include "host/learn/learner.h"
#include "host/learn/scales.h"

typedef struct pb_inputs {
  int matrix;
  int64_t columns;          // without the intercept
  pb_column_scale *scales;  // [columns]
  float *x;                 // [patients][columns]; NULL for regressions, which read the blocks
} pb_inputs;

enum { PB_SCORE_INPUTS, PB_OUTCOME_INPUTS, PB_INPUT_SETS };

// Each array is [count].
typedef struct pb_patients {
  int64_t count;
  int64_t *rows;   // in the table
  int64_t *units;  // as in pb_lesson
  uint8_t *arms;
  uint8_t *folds;
  double *y;
  double *weights;                  // with a mean of 1
  pb_inputs inputs[PB_INPUT_SETS];  // the same, if the models share a matrix
} pb_patients;

// What `count` of them take, with the learner's fits and their predictions.
int64_t pb_patients_bytes(const pb_design *design, const pb_options *options, int64_t count);

// Refuses patients that need over `most_bytes`, and folds that leave an arm too few to learn from.
pb_status pb_gather_patients(pb_cohort *cohort, const pb_job *job, int64_t most_bytes,
                             pb_arena *arena, pb_patients *patients, pb_error *error);

// A lesson of the arms alone, or of the outcome.
pb_lesson pb_patients_lesson(const pb_cohort *cohort, const pb_patients *patients, int set,
                             pb_family family);

#endif
