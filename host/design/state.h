// What the parts of a design share.
#ifndef PB_DESIGN_STATE_H
#define PB_DESIGN_STATE_H

#include <xxhash.h>

#include "host/design/design.h"
#include "host/design/set.h"
#include "host/design/source.h"
#include "host/design/spline.h"
#include "host/design/survey.h"

// A column that is read for a purpose of its own, and not as a covariate.
typedef struct pb_role {
  const char *option;  // NULL if no column has this role
  const char *name;
  int64_t column;
  int64_t vector;  // of its cells as read
  pb_step step;
  pb_expression expression;  // of that one step
  pb_probe probe;
  const double *codes;  // [probe.value_count]: each value's arm, subgroup or event flag; or NULL
  bool recoded;         // some cell differs from its code
  const char **labels;  // [code]
  double *cells;        // [code]: a cell that has it
} pb_role;

// Each field has a role, with its number. The subgroups' follows them.
enum { PB_ROLE_BY = PB_FIELDS, PB_OTHER_ROLES };

// What the table's columns serve as, beside covariates.
typedef enum pb_duty { PB_DUTY_NONE, PB_DUTY_OUTCOME, PB_DUTY_OTHER } pb_duty;

typedef enum pb_variable_kind { PB_NUMERIC, PB_FACTOR, PB_SPLINE, PB_RUN } pb_variable_kind;

// What a term is a product of: a column or a function call. A run (runs.c) stands alone.
typedef struct pb_variable {
  const char *name;
  pb_variable_kind kind;
  pb_expression expression;
  int df;
  int64_t first_column, width;  // of a run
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
  bool computed;                 // its values are not just a column's cells
  int64_t vector[PB_MOST_ARMS];  // [shift]: its first
  // With --missing indicator, if it has gaps: a variable that is 1 in those rows.
  struct pb_variable *indicator;
} pb_variable;

// A factor's value in its gaps. No cell of a kept row is so large.
#define PB_MISSING_LEVEL (2 * PB_MAX_MAGNITUDE)

// A variable that is 1 where any of some columns is missing.
typedef struct pb_indicator {
  pb_variable variable;
  int64_t source_count;
  int64_t *sources;  // [source_count]: the vectors of those columns
  struct pb_indicator *next;
} pb_indicator;

typedef struct pb_formula_term {
  pb_variable *variables[PB_MAX_DEGREE];  // by rank, then NULL
  int degree;
  int64_t mark;
} pb_formula_term;

typedef struct pb_terms {
  pb_formula_term **items;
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
  struct pb_follow_up *follow_ups;  // [outcome_count], with --time; else NULL
  const char *no_competing_column;  // why --competing must be a level of the outcomes; or NULL
  pb_role others[PB_OTHER_ROLES];
  pb_duty *duty;     // [the table's columns]
  bool *is_control;  // [the table's columns]; NULL without --negative-controls

  const pb_role *arms;  // the treatment or the instrument
  int arm_count;
  pb_clusters clusters;

  pb_set variables;
  int64_t last_rank;
  pb_variable *first_used;
  int64_t used_count;
  pb_formula formulas[PB_USE_OUTCOME + 1];
  pb_probe *gap_probes;  // [source.count], with --missing indicator; only covariates' are asked
  pb_indicator *first_indicator;
  pb_formula unpenalised;
  pb_set spared;  // of bool, by term

  bool *is_apart;  // [the table's columns]: it joins no run
  bool has_runs;   // in any formula as it was first parsed
  int64_t common_count;
  pb_variable *first_run;  // of those that are used
  int64_t run_column_count;
  uint64_t *run_keys;  // [the table's columns]: the hash of its name if it is in one of them, or 0

  // Vector 0 is the treatment, the outcomes follow it, then other roles, then covariates.
  pb_source source;
  int64_t intercept_vector;
  int64_t field_vectors[PB_FIELDS];
  // These are reserved only if they are needed, and are otherwise 0.
  int64_t arm_vectors[PB_MOST_ARMS];  // [shift]: each row's arm plus the shift
  int64_t instrument_vector;          // its coded or numeric value
  pb_set products;
  pb_product *first_product;
  const int64_t *matrix_vectors[PB_USES];  // [matrix][column]; negative for a run's

  pb_set listed;                            // by vector: its covariate
  const pb_variable **covariate_variables;  // [the design's covariates]; NULL for a product
  int64_t *carried_vectors;                 // [the design's carried_count]
  bool has_dot;

  int64_t *rows_used;      // [row set][cell], by frequency
  int64_t *rows_complete;  // [row set]: the table's rows that its estimates use
  pb_attrition attrition;
  pb_missing_count *gaps;     // by vector; and then, if there are runs, by the table's column
  pb_missing_count *missing;  // as many
  int64_t *by_name;           // [source.count]: the vectors in the order of their names
  XXH128_hash_t *block_hashes;
} pb_design_state;

// Fails with a message that starts with the file's name.
#define PB_FAIL_IN(state, error, status, format, ...) \
  PB_FAIL(error, status, "%s: " format, pb_table_path((state)->table), __VA_ARGS__)

// Whether a row is dropped when this vector's cell is missing.
static inline bool pb_is_required(const pb_design_state *state, int64_t vector) {
  const pb_duty duty = state->duty[pb_source_index(&state->source, vector)];
  return duty == PB_DUTY_NONE ? state->options->missing != PB_MISSING_INDICATOR
                              : duty == PB_DUTY_OTHER;
}

