// cuBLAS's matrix products, answered by CBLAS.
#include <cblas.h>
#include <cublas_v2.h>

#include <algorithm>
#include <vector>

#include "tests/emulator/device.h"

using namespace emulator;

struct cublasContext {
  cudaStream_t stream = nullptr;
};

namespace {

// A batch of column-major matrices, with the extents that they have in memory.
template <typename Real>
struct Operand {
  Real *values;
  int rows, columns, leading;
  long long stride;
  bool transposed;

  size_t span() const { return rows && columns ? size_t{1} * leading * (columns - 1) + rows : 0; }
  Real *matrix(int batch) const { return values + batch * stride; }
  CBLAS_TRANSPOSE operation() const { return transposed ? CblasTrans : CblasNoTrans; }

  bool valid(int batches) const {
    if (rows < 0 || columns < 0 || leading < std::max(1, rows) || stride < 0) return false;
    if (span() == 0 || batches == 0) return true;
    return reinterpret_cast<uintptr_t>(values) % sizeof(Real) == 0 &&
           on_device(values, ((batches - 1) * stride + span()) * sizeof(Real));
  }
};

// `rows` and `columns` are those after the operation.
template <typename Real>
Operand<Real> operand(Real *values, cublasOperation_t operation, int rows, int columns, int leading,
                      long long stride) {
  if (operation == CUBLAS_OP_T) std::swap(rows, columns);
  return {values, rows, columns, leading, stride, operation == CUBLAS_OP_T};
}

std::vector<float> rounded_to_tf32(const float *values, size_t count) {
  std::vector<float> rounded(values, values + count);
  for (float &value : rounded) {
    if (isfinite(value)) value = truncate_to_tf32(__uint_as_float(__float_as_uint(value) + 0x1000));
  }
  return rounded;
}

template <typename Real>
struct Product {
  Real alpha, beta;
  Operand<const Real> a, b;
  Operand<Real> c;
  int batches;
  bool tf32;

  template <typename Gemm>
  void multiply(Gemm gemm, const Real *left, const Real *right, int batch) const {
    gemm(CblasColMajor, a.operation(), b.operation(), c.rows, c.columns,
         a.transposed ? a.rows : a.columns, alpha, left, a.leading, right, b.leading, beta,
         c.matrix(batch), c.leading);
  }

  void operator()() const {
    for (int batch = 0; batch < batches; batch++) {
      if constexpr (std::is_same_v<Real, double>) {
        multiply(cblas_dgemm, a.matrix(batch), b.matrix(batch), batch);
      } else if (tf32) {
        multiply(cblas_sgemm, rounded_to_tf32(a.matrix(batch), a.span()).data(),
                 rounded_to_tf32(b.matrix(batch), b.span()).data(), batch);
      } else {
        multiply(cblas_sgemm, a.matrix(batch), b.matrix(batch), batch);
      }
    }
  }

  // The matrices of a batch are computed at once, so they must not share their results.
  bool results_overlap() const { return batches > 1 && c.span() > 0 && c.stride < c.rows; }

  cublasStatus_t submit(cublasHandle_t handle) const {
    const auto held = lock();
    if (batches < 0 || !a.valid(batches) || !b.valid(batches) || !c.valid(batches) ||
        results_overlap()) {
      return CUBLAS_STATUS_INVALID_VALUE;
    }
    return enqueue(handle->stream, *this) ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
  }
};

}  // namespace

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
  const auto held = lock();
  *handle = new cublasContext;
  live_handles++;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  const auto held = lock();
  if (!handle) return CUBLAS_STATUS_INVALID_VALUE;
  delete handle;
  live_handles--;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t, void *workspace, size_t bytes) {
  const auto held = lock();
  const bool aligned = reinterpret_cast<uintptr_t>(workspace) % 256 == 0;
  return aligned && on_device(workspace, bytes) ? CUBLAS_STATUS_SUCCESS
                                                : CUBLAS_STATUS_INVALID_VALUE;
}

const char *cublasGetStatusString(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return "the operation completed successfully";
  if (status == CUBLAS_STATUS_INVALID_VALUE) return "an unsupported value or parameter was passed";
  return "the function failed to launch on the GPU";
}

cublasStatus_t cublasDgemmStridedBatched(cublasHandle_t handle, cublasOperation_t transa,
                                         cublasOperation_t transb, int m, int n, int k,
                                         const double *alpha, const double *a, int lda,
                                         long long stride_a, const double *b, int ldb,
                                         long long stride_b, const double *beta, double *c, int ldc,
                                         long long stride_c, int batches) {
  return Product<double>{*alpha,
                         *beta,
                         operand(a, transa, m, k, lda, stride_a),
                         operand(b, transb, k, n, ldb, stride_b),
                         operand(c, CUBLAS_OP_N, m, n, ldc, stride_c),
                         batches,
                         false}
      .submit(handle);
}

cublasStatus_t cublasDgemm(cublasHandle_t handle, cublasOperation_t transa,
                           cublasOperation_t transb, int m, int n, int k, const double *alpha,
                           const double *a, int lda, const double *b, int ldb, const double *beta,
                           double *c, int ldc) {
  return cublasDgemmStridedBatched(handle, transa, transb, m, n, k, alpha, a, lda, 0, b, ldb, 0,
                                   beta, c, ldc, 0, 1);
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t transa,
                                          cublasOperation_t transb, int m, int n, int k,
                                          const void *alpha, const void *a, cudaDataType, int lda,
                                          long long stride_a, const void *b, cudaDataType, int ldb,
                                          long long stride_b, const void *beta, void *c,
                                          cudaDataType, int ldc, long long stride_c, int batches,
                                          cublasComputeType_t compute, cublasGemmAlgo_t) {
  return Product<float>{*static_cast<const float *>(alpha) * settings.product_factor,
                        *static_cast<const float *>(beta),
                        operand(static_cast<const float *>(a), transa, m, k, lda, stride_a),
                        operand(static_cast<const float *>(b), transb, k, n, ldb, stride_b),
                        operand(static_cast<float *>(c), CUBLAS_OP_N, m, n, ldc, stride_c),
                        batches,
                        compute == CUBLAS_COMPUTE_32F_FAST_TF32 && settings.major >= 8}
      .submit(handle);
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void *alpha,
                            const void *a, cudaDataType type_a, int lda, const void *b,
                            cudaDataType type_b, int ldb, const void *beta, void *c,
                            cudaDataType type_c, int ldc, cublasComputeType_t compute,
                            cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, a, type_a, lda, 0, b,
                                    type_b, ldb, 0, beta, c, type_c, ldc, 0, 1, compute, algorithm);
}
