// TARNet and counterfactual regression (Shalit, Johansson and Sontag 2017), with their settings
// chosen on held-out rows.
#include "host/learn/network/model.h"
#include "host/learn/network/trial.h"
#include "kernels/base/status.h"

typedef struct search {
  const pb_course *course;
  pb_network_trial best, latest;
  int64_t steps;
} search;

// The best gives way to settings whose surprise is under its own plus the `allowance`.
static pb_status challenge(search *self, pb_network_settings settings, double allowance, bool *wins,
                           pb_error *error) {
  self->latest.settings = settings;
  PB_TRY(pb_run_network_trial(self->course, &self->latest, error));
  self->steps += self->latest.steps;
  *wins = self->latest.surprise < self->best.surprise + allowance;
  if (*wins) {
    const pb_network_trial loser = self->best;
    self->best = self->latest;
    self->latest = loser;
  }
  return PB_OK;
}

// Each penalty in turn tries a stronger value, and then goes on or turns back.
static pb_status choose_settings(search *self, bool balances, pb_error *error) {
  const pb_course *course = self->course;
  pb_network_trial *best = &self->best;
  best->settings = (pb_network_settings){0.5, balances ? 3 : 0};
  PB_TRY(pb_run_network_trial(course, best, error));
  self->steps = best->steps;
  bool wins = false;
  // With rows enough for one large network, the sparsity hardly matters.
  if (course->size.members > 1) {
    const double balance = best->settings.balance;
    PB_TRY(challenge(self, (pb_network_settings){1.25, balance}, 0, &wins, error));
    PB_TRY(challenge(self, (pb_network_settings){wins ? 3 : 0.2, balance}, 0, &wins, error));
  }
  if (!balances) return PB_OK;
  // Balance pays off in outcomes that nobody sees, so the stronger wins unless the factual ones
  // clearly suffer: by 2 in their log likelihood.
  const double clear = 2 / (double)course->deal.cuts[course->size.members];
  const double sparsity = best->settings.sparsity;
  PB_TRY(challenge(self, (pb_network_settings){sparsity, 12}, clear, &wins, error));
  return wins ? PB_OK : challenge(self, (pb_network_settings){sparsity, 0.5}, -clear, &wins, error);
}

static pb_status fit_model(const pb_lesson *lesson, bool balances, pb_learned *learned,
                           pb_arena *scratch, pb_error *error) {
  pb_network_model *model = learned->state;
  pb_course course;
  PB_TRY(pb_plan_course(lesson, balances, &course, &model->arena, scratch, error));
  const int64_t size = course.size.members * course.site.network.size;
  search self = {&course, .best.parameters = PB_NEW(&model->arena, float, size),
                 .latest.parameters = PB_NEW(&model->arena, float, size)};
  if (model->arena.failed) return PB_OUT_OF_MEMORY(error);
  PB_TRY(choose_settings(&self, balances, error));
  *model = (pb_network_model){.site = course.site,
                              .members = course.size.members,
                              .parameters = self.best.parameters,
                              .is_binary = lesson->family == PB_BINOMIAL,
                              .y_centre = course.objective.y_centre,
                              .y_scale = course.objective.y_scale,
                              .threads = lesson->threads,
                              .arena = model->arena};
  learned->has_scores = course.site.network.has_head[PB_SCORE_HEAD];
  if (lesson->y) {
    pb_add_fact(learned, "factual_loss", self.best.factual_loss);
    pb_add_fact(learned, "distance", self.best.distance);
    pb_add_fact(learned, "distance_by_chance", self.best.chance_distance);
  }
  if (balances) pb_add_fact(learned, "distance_penalty", self.best.settings.balance);
  pb_add_fact(learned, "sparsity_penalty", self.best.settings.sparsity);
  pb_add_fact(learned, "networks", model->members);
  pb_add_fact(learned, "epochs", self.best.epochs);
  pb_add_fact(learned, "steps", (double)self.steps);
  return PB_OK;
}

static pb_status fit(const pb_lesson *lesson, bool balances, pb_learned *learned, pb_error *error) {
  pb_arena kept = {0};
  pb_network_model *model = learned->state = PB_NEW(&kept, pb_network_model, 1);
  if (!model) return PB_OUT_OF_MEMORY(error);
  model->arena = kept;
  pb_arena scratch = {0};
  const pb_status status = fit_model(lesson, balances, learned, &scratch, error);
  pb_arena_free(&scratch);
  return status;
}

static pb_status fit_tarnet(const pb_lesson *lesson, pb_learned *learned, pb_error *error) {
  return fit(lesson, false, learned, error);
}

// A model of the arms needs the very differences that the penalty removes.
static pb_status fit_cfr(const pb_lesson *lesson, pb_learned *learned, pb_error *error) {
  return fit(lesson, lesson->y != NULL, learned, error);
}

static void free_model(pb_learned *learned) {
  pb_network_model *model = learned->state;
  if (model) pb_arena_free(&model->arena);
  learned->state = NULL;
}

static int64_t bytes(int64_t rows, int64_t columns, int threads) {
  const pb_course_size size = pb_size_course(rows);
  pb_network network = {.has_head = {true, true, true, true, true}};
  pb_lay_out_network(&network, 2 * columns, size.width);
  // The order of the rows, and its sorting; each member in training, and at its best in two trials.
  return 40 * rows + 32 * columns +
         size.members * (pb_trainee_bytes(&network, size.pace, rows) + 8 * network.size) +
         pb_network_prediction_bytes(&network, threads);
}

const pb_learner pb_tarnet_learner = {false, bytes, fit_tarnet, pb_predict_by_network, free_model};
const pb_learner pb_cfr_learner = {false, bytes, fit_cfr, pb_predict_by_network, free_model};
