// libFuzzer's way in. PARIBUS_FUZZ_TARGET names the target.
#include <string.h>

#include "tests/fuzz/targets.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

static const target *chosen(void) {
  static const target *self;
  if (self) return self;
  const char *name = getenv("PARIBUS_FUZZ_TARGET");
  for (size_t i = 0; name && i < TARGETS; i++) {
    if (strcmp(name, targets[i]->name) == 0) self = targets[i];
  }
  REQUIRE(self);
  enter_workshop();
  return self;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  pb_error error;
  run_target(chosen(), (pb_bytes){(char *)data, size}, &error);
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
  const size_t own =
      chosen()->mutate ? chosen()->mutate((pb_bytes){(char *)data, size}, room, seed) : 0;
  return own ? own : LLVMFuzzerMutate(data, size, room);
}
