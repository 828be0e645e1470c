// Compiles a function for several instruction sets; the loader picks one for the processor.
#ifndef PB_BASE_CLONES_H
#define PB_BASE_CLONES_H

#ifdef __x86_64__
#define PB_CLONED __attribute__((target_clones("avx512f", "fma", "default")))
#else
#define PB_CLONED
#endif

#endif
