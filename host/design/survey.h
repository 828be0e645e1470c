// What must be known of a few columns before the first row of a design can be made.
#ifndef PB_DESIGN_SURVEY_H
#define PB_DESIGN_SURVEY_H

#include "host/design/clusters.h"
#include "host/design/source.h"

typedef struct pb_moments {
  double count;
  double mean;
  double squares;  // about the mean
} pb_moments;

// A question about one expression. Its answer lives in the arena given to pb_survey, and leaves out
// what is missing or infinite.
typedef struct pb_probe {
  const pb_expression *expression;
  int64_t most_values;    // find the distinct values, giving up past this many
  int parts;              // or, if not 0, find the quantiles at 0, 1 / parts, ..., 1
  pb_clusters *clusters;  // or, if not NULL, add every value to this
  bool wants_gaps;        // also find `gaps` and `gap_count`
  bool wants_moments;     // also find `moments` and `tallies`
  bool only_positive;     // the moments are of the positive values
  // In place of the values: this sees each block, one at a time, with the expression's columns.
  void (*visit)(void *context, const pb_source_block *block);
  void *context;

  int64_t value_count;  // most_values + 1 on giving up
  double *values;       // ascending
  int64_t *tallies;     // the rows with each of `values`, unless it gave up
  uint64_t gaps[2];     // a hash of the rows in which it is missing
  int64_t gap_count;
  pb_moments moments;
} pb_probe;

// The index of the last distinct value that is at most `value`, else 0. It has no branch that
// depends on the data.
static inline int64_t pb_probe_place(const pb_probe *probe, double value) {
  int64_t place = 0;
  for (int64_t count = probe->value_count; count > 1; count -= count / 2) {
    place += (probe->values[place + count / 2] <= value) * (count / 2);
  }
  return place;
}

static inline bool pb_probe_gave_up(const pb_probe *probe) {
  return probe->value_count > probe->most_values;
}

// Sweeps the table as often as the probes need, and no further.
pb_status pb_survey(pb_table *table, const pb_options *options, pb_probe *const *probes,
                    int64_t count, pb_arena *arena, pb_error *error);

#endif
