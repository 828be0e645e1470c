// A table and the user's formulas as blocks of design matrices, arms and outcomes.
#ifndef PB_DESIGN_DESIGN_H
#define PB_DESIGN_DESIGN_H

#include "host/design/timeline.h"
#include "host/table/table.h"

// One design matrix. Column 0 is always the intercept.
typedef struct pb_matrix {
  int64_t column_count;
  const char *const *names;  // as R would name them
  // [column_count], or NULL for just the intercept: the columns that --penalty spares. They also
  // include a pooled model's treatment, and what --unpenalised names.
  const bool *is_spared;
  int64_t most_dense;    // no block has more dense columns
  int64_t most_entries;  // or more sparse entries
  // The columns that are read as non-zeros, and are sparse in every block.
  int64_t sparse_count;
  int64_t most_read;         // of their entries in a block
  const int32_t *column_of;  // [the table's columns]: which of them each is, or 0; NULL for none
} pb_matrix;

typedef struct pb_outcome {
  const char *name;
  pb_family family;   // resolved
  const char *event;  // the level coded 1, or NULL for a numeric outcome
  int64_t row_group;  // the first outcome whose propensity model has just the same rows
  bool is_censored;   // with --missing-outcome weight: it is missing in some row of the table
  bool is_control;    // --negative-controls names it
} pb_outcome;

// What it takes to fit a systematic error.
enum { PB_FEWEST_CONTROLS = 5 };

// Where a covariate's values are in a block.
typedef enum pb_covariate_place {
  PB_IN_PROPENSITY,  // the matrix of PB_USE_PROPENSITY
  PB_IN_OUTCOME,     // that of PB_USE_OUTCOME
  PB_IN_RESPONSE,
  PB_IN_NO_COLUMN,  // a reference level: 1 less the factor's other levels, which follow it
} pb_covariate_place;

enum { PB_NO_COVARIATE = -1 };

// What the arms are compared on: each column of either model that does not hold the treatment, each
// factor's reference level, and the column under each spline.
typedef struct pb_covariate {
  const char *name;
  const char *factor;   // with `level`, for a factor's level; else NULL
  const char *level;    // its label
  int64_t level_count;  // of the factor that a reference level opens; else 0
  int64_t gaps;         // the covariate that is 1 where this one is missing, or PB_NO_COVARIATE
  bool is_derived;      // a product, or a column of a spline
  pb_covariate_place place;
  int64_t index;  // there
} pb_covariate;

typedef struct pb_design {
  int64_t rows;    // in the table
  pb_span blocks;  // those that this member of a team reads
  const char *treatment;
  const char *instrument;  // or NULL

  // The arms are the treatment's levels, or the instrument's. An instrument with more than two
  // values has one arm, whose level is NULL.
  int arm_count;
  const char *arm_levels[PB_MOST_ARMS];
  // With an instrument: the treatment's levels that are coded 0 and 1, or NULL if it is numeric.
  const char *treatment_levels[2];

  int group_count;                  // 1 without --by
  const char *const *group_levels;  // NULL without --by

  // The responses are the outcomes, of which a blind design has none; with an instrument, the
  // treatment; and then the covariates that no matrix holds.
  int64_t outcome_count;
  int64_t response_count;
  int64_t carried_count;
  const pb_outcome *outcomes;    // [response_count - carried_count]
  const pb_timeline *timelines;  // [outcome_count], with --time; the responses are then exits

  int64_t covariate_count;
  pb_covariate *covariates;
  bool has_dot;  // a formula takes in every other column

  bool has_field[PB_FIELDS];
  int64_t cluster_count;     // in the table; 0 without --cluster
  double weight_unit;        // about the mean sampling weight; 1 without them
  double time_unit;          // about the mean person-time; 1 without it
  double instrument_centre;  // its mean
  double instrument_unit;    // about its standard deviation

  int matrix_count;
  pb_matrix matrices[PB_USES];
  // Uses with equal columns share a matrix. The propensity's is 0, as is that of any idle use.
  int matrix_of[PB_USES];
  struct pb_design_state *state;
} pb_design;

static inline const pb_matrix *pb_matrix_for(const pb_design *design, int use) {
  return &design->matrices[design->matrix_of[use]];
}

// The column whose levels are the arms.
static inline const char *pb_arms_column(const pb_design *design) {
  return design->instrument ? design->instrument : design->treatment;
}

// A cell is the rows of one arm in one subgroup.
static inline int pb_cell_count(const pb_design *design) {
  return design->group_count * design->arm_count;
}

// Each outcome has its own set of rows, and a design with none has one set.
static inline int64_t pb_row_set_count(const pb_design *design) {
  return design->outcome_count > 0 ? design->outcome_count : 1;
}

// Parses the formulas and surveys only the columns that need it (the treatment, outcomes,
// factors and splines), in bounded memory. `table` and `options` outlive the design.
pb_status pb_design_open(pb_table *table, const pb_options *options, pb_design **design,
                         pb_error *error);
void pb_design_close(pb_design *design);

// The most bytes held by the design, its table and one evaluator a thread, with `rows` prepared.
int64_t pb_design_memory(const pb_design *design, int threads, int64_t rows);

// As pb_scan_prepare.
pb_status pb_design_prepare(pb_design *design, int64_t first_row, int64_t rows, pb_error *error);

enum { PB_ROW_DROPPED = UINT16_MAX };

// One block of the table, in the file's order. It belongs to its evaluator until the next call.
typedef struct pb_design_rows {
  int64_t first_row;
  int64_t count;
  // [count]: group * arm_count + arm, or PB_ROW_DROPPED for a row that no outcome uses. Other
  // values of a dropped row may hold anything.
  const uint16_t *cell;
  // [response][count]; NaN where missing, else finite. A count is divided by PB_FIELD_TIME.
  const double *const *outcomes;
  const double *fields[PB_FIELDS];        // [count]; NULL unless the design has that field
  const double *const *columns[PB_USES];  // [matrix][column][count]; finite
  // The entries of the columns that are NULL above. Each matrix takes those in its `column_of`.
  int64_t sparse_count;
  const pb_sparse_rows *sparse;  // [sparse_count]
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
  int64_t by_arm[PB_MOST_ARMS];  // the rest have no arm
  bool has_indicator;            // its gaps cost no rows
} pb_missing_count;

// What became of the table's rows, each counted once whatever its frequency.
typedef struct pb_attrition {
  int64_t by_arm[PB_MOST_ARMS];  // all that have an arm
  int64_t weightless;            // their weight, frequency or person-time is 0
  int64_t incomplete;            // of the rest: they lack the arm, another role or a covariate
  int64_t unanswered;            // of the rest: they have no outcome, and do not stay without one
} pb_attrition;

// What a whole sweep found. It belongs to the design.
typedef struct pb_census {
  // [row set][cell]: the rows that have that outcome, counting each as its frequency.
  const int64_t *rows_used;
  pb_attrition attrition;
  int64_t missing_count;
  const pb_missing_count *missing;  // used columns with missing cells, the most first
  char hash[33];  // of the used columns' names and cells; the same for CSV and HDF5
} pb_census;

// Once every member has tallied its blocks. Refuses too many incomplete rows, and cells of under
// two rows.
pb_status pb_design_census(pb_design *design, pb_census *census, pb_error *error);

#endif
