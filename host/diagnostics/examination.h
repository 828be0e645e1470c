// All the diagnostics that need the rows, gathered in two sweeps that other work also makes: any
// sweep for the profile, and then a row pass.
#ifndef PB_DIAGNOSTICS_EXAMINATION_H
#define PB_DIAGNOSTICS_EXAMINATION_H

#include "host/diagnostics/distance.h"
#include "host/diagnostics/overlap.h"
#include "host/diagnostics/sensitivity.h"
#include "host/result/result.h"

// One outcome in one subgroup.
typedef struct pb_subject {
  int64_t job;  // in the row pass
  int64_t outcome;
  int64_t diagnosis;  // it shares this with the subjects that have the same rows and weights
  double unit;        // turns its means into the user's units

  // The caller sets these before the row pass. Both are by arm.
  pb_score_axis scores[PB_MOST_ARMS];
  pb_outcome_axis outcomes[PB_MOST_ARMS];

  double *outcome_sums;  // [arms][pb_sensitivity_size], or NULL
} pb_subject;

typedef struct pb_examination {
  // The caller sets these. Diagnoses are numbered in the order of their first subjects.
  const pb_design *design;
  const pb_options *options;
  bool has_scores;
  int64_t subject_count;
  pb_subject *subjects;
  int64_t diagnosis_count;

  // All that is gathered from the rows. See profile.h for how the first merges; the second adds.
  double *profile_sums;
  int64_t sum_count;
  double *sums;

  int threads;
  pb_columns columns;
  pb_profile *profiles;  // [covariates + outcomes]
  pb_features features;
  const pb_subject **firsts;  // [diagnoses]
  double *partials;           // [threads][one block's sums]
  float *scratch;             // [threads][pb_distance_scratch_size]
} pb_examination;

// The most that it and its findings hold.
int64_t pb_examination_bytes(const pb_examination *self, int threads);

// Check the arena afterwards.
void pb_examination_open(pb_examination *self, int threads, pb_arena *arena);

// The first sweep's visitor, whose context is the examination; and the step after that sweep.
void pb_examine_profile(void *context, const pb_block *const *blocks, int64_t count);
void pb_examination_prepare(pb_examination *self);

// Every thread of a team of at most `threads` calls this, for each batch of the row pass.
void pb_examine_batch(const pb_examination *self, const pb_row_batch *batch);

// Fills in a result that has its outcomes, which are the subjects. Check its arena afterwards.
void pb_examination_finish(const pb_examination *self, pb_result *result);

#endif
