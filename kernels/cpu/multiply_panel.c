// One panel of a matrix product.
//
// OpenBLAS would pack both factors however small they are, and falls back on SSE3 when a processor
// is newer than it is.
#include "kernels/cpu/multiply.h"
#include "kernels/cpu/patch.h"
#include "kernels/cpu/vector_kernels.h"
#include "kernels/math/activation.h"

enum {
  PATCH_BYTES = PATCH_VECTORS * VECTOR_BYTES,
  SLICE = 128,      // of the depth: that much of a patch's columns stays in the first cache
  FAR_BYTES = 1024  // rows further apart than this crowd into a few of its sets, and are packed
};

typedef struct panel {
  const pb_multiplication *product;
  int64_t row, column, rows, columns;
} panel;

#define real float
#define TYPED(name) name##_f32
#include "kernels/cpu/multiply_generic.h"
#undef real
#undef TYPED

#define real double
#define TYPED(name) name##_f64
#include "kernels/cpu/multiply_generic.h"  // NOLINT(readability-duplicate-include)

static void finish_panel(const panel *self) {
  const pb_multiplication *product = self->product;
  const int64_t columns = self->columns;
  for (int64_t row = self->row; row < self->row + self->rows; row++) {
    const int64_t first = row * product->out_stride + self->column;
    float *out = (float *)product->out + first;
    if (product->finish == PB_ACTIVATE) {
#pragma omp simd
      for (int64_t j = 0; j < columns; j++) out[j] = pb_activation(out[j]);
    } else {
      const float *activations = product->activations + first;
#pragma omp simd
      for (int64_t j = 0; j < columns; j++) out[j] *= pb_activation_slope(activations[j]);
    }
  }
}

void PB_FOR_SET(pb_multiply_panel)(const pb_multiplication *product, int64_t row, int64_t column) {
  const panel self = {product, row, column, pb_min(PB_PANEL_ROWS, product->rows - row),
                      pb_min(PB_PANEL_COLUMNS, product->columns - column)};
  if (product->is_upper && row >= column + self.columns) return;
  for (int64_t first = 0; first < product->depth; first += SLICE) {
    (product->is_double ? add_slice_f64 : add_slice_f32)(&self, first,
                                                         pb_min(SLICE, product->depth - first));
  }
  if (product->finish != PB_AS_IT_IS) finish_panel(&self);
}
