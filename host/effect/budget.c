#include "host/effect/budget.h"

#include <inttypes.h>

#include "host/cohort/draws.h"
#include "host/cohort/pack.h"
#include "host/effect/events/events.h"
#include "host/fit/lasso/lasso.h"
#include "host/system/machine.h"
#include "kernels/base/status.h"
#include "kernels/cpu/scratch.h"

static const int64_t MEBIBYTE = 1 << 20;
static const int64_t PROGRAM_BYTES = 32 * (1 << 20);  // code and libraries
static const int64_t GPU_BATCH_BYTES = 1 << 29;
static const int64_t WORTH_ANNOUNCING = 20000000;  // cells
static const int64_t ROW_VALUE_BYTES = 1 << 23;    // for a row pass, unless one outcome needs more
static const int64_t DRAWN_TABLE_BYTES = 1 << 28;
static const int64_t LASSO_WAVE_BYTES = 1 << 30;  // more lanes than fit in this gain little

static int64_t columns_at(const pb_design *design, int stage) {
  return pb_matrix_for(design, pb_use_of(stage))->column_count;
}

static int64_t widest(const pb_design *design) {
  int64_t columns = 0;
  for (int stage = 0; stage < PB_STAGES; stage++)
    columns = pb_max(columns, columns_at(design, stage));
  return columns;
}

int64_t pb_largest_model(const pb_design *design) {
  return pb_max(widest(design), (design->arm_count - 1) * columns_at(design, PB_SCORE_STAGE));
}

// Sums over the models that some studies fit themselves.
typedef struct model_sums {
  int64_t count;
  int64_t columns;
  int64_t summed_columns;  // those of a pass, for each arm
  int64_t squares;         // of their columns
  int64_t summed_squares;  // the cells that a fit pass sums for their Hessians, over all arms
} model_sums;

static model_sums sum_models(const pb_analysis *analysis, int64_t first, int64_t end) {
  model_sums sums = {0};
  for (const pb_study *study = analysis->studies + first; study < analysis->studies + end;
       study++) {
    for (int stage = 0; stage < PB_STAGES; stage++) {
      const int64_t count = pb_own_models(analysis, study, stage);
      const int parts = pb_parts(&study->job.recipe, stage);
      const int64_t columns = columns_at(analysis->design, stage);
      sums.count += count;
      sums.columns += count * parts * columns;
      const int64_t side =
          pb_is_penalised(analysis->options) ? pb_min(columns, PB_MOST_CORE_COLUMNS) : columns;
      sums.squares += count * parts * side * parts * side;
      if (count == 0) continue;
      sums.summed_squares += side * side * study->job.recipe.arms * pb_pair_count(parts);
      // A lasso also sums its curvatures and two moments.
      sums.summed_columns += parts * columns * (pb_is_penalised(analysis->options) ? 4 : 1);
    }
  }
  return sums;
}

static model_sums all_models(const pb_analysis *analysis) {
  return sum_models(analysis, 0, analysis->study_count);
}

static int64_t fit_bytes(model_sums models) {
  return (2 * models.squares + models.summed_squares + 32 * models.columns) * 8;
}

// Those of a pass of replicates, for one lane.
static int64_t lane_totals(const pb_analysis *analysis) {
  const int64_t edges = pb_options_choose(analysis->options, PB_STRATA)
                            ? analysis->options->strata * PB_CUT_POINTS
                            : 0;
  return analysis->design->arm_count *
         (all_models(analysis).summed_columns +
          analysis->study_count * (PB_MOST_TERMS + edges * PB_BIN_TERMS));
}

static int64_t drawn_bytes(const pb_analysis *analysis) {
  const bool is_tabled = pb_draws_are_tabled(analysis->design, pb_choose_scheme(analysis->options));
  return is_tabled ? pb_unit_count(analysis->design) * (int64_t)sizeof(float) : 0;
}

int64_t pb_replicate_bytes(const pb_analysis *analysis) {
  const model_sums models = all_models(analysis);
  const int64_t pairs = pb_is_penalised(analysis->options)
                            ? (int64_t)(sizeof(pb_listed) + sizeof(pb_column_state)) / 8
                            : 2L * PB_MOST_REFIT_PASSES;
  const int64_t vectors = pairs + 6;  // with the offset, the step and records
  const int64_t trial =
      (int64_t)(sizeof(pb_trial) +
                pb_options_choose(analysis->options, PB_STRATA) * sizeof(pb_cuts));
  return (vectors * models.columns + lane_totals(analysis) + analysis->mean_count) * 8 +
         models.count * (int64_t)sizeof(pb_refit) + analysis->study_count * trial +
         analysis->design->rows / PB_RANGE_ROWS * 2 + drawn_bytes(analysis);
}

int64_t pb_case_bytes(const pb_analysis *analysis) {
  const int64_t count =
      pb_min(2, analysis->study_count);  // the second may have more than the first
  return fit_bytes(sum_models(analysis, 0, count)) + (int64_t)sizeof(pb_strata);
}

