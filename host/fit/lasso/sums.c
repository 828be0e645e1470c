// Between a lasso and the jobs of wide passes.
#include "host/fit/lasso/lasso.h"

// Of sums over many rows.
static const double FLOAT_PRECISION = 2e-6;
static const double DOUBLE_PRECISION = 1e-13;

void pb_ask_for_lasso(const pb_lasso *self, int stage, pb_job *job) {
  job->fits[stage] = job->sums_losses[stage] = true;
  job->sums_curvatures[stage] |= self->wants_curvatures;
  job->sums_moments[stage] |= self->wants_moments;
}

double pb_read_loss(const pb_case *owner, int model, const pb_pass *pass, const pb_job *job,
                    int64_t lane) {
  const int stage = pb_stage_of(model);
  const bool is_float = pb_pass_is_float(pass);
  const int64_t start =
      is_float ? job->layout.losses + stage : job->layout.sums[stage] + PB_FIT_LOSS;
  double loss = 0;
  pb_add_lane(owner, model, pass, job, lane, (pb_span){start, start + 1},
              is_float ? pow(pb_model_scale(job, model), -2) : 1, &loss);
  return loss;
}

void pb_read_lasso_sums(const pb_lasso *self, const pb_case *owner, int model, const pb_pass *pass,
                        const pb_job *job, int64_t lane, pb_lasso_sums *sums) {
  const pb_fit *fit = self->fit;
  const int stage = pb_stage_of(model);
  const int64_t columns = fit->basis->columns;
  sums->loss = fit->scale * pb_read_loss(owner, model, pass, job, lane);
  sums->precision = pb_pass_is_float(pass) ? FLOAT_PRECISION : DOUBLE_PRECISION;
  sums->has_all_columns = !pass->bases[pass->matrix_of[pb_use_of(stage)]].places;
  pb_read_score(owner, model, pass, job, lane, sums->score);
  const struct {
    bool is_wanted;
    int64_t start, count;
    double *out;
  } parts[] = {{self->wants_curvatures, job->layout.curvatures[stage], columns, sums->curvatures},
               {self->wants_moments, job->layout.moments[stage], 2 * columns, sums->moments}};
  for (int k = 0; k < 2; k++) {
    if (!parts[k].is_wanted) continue;
    memset(parts[k].out, 0, parts[k].count * sizeof(double));
    pb_add_lane(owner, model, pass, job, lane,
                (pb_span){parts[k].start, parts[k].start + parts[k].count}, fit->scale,
                parts[k].out);
  }
}
