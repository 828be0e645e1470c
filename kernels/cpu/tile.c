#include "kernels/cpu/tile.h"

#include "kernels/base/clones.h"
#include "kernels/cpu/vector_kernels.h"

void pb_tile_allocate(pb_tile *tile, const pb_basis *basis, int64_t vectors, int variant,
                      pb_arena *arena) {
  const int64_t dense = pb_most_dense(basis);
  const int64_t entries =
      1 + pb_min(pb_most_entries(basis, PB_TILE_ROWS), basis->columns * PB_TILE_ROWS);
  const int64_t most_vectors = basis->is_wide ? basis->replaced_count : dense;
  *tile = (pb_tile){
      .variant = variant,
      .columns = basis->columns,
      .dense_columns = PB_NEW(arena, int32_t, dense),
      .dense = PB_NEW(arena, double, dense *PB_TILE_ROWS),
      .row_starts = PB_NEW(arena, int32_t, PB_TILE_ROWS + 1),
      .sparse_columns = PB_NEW(arena, int32_t, entries),
      .sparse = PB_NEW(arena, double, entries),
      .slots = PB_NEW(arena, int32_t, basis->columns),
      .long_scratch = PB_NEW(arena, double, dense *PB_TILE_ROWS),
      .square_scratch = PB_NEW(arena, double, dense *pb_max(most_vectors, vectors)),
  };
}

PB_CLONED static void load_dense(pb_tile *tile, const pb_block *block, const pb_panel *panel,
                                 const pb_basis *basis, int64_t first) {
  const int64_t rows = tile->rows;
  for (int64_t slot = 0; slot < tile->dense_count; slot++)
    tile->slots[tile->dense_columns[slot]] = 0;
  tile->dense_count = 0;
  for (int64_t slot = 0; slot < panel->dense_count; slot++) {
    const int64_t column = PB_BLOCK_ARRAY(int32_t, block, panel->dense_columns)[slot];
    const int64_t place = pb_basis_place(basis, column);
    if (place == PB_LEFT_OUT) continue;
    const int64_t start = slot * block->rows + first;
    double *to = tile->dense + tile->dense_count * PB_TILE_ROWS;
    if (panel->narrow) {
      const float *from = PB_BLOCK_ARRAY(float, block, panel->dense) + start;
      for (int64_t row = 0; row < rows; row++) to[row] = from[row];
    } else {
      memcpy(to, PB_BLOCK_ARRAY(double, block, panel->dense) + start, rows * sizeof *to);
    }
    const double centre = basis->centres ? basis->centres[column] : 0;
    const double scale = basis->scales ? basis->scales[column] : 1;
    if (centre != 0 || scale != 1) {
      for (int64_t row = 0; row < rows; row++) to[row] = (to[row] - centre) * scale;
    }
    tile->dense_columns[tile->dense_count] = (int32_t)place;
    tile->slots[place] = (int32_t)++tile->dense_count;
  }
}

// Leaves out the columns that have become dense. Each entry is written, and then kept or not, since
// a branch on that could not be foreseen.
PB_INLINE void keep_entries(pb_tile *tile, const pb_block *block, const pb_panel *panel,
                            const pb_basis *basis, int64_t first, bool is_plain) {
  const int32_t *starts = PB_BLOCK_ARRAY(int32_t, block, panel->row_starts) + first;
  const int32_t *columns = PB_BLOCK_ARRAY(int32_t, block, panel->sparse_columns);
  const pb_panel own = *panel;
  const int32_t *places = basis->places;
  const int32_t *slots = !is_plain && !places && basis->replaced_count > 0 ? tile->slots : NULL;
  const double *scales = is_plain ? NULL : basis->scales;
  int32_t *restrict kept_columns = tile->sparse_columns;
  double *restrict kept = tile->sparse;
  int32_t count = 0;
  for (int64_t row = 0; row < tile->rows; row++) {
    for (int32_t at = starts[row], end = starts[row + 1]; at < end; at++) {
      const int32_t place = kept_columns[count] = places ? places[columns[at]] : columns[at];
      kept[count] = is_plain ? PB_BLOCK_ARRAY(float, block, own.sparse)[at]
                             : pb_panel_value(block, &own, own.sparse, at);
      if (scales) kept[count] = pb_basis_value(basis, columns[at], kept[count]);
      count += slots ? !slots[place] : place != PB_LEFT_OUT;
    }
    tile->row_starts[row + 1] = count;
  }
}

