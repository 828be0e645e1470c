// What must be known of a few columns before the first row of a design can be made.
#ifndef PB_DESIGN_SURVEY_H
#define PB_DESIGN_SURVEY_H

#include "host/design/expression.h"

// A question about one expression. Its answer lives in the arena given to pb_survey.
typedef struct pb_probe {
  const pb_expression *expression;
  int64_t most_values;  // find the distinct values, giving up past this many
  int parts;            // or, if not 0, find the quantiles at 0, 1 / parts, ..., 1
  bool wants_gaps;      // also find `gaps`

  int64_t value_count;  // most_values + 1 on giving up
  double *values;       // ascending; they leave out what is missing or infinite
  uint64_t gaps[2];     // a hash of the rows in which it is missing
} pb_probe;

static inline bool pb_probe_gave_up(const pb_probe *probe) {
  return probe->value_count > probe->most_values;
}

// Sweeps the table as often as the probes need, and no further.
pb_status pb_survey(pb_table *table, const pb_options *options, pb_probe *const *probes,
                    int64_t count, pb_arena *arena, pb_error *error);

#endif
