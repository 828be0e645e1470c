// Widens an interval whose error comes from a few rows, as it does when overlap is poor.
#ifndef PB_INFERENCE_TAILS_H
#define PB_INFERENCE_TAILS_H

#include "host/inference/interval.h"
#include "host/inference/working_scale.h"

// `offsets` are the limits less the estimate, on the working scale, and `tail` is the share outside
// each. Returns whether they were changed, which takes a gain in width of over 5%.
bool pb_allow_for_tails(const pb_evidence *evidence, double tail, pb_limits *offsets);

#endif
