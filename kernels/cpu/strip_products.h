// A strip of the design times a tile of replicates, for float_pass.c.
//
// The replicates lie along the vector lanes and the design's values are broadcast, so nothing is
// packed, and dense and sparse columns meet in the same layout.
#ifndef PB_CPU_STRIP_PRODUCTS_H
#define PB_CPU_STRIP_PRODUCTS_H

#include "kernels/cpu/patch.h"
#include "kernels/cpu/vector_kernels.h"

enum { VECTOR = VECTOR_BYTES / sizeof(float), LINE_VECTORS = PB_LANES / VECTOR };

typedef float vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(float)), may_alias));

typedef struct strip {
  const pb_strip_matrix *matrix;
  const float *dense;         // [dense_count][PB_STRIP_ROWS]
  const int32_t *row_starts;  // [rows + 1]
  int64_t rows;
  int64_t pitch;  // between the rows of the lanes that it is multiplied with
  int64_t span;   // its number, if the matrix has spans
} strip;

// Forward:  out[first + i] = sum over slots k of z(first + i, k) * in[column of k].
// Backward: out[column of first + i] += sum over rows k of z(k, first + i) * in[k].
PB_INLINE void multiply_patch(const strip *z, bool forward, bool squared, int64_t first, int lines,
                              const pb_lanes *in, pb_lanes *out) {
  const int32_t *columns = z->matrix->dense_columns;
  const int64_t depth = forward ? z->matrix->dense_count : z->rows;
  const int64_t line_step = forward ? 1 : PB_STRIP_ROWS;
  const int64_t depth_step = forward ? PB_STRIP_ROWS : 1;
  for (int part = 0; part < LINE_VECTORS; part += PATCH_VECTORS) {
    vector sums[PATCH_ROWS][PATCH_VECTORS] = {0};
    for (int64_t k = 0; k < depth; k++) {
      const vector *factors = (const vector *)in[forward ? columns[k] : k * z->pitch] + part;
#pragma GCC unroll 6
      for (int i = 0; i < lines; i++) {
        const float cell = z->dense[(first + i) * line_step + k * depth_step];
        const float value = squared ? cell * cell : cell;
#pragma GCC unroll 4
        for (int v = 0; v < PATCH_VECTORS; v++) sums[i][v] += value * factors[v];
      }
    }
#pragma GCC unroll 6
    for (int i = 0; i < lines; i++) {
      vector *to = (vector *)out[forward ? (first + i) * z->pitch : columns[first + i]] + part;
#pragma GCC unroll 4
      for (int v = 0; v < PATCH_VECTORS; v++) {
        if (!forward) sums[i][v] += to[v];
        to[v] = sums[i][v];
      }
    }
  }
}

// The strip from `row` on, of a span that has several.
PB_INLINE strip strip_from(const strip *z, int64_t row) {
  strip part = *z;
  part.dense += row * z->matrix->dense_count;
  part.rows = pb_min(PB_STRIP_ROWS, z->rows - row);
  return part;
}

PB_INLINE bool is_zero(const float *lanes) {
  uint32_t bits = 0;
#pragma omp simd reduction(| : bits)
  for (int i = 0; i < PB_LANES; i++) bits |= pb_float_bits(lanes[i]);
  return bits << 1 == 0;
}

// Passes over a column that no lane moves.
static void forward_by_column(const strip *z, const pb_lanes *offsets, pb_lanes *out) {
  const pb_strip_matrix *matrix = z->matrix;
  const pb_column_entry *entry = matrix->entries + z->row_starts[0];
  const int64_t pitch = z->pitch;
  for (int32_t run = matrix->span_runs[z->span]; run < matrix->span_runs[z->span + 1]; run++) {
    const pb_column_entry *end = matrix->entries + matrix->runs[run].end;
    const float *lanes = offsets[matrix->runs[run].column];
    if (is_zero(lanes)) entry = end;
    vector factors[LINE_VECTORS];
    for (int v = 0; v < LINE_VECTORS; v++) factors[v] = ((const vector *)lanes)[v];
    for (; entry < end; entry++) {
      vector *to = (vector *)out[entry->row * pitch];
      const float value = entry->value;
      for (int v = 0; v < LINE_VECTORS; v++) to[v] += value * factors[v];
    }
  }
}

