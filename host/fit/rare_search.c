// Finds rare rows in one sweep of the cohort, which most large cohorts are spared by a bound.
#include <omp.h>

#include "host/fit/rare_rows.h"
#include "kernels/base/status.h"
#include "kernels/cpu/tile.h"

// A row's predictor has a variance of about z' H^-1 z between replicates. It sways if that is this
// much above 1.5 times the mean.
static const double SWAY = 0.1;
// A flag with k events has a coefficient of variance about 1 / k, and separates in a replicate with
// probability e^-k. Past this variance all its rows sway, however large the mean is.
static const double FLAG_VARIANCE = 0.1;
// A direction with k rows gives them leverages z' G^-1 z of about 1 / k, and loses them all with
// probability e^-k. In a small fit, where every leverage is large, the second limit applies.
static const double LEVERAGE = 0.04;
static const double MOST_LEVERAGE = 0.08;

enum { SWAYS, SUPPORTS, MEASURES };

typedef struct hunt {
  const pb_rare_search *search;
  const pb_fit *fit;
  int matrix;
  double *forms[MEASURES];  // z' form z is a pb_rare_row's measure; NULL if none can exceed 1
  double cutoff;            // raised whenever the rows found would cost too much
  int64_t entry_limit;
  double work_limit;
} hunt;

typedef struct hunter {
  pb_tile tiles[PB_USES];
  double *row;
  double measures[MEASURES][PB_BLOCK_ROWS];
} hunter;

// The rows' squared numbers of non-zeros may add up to this: about the cost of one pass, and of a
// few of the factorisations that they bring anyway.
static double work_limit(int64_t table_rows, int64_t columns) {
  return fmin(4e6 + 32.0 * (double)table_rows, 64e6) + pow((double)columns, 3) / 8;
}

int64_t pb_rare_entry_limit(int64_t table_rows, int64_t columns) {
  const int64_t wanted = pb_min(200000 + table_rows, 1000000) + 2 * columns * columns;
  return pb_min(table_rows * columns, wanted) + columns;
}

// Gershgorin's bound on z' form z, over rows of that squared length.
static double largest_measure(const hunt *self, const double *form) {
  const pb_basis *basis = self->fit->basis;
  double largest = 0;
  for (int64_t j = 0; j < basis->columns; j++) {
    double sum = 0;
    for (int64_t i = 0; pb_basis_uses(basis, j) && i < basis->columns; i++) {
      if (!pb_basis_uses(basis, i)) continue;
      sum += fabs(form[j * basis->columns + i]) / sqrt(basis->inverse_squares[i]) /
             sqrt(basis->inverse_squares[j]);
    }
    largest = fmax(largest, sum);
  }
  return largest * self->search->squared_length;
}

static double *make_form(const hunt *self, int measure, double threshold, pb_arena *arena) {
  const pb_factor *factor = measure == SWAYS ? &self->fit->hessian : &self->fit->gram;
  const double *inverse_squares = self->fit->basis->inverse_squares;
  const int64_t size = factor->size;
  double *form = PB_NEW(arena, double, size *size);
  if (!form) return NULL;
  pb_factor_inverse(factor, form);
  for (int64_t j = 0; measure == SWAYS && j < size; j++) {
    const bool is_flag_sized = inverse_squares[j] > PB_SPARSE_COST * inverse_squares[0];
    if (is_flag_sized && form[j * size + j] > FLAG_VARIANCE) form[j * size + j] += threshold;
  }
  for (int64_t i = 0; i < size * size; i++) form[i] /= threshold;
  return largest_measure(self, form) > 1 ? form : NULL;
}

// False if the model can have no rare rows.
static bool start_hunt(hunt *self, const pb_rare_search *search, const pb_cohort *cohort,
                       bool rows_vanish, pb_arena *scratch, pb_arena *arena) {
  const pb_fit *fit = search->owner->fits[search->model];
  const int64_t table_rows = cohort->design->rows;
  *self = (hunt){search,
                 fit,
                 cohort->design->matrix_of[pb_use_of(search->model)],
                 .cutoff = 1,
                 .entry_limit = pb_rare_entry_limit(table_rows, fit->basis->columns),
                 .work_limit = work_limit(table_rows, fit->basis->columns)};
  if (fit->hessian.rank > 0 && !fit->hessian.skipped[0]) {
    const double mean_variance = (double)fit->hessian.rank / fit->hessian.pivots[0];
    self->forms[SWAYS] = make_form(self, SWAYS, SWAY + 1.5 * mean_variance, scratch);
  }
  if (rows_vanish) {
    const double threshold =
        fmin(fmax(LEVERAGE, (double)fit->gram.rank / fit->weight), MOST_LEVERAGE);
    self->forms[SUPPORTS] = make_form(self, SUPPORTS, threshold, scratch);
  }
  if (!self->forms[SWAYS] && !self->forms[SUPPORTS]) return false;
  const int64_t most_rows = pb_min(table_rows, self->entry_limit / 4) + 1;
  *search->rare = (pb_rare_rows){.rows = PB_NEW(arena, pb_rare_row, most_rows),
                                 .may_vanish = rows_vanish,
                                 .table_rows = PB_NEW(arena, int64_t, most_rows),
                                 .columns = PB_NEW(arena, int32_t, self->entry_limit),
                                 .values = PB_NEW(arena, double, self->entry_limit)};
  return true;
}

static int64_t entry_count(const pb_rare_rows *rare) {
  return rare->count ? rare->rows[rare->count - 1].end : 0;
}

static bool is_full(const hunt *self) {
  const pb_rare_rows *rare = self->search->rare;
  return rare->work > self->work_limit || rare->count > self->entry_limit / 4 ||
         entry_count(rare) + self->fit->basis->columns > self->entry_limit;
}

