// A forest chooses the size of its leaves on held-out rows.
#include <math.h>

#include "host/learn/trees/nursery.h"
#include "kernels/base/status.h"

enum { FOREST_TREES = 100, TRIAL_TREES = 12, LEAST_LEAF = 2, MOST_LEAVES = 2000 };

// Each tree takes half of the rows. A leaf counts one more row, at the overall mean, so that a
// probability is never 0 or 1.
static pb_status plant(pb_nursery *self, int trees, double leaf, const float **margins,
                       pb_error *error) {
  const pb_tree_setting settings[] = {
      {"num_parallel_tree", trees},
      {"eta", 1},
      {"lambda", 1},
      {"subsample", 0.5},
      {"colsample_bynode", fmin(1, fmax(1.0 / 3, 20.01 / (double)self->lesson->examples.columns))},
      {"min_child_weight", leaf},
      {"max_depth", 20},
      {"max_bin", 64},
      {"base_score", 0},
      {"seed", (double)(self->lesson->seed % INT32_MAX)},
      {NULL, 0}};
  pb_tree_plan plan = self->plan;
  plan.settings = settings;
  pb_booster **booster = self->ensemble->boosters;
  pb_booster_free(self->xgboost, *booster);
  *booster = NULL;
  PB_TRY(pb_check_stop(self->lesson->options, error));
  PB_TRY(pb_booster_new(self->xgboost, &plan, booster, error));
  return pb_booster_grow(self->xgboost, *booster, &plan, 0, margins, error);
}

// Leaves shrink by thirds until small forests stop gaining.
static pb_status grow_forest(pb_nursery *self, pb_error *error) {
  const double drawn = (double)self->lesson->examples.rows / 2;
  const double smallest = fmax(fmax(LEAST_LEAF, self->least_leaf), drawn / MOST_LEAVES);
  self->ensemble->count = self->ensemble->rounds[0] = 1;
  PB_TRY(pb_hold_out(self, 0, error));
  double best = smallest;
  double least = INFINITY;
  for (int step = (int)(log(fmax(1, drawn / 8 / smallest)) / log(3)); step >= 0; step--) {
    const double leaf = round(smallest * pow(3, step));
    const float *margins = NULL;
    PB_TRY(plant(self, TRIAL_TREES, leaf, &margins, error));
    const double loss = pb_held_out_loss(self, margins);
    if (!(loss < least)) break;
    least = loss;
    best = leaf;
    self->ensemble->stretch = pb_choose_stretch(pb_find_pull(self, margins));
  }
  self->ensemble->chosen = (pb_learned_fact){"leaf_rows", best};
  PB_TRY(pb_hold_out(self, PB_NO_PART, error));
  return plant(self, FOREST_TREES, best, NULL, error);
}

pb_status pb_grow_forest(const pb_xgboost *xgboost, const pb_lesson *lesson, pb_ensemble *ensemble,
                         pb_error *error) {
  return pb_grow((pb_nursery){xgboost, lesson, .ensemble = ensemble}, grow_forest, error);
}
