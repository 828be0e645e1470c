// A table's lines one by one, in bounded memory.
#include <ctype.h>
#include <stdlib.h>

#include "host/table/long/state.h"

static const char *skip_gaps(const char *text) {
  while (*text == '_' || *text == ' ' || *text == '.') text++;
  return text;
}

static bool is_alike(const char *a, const char *b) {
  for (;; a++, b++) {
    a = skip_gaps(a);
    b = skip_gaps(b);
    if (tolower((unsigned char)*a) != tolower((unsigned char)*b)) return false;
    if (!*a) return true;
  }
}

int64_t pb_find_loosely(const pb_table *table, const char *name) {
  for (int64_t i = 0; i < table->count; i++) {
    if (is_alike(table->entries[i].column.name, name)) return i;
  }
  return -1;
}

void pb_take_as_codes(pb_table *table, int64_t column, bool always) {
  if (table->format->take_as_codes) table->format->take_as_codes(&table->entries[column], always);
}

pb_place pb_place_of(const pb_table *table, int64_t row) {
  pb_place place;
  pb_table_locate(table, row, place.text, sizeof place.text);
  return place;
}

enum { MOST_VECTORS = 5, UNREAD = -1 };

typedef struct reader {
  pb_scan *scan;
  const int64_t *columns;
  int id_count;
  int hashes[2], numbers[2], value;  // vectors, or UNREAD
  double (*cells)[PB_BLOCK_ROWS];
  pb_long_line_taker *take;
  void *context;
  const pb_ids *sets[2];  // in which `take` will look the ids up, or NULL
} reader;

static double cell_at(const reader *r, int vector, int64_t i) {
  return vector == UNREAD ? NAN : r->cells[vector][i];
}

// A look-up would wait for memory twice: for its slot, and then for the id that is there.
// GCC drops a call to a function that only prefetches.
static inline __attribute__((always_inline)) void fetch_ahead(const pb_ids *set,
                                                              const double *hashes, int64_t count) {
  enum { NEAR = 6, FAR = 12 };
  if (!set || count <= FAR || isnan(hashes[NEAR] + hashes[FAR])) return;
  __builtin_prefetch(&set->slots[(int64_t)hashes[FAR] & set->mask]);
  const uint32_t slot = set->slots[(int64_t)hashes[NEAR] & set->mask];
  __builtin_prefetch(&set->ids[slot - (slot > 0)]);
}

static pb_status read_block(const reader *r, int64_t first, int64_t rows, pb_error *error) {
  const pb_table *table = r->scan->table;
  PB_TRY(pb_scan_read(r->scan, first, rows, *r->cells, PB_BLOCK_ROWS, error));
  for (int64_t i = 0; i < rows; i++) {
    pb_long_line line = {first + i, .value = cell_at(r, r->value, i)};
    for (int k = 0; k < r->id_count; k++) {
      fetch_ahead(r->sets[k], r->cells[r->hashes[k]] + i, rows - i);
      line.ids[k] = (pb_id){cell_at(r, r->hashes[k], i), cell_at(r, r->numbers[k], i)};
      if (!isnan(line.ids[k].hash)) continue;
      return PB_FAIL(error, PB_BAD_INPUT, "%s, %s: the id in '%s' is missing; give every row one",
                     table->path, pb_place_of(table, line.row).text,
                     table->entries[r->columns[k]].column.name);
    }
    PB_TRY(r->take(r->context, &line, error));
  }
  return PB_OK;
}

static pb_status read_all(const reader *r, pb_error *error) {
  const pb_table *table = r->scan->table;
  int64_t step = INT64_C(16) * table->threads * PB_BLOCK_ROWS;
  while (step > PB_BLOCK_ROWS && pb_scan_memory(r->scan, step) > table->memory_allowed / 4)
    step = pb_divide_up(step / PB_BLOCK_ROWS, 2) * PB_BLOCK_ROWS;
  for (int64_t first = 0; first < table->rows; first += step) {
    const int64_t end = pb_min(first + step, table->rows);
    PB_TRY(pb_scan_prepare(r->scan, first, end - first, error));
    for (int64_t row = first; row < end; row += PB_BLOCK_ROWS)
      PB_TRY(read_block(r, row, pb_min(PB_BLOCK_ROWS, end - row), error));
  }
  return PB_OK;
}

// A patient's id only has to match another table's, so text there needs no levels. A covariate's,
// which comes just before the value, is spelt out later from its number or its level.
static pb_status read_table(pb_table *table, reader r, bool has_value, pb_error *error) {
  const int64_t *columns = r.columns;
  r.numbers[0] = r.value = UNREAD;
  int64_t wanted[MOST_VECTORS];
  int count = 0;
  for (int k = 0; k < r.id_count; k++) {
    const pb_entry *entry = &table->entries[columns[k]];
    wanted[r.hashes[k] = count++] = PB_AS_IDENTIFIER(columns[k]);
    if (k > 0 ||
        (!entry->problem && (entry->column.type == PB_NUMBER || (has_value && r.id_count == 1))))
      wanted[r.numbers[k] = count++] = columns[k];
  }
  if (has_value) wanted[r.value = count++] = columns[r.id_count];
  table->read_once = true;
  PB_TRY(pb_scan_open(table, wanted, count, &r.scan, error));
  r.cells = malloc(MOST_VECTORS * sizeof *r.cells);
  const pb_status status = r.cells ? read_all(&r, error) : PB_OUT_OF_MEMORY(error);
  free(r.cells);
  pb_scan_close(r.scan);
  return status;
}

pb_status pb_read_lines(pb_table *table, const int64_t *columns, int count,
                        pb_long_line_taker *take, void *context, pb_error *error) {
  const reader r = {.columns = columns, .id_count = 1, .take = take, .context = context};
  return read_table(table, r, count > 1, error);
}

pb_status pb_read_entries(const pb_long_table *self, pb_long_line_taker *take, void *context,
                          pb_error *error) {
  const reader r = {.columns = self->columns,
                    .id_count = 2,
                    .take = take,
                    .context = context,
                    .sets = {&self->rows, &self->covariates}};
  return read_table(self->table, r, true, error);
}
