// Finding the columns of the treatment, the outcomes and the other roles.
#include <inttypes.h>
#include <string.h>

#include "host/design/follow_up.h"
#include "host/system/machine.h"

// Cuts the next name off a list that commas separate, and moves `*rest` on; NULL after the last.
static char *cut_name(char **rest) {
  char *name = *rest + strspn(*rest, " \t");
  char *closing = *name == '`' ? strchr(name + 1, '`') : NULL;
  char *end = strchrnul(closing ? closing : name, ',');
  *rest = *end ? end + 1 : NULL;
  while (end > name && strchr(" \t", end[-1])) end--;
  if (closing && end == closing + 1) {
    name++;
    end--;
  }
  *end = '\0';
  return name;
}

// Formulas compute terms, so users expect the same of a role.
static pb_status find_column(pb_design_state *state, const char *option, const char *name,
                             int64_t *first, int64_t *count) {
  const pb_status status = pb_table_find(state->table, name, first, count, state->error);
  if (status == PB_OK || !strpbrk(name, "(<>=")) return status;
  const pb_error cause = *state->error;
  if (strncmp(name, "Surv(", strlen("Surv(")) == 0) {
    return PB_FAIL(state->error, status,
                   "%s takes no Surv(); give the event's flag to --outcome and its time to --time, "
                   "with a --horizon",
                   option);
  }
  return PB_FAIL(state->error, status,
                 "%.1800s. %s computes nothing, so add a derived column to the table first",
                 cause.message, option);
}

pb_status pb_find_columns(pb_design_state *state, const char *option, const char *names,
                          bool may_repeat, int64_t *columns, int64_t *found) {
  char *rest = pb_arena_print(&state->arena, "%s", names ? names : "");
  bool *seen = PB_NEW(&state->arena, bool, pb_table_column_count(state->table));
  if (!rest || !seen) return PB_OUT_OF_MEMORY(state->error);
  *found = 0;
  while (rest) {
    const char *name = cut_name(&rest);
    if (!*name) return PB_FAIL(state->error, PB_BAD_INPUT, "%s lacks a column's name", option);
    int64_t first = 0;
    int64_t count = 0;
    PB_TRY(find_column(state, option, name, &first, &count));
    for (int64_t column = first; column < first + count; column++) {
      if ((seen[column] && !may_repeat) || *found == pb_table_column_count(state->table)) {
        return PB_FAIL(state->error, PB_BAD_INPUT, "%s has the column '%s' twice; name it once",
                       option, pb_table_column(state->table, column)->name);
      }
      seen[column] = true;
      columns[(*found)++] = column;
    }
  }
  return PB_OK;
}

static pb_status find_columns(pb_design_state *state, const char *option, const char *names,
                              int64_t *columns, int64_t *found) {
  return pb_find_columns(state, option, names, false, columns, found);
}

void pb_role_assign(pb_design_state *state, pb_role *role, const char *option, int64_t column) {
  const bool identifier = role == &state->others[PB_FIELD_CLUSTER];
  const int64_t read = identifier ? PB_AS_IDENTIFIER(column) : column;
  role->option = option;
  role->name = pb_table_column(state->table, column)->name;
  role->column = column;
  role->step = (pb_step){.operation = PB_STEP_COLUMN, .column = read};
  role->expression = (pb_expression){&role->step, 1, 1};
  // More values than there may be arms are a measurement, and no message lists them.
  role->probe = (pb_probe){.expression = &role->expression, .most_values = PB_MOST_ARMS};
  pb_source_add(&state->source, &role->expression);
  role->vector = state->source.vector_of[read];
}

// `columns` is work space for find_columns.
static pb_status find_one(pb_design_state *state, pb_role *role, const char *option,
                          const char *name, int64_t *columns) {
  int64_t count = 0;
  PB_TRY(find_columns(state, option, name, columns, &count));
  if (count != 1) {
    return PB_FAIL(state->error, PB_BAD_INPUT, "%s names %" PRId64 " columns; name one", option,
                   count);
  }
  pb_role_assign(state, role, option, columns[0]);
  const bool outcome = state->duty[role->column] == PB_DUTY_OUTCOME;
  if (outcome || (role != &state->treatment && role->column == state->treatment.column)) {
    return PB_FAIL(state->error, PB_BAD_INPUT, "%s names '%s', which is %s; name another column",
                   option, role->name, outcome ? "an outcome" : "the treatment");
  }
  state->duty[role->column] = PB_DUTY_OTHER;
  return PB_OK;
}

