#include "tests/engine/block_weights.h"

#include "kernels/cpu/weigher.h"

void pb_block_weights(pb_scheme scheme, uint64_t seed, int64_t table_rows, int64_t replicate,
                      int64_t block, double *weights) {
  uint32_t quads[PB_TILE_QUADS];
  for (int quad = 0; quad < PB_TILE_QUADS; quad++) quads[quad] = (uint32_t)(replicate / PB_QUAD);
  uint16_t draws[PB_QUAD][PB_BLOCK_RANGES] = {0};
  const pb_resampling resampling = {
      scheme,
      seed,
      table_rows,
      PB_LANES,
      quads,
      &draws[0][0],
      .first_replicate = replicate - replicate % PB_QUAD,
      .replicate_count = PB_QUAD,
      .first_range = block * PB_BLOCK_RANGES,
      .range_count = PB_BLOCK_RANGES,
  };
  if (scheme == PB_MULTINOMIAL) {
    pb_split_draws(seed, table_rows, replicate, resampling.first_range, PB_BLOCK_RANGES,
                   draws[replicate % PB_QUAD]);
  }
  pb_unit rows[PB_BLOCK_ROWS];
  const int64_t count = pb_min(PB_BLOCK_ROWS, table_rows - block * PB_BLOCK_ROWS);
  for (int64_t i = 0; i < count; i++) rows[i] = (pb_unit){block * PB_BLOCK_ROWS + i, 1};
  pb_weigher weigher;
  pb_weigher_start(&weigher, &resampling, 0);
  pb_weigh_lane(&weigher, replicate % PB_QUAD, rows, count, weights);
}
