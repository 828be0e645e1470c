// Devices and errors.
#include "tests/emulator/device.h"

using namespace emulator;

namespace {

thread_local cudaError_t last_error = cudaSuccess;

cudaError_t check_device(int device) {
  const bool exists = device >= 0 && device < settings.device_count;
  return exists ? cudaSuccess : report(cudaErrorInvalidDevice);
}

}  // namespace

std::unique_lock<std::recursive_mutex> emulator::lock() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

cudaError_t emulator::report(cudaError_t error) {
  return last_error = error;
}

void emulator::reset() {
  cudaDeviceSynchronize();
  settings = {};
  counts = {};
  current_device = 0;
  last_error = cudaSuccess;
}

// Like CUDA, leaves the count unwritten when it fails.
cudaError_t cudaGetDeviceCount(int *count) {
  if (settings.device_count == 0) return report(cudaErrorNoDevice);
  *count = settings.device_count;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  const cudaError_t error = check_device(device);
  if (!error) current_device = device;
  return error;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device) {
  *properties = {"CUDA emulator", settings.memory_bytes,    settings.major,
                 settings.minor,  settings.multiprocessors, settings.l2_bytes};
  return check_device(device);
}

cudaError_t cudaGetLastError(void) {
  return std::exchange(last_error, cudaSuccess);
}

const char *cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaSuccess:
      return "no error";
    case cudaErrorInvalidValue:
      return "invalid argument";
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorInvalidConfiguration:
      return "invalid configuration argument";
    case cudaErrorInsufficientDriver:
      return "the driver is too old";
    case cudaErrorNoDevice:
      return "no CUDA-capable device is detected";
    case cudaErrorInvalidDevice:
      return "invalid device ordinal";
    case cudaErrorInvalidResourceHandle:
      return "invalid resource handle";
  }
  return "unknown error";
}
