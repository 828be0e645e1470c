// What a back end is asked for: a pass, its jobs, and where their totals go.
#ifndef PB_KERNELS_PASS_H
#define PB_KERNELS_PASS_H

#include "kernels/block.h"
#include "kernels/math/exits.h"
#include "kernels/math/recipe.h"
#include "kernels/math/weights.h"

// Models are fitted on Z, which is the design X with its ill-conditioned columns replaced:
// Z[:, replaced[k]] = X * transform[k]. Each uses only the columns up to its own.
typedef struct pb_basis {
  int64_t columns;
  int64_t replaced_count;
  int32_t *replaced;        // [replaced_count], ascending
  double *transform;        // [replaced_count][columns]
  double *inverse_squares;  // [columns]: 1 / sum of z^2, or 0 for a column that is set aside

  // With a penalty, X[:, places[j]] is the design's (column j - centres[j]) * scales[j], and each
  // of the three may be NULL. What is replaced, and what makes it, is then dense in every block.
  int64_t design_columns;
  const int32_t *places;  // ascending, but PB_LEFT_OUT for a column that the pass does without
  const double *centres;  // 0 unless every row stores the column; without `scales`, as dense
  const double *scales;
  // A wide design is never made dense, and has no Hessians. Its models have one part, and a column
  // that is not left out keeps its place.
  bool is_wide;
  int64_t most_dense, most_entries;  // as in pb_matrix
} pb_basis;

enum { PB_LEFT_OUT = -1 };

PB_INLINE int64_t pb_basis_place(const pb_basis *basis, int64_t column) {
  return basis->places ? basis->places[column] : column;
}

PB_INLINE double pb_basis_value(const pb_basis *basis, int64_t column, double x) {
  return (x - (basis->centres ? basis->centres[column] : 0)) *
         (basis->scales ? basis->scales[column] : 1);
}

// The most that one block has.
static inline int64_t pb_most_dense(const pb_basis *basis) {
  return basis->is_wide ? basis->most_dense : basis->columns;
}

static inline int64_t pb_most_entries(const pb_basis *basis, int64_t rows) {
  return basis->is_wide ? basis->most_entries : pb_max(basis->most_entries, basis->columns * rows);
}

// A job has a model for each stage, and the last stage one for each arm. A pooled model is in all
// of those places.
enum { PB_JOB_MODELS = PB_OUTCOME_STAGE + PB_MOST_ARMS };

PB_INLINE int pb_stage_of(int model) {
  return model < PB_OUTCOME_STAGE ? model : PB_OUTCOME_STAGE;
}

// The model that a row of `arm` helps to fit at a stage.
PB_INLINE int pb_model_of(int stage, int arm) {
  return stage == PB_OUTCOME_STAGE ? stage + arm : stage;
}

// The design that a stage's models are fitted on.
PB_INLINE int pb_use_of(int stage) {
  if (stage == PB_OUTCOME_STAGE) return PB_USE_OUTCOME;
  return stage == PB_CENSOR_STAGE ? PB_USE_CENSORING : PB_USE_PROPENSITY;
}

typedef enum pb_pass_kind {
  PB_PASS_FIT,     // in double: terms, and the models' losses, scores and Hessians
  PB_PASS_SLOPES,  // in double: terms, and the gradients of the means
  PB_PASS_ROWS,    // in double: no sums, but each row's pb_row_value's
  PB_PASS_SCORES,  // in float, for many replicates: scores at the full-sample fit
  PB_PASS_REFITS,  // in float, for many replicates: scores and terms at their own offsets
  PB_PASS_EXITS,   // likewise at their offsets: no totals of the jobs, but those of the exit jobs
} pb_pass_kind;

enum { PB_FULL_SAMPLE = -1, PB_NO_OUTCOME = -1 };

// A job's mask, if the rows that lack its response take part only in the treatment's models.
enum { PB_SHARED_ROWS = -2 };

// Where a job's totals are, for one arm. They begin with the terms. In float passes all of this is
// for one lane, in [tile][size][PB_LANES].
typedef struct pb_layout {
  int64_t bins;                 // [edge_count + 1][PB_BIN_TERMS]
  int64_t sums[PB_STAGES];      // [PB_FIT_SUMS]
  int64_t products[PB_STAGES];  // scores, [part][columns]; or gradients, [slot][mean][columns]
  int64_t hessians[PB_STAGES];  // [pair][columns][columns], row-major upper triangles
  // With a wide design. In place of a Hessian come its diagonal, and the sums of w z and w z^2.
  int64_t losses;                 // [PB_STAGES], in float passes
  int64_t curvatures[PB_STAGES];  // [columns], if the job sums them
  int64_t moments[PB_STAGES];     // [2][columns], likewise
  int64_t size;
} pb_layout;

// A learner's predictors, of two arms. Each is [the table's rows], or NULL for zeros.
typedef struct pb_given {
  double *score;
  double *outcomes[2];
} pb_given;

