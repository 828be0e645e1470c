// Boosting chooses its number of trees on held-out rows, and a forest the size of its leaves.
#include "host/learn/trees/ensemble.h"

#include "host/learn/lesson.h"
#include "host/learn/trees/index.h"
#include "kernels/base/clones.h"
#include "kernels/base/status.h"
#include "kernels/math/functions.h"

enum { FEWEST_ROWS = 10, ROWS_AT_ONCE = 1 << 16 };

// One ensemble in the making.
typedef struct nursery {
  const pb_xgboost *xgboost;
  const pb_lesson *lesson;
  pb_ensemble *ensemble;
  uint8_t *parts;  // [rows]
  int part_count;  // none is empty

  pb_tree_plan plan;
  pb_arena arena;  // of the held-out rows
  pb_lesson held;
  const float *held_labels;
} nursery;

// ---- The rows ----

// With under two parts of whole units, the rows take turns.
static void cut_parts(nursery *self) {
  const pb_lesson *lesson = self->lesson;
  int numbers[PB_TREE_PARTS] = {0};
  for (int64_t i = 0; i < lesson->examples.rows; i++) {
    const int part = pb_fold_of(~lesson->seed, lesson->units[i], PB_TREE_PARTS);
    if (numbers[part] == 0) numbers[part] = ++self->part_count;
    self->parts[i] = (uint8_t)(numbers[part] - 1);
  }
  if (self->part_count > 1) return;
  self->part_count = PB_TREE_PARTS;
  for (int64_t i = 0; i < lesson->examples.rows; i++) self->parts[i] = i % PB_TREE_PARTS;
}

// Floats keep a standardised response whatever its origin and units. Returns whether there is
// anything to learn.
static bool standardise(nursery *self) {
  const pb_lesson *lesson = self->lesson;
  const int64_t rows = lesson->examples.rows;
  double shift = 0;
  for (int64_t i = 0; i < rows; i++) shift += lesson->weights[i] * (lesson->y[i] - lesson->y[0]);
  const double mean = lesson->y[0] + shift / (double)rows;
  double squares = 0;
  for (int64_t i = 0; i < rows; i++) squares += lesson->weights[i] * pow(lesson->y[i] - mean, 2);
  *self->ensemble = (pb_ensemble){.is_chance = lesson->family == PB_BINOMIAL,
                                  .mean = mean,
                                  .spread = sqrt(squares / (double)rows)};
  return rows >= FEWEST_ROWS && squares > 0;
}

