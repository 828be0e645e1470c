// Fills the result with all that a finished analysis knows but its effects.
#include "host/effect/analysis.h"
#include "kernels/base/status.h"

static const char *copy_text(pb_result *result, const char *text) {
  return text ? pb_arena_print(&result->arena, "%s", text) : NULL;
}

typedef struct reporter {
  const pb_analysis *analysis;
  const char **terms[PB_LENGTHS];  // by use
  const char **responses;
  const char *arms_column;
} reporter;

// Takes a coefficient from the engine's units to the user's.
static double in_user_units(const pb_design *design, const pb_fit *fit, int64_t column,
                            double value) {
  if (fit->link == PB_IDENTITY)
    return value * design->instrument_unit + (column == 0 ? design->instrument_centre : 0);
  return fit->family == PB_COUNTS && column == 0 ? value - log(design->time_unit) : value;
}

static pb_model_report report_part(const reporter *self, const pb_study *study, int model,
                                   int part) {
  static const pb_model_role roles[PB_OUTCOME_STAGE] = {PB_ROLE_TRIMMING, PB_ROLE_PROPENSITY,
                                                        PB_ROLE_CENSORING};
  pb_arena *arena = &self->analysis->result->arena;
  const pb_fit *fit = study->full->fits[model];
  const int stage = pb_stage_of(model);
  const int64_t columns = fit->basis->columns / fit->parts;
  double *coefficients = PB_NEW(arena, double, columns);
  pb_term_state *states = PB_NEW(arena, pb_term_state, columns);
  for (int64_t j = 0, at = part * columns; coefficients && states && j < columns; j++, at++) {
    coefficients[j] = in_user_units(self->analysis->design, fit, j,
                                    pb_design_coefficient(fit->basis, fit->coefficients, at));
    if (fit->penalty || !fit->hessian.skipped[at]) continue;
    states[j] = fit->gram.skipped[at] ? PB_TERM_ALIASED : PB_TERM_SEPARATED;
    coefficients[j] = NAN;
  }
  int arm = fit->parts > 1 ? part + 1 : PB_EVERY_ARM;
  if (stage == PB_OUTCOME_STAGE && !study->fitted.is_pooled) arm = model - PB_OUTCOME_STAGE;
  pb_model_report report = {
      stage == PB_OUTCOME_STAGE || fit->link == PB_IDENTITY ? study->role : roles[stage],
      arm,
      stage <= PB_SCORE_STAGE ? self->arms_column : self->responses[study->job.response],
      fit->family,
      columns,
      self->terms[pb_use_of(stage)],
      coefficients,
      states,
      .separated_rows =
          part == 0 && fit->hessian.rank < fit->gram.rank ? llround(fit->saturated_rows) : 0};
  if (fit->penalty && !arena->failed) pb_report_penalty(fit, coefficients, &report, arena);
  return report;
}

// Later kinds of study repeat the models before the outcome's, unless their link is another.
static void report_models(const reporter *self, pb_study *const *studies,
                          pb_outcome_report *report) {
  // The outcomes that share the treatment's models also share their reports.
  const pb_study *leader = &self->analysis->studies[studies[0]->leader];
  const pb_outcome_report *first =
      leader == studies[0]
          ? NULL
          : &self->analysis->result->outcomes[leader->place / self->analysis->kinds];
  for (int k = 0; k < self->analysis->kinds; k++) {
    const bool repeats = k > 0 && studies[k]->leader == studies[k - 1]->leader;
    for (int model = repeats ? PB_OUTCOME_STAGE : 0; model < PB_JOB_MODELS; model++) {
      for (int part = 0;
           pb_lists_model(studies[k], model) && part < studies[k]->full->fits[model]->parts;
           part++) {
        const int place = report->model_count++;
        report->models[place] = first && k == 0 && model <= PB_SCORE_STAGE
                                    ? first->models[place]
                                    : report_part(self, studies[k], model, part);
      }
    }
  }
}