// Whether the propensity model takes the rows that lack an outcome.
static inline bool pb_keeps_unanswered(const pb_options *options) {
  return options->missing_outcome == PB_OUTCOME_WEIGHT || options->shared_propensity;
}

// The arms to which the outcome design moves each row.
static inline int pb_shift_count(const pb_design_state *state) {
  const pb_options *options = state->options;
  const bool pooled = options->outcome_model == PB_POOLED && pb_options_need_outcome_model(options);
  return pooled ? state->arm_count : 1;
}

static inline int pb_variable_shifts(const pb_design_state *state, const pb_variable *variable) {
  return variable->holds_treatment ? pb_shift_count(state) : 1;
}

// For a role with `codes`. A cell that is missing or infinite gets one of them too.
static inline double pb_role_code(const pb_role *role, double cell) {
  return role->codes[pb_probe_place(&role->probe, cell)];
}

// roles.c
pb_status pb_roles_find(pb_design_state *state);
// Sets `columns` [the table's columns] to those that the list `names` means.
pb_status pb_find_columns(pb_design_state *state, const char *option, const char *names,
                          bool may_repeat, int64_t *columns, int64_t *found);
void pb_role_assign(pb_design_state *state, pb_role *role, const char *option, int64_t column);

// arms.c, outcomes.c and fields.c, after the survey.
pb_status pb_arms_code(pb_design_state *state, pb_design *design);
pb_status pb_groups_code(pb_design_state *state, pb_design *design);
pb_status pb_responses_code(pb_design_state *state, pb_design *design);
pb_status pb_fields_check_types(const pb_design_state *state);  // this one before it
pb_status pb_fields_finish(pb_design_state *state, pb_design *design);

// formula.c. With `pooled`, the first term is the treatment. NULL text has no terms.
pb_status pb_formula_parse(pb_design_state *state, const char *option, const char *text,
                           bool pooled, pb_formula *formula);
pb_variable *pb_column_variable(pb_design_state *state, int64_t column);  // NULL when out of memory

// runs.c. The length is 0 for a column that is in no run, and stops at `end`.
int64_t pb_run_length(const pb_design_state *state, int64_t column, int64_t end);
pb_status pb_runs_survey(pb_design_state *state);  // between the two parses
pb_status pb_runs_open(pb_design_state *state);    // once the source is open

// spared.c. Running out of memory shows in the arena.
pb_status pb_spared_check(pb_design_state *state);
bool pb_is_spared(pb_design_state *state, const pb_formula_term *term);

// variables.c
pb_status pb_variables_use(pb_design_state *state);     // adds them to the source
pb_status pb_variables_bind(pb_design_state *state);    // once the source is open
pb_status pb_variables_finish(pb_design_state *state);  // once the roles are coded
// Makes the treatment's variable the arm, without an instrument.
void pb_variable_finish_arm(pb_design_state *state, pb_variable *treatment);

// terms.c: a list of terms that are put together from others. Each enters once.
typedef struct pb_term_list {
  pb_design_state *state;
  pb_formula *formula;
  pb_set seen;
} pb_term_list;

pb_status pb_term_list_begin(pb_term_list *list, pb_design_state *state, pb_formula *formula);
// `like` may have its variables in any order, and repeated.
pb_status pb_term_list_add(pb_term_list *list, const pb_formula_term *like);
pb_status pb_terms_sort(pb_design_state *state, pb_formula_term **terms,
                        int64_t count);  // by degree
void pb_terms_drop_treatment(pb_terms *terms);

// censoring.c
pb_status pb_censoring_gather(pb_design_state *state);  // before the survey
pb_status pb_censoring_finish(pb_design_state *state, const pb_design *design);

// gaps.c. These do nothing without --missing indicator.
pb_status pb_gaps_ask(pb_design_state *state);
pb_status pb_gaps_find(pb_design_state *state);  // after the survey: each variable's indicator
pb_status pb_gaps_add_terms(pb_design_state *state, pb_formula *formula);

// identifiers.c
pb_status pb_refuse_swept_identifiers(pb_design_state *state);
pb_status pb_refuse_many_levels(pb_design_state *state, const pb_variable *factor);
bool pb_levels_look_like_ids(const pb_design_state *state, int64_t level_count);

// matrices.c
pb_status pb_refuse_many_columns(const pb_design_state *state, const pb_formula *formula);
pb_status pb_matrices_expand(pb_design_state *state, pb_design *design);

// covariates.c. A column is `part` of the first variable of `term`, and is computed into `vector`.
// `covariate` comes with its name and where it is.
pb_status pb_covariates_begin(pb_design_state *state, pb_design *design);
pb_status pb_covariates_add(pb_design *design, const pb_formula_term *term, int64_t part,
                            int64_t vector, pb_covariate covariate);
// A run's columns are `run->width` from the place of `first`, and have these names.
pb_status pb_covariates_add_run(pb_design *design, const pb_variable *run, const char *const *names,
                                pb_covariate first);
pb_status pb_covariates_finish(pb_design *design);

// census.c
pb_status pb_census_begin(pb_design_state *state, const pb_design *design);

#endif
