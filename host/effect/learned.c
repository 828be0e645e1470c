#include "host/effect/learned.h"

#include <inttypes.h>

#include "host/effect/cate/cate.h"
#include "kernels/base/status.h"

// ---- Planning ----

static const int64_t LEAST_FOR_PASSES = 64 << 20;

bool pb_learns_together(const pb_options *options) {
  return options->propensity_head && !options->propensity && pb_options_need_outcome_model(options);
}

static pb_status check_design(const pb_design *design, const pb_options *options, pb_error *error) {
  if (design->arm_count != 2) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "%s compares two arms, and '%s' has %d levels; keep the rows of two of them",
                   options->is_cate ? "cate" : "a flexible --learner", design->treatment,
                   design->arm_count);
  }
  if (!pb_is_learned(options)) return PB_OK;
  if (design->matrices[0].column_count < 2 ||
      design->matrices[design->matrix_of[PB_USE_OUTCOME]].column_count < 2) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "a flexible --learner needs a covariate in each model; name some with "
                   "--covariates, or leave --learner out");
  }
  if (pb_learns_together(options) &&
      (design->outcome_count > 1 || design->matrix_of[PB_USE_OUTCOME] != 0)) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "--propensity-head takes the scores from the outcome's network, so it needs one "
                   "outcome, and the same terms in both models");
  }
  return PB_OK;
}

// What stays until the end: the predictors of each outcome, or the predictions for individuals.
static int64_t kept_bytes(const pb_analysis *analysis) {
  const pb_design *design = analysis->design;
  return 3 * pb_row_set_count(design) * design->rows * (int64_t)sizeof(double) +
         (analysis->cate ? pb_cate_bytes(analysis) : 0);
}

// How many patients the frequencies stand for is not known until they are read.
int64_t pb_learning_bytes(const pb_analysis *analysis) {
  const pb_design *design = analysis->design;
  const int64_t bytes = pb_patients_bytes(design, analysis->options, design->rows);
  if (!design->has_field[PB_FIELD_FREQUENCY]) return bytes;
  return pb_max(bytes,
                (analysis->result->memory - kept_bytes(analysis) - LEAST_FOR_PASSES) / 4 * 3);
}

pb_status pb_plan_learning(const pb_analysis *analysis, int64_t *cap, pb_error *error) {
  const pb_options *options = analysis->options;
  if (!pb_is_learned(options) && !options->is_cate) return PB_OK;
  PB_TRY(check_design(analysis->design, options, error));
  const int64_t bytes = kept_bytes(analysis) + pb_learning_bytes(analysis);
  if (bytes + LEAST_FOR_PASSES > *cap) {
    return PB_FAIL(error, PB_NO_RESOURCE,
                   "%s holds its rows in memory, and these need %" PRId64 " MiB of which %" PRId64
                   " may be used. Raise --memory, or use fewer rows or terms; estimate with "
                   "--learner glm streams any number of rows",
                   options->is_cate ? "cate" : "a flexible --learner",
                   pb_divide_up(bytes + LEAST_FOR_PASSES, 1 << 20), *cap >> 20);
  }
  *cap -= bytes;
  return PB_OK;
}

// ---- From held-out predictions to predictors ----

static double log_odds(double chance) {
  const double most = 100;  // as for the user's own scores
  return fmax(-most, fmin(most, log(chance / (1 - chance))));
}

// A row's predictor comes from the mean prediction of its patients, who are adjacent.
static void give(const pb_patients *patients, const double *held_out, bool is_chance,
                 double *predictors) {
  for (int64_t first = 0, end = 0; held_out && first < patients->count; first = end) {
    double sum = 0;
    while (end < patients->count && patients->rows[end] == patients->rows[first])
      sum += held_out[end++];
    const double mean = sum / (double)(end - first);
    predictors[patients->rows[first]] = is_chance ? log_odds(mean) : mean;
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

// A regression never finds a row's own arm impossible, but a model that has not seen the row can,
// and that one row would then be the whole estimate.
static pb_status check_surprises(const pb_analysis *analysis, const pb_cross_fit *fit,
                                 pb_error *error) {
  const pb_options *options = analysis->options;
  const bool is_bounded = options->trim > 0 || options->clip > 0 || options->is_blind ||
                          pb_is_tilted(options->estimand) || !pb_options_need_propensity(options);
  for (int64_t i = 0; !is_bounded && i < fit->patients.count; i++) {
    const int arm = fit->patients.arms[i];
    const double score = fit->held_out.scores[i];
    const bool is_weighted = options->estimand != (arm == PB_TREATED ? PB_ATT : PB_ATC);
    if (!is_weighted || (arm == PB_TREATED ? score : 1 - score) >= PB_NEGLIGIBLE) continue;
    return PB_FAIL(
        error, PB_NOT_ESTIMABLE,
        "the learner gives a row with '%s' = %s a probability under 1e-6 of that arm, so "
        "its weight would swamp the rest. Use --trim 0.01 or --estimand ato for the "
        "patients who could have had either arm, or bound the scores with --clip 0.01",
        analysis->design->treatment, analysis->design->arm_levels[arm]);
  }
  return PB_OK;
}

// A learner's scores stop short of 1e-6 even for a covariate that copies the treatment. So rows
// also lack a counterpart if their scores lie beyond all of the other arm's, and they are far too
// many for chance: over 1% of the target population where 1,000 of that arm were due, or over half
// of it where 10 were.
static pb_status check_counterparts(const pb_analysis *analysis, const pb_cross_fit *fit,
                                    pb_error *error) {
  const pb_options *options = analysis->options;
  if (options->is_blind || options->trim > 0 || pb_is_tilted(options->estimand)) return PB_OK;
  const pb_patients *patients = &fit->patients;
  const double *scores = fit->held_out.scores;
  double sizes[2] = {0};
  double reach[2] = {0};  // the highest chance of the other arm that an arm's rows have
  for (int64_t i = 0; i < patients->count; i++) {
    const int arm = patients->arms[i];
    sizes[arm]++;
    reach[arm] = fmax(reach[arm], arm == PB_TREATED ? 1 - scores[i] : scores[i]);
  }
  double target = 0, lonely = 0, due = 0;
  for (int64_t i = 0; i < patients->count; i++) {
    const int arm = patients->arms[i];
    if (options->estimand == (arm == PB_TREATED ? PB_ATC : PB_ATT)) continue;
    target += patients->weights[i];
    if ((arm == PB_TREATED ? scores[i] : 1 - scores[i]) <= reach[1 - arm]) continue;
    lonely += patients->weights[i];
    due += sizes[1 - arm] / (double)patients->count;
  }
  const double share = lonely / target;
  if (!(share > 0.01 && due >= 1000) && !(share > 0.5 && due >= 10)) return PB_OK;
  return PB_FAIL(
      error, PB_NOT_ESTIMABLE,
      "%.1f%% of the target population have no counterpart in the other arm: '%s' is all "
      "but decided by the covariates. Drop a column that only records the treatment; "
      "`paribus diagnose` shows which differ most. Otherwise change the estimand to the "
      "effect in patients who could have had either arm, with --trim 0.05 or --estimand "
      "ato",
      100 * share, analysis->design->treatment);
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
  PB_TRY(check_counterparts(self->analysis, fit, error));
  return check_surprises(self->analysis, fit, error);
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
