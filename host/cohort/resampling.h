// The part of the resampling weights that is drawn on the host.
#ifndef PB_COHORT_RESAMPLING_H
#define PB_COHORT_RESAMPLING_H

#include "kernels/base/kinds.h"
#include "paribus/paribus.h"

// Changes whenever a seed would give other weights.
enum { PB_WEIGHT_STREAM_VERSION = 1 };

// How many of a multinomial replicate's `table_rows` draws fall in each of `count` ranges of
// PB_RANGE_ROWS rows, from range `first`.
void pb_split_draws(uint64_t seed, int64_t table_rows, int64_t replicate, int64_t first,
                    int64_t count, uint16_t *draws);

#endif
