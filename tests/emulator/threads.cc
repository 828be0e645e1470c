// Runs a grid, one block at a time. A thread runs until it waits; a warp runs ahead of the others
// until it meets a barrier, so a missing barrier gives a wrong result in one order or the other.
#include <cuda_pipeline.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include <vector>

#include "kernels/cuda/tensor_core.cuh"
#include "tests/emulator/device.h"
#include "tests/emulator/fibre.h"

namespace emulator {
namespace {

struct Copy {
  char *target;
  const void *source;
  size_t bytes, zeros, group;
};

struct Thread {
  dim3 index;
  unsigned number = 0;
  Fibre *fibre = nullptr;  // null unless the thread is under way
  std::vector<Copy> copies;
  size_t committed_groups = 0;
};

struct Meeting {
  unsigned arrived = 0;
  int site = 0;
};

// A lane may fill its next parcel while slower lanes still read the last, hence two sets.
struct Warp {
  Meeting meeting;
  unsigned set = 0;
  Parcel parcels[2][warp_lanes];
};

struct Scheduler {
  const std::function<void()> *kernel = nullptr;
  std::vector<Thread> threads;
  std::vector<Warp> warps;
  Meeting barrier;
  std::vector<Thread *> ready;  // the last runs next
  size_t finished = 0;
  Thread *running = nullptr;
  Fibre host{};
  std::vector<Fibre *> idle;
};

// Never destroyed, like the fibres that it keeps.
Scheduler &scheduler = *new Scheduler;

dim3 position(uint64_t number, dim3 extent) {
  return dim3(number % extent.x, number / extent.x % extent.y, number / extent.x / extent.y);
}

void make_ready(size_t first, size_t count) {
  for (size_t step = 0; step < count; step++) {
    const size_t offset = settings.reverse_order ? step : count - 1 - step;
    scheduler.ready.push_back(&scheduler.threads[first + offset]);
  }
}

void work();

// A thread takes a fibre when it starts. One that never waits hands it straight to the next.
Fibre *take_fibre() {
  if (scheduler.idle.empty()) return new_fibre(work);
  Fibre *fibre = scheduler.idle.back();
  scheduler.idle.pop_back();
  return fibre;
}

void run_next(Fibre *from) {
  if (scheduler.ready.empty()) {
    if (scheduler.finished < scheduler.threads.size()) {
      fail("deadlock: some threads wait at a barrier or shuffle that others never reach");
    }
    return switch_fibre(from, &scheduler.host);
  }
  Thread *next = scheduler.running = scheduler.ready.back();
  scheduler.ready.pop_back();
  threadIdx = next->index;
  if (!next->fibre) next->fibre = take_fibre();
  if (next->fibre != from) switch_fibre(from, next->fibre);
}

void work() {
  for (;;) {
    (*scheduler.kernel)();
    scheduler.running->copies.clear();
    scheduler.finished++;
    Fibre *fibre = std::exchange(scheduler.running->fibre, nullptr);
    scheduler.idle.push_back(fibre);
    run_next(fibre);
  }
}

// Waits for the `count` threads that start at `first`.
void meet(Meeting &meeting, int site, size_t first, size_t count) {
  if (meeting.arrived > 0 && meeting.site != site) {
    fail("divergence: threads wait at different barriers or shuffles");
  }
  meeting.site = site;
  if (++meeting.arrived == count) {
    meeting.arrived = 0;
    make_ready(first, count);
  }
  run_next(scheduler.running->fibre);
}

}  // namespace

void fail(const char *reason) {
  std::fprintf(stderr, "CUDA emulator: %s (block %u,%u,%u, thread %u,%u,%u)\n", reason, blockIdx.x,
               blockIdx.y, blockIdx.z, threadIdx.x, threadIdx.y, threadIdx.z);
  std::abort();
}

unsigned lane() {
  return scheduler.running->number % warp_lanes;
}

void wait_for_block(int site) {
  meet(scheduler.barrier, site, 0, scheduler.threads.size());
}

const Parcel *exchange_in_warp(const Parcel &mine, int site) {
  const unsigned number = scheduler.running->number / warp_lanes;
  Warp &warp = scheduler.warps[number];
  if (warp.meeting.arrived == 0) warp.set ^= 1;
  Parcel *parcels = warp.parcels[warp.set];
  parcels[lane()] = mine;
  meet(warp.meeting, site, number * warp_lanes, warp_lanes);
  return parcels;
}

void run_grid(dim3 grid, dim3 block, const std::function<void()> &kernel) {
  gridDim = grid;
  blockDim = block;
  const unsigned threads = block.x * block.y * block.z;
  scheduler.kernel = &kernel;
  scheduler.threads.resize(threads);
  scheduler.warps.resize((threads + warp_lanes - 1) / warp_lanes);
  for (unsigned number = 0; number < threads; number++) {
    scheduler.threads[number].number = number;
    scheduler.threads[number].index = position(number, block);
  }
  const uint64_t blocks = uint64_t{grid.x} * grid.y * grid.z;
  for (uint64_t step = 0; step < blocks; step++) {
    blockIdx = position(settings.reverse_order ? blocks - 1 - step : step, grid);
    scheduler.finished = 0;
    make_ready(0, threads);
    run_next(&scheduler.host);
  }
  scheduler.kernel = nullptr;
}

}  // namespace emulator

