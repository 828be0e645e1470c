// The rows of any table, coded with a design's own levels and knots. They need only covariates.
#ifndef PB_DESIGN_NEWCOMERS_H
#define PB_DESIGN_NEWCOMERS_H

#include "host/design/design.h"

typedef struct pb_newcomers pb_newcomers;

// `design` and `table` outlive them. Close `*newcomers` even after a failure.
pb_status pb_newcomers_open(const pb_design *design, pb_table *table, pb_newcomers **newcomers,
                            pb_error *error);
void pb_newcomers_close(pb_newcomers *newcomers);

int64_t pb_newcomers_memory(const pb_newcomers *newcomers);

// One block of the table, as controls. A row is dropped if it lacks a covariate, unless the design
// has an indicator for that. A level that the design has never seen is refused. Only the cells and
// the columns of `rows` mean anything.
pb_status pb_newcomers_code(pb_newcomers *newcomers, int64_t block, pb_design_rows *rows,
                            pb_error *error);

#endif
