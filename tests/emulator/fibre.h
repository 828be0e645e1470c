// A stack that can be left and resumed without a system call.
#ifndef PB_EMULATOR_FIBRE_H
#define PB_EMULATOR_FIBRE_H

#include <setjmp.h>

#include <cstddef>

namespace emulator {

struct Fibre {
  jmp_buf registers;
  void (*entry)();  // never returns; null once the fibre has started
  const void *stack;
  size_t stack_bytes;
};

// Fibres are reused and never freed. A zeroed `Fibre` stands for the calling thread's own stack.
Fibre *new_fibre(void (*entry)());
void switch_fibre(Fibre *from, Fibre *to);

}  // namespace emulator

#endif
