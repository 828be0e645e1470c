// Individuals' effects from a flexible learner, fitted once more to all the patients.
#include "host/effect/cate/cate.h"
#include "kernels/base/status.h"

// Trees fit each arm by itself, and the difference of two step functions is mostly noise. So they
// get a third model, of the effect.
static bool regresses_scores(const pb_options *options) {
  return options->learner == PB_FOREST || options->learner == PB_BOOSTING;
}

// The doubly robust score m1 - m0 + (t - e) (y - m) / (e (1 - e)) has the effect as its mean given
// x. Weighing it by e (1 - e), the inverse of its variance, leaves that mean as it is.
static pb_lesson lesson_of_scores(pb_analysis *analysis) {
  const pb_cross_fit *fit = &analysis->cate->fit;
  const pb_patients *patients = &fit->patients;
  const double least = fmax(analysis->options->clip, PB_NEGLIGIBLE);
  double *scores = PB_NEW(&analysis->arena, double, patients->count);
  double *weights = PB_NEW(&analysis->arena, double, patients->count);
  double total = 0;
  for (int64_t i = 0; !analysis->arena.failed && i < patients->count; i++) {
    const int arm = patients->arms[i];
    const double e = fmax(least, fmin(1 - least, fit->held_out.scores[i]));
    scores[i] = analysis->cate->held_out_effects[i] +
                (arm - e) * (patients->y[i] - fit->held_out.means[arm][i]) / (e * (1 - e));
    total += weights[i] = patients->weights[i] * e * (1 - e);
  }
  for (int64_t i = 0; !analysis->arena.failed && i < patients->count; i++)
    weights[i] *= (double)patients->count / total;
  pb_lesson lesson =
      pb_patients_lesson(&analysis->cohort, patients, PB_OUTCOME_INPUTS, PB_GAUSSIAN);
  lesson.arms = NULL;
  lesson.y = scores;
  lesson.weights = weights;
  return lesson;
}

pb_status pb_cate_fit_flexible(pb_analysis *analysis, pb_error *error) {
  const pb_options *options = analysis->options;
  pb_cate_run *cate = analysis->cate;
  const pb_patients *patients = &cate->fit.patients;
  double *effects = cate->held_out_effects = PB_NEW(&analysis->arena, double, patients->count);
  if (!effects) return PB_OUT_OF_MEMORY(error);
  for (int64_t i = 0; i < patients->count; i++)
    effects[i] = cate->fit.held_out.means[PB_TREATED][i] - cate->fit.held_out.means[PB_CONTROL][i];

  pb_teacher teacher = {pb_learner_of(options->learner), 0,
                        regresses_scores(options) ? 3 + options->folds : 2};
  pb_learned *const models[PB_INPUT_SETS] = {&cate->score_model, &cate->outcome_model};
  for (int set = pb_learns_together(options); set < PB_INPUT_SETS; set++) {
    const pb_lesson lesson =
        pb_patients_lesson(&analysis->cohort, patients, set, analysis->studies->job.recipe.family);
    PB_TRY(pb_teach(&teacher, &lesson, models[set], error));
  }
  if (!regresses_scores(options)) return PB_OK;
  const pb_lesson lesson = lesson_of_scores(analysis);
  if (analysis->arena.failed) return PB_OUT_OF_MEMORY(error);
  PB_TRY(pb_teach(&teacher, &lesson, &cate->effect_model, error));
  return pb_cross_predict(&teacher, &lesson, patients->folds,
                          (pb_predictions){.means = {effects, NULL}}, &(pb_fact_means){0}, error);
}

static pb_examples standardise(const pb_inputs *inputs, const double *design, int64_t count,
                               pb_arena *arena) {
  float *x = PB_NEW(arena, float, count * inputs->columns);
  for (int64_t i = 0; x && i < count; i++)
    pb_standardise_row(inputs->scales, inputs->columns, design + i * (inputs->columns + 1) + 1,
                       x + i * inputs->columns);
  return (pb_examples){count, inputs->columns, x};
}

// Moves the arms' means until they differ by the effect, and keeps the mean outcome
// e m1 + (1 - e) m0, which the data say most about.
static void impose_effects(const pb_cate_batch *batch, const double *effects, bool are_risks) {
  for (int64_t i = 0; i < batch->count; i++) {
    const double effect = are_risks ? fmax(-1, fmin(1, effects[i])) : effects[i];
    double control = batch->means[PB_CONTROL][i];
    control += batch->scores[i] * (batch->means[PB_TREATED][i] - control - effect);
    if (are_risks) control = fmax(fmax(0, -effect), fmin(fmin(1, 1 - effect), control));
    batch->means[PB_CONTROL][i] = control;
    batch->means[PB_TREATED][i] = control + effect;
  }
}

pb_status pb_cate_predict_flexible(const pb_analysis *analysis, const pb_cate_batch *batch,
                                   pb_arena *scratch, pb_error *error) {
  const pb_cate_run *cate = analysis->cate;
  const pb_learner *learner = pb_learner_of(analysis->options->learner);
  const pb_inputs *inputs = cate->fit.patients.inputs;
  const pb_examples for_score =
      standardise(&inputs[PB_SCORE_INPUTS], batch->score_design, batch->count, scratch);
  const pb_examples for_outcome =
      standardise(&inputs[PB_OUTCOME_INPUTS], batch->outcome_designs[0], batch->count, scratch);
  double *effects = PB_NEW(scratch, double, batch->count);
  if (scratch->failed) return PB_OUT_OF_MEMORY(error);
  const bool together = pb_learns_together(analysis->options);
  // A posterior takes the rows to be independent, so clusters would make it too narrow.
  const bool has_intervals = learner->has_posterior && !analysis->options->cluster;
  const pb_predictions wanted = {{batch->means[0], batch->means[1]},
                                 together ? batch->scores : NULL,
                                 has_intervals ? batch->errors : NULL};
  PB_TRY(learner->predict(&cate->outcome_model, for_outcome, wanted, error));
  for (int64_t i = 0; i < batch->count; i++) batch->errors[i] = sqrt(batch->errors[i]);
  if (!together) {
    PB_TRY(learner->predict(&cate->score_model, for_score,
                            (pb_predictions){.scores = batch->scores}, error));
  }
  if (!regresses_scores(analysis->options)) return PB_OK;
  PB_TRY(learner->predict(&cate->effect_model, for_outcome,
                          (pb_predictions){.means = {effects, NULL}}, error));
  impose_effects(batch, effects, analysis->studies->job.recipe.family == PB_BINOMIAL);
  return PB_OK;
}
