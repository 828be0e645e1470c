// The quadratic model of a lasso's loss over its working set, and its minimum with the penalty.
//
// The model is BFGS from a matrix M: the core's covariances, and a diagonal for the other columns.
// It is held as B = M + U W', where W has M times each past move, and each past fall. Columns are
// centred and the free ones whitened, so that descent by coordinates converges quickly.
#include <cblas.h>

#include "host/fit/lasso/lasso.h"
#include "kernels/base/clones.h"

enum { PAIRS = PB_LASSO_PAIRS, WIDTH = 2 * PAIRS, LEAST_SWEEP_LIMIT = 30, SWEEP_WORK = 50000 };

static const double TRUSTED = 1e4;  // a pair's curvature is within this factor of M's
// The model knows nothing of a rare flag's rows once their log odds have moved by this.
static const double FARTHEST = 2;
static const double FIRST_STEEPNESS = 2.5;
static const double STEEPEST = 8;
static const double RIDGE = 1e-11;

// Vectors are by place in the list.
typedef struct model {
  const pb_lasso *lasso;
  const pb_core *core;
  int64_t count, first_rest, end_rest;
  double *moves, *score, *centres;
  double *plain;     // the diagonal part of M
  double *stretch;   // the rest of the core has stretch * core->rest * stretch in M
  double *diagonal;  // of B
  double *bounds, *limits;
  double *core_product;  // core->rest * stretch * moves
  double *spare[2];
  int32_t *order;
  double *past;  // [count][PAIRS]
  double *w;     // [count][WIDTH]
  double *u;
  double projections[WIDTH];  // W' moves
} model;

static model lay_out(const pb_lasso *lasso, double *next) {
  const pb_penalty *penalty = lasso->fit->penalty;
  const int64_t count = lasso->count;
  model self = {lasso, &penalty->core, count, penalty->columns->free_count,
                .end_rest = penalty->columns->core_count};
  double **vectors[] = {&self.moves,        &self.score,    &self.centres, &self.plain,
                        &self.stretch,      &self.diagonal, &self.bounds,  &self.limits,
                        &self.core_product, &self.spare[0], &self.spare[1]};
  for (size_t k = 0; k < sizeof vectors / sizeof *vectors; k++, next += count)
    *vectors[k] = memset(next, 0, count * sizeof *next);
  self.order = (int32_t *)next;
  self.past = next + count;
  self.w = self.past + count * PAIRS;
  self.u = self.w + count * WIDTH;
  return self;
}

static bool is_in_rest(const model *self, int64_t k) {
  return k >= self->first_rest && k < self->end_rest;
}

// A flag is centred on its mean under the curvatures, which is its own times their ratio.
static void describe_column(const model *self, int64_t k, double level) {
  const pb_lasso *lasso = self->lasso;
  const pb_wide_columns *columns = lasso->fit->penalty->columns;
  const int64_t column = lasso->list[k].column;
  const pb_column_state *state = &lasso->states[column];
  const bool is_smooth = columns->is_smooth[column];
  const double ratio = is_smooth ? 1 : fmax(state->curvature / level, 1e-12);
  const double variance = pow(state->deviation, 2);
  const double square = pow(state->mean, 2);
  const double curvature = level * ratio * fmax(variance + square * (1 - ratio), variance / 16);
  self->centres[k] = k > 0 ? state->mean * ratio : 0;
  self->bounds[k] = pb_lasso_bound(lasso, column);
  const bool is_limited = !is_smooth && lasso->fit->family != PB_GAUSSIAN;
  self->limits[k] = is_limited ? FARTHEST / columns->reaches[column] : INFINITY;
  if (k < self->first_rest) {
    self->plain[k] = level;
    return;
  }
  if (state->deviation == 0) self->limits[k] = 0;
  const double known = is_in_rest(self, k) ? self->core->variances[k - self->first_rest] : 0;
  // Smooth columns keep their proportions, which decide the directions of least curvature.
  if (known > RIDGE * variance) self->stretch[k] = sqrt(is_smooth ? level : curvature / known);
  self->plain[k] = curvature * (self->stretch[k] > 0 ? RIDGE : 1);
}

static void to_working_score(const model *self, double *score) {
  pb_add_scaled(self->count, -score[0], self->centres, score);
  pb_whiten_score(self->core, score);
}

