// Finding the treatment and the outcomes, and coding their levels as 0 and 1.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "host/design/state.h"

// More values than this are a measurement, and no message lists them.
enum { MOST_VALUES = 10 };

// ---- Names ----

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

// Sets `columns` [the table's columns] to those that the list `names` means.
static pb_status find_columns(pb_design_state *state, const char *option, const char *names,
                              int64_t *columns, int64_t *found) {
  char *rest = pb_arena_print(&state->arena, "%s", names ? names : "");
  bool *seen = PB_NEW(&state->arena, bool, pb_table_column_count(state->table));
  if (!rest || !seen) return PB_OUT_OF_MEMORY(state->error);
  *found = 0;
  while (rest) {
    const char *name = cut_name(&rest);
    if (!*name) return PB_FAIL(state->error, PB_BAD_INPUT, "%s lacks a column's name", option);
    int64_t first = 0;
    int64_t count = 0;
    PB_TRY(pb_table_find(state->table, name, &first, &count, state->error));
    for (int64_t column = first; column < first + count; column++) {
      if (seen[column]) {
        return PB_FAIL(state->error, PB_BAD_INPUT, "%s has the column '%s' twice; name it once",
                       option, pb_table_column(state->table, column)->name);
      }
      seen[column] = true;
      columns[(*found)++] = column;
    }
  }
  return PB_OK;
}

static void assign(pb_design_state *state, pb_role *role, int64_t column) {
  role->column = column;
  role->step = (pb_step){.operation = PB_STEP_COLUMN, .column = column};
  role->expression = (pb_expression){&role->step, 1, 1};
  role->probe = (pb_probe){.expression = &role->expression, .most_values = MOST_VALUES};
  pb_source_add(&state->source, &role->expression);
}

pb_status pb_roles_find(pb_design_state *state) {
  const int64_t all = pb_table_column_count(state->table);
  int64_t *columns = PB_NEW(&state->arena, int64_t, all);
  state->is_outcome = PB_NEW(&state->arena, bool, all);
  if (!columns || !state->is_outcome) return PB_OUT_OF_MEMORY(state->error);
  int64_t count = 0;
  PB_TRY(find_columns(state, "--treatment", state->options->treatment, columns, &count));
  if (count != 1) {
    return PB_FAIL(state->error, PB_BAD_INPUT, "--treatment names %" PRId64 " columns; name one",
                   count);
  }
  assign(state, &state->treatment, columns[0]);

  PB_TRY(find_columns(state, "--outcome", state->options->outcome, columns, &count));
  state->outcomes = PB_NEW(&state->arena, pb_role, count);
  if (!state->outcomes) return PB_OUT_OF_MEMORY(state->error);
  state->outcome_count = count;
  for (int64_t i = 0; i < count; i++) {
    if (columns[i] == state->treatment.column) {
      return PB_FAIL(state->error, PB_BAD_INPUT,
                     "'%s' is both the treatment and an outcome; take it out of --outcome",
                     pb_table_column(state->table, columns[i])->name);
    }
    assign(state, &state->outcomes[i], columns[i]);
    state->outcomes[i].probe.wants_gaps = count > 1;
    state->is_outcome[columns[i]] = true;
  }
  return PB_OK;
}

// ---- Levels ----

// A role's surveyed values.
typedef struct levels {
  const pb_column *column;
  int64_t count;  // MOST_VALUES + 1 stands for more
  const double *values;
  const char *labels[MOST_VALUES + 1];
  bool yes_or_no;  // every label is a word of one pair
  int distinct;    // with such words in any letter case as one
  char list[1024];
} levels;

static const char *const yes_no_words[] = {"0", "1", "false", "true", "no", "yes"};

// The label's index in yes_no_words, else -1.
static int word_of(const char *label) {
  for (int i = 0; i < (int)(sizeof yes_no_words / sizeof *yes_no_words); i++) {
    if (strcasecmp(label, yes_no_words[i]) == 0) return i;
  }
  return -1;
}

static pb_status read_levels(pb_design_state *state, const pb_role *role, levels *l) {
  *l = (levels){.column = pb_table_column(state->table, role->column),
                .count = role->probe.value_count,
                .values = role->probe.values,
                .yes_or_no = !pb_probe_gave_up(&role->probe)};
  if (l->count == 0) {
    return PB_FAIL_IN(state, state->error, PB_BAD_INPUT,
                      "the column '%s' has no finite values; check the file", l->column->name);
  }
  bool seen[2] = {false, false};
  for (int64_t i = 0; i < l->count; i++) {
    l->labels[i] = pb_level_label(l->column, l->values[i], &state->arena);
    if (!l->labels[i]) return PB_OUT_OF_MEMORY(state->error);
    const int word = word_of(l->labels[i]);
    l->yes_or_no &= word >= 0 && word / 2 == word_of(l->labels[0]) / 2;
    seen[word & 1] = true;
  }
  for (int64_t i = 0; !l->yes_or_no && i < l->count; i++) {
    PB_TRY(pb_refuse_respelling(state, l->column, l->labels, l->count, i));
  }
  l->distinct = l->yes_or_no ? seen[0] + seen[1] : (int)l->count;
  if (l->count > MOST_VALUES) {
    (void)snprintf(l->list, sizeof l->list, "over %d different values", MOST_VALUES);
  } else {
    const int length = snprintf(l->list, sizeof l->list, "the level%s ", l->count > 1 ? "s" : "");
    pb_levels_list(l->labels, l->count, l->list + length, sizeof l->list - (size_t)length);
  }
  return PB_OK;
}

