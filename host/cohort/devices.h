// Finding back ends.
#ifndef PB_COHORT_DEVICES_H
#define PB_COHORT_DEVICES_H

#include "kernels/backend.h"

// Loads the CUDA module from this library's own folder. It stays loaded, as CUDA requires.
pb_status pb_load_cuda(const pb_backend **backend, pb_error *error);

#endif
