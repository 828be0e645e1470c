// The levels of factors, treatments and outcomes as text.
#include <stdlib.h>

#include "host/design/state.h"
#include "host/system/characters.h"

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
  for (int64_t i = 0; i < pb_smaller(count, SHOWN) && length < size; i++) {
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
      "spacing; spell them alike, or rename one if they mean different things",
      column->name, levels[index], other);
}
