// Paribus: treatment effects from observational cohorts, with a full-refit bootstrap.
//
// The library never prints, exits or keeps global state. A function that can fail returns a
// status and explains it in `error`.
#ifndef PARIBUS_PARIBUS_H
#define PARIBUS_PARIBUS_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PB_API __attribute__((visibility("default")))

// The values are also the program's exit statuses.
typedef enum pb_status {
  PB_OK = 0,
  PB_BAD_INPUT = 2,      // bad usage or an unreadable table
  PB_NOT_ESTIMABLE = 3,  // these data cannot give this estimate
  PB_NO_RESOURCE = 4,    // out of memory, disk or device
  PB_GATE_FAILED = 5,    // from pb_result_gate
  PB_STOPPED = 6,        // at the caller's wish; see pb_options_on_stop
} pb_status;

typedef struct pb_error {
  char message[2048];
} pb_error;

PB_API const char *pb_version(void);

// Frees text that the library returned through a `char **`.
PB_API void pb_text_free(char *text);

// Messages quote names from the user's files. This replaces, in place, what a terminal would act
// on or cannot show: control characters other than the newline, and bytes that are not UTF-8.
PB_API void pb_text_make_printable(char *text);

// ---- Options ----

typedef struct pb_options pb_options;

// All defaults; NULL when out of memory.
PB_API pb_options *pb_options_new(void);
PB_API void pb_options_free(pb_options *options);

// Names and values are the program's, without the dashes: ("replicates", "2000"). Both are copied.
PB_API pb_status pb_options_set(pb_options *options, const char *name, const char *value,
                                pb_error *error);

// The value of an option that names a file or columns, or "data" from a "spec"; else NULL.
PB_API const char *pb_options_text(const pb_options *options, const char *name);

typedef enum pb_command {
  PB_COMMAND_ESTIMATE = 1 << 0,
  PB_COMMAND_INSPECT = 1 << 1,
  PB_COMMAND_CONVERT = 1 << 2,
  PB_COMMAND_SIMULATE = 1 << 3,
  PB_COMMAND_DIAGNOSE = 1 << 4,
  PB_COMMAND_MERGE = 1 << 5,
  PB_COMMAND_CATE = 1 << 6,
} pb_command;

// What a front end needs to offer one option.
typedef struct pb_option_info {
  const char *name;
  const char *value;     // a word that stands for the value; NULL for a switch ("true" or "false")
  const char *fallback;  // the default; NULL when the option starts unset
  const char *topic;     // options of one topic are adjacent
  unsigned commands;     // the pb_command values that use it
  const char *help;
} pb_option_info;

// NULL past the last option.
PB_API const pb_option_info *pb_option_at(int64_t index);

// Called on the calling thread. `fraction` runs from 0 to 1 within a stage, or is negative when
// `stage` is a sentence to show once.
typedef void pb_progress_function(void *context, const char *stage, double fraction);
PB_API void pb_options_on_progress(pb_options *options, pb_progress_function *function,
                                   void *context);

// Asked on the calling thread, between batches of rows. Once it returns true, the work saves any
// "checkpoint" and ends with PB_STOPPED.
typedef bool pb_poll_function(void *context);
PB_API void pb_options_on_stop(pb_options *options, pb_poll_function *function, void *context);

// Likewise, but each time that it returns true the "checkpoint" is saved and the work goes on.
PB_API void pb_options_on_save(pb_options *options, pb_poll_function *function, void *context);

// ---- Teams ----

// Processes that make one call of pb_estimate or pb_diagnose together, as MPI's ranks do. They all
// get the result, or the same failure; rank 0 alone shows progress and writes "checkpoint" and
// "save-rows". Both functions are called by every rank, on the calling thread.
typedef struct pb_team {
  int rank, size;
  void *context;
  void (*add)(void *context, double *values, int64_t count);  // in place, as MPI_Allreduce
  void (*broadcast)(void *context, void *bytes, int64_t size, int from);
} pb_team;

PB_API void pb_options_join_team(pb_options *options, const pb_team *team);

// For the steps around those calls. Returns, on every rank, the first failure of any.
PB_API pb_status pb_team_agree(const pb_team *team, pb_status status, pb_error *error);

// ---- Estimating ----

// One effect on one scale. An undefined number is NaN, and `reason` then says why.
// The strings belong to the result.
typedef struct pb_effect {
  const char *outcome;
  const char *estimator;
  const char *estimand;
  const char *treated;
  const char *control;
  const char *scale;  // "difference", "ratio", "odds-ratio", "rmst-difference" or "hazard-ratio"
  double estimate;
  double mean_treated;
  double mean_control;
  double se;           // of the replicates; on the log scale for ratios
  double se_sandwich;  // on the log scale for ratios
  double lower;
  double upper;
  const char *interval;  // the method behind `lower` and `upper`; NULL when there is none
  const char *reason;    // NULL when nothing needs explaining
  int64_t rows_used;
  int64_t failed;        // replicates
  const char *subgroup;  // its level of "by"; NULL without one
  const char *versus;    // in a difference between subgroups, the other one; else NULL
  // Limits that hold together for all the effects with this estimator and scale.
  double lower_simultaneous;
  double upper_simultaneous;
  // Allowing for the bias that "negative-controls" show; else NaN. A control's own are by the
  // others.
  double estimate_calibrated;
  double lower_calibrated;
  double upper_calibrated;
  // With a "penalty" and replicates: how much too high it may leave the estimate, which a "widened"
  // interval allows for. On the log scale for ratios. Else NaN.
  double bias_allowance;
} pb_effect;

