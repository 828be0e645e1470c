// Draws weights, a tile of replicates at a time. Every inner loop runs over the lanes.
#include "kernels/cpu/philox_tile.h"
#include "kernels/cpu/vector_kernels.h"

enum { ROWS_AT_ONCE = 16 };

static void count_draws(const pb_weigher *weigher, int64_t range, uint8_t *restrict counts) {
  const uint32_t rows = pb_range_rows(weigher->resampling->table_rows, range);
  const uint64_t seed = weigher->resampling->seed;
  const uint32_t *quads = weigher->resampling->quads + weigher->tile * PB_TILE_QUADS;
  uint32_t draws[PB_LANES];
  uint32_t most = 0;
  for (int lane = 0; lane < PB_LANES; lane++) {
    draws[lane] = pb_lane_draws(weigher->resampling, weigher->tile * PB_LANES + lane, range);
    most = draws[lane] > most ? draws[lane] : most;
  }
  memset(counts, 0, sizeof weigher->counts[0]);
  for (uint32_t draw = 0; draw < most; draw++) {
    uint32_t cells[PB_LANES];
    philox_tile(seed, pb_draw_unit(range, draw), quads, PB_DRAW_ROW, cells);
    // A lane that has had all its draws sends the rest to a spare row.
    for (uint32_t lane = 0; lane < PB_LANES; lane++) {
      const uint32_t row = pb_drawn_row(cells[lane], rows);
      cells[lane] = (draw < draws[lane] ? row : PB_RANGE_ROWS) * PB_LANES + lane;
    }
    for (int lane = 0; lane < PB_LANES; lane++) counts[cells[lane]]++;
  }
}

static void weigh_by_counts(pb_weigher *weigher, int64_t row, float *restrict weights) {
  const int64_t range = row / PB_RANGE_ROWS;
  const int64_t slot = range % PB_BLOCK_RANGES;
  if (weigher->ranges[slot] != range) count_draws(weigher, range, weigher->counts[slot]);
  weigher->ranges[slot] = range;
  const uint8_t *restrict counts = weigher->counts[slot] + row % PB_RANGE_ROWS * PB_LANES;
  for (int lane = 0; lane < PB_LANES; lane++) weights[lane] = counts[lane];
}

// A quad at a time for all the units, so that their lines are fetched from memory together.
static void weigh_by_table(const pb_weigher *weigher, const pb_unit *units, int64_t count,
                           pb_lanes *restrict weights) {
  const int64_t stride = weigher->resampling->replicate_count;
  for (int64_t quad = 0; quad < PB_TILE_QUADS; quad++) {
    const float *first =
        pb_drawn_quad(weigher->resampling, 0, weigher->tile * PB_TILE_QUADS + quad);
    for (int64_t i = 0; i < count; i++)
      memcpy(weights[i] + quad * PB_QUAD, first + units[i].number * stride,
             PB_QUAD * sizeof *first);
  }
}

static void weigh_by_fold(const pb_weigher *weigher, pb_unit unit, float *weights) {
  const pb_resampling *resampling = weigher->resampling;
  const int folds = resampling->folds;
  const int fold = pb_fold_of(resampling->seed, (uint64_t)unit.number, folds);
  const int first = (int)weigher->tile * PB_LANES;
  for (int lane = 0; lane < folds; lane++)
    weights[lane] = pb_fold_weight(resampling, fold, unit.copies, first + lane);
  for (int lane = folds; lane < PB_LANES; lane++) weights[lane] = weights[lane - folds];
}

// A stage at a time for several rows, so that the processor can overlap their long chains.
static void weigh_by_words(const pb_weigher *weigher, const pb_unit *units, int64_t count,
                           pb_lanes *restrict weights) {
  uint32_t words[ROWS_AT_ONCE * PB_LANES];
  const pb_resampling resampling = *weigher->resampling;
  uint32_t quads[PB_TILE_QUADS];
  memcpy(quads, resampling.quads + weigher->tile * PB_TILE_QUADS, sizeof quads);
  for (int64_t i = 0; i < count; i++) {
    philox_tile(resampling.seed, (uint64_t)units[i].number, quads, PB_DRAW_WEIGHT,
                words + i * PB_LANES);
  }
  for (int64_t i = 0; i < count; i++)
    pb_word_weights(&resampling, units[i].copies, words + i * PB_LANES, PB_LANES, weights[i]);
}

void PB_FOR_SET(pb_weigh)(pb_weigher *weigher, const pb_unit *units, int64_t count,
                          pb_lanes *weights) {
  if (weigher->resampling->folds) {
    for (int64_t i = 0; i < count; i++) weigh_by_fold(weigher, units[i], weights[i]);
  } else if (weigher->resampling->drawn) {
    weigh_by_table(weigher, units, count, weights);
  } else if (weigher->resampling->scheme == PB_MULTINOMIAL) {
    for (int64_t i = 0; i < count; i++) weigh_by_counts(weigher, units[i].number, weights[i]);
  } else {
    for (int64_t i = 0; i < count; i += ROWS_AT_ONCE)
      weigh_by_words(weigher, units + i, pb_min(ROWS_AT_ONCE, count - i), weights + i);
  }
}
