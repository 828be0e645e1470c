// Finds rare rows in one sweep of the cohort, which most large cohorts are spared by a bound.
#include <omp.h>

#include "host/cohort/row_pass.h"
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
enum { ENTRIES_PER_ROW = 8 };  // a row's record takes about as much memory as this many more

typedef struct hunt {
  const pb_rare_search *search;
  const pb_fit *fit;
  int matrix;
  double *forms[MEASURES];  // z' form z is a pb_rare_row's measure; NULL if none can exceed 1
  double cutoff;            // raised whenever the rows found would cost too much
  int64_t entry_limit;
  int64_t row_entries;  // the most that one row adds
  double work_limit;
} hunt;

typedef struct hunter {
  pb_tile tiles[PB_USES];  // by matrix
  double *row;
  double *coefficients;
  double measures[MEASURES][PB_BLOCK_ROWS];
} hunter;

typedef struct chase {
  hunt *hunts;      // one for each job of the row pass
  hunter *hunters;  // [threads]
  int threads;
} chase;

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
static double largest_measure(const hunt *self, const double *form, int64_t size) {
  const pb_basis *basis = self->fit->basis;
  double largest = 0;
  for (int64_t j = 0; j < size; j++) {
    double sum = 0;
    for (int64_t i = 0; pb_basis_uses(basis, j) && i < size; i++) {
      if (!pb_basis_uses(basis, i)) continue;
      sum += fabs(form[j * size + i]) / sqrt(basis->inverse_squares[i]) /
             sqrt(basis->inverse_squares[j]);
    }
    largest = fmax(largest, sum);
  }
  return largest * self->search->squared_length;
}

// Packs the sum of a matrix's diagonal blocks at its start. No entry is written before it is read.
static void add_up_parts(double *matrix, int parts, int64_t size) {
  for (int64_t cell = 0; parts > 1 && cell < size * size; cell++) {
    double sum = 0;
    for (int64_t first = 0; first < parts * size; first += size)
      sum += matrix[(first + cell / size) * parts * size + first + cell % size];
    matrix[cell] = sum;
  }
}

static double *make_form(const hunt *self, int measure, double threshold, pb_arena *arena) {
  const pb_fit *fit = self->fit;
  const pb_factor *factor = measure == SWAYS ? &fit->hessian : &fit->gram;
  const double *inverse_squares = fit->basis->inverse_squares;
  const int64_t size = factor->size / fit->parts;
  double *form = PB_NEW(arena, double, factor->size * factor->size);
  if (!form) return NULL;
  pb_factor_inverse(factor, form);
  add_up_parts(form, fit->parts, size);
  for (int64_t j = 0; measure == SWAYS && j < size; j++) {
    const bool is_flag_sized = inverse_squares[j] > PB_SPARSE_COST * inverse_squares[0];
    if (is_flag_sized && form[j * size + j] > FLAG_VARIANCE) form[j * size + j] += threshold;
  }
  // The parts of a multinomial's inverse Gram matrix add up to this many times the design's.
  const double copies = measure == SWAYS ? 1 : 2.0 * fit->parts * fit->parts / (fit->parts + 1);
  for (int64_t i = 0; i < size * size; i++) form[i] /= threshold * copies;
  return largest_measure(self, form, size) > 1 ? form : NULL;
}

static void allocate_rows(const hunt *self, const pb_design *design, pb_arena *arena) {
  const pb_rare_search *search = self->search;
  const pb_recipe *recipe = &search->owner->job.recipe;
  const int64_t most_rows = pb_min(design->rows, self->entry_limit / ENTRIES_PER_ROW) + 1;
  pb_rare_rows *rare = search->rare;
  *rare = (pb_rare_rows){search->owner,
                         self->fit,
                         pb_stage_of(search->model),
                         design->matrices[self->matrix].column_count,
                         .rows = PB_NEW(arena, pb_rare_row, most_rows),
                         .units = PB_NEW(arena, pb_unit, most_rows),
                         .predictors = PB_NEW(arena, double, most_rows *pb_slot_count(recipe)),
                         .columns = PB_NEW(arena, int32_t, self->entry_limit + self->row_entries),
                         .values = PB_NEW(arena, double, self->entry_limit + self->row_entries)};
  for (int stage = 0; stage < PB_OUTCOME_STAGE; stage++) {
    const int run = stage == PB_CENSOR_STAGE ? PB_CENSOR_ENTRIES : PB_SCORE_ENTRIES;
    rare->run_of[stage] =
        design->matrix_of[pb_use_of(stage)] == self->matrix ? PB_OWN_ENTRIES : run;
    if (!search->owner->fits[stage] || !pb_is_upstream(recipe, stage, rare->stage))
      rare->run_of[stage] = -1;
  }
}

