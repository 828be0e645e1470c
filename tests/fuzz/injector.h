// Stands in for the C library's allocations and writes, and fails a chosen one. It also stops the
// clock, so that equal runs give equal bytes.
#ifndef PB_TESTS_FUZZ_INJECTOR_H
#define PB_TESTS_FUZZ_INJECTOR_H

#include <stdbool.h>
#include <stdint.h>

typedef enum resource { MEMORY, DISK } resource;

enum { PLACE_DEPTH = 4, MOST_PLACES = 1 << 18 };

// A place is the innermost frames of a call's stack. A loop's later calls would only repeat its
// first, so each run fails the next call that comes from a new place.
typedef struct injector {
  resource lacking;
  bool lasts;      // the calls after that one fail too
  int64_t stride;  // only one new place in this many is taken
  int64_t next;    // the calls before this one have been considered
  bool has_failed;
  void *frames[PLACE_DEPTH];  // of the call that did
  int64_t place_count;
  uint64_t places[MOST_PLACES];
} injector;

// Concerns the calling thread alone.
void start_injecting(injector *self);
void stop_injecting(void);

#endif