using namespace emulator;

void __pipeline_memcpy_async(void *target, const void *source, size_t bytes, size_t zeros) {
  const auto addresses = reinterpret_cast<uintptr_t>(target) | reinterpret_cast<uintptr_t>(source);
  if ((bytes != 4 && bytes != 8 && bytes != 16) || zeros > bytes || addresses % bytes) {
    fail("an asynchronous copy must be 4, 8 or 16 bytes, and aligned to its size");
  }
  if (zeros < bytes && !on_device(source, bytes - zeros)) {
    fail("an asynchronous copy reads outside device memory");
  }
  std::memset(target, 0xff, bytes);
  Thread &thread = *scheduler.running;
  thread.copies.push_back(
      {static_cast<char *>(target), source, bytes - zeros, zeros, thread.committed_groups});
}

void __pipeline_commit() {
  scheduler.running->committed_groups++;
}

void __pipeline_wait_prior(size_t prior) {
  Thread &thread = *scheduler.running;
  auto copy = thread.copies.begin();
  for (; copy != thread.copies.end() && copy->group + prior < thread.committed_groups; ++copy) {
    if (copy->bytes) std::memcpy(copy->target, copy->source, copy->bytes);
    std::memset(copy->target + copy->bytes, 0, copy->zeros);
  }
  thread.copies.erase(thread.copies.begin(), copy);
}

// Lane 4g + t holds a(g, t), a(g + 8, t), a(g, t + 4), a(g + 8, t + 4); b(t, g), b(t + 4, g);
// and d(g, 2t), d(g, 2t + 1), d(g + 8, 2t), d(g + 8, 2t + 1).
void multiply_add_tf32(float (&d)[4], const float (&a)[4], const float (&b)[2]) {
  if (settings.major < 8) fail("TF32 needs compute capability 8.0");
  struct Fragments {
    float a[4], b[2];
  } mine{};
  std::transform(a, a + 4, mine.a, truncate_to_tf32);
  std::transform(b, b + 2, mine.b, truncate_to_tf32);
  const Parcel *parcels = exchange_in_warp(reinterpret<Parcel>(mine), 0);
  const unsigned g = lane() / 4, t = lane() % 4;
  for (unsigned column = 0; column < 2; column++) {
    float upper = 0, lower = 0;
#pragma GCC unroll 4
    for (unsigned k = 0; k < 4; k++) {
      const auto left = reinterpret<Fragments>(parcels[4 * g + k]);
      const auto right = reinterpret<Fragments>(parcels[4 * (2 * t + column) + k]);
      upper += left.a[0] * right.b[0] + left.a[2] * right.b[1];
      lower += left.a[1] * right.b[0] + left.a[3] * right.b[1];
    }
    d[column] += settings.product_factor * upper;
    d[column + 2] += settings.product_factor * lower;
  }
}
