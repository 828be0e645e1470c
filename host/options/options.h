// Everything that a user can set, parsed. Strings live in `arena`; NULL means unset.
#ifndef PB_OPTIONS_OPTIONS_H
#define PB_OPTIONS_OPTIONS_H

#include "kernels/base/arena.h"
#include "kernels/base/kinds.h"
#include "paribus/paribus.h"

typedef enum pb_estimator {
  PB_CRUDE,
  PB_IPW,
  PB_IPW_HT,
  PB_GFORMULA,
  PB_AIPW,
  PB_AIPW_HT,
  PB_IPWRA,
  PB_STRATA,
  PB_2SLS,
  PB_LATE,
  PB_ESTIMATORS,
} pb_estimator;

typedef enum pb_interval {
  PB_PERCENTILE,
  PB_NORMAL,
  PB_BASIC,
  PB_BCA,
  PB_WIDENED,
  PB_INTERVAL_AUTO
} pb_interval;
typedef enum pb_outcome_model { PB_PER_ARM, PB_POOLED } pb_outcome_model;
typedef enum pb_missing { PB_MISSING_LIMITED, PB_MISSING_DROP, PB_MISSING_INDICATOR } pb_missing;
typedef enum pb_missing_outcome { PB_OUTCOME_DROP, PB_OUTCOME_WEIGHT } pb_missing_outcome;
typedef enum pb_device_kind { PB_DEVICE_AUTO, PB_DEVICE_CPU, PB_DEVICE_CUDA } pb_device_kind;
typedef enum pb_cohort_kind { PB_COHORT_DENSE, PB_COHORT_EHR, PB_COHORT_SPARSE } pb_cohort_kind;

typedef enum pb_learner_kind {
  PB_GLM,
  PB_FOREST,
  PB_BOOSTING,
  PB_GP,
  PB_TARNET,
  PB_CFR,
} pb_learner_kind;
typedef enum pb_arm_distance { PB_MMD, PB_WASSERSTEIN } pb_arm_distance;

enum { PB_MOST_OPTIONS = 96 };
enum { PB_PENALTY_CV = -1, PB_PENALTY_FOLDS = 10 };
enum { PB_MOST_FOLDS = 20 };

enum { PB_MOST_GPUS = 64 };
#define PB_EVERY_GPU UINT64_MAX

// The users' words for each value, indexed by it and ended by NULL.
extern const char *const pb_estimator_names[];
extern const char *const pb_estimand_names[];
extern const char *const pb_interval_names[];

// What an effect calls the interval of this method.
static inline const char *pb_interval_label(pb_interval method) {
  return pb_interval_names[method == PB_INTERVAL_AUTO ? PB_PERCENTILE : method];
}
extern const char *const pb_scheme_names[];
extern const char *const pb_family_names[];
extern const char *const pb_link_names[];
extern const char *const pb_learner_names[];

struct pb_options {
  pb_arena arena;
  bool given[PB_MOST_OPTIONS];  // whether the user set each, by pb_option_at's index

  // Reading.
  const char *encoding;
  const char *separator;
  const char *decimal;
  const char *patients_in;  // "rows" or "columns" of a square HDF5 matrix
  bool allow_links;         // to other files, from an HDF5 file

  // The question.
  const char *treatment;
  const char *treated;
  const char *control;
  const char *outcome;
  const char *event;
  const char *covariates;
  const char *propensity_terms;
  const char *outcome_terms;
  pb_estimator estimators[PB_ESTIMATORS];  // in the user's order, each once
  int estimator_count;
  pb_estimand estimand;
  pb_family family;
  pb_outcome_model outcome_model;
  pb_link link;
  int64_t strata;
  double trim;  // 0: none
  double clip;  // likewise
  pb_missing missing;
  pb_missing_outcome missing_outcome;

  // Penalised models.
  double penalty;  // 0: none; or PB_PENALTY_CV
  const char *unpenalised;

  // Event times, and studies of many outcomes.
  const char *time;
  double horizon;
  const char *competing;
  bool shared_propensity;
  const char *negative_controls;
  double max_systematic_error;

  // Flexible models.
  pb_learner_kind learner;
  int64_t folds;
  pb_arm_distance distance;
  bool learn_weights;
  bool propensity_head;
  const char *predict;
  struct ArrowArrayStream *predict_stream;  // that table, if it is in memory
  bool is_cate;  // this is cate, which also predicts each row's effect; no option sets it

