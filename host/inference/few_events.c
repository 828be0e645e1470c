#include "host/inference/few_events.h"

#include <float.h>

#include "host/inference/score.h"

// How far a fit may stray past a risk of 0 or 1, and below a rate of 0. Rates have units, so their
// slack is a number of events.
static const double risk_slack = 1e-9;
static const double event_slack = 1e-3;

bool pb_has_few_events(const pb_evidence *evidence) {
  const bool binary = evidence->family == PB_BINOMIAL;
  if (!binary && evidence->family != PB_COUNTS) return false;
  for (int s = 0; s < evidence->side_count; s++) {
    const pb_side *side = &evidence->sides[s];
    if (side->events < PB_FEW_EVENTS || (binary && side->rows - side->events < PB_FEW_EVENTS))
      return true;
  }
  return false;
}

bool pb_has_negative_mean(const pb_evidence *evidence, const pb_effect *effect) {
  if (evidence->family == PB_BINOMIAL) {
    return fmin(effect->mean_treated, effect->mean_control) < -risk_slack;
  }
  return evidence->family == PB_COUNTS &&
         fmin(effect->mean_treated * evidence->sides[PB_TREATED].person_time,
              effect->mean_control * evidence->sides[PB_CONTROL].person_time) < -event_slack;
}

bool pb_means_are_possible(const pb_evidence *evidence, const pb_effect *effect) {
  if (evidence->family != PB_BINOMIAL && evidence->family != PB_COUNTS) return true;
  const double most = evidence->family == PB_BINOMIAL ? 1 + risk_slack : DBL_MAX;
  return effect->mean_treated <= most && effect->mean_control <= most &&
         !pb_has_negative_mean(evidence, effect);
}

// A side with no events has a mean of exactly 0, however closely a separated fit came to it.
static double rate_in(const pb_side *side, double mean) {
  return side->events == 0 ? 0 : fmax(0, mean);
}

static double risk_in(const pb_side *side, double mean) {
  return side->events == side->rows ? 1 : fmin(1, rate_in(side, mean));
}

// `size`, cut so that at `mean` it implies no more events than were seen: one event with a weight
// of 50 is still one event.
static double cut(double size, double mean, double seen) {
  return size * mean > seen ? seen / mean : size;
}

static double effective_size(const pb_side *side, double risk) {
  return cut(cut(side->effective_rows, risk, side->events), 1 - risk, side->rows - side->events);
}

static double effective_time(const pb_side *side, double rate) {
  return cut(side->person_time * side->effective_rows / side->rows, rate, side->events);
}

pb_limits pb_few_event_limits(const pb_evidence *evidence, const pb_effect *effect,
                              double critical) {
  const pb_limits none = {NAN, NAN};
  if (!pb_means_are_possible(evidence, effect)) return none;
  const bool binary = evidence->family == PB_BINOMIAL;
  double means[] = {[PB_CONTROL] = effect->mean_control, [PB_TREATED] = effect->mean_treated};
  double sizes[2];
  for (int s = 0; s < 2; s++) {
    const pb_side *side = &evidence->sides[s];
    means[s] = binary ? risk_in(side, means[s]) : rate_in(side, means[s]);
    sizes[s] = binary ? effective_size(side, means[s]) : effective_time(side, means[s]);
    if (!(sizes[s] > 0)) return none;
  }
  const pb_limits limits = binary ? pb_score_limits(evidence->scale, means, sizes, critical)
                                  : pb_rate_score_limits(evidence->scale, means, sizes, critical);
  return limits.lower == 0 && isinf(limits.upper) ? none : limits;
}
