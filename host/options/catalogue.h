// The one list of options. Parsing, defaults, --help and a result's settings all read it.
#ifndef PB_OPTIONS_CATALOGUE_H
#define PB_OPTIONS_CATALOGUE_H

#include "host/options/options.h"

// Each comment gives the type of the field in pb_options.
typedef enum pb_option_type {
  PB_OPTION_TEXT,        // const char *; one of `choices`, if there are any
  PB_OPTION_SWITCH,      // bool
  PB_OPTION_CHOICE,      // an enum that indexes `choices`
  PB_OPTION_COUNT,       // int64_t, from `least` to `most`
  PB_OPTION_THREADS,     // int, likewise
  PB_OPTION_SHARE,       // double, between 0 and 1
  PB_OPTION_MARGIN,      // double, from 0 to under a half
  PB_OPTION_LIMIT,       // double, from 0 to `most`
  PB_OPTION_PENALTY,     // double, from 0, or PB_PENALTY_CV
  PB_OPTION_BYTES,       // int64_t
  PB_OPTION_ESTIMATORS,  // `estimators` and `estimator_count`
  PB_OPTION_DEVICE,      // `device` and `gpus`
  PB_OPTION_SHARD,       // `shard` and `shard_count`
} pb_option_type;

enum { PB_MOST_REPLICATES = 10000000 };

// What an option bears on. Each takes in those before it.
typedef enum pb_scope {
  PB_SCOPE_REPLICATES,  // their values, so a checkpoint must have the same
  PB_SCOPE_RESULT,      // so shards must have the same
  PB_SCOPE_SPEC,        // how the data are read
  PB_SCOPE_RUN,         // only how one run goes
} pb_scope;

typedef struct pb_option {
  pb_option_info info;
  pb_option_type type;
  size_t offset;
  const char *const *choices;
  int64_t least;
  int64_t most;
  pb_scope scope;
  bool is_pinned;  // a result's spec states it even at its default
} pb_option;

extern const pb_option pb_catalogue[];
extern const int64_t pb_catalogue_size;

// The index of an option, else -1.
int64_t pb_catalogue_find(const char *name);

#endif
