#include "host/fit/lasso/columns.h"

#include <stdlib.h>

#include "host/fit/lasso/free_basis.h"
#include "kernels/base/status.h"

static const double SMOOTH_SHARE = 0.9;
static const double MODERATE = 1e6;  // sizes beyond this either way are rescaled for the floats
// A column with fewer non-zeros has a curvature of its own in every replicate.
static const double LEAST_CORE_ROWS = 200;

typedef struct column_sums {
  double non_zeros;
  double dense_rows;  // of the blocks in which it is dense
  double entries;     // in the others
  double sum;
  double squares;
} column_sums;

typedef struct survey {
  const pb_design *design;
  int threads;
  column_sums *sums[PB_USES];  // by matrix
} survey;

static void add_value(column_sums *sums, double value) {
  sums->non_zeros += value != 0;
  sums->sum += value;
  sums->squares += value * value;
}

static void add_panel(const pb_block *block, const pb_panel *panel, column_sums *sums) {
  for (int64_t slot = 0; slot < panel->dense_count; slot++) {
    column_sums *own = &sums[PB_BLOCK_ARRAY(int32_t, block, panel->dense_columns)[slot]];
    column_sums more = *own;
    for (int64_t row = 0; row < block->rows; row++)
      add_value(&more, pb_panel_value(block, panel, panel->dense, slot * block->rows + row));
    more.dense_rows += (double)block->rows;
    *own = more;
  }
  const int32_t *columns = PB_BLOCK_ARRAY(int32_t, block, panel->sparse_columns);
  for (int64_t at = 0; at < PB_BLOCK_ARRAY(int32_t, block, panel->row_starts)[block->rows]; at++) {
    add_value(&sums[columns[at]], pb_panel_value(block, panel, panel->sparse, at));
    sums[columns[at]].entries++;
  }
}

static void add_blocks(void *context, const pb_block *const *blocks, int64_t count) {
  const survey *self = context;
#pragma omp parallel for num_threads(self->threads)
  for (int matrix = 0; matrix < self->design->matrix_count; matrix++) {
    for (int64_t i = 0; i < count; i++)
      add_panel(blocks[i], &blocks[i]->panels[matrix], self->sums[matrix]);
  }
}

// A pooled model's design has a twin with the arms swapped, which must have the same basis.
static int twin_of(const pb_design *design, int matrix) {
  const int *twins = design->matrix_of + PB_USE_OUTCOME;
  return matrix == twins[0] ? twins[1] : matrix == twins[1] ? twins[0] : matrix;
}

static void choose_basis(const pb_matrix *matrix, const column_sums *own, const column_sums *twin,
                         pb_wide_columns *columns, pb_basis *basis, pb_arena *arena) {
  const int64_t count = matrix->column_count;
  double *centres = PB_NEW(arena, double, count);
  double *scales = PB_NEW(arena, double, count);
  *basis = (pb_basis){count,
                      .inverse_squares = PB_NEW(arena, double, count),
                      .design_columns = count,
                      .centres = centres,
                      .is_wide = true,
                      .most_dense = matrix->most_dense,
                      .most_entries = matrix->most_entries};
  const double rows = own[0].non_zeros;
  for (int64_t j = 0; !arena->failed && j < count; j++) {
    const double non_zeros = own[j].non_zeros + twin[j].non_zeros;
    const double squares = own[j].squares + twin[j].squares;
    const double entries = own[j].entries + twin[j].entries;
    const bool is_in_every_row = own[j].dense_rows + twin[j].dense_rows + entries == 2 * rows;
    if (j > 0 && is_in_every_row && non_zeros >= SMOOTH_SHARE * 2 * rows)
      centres[j] = (own[j].sum + twin[j].sum) / (2 * rows);
    const double size = non_zeros > 0 ? sqrt(squares / non_zeros) : 1;
    scales[j] = size < MODERATE && size * MODERATE > 1 ? 1 : ldexp(1, -ilogb(size + 1e-300));
    if (scales[j] != 1 || (centres[j] != 0 && entries > 0)) basis->scales = scales;
    columns->reaches[j] = size * scales[j];
    basis->inverse_squares[j] = squares > 0 ? 2 / (squares * scales[j] * scales[j]) : 0;
  }
}

typedef struct candidate {
  int32_t column;
  int rank;  // 2 if it is free, 1 if it is only spared
  double non_zeros;
} candidate;

static int by_claim(const void *left, const void *right) {
  const candidate *a = left;
  const candidate *b = right;
  if (a->rank != b->rank) return b->rank - a->rank;
  if (a->non_zeros != b->non_zeros) return a->non_zeros < b->non_zeros ? 1 : -1;
  return a->column - b->column;
}

