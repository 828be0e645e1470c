// Negative controls: the systematic error that they show, and the effects calibrated by it.
#ifndef PB_DIAGNOSTICS_CONTROLS_H
#define PB_DIAGNOSTICS_CONTROLS_H

#include "host/result/result.h"

// After the effects have their intervals. `withheld` is [effects]: those that masking would hide.
pb_status pb_calibrate_effects(pb_result *result, const bool *withheld, pb_error *error);

#endif
