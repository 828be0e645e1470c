// For each strip: draw the weights, multiply forward, apply the rows' formulas, multiply back.
// Every inner loop runs over the lanes and vectorises.
#include "kernels/cpu/strip_products.h"
#include "kernels/math/refit_rows.h"

typedef struct strip_task {
  const pb_pass *pass;
  const pb_strips *strips;
  pb_scratch *scratch;
  int64_t tile;
  int cell;
  int arm;
  int64_t index;  // of the first strip
  int64_t span;
  int64_t first;  // row of the block
  int64_t rows;

  const pb_job *job;
  const float *anchors;
  bool keeps_exposures;  // a later job shares them
  pb_lanes *totals;
} strip_task;

static strip strip_of(const strip_task *task, int matrix) {
  const pb_strip_matrix *own = &task->strips->matrices[matrix];
  return (strip){own,
                 own->dense + task->index * own->dense_count * PB_STRIP_ROWS,
                 own->row_starts + task->first,
                 task->rows,
                 pb_cell_pitch(pb_slot_count(&task->job->recipe)),
                 task->span};
}

PB_INLINE pb_rows_f32 row_of(const strip_task *task, const pb_recipe *recipe, int64_t row) {
  pb_scratch *scratch = task->scratch;
  return (pb_rows_f32){recipe,
                       task->arm,
                       PB_LANES,
                       task->anchors + row * task->strips->anchor_size,
                       scratch->cells + row * pb_cell_pitch(pb_slot_count(recipe)),
                       scratch->exposures + (task->keeps_exposures ? row : 0),
                       scratch->workings};
}

static void predict_offsets(const strip_task *task) {
  const pb_job *job = task->job;
  for (int slot = 0; slot < pb_slot_count(&job->recipe); slot++) {
    const pb_predictor predictor = pb_slot_predictor(task->pass, &job->recipe, task->arm, slot);
    if (job->shares_treatment && predictor.stage <= PB_SCORE_STAGE) continue;
    const strip z = strip_of(task, predictor.matrix);
    const pb_lanes *offsets = (const pb_lanes *)job->offsets[predictor.model];
    pb_lanes *out = task->scratch->cells + slot;
    if (!offsets) {
      for (int64_t row = 0; row < z.rows; row++) memset(out[row * z.pitch], 0, sizeof *out);
      continue;
    }
    const int64_t place = task->tile * pb_parts(&job->recipe, predictor.stage) + predictor.part;
    multiply_forward(&z, offsets + place * pb_stage_columns(task->pass, predictor.stage), out);
  }
}

static void add_scores(const strip_task *task, int stage) {
  const pb_job *job = task->job;
  const strip z = strip_of(task, task->pass->matrix_of[pb_use_of(stage)]);
  pb_lanes *shares = task->scratch->cells + pb_first_slot(&job->recipe, stage);
  for (int part = 0; part < pb_parts(&job->recipe, stage); part++) {
    multiply_backward(
        &z, (const pb_lanes *)shares + part,
        task->totals + job->layout.products[stage] + part * pb_stage_columns(task->pass, stage));
  }
}

// [rows]
static pb_lanes *fit_line(const strip_task *task, int stage, int line) {
  return task->scratch->fit_lines + (stage * PB_FIT_LINES + line) * task->rows;
}

static void add_diagonals(const strip_task *task, int stage) {
  const pb_job *job = task->job;
  strip z = strip_of(task, task->pass->matrix_of[pb_use_of(stage)]);
  z.pitch = 1;
  if (job->sums_curvatures[stage])
    multiply_squares(&z, (const pb_lanes *)fit_line(task, stage, PB_FIT_LINE_CURVATURE),
                     task->totals + job->layout.curvatures[stage]);
  if (!job->sums_moments[stage]) return;
  const pb_lanes *weights = (const pb_lanes *)fit_line(task, stage, PB_FIT_LINE_WEIGHT);
  pb_lanes *moments = task->totals + job->layout.moments[stage];
  multiply_backward(&z, weights, moments);
  multiply_squares(&z, weights, moments + pb_stage_columns(task->pass, stage));
}

