// Compiled without sanitizers or fortification, which take a jump between stacks for a defect.
#undef _FORTIFY_SOURCE

#include "tests/emulator/fibre.h"

#include <cuda_runtime.h>
#include <sys/mman.h>
#include <ucontext.h>

#ifdef PB_SANITIZE
#include <sanitizer/common_interface_defs.h>
#else
#define __sanitizer_start_switch_fiber(...)
#define __sanitizer_finish_switch_fiber(...)
#endif

// The built-in pair saves three words and is not intercepted. Clang has it only on x86.
#if defined(__clang__) && !defined(__x86_64__)
#define SAVE(registers) _setjmp(registers)
#define RESTORE(registers) _longjmp(registers, 1)
#else
#define SAVE(registers) __builtin_setjmp(reinterpret_cast<void **>(registers))
#define RESTORE(registers) __builtin_longjmp(reinterpret_cast<void **>(registers), 1)
#endif

namespace emulator {
namespace {

constexpr size_t stack_bytes = 256 << 10, guard_bytes = 64 << 10;

Fibre *leaving, *entering;

// Also learns the bounds of the stack just left, which for a thread's own are not known otherwise.
void arrive([[maybe_unused]] void *fake_stack) {
  __sanitizer_finish_switch_fiber(fake_stack, &leaving->stack, &leaving->stack_bytes);
}

void begin() {
  arrive(nullptr);
  std::exchange(entering->entry, nullptr)();
}

__attribute__((noinline)) void start(Fibre *fibre) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = const_cast<void *>(fibre->stack);
  context.uc_stack.ss_size = fibre->stack_bytes;
  makecontext(&context, begin, 0);
  setcontext(&context);
}

__attribute__((noinline)) void enter(Fibre *fibre) {
  if (fibre->entry) start(fibre);
  RESTORE(fibre->registers);
}

}  // namespace

Fibre *new_fibre(void (*entry)()) {
  void *region = mmap(nullptr, guard_bytes + stack_bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (region == MAP_FAILED || mprotect(region, guard_bytes, PROT_NONE)) fail("no room for a stack");
  // Stacks of one size would all start in the same cache set.
  static size_t made = 0;
  const size_t stagger = made++ % 64 * 320;
  return new Fibre{{}, entry, static_cast<char *>(region) + guard_bytes, stack_bytes - stagger};
}

void switch_fibre(Fibre *from, Fibre *to) {
  void *fake_stack = nullptr;
  leaving = from;
  entering = to;
  __sanitizer_start_switch_fiber(&fake_stack, to->stack, to->stack_bytes);
  if (!SAVE(from->registers)) enter(to);
  arrive(fake_stack);
}

}  // namespace emulator
