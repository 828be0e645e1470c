// Everything that a run found. All of it lives in `arena`, the struct too.
#ifndef PB_RESULT_RESULT_H
#define PB_RESULT_RESULT_H

#include "host/cohort/row_weights.h"
#include "host/design/design.h"
#include "host/inference/interval.h"
#include "host/result/curves.h"
#include "host/result/findings.h"
#include "host/result/ledger.h"
#include "host/result/systematic_error.h"

// Changes whenever a reader of the JSON or HDF5 result could be misled.
enum { PB_RESULT_FORMAT = 1 };

// The percentiles of the score that are reported.
enum { PB_PERCENTILES = 7 };
static const double pb_percentile_points[PB_PERCENTILES] = {1, 5, 25, 50, 75, 95, 99};

typedef enum pb_term_state {
  PB_TERM_FITTED,
  PB_TERM_ALIASED,    // constant or collinear in this fit, and set aside
  PB_TERM_SEPARATED,  // some rows' fitted values are at their limit of 0 or 1
} pb_term_state;

typedef enum pb_model_role {
  PB_ROLE_TRIMMING,  // the propensity model on all rows, whose scores decide which are trimmed
  PB_ROLE_PROPENSITY,
  PB_ROLE_CENSORING,
  PB_ROLE_OUTCOME,
  PB_ROLE_WEIGHTED_OUTCOME,  // ipwra's
  PB_ROLE_UPTAKE,            // late's model of the treatment
  PB_ROLE_PARTIALLING,       // 2sls's linear models of the instrument, outcome and treatment
} pb_model_role;

static inline bool pb_gives_scores(pb_model_role role) {
  return role == PB_ROLE_TRIMMING || role == PB_ROLE_PROPENSITY;
}

enum { PB_EVERY_ARM = -1 };

// What is unknown or hidden is NaN.
typedef struct pb_penalty_report {
  double lambda, largest_lambda;    // the second is the least that zeroes every column
  double held_out_loss, null_loss;  // at those two
  int64_t columns;                  // 0 without a penalty
  int64_t penalised, kept;          // of those; and of these, how many are not zero
  const char *strongest;            // in a propensity model, the first to leave zero; or NULL
  double correlation;               // of that with the treatment
} pb_penalty_report;

typedef struct pb_model_report {
  pb_model_role role;
  // The arm that an outcome model is fitted in. A multinomial model is listed once for each arm but
  // the control, with the log odds of that arm. Otherwise PB_EVERY_ARM.
  int arm;
  const char *response;  // the column's name
  pb_family family;
  int64_t term_count;
  const char *const *terms;
  const double *coefficients;  // in the user's units; NaN unless the term is PB_TERM_FITTED
  const pb_term_state *states;
  int64_t separated_rows;
  pb_penalty_report penalty;  // with one, the terms are those that it spared or kept
} pb_model_report;

// Every count takes a row as its frequency, and is before sampling weights.
typedef struct pb_arm_report {
  int64_t rows;  // used: with an outcome, and not trimmed
  int64_t rows_trimmed;
  int64_t rows_clipped;
  int64_t rows_censored;  // kept with no outcome, under --missing-outcome weight
  int64_t events;         // binomial and count outcomes only
  double person_time;     // count outcomes only
  double effective_rows;  // (sum of weights)^2 / sum of squared weights
  // Of the probability of treatment; with more than two arms, of the row's own arm.
  // One that would be the lowest or highest row's own is NaN.
  double score_percentiles[PB_PERCENTILES];
  int64_t rows_without_counterpart;
  // The fewest rows, other than 0, whose response differs from a value that the others all have.
  int64_t rarest;
} pb_arm_report;

// How far the instrument moves the treatment, as one estimator sees it.
typedef struct pb_first_stage {
  pb_estimator estimator;
  double estimate;  // per unit of the instrument; for late, the share of compliers
  double se;        // the sandwich's
  double f;         // (estimate / se)^2
} pb_first_stage;

// One outcome in one subgroup. A blind result has one for each subgroup, whose outcome has no name.
typedef struct pb_outcome_report {
  pb_outcome outcome;
  const char *subgroup;  // or NULL
  bool has_scores;       // else the arms' effective rows, percentiles and counterparts are unset
  int64_t clusters;      // among its rows; 0 without --cluster
  pb_arm_report arms[PB_MOST_ARMS];
  int model_count;
  pb_model_report *models;
  int first_stage_count;
  pb_first_stage first_stages[2];
  double spread;  // the outcome's standard deviation within the arms
  int64_t first_effect, effect_count;
  int64_t diagnosis;
  pb_appraisal appraisal;

  // With event times; else NULL.
  const char *time;
  const char *competing;   // as in pb_timeline
  pb_curve_point *curves;  // [arms][the result's curve_length]
} pb_outcome_report;