// One outcome's part in a pass, over the rows of one subgroup.
typedef struct pb_job {
  pb_recipe recipe;
  int group;
  int64_t response;  // or PB_NO_OUTCOME, which is 0 in every row
  int64_t mask;      // rows take no part where this response is missing; or PB_NO_OUTCOME
  // [part][columns], or NULL for zeros. The score's predictor also has the rows' own scores added,
  // or the instrument taken off.
  const double *coefficients[PB_JOB_MODELS];
  // Whether a stage's models are being fitted. If not, their scores and Hessians are left out.
  bool fits[PB_STAGES];
  bool skips_hessians;
  bool sums_curvatures[PB_STAGES], sums_moments[PB_STAGES];  // of a wide design that is fitted

  // Passes in double: the lane that gives the weights, or PB_FULL_SAMPLE.
  int64_t lane;

  // PB_PASS_SLOPES and PB_PASS_ROWS
  int means;
  const double *slopes;                     // [arm][means][pb_term_count]
  const double *directions[PB_JOB_MODELS];  // [part][means][columns], or NULL
  int64_t first_value;                      // among the pass's row values
  bool measures_lengths;                    // it also writes PB_LENGTHS

  // PB_PASS_SCORES and PB_PASS_REFITS
  bool shares_treatment;                // with the job before it: its rows and first two stages
  pb_units units;                       // also of the outcome models' offsets, and of the totals
  const float *offsets[PB_JOB_MODELS];  // [tile][part][columns][PB_LANES], or NULL
  bool sums_losses[PB_STAGES];          // of a wide design: at least those that it fits
  int edge_count;
  const float *edges;  // [tile][edge_count][PB_LANES], ascending; a bin includes its upper edge

  pb_layout layout;  // from pb_job_layout
  double *totals;    // [arm][pb_totals_size]; the back end overwrites them

  // Added to the predictors; or NULL. Such a job fits nothing, and is too light to be worth a
  // transfer, so only the CPU's passes in double take it.
  const pb_given *given;
} pb_job;

// A pass's first row values: for each of the first uses, the sum of inverse_squares * z^2.
enum { PB_LENGTHS = PB_USE_OUTCOME + 1 };

typedef struct pb_pass {
  pb_pass_kind kind;
  int arms;
  int groups;
  bool has_field[PB_FIELDS];
  int matrix_count;
  int matrix_of[PB_USES];
  const pb_basis *bases;  // [matrix_count]
  int64_t job_count;
  const pb_job *jobs;

  pb_resampling resampling;
  bool allow_tf32;  // the models are conditioned well enough for 10-bit products

  // PB_PASS_EXITS, which has at most one job for each subgroup
  int64_t bands;  // from the first lane on
  int64_t exit_job_count;
  const pb_exit_job *exit_jobs;

  int64_t value_count;
  double *row_values;  // [block of the batch][value_count][PB_BLOCK_ROWS], in the block's order
} pb_pass;

PB_INLINE bool pb_pass_is_float(const pb_pass *pass) {
  return pass->kind >= PB_PASS_SCORES;
}

// All of a pass's bases are wide, or none. Its float passes are then PB_PASS_REFITS.
PB_INLINE bool pb_pass_is_wide(const pb_pass *pass) {
  return pass->bases[0].is_wide;
}

PB_INLINE int64_t pb_stage_columns(const pb_pass *pass, int stage) {
  return pass->bases[pass->matrix_of[pb_use_of(stage)]].columns;
}

// Where the predictor in one slot comes from, for the rows of one arm.
typedef struct pb_predictor {
  int stage;
  int matrix;
  int model;
  int part;
} pb_predictor;

PB_INLINE pb_predictor pb_slot_predictor(const pb_pass *pass, const pb_recipe *recipe, int arm,
                                         int slot) {
  int stage = PB_TRIM_STAGE;
  if (slot < pb_first_slot(recipe, PB_TRIM_STAGE)) stage = PB_CENSOR_STAGE;
  if (slot < pb_first_slot(recipe, PB_CENSOR_STAGE)) stage = PB_OUTCOME_STAGE;
  if (slot < pb_first_slot(recipe, PB_OUTCOME_STAGE)) stage = PB_SCORE_STAGE;
  const int place = slot - pb_first_slot(recipe, stage);
  const int shift = stage == PB_OUTCOME_STAGE ? place : 0;
  const pb_predictor predictor = {stage, pass->matrix_of[pb_use_of(stage) + shift],
                                  pb_model_of(stage, pb_shifted_arm(recipe, arm, shift)),
                                  place - shift};
  return predictor;
}

// The end of the run of slots from `slot` that share a matrix, and so can share a product.
PB_INLINE int pb_end_of_run(const pb_pass *pass, const pb_recipe *recipe, int slot) {
  const int matrix = pb_slot_predictor(pass, recipe, 0, slot).matrix;
  int end = slot + 1;
  while (end < pb_slot_count(recipe) && pb_slot_predictor(pass, recipe, 0, end).matrix == matrix)
    end++;
  return end;
}