  // Columns with other roles.
  const char *person_time;
  const char *propensity;
  const char *instrument;
  const char *by;
  const char *cluster;
  const char *weights;
  const char *frequency;

  // Inference.
  int64_t replicates;  // 0, or at least 2
  uint64_t seed;
  pb_scheme resample;
  pb_interval interval;
  double level;
  int64_t save_weights;

  // Diagnostics.
  bool is_blind;  // this is diagnose, which reads no outcome; no option sets it
  bool gate;
  double max_smd;
  double min_equipoise;
  int64_t min_cell;
  const char *save_rows;

  // The machine.
  pb_device_kind device;
  uint64_t gpus;   // a bit for each that is named; 0 leaves the choice open
  int threads;     // 0: the cores allowed
  int64_t memory;  // bytes; 0: from the cgroup or the machine

  // Batch jobs.
  const char *spec;
  const char *data;  // from the spec
  const char *checkpoint;
  double checkpoint_every;
  int64_t shard;  // from 1; 0 for a whole run
  int64_t shard_count;

  // The rest of the team is set while it works; see host/team.
  pb_team team;
  struct pb_member *member;
  int memory_sharers;  // the members on this machine; 0 without a team
  int local_rank;

  // Simulating.
  int64_t rows;
  int64_t columns;
  pb_cohort_kind kind;
  int64_t non_zeros;  // in a row; 0 leaves it to the number of columns

  // Converting a long table of covariates into a sparse block.
  const char *long_table;
  const char *long_names;
  const char *row_id;
  const char *block;

  pb_progress_function *progress;
  void *progress_context;
  pb_poll_function *stop;
  void *stop_context;
  pb_poll_function *save;
  void *save_context;
};

// A copy whose strings live in `arena`, and whose own arena is empty.
pb_options pb_options_copy(const pb_options *options, pb_arena *arena);

// Fills in the defaults that depend on other options, and for a blind run sets aside those that
// concern outcomes. Checks and runs take resolved options.
void pb_options_resolve(pb_options *options);

// Refuses an estimate with a role missing, or with settings that contradict each other.
pb_status pb_options_check_estimate(const pb_options *options, pb_error *error);

// Whether the option is one of the command being run: cate, diagnose or estimate.
static inline bool pb_options_take(const pb_options *options, const pb_option_info *info) {
  if (options->is_cate) return info->commands & PB_COMMAND_CATE;
  return info->commands & (options->is_blind ? PB_COMMAND_DIAGNOSE : PB_COMMAND_ESTIMATE);
}

static inline bool pb_is_penalised(const pb_options *options) {
  return options->penalty != 0;
}

// Whether the models are a flexible learner's, which are cross-fitted and never refitted.
static inline bool pb_is_learned(const pb_options *options) {
  return options->learner != PB_GLM;
}

// Whether the user set the option, if only to its default.
bool pb_options_given(const pb_options *options, const char *name);

pb_scheme pb_choose_scheme(const pb_options *options);

// As --device names them.
const char *pb_name_gpus(uint64_t gpus, pb_arena *arena);

bool pb_options_choose(const pb_options *options, pb_estimator estimator);

// Whether any estimator does more than compare the arms as they are.
bool pb_options_adjust(const pb_options *options);

// Whether the estimates depend on propensity scores, fitted or given, and on any outcome model.
bool pb_options_need_propensity(const pb_options *options);
bool pb_options_need_outcome_model(const pb_options *options);

// An option's present value, for a record of the run.
typedef struct pb_setting {
  enum { PB_SETTING_TEXT, PB_SETTING_INTEGER, PB_SETTING_REAL, PB_SETTING_SWITCH } kind;
  const char *text;  // NULL when unset
  int64_t integer;   // also for a switch
  double real;
} pb_setting;

// `index` is pb_option_at's. Any text that has to be composed goes into `arena`.
pb_setting pb_options_setting(const pb_options *options, int64_t index, pb_arena *arena);

static inline void pb_report_progress(const pb_options *options, const char *stage,
                                      double fraction) {
  if (options->progress) options->progress(options->progress_context, stage, fraction);
}

// PB_STOPPED if the caller wants the work to end. Call it on the caller's thread.
pb_status pb_check_stop(const pb_options *options, pb_error *error);

#endif
