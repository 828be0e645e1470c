// The GPU's matrix product, and its twins. See kernels/backend.h.
#ifndef PB_CUDA_MULTIPLY_H
#define PB_CUDA_MULTIPLY_H

#include <cuda_runtime_api.h>

#include "kernels/backend.h"

#ifdef __cplusplus
extern "C" {
#endif

pb_status pb_multiply_on_gpu(pb_device *gpu, const pb_multiplication *product, pb_error *error);
pb_status pb_make_twin(pb_device *gpu, void *host, int64_t bytes, void **twin, pb_error *error);
void pb_free_twin(pb_device *gpu, void *twin);
pb_status pb_copy_twin(pb_device *gpu, bool to_twin, void *host, void *twin, int64_t bytes,
                       pb_error *error);

// The pointers of `product` are the device's.
cudaError_t pb_launch_finish(cudaStream_t stream, const pb_multiplication *product);

#ifdef __cplusplus
}
#endif

#endif