// Those of all one outcome's studies in a subgroup.
static int64_t outcome_values(const pb_analysis *analysis) {
  int64_t values = PB_LENGTHS;
  for (int k = 0; k < analysis->kinds; k++)
    values += PB_ROW_INFLUENCE + analysis->grid[k]->mean_count;
  return values;
}

// How many dense columns would take as much room as a block's row.
static int64_t stored_width(const pb_analysis *analysis) {
  const pb_design *design = analysis->design;
  if (!pb_is_penalised(analysis->options)) return widest(design);
  int64_t width = 0;
  for (int matrix = 0; matrix < design->matrix_count; matrix++)
    width = pb_max(width, pb_stored_width(design, matrix));
  return width;
}

// A thread's steps, its span of rows, and its strips' entries and runs by column.
static int64_t lasso_bytes(const pb_analysis *analysis, int64_t slots) {
  const pb_design *design = analysis->design;
  if (!pb_is_penalised(analysis->options)) return 0;
  const int64_t lines = slots + (int64_t)PB_STAGES * PB_FIT_LINES + 6;
  int64_t bytes = (PB_STEP_VECTORS + 5L) * 8 * widest(design) + lines * PB_SPAN_ROWS * PB_LANES * 4;
  for (int matrix = 0; matrix < design->matrix_count; matrix++)
    bytes += PB_STRIP_BLOCKS * 16L * design->matrices[matrix].most_entries;
  return bytes;
}

static int64_t thread_bytes(const pb_analysis *analysis) {
  const pb_design *design = analysis->design;
  const int64_t columns = stored_width(analysis);
  const int64_t side =
      pb_is_penalised(analysis->options) ? pb_min(columns, PB_MOST_CORE_COLUMNS) : columns;
  const int64_t rows = pb_min(design->rows, PB_BLOCK_ROWS);
  const pb_recipe *recipe = &analysis->studies->job.recipe;
  const int64_t slots = pb_slot_count(recipe) + 1;
  const int64_t tile = design->matrix_count * columns * (PB_TILE_ROWS * 28 + side * 8) +
                       slots * outcome_values(analysis) * PB_TILE_ROWS * 8;
  const int64_t strips =
      PB_STRIP_BLOCKS * 4 *
      (design->matrix_count * columns * (rows + (int64_t)pb_cell_count(design) * PB_STRIP_ROWS) +
       rows * analysis->study_count / design->group_count * pb_anchor_predictor((int)slots));
  const int64_t partials =
      pb_max(sum_models(analysis, 0, 1).summed_squares * 8, lane_totals(analysis) * PB_LANES * 4);
  return tile + strips + partials + lasso_bytes(analysis, slots) + 2 * MEBIBYTE;
}

// What grows with the clusters, or with the rows when their weights are saved or tabled.
static int64_t unit_bytes(const pb_analysis *analysis) {
  const pb_design *design = analysis->design;
  const int64_t saved = pb_round_up(analysis->options->save_weights, PB_LANES);
  const bool has_copies = drawn_bytes(analysis) > 0 && design->cluster_count == 0;
  return design->cluster_count * (analysis->mean_count * 8 + analysis->study_count) +
         (has_copies ? 16 * design->rows : 0) + saved * drawn_bytes(analysis) +
         (saved > 0 && pb_rows_have_weights(design) ? 24 * design->rows : 0);
}

// Everything but the blocks that are kept, the rare rows and the waves.
static int64_t fixed_bytes(const pb_analysis *analysis, const pb_budget *budget) {
  const pb_design *design = analysis->design;
  const int64_t results =
      (analysis->options->replicates + 64) *
      (PB_LINE_VALUES + analysis->reported_count + analysis->result->curve_value_count) * 8 *
      (analysis->options->checkpoint || analysis->options->shard ? 4 : 2);
  const int64_t studies = analysis->study_count * ((int64_t)sizeof(pb_study) +
                                                   (int64_t)design->arm_count * PB_SCORE_BINS * 8);
  const int64_t batch_rows = budget->batch_blocks * PB_BLOCK_ROWS;
  const pb_event_bytes events = pb_budget_events(analysis, budget->threads);
  return PROGRAM_BYTES + events.fixed + events.least + budget->threads * thread_bytes(analysis) +
         results + studies + 2 * fit_bytes(all_models(analysis)) + unit_bytes(analysis) +
         pb_examination_bytes(&analysis->examination, budget->threads) +
         batch_rows * budget->row_values * 8 +
         budget->batch_blocks * pb_largest_block_bytes(design) +
         pb_design_memory(design, budget->threads, batch_rows);
}

static void set_batch(const pb_analysis *analysis, int64_t blocks, pb_budget *budget) {
  const int64_t all = outcome_values(analysis) * pb_row_set_count(analysis->design);
  budget->batch_blocks = blocks;
  budget->row_values =
      pb_max(outcome_values(analysis), pb_min(all, ROW_VALUE_BYTES / (blocks * PB_BLOCK_ROWS * 8)));
}

