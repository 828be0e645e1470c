// Chances and their log odds.
#ifndef PB_LEARN_ODDS_H
#define PB_LEARN_ODDS_H

#include <math.h>

// Never 0 or 1.
static inline double pb_chance(double log_odds) {
  return 1 / (1 + exp(-fmax(-30, fmin(30, log_odds))));
}

// At most `most` in size, also for a chance that has strayed outside [0, 1].
static inline double pb_log_odds(double chance, double most) {
  const double inside = fmax(0, fmin(1, chance));
  return fmax(-most, fmin(most, log(inside / (1 - inside))));
}

// Half a row of each kind keeps it finite.
static inline double pb_counted_log_odds(double events, double total) {
  return log((events + 0.5) / (total - events + 0.5));
}

#endif
