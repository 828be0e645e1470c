// Each outcome's distinct times of events, from a sweep of their own: the flags must be coded
// first.
#include <inttypes.h>
#include <stdlib.h>

#include "host/design/follow_up.h"
#include "host/system/machine.h"
#include "kernels/base/order.h"

enum { FIRST_CAPACITY = 4096, MOST_KNOTS = INT32_MAX / PB_CAUSES / PB_MOST_ARMS };

pb_curve_times pb_choose_curve_times(double horizon) {
  const int steps = PB_MOST_CURVE_TIMES - 1;
  const int exponent = (int)floor(log10(horizon / steps));
  // Dividing by a power of ten gives 0.3 as it is read from a file.
  const double above = pow(10, fmax(exponent, 0));
  const double below = pow(10, fmax(-exponent, 0));
  int digit = 1;
  while (steps * digit * above / below < horizon) digit = digit == 2 ? 5 : 2 * digit;
  pb_curve_times times = {0};
  for (; times.count < steps && times.count * digit * above / below < horizon; times.count++)
    times.of[times.count] = times.count * digit * above / below;
  times.of[times.count++] = horizon;
  return times;
}

// The first `sorted` values are distinct and ascending, and none of the later ones is among them.
typedef struct collection {
  const pb_follow_up *roles;
  double horizon;
  int64_t most;
  int64_t count, sorted, capacity;
  double *values;
  bool is_full;
  pb_step steps[5];
  pb_expression sum;  // of its columns, which is missing where any is
  pb_probe probe;
} collection;

static void settle(collection *self) {
  if (self->count == 0) return;
  qsort(self->values, (size_t)self->count, sizeof(double), pb_compare_doubles);
  self->sorted = 1;
  for (int64_t i = 1; i < self->count; i++) {
    if (self->values[i] != self->values[self->sorted - 1])
      self->values[self->sorted++] = self->values[i];
  }
  self->count = self->sorted;
}

static void make_room(collection *self) {
  settle(self);
  if (2 * self->count < self->capacity) return;
  const int64_t capacity = pb_max(FIRST_CAPACITY, 2 * self->capacity);
  double *values =
      self->count > self->most ? NULL : realloc(self->values, (size_t)capacity * sizeof *values);
  self->is_full = !values;
  if (!values) return;
  self->values = values;
  self->capacity = capacity;
}

static void add_time(collection *self, double time) {
  if (self->sorted > 0 && self->values[pb_knot_at(self->values, self->sorted, time)] == time)
    return;
  if (self->count == self->capacity && !self->is_full) make_room(self);
  if (!self->is_full) self->values[self->count++] = time + 0.0;  // not -0
}

static void add_block(void *context, const pb_source_block *block) {
  collection *self = context;
  const pb_endings rows = pb_block_endings(block, self->roles, self->horizon);
  double times[PB_BLOCK_ROWS] = {0};
  int64_t count = 0;
  for (int64_t i = 0; i < block->count; i++) {
    times[count] = pb_ending_time(&rows, i);
    count += (times[count] >= 0) & (pb_ending_cause(&rows, i) != PB_CENSORED);
  }
  for (int64_t i = 0; i < count; i++) add_time(self, times[i]);
}

static pb_status take_times(void *context, int rank, const void *bytes, int64_t size,
                            pb_error *error) {
  (void)rank, (void)error;
  for (int64_t i = 0; i < size / (int64_t)sizeof(double); i++)
    add_time(context, ((const double *)bytes)[i]);
  return PB_OK;
}

static void start(collection *self, const pb_design_state *state, int64_t outcome) {
  const pb_follow_up *roles = &state->follow_ups[outcome];
  const int64_t affordable = pb_memory_allowed(state->options) / 64 / state->outcome_count;
  *self = (collection){roles, state->options->horizon, pb_min(affordable, MOST_KNOTS),
                       .steps = {{PB_STEP_COLUMN, .column = roles->flag->column},
                                 {PB_STEP_COLUMN, 1, .column = roles->time.column},
                                 {.operation = PB_STEP_ADD},
                                 {PB_STEP_COLUMN, 1, .column = roles->competing.column},
                                 {.operation = PB_STEP_ADD}}};
  self->sum = (pb_expression){self->steps, roles->competing.option ? 5 : 3, 2};
  self->probe = (pb_probe){&self->sum, .wants_gaps = !state->options->shared_propensity,
                           .visit = add_block, .context = self};
}

static pb_status finish(collection *self, pb_design_state *state, pb_timeline *timeline) {
  const pb_follow_up *roles = self->roles;
  const pb_curve_times curve = pb_choose_curve_times(self->horizon);
  for (int k = 0; k < curve.count; k++) add_time(self, curve.of[k]);
  settle(self);
  const pb_sent own = {self->values, self->count * (int64_t)sizeof(double)};
  PB_TRY(pb_team_exchange(pb_row_team(state->options), &own, 1, take_times, self, state->error));
  settle(self);
  if (self->is_full || self->count > self->most) {
    return PB_FAIL_IN(state, state->error, PB_NO_RESOURCE,
                      "the distinct event times in '%s', at least %" PRId64
                      ", do not fit in memory; raise --memory, or round the times",
                      roles->time.name, self->count);
  }
  *timeline = (pb_timeline){roles->time.name, roles->competing.name, self->count,
                            PB_COPY(&state->arena, double, self->values, self->count)};
  if (roles->competing.column == roles->flag->column) timeline->competing = NULL;
  if (state->no_competing_column) {
    timeline->competing =
        pb_arena_print(&state->arena, "%s = %s", roles->flag->name, state->options->competing);
  }
  return state->arena.failed ? PB_OUT_OF_MEMORY(state->error) : PB_OK;
}

pb_status pb_knots_find(pb_design_state *state, pb_design *design) {
  const int64_t count = state->outcome_count;
  collection *all = PB_NEW(&state->arena, collection, count);
  pb_probe **probes = PB_NEW(&state->arena, pb_probe *, count);
  pb_timeline *timelines = PB_NEW(&state->arena, pb_timeline, count);
  if (state->arena.failed) return PB_OUT_OF_MEMORY(state->error);
  design->timelines = timelines;
  for (int64_t k = 0; k < count; k++) {
    start(&all[k], state, k);
    probes[k] = &all[k].probe;
    state->follow_ups[k].exit_vector = pb_source_reserve(&state->source, 1);
  }
  pb_status status =
      pb_survey(state->table, state->options, probes, count, &state->arena, state->error);
  for (int64_t k = 0; k < count; k++) {
    if (status == PB_OK) status = finish(&all[k], state, &timelines[k]);
    memcpy(state->outcomes[k].probe.gaps, all[k].probe.gaps, sizeof all[k].probe.gaps);
    free(all[k].values);
  }
  return status;
}
