// The fuzz targets. Each takes any bytes, works in the workshop, and aborts if it finds a fault.
#ifndef PB_TESTS_FUZZ_TARGETS_H
#define PB_TESTS_FUZZ_TARGETS_H

#include "tests/fuzz/workshop.h"

typedef struct target {
  const char *name;  // also of its folder in the corpus
  pb_status (*run)(pb_bytes input, pb_error *error);
  // Or NULL for libFuzzer's own. Changes an input that has `room` bytes, and returns its size.
  size_t (*mutate)(pb_bytes input, size_t room, unsigned seed);
} target;

extern const target formula_target, spec_target, csv_target, long_target, sparse_target;
extern const target shard_target, checkpoint_target;

enum { TARGETS = 7 };
static const target *const targets[TARGETS] = {&formula_target,   &spec_target,   &csv_target,
                                               &long_target,      &sparse_target, &shard_target,
                                               &checkpoint_target};

// A failure must come with a message.
static inline pb_status run_target(const target *self, pb_bytes input, pb_error *error) {
  *error->message = '\0';
  const pb_status status = self->run(input, error);
  REQUIRE(status == PB_OK || *error->message);
  return status;
}

#endif
