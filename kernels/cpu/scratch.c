#include "kernels/cpu/scratch.h"

static int64_t most_slots(const pb_pass *pass) {
  int64_t slots = 0;
  for (int64_t job = 0; job < pass->job_count; job++)
    slots = pb_max(slots, pb_slot_count(&pass->jobs[job].recipe));
  return slots;
}

static bool goes_by_column(const pb_basis *basis) {
  int64_t kept = 0;
  for (int64_t j = 0; basis->is_wide && j < basis->columns; j++)
    kept += pb_basis_place(basis, j) != PB_LEFT_OUT;
  return kept > PB_MOST_NEAR_COLUMNS;
}

static int64_t rows_at_once(const pb_pass *pass) {
  for (int matrix = 0; matrix < pass->matrix_count; matrix++) {
    if (goes_by_column(&pass->bases[matrix])) return PB_SPAN_ROWS;
  }
  return PB_STRIP_ROWS;
}

void pb_scratch_allocate(pb_scratch *scratch, const pb_pass *pass, int variant, pb_arena *arena) {
  const int64_t slots = most_slots(pass);
  int64_t means = 0;
  for (int64_t job = 0; job < pass->job_count; job++) means = pb_max(means, pass->jobs[job].means);
  const int64_t values = pb_max(slots * means, pb_fit_value_count(pass->arms));
  for (int matrix = 0; matrix < pass->matrix_count; matrix++) {
    pb_tile_allocate(&scratch->tiles[matrix], &pass->bases[matrix], pb_max(values, slots), variant,
                     arena);
  }
  scratch->weigher = PB_NEW(arena, pb_weigher, pass->resampling.lanes > 0);
  scratch->evaluation = PB_NEW(arena, pb_evaluation, 1);
  scratch->tilt_slopes = PB_NEW(arena, pb_tilt_slopes, pass->kind == PB_PASS_SLOPES);
  scratch->terms = PB_NEW(arena, pb_vector_f64, PB_MOST_TERMS);
  scratch->values = PB_NEW(arena, pb_vector_f64, values);
  scratch->projections = PB_NEW(arena, pb_vector_f64, means);

  const int64_t rows = pb_pass_is_float(pass) ? rows_at_once(pass) : 0;
  scratch->draws = PB_NEW(arena, pb_lanes, rows);
  scratch->cells = PB_NEW(arena, pb_lanes, rows * pb_cell_pitch(slots));
  scratch->fit_lines =
      PB_NEW(arena, pb_lanes, pb_pass_is_wide(pass) * rows * PB_STAGES * PB_FIT_LINES);
  scratch->exposures = PB_NEW(arena, pb_exposure_f32, rows);
  scratch->workings = PB_NEW(arena, pb_workings_f32, rows > 0);
}

static void allocate_spans(pb_strip_matrix *matrix, const pb_pass *pass, const pb_basis *basis,
                           pb_arena *arena) {
  const int64_t spans = PB_BLOCK_ROWS / PB_SPAN_ROWS + (int64_t)pass->groups * pass->arms;
  matrix->entries = PB_NEW(arena, pb_column_entry, basis->most_entries);
  matrix->runs =
      PB_NEW(arena, pb_column_run, 1 + pb_min(basis->most_entries, spans * basis->columns));
  matrix->span_runs = PB_NEW(arena, int32_t, spans + 1);
  matrix->cursors = PB_NEW(arena, int32_t, basis->columns);
}

void pb_strips_allocate(pb_strips *strips, const pb_pass *pass, pb_arena *arena) {
  const int64_t rows = pb_min(PB_BLOCK_ROWS, pass->resampling.table_rows);
  const int64_t padded_rows = rows + (int64_t)pass->groups * pass->arms * PB_STRIP_ROWS;
  for (int matrix = 0; matrix < pass->matrix_count; matrix++) {
    const pb_basis *basis = &pass->bases[matrix];
    const int64_t entries = pb_most_entries(basis, pb_divide_up(rows, PB_SPARSE_COST));
    strips->matrices[matrix] = (pb_strip_matrix){
        .dense_columns = PB_NEW(arena, int32_t, pb_most_dense(basis)),
        .dense = PB_NEW(arena, float, pb_most_dense(basis) * padded_rows),
        .row_starts = PB_NEW(arena, int32_t, rows + 1),
        .sparse_columns = PB_NEW(arena, int32_t, entries),
        .sparse = PB_NEW(arena, float, entries),
    };
    if (goes_by_column(basis)) allocate_spans(&strips->matrices[matrix], pass, basis, arena);
  }
  int64_t jobs[PB_MOST_GROUPS] = {0};
  for (int64_t job = 0; job < pass->job_count; job++)
    strips->group_jobs = pb_max(strips->group_jobs, ++jobs[pass->jobs[job].group]);
  strips->rows_at_once = rows_at_once(pass);
  strips->units = PB_NEW(arena, pb_unit, rows);
  strips->anchor_size = pb_anchor_predictor((int)most_slots(pass));
  strips->anchors = PB_NEW(arena, float, strips->group_jobs *rows * strips->anchor_size);
}
