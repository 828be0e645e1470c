// Each response's family, its event, and the rows that it uses.
#include "host/design/follow_up.h"
#include "host/design/levels.h"

static pb_status refuse_outcome(const pb_design_state *state, const pb_levels *levels) {
  const char *advice = "give one of them as --event";
  if (levels->distinct > 2) {
    advice = levels->column->type == PB_TEXT
                 ? "text must have two levels to be an outcome, so recode it"
                 : "--event and --family binomial need two, so leave them out or recode it";
  }
  // A few numbers may still be patients' measurements.
  const bool measured = levels->distinct > 2 && levels->column->type == PB_NUMBER;
  return PB_FAIL_IN(state, state->error, PB_BAD_INPUT, "the outcome '%s' has %s; %s",
                    levels->column->name, measured ? "over two values" : levels->list, advice);
}

// --event applies to each two-valued outcome that has that level, and `*event_used` says so.
static pb_status code_outcome(pb_design_state *state, pb_role *role, pb_outcome *outcome,
                              bool *event_used) {
  pb_levels levels;
  PB_TRY(pb_levels_read(state, role, &levels));
  const char *event = state->options->event;
  const pb_family family = state->options->family;
  const bool text = levels.column->type == PB_TEXT;
  const bool by_event = event && levels.distinct <= 2 && pb_levels_have(&levels, event);
  *event_used |= by_event;
  const bool last_chance = event && !*event_used && role == &state->outcomes[0];
  const bool binary = by_event || levels.yes_or_no;
  if (last_chance || (!binary && (text || family == PB_BINOMIAL)))
    return refuse_outcome(state, &levels);
  if (binary)
    PB_TRY(pb_levels_code_two(state, role, &levels, by_event ? event : pb_levels_yes(&levels), 1));
  outcome->name = levels.column->name;
  outcome->family = binary ? PB_BINOMIAL : PB_GAUSSIAN;
  if (family != PB_FAMILY_AUTO) outcome->family = family;
  outcome->is_censored =
      state->options->missing_outcome == PB_OUTCOME_WEIGHT && role->probe.gap_count > 0;
  outcome->is_control = state->is_control && state->is_control[role->column];
  outcome->event = role->recoded ? role->labels[1] : NULL;
  return PB_OK;
}

static pb_status group_by_gaps(pb_design_state *state, pb_outcome *outcomes) {
  pb_set groups = {.arena = &state->arena, .record_size = sizeof(pb_outcome *)};
  for (int64_t i = 0; i < state->outcome_count; i++) {
    const pb_probe *probe = &state->outcomes[i].probe;
    pb_outcome **first = pb_set_record(&groups, probe->gaps, sizeof probe->gaps);
    if (!first) return PB_OUT_OF_MEMORY(state->error);
    if (!*first) *first = &outcomes[i];
    outcomes[i].row_group = *first - outcomes;
  }
  return PB_OK;
}

// With an instrument. It has a value in every row that any outcome uses.
static pb_outcome treatment_response(const pb_design_state *state, const pb_outcome *outcomes) {
  const pb_role *role = &state->treatment;
  pb_outcome response = {.name = role->name,
                         .family = role->codes ? PB_BINOMIAL : PB_GAUSSIAN,
                         .event = role->recoded ? role->labels[1] : NULL};
  bool alike = true;
  int64_t complete = state->outcome_count;
  for (int64_t i = state->outcome_count - 1; i >= 0; i--) {
    alike &= outcomes[i].row_group == 0;
    if (state->outcomes[i].probe.gap_count == 0) complete = i;
  }
  response.row_group = alike ? 0 : complete;
  return response;
}

pb_status pb_responses_code(pb_design_state *state, pb_design *design) {
  design->outcome_count = state->outcome_count;
  design->response_count = state->outcome_count + (design->instrument != NULL);
  pb_outcome *outcomes = PB_NEW(&state->arena, pb_outcome, design->response_count);
  if (!outcomes) return PB_OUT_OF_MEMORY(state->error);
  design->outcomes = outcomes;
  PB_TRY(pb_follow_up_survey(state));
  // Backwards, so that an --event that fits no outcome is explained with the first one's levels.
  bool event_used = false;
  for (int64_t i = state->outcome_count - 1; i >= 0; i--) {
    if (state->follow_ups) PB_TRY(pb_follow_up_code(state, i, &outcomes[i]));
    if (!outcomes[i].name)
      PB_TRY(code_outcome(state, &state->outcomes[i], &outcomes[i], &event_used));
  }
  if (state->follow_ups) PB_TRY(pb_knots_find(state, design));
  if (!pb_keeps_unanswered(state->options)) PB_TRY(group_by_gaps(state, outcomes));
  if (design->instrument) outcomes[state->outcome_count] = treatment_response(state, outcomes);
  return PB_OK;
}
