// For each strip: draw the weights, multiply forward, apply the rows' formulas, multiply back.
// Every inner loop runs over the lanes and vectorises.
#include "kernels/cpu/strip_products.h"

typedef struct strip_task {
  const pb_pass *pass;
  const pb_strips *strips;
  pb_float_scratch *scratch;
  int64_t tile;
  int arm;
  int64_t index;  // of the strip
  int64_t first;  // row of the block
  int64_t rows;
} strip_task;

static strip strip_of(const strip_task *task, int use) {
  const pb_strip_matrix *matrix = &task->strips->matrices[task->pass->matrix_of[use]];
  return (strip){matrix, matrix->dense + task->index * matrix->dense_count * PB_STRIP_ROWS,
                 matrix->row_starts + task->first, task->rows};
}

static void predict_offsets(const strip_task *task, const pb_job *job, int use, pb_lanes *out) {
  if (!job->fits[use == PB_SCORE ? PB_SCORE : PB_OWN]) {
    memset(out, 0, task->rows * sizeof *out);
    return;
  }
  const pb_lanes *offsets = (const pb_lanes *)job->offsets[pb_model_of(use, task->arm)];
  const strip z = strip_of(task, use);
  multiply_forward(&z, offsets + task->tile * pb_use_columns(task->pass, use), out);
}

// At the full-sample fit, every replicate has the anchors' residuals.
static void anchored_shares(const strip_task *task, const pb_anchor *anchors, int use) {
  pb_float_scratch *scratch = task->scratch;
  for (int64_t row = 0; row < task->rows; row++) {
    const float residual = anchors[row].residual[use];
    for (int lane = 0; lane < PB_LANES; lane++) {
      scratch->own[row][lane] = pb_score_share(scratch->weights[row][lane], residual, residual);
    }
  }
}

PB_INLINE void propensity_shares(const strip_task *task, const pb_anchor *anchors, int arm) {
  pb_float_scratch *scratch = task->scratch;
  for (int64_t row = 0; row < task->rows; row++) {
    const pb_anchor anchor = anchors[row];
    for (int lane = 0; lane < PB_LANES; lane++) {
      const float weight = anchor.present * scratch->weights[row][lane];
      const float inverse =
          pb_inverse_f32(arm, anchor.predictor[PB_SCORE] + scratch->own[row][lane]);
      scratch->inverses[row][lane] = inverse;
      scratch->own[row][lane] =
          pb_score_share(weight, pb_score_residual_f32(arm, inverse), anchor.residual[PB_SCORE]);
    }
  }
}

PB_INLINE void outcome_shares(const strip_task *task, const pb_anchor *anchors, pb_family family,
                              pb_lanes *totals) {
  pb_float_scratch *scratch = task->scratch;
  pb_lanes sums[PB_TERMS] = {0};  // summing by strip first keeps the rounding small
  for (int64_t row = 0; row < task->rows; row++) {
    const pb_anchor anchor = anchors[row];
    for (int lane = 0; lane < PB_LANES; lane++) {
      const float weight = anchor.present * scratch->weights[row][lane];
      const float own = pb_mean_f32(family, anchor.predictor[PB_OWN] + scratch->own[row][lane]);
      const float other =
          pb_mean_f32(family, anchor.predictor[PB_OTHER] + scratch->other[row][lane]);
      float terms[PB_TERMS];
      pb_terms_f32(weight, anchor.y, scratch->inverses[row][lane], own, other, terms);
      for (int term = 0; term < PB_TERMS; term++) sums[term][lane] += terms[term];
      scratch->own[row][lane] = pb_score_share(weight, anchor.y - own, anchor.residual[PB_OWN]);
    }
  }
  for (int term = 0; term < PB_TERMS; term++) {
    for (int lane = 0; lane < PB_LANES; lane++) totals[term][lane] += sums[term][lane];
  }
}

// Leaves model `use`'s shares of the score in `own`. The branches give each loop constants.
static void refit_shares(const strip_task *task, const pb_job *job, const pb_anchor *anchors,
                         int use, pb_lanes *totals) {
  predict_offsets(task, job, use, task->scratch->own);
  if (use == PB_SCORE) {
    if (task->arm == PB_TREATED) {
      propensity_shares(task, anchors, PB_TREATED);
    } else {
      propensity_shares(task, anchors, PB_CONTROL);
    }
    return;
  }
  predict_offsets(task, job, PB_OTHER, task->scratch->other);
  if (job->family == PB_BINOMIAL) {
    outcome_shares(task, anchors, PB_BINOMIAL, totals);
  } else {
    outcome_shares(task, anchors, PB_GAUSSIAN, totals);
  }
}

static void run_strip(const strip_task *task, pb_lanes *totals) {
  const pb_pass *pass = task->pass;
  int64_t table_rows[PB_STRIP_ROWS];
  pb_block_table_rows(task->strips->block, task->first, task->rows, table_rows);
  PB_FOR_SET(pb_weigh)(&task->scratch->weigher, table_rows, task->rows, task->scratch->weights);
  for (int64_t index = 0; index < pass->job_count; index++) {
    const pb_job *job = &pass->jobs[index];
    const pb_layout layout = pb_job_layout(pass, job);
    const pb_anchor *anchors =
        task->strips->anchors + index * pb_block_rows(task->strips->block) + task->first;
    pb_lanes *arm_totals = totals + task->arm * layout.size;
    for (int use = job->shares_propensity ? PB_OWN : PB_SCORE; use <= PB_OWN; use++) {
      if (pass->kind == PB_PASS_REFITS) {
        refit_shares(task, job, anchors, use, arm_totals);
      } else {
        anchored_shares(task, anchors, use);
      }
      if (!job->fits[use]) continue;
      const strip z = strip_of(task, use);
      multiply_backward(&z, (const pb_lanes *)task->scratch->own,
                        arm_totals + layout.products[use]);
    }
    totals += PB_ARMS * layout.size;
  }
}

void PB_FOR_SET(pb_float_pass)(const pb_pass *pass, const pb_strips *strips, int64_t tile,
                               pb_float_scratch *scratch, pb_lanes *totals) {
  const pb_block *block = strips->block;
  strip_task task = {pass, strips, scratch, .tile = tile};
  pb_weigher_start(&scratch->weigher, &pass->resampling, tile);
  for (task.arm = 0; task.arm < PB_ARMS; task.arm++) {
    const int64_t end = block->arm_start[task.arm + 1];
    for (task.first = block->arm_start[task.arm]; task.first < end; task.first += PB_STRIP_ROWS) {
      task.rows = pb_min(PB_STRIP_ROWS, end - task.first);
      run_strip(&task, totals);
      task.index++;
    }
  }
}