// The usual cases get loops of their own.
PB_CLONED static void load_sparse(pb_tile *tile, const pb_block *block, const pb_panel *panel,
                                  const pb_basis *basis, int64_t first) {
  if (basis->replaced_count > 0 || basis->scales || !panel->narrow_sparse) {
    keep_entries(tile, block, panel, basis, first, false);
  } else if (basis->places) {
    keep_entries(tile, block, panel, basis, first, true);
  } else {
    const int32_t *starts = PB_BLOCK_ARRAY(int32_t, block, panel->row_starts) + first;
    const float *values = PB_BLOCK_ARRAY(float, block, panel->sparse) + starts[0];
    const int64_t count = starts[tile->rows] - starts[0];
    for (int64_t row = 1; row <= tile->rows; row++) tile->row_starts[row] = starts[row] - starts[0];
    memcpy(tile->sparse_columns, PB_BLOCK_ARRAY(int32_t, block, panel->sparse_columns) + starts[0],
           count * sizeof(int32_t));
    for (int64_t at = 0; at < count; at++) tile->sparse[at] = values[at];
  }
}

static bool has_sparse(const pb_tile *tile) {
  return tile->row_starts[tile->rows] > 0;
}

void pb_tile_load(pb_tile *tile, const pb_block *block, int matrix, const pb_basis *basis,
                  int64_t first, int64_t rows) {
  const pb_panel *panel = &block->panels[matrix];
  tile->rows = rows;
  load_dense(tile, block, panel, basis, first);
  load_sparse(tile, block, panel, basis, first);
  if (basis->replaced_count == 0) return;

  pb_tile_multiply(tile, basis->transform, basis->replaced_count, tile->long_scratch);
  for (int64_t k = 0; k < basis->replaced_count; k++) {
    const int32_t column = basis->replaced[k];
    if (!tile->slots[column]) {
      tile->dense_columns[tile->dense_count] = column;
      tile->slots[column] = (int32_t)++tile->dense_count;
    }
    memcpy(tile->dense + (int64_t)(tile->slots[column] - 1) * PB_TILE_ROWS,
           tile->long_scratch + k * PB_TILE_ROWS, rows * sizeof(double));
  }
  if (tile->dense_count > panel->dense_count) load_sparse(tile, block, panel, basis, first);
}

// In four sums, so that each need not wait for the last.
static double multiply_row(const pb_tile *tile, int64_t row, const double *vector) {
  double sums[4] = {0};
  int32_t at = tile->row_starts[row];
  const int32_t end = tile->row_starts[row + 1];
  for (; at + 4 <= end; at += 4) {
    for (int k = 0; k < 4; k++)
      sums[k] += tile->sparse[at + k] * vector[tile->sparse_columns[at + k]];
  }
  for (; at < end; at++) sums[0] += tile->sparse[at] * vector[tile->sparse_columns[at]];
  return sums[0] + sums[1] + (sums[2] + sums[3]);
}

void pb_tile_multiply(const pb_tile *tile, const double *coefficients, int64_t vectors,
                      double *out) {
  const int64_t dense = tile->dense_count;
  double *gathered = tile->square_scratch;
  for (int64_t k = 0; k < vectors; k++) {
    for (int64_t slot = 0; slot < dense; slot++) {
      gathered[k * dense + slot] = coefficients[k * tile->columns + tile->dense_columns[slot]];
    }
  }
  pb_choose_kernels(tile->variant).combine(tile->dense, dense, tile->rows, gathered, vectors, out);
  if (!has_sparse(tile)) return;
  for (int64_t row = 0; row < tile->rows; row++) {
    for (int64_t k = 0; k < vectors; k++)
      out[k * PB_TILE_ROWS + row] += multiply_row(tile, row, coefficients + k * tile->columns);
  }
}

