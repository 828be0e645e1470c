// The rows to predict, block by block.
#include "host/effect/cate/cate.h"

#include "host/cohort/pack.h"
#include "host/inference/critical.h"
#include "kernels/base/status.h"

// A row is outside the overlap if its odds of treatment are this far from the cohort's, either way,
// or if a column lies beyond the patients' range by this share of it.
static const double THIN_ODDS = 20;
static const double RANGE_MARGIN = 0.1;

enum { MATRICES = 3 };  // the score's, and the outcome's in each arm

static const pb_use uses[MATRICES] = {PB_USE_PROPENSITY, PB_USE_OUTCOME, PB_USE_OUTCOME + 1};

static int64_t columns_of(const pb_design *design, int k) {
  return pb_matrix_for(design, uses[k])->column_count;
}

pb_status pb_cate_open(pb_analysis *analysis, pb_table *table, pb_error *error) {
  pb_cate_run *cate = analysis->cate;
  const pb_design *design = analysis->design;
  if (design->outcome_count != 1)
    return PB_FAIL(error, PB_BAD_INPUT, "cate takes one outcome; run it once for each");
  if (design->outcomes->family == PB_COUNTS) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "cate does not model rates; leave --family out to predict the mean count");
  }
  const pb_options *options = analysis->options;
  if (options->predict) {
    const pb_input others = {options->predict, options->predict_stream};
    PB_TRY(pb_table_open(others, options, &cate->table, error));
    table = cate->table;
  }
  pb_result *result = analysis->result;
  result->individuals = PB_NEW(&result->arena, pb_individuals, 1);
  for (int arm = 0; arm < 2; arm++) {
    cate->coefficients[arm] =
        PB_NEW(&analysis->arena, double, (1 + pb_cate_refits(options)) * columns_of(design, 1));
  }
  if (!result->individuals || analysis->arena.failed) return PB_OUT_OF_MEMORY(error);
  result->individuals->path = pb_arena_print(&result->arena, "%s", pb_table_path(table));
  result->individuals->rows = pb_table_rows(table);
  PB_TRY(pb_newcomers_open(design, table, &cate->newcomers, error));
  for (int64_t block = 0; block * PB_BLOCK_ROWS < pb_table_rows(table); block++) {
    pb_design_rows rows;
    PB_TRY(pb_check_stop(analysis->options, error));
    PB_TRY(pb_newcomers_code(cate->newcomers, block, &rows, error));
  }
  return PB_OK;
}

void pb_cate_close(pb_cate_run *cate, const pb_options *options) {
  if (!cate) return;
  const pb_learner *learner = pb_learner_of(options->learner);
  if (learner) {
    learner->free(&cate->score_model);
    learner->free(&cate->outcome_model);
    learner->free(&cate->effect_model);
  }
  pb_newcomers_close(cate->newcomers);
  pb_table_close(cate->table);
}

int64_t pb_cate_bytes(const pb_analysis *analysis) {
  const pb_design *design = analysis->design;
  const int64_t columns = columns_of(design, 0) + 2 * columns_of(design, 1);
  const int64_t block_rows = pb_min(PB_BLOCK_ROWS, analysis->result->individuals->rows);
  return 8 * (PB_CATE_COLUMNS * analysis->result->individuals->rows + 2 * design->rows +
              columns * (pb_cate_refits(analysis->options) + 2 * block_rows)) +
         pb_newcomers_memory(analysis->cate->newcomers);
}

// ---- One block ----

static bool is_in_range(const pb_inputs *inputs, const double *values) {
  bool is_inside = true;
  for (int64_t j = 0; j < inputs->columns; j++) {
    const pb_column_scale *range = &inputs->scales[j];
    const double margin = RANGE_MARGIN * (range->high - range->low);
    is_inside &= values[j + 1] >= range->low - margin && values[j + 1] <= range->high + margin;
  }
  return is_inside;
}

static bool is_outside(const pb_analysis *analysis, const pb_cate_batch *batch, int64_t i) {
  const pb_sums *sums = &analysis->studies->sums;
  const double odds = batch->scores[i] / (1 - batch->scores[i]) *
                      sums->of[PB_CONTROL][PB_TERM_ONE] / sums->of[PB_TREATED][PB_TERM_ONE];
  const double trim = analysis->options->trim;
  const pb_inputs *inputs = analysis->cate->fit.patients.inputs;
  return odds < 1 / THIN_ODDS || odds > THIN_ODDS || batch->scores[i] < trim ||
         batch->scores[i] > 1 - trim ||
         !is_in_range(&inputs[0], batch->score_design + i * (inputs[0].columns + 1)) ||
         !is_in_range(&inputs[1], batch->outcome_designs[0] + i * (inputs[1].columns + 1));
}