static int64_t choose_batch(const pb_analysis *analysis, int64_t cap, int threads) {
  const pb_design *design = analysis->design;
  const pb_options *options = analysis->options;
  const int64_t block_bytes =
      pb_largest_block_bytes(design) + outcome_values(analysis) * PB_BLOCK_ROWS * 8;
  const int64_t wanted =
      pb_wants_gpu(design, options) ? pb_min(128, GPU_BATCH_BYTES / block_bytes) : 4L * threads;
  const int64_t affordable = pb_max(threads, pb_min(wanted, cap / 16 / block_bytes));
  return pb_max(1, pb_min(affordable, pb_block_count(design)));
}

static void announce(const pb_design *design, const pb_options *options, int64_t cap,
                     int64_t working, const pb_budget *budget) {
  if (design->rows * widest(design) < WORTH_ANNOUNCING) return;
  const int64_t cohort_bytes = pb_block_count(design) * pb_largest_block_bytes(design);
  char sentence[256];
  (void)snprintf(sentence, sizeof sentence,
                 "%" PRId64 " rows and %" PRId64 " columns need at most %" PRId64 " of the %" PRId64
                 " MiB allowed%s%s",
                 pb_span_length(pb_own_rows(options, design->rows)), widest(design),
                 (working + pb_min(cohort_bytes, budget->keep_bytes)) / MEBIBYTE, cap / MEBIBYTE,
                 options->member ? ", on each rank" : "",
                 cohort_bytes > budget->keep_bytes
                     ? "; rows that do not fit are read again in each pass"
                     : "");
  pb_report_progress(options, sentence, -1);
}

// Blocks are quick to make again from a table in memory, so a large one is never held twice.
// An outcome's exits take a search to make, and stand for two of the table's columns.
static int64_t frame_keep_bytes(const pb_design *design) {
  const int64_t as_floats = pb_block_count(design) * PB_BLOCK_ROWS * widest(design) * 4;
  const int64_t exits = design->timelines ? design->rows * design->outcome_count * 8 : 0;
  return pb_max(64 * MEBIBYTE, as_floats / 3 * 2 + exits);
}

pb_status pb_plan_budget(const pb_analysis *analysis, int64_t cap, pb_budget *budget,
                         pb_error *error) {
  const pb_design *design = analysis->design;
  const pb_options *options = analysis->options;
  const bool has_lanes = options->replicates > 0 || options->penalty == PB_PENALTY_CV;
  const int64_t replicate_bytes = has_lanes ? pb_replicate_bytes(analysis) : 0;
  const int64_t least_wave = PB_LANES * replicate_bytes;
  int64_t fixed = 0;
  for (budget->threads = pb_threads_allowed(options);; budget->threads--) {
    set_batch(analysis, choose_batch(analysis, cap, budget->threads), budget);
    if (fixed_bytes(analysis, budget) + least_wave > cap)
      set_batch(analysis, budget->threads, budget);
    fixed = fixed_bytes(analysis, budget);
    if (fixed + least_wave <= cap) break;
    if (budget->threads > 1) continue;
    return PB_FAIL(error, PB_NO_RESOURCE,
                   "this job needs at least %" PRId64 " MiB of memory and may use %" PRId64
                   " MiB. Raise --memory, or use %s",
                   pb_divide_up(fixed + least_wave, MEBIBYTE), cap / MEBIBYTE,
                   drawn_bytes(analysis) ? "--resample poisson" : "fewer terms or outcomes");
  }
  const pb_event_bytes events = pb_budget_events(analysis, budget->threads);
  budget->event_bytes = pb_min(events.most, events.least + (cap - fixed - least_wave) / 2);
  fixed += budget->event_bytes - events.least;
  const int64_t spare = cap - fixed - least_wave;
  const int64_t wave_replicates =
      pb_min(pb_round_up(options->replicates, PB_LANES),
             pb_min(PB_MOST_WAVE_REPLICATES, DRAWN_TABLE_BYTES / (1 + drawn_bytes(analysis))));
  const int64_t models =
      options->replicates && !pb_is_penalised(options) ? all_models(analysis).count : 0;
  const int64_t rare_entries = models * pb_rare_entry_limit(design->rows, widest(design));
  const int64_t rare_bytes = pb_min(rare_entries * 32, spare / 8);
  int64_t wanted = wave_replicates * replicate_bytes + pb_min(rare_entries * 64, spare / 16);
  if (pb_is_penalised(options)) wanted = pb_min(wanted, LASSO_WAVE_BYTES);
  budget->wave_bytes = pb_max(least_wave, pb_min(wanted, least_wave + spare / 2));
  const int64_t staging = 2 * budget->batch_blocks * pb_largest_block_bytes(design);
  const int64_t cuda_bytes = pb_wants_gpu(design, options) ? PB_CUDA_HOST_BYTES + staging : 0;
  const int64_t working = pb_min(cap, fixed + rare_bytes + budget->wave_bytes + cuda_bytes);
  budget->keep_bytes = cap - working;
  announce(design, options, cap, working, budget);
  if (analysis->is_in_memory && options->memory == 0)
    budget->keep_bytes = pb_min(budget->keep_bytes, frame_keep_bytes(design));
  return PB_OK;
}
