// Threads share out the panels of a product. A cell's sum is never split between them, so the bits
// do not depend on their number.
#include "kernels/cpu/multiply.h"

#include <omp.h>

#include "kernels/cpu/vector_kernels.h"

static const double least_shared_work = 4e6;  // multiply-adds that repay waking the threads

static void multiply_panel(const pb_multiplication *product, int variant, int64_t panel) {
  const int64_t across = pb_divide_up(product->columns, PB_PANEL_COLUMNS);
  pb_choose_kernels(variant).multiply_panel(product, panel / across * PB_PANEL_ROWS,
                                            panel % across * PB_PANEL_COLUMNS);
}

void pb_multiply_on_cpu(const pb_multiplication *product, int threads, int variant) {
  const int64_t panels =
      pb_divide_up(product->rows, PB_PANEL_ROWS) * pb_divide_up(product->columns, PB_PANEL_COLUMNS);
  const double work = (double)product->rows * product->columns * product->depth;
  if (panels == 1 || work < least_shared_work || omp_in_parallel()) {
    for (int64_t panel = 0; panel < panels; panel++) multiply_panel(product, variant, panel);
    return;
  }
#pragma omp parallel for schedule(dynamic) num_threads(threads)
  for (int64_t panel = 0; panel < panels; panel++) multiply_panel(product, variant, panel);
}
