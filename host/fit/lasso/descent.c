#include "host/fit/lasso/descent.h"

#include <omp.h>

#include "kernels/base/status.h"

// Past the first of these, a doubt that no reported digit would show is enough.
enum { PATIENT_PASSES = 150, MOST_PASSES = 2000, MOST_SCREENED_PASSES = 5 };
static const double LOOSEST = 1e-3;
// A linear model's residuals are not known to better than this share of its intercept.
static const double ROUNDING = 1e-10;

typedef enum lane_state { MOVING, UNCHECKED, FINISHED } lane_state;

typedef struct run {
  pb_descent *descent;
  pb_arena arena;
  pb_lasso_scratch *scratch;  // [threads]
  lane_state states[PB_JOB_MODELS][PB_LANES];
  int passes, screened_passes;
} run;

static bool is_live(const run *self, int model, int lane) {
  return lane < self->descent->lanes[model] && self->states[model][lane] != FINISHED;
}

static const float *gather_offsets(const pb_descent *self, int model, const pb_job *job,
                                   pb_arena *arena) {
  const pb_fit *fit = self->owner->fits[model];
  float *offsets = PB_NEW(arena, float, fit->basis->columns *PB_LANES);
  for (int lane = 0; offsets && lane < self->lanes[model]; lane++) {
    const pb_lasso *lasso = &self->lassos[model][lane];
    for (const pb_listed *at = lasso->list; at < lasso->list + lasso->count; at++) {
      const double offset = at->value + at->move - fit->coefficients[at->column];
      offsets[at->column * PB_LANES + lane] = (float)(pb_model_scale(job, model) * offset);
    }
  }
  return offsets;
}

// With just the models that this stage's weights depend on.
static pb_job start_job(const pb_descent *self, pb_arena *arena) {
  pb_job job = pb_case_job(self->owner);
  job.units = self->units;
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    const int stage = pb_stage_of(model);
    if (stage != self->stage && !pb_is_upstream(&job.recipe, stage, self->stage))
      job.coefficients[model] = NULL;
    if (!self->lassos[model]) continue;
    if (pb_pass_is_float(&self->pass)) {
      job.offsets[model] = gather_offsets(self, model, &job, arena);
    } else {
      pb_lasso_point(self->lassos[model], NULL, self->owner->fits[model]->coefficients);
    }
  }
  if (self->owner->fits[PB_OUTCOME_STAGE + 1] == self->owner->fits[PB_OUTCOME_STAGE])
    job.offsets[PB_OUTCOME_STAGE + 1] = job.offsets[PB_OUTCOME_STAGE];
  return job;
}

// Keeps the columns that a lasso has listed or a coefficient needs, in every design of their width.
static const int32_t *screen(const pb_descent *self, const pb_job *job, int64_t columns,
                             pb_arena *arena) {
  int32_t *places = PB_NEW(arena, int32_t, columns);
  for (int model = 0; places && model < PB_JOB_MODELS; model++) {
    if (!job->coefficients[model] || self->owner->fits[model]->basis->columns != columns) continue;
    for (int64_t j = 0; j < columns; j++) places[j] |= job->coefficients[model][j] != 0;
    for (int lane = 0; lane < self->lanes[model]; lane++) {
      const pb_lasso *lasso = &self->lassos[model][lane];
      for (int64_t k = 0; k < lasso->count; k++) places[lasso->list[k].column] = 1;
    }
  }
  for (int64_t j = 0; places && j < columns; j++)
    places[j] = places[j] || j == 0 ? (int32_t)j : PB_LEFT_OUT;
  return places;
}

// `pass` gets the job, and bases that live in `arena`.
static pb_status run_job(const pb_descent *self, bool is_screened, pb_job *job, pb_pass *pass,
                         pb_arena *arena, pb_error *error) {
  *pass = self->pass;
  pb_basis *bases = PB_COPY(arena, pb_basis, pass->bases, pass->matrix_count);
  for (int matrix = 0; bases && is_screened && matrix < pass->matrix_count; matrix++)
    bases[matrix].places = screen(self, job, bases[matrix].columns, arena);
  job->layout = pb_job_layout(pass, job);
  job->totals = PB_NEW(arena, double, pass->arms *pb_totals_size(pass, job));
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  pass->bases = bases;
  pass->jobs = job;
  pass->job_count = 1;
  return pb_cohort_run(self->cohort, pass, error);
}

static bool has_converged(const run *self, const pb_lasso *lasso) {
  double tolerance = self->descent->tolerance;
  if (self->passes > PATIENT_PASSES) tolerance = fmax(tolerance, LOOSEST);
  if (lasso->fit->family == PB_GAUSSIAN && lasso->weight > 0) {
    tolerance *= fmax(sqrt(2 * lasso->loss / lasso->weight),
                      ROUNDING * fabs(lasso->list[0].value) * sqrt(lasso->weight));
  }
  return lasso->doubt <= tolerance;
}

