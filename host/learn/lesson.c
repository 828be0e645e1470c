#include "host/learn/lesson.h"

#include "kernels/base/status.h"

pb_lesson pb_lesson_part(const pb_lesson *whole, const uint8_t *labels, int label, bool others,
                         pb_arena *arena) {
  const int64_t columns = whole->examples.columns;
  int64_t rows = 0;
  double total = 0;
  for (int64_t i = 0; i < whole->examples.rows; i++) {
    if ((labels[i] == label) == others) continue;
    rows++;
    total += whole->weights[i];
  }
  float *x = PB_NEW(arena, float, rows *columns);
  uint8_t *arms = whole->arms ? PB_NEW(arena, uint8_t, rows) : NULL;
  double *y = whole->y ? PB_NEW(arena, double, rows) : NULL;
  double *weights = PB_NEW(arena, double, rows);
  int64_t *units = PB_NEW(arena, int64_t, rows);
  for (int64_t i = 0, at = 0; !arena->failed && at < rows; i++) {
    if ((labels[i] == label) == others) continue;
    memcpy(x + at * columns, whole->examples.x + i * columns, columns * sizeof *x);
    if (arms) arms[at] = whole->arms[i];
    if (y) y[at] = whole->y[i];
    weights[at] = whole->weights[i] * (double)rows / total;
    units[at++] = whole->units[i];
  }
  pb_lesson part = *whole;
  part.examples = (pb_examples){rows, columns, x};
  part.arms = arms;
  part.y = y;
  part.weights = weights;
  part.units = units;
  return part;
}

// Neither the origin nor the units of y cost any precision.
pb_location pb_location_of(const pb_lesson *lesson) {
  const int64_t rows = lesson->examples.rows;
  const double *y = lesson->y;
  double shift = 0, largest = 0, squares = 0;
  for (int64_t i = 0; i < rows; i++) shift += lesson->weights[i] / (double)rows * (y[i] - y[0]);
  const double mean = y[0] + shift;
  for (int64_t i = 0; i < rows; i++) largest = fmax(largest, fabs(y[i] - mean));
  for (int64_t i = 0; largest > 0 && i < rows; i++)
    squares += lesson->weights[i] * pow((y[i] - mean) / largest, 2);
  return (pb_location){mean, largest * sqrt(squares / (double)rows)};
}

pb_status pb_teach(pb_teacher *teacher, const pb_lesson *lesson, pb_learned *model,
                   pb_error *error) {
  PB_TRY(pb_check_stop(lesson->options, error));
  pb_report_progress(lesson->options, "learning",
                     fmin(1, (double)teacher->fits_done++ / (double)teacher->fits_planned));
  return teacher->learner->fit(lesson, model, error);
}

static void add_fact(pb_fact_means *means, pb_learned_fact fact) {
  int k = 0;
  while (k < means->count && strcmp(means->facts[k].name, fact.name) != 0) k++;
  if (k == PB_MOST_LEARNED_FACTS) return;
  if (k == means->count) means->facts[means->count++].name = fact.name;
  means->facts[k].value += (fact.value - means->facts[k].value) / ++means->fits[k];
}

typedef struct crossing {
  pb_teacher *teacher;
  const pb_lesson *whole;
  const uint8_t *folds;
  pb_predictions out;
} crossing;

// A model that extrapolates could give a row with a wild value so extreme a score or outcome that
// this one row would be the estimate. `ranges` is room for [2][columns].
static void confine(pb_examples held, pb_examples taught, float *ranges) {
  const int64_t columns = held.columns;
  float *lows = memcpy(ranges, taught.x, columns * sizeof *ranges);
  float *highs = memcpy(ranges + columns, taught.x, columns * sizeof *ranges);
  for (const float *row = taught.x; row < taught.x + taught.rows * columns; row += columns) {
    for (int64_t j = 0; j < columns; j++) {
      lows[j] = row[j] < lows[j] ? row[j] : lows[j];
      highs[j] = row[j] > highs[j] ? row[j] : highs[j];
    }
  }
  for (float *row = (float *)held.x; row < held.x + held.rows * columns; row += columns) {
    for (int64_t j = 0; j < columns; j++)
      row[j] = row[j] < lows[j] ? lows[j] : (row[j] > highs[j] ? highs[j] : row[j]);
  }
}

static pb_status predict_fold(const crossing *self, int fold, pb_learned *model, pb_arena *arena,
                              pb_error *error) {
  const pb_examples held = pb_lesson_part(self->whole, self->folds, fold, false, arena).examples;
  if (held.rows == 0) return PB_OK;  // as with few clusters
  const pb_lesson rest = pb_lesson_part(self->whole, self->folds, fold, true, arena);
  double *const all[] = {self->out.means[0], self->out.means[1], self->out.scores};
  double *own[3] = {NULL};
  for (int k = 0; k < 3; k++) own[k] = all[k] ? PB_NEW(arena, double, held.rows) : NULL;
  float *ranges = PB_NEW(arena, float, 2 * held.columns);
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  confine(held, rest.examples, ranges);
  PB_TRY(pb_teach(self->teacher, &rest, model, error));
  PB_TRY(self->teacher->learner->predict(model, held,
                                         (pb_predictions){{own[0], own[1]}, own[2], NULL}, error));
  for (int k = 0; k < 3; k++) {
    for (int64_t i = 0, at = 0; own[k] && at < held.rows; i++) {
      if (self->folds[i] != fold) continue;
      all[k][i] = own[k][at++];
      if (isfinite(all[k][i])) continue;
      return PB_FAIL(error, PB_NOT_ESTIMABLE,
                     "the learner's fit broke down. Look for extreme values among the covariates "
                     "and outcomes, or try another --learner");
    }
  }
  return PB_OK;
}

pb_status pb_cross_predict(pb_teacher *teacher, const pb_lesson *whole, const uint8_t *folds,
                           pb_predictions out, pb_fact_means *facts, pb_error *error) {
  const crossing self = {teacher, whole, folds, out};
  for (int fold = 0; fold < whole->options->folds; fold++) {
    pb_arena arena = {0};
    pb_learned model = {0};
    const pb_status status = predict_fold(&self, fold, &model, &arena, error);
    for (int k = 0; k < model.fact_count; k++) add_fact(facts, model.facts[k]);
    teacher->learner->free(&model);
    pb_arena_free(&arena);
    PB_TRY(status);
  }
  return PB_OK;
}
