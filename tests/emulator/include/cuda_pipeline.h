// The emulator's asynchronous copies to shared memory. The target holds NaN from the request until
// the wait, so both an early read and an early reuse show.
#ifndef PB_EMULATOR_CUDA_PIPELINE_H
#define PB_EMULATOR_CUDA_PIPELINE_H

#include <cuda_runtime.h>

void __pipeline_memcpy_async(void *target, const void *source, size_t bytes, size_t zeros = 0);
void __pipeline_commit();
void __pipeline_wait_prior(size_t prior);

#endif
