// The loops where the bootstrap spends its time. They are compiled once for each instruction
// set, with PB_FOR_SET adding its name, and one set is chosen at run time.
#ifndef PB_CPU_VECTOR_KERNELS_H
#define PB_CPU_VECTOR_KERNELS_H

#include "kernels/cpu/strips.h"
#include "kernels/cpu/weigher.h"

// One thread's scratch space.
typedef struct pb_float_scratch {
  pb_lanes weights[PB_STRIP_ROWS];
  pb_lanes inverses[PB_STRIP_ROWS];
  pb_lanes own[PB_STRIP_ROWS];  // offsets of the predictor, then shares of the score
  pb_lanes other[PB_STRIP_ROWS];
  pb_weigher weigher;
} pb_float_scratch;

// weights[count], for those rows of the table.
typedef void pb_weigh_function(pb_weigher *weigher, const int64_t *rows, int64_t count,
                               pb_lanes *weights);

// One tile of replicates over one block. Adds to totals[job][arm][layout.size].
typedef void pb_float_pass_function(const pb_pass *pass, const pb_strips *strips, int64_t tile,
                                    pb_float_scratch *scratch, pb_lanes *totals);

pb_weigh_function pb_weigh_avx512, pb_weigh_avx2, pb_weigh_baseline;
pb_float_pass_function pb_float_pass_avx512, pb_float_pass_avx2, pb_float_pass_baseline;

#define PB_JOIN(name, set) name##_##set
#define PB_JOIN_EXPANDED(name, set) PB_JOIN(name, set)
#define PB_FOR_SET(name) PB_JOIN_EXPANDED(name, PB_INSTRUCTION_SET)

typedef struct pb_vector_kernels {
  const char *name;
  pb_weigh_function *weigh;
  pb_float_pass_function *float_pass;
} pb_vector_kernels;

// The best that the processor can run, after passing over `skipped` of them.
static inline pb_vector_kernels pb_choose_kernels(int skipped) {
#ifdef __x86_64__
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  if (avx512 && skipped == 0) {
    return (pb_vector_kernels){"AVX-512", pb_weigh_avx512, pb_float_pass_avx512};
  }
  if (avx2 && skipped == avx512)
    return (pb_vector_kernels){"AVX2", pb_weigh_avx2, pb_float_pass_avx2};
#endif
  (void)skipped;
  return (pb_vector_kernels){"baseline SIMD", pb_weigh_baseline, pb_float_pass_baseline};
}

#endif