static void load_pair(const model *self, int pair) {
  double *move = self->spare[0];
  double *fall = self->spare[1];
  const int place = (int)((pb_max(0, self->lasso->pair_count - PAIRS) + pair) % PAIRS);
  for (int64_t k = 0; k < self->count; k++) {
    move[k] = self->lasso->list[k].moves[place];
    fall[k] = self->lasso->list[k].falls[place];
  }
  move[0] += pb_dot(self->count, self->centres, move);
  pb_whiten_move(self->core, move);
  to_working_score(self, fall);
  const bool is_finite = isfinite(pb_dot(self->count, move, fall));
  for (int64_t k = 0; is_finite && k < self->count; k++) {
    self->past[k * PAIRS + pair] = move[k];
    self->w[k * WIDTH + pair] = self->plain[k] * move[k];
    self->w[k * WIDTH + PAIRS + pair] = fall[k];
  }
}

static void add_core_products(const model *self) {
  const int rest = (int)self->core->rest_count;
  if (rest == 0) return;
  const double *stretch = self->stretch + self->first_rest;
  double *stretched = self->u;
  double *products = self->u + (int64_t)rest * PAIRS;
  for (int64_t i = 0; i < (int64_t)rest * PAIRS; i++)
    stretched[i] = stretch[i / PAIRS] * self->past[self->first_rest * PAIRS + i];
  cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, rest, PAIRS, rest, 1, self->core->rest,
              rest, stretched, PAIRS, 0, products, PAIRS);
  for (int64_t i = 0; i < (int64_t)rest * PAIRS; i++)
    self->w[(self->first_rest + i / PAIRS) * WIDTH + i % PAIRS] += stretch[i / PAIRS] * products[i];
}

// Each update adds y y' / s'y - B s s' B / s'B s. With B = M + W Z W', B s is W times a short
// vector.
static void update(const double crossed[WIDTH], int pair, double z[WIDTH][WIDTH]) {
  double image[WIDTH];
  for (int a = 0; a < WIDTH; a++) image[a] = (a == pair) + pb_dot(WIDTH, z[a], crossed);
  const double expected = pb_dot(WIDTH, image, crossed);
  const double seen = crossed[PAIRS + pair];
  if (!(seen * TRUSTED > crossed[pair] && seen < TRUSTED * crossed[pair] && expected > 0)) return;
  for (int a = 0; a < WIDTH; a++) pb_add_scaled(WIDTH, -image[a] / expected, image, z[a]);
  z[PAIRS + pair][PAIRS + pair] += 1 / seen;
}

// Codes come in families, which a diagonal takes as independent. The last move shows how much
// steeper the loss is than it has them: y' M^-1 y / s'y, over the columns that moved.
static void steepen(const model *self) {
  const pb_lasso *lasso = self->lasso;
  const int last = (lasso->pair_count + PAIRS - 1) % PAIRS;
  double squares = 0;
  double products = 0;
  for (int64_t k = self->end_rest; k < self->count; k++) {
    const pb_listed *at = &lasso->list[k];
    if (at->moves[last] == 0 || self->plain[k] == 0) continue;
    const double fall = at->falls[last] - self->centres[k] * lasso->list[0].falls[last];
    squares += fall * fall / self->plain[k];
    products += fall * at->moves[last];
  }
  const double factor =
      products > 0 ? fmax(1, fmin(squares / products, STEEPEST)) : FIRST_STEEPNESS;
  for (int64_t k = self->end_rest; k < self->count; k++) self->plain[k] *= factor;
}

static void build(model *self, double level) {
  const int count = (int)self->count;
  const int pairs = (int)pb_min(PAIRS, self->lasso->pair_count);
  for (int64_t k = 0; k < count; k++) {
    describe_column(self, k, level);
    self->score[k] = self->lasso->list[k].score;
  }
  steepen(self);
  to_working_score(self, self->score);
  memset(self->past, 0, self->count * (PAIRS + WIDTH) * sizeof(double));
  for (int pair = 0; pair < pairs; pair++) load_pair(self, pair);
  add_core_products(self);
  double crossed[PAIRS][WIDTH];
  double z[WIDTH][WIDTH] = {0};
  cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, PAIRS, WIDTH, count, 1, self->past, PAIRS,
              self->w, WIDTH, 0, (double *)crossed, WIDTH);
  for (int pair = 0; pair < pairs; pair++) update(crossed[pair], pair, z);
  cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, count, WIDTH, WIDTH, 1, self->w, WIDTH,
              (double *)z, WIDTH, 0, self->u, WIDTH);
}

