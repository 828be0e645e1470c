#include "host/learn/gp/search.h"

#include <omp.h>

#include "host/fit/cholesky.h"
#include "host/learn/gp/climb.h"
#include "host/learn/gp/evidence.h"
#include "kernels/math/portable.h"

// A climb ends when a few steps add less than this to the log likelihood of a row.
static const double row_tolerance = 4e-4;

// More rows without the event than this many for each with it would add little.
static const double most_odds = 5;

typedef struct search {
  pb_gp_kernel *kernel;
  const pb_lesson *lesson;
  pb_gp_rows sample;
  double *modes;  // [sample.count]
  pb_arena room;  // of what follows
  int64_t blocks;
  int threads;
  pb_gp_desk *desks;  // [threads]
  double *values;     // [blocks]
  double *gradients;  // [blocks][settings]
} search;

int64_t pb_gp_last_block_rows(int64_t rows) {
  return rows < 8192 ? PB_GP_BLOCK_ROWS : pb_min(1024, llround(4 * sqrt(rows)));
}

static pb_status cut_blocks(search *self, int64_t block_rows, pb_error *error) {
  pb_arena *room = &self->room;
  pb_arena_free(room);
  self->blocks = pb_divide_up(self->sample.count, block_rows);
  self->threads = (int)pb_min(self->lesson->threads, self->blocks);
  self->desks = PB_NEW(room, pb_gp_desk, self->threads);
  self->values = PB_NEW(room, double, self->blocks);
  self->gradients = PB_NEW(room, double, self->blocks * self->kernel->setting_count);
  for (int thread = 0; thread < self->threads && !room->failed; thread++) {
    self->desks[thread] =
        pb_gp_desk_make(self->kernel, pb_divide_up(self->sample.count, self->blocks), room);
  }
  return room->failed ? PB_OUT_OF_MEMORY(error) : PB_OK;
}

static int64_t block_start(const search *self, int64_t block) {
  return block * self->sample.count / self->blocks;
}

static pb_status log_posterior(void *context, const double *settings, double *value,
                               double *gradient, pb_error *error) {
  search *self = context;
  pb_gp_kernel *kernel = self->kernel;
  const int64_t size = kernel->setting_count;
  PB_TRY(pb_check_stop(self->lesson->options, error));
  pb_gp_set(kernel, settings);
  memset(self->gradients, 0, self->blocks * size * sizeof *self->gradients);
#pragma omp parallel for schedule(dynamic) num_threads(self->threads)
  for (int64_t block = 0; block < self->blocks; block++) {
    const int64_t first = block_start(self, block), count = block_start(self, block + 1) - first;
    const pb_gp_rows rows = pb_gp_rows_slice(kernel, &self->sample, first, count);
    self->values[block] = pb_gp_evidence(kernel, &rows, &self->desks[omp_get_thread_num()],
                                         self->modes + first, self->gradients + block * size);
  }
  *value = pb_gp_log_prior(kernel, gradient);
  for (int64_t block = 0; block < self->blocks; block++) {
    *value += self->values[block];
    pb_add_scaled(size, 1, self->gradients + block * size, gradient);
  }
  return PB_OK;
}

// The projection starts along the slopes of the fitted function: the unit vector that best predicts
// the modes.
static void aim_projection(const search *self, pb_factor *normal, double *direction) {
  const int64_t columns = self->kernel->columns, count = self->sample.count, size = columns + 2;
  double *row = normal->pivots, *sums = self->gradients;
  memset(sums, 0, size * sizeof *sums);
  for (int64_t i = 0; i < count; i++) {
    for (int64_t j = 0; j < columns; j++) row[j] = self->sample.x[i * columns + j];
    row[columns] = 1;
    row[columns + 1] = self->kernel->parts > 1 ? self->sample.arms[i] : 0;
    for (int64_t j = 0; j < size; j++)
      pb_add_scaled(size - j, row[j], row + j, normal->lower + j * size + j);
    pb_add_scaled(size, self->modes[i], row, sums);
  }
  for (int64_t j = 0; j < size; j++) normal->lower[j * size + j] += 0.01 * count;
  pb_factorise(normal);
  pb_solve(normal, sums);
  const double length = sqrt(pb_dot(columns, sums, sums));
  for (int64_t j = 0; j < columns; j++) direction[j] = length > 0 ? sums[j] / length : 0;
}

