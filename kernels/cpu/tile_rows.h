// Loads a tile of one cell's rows and evaluates a job on it, in double.
#ifndef PB_CPU_TILE_ROWS_H
#define PB_CPU_TILE_ROWS_H

#include "kernels/cpu/vector_kernels.h"

typedef struct tile_task {
  const pb_pass *pass;
  const pb_block *block;
  pb_scratch *scratch;
  int arm;
  int64_t first;  // row of the block
  int count;
} tile_task;

static void load_tiles(const tile_task *task) {
  for (int matrix = 0; matrix < task->pass->matrix_count; matrix++) {
    pb_tile_load(&task->scratch->tiles[matrix], task->block, matrix, &task->pass->bases[matrix],
                 task->first, task->count);
  }
}

static void add_given(const tile_task *task, const pb_job *job) {
  for (int slot = 0; slot < pb_slot_count(&job->recipe); slot++) {
    const int arm =
        pb_slot_predictor(task->pass, &job->recipe, task->arm, slot).model - PB_OUTCOME_STAGE;
    const double *given = arm < 0 ? job->given->score : job->given->outcomes[arm];
    double *predictors = task->scratch->evaluation->predictors[slot];
    for (int i = 0; given && i < task->count; i++)
      predictors[i] += given[pb_table_row(task->block, task->first + i)];
  }
}

// A slot at a time, straight from the coefficients, which are too long to gather for each tile.
static void predict_wide(const tile_task *task, const pb_job *job) {
  for (int slot = 0; slot < pb_slot_count(&job->recipe); slot++) {
    const pb_predictor predictor = pb_slot_predictor(task->pass, &job->recipe, task->arm, slot);
    const double *coefficients = job->coefficients[predictor.model];
    double *out = task->scratch->evaluation->predictors[slot];
    if (!coefficients) {
      memset(out, 0, task->count * sizeof *out);
    } else if (!job->shares_treatment || predictor.stage > PB_SCORE_STAGE) {
      pb_tile_multiply(&task->scratch->tiles[predictor.matrix], coefficients, 1, out);
    }
  }
}

static void predict_runs(const tile_task *task, const pb_job *job) {
  const pb_recipe *recipe = &job->recipe;
  pb_vector_f64 *predictors = task->scratch->evaluation->predictors;
  for (int slot = 0, end = 0; slot < pb_slot_count(recipe); slot = end) {
    const pb_tile *tile =
        &task->scratch->tiles[pb_slot_predictor(task->pass, recipe, 0, slot).matrix];
    end = pb_end_of_run(task->pass, recipe, slot);
    pb_gather_coefficients(task->pass, job, task->arm, slot, end, tile->long_scratch);
    pb_tile_multiply(tile, tile->long_scratch, end - slot, (double *)(predictors + slot));
  }
}

static void predict(const tile_task *task, const pb_job *job) {
  const pb_recipe *recipe = &job->recipe;
  pb_vector_f64 *predictors = task->scratch->evaluation->predictors;
  (pb_pass_is_wide(task->pass) ? predict_wide : predict_runs)(task, job);
  if (job->given) add_given(task, job);
  if (!task->pass->has_field[PB_FIELD_SCORE] && recipe->link != PB_IDENTITY) return;
  for (int i = 0; i < task->count; i++) {
    const double offset = pb_score_offset(task->block, recipe->link, task->first + i);
    predictors[0][i] += offset;
    if (recipe->trim > 0) predictors[pb_first_slot(recipe, PB_TRIM_STAGE)][i] += offset;
  }
}

// Leaves the terms in the scratch. With a lane, the scratch's weigher is started on its tile.
static pb_rows_f64 evaluate(const tile_task *task, const pb_job *job, int64_t lane) {
  pb_evaluation *at = task->scratch->evaluation;
  const pb_recipe recipe = job->recipe;
  predict(task, job);
  for (int i = 0; i < task->count; i++) {
    pb_row_facts(task->block, job->response, job->mask, task->first + i, (double *)at->facts + i,
                 PB_TILE_ROWS);
  }
  memcpy(at->draws, at->facts[PB_FACT_COPIES], task->count * sizeof(double));
  if (lane != PB_FULL_SAMPLE) {
    pb_unit units[PB_TILE_ROWS];
    for (int i = 0; i < task->count; i++) units[i] = pb_unit_of(task->block, task->first + i);
    pb_weigh_lane(task->scratch->weigher, lane % PB_LANES, units, task->count, at->draws);
  }
  pb_rows_f64 rows = pb_evaluate(&recipe, task->arm, task->count, at,
                                 (double *)task->scratch->terms, PB_TILE_ROWS);
  rows.recipe = &job->recipe;
  return rows;
}

#endif
