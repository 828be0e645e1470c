#include "host/fit/lasso/core.h"

#include "host/fit/lasso/free_basis.h"
#include "host/fit/lasso/lasso.h"
#include "kernels/base/status.h"

static const double GRAM_NOISE = 1e-13;  // of a column's mean square

// The core's columns keep their order in the pass, which is not the core's own.
typedef struct gram {
  const double *sums;  // [size][size], the upper triangle
  int64_t size;
  const int32_t *places;
  const int32_t *core;
} gram;

static double mean_product(const gram *self, int64_t a, int64_t b) {
  a = self->places[self->core[a]];
  b = self->places[self->core[b]];
  return self->sums[pb_min(a, b) * self->size + pb_max(a, b)] / self->sums[0];
}

static double covariance(const gram *self, int64_t a, int64_t b) {
  if (a == 0 || b == 0) return a == b;
  return mean_product(self, a, b) - mean_product(self, 0, a) * mean_product(self, 0, b);
}

static void fill_core(const gram *self, pb_core *core) {
  const int64_t count = core->free.size;
  for (int64_t a = 0; a < count; a++) {
    for (int64_t b = a; b < count; b++) core->free.lower[a * count + b] = covariance(self, a, b);
    core->free.limits[a] = GRAM_NOISE * mean_product(self, a, a);
  }
  pb_factorise(&core->free);
  for (int64_t a = 0; a < core->rest_count; a++) {
    double *loadings = core->loadings + a * count;
    for (int64_t k = 0; k < count; k++) loadings[k] = covariance(self, count + a, k);
    pb_solve_forward(&core->free, loadings);
    core->variances[a] = covariance(self, count + a, count + a);
    for (int64_t b = 0; b <= a; b++) {
      core->rest[a * core->rest_count + b] = core->rest[b * core->rest_count + a] =
          covariance(self, count + a, count + b) -
          pb_dot(count, loadings, core->loadings + b * count);
    }
  }
}

static void allocate_core(const pb_wide_columns *columns, pb_core *core, pb_arena *arena) {
  const int64_t rest = core->rest_count = columns->core_count - columns->free_count;
  pb_factor_allocate(&core->free, columns->free_count, arena);
  core->loadings = PB_NEW(arena, double, rest * columns->free_count);
  core->rest = PB_NEW(arena, double, rest *rest);
  core->variances = PB_NEW(arena, double, rest);
}

// At coefficients of zero, the Hessian is a multiple of the Gram matrix.
static pb_status find_cores(pb_cohort *cohort, pb_pass pass, const pb_case *self, int stage,
                            pb_arena *arena, pb_arena *scratch, pb_error *error) {
  const pb_wide_columns *columns = self->fits[stage]->penalty->columns;
  const int64_t size = columns->core_count;
  const int own = pass.matrix_of[pb_use_of(stage)];
  pb_basis bases[PB_USES] = {0};
  for (int matrix = 0; matrix < pass.matrix_count; matrix++)
    bases[matrix] =
        pb_narrow_basis(pass.bases[matrix], columns->core, matrix == own ? size : 1, scratch);
  pb_job job = pb_case_job(self);
  memset(job.coefficients, 0, sizeof job.coefficients);
  job.fits[stage] = true;
  pass.bases = bases;
  pass.jobs = &job;
  pass.job_count = 1;
  job.layout = pb_job_layout(&pass, &job);
  job.totals = PB_NEW(scratch, double, pass.arms *job.layout.size);
  double *sums = PB_NEW(scratch, double, size *size);
  if (scratch->failed) return PB_OUT_OF_MEMORY(error);
  PB_TRY(pb_cohort_run(cohort, &pass, error));
  for (int model = stage; model < PB_JOB_MODELS && pb_stage_of(model) == stage; model++) {
    if (!self->owns[model]) continue;
    pb_core *core = &self->fits[model]->penalty->core;
    allocate_core(columns, core, arena);
    if (arena->failed) return PB_OUT_OF_MEMORY(error);
    pb_sum_over_arms(self, &job, model, job.layout.hessians[stage], size * size, sums);
    if (!(sums[0] > 0)) sums[0] = 1;  // no rows, which is refused later
    fill_core(&(gram){sums, size, bases[own].places, columns->core}, core);
  }
  return PB_OK;
}

pb_status pb_find_cores(pb_cohort *cohort, pb_pass pass, const pb_case *self, int stage,
                        pb_arena *arena, pb_error *error) {
  pb_arena scratch = {0};
  const pb_status status = find_cores(cohort, pass, self, stage, arena, &scratch, error);
  pb_arena_free(&scratch);
  return status;
}

void pb_whiten_score(const pb_core *core, double *score) {
  const int64_t count = core->free.size;
  pb_solve_forward(&core->free, score);
  for (int64_t a = 0; count > 1 && a < core->rest_count; a++)
    score[count + a] -= pb_dot(count, core->loadings + a * count, score);
}

static void add_loadings(const pb_core *core, double sign, double *move) {
  const int64_t count = core->free.size;
  for (int64_t a = 0; count > 1 && a < core->rest_count; a++)
    pb_add_scaled(count, sign * move[count + a], core->loadings + a * count, move);
}

void pb_unwhiten_move(const pb_core *core, double *move) {
  add_loadings(core, -1, move);
  pb_solve_backward(&core->free, move);
}

void pb_whiten_move(const pb_core *core, double *move) {
  const int64_t count = core->free.size;
  for (int64_t j = 0; j < count; j++) {
    move[j] =
        core->free.skipped[j] ? 0 : pb_dot(count - j, core->free.lower + j * count + j, move + j);
  }
  add_loadings(core, 1, move);
}
