#include "kernels/cpu/weigher.h"

#include "kernels/cpu/vector_kernels.h"

void pb_weigher_start(pb_weigher *weigher, const pb_resampling *resampling, int64_t tile) {
  weigher->resampling = resampling;
  weigher->tile = tile;
  for (int slot = 0; slot < PB_BLOCK_RANGES; slot++) weigher->ranges[slot] = -1;
}

// Where a unit's weight needs just its own word, the tile's other lanes are spared.
static double weigh_alone(const pb_resampling *resampling, int64_t lane, pb_unit unit) {
  const pb_words words = pb_philox(resampling->seed, (uint64_t)unit.number,
                                   resampling->quads[lane / PB_QUAD], PB_DRAW_WEIGHT);
  float weight = 0;
  pb_word_weights(resampling, unit.copies, &words.word[lane % PB_QUAD], 1, &weight);
  return weight;
}

void pb_weigh_lane(pb_weigher *weigher, int64_t lane, const pb_unit *units, int64_t count,
                   double *weights) {
  const pb_resampling *resampling = weigher->resampling;
  if (!resampling->folds && resampling->scheme != PB_MULTINOMIAL) {
    for (int64_t i = 0; i < count; i++)
      weights[i] = weigh_alone(resampling, weigher->tile * PB_LANES + lane, units[i]);
    return;
  }
  pb_weigh_function *weigh = pb_choose_kernels(0).weigh;
  for (int64_t first = 0; first < count; first += PB_STRIP_ROWS) {
    pb_lanes all[PB_STRIP_ROWS];
    const int64_t length = pb_min(PB_STRIP_ROWS, count - first);
    weigh(weigher, units + first, length, all);
    for (int64_t i = 0; i < length; i++) weights[first + i] = all[i][lane];
  }
}