// Marks the negative controls, and adds those that --outcome lacks to its `*count` `columns`.
static pb_status find_controls(pb_design_state *state, int64_t *columns, int64_t *count) {
  const int64_t all = pb_table_column_count(state->table);
  int64_t *controls = PB_NEW(&state->arena, int64_t, all);
  bool *is_listed = PB_NEW(&state->arena, bool, all);
  state->is_control = PB_NEW(&state->arena, bool, all);
  if (!controls || !is_listed || !state->is_control) return PB_OUT_OF_MEMORY(state->error);
  int64_t found = 0;
  PB_TRY(find_columns(state, "--negative-controls", state->options->negative_controls, controls,
                      &found));
  for (int64_t i = 0; i < *count; i++) is_listed[columns[i]] = true;
  for (int64_t i = 0; i < found; i++) {
    state->is_control[controls[i]] = true;
    if (!is_listed[controls[i]]) columns[(*count)++] = controls[i];
  }
  if (state->options->is_blind || (found >= PB_FEWEST_CONTROLS && found < *count)) return PB_OK;
  if (found == *count) {
    return PB_FAIL(state->error, PB_BAD_INPUT,
                   "every outcome is a negative control; add the one in question to --outcome");
  }
  return PB_FAIL(state->error, PB_BAD_INPUT,
                 "--negative-controls names only %" PRId64
                 ", too few to show how a bias varies; name at least %d, and better 30 or more",
                 found, PB_FEWEST_CONTROLS);
}

static pb_status find_outcomes(pb_design_state *state, int64_t *columns) {
  const pb_options *options = state->options;
  int64_t count = 0;
  if (options->outcome || !options->is_blind)
    PB_TRY(find_columns(state, "--outcome", options->outcome, columns, &count));
  if (options->negative_controls) PB_TRY(find_controls(state, columns, &count));
  state->outcomes = PB_NEW(&state->arena, pb_role, count);
  if (!state->outcomes) return PB_OUT_OF_MEMORY(state->error);
  // A blind design notes which columns they are, to keep them out, and never reads them.
  state->outcome_count = options->is_blind ? 0 : count;
  for (int64_t i = 0; i < count; i++) {
    const char *option =
        state->is_control && state->is_control[columns[i]] ? "--negative-controls" : "--outcome";
    if (columns[i] == state->treatment.column) {
      return PB_FAIL(state->error, PB_BAD_INPUT,
                     "'%s' is both the treatment and an outcome; take it out of %s",
                     state->treatment.name, option);
    }
    state->duty[columns[i]] = PB_DUTY_OUTCOME;
    if (options->is_blind) continue;
    pb_role_assign(state, &state->outcomes[i], option, columns[i]);
    state->outcomes[i].probe.wants_gaps =
        count > 1 || options->missing_outcome == PB_OUTCOME_WEIGHT;
  }
  return PB_OK;
}

// Turns the probe that pb_role_assign made into what the role needs.
static void ask(pb_design_state *state, int role, pb_probe *probe) {
  switch (role) {
    case PB_FIELD_WEIGHT:
    case PB_FIELD_TIME:
      probe->most_values = 0;
      probe->wants_moments = probe->only_positive = true;
      break;
    case PB_FIELD_CLUSTER:
      state->clusters.most_bytes = pb_memory_allowed(state->options) / 2;
      probe->clusters = &state->clusters;
      break;
    case PB_FIELD_INSTRUMENT:
      probe->wants_moments = true;
      break;
    case PB_ROLE_BY:
      probe->most_values = PB_MOST_GROUPS;
      break;
    default:
      probe->expression = NULL;
  }
}

static pb_status find_others(pb_design_state *state, int64_t *columns) {
  const pb_options *options = state->options;
  const struct {
    const char *option;
    const char *name;
  } given[PB_OTHER_ROLES] = {
      [PB_FIELD_WEIGHT] = {"--weights", options->weights},
      [PB_FIELD_FREQUENCY] = {"--frequency", options->frequency},
      [PB_FIELD_CLUSTER] = {"--cluster", options->cluster},
      [PB_FIELD_TIME] = {"--person-time", options->person_time},
      [PB_FIELD_SCORE] = {"--propensity", options->propensity},
      [PB_FIELD_INSTRUMENT] = {"--instrument", options->instrument},
      [PB_ROLE_BY] = {"--by", options->by},
  };
  for (int i = 0; i < PB_OTHER_ROLES; i++) {
    if (!given[i].name) continue;
    if (options->is_blind && i == PB_FIELD_TIME) {  // follow-up ends at the event
      int64_t count = 0;
      PB_TRY(find_columns(state, given[i].option, given[i].name, columns, &count));
      while (count > 0) state->duty[columns[--count]] = PB_DUTY_OUTCOME;
      continue;
    }
    PB_TRY(find_one(state, &state->others[i], given[i].option, given[i].name, columns));
    ask(state, i, &state->others[i].probe);
  }
  const pb_role *by = &state->others[PB_ROLE_BY];
  if (by->option && options->instrument &&
      by->column == state->others[PB_FIELD_INSTRUMENT].column) {
    return PB_FAIL(state->error, PB_BAD_INPUT,
                   "--by names '%s', which is the instrument and must vary within each subgroup; "
                   "name another column",
                   by->name);
  }
  return PB_OK;
}

pb_status pb_roles_find(pb_design_state *state) {
  const int64_t all = pb_table_column_count(state->table);
  int64_t *columns = PB_NEW(&state->arena, int64_t, all);
  state->duty = PB_NEW(&state->arena, pb_duty, all);
  if (!columns || !state->duty) return PB_OUT_OF_MEMORY(state->error);
  PB_TRY(find_one(state, &state->treatment, "--treatment", state->options->treatment, columns));
  PB_TRY(find_outcomes(state, columns));
  PB_TRY(pb_follow_up_find(state, columns));
  return find_others(state, columns);
}
