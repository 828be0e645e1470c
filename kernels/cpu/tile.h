// A few hundred rows of one design in the fitting basis, in double, and their products. The vectors
// of any [k][rows] array here are PB_TILE_ROWS apart.
#ifndef PB_CPU_TILE_H
#define PB_CPU_TILE_H

#include "kernels/base/arena.h"
#include "kernels/pass.h"

typedef struct pb_tile {
  int variant;  // of the vector kernels
  int64_t columns;
  int64_t rows;
  int64_t dense_count;
  int32_t *dense_columns;  // in no order
  double *dense;           // [dense_count][rows]
  int32_t *row_starts;     // [rows + 1], into the next two
  int32_t *sparse_columns;
  double *sparse;

  int32_t *slots;  // [columns]: 1 + a column's place in `dense`, or 0
  double *long_scratch;
  double *square_scratch;
} pb_tile;

// `vectors` is the most that one product will take. Check the arena afterwards.
void pb_tile_allocate(pb_tile *tile, const pb_basis *basis, int64_t vectors, int variant,
                      pb_arena *arena);

void pb_tile_load(pb_tile *tile, const pb_block *block, int matrix, const pb_basis *basis,
                  int64_t first, int64_t rows);

// out[k][rows] = Z * coefficients[k][columns]
void pb_tile_multiply(const pb_tile *tile, const double *coefficients, int64_t vectors,
                      double *out);

// out[k][columns] += Z' * values[k][rows]
void pb_tile_add_products(const pb_tile *tile, const double *values, int64_t vectors, double *out);

// out[columns] += the same with Z squared, for one vector
void pb_tile_add_squares(const pb_tile *tile, const double *values, double *out);

// The upper triangle of out[columns][columns] += Z' diag(weights) Z
void pb_tile_add_gram(const pb_tile *tile, const double *weights, double *out);

// out[row] = sum over columns of scales * z^2
void pb_tile_squared_lengths(const pb_tile *tile, const double *scales, double *out);

// out[row] = z' M z, for a whole symmetric M
void pb_tile_quadratic_forms(const pb_tile *tile, const double *matrix, double *out);

// out[columns] = one row
void pb_tile_row(const pb_tile *tile, int64_t row, double *out);

#endif
