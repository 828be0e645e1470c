#include "host/fit/cases.h"

#include <stdlib.h>

#include "kernels/base/status.h"
#include "kernels/math/fit_rows.h"

// A stage of unknown length: each pass shows this share of what is left.
static const double PROGRESS_SHARE = 0.25;

void pb_case_start(pb_case *self, const pb_pass *pass, const pb_bases *bases, const pb_job *job,
                   pb_models models, const pb_case *leader, pb_arena *arena) {
  const pb_recipe *recipe = &job->recipe;
  *self = (pb_case){.job = {*recipe, job->group, job->response, job->mask, .lane = job->lane}};
  self->job.given = job->given;
  for (int model = 0; model < PB_OUTCOME_STAGE + pass->arms; model++) {
    const int stage = pb_stage_of(model);
    const int parts = pb_parts(recipe, stage);
    if (!models.at[stage]) continue;
    if (leader && stage <= PB_SCORE_STAGE) {
      self->fits[model] = leader->fits[model];
    } else if (models.is_pooled && model > PB_OUTCOME_STAGE) {
      self->fits[model] = self->fits[PB_OUTCOME_STAGE];
    } else {
      self->fits[model] = pb_fit_new(
          pb_stage_family(recipe, stage), stage <= PB_SCORE_STAGE ? recipe->link : PB_LOGIT, parts,
          parts > 1 ? &bases->stacked : &bases->of[pass->matrix_of[pb_use_of(stage)]], arena);
      self->owns[model] = self->job.fits[stage] = true;
    }
  }
  self->job.totals = PB_NEW(arena, double, pass->arms *pb_job_layout(pass, &self->job).size);
}

pb_job pb_case_job(const pb_case *self) {
  const pb_job *own = &self->job;
  pb_job job = {own->recipe, own->group, own->response, own->mask, .lane = own->lane};
  job.given = own->given;
  for (int model = 0; model < PB_JOB_MODELS; model++)
    job.coefficients[model] = self->fits[model] ? self->fits[model]->coefficients : NULL;
  return job;
}

void pb_sum_over_arms(const pb_case *self, const pb_job *job, int model, int64_t start,
                      int64_t count, double *out) {
  memset(out, 0, count * sizeof *out);
  for (int arm = 0; arm < job->recipe.arms; arm++) {
    if (pb_case_fits_arm(self, model, arm))
      pb_add_scaled(count, 1, job->totals + arm * job->layout.size + start, out);
  }
}

void pb_add_lane(const pb_case *self, int model, const pb_pass *pass, const pb_job *job,
                 int64_t lane, pb_span totals, double scale, double *out) {
  const bool is_float = pb_pass_is_float(pass);
  const int64_t stride = is_float ? PB_LANES : 1;
  for (int arm = 0; arm < pass->arms; arm++) {
    if (!pb_case_fits_arm(self, model, arm)) continue;
    const double *from = pb_arm_totals(pass, job, arm) + totals.first * stride +
                         (is_float ? pb_lane_index(lane, job->layout.size) : 0);
    for (int64_t j = 0; j < pb_span_length(totals); j++) out[j] += scale * from[j * stride];
  }
}

// A float pass leaves out its anchor's score, which only a penalty keeps from being zero.
void pb_read_score(const pb_case *self, int model, const pb_pass *pass, const pb_job *job,
                   int64_t lane, double *score) {
  const pb_fit *fit = self->fits[model];
  const bool is_float = pb_pass_is_float(pass);
  const int64_t start = job->layout.products[pb_stage_of(model)];
  for (int64_t j = 0; j < fit->basis->columns; j++)
    score[j] = is_float && fit->penalty ? fit->score[j] : 0;
  pb_add_lane(self, model, pass, job, lane, (pb_span){start, start + fit->basis->columns},
              fit->scale / (is_float ? pb_model_scale(job, model) : 1), score);
}

static bool is_running(const pb_case *self, int model) {
  return self->fits[model] && self->fits[model]->state == PB_FIT_RUNNING;
}

static bool is_waiting(const pb_case *self, int stage) {
  for (int earlier = 0; earlier < stage; earlier++) {
    if (pb_is_upstream(&self->job.recipe, earlier, stage) && is_running(self, earlier)) return true;
  }
  return false;
}

typedef enum round_kind { EVERY_MODEL, READY_MODELS, PILOTS } round_kind;

static bool takes_part(const pb_case *self, int model, round_kind kind) {
  if (!self->owns[model] || !is_running(self, model)) return false;
  if (kind == PILOTS) return self->fits[model]->pilot_passes > 0;
  return kind == EVERY_MODEL || !is_waiting(self, pb_stage_of(model));
}

// A case that only shares a running model takes part too, so that its terms end up to date.
static bool set_job(pb_case *self, const pb_pass *pass, round_kind kind) {
  pb_job job = pb_case_job(self);
  bool is_wanted = self->job.layout.size == 0;
  for (int model = 0; model < PB_JOB_MODELS; model++) {
    job.fits[pb_stage_of(model)] |= takes_part(self, model, kind);
    is_wanted |= kind == PILOTS ? takes_part(self, model, kind) : is_running(self, model);
  }
  memcpy(self->job.fits, job.fits, sizeof job.fits);
  if (!is_wanted) return false;
  job.layout = pb_job_layout(pass, &job);
  job.totals = self->job.totals;
  self->job = job;
  return true;
}

