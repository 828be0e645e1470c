// Output files that appear whole or not at all.
#ifndef PB_SYSTEM_OUTPUT_H
#define PB_SYSTEM_OUTPUT_H

#include <limits.h>
#include <stddef.h>

#include "paribus/paribus.h"

typedef struct pb_output {
  char *path;
  char *temporary;  // an empty file beside `path`: write here
} pb_output;

// Refuses a `path` that is the file `input` under any name; `input` may be NULL.
pb_status pb_output_spare(const char *path, const char *input, pb_error *error);

// It spares `input` too.
pb_status pb_output_begin(pb_output *output, const char *path, const char *input, pb_error *error);

// If `status` is PB_OK, syncs the temporary file and renames it; otherwise removes it.
// Success also removes what killed runs left of that file. Frees `output`'s strings, and returns
// the first failure.
pb_status pb_output_end(pb_output *output, pb_status status, pb_error *error);

// Both steps, for bytes at hand.
pb_status pb_output_write(const char *path, const char *input, const void *bytes, size_t size,
                          pb_error *error);

// Finds whether `path`, unless that is NULL, could not be written.
pb_status pb_output_check(const char *path, const char *input, pb_error *error);

// The same for a `path`, which also gives one spelling of where the file would be.
pb_status pb_output_rehearse(const char *path, const char *input, char place[PATH_MAX],
                             pb_error *error);

// After a call on a file has failed: whether the machine or the user's request is at fault.
pb_status pb_status_of_errno(void);

#endif
