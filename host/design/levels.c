#include "host/design/levels.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "host/text/characters.h"

const char *pb_level_label(const pb_column *column, double value, pb_arena *arena) {
  if (column && column->type == PB_TEXT) {
    return pb_arena_print(arena, "%s", column->levels[(int64_t)value]);
  }
  // Fifteen digits, as in R, unless that would give two levels one name.
  const char *label = pb_arena_print(arena, "%.15g", value);
  return !label || strtod(label, NULL) == value ? label : pb_arena_print(arena, "%.17g", value);
}

void pb_levels_list(const char *const *levels, int64_t count, char *text, size_t size) {
  enum { SHOWN = 10 };
  size_t length = 0;
  text[0] = '\0';
  for (int64_t i = 0; i < pb_min(count, SHOWN) && length < size; i++) {
    const char *more = i == SHOWN - 1 && count > SHOWN ? ", ..." : "";
    length += (size_t)snprintf(text + length, size - length, "%s\"%.60s\"%s", i ? ", " : "",
                               levels[i], more);
  }
}

// Merging them would be a guess: "Black" and "black" are one level, but genotypes "Aa" and "aa" are
// two.
pb_status pb_refuse_respelling(const pb_design_state *state, const pb_column *column,
                               const char *const *levels, int64_t count, int64_t index) {
  const char *other = column->type == PB_TEXT ? pb_text_respelling(levels, count, index) : NULL;
  if (!other) return PB_OK;
  return PB_FAIL_IN(
      state, state->error, PB_BAD_INPUT,
      "the column '%s' has the levels \"%.60s\" and \"%.60s\", which differ only in letter case or "
      "spacing, or in punctuation or the width of letters; spell them alike, or rename one if they "
      "mean different things",
      column->name, levels[index], other);
}

// ---- Roles ----

static const char *const yes_no_words[] = {"0", "1", "false", "true", "no", "yes"};

// The label's index in yes_no_words, else -1.
static int word_of(const char *label) {
  for (int i = 0; i < (int)(sizeof yes_no_words / sizeof *yes_no_words); i++) {
    if (strcasecmp(label, yes_no_words[i]) == 0) return i;
  }
  return -1;
}

pb_status pb_levels_read(pb_design_state *state, const pb_role *role, pb_levels *levels) {
  *levels = (pb_levels){.column = pb_table_column(state->table, role->column),
                        .count = role->probe.value_count,
                        .values = role->probe.values,
                        .yes_or_no = !pb_probe_gave_up(&role->probe)};
  if (levels->count == 0) {
    return PB_FAIL_IN(state, state->error, PB_BAD_INPUT,
                      "the column '%s' has no finite values; check the file", levels->column->name);
  }
  bool seen[2] = {false, false};
  for (int64_t i = 0; i < levels->count; i++) {
    levels->labels[i] = pb_level_label(levels->column, levels->values[i], &state->arena);
    if (!levels->labels[i]) return PB_OUT_OF_MEMORY(state->error);
    const int word = word_of(levels->labels[i]);
    levels->yes_or_no &= word >= 0 && word / 2 == word_of(levels->labels[0]) / 2;
    seen[word & 1] = true;
  }
  for (int64_t i = 0; !levels->yes_or_no && i < levels->count; i++) {
    PB_TRY(pb_refuse_respelling(state, levels->column, levels->labels, levels->count, i));
  }
  levels->distinct = levels->yes_or_no ? seen[0] + seen[1] : (int)levels->count;
  if (pb_probe_gave_up(&role->probe)) {
    (void)snprintf(levels->list, sizeof levels->list, "over %d different values",
                   (int)role->probe.most_values);
  } else {
    const int length =
        snprintf(levels->list, sizeof levels->list, "the level%s ", levels->count > 1 ? "s" : "");
    pb_levels_list(levels->labels, levels->count, levels->list + length,
                   sizeof levels->list - (size_t)length);
  }
  return PB_OK;
}

// The value, 0 or 1, that has this label in the file; else -1. It goes before the word's own
// meaning, since a file may have 0 = yes.
static int labelled_value(const pb_column *column, const char *wanted) {
  for (int value = 0; column->flag_labels && value < 2; value++) {
    const char *label = column->flag_labels[value];
    if (strcasecmp(wanted, label) == 0 || pb_text_is_level(wanted, label)) return value;
  }
  return -1;
}

bool pb_level_is(const pb_levels *levels, int64_t index, const char *wanted) {
  const int labelled = labelled_value(levels->column, wanted);
  if (labelled >= 0) return levels->values[index] == labelled;
  if (levels->yes_or_no && word_of(wanted) >= 0)
    return word_of(wanted) % 2 == word_of(levels->labels[index]) % 2;
  if (levels->column->type == PB_TEXT) return pb_text_is_level(wanted, levels->labels[index]);
  char *end = NULL;
  const double number = strtod(wanted, &end);
  // The second form finds 0.1 in a column that is stored in single precision.
  return end > wanted && !*end &&
         (number == levels->values[index] || (float)number == levels->values[index]);
}

bool pb_levels_have(const pb_levels *levels, const char *wanted) {
  bool found = levels->yes_or_no && word_of(wanted) >= 0;  // even if no row has it
  found |= labelled_value(levels->column, wanted) >= 0;
  for (int64_t i = 0; i < levels->count; i++) found |= pb_level_is(levels, i, wanted);
  return found;
}

const char *pb_levels_yes(const pb_levels *levels) {
  return yes_no_words[word_of(levels->labels[0]) | 1];
}

pb_status pb_levels_code(pb_design_state *state, pb_role *role, const pb_levels *levels,
                         const int *codes) {
  double *numbers = PB_NEW(&state->arena, double, levels->count);
  role->codes = numbers;
  role->labels = PB_NEW(&state->arena, const char *, levels->count + 1);
  role->cells = PB_NEW(&state->arena, double, levels->count + 1);
  if (state->arena.failed) return PB_OUT_OF_MEMORY(state->error);
  role->recoded = levels->column->type == PB_TEXT;
  for (int64_t i = levels->count - 1; i >= 0; i--) {
    numbers[i] = codes[i];
    role->labels[codes[i]] = levels->labels[i];
    role->cells[codes[i]] = levels->values[i];
    role->recoded |= levels->values[i] != codes[i];
  }
  return PB_OK;
}

pb_status pb_levels_code_two(pb_design_state *state, pb_role *role, const pb_levels *levels,
                             const char *wanted, int code) {
  int codes[PB_MOST_GROUPS + 1] = {0};
  for (int64_t i = 0; i < levels->count; i++)
    codes[i] = pb_level_is(levels, i, wanted) ? code : !code;
  PB_TRY(pb_levels_code(state, role, levels, codes));
  if (!role->labels[code]) role->labels[code] = wanted;  // no row has it
  return PB_OK;
}
