#include "host/fit/lasso/lasso.h"

// A column is listed once its score is this near to its bound, so that few enter unforeseen.
static const double SCREENING_SHARE = 0.85;
static const double LAMBDA_STEP = 0.6;
static const double STALE_DRIFT = 0.3;  // on the scale of the predictors
// After its first steps, a lasso asks for curvatures only in the passes that others do.
enum { CURVATURE_STEPS = 3 };
// A column is constant if its variance is this many times the sums' precision, or less.
static const double CONSTANT = 4;

pb_lasso *pb_lassos_new(const pb_fit *fit, int64_t count, pb_arena *arena) {
  const int64_t columns = fit->basis->columns;
  pb_lasso *lassos = PB_NEW(arena, pb_lasso, count);
  pb_column_state *states = PB_NEW(arena, pb_column_state, count * columns);
  pb_listed *lists = PB_NEW(arena, pb_listed, count * columns);  // mostly never touched
  for (int64_t i = 0; !arena->failed && i < count; i++) {
    lassos[i] = (pb_lasso){fit, .wants_moments = true, .states = states + i * columns,
                           .list = lists + i * columns};
  }
  return lassos;
}

void pb_lasso_scratch_allocate(pb_lasso_scratch *scratch, int64_t columns, pb_arena *arena) {
  scratch->sums.score = PB_NEW(arena, double, columns);
  scratch->sums.curvatures = PB_NEW(arena, double, columns);
  scratch->sums.moments = PB_NEW(arena, double, 2 * columns);
  scratch->vectors = PB_NEW(arena, double, PB_STEP_VECTORS *columns);
}

static void enlist(pb_lasso *self, int64_t column, double value, double score) {
  if (self->states[column].is_listed) return;
  self->states[column].is_listed = true;
  self->list[self->count++] = (pb_listed){column, value, .score = score};
}

void pb_lasso_start(pb_lasso *self, const double *coefficients, double from, double lambda) {
  const pb_wide_columns *columns = self->fit->penalty->columns;
  for (; self->count > 0; self->count--)
    self->states[self->list[self->count - 1].column].is_listed = false;
  for (int64_t k = 0; k < columns->core_count; k++)
    enlist(self, columns->core[k], coefficients[columns->core[k]], 0);
  for (int64_t j = 0; j < columns->count; j++) {
    if (coefficients[j] != 0 || columns->is_spared[j]) enlist(self, j, coefficients[j], 0);
  }
  self->lambda = fmax(from, lambda);
  self->last_lambda = lambda;
  self->wants_curvatures = true;
  self->has_point = false;
  self->steps = self->pair_count = self->setbacks = 0;
  self->size = self->doubt = PB_FAR;
}

void pb_lasso_point(const pb_lasso *self, const double *anchor, double *out) {
  for (const pb_listed *at = self->list; at < self->list + self->count; at++)
    out[at->column] = at->value + at->move - (anchor ? anchor[at->column] : 0);
}

// ---- What a pass says ----

static void standardise(pb_lasso *self, const pb_lasso_sums *sums) {
  const int64_t columns = self->fit->basis->columns;
  self->weight = sums->moments[0];
  for (int64_t j = 1; self->weight > 0 && j < columns; j++) {
    const double mean = sums->moments[j] / self->weight;
    const double square = sums->moments[columns + j] / self->weight;
    const double variance = square - mean * mean;
    self->states[j].mean = (float)mean;
    self->states[j].deviation =
        variance > CONSTANT * sums->precision * square ? (float)sqrt(variance) : 0;
  }
  self->states[0].deviation = 1;
  self->wants_moments = false;
}

static void note_curvatures(pb_lasso *self, const pb_lasso_sums *sums) {
  for (int64_t j = 0; j < self->fit->basis->columns; j++) {
    pb_column_state *state = &self->states[j];
    if (!sums->has_all_columns && !state->is_listed) continue;
    const double square = pow(state->mean, 2) + pow(state->deviation, 2);
    state->curvature = square > 0 ? (float)(sums->curvatures[j] / square) : 0;
  }
  self->wants_curvatures = false;
  self->drift = 0;
}

// Near the end the loss has too few digits, but the trapezium rule on the scores is then exact.
static bool has_improved(const pb_lasso *self, const pb_lasso_sums *sums) {
  double by_scores = 0;
  double in_penalty = 0;
  for (const pb_listed *at = self->list; at < self->list + self->count; at++) {
    if (at->move == 0) continue;
    by_scores -= at->move * (at->score + sums->score[at->column]) / 2;
    in_penalty += pb_lasso_bound(self, at->column) * (fabs(at->value + at->move) - fabs(at->value));
  }
  const double size = fabs(self->loss) + (self->fit->family == PB_GAUSSIAN ? 0 : self->weight);
  const double seen = sums->loss - self->loss;
  const bool is_rounding = fabs(seen - by_scores) <= sums->precision * size;
  return (is_rounding || self->fit->family == PB_GAUSSIAN ? by_scores : seen) + in_penalty <= 0;
}

