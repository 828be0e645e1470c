// Columns by name.
#include <string.h>
#include <xxhash.h>

#include "host/table/source.h"
#include "host/text/spelling.h"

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

static bool opens_block(const pb_table *table, int64_t index) {
  const char *block = table->entries[index].column.block;
  return block && !in_block(table, index - 1, block);
}

static pb_status fail_unknown(const pb_table *table, const char *name, pb_error *error) {
  suggestion best[SUGGESTIONS] = {0};
  for (int64_t i = 0; i < table->count; i++) {
    const pb_column *column = &table->entries[i].column;
    if (opens_block(table, i)) consider(best, name, column->block);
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

// A formula may name thousands of a million columns, so none is searched for.
typedef struct pb_name {
  int32_t first, count;
  int32_t meanings;  // 0 in a free slot
  bool is_block;
} pb_name;

static pb_name *slot_of(const pb_table *table, const char *name) {
  for (uint64_t i = XXH3_64bits(name, strlen(name));; i++) {
    pb_name *slot = &table->names[i % table->name_room];
    if (slot->meanings == 0) return slot;
    const pb_column *column = &table->entries[slot->first].column;
    if (strcmp(slot->is_block ? column->block : column->name, name) == 0) return slot;
  }
}

static void add_meaning(pb_table *table, const char *name, int64_t first, int64_t count,
                        bool is_block) {
  pb_name *slot = slot_of(table, name);
  *slot = (pb_name){(int32_t)first, (int32_t)count, slot->meanings + 1, is_block};
}

void pb_table_index_names(pb_table *table) {
  int64_t names = table->count;
  for (int64_t i = 0; i < table->count; i++) names += opens_block(table, i);
  table->name_room = names + names / 2 + 1;
  table->names = PB_NEW(&table->arena, pb_name, table->name_room);
  for (int64_t i = 0; table->names && i < table->count; i++) {
    const pb_column *column = &table->entries[i].column;
    if (!in_block(table, i, column->name)) add_meaning(table, column->name, i, 1, false);
    if (!opens_block(table, i)) continue;
    int64_t width = 1;
    while (in_block(table, i + width, column->block)) width++;
    add_meaning(table, column->block, i, width, true);
  }
}

pb_status pb_table_find(const pb_table *table, const char *name, int64_t *first, int64_t *count,
                        pb_error *error) {
  const pb_name *found = slot_of(table, name);
  const int meanings = found->meanings;
  *first = found->first;
  *count = found->count;
  if (meanings == 0) return fail_unknown(table, name, error);
  if (meanings > 1) {
    return PB_FAIL(error, PB_BAD_INPUT,
                   "%s: the name '%s' is ambiguous, as %d columns have it; rename all but one",
                   table->path, name, meanings);
  }
  return PB_OK;
}