// False if the model can have no rare rows.
static bool start_hunt(hunt *self, const pb_rare_search *search, const pb_design *design,
                       bool rows_vanish, pb_arena *scratch, pb_arena *arena) {
  const pb_fit *fit = search->owner->fits[search->model];
  const int64_t columns = fit->basis->columns / fit->parts;
  *self = (hunt){search,
                 fit,
                 design->matrix_of[pb_use_of(pb_stage_of(search->model))],
                 .cutoff = 1,
                 .entry_limit = pb_rare_entry_limit(design->rows, columns),
                 .work_limit = work_limit(design->rows, columns)};
  for (int use = 0; use < PB_LENGTHS; use++)
    self->row_entries += design->matrices[design->matrix_of[use]].column_count;
  if (fit->hessian.rank > 0 && !fit->hessian.skipped[0]) {
    const double mean_variance = (double)fit->hessian.rank / fit->hessian.pivots[0];
    self->forms[SWAYS] = make_form(self, SWAYS, SWAY + 1.5 * mean_variance, scratch);
  }
  if (rows_vanish) {
    const double threshold =
        fmin(fmax(LEVERAGE, (double)fit->gram.rank / fit->parts / fit->weight), MOST_LEVERAGE);
    self->forms[SUPPORTS] = make_form(self, SUPPORTS, threshold, scratch);
  }
  if (!self->forms[SWAYS] && !self->forms[SUPPORTS]) return false;
  allocate_rows(self, design, arena);
  search->rare->may_vanish = rows_vanish;
  return true;
}

static bool is_full(const hunt *self) {
  const pb_rare_rows *rare = self->search->rare;
  return rare->work > self->work_limit || rare->count > self->entry_limit / ENTRIES_PER_ROW ||
         pb_rare_entry_count(rare) > self->entry_limit;
}

static void make_room(hunt *self) {
  while (is_full(self)) pb_filter_rare_rows(self->search->rare, self->cutoff *= 1.25);
}

// The matrix whose non-zeros make a run, or -1.
static int matrix_of_run(const hunt *self, const pb_pass *pass, int run) {
  for (int stage = 0; run != PB_OWN_ENTRIES && stage < PB_OUTCOME_STAGE; stage++) {
    if (self->search->rare->run_of[stage] == run) return pass->matrix_of[pb_use_of(stage)];
  }
  return run == PB_OWN_ENTRIES ? self->matrix : -1;
}

// The hunter's tiles hold just that row.
static void append_entries(const hunt *self, const pb_pass *pass, hunter *scratch,
                           pb_rare_row *row) {
  const pb_rare_rows *rare = self->search->rare;
  int64_t end = row->starts[0] = pb_rare_entry_count(rare);
  for (int run = 0; run < PB_ENTRY_RUNS; row->starts[++run] = end) {
    const int matrix = matrix_of_run(self, pass, run);
    if (matrix < 0) continue;
    pb_tile_row(&scratch->tiles[matrix], 0, scratch->row);
    for (int64_t j = 0; j < pass->bases[matrix].columns; j++) {
      if (scratch->row[j] == 0) continue;
      rare->columns[end] = (int32_t)j;
      rare->values[end++] = scratch->row[j];
    }
  }
}

static void predict_row(const pb_pass *pass, const pb_job *job, int arm, double score_offset,
                        hunter *scratch, double *predictors) {
  for (int slot = 0; slot < pb_slot_count(&job->recipe); slot++) {
    const pb_predictor predictor = pb_slot_predictor(pass, &job->recipe, arm, slot);
    pb_tile_row(&scratch->tiles[predictor.matrix], 0, scratch->row);
    pb_gather_coefficients(pass, job, arm, slot, slot + 1, scratch->coefficients);
    predictors[slot] =
        (predictor.stage <= PB_SCORE_STAGE ? score_offset : 0) +
        pb_dot(pass->bases[predictor.matrix].columns, scratch->row, scratch->coefficients);
  }
}