void pb_tile_add_products(const pb_tile *tile, const double *values, int64_t vectors, double *out) {
  const int64_t dense = tile->dense_count;
  double *products = tile->square_scratch;
  pb_choose_kernels(tile->variant)
      .cross(&(pb_crossing){values, vectors, tile->dense, dense, tile->rows, false, products});
  for (int64_t k = 0; k < vectors; k++) {
    for (int64_t slot = 0; slot < dense; slot++) {
      out[k * tile->columns + tile->dense_columns[slot]] += products[k * dense + slot];
    }
  }
  if (!has_sparse(tile)) return;
  for (int64_t row = 0; row < tile->rows; row++) {
    for (int64_t k = 0; k < vectors; k++) {
      const double value = values[k * PB_TILE_ROWS + row];
      for (int32_t at = tile->row_starts[row]; at < tile->row_starts[row + 1]; at++) {
        out[k * tile->columns + tile->sparse_columns[at]] += tile->sparse[at] * value;
      }
    }
  }
}

void pb_tile_add_squares(const pb_tile *tile, const double *values, double *out) {
  for (int64_t slot = 0; slot < tile->dense_count; slot++) {
    const double *z = tile->dense + slot * PB_TILE_ROWS;
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t row = 0; row < tile->rows; row++) sum += z[row] * z[row] * values[row];
    out[tile->dense_columns[slot]] += sum;
  }
  for (int64_t row = 0; row < tile->rows; row++) {
    for (int32_t at = tile->row_starts[row]; at < tile->row_starts[row + 1]; at++)
      out[tile->sparse_columns[at]] += tile->sparse[at] * tile->sparse[at] * values[row];
  }
}

static int64_t upper_index(const pb_tile *tile, int64_t a, int64_t b) {
  return pb_min(a, b) * tile->columns + pb_max(a, b);
}

PB_CLONED static void add_dense_gram(const pb_tile *tile, const double *weights, double *out) {
  const int64_t dense = tile->dense_count;
  const int64_t rows = tile->rows;
  for (int64_t slot = 0; slot < dense; slot++) {
    const double *from = tile->dense + slot * PB_TILE_ROWS;
    double *to = tile->long_scratch + slot * PB_TILE_ROWS;
    for (int64_t row = 0; row < rows; row++) to[row] = weights[row] * from[row];
  }
  double *gram = tile->square_scratch;
  pb_choose_kernels(tile->variant)
      .cross(&(pb_crossing){tile->long_scratch, dense, tile->dense, dense, rows, true, gram});
  for (int64_t a = 0; a < dense; a++) {
    for (int64_t b = a; b < dense; b++) {
      out[upper_index(tile, tile->dense_columns[a], tile->dense_columns[b])] += gram[a * dense + b];
    }
  }
}

PB_CLONED static void add_sparse_gram(const pb_tile *tile, const double *weights, double *out) {
  const int64_t dense = tile->dense_count;
  double *restrict mixed = tile->square_scratch;  // [columns][dense]
  double *restrict dense_row = tile->long_scratch;
  memset(mixed, 0, tile->columns * dense * sizeof *mixed);
  for (int64_t row = 0; row < tile->rows; row++) {
    const int32_t end = tile->row_starts[row + 1];
    for (int64_t slot = 0; slot < dense; slot++) {
      dense_row[slot] = tile->dense[slot * PB_TILE_ROWS + row];
    }
    for (int32_t at = tile->row_starts[row]; at < end; at++) {
      const int64_t column = tile->sparse_columns[at];
      const double weighted = weights[row] * tile->sparse[at];
      for (int64_t slot = 0; slot < dense; slot++) {
        mixed[column * dense + slot] += weighted * dense_row[slot];
      }
      for (int32_t later = at; later < end; later++) {
        out[column * tile->columns + tile->sparse_columns[later]] += weighted * tile->sparse[later];
      }
    }
  }
  for (int64_t column = 0; column < tile->columns; column++) {
    for (int64_t slot = 0; !tile->slots[column] && slot < dense; slot++) {
      out[upper_index(tile, column, tile->dense_columns[slot])] += mixed[column * dense + slot];
    }
  }
}