static void choose_core(const column_sums *sums, pb_wide_columns *columns, candidate *candidates) {
  int64_t count = 0;
  for (int64_t j = 0; j < columns->count; j++) {
    if (sums[j].non_zeros < fmin(LEAST_CORE_ROWS, sums[0].non_zeros / 8)) continue;
    candidates[count++] = (candidate){
        (int32_t)j, columns->is_spared[j] * (1 + columns->is_smooth[j]), sums[j].non_zeros};
  }
  qsort(candidates, count, sizeof *candidates, by_claim);
  columns->core_count = pb_min(count, PB_MOST_CORE_COLUMNS);
  for (int64_t k = 0; k < columns->core_count; k++) {
    columns->core[k] = candidates[k].column;
    columns->free_count += candidates[k].rank == 2;
  }
}

static void describe(const survey *self, int index, pb_wide_columns *columns, pb_basis *basis,
                     pb_arena *arena, pb_arena *scratch) {
  const pb_matrix *matrix = &self->design->matrices[index];
  const column_sums *sums = self->sums[index];
  const int64_t count = matrix->column_count;
  *columns = (pb_wide_columns){count, PB_NEW(arena, bool, count), PB_NEW(arena, bool, count),
                               PB_NEW(arena, double, count),
                               .core = PB_NEW(arena, int32_t, PB_MOST_CORE_COLUMNS)};
  candidate *candidates = PB_NEW(scratch, candidate, count);
  choose_basis(matrix, sums, self->sums[twin_of(self->design, index)], columns, basis, arena);
  if (arena->failed || scratch->failed) return;
  for (int64_t j = 0; j < count; j++) {
    columns->is_spared[j] = j == 0 || (matrix->is_spared && matrix->is_spared[j]);
    columns->is_smooth[j] = sums[j].non_zeros >= SMOOTH_SHARE * sums[0].non_zeros;
  }
  choose_core(sums, columns, candidates);
}

static pb_status condition(pb_cohort *cohort, const survey *self, int matrix,
                           const pb_wide_columns *columns, pb_basis *bases, pb_arena *arena,
                           pb_error *error) {
  const int twin = twin_of(self->design, matrix);
  if (twin < matrix) {
    bases[matrix].replaced_count = bases[twin].replaced_count;
    bases[matrix].replaced = bases[twin].replaced;
    bases[matrix].transform = bases[twin].transform;
    return PB_OK;
  }
  int32_t spared[PB_MOST_CORE_COLUMNS];
  int64_t count = 0;
  for (int64_t k = 0; k < columns->free_count; k++) {
    const int32_t column = columns->core[k];
    if (self->sums[matrix][column].dense_rows + self->sums[twin][column].dense_rows <
        2 * self->sums[matrix]->non_zeros)
      continue;
    int64_t place = count++;
    for (; place > 0 && spared[place - 1] > column; place--) spared[place] = spared[place - 1];
    spared[place] = column;
  }
  return pb_choose_free_basis(cohort, matrix, spared, count, &bases[matrix], arena, error);
}

static pb_status run_survey(pb_cohort *cohort, pb_wide_columns *columns, pb_basis *bases,
                            pb_arena *arena, pb_arena *scratch, pb_error *error) {
  const pb_design *design = cohort->design;
  survey self = {design, .threads = cohort->budget.threads};
  for (int matrix = 0; matrix < design->matrix_count; matrix++)
    self.sums[matrix] = PB_NEW(scratch, column_sums, design->matrices[matrix].column_count);
  if (scratch->failed) return PB_OUT_OF_MEMORY(error);
  PB_TRY(pb_cohort_sweep(cohort, &(pb_sweep_plan){.visit = add_blocks, .context = &self}, error));
  for (int matrix = 0; matrix < design->matrix_count; matrix++) {
    const int64_t size = sizeof(column_sums) / sizeof(double);
    PB_TRY(pb_team_add(pb_row_team(cohort->options), (double *)self.sums[matrix],
                       size * design->matrices[matrix].column_count, error));
  }
  for (int matrix = 0; matrix < design->matrix_count; matrix++)
    describe(&self, matrix, &columns[matrix], &bases[matrix], arena, scratch);
  if (arena->failed || scratch->failed) return PB_OUT_OF_MEMORY(error);
  for (int matrix = 0; matrix < design->matrix_count; matrix++)
    PB_TRY(condition(cohort, &self, matrix, &columns[matrix], bases, arena, error));
  return PB_OK;
}

pb_status pb_survey_columns(pb_cohort *cohort, pb_wide_columns *columns, pb_basis *bases,
                            pb_arena *arena, pb_error *error) {
  pb_arena scratch = {0};
  const pb_status status = run_survey(cohort, columns, bases, arena, &scratch, error);
  pb_arena_free(&scratch);
  return status;
}
