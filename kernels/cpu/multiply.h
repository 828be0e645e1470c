// The CPU's matrix product.
#ifndef PB_CPU_MULTIPLY_H
#define PB_CPU_MULTIPLY_H

#include "kernels/multiplication.h"

// The most cells of `out` in one thread's task. Both are multiples of every patch's sides.
enum { PB_PANEL_ROWS = 192, PB_PANEL_COLUMNS = 256 };

// The panel whose first cell is there.
typedef void pb_multiply_panel_function(const pb_multiplication *product, int64_t row,
                                        int64_t column);
pb_multiply_panel_function pb_multiply_panel_avx512, pb_multiply_panel_avx2,
    pb_multiply_panel_baseline;

void pb_multiply_on_cpu(const pb_multiplication *product, int threads, int variant);

#endif
