// What the parts of a design share. pb_design_open runs them in the order of this file.
#ifndef PB_DESIGN_STATE_H
#define PB_DESIGN_STATE_H

#include <xxhash.h>

#include "host/design/design.h"
#include "host/design/set.h"
#include "host/design/source.h"
#include "host/design/spline.h"
#include "host/design/survey.h"

// The treatment or an outcome.
typedef struct pb_role {
  int64_t column;
  pb_step step;
  pb_expression expression;  // of that one step
  pb_probe probe;
  bool recoded;         // cells are not yet the numbers that the engine wants
  double one;           // the numeric cell that is coded 1
  double zero;          // the other
  const double *codes;  // for text instead: [levels], 0 or 1
  const char *labels[2];
} pb_role;

typedef enum pb_variable_kind { PB_NUMERIC, PB_FACTOR, PB_SPLINE } pb_variable_kind;

// What a term is a product of: a column or a function call.
typedef struct pb_variable {
  const char *name;
  pb_variable_kind kind;
  pb_expression expression;
  int df;
  bool is_treatment;
  bool holds_treatment;
  bool named;  // and not only swept up by `.`

  int64_t rank;  // by first appearance in the last formula that had it

  bool used;
  struct pb_variable *next_used;
  pb_probe probe;
  int64_t level_count;
  const double *levels;
  const char *const *labels;
  pb_spline *spline;
  bool computed;      // its values are not just a column's cells
  int64_t vector[2];  // its first, [1] with the treatment flipped
} pb_variable;

typedef struct pb_term {
  pb_variable *variables[PB_MAX_DEGREE];  // by rank, then NULL
  int degree;
  int64_t mark;
} pb_term;

typedef struct pb_terms {
  pb_term **items;
  int64_t count;
  int64_t capacity;
} pb_terms;

typedef struct pb_formula {
  const char *option;
  pb_terms terms;  // by degree
} pb_formula;

// A vector's values, or with a `level` that is not NaN, whether they equal it.
typedef struct pb_part {
  int64_t vector;
  double level;
} pb_part;

// A column of a matrix that has to be computed: the product of its parts.
typedef struct pb_product {
  const char *name;
  int64_t vector;
  int part_count;
  pb_part parts[PB_MAX_DEGREE];
  struct pb_product *next;
} pb_product;

typedef struct pb_design_state {
  pb_arena arena;
  pb_table *table;
  const pb_options *options;
  pb_error *error;  // while opening

  pb_role treatment;
  pb_role *outcomes;
  int64_t outcome_count;
  bool *is_outcome;  // [the table's columns]

  pb_set variables;
  int64_t last_rank;
  pb_variable *first_used;
  int64_t used_count;
  pb_formula formulas[2];  // PB_USE_PROPENSITY and PB_USE_OUTCOME

  // Vector 0 is the treatment, the outcomes follow it, and the covariates them.
  pb_source source;
  int64_t intercept_vector;
  pb_set products;
  pb_product *first_product;
  const int64_t *matrix_vectors[PB_USES];  // [matrix][column]

  int64_t (*rows_used)[PB_ARMS];  // [outcome]
  int64_t *rows_missing;          // [source.count]
  pb_missing_count *missing;      // [source.count]
  int64_t *by_name;               // [source.count]: the vectors in the order of their names
  XXH128_hash_t *block_hashes;
} pb_design_state;

// Fails with a message that starts with the file's name.
#define PB_FAIL_IN(state, error, status, format, ...) \
  PB_FAIL(error, status, "%s: " format, pb_table_path((state)->table), __VA_ARGS__)

// roles.c
pb_status pb_roles_find(pb_design_state *state);
pb_status pb_roles_code(pb_design_state *state, pb_design *design);  // after the survey

// 0 or 1, for a usable cell of a two-valued role.
static inline double pb_role_code(const pb_role *role, double cell) {
  return role->codes ? role->codes[(int64_t)cell] : (double)(cell == role->one);
}

// formula.c. With `pooled`, the first term is the treatment. NULL text has no terms.
pb_status pb_formula_parse(pb_design_state *state, const char *option, const char *text,
                           bool pooled, pb_formula *formula);

// variables.c
pb_status pb_variables_use(pb_design_state *state);     // adds them to the source
pb_status pb_variables_bind(pb_design_state *state);    // once the source is open
pb_status pb_variables_finish(pb_design_state *state);  // after the survey and pb_roles_code

// identifiers.c
pb_status pb_refuse_swept_identifiers(pb_design_state *state);
pb_status pb_refuse_many_levels(pb_design_state *state, const pb_variable *factor);
bool pb_levels_look_like_ids(const pb_design_state *state, int64_t level_count);

// levels.c. A surveyed value of `column`, which is NULL for a computed one, as text.
const char *pb_level_label(const pb_column *column, double value, pb_arena *arena);
// Some levels, quoted, for a message.
void pb_levels_list(const char *const *levels, int64_t count, char *text, size_t size);
// Refuses text `levels[index]` if another differs from it only in letter case or spacing.
pb_status pb_refuse_respelling(const pb_design_state *state, const pb_column *column,
                               const char *const *levels, int64_t count, int64_t index);

// matrices.c
pb_status pb_matrices_expand(pb_design_state *state, pb_design *design);

// census.c
pb_status pb_census_begin(pb_design_state *state);
void pb_census_hash(pb_design_state *state, const pb_block *block);

#endif
