#include <cuda_pipeline.h>
#include <curand_kernel.h>

#include <numeric>

#include "kernels/cuda/tensor_core.cuh"
#include "tests/emulator/fixture.h"

namespace {

using testing::Each;
using testing::ElementsAre;
using testing::IsNan;

__global__ void count_visits(unsigned *visits) {
  const unsigned block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  const unsigned thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  atomicAdd(&visits[block * blockDim.x * blockDim.y * blockDim.z + thread], 1);
}

TEST_F(Emulator, RunsEveryThreadOnce) {
  unsigned *visits = upload(std::vector<unsigned>(24 * 30));
  run({2, 3, 4}, {5, 2, 3}, count_visits, visits);
  EXPECT_THAT(download(visits, 24 * 30), Each(1));
}

__global__ void sum_thread_numbers(double *totals) {
  __shared__ double of_warp[32];
  double total = threadIdx.x;
  for (int flipped = 16; flipped > 0; flipped /= 2) total += __shfl_xor_sync(~0U, total, flipped);
  of_warp[threadIdx.x / 32] = total;
  __syncthreads();
  if (threadIdx.x == 0) totals[blockIdx.x] = std::accumulate(of_warp, of_warp + 32, 0.0);
}

TEST_F(Emulator, ReducesWithShufflesAndABarrierInBothOrders) {
  for (bool reverse : {false, true}) {
    emulator::settings.reverse_order = reverse;
    auto *totals = allocate<double>(3);
    run(3, 1024, sum_thread_numbers, totals);
    EXPECT_THAT(download(totals, 3), Each(1023 * 1024 / 2));
  }
}

__global__ void race(float *winner) {
  *winner = threadIdx.x;
}

TEST_F(Emulator, ARaceDependsOnTheOrder) {
  float *winners = allocate(2);
  run(1, 64, race, winners);
  emulator::settings.reverse_order = true;
  run(1, 64, race, winners + 1);
  EXPECT_THAT(download(winners, 2), ElementsAre(63, 0));
}

__global__ void leave_before_barrier() {
  if (threadIdx.x != 5) __syncthreads();
}

__global__ void split_barrier() {
  if (threadIdx.x < 32) __syncthreads();
  if (threadIdx.x >= 32) __syncthreads();
}

__global__ void shuffle() {
  __shfl_xor_sync(~0U, 1.0F, 1);
}

TEST_F(Emulator, StopsOnUndefinedBehaviour) {
  EXPECT_DEATH(run(1, 64, leave_before_barrier), "deadlock");
  EXPECT_DEATH(run(1, 64, split_barrier), "divergence");
  EXPECT_DEATH(run(1, 48, shuffle), "deadlock");
  float on_host = 0;
  EXPECT_DEATH(run(1, 1, race, &on_host), "cannot reach");
}

TEST_F(Emulator, EnforcesLaunchLimits) {
  EXPECT_EQ(run(0, 32, shuffle), cudaErrorInvalidConfiguration);
  EXPECT_EQ(run({1, 65536}, 32, shuffle), cudaErrorInvalidConfiguration);
  EXPECT_EQ(run(1, {32, 33}, shuffle), cudaErrorInvalidConfiguration);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidConfiguration);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

__global__ void copy_in_two_groups(const float *source, float *seen) {
  __shared__ __align__(16) float staged[2];
  for (int group = 0; group < 2; group++) {
    __pipeline_memcpy_async(staged + group, source + group, sizeof(float));
    __pipeline_commit();
  }
  for (int prior : {2, 1, 0}) {
    __pipeline_wait_prior(prior);
    for (float value : staged) *seen++ = value;
  }
}

TEST_F(Emulator, PipelinedCopiesArriveAtTheWait) {
  float *seen = allocate(6);
  run(1, 1, copy_in_two_groups, upload({3, 4}), seen);
  EXPECT_THAT(download(seen, 6), ElementsAre(IsNan(), IsNan(), 3, IsNan(), 3, 4));
}

// Row-major matrices with 8 columns.
__global__ void multiply(const float *a, const float *b, float *d) {
  const unsigned g = threadIdx.x / 4, t = threadIdx.x % 4;
  float sums[4] = {1, 1, 1, 1};
  multiply_add_tf32(sums,
                    {a[8 * g + t], a[8 * (g + 8) + t], a[8 * g + t + 4], a[8 * (g + 8) + t + 4]},
                    {b[8 * t + g], b[8 * (t + 4) + g]});
  for (int item = 0; item < 4; item++) d[8 * (g + item / 2 * 8) + 2 * t + item % 2] = sums[item];
}

TEST_F(Emulator, TensorCoresMultiplyTruncatedInputs) {
  std::vector<float> a(128), b(64), expected(128, 1);
  std::iota(a.begin(), a.end(), 1);
  std::iota(b.begin(), b.end(), -20);
  for (int cell = 0; cell < 128; cell++) {
    for (int k = 0; k < 8; k++) expected[cell] += a[cell / 8 * 8 + k] * b[8 * k + cell % 8];
  }
  for (float &value : a) value *= 1 + 0x1p-12F;
  float *d = allocate(128);
  run(1, 32, multiply, upload(a), upload(b), d);
  EXPECT_EQ(download(d, 128), expected);
}

// The known answer that Random123's authors publish, made from the digits of pi.
TEST_F(Emulator, PhiloxMatchesThePublishedVector) {
  const uint4 words = curand_Philox4x32_10({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
                                           {0xa4093822, 0x299f31d0});
  EXPECT_THAT((std::array{words.x, words.y, words.z, words.w}),
              ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

}  // namespace
