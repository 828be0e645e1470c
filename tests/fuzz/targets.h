// The fuzz targets. Each takes any bytes, works in the workshop, and aborts if it finds a fault.
#ifndef PB_TESTS_FUZZ_TARGETS_H
#define PB_TESTS_FUZZ_TARGETS_H

#include "host/table/table.h"
#include "tests/fuzz/workshop.h"

typedef struct target {
  const char *name;  // also of its folder in the corpus, and of any dictionary
  pb_status (*run)(pb_bytes input, pb_error *error);
  // Changes an input that has `room` bytes, and returns its size. NULL, or a size of 0, leaves that
  // to libFuzzer.
  size_t (*mutate)(pb_bytes input, size_t room, unsigned seed);
} target;

extern const target formula_target, spec_target, number_target, csv_target, long_target;
extern const target sparse_target, shard_target, checkpoint_target;

enum { TARGETS = 8 };
static const target *const targets[TARGETS] = {&formula_target, &spec_target,      &number_target,
                                               &csv_target,     &long_target,      &sparse_target,
                                               &shard_target,   &checkpoint_target};

// A failure must come with a message.
static inline pb_status run_target(const target *self, pb_bytes input, pb_error *error) {
  *error->message = '\0';
  const pb_status status = self->run(input, error);
  REQUIRE(status == PB_OK || *error->message);
  return status;
}

// ---- What the targets share ----

#define ROLES "treatment", "t", "outcome", "y"
#define PICK(array, seed) (array)[rand_r(seed) % COUNT(array)]

// The first bytes of an input choose among options.
static inline int take_choice(pb_bytes *input) {
  if (input->size == 0) return 0;
  input->size--;
  return (unsigned char)*input->data++;
}

// These read every row of the design, and fit nothing.
pb_status sweep_table(pb_table *table, pb_options *options, pb_error *error);
pb_status sweep(pb_input input, pb_options *options, pb_error *error);

pb_status inspect(pb_input input, const pb_options *options, pb_error *error);

// As text, JSON and HTML.
void render(const pb_result *result, pb_error *error);

#endif