static void remember(pb_lasso *self, const double *score) {
  double product = 0;
  for (const pb_listed *at = self->list; at < self->list + self->count; at++)
    product += at->move * (at->score - score[at->column]);
  if (!(product > 0 && isfinite(product))) return;
  const double scale = 1 / sqrt(product);
  const int pair = self->pair_count++ % PB_LASSO_PAIRS;
  for (pb_listed *at = self->list; at < self->list + self->count; at++) {
    at->moves[pair] = (float)(scale * at->move);
    at->falls[pair] = (float)(scale * (at->score - score[at->column]));
  }
}

static double pull_of(const pb_lasso *self, const double *score, int64_t column) {
  const pb_column_state *state = &self->states[column];
  if (state->deviation == 0) return 0;
  return fabs(score[column] - state->mean * score[0]) / (self->weight * state->deviation);
}

pb_lambda_choice pb_first_choice(const pb_lasso *self, const double *score, double lambda) {
  const pb_wide_columns *columns = self->fit->penalty->columns;
  pb_lambda_choice choice = {.lambda = lambda};
  for (int64_t j = 1; j < columns->count; j++) {
    if (columns->is_spared[j] || pull_of(self, score, j) <= choice.largest) continue;
    choice.largest = pull_of(self, score, j);
    choice.strongest = (double)j;
    choice.correlation = choice.largest * sqrt(self->weight / self->states[0].curvature);
  }
  return choice;
}

// A column that is constant in these rows hands its part to the intercept, which moves no row.
static void settle(pb_lasso *self, const pb_lasso_sums *sums) {
  for (pb_listed *at = self->list; at < self->list + self->count; at++) {
    at->value += at->move;
    at->score = sums->score[at->column];
    if (self->states[at->column].deviation > 0) continue;
    self->list[0].value += self->states[at->column].mean * at->value;
    at->value = 0;
  }
  self->loss = sums->loss;
  self->has_point = true;
  self->setbacks = 0;
  if (self->wants_curvatures) note_curvatures(self, sums);
  if (!sums->has_all_columns) return;
  self->lambda = fmax(self->last_lambda, LAMBDA_STEP * self->lambda);
  for (int64_t j = 1; j < self->fit->basis->columns; j++) {
    if (!self->states[j].is_listed &&
        pull_of(self, sums->score, j) > SCREENING_SHARE * self->lambda)
      enlist(self, j, 0, sums->score[j]);
  }
}

// A step's part along an estimate's gradient is about 1 / sqrt(k) of its length, if k columns move.
static double doubt_of(const pb_lasso *self, const double *moves, double size) {
  double moving = 0;
  for (int64_t k = 0; k < self->count; k++) moving += moves[k] != 0;
  return size * fmin(1, 1.5 / sqrt(moving));
}

void pb_lasso_take(pb_lasso *self, pb_lasso_scratch *scratch) {
  const pb_lasso_sums *sums = &scratch->sums;
  if (self->wants_moments) standardise(self, sums);
  const bool is_good = !self->has_point || has_improved(self, sums);
  if (self->has_point) remember(self, sums->score);
  if (is_good) {
    settle(self, sums);
  } else {
    self->setbacks++;
  }
  for (int64_t k = 0; k < self->count; k++) self->list[k].move = 0;
  const double size = self->step_size = pb_lasso_step(self, scratch->vectors);
  const bool may_end = is_good && self->lambda == self->last_lambda;
  self->size = may_end ? size : PB_FAR;
  self->doubt = may_end ? doubt_of(self, scratch->vectors, size) : PB_FAR;
  self->drift += size / sqrtf(self->states[0].curvature);
}

double pb_lasso_advance(pb_lasso *self, const pb_lasso_scratch *scratch) {
  const pb_wide_columns *columns = self->fit->penalty->columns;
  const double share = ldexp(1, -self->setbacks * (self->setbacks + 1) / 2);
  double farthest = 0;
  self->steps++;
  for (int64_t k = 0; k < self->count; k++) {
    pb_listed *at = &self->list[k];
    at->move = share * scratch->vectors[k];
    if (!columns->is_smooth[at->column])
      farthest = fmax(farthest, fabs(at->move) * columns->reaches[at->column]);
  }
  self->drift += farthest;
  self->wants_curvatures |= self->fit->family != PB_GAUSSIAN && self->drift > STALE_DRIFT &&
                            (self->steps < CURVATURE_STEPS || self->steps % CURVATURE_STEPS == 0);
  return share * self->step_size;
}