// The rows' weights are scaled as in pb_fit.
static void set_scale(const pb_case *owner, int model, const pb_job *job) {
  double sums[PB_FIT_SUMS];
  pb_sum_over_arms(owner, job, model, job->layout.sums[pb_stage_of(model)], PB_FIT_SUMS, sums);
  owner->fits[model]->scale = pb_weight_scale(sums);
}

static void step_lane(run *self, const pb_pass *pass, int model, int lane) {
  const pb_case *owner = self->descent->owner;
  pb_fit *fit = owner->fits[model];
  pb_lasso *lasso = &self->descent->lassos[model][lane];
  pb_lasso_scratch *scratch = &self->scratch[omp_get_thread_num()];
  if (fit->scale == 0) set_scale(owner, model, pass->jobs);
  pb_read_lasso_sums(lasso, owner, model, pass, pass->jobs, lane, &scratch->sums);
  pb_lasso_take(lasso, scratch);
  lane_state *state = &self->states[model][lane];
  *state = scratch->sums.has_all_columns ? FINISHED : UNCHECKED;
  if (!has_converged(self, lasso)) {
    *state = MOVING;
    pb_lasso_advance(lasso, scratch);
  }
  if (*state != FINISHED || pb_pass_is_float(pass)) return;
  pb_lasso_point(lasso, NULL, fit->coefficients);
  memcpy(fit->score, scratch->sums.score, fit->basis->columns * sizeof(double));
  fit->loss = lasso->loss;
  fit->weight = lasso->weight;
}

// Returns false if no lane is live. Clears `*is_screened` if the pass must take every column.
static bool ask(const run *self, pb_job *job, bool *is_screened) {
  bool any_live = false;
  bool any_moving = false;
  for (int task = 0; task < PB_JOB_MODELS * PB_LANES; task++) {
    if (!is_live(self, task / PB_LANES, task % PB_LANES)) continue;
    const pb_lasso *lasso = &self->descent->lassos[task / PB_LANES][task % PB_LANES];
    pb_ask_for_lasso(lasso, self->descent->stage, job);
    any_live = true;
    any_moving |= self->states[task / PB_LANES][task % PB_LANES] == MOVING;
    *is_screened &= lasso->has_point && lasso->lambda == lasso->last_lambda;
  }
  *is_screened &= any_moving;
  return any_live;
}

static pb_status take_pass(run *self, bool *ran, pb_arena *arena, pb_error *error) {
  pb_descent *descent = self->descent;
  pb_job job = start_job(descent, arena);
  bool is_screened = self->screened_passes < pb_min(self->passes / 2, MOST_SCREENED_PASSES);
  *ran = ask(self, &job, &is_screened);
  if (!*ran) return PB_OK;
  pb_pass pass;
  PB_TRY(run_job(descent, is_screened, &job, &pass, arena, error));
  self->passes++;
  self->screened_passes = is_screened ? self->screened_passes + 1 : 0;
#pragma omp parallel for schedule(dynamic) num_threads(descent->cohort->budget.threads)
  for (int task = 0; task < PB_JOB_MODELS * PB_LANES; task++) {
    if (is_live(self, task / PB_LANES, task % PB_LANES))
      step_lane(self, &pass, task / PB_LANES, task % PB_LANES);
  }
  return PB_OK;
}

pb_status pb_descend(pb_descent *self, pb_error *error) {
  const int threads = self->cohort->budget.threads;
  run state = {self, .passes = 0};
  state.scratch = PB_NEW(&state.arena, pb_lasso_scratch, threads);
  for (int thread = 0; state.scratch && thread < threads; thread++)
    pb_lasso_scratch_allocate(&state.scratch[thread], pb_stage_columns(&self->pass, self->stage),
                              &state.arena);
  pb_status status = state.arena.failed ? PB_OUT_OF_MEMORY(error) : PB_OK;
  for (bool ran = true; status == PB_OK && ran && state.passes < MOST_PASSES;) {
    pb_arena arena = {0};
    status = take_pass(&state, &ran, &arena, error);
    pb_arena_free(&arena);
  }
  for (int task = 0; task < PB_JOB_MODELS * PB_LANES; task++)
    self->has_failed[task / PB_LANES] |= is_live(&state, task / PB_LANES, task % PB_LANES);
  pb_arena_free(&state.arena);
  return status;
}

pb_status pb_sum_losses(const pb_descent *self, double losses[PB_JOB_MODELS][PB_LANES],
                        pb_error *error) {
  pb_arena arena = {0};
  pb_job job = start_job(self, &arena);
  job.sums_losses[self->stage] = true;
  pb_pass pass;
  const pb_status status = run_job(self, true, &job, &pass, &arena, error);
  for (int model = 0; status == PB_OK && model < PB_JOB_MODELS; model++) {
    for (int lane = 0; lane < self->lanes[model]; lane++)
      losses[model][lane] = pb_read_loss(self->owner, model, &pass, &job, lane);
  }
  pb_arena_free(&arena);
  return status;
}