static pb_status copy_rows(const nursery *self, const pb_lesson *rows, pb_arena *arena,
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

static void drop_rows(nursery *self) {
  pb_tree_data_free(self->xgboost, self->plan.training);
  pb_tree_data_free(self->xgboost, self->plan.held_out);
  self->plan.training = self->plan.held_out = NULL;
  pb_arena_free(&self->arena);
}

enum { NO_PART = -1 };

static pb_status hold_out(nursery *self, int part, pb_error *error) {
  drop_rows(self);
  pb_arena scratch = {0};
  const pb_lesson rest = part == NO_PART
                             ? *self->lesson
                             : pb_lesson_part(self->lesson, self->parts, part, true, &scratch);
  const pb_status status = copy_rows(self, &rest, &scratch, NULL, &self->plan.training, error);
  pb_arena_free(&scratch);
  if (status != PB_OK || part == NO_PART) return status;
  self->held = pb_lesson_part(self->lesson, self->parts, part, false, &self->arena);
  return copy_rows(self, &self->held, &self->arena, &self->held_labels, &self->plan.held_out,
                   error);
}

PB_CLONED static double held_out_loss(const nursery *self, const float *margins) {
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

// ---- Stretching ----
// Trees that predict best shrink towards the mean. When the score and the outcome both do, the
// doubly robust estimate keeps some confounding, so the held-out rows say how far to undo it.

// Of the held-out rows' log-likelihood, by the stretch, at 1.
typedef struct pull {
  double slope, curvature;
} pull;

static double log_odds(double chance) {
  const double inside = fmax(1e-9, fmin(1 - 1e-9, chance));
  return log(inside / (1 - inside));
}

// A margin's distance from the mean: in log odds for a chance, and else in units of the spread.
static double departure(const pb_ensemble *ensemble, double margin) {
  if (!ensemble->is_chance) return margin;
  if (!ensemble->is_logistic) margin = log_odds(ensemble->mean + ensemble->spread * margin);
  return margin - log_odds(ensemble->mean);
}

static double prediction(const pb_ensemble *ensemble, double away) {
  if (!ensemble->is_chance) return ensemble->mean + ensemble->spread * away;
  return 1 / (1 + exp(-log_odds(ensemble->mean) - away));
}

static pull find_pull(const nursery *self, const float *margins) {
  const pb_ensemble *ensemble = self->ensemble;
  pull sums = {0};
  double noise = 0;
  for (int64_t i = 0; i < self->held.examples.rows; i++) {
    const double away = departure(ensemble, margins[i]);
    const double mean = prediction(ensemble, away);
    const double residual = (self->held.y[i] - mean) / (ensemble->is_chance ? 1 : ensemble->spread);
    const double weight = self->held.weights[i];
    sums.slope += weight * away * residual;
    sums.curvature += weight * away * away * (ensemble->is_chance ? mean * (1 - mean) : 1);
    noise += weight * residual * residual / (double)self->held.examples.rows;
  }
  if (ensemble->is_chance || noise == 0) return sums;
  return (pull){sums.slope / noise, sums.curvature / noise};
}

// One Newton step, with a prior of 1 +- 1/4 so that a weak model's noise is not enlarged.
static double choose_stretch(pull sums) {
  return fmax(1, fmin(1.5, 1 + sums.slope / (sums.curvature + 16)));
}

// ---- Boosting ----

enum { MOST_ROUNDS = 2000, PATIENCE = 20, ROWS_FOR_ONE_SPLIT = 2500 };

static pb_status boost_once(nursery *self, int part, pull *sums, pb_error *error) {
  pb_ensemble *ensemble = self->ensemble;
  PB_TRY(hold_out(self, part, error));
  pb_booster **booster = &ensemble->boosters[ensemble->count];
  int *rounds = &ensemble->rounds[ensemble->count++];
  PB_TRY(pb_booster_new(self->xgboost, &self->plan, booster, error));
  double least = INFINITY;
  const float *margins = NULL;
  for (int round = 0; round < MOST_ROUNDS && round < *rounds + PATIENCE; round++) {
    PB_TRY(pb_check_stop(self->lesson->options, error));
    PB_TRY(pb_booster_grow(self->xgboost, *booster, &self->plan, round, &margins, error));
    const double loss = held_out_loss(self, margins);
    // A gain that is lost in rounding must not keep it going.
    if (!(loss < least * (1 - 1e-6))) continue;
    least = loss;
    *rounds = round + 1;
  }
  PB_TRY(
      pb_booster_predict(self->xgboost, *booster, *rounds, self->held.examples, &margins, error));
  const pull own = find_pull(self, margins);
  *sums = (pull){sums->slope + own.slope, sums->curvature + own.curvature};
  return PB_OK;
}

// One split of a small sample is noisy and wastes a fifth of it, so several are averaged.
static pb_status boost(nursery *self, pb_error *error) {
  const int64_t rows = self->lesson->examples.rows;
  const bool is_logistic = self->ensemble->is_logistic = self->ensemble->is_chance;
  const double mean = self->ensemble->mean;
  const double curvature = is_logistic ? mean * (1 - mean) : 1;
  const double start = fmin(fmax(mean, 1e-7), 1 - 1e-7);
  const pb_tree_setting settings[] = {
      {"eta", 0.1},
      {"max_depth", fmax(2, fmin(6, floor(log10((double)rows) * 1.5 - 1)))},
      {"min_child_weight", 5 * curvature},
      {"max_bin", 64},
      {"base_score", is_logistic ? start : 0},
      {NULL, 0}};
  self->plan = (pb_tree_plan){is_logistic, .settings = settings};
  const int count = (int)pb_min(self->part_count, pb_divide_up(ROWS_FOR_ONE_SPLIT, rows));
  self->ensemble->chosen = (pb_learned_fact){"trees", 0};
  pull sums = {0};
  pb_status status = PB_OK;
  for (int part = 0; status == PB_OK && part < count; part++) {
    status = boost_once(self, part, &sums, error);
    self->ensemble->chosen.value += (double)self->ensemble->rounds[part] / count;
  }
  self->ensemble->stretch = choose_stretch(sums);
  self->plan.settings = NULL;
  return status;
}

// ---- Forests ----

enum { FOREST_TREES = 100, TRIAL_TREES = 12, LEAST_LEAF = 2, MOST_LEAVES = 2000 };

// Each tree takes half of the rows. A leaf counts one more row, at the overall mean, so that a
// probability is never 0 or 1.
static pb_status plant(nursery *self, int trees, double leaf, const float **margins,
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
static pb_status grow_forest(nursery *self, pb_error *error) {
  const double drawn = (double)self->lesson->examples.rows / 2;
  const double smallest = fmax(LEAST_LEAF, drawn / MOST_LEAVES);
  self->ensemble->count = self->ensemble->rounds[0] = 1;
  PB_TRY(hold_out(self, 0, error));
  double best = smallest;
  double least = INFINITY;
  for (int step = (int)(log(fmax(1, drawn / 8 / smallest)) / log(3)); step >= 0; step--) {
    const double leaf = round(smallest * pow(3, step));
    const float *margins = NULL;
    PB_TRY(plant(self, TRIAL_TREES, leaf, &margins, error));
    const double loss = held_out_loss(self, margins);
    if (!(loss < least)) break;
    least = loss;
    best = leaf;
    self->ensemble->stretch = choose_stretch(find_pull(self, margins));
  }
  self->ensemble->chosen = (pb_learned_fact){"leaf_rows", best};
  PB_TRY(hold_out(self, NO_PART, error));
  return plant(self, FOREST_TREES, best, NULL, error);
}

// ---- Either ----

static pb_status grow(nursery self, pb_status method(nursery *, pb_error *), pb_error *error) {
  if (!standardise(&self)) return PB_OK;
  pb_arena arena = {0};
  pb_ensemble *ensemble = self.ensemble;
  pb_lesson widened = *self.lesson;
  ensemble->slopes = pb_find_index(&widened, ensemble->mean, ensemble->spread, &ensemble->arena);
  widened.examples = pb_with_index(widened.examples, ensemble->slopes, &arena);
  self.lesson = &widened;
  self.parts = PB_NEW(&arena, uint8_t, widened.examples.rows);
  const bool has_room = !arena.failed && !ensemble->arena.failed;
  if (has_room) cut_parts(&self);
  const pb_status status = has_room ? method(&self, error) : PB_OUT_OF_MEMORY(error);
  drop_rows(&self);
  pb_arena_free(&arena);
  return status;
}

pb_status pb_grow_forest(const pb_xgboost *xgboost, const pb_lesson *lesson, pb_ensemble *ensemble,
                         pb_error *error) {
  return grow((nursery){xgboost, lesson, .ensemble = ensemble}, grow_forest, error);
}

pb_status pb_grow_boosted(const pb_xgboost *xgboost, const pb_lesson *lesson, pb_ensemble *ensemble,
                          pb_error *error) {
  return grow((nursery){xgboost, lesson, .ensemble = ensemble}, boost, error);
}

static pb_status add_margins(const pb_xgboost *xgboost, const pb_ensemble *ensemble,
                             pb_examples examples, double *sums, pb_error *error) {
  if (!examples.x) return PB_OUT_OF_MEMORY(error);
  for (int k = 0; k < ensemble->count; k++) {
    const float *margins = NULL;
    PB_TRY(pb_booster_predict(xgboost, ensemble->boosters[k], ensemble->rounds[k], examples,
                              &margins, error));
    for (int64_t i = 0; i < examples.rows; i++) sums[i] += (double)margins[i] / ensemble->count;
  }
  return PB_OK;
}

pb_status pb_ensemble_predict(const pb_xgboost *xgboost, const pb_ensemble *ensemble,
                              pb_examples examples, double *means, pb_error *error) {
  for (int64_t i = 0; i < examples.rows; i++) means[i] = 0;
  for (int64_t first = 0; first < examples.rows; first += ROWS_AT_ONCE) {
    const pb_examples some = {pb_min(ROWS_AT_ONCE, examples.rows - first), examples.columns,
                              examples.x + first * examples.columns};
    pb_arena arena = {0};
    const pb_status status = add_margins(
        xgboost, ensemble, pb_with_index(some, ensemble->slopes, &arena), means + first, error);
    pb_arena_free(&arena);
    PB_TRY(status);
  }
  for (int64_t i = 0; i < examples.rows; i++) {
    means[i] = ensemble->count == 0
                   ? ensemble->mean
                   : prediction(ensemble, ensemble->stretch * departure(ensemble, means[i]));
  }
  return PB_OK;
}

void pb_ensemble_free(const pb_xgboost *xgboost, pb_ensemble *ensemble) {
  for (int k = 0; k < ensemble->count; k++) pb_booster_free(xgboost, ensemble->boosters[k]);
  pb_arena_free(&ensemble->arena);
}
