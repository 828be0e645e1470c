// A slice of a panel's sums, for multiply_panel.c, which includes this once for each `real`.
//
// The right factor's columns lie along the vector lanes and the left's values are broadcast.

typedef real TYPED(vector)
    __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real)), may_alias));

typedef struct TYPED(patch) {
  const real *left;
  int64_t row_step, depth_step;
  const real *right;  // [depth], with whole vectors in each
  int64_t right_stride;
  real *out;
  int64_t out_stride;
  int64_t rows, columns, depth;
  bool adds;
} TYPED(patch);

// A patch that overhangs the last row repeats it.
PB_INLINE void TYPED(multiply_patch)(const TYPED(patch) * patch, int vectors) {
  enum { LANES = VECTOR_BYTES / sizeof(real) };
  const real *left[PATCH_ROWS];
  for (int i = 0; i < PATCH_ROWS; i++)
    left[i] = patch->left + pb_min(i, patch->rows - 1) * patch->row_step;
  TYPED(vector) sums[PATCH_ROWS][PATCH_VECTORS] = {0};
  for (int64_t k = 0; k < patch->depth; k++) {
    const TYPED(vector) *right = (const TYPED(vector) *)(patch->right + k * patch->right_stride);
#pragma GCC unroll 6
    for (int i = 0; i < PATCH_ROWS; i++) {
#pragma GCC unroll 4
      for (int v = 0; v < vectors; v++) sums[i][v] += left[i][k * patch->depth_step] * right[v];
    }
  }
  real edge[PATCH_ROWS][PATCH_VECTORS * LANES];
  const bool is_whole = patch->rows == PATCH_ROWS && patch->columns == vectors * LANES;
#pragma GCC unroll 6
  for (int i = 0; i < PATCH_ROWS; i++) {
    TYPED(vector) *to = (TYPED(vector) *)(is_whole ? patch->out + i * patch->out_stride : edge[i]);
#pragma GCC unroll 4
    for (int v = 0; v < vectors; v++) {
      if (is_whole && patch->adds) sums[i][v] += to[v];
      to[v] = sums[i][v];
    }
  }
  for (int64_t i = 0; !is_whole && i < patch->rows; i++) {
    real *to = patch->out + i * patch->out_stride;
    for (int64_t j = 0; j < patch->columns; j++)
      to[j] = patch->adds ? to[j] + edge[i][j] : edge[i][j];
  }
}

static __attribute__((noinline)) void TYPED(run_patch)(const TYPED(patch) * patch) {
  if (patch->columns * sizeof(real) <= VECTOR_BYTES) {
    TYPED(multiply_patch)(patch, 1);
  } else {
    TYPED(multiply_patch)(patch, PATCH_VECTORS);
  }
}

// to[depth][width] = from[k * depth_step + j * step], with zeros from `count` on.
PB_INLINE void TYPED(pack)(const real *from, int64_t depth, int64_t depth_step, int64_t count,
                           int64_t step, int64_t width, real *to) {
  if (count == width && step == 1) {
    for (int64_t k = 0; k < depth; k++)
      memcpy(to + k * width, from + k * depth_step, width * sizeof(real));
    return;
  }
  if (count < width) memset(to, 0, depth * width * sizeof(real));
  for (int64_t j = 0; j < count; j++) {
#pragma GCC unroll 4
    for (int64_t k = 0; k < depth; k++) to[k * width + j] = from[k * depth_step + j * step];
  }
}

static void TYPED(add_slice)(const panel *self, int64_t first, int64_t depth) {
  enum { WIDTH = PATCH_BYTES / sizeof(real), FAR = FAR_BYTES / sizeof(real) };
  _Alignas(64) real packed_left[PB_PANEL_ROWS * SLICE];
  _Alignas(64) real packed_right[SLICE * WIDTH];
  const pb_multiplication *product = self->product;
  const pb_multiplicand a = product->left;
  const pb_multiplicand b = product->right;
  TYPED(patch)
  patch = {.row_step = a.is_transposed ? 1 : a.stride,
           .depth_step = a.is_transposed ? a.stride : 1,
           .out_stride = product->out_stride,
           .depth = depth,
           .adds = product->adds || first > 0};
  const real *left = (const real *)a.values + self->row * patch.row_step + first * patch.depth_step;
  int64_t left_step = patch.row_step;  // from patch to patch, for each row
  if (patch.depth_step >= FAR) {
    for (int64_t i = 0; i < self->rows; i += PATCH_ROWS) {
      TYPED(pack)
      (left + i, depth, a.stride, pb_min(PATCH_ROWS, self->rows - i), 1, PATCH_ROWS,
       packed_left + i * SLICE);
    }
    left = packed_left;
    left_step = SLICE;
    patch.depth_step = PATCH_ROWS;
  }
  const int64_t column_step = b.is_transposed ? b.stride : 1;
  for (int64_t column = self->column; column < self->column + self->columns; column += WIDTH) {
    patch.columns = pb_min(WIDTH, product->columns - column);
    patch.right_stride = b.is_transposed ? 1 : b.stride;
    patch.right = (const real *)b.values + column * column_step + first * patch.right_stride;
    if (b.is_transposed || b.stride >= FAR || patch.columns < WIDTH) {
      TYPED(pack)
      (patch.right, depth, patch.right_stride, patch.columns, column_step, WIDTH, packed_right);
      patch.right = packed_right;
      patch.right_stride = WIDTH;
    }
    for (int64_t i = 0; i < self->rows; i += PATCH_ROWS) {
      if (product->is_upper && self->row + i >= column + WIDTH) break;
      patch.rows = pb_min(PATCH_ROWS, self->rows - i);
      patch.left = left + i * left_step;
      patch.out = (real *)product->out + (self->row + i) * product->out_stride + column;
      TYPED(run_patch)(&patch);
    }
  }
}
