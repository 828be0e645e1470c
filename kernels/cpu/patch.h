// The shape of a patch of a product, for the instruction set that a file is compiled for.
#ifndef PB_CPU_PATCH_H
#define PB_CPU_PATCH_H

// A patch of PATCH_ROWS by PATCH_VECTORS accumulators all but fills the vector registers.
#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64, PATCH_VECTORS = 4 };
#elif defined(__AVX2__)
enum { VECTOR_BYTES = 32, PATCH_VECTORS = 2 };
#elif defined(__aarch64__)
enum { VECTOR_BYTES = 16, PATCH_VECTORS = 4 };
#else
enum { VECTOR_BYTES = 16, PATCH_VECTORS = 2 };
#endif
enum { PATCH_ROWS = 6 };

#endif