typedef struct pb_result pb_result;

// `data` is a file, `file.h5:/group`, or NULL for that of the "spec". The caller frees `*result`.
PB_API pb_status pb_estimate(const char *data, const pb_options *options, pb_result **result,
                             pb_error *error);

// Balance and overlap alone: a result with no effects. It reads no outcome, even one that "outcome"
// names, and ignores the options that PB_COMMAND_DIAGNOSE does not use.
PB_API pb_status pb_diagnose(const char *data, const pb_options *options, pb_result **result,
                             pb_error *error);

// The result of one whole run, from the HDF5 results of all its "shard"s.
PB_API pb_status pb_merge(const char *const *parts, int64_t count, pb_result **result,
                          pb_error *error);
PB_API void pb_result_free(pb_result *result);

PB_API int64_t pb_result_effect_count(const pb_result *result);
PB_API const pb_effect *pb_result_effect(const pb_result *result, int64_t index);

// With "by": each subgroup's effect less the first subgroup's, or for ratios over it.
PB_API int64_t pb_result_difference_count(const pb_result *result);
PB_API const pb_effect *pb_result_difference(const pb_result *result, int64_t index);

// [*count][effects], owned by the result; NaN where a replicate failed.
PB_API const double *pb_result_replicates(const pb_result *result, int64_t *count);

// PB_GATE_FAILED, with the reason, if "gate" was set and balance or overlap fails.
PB_API pb_status pb_result_gate(const pb_result *result, pb_error *error);

// The page hides the counts under "min-cell". The other two do only if that option was set.
PB_API pb_status pb_result_text(const pb_result *result, char **text, pb_error *error);
PB_API pb_status pb_result_json(const pb_result *result, char **json, pb_error *error);
PB_API pb_status pb_result_html(const pb_result *result, char **html, pb_error *error);

// Each replaces `path` atomically, and refuses to overwrite the result's own input.
PB_API pb_status pb_result_write_json(const pb_result *result, const char *path, pb_error *error);
PB_API pb_status pb_result_write_hdf5(const pb_result *result, const char *path, pb_error *error);
PB_API pb_status pb_result_write_report(const pb_result *result, const char *path, pb_error *error);

// Find, before a long run on `data`, whether those could not be written or would replace each
// other. The second also checks a report, and the file of "save-rows". Paths and `options` may be
// NULL.
PB_API pb_status pb_check_outputs(const char *data, const char *json_path, const char *hdf5_path,
                                  pb_error *error);
PB_API pb_status pb_check_all_outputs(const char *data, const pb_options *options,
                                      const char *json_path, const char *hdf5_path,
                                      const char *report_path, pb_error *error);

// ---- Effects for individuals ----

// A doubly robust result that also has a prediction for each row of `data`, or of "predict".
PB_API pb_status pb_cate(const char *data, const pb_options *options, pb_result **result,
                         pb_error *error);

// One column of those predictions: [*rows], owned by the result, with NaN for an empty cell.
// NULL past the last column, and for any other result.
PB_API const double *pb_result_cate_column(const pb_result *result, int64_t index,
                                           const char **name, int64_t *rows);

// Writes them as CSV, in the way of the other writers.
PB_API pb_status pb_result_write_cate(const pb_result *result, const char *path, pb_error *error);

// ---- Tables and devices ----

// A table's columns, types, levels and missing counts, as text for a person.
PB_API pb_status pb_inspect(const char *data, const pb_options *options, char **text,
                            pb_error *error);

// Writes any readable table in the HDF5 layout that streams fastest.
PB_API pb_status pb_convert(const char *data, const char *output, const pb_options *options,
                            pb_error *error);

// As pb_estimate, pb_diagnose, pb_inspect and pb_convert, for a table in memory that `name` stands
// for in messages and results. Its batches are read in place, and the stream is released whatever
// the status.
struct ArrowArrayStream;
PB_API pb_status pb_estimate_arrow(struct ArrowArrayStream *stream, const char *name,
                                   const pb_options *options, pb_result **result, pb_error *error);
PB_API pb_status pb_diagnose_arrow(struct ArrowArrayStream *stream, const char *name,
                                   const pb_options *options, pb_result **result, pb_error *error);
PB_API pb_status pb_inspect_arrow(struct ArrowArrayStream *stream, const char *name,
                                  const pb_options *options, char **text, pb_error *error);
PB_API pb_status pb_convert_arrow(struct ArrowArrayStream *stream, const char *name,
                                  const char *output, const pb_options *options, pb_error *error);

// As pb_cate. `others`, unless it is NULL, is the table that "predict" names. `stream` may be NULL
// too, for the file `name`.
PB_API pb_status pb_cate_arrow(struct ArrowArrayStream *stream, const char *name,
                               struct ArrowArrayStream *others, const pb_options *options,
                               pb_result **result, pb_error *error);

// Writes a cohort from the options "rows", "columns", "kind" and "seed".
// `*effect` receives its true average treatment effect.
PB_API pb_status pb_simulate(const char *output, const pb_options *options, double *effect,
                             pb_error *error);

// What can be used here, and why not the rest, as text for a person.
PB_API pb_status pb_devices(char **text, pb_error *error);

#ifdef __cplusplus
}
#endif

#endif