PB_INLINE double short_dot(const double *x, const double *y) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int a = 0; a < WIDTH; a++) sum += x[a] * y[a];
  return sum;
}

// (B moves)[k]
PB_INLINE double product_at(const model *self, int64_t k) {
  return self->plain[k] * self->moves[k] + self->stretch[k] * self->core_product[k] +
         short_dot(self->u + k * WIDTH, self->projections);
}

// Returns the squared length of its change.
PB_INLINE double descend(model *self, int64_t k) {
  const double value = k < self->first_rest ? 0 : self->lasso->list[k].value;
  const double pull =
      self->diagonal[k] * (value + self->moves[k]) + self->score[k] - product_at(self, k);
  const double excess = fabs(pull) - self->bounds[k];
  double move = (excess > 0 ? copysign(excess, pull) / self->diagonal[k] : 0) - value;
  move = fabs(move) > self->limits[k] ? copysign(self->limits[k], move) : move;
  const double change = move - self->moves[k];
  if (change == 0) return 0;
  self->moves[k] = move;
  for (int a = 0; a < WIDTH; a++) self->projections[a] += change * self->w[k * WIDTH + a];
  if (self->stretch[k] > 0) {
    const int64_t rest = self->core->rest_count;
    const double *restrict line = self->core->rest + (k - self->first_rest) * rest;
    double *restrict products = self->core_product + self->first_rest;
    const double amount = change * self->stretch[k];
    for (int64_t a = 0; a < rest; a++) products[a] += amount * line[a];
  }
  return self->diagonal[k] * change * change;
}

// In a new order each time: in a fixed one, descent crawls along columns that share a factor.
PB_CLONED static double sweep(model *self, int64_t count, uint64_t *state) {
  double progress = 0;
  for (int64_t i = count - 1; i >= 0; i--) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;  // Knuth's generator
    const int64_t pick = (int64_t)((*state >> 32) * (uint64_t)(i + 1) >> 32);
    const int32_t k = self->order[pick];
    self->order[pick] = self->order[i];
    self->order[i] = k;
    progress += descend(self, k);
  }
  return progress;
}

static void minimise(model *self) {
  int64_t count = 0;
  for (int64_t k = 0; k < self->count; k++) {
    const int64_t a = k - self->first_rest;
    const double own =
        self->plain[k] +
        (is_in_rest(self, k)
             ? pow(self->stretch[k], 2) * fmax(0, self->core->rest[a * self->core->rest_count + a])
             : 0);
    self->diagonal[k] =
        fmax(own / TRUSTED, own + short_dot(self->u + k * WIDTH, self->w + k * WIDTH));
    const bool is_skipped = k < self->first_rest && self->core->free.skipped[k];
    if (self->limits[k] > 0 && !is_skipped) self->order[count++] = (int32_t)k;
  }
  // A small model's sweeps cost nothing beside a pass.
  const double enough = fmin(1e-2, 1e-5 * (double)count);
  uint64_t state = 1;
  double total = 0;
  for (int64_t round = 0; round < LEAST_SWEEP_LIMIT + SWEEP_WORK / self->count; round++) {
    const double progress = sweep(self, count, &state);
    total += progress;
    if (!(progress > enough * total)) break;
  }
}

double pb_lasso_step(const pb_lasso *self, double *vectors) {
  model quadratic = lay_out(self, vectors);
  const double level = self->states[0].curvature;
  if (!(self->weight > 0 && level > 0)) return 0;
  build(&quadratic, level);
  minimise(&quadratic);
  double square = 0;
  for (int64_t k = 0; k < quadratic.count; k++)
    square += quadratic.moves[k] * product_at(&quadratic, k);
  pb_unwhiten_move(quadratic.core, quadratic.moves);
  quadratic.moves[0] -= pb_dot(quadratic.count, quadratic.centres, quadratic.moves);
  return sqrt(fabs(square));
}
