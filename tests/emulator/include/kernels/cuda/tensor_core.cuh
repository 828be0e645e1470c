// Shadows the shipped header, whose PTX cannot run on a CPU.
#ifndef PB_EMULATOR_TENSOR_CORE_CUH
#define PB_EMULATOR_TENSOR_CORE_CUH

#include <cuda_runtime.h>

// d += a b for a 16 x 8 and b 8 x 8, spread over a warp as in PTX's mma.m16n8k8 for TF32.
void multiply_add_tf32(float (&d)[4], const float (&a)[4], const float (&b)[2]);

#endif