static void append_row(hunt *self, pb_rare_row row, int64_t table_row, const double *z) {
  pb_rare_rows *rare = self->search->rare;
  const pb_basis *basis = self->fit->basis;
  row.predictor = pb_dot(basis->columns, z, self->fit->coefficients);
  row.curvature = pb_curvature(self->fit->family, pb_mean_f64(self->fit->family, row.predictor));
  row.start = row.end = entry_count(rare);
  for (int64_t j = 0; j < basis->columns; j++) {
    if (z[j] == 0) continue;
    rare->columns[row.end] = (int32_t)j;
    rare->values[row.end++] = z[j];
  }
  rare->work += pb_rare_work(&row);
  rare->table_rows[rare->count] = table_row;
  rare->rows[rare->count++] = row;
  while (is_full(self)) pb_filter_rare_rows(rare, self->cutoff *= 1.25);
}

static void measure_tile(const hunt *self, hunter *scratch, int64_t first) {
  for (int measure = 0; measure < MEASURES; measure++) {
    if (!self->forms[measure]) continue;
    pb_tile_quadratic_forms(&scratch->tiles[self->matrix], self->forms[measure],
                            scratch->measures[measure] + first);
  }
}

static void measure_block(const hunt *self, const pb_block *block, hunter *scratch) {
  memset(scratch->measures, 0, sizeof scratch->measures);
  for (int arm = 0; arm < PB_ARMS; arm++) {
    if (!pb_case_fits_arm(self->search->owner, self->search->model, arm)) continue;
    const int64_t end = block->arm_start[arm + 1];
    for (int64_t first = block->arm_start[arm]; first < end; first += PB_TILE_ROWS) {
      pb_tile_load(&scratch->tiles[self->matrix], block, self->matrix, self->fit->basis, first,
                   pb_min(PB_TILE_ROWS, end - first));
      measure_tile(self, scratch, first);
    }
  }
}

static void collect_block(hunt *self, const pb_block *block, hunter *scratch) {
  const double *y = pb_block_outcome(block, self->search->owner->outcome);
  const bool is_propensity = self->search->model == PB_PROPENSITY_MODEL;
  for (int64_t i = 0; i < pb_block_rows(block); i++) {
    const pb_rare_row row = {is_propensity ? i >= block->arm_start[PB_TREATED] : y[i],
                             .sway = scratch->measures[SWAYS][i],
                             .support = scratch->measures[SUPPORTS][i]};
    if (isnan(y[i]) || !pb_stands_out(&row, self->cutoff)) continue;
    pb_tile *tile = &scratch->tiles[self->matrix];
    pb_tile_load(tile, block, self->matrix, self->fit->basis, i, 1);
    pb_tile_row(tile, 0, scratch->row);
    int64_t table_row = 0;
    pb_block_table_rows(block, i, 1, &table_row);
    append_row(self, row, table_row, scratch->row);
  }
}

static pb_status sweep(pb_cohort *cohort, hunt *hunts, int64_t hunt_count, hunter *hunters,
                       pb_error *error) {
  const int64_t block_count = pb_block_count(cohort->design);
  for (int64_t first = 0; first < block_count; first += cohort->budget.batch_blocks) {
    const int64_t count = pb_min(cohort->budget.batch_blocks, block_count - first);
    const pb_block *const *blocks = NULL;
    PB_TRY(pb_store_get(cohort->store, first, count, &blocks, error));
#pragma omp parallel for ordered schedule(dynamic) num_threads(cohort->budget.threads)
    for (int64_t task = 0; task < count * hunt_count; task++) {
      hunter *scratch = &hunters[omp_get_thread_num()];
      measure_block(&hunts[task % hunt_count], blocks[task / hunt_count], scratch);
#pragma omp ordered
      collect_block(&hunts[task % hunt_count], blocks[task / hunt_count], scratch);
    }
  }
  return PB_OK;
}

static hunter *new_hunters(const pb_cohort *cohort, const pb_basis *bases, pb_arena *arena) {
  hunter *hunters = PB_NEW(arena, hunter, cohort->budget.threads);
  for (int thread = 0; hunters && thread < cohort->budget.threads; thread++) {
    int64_t columns = 0;
    for (int matrix = 0; matrix < cohort->design->matrix_count; matrix++) {
      pb_tile_allocate(&hunters[thread].tiles[matrix], bases[matrix].columns, 1, 0, arena);
      columns = pb_max(columns, bases[matrix].columns);
    }
    hunters[thread].row = PB_NEW(arena, double, columns);
  }
  return hunters;
}

pb_status pb_find_rare_rows(pb_cohort *cohort, const pb_basis *bases,
                            const pb_rare_search *searches, int64_t count, bool rows_vanish,
                            pb_arena *arena, pb_error *error) {
  pb_arena scratch = {0};
  hunt *hunts = PB_NEW(&scratch, hunt, count);
  int64_t hunt_count = 0;
  for (int64_t i = 0; hunts && i < count; i++) {
    hunt_count +=
        start_hunt(&hunts[hunt_count], &searches[i], cohort, rows_vanish, &scratch, arena);
  }
  hunter *hunters = hunt_count ? new_hunters(cohort, bases, &scratch) : NULL;
  pb_status status = scratch.failed || arena->failed ? PB_OUT_OF_MEMORY(error) : PB_OK;
  if (status == PB_OK && hunters) status = sweep(cohort, hunts, hunt_count, hunters, error);
  for (int64_t i = 0; status == PB_OK && i < hunt_count; i++) {
    status = pb_settle_rare_rows(hunts[i].search->rare, hunts[i].fit, arena, error);
  }
  pb_arena_free(&scratch);
  return status;
}