static void append_row(hunt *self, const pb_pass *pass, const pb_job *job, const pb_block *block,
                       int64_t place, pb_rare_row row, hunter *scratch) {
  pb_rare_rows *rare = self->search->rare;
  for (int matrix = 0; matrix < pass->matrix_count; matrix++)
    pb_tile_load(&scratch->tiles[matrix], block, matrix, &pass->bases[matrix], place, 1);
  append_entries(self, pass, scratch, &row);
  const int64_t index = rare->count++;
  double *predictors = pb_rare_predictors(rare, index);
  predict_row(pass, job, row.arm, pb_score_offset(block, job->recipe.link, place), scratch,
              predictors);
  rare->units[index] = pb_unit_of(block, place);
  rare->rows[index] = row;
  rare->rows[index].weight = pb_rare_weight(rare, index, predictors);
  rare->work += pb_rare_work(&row);
  make_room(self);
}

static void measure_arm(const hunt *self, const pb_pass *pass, const pb_block *block, int64_t first,
                        int64_t end, hunter *scratch) {
  pb_tile *tile = &scratch->tiles[self->matrix];
  for (; first < end; first += PB_TILE_ROWS) {
    pb_tile_load(tile, block, self->matrix, &pass->bases[self->matrix], first,
                 pb_min(PB_TILE_ROWS, end - first));
    for (int measure = 0; measure < MEASURES; measure++) {
      if (self->forms[measure])
        pb_tile_quadratic_forms(tile, self->forms[measure], scratch->measures[measure] + first);
    }
  }
}

// A row counts by its weight in the fit, without its person-time. One that is trimmed counts too,
// since a replicate may keep it. A light row counts as an average one: it moves as far as the
// others with its flag, and left among the rest it would hold them back from separating.
static double importance(const hunt *self, const pb_row_batch *batch, int64_t block, int64_t job,
                         int64_t place, const double *facts) {
  const int stage = self->search->rare->stage;
  if (stage == PB_OUTCOME_STAGE && facts[PB_FACT_OBSERVED] == 0) return 0;
  double weight = facts[PB_FACT_WEIGHT] * self->fit->scale;
  if (stage == PB_OUTCOME_STAGE && batch->jobs[job].recipe.is_weighted) {
    weight *= pb_job_values(batch, block, job, PB_ROW_INVERSE)[place] *
              pb_job_values(batch, block, job, PB_ROW_SEEN)[place];
  }
  return weight > 0 ? fmax(1, weight) : 0;
}

static void collect_arm(hunt *self, const pb_row_batch *batch, int64_t block, int64_t index,
                        int arm, hunter *scratch) {
  const pb_job *job = &batch->jobs[index];
  const int64_t end = pb_arm_start(batch, block, index, arm + 1);
  for (int64_t place = pb_arm_start(batch, block, index, arm); place < end; place++) {
    pb_rare_row row = {.arm = arm};
    pb_row_facts(batch->blocks[block], job->response, job->mask, place, row.facts, 1);
    const double weight = importance(self, batch, block, index, place, row.facts);
    const double time = self->search->rare->stage == PB_OUTCOME_STAGE ? row.facts[PB_FACT_TIME] : 1;
    row.sway = weight * scratch->measures[SWAYS][place];
    row.support = weight * time * scratch->measures[SUPPORTS][place];
    if (pb_stands_out(&row, self->cutoff))
      append_row(self, batch->pass, job, batch->blocks[block], place, row, scratch);
  }
}

static void search_batch(void *context, const pb_row_batch *batch) {
  const chase *all = context;
  const int64_t jobs = batch->end_job - batch->first_job;
#pragma omp parallel for ordered schedule(dynamic) num_threads(all->threads)
  for (int64_t task = 0; task < batch->block_count * jobs; task++) {
    hunter *scratch = &all->hunters[omp_get_thread_num()];
    const int64_t block = task / jobs;
    const int64_t job = batch->first_job + task % jobs;
    hunt *self = &all->hunts[job];
    memset(scratch->measures, 0, sizeof scratch->measures);
    for (int arm = 0; arm < batch->pass->arms; arm++) {
      if (!pb_case_fits_arm(self->search->owner, self->search->model, arm)) continue;
      measure_arm(self, batch->pass, batch->blocks[block], pb_arm_start(batch, block, job, arm),
                  pb_arm_start(batch, block, job, arm + 1), scratch);
    }
#pragma omp ordered
    for (int arm = 0; arm < batch->pass->arms; arm++) {
      if (pb_case_fits_arm(self->search->owner, self->search->model, arm))
        collect_arm(self, batch, block, job, arm, scratch);
    }
  }
}

