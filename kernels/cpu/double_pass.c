// One job's share of a pass in double, over one block. Rows lie along the vector lanes.
#include "kernels/cpu/tile_rows.h"

static const pb_tile *tile_of(const tile_task *task, int use) {
  return &task->scratch->tiles[task->pass->matrix_of[use]];
}

static void add_sums(const tile_task *task, pb_vector_f64 *values, int64_t count, double *totals) {
  for (int64_t value = 0; value < count; value++) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t row = 0; row < task->count; row++) sum += values[value][row];
    totals[value] += sum;
  }
}

static void add_fit(const tile_task *task, const pb_job *job, const pb_rows_f64 *rows, int stage,
                    double *totals) {
  const pb_tile *tile = tile_of(task, pb_use_of(stage));
  const int parts = pb_parts(&job->recipe, stage);
  pb_vector_f64 *values = task->scratch->values;
  pb_fit_values(rows, task->scratch->evaluation, stage, (double *)values, PB_TILE_ROWS);
  add_sums(task, values, PB_FIT_SUMS, totals + job->layout.sums[stage]);
  pb_tile_add_products(tile, (double *)(values + PB_FIT_SUMS), parts,
                       totals + job->layout.products[stage]);
  if (job->sums_curvatures[stage])
    pb_tile_add_squares(tile, values[PB_FIT_SUMS + 1], totals + job->layout.curvatures[stage]);
  if (job->sums_moments[stage]) {
    double *moments = totals + job->layout.moments[stage];
    pb_tile_add_products(tile, values[PB_FIT_WEIGHT], 1, moments);
    pb_tile_add_squares(tile, values[PB_FIT_WEIGHT], moments + tile->columns);
  }
  for (int pair = 0; !pb_pass_is_wide(task->pass) && pair < pb_hessian_blocks(job, stage); pair++) {
    pb_tile_add_gram(tile, values[PB_FIT_SUMS + parts + pair],
                     totals + job->layout.hessians[stage] + pair * tile->columns * tile->columns);
  }
}

// Into the scratch's projections. False if the model has no directions.
static bool project(const tile_task *task, const pb_job *job, int stage, int part) {
  const pb_tile *tile = tile_of(task, pb_use_of(stage));
  const double *directions = job->directions[pb_model_of(stage, task->arm)];
  if (!directions) return false;
  pb_tile_multiply(tile, directions + (int64_t)part * job->means * tile->columns, job->means,
                   (double *)task->scratch->projections);
  return true;
}

static const double *arm_slopes(const tile_task *task, const pb_job *job) {
  return job->slopes + (int64_t)task->arm * job->means * pb_term_count(&job->recipe);
}

static void add_gradients(const tile_task *task, const pb_job *job, const pb_rows_f64 *rows,
                          double *totals) {
  pb_scratch *scratch = task->scratch;
  const bool projects = project(task, job, PB_OUTCOME_STAGE, 0);
  pb_find_tilt_slopes(rows, scratch->tilt_slopes);
  for (int64_t mean = 0; mean < job->means; mean++) {
    pb_slope_values(
        rows, scratch->tilt_slopes, arm_slopes(task, job) + mean * pb_term_count(&job->recipe),
        projects ? scratch->projections[mean] : NULL,
        (double *)scratch->values + mean * PB_TILE_ROWS, (int64_t)job->means * PB_TILE_ROWS);
  }
  for (int slot = 0; slot < pb_slot_count(&job->recipe); slot++) {
    const pb_predictor predictor = pb_slot_predictor(task->pass, &job->recipe, task->arm, slot);
    if (predictor.stage == PB_TRIM_STAGE || !job->fits[predictor.stage]) continue;
    const pb_tile *tile = &scratch->tiles[predictor.matrix];
    const int64_t place = slot - pb_first_slot(&job->recipe, predictor.stage);
    pb_tile_add_products(
        tile, (double *)(scratch->values + (int64_t)slot * job->means), job->means,
        totals + job->layout.products[predictor.stage] + place * job->means * tile->columns);
  }
}

static void write_lengths(const tile_task *task, double *out) {
  const pb_pass *pass = task->pass;
  for (int64_t use = 0; use < PB_LENGTHS; use++) {
    const int matrix = pass->matrix_of[use];
    if (use > 0 && matrix == pass->matrix_of[0]) {
      memcpy(out + use * PB_BLOCK_ROWS, out, task->count * sizeof *out);
    } else {
      pb_tile_squared_lengths(&task->scratch->tiles[matrix], pass->bases[matrix].inverse_squares,
                              out + use * PB_BLOCK_ROWS);
    }
  }
}

static void write_rows(const tile_task *task, const pb_job *job, const pb_rows_f64 *rows,
                       double *out) {
  pb_scratch *scratch = task->scratch;
  if (job->measures_lengths) write_lengths(task, out);
  out += job->first_value * PB_BLOCK_ROWS;
  pb_row_values(rows, scratch->evaluation, (double *)scratch->terms, PB_TILE_ROWS, job->means,
                job->means ? arm_slopes(task, job) : NULL, out, PB_BLOCK_ROWS);
  for (int stage = PB_SCORE_STAGE; stage < PB_STAGES; stage++) {
    for (int part = 0; part < pb_parts(&job->recipe, stage) && project(task, job, stage, part);
         part++) {
      if (part == 0) pb_share_values(rows, stage, (double *)scratch->values, PB_TILE_ROWS);
      for (int64_t mean = 0; mean < job->means; mean++) {
        double *influence = out + (PB_ROW_INFLUENCE + mean) * PB_BLOCK_ROWS;
        PB_EACH_ROW influence[i] += scratch->values[part][i] * scratch->projections[mean][i];
      }
    }
  }
}

static void run_tile(const tile_task *task, const pb_job *job, double *totals) {
  load_tiles(task);
  const pb_rows_f64 rows = evaluate(task, job, job->lane);
  if (task->pass->kind == PB_PASS_ROWS) {
    write_rows(task, job, &rows, totals + task->first);
    return;
  }
  totals += task->arm * job->layout.size;
  add_sums(task, task->scratch->terms, pb_term_count(&job->recipe), totals);
  if (task->pass->kind == PB_PASS_SLOPES) {
    add_gradients(task, job, &rows, totals);
    return;
  }
  for (int stage = 0; stage < PB_STAGES; stage++) {
    if (job->fits[stage]) add_fit(task, job, &rows, stage, totals);
  }
}

void PB_FOR_SET(pb_double_pass)(const pb_pass *pass, const pb_job *job, const pb_block *block,
                                pb_scratch *scratch, double *totals) {
  tile_task task = {pass, block, scratch, .arm = 0};
  if (job->lane != PB_FULL_SAMPLE)
    pb_weigher_start(scratch->weigher, &pass->resampling, job->lane / PB_LANES);
  for (; task.arm < pass->arms; task.arm++) {
    const int cell = job->group * pass->arms + task.arm;
    const int64_t end = pb_cell_start(block, cell + 1);
    for (task.first = pb_cell_start(block, cell); task.first < end; task.first += PB_TILE_ROWS) {
      task.count = (int)pb_min(PB_TILE_ROWS, end - task.first);
      run_tile(&task, job, totals);
    }
  }
}
