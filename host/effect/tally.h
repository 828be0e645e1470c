// What a study's rows are like under its fitted scores, counted from a row pass.
#ifndef PB_EFFECT_TALLY_H
#define PB_EFFECT_TALLY_H

#include "host/cohort/row_pass.h"
#include "host/result/result.h"

// Scores are counted in equal bins of their log odds, centred on zero.
enum { PB_SCORE_BINS = 8192, PB_BINS_PER_LOGIT = 256 };

// The values that nearly all of a response may have: 0, and the ends of its non-zeros.
enum { PB_USUAL_VALUES = 3 };

typedef struct pb_arm_tally {
  pb_arm_report report;  // its counts; pb_finish_tally adds the rest
  double centre;         // the mean outcome
  double events;
  int64_t unfinished;  // with event times: the rows that are censored before the horizon
  double unusual[PB_USUAL_VALUES];  // rows that differ from each
  pb_weight_sums plain;             // of the rows with an outcome
  pb_weight_sums inverse;           // the same, times their inverse weights
  double *histogram;                // [PB_SCORE_BINS]
} pb_arm_tally;

typedef struct pb_tally {
  pb_arm_tally arms[PB_MOST_ARMS];
  double usual[PB_USUAL_VALUES];
  double target;  // the target population's weight
  double lonely;  // that of its rows with no counterpart
  double spread;  // the outcome's standard deviation within the arms
  int64_t clusters;
  // [the design's clusters], or NULL. Like the histograms, it lasts only while counting.
  bool *holds_cluster;
} pb_tally;

// Adds one block of the rows of `own`, with the values of the batch's `job`. The tally has its
// centres, usual values, histograms and clusters set up.
void pb_tally_rows(pb_tally *tally, const pb_job *own, const pb_row_batch *batch, int64_t block,
                   int64_t job);

// Adds the other members' rows.
pb_status pb_share_tally(pb_tally *tally, const pb_design *design, pb_member *member,
                         pb_error *error);

void pb_finish_tally(pb_tally *tally, int arms, pb_family family, double time_unit);

#endif
