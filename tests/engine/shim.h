// The public API, the seam and what lies between, for C++.
#ifndef PB_TESTS_ENGINE_SHIM_H
#define PB_TESTS_ENGINE_SHIM_H

#include <jansson.h>

#include "kernels/backend.h"

extern "C" {
#include "host/cohort/devices.h"
#include "host/cohort/draws.h"
#include "host/cohort/resampling.h"
#include "host/effect/analysis.h"
#include "tests/engine/block_weights.h"
}

#endif
