#include "host/effect/learned/learned.h"

#include "host/effect/cate/cate.h"
#include "host/learn/odds.h"
#include "kernels/base/status.h"

// ---- From held-out predictions to predictors ----

static const double MOST_LOG_ODDS = 100;  // as for the user's own scores

// A row's predictor comes from the mean prediction of its patients, who are adjacent.
static void give(const pb_patients *patients, const double *held_out, bool is_chance,
                 double *predictors) {
  for (int64_t first = 0, end = 0; held_out && first < patients->count; first = end) {
    double sum = 0;
    while (end < patients->count && patients->rows[end] == patients->rows[first])
      sum += held_out[end++];
    const double mean = sum / (double)(end - first);
    predictors[patients->rows[first]] = is_chance ? pb_log_odds(mean, MOST_LOG_ODDS) : mean;
  }
}

static double loss_of(bool is_chance, double y, double mean) {
  if (!is_chance) return (y - mean) * (y - mean);
  return -log(fmax(y > 0 ? mean : 1 - mean, PB_NEGLIGIBLE));
}

// `predicted` is by arm.
static void find_losses(const pb_lesson *lesson, double *const *predicted,
                        pb_model_losses *losses) {
  const int64_t count = lesson->examples.rows;
  double sizes[2] = {0};
  double sums[2] = {0};
  for (int64_t i = 0; i < count; i++) {
    sizes[lesson->arms[i]] += lesson->weights[i];
    sums[lesson->arms[i]] += lesson->y ? lesson->weights[i] * lesson->y[i] : 0;
  }
  const bool is_chance = lesson->family == PB_BINOMIAL;
  for (int64_t i = 0; i < count; i++) {
    const int arm = lesson->arms[i];
    const double share = lesson->weights[i] / (double)count;
    const double y = lesson->y ? lesson->y[i] : arm;
    const double plain = lesson->y ? sums[arm] / sizes[arm] : sizes[PB_TREATED] / (double)count;
    losses->loss += share * loss_of(is_chance, y, predicted[arm][i]);
    losses->baseline += share * loss_of(is_chance, y, plain);
  }
  losses->is_fitted = true;
}

// ---- One study ----

typedef struct school {
  pb_analysis *analysis;
  pb_teacher teacher;
  pb_given *given;  // [outcome]; subgroups share them, since their rows differ
} school;

static bool learns_scores(const pb_analysis *analysis, const pb_study *study) {
  return !analysis->options->propensity && study == &analysis->studies[study->leader];
}

static pb_status cross_fit(school *self, const pb_study *study, pb_cross_fit *fit, pb_arena *arena,
                           pb_error *error) {
  pb_cohort *cohort = &self->analysis->cohort;
  pb_learning *learning = &self->analysis->result->learning[study->place];
  const pb_patients *patients = &fit->patients;
  pb_predictions *out = &fit->held_out;
  const bool together = pb_learns_together(cohort->options);
  if (learns_scores(self->analysis, study)) out->scores = PB_NEW(arena, double, patients->count);
  for (int arm = 0; pb_options_need_outcome_model(cohort->options) && arm < 2; arm++)
    out->means[arm] = PB_NEW(arena, double, patients->count);
  if (arena->failed) return PB_OUT_OF_MEMORY(error);

  const pb_family family = study->job.recipe.family;
  const pb_lesson arms = pb_patients_lesson(cohort, patients, PB_SCORE_INPUTS, family);
  const pb_lesson outcome = pb_patients_lesson(cohort, patients, PB_OUTCOME_INPUTS, family);
  if (out->scores && !together) {
    PB_TRY(pb_cross_predict(&self->teacher, &arms, patients->folds,
                            (pb_predictions){.scores = out->scores}, &learning->score.facts,
                            error));
  }
  if (out->means[0]) {
    const pb_predictions wanted = {{out->means[0], out->means[1]},
                                   .scores = together ? out->scores : NULL};
    PB_TRY(pb_cross_predict(&self->teacher, &outcome, patients->folds, wanted,
                            &learning->outcome.facts, error));
    find_losses(&outcome, out->means, &learning->outcome);
  }
  if (!out->scores) return PB_OK;
  find_losses(&arms, (double *const[]){out->scores, out->scores}, &learning->score);
  return pb_check_learned_scores(self->analysis, fit, error);
}

