// What follows a network's product, with a thread for each cell.
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/multiply.h"
#include "kernels/math/activation.h"

namespace {

__global__ void finish_cells(pb_multiplication product) {
  const int64_t cell = thread_index();
  if (cell >= product.rows * product.columns) return;
  const int64_t at = cell / product.columns * product.out_stride + cell % product.columns;
  float *out = static_cast<float *>(product.out) + at;
  *out = product.finish == PB_ACTIVATE ? pb_activation(*out)
                                       : *out * pb_activation_slope(product.activations[at]);
}

}  // namespace

cudaError_t pb_launch_finish(cudaStream_t stream, const pb_multiplication *product) {
  return launch(finish_cells, grid_for(product->rows * product->columns), stream, *product);
}
