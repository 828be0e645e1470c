#include "host/learn/network/course.h"

#include "host/learn/network/distance.h"
#include "host/learn/odds.h"
#include "kernels/base/status.h"
#include "kernels/math/portable.h"

// From this many rows, one wider network does as well as an ensemble.
enum { LARGE = 20000, MOST_HELD_OUT = 50000 };

pb_course_size pb_size_course(int64_t rows) {
  const int64_t piece_rows = rows < 4000 ? PB_GROUP_ROWS : 2 * PB_GROUP_ROWS;
  if (rows < LARGE) {
    const int64_t steps = (int64_t)(sqrt((double)rows) / 2);
    return (pb_course_size){
        PB_MOST_PARTS, PB_MOST_WIDTH / 2, {1, piece_rows, pb_min(steps, 50)}, 6};
  }
  // A round is a quarter of an epoch. Its steps, and their rows, grow as the root of the rows.
  const int64_t pieces = pb_min((int64_t)sqrt((double)rows / 5000), 64);
  return (pb_course_size){
      1, PB_MOST_WIDTH, {pieces, piece_rows, pb_max(rows / (4 * pieces * piece_rows), 50)}, 8};
}

static double flag_spread(double log_odds) {
  return 0.5 / cosh(log_odds / 2);
}

static void find_levels(const pb_lesson *lesson, pb_course *course) {
  const int64_t rows = lesson->examples.rows;
  double weights[2] = {0};
  double sums[2] = {0};
  for (int64_t row = 0; row < rows; row++) {
    weights[lesson->arms[row]] += lesson->weights[row];
    if (lesson->y) sums[lesson->arms[row]] += lesson->weights[row] * lesson->y[row];
  }
  const double weight = weights[0] + weights[1];
  course->levels[PB_SCORE_HEAD] = pb_counted_log_odds(weights[PB_TREATED], weight);
  course->arm_spread = flag_spread(course->levels[PB_SCORE_HEAD]);
  pb_objective *objective = &course->objective;
  objective->y_scale = course->outcome_spread = 1;
  if (!lesson->y) return;
  if (lesson->family == PB_BINOMIAL) {
    course->outcome_spread = flag_spread(pb_counted_log_odds(sums[0] + sums[1], weight));
    for (int arm = 0; arm < 2; arm++)
      course->levels[PB_OUTCOME_HEAD + arm] = pb_counted_log_odds(sums[arm], weights[arm]);
    return;
  }
  objective->y_centre = (sums[0] + sums[1]) / weight;
  double squares = 0;
  for (int64_t row = 0; row < rows; row++) {
    const double residual = lesson->y[row] - sums[lesson->arms[row]] / weights[lesson->arms[row]];
    squares += lesson->weights[row] * residual * residual;
  }
  // An outcome that is constant in each arm leaves only rounding, which must not set the scale.
  const double gap = fabs(sums[1] / weights[1] - sums[0] / weights[0]);
  objective->y_scale = fmax(sqrt(squares / weight), fmax(1e-4 * gap, 1e-150));
  for (int arm = 0; arm < 2; arm++) {
    course->levels[PB_OUTCOME_HEAD + arm] =
        (sums[arm] / weights[arm] - objective->y_centre) / objective->y_scale;
  }
}

// Odds of up to the number of rows, or the range of a continuous outcome.
static void find_bounds(const pb_lesson *lesson, pb_objective *objective) {
  const int64_t rows = lesson->examples.rows;
  const bool is_normal = lesson->y && lesson->family == PB_GAUSSIAN;
  double least = INFINITY;
  double most = -INFINITY;
  for (int64_t row = 0; is_normal && row < rows; row++) {
    least = fmin(least, (lesson->y[row] - objective->y_centre) / objective->y_scale);
    most = fmax(most, (lesson->y[row] - objective->y_centre) / objective->y_scale);
  }
  for (int head = 0; head < PB_HEADS; head++) {
    const bool has_range = is_normal && head < PB_WEIGHT_HEAD;
    objective->least[head] = (float)(has_range ? least : -log((double)rows));
    objective->most[head] = (float)(has_range ? most : log((double)rows));
  }
}

pb_status pb_plan_course(const pb_lesson *lesson, bool balances, pb_course *course, pb_arena *kept,
                         pb_arena *scratch, pb_error *error) {
  const int64_t rows = lesson->examples.rows;
  *course = (pb_course){.size = pb_size_course(rows),
                        .site = {.backend = lesson->backend, .device = lesson->device},
                        .objective = {.lesson = lesson, .distance = lesson->options->distance}};
  const int members = course->size.members;
  course->deal =
      pb_deal_units(lesson, members, members > 1 ? rows : pb_min(rows / 8, MOST_HELD_OUT), scratch);
  course->size.members = course->deal.parts;
  if (scratch->failed || !pb_choose_inputs(lesson->examples, kept, &course->site.inputs))
    return PB_OUT_OF_MEMORY(error);

  pb_network *network = &course->site.network;
  for (int arm = 0; arm < 2; arm++) {
    network->has_head[PB_OUTCOME_HEAD + arm] = lesson->y != NULL;
    network->has_head[PB_WEIGHT_HEAD + arm] = balances && lesson->options->learn_weights;
  }
  network->has_head[PB_SCORE_HEAD] = !lesson->y || lesson->options->propensity_head;
  pb_lay_out_network(network, course->site.inputs.count, course->size.width);
  find_levels(lesson, course);
  find_bounds(lesson, &course->objective);
  // A GPU takes a step's rows all at once.
  pb_pace *pace = &course->size.pace;
  if (lesson->backend != pb_cpu_backend())
    *pace = (pb_pace){1, pace->pieces * pace->piece_rows, pace->round_steps};
  return PB_OK;
}
