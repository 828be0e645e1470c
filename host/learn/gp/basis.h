// The functions that the posterior is a sum of: the kernel's lines, and the rest of its covariance
// with each of some rows, the inducing points. Those are whitened, so every coefficient has a
// standard normal prior. Left nearly collinear, their sums over many rows would be lost to
// rounding.
#ifndef PB_GP_BASIS_H
#define PB_GP_BASIS_H

#include "host/learn/gp/rows.h"

// Up to PB_GP_EXACT_ROWS every row is an inducing point, unless others already determine it, and so
// the posterior is exact. More rows get at most PB_GP_MOST_INDUCING, from a pool.
enum { PB_GP_EXACT_ROWS = 1000, PB_GP_MOST_INDUCING = 512, PB_GP_POOL_ROWS = 2048 };

// Rows are expanded a tile at a time, of which a thread takes a strip at a time.
enum { PB_GP_TILE_ROWS = 2048, PB_GP_STRIP_ROWS = 128 };

typedef struct pb_gp_basis {
  const pb_gp_kernel *kernel;
  pb_gp_points inducing;
  int64_t size;     // lines, then inducing points
  double *root;     // [inducing.count][inducing.count]: their covariances' Cholesky factor
  double left_out;  // the mean prior variance that the basis misses
} pb_gp_basis;

// One thread's room for a strip.
typedef struct pb_gp_strip {
  pb_gp_points points;
  double *nearness;  // [PB_GP_STRIP_ROWS][inducing.count]
} pb_gp_strip;

// `basis` lives in `arena`.
pb_status pb_gp_choose_basis(const pb_gp_kernel *kernel, const pb_gp_rows *rows, uint64_t seed,
                             pb_gp_basis *basis, pb_arena *arena, pb_error *error);

// [threads]
pb_gp_strip *pb_gp_strips_make(const pb_gp_basis *basis, int threads, pb_arena *arena);

// The functions' values, out[count][size], at up to a strip of rows. They are in their own `arms`,
// or all in `arm` if that is NULL.
void pb_gp_expand(const pb_gp_basis *basis, const float *x, int64_t count, const uint8_t *arms,
                  int arm, pb_gp_strip *strip, double *out);

#endif