// Whether level `i` is the one that the user calls `wanted`.
static bool is_called(const levels *l, int64_t i, const char *wanted) {
  if (l->yes_or_no && word_of(wanted) >= 0) return word_of(wanted) % 2 == word_of(l->labels[i]) % 2;
  if (l->column->type == PB_TEXT) return strcmp(l->labels[i], wanted) == 0;
  char *end = NULL;
  const double number = strtod(wanted, &end);
  // The second form finds 0.1 in a column that is stored in single precision.
  return end > wanted && !*end && (number == l->values[i] || (float)number == l->values[i]);
}

static bool has_level(const levels *l, const char *wanted) {
  bool found = l->yes_or_no && word_of(wanted) >= 0;  // even if no row has it
  for (int64_t i = 0; i < l->count; i++) found |= is_called(l, i, wanted);
  return found;
}

static pb_status code(pb_design_state *state, pb_role *role, const levels *l, const char *wanted) {
  const bool text = l->column->type == PB_TEXT;
  double *codes = text ? PB_NEW(&state->arena, double, l->column->level_count) : NULL;
  if (text && !codes) return PB_OUT_OF_MEMORY(state->error);
  role->codes = codes;
  role->one = NAN;
  role->recoded = text;
  role->labels[1] = wanted;
  for (int64_t i = l->count - 1; i >= 0; i--) {
    const bool one = is_called(l, i, wanted);
    if (codes) codes[(int64_t)l->values[i]] = one;
    *(one ? &role->one : &role->zero) = l->values[i];
    role->labels[one] = l->labels[i];
    role->recoded |= l->values[i] != one;
  }
  return PB_OK;
}

static const char *yes_word(const levels *l) {
  return yes_no_words[word_of(l->labels[0]) | 1];
}

static pb_status code_treatment(pb_design_state *state, pb_design *design) {
  levels l;
  PB_TRY(read_levels(state, &state->treatment, &l));
  const char *name = l.column->name;
  const char *treated = state->options->treated;
  if (l.distinct == 1) {
    return PB_FAIL_IN(state, state->error, PB_NOT_ESTIMABLE,
                      "the treatment '%s' has only %s, so one arm is empty; an effect needs both "
                      "treated and control rows",
                      name, l.list);
  }
  if (l.distinct > 2) {
    return PB_FAIL_IN(state, state->error, PB_BAD_INPUT,
                      "the treatment '%s' has %s, and needs exactly two; recode it, or keep only "
                      "the rows of two arms",
                      name, l.list);
  }
  if (treated ? !has_level(&l, treated) : !l.yes_or_no) {
    return PB_FAIL_IN(state, state->error, PB_BAD_INPUT,
                      "the treatment '%s' has %s; give one of them as --treated", name, l.list);
  }
  PB_TRY(code(state, &state->treatment, &l, treated ? treated : yes_word(&l)));
  design->treatment = name;
  memcpy(design->arm_levels, state->treatment.labels, sizeof design->arm_levels);
  return PB_OK;
}

static pb_status refuse_outcome(const pb_design_state *state, const levels *l) {
  const char *advice = "give one of them as --event";
  if (l->distinct > 2) {
    advice = l->column->type == PB_TEXT
                 ? "text must have two levels to be an outcome, so recode it"
                 : "--event and --family binomial need two, so leave them out or recode it";
  }
  // A few numbers may still be patients' measurements.
  const bool measured = l->distinct > 2 && l->column->type == PB_NUMBER;
  return PB_FAIL_IN(state, state->error, PB_BAD_INPUT, "the outcome '%s' has %s; %s",
                    l->column->name, measured ? "over two values" : l->list, advice);
}

// --event applies to each two-valued outcome that has that level, and `*event_used` says so.
static pb_status code_outcome(pb_design_state *state, pb_role *role, pb_outcome *outcome,
                              bool *event_used) {
  levels l;
  PB_TRY(read_levels(state, role, &l));
  const char *event = state->options->event;
  const pb_family family = state->options->family;
  const bool text = l.column->type == PB_TEXT;
  const bool by_event = event && l.distinct <= 2 && has_level(&l, event);
  *event_used |= by_event;
  const bool last_chance = event && !*event_used && role == &state->outcomes[0];
  const bool binary = by_event || l.yes_or_no;
  if (last_chance || (!binary && (text || family == PB_BINOMIAL))) return refuse_outcome(state, &l);
  if (binary) PB_TRY(code(state, role, &l, by_event ? event : yes_word(&l)));
  outcome->name = l.column->name;
  outcome->family = binary && family != PB_GAUSSIAN ? PB_BINOMIAL : PB_GAUSSIAN;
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

pb_status pb_roles_code(pb_design_state *state, pb_design *design) {
  PB_TRY(code_treatment(state, design));
  pb_outcome *outcomes = PB_NEW(&state->arena, pb_outcome, state->outcome_count);
  if (!outcomes) return PB_OUT_OF_MEMORY(state->error);
  design->outcomes = outcomes;
  design->outcome_count = state->outcome_count;
  // Backwards, so that an --event that fits no outcome is explained with the first one's levels.
  bool event_used = false;
  for (int64_t i = state->outcome_count - 1; i >= 0; i--) {
    PB_TRY(code_outcome(state, &state->outcomes[i], &outcomes[i], &event_used));
  }
  return group_by_gaps(state, outcomes);
}
