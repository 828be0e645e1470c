// When events are too few for the usual errors, and the score interval that then stands in.
#ifndef PB_INFERENCE_FEW_EVENTS_H
#define PB_INFERENCE_FEW_EVENTS_H

#include "host/inference/interval.h"
#include "host/inference/working_scale.h"

enum { PB_FEW_EVENTS = 5 };

#define PB_SCORE "score"

// Under 5 events on some side, or for a binary outcome under 5 non-events.
bool pb_has_few_events(const pb_evidence *evidence);

// The rest is for an effect that has means.

// Whether a risk or a rate is negative by more than rounding.
bool pb_has_negative_mean(const pb_evidence *evidence, const pb_effect *effect);

// False if a risk lies outside 0 to 1, or a rate is negative.
bool pb_means_are_possible(const pb_evidence *evidence, const pb_effect *effect);

// For two risks or two rates, on the effect's own scale. Both are NaN if there is no interval.
pb_limits pb_few_event_limits(const pb_evidence *evidence, const pb_effect *effect,
                              double critical);

#endif