static pb_status climb_blocks(search *self, pb_gp_climb *climb, pb_error *error) {
  climb->tolerance = row_tolerance * self->sample.count;
  PB_TRY(pb_gp_maximise(climb, error));
  if (isfinite(climb->value)) return PB_OK;
  return PB_FAIL(error, PB_NOT_ESTIMABLE, "the Gaussian process has no finite likelihood");
}

// A projection's coefficients can follow noise, so each must add 1 to the log posterior.
static pb_status try_projection(search *self, pb_gp_climb *climb, pb_arena *arena,
                                pb_error *error) {
  const int64_t size = climb->size, columns = self->kernel->columns,
                at = self->kernel->direction_at;
  pb_gp_climb trial = *climb;
  trial.point = PB_COPY(arena, double, climb->point, size);
  trial.freedoms = PB_COPY(arena, double, climb->freedoms, size);
  trial.goal = climb->value + columns;
  pb_factor normal;
  pb_factor_allocate(&normal, columns + 2, arena);
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  aim_projection(self, &normal, trial.point + at);
  for (int64_t j = 0; j < columns; j++) trial.freedoms[at + j] = 1.0 / self->sample.count;
  PB_TRY(climb_blocks(self, &trial, error));
  if (trial.value > trial.goal) *climb = trial;
  climb->goal = -INFINITY;
  return PB_OK;
}

static pb_status run_search(search *self, int64_t rows, double *settings, pb_arena *arena,
                            pb_error *error) {
  const pb_gp_kernel *kernel = self->kernel;
  const int64_t size = kernel->setting_count;
  pb_gp_climb climb = {log_posterior,
                       self,
                       size,
                       PB_COPY(arena, double, kernel->centres, size),
                       PB_NEW(arena, double, size),
                       .goal = -INFINITY};
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  PB_TRY(cut_blocks(self, PB_GP_BLOCK_ROWS, error));
  // The data bind a group's member less than the rest, and the noise far more.
  for (int64_t j = 0; j < kernel->direction_at; j++) {
    const bool is_member = kernel->centres[j] == 0 && j < kernel->reach_at;
    const double curvature =
        j >= kernel->noise_at ? self->sample.count : self->blocks * (is_member ? 0.3 : 3);
    climb.freedoms[j] = 1 / (pow(kernel->spreads[j], -2) + curvature);
  }
  PB_TRY(climb_blocks(self, &climb, error));
  if (kernel->columns > 1) PB_TRY(try_projection(self, &climb, arena, error));
  if (pb_gp_last_block_rows(rows) > PB_GP_BLOCK_ROWS && self->blocks > 1) {
    PB_TRY(cut_blocks(self, pb_gp_last_block_rows(rows), error));
    PB_TRY(climb_blocks(self, &climb, error));
  }
  memcpy(settings, climb.point, size * sizeof *settings);
  return PB_OK;
}

pb_status pb_gp_search(pb_gp_kernel *kernel, const pb_gp_rows *rows, const pb_lesson *lesson,
                       double *settings, pb_error *error) {
  pb_arena arena = {0};
  const double odds = kernel->is_binary ? most_odds : INFINITY;
  search self = {
      kernel, lesson,
      .sample = pb_gp_sample(kernel, rows, PB_GP_SEARCH_ROWS, odds, lesson->seed, &arena)};
  self.modes = PB_NEW(&arena, double, self.sample.count);
  const pb_status status = run_search(&self, rows->count, settings, &arena, error);
  pb_gp_set(kernel, settings);
  pb_arena_free(&self.room);
  pb_arena_free(&arena);
  return status;
}
