// A linear index of the covariates, as one more column to split on. Trees need very many splits to
// add up many small effects, and would leave much of such confounding in place.
#ifndef PB_LEARN_TREES_INDEX_H
#define PB_LEARN_TREES_INDEX_H

#include "host/learn/learner.h"

// [columns], in `arena`: the ridge regression of (y - mean) / spread. NULL if that explains under
// three times what chance would, or if the arena has failed.
const double *pb_find_index(const pb_lesson *lesson, double mean, double spread, pb_arena *arena);

// `examples` with that index as a last column, unless `slopes` is NULL. Check the arena afterwards.
pb_examples pb_with_index(pb_examples examples, const double *slopes, pb_arena *arena);

#endif
