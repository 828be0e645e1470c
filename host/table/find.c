// Columns by name.
#include <string.h>

#include "host/system/spelling.h"
#include "host/table/source.h"

enum { SUGGESTIONS = 3 };

typedef struct suggestion {
  const char *name;
  int64_t distance;
} suggestion;

static void consider(suggestion *best, const char *wanted, const char *name) {
  suggestion next = {name, pb_spelling_distance(wanted, name)};
  for (int i = 0; i < SUGGESTIONS && next.name; i++) {
    if (best[i].name && best[i].distance <= next.distance) continue;
    const suggestion displaced = best[i];
    best[i] = next;
    next = displaced;
  }
}

static bool in_block(const pb_table *table, int64_t index, const char *block) {
  if (index < 0 || index >= table->count) return false;
  const char *own = table->entries[index].column.block;
  return own && strcmp(own, block) == 0;
}

static pb_status fail_unknown(const pb_table *table, const char *name, pb_error *error) {
  suggestion best[SUGGESTIONS] = {0};
  for (int64_t i = 0; i < table->count; i++) {
    const pb_column *column = &table->entries[i].column;
    if (column->block && !in_block(table, i - 1, column->block))
      consider(best, name, column->block);
    consider(best, name, column->name);
  }
  char nearest[SUGGESTIONS * 128] = "";
  for (int i = 0, used = 0; i < SUGGESTIONS && best[i].name; i++) {
    used += snprintf(nearest + used, 128, "%s'%.100s'", i ? ", " : "", best[i].name);
  }
  return PB_FAIL(error, PB_BAD_INPUT, "%s has no column '%s'; the nearest names are %s%s%s",
                 table->path, name, nearest, table->hint ? ". " : "",
                 table->hint ? table->hint : "");
}

pb_status pb_table_find(const pb_table *table, const char *name, int64_t *first, int64_t *count,
                        pb_error *error) {
  int meanings = 0;
  for (int64_t i = 0; i < table->count;) {
    int64_t width = 0;
    while (in_block(table, i + width, name)) width++;
    if (width == 0 && strcmp(table->entries[i].column.name, name) == 0) width = 1;
    if (width > 0) {
      meanings++;
      *first = i;
      *count = width;
    }
    i += pb_most(width, 1);
  }
  if (meanings == 0) return fail_unknown(table, name, error);
  if (meanings > 1) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "%s: the name '%s' is ambiguous, as %d columns have it; rename all but one",
                   table->path, name, meanings);
  }
  return PB_OK;
}