// What a member sends ahead of its rows, units, predictors, values and columns.
typedef struct bag {
  double cutoff;
  int64_t count;
} bag;

// Members come in the order of their blocks, so the rows kept are those of a search by one alone.
static pb_status take_rows(void *context, int rank, const void *bytes, int64_t size,
                           pb_error *error) {
  (void)size, (void)error;
  hunt *self = context;
  pb_rare_rows *rare = self->search->rare;
  const bag *sent = bytes;
  pb_rare_rows found = *rare;
  found.count = sent->count;
  found.rows = (pb_rare_row *)(sent + 1);
  found.units = (pb_unit *)(found.rows + found.count);
  found.predictors = (double *)(found.units + found.count);
  found.values = pb_rare_predictors(&found, found.count);
  found.columns = (int32_t *)(found.values + pb_rare_entry_count(&found));
  if (rank == 0) rare->count = 0;
  self->cutoff = fmax(self->cutoff, sent->cutoff);
  pb_filter_rare_rows(rare, self->cutoff);
  for (int64_t i = 0; i < found.count; i++) {
    if (!pb_stands_out(&found.rows[i], self->cutoff)) continue;
    rare->units[rare->count] = found.units[i];
    pb_append_rare_row(&found, i, rare);
    make_room(self);
  }
  return PB_OK;
}

static pb_status share_rows(hunt *self, pb_member *member, pb_error *error) {
  const pb_rare_rows *rare = self->search->rare;
  const int64_t slots = pb_slot_count(&rare->owner->job.recipe);
  const pb_sent pieces[] = {{&(bag){self->cutoff, rare->count}, sizeof(bag)},
                            {rare->rows, rare->count * (int64_t)sizeof(pb_rare_row)},
                            {rare->units, rare->count * (int64_t)sizeof(pb_unit)},
                            {rare->predictors, rare->count * slots * (int64_t)sizeof(double)},
                            {rare->values, pb_rare_entry_count(rare) * (int64_t)sizeof(double)},
                            {rare->columns, pb_rare_entry_count(rare) * (int64_t)sizeof(int32_t)}};
  return pb_team_exchange(member, pieces, sizeof pieces / sizeof *pieces, take_rows, self, error);
}

static hunter *new_hunters(const pb_cohort *cohort, const pb_basis *bases, pb_arena *arena) {
  hunter *hunters = PB_NEW(arena, hunter, cohort->budget.threads);
  for (int thread = 0; hunters && thread < cohort->budget.threads; thread++) {
    int64_t columns = 0;
    for (int matrix = 0; matrix < cohort->design->matrix_count; matrix++) {
      pb_tile_allocate(&hunters[thread].tiles[matrix], &bases[matrix], 1, 0, arena);
      columns = pb_max(columns, bases[matrix].columns);
    }
    hunters[thread].row = PB_NEW(arena, double, columns);
    hunters[thread].coefficients = PB_NEW(arena, double, columns);
  }
  return hunters;
}

pb_status pb_find_rare_rows(pb_cohort *cohort, const pb_basis *bases,
                            const pb_rare_search *searches, int64_t count, bool rows_vanish,
                            pb_arena *arena, pb_error *error) {
  pb_arena scratch = {0};
  hunt *hunts = PB_NEW(&scratch, hunt, count);
  pb_job *jobs = PB_NEW(&scratch, pb_job, count);
  int64_t hunt_count = 0;
  for (int64_t i = 0; hunts && jobs && i < count; i++) {
    jobs[hunt_count] = pb_case_job(searches[i].owner);
    hunt_count +=
        start_hunt(&hunts[hunt_count], &searches[i], cohort->design, rows_vanish, &scratch, arena);
  }
  chase all = {hunts, hunt_count ? new_hunters(cohort, bases, &scratch) : NULL,
               cohort->budget.threads};
  pb_status status = scratch.failed || arena->failed ? PB_OUT_OF_MEMORY(error) : PB_OK;
  if (status == PB_OK) {
    status = pb_visit_rows(cohort, pb_cohort_pass(cohort, PB_PASS_ROWS, bases), jobs, hunt_count, 1,
                           search_batch, &all, error);
  }
  for (int64_t i = 0; status == PB_OK && i < hunt_count; i++) {
    status = share_rows(&hunts[i], pb_row_team(cohort->options), error);
    if (status == PB_OK) status = pb_settle_rare_rows(hunts[i].search->rare, arena, error);
  }
  pb_arena_free(&scratch);
  return status;
}
