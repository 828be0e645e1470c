#include "kernels/cuda/gpu.h"

#include "kernels/base/status.h"

bool pb_cuda_check(pb_device *gpu, cudaError_t code) {
  if (code == cudaSuccess) return true;
  const char *advice = code == cudaErrorMemoryAllocation ? "Set a lower --memory, or use" : "Try";
  gpu->status = PB_FAIL(&gpu->error, PB_NO_RESOURCE, "CUDA failed: %s. %s --device cpu",
                        cudaGetErrorString(code), advice);
  return false;
}

bool pb_cublas_check(pb_device *gpu, cublasStatus_t code) {
  if (code == CUBLAS_STATUS_SUCCESS) return true;
  gpu->status = PB_FAIL(&gpu->error, PB_NO_RESOURCE, "cuBLAS failed: %s. Try --device cpu",
                        cublasGetStatusString(code));
  return false;
}

void *pb_reserve(pb_device *gpu, pb_buffer *buffer, int64_t bytes) {
  if (bytes > buffer->bytes && PB_CUDA(gpu, cudaStreamSynchronize(gpu->compute))) {
    (void)PB_CUDA(gpu, cudaFree(buffer->data));
    *buffer = (pb_buffer){0};
    // Batches differ a little in size, and growing stalls the device.
    const int64_t padded = bytes + bytes / 16;
    if (PB_CUDA(gpu, cudaMalloc(&buffer->data, padded))) buffer->bytes = padded;
  }
  return gpu->status == PB_OK ? buffer->data : NULL;
}

void pb_fill(pb_device *gpu, void *data, int byte, int64_t bytes) {
  (void)PB_CUDA(gpu, cudaMemsetAsync(data, byte, bytes, gpu->compute));
}
