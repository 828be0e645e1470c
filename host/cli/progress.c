#include "host/cli/progress.h"

#include <math.h>
#include <string.h>

#include "paribus/paribus.h"

enum { BAR_COLUMNS = 24 };

void pb_meter_clear(pb_meter *meter) {
  if (meter->drawn) fputs("\r\033[K", meter->out);
  meter->drawn = false;
}

void pb_meter_say(pb_meter *meter, const char *message) {
  pb_error safe;
  (void)snprintf(safe.message, sizeof safe.message, "%s", message);
  pb_text_make_printable(safe.message);
  pb_meter_clear(meter);
  fprintf(meter->out, "paribus: %s\n", safe.message);
}

// A log's lines thin out as the job goes on, to one in ten minutes.
static bool is_due(const pb_meter *meter, double now) {
  const double pause = meter->terminal ? 0.1 : fmin(fmax(meter->shown_at, 2), 600);
  return now >= 1 && now - meter->shown_at >= pause;
}

static void print_time_left(const pb_meter *meter, double now) {
  const double spent = now - meter->stage_began;
  const double done = meter->fraction - meter->first_fraction;
  if (spent < 0.5 || done <= 0 || meter->fraction >= 1) return;
  const double seconds = ceil(spent / done * (1 - meter->fraction));
  if (seconds < 100) {
    fprintf(meter->out, ", about %.0f s left", seconds);
  } else if (seconds < 100 * 60) {
    fprintf(meter->out, ", about %.0f min left", seconds / 60);
  } else {
    fprintf(meter->out, ", about %.1f h left", seconds / 3600);
  }
}

static void show(pb_meter *meter, double now) {
  const int percent = (int)(100 * meter->fraction);
  if (meter->terminal) {
    char bar[BAR_COLUMNS + 1] = "";
    memset(bar, '#', (size_t)(BAR_COLUMNS * meter->fraction));
    fprintf(meter->out, "\r%s [%-*s] %d%%", meter->stage, BAR_COLUMNS, bar, percent);
  } else {
    fprintf(meter->out, "paribus: %s, %d%% at %.0f s", meter->stage, percent, now);
  }
  print_time_left(meter, now);
  fputs(meter->terminal ? "\033[K" : "\n", meter->out);
  meter->drawn = meter->terminal;
  meter->shown_at = now;
}

void pb_meter_update(pb_meter *meter, const char *stage, double fraction, double now) {
  if (fraction < 0) {
    pb_meter_say(meter, stage);
    return;
  }
  fraction = fmin(fraction, 1);
  if (strncmp(meter->stage, stage, sizeof meter->stage - 1) != 0 || fraction < meter->fraction) {
    (void)snprintf(meter->stage, sizeof meter->stage, "%s", stage);
    meter->stage_began = now;
    meter->first_fraction = fraction;
  }
  meter->fraction = fraction;
  if (is_due(meter, now)) show(meter, now);
}
