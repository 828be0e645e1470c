// The few choices that both the user and the kernels know.
#ifndef PB_BASE_KINDS_H
#define PB_BASE_KINDS_H

// Rows are read, hashed and summed in fixed ranges of this many rows of the file.
enum { PB_BLOCK_ROWS = 4096 };

enum { PB_CONTROL, PB_TREATED, PB_ARMS };

// The `AUTO` values are resolved before any kernel runs.
typedef enum pb_family { PB_FAMILY_AUTO, PB_GAUSSIAN, PB_BINOMIAL } pb_family;

typedef enum pb_scheme { PB_SCHEME_AUTO, PB_EXPONENTIAL, PB_POISSON, PB_MULTINOMIAL } pb_scheme;

// The design matrices of an analysis. Two uses often share one matrix.
typedef enum pb_use {
  PB_USE_PROPENSITY,
  PB_USE_OUTCOME,
  PB_USE_COUNTERFACTUAL,  // the outcome design with each row's treatment flipped
  PB_USES,
} pb_use;

#endif
