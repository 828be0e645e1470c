// Rows' weights for one tile of replicates.
#ifndef PB_CPU_WEIGHER_H
#define PB_CPU_WEIGHER_H

#include "kernels/math/weights.h"

typedef float pb_lanes[PB_LANES];

typedef struct pb_weigher {
  const pb_resampling *resampling;
  int64_t tile;
  // PB_MULTINOMIAL: how often each row is drawn, for the ranges last visited.
  int64_t ranges[PB_BLOCK_RANGES];
  uint8_t counts[PB_BLOCK_RANGES][(PB_RANGE_ROWS + 1) * PB_LANES];
} pb_weigher;

void pb_weigher_start(pb_weigher *weigher, const pb_resampling *resampling, int64_t tile);

// One lane's weights for `count` rows of the table.
void pb_weigh_lane(pb_weigher *weigher, int64_t lane, const int64_t *rows, int64_t count,
                   double *weights);

#endif
