// Returning a status with its message.
#ifndef PB_BASE_STATUS_H
#define PB_BASE_STATUS_H

#include <stdio.h>

#include "paribus/paribus.h"

// Writes a printf-style message into `error`, and is `status`.
#define PB_FAIL(error, status, ...) \
  ((void)snprintf((error)->message, sizeof(error)->message, __VA_ARGS__), (status))

#define PB_OUT_OF_MEMORY(error) PB_FAIL(error, PB_NO_RESOURCE, "out of memory")

// Returns from the calling function if `call` fails.
#define PB_TRY(call)                        \
  do {                                      \
    const pb_status pb_tried = (call);      \
    if (pb_tried != PB_OK) return pb_tried; \
  } while (0)

#endif
