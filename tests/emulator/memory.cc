// Device and pinned memory, and copies between them. Each allocation is a heap block of its own,
// so AddressSanitizer sees an overrun.
#include <algorithm>
#include <cstdlib>
#include <map>
#include <vector>

#include "tests/emulator/device.h"

using namespace emulator;

namespace {

constexpr int pinned_place = -1, pageable_place = -2;  // devices count from 0

struct Allocation {
  size_t bytes;
  int place;
};

std::map<uintptr_t, Allocation, std::greater<>> allocations;

int place_of(const void *pointer, size_t bytes) {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  const auto found = allocations.lower_bound(address);
  if (found == allocations.end()) return pageable_place;
  const bool inside = address - found->first + bytes <= found->second.bytes;
  return inside ? found->second.place : pageable_place;
}

size_t bytes_in_use() {
  size_t total = 0;
  for (const auto &entry : allocations) {
    if (entry.second.place == current_device) total += entry.second.bytes;
  }
  return total;
}

cudaError_t allocate(void **pointer, size_t bytes, int place) {
  const auto held = lock();
  *pointer = nullptr;
  const bool fits = place == pinned_place || bytes_in_use() + bytes <= settings.memory_bytes;
  if (++counts.allocations == settings.failing_allocation || !fits) {
    return report(cudaErrorMemoryAllocation);
  }
  if (bytes == 0) return cudaSuccess;
  if (posix_memalign(pointer, 256, bytes)) return report(cudaErrorMemoryAllocation);
  std::memset(*pointer, 0xff, bytes);  // NaN as float and as double
  allocations[reinterpret_cast<uintptr_t>(*pointer)] = {bytes, place};
  counts.peak_bytes = std::max(counts.peak_bytes, bytes_in_use());
  return cudaSuccess;
}

cudaError_t release(void *pointer, bool expect_pinned) {
  const auto held = lock();
  if (!pointer) return cudaSuccess;
  const auto found = allocations.find(reinterpret_cast<uintptr_t>(pointer));
  if (found == allocations.end() || (found->second.place == pinned_place) != expect_pinned) {
    return report(cudaErrorInvalidValue);
  }
  cudaDeviceSynchronize();
  allocations.erase(found);
  std::free(pointer);
  return cudaSuccess;
}

// Whether one end of a copy is where its kind says, and does not run off an allocation.
bool valid_end(const void *pointer, size_t bytes, bool device) {
  if (device) return on_device(pointer, bytes);
  return pinned(pointer, bytes) || (pointer && place_of(pointer, 1) == pageable_place);
}

}  // namespace

bool emulator::on_device(const void *pointer, size_t bytes) {
  return place_of(pointer, bytes) == current_device;
}

bool emulator::pinned(const void *pointer, size_t bytes) {
  return place_of(pointer, bytes) == pinned_place;
}

int64_t emulator::live_objects() {
  const auto held = lock();
  return live_handles + allocations.size();
}

cudaError_t cudaMemGetInfo(size_t *available, size_t *total) {
  const auto held = lock();
  *total = settings.memory_bytes;
  *available = *total - std::min(*total, bytes_in_use());
  return cudaSuccess;
}

cudaError_t cudaMalloc(void **pointer, size_t bytes) {
  return allocate(pointer, bytes, current_device);
}

cudaError_t cudaMallocHost(void **pointer, size_t bytes) {
  return allocate(pointer, bytes, pinned_place);
}

cudaError_t cudaFree(void *pointer) {
  return release(pointer, false);
}

cudaError_t cudaFreeHost(void *pointer) {
  return release(pointer, true);
}

// Pageable memory is read or written before the call returns; pinned memory only when the stream
// gets there.
cudaError_t cudaMemcpyAsync(void *target, const void *source, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const auto held = lock();
  if (bytes == 0) return cudaSuccess;
  if (!valid_end(target, bytes, kind != cudaMemcpyDeviceToHost) ||
      !valid_end(source, bytes, kind != cudaMemcpyHostToDevice)) {
    return report(cudaErrorInvalidValue);
  }
  if (place_of(source, bytes) == pageable_place) {
    const auto *first = static_cast<const char *>(source);
    return enqueue(stream, [target, staged = std::vector<char>(first, first + bytes)] {
      std::memcpy(target, staged.data(), staged.size());
    });
  }
  const cudaError_t error = enqueue(stream, [=] { std::memcpy(target, source, bytes); });
  return error || place_of(target, bytes) != pageable_place ? error : cudaStreamSynchronize(stream);
}

cudaError_t cudaMemcpy2DAsync(void *target, size_t target_pitch, const void *source,
                              size_t source_pitch, size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  if (width > target_pitch || width > source_pitch) return report(cudaErrorInvalidValue);
  cudaError_t error = cudaSuccess;
  for (size_t row = 0; row < height && !error; row++) {
    error = cudaMemcpyAsync(static_cast<char *>(target) + row * target_pitch,
                            static_cast<const char *>(source) + row * source_pitch, width, kind,
                            stream);
  }
  return error;
}

cudaError_t cudaMemsetAsync(void *target, int value, size_t bytes, cudaStream_t stream) {
  const auto held = lock();
  if (bytes == 0) return cudaSuccess;
  if (!on_device(target, bytes)) return report(cudaErrorInvalidValue);
  return enqueue(stream, [=] { std::memset(target, value, bytes); });
}
