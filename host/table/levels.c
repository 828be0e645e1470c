#include "host/table/levels.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "host/table/text.h"
#include "host/text/characters.h"

// The slot that holds `text`, or the empty one where it belongs.
static int32_t *slot_for(const pb_levels *levels, const char *text, size_t size) {
  for (uint64_t at = XXH3_64bits(text, size);; at++) {
    int32_t *slot = &levels->slots[at & (levels->slot_count - 1)];
    if (*slot == 0) return slot;
    const pb_level *level = &levels->values[*slot - 1];
    if ((size_t)level->size == size && memcmp(levels->bytes + level->start, text, size) == 0) {
      return slot;
    }
  }
}

int64_t pb_levels_find(const pb_levels *levels, const char *text, size_t size) {
  return levels->count ? *slot_for(levels, text, size) - 1 : -1;
}

// Keeps the hash table at most half full.
static bool grow_slots(pb_levels *levels) {
  const int64_t slot_count = pb_max(16, 2 * levels->slot_count);
  pb_level *values = realloc(levels->values, slot_count / 2 * sizeof *values);
  if (!values) return false;
  levels->values = values;
  int32_t *slots = calloc(slot_count, sizeof *slots);
  if (!slots) return false;
  free(levels->slots);
  levels->slots = slots;
  levels->slot_count = slot_count;
  for (int32_t i = 0; i < levels->count; i++) {
    *slot_for(levels, levels->bytes + values[i].start, values[i].size) = i + 1;
  }
  return true;
}

static bool grow_bytes(pb_levels *levels, int64_t needed) {
  char *bytes = realloc(levels->bytes, 2 * needed);
  if (!bytes) return false;
  levels->bytes = bytes;
  levels->bytes_capacity = 2 * needed;
  return true;
}

int64_t pb_levels_add(pb_levels *levels, const char *text, size_t size, int64_t row) {
  const int64_t found = pb_levels_find(levels, text, size);
  if (found >= 0) return found;
  const int64_t end = levels->bytes_used + (int64_t)size + 1;
  if (levels->count > PB_MAX_LEVELS || size > INT32_MAX ||
      (end > levels->bytes_capacity && !grow_bytes(levels, end)) ||
      (2 * levels->count == levels->slot_count && !grow_slots(levels))) {
    return -1;
  }
  memcpy(levels->bytes + levels->bytes_used, text, size);
  levels->bytes[end - 1] = '\0';
  levels->values[levels->count] = (pb_level){levels->bytes_used, row, (int32_t)size, 0};
  levels->bytes_used = end;
  *slot_for(levels, text, size) = (int32_t)++levels->count;
  return levels->count - 1;
}

typedef struct named_level {
  char *name;  // owned
  pb_level *level;
} named_level;

static int compare_names(const void *a, const void *b) {
  return strcmp(((const named_level *)a)->name, ((const named_level *)b)->name);
}

// NULL with errno set on failure.
static char *as_utf8(const char *text, size_t size, const char *encoding) {
  char *name = !encoding && pb_text_is_utf8(text)
                   ? strdup(text)
                   : pb_recode(encoding ? encoding : "UTF-8", text, &size);
  if (!name) return NULL;
  errno = 0;
  char *composed = pb_text_composed(name, strlen(name));
  if (!composed && errno != ENOMEM) return name;
  free(name);
  return composed;
}

static const char *describe_bad_bytes(pb_table *table, const char *encoding, int64_t row) {
  char place[32];
  pb_table_locate(table, row, place, sizeof place);
  return pb_arena_print(&table->arena, "has text at %s that is not %s; " PB_ENCODING_ADVICE, place,
                        encoding ? encoding : "UTF-8");
}

static pb_status sort_names(pb_levels *levels, named_level *names, const char *encoding,
                            pb_table *table, pb_entry *entry, pb_error *error) {
  int64_t bytes = 0;
  for (int64_t i = 0; i < levels->count; i++) {
    pb_level *level = &levels->values[i];
    names[i] = (named_level){as_utf8(levels->bytes + level->start, level->size, encoding), level};
    if (!names[i].name && errno == ENOMEM) return PB_OUT_OF_MEMORY(error);
    if (!names[i].name) {
      entry->problem = describe_bad_bytes(table, encoding, level->first_row);
      return entry->problem ? PB_OK : PB_OUT_OF_MEMORY(error);
    }
    bytes += (int64_t)strlen(names[i].name) + 1;
  }
  qsort(names, levels->count, sizeof *names, compare_names);
  const char **sorted = PB_NEW(&table->arena, const char *, levels->count);
  char *copy = PB_NEW(&table->arena, char, bytes);
  if (!sorted || !copy) return PB_OUT_OF_MEMORY(error);
  int32_t count = 0;
  for (int64_t i = 0; i < levels->count; i++) {
    // Values that differ only in how their accents are stored have one name.
    if (i == 0 || compare_names(&names[i], &names[i - 1]) != 0) {
      sorted[count++] = copy;
      copy = stpcpy(copy, names[i].name) + 1;
    }
    names[i].level->code = count - 1;
  }
  entry->column.levels = sorted;
  entry->column.level_count = count;
  table->memory_held += bytes + levels->count * (int64_t)sizeof *sorted;
  return PB_OK;
}

pb_status pb_levels_publish(pb_levels *levels, const char *encoding, pb_table *table,
                            pb_entry *entry, pb_error *error) {
  named_level *names = calloc(levels->count + 1, sizeof *names);
  if (!names) return PB_OUT_OF_MEMORY(error);
  const pb_status status = sort_names(levels, names, encoding, table, entry, error);
  for (int64_t i = 0; i < levels->count; i++) free(names[i].name);
  free(names);
  return status;
}

int64_t pb_levels_memory(const pb_levels *levels) {
  return levels->bytes_capacity +
         levels->slot_count * (int64_t)(sizeof(int32_t) + sizeof(pb_level) / 2);
}

void pb_levels_free(pb_levels *levels) {
  free(levels->bytes);
  free(levels->values);
  free(levels->slots);
  *levels = (pb_levels){0};
}
