// Which rows are held out together, and the learners' other random choices of rows.
#ifndef PB_LEARN_DEAL_H
#define PB_LEARN_DEAL_H

#include "host/learn/learner.h"

enum { PB_MOST_PARTS = 5 };

// The parts that a fit holds out in turn, to stop early or to choose its settings.
typedef struct pb_deal {
  int parts;                        // none is empty, or holds every row
  int64_t *order;                   // [rows], by unit, and the units at random
  int64_t cuts[PB_MOST_PARTS + 1];  // part k is order[cuts[k]] up to the next
} pb_deal;

// Cuts `dealt` of the rows into even parts of whole units: all of them into several, or under half
// into one. Large units can leave fewer parts, and if they leave nothing to learn from, rows are
// dealt singly. Check the arena afterwards.
pb_deal pb_deal_units(const pb_lesson *lesson, int parts, int64_t dealt, pb_arena *arena);

// Rows with the same covariates may be copies of one patient, as after matching with replacement,
// and a model that had seen one would know the others. So they become one unit, unless they are so
// many that a model needs some of them to learn their risks. False if memory ran out.
bool pb_bind_twins(const pb_examples *sets, int set_count, const uint8_t *arms, int64_t *units);

// How many copies of each row its unit holds. NULL unless, in each arm, nine in ten of the rows
// that share a unit and covariates share their arm and outcome too. Check the arena afterwards.
const double *pb_count_copies(const pb_lesson *lesson, pb_arena *arena);

// Uniform from 0 to `count` - 1, and the same for the same seed and draw.
int64_t pb_draw_below(int64_t count, uint64_t seed, uint64_t draw);

#endif
