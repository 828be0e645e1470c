#include <cublas_v2.h>

#include "tests/emulator/fixture.h"

namespace {

using testing::Each;
using testing::ElementsAre;
using testing::IsNan;

TEST_F(Emulator, FreshMemoryIsNaN) {
  EXPECT_THAT(download(allocate(3), 3), Each(IsNan()));
  EXPECT_THAT(download(allocate<double>(3), 3), Each(IsNan()));
}

TEST_F(Emulator, PinnedMemoryIsReadLateAndPageableMemoryAtOnce) {
  void *block = nullptr;
  ASSERT_EQ(cudaMallocHost(&block, sizeof(float)), cudaSuccess);
  float pageable = 1, *pinned = new (block) float(1), *device = allocate(2);
  cudaMemcpyAsync(device, &pageable, sizeof(float), cudaMemcpyHostToDevice, stream);
  cudaMemcpyAsync(device + 1, pinned, sizeof(float), cudaMemcpyHostToDevice, stream);
  pageable = *pinned = 2;
  EXPECT_THAT(download(device, 2), ElementsAre(1, pageable));
  cudaMemcpyAsync(pinned, device, sizeof(float), cudaMemcpyDeviceToHost, stream);
  EXPECT_EQ(*pinned, 2);
  cudaStreamSynchronize(stream);
  EXPECT_EQ(*pinned, 1);
  cudaFreeHost(block);
}

TEST_F(Emulator, AnEventRunsAnotherStreamOnlyAsFarAsItsRecord) {
  cudaStream_t other = nullptr;
  cudaEvent_t event = nullptr;
  cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  float *values = allocate(2);
  cudaMemsetAsync(values, 0, sizeof(float), other);
  cudaEventRecord(event, other);
  cudaMemsetAsync(values + 1, 0, sizeof(float), other);
  EXPECT_THAT(download(values, 2), Each(IsNan()));
  cudaStreamWaitEvent(stream, event, 0);
  cudaEventRecord(event, other);
  EXPECT_THAT(download(values, 2), ElementsAre(0, IsNan()));
  cudaEventSynchronize(event);
  EXPECT_THAT(download(values, 2), Each(0));
  cudaEventDestroy(event);
  cudaStreamDestroy(other);
}

TEST_F(Emulator, RefusesWrongRangesDirectionsAndDevices) {
  float host[3] = {}, *device = allocate(2);
  EXPECT_EQ(cudaMemcpyAsync(device, host, 12, cudaMemcpyHostToDevice, stream),
            cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemcpyAsync(device, host, 4, cudaMemcpyDeviceToHost, stream),
            cudaErrorInvalidValue);
  EXPECT_EQ(cudaSetDevice(2), cudaErrorInvalidDevice);
  EXPECT_EQ(cudaSetDevice(1), cudaSuccess);
  EXPECT_EQ(cudaMemsetAsync(allocate(1), 0, 4, stream), cudaErrorInvalidResourceHandle);
}

TEST_F(Emulator, AllocationsFailWhenFullOrWhenAsked) {
  emulator::settings.memory_bytes = 1000;
  emulator::settings.failing_allocation = 2;
  allocate<char>(600);
  void *refused = nullptr;
  EXPECT_EQ(cudaMallocHost(&refused, 1), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaMalloc(&refused, 401), cudaErrorMemoryAllocation);
  allocate<char>(400);
  EXPECT_EQ(emulator::counts.peak_bytes, 1000);
}

class EmulatedCublas : public Emulator {
 protected:
  void SetUp() override {
    Emulator::SetUp();
    cublasCreate(&handle);
    cublasSetStream(handle, stream);
  }

  void TearDown() override {
    cublasDestroy(handle);
    Emulator::TearDown();
  }

  float times_three(float value, cublasComputeType_t compute) {
    const float one = 1, zero = 0;
    float *result = allocate(1);
    cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &one, upload({value}), CUDA_R_32F, 1,
                 upload({3}), CUDA_R_32F, 1, &zero, result, CUDA_R_32F, 1, compute,
                 CUBLAS_GEMM_DEFAULT);
    return download(result, 1)[0];
  }

  cublasHandle_t handle = nullptr;
};

TEST_F(EmulatedCublas, MultipliesBatchesAndChecksOperands) {
  const double one = 1, on_host[4] = {};
  const double *a = upload<double>({1, 2, 3, 4}), *b = upload<double>({1, 10, 100, 1000});
  double *c = upload<double>({5, 5, 5, 5});
  const auto multiply = [&](const double *left, int leading, int batches) {
    return cublasDgemmStridedBatched(handle, CUBLAS_OP_T, CUBLAS_OP_N, 2, 1, 2, &one, left, leading,
                                     0, b, 2, 2, &one, c, 2, 2, batches);
  };
  EXPECT_EQ(multiply(a, 1, 2), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(multiply(a, 2, 3), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(multiply(on_host, 2, 2), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(multiply(a, 2, 2), CUBLAS_STATUS_SUCCESS);
  EXPECT_THAT(download(c, 4), ElementsAre(26, 48, 2105, 4305));
}

TEST_F(EmulatedCublas, RoundsToTf32OnlyWhenAskedAndAble) {
  const float value = 1 + 0x3p-12F;
  EXPECT_EQ(times_three(value, CUBLAS_COMPUTE_32F), 3 * value);
  EXPECT_EQ(times_three(value, CUBLAS_COMPUTE_32F_FAST_TF32), 3 * (1 + 0x1p-10F));
  emulator::settings.major = 7;
  EXPECT_EQ(times_three(value, CUBLAS_COMPUTE_32F_FAST_TF32), 3 * value);
}

TEST_F(EmulatedCublas, CorruptsProductsWhenAsked) {
  emulator::settings.product_factor = 2;
  EXPECT_EQ(times_three(1, CUBLAS_COMPUTE_32F), 6);
}

}  // namespace
