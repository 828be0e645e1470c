// The emulator's stand-in for CUDA C++: with it a .cu file compiles as ordinary C++.
#ifndef PB_EMULATOR_CUDA_RUNTIME_H
#define PB_EMULATOR_CUDA_RUNTIME_H

#include <cuda_runtime_api.h>

#ifdef __cplusplus

#include <math.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <initializer_list>
#include <tuple>
#include <type_traits>
#include <utility>

#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static  // one block runs at a time

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1) noexcept
      : x(width), y(height), z(depth) {}
};

// clang-format off
struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
struct alignas(8) float2 { float x, y; };
struct alignas(16) float4 { float x, y, z, w; };
inline uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }
inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }
inline float2 make_float2(float x, float y) { return {x, y}; }
inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
// clang-format on

inline dim3 threadIdx, blockIdx, blockDim, gridDim;

struct cudaLaunchAttribute;
struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute *attrs;
  unsigned numAttrs;
};

namespace emulator {

constexpr unsigned warp_lanes = 32;
using Parcel = std::array<unsigned char, 32>;

[[noreturn]] void fail(const char *reason);
unsigned lane();

// `site` tells apart the places in the source where threads wait.
void wait_for_block(int site);

// Waits for the whole warp. Returns every lane's parcel, valid until this lane next waits.
const Parcel *exchange_in_warp(const Parcel &mine, int site);

cudaError_t launch(const cudaLaunchConfig_t &config, std::initializer_list<const void *> pointers,
                   std::function<void()> kernel);

// The bytes of `source` as another type, cut short or padded with zeros.
template <typename Target, typename Source>
Target reinterpret(const Source &source) {
  Target target{};
  std::memcpy(&target, &source, sizeof target < sizeof source ? sizeof target : sizeof source);
  return target;
}

template <typename Value>
const void *address_in(const Value &value) {
  if constexpr (std::is_pointer_v<Value>) return value;
  return nullptr;
}

}  // namespace emulator

template <typename... Parameters, typename... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...),
                               Arguments &&...arguments) {
  static_assert((sizeof(std::tuple<Parameters>) + ... + 0) <= 4096, "parameters over 4 KB");
  return [&](Parameters... values) {
    return emulator::launch(*config, {emulator::address_in(values)...}, [=] { kernel(values...); });
  }(std::forward<Arguments>(arguments)...);
}

inline void __syncthreads(int site = __builtin_LINE()) {
  emulator::wait_for_block(site);
}

template <typename Value>
Value __shfl_xor_sync(unsigned mask, Value value, unsigned flipped, int width = 32,
                      int site = __builtin_LINE()) {
  using namespace emulator;
  if (mask != ~0U || flipped >= static_cast<unsigned>(width)) fail("unsupported shuffle");
  return reinterpret<Value>(exchange_in_warp(reinterpret<Parcel>(value), site)[lane() ^ flipped]);
}

inline void __syncwarp(unsigned mask = ~0U, int site = __builtin_LINE()) {
  __shfl_xor_sync(mask, 0, 0, emulator::warp_lanes, site);
}

// Threads switch only where they wait, so a plain sum is atomic.
template <typename Integer>
Integer atomicAdd(Integer *address, std::common_type_t<Integer> value) {
  static_assert(std::is_integral_v<Integer>, "floating-point atomics are not repeatable");
  return std::exchange(*address, *address + value);
}

template <typename Left, typename Right>
std::common_type_t<Left, Right> min(Left left, Right right) {
  return right < left ? right : left;
}

template <typename Left, typename Right>
std::common_type_t<Left, Right> max(Left left, Right right) {
  return left < right ? right : left;
}

inline unsigned __float_as_uint(float value) {
  return emulator::reinterpret<unsigned>(value);
}

inline float __uint_as_float(unsigned bits) {
  return emulator::reinterpret<float>(bits);
}

// As on the device, a divisor over 2^126 gives 0.
inline float __fdividef(float dividend, float divisor) {
  return fabsf(divisor) > 0x1p126F ? dividend * 0 : dividend / divisor;
}

// glibc declares these names without exporting them.
#define __expf expf
#define __logf logf

#endif
#endif