typedef enum pb_failure {
  PB_EMPTY_ARM,
  PB_EMPTY_STRATUM,  // one that lacks an arm
  PB_NO_CONVERGENCE,
  PB_UNDEFINED,
  PB_FAILURES,
} pb_failure;

typedef struct pb_bootstrap_report {
  int64_t replicates;
  pb_scheme scheme;               // resolved
  int64_t failed;                 // replicates in which any effect failed
  int64_t failures[PB_FAILURES];  // those, by their first cause
  double mean_passes;             // batched passes that a replicate needed
  int64_t refitted_exactly;       // replicates finished by Newton's method in double
} pb_bootstrap_report;

// One effect or difference, with all that its interval needs but the replicates.
typedef struct pb_dossier {
  pb_effect effect;
  pb_evidence evidence;
  bool has_instrument;
  pb_instrument_evidence instrument;
} pb_dossier;

// A field that does not follow from the dossiers and the ledger belongs in host/saved/archive.c
// too.
struct pb_result {
  pb_arena arena;
  pb_options options;     // resolved; see pb_options_copy
  const char *data;       // as given
  const char *data_path;  // the file alone
  const char *input_hash;
  const char *identity;  // that, and the order of the columns

  int arm_count;  // as in pb_design
  const char *arm_levels[PB_MOST_ARMS];
  int64_t rows_read;
  int64_t rows_used;  // for at least one outcome
  int64_t missing_count;
  pb_missing_count *missing;
  pb_attrition attrition;
  bool has_dot;  // a formula took in every other column

  int64_t covariate_count;
  const pb_covariate *covariates;
  int64_t diagnosis_count;
  pb_diagnosis *diagnoses;
  int64_t frequency_count;  // of the random features
  int64_t hidden_under;     // the least count that is shown, if this is a masked copy; else 0

  int64_t outcome_count;
  pb_outcome_report *outcomes;  // by outcome, then subgroup
  // With --shared-propensity, [subgroups]: all the rows of each, which are the ones diagnosed.
  pb_outcome_report *wholes;
  int64_t curve_length;       // 0 without event times
  int64_t curve_value_count;  // at the end of each line of the ledger
  int64_t effect_count;
  pb_effect *effects;  // by outcome, subgroup, estimator, treated arm and scale
  double *replicates;  // [bootstrap.replicates][effect_count]
  int64_t difference_count;
  pb_effect *differences;  // likewise, for each subgroup but the first
  pb_dossier *dossiers;    // of the effects, and then of the differences
  int64_t systematic_error_count;
  const pb_systematic_error *systematic_errors;
  pb_lines ledger;
  pb_bootstrap_report bootstrap;
  pb_row_weights *row_weights;  // what --save-weights needs; NULL without it

  const char *device;       // as --device would name it
  const char *device_name;  // the instruction set, or the card
  int ranks;                // of MPI, or one for each GPU; the rest is the first one's
  bool splits_rows;
  int64_t resumed;  // replicates that came from a checkpoint
  int threads;
  int64_t memory;  // the cap in force
  bool streamed;   // some blocks were read again in every pass
  double read_seconds;
  double fit_seconds;
  double bootstrap_seconds;

  // See host/result/learning.h. No shard has either.
  struct pb_learning *learning;        // [outcome_count], with a flexible learner; else NULL
  struct pb_individuals *individuals;  // from cate; else NULL
};

// An empty result in its own arena; NULL when out of memory.
pb_result *pb_result_new(void);

// The rows that a diagnosis concerns.
static inline pb_outcome_report *pb_diagnosed(const pb_result *result,
                                              const pb_diagnosis *diagnosis) {
  return &(result->wholes ? result->wholes : result->outcomes)[diagnosis->report];
}

// The counts of one outcome over its subgroups, in one arm or with PB_EVERY_ARM in all.
typedef struct pb_flow {
  int64_t trimmed, censored, analysed;  // PB_HIDDEN if any part is
} pb_flow;

pb_flow pb_result_flow(const pb_result *result, int64_t outcome, int arm);

// 1 without --by.
int64_t pb_result_subgroup_count(const pb_result *result);

#endif
