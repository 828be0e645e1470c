// Forests and boosting as learners: an ensemble for the arms, or one for the outcome in each arm.
// A lesson with no arms gets one ensemble, which predicts means[0].
#include "host/learn/lesson.h"
#include "host/learn/trees/ensemble.h"
#include "kernels/base/status.h"

typedef struct trees {
  pb_arena arena;  // holds this too
  const pb_xgboost *xgboost;
  pb_ensemble ensembles[2];
} trees;

// XGBoost holds 8 bytes for each cell, their bins twice, and a histogram for each node of a tree.
static int64_t bytes(int64_t rows, int64_t columns, int threads) {
  const int64_t nodes = pb_min(rows / 2, 4000);
  return 3 * pb_lesson_bytes(rows, columns) + rows * (12 * columns + 64) +
         nodes * (columns * 64 * 16 * (1 + threads) / 2 + 20000) + (32 << 20);
}

static pb_status grow_all(trees *self, pb_grower *grow, const pb_lesson *lesson, pb_arena *scratch,
                          pb_error *error) {
  if (!lesson->arms) return grow(self->xgboost, lesson, self->ensembles, error);
  if (!lesson->y) {
    double *treated = PB_NEW(scratch, double, lesson->examples.rows);
    if (!treated) return PB_OUT_OF_MEMORY(error);
    for (int64_t i = 0; i < lesson->examples.rows; i++) treated[i] = lesson->arms[i];
    pb_lesson choice = *lesson;
    choice.arms = NULL;
    choice.y = treated;
    choice.family = PB_BINOMIAL;
    return grow(self->xgboost, &choice, self->ensembles, error);
  }
  for (int arm = PB_CONTROL; arm <= PB_TREATED; arm++) {
    const pb_lesson own = pb_lesson_part(lesson, lesson->arms, arm, false, scratch);
    if (scratch->failed) return PB_OUT_OF_MEMORY(error);
    PB_TRY(grow(self->xgboost, &own, &self->ensembles[arm], error));
    pb_arena_free(scratch);
  }
  return PB_OK;
}

static pb_status fit(pb_grower *grow, const pb_lesson *lesson, pb_learned *model, pb_error *error) {
  pb_arena arena = {0};
  trees *self = model->state = PB_NEW(&arena, trees, 1);
  if (!self) return PB_OUT_OF_MEMORY(error);
  self->arena = arena;
  PB_TRY(pb_xgboost_open(lesson, &self->arena, &self->xgboost, error));
  pb_arena scratch = {0};
  const pb_status status = grow_all(self, grow, lesson, &scratch, error);
  pb_arena_free(&scratch);
  model->has_scores = !lesson->y;
  for (int k = 0; k < 2; k++) {  // the arms' facts have one name, and so are averaged
    const pb_learned_fact *chosen = &self->ensembles[k].chosen;
    if (chosen->name) pb_add_fact(model, chosen->name, chosen->value);
  }
  return status;
}

static pb_status fit_forest(const pb_lesson *lesson, pb_learned *model, pb_error *error) {
  return fit(pb_grow_forest, lesson, model, error);
}

static pb_status fit_boosted(const pb_lesson *lesson, pb_learned *model, pb_error *error) {
  return fit(pb_grow_boosted, lesson, model, error);
}

static pb_status predict(const pb_learned *model, pb_examples examples, pb_predictions out,
                         pb_error *error) {
  const trees *self = model->state;
  double *const means[] = {model->has_scores ? out.scores : out.means[0], out.means[1]};
  for (int k = 0; k < 2; k++) {
    if (!means[k]) continue;
    PB_TRY(pb_ensemble_predict(self->xgboost, &self->ensembles[k], examples, means[k], error));
  }
  return PB_OK;
}

static void release(pb_learned *model) {
  trees *self = model->state;
  if (!self) return;
  for (int k = 0; k < 2; k++) pb_ensemble_free(self->xgboost, &self->ensembles[k]);
  pb_arena_free(&self->arena);
}

const pb_learner pb_forest_learner = {
    .bytes = bytes, .fit = fit_forest, .predict = predict, .free = release};
const pb_learner pb_boosting_learner = {
    .bytes = bytes, .fit = fit_boosted, .predict = predict, .free = release};
