// What the parts of the emulator need from each other.
#ifndef PB_EMULATOR_DEVICE_H
#define PB_EMULATOR_DEVICE_H

#include <cuda_runtime.h>
#include <emulator.h>

#include <mutex>

namespace emulator {

// Every call of the runtime holds this lock, so host threads take turns.
std::unique_lock<std::recursive_mutex> lock();

inline thread_local int current_device = 0;
inline int64_t live_handles = 0;

// Notes `error` for cudaGetLastError, and returns it.
cudaError_t report(cudaError_t error);

// Whether the range lies within one allocation on the current device, or one of pinned memory.
bool on_device(const void *pointer, size_t bytes);
bool pinned(const void *pointer, size_t bytes);

// `work` runs when a synchronisation needs it, and no sooner.
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);

void run_grid(dim3 grid, dim3 block, const std::function<void()> &kernel);

// Keeps the 10 leading bits of the significand.
inline float truncate_to_tf32(float value) {
  return __uint_as_float(__float_as_uint(value) & 0xffffe000U);
}

}  // namespace emulator

#endif
