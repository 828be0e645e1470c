// A table and the user's formulas as blocks of design matrices, arms and outcomes.
#ifndef PB_DESIGN_DESIGN_H
#define PB_DESIGN_DESIGN_H

#include "host/table/table.h"

// One design matrix. Column 0 is always the intercept.
typedef struct pb_matrix {
  int64_t column_count;
  const char *const *names;  // as R would name them
} pb_matrix;

typedef struct pb_outcome {
  const char *name;
  pb_family family;   // resolved
  const char *event;  // the level coded 1, or NULL for a numeric outcome
  int64_t row_group;  // the first outcome that is missing in just the same rows
} pb_outcome;

typedef struct pb_design {
  int64_t rows;  // in the table
  const char *treatment;
  const char *arm_levels[PB_ARMS];
  int64_t outcome_count;
  const pb_outcome *outcomes;
  int matrix_count;
  pb_matrix matrices[PB_USES];
  int matrix_of[PB_USES];  // uses with equal columns share a matrix; the propensity's is 0
  struct pb_design_state *state;
} pb_design;

// Parses the formulas and surveys only the columns that need it (the treatment, outcomes,
// factors and splines), in bounded memory. `table` and `options` outlive the design.
pb_status pb_design_open(pb_table *table, const pb_options *options, pb_design **design,
                         pb_error *error);
void pb_design_close(pb_design *design);

// The most bytes held by the design, its table and one evaluator a thread, with `rows` prepared.
int64_t pb_design_memory(const pb_design *design, int threads, int64_t rows);

// As pb_scan_prepare.
pb_status pb_design_prepare(pb_design *design, int64_t first_row, int64_t rows, pb_error *error);

enum { PB_ROW_DROPPED = 255 };

// One block of the table, in the file's order. It belongs to its evaluator until the next call.
typedef struct pb_design_rows {
  int64_t first_row;
  int64_t count;
  // [count]: PB_CONTROL, PB_TREATED, or PB_ROW_DROPPED where the treatment, a covariate or
  // every outcome is missing. Other cells of a dropped row may hold anything.
  const uint8_t *arm;
  const double *const *outcomes;          // [outcome][count]; NaN where missing, else finite
  const double *const *columns[PB_USES];  // [matrix][column][count]; finite
} pb_design_rows;

// One thread's scratch space.
typedef struct pb_evaluator pb_evaluator;
pb_evaluator *pb_evaluator_new(pb_design *design);  // NULL when out of memory
void pb_evaluator_free(pb_evaluator *evaluator);

// Evaluates rows [block * PB_BLOCK_ROWS, ...), which must be prepared. Threads may call it
// together. With `tally`, it also adds the block to the design's census, which must happen
// exactly once for each block, in any order.
pb_status pb_design_evaluate(pb_evaluator *evaluator, int64_t block, bool tally,
                             pb_design_rows *rows, pb_error *error);

typedef struct pb_missing_count {
  const char *column;
  int64_t rows;
} pb_missing_count;

// What a whole sweep found. It belongs to the design.
typedef struct pb_census {
  const int64_t (*rows_used)[PB_ARMS];  // [outcome]
  int64_t missing_count;
  const pb_missing_count *missing;  // used columns with missing cells, the most first
  char hash[33];  // of the used columns' names and cells; the same for CSV and HDF5
} pb_census;

// Once every block is tallied. Refuses too many incomplete rows, and arms of under two rows.
pb_status pb_design_census(pb_design *design, pb_census *census, pb_error *error);

#endif