PB_INLINE void backward_by_column(const strip *z, bool squared, const pb_lanes *shares,
                                  pb_lanes *scores) {
  const pb_strip_matrix *matrix = z->matrix;
  const pb_column_entry *entry = matrix->entries + z->row_starts[0];
  for (int32_t run = matrix->span_runs[z->span]; run < matrix->span_runs[z->span + 1]; run++) {
    vector *to = (vector *)scores[matrix->runs[run].column];
    vector sums[LINE_VECTORS] = {0};
    for (; entry < matrix->entries + matrix->runs[run].end; entry++) {
      const vector *factors = (const vector *)shares[entry->row * z->pitch];
      const float value = squared ? entry->value * entry->value : entry->value;
      for (int v = 0; v < LINE_VECTORS; v++) sums[v] += value * factors[v];
    }
    for (int v = 0; v < LINE_VECTORS; v++) to[v] += sums[v];
  }
}

// out[rows] = Z * offsets[columns]
static void multiply_forward(const strip *z, const pb_lanes *offsets, pb_lanes *out) {
  for (int64_t first = 0; first < z->rows; first += PB_STRIP_ROWS) {
    const strip part = strip_from(z, first);
    for (int64_t row = 0; row < part.rows; row += PATCH_ROWS)
      multiply_patch(&part, true, false, row, PATCH_ROWS, offsets, out + first * z->pitch);
  }
  if (z->matrix->entries) {
    forward_by_column(z, offsets, out);
    return;
  }
  if (z->row_starts[0] == z->row_starts[z->rows]) return;
  for (int64_t row = 0; row < z->rows; row++) {
    vector *to = (vector *)out[row * z->pitch];
    vector sums[LINE_VECTORS];
    for (int v = 0; v < LINE_VECTORS; v++) sums[v] = to[v];
    for (int32_t at = z->row_starts[row]; at < z->row_starts[row + 1]; at++) {
      const vector *factors = (const vector *)offsets[z->matrix->sparse_columns[at]];
      for (int v = 0; v < LINE_VECTORS; v++) sums[v] += z->matrix->sparse[at] * factors[v];
    }
    for (int v = 0; v < LINE_VECTORS; v++) to[v] = sums[v];
  }
}

PB_INLINE void backward_dense(const strip *z, bool squared, const pb_lanes *shares,
                              pb_lanes *scores) {
  const int64_t dense = z->matrix->dense_count;
  int64_t slot = 0;
  for (; slot + PATCH_ROWS <= dense; slot += PATCH_ROWS) {
    multiply_patch(z, false, squared, slot, PATCH_ROWS, shares, scores);
  }
  for (; slot + 2 <= dense; slot += 2) multiply_patch(z, false, squared, slot, 2, shares, scores);
  if (slot < dense) multiply_patch(z, false, squared, slot, 1, shares, scores);
}

PB_INLINE void multiply_backward_by(const strip *z, bool squared, const pb_lanes *shares,
                                    pb_lanes *scores) {
  for (int64_t first = 0; first < z->rows; first += PB_STRIP_ROWS) {
    const strip part = strip_from(z, first);
    backward_dense(&part, squared, shares + first * z->pitch, scores);
  }
  if (z->matrix->entries) {
    backward_by_column(z, squared, shares, scores);
    return;
  }
  const int32_t *columns = z->matrix->sparse_columns;
  const float *values = z->matrix->sparse;
  if (z->row_starts[0] == z->row_starts[z->rows]) return;
  for (int64_t row = 0; row < z->rows; row++) {
    vector factors[LINE_VECTORS];
    for (int v = 0; v < LINE_VECTORS; v++) factors[v] = ((const vector *)shares[row * z->pitch])[v];
    const int32_t end = z->row_starts[row + 1];
    for (int32_t at = z->row_starts[row]; at < end; at++) {
      vector *to = (vector *)scores[columns[at]];
      const float value = squared ? values[at] * values[at] : values[at];
      for (int v = 0; v < LINE_VECTORS; v++) to[v] += value * factors[v];
    }
  }
}

// scores[columns] += Z' * shares[rows]
static void multiply_backward(const strip *z, const pb_lanes *shares, pb_lanes *scores) {
  multiply_backward_by(z, false, shares, scores);
}

// The same with Z's values squared.
static void multiply_squares(const strip *z, const pb_lanes *shares, pb_lanes *scores) {
  multiply_backward_by(z, true, shares, scores);
}

#endif