// out[slots from `slot` to `end`][columns]: their coefficients for the rows of `arm`.
static inline void pb_gather_coefficients(const pb_pass *pass, const pb_job *job, int arm, int slot,
                                          int end, double *out) {
  for (; slot < end; slot++) {
    const pb_predictor predictor = pb_slot_predictor(pass, &job->recipe, arm, slot);
    const int64_t columns = pass->bases[predictor.matrix].columns;
    const double *from = job->coefficients[predictor.model];
    for (int64_t j = 0; j < columns; j++) *out++ = from ? from[predictor.part * columns + j] : 0;
  }
}

PB_INLINE bool pb_is_missing(const pb_block *block, int64_t response, int64_t row) {
  return response >= 0 && isnan(pb_block_outcome(block, response)[row]);
}

// Fact k of a block's row goes to facts[k * stride].
PB_INLINE void pb_row_facts(const pb_block *block, int64_t response, int64_t mask, int64_t row,
                            double *facts, int64_t stride) {
  const double y = response == PB_NO_OUTCOME ? 0 : pb_block_outcome(block, response)[row];
  facts[PB_FACT_WEIGHT * stride] =
      pb_is_missing(block, mask, row) ? 0 : pb_block_weight(block, row);
  facts[PB_FACT_COPIES * stride] = pb_block_copies(block, row);
  facts[PB_FACT_Y * stride] = isnan(y) ? 0 : y;
  facts[PB_FACT_OBSERVED * stride] = isnan(y) ? 0 : 1;
  // Every term and outcome model is weighted by this.
  facts[PB_FACT_TIME * stride] =
      isnan(y) && mask == PB_SHARED_ROWS ? 0 : pb_block_field(block, PB_FIELD_TIME, row, 1);
}

// What a row adds to the predictors of its treatment.
PB_INLINE double pb_score_offset(const pb_block *block, pb_link link, int64_t row) {
  if (link == PB_IDENTITY) return -pb_block_field(block, PB_FIELD_INSTRUMENT, row, 0);
  return pb_block_field(block, PB_FIELD_SCORE, row, 0);
}

PB_INLINE int pb_hessian_blocks(const pb_job *job, int stage) {
  return job->skips_hessians ? 0 : pb_pair_count(pb_parts(&job->recipe, stage));
}

static inline pb_layout pb_job_layout(const pb_pass *pass, const pb_job *job) {
  const pb_recipe *recipe = &job->recipe;
  pb_layout layout = {pb_term_count(recipe), {0}, {0}, {0}, 0, {0}, {0}, 0};
  if (pass->kind == PB_PASS_ROWS || pass->kind == PB_PASS_EXITS) return layout;
  layout.size = layout.bins + (job->edges ? (job->edge_count + 1) * PB_BIN_TERMS : 0);
  const bool is_wide = pb_pass_is_wide(pass);
  layout.losses = layout.size;
  layout.size += is_wide && pb_pass_is_float(pass) ? PB_STAGES : 0;
  for (int stage = 0; stage < PB_STAGES; stage++) {
    const int64_t columns = pb_stage_columns(pass, stage);
    const int64_t parts = job->fits[stage] ? pb_parts(recipe, stage) : 0;
    const bool is_fit = pass->kind == PB_PASS_FIT && parts > 0;
    const int64_t gradients =
        stage != PB_TRIM_STAGE && parts > 0 ? pb_stage_slots(recipe, stage) * job->means : 0;
    layout.sums[stage] = layout.size;
    layout.products[stage] = layout.size += is_fit ? PB_FIT_SUMS : 0;
    layout.size += (pass->kind == PB_PASS_SLOPES ? gradients : parts) * columns;
    layout.hessians[stage] = layout.size;
    layout.size += is_fit && !is_wide ? pb_hessian_blocks(job, stage) * columns * columns : 0;
    layout.curvatures[stage] = layout.size;
    layout.moments[stage] = layout.size += job->sums_curvatures[stage] ? columns : 0;
    layout.size += job->sums_moments[stage] ? 2 * columns : 0;
  }
  return layout;
}

// Where a lane starts in [tile][size][PB_LANES].
PB_INLINE int64_t pb_lane_index(int64_t lane, int64_t size) {
  return lane / PB_LANES * size * PB_LANES + lane % PB_LANES;
}

// The doubles behind each arm's totals.
PB_INLINE int64_t pb_totals_size(const pb_pass *pass, const pb_job *job) {
  return job->layout.size * (pb_pass_is_float(pass) ? pass->resampling.lanes : 1);
}

PB_INLINE int64_t pb_exit_totals_size(const pb_pass *pass, const pb_exit_job *job) {
  return pass->bands * job->bin_count * PB_BAND;
}

PB_INLINE double *pb_arm_totals(const pb_pass *pass, const pb_job *job, int arm) {
  return job->totals + arm * pb_totals_size(pass, job);
}

#endif