static void record(const pb_analysis *analysis, const pb_cate_batch *batch, const pb_block *block) {
  const pb_study *study = analysis->studies;
  pb_individuals *all = analysis->result->individuals;
  const bool resamples = !pb_is_learned(analysis->options);
  const double tail = (1 - analysis->options->level) / 2;
  const double reach =
      pb_critical_value(0, tail) * pb_cluster_stretch(resamples ? study->tally.clusters : 0, tail);
  const double most = study->job.recipe.family == PB_BINOMIAL ? 1 : INFINITY;
  for (int64_t i = 0; i < batch->count; i++) {
    const double effect = batch->means[PB_TREATED][i] - batch->means[PB_CONTROL][i];
    const double half = reach * batch->errors[i];
    const double cells[PB_CATE_COLUMNS] = {
        [PB_CATE_CONTROL] = batch->means[PB_CONTROL][i],
        [PB_CATE_TREATED] = batch->means[PB_TREATED][i],
        [PB_CATE_EFFECT] = effect,
        [PB_CATE_LOWER] = effect - half < -most ? -most : effect - half,
        [PB_CATE_UPPER] = effect + half > most ? most : effect + half,
        [PB_CATE_SCORE] = batch->scores[i],
        [PB_CATE_OUTSIDE] = is_outside(analysis, batch, i),
    };
    for (int k = 0; k < PB_CATE_COLUMNS; k++) all->columns[k][pb_table_row(block, i)] = cells[k];
    all->outside += cells[PB_CATE_OUTSIDE] != 0;
    if (!isnan(half)) all->interval = resamples ? "bootstrap" : "posterior";
  }
  all->predicted += batch->count;
}

// Every row is a control, so the outcome's design is shifted once for the treated arm.
static pb_status predict_block(const pb_analysis *analysis, pb_packer *packer,
                               const pb_design_rows *rows, pb_arena *arena, pb_error *error) {
  const pb_design *design = analysis->design;
  pb_block *block = (pb_block *)PB_NEW(arena, char, pb_plan_block(packer, rows));
  if (!block) return PB_OUT_OF_MEMORY(error);
  pb_pack_block(packer, block);
  const int64_t count = block->rows;
  if (count == 0) return PB_OK;
  double *designs[PB_USES] = {NULL};
  for (int k = 0; k < MATRICES; k++) {
    const int matrix = design->matrix_of[uses[k]];
    const int64_t columns = columns_of(design, k);
    if (designs[matrix]) continue;
    designs[matrix] = PB_NEW(arena, double, count *columns);
    for (int64_t i = 0; designs[matrix] && i < count; i++)
      pb_unpack_row(block, matrix, columns, i, designs[matrix] + i * columns);
  }
  const pb_cate_batch batch = {
      count,
      designs[0],
      {designs[design->matrix_of[uses[1]]], designs[design->matrix_of[uses[2]]]},
      {PB_NEW(arena, double, count), PB_NEW(arena, double, count)},
      PB_NEW(arena, double, count),
      PB_NEW(arena, double, count)};
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  for (int64_t i = 0; i < count; i++) batch.errors[i] = NAN;
  PB_TRY((pb_is_learned(analysis->options)
              ? pb_cate_predict_flexible
              : pb_cate_predict_regressions)(analysis, &batch, arena, error));
  record(analysis, &batch, block);
  return PB_OK;
}

pb_status pb_cate_finish(pb_analysis *analysis, pb_error *error) {
  pb_result *result = analysis->result;
  pb_individuals *all = result->individuals;
  for (int k = 0; k < PB_CATE_COLUMNS; k++) {
    all->columns[k] = PB_NEW(&result->arena, double, all->rows);
    for (int64_t i = 0; all->columns[k] && i < all->rows; i++) all->columns[k][i] = NAN;
  }
  pb_packer *packer = pb_packer_new(analysis->design, &analysis->arena);
  if (result->arena.failed || analysis->arena.failed) return PB_OUT_OF_MEMORY(error);
  PB_TRY((pb_is_learned(analysis->options) ? pb_cate_fit_flexible : pb_cate_fit_regressions)(
      analysis, error));
  for (int64_t first = 0; first < all->rows; first += PB_BLOCK_ROWS) {
    pb_design_rows rows;
    PB_TRY(pb_check_stop(analysis->options, error));
    pb_report_progress(analysis->options, "predicting", (double)first / (double)all->rows);
    PB_TRY(pb_newcomers_code(analysis->cate->newcomers, first / PB_BLOCK_ROWS, &rows, error));
    pb_arena arena = {0};
    const pb_status status = predict_block(analysis, packer, &rows, &arena, error);
    pb_arena_free(&arena);
    PB_TRY(status);
  }
  return pb_test_variation(analysis, &all->variation, error);
}