static void add_losses(const strip_task *task, const pb_rows_f32 *rows, int64_t row,
                       pb_lanes *losses) {
  for (int stage = 0; stage < PB_STAGES; stage++) {
    if (task->job->sums_losses[stage])
      pb_refit_fit_values(rows, stage, losses[stage],
                          fit_line(task, stage, PB_FIT_LINE_WEIGHT)[row],
                          fit_line(task, stage, PB_FIT_LINE_CURVATURE)[row]);
  }
}

static void anchor_shares(const strip_task *task, int stage) {
  const pb_recipe recipe = task->job->recipe;
  for (int64_t row = 0; row < task->rows; row++) {
    const pb_rows_f32 rows = row_of(task, &recipe, row);
    pb_anchored_shares(&rows, stage, task->scratch->draws[row]);
  }
}

PB_INLINE bool any_lane_above(const float *scores, const float *edges) {
  int any = 0;
#pragma omp simd reduction(| : any)
  for (int i = 0; i < PB_LANES; i++) any |= scores[i] > edges[i];
  return any;
}

PB_INLINE bool any_lane_within(const float *scores, const float *edges) {
  int any = 0;
#pragma omp simd reduction(| : any)
  for (int i = 0; i < PB_LANES; i++) any |= scores[i] <= edges[i];
  return any;
}

// A row's lanes fall in a few adjacent bins, and mostly in one.
static void add_to_bins(const strip_task *task, const pb_rows_f32 *rows) {
  const int count = task->job->edge_count;
  const pb_lanes *edges = (const pb_lanes *)task->job->edges + task->tile * count;
  const float *scores = rows->exposure->score;
  int bin = 0;
  for (int end = count; bin < end;) {
    const int middle = (bin + end) / 2;
    if (any_lane_within(scores, edges[middle])) {
      end = middle;
    } else {
      bin = middle + 1;
    }
  }
  pb_lanes left[PB_BIN_TERMS];
  pb_refit_bin_terms(rows, left);
  pb_lanes *totals = task->totals + task->job->layout.bins + (int64_t)bin * PB_BIN_TERMS;
  for (; bin < count && any_lane_above(scores, edges[bin]); bin++, totals += PB_BIN_TERMS) {
    for (int term = 0; term < PB_BIN_TERMS; term++) {
      PB_EACH_LANE {
        const float taken = scores[i] <= edges[bin][i] ? left[term][i] : 0;
        totals[term][i] += taken;
        left[term][i] -= taken;
      }
    }
  }
  for (int term = 0; term < PB_BIN_TERMS; term++) PB_EACH_LANE totals[term][i] += left[term][i];
}

PB_INLINE void refit_rows_by(const strip_task *task, const pb_recipe *recipe) {
  const pb_job *job = task->job;
  pb_lanes sums[PB_MOST_TERMS];  // summing by strip first keeps the rounding small
  memset(sums, 0, pb_term_count(recipe) * sizeof *sums);
  const bool is_wide = pb_pass_is_wide(task->pass);
  pb_lanes losses[PB_STAGES];
  if (is_wide) memset(losses, 0, sizeof losses);
  for (int64_t row = 0; row < task->rows; row++) {
    const pb_rows_f32 rows = row_of(task, recipe, row);
    if (!job->shares_treatment)
      pb_refit_treatment(&rows, task->scratch->draws[row], job->edges || task->keeps_exposures);
    pb_refit_outcome(&rows, sums);
    if (job->edges) add_to_bins(task, &rows);
    if (is_wide) add_losses(task, &rows, row, losses);
  }
  for (int stage = 0; is_wide && stage < PB_STAGES; stage++)
    PB_EACH_LANE task->totals[job->layout.losses + stage][i] += losses[stage][i];
  for (int term = 0; term < pb_term_count(recipe); term++)
    PB_EACH_LANE task->totals[term][i] += sums[term][i];
}

