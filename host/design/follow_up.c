// Pairing each outcome with its time and its competing event, and coding their flags.
#include "host/design/follow_up.h"

#include <inttypes.h>
#include <string.h>

#include "host/design/levels.h"

// Sets each outcome's role from a list with a column for each, or with one for all.
static pb_status pair_columns(pb_design_state *state, const char *option, const int64_t *columns,
                              int64_t count, bool are_times) {
  if (state->outcome_count > 0 && count != 1 && count != state->outcome_count) {
    return PB_FAIL(state->error, PB_BAD_INPUT,
                   "%s names %" PRId64 " columns for %" PRId64
                   " outcomes; give one for each, in the order of --outcome%s, or one for all",
                   option, count, state->outcome_count,
                   state->is_control ? " and then of --negative-controls" : "");
  }
  for (int64_t i = 0; i < count; i++) {
    const pb_column *column = pb_table_column(state->table, columns[i]);
    const bool is_treatment = columns[i] == state->treatment.column;
    if (is_treatment || (are_times && state->duty[columns[i]] == PB_DUTY_OUTCOME)) {
      return PB_FAIL(state->error, PB_BAD_INPUT, "%s names '%s', which is %s; name another column",
                     option, column->name, is_treatment ? "the treatment" : "an outcome");
    }
    if (are_times && state->outcome_count > 0 && column->type != PB_NUMBER) {
      return PB_FAIL_IN(state, state->error, PB_BAD_INPUT,
                        "--time needs numbers, and the column '%s' is text; give the time since "
                        "the start of follow-up, not a date",
                        column->name);
    }
  }
  for (int64_t i = 0; i < count; i++) state->duty[columns[i]] = PB_DUTY_OUTCOME;
  for (int64_t k = 0; k < state->outcome_count; k++) {
    pb_follow_up *own = &state->follow_ups[k];
    pb_role_assign(state, are_times ? &own->time : &own->competing, option,
                   columns[count == 1 ? 0 : k]);
  }
  return PB_OK;
}

pb_status pb_follow_up_find(pb_design_state *state, int64_t *columns) {
  const pb_options *options = state->options;
  if (!options->time) return PB_OK;
  if (state->outcome_count > 0) {
    state->follow_ups = PB_NEW(&state->arena, pb_follow_up, state->outcome_count);
    if (!state->follow_ups) return PB_OUT_OF_MEMORY(state->error);
  }
  for (int64_t k = 0; k < state->outcome_count; k++)
    state->follow_ups[k].flag = &state->outcomes[k];
  int64_t count = 0;
  PB_TRY(pb_find_columns(state, "--time", options->time, true, columns, &count));
  PB_TRY(pair_columns(state, "--time", columns, count, true));
  if (!options->competing) return PB_OK;
  const pb_status found =
      pb_find_columns(state, "--competing", options->competing, true, columns, &count);
  if (found == PB_OK) return pair_columns(state, "--competing", columns, count, false);
  // It may be a level of the outcomes, which the survey will show.
  state->no_competing_column = pb_arena_print(&state->arena, "%s", state->error->message);
  return state->no_competing_column ? PB_OK : PB_OUT_OF_MEMORY(state->error);
}

static pb_status check_competing_level(pb_design_state *state) {
  for (int64_t k = 0; k < state->outcome_count; k++) {
    pb_levels levels;
    PB_TRY(pb_levels_read(state, &state->outcomes[k], &levels));
    if (pb_levels_have(&levels, state->options->competing)) return PB_OK;
  }
  return PB_FAIL(state->error, PB_BAD_INPUT,
                 "--competing is neither a level of an outcome nor a column: %s",
                 state->no_competing_column);
}

pb_status pb_follow_up_survey(pb_design_state *state) {
  if (state->follow_ups && state->no_competing_column) return check_competing_level(state);
  if (!state->follow_ups || !state->follow_ups->competing.option) return PB_OK;
  pb_probe **probes = PB_NEW(&state->arena, pb_probe *, state->outcome_count);
  if (!probes) return PB_OUT_OF_MEMORY(state->error);
  for (int64_t k = 0; k < state->outcome_count; k++)
    probes[k] = &state->follow_ups[k].competing.probe;
  return pb_survey(state->table, state->options, probes, state->outcome_count, &state->arena,
                   state->error);
}

// An outcome may have had no event, if its other level is plainly censoring.
static pb_status code_levels(pb_design_state *state, pb_role *role, const pb_levels *levels,
                             const char *event) {
  double *codes = PB_NEW(&state->arena, double, levels->count);
  if (!codes) return PB_OUT_OF_MEMORY(state->error);
  int others = 0;
  bool is_clear = pb_levels_have(levels, event);
  for (int64_t i = 0; i < levels->count; i++) {
    codes[i] =
        pb_level_is(levels, i, state->options->competing) ? 2 : pb_level_is(levels, i, event);
    others += codes[i] == 0;
    is_clear |= strcmp(levels->labels[i], "0") == 0;
  }
  role->codes = codes;
  role->recoded = true;
  if (others <= 1 && is_clear && strcmp(event, state->options->competing) != 0) return PB_OK;
  return PB_FAIL_IN(state, state->error, PB_BAD_INPUT,
                    "the outcome '%s' has %s; it needs one for --event, another for --competing, "
                    "and at most one more for censoring",
                    role->name, levels->count > PB_CAUSES + 1 ? "over four values" : levels->list);
}

static pb_status refuse_flag(const pb_design_state *state, const pb_role *role,
                             const pb_levels *levels) {
  const bool is_measured = levels->distinct > PB_CAUSES && levels->column->type == PB_NUMBER;
  return PB_FAIL_IN(state, state->error, PB_BAD_INPUT, "the %s column '%s' has %s; %s",
                    role->option, role->name, is_measured ? "over three values" : levels->list,
                    strcmp(role->option, "--competing") == 0
                        ? "a flag of competing events is 0/1, true/false or yes/no"
                        : "with --time it is the event's flag. If one level is a competing "
                          "event, name it with --competing");
}

pb_status pb_follow_up_code(pb_design_state *state, int64_t outcome, pb_outcome *coded) {
  pb_role *flag = &state->outcomes[outcome];
  pb_role *competing = &state->follow_ups[outcome].competing;
  pb_levels levels;
  if (competing->option) {
    PB_TRY(pb_levels_read(state, competing, &levels));
    if (!levels.yes_or_no) return refuse_flag(state, competing, &levels);
    PB_TRY(pb_levels_code_two(state, competing, &levels, pb_levels_yes(&levels), 1));
  }
  PB_TRY(pb_levels_read(state, flag, &levels));
  if (!state->no_competing_column)
    return levels.distinct > 2 ? refuse_flag(state, flag, &levels) : PB_OK;
  const char *event = state->options->event ? state->options->event : "1";
  PB_TRY(code_levels(state, flag, &levels, event));
  *coded = (pb_outcome){flag->name, PB_BINOMIAL, .event = event,
                        .is_control = state->is_control && state->is_control[flag->column]};
  return PB_OK;
}

bool pb_follow_up_reads(const pb_design_state *state, int64_t outcome, int64_t vector) {
  if (!state->follow_ups) return false;
  const pb_follow_up *own = &state->follow_ups[outcome];
  return vector == own->time.vector || (own->competing.option && vector == own->competing.vector);
}