static void report_outcome(const reporter *self, pb_study *const *studies,
                           pb_outcome_report *report) {
  const pb_analysis *analysis = self->analysis;
  const pb_design *design = analysis->design;
  pb_result *result = analysis->result;
  const pb_study *study = studies[0];
  report->outcome.family = PB_GAUSSIAN;
  if (design->outcome_count > 0) {
    report->outcome = design->outcomes[study->outcome];
    report->outcome.name = self->responses[study->outcome];
    report->outcome.event = copy_text(result, report->outcome.event);
    report->spread = study->tally.spread;
  }
  report->subgroup =
      design->group_levels ? copy_text(result, design->group_levels[study->job.group]) : NULL;
  report->has_scores = study->job.recipe.link != PB_IDENTITY;
  report->clusters = study->tally.clusters;
  for (int arm = 0; arm < design->arm_count; arm++) {
    pb_arm_report *own = &report->arms[arm];
    *own = study->tally.arms[arm].report;
    for (int k = 1; k < analysis->kinds; k++)
      own->rarest = pb_min(own->rarest, studies[k]->tally.arms[arm].report.rarest);
  }
  report->models =
      PB_NEW(&result->arena, pb_model_report, (int64_t)analysis->kinds * 3 * design->arm_count);
  if (report->models) report_models(self, studies, report);
  for (int k = 1; design->instrument && k < analysis->kinds; k += 2) {
    const pb_quantity *stage = &analysis->quantities[studies[k]->first_contrast];
    const double estimate =
        pb_quantity_value(analysis->quantities, studies[k]->first_contrast, analysis->means);
    report->first_stages[report->first_stage_count++] =
        (pb_first_stage){stage->estimator, estimate, stage->error, pow(estimate / stage->error, 2)};
  }
}

static void report_cohort(const pb_cohort *cohort, pb_result *result) {
  const pb_census *census = &cohort->census;
  result->arm_count = cohort->design->arm_count;
  for (int arm = 0; arm < result->arm_count; arm++)
    result->arm_levels[arm] = copy_text(result, cohort->design->arm_levels[arm]);
  result->input_hash = copy_text(result, census->hash);
  result->rows_read = cohort->design->rows;
  result->rows_used = cohort->rows_used;
  pb_missing_count *missing = PB_NEW(&result->arena, pb_missing_count, census->missing_count);
  for (int64_t i = 0; missing && i < census->missing_count; i++) {
    missing[i] = census->missing[i];
    missing[i].column = copy_text(result, missing[i].column);
  }
  result->attrition = census->attrition;
  result->missing = missing;
  result->missing_count = census->missing_count;

  const int index = cohort->gpu_index;
  const pb_opened *runner = pb_cohort_runner(cohort);
  pb_error name = {""};
  (void)runner->backend->describe(index, &name);
  const pb_member *member = cohort->options->member;
  const bool has_all = member && member->in_process > 1;
  const uint64_t gpus = has_all ? cohort->options->gpus : UINT64_C(1) << index;
  result->device = cohort->gpu.device ? pb_name_gpus(gpus, &result->arena) : "cpu";
  result->ranks = pb_team_size(member);
  result->splits_rows = pb_row_team(cohort->options) != NULL;
  result->device_name = copy_text(result, name.message);
  result->threads = cohort->budget.threads;
  result->streamed = !pb_store_keeps_all(cohort->store);
}

static void report_covariates(const pb_design *design, pb_result *result) {
  pb_covariate *covariates = PB_NEW(&result->arena, pb_covariate, design->covariate_count);
  for (int64_t j = 0; covariates && j < design->covariate_count; j++) {
    covariates[j] = design->covariates[j];
    covariates[j].name = copy_text(result, covariates[j].name);
    covariates[j].factor = copy_text(result, covariates[j].factor);
    covariates[j].level = copy_text(result, covariates[j].level);
  }
  result->covariates = covariates;
  result->covariate_count = design->covariate_count;
  result->has_dot = design->has_dot;
}

pb_status pb_fill_result(const pb_analysis *analysis, pb_error *error) {
  pb_result *result = analysis->result;
  const pb_design *design = analysis->design;
  report_cohort(&analysis->cohort, result);
  report_covariates(design, result);
  reporter self = {analysis,
                   .responses = PB_NEW(&result->arena, const char *, design->response_count),
                   copy_text(result, pb_arms_column(design))};
  if (!self.responses) return PB_OUT_OF_MEMORY(error);
  for (int64_t i = 0; i < design->response_count - design->carried_count; i++)
    self.responses[i] = copy_text(result, design->outcomes[i].name);
  for (int use = 0; use < PB_LENGTHS; use++) {
    const pb_matrix *matrix = pb_matrix_for(design, use);
    self.terms[use] = PB_NEW(&result->arena, const char *, matrix->column_count);
    for (int64_t j = 0; self.terms[use] && j < matrix->column_count; j++)
      self.terms[use][j] = copy_text(result, matrix->names[j]);
  }
  result->outcome_count = analysis->study_count / analysis->kinds;
  result->outcomes = PB_NEW(&result->arena, pb_outcome_report, result->outcome_count);
  for (int64_t i = 0; !result->arena.failed && i < result->outcome_count; i++)
    report_outcome(&self, analysis->grid + i * analysis->kinds, &result->outcomes[i]);
  if (!result->arena.failed) pb_examination_finish(&analysis->examination, result);
  return result->arena.failed ? PB_OUT_OF_MEMORY(error) : PB_OK;
}
