#include "kernels/cpu/double_pass.h"

typedef struct tile_task {
  const pb_pass *pass;
  const pb_job *job;
  const pb_block *block;
  pb_double_scratch *scratch;
  pb_layout layout;
  int arm;
  int64_t first;
  int64_t rows;
  double *totals;
} tile_task;

void pb_double_scratch_allocate(pb_double_scratch *scratch, const pb_pass *pass, int variant,
                                pb_arena *arena) {
  int64_t effects = 0;
  for (int64_t job = 0; job < pass->job_count; job++) {
    effects = pb_max(effects, pass->jobs[job].effects);
  }
  for (int matrix = 0; matrix < pass->matrix_count; matrix++) {
    pb_tile_allocate(&scratch->tiles[matrix], pass->bases[matrix].columns,
                     pb_max(effects, PB_FIT_VALUES), variant, arena);
  }
  const int64_t values = pb_max(PB_FIT_VALUES, PB_INFLUENCE_MOMENTS + 2 * effects);
  scratch->weigher =
      PB_NEW(arena, pb_weigher, pass->kind == PB_PASS_FIT && pass->resampling.lanes > 0);
  scratch->predictors = PB_NEW(arena, double, (int64_t)PB_USES *PB_TILE_ROWS);
  scratch->projections[PB_SCORE] = PB_NEW(arena, double, effects *PB_TILE_ROWS);
  scratch->projections[PB_OWN] = PB_NEW(arena, double, effects *PB_TILE_ROWS);
  scratch->values = PB_NEW(arena, double, values *PB_TILE_ROWS);
}

static const pb_tile *tile_of(const tile_task *task, int use) {
  return &task->scratch->tiles[task->pass->matrix_of[use]];
}

static double *value_vector(const tile_task *task, int64_t value) {
  return task->scratch->values + value * PB_TILE_ROWS;
}

static void row_predictors(const tile_task *task, int64_t row, double predictor[PB_USES]) {
  for (int64_t use = 0; use < PB_USES; use++) {
    predictor[use] = task->scratch->predictors[use * PB_TILE_ROWS + row];
  }
}

static void weigh_rows(const tile_task *task, double *weights) {
  if (task->job->lane == PB_FULL_SAMPLE) {
    for (int64_t row = 0; row < task->rows; row++) weights[row] = 1;
    return;
  }
  int64_t table_rows[PB_TILE_ROWS];
  pb_block_table_rows(task->block, task->first, task->rows, table_rows);
  pb_weigh_lane(task->scratch->weigher, task->job->lane % PB_LANES, table_rows, task->rows,
                weights);
}

static void fit_tile(const tile_task *task, const double *y) {
  double weights[PB_TILE_ROWS];
  weigh_rows(task, weights);
  for (int64_t row = 0; row < task->rows; row++) {
    double predictor[PB_USES];
    row_predictors(task, row, predictor);
    pb_fit_row(task->job->family, task->arm, weights[row], y[row], predictor,
               task->scratch->values + row, PB_TILE_ROWS);
  }
  for (int use = 0; use < PB_USES; use = pb_end_of_run(task->pass, use)) {
    const int first = pb_first_product(use);
    pb_tile_add_products(tile_of(task, use), value_vector(task, first),
                         pb_first_product(pb_end_of_run(task->pass, use)) - first,
                         task->totals + task->layout.products[use]);
  }
  for (int use = PB_SCORE; use <= PB_OWN; use++) {
    if (!task->job->fits[use]) continue;
    pb_tile_add_gram(tile_of(task, use), value_vector(task, PB_FIT_CURVATURE + use),
                     task->totals + task->layout.hessians[use]);
  }
}

static void influence_tile(const tile_task *task, const double *y) {
  const pb_job *job = task->job;
  double *const *projections = task->scratch->projections;
  for (int use = PB_SCORE; use <= PB_OWN; use++) {
    pb_tile_multiply(tile_of(task, use), job->directions[pb_model_of(use, task->arm)], job->effects,
                     projections[use]);
    double *lengths = value_vector(task, PB_INFLUENCE_LENGTH + use);
    const pb_basis *basis = &task->pass->bases[task->pass->matrix_of[use]];
    pb_tile_squared_lengths(tile_of(task, use), basis->inverse_squares, lengths);
    for (int64_t row = 0; row < task->rows; row++) lengths[row] = pb_length_power(lengths[row]);
  }
  for (int64_t row = 0; row < task->rows; row++) {
    double predictor[PB_USES];
    row_predictors(task, row, predictor);
    const double *const projected[2] = {projections[PB_SCORE] + row, projections[PB_OWN] + row};
    pb_influence_row(job->family, task->arm, y[row], predictor, job->effects,
                     job->slopes[task->arm], projected,
                     value_vector(task, PB_INFLUENCE_MOMENTS) + row, PB_TILE_ROWS);
    if (!isnan(y[row])) task->totals[task->layout.histogram + pb_score_bin(predictor[PB_SCORE])]++;
  }
}

static void add_sums(const tile_task *task) {
  for (int64_t value = 0; value < task->layout.sums; value++) {
    const double *values = value_vector(task, value);
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t row = 0; row < task->rows; row++) sum += values[row];
    task->totals[value] += sum;
  }
}

void pb_double_pass(const pb_pass *pass, const pb_job *job, const pb_block *block,
                    pb_double_scratch *scratch, double *totals) {
  tile_task task = {pass, job, block, scratch, .layout = pb_job_layout(pass, job)};
  if (pass->kind == PB_PASS_FIT && job->lane != PB_FULL_SAMPLE) {
    pb_weigher_start(scratch->weigher, &pass->resampling, job->lane / PB_LANES);
  }
  for (task.arm = 0; task.arm < PB_ARMS; task.arm++) {
    const int64_t end = block->arm_start[task.arm + 1];
    task.totals = totals + task.arm * task.layout.size;
    for (task.first = block->arm_start[task.arm]; task.first < end; task.first += PB_TILE_ROWS) {
      task.rows = pb_min(PB_TILE_ROWS, end - task.first);
      pb_tiles_load(scratch->tiles, pass, block, task.first, task.rows);
      pb_tiles_predict(scratch->tiles, pass, job, task.arm, scratch->predictors);
      const double *y = pb_block_outcome(block, job->outcome) + task.first;
      if (pass->kind == PB_PASS_FIT) {
        fit_tile(&task, y);
      } else {
        influence_tile(&task, y);
      }
      add_sums(&task);
    }
  }
}
