#include "host/learn/trees/nursery.h"

#include "host/learn/lesson.h"
#include "host/learn/trees/index.h"
#include "kernels/base/clones.h"
#include "kernels/base/status.h"
#include "kernels/math/functions.h"

enum { FEWEST_ROWS = 10 };

// Floats keep a standardised response whatever its origin and units.
static pb_status copy_rows(const pb_nursery *self, const pb_lesson *rows, pb_arena *arena,
                           const float **kept_labels, pb_tree_data **data, pb_error *error) {
  float *labels = PB_NEW(arena, float, rows->examples.rows);
  float *weights = PB_NEW(arena, float, rows->examples.rows);
  if (arena->failed) return PB_OUT_OF_MEMORY(error);
  bool are_even = true;
  for (int64_t i = 0; i < rows->examples.rows; i++) {
    const double standard = (rows->y[i] - self->ensemble->mean) / self->ensemble->spread;
    labels[i] = (float)(self->ensemble->is_logistic ? rows->y[i] : standard);
    weights[i] = (float)rows->weights[i];
    are_even &= weights[i] == 1;
  }
  if (kept_labels) *kept_labels = labels;
  return pb_tree_data_new(self->xgboost, rows->examples, labels, are_even ? NULL : weights, data,
                          error);
}

static void drop_rows(pb_nursery *self) {
  pb_tree_data_free(self->xgboost, self->plan.training);
  pb_tree_data_free(self->xgboost, self->plan.held_out);
  self->plan.training = self->plan.held_out = NULL;
  pb_arena_free(&self->arena);
}

pb_status pb_hold_out(pb_nursery *self, int part, pb_error *error) {
  drop_rows(self);
  pb_arena scratch = {0};
  const pb_lesson rest = part == PB_NO_PART
                             ? *self->lesson
                             : pb_lesson_part(self->lesson, self->parts, part, true, &scratch);
  const pb_status status = copy_rows(self, &rest, &scratch, NULL, &self->plan.training, error);
  pb_arena_free(&scratch);
  if (status != PB_OK || part == PB_NO_PART) return status;
  self->held = pb_lesson_part(self->lesson, self->parts, part, false, &self->arena);
  return copy_rows(self, &self->held, &self->arena, &self->held_labels, &self->plan.held_out,
                   error);
}

PB_CLONED static double sum_losses(const pb_nursery *self, const float *margins) {
  const float *labels = self->held_labels;
  const double *weights = self->held.weights;
  const int64_t rows = self->held.examples.rows;
  double loss = 0;
  if (self->plan.is_logistic) {
#pragma omp simd reduction(+ : loss)
    for (int64_t i = 0; i < rows; i++)
      loss += weights[i] * pb_log_f64(1 + pb_exp_f64((1 - 2 * labels[i]) * margins[i]));
  } else {
#pragma omp simd reduction(+ : loss)
    for (int64_t i = 0; i < rows; i++)
      loss += weights[i] * (margins[i] - labels[i]) * (margins[i] - labels[i]);
  }
  return loss;
}

double pb_held_out_loss(const pb_nursery *self, const float *margins) {
  return sum_losses(self, margins);
}

pb_pull pb_find_pull(const pb_nursery *self, const float *margins) {
  const pb_ensemble *ensemble = self->ensemble;
  pb_pull sums = {0};
  double noise = 0;
  for (int64_t i = 0; i < self->held.examples.rows; i++) {
    const double away = pb_ensemble_departure(ensemble, margins[i]);
    const double mean = pb_ensemble_mean(ensemble, away);
    const double residual = (self->held.y[i] - mean) / (ensemble->is_chance ? 1 : ensemble->spread);
    const double weight = self->held.weights[i];
    sums.slope += weight * away * residual;
    sums.curvature += weight * away * away * (ensemble->is_chance ? mean * (1 - mean) : 1);
    noise += weight * residual * residual / (double)self->held.examples.rows;
  }
  if (ensemble->is_chance || noise == 0) return sums;
  return (pb_pull){sums.slope / noise, sums.curvature / noise};
}

// One Newton step, with a prior of 1 +- 1/4 so that a weak model's noise is not enlarged.
double pb_choose_stretch(pb_pull sums) {
  return fmax(1, fmin(1.5, 1 + sums.slope / (sums.curvature + 16)));
}

static void cut_parts(pb_nursery *self, pb_arena *arena) {
  const int64_t rows = self->lesson->examples.rows;
  const pb_deal deal = pb_deal_units(self->lesson, PB_MOST_PARTS, rows, arena);
  self->parts = PB_NEW(arena, uint8_t, rows);
  self->part_count = deal.parts;
  for (int part = 0; !arena->failed && part < deal.parts; part++) {
    for (int64_t i = deal.cuts[part]; i < deal.cuts[part + 1]; i++)
      self->parts[deal.order[i]] = (uint8_t)part;
  }
}

// Half the kurtosis, which for a rare event is half the rows that one is expected in. The few rows
// that make up a response's spread may be absent from those held out, which would then favour
// leaves that single them out.
static double find_least_leaf(const pb_lesson *lesson, pb_location level) {
  double sum = 0;
  for (int64_t i = 0; i < lesson->examples.rows; i++)
    sum += pow(lesson->weights[i] * pow((lesson->y[i] - level.mean) / level.spread, 2), 2);
  return sum / (double)lesson->examples.rows / 2;
}

pb_status pb_grow(pb_nursery self, pb_status method(pb_nursery *, pb_error *), pb_error *error) {
  pb_lesson widened = *self.lesson;
  pb_ensemble *ensemble = self.ensemble;
  const pb_location level = pb_location_of(&widened);
  *ensemble = (pb_ensemble){
      .is_chance = widened.family == PB_BINOMIAL, .mean = level.mean, .spread = level.spread};
  if (widened.examples.rows < FEWEST_ROWS || level.spread == 0) return PB_OK;
  pb_arena arena = {0};
  ensemble->slopes = pb_find_index(&widened, level.mean, level.spread, &ensemble->arena);
  widened.examples = pb_with_index(widened.examples, ensemble->slopes, &arena);
  self.lesson = &widened;
  self.least_leaf = find_least_leaf(&widened, level);
  cut_parts(&self, &arena);
  const pb_status status =
      arena.failed || ensemble->arena.failed ? PB_OUT_OF_MEMORY(error) : method(&self, error);
  drop_rows(&self);
  pb_arena_free(&arena);
  return status;
}