void pb_tile_add_gram(const pb_tile *tile, const double *weights, double *out) {
  add_dense_gram(tile, weights, out);
  if (has_sparse(tile)) add_sparse_gram(tile, weights, out);
}

void pb_tile_squared_lengths(const pb_tile *tile, const double *scales, double *out) {
  for (int64_t row = 0; row < tile->rows; row++) {
    out[row] = 0;
    for (int32_t at = tile->row_starts[row]; at < tile->row_starts[row + 1]; at++) {
      out[row] += scales[tile->sparse_columns[at]] * tile->sparse[at] * tile->sparse[at];
    }
  }
  for (int64_t slot = 0; slot < tile->dense_count; slot++) {
    const double *values = tile->dense + slot * PB_TILE_ROWS;
    const double scale = scales[tile->dense_columns[slot]];
    for (int64_t row = 0; row < tile->rows; row++) out[row] += scale * values[row] * values[row];
  }
}

// The part of z' M z that holds a sparse entry.
static double sparse_form(const pb_tile *tile, const double *matrix, int64_t row) {
  const int32_t end = tile->row_starts[row + 1];
  double form = 0;
  for (int32_t at = tile->row_starts[row]; at < end; at++) {
    const double *line = matrix + tile->sparse_columns[at] * tile->columns;
    double sum = line[tile->sparse_columns[at]] * tile->sparse[at] / 2;
    for (int32_t later = at + 1; later < end; later++) {
      sum += line[tile->sparse_columns[later]] * tile->sparse[later];
    }
    for (int64_t slot = 0; slot < tile->dense_count; slot++) {
      sum += line[tile->dense_columns[slot]] * tile->dense[slot * PB_TILE_ROWS + row];
    }
    form += 2 * tile->sparse[at] * sum;
  }
  return form;
}

void pb_tile_quadratic_forms(const pb_tile *tile, const double *matrix, double *out) {
  const int64_t dense = tile->dense_count;
  double *gathered = tile->square_scratch;
  for (int64_t a = 0; a < dense; a++) {
    for (int64_t b = 0; b < dense; b++) {
      gathered[a * dense + b] =
          matrix[tile->dense_columns[a] * tile->columns + tile->dense_columns[b]];
    }
  }
  pb_choose_kernels(tile->variant)
      .combine(tile->dense, dense, tile->rows, gathered, dense, tile->long_scratch);
  for (int64_t row = 0; row < tile->rows; row++) out[row] = sparse_form(tile, matrix, row);
  for (int64_t slot = 0; slot < dense; slot++) {
    for (int64_t row = 0; row < tile->rows; row++) {
      out[row] +=
          tile->dense[slot * PB_TILE_ROWS + row] * tile->long_scratch[slot * PB_TILE_ROWS + row];
    }
  }
}

void pb_tile_row(const pb_tile *tile, int64_t row, double *out) {
  memset(out, 0, tile->columns * sizeof *out);
  for (int64_t slot = 0; slot < tile->dense_count; slot++) {
    out[tile->dense_columns[slot]] = tile->dense[slot * PB_TILE_ROWS + row];
  }
  for (int32_t at = tile->row_starts[row]; at < tile->row_starts[row + 1]; at++) {
    out[tile->sparse_columns[at]] = tile->sparse[at];
  }
}
