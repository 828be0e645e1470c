#include "host/learn/gp/climb.h"

#include "host/fit/cholesky.h"
#include "kernels/math/portable.h"

enum { MEMORY = 24, MOST_STEPS = 300, MOST_TRIES = 12, FEW_STEPS = 3 };

// The most that any coordinate moves in a step.
static const double longest_step = 1;

typedef struct trail {
  int64_t size, count;
  double *moves, *turns;  // [MEMORY][size], in a ring: steps, and the falls of the gradient
  double *gradient, *direction, *trial, *trial_gradient;  // [size]
} trail;

// Nocedal's two loops.
static void find_direction(trail *self, const double *freedoms) {
  const int64_t size = self->size, oldest = pb_max(0, self->count - MEMORY + 1);
  double shares[MEMORY], curvatures[MEMORY];
  memcpy(self->direction, self->gradient, size * sizeof(double));
  for (int64_t k = self->count - 1; k >= oldest; k--) {
    const int64_t at = k % MEMORY;
    curvatures[at] = pb_dot(size, self->moves + at * size, self->turns + at * size);
    shares[at] = pb_dot(size, self->moves + at * size, self->direction) / curvatures[at];
    pb_add_scaled(size, -shares[at], self->turns + at * size, self->direction);
  }
  for (int64_t j = 0; j < size; j++) self->direction[j] *= freedoms[j];
  for (int64_t k = oldest; k < self->count; k++) {
    const int64_t at = k % MEMORY;
    const double back = pb_dot(size, self->turns + at * size, self->direction) / curvatures[at];
    pb_add_scaled(size, shares[at] - back, self->moves + at * size, self->direction);
  }
}

// The freedoms take the diagonal of a BFGS update (Gilbert and Lemarechal 1989, equation 4.9).
static void remember(trail *self, const double *point, double *freedoms) {
  const int64_t size = self->size;
  double *move = self->moves + self->count % MEMORY * size;
  double *turn = self->turns + self->count % MEMORY * size;
  double curvature = 0, turned = 0, moved = 0;
  for (int64_t j = 0; j < size; j++) {
    move[j] = self->trial[j] - point[j];
    turn[j] = self->gradient[j] - self->trial_gradient[j];
    if (freedoms[j] == 0) continue;
    curvature += move[j] * turn[j];
    turned += freedoms[j] * turn[j] * turn[j];
    moved += move[j] * move[j] / freedoms[j];
  }
  if (!(curvature > 1e-8 * sqrt(turned * moved))) return;
  self->count++;
  for (int64_t j = 0; j < size; j++) {
    if (freedoms[j] == 0) continue;
    const double kept = 1 - move[j] * move[j] / (freedoms[j] * moved);
    freedoms[j] = curvature / (turned * kept / freedoms[j] + turn[j] * turn[j]);
  }
}

// Backs off until Armijo's condition holds. `value` is left as it was if it never does.
static pb_status take_step(pb_gp_climb *climb, trail *self, pb_error *error) {
  const int64_t size = self->size;
  const double slope = pb_dot(size, self->gradient, self->direction);
  double length = 1;
  for (int64_t j = 0; j < size; j++) length = fmin(length, longest_step / fabs(self->direction[j]));
  for (int try = 0; try < MOST_TRIES && slope > 0; try++) {
    for (int64_t j = 0; j < size; j++)
      self->trial[j] = climb->point[j] + length * self->direction[j];
    double value = NAN;
    PB_TRY(climb->height(climb->context, self->trial, &value, self->trial_gradient, error));
    const double gain = value - climb->value;
    if (gain >= 1e-4 * length * slope) {
      remember(self, climb->point, climb->freedoms);
      memcpy(climb->point, self->trial, size * sizeof(double));
      memcpy(self->gradient, self->trial_gradient, size * sizeof(double));
      climb->value = value;
      break;
    }
    if (length * slope < climb->tolerance / 100) break;
    length *= fmax(0.1, length * slope / (2 * (length * slope - gain)));  // a parabola's top
  }
  return PB_OK;
}

static pb_status ascend(pb_gp_climb *climb, trail *self, pb_error *error) {
  double earlier[FEW_STEPS];
  PB_TRY(climb->height(climb->context, climb->point, &climb->value, self->gradient, error));
  for (int step = 0; step < MOST_STEPS; step++) {
    if (step >= FEW_STEPS) {
      const double gain = climb->value - earlier[step % FEW_STEPS];
      if (gain < climb->tolerance || climb->value + 4 * gain < climb->goal) break;
    }
    earlier[step % FEW_STEPS] = climb->value;
    find_direction(self, climb->freedoms);
    PB_TRY(take_step(climb, self, error));
    if (!(climb->value > earlier[step % FEW_STEPS])) break;
  }
  return PB_OK;
}

pb_status pb_gp_maximise(pb_gp_climb *climb, pb_error *error) {
  pb_arena arena = {0};
  const int64_t size = climb->size;
  trail self = {size,
                0,
                PB_NEW(&arena, double, MEMORY *size),
                PB_NEW(&arena, double, MEMORY *size),
                PB_NEW(&arena, double, size),
                PB_NEW(&arena, double, size),
                PB_NEW(&arena, double, size),
                PB_NEW(&arena, double, size)};
  const pb_status status = arena.failed ? PB_OUT_OF_MEMORY(error) : ascend(climb, &self, error);
  pb_arena_free(&arena);
  return status;
}
