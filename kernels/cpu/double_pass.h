// One job's share of a fit or influence pass, over one block.
#ifndef PB_CPU_DOUBLE_PASS_H
#define PB_CPU_DOUBLE_PASS_H

#include "kernels/cpu/tile.h"
#include "kernels/cpu/weigher.h"

// One thread's scratch space.
typedef struct pb_double_scratch {
  pb_tile tiles[PB_USES];  // by matrix
  pb_weigher *weigher;
  double *predictors;      // [PB_USES][rows]
  double *projections[2];  // [effects][rows]
  double *values;          // [values][rows]
} pb_double_scratch;

void pb_double_scratch_allocate(pb_double_scratch *scratch, const pb_pass *pass, int variant,
                                pb_arena *arena);

// Adds to totals[arm][layout.size].
void pb_double_pass(const pb_pass *pass, const pb_job *job, const pb_block *block,
                    pb_double_scratch *scratch, double *totals);

#endif
