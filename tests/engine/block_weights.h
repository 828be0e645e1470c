// A replicate's resampling weights, with no cohort.
#ifndef PB_TESTS_ENGINE_BLOCK_WEIGHTS_H
#define PB_TESTS_ENGINE_BLOCK_WEIGHTS_H

#include "host/cohort/resampling.h"

// The weights that replicate `replicate` (from 0) gives to the rows of one block of a table of
// `table_rows` rows. `weights` is [PB_BLOCK_ROWS].
void pb_block_weights(pb_scheme scheme, uint64_t seed, int64_t table_rows, int64_t replicate,
                      int64_t block, double *weights);

#endif
