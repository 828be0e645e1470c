// Compiles a function for several instruction sets; the loader picks one for the processor.
#ifndef PB_BASE_CLONES_H
#define PB_BASE_CLONES_H

// Clang 14, which builds the fuzzer, cannot link cloned static functions that share a name.
#if defined(__x86_64__) && !(defined(__clang__) && __clang_major__ < 15)
#define PB_CLONED __attribute__((target_clones("avx512f", "fma", "default")))
#else
#define PB_CLONED
#endif

#endif
