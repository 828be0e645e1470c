// What the two halves of a block's evaluation share.
#ifndef PB_DESIGN_EVALUATOR_H
#define PB_DESIGN_EVALUATOR_H

#include "host/design/state.h"

// Why a row is dropped, as bits.
enum { PB_INCOMPLETE = 1, PB_VOID = 2, PB_UNANSWERED = 4 };

struct pb_evaluator {
  pb_arena arena;
  const pb_design *design;
  pb_design_state *state;
  pb_source_block block;
  pb_design_rows rows;  // whose pointers never change
  uint8_t *dropped;     // [PB_BLOCK_ROWS]
  uint8_t *answered;    // [PB_BLOCK_ROWS]: whether the row has any outcome
  uint8_t *arm;         // [PB_BLOCK_ROWS]; some arm even in a dropped row
  uint16_t *cell;       // [PB_BLOCK_ROWS]
  bool *irregular;      // [source.count]: whether a cell is missing or too large
  bool has_odd_runs;    // whether an entry of a run is
};

// rows.c: which rows are kept, and their cells, responses and fields.
pb_status pb_evaluate_roles(pb_evaluator *e, bool tally, pb_error *error);

// evaluate.c: the matrices' columns, from the cells, the arms and `dropped`.
pb_status pb_evaluate_terms(const pb_evaluator *e, pb_error *error);

// Row `i` has `fault` in what a message calls `kind` 'name'; or has a bad cell, which is quoted.
pb_status pb_refuse_row(const pb_evaluator *e, int64_t i, const char *kind, const char *name,
                        const char *fault, const char *advice, pb_error *error);
pb_status pb_refuse_cell(const pb_evaluator *e, int64_t i, const pb_role *role, const char *advice,
                         pb_error *error);

// Refuses the first unusable value of a term in a row that is kept.
pb_status pb_check_term(const pb_evaluator *e, const double *values, const char *name,
                        pb_error *error);

// nonzeros.c. `take` sees each entry of a run that is missing or too large.
uint64_t pb_nonzeros_hash(const pb_evaluator *e);
typedef pb_status pb_unusable_taker(pb_evaluator *e, int64_t row, const pb_nonzero *entry,
                                    pb_error *error);
pb_status pb_nonzeros_find_unusable(pb_evaluator *e, pb_unusable_taker *take, pb_error *error);

// census.c. The first two need the cells as they were read, and the second the arms.
void pb_census_hash(const pb_evaluator *e);
void pb_census_tally_gaps(pb_evaluator *e);
void pb_census_tally(const pb_evaluator *e);

#endif