static pb_status learn_study(school *self, pb_study *study, pb_cross_fit *fit, pb_arena *arena,
                             pb_error *error) {
  pb_analysis *analysis = self->analysis;
  PB_TRY(pb_gather_patients(&analysis->cohort, &study->job, pb_learning_bytes(analysis), arena,
                            &fit->patients, error));
  PB_TRY(cross_fit(self, study, fit, arena, error));

  const pb_study *leader = &analysis->studies[study->leader];
  pb_given *given = &self->given[study->outcome];
  double **const arrays[] = {&given->outcomes[0], &given->outcomes[1], &given->score};
  const double *held_out[] = {fit->held_out.means[0], fit->held_out.means[1], fit->held_out.scores};
  for (int k = 0; k < 3; k++) {
    if (held_out[k] && !*arrays[k])
      *arrays[k] = PB_NEW(&analysis->arena, double, analysis->design->rows);
    if (analysis->arena.failed) return PB_OUT_OF_MEMORY(error);
    give(&fit->patients, held_out[k], k == 2 || study->job.recipe.family == PB_BINOMIAL,
         *arrays[k]);
  }
  given->score = self->given[leader->outcome].score;
  analysis->result->learning[study->place].score = analysis->result->learning[leader->place].score;
  study->job.given = given;
  return PB_OK;
}

static int64_t count_fits(const pb_analysis *analysis) {
  const pb_options *options = analysis->options;
  int64_t models = 0;
  for (int64_t i = 0; i < analysis->study_count; i++) {
    models += pb_options_need_outcome_model(options) +
              (learns_scores(analysis, &analysis->studies[i]) && !pb_learns_together(options));
  }
  return models * options->folds;
}

pb_status pb_learn_studies(pb_analysis *analysis, pb_error *error) {
  pb_result *result = analysis->result;
  school self = {analysis,
                 {pb_learner_of(analysis->options->learner), 0, count_fits(analysis)},
                 PB_NEW(&analysis->arena, pb_given, pb_row_set_count(analysis->design))};
  result->learning = PB_NEW(&result->arena, pb_learning, analysis->study_count);
  if (!self.given || !result->learning) return PB_OUT_OF_MEMORY(error);
  if (analysis->cate)
    return learn_study(&self, analysis->studies, &analysis->cate->fit, &analysis->arena, error);
  for (int64_t i = 0; i < analysis->study_count; i++) {
    pb_arena arena = {0};
    pb_cross_fit fit = {0};
    const pb_status status = learn_study(&self, &analysis->studies[i], &fit, &arena, error);
    pb_arena_free(&arena);
    PB_TRY(status);
  }
  return PB_OK;
}

// ---- Intervals ----

// Only the doubly robust estimate is unmoved, to first order, by the errors of its models.
void pb_qualify_learned_effect(const pb_options *options, pb_effect *effect) {
  pb_estimator estimator = PB_CRUDE;
  while (strcmp(pb_estimator_names[estimator], effect->estimator) != 0) estimator++;
  if (estimator == PB_AIPW || estimator == PB_AIPW_HT) {
    if (effect->interval && strcmp(effect->interval, "sandwich") == 0)
      effect->interval = "influence";
    return;
  }
  if (estimator == PB_CRUDE || (options->propensity && estimator != PB_GFORMULA)) return;
  effect->se_sandwich = effect->lower = effect->upper = NAN;
  effect->interval = NULL;
  if (isnan(effect->estimate)) return;  // it has its reason
  effect->reason =
      "There is no valid interval, since this estimate carries the learner's own bias and "
      "variance. Only the doubly robust one is free of them.";
}
