// A stream that writes to memory. Unlike glibc's open_memstream, it remembers a failure to grow, so
// a text is never cut short in silence.
#ifndef PB_SYSTEM_BUFFER_H
#define PB_SYSTEM_BUFFER_H

#include <stdbool.h>
#include <stdio.h>

typedef struct pb_buffer {
  FILE *out;
  char *data;
  size_t size, room;  // `size` is as of the last flush
  bool failed;
} pb_buffer;

// Returns `out`, which is NULL when out of memory. The buffer must not move until it is closed.
FILE *pb_buffer_open(pb_buffer *self);

// The bytes and then a 0, which the caller frees; NULL if any were lost, or unless `is_whole`.
char *pb_buffer_close(pb_buffer *self, bool is_whole);

#endif
