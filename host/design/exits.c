// One block's event times as exits, which are the responses of outcomes with --time.
#include "host/design/follow_up.h"

static pb_endings endings_of(const pb_evaluator *e, int64_t outcome) {
  return pb_block_endings(&e->block, &e->state->follow_ups[outcome], e->state->options->horizon);
}

// Whether a row might have the flag but not the rest.
static bool has_loose_ends(const pb_evaluator *e, int64_t outcome) {
  const pb_follow_up *roles = &e->state->follow_ups[outcome];
  return e->irregular[roles->time.vector] ||
         (roles->competing.option && e->irregular[roles->competing.vector]);
}

void pb_drop_untimed(const pb_evaluator *e) {
  bool any = false;
  for (int64_t k = 0; k < e->state->outcome_count; k++) any |= has_loose_ends(e, k);
  if (!any || e->state->options->shared_propensity) return;
  memset(e->answered, 0, (size_t)e->block.count);
  for (int64_t k = 0; k < e->state->outcome_count; k++) {
    const pb_endings rows = endings_of(e, k);
    for (int64_t i = 0; i < e->block.count; i++) e->answered[i] |= pb_has_ending(&rows, i);
  }
  for (int64_t i = 0; i < e->block.count; i++) e->dropped[i] |= e->answered[i] ? 0 : PB_UNANSWERED;
}

// A time that is only recorded for events would otherwise pass for everyone else's being
// ineligible.
static pb_status check_eligible(const pb_evaluator *e, const pb_endings *rows, pb_error *error) {
  for (int64_t i = 0; i < e->block.count; i++) {
    if (e->dropped[i] || isnan(rows->flags[i]) || pb_has_ending(rows, i)) continue;
    const pb_role *role = isnan(rows->times[i]) ? &rows->roles->time : &rows->roles->competing;
    char advice[256];
    (void)snprintf(advice, sizeof advice,
                   "the row has the outcome '%.80s', so fill the cell in, or leave that outcome "
                   "empty if the row is not eligible, or pass --missing drop",
                   rows->roles->flag->name);
    return pb_refuse_row(e, i, "column", role->name, "missing", advice, error);
  }
  return PB_OK;
}

static pb_status check_times(const pb_evaluator *e, const pb_endings *rows, pb_error *error) {
  for (int64_t i = 0; i < e->block.count; i++) {
    if (!(rows->times[i] < 0) || e->dropped[i] || isnan(rows->flags[i])) continue;
    return pb_refuse_cell(e, i, &rows->roles->time,
                          "a time counts from the start of follow-up and cannot be negative, so "
                          "correct the cell, or leave the outcome empty if the event came before",
                          error);
  }
  return PB_OK;
}

// The searches of all the rows go step by step together, so that none waits for its own loads.
static void find_exits(const pb_endings *rows, const pb_timeline *timeline, int64_t count,
                       double *exits) {
  int32_t knots[PB_BLOCK_ROWS] = {0};
  for (int64_t i = 0; i < count; i++) exits[i] = pb_ending_time(rows, i);
  for (int32_t left = (int32_t)timeline->knot_count; left > 1; left -= left / 2) {
    const double *ahead = timeline->knots + left / 2;
    for (int64_t i = 0; i < count; i++) knots[i] += (ahead[knots[i]] <= exits[i]) * (left / 2);
  }
  for (int64_t i = 0; i < count; i++)
    exits[i] = pb_has_ending(rows, i) ? (double)pb_exit(knots[i], pb_ending_cause(rows, i)) : NAN;
}

pb_status pb_code_exits(const pb_evaluator *e, pb_error *error) {
  const pb_design_state *state = e->state;
  const pb_options *options = state->options;
  for (int64_t k = 0; k < state->outcome_count; k++) {
    const pb_endings rows = endings_of(e, k);
    if (has_loose_ends(e, k) && options->shared_propensity && options->missing != PB_MISSING_DROP)
      PB_TRY(check_eligible(e, &rows, error));
    PB_TRY(check_times(e, &rows, error));
    find_exits(&rows, &e->design->timelines[k], e->block.count,
               pb_source_vector(&e->block, rows.roles->exit_vector));
    e->irregular[rows.roles->flag->vector] |= has_loose_ends(e, k);
  }
  return PB_OK;
}
