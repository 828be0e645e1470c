// The emulator's stand-in for cuRAND's device header.
#ifndef PB_EMULATOR_CURAND_KERNEL_H
#define PB_EMULATOR_CURAND_KERNEL_H

#include <Random123/philox.h>
#include <cuda_runtime.h>

inline uint4 curand_Philox4x32_10(uint4 counter, uint2 key) {
  const philox4x32_ctr_t words =
      philox4x32_R(10, {{counter.x, counter.y, counter.z, counter.w}}, {{key.x, key.y}});
  return {words.v[0], words.v[1], words.v[2], words.v[3]};
}

#endif
