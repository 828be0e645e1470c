// Progress for a person: a bar on a terminal, and a few plain lines in a batch log.
#ifndef PB_CLI_PROGRESS_H
#define PB_CLI_PROGRESS_H

#include <stdbool.h>
#include <stdio.h>

// Set `out` and `terminal`, and zero the rest. Times are seconds since the job began.
typedef struct pb_meter {
  FILE *out;
  bool terminal;
  bool drawn;  // a bar is on the screen
  double shown_at;
  char stage[32];
  double stage_began;
  double first_fraction;
  double fraction;
} pb_meter;

// `stage` and `fraction` are a pb_progress_function's.
void pb_meter_update(pb_meter *meter, const char *stage, double fraction, double now);

// Removes the bar, before anything else is printed.
void pb_meter_clear(pb_meter *meter);

// Prints "paribus: message", made safe for a terminal.
void pb_meter_say(pb_meter *meter, const char *message);

#endif
