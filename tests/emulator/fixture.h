// A stream and device arrays for the emulator's own tests.
#ifndef PB_EMULATOR_FIXTURE_H
#define PB_EMULATOR_FIXTURE_H

#include <cuda_runtime.h>
#include <emulator.h>
#include <gmock/gmock.h>

#include <vector>

class Emulator : public testing::Test {
 protected:
  void SetUp() override {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    emulator::reset();
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  }

  void TearDown() override {
    for (void *array : arrays) EXPECT_EQ(cudaFree(array), cudaSuccess);
    cudaStreamDestroy(stream);
    EXPECT_EQ(emulator::live_objects(), 0);
  }

  template <typename Value = float>
  Value *allocate(size_t count) {
    EXPECT_EQ(cudaMalloc(&arrays.emplace_back(), count * sizeof(Value)), cudaSuccess);
    return static_cast<Value *>(arrays.back());
  }

  template <typename Value = float>
  Value *upload(const std::vector<Value> &values) {
    auto *array = allocate<Value>(values.size());
    cudaMemcpyAsync(array, values.data(), values.size() * sizeof(Value), cudaMemcpyHostToDevice,
                    stream);
    return array;
  }

  template <typename Value>
  std::vector<Value> download(const Value *array, size_t count) {
    std::vector<Value> values(count);
    cudaMemcpyAsync(values.data(), array, count * sizeof(Value), cudaMemcpyDeviceToHost, stream);
    return values;
  }

  template <typename Kernel, typename... Arguments>
  cudaError_t run(dim3 grid, dim3 block, Kernel kernel, Arguments... arguments) {
    const cudaLaunchConfig_t config{grid, block, 0, stream, nullptr, 0};
    const cudaError_t error = cudaLaunchKernelEx(&config, kernel, arguments...);
    cudaStreamSynchronize(stream);
    return error;
  }

  cudaStream_t stream = nullptr;
  std::vector<void *> arrays;
};

#endif
