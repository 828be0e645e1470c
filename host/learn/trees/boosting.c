// Boosting chooses its number of trees on held-out rows.
#include <math.h>

#include "host/learn/trees/nursery.h"
#include "kernels/base/status.h"
#include "kernels/math/portable.h"

enum { MOST_ROUNDS = 2000, PATIENCE = 20, ROWS_FOR_ONE_SPLIT = 2500 };

// The trees that predict best leave out much the same of the outcome as of the score, and that is
// the doubly robust estimate's bias. So an outcome gets twice as many, at twice the rate: what they
// add is mostly noise, which costs only a little variance. In a score it would inflate the weights.
static int excess(const pb_nursery *self) {
  return self->lesson->arms ? 2 : 1;
}

static pb_status boost_once(pb_nursery *self, int part, pb_pull *sums, pb_error *error) {
  pb_ensemble *ensemble = self->ensemble;
  PB_TRY(pb_hold_out(self, part, error));
  pb_booster **booster = &ensemble->boosters[ensemble->count];
  int *rounds = &ensemble->rounds[ensemble->count++];
  PB_TRY(pb_booster_new(self->xgboost, &self->plan, booster, error));
  double least = INFINITY;
  const float *margins = NULL;
  int best = 0;
  for (int round = 0; round < MOST_ROUNDS && round < pb_max(best + PATIENCE, best * excess(self));
       round++) {
    PB_TRY(pb_check_stop(self->lesson->options, error));
    PB_TRY(pb_booster_grow(self->xgboost, *booster, &self->plan, round, &margins, error));
    const double loss = pb_held_out_loss(self, margins);
    // A gain that is lost in rounding must not keep it going.
    if (!(loss < least * (1 - 1e-6))) continue;
    least = loss;
    best = round + 1;
  }
  *rounds = (int)pb_min(best * excess(self), MOST_ROUNDS);
  PB_TRY(
      pb_booster_predict(self->xgboost, *booster, *rounds, self->held.examples, &margins, error));
  const pb_pull own = pb_find_pull(self, margins);
  *sums = (pb_pull){sums->slope + own.slope, sums->curvature + own.curvature};
  return PB_OK;
}

// One split of a small sample is noisy and wastes a fifth of it, so several are averaged.
static pb_status boost(pb_nursery *self, pb_error *error) {
  const int64_t rows = self->lesson->examples.rows;
  const bool is_logistic = self->ensemble->is_logistic = self->ensemble->is_chance;
  const double mean = self->ensemble->mean;
  const double curvature = is_logistic ? mean * (1 - mean) : 1;
  const double start = fmin(fmax(mean, 1e-7), 1 - 1e-7);
  const pb_tree_setting settings[] = {
      {"eta", 0.1 * excess(self)},
      {"max_depth", fmax(2, fmin(6, floor(log10((double)rows) * 1.5 - 1)))},
      {"min_child_weight", fmax(5, self->least_leaf) * curvature},
      {"max_bin", 64},
      {"base_score", is_logistic ? start : 0},
      {NULL, 0}};
  self->plan = (pb_tree_plan){is_logistic, .settings = settings};
  const int count = (int)pb_min(self->part_count, pb_divide_up(ROWS_FOR_ONE_SPLIT, rows));
  self->ensemble->chosen = (pb_learned_fact){"trees", 0};
  pb_pull sums = {0};
  pb_status status = PB_OK;
  for (int part = 0; status == PB_OK && part < count; part++) {
    status = boost_once(self, part, &sums, error);
    self->ensemble->chosen.value += (double)self->ensemble->rounds[part] / count;
  }
  self->ensemble->stretch = pb_choose_stretch(sums);
  self->plan.settings = NULL;
  return status;
}

pb_status pb_grow_boosted(const pb_xgboost *xgboost, const pb_lesson *lesson, pb_ensemble *ensemble,
                          pb_error *error) {
  return pb_grow((pb_nursery){xgboost, lesson, .ensemble = ensemble}, boost, error);
}