static pb_status run_round(pb_cohort *cohort, pb_pass pass, pb_case *cases, int64_t count,
                           round_kind kind, bool *ran, pb_error *error) {
  pb_job *jobs = calloc(count, sizeof *jobs);
  if (!jobs) return PB_OUT_OF_MEMORY(error);
  pass.jobs = jobs;
  pass.job_count = 0;
  for (int64_t i = 0; i < count; i++) {
    if (set_job(&cases[i], &pass, kind)) jobs[pass.job_count++] = cases[i].job;
  }
  *ran = pass.job_count > 0;
  if (cases->job.lane == PB_FULL_SAMPLE && kind != PILOTS && *ran)
    cohort->progress_goal = cohort->progress + PROGRESS_SHARE * (1 - cohort->progress);
  const pb_sweep_plan plan = {&pass, .is_pilot = kind == PILOTS};
  const pb_status status = *ran ? pb_cohort_sweep(cohort, &plan, error) : PB_OK;
  free(jobs);
  return status;
}

pb_status pb_run_cases(pb_cohort *cohort, pb_pass pass, pb_case *cases, int64_t count, bool all,
                       bool *ran, pb_error *error) {
  return run_round(cohort, pass, cases, count, all ? EVERY_MODEL : READY_MODELS, ran, error);
}

// A block of the totals is symmetric, and holds only its upper triangle.
static void add_block(const double *block, int64_t columns, double scale, bool is_diagonal,
                      int64_t size, double *out) {
  for (int64_t j = 0; j < columns; j++) {
    pb_add_scaled(columns - j, scale, block + j * columns + j, out + j * size + j);
    for (int64_t i = 0; !is_diagonal && i < j; i++)
      out[j * size + i] += scale * block[i * columns + j];
  }
}

static void read_hessian(const pb_case *self, int model) {
  const pb_fit *fit = self->fits[model];
  const pb_job *job = &self->job;
  const int64_t size = fit->basis->columns;
  const int64_t columns = size / fit->parts;
  memset(fit->hessian.lower, 0, size * size * sizeof(double));
  for (int arm = 0; arm < job->recipe.arms; arm++) {
    if (!pb_case_fits_arm(self, model, arm)) continue;
    const double *blocks =
        job->totals + arm * job->layout.size + job->layout.hessians[pb_stage_of(model)];
    for (int second = 0; second < fit->parts; second++) {
      for (int first = 0; first <= second; first++) {
        add_block(blocks + pb_pair(first, second) * columns * columns, columns, fit->scale,
                  first == second, size, fit->hessian.lower + (first * size + second) * columns);
      }
    }
  }
}

double pb_read_fit(const pb_case *self, int model) {
  pb_fit *fit = self->fits[model];
  const pb_layout *layout = &self->job.layout;
  const int stage = pb_stage_of(model);
  double sums[PB_FIT_SUMS];
  pb_sum_over_arms(self, &self->job, model, layout->sums[stage], PB_FIT_SUMS, sums);
  if (fit->passes == 0) fit->scale = pb_weight_scale(sums);
  fit->saturated_rows = sums[PB_FIT_SATURATED];
  pb_sum_over_arms(self, &self->job, model, layout->products[stage], fit->basis->columns,
                   fit->score);
  for (int64_t j = 0; j < fit->basis->columns; j++) fit->score[j] *= fit->scale;
  read_hessian(self, model);
  return fit->scale * sums[PB_FIT_LOSS];
}

static void update_fits(const pb_cohort *cohort, pb_case *cases, int64_t count, bool is_pilot) {
  for (int64_t i = 0; i < count; i++) {
    for (int stage = 0; stage < PB_STAGES; stage++)
      cases[i].job.fits[stage] &= !is_waiting(&cases[i], stage);
  }
#pragma omp parallel for schedule(dynamic) num_threads(cohort->budget.threads)
  for (int64_t task = 0; task < count * PB_JOB_MODELS; task++) {
    const pb_case *self = &cases[task / PB_JOB_MODELS];
    const int model = (int)(task % PB_JOB_MODELS);
    if (!self->job.fits[pb_stage_of(model)] ||
        !takes_part(self, model, is_pilot ? PILOTS : EVERY_MODEL))
      continue;
    const double loss = pb_read_fit(self, model);
    if (is_pilot) {
      pb_pilot_update(self->fits[model]);
    } else {
      pb_newton_update(self->fits[model], loss);
    }
  }
}

pb_status pb_finish_cases(pb_cohort *cohort, pb_pass pass, pb_case *cases, int64_t count,
                          pb_error *error) {
  for (bool ran = true; ran;) {
    update_fits(cohort, cases, count, false);
    for (ran = cohort->pilot_blocks > 0; ran;) {
      PB_TRY(run_round(cohort, pass, cases, count, PILOTS, &ran, error));
      update_fits(cohort, cases, count, true);
    }
    PB_TRY(run_round(cohort, pass, cases, count, READY_MODELS, &ran, error));
  }
  return PB_OK;
}
