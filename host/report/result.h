// Everything that a run found. All of it lives in `arena`, the struct too.
#ifndef PB_REPORT_RESULT_H
#define PB_REPORT_RESULT_H

#include "host/design/design.h"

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

typedef struct pb_model_report {
  const char *role;  // "propensity", "control", "treated" or "pooled"
  pb_family family;
  int64_t term_count;
  const char *const *terms;
  const double *coefficients;  // in the user's units; NaN unless the term is PB_TERM_FITTED
  const pb_term_state *states;
  int64_t separated_rows;
} pb_model_report;

typedef struct pb_arm_report {
  int64_t rows;
  int64_t events;         // binomial outcomes only
  double effective_rows;  // (sum of weights)^2 / sum of squared weights
  double score_percentiles[PB_PERCENTILES];
  int64_t rows_without_counterpart;
} pb_arm_report;

typedef struct pb_outcome_report {
  pb_outcome outcome;
  pb_arm_report arms[PB_ARMS];
  int model_count;
  pb_model_report models[3];  // the propensity model comes first
} pb_outcome_report;

typedef enum pb_failure { PB_EMPTY_ARM, PB_NO_CONVERGENCE, PB_UNDEFINED, PB_FAILURES } pb_failure;

typedef struct pb_bootstrap_report {
  int64_t replicates;
  pb_scheme scheme;               // resolved
  int64_t failed;                 // replicates in which any effect failed
  int64_t failures[PB_FAILURES];  // those, by their first cause
  double mean_passes;             // batched passes that a replicate needed
  int64_t refitted_exactly;       // replicates finished by Newton's method in double
} pb_bootstrap_report;

struct pb_result {
  pb_arena arena;
  pb_options options;     // as given; see pb_options_copy
  const char *data;       // as given
  const char *data_path;  // the file alone
  const char *input_hash;

  const char *arm_levels[PB_ARMS];
  int64_t rows_read;
  int64_t rows_used;  // for at least one outcome
  int64_t missing_count;
  const pb_missing_count *missing;

  int64_t outcome_count;
  pb_outcome_report *outcomes;
  int64_t effect_count;
  pb_effect *effects;  // by outcome, then estimator, then scale
  double *replicates;  // [bootstrap.replicates][effect_count]
  pb_bootstrap_report bootstrap;

  const char *device;       // "cpu" or "cuda:N"
  const char *device_name;  // the instruction set, or the card
  int threads;
  int64_t memory;  // the cap in force
  bool streamed;   // some blocks were read again in every pass
  double read_seconds;
  double fit_seconds;
  double bootstrap_seconds;
};

#endif