// The commonest recipe gets its own code, with no choices left in it.
static void refit_rows(const strip_task *task) {
  const pb_recipe recipe = task->job->recipe;
  if (pb_is_plain(&recipe)) {
    const pb_recipe plain = pb_plain_recipe(recipe.family);
    refit_rows_by(task, &plain);
  } else {
    refit_rows_by(task, &recipe);
  }
}

static void write_bands(const strip_task *task) {
  enum { TILE_BANDS = PB_LANES / PB_BAND_LANES };
  const pb_scratch *scratch = task->scratch;
  const pb_recipe recipe = task->job->recipe;
  const int64_t first = task->tile * TILE_BANDS;
  const int64_t bands = pb_min(TILE_BANDS, task->pass->bands - first);
  predict_offsets(task);
  for (int64_t row = 0; row < task->rows; row++) {
    const pb_rows_f32 rows = row_of(task, &recipe, row);
    pb_refit_treatment(&rows, scratch->draws[row], false);
    for (int64_t band = 0; band < bands; band++) {
      float *out =
          scratch->bands + ((first + band) * scratch->band_rows + task->first + row) * PB_BAND;
      const float *weights = rows.exposure->weight + band * PB_BAND_LANES;
      const float *inverses = rows.exposure->inverse + band * PB_BAND_LANES;
#pragma omp simd
      for (int i = 0; i < PB_BAND_LANES; i++) pb_write_band(weights[i], inverses[i], out + i);
    }
  }
}

static void run_job(const strip_task *task) {
  const bool has_offsets = task->pass->kind == PB_PASS_REFITS;
  if (has_offsets) {
    predict_offsets(task);
    refit_rows(task);
  }
  for (int stage = 0; stage < PB_STAGES; stage++) {
    if (!task->job->fits[stage]) continue;
    if (!has_offsets) anchor_shares(task, stage);
    add_scores(task, stage);
    if (pb_pass_is_wide(task->pass)) add_diagonals(task, stage);
  }
}

static void run_strip(strip_task *task, pb_lanes *totals) {
  const pb_pass *pass = task->pass;
  const pb_job *end = pass->jobs + pass->job_count;
  PB_FOR_SET(pb_weigh)
  (task->scratch->weigher, task->strips->units + task->first, task->rows, task->scratch->draws);
  int64_t place = 0;
  for (const pb_job *job = pass->jobs; job < end; totals += pass->arms * job++->layout.size) {
    if (job->group != task->cell / pass->arms) continue;
    task->job = job;
    task->anchors = pb_anchor_of(task->strips, task->cell, place++, task->first);
    task->keeps_exposures = job->shares_treatment || (job + 1 < end && job[1].shares_treatment);
    task->totals = totals + task->arm * job->layout.size;
    (pass->kind == PB_PASS_EXITS ? write_bands : run_job)(task);
  }
}

void PB_FOR_SET(pb_float_pass)(const pb_pass *pass, const pb_strips *strips, int64_t tile,
                               pb_scratch *scratch, pb_lanes *totals) {
  strip_task task = {pass, strips, scratch, .tile = tile};
  const int64_t most = strips->rows_at_once;
  pb_weigher_start(scratch->weigher, &pass->resampling, tile);
  for (; task.cell < pass->groups * pass->arms; task.cell++) {
    const int64_t end = pb_cell_start(strips->block, task.cell + 1);
    task.arm = task.cell % pass->arms;
    for (task.first = pb_cell_start(strips->block, task.cell); task.first < end;
         task.first += most) {
      task.rows = pb_min(most, end - task.first);
      run_strip(&task, totals);
      task.index += pb_divide_up(task.rows, PB_STRIP_ROWS);
      task.span++;
    }
  }
}
