// What a reader should know about a result, in sentences that every format shares.
#ifndef PB_REPORT_NOTES_H
#define PB_REPORT_NOTES_H

#include "host/result/result.h"

typedef struct pb_note {
  const char *text;
  struct pb_note *next;
} pb_note;

// The first note, or NULL if there is none. Check `arena->failed` afterwards.
const pb_note *pb_result_notes(const pb_result *result, pb_arena *arena);

#endif
