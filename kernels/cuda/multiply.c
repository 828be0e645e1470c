// Products on cuBLAS. A matrix on the host goes through a buffer; a product of twins into a twin is
// only queued.
#include "kernels/cuda/multiply.h"

#include "kernels/cuda/gpu.h"

// The choice of device belongs to the thread.
static void enter(pb_device *gpu) {
  omp_set_lock(&gpu->turn);
  (void)PB_CUDA(gpu, cudaSetDevice(gpu->request.device));
}

static pb_status leave(pb_device *gpu, pb_error *error) {
  const pb_status status = gpu->status;
  if (status != PB_OK) *error = gpu->error;
  omp_unset_lock(&gpu->turn);
  return status;
}

// A host's matrix in a buffer, without the gaps between its rows. With no `from`, only the room.
static void *stage(pb_device *gpu, pb_buffer_name name, const void *from, int64_t stride,
                   int64_t rows, int64_t columns, int64_t size) {
  void *to = pb_reserve(gpu, &gpu->buffers[name], rows * columns * size);
  if (from) {
    (void)PB_CUDA(gpu, cudaMemcpy2DAsync(to, columns * size, from, stride * size, columns * size,
                                         rows, cudaMemcpyHostToDevice, gpu->compute));
  }
  return to;
}

static void stage_factor(pb_device *gpu, pb_buffer_name name, pb_multiplicand *factor, int64_t rows,
                         int64_t columns, int64_t size) {
  if (factor->is_twin) return;
  const int64_t width = factor->is_transposed ? rows : columns;
  factor->values = stage(gpu, name, factor->values, factor->stride,
                         factor->is_transposed ? columns : rows, width, size);
  factor->stride = width;
}

// cuBLAS stores by column, and so computes out' = right' left'.
static void queue(pb_device *gpu, const pb_multiplication *p) {
  const cublasOperation_t left = p->left.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  const cublasOperation_t right = p->right.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  if (p->is_double) {
    (void)PB_CUBLAS(gpu, cublasDgemm(gpu->blas, right, left, p->columns, p->rows, p->depth,
                                     &(double){1}, p->right.values, p->right.stride, p->left.values,
                                     p->left.stride, &(double){p->adds}, p->out, p->out_stride));
    return;
  }
  (void)PB_CUBLAS(
      gpu, cublasGemmEx(gpu->blas, right, left, p->columns, p->rows, p->depth, &(float){1},
                        p->right.values, CUDA_R_32F, p->right.stride, p->left.values, CUDA_R_32F,
                        p->left.stride, &(float){p->adds}, p->out, CUDA_R_32F, p->out_stride,
                        CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  if (p->finish != PB_AS_IT_IS) (void)PB_CUDA(gpu, pb_launch_finish(gpu->compute, p));
}

pb_status pb_multiply_on_gpu(pb_device *gpu, const pb_multiplication *product, pb_error *error) {
  enter(gpu);
  const int64_t size = product->is_double ? sizeof(double) : sizeof(float);
  const int64_t rows = product->rows;
  const int64_t columns = product->columns;
  const int64_t stride = product->out_stride;
  pb_multiplication staged = *product;
  stage_factor(gpu, PB_LEFT_FACTOR, &staged.left, rows, product->depth, size);
  stage_factor(gpu, PB_RIGHT_FACTOR, &staged.right, product->depth, columns, size);
  if (!product->out_is_twin) {
    const void *addend = product->adds ? product->out : NULL;
    staged.out = stage(gpu, PB_PRODUCT, addend, stride, rows, columns, size);
    staged.out_stride = columns;
    if (product->finish == PB_TIMES_SLOPE)
      staged.activations =
          stage(gpu, PB_SCRATCH, product->activations, stride, rows, columns, size);
  }
  queue(gpu, &staged);
  if (!product->out_is_twin) {
    (void)PB_CUDA(gpu,
                  cudaMemcpy2DAsync(product->out, stride * size, staged.out, columns * size,
                                    columns * size, rows, cudaMemcpyDeviceToHost, gpu->compute));
    (void)PB_CUDA(gpu, cudaStreamSynchronize(gpu->compute));
  }
  return leave(gpu, error);
}

pb_status pb_copy_twin(pb_device *gpu, bool to_twin, void *host, void *twin, int64_t bytes,
                       pb_error *error) {
  enter(gpu);
  if (to_twin) {
    // A copy from pageable memory has read it by the time that it returns.
    (void)PB_CUDA(gpu, cudaMemcpyAsync(twin, host, bytes, cudaMemcpyHostToDevice, gpu->compute));
  } else if (PB_CUDA(gpu,
                     cudaMemcpyAsync(host, twin, bytes, cudaMemcpyDeviceToHost, gpu->compute))) {
    (void)PB_CUDA(gpu, cudaStreamSynchronize(gpu->compute));
  }
  return leave(gpu, error);
}

pb_status pb_make_twin(pb_device *gpu, void *host, int64_t bytes, void **twin, pb_error *error) {
  *twin = NULL;
  enter(gpu);
  if (PB_CUDA(gpu, cudaMalloc(twin, bytes)))
    (void)PB_CUDA(gpu, cudaMemcpyAsync(*twin, host, bytes, cudaMemcpyHostToDevice, gpu->compute));
  return leave(gpu, error);
}

void pb_free_twin(pb_device *gpu, void *twin) {
  (void)cudaSetDevice(gpu->request.device);
  (void)cudaFree(twin);
}
