// Flexible models of the treatment and the outcome: fit with weights, then predict.
#ifndef PB_LEARN_LEARNER_H
#define PB_LEARN_LEARNER_H

#include "host/options/options.h"
#include "host/result/facts.h"
#include "kernels/backend.h"
#include "kernels/base/arena.h"

// Rows of covariates. Flags are 0 or 1, and other columns are standardised as in scales.h.
typedef struct pb_examples {
  int64_t rows, columns;
  const float *x;  // [rows][columns]; finite, and with no intercept
} pb_examples;

// What a model learns from. A learner that holds rows out, to stop early or to choose its
// settings, keeps each unit's rows together.
typedef struct pb_lesson {
  pb_examples examples;
  const uint8_t *arms;    // [rows]: PB_CONTROL or PB_TREATED, each with at least two rows
                          // The trees also take NULL, and then regress y into means[0].
  const double *y;        // [rows], finite and in the user's units; NULL to learn the arms alone
  pb_family family;       // of y: PB_GAUSSIAN or PB_BINOMIAL
  const double *weights;  // [rows]: positive, with a mean of 1
  const int64_t *units;   // [rows]: the row's cluster, or a number that only its twins share
  uint64_t seed;          // the same lesson gives the same bits, whatever `threads` is
  int threads;
  const pb_backend *backend;  // with `device`, for matrix products
  pb_device *device;
  const pb_options *options;  // for pb_check_stop, and the learner's own settings
} pb_lesson;

// Each is [rows], or NULL if it is not wanted.
typedef struct pb_predictions {
  double *means[2];          // of y in each arm; a probability for PB_BINOMIAL
  double *scores;            // the chance of PB_TREATED; only from a model that `has_scores`
  double *effect_variances;  // the posterior's; only from a learner that `has_posterior`
} pb_predictions;

typedef struct pb_learned {
  bool has_scores;  // it learned the arms: alone, or in a head beside the outcome's
  int fact_count;
  pb_learned_fact facts[PB_MOST_LEARNED_FACTS];
  void *state;  // the learner's own; it keeps the lesson's device and threads, but not its rows
} pb_learned;

// One that is not finite is left out.
void pb_add_fact(pb_learned *model, const char *name, double value);

typedef struct pb_learner {
  bool has_posterior;
  // The most that a fit and its predictions hold, beside the lesson.
  int64_t (*bytes)(int64_t rows, int64_t columns, int threads);
  // `model` starts as zero. Free it even after a failure.
  pb_status (*fit)(const pb_lesson *lesson, pb_learned *model, pb_error *error);
  pb_status (*predict)(const pb_learned *model, pb_examples examples, pb_predictions out,
                       pb_error *error);
  void (*free)(pb_learned *model);
} pb_learner;

extern const pb_learner pb_forest_learner, pb_boosting_learner;
extern const pb_learner pb_gp_learner;
extern const pb_learner pb_tarnet_learner, pb_cfr_learner;

// NULL for PB_GLM, which is the engine's own.
const pb_learner *pb_learner_of(pb_learner_kind kind);

#endif
