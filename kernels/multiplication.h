// A product of dense matrices, as it crosses the seam.
#ifndef PB_KERNELS_MULTIPLICATION_H
#define PB_KERNELS_MULTIPLICATION_H

#include <stdbool.h>
#include <stdint.h>

// Stored row by row.
typedef struct pb_multiplicand {
  const void *values;
  int64_t stride;      // in values, between the stored rows
  bool is_transposed;  // the factor is the transpose of what is stored
  bool is_twin;        // `values` points into a twin, and so needs no copy
} pb_multiplicand;

// What then happens to each cell of a product in float, so that a network's layers need not leave
// the device.
typedef enum pb_finish {
  PB_AS_IT_IS,
  PB_ACTIVATE,    // it becomes pb_activation of itself
  PB_TIMES_SLOPE  // it is multiplied by pb_activation_slope of the same cell of `activations`
} pb_finish;

// out[rows][columns] = left[rows][depth] * right[depth][columns]. No extent is 0, and none, nor a
// stride, is past INT_MAX. `out` shares no cell with a factor.
typedef struct pb_multiplication {
  int64_t rows, columns, depth;
  bool is_double;  // or float: all three matrices, and the sums
  pb_multiplicand left, right;
  void *out;
  int64_t out_stride;
  bool out_is_twin;
  bool adds;      // to what `out` holds
  bool is_upper;  // the cells below the diagonal are not wanted, and may be left with any value
  pb_finish finish;
  const float *activations;  // laid out as `out` is, and a twin if that is
} pb_multiplication;

#endif
