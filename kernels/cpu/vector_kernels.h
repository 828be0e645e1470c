// The loops where a run spends its time. They are compiled once for each instruction
// set, with PB_FOR_SET adding its name, and one set is chosen at run time.
#ifndef PB_CPU_VECTOR_KERNELS_H
#define PB_CPU_VECTOR_KERNELS_H

#include "kernels/cpu/multiply.h"
#include "kernels/cpu/scratch.h"

// weights[count], for those units.
typedef void pb_weigh_function(pb_weigher *weigher, const pb_unit *units, int64_t count,
                               pb_lanes *weights);

// One job over one block. Adds to totals[arm][layout.size], or writes the block's row values there.
typedef void pb_double_pass_function(const pb_pass *pass, const pb_job *job, const pb_block *block,
                                     pb_scratch *scratch, double *totals);

typedef void pb_prepare_function(pb_strips *strips, const pb_pass *pass, const pb_block *block,
                                 pb_scratch *scratch);

// One tile of replicates over one block. Adds to totals[job][arm][layout.size].
typedef void pb_float_pass_function(const pb_pass *pass, const pb_strips *strips, int64_t tile,
                                    pb_scratch *scratch, pb_lanes *totals);

// Vectors over rows are PB_TILE_ROWS apart. out[outputs] = coefficients[outputs][columns] * dense
typedef void pb_combine_function(const double *dense, int64_t columns, int64_t rows,
                                 const double *coefficients, int64_t outputs, double *out);

// out[a][b] = left[a] . right[b]; if `is_upper`, only where b >= a.
typedef struct pb_crossing {
  const double *left;
  int64_t left_count;
  const double *right;
  int64_t right_count;
  int64_t rows;
  bool is_upper;
  double *out;
} pb_crossing;
typedef void pb_cross_function(const pb_crossing *task);

pb_combine_function pb_combine_avx512, pb_combine_avx2, pb_combine_baseline;
pb_cross_function pb_cross_avx512, pb_cross_avx2, pb_cross_baseline;
pb_weigh_function pb_weigh_avx512, pb_weigh_avx2, pb_weigh_baseline;
pb_double_pass_function pb_double_pass_avx512, pb_double_pass_avx2, pb_double_pass_baseline;
pb_prepare_function pb_prepare_avx512, pb_prepare_avx2, pb_prepare_baseline;
pb_float_pass_function pb_float_pass_avx512, pb_float_pass_avx2, pb_float_pass_baseline;

#define PB_JOIN(name, set) name##_##set
#define PB_JOIN_EXPANDED(name, set) PB_JOIN(name, set)
#define PB_FOR_SET(name) PB_JOIN_EXPANDED(name, PB_INSTRUCTION_SET)

typedef struct pb_vector_kernels {
  const char *name;
  pb_weigh_function *weigh;
  pb_double_pass_function *double_pass;
  pb_prepare_function *prepare;
  pb_float_pass_function *float_pass;
  pb_combine_function *combine;
  pb_cross_function *cross;
  pb_multiply_panel_function *multiply_panel;
} pb_vector_kernels;

#define PB_KERNELS_OF(name, set)                                                     \
  ((pb_vector_kernels){name, pb_weigh_##set, pb_double_pass_##set, pb_prepare_##set, \
                       pb_float_pass_##set, pb_combine_##set, pb_cross_##set,        \
                       pb_multiply_panel_##set})

// The best that the processor can run, after passing over `skipped` of them.
static inline pb_vector_kernels pb_choose_kernels(int skipped) {
#ifdef __x86_64__
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  if (avx512 && skipped == 0) {
    return PB_KERNELS_OF("AVX-512", avx512);
  }
  if (avx2 && skipped == avx512) return PB_KERNELS_OF("AVX2", avx2);
#endif
  (void)skipped;
  return PB_KERNELS_OF("baseline SIMD", baseline);
}

#endif
