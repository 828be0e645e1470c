// The finished replicates, each as a line of numbers.
#ifndef PB_RESULT_LEDGER_H
#define PB_RESULT_LEDGER_H

#include "host/team/team.h"

typedef struct pb_lines {
  int64_t count, width;
  double *cells;  // [count][width]
} pb_lines;

static inline double *pb_line(const pb_lines *lines, int64_t index) {
  return lines->cells + index * lines->width;
}

// Checkpoints and shards store these. In a ledger, line i is replicate i's, and is zero until then.
enum {
  PB_LINE_NUMBER,   // the replicate's, from 1
  PB_LINE_FAILURE,  // 0, or 1 + its first pb_failure
  PB_LINE_PASSES,
  PB_LINE_IS_EXACT,
  PB_LINE_VALUES,  // the effects, and then the differences
};

static inline int64_t pb_line_replicate(const double *line) {
  return (int64_t)line[PB_LINE_NUMBER] - 1;
}

static inline bool pb_ledger_has(const pb_lines *ledger, int64_t replicate) {
  return pb_line(ledger, replicate)[PB_LINE_NUMBER] > 0;
}

// All of them, or the shard's.
static inline pb_span pb_wanted_replicates(const pb_options *options) {
  const bool is_shard = options->shard > 0;
  return pb_share_of(options->replicates, options->shard - is_shard,
                     is_shard ? options->shard_count : 1);
}

// Empty, with room for `replicates` and for those of `stored`. Check the arena afterwards.
pb_lines pb_ledger_new(int64_t replicates, int64_t values, const pb_lines *stored, pb_arena *arena);

// False if `stored` does not suit the ledger.
bool pb_ledger_enter(const pb_lines *ledger, const pb_lines *stored);

int64_t pb_ledger_count(const pb_lines *ledger, pb_span replicates);

#endif
