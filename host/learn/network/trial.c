#include "host/learn/network/trial.h"

#include "kernels/base/status.h"

enum { WARM_ROUNDS = 6, MOST_ROUNDS = 120 };
static const double first_rate = 0.01;
static const double slowing = 0.85;  // of the rate, after a round without a gain

typedef struct ensemble {
  const pb_course *course;
  pb_objective objective;
  pb_trainee members[PB_MOST_PARTS];
} ensemble;

// Trains for a round first, unless `rate` is 0.
static pb_losses advance(ensemble *self, int member, double rate, pb_exam exam, int threads) {
  if (rate > 0) pb_train_round(&self->members[member], &self->objective, rate, threads);
  return pb_examine_trainee(&self->members[member], &self->objective, exam, threads);
}

// Threads share the members, or else a lone one's pieces.
static pb_status examine(ensemble *self, double rate, pb_exam exam, pb_losses *total,
                         pb_error *error) {
  const pb_lesson *lesson = self->objective.lesson;
  const int members = self->course->size.members;
  pb_losses losses[PB_MOST_PARTS] = {0};
  if (members == 1) {
    losses[0] = advance(self, 0, rate, exam, lesson->threads);
  } else {
#pragma omp parallel for num_threads(pb_min(lesson->threads, members))
    for (int m = 0; m < members; m++) losses[m] = advance(self, m, rate, exam, 1);
  }
  *total = (pb_losses){0};
  for (int m = 0; m < members; m++) {
    PB_TRY(pb_trainee_status(&self->members[m], error));
    pb_add_losses(total, &losses[m]);
  }
  return pb_check_stop(lesson->options, error);
}

// Each loss is divided by its residuals' standard deviation, as in the square-root lasso, so that
// the same penalties suit a noisy outcome and a nearly exact one. Returns the surprise.
static double weigh_terms(ensemble *self, const pb_losses *losses) {
  pb_objective *objective = &self->objective;
  const double loss = losses->outcome / losses->weight;
  const bool is_normal = objective->lesson->y && objective->lesson->family == PB_GAUSSIAN;
  const double spread = is_normal ? sqrt(2 * loss + 1e-4) : self->course->outcome_spread;
  objective->outcome = 1 / spread;
  objective->score = 1 / self->course->arm_spread;
  return (is_normal ? log(spread) : loss) + losses->score / losses->weight;
}

static void keep_round(const ensemble *self, const pb_losses *losses, pb_network_trial *trial) {
  const pb_objective *objective = &self->objective;
  const pb_lesson *lesson = objective->lesson;
  const int64_t size = self->course->site.network.size;
  for (int m = 0; m < self->course->size.members; m++)
    memcpy(trial->parameters + m * size, self->members[m].averages.host, size * sizeof(float));
  const double units = lesson->family == PB_GAUSSIAN ? 2 * pow(objective->y_scale, 2) : 1;
  trial->factual_loss = (lesson->y ? units * losses->outcome : losses->score) / losses->weight;
  const pb_trainee *first = self->members;
  trial->epochs = (double)first->steps *
                  fmin(1, (double)(first->pace.pieces * first->pace.piece_rows) / first->taught);
}

static pb_status train(ensemble *self, pb_network_trial *trial, pb_error *error) {
  const pb_course_size *size = &self->course->size;
  const double sparsity = self->objective.sparsity;
  // A smaller gain is that of fitting one needless parameter.
  const double least_gain = 0.5 / (double)self->course->deal.cuts[size->members];
  double rate = first_rate;
  double milestone = INFINITY;
  for (int round = 0, waited = 0; round <= MOST_ROUNDS && waited < size->patience; round++) {
    // The columns get time to prove their worth.
    self->objective.sparsity = sparsity * fmin(1, (double)round / WARM_ROUNDS);
    pb_losses losses;
    PB_TRY(examine(self, round ? rate : 0, PB_EXAM_LOSSES, &losses, error));
    const double surprise = weigh_terms(self, &losses);
    if (round == 0 || surprise < trial->surprise) {
      trial->surprise = surprise;
      keep_round(self, &losses, trial);
    }
    if (surprise < milestone - least_gain) {
      milestone = surprise;
      waited = 0;
    } else if (round > WARM_ROUNDS) {
      waited++;
      rate *= slowing;
    }
  }
  return PB_OK;
}

static pb_status measure_distances(ensemble *self, pb_network_trial *trial, pb_error *error) {
  const int64_t size = self->course->site.network.size;
  for (int m = 0; m < self->course->size.members; m++)
    memcpy(self->members[m].averages.host, trial->parameters + m * size, size * sizeof(float));
  pb_losses losses;
  PB_TRY(examine(self, 0, PB_EXAM_DISTANCE, &losses, error));
  trial->distance = losses.distance / losses.compared;
  PB_TRY(examine(self, 0, PB_EXAM_CHANCE, &losses, error));
  trial->chance_distance = losses.distance / losses.compared;
  return PB_OK;
}

static pb_status run(ensemble *self, pb_network_trial *trial, pb_error *error) {
  const pb_course *course = self->course;
  const pb_lesson *lesson = course->objective.lesson;
  const double noise = 1 / sqrt((double)lesson->examples.rows);
  self->objective.sparsity = trial->settings.sparsity * noise;
  self->objective.decay = 0.1 * noise;
  self->objective.likeness = 0.5 * noise;
  // The distance is noisier when one arm is small.
  self->objective.balance = trial->settings.balance * noise * 2 * course->arm_spread;
  for (int m = 0; m < course->size.members; m++) {
    self->members[m] = (pb_trainee){.site = &course->site,
                                    .pace = course->size.pace,
                                    .seed = lesson->seed + (m + 1) * UINT64_C(0x9e3779b97f4a7c15)};
    PB_TRY(pb_trainee_open(&self->members[m], course->deal.order, lesson->examples.rows,
                           course->deal.cuts[m], course->deal.cuts[m + 1], course->levels, error));
  }
  PB_TRY(train(self, trial, error));
  trial->steps = course->size.members * self->members[0].steps;
  return lesson->y ? measure_distances(self, trial, error) : PB_OK;
}

pb_status pb_run_network_trial(const pb_course *course, pb_network_trial *trial, pb_error *error) {
  ensemble self = {.course = course, .objective = course->objective};
  const pb_status status = run(&self, trial, error);
  for (int m = 0; m < PB_MOST_PARTS; m++) pb_trainee_close(&self.members[m]);
  return status;
}
